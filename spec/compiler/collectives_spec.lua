-- What offload adds to OpenCL C: work-group collectives, and an atomic add for reals.
local harness = require "spec.support.harness"

local TYPES = {
  { "int", "i32", -0x80000000, 0x7fffffff },
  { "uint", "u32", 0, 0xffffffff },
  { "long", "i64", math.mininteger, math.maxinteger },
  { "ulong", "u64", 0, -1 },
  { "float", "f32", -math.huge, math.huge },
  { "double", "f64", -math.huge, math.huge },
}
local FULL = os.getenv "OFFLOAD_SPEC_FULL"

-- Each type has its own operation, but for a full run: drivers are slow to compile barriers.
local function operations_of(index)
  return FULL and { "add", "min", "max" } or { ({ "add", "min", "max" })[(index + index // 4) % 3 + 1] }
end

local function folds_source()
  local parts = { [[
    #define FOLDS(T, op) kernel void T##_##op(global const T *x, global T *out) { \
      size_t i = get_global_id(0); \
      out[3 * i] = work_group_reduce_##op(x[i]); \
      out[3 * i + 1] = work_group_scan_inclusive_##op(x[i]); \
      out[3 * i + 2] = work_group_scan_exclusive_##op(x[i]); }]] }
  for index, type in ipairs(TYPES) do
    for _, operation in ipairs(operations_of(index)) do
      parts[#parts + 1] = ("FOLDS(%s, %s)"):format(type[1], operation)
    end
  end
  return table.concat(parts, "\n")
end

local function expected_folds(values, group, operation, identity)
  local combine = math[operation] or function(a, b) return a + b end
  local expected = {}
  for first = 1, #values, group do
    local total
    for i = first, first + group - 1 do
      expected[3 * i] = total or identity
      total = total and combine(total, values[i]) or values[i]
      expected[3 * i - 1] = total
    end
    for i = first, first + group - 1 do
      expected[3 * i - 2] = total
    end
  end
  return expected
end

local SOURCE = [=[
  // work_group_reduce_add(in a comment) { and a stray brace
  #define KERNEL __kernel
  #define TOTAL(x) total(x)
  int total(int x);
  static int members(void) { return work_group_reduce_add(1); }
  int total(int x) { return work_group_reduce_add(x); }
  float mean(int x) { return TOTAL(x) / (float)members(); }
  int plain(char c) { return c; }

  KERNEL __attribute__((reqd_work_group_size(4, 3, 2))) void helpers(global float *out) {
    int id = get_local_id(0) + 4 * (get_local_id(1) + 3 * get_local_id(2));
    float sum = 0;
    for (int round = 1; round <= 2; round++) sum += mean(round * id + plain('{') - '{');
    float4 picked = (float4)(work_group_broadcast(id, 3), work_group_broadcast(id, 1, 2),
                             work_group_broadcast(id + 0.5f, 2, 1, 1), sum);
    float4 votes = (float4)(work_group_any(id == 23), work_group_any(id > 23),
                            work_group_all(id - 24), work_group_all(id));
    vstore8((float8)(picked, votes), id, out);
  }

  kernel void add_floats(global float *sum, global float *old, global float *groups) {
    local float part;
    if (get_local_id(0) == 0) part = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    old[get_global_id(0)] = offload_atomic_add(sum, 0.5f);
    offload_atomic_add(&part, (float)get_local_id(0));
    barrier(CLK_LOCAL_MEM_FENCE);
    groups[get_group_id(0)] = part;
  }

  kernel void add_doubles(global double *sum) { offload_atomic_add(sum, 1 + 0x1p-30); }
]=]

harness.each_device("collectives", function(dev)
  local folds = harness.once(function() return dev:program(folds_source()) end)
  local program = harness.once(function() return dev:program(SOURCE) end)

  -- The Level Zero test driver builds the same source as PoCL, in less time.
  local count = dev.backend == "opencl" and harness.takes_sample(dev) and 2 or #TYPES
  for index, type in ipairs { table.unpack(TYPES, 1, count) } do
    for _, operation in ipairs(operations_of(index)) do
      it(("reduce and scan %s with %s"):format(type[1], operation), function()
        local kernel = folds()[type[1] .. "_" .. operation]
        local identity = ({ add = 0, min = type[4], max = type[3] })[operation]
        -- The scratch holds 256 items, in runs of 16.
        local groups = (FULL or dev.backend ~= "opencl") and { 1, 7, 16, 33, 256, 257, 600, 1024 }
          or { index % 2 == 0 and 33 or 600 }
        math.randomseed(index)
        for _, wanted in ipairs(groups) do
          local group, values = math.min(wanted, kernel.max_group), {}
          for i = 1, 3 * group do
            values[i] = math.random(type[3] == 0 and 0 or -1000, 1000)
          end
          local out = dev:empty(3 * #values, type[2])
          kernel({ #values, group = group }, dev:array(values, type[2]), out)
          assert.same(expected_folds(values, group, operation, identity), out:totable(), "group " .. group)
        end
      end)
    end
  end

  it("keep NaN and -0 where all the items are so", function()
    local kernel = dev:kernel [=[
      kernel void k(global const float *in, global float *out) {
        out += 4 * get_global_id(0);
        out[0] = work_group_reduce_min(in[0]);
        out[1] = work_group_scan_inclusive_max(in[0]);
        out[2] = work_group_reduce_add(in[1]);
        out[3] = work_group_scan_inclusive_add(in[1]);
      }
    ]=]
    local out = dev:zeros { 20, 4 }
    kernel({ 20, group = 20 }, dev:array { 0 / 0, -0.0 }, out)
    for _, row in ipairs(out:totable()) do
      assert.is_true(row[1] ~= row[1] and row[2] ~= row[2])
      assert.same({ -math.huge, -math.huge }, { 1 / row[3], 1 / row[4] })
    end
  end)

  it("work in helpers, macros and loops, and in three dimensions", function()
    local out = dev:empty { 24, 8 }
    program().helpers({ 4, 3, 2 }, out)
    for _, row in ipairs(out:totable()) do
      assert.same({ 3, 9, 18.5, 34.5, 1, 0, 1, 0 }, row)
    end
  end)

  if dev.backend == "opencl" then
    it("do not compile in a helper that a macro defines", function()
      harness.raises(function()
        dev:program [[
          #define HELPER(name) int name(int x) { return work_group_reduce_add(x); }
          HELPER(total)
          kernel void f(global int *x) { *x = total(*x); }
        ]]
      end, "__offload_scratch")
    end)
  end

  it("add floats atomically, in global and local memory", function()
    local n = 8192
    local sum, old, groups = dev:zeros(1), dev:empty(n), dev:empty(n // 64)
    program().add_floats({ n, group = 64 }, sum, old, groups)
    assert.equal(n / 2, sum[1])
    local seen = old:totable()
    table.sort(seen)
    for i, value in ipairs(seen) do
      assert.equal((i - 1) / 2, value)
    end
    for _, part in ipairs(groups:totable()) do
      assert.equal(63 * 32, part)
    end
    sum[1] = 0 / 0
    program().add_floats({ n, group = 64 }, sum, old, groups)
    assert.not_equal(sum[1], sum[1])
  end)

  it("add doubles atomically", function()
    local sum = dev:zeros(1, "f64")
    program().add_doubles(4096, sum)
    assert.equal(4096 * (1 + 2 ^ -30), sum[1])
  end)

  it("keep the line numbers, and leave the user's own functions alone", function()
    local out = dev:empty(2, "i32")
    dev:kernel [=[
      int work_group_reduce_max(int x, int y) { return x * y; }
      kernel void lines(global int *out) {
        out[0] = work_group_reduce_add(__LINE__);
        out[1] = work_group_reduce_max(6, 7);
      }
    ]=]({ 1, group = 1 }, out)
    assert.same({ 3, 42 }, out:totable())
    harness.raises(function()
      dev:program "kernel void f(global float *x) {\n offload_atomic_add(x, work_group_reduce_add(x[1]));\n oops; }"
    end, ":3:", "oops")
  end)
end)
