-- Random explicit edges, in both directions, against a model that searches every path.
local offload = require "offload"
local harness = require "spec.support.harness"
local kernels = require "spec.support.graph_kernels"

local SEEDS, LENGTH = tonumber(os.getenv "OFFLOAD_SPEC_SEEDS") or 30, 60

local random = math.random

local function random_span()
  local first = random(LENGTH - 2)
  return { first, first + random(0, 2) }
end

local function overlap(a, b) return a[1] <= b[2] and b[1] <= a[2] end

local function conflict(a, b)
  return a.task or b.task or overlap(a.to, b.to) or overlap(a.to, b.from) or overlap(a.from, b.to)
end

local function depends(step, other, seen)
  if step == other then return true end
  seen[step] = true
  for earlier in pairs(step.waits) do
    if not seen[earlier] and depends(earlier, other, seen) then return true end
  end
  return false
end

local function number_of(step) return tonumber(tostring(step.node):match "%d+") end

harness.each_device("random explicit edges", function(dev)
  local k, zeros = kernels.on(dev)

  -- Adds steps, with edges and looks at the graph in between.
  local function build(graph, array, steps)
    local function view(span) return array:slice(span[1], span[2]) end
    for _ = 1, 24 do
      local step = { to = random_span(), from = random_span(), task = random(25) == 1, waits = {} }
      local function add() return graph:add(k.next, 1, view(step.to), view(step.from), 1) end
      step.node = step.task and graph:add(function() end) or random(6) == 1 and graph:branch(zeros(1), add) or add()
      for _, earlier in ipairs(steps) do step.waits[earlier] = conflict(step, earlier) or nil end
      table.insert(steps, step)
      for _ = 1, random(0, 3) do
        local later, earlier = steps[random(#steps)], steps[random(#steps)]
        local added = pcall(later.node.after, later.node, earlier.node)
        assert.equal(not depends(earlier, later, {}), added)
        if added then later.waits[earlier] = true end
      end
      if random(10) == 1 then graph:stats() end
    end
  end

  it("are refused only for a cycle, and keep every hazard's order", function()
    for seed = 1, SEEDS do
      math.randomseed(seed)
      local graph <close>, array, steps = dev:graph(), zeros(LENGTH), {}
      if seed % 2 == 0 then
        build(graph, array, steps)
      else
        graph:loop(zeros(1), function() build(graph, array, steps) end, 1)
      end
      local follows = kernels.paths(graph)
      for _, step in ipairs(steps) do
        for earlier in pairs(step.waits) do
          assert.is_true(follows[number_of(step)][number_of(earlier)], "seed " .. seed)
        end
      end
    end
  end)

  it("take effect before a param makes a hazard", function()
    local x, graph = zeros(), dev:graph()
    local target = offload.param(zeros())
    local first, _, third = graph:add(k.put, 8, x, 1), graph:add(k.put, 8, target, 2), graph:add(k.put, 8, zeros(), 3)
    first:after(third)
    target:set(x)
    graph:run()
    assert.equal(1, x[1])
  end)
end)
