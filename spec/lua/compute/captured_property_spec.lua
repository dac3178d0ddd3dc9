-- Random expressions over params, captured once, against the same plain calls, while the params change
-- their values, types and shapes. OFFLOAD_SPEC_SEEDS sets how many programs each device gets.
local offload = require "offload"
local harness = require "spec.support.harness"
local operators = require "offload.compute.expressions.operators"

local SEEDS = tonumber(os.getenv "OFFLOAD_SPEC_SEEDS") or os.getenv "OFFLOAD_SPEC_FULL" and 60 or 3
local FIRST_SEED = tonumber(os.getenv "OFFLOAD_SPEC_FIRST_SEED") or 1
local ARRAYS, CHANGES = 3, 12

local random = math.random
local function pick(list) return list[random(#list)] end

local DTYPES = { "bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "f32", "f64" }
local SHAPES = { { 4 }, { 4 }, { 2, 4 }, { 1 }, {} }
local INTEGERS = { 0, 1, 2, 3, 5, 100, -1, -7, 255, 1000, 1 << 31, (1 << 53) + 1, math.mininteger }
local FLOATS = { 0.0, -0.0, 0.5, 2.0, -2.5, 1 + 2 ^ -11 + 2 ^ -40, 1e30, 2.0 ^ 63, math.huge, 0 / 0 }

local function random_number() return random(2) == 1 and random(0, 9) or pick(pick { INTEGERS, FLOATS }) end

local OPERATIONS = { { 3, offload.where }, { 3, offload.math.clamp } }
for symbol in ("+ - * / // % ^ & | ~ << >> + - *"):gmatch "%S+" do
  table.insert(OPERATIONS, { 2, load("local a, b = ...; return a " .. symbol .. " b") })
end
table.insert(OPERATIONS, { 1, function(a) return -a end })
for name in ("eq ne lt le gt ge"):gmatch "%S+" do table.insert(OPERATIONS, { 2, offload.param(0)[name] }) end

local function random_operation()
  if random(6) > 1 then return table.unpack(pick(OPERATIONS)) end
  local name = pick(operators.functions)
  return operators.all[name].arity, offload.math[name]
end

-- A function of a world that writes an expression, or with `scalar` one of params and numbers alone.
local function random_expression(dtypes, depth, scalar)
  local index, number = random(2), random_number()
  if depth == 0 and scalar then return function(world) return world.numbers[index] end end
  if depth == 0 then
    local kind = pick { "params", "params", "arrays" }
    return function(world) return world[kind][index] end
  end
  local arity, operation = random_operation()
  local parts, main = {}, random(arity)
  for i = 1, arity do
    parts[i] = i ~= main and random(4) == 1 and function() return number end
      or random_expression(dtypes, random(0, depth - 1), scalar or i ~= main and random(3) > 1)
  end
  local dtype = not scalar and random(8) == 1 and pick(dtypes)
  return function(world)
    local operands = {}
    for i, part in ipairs(parts) do operands[i] = part(world) end
    local result = operation(table.unpack(operands))
    return dtype and result:astype(dtype) or result
  end
end

-- A function of a world that makes some calls, whose results end in its arrays.
local function random_step(dtypes)
  local first, second = random_expression(dtypes, random(2)), random_expression(dtypes, 1)
  local formula, index = random_expression(dtypes, 1, true), random(2)
  return pick {
    function(world) world.out:assign(first(world)) end,
    function(world) world.params[index]:assign(first(world)) end,
    function(world) world.out:assign(first(world):eval()) end,
    function(world) world.out:assign(formula(world) * 1) end,
    function(world) first(world):max { out = world.total } end,
    function(world) world.out:assign(first(world) + world.params[index].size) end,
    function(world, graph)
      local function going() return world.total:lt(3) & world.total:ne(world.numbers[index]) end
      local function body()
        world.params[index]:assign(first(world))
        world.total:assign(world.total + 1)
      end
      world.total:fill(0)
      if graph then return graph:loop(going(), body, 5) end
      if world.checks_body then body() end
      while going():item() do body() end
    end,
    function(world, graph)
      local twice = first(world)
      world.out:assign(graph and twice or twice:eval())
      world.params[index]:assign(second(world))
      world.other:assign(twice)
    end,
  }
end

local function random_array(dtype, shape)
  local elements, size = {}, (shape[1] or 1) * (shape[2] or 1)
  for i = 1, size do
    elements[i] = random(2) == 1
    if dtype:find "f" then
      elements[i] = random_number()
    elseif dtype ~= "bool" then
      elements[i] = dtype:find "64" and pick(INTEGERS) or random(dtype:find "u" and 0 or -128, 127)
    end
  end
  return function(dev) return dev:array(elements, dtype):reshape(shape) end
end

local function new_world(dev, makers, numbers, out_type)
  local world = { arrays = {}, params = {}, numbers = {} }
  for i, make in ipairs(makers) do world.arrays[i] = make(dev) end
  for i = 1, 2 do world.params[i], world.numbers[i] = offload.param(world.arrays[i + 1]), offload.param(numbers[i]) end
  world.out, world.other, world.total = dev:zeros({ 2, 4 }, out_type), dev:zeros({ 2, 4 }, out_type), dev:zeros(1)
  return world
end

-- As text, in which NaN equals NaN and the zeros differ.
local function contents(world)
  local lines = {}
  for _, array in ipairs { world.out, world.other, world.total, world.params[1]:get(), world.params[2]:get(),
    table.unpack(world.arrays) } do
    for _, element in ipairs(array:reshape(array.size):totable()) do table.insert(lines, ("%q"):format(element)) end
  end
  return table.concat(lines, " ")
end

local function random_change(dev, dtypes, layout)
  local index, other, number = random(2), random(ARRAYS), random_number()
  local make = random(2) == 1 and random_array(layout.dtype, layout.shape) or random_array(pick(dtypes), pick(SHAPES))
  local function set_number(world) world.numbers[index]:set(number) end
  return pick {
    set_number, set_number, set_number,
    function(world) offload.swap(world.numbers[1], world.numbers[2]) end,
    function(world) offload.swap(world.params[1], world.params[2]) end,
    function(world) world.params[index]:set(world.arrays[other]) end,
    function(world) world.params[index]:set(make(dev)) end,
  }
end

-- The only reasons to refuse a change that the plain calls take.
local REFUSALS = { "must keep its type", "between integer and float", "a capture read" }

local function is_stated(problem)
  for _, words in ipairs(REFUSALS) do
    if problem:find(words, 1, true) then return true end
  end
  return false
end

-- A plain loop may make no trip, but a graph checks its body all the same.
local function can_be_written(step, world)
  world.checks_body = true
  return (pcall(step, world))
end

-- Returns how many runs it compared.
local function try_program(dev, dtypes)
  local layout, makers = { dtype = pick(dtypes), shape = pick(SHAPES) }, { random_array(pick(dtypes), pick(SHAPES)) }
  for i = 2, ARRAYS do makers[i] = random_array(layout.dtype, layout.shape) end
  local numbers, out_type, step = { random_number(), random_number() }, pick(dtypes), random_step(dtypes)
  local plain, world = new_world(dev, makers, numbers, out_type), new_world(dev, makers, numbers, out_type)
  local nested = random(3) == 1
  local captured, graph = pcall(dev.graph, dev, function(outer)
    if not nested then return step(world, outer) end
    local child <close> = dev:graph(function(inner) step(world, inner) end)
    child:run()
  end)
  if not captured then
    assert.is_false(can_be_written(step, plain), graph)
    return 0
  end
  step(plain)
  local _ <close>, runs = graph, 0
  for _ = 0, CHANGES do
    graph:run()
    runs = runs + 1
    assert.equal(contents(plain), contents(world))
    local change = random_change(dev, dtypes, layout)
    local changed, problem = pcall(change, world)
    if changed then
      change(plain)
    elseif not is_stated(problem) then
      local trial = new_world(dev, makers, { plain.numbers[1]:get(), plain.numbers[2]:get() }, out_type)
      change(trial)
      assert.is_false(can_be_written(step, trial), problem)
      assert.is_nil(problem:find "kernel '", problem)
    end
    step(plain)
  end
  return runs
end

harness.each_device("a random captured expression", function(dev)
  it("gives what the plain calls give after each change of a param, or refuses the change", function()
    local dtypes = table.move(DTYPES, 1, dev:has "f64" and #DTYPES or #DTYPES - 1, 1, {})
    for seed = FIRST_SEED, FIRST_SEED + SEEDS - 1 do
      math.randomseed(seed)
      repeat
        local passed, runs = pcall(try_program, dev, dtypes)
        if not passed then error(("seed %d: %s"):format(seed, tostring(runs)), 0) end
      until runs > 0
    end
  end)
end)
