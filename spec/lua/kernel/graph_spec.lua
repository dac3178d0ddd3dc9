local harness = require "spec.support.harness"
local offload = require "offload"

local raises = harness.raises

local function scale(i, x, y, gain) y[i] = gain * x[i] end

harness.sample_devices("a Lua kernel in a graph", function(dev)
  it("follows its params to other values, shapes and layouts", function()
    local x, y = offload.param(dev:array { 1, 2 }), offload.param(dev:zeros(2))
    local gain, kernel = offload.param(2), dev:kernel(scale)
    local graph = dev:graph(function() kernel(y, x, y, gain / 2) end)
    local function run() graph:run() return y:totable() end
    assert.same({ 1, 2 }, run())
    gain:set(6)
    offload.swap(x, y)
    assert.same({ 3, 6 }, run())
    x:set(dev:array { 1, 2, 3 })
    y:set(dev:zeros(3))
    assert.same({ 3, 6, 9 }, run())
    local pairs_of = dev:array { { 1, 2 }, { 3, 4 }, { 5, 6 } }:transpose()
    for column = 1, 2 do
      x:set(pairs_of[column])
      assert.same({ 3 * column, 3 * column + 6, 3 * column + 12 }, run())
    end
    x:set(dev:array { 1, 2 })
    graph:run()
    raises(function() dev:sync() end, "index 3 of 'x', whose length is 2")
  end)

  it("is an alternative beside OpenCL C, and can be tuned", function()
    local x, y = dev:full(8, 1), dev:zeros(8)
    local text = dev:kernel "kernel void seven(global float *y) { y[get_global_id(0)] = 7; }"
    local choice = offload.choice { { dev:kernel(scale), 8, x, y, 3 }, { text, 8, y } }
    assert.same({ "graph_spec.lua:6", "seven" }, choice.names)
    local graph = dev:graph(function() choice() end)
    assert.equal(2, #select(2, choice:tune { again = true }))
    for alternative, want in ipairs { 3, 7 } do
      choice:select(alternative)
      graph:run()
      assert.equal(want, y[8])
    end
  end)
end)

describe("a Lua kernel in a graph", function()
  local dev = offload.device "host"
  harness.check_leaks()

  it("reads what it captures once, and follows a captured param to another type", function()
    local y, bias, x = dev:zeros(2), 1, offload.param(dev:array { 1, 2 })
    local graph = dev:graph(function() dev:each(2, function(i) y[i] = x[i] + bias end) end)
    bias = 100
    x:set(dev:array({ 5, 6 }, "i16"))
    collectgarbage()
    graph:run()
    assert.same({ 6, 7 }, y:totable())
    raises(function() x:set(3) end, "attempt to index a number value")
    graph:run()
    assert.same({ 6, 7 }, y:totable())
  end)

  it("keeps an array whose handle was closed, and proves an index again when a param changes it", function()
    local x, y, shift = dev:array { 1, 2, 3 }, dev:zeros(1), offload.param(0)
    local inner = dev:graph(function() dev:each(1, function(i) y[i] = x[i + shift] end) end)
    local outer = dev:graph(function() inner:run() end)
    inner:close()
    x:close()
    collectgarbage()
    shift:set(2)
    outer:run()
    assert.equal(3, y[1])
    shift:set(3)
    outer:run()
    raises(function() dev:sync() end, "index 4 of 'x'")
  end)

  it("is updated by name, by position, and to or from another kernel", function()
    local x, y, graph, gain = dev:full(4, 1), dev:zeros(4), dev:graph(), offload.param(4)
    local node = graph:add(dev:kernel(scale), 2, x, y, 2)
    local function after(update) node:update(update) collectgarbage() graph:run() return y:totable() end
    assert.same({ 3, 3, 0, 0 }, after { args = { gain = 3 } })
    assert.same({ 4, 4, 4, 0 }, after { range = 3, args = { [3] = gain } })
    gain:set(5)
    assert.same({ 6, 6, 6, 0 }, after { kernel = dev:kernel(function(i, a, b, c) b[i] = a[i] + c end) })
    local text = dev:kernel "kernel void seven(global float *y) { y[get_global_id(0)] = 7; }"
    raises(function() node:update { kernel = text } end, "needs range and args too")
    raises(function() node:update { args = { i = 1 } } end, "has no argument named 'i'")
    assert.same({ 7, 6, 6, 0 }, after { kernel = text, range = 1, args = { y } })
    assert.same({ 1, 1, 1, 1 }, after { kernel = dev:kernel(scale), range = 4, args = { x, y, 1 } })
    graph:update(function() dev:kernel(scale)(4, x, y, gain) end)
    collectgarbage()
    gain:set(0.5)
    graph:run()
    assert.equal(0.5, y[4])
    assert.matches("graph_spec.lua:6", graph:dot(), 1, true)
  end)

  it("is reloaded under its graphs, or not at all", function()
    local x, y, bias, kernel = dev:full(2, 1), dev:zeros(2), dev:full(2, 10), dev:kernel(scale)
    local graph = dev:graph(function() kernel(2, x, y, 2) end)
    assert.equal(kernel, kernel:reload(function(i, a, b, gain) b[i] = gain * a[i] + bias[i] end))
    raises(function() kernel:reload(function(i, a) a[i] = 0 end) end, "it has 2 parameters")
    graph:run()
    assert.equal(12, y[2])
    kernel(2, x, y, 3)
    assert.equal(13, y[2])
  end)

  it("reduces, applies and runs in a graphed function", function()
    local step = dev:graphed(function(x, gain)
      local y = dev:empty(x.shape)
      dev:each(x, function(i) y[i] = gain * x[i] end)
      return offload.apply(function(a) return a + gain end, y), dev:reduce("max", x, function(i) return y[i] end)
    end)
    for _, gain in ipairs { 2.0, 3.0 } do
      local sum, most = step(dev:array { 1, gain }, gain)
      assert.same({ 2 * gain, gain * gain + gain }, sum:totable())
      assert.equal(gain * gain, tonumber(most) or most:item())
    end
    assert.equal(1, step:stats().captures)
  end)

  it("shows in a profile and a recording by its name, or its file and line", function()
    local x, folder = dev:zeros(4), harness.folder()
    local function work()
      dev:kernel(scale)(4, x, x, 2)
      dev:kernel(scale, { name = "step" })(4, x, x, 2)
    end
    offload.profile(folder .. "/trace.json", work)
    local trace = harness.read(folder .. "/trace.json")
    assert.is_true(trace:find('"graph_spec.lua:6"', 1, true) and trace:find '"step"' and not trace:find "lua__")
    offload.record(folder .. "/run.rec", work)
    assert.equal(1, offload.replay(folder .. "/run.rec", { kernel = "step" }).launches)
  end)
end)
