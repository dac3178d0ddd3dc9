-- Random chains, changed at random with runs and builds in flight, give the bits of plain launches.
-- OFFLOAD_SPEC_SEEDS sets how many graphs each device gets.
local offload = require "offload"
local fusing = require "spec.support.fusing"
local harness = require "spec.support.harness"

local SEEDS = tonumber(os.getenv "OFFLOAD_SPEC_SEEDS") or os.getenv "OFFLOAD_SPEC_FULL" and 60 or 5
local ARRAYS, ROWS, COLUMNS = 4, 40, 128
local N = ROWS * COLUMNS

local random = math.random
local function pick(list) return list[random(#list)] end

-- Each takes a range, two arrays and a number. Those that are `apart` read what other work-items
-- write, so their arrays must not overlap. The others may also get the same array twice.
local KINDS = {
  { "axpy" }, { "axpy" }, { "guarded", counts = true }, { "product" }, { "leave" }, { "flip_bits" }, { "by_group" },
  { "lua_row" }, { "lua_grid", whole = true }, { "expression", whole = true }, { "broadcast", whole = true },
  { "fill", whole = true }, { "copy", apart = true, whole = true },
  { "mirror", apart = true }, { "smooth", apart = true }, { "gather", apart = true }, { "first", apart = true },
  { "count", apart = true },
}

local function kernels_on(dev)
  local plain, tricky = dev:program(fusing.PLAIN), dev:program(fusing.TRICKY)
  local row = dev:random(COLUMNS, { seed = 0 }):eval()
  local on_grid = dev:kernel(function(i, j, y, x, a) y[i][j] = y[i][j] * a + x[i][j] / j end)
  local function grid(array) return array:reshape { ROWS, COLUMNS } end
  local kernels = {
    lua_row = dev:kernel(function(i, y, x, a) y[i] = math.max(y[i], x[i]) - a end),
    lua_grid = function(_, y, x, a) return on_grid({ ROWS, COLUMNS }, grid(y), grid(x), a) end,
    expression = function(_, y, x, a) return y:assign(x * a + y / 3) end,
    broadcast = function(_, y, x) return grid(y):assign(grid(x) - row) end,
    fill = function(_, y, _, a) return y:fill(a) end,
    copy = function(_, y, x) return y:copy(x) end,
    by_group = function(range, ...) return tricky.by_group({ range, group = 32 }, ...) end,
  }
  for _, name in ipairs { "axpy", "guarded", "product", "leave" } do kernels[name] = plain[name] end
  for _, name in ipairs { "flip_bits", "mirror", "smooth", "gather", "first", "count" } do
    kernels[name] = tricky[name]
  end
  return kernels
end

-- A plan is plain data. An operand is a number, a view { array, shift }, or a variable { value, make }.
local function random_view() return { array = random(ARRAYS), shift = random(8) == 1 and random(2) or 0 } end
local function random_number() return random(1, 15) / 16 end
local function now(operand) return type(operand) == "table" and operand.value or operand end

local function is_sound(call)
  local y, x = now(call.y), now(call.x)
  return y.array ~= x.array or (y.shift == x.shift and not call.kind.apart and call.kind[1] ~= "product")
end

local function new_plan()
  local plan = { variables = {}, calls = {} }
  local function source(make, count)
    local own = {}
    for i = 1, count do own[i] = { make = make, value = make() } end
    table.move(own, 1, count, #plan.variables + 1, plan.variables)
    return function() return random(3) == 1 and pick(own) or make() end
  end
  local view, number = source(random_view, 2), source(random_number, 2)
  local count = source(function() return pick { N, N, N - 7 } end, 1)

  function plan.call(only_kernels)
    local kind = KINDS[only_kernels and pick { 1, 4, 5, 14 } or random(#KINDS)]
    local call = { kind = kind, range = random(12) == 1 and N - 32 or N, y = view(), x = view(),
      a = kind.counts and count() or number() }
    return is_sound(call) and call or plan.call(only_kernels)
  end
  plan.choice = { active = 1, plan.call(true), plan.call(true) }
  table.move(plan.choice, 1, 2, 1, plan.calls)

  function plan.steps(count_of_steps, nests)
    local steps = {}
    for i = 1, count_of_steps do
      local kind = random(nests and 16 or 14)
      if kind == 14 then
        steps[i] = { choice = true }
      elseif kind > 14 then
        steps[i] = { trips = kind == 15 and 2 or nil, body = plan.steps(3) }
      else
        steps[i] = plan.call()
        table.insert(plan.calls, steps[i])
      end
    end
    return steps
  end
  return plan
end

local function new_world(dev, kernels)
  local world = { kernels = kernels, arrays = {}, yes = dev:full(1, 1), nodes = {} }
  for i = 1, ARRAYS do world.arrays[i] = dev:random(N + 2, { seed = i }):eval() end
  return world
end

local function value_in(world, operand)
  if type(operand) == "number" then return operand end
  if operand.make then return world.params and world.params[operand] or value_in(world, operand.value) end
  return world.arrays[operand.array]:slice(operand.shift + 1, operand.shift + N)
end

local function arguments_in(world, call)
  return call.range, value_in(world, call.y), value_in(world, call.x), value_in(world, call.a)
end

-- Without a graph, this launches one by one.
local function issue(world, plan, steps, graph)
  for _, step in ipairs(steps) do
    local function body() issue(world, plan, step.body, graph) end
    if step.body and not graph then
      for _ = 1, step.trips or 1 do body() end
    elseif step.body then
      if step.trips then graph:loop(world.yes, body, step.trips) else graph:branch(world.yes, body) end
    elseif step.choice and graph then
      world.choice()
    else
      local call = step.choice and plan.choice[plan.choice.active] or step
      world.nodes[step] = world.kernels[call.kind[1]](arguments_in(world, call))
    end
  end
end

local function bind(world, plan)
  local params, alternatives = {}, {}
  for _, variable in ipairs(plan.variables) do params[variable] = offload.param(value_in(world, variable)) end
  world.params = params
  for i, call in ipairs(plan.choice) do alternatives[i] = { world.kernels[call.kind[1]], arguments_in(world, call) } end
  world.choice = offload.choice(alternatives)
end

-- Makes one change to both the plan and the graph, unless it would give some kernel a race.
local function change(world, plan)
  local kind = random(6)
  if kind <= 4 then
    local variable = pick(plan.variables)
    local old = variable.value
    variable.value = variable.make()
    for _, call in ipairs(plan.calls) do
      if not is_sound(call) then variable.value = old end
    end
    world.params[variable]:set(value_in(world, variable.value))
  elseif kind == 5 then
    plan.choice.active = random(2)
    world.choice:select(plan.choice.active)
  else
    local call, other = pick(plan.calls), plan.call(true)
    if not world.nodes[call] or call.kind.whole or call.kind[1] == "lua_row" then return end
    for key, value in pairs(other) do call[key] = value end
    world.nodes[call]:update { kernel = world.kernels[call.kind[1]], range = call.range,
      args = { select(2, arguments_in(world, call)) } }
  end
end

-- Returns how many launches were saved.
local function try_seed(dev, kernels, queues, seed)
  math.randomseed(seed)
  local plan = new_plan()
  local steps = plan.steps(random(6, 14), seed % 2 == 0)
  local plain, world = new_world(dev, kernels), new_world(dev, kernels)
  bind(world, plan)
  local graph <close> = dev:graph(function(g) issue(world, plan, steps, g) end)
  local saved = graph:stats().kernels - graph:optimize():stats().kernels
  -- Results are read only at the end, so that runs are still in flight when the graph changes.
  local snapshots, expected = {}, {}
  for round = 1, 8 do
    local times = random(2)
    pick(queues):run(graph, times)
    for _ = 1, times do issue(plain, plan, steps) end
    for i = 1, ARRAYS do
      table.insert(snapshots, world.arrays[i]:clone())
      table.insert(expected, plain.arrays[i]:clone())
      -- Fresh values keep infinities and NaNs out.
      for _, each in ipairs { world, plain } do each.arrays[i]:assign(dev:random(N + 2, { seed = 10 * round + i })) end
    end
    for _ = 1, random(0, 2) do change(world, plan) end
    if round == 5 then graph:optimize() end
  end
  for i, snapshot in ipairs(snapshots) do
    if snapshot:bytes() ~= expected[i]:bytes() then
      error(("round %d differs in\n%s"):format((i - 1) // ARRAYS + 1, graph:dot()))
    end
  end
  return saved
end

fusing.each_device("a random chain", function(dev)
  it("gives the bits that plain launches give", function()
    local kernels, queues, saved = kernels_on(dev), { dev, dev:queue() }, 0
    for seed = 1, SEEDS do
      local passed, result = pcall(try_seed, dev, kernels, queues, seed)
      if not passed then error(("seed %d: %s"):format(seed, tostring(result)), 0) end
      saved = saved + result
    end
    if os.getenv "OFFLOAD_FUSION" ~= "0" then assert(saved >= 2 * SEEDS, "too little was fused to show anything") end
  end)
end)

-- With so small a cache the host device tiles these chains, unless fusion is off.
describe("a random chain on many threads with a tiny cache", function()
  if os.getenv "OFFLOAD_HOST_CACHE" then return end
  for fusion, title in pairs { [0] = "is neither fused nor tiled", "is fused and tiled" } do
    it("gives the same bits when it " .. title, function()
      local output, status = harness.shell(("OFFLOAD_DEVICE=host OFFLOAD_THREADS=3 OFFLOAD_HOST_CACHE=8192 "
        .. "OFFLOAD_FUSION=%d spec/support/run spec/core/graph/fusion_property_spec.lua"):format(fusion))
      assert(status == 0 and output:find "\n1 passed, 0 failed", output)
    end)
  end
end)
