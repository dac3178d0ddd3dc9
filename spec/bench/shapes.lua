-- Array operations over a sweep of shapes, on CUDA against the copy rate and PyTorch, and on the host against NumPy.
-- Each row is an operation's worst shape.
--   lua5.4 spec/bench/shapes.lua [cuda|host [PATTERN]]
-- With a pattern, only the operations whose names match it run, and every shape is shown.
local offload = require "offload"
local report = require "spec.bench.support.report"

local M = offload.math
local CORES = offload.device "host":info().compute_units
local only_device, pattern = arg[1], arg[2]

--- Shapes of about 2^bits elements: from 2 rows to 2 columns, sizes that no vector divides, and three dimensions.
local function sweep(bits)
  local n, shapes = 1 << bits, {}
  for _, rows in ipairs { 1, 2, 3, 5, 8, 10, bits // 2, bits - 10, bits - 8, bits - 6, bits - 5, bits - 4, bits - 3,
    bits - 2, bits - 1 } do
    if rows > 0 and rows < bits then shapes[#shapes + 1] = { 1 << rows, n >> rows } end
  end
  for _, odd in ipairs { { 3, n // 3 }, { n // 3, 3 }, { n // 25, 25 }, { n // 1001, 1001 } } do
    shapes[#shapes + 1] = odd
  end
  for _, box in ipairs { { 256, 256, n >> 16 }, { n >> 4, 4, 4 }, { 9, n // 27, 3 }, { 16, n >> 10, 64 } } do
    shapes[#shapes + 1] = box
  end
  return shapes
end

local function softmax(x, axis)
  local e = M.exp(x - x:max { axis = axis, keepdims = true })
  return (e / e:sum { axis = axis, keepdims = true }):eval()
end

local function method(name) return function(x, axis) return x[name](x, { axis = axis }) end end

--- The array with an axis and the next one exchanged, or the last and the first.
local function transpose(x, axis)
  local order = { 1, 2, #x.shape > 2 and 3 or nil }
  order[axis], order[axis % #order + 1] = axis % #order + 1, axis
  return x:transpose(order):clone()
end

--- An operation with a second operand, which is made once for each case.
local function with_operand(make, run)
  local last, operand
  return function(x, axis)
    local case = x.device.id .. table.concat(x.shape, "x") .. axis
    if case ~= last then last, operand = case, make(x, axis) end
    return run(x, operand, axis):eval()
  end
end

local broadcast = with_operand(function(x, axis)
  local shape = x.shape
  for other = 1, #shape do shape[other] = other == axis and shape[axis] or 1 end
  return x.device:random(shape)
end, function(x, line) return x * line end)

local gather = with_operand(function(x, axis)
  return x.device:random(x.shape[axis], "i64", { low = 1, high = x.shape[axis] })
end, function(x, indices, axis) return x:take(indices, { axis = axis }) end)

-- `run(x, axis)` gives an array; shapes.py has the same work under the same name. `copy` marks work that should go at
-- the copy rate, counting the input and the result. `cuda` and `host` are the targets against the peer, 1 by default.
-- `fewer` takes that many bits off the size.
local OPERATIONS = {
  { name = "sum", run = method "sum", copy = true },
  { name = "max", run = method "max", copy = true },
  { name = "argmax", run = method "argmax", copy = true },
  { name = "var", run = method "var", copy = true },
  { name = "cumsum", run = method "cumsum", copy = true },
  { name = "softmax", run = softmax, cuda = 1 / 1.5 },
  { name = "transpose", run = transpose, copy = true },
  { name = "broadcast", run = broadcast, copy = true },
  { name = "roll", run = function(x, axis) return x:roll(1, { axis = axis }):eval() end, copy = true },
  { name = "gather", run = gather },
  { name = "normal", run = function(x) return x.device:random(x.shape, { dist = "normal" }) end, axes = 1 },
  { name = "sort", run = method "sorted", fewer = 2, host = CORES >= 16 and 2 or 0.5 },
  { name = "argsort", run = method "argsort", fewer = 2 },
}

--- The least time of a few rounds, each long enough to hide the cost of a wait.
local function time(dev, work)
  local function round(count)
    local start = offload.clock()
    for _ = 1, count do work() end
    dev:sync()
    return (offload.clock() - start) / count
  end
  round(1)
  local best = round(1)
  local count = math.min(1000, math.ceil(0.002 / best))
  for _ = 1, best < 0.02 and 2 or 0 do best = math.min(best, round(count)) end
  return best
end

local function list_cases(bits)
  local cases = {}
  for _, operation in ipairs(OPERATIONS) do
    local is_wanted = operation.name:find(pattern or "")
    for _, shape in ipairs(is_wanted and sweep(bits - (operation.fewer or 0)) or {}) do
      for axis = 1, operation.axes or #shape do
        local label = ("%s:%s:%d"):format(operation.name, table.concat(shape, "x"), axis)
        cases[#cases + 1] = { operation = operation, shape = shape, axis = axis, label = label }
      end
    end
  end
  return cases
end

local function run_sweep(dev, peer, module, bits)
  local cases, labels = list_cases(bits), { module }
  for i, case in ipairs(cases) do labels[i + 1] = case.label end
  local theirs = report.python("shapes", module, labels)
  local data, spare = dev:random(1 << bits, "f32", { seed = 1 }), dev:empty(1 << bits)
  local per_byte = time(dev, function() spare:copy(data) end) / (2 * data.nbytes)
  local worst = {}
  for i, case in ipairs(cases) do
    local operation, size, bytes = case.operation, 1, 0
    for _, length in ipairs(case.shape) do size = size * length end
    local x = data:slice(1, size):reshape(case.shape)
    local seconds = time(dev, function()
      local result <close> = operation.run(x, case.axis)
      bytes = x.nbytes + result.nbytes
    end)
    local rows = { { against = peer, baseline = theirs[case.label], at_least = operation[dev.backend] or 1 } }
    if operation.copy and dev.backend == "cuda" then
      rows[2] = { against = "the copy rate", baseline = bytes * per_byte, at_least = 0.7 }
    end
    for k, row in ipairs(rows) do
      row.name, row.ours = case.label:gsub(":(.*):", ", %1, axis "), seconds
      row.speed = (row.baseline or 1) / seconds
      if pattern then report.row(row) elseif not worst[k] or row.speed < worst[k].speed then worst[k] = row end
    end
    if operation ~= (cases[i + 1] or {}).operation then
      for _, row in ipairs(worst) do report.row(row) end
      worst = {}
    end
  end
end

--- An update in place must cost no more than its kernel, although expressions keep their values.
local function run_updates(dev)
  local by_hand = dev:parfor("float *u, float rate", "u[i] -= rate * u[i];")
  for _, bits in ipairs { 18, dev.backend == "host" and 24 or 27 } do
    local u <close> = dev:zeros(1 << bits)
    local function update() u:assign(u - 0.1 * u) end
    local function held()
      local change = 0.1 * u
      u:assign(u - change)
    end
    local function row(name, work)
      report.row { name = ("update of 2^%d elements, %s"):format(bits, name), ours = time(dev, work),
        against = "a kernel", baseline = time(dev, function() by_hand(#u, u, 0.1) end),
        at_most = bits > 18 and 1.1 or nil } -- at the small size, writing the expression shows as well
    end
    row("plain", update)
    row("with a part in a local", held)
    local graph <close> = dev:graph(update)
    row("captured", function() graph:run() end)
  end
end

local function run_small(dev)
  local f, c, small = dev:random { 9, 256, 256 }, dev:random { 9, 1, 1 }, dev:random(16)
  report.row {
    name = "(f * c):sum, 9x256x256, axis 1", ours = time(dev, function() (f * c):sum { axis = 1 }:close() end),
    against = "unfused", at_least = 1, baseline = time(dev, function()
      local product <close> = (f * c):eval()
      product:sum { axis = 1 }:close()
    end),
  }
  run_updates(dev)
  if dev.backend ~= "host" then return end
  local other = dev:random(16)
  report.row { name = "update of 16 elements", ours = time(dev, function() small:assign(small + 0.1 * other) end),
    against = "NumPy", at_most = 2,
    baseline = report.python("shapes", "numpy", { "numpy", "update:16:1" })["update:16:1"] }
  report.row { name = "sum of 16 elements", ours = time(dev, function() small:sum() end), against = "NumPy",
    baseline = report.python("shapes", "numpy", { "numpy", "total:16:1" })["total:16:1"], at_most = 4 }
end

for _, side in ipairs { { "cuda", "PyTorch", "torch", 26 }, { "host", "NumPy", "numpy", 22 } } do
  local backend = side[1]
  if (only_device or backend) == backend then
    report.section(("Array operations in every shape, on %s"):format(backend))
    local dev = report.device(backend, "the sweep of shapes")
    if dev then run_sweep(dev, side[2], side[3], side[4]) end
    if dev and ("small"):find(pattern or "") then run_small(dev) end
  end
end
