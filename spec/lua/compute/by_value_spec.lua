-- Numbers are rounded once, and comparisons and bounds go by value.
local offload = require "offload"
local harness = require "spec.support.harness"

local clamp = offload.math.clamp

local COMPARISONS = { lt = function(a, b) return a < b end }
local TYPES = {
  u8 = { 0, 1, 200, 255 }, i64 = { math.mininteger, -1, (1 << 53) + 1, math.maxinteger },
  f16 = { -math.huge, 0, 2048, 65504, math.huge, 0 / 0 },
}
if os.getenv "OFFLOAD_SPEC_FULL" then
  for name, symbol in pairs { eq = "==", ne = "~=", le = "<=", gt = ">", ge = ">=" } do
    COMPARISONS[name] = load("local a, b = ...; return a " .. symbol .. " b")
  end
  TYPES.i8, TYPES.u32, TYPES.i32 = { -128, -1, 0, 127 }, { 0, 1, (1 << 32) - 1 }, { -1 << 31, 0, (1 << 24) + 1 }
end
local NUMBERS = {
  0, -1, 0.5, -0.5, 200, 255, 256, 2049, 65505, 1e5, 1e-30, 2.0 ^ 53, (1 << 53) + 1, math.maxinteger, math.mininteger,
  2.0 ^ 63, -2.0 ^ 63, -1e300, math.huge, 0 / 0,
}

harness.sample_devices("a number beside an array", function(dev)
  it("is rounded once", function()
    local v, zero, out = 1 + 2 ^ -11 + 2 ^ -40, dev:zeros(1, "f16"), dev:zeros(1, "f16")
    for _ = 1, 3 do assert.equal(1.0009765625, (zero + v)[1]) end
    local p = offload.param(0)
    local graph = dev:graph(function() out:assign(zero + p) end)
    p:set(v)
    graph:run()
    assert.equal(1.0009765625, out[1])
  end)

  it("compares as Lua's numbers do, on either side", function()
    for dtype, elements in pairs(TYPES) do
      local x = dev:array(elements, dtype)
      for name, compare in pairs(COMPARISONS) do
        for _, number in ipairs(NUMBERS) do
          local expected, mirrored = {}, {}
          for i, element in ipairs(elements) do
            expected[i], mirrored[i] = compare(element, number), compare(number, element)
          end
          local title = ("%s %s %s"):format(dtype, name, number)
          assert.same(expected, x[name](x, number):totable(), title)
          if dtype == "u8" then assert.same(mirrored, x[name](offload.param(number), x):totable(), title) end
        end
      end
    end
  end)

  it("finds an element by the float or the bits that it was made from", function()
    local big = dev:array({ 5, 1 << 63, -1 }, "u64")
    assert.is_true(dev:full(1, 0.1):eq(0.1)[1])
    assert.same({ false, false, true }, big:eq(big[3]):totable())
    assert.same({ true, true, true }, big:gt(-1):totable())
    assert.same({ false, false, true }, big:gt(2.0 ^ 63):totable())
    assert.same({ false, false, false }, big:gt(2.0 ^ 64):totable())
  end)

  it("may be a bound beyond the array's type", function()
    local x = dev:array({ 0, 255 }, "u8")
    assert.same({ { 0, 255 }, { 0, 9 } }, { clamp(x, 0, 1000):totable(), clamp(x, -5, 9):totable() })
    assert.same({ 0, 5 }, clamp(dev:array({ 0, -1 }, "u64"), -1, 5):totable())
    harness.raises(function() clamp(x, 300, 400) end, "300 is out of range for u8")
  end)
end)

harness.sample_devices("arrays that no type holds both of", function(dev)
  local odd = (1 << 53) + 1

  it("compare by value", function()
    local whole = dev:array({ odd, math.maxinteger, -3, 0 }, "i64")
    local real = dev:array({ 2.0 ^ 53, 2.0 ^ 63, -3, 0 / 0 }, "f32")
    assert.same({ true, false, false, false }, whole:gt(real):totable())
    assert.same({ false, true, true, false }, real:ge(whole):totable())
  end)

  it("are clamped by value", function()
    local unsigned = dev:array({ odd, -1, 3 }, "u64")
    local low, high = dev:array({ -1, -1, odd }, "i64"), dev:full(3, odd + 2, "i64")
    assert.same({ odd, odd + 2, odd }, clamp(unsigned, low, high):totable())
  end)
end)
