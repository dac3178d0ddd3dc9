-- Every feature macro and extension macro that offload-cc defines stands for something that works.
local cuda = require "spec.support.cuda"
local harness = require "spec.support.harness"

-- For each macro, statements that set `ok`. `cell` is 8 zeroed bytes of global memory, and `near` of local.
local TRIALS = {
  cl_khr_byte_addressable_store = "((global char *)cell)[1] = 1; ok = *cell == 256;",
  cl_clang_storage_class_specifiers = "extern constant int seven; ok = seven == 7;",
  cl_khr_fp16 = "half h = (half)one * (half)3; ok = sqrt(h * h) == 3;",
  cl_khr_fp64 = "ok = one + 0x1p-40 > 1 && exp2((double)one) == 2;",
  __opencl_c_fp64 = "ok = one + 0x1p-40 > 1;",
  __opencl_c_int64 = "ok = ((long)one << 40) / 2 == 1L << 39;",
  cl_khr_int64_base_atomics = "atom_add(cell, 1L << 40); ok = *cell == 1L << 40;",
  cl_khr_int64_extended_atomics = "atom_max(cell, 1L << 40); ok = *cell == 1L << 40;",
  __opencl_c_named_address_space_builtins =
    "fract(2.5f * one, (global float *)cell); ok = *(global float *)cell == 2;",
  __opencl_c_program_scope_global_variables = "variable += one; ok = variable == 42;",
  __opencl_c_work_group_collective_functions = "ok = work_group_reduce_add(one) == 1 && work_group_all(one);",
  cl_khr_integer_dot_product = "ok = dot((uchar4)(255 * one), (char4)(-128, 1, 2, 3)) == -122 * 255;",
  __opencl_c_integer_dot_product_input_4x8bit = "ok = dot_acc_sat((uchar4)(one), (uchar4)(9), ~0U - 35) == ~0U;",
  __opencl_c_integer_dot_product_input_4x8bit_packed = [[
    ok = dot_4x8packed_su_int(0xff020000 + one, 0xff030004) == -245
      && dot_acc_sat_4x8packed_ss_int(0x80 * one, 0x7f, INT_MIN + 5) == INT_MIN;]],
  cl_khr_subgroups = "ok = sub_group_reduce_add(one) == get_sub_group_size();",
  __opencl_c_subgroups = "ok = sub_group_all(one);",
  cl_khr_subgroup_extended_types = "ok = sub_group_broadcast((char2)(one), 0).y == 1;",
  cl_khr_subgroup_shuffle = "ok = sub_group_shuffle(one, 0) == 1;",
  cl_khr_subgroup_shuffle_relative = "ok = sub_group_shuffle_up(one, 0) == 1;",
  __opencl_c_generic_address_space = [[
    long own, *p = one ? (long *)near : (long *)cell, *q = &own;
    ok = to_local(p) == near && !to_global(p) && !to_private(p) && get_fence(p) == CLK_LOCAL_MEM_FENCE
      && to_private(q) == &own && to_global(pass(cell)) == cell;]],
  cl_ext_float_atomics = [[
    atomic_store_explicit((global atomic_float *)cell, 2.0f, memory_order_relaxed, memory_scope_device);
    ok = *(global float *)cell == 2;]],
}

for _, name in ipairs { "__IMAGE_SUPPORT__", "__opencl_c_images", "__opencl_c_read_write_images",
  "__opencl_c_3d_image_writes", "cl_khr_3d_image_writes" } do
  TRIALS[name] = "write_imagei(voxel, (int4)0, (int4)one); ok = read_imagei(voxel, (int4)0).x == 1;"
end

local function atomic(type, place, operation, order, scope)
  return ([[
    atomic_fetch_%s_explicit((%s atomic_%s *)%s, (%s)3, memory_order_%s, memory_scope_%s);
    ok = *(%s %s *)%s == 3;]])
    :format(operation, place[1], type, place[2], type, order, scope, place[1], type, place[2])
end

local GLOBAL, LOCAL = { "global", "cell" }, { "local", "near" }
TRIALS.__opencl_c_atomic_order_acq_rel = atomic("int", GLOBAL, "add", "acq_rel", "work_group")
TRIALS.__opencl_c_atomic_order_seq_cst = atomic("int", GLOBAL, "add", "seq_cst", "work_group")
TRIALS.__opencl_c_atomic_scope_device = atomic("int", GLOBAL, "add", "relaxed", "device")
TRIALS.__opencl_c_atomic_scope_all_devices = atomic("int", GLOBAL, "add", "relaxed", "all_svm_devices")
for _, place in ipairs { GLOBAL, LOCAL } do
  for kind, call in pairs { base = "atom_add", extended = "atom_or" } do
    TRIALS[("cl_khr_%s_int32_%s_atomics"):format(place[1], kind)] =
      ("%s((%s int *)%s, 3); ok = *%s == 3;"):format(call, place[1], place[2], place[2])
  end
  for bits, type in pairs { [32] = "float", [64] = "double" } do
    for kind, operation in pairs { add = "add", min_max = "max" } do
      TRIALS[("__opencl_c_ext_fp%d_%s_atomic_%s"):format(bits, place[1], kind)] =
        atomic(type, place, operation, "relaxed", "work_group")
    end
  end
end

local CC = harness.quote(harness.build .. "/bin/offload-cc")
local STANDARDS = { "CL1.2", "CL2.0", "CL3.0" }

-- All that clang can announce for the target.
local candidates = harness.once(function()
  local version = assert(harness.shell(CC .. " --version"):match "LLVM (%d+)")
  local found, names = {}, {}
  for _, standard in ipairs(STANDARDS) do
    local options = (" --target=spir64 -cl-std=%s -E -dM -x cl /dev/null"):format(standard)
    for name in harness.shell("clang-" .. version .. options .. " || clang" .. options):gmatch "#define ([%w_]+)" do
      local announces = name:find "^cl_" or name:find "^__opencl_c_" or name:find "^FP_FAST"
        or name == "__IMAGE_SUPPORT__"
      if announces and not found[name] then found[name], names[#names + 1] = true, name end
    end
  end
  assert(found.cl_khr_fp64, "clang did not list its macros")
  table.sort(names)
  return names
end)

-- The kernel sets `results[i]` to 1 if the i-th candidate is defined and works, and to -1 if it fails.
local function source()
  local lines = { [[
    #ifdef cl_khr_fp16
    #pragma OPENCL EXTENSION cl_khr_fp16 : enable
    #endif
    constant int seven = 7;
    #ifdef __opencl_c_program_scope_global_variables
    global int variable = 41;
    #endif
    #ifdef __opencl_c_generic_address_space
    long *pass(long *p) { return p; }
    #endif
    kernel void try_all(global int *results, global long *cell, int one, read_write image3d_t voxel) {
      local long near[1];
      bool ok;]] }
  for index, name in ipairs(candidates()) do
    lines[#lines + 1] = ("#ifdef %s\n%s\n#endif"):format(name, TRIALS[name]
      and ("{ *cell = *near = 0; barrier(3); %s results[%d] = ok ? 1 : -1; barrier(3); }")
        :format(TRIALS[name], index - 1)
      or ("#error %s is defined, but has no trial"):format(name))
  end
  return table.concat(lines, "\n") .. "\n}"
end

harness.each_device("feature macros", function(dev)
  if dev.backend == "opencl" then return end -- they are the driver's
  for _, standard in ipairs(STANDARDS) do
    it("tell the truth under " .. standard, function()
      local results = dev:zeros(#candidates(), "i32")
      dev:kernel(source(), { std = standard })(1, results, dev:zeros(1, "i64"), 1, dev:zeros({ 1, 1, 1 }, "i32"))
      local outcome = {}
      for index, name in ipairs(candidates()) do
        outcome[name] = results[index]
        assert(outcome[name] >= 0, name .. " does not work")
      end
      assert.equal(1, outcome.cl_khr_global_int32_base_atomics)
      assert.equal(1, outcome.__IMAGE_SUPPORT__)
    end)
  end
end)

describe("feature macros for CUDA", function()
  if not cuda.has_ptxas then return pending "ptxas is not installed" end
  for _, standard in ipairs(STANDARDS) do
    it("stand for code that assembles under " .. standard, function()
      cuda.compile(source(), "sm_90", "--std " .. standard)
    end)
  end
end)
