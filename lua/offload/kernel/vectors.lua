--- offload.vec inside a kernel: a table of floats, with the operators that vec.lua gives it in plain Lua.
local ir = require "offload.kernel.ir"
local numbers = require "offload.kernel.numbers"
local refusal = require "offload.kernel.refusal"
local tables = require "offload.kernel.tables"
local values = require "offload.kernel.values"
local vec = require "offload.kernel.vec"

local vectors = {}

---@param t offload.Translation
---@param items offload.Value[]
---@return offload.Value
function vectors.new(t, items)
  if #items < 2 or #items > 4 then refusal.raise(vec.SIZE, #items) end
  local floats = {}
  for i, item in ipairs(items) do floats[i] = ir.to_float(numbers.number(t, item, "fill a vector with")) end
  return values.allocate(t, { kind = "table", is_vector = true }, floats)
end

--- The components of two operands. A number stands for itself in each place.
---@param t offload.Translation
---@param a offload.Value
---@param b offload.Value
---@return offload.Value[]
---@return offload.Value[]
local function components(t, a, b)
  local x, y = tables.is_vector(a) and tables.items(t, a), tables.is_vector(b) and tables.items(t, b)
  if x and y and #x ~= #y then refusal.raise(vec.SIZES, #x, #y) end
  return x or { a, a, a, a }, y or { b, b, b, b }
end

---@param t offload.Translation
---@param operator string
---@param a offload.Value
---@param b offload.Value
---@return offload.Value
function vectors.binary(t, operator, a, b)
  if not vec.OPERATORS[operator] then refusal.raise("vectors have no '%s'", operator) end
  local x, y = components(t, a, b)
  local items = {}
  for i = 1, math.min(#x, #y) do items[i] = numbers.binary(t, operator, x[i], y[i]) end
  return vectors.new(t, items)
end

---@param t offload.Translation
---@param a offload.Value
---@return offload.Value
function vectors.negate(t, a)
  local items = tables.items(t, a)
  for i, item in ipairs(items) do items[i] = numbers.negate(t, item) end
  return vectors.new(t, items)
end

---@param t offload.Translation
---@param a offload.Value
---@param b offload.Value
---@return offload.IrNode
function vectors.equal(t, a, b)
  local x, y = tables.items(t, a), tables.items(t, b)
  local equal = ir.constant(#x == #y)
  for i = 1, math.min(#x, #y) do equal = ir.both(equal, numbers.compare(t, "==", x[i], y[i])) end
  return equal
end

---@param t offload.Translation
---@param name string
---@param a? offload.Value
---@param b? offload.Value
---@return offload.Value[]
---@return offload.Value[]
local function both_vectors(t, name, a, b)
  if not (a and b and tables.is_vector(a) and tables.is_vector(b)) then refusal.raise(vec.OPERANDS, name) end
  return components(t, assert(a), (assert(b)))
end

---@type table<string, fun(t: offload.Translation, a: offload.Value, b?: offload.Value): offload.Value>
local METHODS = {}

function METHODS.dot(t, a, b)
  local x, y = both_vectors(t, "dot", a, b)
  local sum = numbers.binary(t, "*", x[1], y[1])
  for i = 2, #x do sum = numbers.binary(t, "+", sum, numbers.binary(t, "*", x[i], y[i])) end
  return sum
end

function METHODS.cross(t, a, b)
  local x, y = both_vectors(t, "cross", a, b)
  if #x ~= 3 then refusal.raise(vec.CROSS) end
  local function minor(i, j)
    return numbers.binary(t, "-", numbers.binary(t, "*", x[i], y[j]), numbers.binary(t, "*", x[j], y[i]))
  end
  return vectors.new(t, { minor(2, 3), minor(3, 1), minor(1, 2) })
end

function METHODS.length(t, a) return ir.c(t, "real", "sqrt($1)", METHODS.dot(t, a, a) --[[@as offload.IrNode]]) end

function METHODS.normalize(t, a) return vectors.binary(t, "/", a, METHODS.length(t, a)) end

---@type table<string, offload.Value>
vectors.methods = {}
for name, method in pairs(METHODS) do
  vectors.methods[name] = { kind = "builtin", name = name, translate = method }
end

return vectors
