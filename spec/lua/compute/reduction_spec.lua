local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

local NAN = 0 / 0

harness.sample_devices("a reduction", function(dev)
  it("follows NumPy on NaN, infinity and ties", function()
    for _, n in ipairs { 1, 100003 } do
      for _, at in ipairs { 1, (n + 1) // 2, n } do
        local x = dev:full(n, -2)
        assert.same({ -2, -2, 1 }, { x:min(), x:max(), x:argmax() })
        x[n], x[at] = NAN, NAN
        assert.is_true(x:min() ~= x:min() and x:max() ~= x:max())
        assert.equal(at, x:argmax())
      end
      assert.same({ -math.huge, 1, 1 }, { dev:full(n, -math.huge):max(), dev:full(n, -math.huge):argmax(),
        dev:full(n, NAN):argmax() })
    end
  end)

  it("stores an index only in a type that can hold it", function()
    assert.equal(255, dev:arange(255):argmax { out = dev:zeros(1, "u8") }[1])
    raises(function() dev:arange(256):argmax { out = dev:zeros(1, "u8") } end, "up to 256 in u8")
    raises(function() dev:zeros { 2, 2049 }:argmin { axis = 2, out = dev:zeros(2, "f16") } end, "up to 2049 in f16")
  end)

  it("sums accurately, with the same bits each time, in a wide accumulator", function()
    local x = dev:full(3000001, 0.1):slice(2, 3000001)
    assert.near(3000000 * x[1], x:sum(), dev:has "f64" and 1e-2 or 10)
    local noise = dev:random(1000003, "f32", { seed = 3 })
    local first = noise:dot(noise)
    for _ = 1, 5 do assert.equal(first, noise:dot(noise)) end
    assert.is_true(math.abs(first / 1000003 - 1 / 3) < 2e-3)
    assert.equal(127 * 70000, dev:full(70000, 127, "i8"):sum())
  end)

  it("takes empty arrays", function()
    local empty = dev:empty(0)
    assert.same({ 0, {} }, { empty:sum(), empty:cumsum():totable() })
    assert.same({ 0, 0 }, dev:empty { 0, 2 }:sum { axis = 1 }:totable())
    assert.same({ 0 }, (empty * 2):sort().shape)
    raises(function() empty:min() end, "empty")
  end)

  it("works along any axis, long or short, and into a given array", function()
    local x = dev:arange(2 * 9000 * 3):reshape { 2, 9000, 3 }
    assert.near(9000 * 8999 * 3 / 2 + 9000 * 27001, x:sum { axis = 2 }[2][2], dev:has "f64" and 16 or 4096)
    assert.equal(3 * 53998, x:sum { axis = 3 }[2][9000])
    local out = dev:zeros { 2, 2 }
    x:reshape { 2, 27000 }:max { axis = 2, out = out:transpose()[2] }
    assert.same({ { 0, 26999 }, { 0, 53999 } }, out:totable())
    raises(function() x:sum { out = out } end, "one element")
    raises(function() x:sum { axis = 1, out = out } end, "[9000, 3]")
    raises(function() x:sum { axes = 1 } end, "unknown option 'axes'")
  end)

  it("gives running sums, and selects by a mask", function()
    local n = 5000003
    local sums = dev:full(n, 2):cumsum()
    for _, i in ipairs { 1, 2048, 2049, 4097, 4194305, n } do assert.equal(2 * i, sums[i]) end
    local x = dev:arange(10007)
    local kept = x:select((x % 1000):eq(6))
    assert.same({ 11, 6, 10006 }, { #kept, kept[1], kept[11] })
    assert.same({ { 0, 1 }, { 2, 4 } }, dev:arange(4):reshape { 2, 2 }:cumsum { axis = 1 }:totable())
    assert.same({ 2, 3 }, dev:array { 0, NAN, 2, -0.0 }:nonzero():totable())
    local rows, columns = dev:array { { 0, 1, 0 }, { 2, 0, 3 } }:nonzero()
    assert.same({ { 1, 2, 2 }, { 2, 1, 3 } }, { rows:totable(), columns:totable() })
    raises(function() x:select(x) end, "a mask of bool[10007]")
  end)

  it("gives the running sums of a Lua loop, wherever input and output lie", function()
    local n = 3 * 4096 + 5
    for _, dtype in ipairs { "i8", "f32", dev:has "f64" and "f64" or nil } do
      local data = (dev:random(2 * n + 2, "f32", { seed = 5 }) * 100):astype "i8":astype(dtype):eval()
      local strided = data:reshape { n + 1, 2 }:slice(1, n):transpose()[2]
      for shift, x in ipairs { data:slice(1, n), data:slice(2, n + 1), strided } do
        local expected, run = x:totable(), 0
        for i, value in ipairs(expected) do run = run + value; expected[i] = run end
        local room = dev:full(n + 4, -1, dtype == "i8" and "i64" or dtype)
        assert.same(expected, x:cumsum { out = room:slice(shift, shift + n - 1) }:totable())
        assert.equal(-1, room[shift + n])
      end
    end
    local past_two_levels = 4096 * 4096 + 3
    local counts = dev:full(past_two_levels, true):cumsum()
    assert.same({ 4096 * 4096, past_two_levels }, { counts[4096 * 4096], counts[past_two_levels] })
  end)

  it("sorts in place, with NaN last", function()
    assert.matches("^%-inf %-1.0 0.0 2.0 inf %-?nan %-?nan$",
      table.concat(dev:array { 2, NAN, -1, math.huge, -NAN, 0, -math.huge }:sort():totable(), " "))
    for _, shape in ipairs { { 1, 49 }, { 3, 3841 }, { 1, 30011 }, { 2, 50000 } } do
      local x = dev:random(shape, "f32", { seed = shape[2], dist = "normal" })
      x:slice(1, 20, 2):fill(0.5)
      local expected = x:totable()
      for _, row in ipairs(expected) do table.sort(row) end
      assert.equal(x, x:sort())
      assert.is_true(x:bytes() == offload.device "host":array(expected):bytes(), shape[2])
    end
  end)
end)

harness.sample_devices("random", function(dev)
  it("is Philox4x32-10, the same on every device", function()
    -- The first words of the published answer for a zero counter and key.
    local expected = {}
    for i, word in ipairs { 0x6627e8d5, 0xe169c58d, 0xbc57ac4c } do expected[i] = (word >> 8) / 2 ^ 24 end
    assert.same(expected, dev:random(3, "f32", { seed = 0 }):totable())
    assert.equal(offload.device "host":random(1001, "f32", { seed = 9 }):bytes(),
      dev:random(1001, "f32", { seed = 9 }):bytes())
    assert.not_equal(dev:random(4):bytes(), dev:random(4):bytes())
    raises(function() dev:random(1, "f32", { dist = "gauss" }) end, "unknown dist")
    raises(function() dev:random(nil, { out = 5 }) end, "random takes an array, got a number")
  end)

  it("draws normal values", function()
    local x, sum, squares = dev:random(20000, "f32", { seed = 1, dist = "normal" }), 0, 0
    for _, value in ipairs(x:totable()) do sum, squares = sum + value, squares + value ^ 2 end
    assert.is_true(math.abs(sum / 20000) < 0.03 and math.abs(squares / 20000 - 1) < 0.04)
  end)

  it("draws anew on each run of a graph, in a sequence that the seed fixes", function()
    local function draws()
      local out, seen = dev:empty(5), {}
      local graph = dev:graph(function() dev:random(5, "f32", { seed = 4, out = out }) end)
      for i = 1, 3 do
        graph:run()
        seen[i] = out:bytes()
      end
      return seen
    end
    local first = draws()
    assert.same(first, draws())
    assert.is_true(first[1] ~= first[2] and first[2] ~= first[3])
  end)
end)

harness.sample_devices("parfor and reduction", function(dev)
  it("run a body over a 3-D range, with a preamble", function()
    local kernel = dev:parfor("int scale, /* a, b */ int *out, __constant int *base",
      "out[i] = place(ix, iy, iz) * scale + *base + nx // done",
      { preamble = "int place(int x, int y, int z) { return x + 10 * y + 100 * z; }", name = "places" })
    local out = dev:zeros({ 2, 2, 3 }, "i32")
    kernel(out.range, 2, out, dev:full(1, -3, "i32"))
    assert.same({ { 200, 202, 204 }, { 220, 222, 224 } }, out[2]:totable())
    assert.same({ "places", "global", "constant" }, { kernel.name, kernel.params[2].space, kernel.params[3].space })
  end)

  it("reduce with the user's own names, to a number or into an array", function()
    local largest = dev:reduction {
      params = "const int *x, int a, int length", map = "abs(x[i] - a) * length + iy", reduce = "max(a, b)", init = 0,
        dtype = "i32",
    }
    local x, out, n = dev:arange(100000, "i32"), dev:zeros(1, "i32"), offload.param(100000)
    assert.same({ 199978, 20, 0, 21 }, { largest(100000, x, 10, 2), largest(5, x, 10, 2), largest(0, x, 10, 2),
      largest({ 3, 4 }, x, 2, 2) })
    local graph = dev:graph(function() largest:into(out, n, x, 0, 1) end)
    n:set(777)
    graph:run()
    assert.equal(776, out[1])
    raises(function() dev:graph(function() largest:into(out, offload.param { 5 }, x, 0, 1) end) end, "not a list")
    raises(function() largest(5, x) end, "3 arguments (x, a, length), got 1")
    raises(function() largest(5, out:view "f32", 1, 1) end, "argument 1 (global const int *x)")
  end)

  it("rounds a sum only to the type that it is stored in", function()
    assert.equal(120000, dev:full(2, 60000, "f16"):sum { out = dev:zeros(1) }[1])
  end)

  it("sorts along any axis, and refuses other options", function()
    local x = dev:array { { 3, 1, 2 }, { 0, 5, 1 } }
    assert.same({ { 0, 1, 1 }, { 3, 5, 2 } }, x:sort { axis = 1 }:totable())
    raises(function() x:sort { reverse = true } end, "unknown option")
    raises(function() x:sort { axis = 3 } end, "no axis 3")
  end)

  it("converts a reduction's start and elements to its type by value", function()
    local function reduce(dtype, init, how)
      return dev:reduction { params = "float x", map = "x", reduce = how, init = init, dtype = dtype }
    end
    assert.equal(7, reduce("i32", math.huge, "min(a, b)")(3, 7))
    assert.is_true(reduce("bool", false, "a | b")(3, 0.5))
    raises(function() reduce("i32", math.maxinteger, "min(a, b)") end, "i32 cannot hold")
  end)

  it("point a compile error into the user's text", function()
    raises(function() dev:parfor("float *x", "x[i] = 1;\nx[i] = oops;") end, "body:2:", "oops")
    raises(function() dev:parfor("flot *x", "") end, "params:1:")
    raises(function() dev:reduction { params = "float *x", map = "x[i]", reduce = "\na + c", init = 0.5 } end,
      "reduce:2:")
    raises(function() dev:reduction { params = "float *x", map = "x[i]", reduce = "a + b" } end, "needs init")
    raises(function() dev:parfor("float *x", "", { name = "a() {} kernel void b" }) end, "identifier")
  end)
end)
