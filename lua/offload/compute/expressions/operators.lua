--- Every elementwise operation: the types it works in, and its source.
---
--- In source, `$1` to `$3` are the operands, `$T` is the type they were converted to, `$U` the
--- unsigned type that wraps for it, and `$W` its width. `kinds` gives the source for booleans
--- (b), signed (i) and unsigned (u) integers, floats (f), and complex numbers (c), whose sources are in
--- complex/functions.lua. A kind that is absent is refused.
local core = require "offload.core"
local complex = require "offload.compute.complex.functions"

---@class offload.Operator
---@field name string
---@field word? string for it in a kernel's name
---@field arity integer
---@field kinds table<string, string>
---@field of_halves? string the source for f16, where rounding that for floats would not do
---@field lifts? "float"|"quotient"|"integer" what becomes of types that have no source
---@field widens? boolean it works in the widest type of its operands' kind
---@field test? boolean the result is a mask
---@field selects? boolean its first operand is a mask
---@field symbol? string of a comparison
---@field with_tie? offload.Operator the same comparison, whose third operand is its result for equal ones
---@field differs? boolean for arrays, its results or its errors are not always Lua's
---@field bound? integer 1 for max, whose other operand is a lower bound, and -1 for min
---@field combine? fun(terms: table, numbers: table, device: offload.Device): offload.Form, any[] in place of promotion
---@field captured? integer[] of offload.apply: the slots of the numbers that follow its arguments
---@field on_numbers fun(a: any, b: any, c: any): number what it gives for numbers alone; a test gives 1 or 0

---@type table<string, offload.Operator>
local operators = {}

local WORDS = {
  ["+"] = "add", ["-"] = "sub", ["*"] = "mul", ["/"] = "div", ["//"] = "idiv", ["%"] = "mod", ["^"] = "pow",
  ["&"] = "and", ["|"] = "or", ["~"] = "xor", ["<<"] = "shl", [">>"] = "shr", negation = "neg", complement = "not",
}

---@param name string
---@param arity integer
---@param sources table<string, string> by a string of kinds
---@param traits? table
local function define(name, arity, sources, traits)
  local operator = traits or {}
  operator.name, operator.arity, operator.kinds = name, arity, {}
  operator.word = WORDS[name] or name:match "[%w_]+"
  for kinds, source in pairs(sources) do
    for kind in kinds:gmatch "." do operator.kinds[kind] = source end
  end
  operator.kinds.c = complex.sources[name]
  operators[name] = operator
end

define("+", 2, { b = "$1 | $2", iu = "($U)$1 + ($U)$2", f = "$1 + $2" })
define("-", 2, { iu = "($U)$1 - ($U)$2", f = "$1 - $2" })
define("*", 2, { b = "$1 & $2", iu = "($U)$1 * ($U)$2", f = "$1 * $2" })
define("product", 2, { iu = "($U)$1 * ($U)$2", f = "$1 * $2" }, { widens = true })
define("/", 2, { f = "$1 / $2" }, { lifts = "quotient" })
define("negation", 1, { iu = "-($U)$1", f = "-$1" })

-- An integer divided by 0 gives 0, and the least one divided by -1 wraps.
define("//", 2, {
  i = "$2 == 0 ? 0 : $2 == -1 ? -($U)$1 : ($U)($1 / $2 - ($1 % $2 != 0 && ($1 < 0) != ($2 < 0)))",
  u = "$2 == 0 ? 0 : $1 / $2",
  f = "floor_quotient_$T($1, $2)",
}, { lifts = "integer" })
define("%", 2, {
  i = "$2 == 0 || $2 == -1 ? 0 : $1 % $2 + ($1 % $2 != 0 && ($1 < 0) != ($2 < 0) ? $2 : 0)",
  u = "$2 == 0 ? 0 : $1 % $2",
  f = "floor_remainder_$T($1, $2)",
}, { lifts = "integer" })
define("^", 2, {
  i = "$2 >= 0 ? power_$U($1, $2) : $1 == 1 || $1 == -1 ? power_$U($1, $2 & 1) : 0",
  u = "power_$U($1, $2)",
  f = "$2 == 2 ? $1 * $1 : pow($1, $2)",
}, { lifts = "integer" })

define("&", 2, { biu = "$1 & $2" })
define("|", 2, { biu = "$1 | $2" })
define("~", 2, { biu = "$1 ^ $2" })
define("complement", 1, { b = "!$1", iu = "~$1" })
define("<<", 2, { iu = "(ulong)$2 < $W ? ($U)$1 << $2 : 0" }, { lifts = "integer" })
define(">>", 2, {
  i = "$1 >> ((ulong)$2 < $W ? $2 : $W - 1)",
  u = "$2 < $W ? $1 >> $2 : 0",
}, { lifts = "integer" })

for name in ("// % & | ~ complement << >>"):gmatch "%S+" do operators[name].differs = true end

for name, symbol in pairs { eq = "==", ne = "!=", lt = "<", le = "<=", gt = ">", ge = ">=" } do
  local source = "$1 " .. symbol .. " $2"
  define(name .. " with tie", 3, { biuf = "$1 == $2 ? $3 != 0 : " .. source }, { test = true })
  define(name, 2, { biuf = source }, { test = true, symbol = symbol, with_tie = operators[name .. " with tie"] })
end

define("where", 3, { biuf = "$1 ? $2 : $3" }, { selects = true })

-- The rest are offload.math.
local functions = {}

---@param name string
---@param arity integer
---@param sources table<string, string>
---@param traits? table
local function define_function(name, arity, sources, traits)
  define(name, arity, sources, traits)
  functions[#functions + 1] = name
end

for name in ([[sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
  asinh acosh atanh erf]]):gmatch "%w+" do
  define_function(name, 1, { f = name .. "($1)" }, { lifts = "float" })
end
for _, name in ipairs { "atan2", "hypot", "copysign", "nextafter" } do
  define_function(name, 2, { f = name .. "($1, $2)" }, { lifts = "float" })
end
operators.nextafter.of_halves = "next_half($1, $2)"
define_function("logaddexp", 2, { f = "($1 > $2 ? $1 : $2) + log1p(exp($1 == $2 ? 0 : -fabs($1 - $2)))" },
  { lifts = "float" })
define_function("reciprocal", 1, { f = "1 / $1" }, { lifts = "float" })
define_function("square", 1, { iu = "($U)$1 * ($U)$1", f = "$1 * $1" }, { lifts = "integer" })
define_function("positive", 1, { iuf = "+$1" })
define_function("signbit", 1, { bu = "0", i = "$1 < 0", f = "signbit($1) != 0" }, { test = true })
define_function("logical_not", 1, { biuf = "$1 == 0" }, { test = true })
for name, symbol in pairs { logical_and = "&", logical_or = "|", logical_xor = "^" } do
  define_function(name, 2, { biuf = "($1 != 0) " .. symbol .. " ($2 != 0)" }, { test = true })
end
for name, builtin in pairs { floor = "floor", ceil = "ceil", trunc = "trunc", round = "rint" } do
  define_function(name, 1, { biu = "$1", f = builtin .. "($1)" })
end
define_function("complex", 2, { f = "($C)($1, $2)" }, { lifts = "float" })
define_function("real", 1, { biuf = "$1" })
define_function("imag", 1, { biuf = "0" })
define_function("conj", 1, { biuf = "$1" })
define_function("angle", 1, { f = "atan2(($T)0, $1)" }, { lifts = "float" })
define_function("abs", 1, { bu = "$1", i = "$1 < 0 ? -($U)$1 : ($U)$1", f = "fabs($1)" })
define_function("sign", 1, { iu = "($1 > 0) - ($1 < 0)", f = "$1 > 0 ? 1 : $1 < 0 ? -1 : $1 == 0 ? 0 : $1" })
define_function("min", 2, { biu = "$1 < $2 ? $1 : $2", f = "$1 < $2 || $1 != $1 ? $1 : $2" }, { bound = -1 })
define_function("max", 2, { biu = "$1 > $2 ? $1 : $2", f = "$1 > $2 || $1 != $1 ? $1 : $2" }, { bound = 1 })
define_function("isnan", 1, { biu = "0", f = "$1 != $1" }, { test = true })
define_function("isinf", 1, { biu = "0", f = "isinf($1) != 0" }, { test = true })
define_function("isfinite", 1, { biu = "1", f = "isfinite($1) != 0" }, { test = true })

--- Among numbers alone the operators are Lua's, and functions that are not here are the C library's.
local ON_NUMBERS = {
  ["+"] = function(a, b) return a + b end, ["-"] = function(a, b) return a - b end,
  ["*"] = function(a, b) return a * b end, ["/"] = function(a, b) return a / b end,
  ["//"] = function(a, b) return a // b end, ["%"] = function(a, b) return a % b end,
  ["^"] = function(a, b) return a ^ b end, negation = function(a) return -a end,
  ["&"] = function(a, b) return a & b end, ["|"] = function(a, b) return a | b end,
  ["~"] = function(a, b) return a ~ b end, complement = function(a) return ~a end,
  ["<<"] = function(a, b) return a << b end, [">>"] = function(a, b) return a >> b end,
  eq = function(a, b) return a == b and 1 or 0 end, ne = function(a, b) return a ~= b and 1 or 0 end,
  lt = function(a, b) return a < b and 1 or 0 end, le = function(a, b) return a <= b and 1 or 0 end,
  gt = function(a, b) return a > b and 1 or 0 end, ge = function(a, b) return a >= b and 1 or 0 end,
  where = function(mask, a, b) return mask ~= 0 and a or b end,
  min = function(a, b) return (a < b or a ~= a) and a or b end,
  max = function(a, b) return (a > b or a ~= a) and a or b end,
  abs = math.abs, rsqrt = function(a) return 1 / math.sqrt(a) end,
  sign = function(a)
    local one = math.type(a) == "float" and 1.0 or 1
    return a > 0 and one or a < 0 and -one or a - a
  end,
  isnan = function(a) return a ~= a and 1 or 0 end, isinf = function(a) return math.abs(a) == math.huge and 1 or 0 end,
  isfinite = function(a) return a - a == 0 and 1 or 0 end,
  signbit = function(a) return core.libm("copysign", 1, a) < 0 and 1 or 0 end,
  square = function(a) return a * a end, reciprocal = function(a) return 1 / a end, positive = function(a) return a end,
  logaddexp = function(a, b) return math.max(a, b) + core.libm("log1p", math.exp(a == b and 0 or -math.abs(a - b))) end,
  real = function(a) return a end, conj = function(a) return a end, imag = function() return 0 end,
  angle = function(a) return math.atan(0, a) end,
  logical_not = function(a) return a == 0 and 1 or 0 end,
  logical_and = function(a, b) return a ~= 0 and b ~= 0 and 1 or 0 end,
  logical_or = function(a, b) return (a ~= 0 or b ~= 0) and 1 or 0 end,
  logical_xor = function(a, b) return (a ~= 0) ~= (b ~= 0) and 1 or 0 end,
}

for name, operator in pairs(operators) do
  local keeps_integers = operator.kinds.i == "$1"
  operator.on_numbers = ON_NUMBERS[name] or function(a, b)
    return keeps_integers and math.type(a) == "integer" and a or core.libm(name, a, b)
  end
end

--- Functions that the sources call, by the start of their names. `$T` is the rest of the name.
local helpers = {
  floor_remainder_ = [[
static inline $T floor_remainder_$T($T a, $T b) {
  $T r = fmod(a, b);
  return r == 0 ? copysign(($T)0, b) : (r < 0) != (b < 0) ? r + b : r;
}
]],
  floor_quotient_ = [[
static inline $T floor_quotient_$T($T a, $T b) {
  if (b == 0) return a / b;
  $T r = fmod(a, b), q = (a - r) / b;
  if (r != 0 && (r < 0) != (b < 0)) q -= 1;
  return q == 0 ? copysign(($T)0, a / b) : floor(q) + (q - floor(q) > 0.5f ? 1 : 0);
}
]],
  next_ = [[
static inline float next_$T(float from, float to) {
  if (from == to || from != from || to != to) return from == to ? to : from + to;
  ushort bits;
  vstore_half(from, 0, (private half *)&bits);
  bits = from == 0 ? (to < 0 ? 0x8001 : 1) : bits + ((from < to) == (from > 0) ? 1 : -1);
  return vload_half(0, (private half *)&bits);
}
]],
  power_ = [[
static inline $T power_$T($T base, $T exponent) {
  $T result = 1;
  for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
  return result;
}
]],
}

return { all = operators, functions = functions, helpers = helpers }
