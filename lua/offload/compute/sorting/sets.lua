--- The distinct elements of an array, in ascending order. As the Array API standard has it, no NaN equals another.
local core = require "offload.core"
local reductions = require "offload.compute.reductions.reductions"
local selection = require "offload.compute.reductions.selection"

local sets = {}

--- The positions that sort a 1-D array. Complex numbers go by their real parts, and then by their imaginary ones.
---@param flat offload.Array
---@return offload.Array
local function order_of(flat)
  if not flat.dtype:find "^c" then return flat:argsort() end
  local first <close> = core.api.math.imag(flat):argsort()
  return first[core.api.math.real(flat)[first]:argsort()]:eval()
end

--- Sorts the elements, and marks each that differs from the one before it.
---@param value any
---@param action string
---@return offload.Array values the distinct ones
---@return offload.Array firsts the marks
---@return offload.Array flat the elements as they were given
local function find(value, action)
  selection.refuse_capture(action)
  local flat = reductions.contiguous(value, action)
  local sorted <close>, size = flat.dtype:find "^c" and flat[order_of(flat)]:eval() or flat:sorted(), flat.size
  local firsts = flat.device:full(size, true)
  if size > 1 then firsts:slice(2, size):assign(sorted:slice(2, size):ne(sorted:slice(1, size - 1))) end
  return sorted:select(firsts), firsts, flat
end

---@param firsts offload.Array
---@return offload.Array counts the distance from each mark to the next
local function count(firsts)
  local starts <close> = firsts:nonzero()
  local size = starts.size
  local counts = (firsts.size + 1 - starts):eval()
  if size > 1 then counts:slice(1, size - 1):assign(starts:slice(2, size) - starts:slice(1, size - 1)) end
  return counts
end

---@param firsts offload.Array
---@param order offload.Array
---@param shape integer[]
---@return offload.Array inverse the position of each element among the distinct ones
local function invert(firsts, order, shape)
  local ranks <close> = firsts:cumsum()
  return firsts.device:zeros(firsts.size, "i64"):scatter_add(order, ranks):reshape(shape)
end

---@param value any
---@return offload.Array values
function sets.unique_values(value) return (find(value, "unique_values")) end

---@param value any
---@return offload.Array values
---@return offload.Array counts
function sets.unique_counts(value)
  local values, firsts = find(value, "unique_counts")
  return values, count(firsts)
end

---@param value any
---@return offload.Array values
---@return offload.Array inverse
function sets.unique_inverse(value)
  local values, firsts, flat = find(value, "unique_inverse")
  local order <close> = order_of(flat)
  return values, invert(firsts, order, value.shape)
end

---@param value any
---@return offload.Array values
---@return offload.Array indices
---@return offload.Array inverse
---@return offload.Array counts
function sets.unique_all(value)
  local values, firsts, flat = find(value, "unique_all")
  local order <close> = order_of(flat)
  return values, order:select(firsts), invert(firsts, order, value.shape), count(firsts)
end

return sets
