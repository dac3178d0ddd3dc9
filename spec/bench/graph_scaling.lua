-- A patch costs the same in a graph of any size, and building one is nearly linear.
local offload = require "offload"
local report = require "spec.bench.support.report"

local SOURCE = [=[
  kernel void add(global int *x, int amount) { x[get_global_id(0)] += amount; }
  kernel void put(global int *x, int value) { x[get_global_id(0)] = value; }
]=]

local REPEATS, ROUNDS = 200, 41
-- A sliding view never comes to the same place twice.
local VIEWS = REPEATS * ROUNDS

-- Every node has its own view of one array, and each hundredth waits for the 99 before it.
local function add_nodes(graph, program, count, array)
  for i = 1, count do
    graph:add(program.add, 1, array:slice(i % 100 == 0 and math.max(i - 100, 1) or i, i), 1)
  end
end

local CHANGES = {
  { "set a number", function(handles, i) handles.amount:set(i) end },
  { "swap two arrays", function(handles) offload.swap(handles.u, handles.v) end },
  { "slide a view", function(handles) handles.window:set(table.remove(handles.views)) end },
  { "select a kernel", function(handles, i) handles.choice:select(i % 2 + 1) end },
}

local function patchable(dev, program, count)
  local u, v = offload.param(dev:zeros(1, "i32")), offload.param(dev:zeros(1, "i32"))
  local handles = { graph = dev:graph(), u = u, v = v, amount = offload.param(0) }
  handles.choice = offload.choice { { program.add, 1, u, handles.amount }, { program.put, 1, u, handles.amount } }
  local array = dev:zeros(count + VIEWS, "i32")
  add_nodes(handles.graph, program, count - 3, array)
  handles.views = {}
  for i = 1, VIEWS do handles.views[i] = array:slice(count + i, count + i) end
  handles.window = offload.param(array:slice(count, count))
  handles.graph:add(program.add, 1, handles.window, 1)
  handles.graph:add(handles.choice)
  handles.graph:add(program.add, 1, u, 1)
  handles.graph:run()
  dev:sync()
  return handles
end

-- Running no times hands the change to the driver. The graphs take turns, to share any busy spell.
local function patch_seconds(change, ...)
  local samples = { {}, {} }
  for round = 1, ROUNDS do
    for which, handles in ipairs { ... } do
      local graph = handles.graph
      local patches, start = graph:stats().patches, offload.clock()
      for i = 1, REPEATS do
        change(handles, i)
        graph:run(0)
      end
      samples[which][round] = (offload.clock() - start) / REPEATS
      assert(graph:stats().builds == 1 and graph:stats().patches >= patches + REPEATS)
    end
  end
  return report.median(samples[1]), report.median(samples[2])
end

local function resident_bytes()
  local status <close> = assert(io.open "/proc/self/status")
  return 1024 * tonumber(status:read "a":match "VmHWM:%s*(%d+)")
end

-- Each size is built in a process of its own, which has no freed memory to reuse.
if arg[1] then
  local dev, count = offload.device(arg[1]), math.tointeger(arg[2])
  local program = dev:program(SOURCE)
  dev:graph(function() program.add(1, dev:zeros(1, "i32"), 1) end):run()
  dev:sync()
  local graph, bytes, start = dev:graph(), resident_bytes(), offload.clock()
  add_nodes(graph, program, count, dev:zeros(count, "i32"))
  graph:run(0)
  print("seconds " .. offload.clock() - start)
  print("mebibytes " .. (resident_bytes() - bytes) / 2 ^ 20)
  return
end

local function build_figures(dev, count, rounds)
  local best
  for _ = 1, rounds do
    local figures = report.command { arg[-1], arg[0], dev.id, count }
    assert(figures.seconds, "building failed")
    if not best or figures.seconds < best.seconds then best = figures end
  end
  return best
end

-- Each of these does some work `count` times, which must cost ten times as much at ten times the count.
local LINEAR = {
  { "graphs on one param", 40000, function(dev, program, count)
    local amount, array, graphs = offload.param(0), dev:zeros(1, "i32"), {}
    for i = 1, count do graphs[i] = dev:graph(function() program.add(1, array, amount) end) end
    amount:set(1)
    for _, graph in ipairs(graphs) do graph:close() end
  end },
  { "edges in reverse, as nodes are added", 20000, function(dev, program, count)
    local graph <close>, array, last = dev:graph(), dev:zeros(count, "i32"), nil
    for i = 1, count do
      local node = graph:add(program.add, 1, array:slice(i, i), 1)
      if last then last:after(node) end
      last = node
    end
    assert(graph:stats().edges == count - 1)
  end },
  { "edges in reverse, in any order", 20000, function(dev, program, count)
    local graph <close>, array, nodes = dev:graph(), dev:zeros(count, "i32"), {}
    for i = 1, count do nodes[i] = graph:add(program.add, 1, array:slice(i, i), 1) end
    for step = 1, count - 1 do
      local i = step * 7919 % (count - 1) + 1
      nodes[i]:after(nodes[i + 1])
    end
    assert(graph:stats().edges == count - 1)
  end },
}

local function report_linear(dev, program)
  for _, case in ipairs(LINEAR) do
    local name, count, work = table.unpack(case)
    local function seconds(times) return report.time(function() work(dev, program, times) end, { rounds = 3 }) end
    report.row {
      name = ("%d %s on %s"):format(count, name, dev.id), ours = seconds(count),
      against = "a tenth as many", baseline = seconds(count // 10), at_most = 20,
    }
  end
end

report.section "Graphs of many nodes"
for _, selector in ipairs { "host", "cuda" } do
  local dev = report.device(selector, "graphs on " .. selector)
  if dev then
    local program = dev:program(SOURCE)
    if dev.type == "cpu" then report_linear(dev, program) end
    local small, large = patchable(dev, program, 100), patchable(dev, program, 10000)
    for _, change in ipairs(CHANGES) do
      local in_small, in_large = patch_seconds(change[2], small, large)
      report.row {
        name = ("%s among 10,000 nodes on %s"):format(change[1], dev.id), ours = in_large,
        against = "100 nodes", baseline = in_small, at_most = 1.2,
      }
    end
    local rounds = dev.type == "cpu" and 5 or 1
    local few, many = build_figures(dev, 10000, rounds), build_figures(dev, 100000, rounds)
    report.row {
      name = "build 100,000 nodes on " .. dev.id, ours = many.seconds,
      against = "10,000 nodes", baseline = few.seconds, at_most = 15,
    }
    report.row {
      name = "memory for 100,000 nodes on " .. dev.id, ours = many.mebibytes, unit = "MiB",
      against = "10,000 nodes", baseline = few.mebibytes, at_most = 15,
    }
  end
end
