--- What each reduction computes: its total, how an element and another total are added to that, and its result.
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

local kinds = {}

---@class offload.ReductionKind
---@field type offload.Type of an array of results
---@field exact? offload.Type of a result before it is stored, where that is wider
---@field total? offload.Type where a total is one number
---@field definitions string what reducer.build asks for
---@field result string of `offload_sum`, `offload_count` and `offload_correction`, as a value of `exact`
---@field needs_elements? boolean
---@field positions? boolean its results are indices
---@field origin? boolean

local PLAIN = [[
typedef $total offload_total;
#define offload_start() (offload_total)($start)
static inline offload_total offload_combine(offload_total a, offload_total b) { return $combine; }
#define offload_add(sum, x, k, origin) offload_combine(sum, (offload_total)($lift))
]]

-- Only the inner choice waits for `a`, and it is one instruction. Once `a` is NaN, no number beats it.
local BETTER = "b != b ? b : b %s a ? b : a"

-- A NaN beats every number, and among equals the first wins. A total is given its elements in order.
-- If none of them beats the start, they are all equal to it, and the first is at 0.
local POSITION = [[
typedef struct { long at; $total value$padding; } offload_total;
static inline offload_total offload_pair($total x, long k) {
  offload_total made = { k, x };
  return made;
}
#define offload_start() offload_pair(($total)($start), 0)
static inline offload_total offload_take($total a, long at, $total b, long k) {
  return offload_pair($better, (!(a $beats= b) & (a == a)) ? k : at);
}
#define offload_add(sum, x, k, origin) offload_take(sum.value, sum.at, x, k)
static inline offload_total offload_combine(offload_total a, offload_total b) {
  bool a_nan = a.value != a.value, b_nan = b.value != b.value;
  bool tie = (a.value == b.value) | (a_nan & b_nan), first = tie ? a.at < b.at : a_nan | (a.value $beats b.value);
  return offload_pair(first ? a.value : b.value, first ? a.at : b.at);
}
]]

-- The sums of the distances from an origin, and of their squares.
local MOMENTS = [[
typedef struct { $W first, second; } offload_total;
static inline offload_total offload_pair($W first, $W second) {
  offload_total made = { first, second };
  return made;
}
#define offload_start() offload_pair(0, 0)
static inline offload_total offload_combine(offload_total a, offload_total b) {
  return offload_pair(a.first + b.first, a.second + b.second);
}
static inline offload_total offload_take(offload_total a, $W x) { return offload_combine(a, offload_pair(x, x * x)); }
#define offload_add(sum, x, k, origin) offload_take(sum, $distance)
// A work-item's results share the reciprocal. One correction makes the quotient exact where it can be.
static inline $W offload_divide($W a, $W count) {
  $W inverse = 1 / count, near = a * inverse;
  return isinf(a) ? a : fma(fma(-near, count, a), inverse, near);
}
static inline $W offload_variance(offload_total sum, $W count, $W correction) {
  $W squares = isinf(sum.second) && isfinite(sum.first) ? sum.second
    : sum.second - sum.first * offload_divide(sum.first, count);
  $W variance = offload_divide(squares < 0 ? 0 : squares, count - correction);
  return count > correction ? variance : NAN;
}
]]

--- Source for the value that every other one beats.
---@param of offload.Type
---@param beats "<"|">"
---@return string
local function worst(of, beats)
  if of.kind == "f" then return beats == "<" and "INFINITY" or "-INFINITY" end
  if of.kind == "i" then return ("0x%xul"):format(beats == "<" and of.greatest or of.least) end
  return beats == "<" and "~0ul" or "0"
end

--- Completes a kind whose total is one number.
---@param kind table
---@param start string
---@param combine string of `a` and `b`
---@param lift? string of `x`
---@return offload.ReductionKind
local function plain(kind, start, combine, lift)
  kind.definitions = programs.fill(PLAIN,
    { total = kind.total.value, start = start, combine = combine, lift = lift or "x" })
  kind.result = kind.result or types.convert("offload_sum", kind.total, kind.exact or kind.type)
  return kind
end

---@type table<string, fun(of: offload.Type, device: offload.Device): offload.ReductionKind>
local MAKERS = {}

for name, symbol in pairs { sum = "+", dot = "+", prod = "*" } do
  MAKERS[name] = function(of, device)
    local kind = { type = types.sum_of(of), exact = types.widest(of, device), total = types.accumulator(of, device) }
    if of.part then
      local product = "(offload_total)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x)"
      return plain(kind, symbol == "+" and "0" or "1, 0", symbol == "+" and "a + b" or product,
        types.convert("x", of, kind.total))
    end
    return plain(kind, symbol == "+" and "0" or "1", "a " .. symbol .. " b")
  end
end

function MAKERS.mean(of, device)
  if of.part then
    local total = types.widest(of, device)
    return plain({ type = of, exact = total, total = total, result = "offload_sum / (" .. total.part.value
      .. ")offload_count" },
      "0", "a + b", types.convert("x", of, total))
  end
  local exact = types.widest_float(device)
  -- Narrow integers add up exactly in 64 bits; the widest might wrap there.
  local total = of.size < 8 and types.widest(of, device) or exact
  return plain({
    type = of.kind == "f" and of or exact, exact = exact, total = total,
    result = types.convert("offload_sum", total, exact) .. " / offload_count",
  }, "0", "a + b")
end

function MAKERS.count_nonzero()
  return plain({ type = types.all.i64, total = types.all.i64 }, "0", "a + b", "x != 0")
end

for name, beats in pairs { min = "<", max = ">" } do
  MAKERS[name] = function(of)
    return plain({ type = of, total = of, needs_elements = true }, worst(of, beats), BETTER:format(beats))
  end
  MAKERS["arg" .. name] = function(of, device)
    -- Mesa 22 leaves out the padding at the end of a struct.
    local padding = device.backend == "opencl" and of.size < 8 and (", padding[8 / sizeof(%s) - 1]"):format(of.value)
    return {
      type = types.all.i64, result = "offload_sum.at + 1", needs_elements = true, positions = true,
      definitions = programs.fill(POSITION, {
        total = of.value, start = worst(of, beats), beats = beats, better = BETTER:format(beats),
        padding = padding or "",
      }),
    }
  end
end

for name, start in pairs { any = "0", all = "1" } do
  MAKERS[name] = function()
    return plain({ type = types.all.bool, total = types.all.bool }, start, start == "0" and "a | b" or "a & b",
      "x != 0")
  end
end

for name, finish in pairs { var = "", std = "sqrt" } do
  for prefix, distance in pairs { [""] = "($W)(x) - (origin)", centred_ = "x" } do
    MAKERS[prefix .. name] = function(of, device)
      local values = { W = types.widest_float(device).value }
      values.distance = programs.fill(distance, values)
      return {
        type = of, exact = types.widest_float(device), origin = prefix == "",
        definitions = programs.fill(MOMENTS, values),
        result = finish .. "(offload_variance(offload_sum, offload_count, offload_correction))",
      }
    end
  end
end

local known = { built = {} }

---@param device offload.Device
---@param name string
---@param of offload.Type
---@return offload.ReductionKind
local function make(device, name, of)
  local kind = MAKERS[name](name:find "m[ia][nx]$" and types.check_real(of, name) or of, device)
  if of.part then kind.definitions = kind.definitions:gsub("x != 0", types.convert("x", of, types.all.bool)) end
  return kind
end

---@param name string
---@param of offload.Type of the elements
---@param device offload.Device
---@return offload.ReductionKind
function kinds.find(name, of, device) return programs.cached(known, device, name .. of.name, make, name, of) end

return kinds
