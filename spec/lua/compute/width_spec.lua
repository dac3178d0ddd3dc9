-- No value passes through a type narrower than its operands and its result.
local harness = require "spec.support.harness"

local NAN, INF = 0 / 0, math.huge
local FULL = os.getenv "OFFLOAD_SPEC_FULL" == "1"

harness.sample_devices("a value keeps its width", function(dev)
  local function with_doubles(title, body)
    it(title, function() if dev:has "f64" then body() else pending "the device has no f64" end end)
  end

  it("in the products of dot", function()
    local bytes = dev:array({ 200, 200 }, "u8")
    assert.equal(80000, bytes:dot(bytes))
  end)

  it("in sums of halves", function()
    local ones = dev:full({ 1, 100000 }, 1, "f16")
    assert.same({ 100000, 100000 }, { ones:sum(), ones:sum { axis = 2 }[1] })
  end)

  with_doubles("in a reduction with no dtype, which follows its map", function()
    local greatest = dev:reduction { params = "const double *x", map = "x[i]", reduce = "fmax(a, b)", init = -INF }
    assert.equal(0.1, greatest(2, dev:array({ 0.1, 0.05 }, "f64")))
  end)

  it("in a reduction of integers that only floats can combine, which prints nothing", function()
    local script = 'print(require "offload".device %q:reduction { map = "i", reduce = "fmax(a, b)", init = 0 }(5))'
    assert.equal("4.0\n", (harness.run(script:format(dev.id))))
  end)

  it("or saturates, as a float becomes an integer", function()
    local x = dev:array { INF, -INF, 1e30, NAN, -1.9, 300.9 }
    assert.same({ 0x7fffffff, -0x80000000, 0x7fffffff, 0, -1, 300 }, x:astype "i32":totable())
    assert.same({ 255, 0, 255, 0, 0, 255 }, dev:zeros(6, "u8"):assign(x):totable())
  end)

  -- Each line of these compiles a kernel or two.
  local function in_full(title, body)
    if FULL or dev.backend == "host" or dev.backend == "cuda" then return with_doubles(title, body) end
    it(title, function() pending "host covers it; set OFFLOAD_SPEC_FULL=1 for this device too" end)
  end

  in_full("in other sums, on the way to Lua or to another type", function()
    local x = dev:array { 1 << 24, 1 }
    assert.same({ 16777217, 8388608.5 }, { x:sum(), x:mean() })
    assert.equal(16777217, x:sum { out = dev:zeros(1, "i32") }[1])
    assert.equal(16777217, x:cumsum { out = dev:zeros(2, "f64") }[2])
    assert.equal(2049, dev:full(2049, 1, "f16"):cumsum()[2049])
    assert.equal(2.0 ^ 200, dev:full(1, 2.0 ^ 100):dot(dev:full(1, 2.0 ^ 100)))
    assert.equal(-(1 << 40), dev:full(1, 1 << 20, "i32"):dot(dev:full(1, -(1 << 20), "i32")))
  end)

  in_full("in reductions of other maps", function()
    local count = dev:reduction { params = "const uchar *x", map = "x[i]", reduce = "a + b", init = 0 }
    local bytes = dev:full(70001, 255, "u8")
    assert.equal("17850255", tostring(count(70001, bytes)))
    assert.equal(510, count:into(dev:zeros(1, "f16"), 2, bytes)[1])
    assert.equal(16777217, dev:reduction { map = "i ? 1.0f : 0x1p24f", reduce = "a + b", init = 0 }(2))
    assert.equal(4, dev:reduction { map = "i", reduce = "fmax(a, b)", init = 0 }(5))
    local least = dev:reduction { params = "float x", map = "x", reduce = "min(a, b)", init = INF, dtype = "i16" }
    assert.same({ 32767, -32768, 0 }, { least(1, 1e9), least(1, -INF), least(1, NAN) })
  end)

  it("as it is plotted", function()
    assert.matches("from 1 to 1.8", require "offload.interactive.show"(dev:array({ 1, -1 }, "u64"), { color = false }))
  end)

  it("as it is printed alone", function()
    for _, case in ipairs {
      { "f64", 1 + 2 ^ -40, "1.0000000000009095" }, { "f64", 1, "1.0" }, { "f64", -1.5e-7, "-1.5e-07" },
      { "f64", 1e16, "1e+16" }, { "f64", 0, "0.0" }, { "f32", 1 + 2 ^ -23, "1.0000001" }, { "f32", 0.001, "0.001" },
      { "f32", 16777216, "16777216.0" }, { "f16", 0.1, "0.1" }, { "f16", -INF, "-inf" },
      { "u64", -1, "18446744073709551615" }, { "i64", math.mininteger, "-9223372036854775808" },
    } do
      assert.equal(case[3], tostring(dev:full({}, case[2], case[1])):match "\n(.*)")
    end
  end)
end)
