local harness = require "spec.support.harness"
local raises = harness.raises

local EXTREMES = {
  i8 = { -128, 127 }, u8 = { 0, 255 }, i16 = { -32768, 32767 }, u16 = { 0, 65535 },
  i32 = { -(1 << 31), (1 << 31) - 1 }, u32 = { 0, (1 << 32) - 1 },
  i64 = { math.mininteger, math.maxinteger }, u64 = { -1, (1 << 53) + 1 },
  f16 = { 2.0 ^ -24, -65504.0 }, f32 = { 2.0 ^ -149, -math.huge }, f64 = { 0.1, 1e308 },
  bool = { false, true },
}

harness.each_device("an array", function(dev)
  it("holds the extremes of every type, in every kind of memory", function()
    for _, kind in ipairs { "device", "host", dev:has "shared_memory" and "shared" or nil } do
      for dtype, values in pairs(EXTREMES) do
        local a = dev:array(values, dtype, { kind = kind })
        assert.same({ dtype, kind, values }, { a.dtype, a.kind, a:totable() })
        a:fill(values[2])
        a[2] = values[1]
        assert.same({ values[2], values[1] }, a:clone():totable())
      end
    end
  end)

  it("rounds to half precision as IEEE 754 does", function()
    local a = dev:array({ 2049, 2051, 65519, 65520, 2.0 ^ -25, 1.5 * 2.0 ^ -24, 0.1 }, "f16")
    assert.same({ 2048, 2052, 65504, math.huge, 0, 2.0 ^ -23, 0.0999755859375 }, a:totable())
  end)

  it("has a shape, a range and a length", function()
    local a = dev:zeros({ 2, 3, 4 }, "i16")
    assert.same({ { 2, 3, 4 }, { 4, 3, 2 }, 24, 48, 2 }, { a.shape, a.range, a.size, a.nbytes, #a })
    assert.equal(dev, a.device)
    assert.matches("i16[2, 3, 4]", tostring(a), 1, true)
    assert.equal(7.0, dev:full({}, 7):item())
  end)

  it("is made from tables, bytes and arrays", function()
    assert.same({ { 1, 2 }, { 3, 4 } }, dev:array { { 1, 2 }, table.pack(3, 4) }:totable())
    assert.equal("bool", dev:array { true, false }.dtype)
    assert.same({ 1, -2 }, dev:array(("<i2i2"):pack(1, -2), "i16"):totable())
    assert.equal(("<ff"):pack(0, 1), dev:arange(2):bytes())
    assert.equal("u8", dev:array(dev:zeros(2, "u8")).dtype)
    assert.same({ "u8", "i16" }, { dev:zeros(2, { dtype = "u8" }).dtype, dev:array({ 1 }, { dtype = "i16" }).dtype })
    assert.equal(299999, dev:arange(300000, "i32")[300000])
  end)

  it("refuses bad data, saying where", function()
    local cycle = {}
    cycle[1] = cycle
    for _, case in ipairs {
      { { 1, nil, 3 }, "hole at index 2" }, { { 1, 2, [9] = 3 }, "hole at index 3" },
      { { { 1, 2 }, { 3 } }, "data[2]: ragged" }, { { { 1 }, { 2, 3 } }, "data[2]: ragged" },
      { { { 1 }, 2 }, "ragged" }, { { 1, { 2 } }, "ragged" }, { { 1, "2" }, "data[2]: expected a number" },
      { { [0] = 1, 2 }, "the key 0" }, { { (1 << 24) + 1 }, "cannot hold the integer 16777217" },
      { cycle, "at most 32 dimensions" }, { "abc", "3 bytes" }, { print, "got a function" },
    } do
      raises(function() dev:array(case[1]) end, case[2])
    end
    raises(function() dev:array({ 256 }, "u8") end, "256 is out of range for u8")
    raises(function() dev:array({ 1.5 }, "i32") end, "1.5 is not an integer")
    raises(function() dev:full(1, (1 << 24) + 1) end, "cannot hold")
    raises(function() dev:arange(257, "u8") end, "out of range")
    raises(function() dev:empty(1, "float") end, "unknown dtype 'float'", "f32")
    raises(function() dev:empty(1, "f32", { knid = "host" }) end, "unknown option 'knid'")
  end)

  it("blames the caller's line", function()
    local line = debug.getinfo(1, "l").currentline
    raises(function() dev:empty(-1) end, "array_spec.lua:" .. line + 1 .. ": ")
  end)

  it("refuses sizes that wrap", function()
    raises(function() dev:empty((1 << 62) + 1) end, "overflows")
    raises(function() dev:empty { 2, 2, 5, 5581, 8681, 49477, 384773 } end, "overflows")
    raises(function() dev:empty { 0, 1 << 62, 1 << 62 } end, "overflows")
    raises(function() dev:empty(1 << 50) end, "out of memory", "4503599627370496")
    raises(function() dev:empty { 2, -3 } end, "negative")
    raises(function() dev:empty(2.5) end, "integer")
    raises(function() dev:zeros(4):slice(math.maxinteger, math.mininteger) end, "out of range")
    raises(function() dev:empty { 1 << 40, 0 }:totable() end, "too large for a table")
  end)

  it("is indexed from 1, by element and by row", function()
    local a = dev:arange(6, "i32"):reshape { 2, 3 }
    a[1][2] = 9
    a[2] = { 7, 8, 9 }
    assert.same({ { 0, 9, 2 }, { 7, 8, 9 } }, a:totable())
    a[1] = a[2.0]
    a[2] = 1
    local sum = 0
    for i, row in pairs(a) do
      for _, value in pairs(row) do sum = sum + i * value end
    end
    assert.equal(30, sum)
    raises(function() return a[0] end, "index 0 is out of range", "start at 1")
    for _, rows in ipairs { a, a + 0, require("offload").param(a) } do
      for _, row in ipairs(rows) do
        for _, x in ipairs(row) do sum = sum - x end
      end
    end
    assert.equal(30 - 3 * a:sum(), sum)
    raises(function() for _, past in ipairs { #a + 1 } do assert(a[past]) end end, "out of range")
    raises(function() return a[1.5] end, "must be an integer")
    raises(function() a[1][1] = nil end, "must be a number")
    raises(function() a.size = 1 end, "cannot be set")
  end)

  it("is written whole, and keeps its contents after a refused write", function()
    local a = dev:zeros({ 2, 2 }, "u8")
    assert.same({ { 1, 2 }, { 3, 4 } }, a:write "\1\2\3\4":totable())
    assert.same({ { 5, 6 }, { 7, 8 } }, a:write { 5, 6, 7, 8 }:totable())
    raises(function() a:write "abc" end, "3 bytes", "u8[2, 2]")
    raises(function() a:write { { 1, 2 }, { 3, 400 } } end, "data[2][2]")
    raises(function() a:write { 1, 2, 3 } end, "shapes differ")
    raises(function() a:copy(dev:zeros(4, "u8")) end, "u8[4] into u8[2, 2]")
    raises(function() a:copy(dev:zeros { 2, 2 }) end, "f32[2, 2] into u8[2, 2]")
    assert.equal("\5\6\7\8", a:bytes())
  end)

  it("may be empty", function()
    for _, shape in ipairs { { 0 }, { 3, 0 }, { 0, 3 } } do
      local a = dev:zeros(shape)
      a:fill(1):copy(a:clone()):write ""
      assert.same({ 0, "", shape[1] }, { a.size, a:transpose():bytes(), #a:totable() })
    end
    assert.same({}, dev:arange(4):slice(5, 4):totable())
    assert.same({ 0 }, dev:array {}.shape)
  end)

  it("moves many megabytes intact", function()
    local words = {}
    for i = 1, 4099 do words[i] = ("<I4"):pack(i * 2654435761 & 0xffffffff) end
    local bytes = table.concat(words):rep(4500)
    local a = dev:array(bytes, "u8")
    assert.is_true(a:bytes() == bytes)
    assert.is_true(a:slice(4, #bytes):clone():bytes() == bytes:sub(4))
  end)

  it("copies to and from every other device", function()
    for _, other in ipairs(harness.devices()) do
      local a = dev:arange(6, "i32"):reshape { 2, 3 }
      local b = a:to(other)
      a:fill(0)
      assert.same({ other.id, { { 0, 1, 2 }, { 3, 4, 5 } } }, { b.device.id, b:totable() })
      a:slice(1, 2, 2):copy(b:slice(2, 3, 2))
      assert.same({ { 1, 2, 0 }, { 4, 5, 0 } }, a:totable())
    end
  end)

  it("closes once, and leaves its views alive", function()
    local view, closed
    do
      local a <close> = dev:arange(4)
      view, closed = a:slice(2, 3), a
    end
    closed:close()
    for _, use in ipairs {
      function() return closed[1] end, function() return #closed end, function() return closed.shape end,
      function() closed:fill(0) end, function() view:copy(closed) end, function() closed:reshape(4) end,
    } do
      raises(use, "closed")
    end
    assert.matches("closed", tostring(closed))
    assert.same({ 1, 2 }, view:totable())
  end)
end)
