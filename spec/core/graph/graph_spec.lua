-- Building graphs: captures, edges, sub-graphs, and what graphs keep alive.
local offload = require "offload"
local core = require "offload.core"
local harness = require "spec.support.harness"
local kernels = require "spec.support.graph_kernels"

local raises, runs, edges = harness.raises, kernels.runs, kernels.edges

harness.each_device("a capture", function(dev)
  local k, zeros = kernels.on(dev)

  it("calls its function once, and runs nothing until the graph runs", function()
    local x, y, calls, given = zeros(), zeros(), 0, nil
    local graph = dev:graph(function(g)
      calls, given = calls + 1, g
      assert.matches("node 1 %(fill%)", tostring(x:fill(2)))
      assert.matches("node 2 %(add%)", tostring(k.add(8, x, 1)))
      assert.matches("node 3 %(copy%)", tostring(y:copy(x)))
      assert.equal(g, dev:queue():launch(k.add, 8, y, 10).graph)
    end)
    assert.equal(graph, given)
    assert.same(runs(8, 0), y:totable())
    assert.same({ nodes = 4, edges = 3, kernels = 2, builds = 0, patches = 0 }, graph:stats())
    graph:run(3)
    assert.same(runs(8, 13), y:totable())
    assert.same({ 1, 0 }, { graph:stats().builds, graph:stats().patches })
    assert.equal(1, calls)
    assert.equal("graph of 4 nodes on " .. dev.id, tostring(graph))
  end)

  it("mixes with add, and may go on after a run", function()
    local x, graph = zeros(), dev:graph()
    graph:run(math.maxinteger)
    graph:add(k.add, 8, x, 1)
    graph:capture(function(g) g:add(k.add, 8, x, 10); k.add(8, x, 100) end):run()
    graph:add(k.add, 8, x, 1000)
    graph:run(0)
    assert.equal(111, x[1])
    dev:run(graph, 2)
    assert.equal(2333, x[1])
  end)

  it("owns the arrays made in it, which start afresh on each run", function()
    local out = zeros()
    local graph = dev:graph(function()
      local a, b = zeros(), dev:array(runs(8, 5), "i32")
      k.add(8, a, 1)
      k.add(8, b, 1)
      k.sum(8, out, a:clone(), b)
    end)
    harness.live()
    graph:run(3)
    assert.same(runs(8, 7), out:totable())
  end)

  it("takes strided views, overlapping copies and empty arrays", function()
    local x, m, none = dev:arange(8, "i32"), dev:zeros({ 2, 4 }, "i32"), zeros(0)
    dev:graph(function()
      x:slice(2, 8):copy(x:slice(1, 7))
      m:slice(2, 3, 2):fill(9)
      none:fill(1)
      none:copy(none)
      k.put(0, none, 1)
      k.put(1, x:slice(2, 8):slice(7, 7), -1)
    end):run()
    assert.same({ 0, 0, 1, 2, 3, 4, 5, -1 }, x:totable())
    assert.same({ { 0, 9, 9, 0 }, { 0, 9, 9, 0 } }, m:totable())
  end)

  it("refuses reading, waiting and changing, and then works", function()
    local x, p, q, event = zeros(), offload.param(1), offload.param(2), dev:record()
    local choice, graph = offload.choice { { k.put, 8, x, p } }, dev:graph()
    local other = dev:graph()
    local node = other:add(k.put, 8, x, 1)
    for _, action in ipairs {
      function() return x[1] end, function() x:totable() end, function() p:get() end, function() p:set(3) end,
      function() offload.swap(p, q) end, function() choice:select(1) end, function() choice:tune() end,
      function() dev:sync() end, function() event:wait() end, function() dev:wait(event) end,
      function() node:update { range = 1 } end, function() other:update(print) end,
    } do
      raises(function() graph:capture(function() choice(); action() end) end, "graph_spec.lua", "is captured")
    end
    assert.equal(0, graph:stats().nodes)
    graph:capture(function() choice() end):run()
    assert.equal(1, x[1])
  end)

  it("is undone by an error, a bad launch or a yield", function()
    local x, lost, problem = zeros(), nil, {}
    local graph = dev:graph()
    local first = graph:add(k.add, 8, x, 1)
    graph:run()
    assert.equal(problem, select(2, pcall(graph.capture, graph, function()
      lost = k.put(8, zeros(), 10)
      graph:loop(zeros(1), function() k.add(8, x, 10):after(lost) end)
      error(problem)
    end)))
    raises(function() graph:capture(function() k.add(8, x, 10); k.add(8, x, 0.5) end) end, "'add', argument 2")
    raises(function() graph:capture(function() k.add() end) end, "range")
    raises(coroutine.wrap(function() graph:capture(function() k.add(8, x, 10); coroutine.yield() end) end), "yield")
    raises(function() lost:after(first) end, "closed")
    assert.is_nil(k.add(8, x, 100))
    graph:run()
    assert.equal(102, x[1])
    assert.same({ nodes = 1, edges = 0, kernels = 1, builds = 1, patches = 0 }, graph:stats())
  end)

  it("nests, reaches into coroutines, and has an identity", function()
    local x, inner, identities = zeros(), nil, {}
    local outer = dev:graph(function(g)
      identities[1] = core.capturing()
      inner = dev:graph(function(h)
        assert.equal(h, select(2, core.capturing()))
        identities[2] = core.capturing()
        k.add(8, x, 1)
        raises(function() g:run() end, "being captured")
      end)
      raises(function() dev:graph(function() k.add(8, x, 1000); error "inner" end) end, "inner")
      raises(function() g:run() end, "contain itself")
      assert.same({ identities[1], g }, { core.capturing() })
      assert.equal(4, core.param_value(offload.param(4)))
      coroutine.wrap(function() k.add(8, x, 10) end)()
    end)
    assert.not_equal(identities[1], identities[2])
    assert.is_nil((core.capturing()))
    outer:run()
    assert.equal(10, x[1])
    inner:run()
    assert.equal(11, x[1])
  end)

  it("ends cleanly when its graph is closed in it", function()
    local x = zeros()
    local graph = dev:graph(function(g) k.add(8, x, 1); g:close(); collectgarbage() end)
    raises(function() graph:run() end, "closed")
    raises(function() dev:graph(function(g) g:close(); k.add(8, x, 1) end) end, "closed")
    k.add(8, x, 5)
    assert.equal(5, x[1])
  end)

  it("gives the same graph when the collector strikes after every node", function()
    local x = zeros()
    local graph = dev:graph(function()
      for i = 1, 10 do
        dev:empty(1000)
        dev:event()
        k.add(8, x, i)
        collectgarbage()
      end
    end)
    graph:run()
    assert.same({ 55, 10, 9 }, { x[1], graph:stats().nodes, graph:stats().edges })
  end)

  it("names what is wrong with a call", function()
    local graph = dev:graph()
    raises(function() dev:graph(5) end, "function", "number")
    raises(function() graph:add "put" end, "a kernel, a choice, a graph or a function")
    raises(function() graph:add(print, 1) end, "only after a kernel")
    raises(function() graph:add(k.put, 8, zeros()) end, "put(global int *to, int value)")
    raises(function() graph:add(k.put, 8, dev:zeros(8), 1) end, "argument 1", "i32", "f32[8]")
    raises(function() graph:run(-1) end, "count of runs")
    raises(function() graph:run(1.5) end, "count of runs")
    raises(function() graph:capture(function() zeros():copy(zeros(4)) end) end, "shape")
    assert.equal(0, graph:stats().nodes)
  end)

  it("refuses what belongs to another device", function()
    local other
    for _, candidate in ipairs(offload.devices()) do
      if candidate ~= dev then other = other or candidate end
    end
    if not other then return pending "there is only one device" end
    local x, foreign, graph = zeros(), other:zeros(8, "i32"), other:graph()
    raises(function() graph:add(k.put, 8, x, 1) end, dev.id, other.id)
    raises(function() graph:add(offload.choice { { k.put, 8, x, 1 } }) end, dev.id, other.id)
    raises(function() graph:add(dev:graph()) end, dev.id, other.id)
    raises(function() graph:capture(function() foreign:copy(x) end) end, dev.id, other.id)
    raises(function() dev:run(graph) end, dev.id, other.id)
    local target, node = offload.param(foreign), nil
    graph:capture(function() node = target:fill(1) end)
    raises(function() target:set(x) end, dev.id, other.id)
    raises(function() node:update { args = { to = x } } end, dev.id, other.id)
  end)

  it("refuses a kernel that calls the host", function()
    if not dev:has "host_calls" then return pending "its kernels cannot call the host" end
    local ask = dev:kernel "kernel void ask(global long *x) { x[0] = offload_call(1, x[0]); }"
    raises(function() dev:graph(function() ask(1, dev:empty(1, "i64")) end) end, "'ask'", "cannot be captured")
  end)
end)

harness.each_device("a graph's edges", function(dev)
  local k, zeros = kernels.on(dev)

  it("come from reads and writes, with none that others imply", function()
    local a, b, c, d = zeros(), zeros(), zeros(), zeros()
    local graph = dev:graph(function()
      k.put(8, a, 1)
      k.next(8, b, a, 1)
      k.next(8, c, a, 2)
      k.sum(8, d, b, c)
      a:fill(0)
    end)
    assert.same({ "1>2", "1>3", "2>4", "2>5", "3>4", "3>5" }, edges(graph))
    graph:run()
    assert.same({ 0, 5 }, { a[1], d[1] })
  end)

  it("join views only where they overlap", function()
    local x = zeros(32)
    assert.same({ "1>3", "2>3" }, edges(dev:graph(function()
      k.put(8, x:slice(1, 8), 1)
      k.put(8, x:slice(9, 16), 2)
      k.add(8, x:slice(8, 15), 1)
      x:slice(17, 32):view "u8":fill(1)
    end)))
  end)

  it("grow once when a param comes to alias, and stay", function()
    local a, b, out = zeros(), zeros(), zeros()
    local source = offload.param(b)
    local graph = dev:graph(function()
      k.late(8, a, dev:full(8, 5, "i32"), kernels.rounds // 10)
      k.next(8, out, source, 1)
    end)
    graph:run()
    assert.same({ 1, 1, 1 }, { out[1], graph:stats().edges, graph:stats().builds })
    for _ = 1, 3 do
      a:fill(0)
      source:set(a)
      graph:run()
      assert.equal(6, out[1])
      source:set(b)
      graph:run()
      assert.equal(1, out[1])
    end
    assert.same({ 2, 2 }, { graph:stats().edges, graph:stats().builds })
  end)

  it("do not grow for a hazard that a path already covers", function()
    local a, b, c, side = zeros(), zeros(), zeros(), zeros()
    local source = offload.param(zeros())
    local graph = dev:graph(function()
      k.put(8, a, 1)
      k.put(8, side, 1)
      k.next(8, b, a, 1)
      k.sum(8, c, b, source)
    end)
    graph:run()
    source:set(a)
    graph:run()
    assert.equal(3, c[1])
    local stats = graph:stats()
    assert.same({ 2, 1, 1 }, { stats.edges, stats.builds, stats.patches })
  end)

  it("stay as they are while buffers swap, or a view slides", function()
    local both, history, side = zeros(16), zeros(8 * 20), zeros()
    local u, v = offload.param(both:slice(1, 8)), offload.param(both:slice(9, 16))
    local row = offload.param(history:slice(1, 8))
    local graph = dev:graph(function() k.next(8, v, u, 1); row:copy(v); k.add(8, side, 1) end)
    for step = 1, 20 do
      row:set(history:slice(8 * step - 7, 8 * step))
      graph:run()
      offload.swap(u, v)
    end
    assert.same({ 20, 1, 20 }, { u:get()[1], history[1], history[160] })
    local stats = graph:stats()
    assert.same({ 1, 1, 38 }, { stats.edges, stats.builds, stats.patches })
  end)

  it("cover every alternative of a choice", function()
    local a, b, out = zeros(), zeros(), zeros()
    local choice = offload.choice { { k.next, 8, out, a, 10 }, { k.next, 8, out, b, 20 } }
    local graph = dev:graph(function() a:fill(1); b:fill(2); choice() end)
    assert.same({ "1>3", "2>3" }, edges(graph))
    graph:run()
    choice:select(2)
    graph:run()
    assert.same({ 22, 1 }, { out[1], graph:stats().builds })
  end)

  it("see through two names for one memory", function()
    if not dev:zero_copy() then return pending "it maps by copying" end
    local h = offload.device "host":zeros(16, "i32")
    local whole <close> = dev:map(h, "tofrom")
    local half <close> = dev:map(h:slice(9, 16), "tofrom")
    local graph = dev:graph(function() k.put(8, whole:slice(9, 16), 1); k.add(8, half, 1) end)
    assert.same({ "1>2" }, edges(graph))
    graph:run()
    assert.same(runs(8, 0, 8, 2), h:totable())
  end)

  it("cover every hazard among crowds of readers and of slices, which may move", function()
    math.randomseed(1)
    for _, shares in ipairs {
      { write = 0.01, whole = 0.9 }, { write = 0.9, whole = 0.005 }, { write = 0.3, whole = 0.02 },
      { write = 0.5, whole = 0, moves = 300 },
    } do
      local x, out, touches = zeros(5000), zeros(500), {}
      local graph = dev:graph(function()
        for i = 1, #out do
          local whole, first = math.random() < shares.whole, math.random(#x - 20)
          local touch = whole and { 1, #x } or { first, first + math.random(0, 20) }
          local view = x:slice(touch[1], touch[2])
          touches[i], touch.writes = touch, not whole and math.random() < shares.write
          touch.node = touch.writes and k.put(1, view, i) or k.next(1, out:slice(i, i), view, 0)
        end
      end)
      for _ = 1, shares.moves or 0 do
        graph:stats()
        local touch = touches[math.random(#touches)]
        touch[1] = math.random(#x - 20)
        touch[2] = touch[1] + math.random(0, 20)
        touch.node:update { args = { [touch.writes and "to" or "from"] = x:slice(touch[1], touch[2]) } }
      end
      local follows = kernels.paths(graph)
      for j, b in ipairs(touches) do
        for i = 1, j - 1 do
          local a = touches[i]
          if (a.writes or b.writes) and a[1] <= b[2] and b[1] <= a[2] and not follows[j][i] then
            error(("no path from node %d to node %d"):format(i, j))
          end
        end
      end
    end
  end)

  it("stay few where many slices meet many readers of the whole", function()
    local n = 400
    local x, out = zeros(n), zeros(n)
    local graph = dev:graph(function()
      for i = 1, n do k.put(1, x:slice(i, i), i) end
      for i = 1, n do k.next(1, out:slice(i, i), x, i) end
      for i = 1, n do k.add(1, x:slice(i, i), 1) end
    end)
    assert.is_true(graph:stats().edges < 5 * n)
    graph:run()
    assert.same({ 2, n + 1, 2, n + 1 }, { out[1], out[n], x[1], x[n] })
  end)

  it("may be added, from a later node too", function()
    local a, b, graph = zeros(), zeros(), dev:graph()
    local first, second = graph:add(k.put, 8, a, 1), graph:add(k.add, 8, a, 1)
    local source = offload.param(zeros())
    local third, fourth = graph:add(k.next, 8, b, source, 10), graph:add(k.put, 8, zeros(), 1)
    assert.equal(first, first:after(third))
    fourth:after(first, second):after(second)
    assert.same({ "1>2", "2>4", "3>1" }, edges(graph))
    source:set(a)
    graph:run()
    assert.same({ 2, 10 }, { a[1], b[1] })
  end)

  it("are refused for a cycle or a foreign node, and then none is added", function()
    local a, graph = zeros(), dev:graph()
    local first, free = graph:add(k.put, 8, a, 1), graph:add(k.put, 8, zeros(), 1)
    local second, third = graph:add(k.add, 8, a, 1), graph:add(k.put, 8, zeros(), 1)
    third:after(second)
    raises(function() first:after(first) end, "cycle")
    raises(function() first:after(free, second) end, "node 1 (put)", "node 3 (add)", "cycle")
    raises(function() first:after(third) end, "cycle")
    raises(function() third:after(free, dev:graph():add(k.put, 8, a, 1)) end, "another graph")
    raises(function() first:after(5) end, "node")
    assert.same({ "1>3", "3>4" }, edges(graph))
    raises(function() free:after(graph:add(function() end)) end, "cycle")
  end)
end)

harness.each_device("a sub-graph", function(dev)
  local k, zeros = kernels.on(dev)

  it("is ordered by memory, overlaps other nodes, and may repeat", function()
    local a, b, out = zeros(), zeros(), zeros()
    local child = dev:graph(function() k.add(8, a, 1); k.add(8, b, 10) end)
    local middle, empty = dev:graph(), dev:graph()
    middle:add(child)
    local parent = dev:graph(function(g)
      a:fill(0)
      b:fill(0)
      child:run()
      g:add(empty):after(middle:run(3), g:add(empty))
      child:run(0)
      dev:run(child, 1000)
      k.sum(8, out, a, b)
    end)
    child:close()
    parent:run(2)
    assert.same(runs(8, 11 * 1004), out:totable())
  end)

  it("keeps its explicit edges, and its host tasks", function()
    local log, child = {}, dev:graph()
    local first = child:add(k.put, 8, zeros(), 1)
    first:after(child:add(k.put, 8, zeros(), 2))
    child:add(function() log[#log + 1] = "task" end)
    local parent = dev:graph()
    parent:add(child)
    child:close()
    harness.live()
    assert.same({ "2>3", "3>4" }, edges(parent))
    parent:run()
    assert.same({ "task" }, log)
  end)

  it("has limits that are refused at once", function()
    local graph = dev:graph()
    graph:add(k.put, 8, zeros(), 1)
    raises(function() graph:add(graph) end, "contain itself")
    raises(function()
      for _ = 1, 100 do
        local outer = dev:graph()
        outer:add(graph)
        graph = outer
      end
    end, "at most 32 deep")
    graph:run()
  end)
end)

harness.each_device("a graph's lifetime", function(dev)
  local k, zeros = kernels.on(dev)

  it("covers its arguments and kernels, and an old array lasts until its run ends", function()
    local out, graph = zeros(), dev:graph()
    local before = select(2, harness.live())
    local node = graph:add(dev:program(kernels.source).late, 1, out, dev:full(1 << 16, 3, "i32"), kernels.rounds)
    harness.live()
    dev:full(1 << 16, -1, "i32")
    graph:run()
    local first = out:clone()
    node:update { args = { from = dev:full(8, 4, "i32"), rounds = 1 } }
    harness.live()
    dev:queue():launch(k.put, 8, dev:empty(1 << 16, "i32"), -1)
    assert.equal(3, first[1])
    assert.is_true(select(2, harness.live()) < before + (1 << 16))
    graph:run()
    assert.equal(4, out[1])
  end)

  it("is not stretched by a param, a choice or its own host task", function()
    local p = offload.param(1)
    local choice = offload.choice { { k.put, 8, zeros(), p } }
    local handles, bytes = harness.live()
    dev:graph(function(g)
      k.put(8, zeros(1000), p)
      choice()
      g:add(function() return g end)
    end):run()
    assert.same({ handles, bytes }, { harness.live() })
  end)

  it("ends with close, while its runs go on", function()
    local x, node = zeros(), nil
    do
      local graph <close> = dev:graph(function() node = k.late(8, x, dev:full(8, 9, "i32"), kernels.rounds // 10) end)
      graph:run()
    end
    node.graph:close()
    for _, method in ipairs { "run", "stats", "dot" } do
      raises(function() node.graph[method](node.graph) end, "closed")
    end
    raises(function() node:update { range = 1 } end, "closed")
    assert.equal("node (closed)", tostring(node))
    assert.same(runs(8, 9), x:totable())
  end)

  it("may end with the process, in a capture or a host task", function()
    for _, ending in ipairs { "os.exit(3, true)", "g:add(function() os.exit(3, true) end)" } do
      local output, status = harness.run(([[
        local dev = require "offload".device(%q)
        dev:graph(function(g) dev:zeros(4); dev:zeros(4); %s end):run()
      ]]):format(dev.id, ending))
      assert.same({ "", 3 }, { output, status })
    end
  end)
end)

harness.each_device("a run", function(dev)
  local k, zeros = kernels.on(dev)

  it("sees the values that held when it was called, on any queue", function()
    for _, queues in ipairs { { dev }, { dev:queue(), dev:queue() } } do
      local total, amount = zeros(1), offload.param(0)
      local graph = dev:graph(function() k.add(1, total, amount) end)
      for i = 1, 1000 do
        amount:set(i)
        queues[i % #queues + 1]:run(graph)
      end
      assert.equal(500500, total[1])
      assert.same({ nodes = 1, edges = 0, kernels = 1, builds = 1, patches = 999 }, graph:stats())
    end
  end)

  it("is never overtaken by a read", function()
    local x, y, queue = zeros(1), zeros(1), dev:queue()
    local graph = dev:graph(function() k.add(1, x, 1); k.next(1, y, x, 0) end)
    -- On a GPU that other processes share, each round waits for a turn.
    local deadline = offload.clock() + 2
    for round = 1, 10000 do
      queue:run(graph)
      if y[1] ~= round then assert.equal(round, y[1]) end
      if round >= 200 and offload.clock() > deadline then break end
    end
  end)

  it("waits for work on other queues, and they for it", function()
    local a, b, c, first, second = zeros(), zeros(), zeros(), dev:queue(), dev:queue()
    local graph = dev:graph(function() k.late(8, b, a, kernels.rounds // 10) end)
    first:launch(k.late, 8, a, dev:full(8, 6, "i32"), kernels.rounds // 10)
    second:run(graph)
    a:fill(0)
    first:launch(k.next, 8, c, b, 1)
    assert.same(runs(8, 7), c:totable())
  end)

  it("first computes the expressions over what it writes, also those of its host tasks", function()
    local x, inner = dev:full(8, 1, "i32"), nil
    local choice = offload.choice { { k.put, 8, x, 9 } }
    local graph = dev:graph(function(g)
      k.add(8, x, 1)
      g:add(function() inner = x + 10 end)
      k.add(8, x, 1)
    end)
    local outer = x + 10
    graph:run()
    local last = x + 10
    choice()
    assert.same({ 11, 12, 13, 9 }, { outer[1], inner[1], last[1], x[1] })
  end)

  it("makes no Lua garbage, nor do changes", function()
    local u, v, amount = offload.param(zeros()), offload.param(zeros()), offload.param(0)
    local choice = offload.choice { { name = "one", k.next, 8, v, u, amount }, { k.sum, 8, v, u, u } }
    local graph = dev:graph(function() choice() end)
    local function step(i)
      amount:set(i)
      offload.swap(u, v)
      u:set(u:get())
      choice:select(i % 2 == 0 and "one" or 2)
      graph:run()
    end
    collectgarbage "stop"
    finally(function() collectgarbage "restart" end)
    step(0)
    local before = collectgarbage "count"
    for i = 1, 200 do step(i) end
    local made = collectgarbage "count" - before
    assert.equal(0, made)
  end)

  it("is logged with the names of its kernels", function()
    local output = harness.run(([[
      local dev = require "offload".device(%q)
      local k, x = dev:program(require "spec.support.graph_kernels".source), dev:empty(8, "i32")
      dev:graph(function() k.put(8, x, 1); k.add(8, x, 1); k.put(8, x, 1) end):run()
    ]]):format(dev.id), { OFFLOAD_INFO = "launches" })
    assert.matches(dev:has "native_graphs" and "run graph of put, add %(3 nodes%)" or "'put'.*'add'.*'put'", output)
  end)

  it("can be interrupted, in a loop that cannot end too", function()
    for _, body in ipairs { "x:fill(1)", "g:loop(dev:full(1, 1), function() x:fill(1) end)" } do
      local output, status = harness.run(([[
        local dev = require "offload".device(%q)
        local x, pid = dev:zeros(1, "i32"), io.open "/proc/self/stat":read "n"
        local graph = dev:graph(function(g) %s end)
        graph:run(0)
        print(pcall(function()
          local sender <close> = io.popen(("sleep 0.2; kill -INT %%d"):format(pid))
          graph:run(math.maxinteger)
        end))
        print(x:fill(2)[1])
      ]]):format(dev.id, body))
      assert.matches("interrupted.*\n2\n$", output)
      assert.equal(0, status)
    end
  end)
end)
