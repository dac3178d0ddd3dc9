-- Random functions give the same under dev:graphed as when they are called plainly.
local harness = require "spec.support.harness"

local FIRST = tonumber(os.getenv "OFFLOAD_SPEC_FIRST_SEED") or 1
local FULL = os.getenv "OFFLOAD_SPEC_FULL"
local SEEDS = tonumber(os.getenv "OFFLOAD_SPEC_SEEDS") or FULL and 1000 or 30
local SIDE = 3

-- Each takes two square arrays and a number, and gives a square array. All values stay small integers.
local STEPS = {
  function(a, b) return (a + b):eval() end,
  function(a, b) return a + b end,
  function(a, _, n) return a + n // 2 end,
  function(a, b) return a:assign(b + a) end,
  function(a, b) return a:copy(b) end,
  function(a, _, n) return a:fill(n - 1) end,
  function(a) return a:clone() end,
  function(a) return a:slice(1, SIDE) end,
  function(a, b)
    a[1] = b[SIDE]:clone()
    return a
  end,
  function(a, b)
    a:slice(2, SIDE):assign(b:slice(1, SIDE - 1) + a:slice(2, SIDE))
    return b
  end,
}

-- These multiply the kernels to compile.
if FULL then
  STEPS[#STEPS + 1] = function(a) return a:transpose() end
  STEPS[#STEPS + 1] = function(a) return a + a:max() end
end

local function random_function()
  local steps, returned = {}, {}
  for i = 1, math.random(5) do
    steps[i] = { STEPS[math.random(#STEPS)], math.random(i + 2), math.random(i + 2) }
  end
  for i = 1, 3 do returned[i] = math.random(#steps + 3) end
  return function(outside)
    return function(a, state, n)
      local values = { a, state.b, outside }
      for _, step in ipairs(steps) do
        local first, second = values[step[2]]:eval(), values[step[3]]:eval()
        values[#values + 1] = step[1](first, second, n)
      end
      state.b = values[returned[1]]
      return values[returned[2]], { values[returned[3]] }
    end
  end
end

-- The arguments are windows of one array, which may overlap, the outer array, and earlier results.
local function play(dev, make, calls, wrap)
  local rows, outside = dev:arange(3 * SIDE * SIDE):reshape { 3 * SIDE, SIDE }, dev:full({ SIDE, SIDE }, 2)
  local fn, pool = wrap(make(outside)), { outside }
  for first = 1, 2 * SIDE + 1, 2 do pool[#pool + 1] = rows:slice(first, first + SIDE - 1) end
  for _, call in ipairs(calls) do
    local state = { b = pool[call[2] % #pool + 1] }
    local result, list = fn(pool[call[1] % #pool + 1], state, call[3])
    table.move({ result:eval(), list[1]:eval(), state.b:eval() }, 1, 3, #pool + 1, pool)
  end
  -- Writing to each in turn shows which of them share memory.
  local seen = {}
  for i, array in ipairs(pool) do
    seen[i] = array:totable()
    array[2][2] = -i
  end
  return seen
end

harness.each_device("a random graphed function", function(dev)
  it("gives what the function gives", function()
    for seed = FIRST, FIRST + (harness.takes_sample(dev) and (SEEDS + 5) // 6 or SEEDS) - 1 do
      math.randomseed(seed)
      local make, calls = random_function(), {}
      for i = 1, 5 do calls[i] = { math.random(100), math.random(100), math.random(9) } end
      assert.same(play(dev, make, calls, function(fn) return fn end),
        play(dev, make, calls, function(fn) return dev:graphed(fn) end), "seed " .. seed)
    end
  end)
end)
