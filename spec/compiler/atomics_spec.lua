-- The scopes of atomics and fences, and atomic addition of tiny reals.
local cuda = require "spec.support.cuda"
local harness = require "spec.support.harness"

local SCOPED = [[
  #define AT(type, i) (global atomic_##type *)(cells + i)
  #define HOW memory_order_acq_rel, scope
  kernel void update(global long *cells, int which) {
    memory_scope scope = which == 0 ? memory_scope_device : memory_scope_all_svm_devices;
    int i = get_global_id(0);
    atomic_fetch_add_explicit(AT(int, 0), 2, HOW);
    atomic_fetch_sub_explicit(AT(long, 1), 3L, HOW);
    atomic_fetch_min_explicit(AT(long, 2), (long)-i, HOW);
    atomic_fetch_max_explicit(AT(uint, 3), (uint)i, HOW);
    atomic_fetch_or_explicit(AT(ulong, 4), 1UL << i % 8, HOW);
    atomic_fetch_xor_explicit(AT(int, 5), i == 7 ? 5 : 0, HOW);
    atomic_fetch_and_explicit(AT(int, 6), 0, HOW);
    atomic_exchange_explicit(AT(int, 7), 9, HOW);
    atomic_fetch_add_explicit(AT(float, 8), 0.5f, HOW);
    atomic_fetch_sub_explicit(AT(double, 9), 0.25, HOW);
    atomic_fetch_max_explicit(AT(double, 10), (double)i, HOW);
    int seen = 0;
    while (!atomic_compare_exchange_strong_explicit(AT(int, 11), &seen, seen + 1, memory_order_acq_rel,
                                                    memory_order_acquire, scope)) {}
  }]]

harness.each_device("atomics", function(dev)
  it("add subnormal floats, and to them", function()
    local add = dev:kernel "kernel void add(global float *sum, float x) { offload_atomic_add(sum, x); }"
    local tiny, normal = 2.0 ^ -149, 2.0 ^ -126
    for _, case in ipairs { { 0, tiny, 64 }, { 3 * tiny, normal, 1 }, { normal + tiny, -normal, 1 }, { tiny, 0, 8 } } do
      local sum = dev:array({ case[1] }, "f32")
      add(case[3], sum, case[2])
      assert.equal(case[1] + case[2] * case[3], sum[1])
    end
  end)

  if dev.backend ~= "host" and dev.backend ~= "cuda" then return end

  it("give the same results in the scopes of the device and of the system", function()
    local update = dev:kernel(SCOPED)
    for which = 0, 1 do
      local cells = dev:zeros(12, "i64")
      update(100, cells, which)
      assert.same({ 200, -300, -99, 99, 255, 5, 0, 9 }, cells:slice(1, 8):totable())
      assert.same({ 50, -25, 99, 100 }, { cells:view "f32"[17], cells:view "f64"[10], cells:view "f64"[11], cells[12] })
    end
  end)
end)

describe("PTX", function()
  if not cuda.has_ptxas then return pending "ptxas is not installed" end

  -- The kinds of fence and atomic in the code, in order.
  local function synchronisation(statement)
    local found = {}
    local ptx = cuda.compile(("kernel void k(global atomic_int *p) { %s; }"):format(statement), "sm_75")
    for name in ptx:gmatch "[%w.]+" do
      found[#found + 1] = name:match "^membar%.%a+" or name:match "^bar%.sync"
        or name:match "^atom%.sys" or name:match "^atom"
    end
    return table.concat(found, " ")
  end

  it("gives atomics and fences their scope", function()
    for _, case in ipairs {
      { "atomic_fetch_add_explicit(p, 1, memory_order_relaxed, memory_scope_all_svm_devices)", "atom.sys" },
      { "atomic_store_explicit(p, 1, memory_order_release, memory_scope_all_devices)",
        "membar.sys atom.sys membar.sys" },
      { "atomic_fetch_or_explicit(p, 1, memory_order_acquire, memory_scope_work_group)", "membar.cta atom membar.cta" },
      { "atomic_fetch_add(p, 1)", "membar.gl atom membar.gl" },
      { "atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_seq_cst, memory_scope_all_svm_devices)",
        "membar.sys" },
      { "work_group_barrier(CLK_GLOBAL_MEM_FENCE, memory_scope_all_svm_devices)", "membar.sys bar.sync membar.sys" },
    } do
      assert.equal(case[2], synchronisation(case[1]), case[1])
    end
  end)

  it("keeps the scopes of SPIR-V", function()
    local path = harness.write(harness.folder() .. "/k.cl", [[
      kernel void k(global atomic_int *p) {
        atomic_fetch_add_explicit(p, 1, memory_order_relaxed, memory_scope_all_svm_devices);
        mem_fence(CLK_GLOBAL_MEM_FENCE);
      }]])
    local compiler = harness.quote(harness.build .. "/bin/offload-cc")
    local spirv, status = harness.shell(("%s --target spirv %s"):format(compiler, harness.quote(path)))
    if status ~= 0 then return pending(spirv) end
    assert.matches("atom%.sys.*membar%.gl", cuda.compile(spirv, "sm_75"))
  end)

  it("has only atomics of system scope when that is asked for, through generic pointers too", function()
    local source = SCOPED:gsub("which == 0", "false")
    local generic = source:gsub("%(global atomic", "(atomic")
    for _, ptx in ipairs { cuda.compile(source, "sm_90"), cuda.compile(generic, "sm_90", "--std CL2.0") } do
      assert.is_true(select(2, ptx:gsub("atom%.sys", "")) >= 12)
      assert.is_nil(ptx:gsub("atom%.sys", ""):find "atom%.")
    end
  end)
end)
