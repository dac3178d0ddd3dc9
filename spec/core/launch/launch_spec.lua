local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

local SOURCE = [=[
  typedef REAL real;
  typedef struct { int a; float b; } pair;
  kernel void scalars(global long *out, uchar c, int i, uint u, long l, real f) {
    out[0] = c; out[1] = i; out[2] = u; out[3] = l; out[4] = (long)(f * 2);
  }
  kernel void composite(global float4 *out, float3 v, pair p, global const pair *maybe) {
    out[0] = (float4)(v, p.a + p.b + (maybe ? maybe->a : 0));
  }
  kernel void count(global int *out) {
    size_t nx = get_global_size(0), ny = get_global_size(1);
    out[(get_global_id(2) * ny + get_global_id(1)) * nx + get_global_id(0)] += nx + ny + get_work_dim();
  }
  kernel void reverse(global int *data, local int *room) {
    size_t i = get_local_id(0);
    room[i] = data[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    data[get_global_id(0)] = room[get_local_size(0) - 1 - i];
  }
  kernel void shift(global uchar *to, global const uchar *from) { to[0] = 7; to[1] = from[0]; }
]=]

harness.each_device("a launch", function(dev)
  local program = harness.once(function() return dev:program(SOURCE, { defines = { REAL = "float" } }) end)

  local function scalars(...)
    local out = dev:zeros(5, "i64")
    program().scalars(1, out, ...)
    return out:totable()
  end

  it("converts numbers by the declared type", function()
    assert.same({ 5, 5, 5, 5, 10 }, scalars(5, 5, 5, 5, 5))
    assert.same({ 5, 1024, 5, 5, 5 }, scalars(5.0, 2 ^ 10, 5.0, 5.0, 2.5))
    assert.same({ 1, -(1 << 31), (1 << 32) - 1, math.maxinteger, 0 },
      scalars(true, -(1 << 31), (1 << 32) - 1, math.maxinteger, 0))
  end)

  it("refuses lossy integers, naming the parameter", function()
    raises(function() scalars(0, 2.5, 0, 0, 0) end, "kernel 'scalars', argument 3 (int i)", "2.5 is not an integer")
    raises(function() scalars(0, 2 ^ 31, 0, 0, 0) end, "(int i)", "out of range")
    raises(function() scalars(0, 0, -1, 0, 0) end, "(uint u)", "out of range")
    raises(function() scalars(300, 0, 0, 0, 0) end, "(uchar c)", "out of range")
    raises(function() scalars(0, 0, 0, 2 ^ 63, 0) end, "(long l)", "out of range")
    raises(function() scalars(0, 0 / 0, 0, 0, 0) end, "(int i)", "not an integer")
  end)

  it("refuses wrong arguments, and works afterwards", function()
    local k, ints = program().count, dev:zeros(4, "i32")
    raises(function() scalars(1, 2, 3, 4) end, "6 arguments, got 5", "scalars(global long *out, uchar c,")
    raises(function() k(4, ints, 1) end, "1 argument, got 2")
    raises(function() scalars(1, nil, 3, 4, 5) end, "(int i): expected a number, got nil")
    raises(function() scalars(1, ints, 3, 4, 5) end, "expected a number, got i32[4]")
    raises(function() scalars(1, "2", 3, 4, 5) end, "expected a number, got a string")
    raises(function() k(4, 1) end, "expected an i32 array, got the number 1")
    raises(function() k(4, dev:zeros({ 2, 2 }, "f64")) end,
      "kernel 'count', argument 1 (global int *out): expected an i32 array, got f64[2, 2]")
    raises(function() k(4, ints:reshape { 2, 2 }:transpose()) end, "strided", "clone")
    raises(function() k(ints) end, "expected a range")
    local closed = dev:zeros(4, "i32")
    closed:close()
    raises(function() k(4, closed) end, "closed")
    for _, other in ipairs(harness.devices()) do
      if other ~= dev then
        raises(function() k(4, other:zeros(4, "i32")) end, other.id, dev.id)
        raises(function() other:launch(k, 4, ints) end, other.id, dev.id)
      end
    end
    k(4, ints)
    assert.same({ 6, 6, 6, 6 }, ints:totable())
  end)

  it("takes vectors, structs and null", function()
    local k, out, pair = program().composite, dev:zeros(8), ("=i4f"):pack(3, 0.5)
    k(1, out, { 1, 2, 3 }, pair, offload.null)
    k(1, out:slice(5, 8), { 4, 5, 6 }, pair, dev:array(pair, "u8"))
    assert.same({ 1, 2, 3, 3.5, 4, 5, 6, 6.5 }, out:totable())
    raises(function() k(1, out, { 1, 2 }, pair, out) end, "a table of 3 numbers")
    raises(function() k(1, out, { 1, 2, 3 }, "abc", out) end, "a string of 8 bytes")
    raises(function() k(1, out:slice(2, 5), { 1, 2, 3 }, pair, out) end, "misaligned", "16")
  end)

  it("runs exactly the work-items of any range", function()
    for _, range in ipairs { { 1 }, { 10007 }, { 257, 3 }, { 3, 70001 }, { 5, 7, 11 } } do
      local items = range[1] * (range[2] or 1) * (range[3] or 1)
      local out = dev:zeros(items + 300, "i32")
      program().count(range, out)
      local expected = ("=i4"):pack(range[1] + (range[2] or 1) + #range):rep(items) .. ("\0"):rep(1200)
      assert.is_true(out:bytes() == expected, table.concat(range, " x "))
    end
  end)

  it("does nothing for an empty range", function()
    local out = dev:zeros(1, "i32")
    for _, range in ipairs { 0, { 1, 0 }, { 4, 4, 0 }, { 0, group = 4 } } do program().count(range, out) end
    program().count(0, dev:empty(0, "i32"))
    assert.equal(0, out[1])
  end)

  it("takes a group and local memory", function()
    local k, data = program().reverse, dev:arange(8, "i32")
    k({ 8, group = 4 }, data, offload.scratch(16))
    assert.same({ 3, 2, 1, 0, 7, 6, 5, 4 }, data:totable())
    raises(function() k({ 8, group = 4 }, data, 16) end, "offload.scratch")
    raises(function() k({ 8, group = 4 }, data, offload.scratch(1 << 40)) end, "local memory")
    raises(function() offload.scratch(0) end, "1 byte or more")
  end)

  it("refuses bad ranges", function()
    local out = dev:zeros(1, "i32")
    for _, case in ipairs {
      { { 10, group = 4 }, "does not divide" }, { { 4, group = 0 }, "1 or more" }, { -1, "0 or more" },
      { 1.5, "integer" }, { { 4, 4, group = 2 }, "2 dimensions" }, { { 1, 1, 1, 1 }, "expected a range" },
      { { 4, groups = 2 }, "unknown key" }, { {}, "empty table" }, { { 1 << 20, group = 1 << 20 }, "limit" },
      { { 1 << 40, 1 << 40 }, "overflows" },
    } do
      raises(function() program().count(case[1], out) end, "kernel 'count'", case[2])
    end
  end)

  it("keeps views at odd offsets aliased", function()
    local a = dev:zeros(6, "u8")
    program().shift(1, a:slice(2, 6):slice(3, 4), a:slice(4, 6))
    assert.same({ 0, 0, 0, 7, 7, 0 }, a:totable())
  end)

  it("makes no Lua garbage", function()
    local k, out, range = program().scalars, dev:zeros(5, "i64"), { 1, group = 1 }
    collectgarbage "stop"
    finally(function() collectgarbage "restart" end)
    k(range, out, 1, 2, 3, 4, 5) -- grows Lua's stack
    local before = collectgarbage "count"
    for i = 1, 600 do k(range, out, 1, i, 3, 4, 0.5) end
    local after = collectgarbage "count"
    assert.same({ before, 600 }, { after, out[2] })
  end)
end)
