--- Writing expressions: operands, promotion, broadcasting, and the object that results.
local core = require "offload.core"
local elementwise = require "offload.compute.elementwise"
local forms = require "offload.compute.forms"
local pending = require "offload.compute.pending"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

local getmetatable, math_type, move, type = getmetatable, math.type, table.move, type
local leaf_of, roots, use = pending.leaf, pending.roots, pending.use

local expression = {}

-- Past either limit a part is computed first, so a chain in a loop stays bounded.
local MOST_OPERANDS, MOST_STEPS = 16, 96

local Expression = { __name = "offload.expression", __metatable = "offload.expression" }
expression.metatable = Expression

--- Numbers and captured params under an operator, with no array yet to give them a type.
---@class offload.Formula
---@field operator offload.Operator
---@field parts any[]
---@field float boolean
---@field count integer numbers and params in all
local Formula = { __name = "offload.formula", __metatable = "offload.formula" }
expression.formula_metatable = Formula

---@param value any
---@return string
local function kind_of(value)
  local name = getmetatable(value)
  return type(name) == "string" and name:match "^offload%.(.*)" or type(value)
end

--- Sorts a value into a term, or else a number, boolean, param or formula.
---@param value any
---@param scope table|false
---@return offload.Term? term
---@return any? number
local function classify(value, scope)
  local kind = getmetatable(value)
  if kind == "offload.array" then return leaf_of(value) end
  if kind == "offload.expression" then return value._value and leaf_of(value._value) or value end
  if kind == "offload.formula" or math_type(value) or type(value) == "boolean" then return nil, value end
  if kind ~= "offload.param" then
    core.fail(("an operand must be an array, a number or a param, got a %s%s"):format(kind_of(value),
      kind_of(value) == "table" and "; make an array of it with dev:array" or ""))
  end
  local held = core.param_value(value)
  local term = classify(held, scope)
  if not scope then return term, held end
  if not term then return nil, value end
  return pending.param_leaf(value, held)
end

---@param number any
---@return boolean
local function is_float(number)
  if type(number) == "table" then return number.float end
  return math_type(type(number) == "userdata" and core.param_value(number) or number) == "float"
end

--- The form of a number, param or formula in a type. Its values go onto `operands`.
---@param number any
---@param of offload.Type
---@param device offload.Device
---@param operands any[]
---@return offload.Form
local function number_form(number, of, device, operands)
  if type(number) == "table" then
    -- As among Lua's numbers, the steps on the way have the widest types.
    local float = (number.float or of.kind == "f") and number.operator.kinds.f
    local working = forms.working_type(number.operator, float and types.widest_float(device) or types.all.i64, device)
    local parts = {}
    for i, part in ipairs(number.parts) do parts[i] = number_form(part, working, device, operands) end
    return forms.apply(number.operator, working, table.unpack(parts))
  end
  if type(number) == "boolean" then number = number and 1 or 0 end
  if of.least and math_type(number) == "integer" and (number < of.least or number > of.greatest) then
    core.fail(("%d is out of range for %s; convert the array with astype first"):format(number, of.name))
  end
  operands[#operands + 1] = number
  return forms.number[of]
end

---@param operator offload.Operator
---@param parts any[] with a param or a formula among them
---@return offload.Formula
local function create_formula(operator, parts)
  local float, count = operator.fractional or false, 0
  for _, part in ipairs(parts) do
    float, count = float or is_float(part), count + (type(part) == "table" and part.count or 1)
  end
  if count > MOST_OPERANDS // 2 then
    core.fail(("a formula of params holds at most %d numbers before it meets an array"):format(MOST_OPERANDS // 2))
  end
  return setmetatable({ operator = operator, parts = parts, float = float, count = count }, Formula)
end

---@param form offload.Form
---@param shape offload.SharedShape
---@param device offload.Device
---@param operands any[]
---@param scope table|false
---@param unwatched? string
---@return offload.Array
local function create(form, shape, device, operands, scope, unwatched)
  local made = setmetatable({
    _form = form, _shape = shape, _device = device, _operands = operands,
    _scope = scope, _value = false, _plain = false,
  }, Expression)
  pending.order.last = pending.order.last + 1
  roots[made] = pending.order.last
  if unwatched and not scope then
    pending.evaluate(made)
    if unwatched == "external" then device:sync() end
  end
  return made --[[@as offload.Array]]
end

--- Computes terms, the largest first, until the rest fit in one kernel.
---@param terms table<integer, offload.Term>
---@param numbers table<integer, any>
---@param arity integer
local function keep_small(terms, numbers, arity)
  while true do
    local operands, steps, largest, most = 0, 0, 1, -1
    for i = 1, arity do
      local term = terms[i]
      if term then
        local weight = #term._operands * MOST_STEPS + term._form.steps * MOST_OPERANDS
        operands, steps = operands + #term._operands, steps + term._form.steps
        if weight > most and not term._form.role then largest, most = i, weight end
      else
        operands = operands + (type(numbers[i]) == "table" and numbers[i].count or 1)
      end
    end
    if most < 0 or operands <= MOST_OPERANDS and steps <= MOST_STEPS then return end
    local term = terms[largest]
    local leaf = leaf_of(pending.evaluate(term))
    for i = 1, arity do
      if rawequal(terms[i], term) then terms[i] = leaf end
    end
  end
end

--- The type that the operands from `first` on promote to.
---@param operator offload.Operator
---@param terms table<integer, offload.Term>
---@param numbers table<integer, any>
---@param first integer
---@param device offload.Device
---@return offload.Type
local function common_type(operator, terms, numbers, first, device)
  local common
  for i = first, operator.arity do
    local term = terms[i]
    if term then common = common and types.promote(common, term._form.type, device) or term._form.type end
  end
  common = common or types.all.bool
  for i = first, operator.arity do
    local number = numbers[i]
    if not terms[i] and type(number) ~= "boolean" then
      common = types.with_number(common, is_float(number), device)
      -- An integer that the type cannot hold still compares rightly.
      if operator.test and common.least and math_type(number)
        and (number < common.least or number > common.greatest) then
        common = types.all.i64
      end
    end
  end
  return common
end

local BOOLEAN_MASK = "a Lua boolean is no mask: `<` and `==` do not compare arrays, but :lt and :eq do"
expression.BOOLEAN_MASK = BOOLEAN_MASK

--- Applies an operator to its operands.
---@param operator offload.Operator
---@param a any
---@param b? any
---@param c? any
---@return any result an expression, or with no array among the operands a formula
function expression.apply(operator, a, b, c)
  local scope, arity, selects = pending.scope(), operator.arity, operator.name == "where"
  local terms, numbers, shape, device, size, steps = { a, b, c }, { a, b, c }, nil, nil, 0, 0
  for i = 1, arity do
    local term, number = classify(numbers[i], scope)
    terms[i], numbers[i] = term, number
    if term then
      if device and term._device ~= device then
        core.fail(("the operands are on two devices, %s and %s; move one with :to"):format(device.id, term._device.id))
      end
      device, size, steps = term._device, size + #term._operands, steps + term._form.steps
      shape = shape and shape ~= term._shape and shapes.broadcast(shape, term._shape) or term._shape
    else
      if type(number) == "boolean" and not (operator.test or selects and i > 1) then core.fail(BOOLEAN_MASK) end
      size = size + (type(number) == "table" and number.count or 1)
    end
  end
  if not (device and shape) then return create_formula(operator, numbers) end
  if size > MOST_OPERANDS or steps > MOST_STEPS then keep_small(terms, numbers, arity) end
  local working = forms.working_type(operator, common_type(operator, terms, numbers, selects and 2 or 1, device),
    device)
  local operands, unwatched = {}, nil
  for i = 1, arity do
    local term = terms[i]
    if term then
      local own = term._operands --[[@as any[] ]]
      move(own, 1, #own, #operands + 1, operands)
      unwatched = unwatched == "external" and unwatched or rawget(term, "unwatched") or unwatched
      numbers[i] = term._form
    else
      numbers[i] = number_form(numbers[i], selects and i == 1 and types.all.f32 or working, device, operands)
    end
  end
  local form = forms.apply(operator, working, numbers[1], numbers[2], numbers[3])
  for i = 1, arity do
    if terms[i] and not rawget(terms[i], "array") then use(terms[i], scope) end
  end
  return create(form, shape, device, operands, scope, unwatched)
end

--- An array, expression or param as a term that other work takes in.
---@param value any
---@param action string for errors
---@return offload.Term
function expression.take(value, action)
  local scope = pending.scope()
  local term = value ~= nil and classify(value, scope)
  if not term then return core.fail(("%s takes an array, got a %s"):format(action, kind_of(value))) end
  use(term, scope)
  return term
end

--- An array, expression or param as a leaf that other work writes.
---@param value any
---@param action string
---@return offload.Leaf
function expression.target(value, action)
  if getmetatable(value) == "offload.expression" then value = pending.evaluate(value) end
  return expression.take(value, action) --[[@as offload.Leaf]]
end

---@param value any
---@param dtype offload.Dtype
---@return offload.Array
function expression.convert(value, dtype)
  local to, term = types.check(dtype), expression.take(value, "astype")
  if term._form.steps > MOST_STEPS then term = leaf_of(pending.evaluate(term)) end
  local own = term._operands --[[@as any[] ]]
  return create(forms.convert(term._form, to), term._shape, term._device, own, pending.scope(),
    rawget(term, "unwatched"))
end

--- Whether writing `target` element by element could change what is still to be read.
---@param operands any[]
---@param target offload.Leaf
---@return boolean
local function clashes(operands, target)
  for _, operand in ipairs(operands) do
    if type(operand) == "table" and core.overlaps_unevenly(operand.array, target.array) then return true end
  end
  return false
end

--- Stores a value in an array, broadcast to its shape and converted to its type.
---@param destination any
---@param value any
---@return any result the destination, or in a capture the node
function expression.assign(destination, value)
  local target, scope = expression.target(destination, "assign"), pending.scope()
  local device, shape, of = target._device, target._shape, target._form.type
  local term, number = classify(value, scope)
  local form, operands
  if term then
    if term._device ~= device then
      core.fail(("cannot assign from %s to %s; use copy or :to"):format(term._device.id, device.id))
    end
    if term._shape ~= shape and not shapes.fits(term._shape, shape) then
      core.fail(("cannot assign the shape %s to %s"):format(term._shape.text, shape.text))
    end
    use(term, scope)
    form, operands = forms.convert(term._form, of), term._operands --[[@as any[] ]]
  elseif type(number) == "table" then
    operands = {}
    form = forms.convert(number_form(number, types.with_number(of, number.float, device), device, operands), of)
  else
    return target.argument:fill(number)
  end
  local node
  if clashes(operands, target) then
    local temporary <close> = device:empty(shape.sizes, of.name)
    elementwise.run(device, form, operands, shape, temporary)
    node = target.argument:copy(temporary)
  else
    node = elementwise.run(device, form, operands, shape, target.argument, not target.dense and target or nil)
  end
  return scope and node or destination
end

return expression
