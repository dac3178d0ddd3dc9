--- The least and the greatest value of an integer node, as far as its definition tells.
local types = require "offload.compute.types"

local intervals = {}

--- Bounds are floats, and are exact up to this. Past it an integer may be anything.
local EXACT, HUGE = 2.0 ^ 52, math.huge

--- What is taken as given.
---@class offload.Assumptions
---@field most_size number of an array or a range
---@field known table<offload.IrNode, integer> inputs, and their one value
---@field narrow table<offload.IrNode, true> proved to be within `most_size`, and positive if it is a divisor
---@field memo table<offload.IrNode, number[]>

---@param low number
---@param high number
---@return number
local function magnitude(low, high) return math.max(-low, high) end

--- Each takes the bounds of its operands, and gives nothing if the result may be anything.
---@type table<string, fun(a: number, b: number, c: number, d: number): number?, number?>
local RULES = {
  ["+"] = function(a, b, c, d) return a + c, b + d end,
  ["-"] = function(a, b, c, d) return a - d, b - c end,
  ["*"] = function(a, b, c, d)
    if magnitude(a, b) == HUGE or magnitude(c, d) == HUGE then return nil end
    return math.min(a * c, a * d, b * c, b * d), math.max(a * c, a * d, b * c, b * d)
  end,
  ["//"] = function(a, b, c, d)
    if c >= 1 and c == d then return a // c, b // c end
    return c >= 0 and math.min(a, 0) or -magnitude(a, b), c >= 0 and math.max(b, 0) or magnitude(a, b)
  end,
  ["%"] = function(_, _, c, d) return math.min(c + 1, 0), math.max(d - 1, 0) end,
  ["&"] = function(a, b, c, d) return 0, math.min(a >= 0 and b or HUGE, c >= 0 and d or HUGE) end,
  ["|"] = function(a, b, c, d) return 0, a >= 0 and c >= 0 and b + d or HUGE end,
  ["<<"] = function(a, b, c, d) return 0, a >= 0 and c >= 0 and d < 63 and b * 2 ^ d or HUGE end,
  [">>"] = function(a, b, c)
    return 0, c >= 0 and (a >= 0 and b < HUGE and b // 2 ^ math.min(c, 64) or 2 ^ (64 - c)) or HUGE
  end,
  min = function(a, b, c, d) return math.min(a, c), math.min(b, d) end,
  max = function(a, b, c, d) return math.max(a, c), math.max(b, d) end,
  abs = function(a, b) return 0, magnitude(a, b) end,
}
RULES["~"] = RULES["|"]

--- These cannot wrap, so one bound may stand without the other.
local KEEPS_HALF = { min = true, max = true, ["%"] = true }

---@param nodes offload.IrNode[]
---@param first integer
---@param given offload.Assumptions
---@return number
---@return number
local function hull(nodes, first, given)
  local low, high = HUGE, -HUGE
  for i = first, #nodes do
    local a, b = intervals.of(nodes[i].op and nodes[i] or nodes[i].value, given)
    low, high = math.min(low, a), math.max(high, b)
  end
  return low, high
end

---@param counter offload.IrNode
---@param given offload.Assumptions
---@return number
---@return number
local function of_counter(counter, given)
  local first_low, first_high = intervals.of(counter[1], given)
  local limit_low, limit_high = intervals.of(counter[2], given)
  local step_low, step_high = intervals.of(counter[3], given)
  local low = step_low > 0 and first_low or math.min(first_low, limit_low)
  local high = step_high < 0 and first_high or math.max(first_high, limit_high)
  local most = given.narrow[counter] and given.most_size or HUGE
  return math.max(low, -most), math.min(high, most)
end

---@param node offload.IrNode
---@param given offload.Assumptions
---@return number?
---@return number?
local function compute(node, given)
  local op, value = node.op, given.known[node] or node.value
  if value then return math.abs(value + 0.0) <= EXACT and value + 0.0 or nil, value + 0.0 end
  if op == "input" and node.source ~= "value" then
    return (node.source == "range" or node.source == "group") and 1 or 0,
      node.source == "group" and 1 << 16 or given.most_size
  end
  if op == "position" then return 1, select(2, intervals.of(node.extent, given)) end
  if op == "counter" then return of_counter(node, given) end
  if given.narrow[node] then return node.divides and 1 or -given.most_size, given.most_size end
  if op == "select" then return hull(node, 2, given) end
  if op == "pick" then return hull(node, 3, given) end
  if op == "variable" and not node.carried and not node.may_be_unset then return hull(node.cases, 1, given) end
  local of = (op == "load" or op == "atomic") and types.all[node[1].dtype]
  if of and of.size < 8 then return of.least + 0.0, of.greatest + 0.0 end
  if not RULES[op] then return nil end
  local a, b = intervals.of(node[1], given)
  local low, high = RULES[op](a, b, intervals.of(node[2] or node[1], given))
  if KEEPS_HALF[op] or low and low >= -EXACT and high <= EXACT then return low, high end
  return nil
end

---@param node offload.IrNode
---@param given offload.Assumptions
---@return number low or -math.huge
---@return number high or math.huge
function intervals.of(node, given)
  local found = given.memo[node]
  if not found then
    local low, high = compute(node, given)
    found = low and { low, high } or { -HUGE, HUGE }
    given.memo[node] = found
  end
  return found[1], found[2]
end

---@param node offload.IrNode
---@param given offload.Assumptions
---@param most number
---@return boolean
function intervals.within(node, given, most) return magnitude(intervals.of(node, given)) <= most end

return intervals
