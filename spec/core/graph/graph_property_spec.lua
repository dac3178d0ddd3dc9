-- Random graphs over overlapping views, changed at random with runs in flight, against plain launches.
-- OFFLOAD_SPEC_SEEDS sets how many graphs each device gets.
local offload = require "offload"
local harness = require "spec.support.harness"
local kernels = require "spec.support.graph_kernels"

local SEEDS = tonumber(os.getenv "OFFLOAD_SPEC_SEEDS") or 40
local ARRAYS, LENGTH, VIEW = 3, 48, 8

-- `blend` is one work-item, so its views may overlap; its delay lets a missing edge show.
local SOURCE = [=[
  kernel void blend(global uint *to, global const uint *from, uint salt) {
    uint delay = salt;
    for (uint i = 0; i < (salt % 4 == 0 ? 3000 : 0); i++) delay = (delay ^ delay >> 7) * 1664525u + i;
    for (int i = 0; i < 8; i++) to[i] = to[i] * 3 + from[7 - i] + delay;
  }
  kernel void stir(global uint *to, uint salt) { to[get_global_id(0)] = to[get_global_id(0)] * 5 + salt; }
  kernel void decide(global uint *flag, global const uint *from, uint salt) { flag[0] = (from[0] + salt) % 3; }
]=]

local random = math.random
local function pick(list) return list[random(#list)] end

-- A plan is plain data. Its operands are numbers, views { array, first } or variables { value, param }.
local function random_view() return { array = random(ARRAYS), first = random(LENGTH - VIEW + 1) } end
local function random_salt() return random(0, 1000) end
local function random_count() return pick { 0, 1, VIEW // 2, VIEW } end

local function new_world(dev, program, flags)
  local world = { program = program, arrays = {}, flags = dev:zeros(flags, "u32") }
  for i = 1, ARRAYS do world.arrays[i] = dev:arange(LENGTH, "u32") end
  return world
end

local function value_in(world, operand)
  if type(operand) == "number" then return operand end
  if operand.make then return world.params and world.params[operand] or value_in(world, operand.value) end
  if operand.flag then return world.flags:slice(operand.flag, operand.flag) end
  if operand.count then return { operand.count, group = 1 } end
  return world.arrays[operand.array]:slice(operand.first, operand.first + VIEW - 1)
end

local function new_planner()
  local planner = { views = {}, numbers = {}, ranges = {}, choices = {}, launches = {}, flags = 0 }
  local function random_range() return { count = random_count() } end
  local function source(variables, make, count)
    for i = 1, count do variables[i] = { make = make, value = make() } end
    return function() return random(3) == 1 and pick(variables) or make() end
  end
  local view, salt = source(planner.views, random_view, 4), source(planner.numbers, random_salt, 2)
  local range = source(planner.ranges, random_range, 1)

  function planner.launch()
    if random(3) == 1 then return { kernel = "stir", range(), view(), salt() } end
    return { kernel = "blend", 1, view(), view(), salt() }
  end
  for i = 1, 2 do planner.choices[i] = { active = 1, planner.launch(), planner.launch(), planner.launch() } end

  function planner.steps(count, depth, copied)
    local steps = {}
    local function inner() return planner.steps(random(0, 3), depth - 1, copied) end
    for _ = 1, count do
      local kind, step = random(depth > 0 and 20 or 15), {}
      if kind <= 8 then
        step.launch = planner.launch()
        if not copied then table.insert(planner.launches, step) end
      elseif kind <= 10 then step.choice = pick(planner.choices)
      elseif kind <= 13 then step.copy = { view(), view() }
      elseif kind <= 15 then step.fill = { view(), salt() }
      elseif kind == 16 then step.task = random_view()
      elseif kind == 17 then step.child, step.times = planner.steps(random(0, 3), depth - 1, true), random(0, 2)
      else
        planner.flags = planner.flags + 1
        step.flag = { flag = planner.flags }
        local decide = { kernel = "decide", 1, step.flag, view(), salt() }
        table.insert(steps, { launch = decide })
        if kind == 18 then
          step.yes, step.no = inner(), inner()
        else
          step.body, step.most = inner(), random(0, 5)
          table.insert(step.body, { launch = decide })
        end
      end
      table.insert(steps, step)
    end
    return steps
  end
  return planner
end

local function values_in(world, operands)
  local values = {}
  for i, operand in ipairs(operands) do values[i] = value_in(world, operand) end
  return table.unpack(values)
end

-- What is done alike in a capture and outside one. Returns a node in a capture.
local function issue(world, step)
  if step.launch then return world.program[step.launch.kernel](values_in(world, step.launch)) end
  local to, other = values_in(world, step.copy or step.fill)
  return step.copy and to:copy(other) or to:fill(other)
end

local function do_task(world, view)
  local array = value_in(world, view)
  array[1] = array[VIEW] % 1000
end

local function perform(world, steps)
  for _, step in ipairs(steps) do
    if step.choice then
      issue(world, { launch = step.choice[step.choice.active] })
    elseif step.task then
      do_task(world, step.task)
    elseif step.child then
      for _ = 1, step.times do perform(world, step.child) end
    elseif step.yes then
      perform(world, value_in(world, step.flag)[1] ~= 0 and step.yes or step.no)
    elseif step.body then
      for _ = 1, step.most do
        if value_in(world, step.flag)[1] == 0 then break end
        perform(world, step.body)
      end
    else
      issue(world, step)
    end
  end
end

local function capturer(world, steps)
  return function(graph)
    for _, step in ipairs(steps) do
      local node
      if step.choice then
        node = world.choices[step.choice]()
      elseif step.task then
        node = graph:add(function() do_task(world, step.task) end)
      elseif step.child then
        node = graph.device:graph(capturer(world, step.child)):run(step.times)
      elseif step.yes then
        node = graph:branch(value_in(world, step.flag), capturer(world, step.yes), capturer(world, step.no))
      elseif step.body then
        node = graph:loop(value_in(world, step.flag), capturer(world, step.body), step.most)
      else
        node = issue(world, step)
      end
      world.nodes[step] = node
    end
  end
end

local function bind(world, planner)
  local params = {}
  for _, variables in ipairs { planner.views, planner.numbers, planner.ranges } do
    for _, variable in ipairs(variables) do params[variable] = offload.param(value_in(world, variable)) end
  end
  world.params, world.choices, world.nodes = params, {}, {}
  for _, choice in ipairs(planner.choices) do
    local alternatives = {}
    for i, launch in ipairs(choice) do alternatives[i] = { world.program[launch.kernel], values_in(world, launch) } end
    world.choices[choice] = offload.choice(alternatives)
  end
end

-- Makes one change to both the plan and the graph.
local function change(world, planner, graph, steps)
  local kind = random(10)
  if kind <= 5 then
    local variable = pick(pick { planner.views, planner.views, planner.numbers, planner.ranges })
    variable.value = variable.make()
    world.params[variable]:set(value_in(world, variable.value))
  elseif kind == 6 then
    local a, b = pick(planner.views), pick(planner.views)
    a.value, b.value = b.value, a.value
    offload.swap(world.params[a], world.params[b])
  elseif kind <= 8 then
    local choice = pick(planner.choices)
    choice.active = random(#choice)
    world.choices[choice]:select(choice.active)
  elseif #planner.launches > 0 then
    local step = pick(planner.launches)
    step.launch = planner.launch()
    if random(4) == 1 then return graph:update(capturer(world, steps)) end
    local range = value_in(world, step.launch[1])
    local args = { select(2, values_in(world, step.launch)) }
    world.nodes[step]:update { kernel = world.program[step.launch.kernel], range = range, args = args }
  end
end

-- ---- The edges themselves, since a device that runs nodes in order would hide a missing one ----

local function add_touches(touches, step)
  local function touch(operand, writes)
    local view = type(operand) == "table" and (operand.make and operand.value or operand)
    if type(view) == "table" and (view.array or view.flag) then
      local first = view.first or view.flag
      touches[#touches + 1] = { view.array or 0, first, view.flag and first or first + VIEW - 1, writes }
    end
  end
  for _, launch in ipairs(step.choice or { step.launch }) do
    touch(launch[2], true)
    touch(launch[3], false)
  end
  if step.copy then touch(step.copy[2], false) end
  touch((step.copy or step.fill or {})[1], true)
  touch(step.flag, false)
  touches.task = touches.task or step.task
  for _, part in ipairs { step.times ~= 0 and step.child or {}, step.yes or {}, step.no or {}, step.body or {} } do
    for _, inner in ipairs(part) do add_touches(touches, inner) end
  end
  return touches
end

local function conflict(first, second)
  for _, a in ipairs(first) do
    for _, b in ipairs(second) do
      if a[1] == b[1] and a[2] <= b[3] and b[2] <= a[3] and (a[4] or b[4]) then return true end
    end
  end
  return first.task or second.task
end

local function check_edges(world, graph, top)
  local follows = kernels.paths(graph)
  local function check(steps)
    local numbers, touches = {}, {}
    for i, step in ipairs(steps) do
      numbers[i], touches[i] = tonumber(tostring(world.nodes[step]):match "%d+"), add_touches({}, step)
      for j = 1, i - 1 do
        if not follows[numbers[i]][numbers[j]] and conflict(touches[i], touches[j]) then
          error(("no path from node %s to node %s in\n%s"):format(numbers[j], numbers[i], graph:dot()))
        end
      end
      for _, part in ipairs { step.yes or {}, step.no or {}, step.body or {} } do check(part) end
    end
  end
  check(top)
end

local function try_seed(dev, program, queues, seed)
  math.randomseed(seed)
  local planner = new_planner()
  local large = seed % 20 == 0
  local steps = planner.steps(large and 150 or random(1, 14), seed % 2 == 0 and 0 or 2)
  local plain, world = new_world(dev, program, planner.flags), new_world(dev, program, planner.flags)
  bind(world, planner)
  local graph <close> = dev:graph(capturer(world, steps))
  -- Results are read only at the end, so that runs are still in flight when the graph changes.
  local snapshots, expected = {}, {}
  for round = 1, large and 4 or 12 do
    local times = random(2)
    pick(queues):run(graph, times)
    for _ = 1, times do perform(plain, steps) end
    if round % 4 == 0 then
      check_edges(world, graph, steps)
      for i = 1, ARRAYS do
        table.insert(snapshots, world.arrays[i]:clone())
        table.insert(expected, plain.arrays[i]:clone())
      end
    end
    for _ = 1, random(0, 4) do change(world, planner, graph, steps) end
  end
  check_edges(world, graph, steps)
  for i, snapshot in ipairs(snapshots) do assert.same(expected[i]:totable(), snapshot:totable()) end
end

harness.each_device("a random graph", function(dev)
  it("gives what plain launches give, and has a path for every hazard", function()
    local program, queues = dev:program(SOURCE), { dev, dev:queue(), dev:queue() }
    for seed = 1, SEEDS do
      local passed, problem = pcall(try_seed, dev, program, queues, seed)
      if not passed then error(("seed %d: %s"):format(seed, tostring(problem)), 0) end
    end
  end)
end)
