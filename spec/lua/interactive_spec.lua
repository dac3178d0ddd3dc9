local harness = require "spec.support.harness"
local offload = require "offload"
local surface = require "spec.support.surface"

-- Returns what `fn` prints, and then its results.
local function printed(fn, ...)
  local lines, original = {}, _G.print
  _G.print = function(text) lines[#lines + 1] = text end
  local results = table.pack(pcall(fn, ...))
  _G.print = original
  assert(results[1], results[2])
  return table.concat(lines, "\n"), table.unpack(results, 2, results.n)
end

local function shown(array, options)
  options = options or {}
  options.color = options.color or false
  return (printed(offload.show, array, options))
end

describe("help", function()
  local dev = offload.device "host"
  local function help(subject) return (printed(offload.help, subject)) end

  it("describes every public function", function()
    local missing = {}
    for _, entry in ipairs(surface()) do
      if not help(entry.value):find "%)\n  %S" then missing[#missing + 1] = entry.title end
    end
    assert.same({}, missing)
  end)

  it("describes rings, vectors and graphed functions, and their methods", function()
    local objects = { advance = offload.ring(1, 2), cross = offload.vec(1, 2, 3), stats = dev:graphed(function() end) }
    for name, object in pairs(objects) do
      assert.matches("\n  %l+:" .. name .. "%(", help(object))
      assert.matches("^%l+:" .. name .. "%b()\n  %u", help(object[name]))
    end
  end)

  it("begins with an example that works", function()
    local example = help():match "To begin:\n\n(.-)\n\n"
    local environment = setmetatable({ offload = offload }, { __index = _G })
    assert.matches("f32%[100%] from %-", (printed(assert(load(example, "=example", "t", environment)))))
  end)

  it("lists an object's fields and methods, and the module's functions", function()
    assert.matches("^host:0.*\n  %.backend .*\n  dev:zeros%(", help(dev))
    assert.matches("\n  a:slice%(", help(dev:zeros(2)))
    assert.matches("\n  offload.devices%(", help(offload))
    assert.equal(1, select(2, help(dev:kernel(function() end)):gsub("\n  %.checks ", "")))
    assert.matches("^param:slice%(", help(offload.param(dev:zeros(2)).slice))
  end)

  it("spells out a function's options and types", function()
    assert.matches('\nDtype: .*"f32".*\nArrayOptions:.*\n  %.ipc', help(dev.zeros))
    assert.matches("\n  %.width", help(offload.show))
  end)

  it("gives a kernel's parameters", function()
    local kernel = dev:kernel "kernel void scale(global float *x, float by) { x[0] *= by; }"
    assert.matches("^scale%(range, x, by%)\n  x +global float ?%*, read_write\n  by +float$", help(kernel))
  end)

  it("looks words up, as plain text", function()
    assert.equal(help(dev.zeros), help "zeros")
    assert.equal(help(dev.zeros), help "dev:zeros")
    assert.matches("offload.show", help "heat map")
    assert.matches("dev:each%(.*dev:program%(", help "fast_math")
    assert.matches("^Nothing mentions '%%%['", help "%[")
    assert.matches("not one of offload's", help(string.rep))
  end)
end)

describe("show", function()
  local dev = offload.device "host"

  it("shades a heat map, with row 1 on top", function()
    local map = dev:array { { 0, 0, 9, 9 }, { 0, 0, 9, 9 }, { 5, 5, 0 / 0, 0 / 0 }, { 4, 4, 1 / 0, 0 / 0 } }
    assert.equal("f32[4, 4] from 0 to 9, and 4 not finite\n  @@\n++??\n0 [ .:-=+*#%@] 9", shown(map, { width = 4 }))
    assert.matches("\n  %+%+\n", shown(map, { width = 4, max = 18 }))
  end)

  it("colours two rows of pixels to a line", function()
    local picture = shown(dev:array { { 0, 1 }, { 1, 0 } }, { width = 2, color = true })
    assert.matches("\n\27[38;5;17;48;5;226m▀\27[38;5;226;48;5;17m▀\27[0m\n", picture, 1, true)
  end)

  it("plots a line", function()
    assert.equal(table.concat({
      "i32[2] from 0 to 7",
      "         7 ┤ ⢀⡞",
      "         0 ┤⣠⠏",
      "           └───",
      "            1 2",
    }, "\n"), shown(dev:array({ 0, 7 }, "i32"), { width = 3, height = 2 }))
  end)

  it("keeps a single peak of a long array", function()
    local array = dev:zeros(200000)
    array[123457] = 5
    assert.matches("^f32%[200000%] from 0 to 5\n +5 ┤ +\226", shown(array))
  end)

  it("takes odd arrays", function()
    assert.equal("f32[0]: empty", shown(dev:zeros(0)))
    assert.equal("f32[2]: no finite values", shown(dev:full(2, 0 / 0)))
    assert.matches("from 3 to 3", shown(dev:full(1, 3)))
    assert.matches("from 0 to 1", shown(dev:array({ true, false }, "bool")))
    assert.matches("^f32%[3000, 1%]", shown(dev:zeros { 1, 3000 }:transpose()))
    assert.matches("from %-1.7e%+308 to 1.7e%+308", shown(dev:array({ -1.7e308, 1.7e308 }, "f64")))
  end)

  it("names what it cannot draw", function()
    local closed = dev:zeros(2)
    closed:close()
    harness.raises(function() offload.show(closed) end, "interactive_spec.lua:", "closed")
    harness.raises(function() offload.show "text" end, "needs an array, got string")
    harness.raises(function() offload.show(dev:zeros { 2, 2, 2 }) end, "1 or 2 dimensions")
    harness.raises(function() offload.show(dev:zeros(2), { colour = true }) end, "unknown option 'colour'")
    harness.raises(function() offload.show(dev:zeros(2), { width = 1e9 }) end, "'width'", "2 to 1000")
  end)
end)

harness.each_device("time", function(dev)
  it("waits for the work, names the devices that had some, and passes values through", function()
    local array = dev:zeros(1 << 16)
    local text, first, second = printed(offload.time, function(a, b)
      array:fill(1)
      return b, a
    end, 1, 2)
    assert.matches("^[%d.]+ %l+ in all, [%d.]+ %l+ in Lua, [%d.]+ %l+ on " .. dev.id .. "$", text)
    assert.same({ 2, 1 }, { first, second })
    assert.matches("in Lua$", (printed(offload.time, function() end)))
    harness.raises(function() offload.time(5) end, "something to call")
  end)
end)
