-- What manipulation_spec.lua cannot compare with NumPy: errors, fusion, views, and Lua's own rules.
local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

harness.sample_devices("indexing", function(dev)
  local function grid() return dev:array { { 1, 2, 3 }, { 4, 5, 6 } } end

  it("gives views, which can be swapped, and a number for one element", function()
    local m = grid()
    m[{ {}, { -1 } }]:fill(0)
    m[{ {}, 1 }], m[{ {}, 2 }] = m[{ {}, 2 }], m[{ {}, 1 }]
    m[{ 2, { 2, 3 } }] = { 7, 8 }
    assert.same({ { { 2, 1, 0 }, { 5, 7, 8 } }, 8 }, { m:totable(), m[{ -1, -1 }] })
  end)

  it("refuses a write that a negative step would lose", function()
    local m = grid()
    local back, clear = m[{ { -1, 1, -1 } }], dev:parfor("float *x", "x[i] = 0")
    local reverse = dev:graphed(function(u) return u[{ { -1, 1, -1 } }] end)
    for _, write in ipairs {
      function() back[1] = 0 end, function() back[1][1] = 0 end, function() back:fill(0) end,
      function() back:assign(m) end, function() back[{ {}, 1 }]:sort() end,
      function() clear(6, back) end, function() clear(6, m[{ {}, { -1, 1, -1 } }]) end,
      function() dev:each(2, function(i) back[i][1] = 0 end) end, function() m:cumsum { axis = 1, out = back } end,
      function() back:slice(1, 1):fill(0) end, function() back:reshape(6)[1] = 0 end,
      function() m[{ { -1, 1, -1 } }]:matrix_transpose():fill(0) end, function() back:eval():assign(m + 1) end,
      function() dev:graph(function() clear(6, m[{ { -1, 1, -1 } }]) end) end,
      function() dev:graphed(function(u) u:fill(0) end)(back) end, function() reverse(m):fill(0) end,
      function() dev:map(back:to(offload.device "host")[{ { -1, 1, -1 } }], "to") end, function() back:export() end,
    } do
      raises(write, "a negative step gives a copy")
    end
    local sum = dev:reduction { params = "float *x", map = "x[i]", reduce = "a + b", init = 0 }
    assert.same({ 21, 4, 0 }, { sum(6, back), reverse(m)[1][1], back[dev:array({ 1 }, "i64")]:fill(0)[1][1] })
    assert.same({ 4, { 1, 2, 3 }, 0 }, { back[1][1], back[2]:totable(), back:clone():fill(0)[1][1] })
  end)

  it("assigns a value for each true place of a mask, whatever the layout", function()
    local m, turned = dev:arange(6):reshape { 2, 3 }, dev:arange(6):reshape { 2, 3 }:transpose()
    for _, a in ipairs { m, turned } do a[a:gt(1)] = a[a:gt(1)] * 2 end
    assert.same({ { 0, 1, 4 }, { 6, 8, 10 } }, m:totable())
    assert.same({ { 0, 6 }, { 1, 8 }, { 4, 10 } }, turned:totable())
  end)

  it("keeps every digit of a number that diff prepends", function()
    if not dev:has "f64" then return pending "the device has no f64" end
    assert.equal(1 - 0.1, dev:ones(1, "i64"):diff { prepend = 0.1 }[1])
  end)

  it("names what is wrong with a key", function()
    local m = grid()
    for message, key in pairs {
      ["index 0 is out of range for axis 2 of f32[2, 3] (indices start at 1)"] = { 1, 0 },
      ["the range -3 to -1 is out of range for axis 1"] = { { -3, -1 } }, ["a negative step"] = { {}, { 3, 1 } },
      ["step cannot be 0"] = { { 1, 2, 0 } }, ["3 indices are too many"] = { 1, 1, 1 }, ["got 1.5"] = { 1.5 },
      ["no gaps or names"] = { nil, 2 }, ["indices must be integers, got f32"] = dev:zeros(1), ["index -1 is out"] = -1,
      ["a mask of the shape [3] does not match [2, 3]"] = dev:zeros(3, "bool"), ["got a device"] = dev,
      [":lt"] = { true },
    } do
      raises(function() return m[key] end, message)
      raises(function() m[key] = 0 end, message)
    end
    raises(function() m[dev:array({ 1, 2 }, "i64")] = dev:zeros(2) end, "cannot assign the shape [2] to [2, 3]")
    raises(function() m[m:gt(1)] = m end, "offload.where")
    raises(function() m[{ 1, 1 }] = "four" end, "got a string")
    assert.same(grid():totable(), m:totable())
  end)

  it("raises for an index that is out of bounds, and touches nothing there", function()
    local memory = dev:arange(5)
    local middle = memory:slice(2, 4)
    for _, index in ipairs { 0, -1, 4, math.mininteger } do
      local indices = dev:array({ 1, index }, "i64")
      local text = ("index %d is out of bounds for an axis of 3 elements"):format(index)
      raises(function() middle[indices]:totable() end, "indexing_spec.lua:", text)
      raises(function()
        middle[indices] = 1
        dev:sync()
      end, text)
    end
    raises(function() return dev:zeros(0)[dev:array({ 1, 1 }, "i64")]:totable() end, "an axis of 0 elements")
    assert.same({ 0, 1, 2, 3, 4 }, memory:totable())
  end)

  it("gathers short rows of each length, and raises for a bad index anywhere in one", function()
    for length = 2, 8 do
      local m, first, third = dev:arange(3 * length):reshape { 3, length }, {}, {}
      for j = 1, length do first[j], third[j] = j - 1, 2 * length + j - 1 end
      assert.same({ third, first }, m[dev:array({ 3, 1 }, "i64")]:totable())
      for _, place in ipairs { 1, length } do
        local columns = dev:ones(length, "i64")
        columns[place] = 9
        raises(function() m:take(columns, { axis = 2 }):totable() end, "index 9 is out of bounds")
      end
    end
  end)

  it("copies a large transposed view bit for bit", function()
    local bits = dev:random({ 300, 257 }, "i16", { seed = 1 })
    local halves = bits:view "f16":transpose()
    local rows, columns = bits:totable(), halves:clone():view "i16":totable()
    for i = 0, bits.size - 1 do assert(rows[i // 257 + 1][i % 257 + 1] == columns[i % 257 + 1][i // 257 + 1], i) end
  end)

  it("refuses a param that would make a rolled operand its own target", function()
    local x = dev:arange(4)
    local p, q = offload.param(x), offload.param(dev:zeros(4))
    local _ <close> = dev:graph(function() q:assign(p:roll(1)) end)
    raises(function() q:set(x) end, "overlap")
  end)
end)

describe("array functions", function()
  local dev = harness.devices()[1]

  it("fuse into one kernel, which a profile names by its operations and its line", function()
    local x, out, path = dev:arange(4), dev:zeros(8), harness.folder() .. "/trace.json"
    local indices, printed, print = dev:array({ 4, 4, 1, 2 }, "i32"), nil, _G.print
    finally(function() _G.print = print end)
    _G.print = function(text) printed = text end
    local before, line = dev:counters().launches, debug.getinfo(1, "l").currentline + 1
    offload.profile(path, function() out:assign(offload.concat { x:roll(1) + x, x[indices] }) end)
    assert.same({ 1, { 3, 1, 3, 5, 3, 3, 0, 1 } }, { dev:counters().launches - before, out:totable() })
    assert.matches("array_roll_add_take_concat .*indexing_spec.lua:" .. line, printed)
    line = debug.getinfo(1, "l").currentline + 1
    local graph <close> = dev:graph(function() x:assign(x * 2) end)
    offload.profile(path, graph.run, graph)
    assert.matches("array_mul .*indexing_spec.lua:" .. line, printed)
  end)

  it("give the values of Lua's for as a range", function()
    for _, loop in ipairs {
      { 1, 5 }, { 5, 1 }, { 10, -3.5, -4 }, { 1, 2, 0.1 }, { 0.5, 3 }, { math.maxinteger - 2, math.maxinteger },
    } do
      local values = {}
      for value = loop[1], loop[2], loop[3] or 1 do values[#values + 1] = value end
      local dtype = math.type(values[1]) == "float" and "f64" or nil
      assert.same(values, offload.device "host":range(loop[1], loop[2], loop[3], dtype):totable())
    end
    assert.same({ "i64", "f32" }, { dev:range(1, 2).dtype, dev:range(1.0, 2).dtype })
    raises(function() dev:range(1, 300, 1, "u8") end, "300")
    raises(function() dev:range(1, 2, 0) end, "cannot be 0")
    raises(function() dev:range(1, math.huge) end, "finite")
  end)

  it("answer questions about types", function()
    assert.same({ "i16", "f32", "f64" }, {
      offload.result_type("u8", dev:zeros(1, "i8")), offload.result_type("f32", 1.5), offload.result_type("i32", "f32"),
    })
    assert.same({ true, false }, { offload.can_cast("u8", "i16"), offload.can_cast("i8", "u64") })
    assert.same({ true, false }, { offload.isdtype("u8", { "bool", "integral" }), offload.isdtype("bool", "numeric") })
    assert.same({ dtype = "f16", bits = 16, eps = 2 ^ -10, max = 65504, min = -65504, smallest_normal = 2 ^ -14 },
      offload.finfo "f16")
    assert.same({ dtype = "i8", bits = 8, min = -128, max = 127 }, offload.iinfo "i8")
    assert.same({ 2, 3 }, offload.broadcast_shapes { { 2, 1 }, 3 })
    raises(function() offload.finfo "i8" end, "iinfo")
  end)

  it("name what is wrong with their arguments", function()
    local m = dev:zeros { 2, 3 }
    raises(function() m:flip { axis = 3 } end, "no axis 3 among 2")
    raises(function() m:flip { axis = { 2, -1 } } end, "axis 2 is named twice")
    raises(function() m:roll(1.5, { axis = 1 }) end, "a shift must be an integer")
    raises(function() m:roll(1, 2) end, "options must be a table")
    raises(function() m:squeeze(1) end, "has 2 elements")
    raises(function() m:tile(math.maxinteger) end, "too many")
    raises(function() m:repeated(-1) end, "0 or more")
    raises(function() m:broadcast_to { 3 } end, "[2, 3] to [3]")
    raises(function() m:reshape { -1, 4 } end, "6 elements")
    raises(function() offload.concat { m, m[1] } end, "[2, 3] and [3]")
    raises(function() offload.stack(m) end, "a list of arrays")
    raises(function() offload.concat { m, 1 } end, "got a number")
  end)
end)

harness.sample_devices("the stream of random numbers", function(dev)
  it("goes on after a restart as if it had never stopped, plain or captured", function()
    local out, draws = dev:empty(5), {}
    offload.seed(7)
    for i = 1, 4 do draws[i] = dev:random(5):bytes() end
    assert.not_equal(draws[1], draws[2])
    local graph <close> = dev:graph(function() dev:random(nil, { out = out }) end)
    offload.seed(7)
    graph:run(2)
    assert.same({ draws[2], { 7, 2 } }, { out:bytes(), { offload.seed() } })
    assert.equal(draws[3], offload.device "host":random(5):bytes())
    graph:run()
    assert.equal(draws[4], out:bytes())
    offload.seed(7, 2)
    assert.equal(draws[3], dev:random(5):bytes())
  end)

  it("makes normal floats by Box and Muller's transform of the uniform ones", function()
    local uniform = dev:random(40000, "f32", { seed = 5 }):totable()
    local normal = dev:random(40000, "f32", { seed = 5, dist = "normal" }):totable()
    for i = 1, #uniform, 2 do
      local radius, angle = math.sqrt(-2 * math.log(1 - uniform[i])), 2 * math.pi * uniform[i + 1]
      local x, y = normal[i] - radius * math.cos(angle), normal[i + 1] - radius * math.sin(angle)
      assert(math.sqrt(x * x + y * y) <= 4e-7 * radius, i)
    end
  end)

  it("draws integers evenly, with both ends", function()
    local counts = {}
    for _, value in ipairs(dev:random(6001, "i8", { low = -2, high = 3, seed = 1 }):totable()) do
      counts[value + 3] = (counts[value + 3] or 0) + 1
    end
    assert.same({ 6 }, { #counts, counts[0] })
    for _, count in ipairs(counts) do assert.near(1000, count, 120) end
    local options = { low = -(3 << 60), high = 3 << 61, seed = 2 }
    local wide, negative = dev:random(900, "i64", options), 0
    for _, value in ipairs(wide:totable()) do negative = negative + (value < 0 and 1 or 0) end
    assert.near(300, negative, 60)
    assert.equal(offload.device "host":random(900, "i64", options):bytes(), wide:bytes())
    raises(function() dev:random(1, "u8", { low = 1, high = 256 }) end, "u8 values from 1 to 256")
    raises(function() dev:random(1, "i32", { high = 6 }) end, "give low")
    raises(function() dev:random(1, "i32", { dist = "normal" }) end, "not i32")
    raises(function() dev:random(1, "f32", { low = 1, high = 2 }) end, "integer types")
  end)
end)
