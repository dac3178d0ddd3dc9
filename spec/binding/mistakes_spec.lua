-- A likely mistake gives what was meant, or an error that names it.
local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

harness.each_device("assigning rows", function(dev)
  local function matrix() return dev:array { { 1, 2 }, { 3, 4 }, { 5, 6 } } end

  it("swaps them, at once or through a variable, within an array or between two", function()
    local m, other = matrix(), dev:zeros { 1, 2 }
    m[1], m[2] = m[2], m[1]
    assert.same({ { 3, 4 }, { 1, 2 }, { 5, 6 } }, m:totable())
    local kept = m[1]
    m[1] = m[3]
    collectgarbage()
    m[3] = kept
    m[2], m[2] = m[2], m[2]
    m[2], other[1] = other[1], m[2]
    assert.same({ { { 5, 6 }, { 0, 0 }, { 3, 4 } }, { { 1, 2 } } }, { m:totable(), other:totable() })
    local graph <close> = dev:graph(function() m[1], m[3] = m[3], m[1] end)
    graph:run(3)
    assert.same({ { 3, 4 }, { 0, 0 }, { 5, 6 } }, m:totable())
  end)

  it("refuses a view whose row the same statement has replaced", function()
    local m = matrix()
    raises(function() m[1], m[2], m[3] = m[2], m[3], m[1] end, "clone")
    raises(function() m[1], m[2] = m[2], { 0, 0 } end, "clone")
    raises(function() m[1], m[2] = m[2], m[1]:clone() end, "clone")
  end)

  it("leaves a named view following its row", function()
    local m = matrix()
    local first = m[1]
    m[1] = { 7, 8 }
    m[2] = first
    for i = 2, 3 do m[i] = m[i - 1] end
    assert.same({ { 7, 8 }, { 7, 8 }, { 7, 8 } }, m:totable())
  end)
end)

harness.each_device("a last argument", function(dev)
  it("of slice is a step", function()
    local a = dev:arange(8)
    assert.same({ { 0, 2, 4, 6 }, { 1, 4, 7 }, { 2 }, {} }, {
      a:slice(1, 8, 1, 2):totable(), a:slice(2, 8, nil, 3):totable(), a:slice(3, 8, 1, math.maxinteger):totable(),
      a:slice(3, 2, 1, 2):totable(),
    })
    assert.same({ { 0, 3 }, { 4, 7 } }, a:reshape { 2, 4 }:slice(1, 4, 2, 3):totable())
    raises(function() a:slice(1, 8, 1, 0) end, "step must be 1 or more")
  end)

  it("that nothing takes is refused, unless it is nil", function()
    local a = dev:zeros(6)
    raises(function() a:reshape(6, 1) end, "reshape takes at most 1 argument, got 2")
    raises(function() dev:zeros(2, "f32", {}, 1) end, "zeros takes at most 3 arguments, got 4")
    raises(function() a:totable(1) end, "totable takes 0 arguments, got 1")
    raises(function() a:max({}, 1) end, "max takes at most 1 argument")
    raises(function() (a + 1):astype("i32", true) end, "astype takes at most 1 argument")
    raises(function() offload.math.clamp(a, 0, 1, 2) end, "got 4")
    assert.equal(a, a:fill(1, nil))
  end)
end)

it("every public function refuses surplus arguments, or takes any number", function()
  local many = {}
  for i = 1, 9 do many[i] = io.stdout end
  local open = {}
  for _, entry in ipairs(require "spec.support.surface"()) do
    local _, message = pcall(entry.value, table.unpack(many))
    local refused = tostring(message):find "takes .*, got [89]$"
    if not refused and entry.name ~= "close" then open[#open + 1] = entry.title end
  end
  assert.same({ "device:launch", "graph:add", "node:after", "offload.profile", "offload.record", "offload.time",
    "queue:launch" }, open)
end)
