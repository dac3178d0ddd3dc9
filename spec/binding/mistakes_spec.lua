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

  it("gives each row of a statement what a table would get", function()
    local function moves(m, zeros)
      m[1], m[2], m[3] = m[2], m[3], m[1]
      m[1], m[2], m[3] = m[3], m[3], m[2]
      local first, last = m[1], m[3]
      m[1], m[3] = last, first
      m[1], m[2] = m[2], zeros
      return m
    end
    assert.same(moves(matrix():totable(), { 0, 0 }), moves(matrix(), { 0, 0 }):totable())
    local m = matrix()
    m[1], m[2], m[3] = m[2], m[3], 0
    assert.same({ { 3, 4 }, { 5, 6 }, { 0, 0 } }, m:totable())
    local cube = dev:arange(4):reshape { 1, 4, 1 }
    cube[1][1], cube[1][2], cube[1][3] = cube[1][3], cube[1][1], cube[1][2]
    assert.same({ { { 2 }, { 0 }, { 1 }, { 3 } } }, cube:totable())
  end)

  it("rotates many rows in one statement", function()
    local rows, m = {}, dev:arange(40):reshape { 40, 1 }
    for i = 1, 40 do rows[i] = ("m[%d]"):format(i) end
    load(("local m = ...; %s = %s, m[1]"):format(table.concat(rows, ", "), table.concat(rows, ", ", 2)))(m)
    for i = 1, 40 do assert.equal(i % 40, m[i][1]) end
  end)

  it("completes a rotation through a variable, and refuses any other use of that", function()
    local m = matrix()
    local kept = m[1]
    for i = 1, 2 do m[i] = m[i + 1] end
    m[3] = kept
    assert.same({ { 3, 4 }, { 5, 6 }, { 1, 2 } }, m:totable())
    kept = m[1]
    m[1] = m[2]
    raises(function() m[3] = kept end, "clone")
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
  assert.same({ "device:launch", "graph:add", "kernel:interpret", "kernel:source", "node:after", "offload.apply",
    "offload.profile", "offload.record", "offload.result_type", "offload.ring", "offload.time", "offload.vec",
    "queue:launch" }, open)
end)
