--- Lua's operators on numbers and booleans, as nodes.
local ir = require "offload.kernel.ir"
local refusal = require "offload.kernel.refusal"
local values = require "offload.kernel.values"

local numbers = {}

local NO_INTEGER = "number has no integer representation"

--- A value as a number.
---@param t offload.Translation
---@param value offload.Value
---@param action string
---@return offload.IrNode
function numbers.number(t, value, action)
  local inner = values.present(t, value, action)
  if inner.kind ~= "integer" and inner.kind ~= "real" then values.misuse(t, action, inner) end
  return inner --[[@as offload.IrNode]]
end

--- A float that has no fraction, as an integer. It must fit in one only if it is used as one.
---@param t offload.Translation
---@param real offload.IrNode
---@return offload.IrNode
function numbers.whole(t, real)
  local fits = ir.c(t, "boolean", "$1 >= -0x1p63f && $1 < 0x1p63f", real)
  fits.tests_integer = true
  local check = { fits, message = NO_INTEGER }
  values.check(t, check)
  check.guards = ir.add(t, { kind = "integer", op = "convert", real, real = ir.c(t, "real", "$1 + 0", real) })
  return check.guards
end

--- A number as an integer, which a float must be equal to.
---@param t offload.Translation
---@param number offload.IrNode
---@param message? string
---@return offload.IrNode integer
---@return offload.IrNode passed
function numbers.integer(t, number, message)
  if number.kind == "integer" then return number, ir.TRUE end
  local known = number.op == "constant" and math.tointeger(number.value)
  if known then return ir.constant(known), ir.TRUE end
  local passed = values.check(t, { numbers.is_integer(t, number), message = message or NO_INTEGER })
  return ir.add(t, { kind = "integer", op = "convert", number }), passed
end

---@param t offload.Translation
---@param real offload.IrNode
---@return offload.IrNode
function numbers.is_integer(t, real)
  local test = ir.c(t, "boolean", "$1 == floor($1) && $1 >= -0x1p63f && $1 < 0x1p63f", real)
  test.tests_integer = true
  return test
end

---@param t offload.Translation
---@param number offload.IrNode
---@param message string
function numbers.check_not_zero(t, number, message)
  local zero = numbers.compare(t, "==", number, ir.ZERO)
  number.divides = number.op == "input" or nil
  values.check(t, { ir.negate(zero), message = message, divisor = number.kind == "integer" and number or nil })
end

---@param t offload.Translation
---@param operator string
---@param a offload.IrNode
---@param b offload.IrNode
---@return offload.IrNode
local function on_integers(t, operator, a, b)
  if operator == "//" or operator == "%" then
    numbers.check_not_zero(t, b, ("attempt to perform 'n%s0'"):format(operator))
  end
  return ir.add(t, { kind = "integer", op = operator, a, b })
end

local ON_FLOATS = {
  ["+"] = "$1 + $2", ["-"] = "$1 - $2", ["*"] = "$1 * $2", ["/"] = "$1 / $2", ["//"] = "floor($1 / $2)",
  ["%"] = "lua_float_mod($1, $2)", ["^"] = "lua_pow($1, $2)",
}

local MOST_FACTORS = 16

--- A power by multiplying, if the exponent is small, and is whole or half of a whole number.
---@param t offload.Translation
---@param x offload.IrNode
---@param exponent number
---@return offload.IrNode?
local function small_power(t, x, exponent)
  local is_whole = exponent % 1 == 0
  local factors = math.tointeger(math.abs(exponent * (is_whole and 1.0 or 2.0)))
  if not factors or factors == 0 or factors > MOST_FACTORS then return nil end
  if not is_whole then x = ir.c(t, "real", "fabs($1 == -INFINITY ? $1 : sqrt($1))", x) end
  local function raise(count)
    if count == 1 then return x end
    if count % 2 == 0 then return ir.c(t, "real", "$1 * $1", raise(count // 2)) end
    return ir.c(t, "real", "$1 * $2", raise(count - 1), x)
  end
  return exponent > 0 and raise(factors) or ir.c(t, "real", "1 / $1", raise(factors))
end

---@param t offload.Translation
---@param operator string
---@param a offload.Value
---@param b offload.Value
---@return offload.IrNode
function numbers.binary(t, operator, a, b)
  local action = ON_FLOATS[operator] and "perform arithmetic on" or "perform bitwise operation on"
  local x, y = numbers.number(t, a, action), numbers.number(t, b, action)
  if x.op == "constant" and y.op == "constant" then
    local done, result = pcall(ir.OPERATORS[operator], x.value, y.value)
    if done then return ir.constant(result) end
  end
  if not ON_FLOATS[operator] then return on_integers(t, operator, numbers.integer(t, x), (numbers.integer(t, y))) end
  if x.kind == "integer" and y.kind == "integer" and operator ~= "/" and operator ~= "^" then
    return on_integers(t, operator, x, y)
  end
  local power = operator == "^" and y.op == "constant" and small_power(t, ir.to_float(x), y.value)
  if power then return power end
  local modulus = operator == "%" and y.op == "constant" and math.tointeger(y.value)
  if modulus and modulus > 0 and modulus & modulus - 1 == 0 then
    return ir.c(t, "real", "lua_binary_mod($1, $2)", ir.to_float(x), ir.to_float(y))
  end
  if operator == "/" and x.value == 1 and y.template == "sqrt($1)" then
    return ir.c(t, "real", "lua_rsqrt($1)", y[1])
  end
  return ir.c(t, "real", ON_FLOATS[operator], ir.to_float(x), ir.to_float(y))
end

---@param t offload.Translation
---@param value offload.Value
---@return offload.IrNode
function numbers.negate(t, value)
  local x = numbers.number(t, value, "perform arithmetic on")
  if x.op == "constant" then return ir.constant(-x.value) end
  return x.kind == "integer" and on_integers(t, "-", ir.ZERO, x) or ir.c(t, "real", "-$1", x)
end

---@param t offload.Translation
---@param operator "=="|"<"|"<="
---@param a offload.Value
---@param b offload.Value
---@return offload.IrNode
function numbers.compare(t, operator, a, b)
  local x, y = numbers.number(t, a, "compare"), numbers.number(t, b, "compare")
  if x.op == "constant" and y.op == "constant" then return ir.constant(ir.OPERATORS[operator](x.value, y.value)) end
  -- The floor of a float may not fit in an integer, and Lua then leaves it a float.
  local function settle(one, other) return one.real and other.kind == "real" and one.real or one end
  return ir.add(t, { kind = "boolean", op = operator, settle(x, y), settle(y, x) })
end

local IS_NUMBER = { integer = true, real = true }

--- Lua's `==`, for values of any kind.
---@param t offload.Translation
---@param a offload.Value
---@param b offload.Value
---@return offload.IrNode
function numbers.equal(t, a, b)
  if a.kind == "optional" or b.kind == "optional" then
    a, b = values.optional(a), values.optional(b)
    local inner = a[2] and b[2] and numbers.equal(t, values.usable(a[2]), values.usable(b[2])) or ir.FALSE
    local plain = ir.negate(values.compare_tag(a, "==", "other"))
    return ir.both(numbers.compare(t, "==", a[1], b[1]), ir.either(plain, inner))
  end
  if IS_NUMBER[a.kind] and IS_NUMBER[b.kind] then return numbers.compare(t, "==", a, b) end
  if values.type(a) ~= values.type(b) then return ir.FALSE end
  if a.kind == "text" or b.kind == "text" then
    return numbers.compare(t, "==", values.text(t, a)[1], values.text(t, b)[1])
  end
  if a.kind == "nil" or a.kind == "string" or a.op == "constant" and b.op == "constant" then
    return ir.constant(a.value == b.value)
  end
  if a.kind ~= "boolean" then refusal.raise "only numbers, booleans, strings and nil can be compared with '=='" end
  return ir.c(t, "boolean", "!$1 == !$2", a --[[@as offload.IrNode]], b --[[@as offload.IrNode]])
end

--- One of two nodes, both of which have been computed.
---@param t offload.Translation
---@param condition offload.IrNode
---@param a offload.IrNode
---@param b offload.IrNode
---@return offload.IrNode
function numbers.select(t, condition, a, b)
  if a.kind ~= b.kind then a, b = ir.to_float(a), ir.to_float(b) end
  if condition.op == "constant" then return condition.value and a or b end
  return ir.add(t, { kind = a.kind, op = "select", condition, a, b })
end

return numbers
