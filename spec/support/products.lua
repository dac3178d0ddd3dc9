-- Seeded random products, checked against NumPy by products.py. The elements are small whole numbers, so every sum
-- is exact in any order, and the results must be equal.
local offload = require "offload"
local shell = require "spec.support.shell"

local products = {}

local host = offload.device "host"

-- Between them these reach each kernel, with tiles that are full and tiles that are not.
local SIZES = {
  { 3, 3, 3 }, { 1, 1, 1 }, { 17, 19, 23 }, { 64, 64, 64 }, { 131, 67, 129 }, { 1, 301, 259 }, { 263, 301, 1 },
  { 1, 128, 64 }, { 64, 128, 1 }, { 1, 77, 1 }, { 41, 1, 37 }, { 2, 9001, 3 }, { 0, 5, 3 }, { 4, 0, 3 },
  { 5, 3, 0 }, { 2, 40, 300 },
}
local BATCHES = {
  { {}, {} }, { {}, {} }, { {}, {} }, { { 3 }, { 3 } }, { { 3 }, {} }, { {}, { 2 } }, { { 2, 1 }, { 3 } },
  { { 2, 3 }, { 2, 3 } }, { { 1 }, { 2, 1 } }, { { 0 }, {} },
}

local function pick(list) return list[math.random(#list)] end

local function joined(first, rows, columns)
  return table.move({ rows, columns }, 1, 2, #first + 1, { table.unpack(first) })
end

-- The host has all that is needed to make them, so the device under test compiles nothing for it.
local function random_array(dev, shape, dtype)
  local function draw()
    local low, high = dtype:find "^[ub]" and 0 or -4, dtype == "bool" and 1 or 4
    return host:random(shape, "i32", { low = low, high = high, seed = math.random(1 << 30) })
  end
  local values = dtype:find "^c" and offload.math.complex(draw():astype "f32", draw():astype "f32") or draw()
  return values:astype(dtype):to(dev)
end

local VIEWS = {
  whole = random_array,
  transposed = function(dev, shape, dtype)
    local order, sizes = {}, {}
    for axis = 1, #shape do table.insert(order, axis == #shape and math.max(axis - 1, 1) or axis, axis) end
    for axis, from in ipairs(order) do sizes[axis] = shape[from] end
    return random_array(dev, sizes, dtype):transpose(order)
  end,
  expression = function(dev, shape, dtype) return random_array(dev, shape, dtype):flip { axis = -1 } end,
}
for name, step in pairs { inset = 1, stepped = 2 } do
  VIEWS[name] = function(dev, shape, dtype)
    local sizes, ranges = {}, {}
    for axis, size in ipairs(shape) do sizes[axis], ranges[axis] = size * step + 1, { 2, size * step + 1, step } end
    return random_array(dev, sizes, dtype)[ranges]
  end
end

local function matmul_case(sizes)
  local batch, m, k, n = pick(BATCHES), table.unpack(sizes)
  local a = m == 1 and math.random(2) == 1 and { k } or joined(batch[1], m, k)
  local b = n == 1 and math.random(2) == 1 and { k } or joined(batch[2], k, n)
  return { "matmul", a, b }
end

local OTHERS = {
  { "tensordot", { 5, 6, 7 }, { 6, 7, 9 } },
  { "tensordot", { 5, 6, 7 }, { 7, 4, 5 }, { axes = { { 1, -1 }, { 3, 1 } } }, "([0,-1],[2,0])" },
  { "tensordot", { 5, 3 }, { 7 }, { axes = 0 }, "0" }, { "tensordot", { 4, 9 }, { 4, 9 } },
  { "tensordot", { 3, 0 }, { 0, 2 }, { axes = 1 }, "1" },
  { "vecdot", { 7, 1, 33 }, { 5, 33 } }, { "vecdot", { 301 }, { 301 } },
  { "vecdot", { 2, 19, 4 }, { 19, 1 }, { axis = -2 }, "-2" },
  { "matmul", { 1031, 3, 2 }, { 1031, 2, 5 } }, { "vecdot", { 19, 4 }, { 19 }, { axis = 1 }, "0" },
}

-- Runs `rounds` products of each size, or of every `sample`th, and returns NumPy's complaints.
function products.check(dev, options)
  math.randomseed(options.seed or 1)
  local cases, arrays, lines = {}, {}, {}
  for _ = 1, options.rounds or 1 do
    for _, sizes in ipairs(SIZES) do cases[#cases + 1] = matmul_case(sizes) end
    table.move(OTHERS, 1, options.only_matmul and 0 or #OTHERS, #cases + 1, cases)
  end
  for i = 1, #cases, options.sample or 1 do
    local name, a, b, given, text = table.unpack(cases[i])
    local dtypes, left, right = pick(options.dtypes), pick(options.views), pick(options.views)
    local x, y = VIEWS[left](dev, a, dtypes:match "^%w+"), VIEWS[right](dev, b, dtypes:match "%w+$")
    arrays["r" .. i] = x[name](x, y, given):to(host)
    arrays["x" .. i], arrays["y" .. i] = x:to(host), y:to(host)
    lines[#lines + 1] = shell.quote(("%d %s %s %s %s"):format(i, name, text or "None", left, right))
  end
  local path = os.tmpname()
  offload.save(path .. ".npz", arrays)
  local output = shell.run(("%s spec/support/products.py %s %s"):format(shell.python "numpy",
    shell.quote(path .. ".npz"), table.concat(lines, " ")))
  os.remove(path)
  os.remove(path .. ".npz")
  return output
end

return products
