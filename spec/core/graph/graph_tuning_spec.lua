-- New code under graphs, tuning choices, and drawing graphs.
local offload = require "offload"
local harness = require "spec.support.harness"
local kernels = require "spec.support.graph_kernels"

local raises = harness.raises

harness.each_device("a reload", function(dev)
  local function source(parameters, body) return ("kernel void move(%s) { %s }"):format(parameters, body) end
  local PARAMETERS = "global int *to, global int *from, int amount"
  local READS = source(PARAMETERS, "to[0] = from[0] + amount;")
  local WRITES = source(PARAMETERS, "to[0] = from[0]; from[0] += amount;")

  local function cell(value) return dev:full(1, value, "i32") end

  it("reaches graphs, inactive alternatives and loops, and works the edges out again", function()
    local program, a, b, shared = dev:program(READS), cell(0), cell(0), cell(1)
    local choice = offload.choice { function() end, { program.move, 1, a, shared, 1000 } }
    local pair = dev:graph(function() program.move(1, a, shared, 10); program.move(1, b, shared, 10) end)
    local loop = dev:graph(function(g) g:loop(cell(1), function() program.move(1, a, shared, 100) end, 2) end)
    loop:run()
    pair:run()
    assert.equal(0, pair:stats().edges)
    program:reload(WRITES)
    assert.same({ 11, 11 }, { a[1], b[1] })
    pair:run()
    assert.same({ 1, 11, 1, 2 }, { a[1], b[1], pair:stats().edges, pair:stats().builds })
    loop:run()
    choice:select(2)()
    assert.same({ 1221, 1 }, { shared[1], loop:stats().builds })
  end)

  it("in a host task reaches the rest of the run", function()
    local program, a, b = dev:program(READS), cell(0), cell(1)
    dev:graph(function(g)
      program.move(1, a, b, 10)
      g:add(function() program:reload(WRITES) end)
      program.move(1, a, b, 10)
      program.move(1, a, b, 10)
    end):run()
    assert.same({ 11, 21 }, { a[1], b[1] })
  end)

  it("is refused whole when a node or a choice no longer fits", function()
    local program, a, b = dev:program(READS), cell(0), cell(1)
    local graph = dev:graph(function() program.move(1, a, b, 10) end)
    local choice = offload.choice { { program.move, 1, a, b, 1000 } }
    graph:run()
    for _, case in ipairs {
      { "kernel void other(global int *x) { *x = 1; }", "missing" },
      { source("global int *from, global int *to, int amount", "*to = amount;"), "reordered" },
      { source("global float *to, global int *from, int amount", "*to = amount;"), "argument 1" },
      { source("global int *to, global int *from, char amount", "*to = amount;"), "1000" },
    } do
      raises(function() program:reload(case[1]) end, "'move'", case[2])
    end
    choice()
    assert.equal(1001, a[1])
    graph:run()
    assert.same({ 11, 1, 0 }, { a[1], graph:stats().builds, graph:stats().patches })
  end)

  it("keeps graphs on a program's globals, which order its kernels", function()
    if not dev:has "globals" then return pending "it has no globals" end
    local text = "global int total; kernel void bump(int amount) { total += %d * amount; }"
    local program, out = dev:program(text:format(1)), cell(0)
    local total = program:global "total"
    local graph = dev:graph(function() program.bump(1, 1); program.bump(1, 2); out:copy(total) end)
    local clear = dev:graph(function() total:fill(100) end)
    assert.same({ "1>2", "2>3" }, kernels.edges(graph))
    clear:run()
    graph:run()
    program:reload(text:format(10))
    graph:run()
    assert.equal(133, out:item())
    clear:run()
    local choice = offload.choice { { program.bump, 1, 1 }, { program.bump, 1, 2 } }
    choice:tune { again = true }
    assert.equal(100, total:item())
  end)
end)

harness.each_device("choice:tune", function(dev)
  local k, zeros = kernels.on(dev)
  local SLOW = kernels.rounds // 20

  it("selects the fastest, under a live graph, and leaves every array as it was", function()
    local x, y, z = dev:arange(16, "i32"), dev:full(8, 3, "i32"), zeros()
    local before = x:totable()
    local choice = offload.choice {
      { k.late, 1, z, y, SLOW }, { k.add, 1, x:slice(5, 12), 1 }, { k.late, 1, y, x, 2 * SLOW },
    }
    local graph = dev:graph(function() choice() end)
    graph:run(0)
    local index, seconds = choice:tune { again = true }
    assert.same({ 2, 2, 3 }, { index, choice.active, #seconds })
    assert.is_true(seconds[2] < seconds[1] and seconds[2] < seconds[3])
    assert.same({ before, kernels.runs(8, 3), kernels.runs(8, 0) }, { x:totable(), y:totable(), z:totable() })
    graph:run()
    assert.same({ 5, 1 }, { x[5], graph:stats().builds })
  end)

  it("remembers its answer for a problem, across processes", function()
    local script = ([[
      local offload = require "offload"
      local dev = offload.device(%q)
      local late = dev:program(require "spec.support.graph_kernels".source).late
      for _, size in ipairs { SIZES } do
        local x, y = dev:zeros(size, "i32"), dev:zeros(size, "i32")
        local choice = offload.choice { { late, 1, x, y, %d }, { late, 1, x, y, 1 } }
        local launches = dev:counters().launches
        local _, seconds = choice:tune()
        local launched = dev:counters().launches > launches
        io.write(choice.active, seconds and " timed " or " recalled ", launched and "+" or "-")
      end
    ]]):format(dev.id, SLOW)
    local cache = { OFFLOAD_CACHE_DIR = harness.folder() }
    assert.equal("2 timed +2 recalled -", (harness.run(script:gsub("SIZES", "8, 8"), cache)))
    assert.equal("2 recalled -2 timed +", (harness.run(script:gsub("SIZES", "8, 9"), cache)))
  end)

  it("refuses host tasks and unknown options", function()
    raises(function() offload.choice { { k.seven, 8, zeros() }, print }:tune() end, "host task")
    raises(function() offload.choice { { k.seven, 8, zeros() } }:tune { agian = true } end, "agian")
  end)
end)

harness.each_device("g:dot", function(dev)
  local k, zeros = kernels.on(dev)

  local function describe_sample()
    local x, y, flag = zeros(), zeros(16), zeros(1)
    local choice = offload.choice { { k.next, 8, y, x, 1 }, { name = 'a "b"\\N&lt;\n', k.seven, 8, y } }
    local graph = dev:graph(function(g)
      local first = k.put(8, x, 1)
      choice()
      g:branch(flag, function() y:fill(0) end, function() g:add(dev:graph()) end)
      zeros():fill(1):after(first)
    end)
    choice:select(2)
    return graph:dot()
  end

  it("shows kernels, the arrays behind edges and the active alternative", function()
    local text = describe_sample()
    for _, part in ipairs {
      'n1 [label="put"]', [[n2 [label="choice\nnext\na \"b\"\\N&amp;lt; : seven (active)"]],
      'n1 -> n2 [label="from: i32[8]"]', 'n2 -> n3 [label="i32[16]"]', 'n1 -> n7 [label="after"]',
      'n3 [label="branch", shape=diamond]', 'label="yes"', 'label="no"', 'n5 [label="sub-graph"]',
    } do
      assert(text:find(part, 1, true), part .. " is not in\n" .. text)
    end
  end)

  it("is drawn by Graphviz, with names as they were given", function()
    if select(2, harness.shell "command -v dot") ~= 0 then return pending "Graphviz is not installed" end
    local path = harness.write(harness.folder() .. "/graph.dot", describe_sample())
    local drawing, status = harness.shell("dot -Tsvg " .. harness.quote(path))
    assert.equal(0, status, drawing)
    assert.truthy(drawing:find("a &quot;b&quot;\\N&amp;lt;", 1, true))
  end)
end)
