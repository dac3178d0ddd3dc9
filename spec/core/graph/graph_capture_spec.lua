-- What belongs to a capture: the arrays made in it do, and finalizers do not.
local harness = require "spec.support.harness"
local kernels = require "spec.support.graph_kernels"

local raises = harness.raises

harness.each_device("an array made in a capture", function(dev)
  local k, zeros = kernels.on(dev)

  local function leave_leftovers()
    for _ = 1, 8 do dev:full(2, 77, "i32") end
    harness.live()
  end

  it("has its value at once if that is constant", function()
    leave_leftovers()
    local made
    dev:graph(function()
      made = { zeros(2), dev:full(2, 5, "i32"), dev:arange(2, "i32"), dev:array({ 3, 4 }, "i32"), dev:full(0, 1) }
    end)
    for i, expected in ipairs { { 0, 0 }, { 5, 5 }, { 0, 1 }, { 3, 4 }, {} } do
      assert.same(expected, made[i]:totable())
    end
  end)

  it("refuses to be used before its graph has run if it is computed", function()
    local x, made = dev:full({ 1, 2 }, 1, "i32"), nil
    local function make()
      k.add(2, x, 1)
      made = { x * 2, x:clone(), x:max { axis = 1 } }
    end
    local graph = dev:graph(make)
    for round = 1, 2 do
      graph:run(0)
      for _, array in ipairs(made) do
        raises(function() array:totable() end, "until its graph has run")
        raises(function() k.next(2, zeros(2), array, 1) end, "until its graph has run")
        raises(function() dev:graph(function() k.next(2, zeros(2), array, 1) end):run() end, "until its graph has run")
      end
      graph:run()
      assert.same({ 2 * round + 2, round + 1, round + 1 }, { made[1][1][2], made[2][1][2], made[3][2] })
      graph:update(make)
    end
  end)

  it("shows no freed array when its branch was not taken", function()
    local x, y = zeros(2), nil
    leave_leftovers()
    dev:graph(function(g) g:branch(zeros(1), function() y = x:clone() end) end):run()
    assert.same({ 0, 0 }, y:totable())
  end)
end)

harness.each_device("a finalizer that interrupts a capture", function(dev)
  local k, zeros = kernels.on(dev)

  local function finalize(finalizer)
    local passed, problem
    setmetatable({}, { __gc = function() passed, problem = pcall(finalizer) end })
    collectgarbage()
    assert(passed, problem)
  end

  it("runs its calls once, outside the graph", function()
    local x, y, seen = zeros(), zeros(), nil
    local other = dev:graph(function() k.add(8, x, 100) end)
    k.add(8, y, 0)
    local graph = dev:graph(function(g)
      local doubled = y * 2
      finalize(function()
        x:fill(1)
        x[2] = 2
        k.add(8, x, 10)
        other:run()
        x:assign(x * 2)
        dev:graph(function() k.add(8, x, 1000) end):run()
        seen = x:totable()
        raises(function() g:run() end, "being captured")
      end)
      y:assign(doubled + 1)
    end)
    graph:run(2)
    assert.same({ 1222, 1224, 3, 1 }, { seen[1], seen[2], y[1], graph:stats().nodes })
    assert.same(seen, x:totable())
  end)
end)
