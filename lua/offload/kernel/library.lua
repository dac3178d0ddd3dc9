--- The functions that a kernel may call, though they are not written in Lua or mean more in a kernel.
--- Each is known by its identity, whatever name it goes by.
local core = require "offload.core"
local arrays = require "offload.kernel.arrays"
local inputs = require "offload.kernel.inputs"
local ir = require "offload.kernel.ir"
local numbers = require "offload.kernel.numbers"
local operators = require "offload.compute.expressions.operators"
local plain = require "offload.kernel.plain"
local refusal = require "offload.kernel.refusal"
local tables = require "offload.kernel.tables"
local types = require "offload.compute.types"
local values = require "offload.kernel.values"
local vectors = require "offload.kernel.vectors"

local api, NIL = core.api --[[@as table]], values.NIL

local library = {}

---@type table<function, offload.Value>
library.builtins = {}

--- Arguments that are missing come as the value nil.
---@alias offload.Translate fun(t: offload.Translation, ...: offload.Value): ...: offload.Value

---@param owner? table
---@param name string
---@param translate offload.Translate
---@param takes_any? boolean whether it gets just the arguments that were given
local function define(owner, name, translate, takes_any)
  local fn = owner and owner[name]
  if fn then library.builtins[fn] = { kind = "builtin", name = name, translate = translate, takes_any = takes_any } end
end

---@param t offload.Translation
---@param builtin offload.Value
---@param arguments offload.Value[]
---@return offload.Value[]? results nil if it never returns
function library.call(t, builtin, arguments)
  if not builtin.translate then refusal.raise "ipairs can be used only in a 'for' loop" end
  for i = #arguments + 1, builtin.takes_any and 0 or 4 do arguments[i] = NIL end
  t.calling = builtin.name
  local results = { builtin.translate(t, table.unpack(arguments)) }
  return t.state and results
end

---@param t offload.Translation
---@param value offload.Value
---@return offload.IrNode
local function number(t, value) return numbers.number(t, value, ("call '%s' with"):format(t.calling)) end

---@param t offload.Translation
---@param value offload.Value
---@return offload.IrNode
local function float(t, value) return ir.to_float(number(t, value)) end

---@param t offload.Translation
---@param value offload.Value
---@return offload.IrNode
local function integer(t, value) return (numbers.integer(t, number(t, value))) end

-- ---- Lua's own ----

local standard = plain.standard

---@param t offload.Translation
---@param condition offload.IrNode
---@param message offload.Value
---@param default string
local function require_that(t, condition, message, default)
  if message.kind == "text" then refusal.raise "the message of an error cannot be chosen at run time" end
  if message ~= NIL and message.kind ~= "string" then refusal.raise "the message of an error must be a string" end
  values.check(t, { condition, message = message.value or default, purpose = "assertion" })
  -- The others of a group would wait for ever at their next barrier, so there it goes on.
  if condition.value == false and not t.decisions.cooperative then t.state = nil end
end

define(standard, "error", function(t, message) require_that(t, ir.FALSE, message, "error was called") end)

define(standard, "assert", function(t, value, message, ...)
  require_that(t, values.truth(value or NIL), message or NIL, "assertion failed!")
  if message then return value, message, ... end
  return value
end, true)

define(standard, "print", function(t, ...)
  local statement = { op = "print", pieces = {} }
  local function add(value)
    if value.op then
      statement[#statement + 1] = value
      return { kind = value.kind, operand = #statement }
    end
    if value.kind == "string" or value.kind == "nil" then return value.value or "nil" end
    if value.kind == "text" then return { kind = "text", operand = add(value[1]).operand, strings = t.strings } end
    if value.kind == "optional" then return { kind = "optional", tag = add(value[1]), inner = add(value[2] or NIL) } end
    if not tables.is_vector(value) then refusal.raise "print takes numbers, booleans, strings, vectors and nil" end
    local list = { kind = "list", "vec(" }
    for _, item in ipairs(tables.items(t, value)) do table.move({ add(item), ", " }, 1, 2, #list + 1, list) end
    list[#list] = ")"
    return list
  end
  for _, value in ipairs { ... } do table.move({ add(value), "\t" }, 1, 2, #statement.pieces + 1, statement.pieces) end
  statement.pieces[math.max(#statement.pieces, 1)] = "\n"
  ir.add(t, statement)
end, true)

--- Applications and test runners put their own in place of these globals, to the same end.
---@type table<string, offload.Value>
library.replaced = { assert = library.builtins[standard.assert], print = library.builtins[standard.print] }

define(standard, "type", function(_, value)
  if value.kind == "optional" then
    refusal.raise "the type of this value is known only at run time; test it with 'if'"
  end
  return values.of(values.type(value))
end)

define(standard, "tonumber", function(t, value, base)
  if base ~= NIL or values.type(value) == "string" then refusal.raise "strings can only be compared and printed" end
  return number(t, value)
end)

define(standard, "byte", function(t, text, position, last)
  if text.kind ~= "string" or last ~= NIL then refusal.raise "'byte' takes a known string, and one position" end
  local list = {}
  for i = 1, #text.value do list[i] = ir.constant(text.value:byte(i)) end
  position = position == NIL and ir.ONE or integer(t, position)
  if position.op == "constant" then return values.of(text.value:byte(position.value)) end
  if not list[1] then return NIL end
  return tables.get(t, values.allocate(t, { kind = "table" }, list), position)
end)

define(standard, "select", function(t, position, ...)
  if position and position.value == "#" then return ir.constant(select("#", ...)) end
  local first = t.fix(integer(t, position or NIL), "the first argument of select")
  if first == 0 or first < -select("#", ...) then refusal.raise "bad argument #1 to 'select' (index out of range)" end
  return select(first, ...)
end, true)

define(standard, "ipairs", function(_, list) return { kind = "builtin", name = "ipairs", iterates = true }, list end)

define(standard, "unpack", function(t, list, first, last)
  local items = tables.items(t, list)
  first = first == NIL and 1 or t.fix(integer(t, first), "the first position for unpack")
  last = last == NIL and #items or t.fix(integer(t, last), "the last position for unpack")
  if first < 1 or last > #items then refusal.raise "unpack would go past the end of its list" end
  return table.unpack(items, first, last)
end)

define(standard, "insert", function(t, list, ...)
  if select("#", ...) ~= 1 then refusal.raise "'insert' can only add to the end of a list" end
  if values.type(values.present(t, list, "index")) ~= "table" then values.misuse(t, "insert into", list) end
  tables.set(t, list, numbers.binary(t, "+", tables.count(t, list), ir.ONE), ...)
end, true)

for name, reason in pairs {
  remove = "a table cannot shrink",
  pairs = "the only iterator is ipairs", next = "the only iterator is ipairs",
  tostring = "strings cannot be built", format = "strings cannot be built", concat = "strings cannot be built",
  setmetatable = "a table that a kernel makes cannot have a metatable", pcall = "errors cannot be caught",
  random = "work-items cannot share its state; use offload.math.uniform(seed, n)",
} do
  define(standard, name, function() refusal.raise("'%s' cannot be called: %s", name, reason) end)
end

-- ---- Numbers ----

---@param owner table
---@param name string
---@param template string
local function define_float(owner, name, template)
  define(owner, name, function(t, a, b)
    return ir.c(t, "real", template, float(t, a), template:find("$2", 1, true) and float(t, b) or nil)
  end)
end

for name in ("sqrt exp sin cos tan asin acos sinh cosh tanh"):gmatch "%w+" do
  define_float(standard, name, name .. "($1)")
end
define_float(standard, "log10", "lua_log($1, 10)")
define_float(standard, "deg", "$1 * (180 / $PI)")
define_float(standard, "rad", "$1 * ($PI / 180)")
define(standard, "pow", function(t, a, b) return numbers.binary(t, "^", a, b) end)

local function atan(t, y, x)
  return x == NIL and ir.c(t, "real", "atan($1)", float(t, y))
    or ir.c(t, "real", "atan2($1, $2)", float(t, y), float(t, x))
end
define(standard, "atan", atan)
define(standard, "atan2", atan)

define(standard, "log", function(t, x, base)
  if base == NIL then return ir.c(t, "real", "log($1)", float(t, x)) end
  return ir.c(t, "real", "lua_log($1, $2)", float(t, x), float(t, base))
end)

define(standard, "ldexp", function(t, x, exponent)
  return ir.c(t, "real", "ldexp($1, (int)$2)", float(t, x), integer(t, exponent))
end)

--- Rounds a float, and leaves an integer as it is.
---@param name string
---@param to_integer? boolean
---@return offload.Translate
local function rounding(name, to_integer)
  return function(t, value)
    local x = number(t, value)
    if x.kind == "integer" then return x end
    if x.op == "constant" and to_integer and math[name] then return ir.constant(math[name](x.value)) end
    local rounded = ir.c(t, "real", name .. "($1)", x)
    return to_integer and numbers.whole(t, rounded) or rounded
  end
end
define(standard, "floor", rounding("floor", true))
define(standard, "ceil", rounding("ceil", true))

define(standard, "modf", function(t, value)
  local x, whole = float(t, value), rounding("trunc", true)(t, value)
  return whole, ir.c(t, "real", "$1 == $2 ? 0 : $1 - $2", x, float(t, whole))
end)

define(standard, "fmod", function(t, a, b)
  local x, y = number(t, a), number(t, b)
  if x.kind == "real" or y.kind == "real" then return ir.c(t, "real", "fmod($1, $2)", float(t, x), float(t, y)) end
  numbers.check_not_zero(t, y, "bad argument #2 to 'fmod' (zero)")
  return ir.c(t, "integer", "$2 == 0 || $2 == -1 ? 0 : $1 % $2", x, y)
end)

local function abs(t, value)
  local x = number(t, value)
  if x.op == "constant" then return ir.constant(math.abs(x.value)) end
  return x.kind == "real" and ir.c(t, "real", "fabs($1)", x) or ir.add(t, { kind = "integer", op = "abs", x })
end
define(standard, "abs", abs)

---@param t offload.Translation
---@param name "min"|"max"
---@param a offload.Value
---@param b offload.Value
---@param template string for floats
---@return offload.IrNode
local function extreme(t, name, a, b, template)
  local x, y = number(t, a), number(t, b)
  if x.kind == "real" or y.kind == "real" then return ir.c(t, "real", template, float(t, x), float(t, y)) end
  if x.op == "constant" and y.op == "constant" then return ir.constant(math[name](x.value, y.value)) end
  return ir.add(t, { kind = "integer", op = name, x, y })
end

for name, template in pairs { min = "$2 < $1 ? $2 : $1", max = "$1 < $2 ? $2 : $1" } do
  define(standard, name, function(t, first, ...)
    local best = number(t, first or NIL)
    for _, value in ipairs { ... } do best = extreme(t, name, best, value, template) end
    return best
  end, true)
end

define(standard, "ult", function(t, a, b)
  return ir.c(t, "boolean", "(ulong)$1 < (ulong)$2", integer(t, a), integer(t, b))
end)

define(standard, "tointeger", function(t, value)
  local x, TAGS = number(t, value), values.TAGS
  if x.kind == "integer" then return x end
  local tag = numbers.select(t, numbers.is_integer(t, x), ir.constant(TAGS.other), ir.constant(TAGS["nil"]))
  return { kind = "optional", tag, ir.add(t, { kind = "integer", op = "convert", x }) }
end)

define(standard, "math_type", function(t, value)
  local kind = values.present(t, value, "call 'type' with").kind
  return values.of(kind == "real" and "float" or kind == "integer" and kind or nil)
end)

-- ---- offload.math ----

local OF_COMPLEX = { complex = true, real = true, imag = true, conj = true, angle = true }

for _, name in ipairs(operators.functions) do
  local operator = operators.all[name]
  local template = operator.kinds.f
  if OF_COMPLEX[name] then
    define(api.math, name, function() refusal.raise "a kernel in Lua has no complex numbers" end)
  elseif operator.test then
    define(api.math, name, function(t, x, y)
      return ir.c(t, "boolean", template, float(t, x), operator.arity > 1 and float(t, y) or nil)
    end)
  elseif operator.bound then
    define(api.math, name, function(t, a, b) return extreme(t, name, a, b, template) end)
  elseif operator.kinds.i == "$1" then
    define(api.math, name, rounding(template:match "%a+"))
  elseif template and operator.lifts == "float" then
    define_float(api.math, name, template)
  end
end
define(api.math, "abs", abs)
define(api.math, "positive", function(t, x) return number(t, x) end)

define(api.math, "square", function(t, value)
  local x = number(t, value)
  return ir.c(t, x.kind, x.kind == "real" and "$1 * $1" or "(long)((ulong)$1 * (ulong)$1)", x)
end)

---@param t offload.Translation
---@param name "min"|"max"
---@param value offload.Value
---@param limit offload.Value
---@return offload.IrNode
local function bound(t, name, value, limit) return extreme(t, name, value, limit, operators.all[name].kinds.f) end

define(api.math, "clamp", function(t, x, low, high) return bound(t, "min", bound(t, "max", x, low), high) end)

define(api.math, "clip", function(t, x, low, high)
  x = low == NIL and x or bound(t, "max", x, low)
  return high == NIL and x or bound(t, "min", x, high)
end)

define(api.math, "sign", function(t, value)
  local x = number(t, value)
  return ir.c(t, x.kind, x.kind == "real" and operators.all.sign.kinds.f or "($1 > 0) - ($1 < 0)", x)
end)

for _, name in ipairs { "uniform", "normal" } do
  define(api.math, name, function(t, seed, position)
    return ir.c(t, "real", ("lua_%s($1, $2)"):format(name), integer(t, seed), integer(t, position))
  end)
end

define(api, "vec", function(t, ...)
  return vectors.new(t, select("#", ...) == 1 and not (...).op and tables.items(t, ...) or { ... })
end, true)

-- ---- Atomics ----

local ATOMIC_TYPES = { i32 = true, u32 = true, i64 = true, u64 = true, f32 = true, f64 = true, real = true }

for name in pairs(api.atomic) do
  define(api.atomic, name, function(t, array, index, first, second)
    array = values.present(t, array, "change")
    if array.kind ~= "array" or array[1].space == "private" or arrays.rank(array) ~= 1 then
      refusal.raise("atomic.%s takes an array of one dimension, or a row, then an index", name)
    end
    local place, dtype = arrays.step(t, array, index, "wrote"), array[1].dtype
    if not ATOMIC_TYPES[dtype] then refusal.raise("atomics need elements of 32 or 64 bits, not %s", dtype) end
    local node = { kind = arrays.element_kind(dtype), op = "atomic", action = name, effect = true, table.unpack(place) }
    for _, value in ipairs { first, name == "compare_exchange" and second or nil } do
      place[3] = node[3]
      node[#node + 1], node[3] = arrays.convert(t, place, value, name == "add")
    end
    return ir.add(t, node)
  end)
end

-- ---- Work-items and their groups ----

local QUERIES = { index = "get_global_id", lane = "get_local_id", group = "get_group_id" }

--- A work-item's place along an axis of the range, counted from 1.
---@param t offload.Translation
---@param what "index"|"lane"|"group" in the range, in its group, or that of its group
---@param axis integer
---@param name? string
---@return offload.IrNode
function library.position(t, what, axis, name)
  local key, rank = what .. axis, #t.call.sizes
  if t.positions[key] then return t.positions[key] end
  local function range(along) return inputs.measure(t, "range", 0, along, "range") end
  local node, coordinates = { kind = "integer", op = "position", name = name or what, extent = range(axis) },
    t.call.coordinates
  if what ~= "index" then
    local size = inputs.measure(t, "group", 0, axis, "group size")
    node.extent = what == "lane" and size or ir.free { kind = "integer", op = "//", node.extent, size }
  end
  -- The last coordinate stands for all the axes that are left.
  local last = coordinates and #coordinates or 3
  local dimension = math.min(rank - axis + 1, last)
  node.template = coordinates and coordinates[dimension] or ("%s(%d)"):format(QUERIES[what], dimension - 1)
  for inner = rank - last + 1, axis + 1, -1 do
    node[#node + 1], node.template = range(inner), ("%s / $%d"):format(node.template, #node + 1)
  end
  if dimension == last and axis > 1 then
    node[#node + 1], node.template = range(axis), ("%s %% $%d"):format(node.template, #node + 1)
  end
  t.positions[key] = ir.free(node)
  return node
end

---@param t offload.Translation
local function require_groups(t)
  if t.call.coordinates or t.call.elementwise or #t.call.sizes > 3 then
    refusal.raise "only dev:each and dev:kernel have work-groups, and only in a range of up to 3 dimensions"
  end
end

for name, what in pairs { index = "lane", id = "group", size = false } do
  define(api.group, name, function(t, given)
    require_groups(t)
    local axis = given == NIL and 1 or t.fix(integer(t, given), "an axis")
    if not t.call.sizes[axis] then refusal.raise("the range has no axis %d", axis) end
    return what and library.position(t, what, axis) or inputs.measure(t, "group", 0, axis, "group size")
  end)
end

define(api, "fixed", function(t, value)
  local known = t.fix(integer(t, value), "the argument of offload.fixed")
  return ir.free { kind = "integer", op = "constant", value = known, unrolls = true }
end)

define(api.group, "barrier", function(t)
  require_groups(t)
  t.cooperate()
  ir.add(t, { op = "barrier", neutral = {} })
end)

--- A call that all of a group or sub-group make together.
---@param t offload.Translation
---@param template string `%s` stands for the value
---@param neutral { integer: integer, real: number } the value of a work-item that takes no part
---@param value offload.Value
---@param index? offload.IrNode of a shuffle
---@return offload.IrNode
local function collective(t, template, neutral, value, index)
  require_groups(t)
  t.cooperate()
  local x = number(t, value)
  local node = ir.c(t, x.kind, template:format(x.kind == "real" and "($R)$1" or "(long)$1"), x, index)
  node.effect, node.neutral = true, { ir.constant(neutral[x.kind] or neutral.real), index and ir.ONE }
  return node
end

local NEUTRAL = {
  add = { integer = 0, real = -0.0 },
  min = { integer = math.maxinteger, real = math.huge },
  max = { integer = math.mininteger, real = -math.huge },
}

for name, action in pairs { sum = "add", min = "min", max = "max" } do
  for owner, prefix in pairs { [api.group] = "work_group_reduce_", [api.subgroup] = "sub_group_reduce_" } do
    define(owner, name, function(t, value) return collective(t, prefix .. action .. "(%s)", NEUTRAL[action], value) end)
  end
end

---@param t offload.Translation
---@param template string
---@return offload.IrNode
local function ask_subgroup(t, template)
  require_groups(t)
  return ir.c(t, "integer", template)
end

define(api.subgroup, "index", function(t) return ask_subgroup(t, "(long)get_sub_group_local_id() + 1") end)
define(api.subgroup, "size", function(t) return ask_subgroup(t, "(long)get_sub_group_size()") end)

define(api.subgroup, "shuffle", function(t, value, given)
  local index, size = integer(t, given), ask_subgroup(t, "(long)get_sub_group_size()")
  values.check(t, { index, ir.ONE, size, message = "index $1 is outside a sub-group of $2" })
  return collective(t, "sub_group_shuffle(%s, (uint)$2 - 1)", NEUTRAL.add, value, index)
end)

define(api.group, "array", function(t, shape, dtype)
  require_groups(t)
  if dtype ~= NIL and (not types.all[dtype.value] or types.all[dtype.value].part) then
    refusal.raise "a group's array takes a shape, and a dtype such as 'i32'"
  end
  local sizes, bytes = {}, dtype == NIL and 4.0 or types.all[dtype.value].size + 0.0
  for i, size in ipairs(shape.op and { shape } or tables.items(t, shape)) do
    sizes[i] = t.fix(integer(t, size), "the size of a group's array")
    if sizes[i] < 1 then refusal.raise("the size of a group's array must be 1 or more, got %d", sizes[i]) end
    bytes = bytes * sizes[i]
  end
  local most = t.call.device:info().local_memory
  if bytes > most then refusal.raise("a group's array of %.0f bytes is above the device's limit of %d", bytes, most) end
  return arrays.allocate(t, "local", dtype.value or "real", sizes)
end)

return library
