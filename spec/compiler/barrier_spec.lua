local harness = require "spec.support.harness"
local random_kernels = require "spec.support.random_kernels"

-- Every device is held to the same model, so those that pass agree with PoCL and each other.
-- PoCL takes seconds to build one kernel, and gets only the first few. OFFLOAD_SPEC_FULL=1 runs
-- more, and OFFLOAD_SEEDS=FIRST-LAST others.
local SEEDS = { 8, 12, 10, 3, 5, 13, 14, 16, 1, 2, 6, 11, 18, 20 }
local FULL = os.getenv "OFFLOAD_SPEC_FULL" == "1"
local FEW, MANY = FULL and 3 or 2, FULL and #SEEDS or 5

local function seeds_for(dev)
  local first, last = (os.getenv "OFFLOAD_SEEDS" or ""):match "^(%d+)%-(%d+)$"
  if not first then
    local slow = dev.backend == "opencl" and dev.type == "cpu" or dev.backend == "level_zero"
    return table.move(SEEDS, 1, slow and FEW or MANY, 1, {})
  end
  local seeds = {}
  for seed = tonumber(first), tonumber(last) do seeds[#seeds + 1] = seed end
  return seeds
end

local SOURCE = [=[
  void rotate(local float4 *restrict cells, float4 *restrict value) {
    int me = get_local_id(0);
    cells[me] = *value;
    barrier(CLK_LOCAL_MEM_FENCE);
    *value = cells[(me + 1) % get_local_size(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  /* A vector, a flag, a pointer and a private array all live across the barriers. */
  kernel void carry(global float4 *values, local float4 *cells, int turns) {
    global float4 *mine = values + get_global_id(0);
    float4 value = *mine;
    bool odd = (int)value.x & 1;
    float seen[8];
    for (int turn = 0; turn < turns; turn++) {
      seen[turn] = value.x;
      rotate(cells, &value);
    }
    value.w = odd ? seen[turns - 1] : -seen[0];
    *mine = value;
  }
]=]

harness.each_device("barriers", function(dev)
  for _, seed in ipairs(seeds_for(dev)) do
    it(("order the random kernel of seed %d"):format(seed), function()
      if seed ~= SEEDS[1] and dev:info().driver:find "^5%.0.*PoCL" then
        return pending "PoCL 5.0 aborts the process, in WorkitemLoops.cc, on some of these kernels"
      end
      random_kernels.check(dev, { seed })
    end)
  end

  it("keep each work-item's own values, and hold for restrict pointers", function()
    local offload, size, groups, turns = require "offload", 20, 50, 3
    local rows, expected = {}, {}
    for id = 0, size * groups - 1 do
      local function along(steps) return id - id % size + (id + steps) % size end
      local from = along(turns)
      rows[id + 1] = { id, 2 * id, 3 * id, 0 }
      expected[id + 1] = { from, 2 * from, 3 * from, id % 2 == 1 and along(turns - 1) or -id }
    end
    local values = dev:array(rows, "f32")
    dev:kernel(SOURCE)({ size * groups, group = size }, values, offload.scratch(16 * size), turns)
    assert.same(expected, values:totable())
  end)
end)

harness.each_device("a kernel with many barriers", function(dev)
  if dev.backend ~= "host" and dev.backend ~= "cuda" then return end -- PoCL takes minutes

  local program = harness.once(function()
    return dev:program(([[
      kernel void shift(global int *x, int turns, int calls) {
        local int cells[24];
        int item = get_local_id(0) + 12 * get_local_id(1), id = 24 * get_group_id(0) + item, value = x[id];
        for (int turn = 0; turn < turns; turn++) { %s }
        if (calls) offload_call(1, 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        x[id] = value;
      }]]):format(([[
        cells[item] = value + turn; barrier(CLK_LOCAL_MEM_FENCE);
        value = cells[(item + 1) % 24]; barrier(CLK_LOCAL_MEM_FENCE);]]):rep(17)))
  end)

  it("keeps its work-items in step", function()
    local x, expected = dev:arange(72, "i32"), {}
    program().shift({ 36, 2, group = { 12, 2 } }, x, 3, 0)
    for id = 0, 71 do
      expected[id + 1] = id - id % 24 + (id + 51) % 24 + 17 * (0 + 1 + 2)
    end
    assert.same(expected, x:totable())
  end)

  it("ends at a call that fails", function()
    local x = dev:arange(24, "i32")
    harness.raises(function() program().shift({ 12, 2, group = { 12, 2 } }, x, 1, 1) end, "offload_call(1")
    assert.same(dev:arange(24, "i32"):totable(), x:totable())
  end)
end)
