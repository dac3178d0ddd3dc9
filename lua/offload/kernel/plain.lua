--- What kernels call, in plain Lua, and `interpret`, which runs a kernel's function that way.
local core = require "offload.core"

local plain = { atomic = {}, group = {}, subgroup = {}, math = {} }

--- Lua's own functions as they were when offload was loaded. A state may lack any of them.
plain.standard = {
  assert = assert, error = error, print = print or function() end, type = type, select = select, ipairs = ipairs,
  pairs = pairs, next = next, tonumber = tonumber, tostring = tostring, setmetatable = setmetatable, pcall = pcall,
  format = string.format, unpack = table.unpack, insert = table.insert, remove = table.remove, concat = table.concat,
  math_type = math.type, byte = string.byte,
}
for name, fn in pairs(math) do plain.standard[name] = plain.standard[name] or type(fn) == "function" and fn or nil end

-- ---- Atomics ----

local function wrapped_sum(old, x, array)
  local bits = (array.dtype == "i32" or array.dtype == "u32") and (old + x) & 0xffffffff
  return bits and (array.dtype == "i32" and (bits ~ 1 << 31) - (1 << 31) or bits) or old + x
end

--- Checks the arguments of an atomic function, and reads the element that it changes.
---@param name string
---@param array any
---@param index any
---@param ... any The numbers that follow.
---@return number
local function read_element(name, array, index, ...)
  local readable, old = pcall(function() return array[index] end)
  if not readable or type(old) ~= "number" then
    error(("offload.atomic.%s: expected an array of one dimension, or a row, and an index within it"):format(name), 3)
  end
  for position = 1, select("#", ...) do
    if type((select(position, ...))) ~= "number" then
      error(("offload.atomic.%s: argument %d must be a number"):format(name, position + 2), 3)
    end
  end
  return old
end

for name, combine in pairs {
  add = wrapped_sum, exchange = function(_, x) return x end,
  min = function(old, x) return math.min(old, x) end, max = function(old, x) return math.max(old, x) end,
} do
  plain.atomic[name] = function(array, index, x)
    local old = read_element(name, array, index, x)
    array[index] = combine(old, x, array)
    return old
  end
end

function plain.atomic.compare_exchange(array, index, expected, new)
  local old = read_element("compare_exchange", array, index, expected, new)
  if old == expected then array[index] = new end
  return old
end

-- ---- Random numbers ----

--- The four floats that dev:random makes of one block of Philox4x32-10.
---@param seed any
---@param position any
---@return number[] fractions
---@return integer which of them is at that position
local function fractions(seed, position)
  local key, n = math.type(seed) and math.tointeger(seed), math.type(position) and math.tointeger(position)
  if not (key and n) then core.fail "a seed and a position must be integers" end
  local WORD, block = 0xffffffff, (n - 1) >> 2
  local a, b, c, d, low, high = block & WORD, block >> 32, 0, 0, key & WORD, key >> 32
  for _ = 1, 10 do
    local p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
    a, b, c, d = q >> 32 ~ b ~ low, q & WORD, p >> 32 ~ d ~ high, p & WORD
    low, high = (low + 0x9E3779B9) & WORD, (high + 0xBB67AE85) & WORD
  end
  return { (a >> 8) / 2 ^ 24, (b >> 8) / 2 ^ 24, (c >> 8) / 2 ^ 24, (d >> 8) / 2 ^ 24 }, (n - 1 & 3) + 1
end

function plain.math.uniform(seed, position)
  local x, k = fractions(seed, position)
  return x[k]
end

function plain.math.normal(seed, position)
  local x, k = fractions(seed, position)
  local first = k - (k - 1) % 2
  local wave = k == first and math.cos or math.sin
  return core.round("f32", math.sqrt(-2 * math.log(1 - x[first])) * wave(2 * math.pi * x[first + 1]))
end

-- ---- Work-groups ----

--- The work-item that is being interpreted.
---@type { lanes: integer[], made: integer, group: table }?
local current

---@param name string
---@param owner? string
---@return table
local function work_item(name, owner)
  return current or core.fail(("offload.%s.%s can be called only inside a kernel"):format(owner or "group", name))
end

for name, field in pairs { index = "lanes", id = "ids", size = "sizes" } do
  plain.group[name] = function(axis)
    local item = work_item(name)
    return (item[field] or item.group[field])[axis or 1] or core.fail(("the range has no axis %s"):format(axis))
  end
end

--- Waits for the rest of the group. The order of two calls is not known here, so all must make the same one.
---@param name string
---@return number? total
local function meet(name)
  local group = work_item(name).group
  local _, call = pcall(error, name, 5) -- with the kernel's line, which is above the C that counts the arguments
  if (group.call or call) ~= call then
    core.fail(("interpret cannot run a group whose work-items wait at different calls (%s and %s)")
      :format(group.call, call))
  end
  group.call = call
  return coroutine.yield()
end

function plain.group.barrier() meet "barrier" end

for name, combine in pairs { sum = function(a, b) return a + b end, min = math.min, max = math.max } do
  plain.group[name] = function(x)
    local group = work_item(name).group
    group.total = group.total and combine(group.total, x) or x
    return (meet(name))
  end
end

function plain.group.array(shape, dtype)
  local item = work_item "array"
  local group = item.group
  item.made = item.made + 1
  group[item.made] = group[item.made] or group.device:zeros(shape, dtype or group.real)
  return group[item.made]
end

---@param n integer
---@return integer
function plain.fixed(n)
  return math.type(n) and math.tointeger(n)
    or core.fail(("offload.fixed takes an integer, got %s"):format(math.type(n) and n or type(n)))
end

-- An interpreted work-item is a sub-group of its own.
for _, name in ipairs { "index", "size" } do
  plain.subgroup[name] = function() return work_item(name, "subgroup") and 1 end
end

for _, name in ipairs { "sum", "min", "max" } do
  plain.subgroup[name] = function(x) return work_item(name, "subgroup") and x end
end

function plain.subgroup.shuffle(x, index)
  work_item("shuffle", "subgroup")
  return index == 1 and x or core.fail(("index %s is outside a sub-group of 1"):format(index))
end

--- Calls `visit` with each list of indices, the last changing fastest. The list is used again.
---@param sizes integer[]
---@param visit fun(indices: integer[])
local function each_point(sizes, visit)
  local indices = {}
  local function along(axis)
    if not sizes[axis] then return visit(indices) end
    for index = 1, sizes[axis] do
      indices[axis] = index
      along(axis + 1)
    end
  end
  along(1)
end

--- Runs the work-items of a group in turn, each as far as its next barrier.
---@param group table
---@param start fun(lanes: integer[]): function
local function run_group(group, start)
  local items = {}
  each_point(group.sizes, function(lanes)
    lanes = { table.unpack(lanes) }
    items[#items + 1] = { lanes = lanes, made = 0, group = group, thread = coroutine.create(start(lanes)) }
  end)
  while items[1] do
    local waiting, total = {}, group.total
    group.total, group.call = nil, nil
    for _, item in ipairs(items) do
      current = item
      local ran, problem = coroutine.resume(item.thread, total)
      if not ran then error(problem, 0) end
      waiting[#waiting + 1] = coroutine.status(item.thread) == "suspended" and item or nil
    end
    items = waiting
  end
end

--- Whether a function is being run in place of a kernel.
---@return boolean
function plain.is_interpreting() return current ~= nil end

---@param call offload.Call
---@param real string the type of a group's array, unless it is given one
function plain.interpret(call, real)
  local outer, sizes, counts, arguments = current, {}, {}, {}
  local _ <close> = setmetatable({}, { __close = function() current = outer end })
  for axis, size in ipairs(call.sizes) do
    sizes[axis] = call.group[axis] or 1
    counts[axis] = size // sizes[axis]
    if size % sizes[axis] ~= 0 then
      core.fail(("the group size %d does not divide the range %d"):format(sizes[axis], size))
    end
  end
  for i = 1, call.count do
    local argument = call:resolve(call.given[i])
    if getmetatable(argument) == "offload.array" and not argument.shape[1] then argument = argument:item() end
    arguments[#sizes + i] = argument
  end
  each_point(counts, function(ids)
    local function start(lanes)
      return function()
        for axis, lane in ipairs(lanes) do arguments[axis] = (ids[axis] - 1) * sizes[axis] + lane end
        call.fn(table.unpack(arguments, 1, #sizes + call.count))
      end
    end
    run_group({ ids = ids, sizes = sizes, device = call.device, real = real }, start)
  end)
end

return plain
