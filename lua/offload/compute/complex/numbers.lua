--- Complex numbers in Lua, which are lists `{ re, im }`: their arithmetic, and their place in an expression.
---
--- Their parts may be params and formulas in a capture, so all arithmetic on parts goes through operators.
local core = require "offload.core"
local expression = require "offload.compute.expressions.expression"
local forms = require "offload.compute.expressions.forms"
local operators = require "offload.compute.expressions.operators"
local params = require "offload.compute.params"
local pending = require "offload.compute.expressions.pending"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

local Complex, all, apply = expression.Complex --[[@as table]], operators.all, expression.apply

---@param re any
---@param im any
---@return offload.Complex
local function new(re, im) return setmetatable({ re, im }, Complex) end

---@param name string
---@param ... any
---@return any
local function real(name, ...) return apply(all[name], ...) end

---@type table<string, fun(a: any, b: any, c: any, d: any): any> of the parts of one or two numbers
local ON_PARTS = {
  ["+"] = function(a, b, c, d) return new(a + c, b + d) end,
  ["-"] = function(a, b, c, d) return new(a - c, b - d) end,
  ["*"] = function(a, b, c, d) return new(a * c - b * d, a * d + b * c) end,
  ["/"] = function(a, b, c, d)
    local size = real("hypot", c, d)
    c, d = c / size, d / size
    return new((a * c + b * d) / size, (b * c - a * d) / size)
  end,
  negation = function(a, b) return new(-a, -b) end, conj = function(a, b) return new(a, -b) end,
  real = function(a) return a end, imag = function(_, b) return b end, positive = new,
  abs = function(a, b) return real("hypot", a, b) end, angle = function(a, b) return real("atan2", b, a) end,
  exp = function(a, b) return real("exp", a) * new(real("cos", b), real("sin", b)) end,
  log = function(a, b) return new(real("log", real("hypot", a, b)), real("atan2", b, a)) end,
}

ON_PARTS["^"] = function(a, b, c, d)
  local base = new(a, b)
  if d == 0 and math.type(c) and c % 1 == 0 and math.abs(c) < 128 then
    local power = new(1.0, 0.0)
    for _ = 1, math.abs(c) do power = power * base end
    return c < 0 and 1 / power or power
  end
  return a == 0 and b == 0 and base or real("exp", new(c, d) * real("log", base))
end
function ON_PARTS.sqrt(a, b) return new(a, b) ^ 0.5 end
function ON_PARTS.square(a, b) return new(a, b) ^ 2 end

---@param value any
---@return any re
---@return any im
local function parts_of(value)
  if not expression.is_pair(value) then return value, 0 end
  return value[1], value[2]
end

--- A complex number, or a param that holds one, as an expression with no axes.
---@param value any
---@param of offload.Type
---@param device offload.Device
---@return offload.Array
local function as_term(value, of, device)
  local form, operands = forms.number[of], { value }
  if type(value) == "table" then
    local part = forms.number[of.part]
    form = forms.apply(all.complex, of.part --[[@as offload.Type]], part, part)
    for i = 1, 2 do
      local follows = core.capturing() and not math.type(value[i])
      operands[i] = follows and params.argument(value[i]) or params.value_of(value[i], {})
    end
  end
  local term = expression.compose(form, shapes.SCALAR, device, operands)
  pending.forget(term --[[@as offload.Term]])
  return term
end

--- Applies an operator to operands of which some are complex numbers. Like a Lua float, such a number takes the
--- precision of the arrays beside it.
---@param operator offload.Operator
---@param operands any[]
---@return any
function expression.apply_to_complex(operator, operands)
  local scope, common, device, held, has_array = pending.scope(), nil, nil, {}, false
  for i = 1, operator.arity do
    local operand, term = operands[i], expression.classify(operands[i], scope)
    held[i] = getmetatable(operand) == "offload.param" and core.param_value(operand) or operand
    if not scope and not term then operands[i] = held[i] end
    if type(held[i]) == "boolean" and not (operator.selects and i > 1) then core.fail(expression.BOOLEAN_MASK) end
    device, has_array = term and term._device or device, has_array or term ~= nil and not pending.scalars[operand]
    if term and not (operator.selects and i == 1) then
      common = types.promote(common or term._form.type, term._form.type, term._device)
    end
  end
  if not device then
    if not ON_PARTS[operator.name] then
      core.fail(("'%s' takes complex numbers only in arrays, if at all"):format(operator.name))
    end
    for i = 1, operator.arity do
      if expression.is_pair(held[i]) and not rawequal(held[i], operands[i]) then
        core.fail "in a capture, a param that holds a complex number can be combined only with an array"
      end
    end
    local a, b = parts_of(operands[1])
    return ON_PARTS[operator.name](a, b, parts_of(operands[2]))
  end
  local of = types.complex_for(types.with_number(common or types.all.bool, true, device), device)
  for i = 1, operator.arity do
    if expression.is_pair(held[i]) then
      if getmetatable(held[i]) ~= Complex and not (common and common.part) then
        core.fail("an operand must be an array, a number or a param, got a table; make an array of it with dev:array, "
          .. "or a complex number with offload.math.complex")
      end
      operands[i] = as_term(operands[i], of, device)
      pending.scalars[operands[i]] = not has_array or nil
    end
  end
  return apply(operator, operands[1], operands[2], operands[3])
end

for event, name in pairs { __add = "+", __sub = "-", __mul = "*", __div = "/", __pow = "^", __unm = "negation" } do
  Complex[event] = function(a, b) return apply(all[name], a, b) end
end

function Complex.__eq(a, b) return rawget(a, 1) == rawget(b, 1) and rawget(a, 2) == rawget(b, 2) end

function Complex.__tostring(z) return ("{ %s, %s }"):format(z[1], z[2]) end

local NAMES = { re = 1, im = 2 }

function Complex.__index(z, key) return NAMES[key] and rawget(z, NAMES[key]) end

core.Complex = Complex
