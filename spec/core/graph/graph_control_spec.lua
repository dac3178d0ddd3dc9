-- Loops, branches and host tasks.
local offload = require "offload"
local harness = require "spec.support.harness"
local kernels = require "spec.support.graph_kernels"

local raises, runs = harness.raises, kernels.runs

harness.each_device("a loop", function(dev)
  local k, zeros = kernels.on(dev)

  it("tests its flag before each trip, never resets it, and counts", function()
    local x, flag, graph = zeros(), zeros(1), dev:graph()
    local loop = graph:loop(flag, function(g)
      assert.equal(graph, g)
      k.add(8, x, 10)
      k.add(1, flag, -1)
    end)
    assert.same({ { 0 }, "i64" }, { loop.trips:totable(), loop.trips.dtype })
    local total = 0
    for _, trips in ipairs { 5, 0, 1, 37, 2 } do
      flag:fill(trips)
      graph:run()
      total = total + 10 * trips
      assert.same({ total, trips, 0 }, { x[8], loop.trips[1], flag[1] })
    end
    assert.equal(1, graph:stats().builds)
  end)

  it("ends at its max, which may be a param", function()
    local x, flag, most, graph = zeros(), dev:full(1, 100, "i32"), offload.param(3), dev:graph()
    local loop = graph:loop(flag, function() k.add(8, x, 1); k.add(1, flag, -1) end, most)
    graph:run(2)
    assert.same({ 6, 3, 94 }, { x[1], loop.trips[1], flag[1] })
    for _, case in ipairs { { 0, 0 }, { 1, 1 }, { 13, 13 }, { math.huge, 80 } } do
      most:set(case[1])
      graph:run()
      assert.equal(case[2], loop.trips[1])
    end
    raises(function() most:set(-1) end, "max")
    loop:update { args = { flag = dev:full(1, 1, "i32"), max = 4 } }
    graph:run()
    assert.same({ 4, 104 }, { loop.trips[1], x[1] })
  end)

  it("takes a flag of any type, in which -0.0 is false and NaN true", function()
    local flag, graph = offload.param(zeros(1)), dev:graph()
    local loop = graph:loop(flag, function() end, 2)
    for _, case in ipairs {
      { "bool", true, 2 }, { "bool", false, 0 }, { "i8", -128, 2 }, { "u16", 256, 2 }, { "f16", -0.0, 0 },
      { "f16", 0.5, 2 }, { "f32", -0.0, 0 }, { "f32", 0 / 0, 2 }, { "f64", -0.0, 0 }, { "f64", 1e-300, 2 },
      { "i64", math.mininteger, 2 }, { "i64", 0, 0 }, { "i32", 1 << 24, 2 },
    } do
      local around = dev:full(3, 1, case[1])
      flag:set(around:slice(2, 2):fill(case[2]))
      graph:run()
      assert.equal(case[3], loop.trips[1], case[1] .. " " .. tostring(case[2]))
    end
  end)

  it("is ordered with the nodes around it, which may read its count", function()
    local x, flag, count, out = zeros(), zeros(1), dev:zeros(1, "i64"), zeros()
    local graph = dev:graph(function(g)
      flag:fill(4)
      x:fill(1)
      count:copy(g:loop(flag, function() k.sum(8, x, x, x); k.add(1, flag, -1) end).trips)
      k.next(8, out, x, 1)
    end)
    assert.same({ "1>3", "2>3", "3>6", "3>7" }, kernels.edges(graph))
    dev:queue():run(graph, 2)
    assert.same({ 17, 4 }, { out[1], count[1] })
  end)

  it("nests with loops, branches and sub-graphs", function()
    local x, outer, inner, odd = zeros(), zeros(1), zeros(1), zeros(1)
    local child = dev:graph(function(g)
      inner:copy(outer)
      g:loop(inner, function()
        g:branch(odd, function() k.add(8, x, 100); odd:fill(0) end, function() k.add(8, x, 1); odd:fill(1) end)
        k.add(1, inner, -1)
      end)
    end)
    local graph = dev:graph(function(g)
      outer:fill(5)
      g:loop(outer, function() child:run(); k.add(1, outer, -1) end)
    end)
    graph:run()
    assert.same(runs(8, 708), x:totable())
  end)

  it("has params and choices in its body", function()
    local a, b, flag = zeros(), zeros(), zeros(1)
    local target, amount, trips = offload.param(a), offload.param(1), offload.param(3)
    local choice = offload.choice { { k.add, 8, target, amount }, { k.put, { 2, 4 }, target, -1 } }
    local graph = dev:graph(function(g)
      flag:fill(trips)
      g:loop(flag, function() choice(); k.add(1, flag, -1) end)
    end)
    graph:run()
    amount:set(10)
    trips:set(11)
    graph:run()
    target:set(b)
    choice:select(2)
    graph:run()
    assert.same({ 113, -1, 1 }, { a[8], b[8], graph:stats().builds })
  end)

  it("may hold a host task", function()
    local x, flag, seen, graph = zeros(), dev:full(1, 1, "i32"), {}, dev:graph()
    local loop = graph:loop(flag, function(g)
      k.add(8, x, 1)
      k.sum(8, x, x, x)
      g:add(function()
        seen[#seen + 1] = x[1]
        if x[1] > 20 then flag:fill(0) end
      end)
    end)
    graph:run()
    assert.same({ { 2, 6, 14, 30 }, 4 }, { seen, loop.trips[1] })
  end)

  it("is left out when its flag, max or body is wrong", function()
    local graph, flag, inside = dev:graph(), zeros(1), nil
    local function body() inside = k.put(1, flag, 0) end
    raises(function() graph:loop(zeros(2), body) end, "one element", "i32[2]")
    raises(function() graph:loop(true, body) end, "flag of a loop must be an array")
    raises(function() graph:loop(flag) end, "body")
    raises(function() graph:loop(flag, body, 1.5) end, "max")
    raises(function() graph:loop(flag, function() body(); error "mine" end) end, "mine")
    raises(function() graph:branch(flag, body, 5) end, "second arm")
    raises(function() graph:branch(flag, body, function() error "mine" end) end, "mine")
    assert.equal(0, graph:stats().nodes)
    local loop = graph:loop(flag, body)
    raises(function() inside:after(loop) end, "inside")
    raises(function() graph:branch(flag, body, function() k.put(1, flag, 0):after(inside) end) end, "different arms")
  end)
end)

harness.each_device("a branch", function(dev)
  local k, zeros = kernels.on(dev)

  it("runs one arm, whatever that does to the flag", function()
    local x, flag, graph = zeros(), zeros(1), dev:graph()
    local branch = graph:branch(flag, function() k.add(8, x, 1); flag:fill(0) end,
      function() k.add(8, x, 10); flag:fill(1) end)
    graph:branch(flag, function() k.add(8, x, 100) end)
    graph:branch(flag, function() end, function() k.add(8, x, 1000) end)
    graph:run()
    assert.equal(110, x[1])
    graph:run()
    assert.equal(1111, x[1])
    assert.is_nil(branch.trips)
  end)

  it("may have a host task in one arm", function()
    local x, flag, calls = zeros(), zeros(1), 0
    local graph = dev:graph(function(g)
      g:branch(flag, function() k.add(8, x, 1); k.add(8, x, 1) end, function()
        k.add(8, x, 10)
        k.add(8, x, 10)
        g:add(function() calls = calls + 1 end)
      end)
      flag:fill(1)
    end)
    graph:run(3)
    assert.same({ 24, 1 }, { x[1], calls })
  end)
end)

harness.each_device("a host task", function(dev)
  local k, zeros = kernels.on(dev)

  it("runs inside run, after every earlier node and before every later one", function()
    local x, y, log = zeros(), zeros(), {}
    local graph = dev:graph(function(g)
      k.late(8, x, dev:full(8, 5, "i32"), kernels.rounds // 10)
      k.add(8, y, 1)
      g:add(function(...)
        log[#log + 1] = { x[1], y[1], select("#", ...) }
        k.add(8, y, 10)
      end)
      k.add(8, y, 100)
      k.put(8, zeros(), 1)
    end)
    dev:queue():run(graph, 2)
    assert.same({ { 5, 1, 0 }, { 5, 112, 0 } }, log)
    assert.equal(222, y[1])
    assert.same({ "1>2", "2>4", "3>4", "4>5", "4>6", "6>7" }, kernels.edges(graph))
  end)

  it("raises to the caller of run, which then works", function()
    local x, problem = zeros(), nil
    local graph = dev:graph(function(g)
      k.add(8, x, 1)
      g:add(function() return problem == "yield" and coroutine.yield() or problem and error(problem) end)
      k.add(8, x, 10)
    end)
    problem = {}
    assert.equal(problem, select(2, pcall(graph.run, graph, 5)))
    problem = "yield"
    raises(coroutine.wrap(function() graph:run() end), "yield")
    problem = nil
    graph:run()
    assert.equal(13, x[1])
  end)

  it("may change its graph's values, for the rest of the run", function()
    local x, amount, source, task = zeros(), offload.param(1), offload.param(dev:full(8, 100, "i32")), nil
    local choice = offload.choice { { k.add, 8, x, amount }, { k.put, 8, x, -1 } }
    local graph = dev:graph(function(g)
      task = g:add(function()
        amount:set(10)
        source:set(zeros())
        task:update { kernel = function() choice:select(2) end }
        harness.live()
        dev:full(8, -5, "i32")
        assert.equal(4, g:stats().nodes)
      end)
      k.sum(8, x, x, source)
      k.add(8, x, amount)
      choice()
    end)
    graph:run()
    assert.equal(20, x[1])
    graph:run()
    assert.same({ -1, 1 }, { x[1], graph:stats().builds })
  end)

  it("may swap buffers between repeats, trips and the runs of a sub-graph", function()
    local u, v = offload.param(zeros()), offload.param(zeros())
    local function step(g)
      k.sum(8, v, u, u)
      g:add(function() offload.swap(u, v) end)
    end
    local once = dev:graph(step)
    for graph, times in pairs {
      [once] = 4, [dev:graph(function() once:run(4) end)] = 1,
      [dev:graph(function(g) g:loop(dev:full(1, true), step, 4) end)] = 1,
    } do
      u:fill(1)
      graph:run(times)
      assert.equal(16, u[8])
    end
  end)

  it("may make a new hazard, or end the loop around it, in the middle of a run", function()
    local x, y, most = zeros(), zeros(), offload.param(100)
    local source = offload.param(zeros())
    local loop = dev:graph():loop(dev:full(1, true), function(g)
      g:add(function() source:set(x); most:set(2) end)
      k.add(8, x, 1)
      k.next(8, y, source, 0)
    end, most)
    loop.graph:run()
    assert.same({ 2, 2 }, { y[8], loop.trips[1] })
  end)

  it("leaves no garbage behind a run", function()
    local graph = dev:graph(function(g) g:add(function() end) end)
    graph:run()
    collectgarbage "stop"
    local before = collectgarbage "count"
    for _ = 1, 1000 do graph:run() end
    local grown = collectgarbage "count" - before
    collectgarbage "restart"
    assert.is_true(grown < 1, grown)
  end)

  it("cannot run or reshape its graph, but may run another", function()
    local x, action, node = zeros(), nil, nil
    local other = dev:graph(function(g) g:add(function() k.add(8, x, 1) end) end)
    local graph = dev:graph(function(g) node = g:add(function() action(g) end) end)
    for _, forbidden in ipairs {
      function(g) g:run() end, function(g) g:add(print) end, function(g) g:capture(print) end,
      function(g) g:update(print) end, function(g) g:loop(zeros(1), print) end, function() node:after() end,
    } do
      action = forbidden
      raises(function() graph:run() end, "running")
    end
    action = function() other:run(2) end
    graph:run()
    assert.same({ 2, 1 }, { x[1], graph:stats().nodes })
  end)

  it("may close its graph and its queue, and the run finishes", function()
    local x, queue = zeros(), dev:queue()
    local graph = dev:graph(function(g)
      g:add(function()
        g:close()
        queue:close()
        harness.live()
      end)
      k.sum(8, x, x, dev:full(8, 3, "i32"))
    end)
    queue:run(graph, 2)
    assert.equal(6, x[1])
    raises(function() graph:run() end, "closed")
  end)

  it("is let go once it is replaced, or its capture fails", function()
    local alive, graph = setmetatable({}, { __mode = "k" }), dev:graph()
    local function task()
      local function fresh() return alive end
      alive[fresh] = true
      return fresh
    end
    local function count()
      harness.live()
      local total = 0
      for _ in pairs(alive) do total = total + 1 end
      return total
    end
    local node = graph:add(task())
    node:update { kernel = task() }
    assert.equal(1, count())
    graph:update(function() graph:add(task()) end)
    raises(function() graph:capture(function() graph:add(task()); error "mine" end) end, "mine")
    assert.equal(1, count())
    graph:close()
    assert.equal(0, count())
  end)
end)
