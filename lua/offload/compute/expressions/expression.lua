--- Writing expressions: operands, promotion, broadcasting, and the object that results.
local core = require "offload.core"
local elementwise = require "offload.compute.expressions.elementwise"
local forms = require "offload.compute.expressions.forms"
local params = require "offload.compute.params"
local pending = require "offload.compute.expressions.pending"
local promotion = require "offload.compute.expressions.promotion"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

local getmetatable, math_type, type = getmetatable, math.type, type
local leaf_of, roots, scalars, use = pending.leaf, pending.roots, pending.scalars, pending.use

local expression = {}

-- Past either limit a part is computed first, so a chain in a loop stays bounded.
local MOST_OPERANDS, MOST_STEPS = 16, 96

local Expression = { __name = "offload.expression", __metatable = "offload.expression" }
expression.metatable, expression.BOOLEAN_MASK = Expression, promotion.BOOLEAN_MASK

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
---@return any? from_params whether a recipe would have to say so
local function classify(value, scope)
  local kind = getmetatable(value)
  if kind == "offload.array" then return leaf_of(value) end
  if kind == "offload.expression" then
    if value._value or scope and pending.place_of(value, scope) then return leaf_of(pending.evaluate(value)) end
    return value, nil, value._recipe
  end
  if math_type(value) or type(value) == "boolean" then return nil, value end
  if kind == "offload.formula" then return nil, value, true end
  if kind ~= "offload.param" then
    core.fail(("an operand must be an array, a number or a param, got a %s%s"):format(kind_of(value),
      kind_of(value) == "table" and "; make an array of it with dev:array" or ""))
  end
  local held = core.param_value(value)
  local term = classify(held, scope)
  if not term then return nil, value, true end
  if not scope then return term, nil, true end
  return pending.param_leaf(value, held)
end

--- A term as it is now, whatever becomes of its expression.
---@param term offload.Term
---@return offload.Term
local function snapshot(term)
  if rawget(term, "array") then return term end
  return {
    _form = term._form, _shape = term._shape, _device = term._device, _operands = term._operands,
    _recipe = term._recipe, _scope = term._scope,
  }
end

---@param form offload.Form
---@param shape offload.SharedShape
---@param device offload.Device
---@param operands any[]
---@param scope table|false
---@param unwatched? string
---@param recipe? offload.Recipe
---@return offload.Array
local function create(form, shape, device, operands, scope, unwatched, recipe)
  local made = setmetatable({
    _form = form, _shape = shape, _device = device, _operands = operands,
    _scope = scope, _value = false, _plain = false, _recipe = recipe or false,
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
---@param arity integer
local function keep_small(terms, arity)
  while true do
    local operands, steps, largest, most = 0, 0, 1, -1
    for i = 1, arity do
      local term = terms[i]
      if term then
        local weight = #term._operands * MOST_STEPS + term._form.steps * MOST_OPERANDS
        operands, steps = operands + #term._operands, steps + term._form.steps
        if weight > most and not term._form.role then largest, most = i, weight end
      else
        operands = operands + 1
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

--- An operator over numbers alone. A capture gets a formula, which follows the params in it.
---@param operator offload.Operator
---@param numbers any[]
---@param captured boolean
---@return number|offload.Formula
local function apply_to_numbers(operator, numbers, captured)
  local formula = setmetatable({ operator = operator, parts = numbers }, params.Formula)
  if captured then
    if core.formulas then table.insert(core.formulas, formula) end
    return formula
  end
  if not operator.test then return params.value_of(formula, {}) --[[@as number]] end
  -- A test's 0 or 1 is for use in an expression; in Lua, both would be true.
  for i, number in ipairs(numbers) do numbers[i] = params.value_of(number, {}) end
  return formula
end

--- Replaces the params and formulas among the numbers by what a kernel can take. Returns a recipe
--- unless they follow their params by themselves.
---@param operator offload.Operator
---@param given any[] the operands as they were written
---@param terms table<integer, offload.Term>
---@param numbers table<integer, any>
---@param device offload.Device
---@param scope table|false
---@return offload.Recipe?
local function take_params(operator, given, terms, numbers, device, scope)
  local recipe, values = { operator = operator }, {}
  local direct = scope and promotion.takes_any_number(operator, terms, device)
  for i = 1, operator.arity do
    local term = terms[i]
    if term then
      recipe[i] = not scope and getmetatable(given[i]) == "offload.param" and given[i] or snapshot(term)
      direct = direct and not term._recipe
    else
      recipe[i], numbers[i] = numbers[i], params.value_of(numbers[i], values)
      direct = direct and math_type(numbers[i]) ~= nil
    end
  end
  if not direct then return recipe end
  for i = 1, operator.arity do
    if not (terms[i] or math_type(recipe[i])) then numbers[i] = params.argument(recipe[i]) end
  end
  return nil
end

--- Applies an operator to its operands.
---@param operator offload.Operator
---@param a any
---@param b? any
---@param c? any
---@return any result an expression, or with no array among the operands a number or a formula
local function apply(operator, a, b, c)
  if scalars[a] or scalars[b] or scalars[c] then return expression.apply_to_scalars(operator, { a, b, c }) end
  local scope, arity = pending.scope(), operator.arity
  local terms, numbers, shape, device, size, steps, has_params = { a, b, c }, { a, b, c }, nil, nil, 0, 0, false
  for i = 1, arity do
    local term, number, from_params = classify(numbers[i], scope)
    terms[i], numbers[i], has_params = term, number, has_params or from_params
    if term then
      if device and term._device ~= device then
        core.fail(("the operands are on two devices, %s and %s; move one with :to"):format(device.id, term._device.id))
      end
      device, size, steps = term._device, size + #term._operands, steps + term._form.steps
      shape = shape and shape ~= term._shape and shapes.broadcast(shape, term._shape) or term._shape
    else
      size = size + 1
    end
  end
  if not (device and shape) then return apply_to_numbers(operator, numbers, scope and has_params) end
  if size > MOST_OPERANDS or steps > MOST_STEPS then keep_small(terms, arity) end
  local recipe
  -- Outside a capture only a loop's or branch's flag, which has one element, is ever written again.
  if has_params and (scope or shape.size == 1) then
    recipe = take_params(operator, { a, b, c }, terms, numbers, device, scope)
  elseif has_params then
    for i = 1, arity do
      if not terms[i] then numbers[i] = params.value_of(numbers[i], {}) end
    end
  end
  local form, operands = promotion.combine(operator, terms, numbers, device)
  local unwatched
  for i = 1, arity do
    local term = terms[i]
    if term and term._value == false then
      use(term, scope)
    elseif term and unwatched ~= "external" then
      unwatched = term.unwatched or unwatched
    end
  end
  return create(form, shape, device, operands, scope, unwatched, recipe)
end
expression.apply = apply

---@param value any
---@param action string for errors
---@return offload.Term
local function take(value, action)
  local scope = pending.scope()
  local term = value ~= nil and classify(value, scope)
  if not term then return core.fail(("%s takes an array, got a %s"):format(action, kind_of(value))) end
  use(term, scope)
  return term
end

--- An array, expression or param as a term that other work takes in.
---@param value any
---@param action string for errors
---@return offload.Term
function expression.take(value, action)
  local term = take(value, action)
  if not term._recipe then return term end
  local bound = snapshot(term)
  bound._operands, bound._recipe = params.bind(bound), nil
  return bound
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
  local to, term, scope = types.check(dtype), take(value, "astype"), pending.scope()
  if term._form.steps > MOST_STEPS then term = leaf_of(pending.evaluate(term)) end
  local part = not scope and getmetatable(value) == "offload.param" and value
    or term._recipe and snapshot(term)
  return create(forms.convert(term._form, to), term._shape, term._device, term._operands --[[@as any[] ]], scope,
    rawget(term, "unwatched"), part and { part, to = to } or nil)
end

--- Applies an operator to operands of which some are device scalars, in the types that Lua numbers
--- in their place would lead to.
---@param operator offload.Operator
---@param operands any[]
---@return offload.Array
function expression.apply_to_scalars(operator, operands)
  local scope, own, common, device, has_array, float = pending.scope(), {}, nil, nil, false, false
  for i = 1, operator.arity do
    local term, number = classify(operands[i], scope)
    local is_mask = operator.selects and i == 1
    if term and scalars[operands[i]] then
      own[i], device = term._form.type, term._device
      float = float or not is_mask and own[i].kind == "f"
    elseif term then
      has_array = true
      if not is_mask then common = types.promote(common or term._form.type, term._form.type, term._device) end
    else
      float = float or not is_mask and math_type(params.value_of(number, {})) == "float"
    end
  end
  float = float or not has_array and operator.name == "^" -- as in Lua
  local wanted = types.with_number(common or types.all.bool, float, device --[[@as offload.Device]])
  -- Integers are compared by value, so one that the arrays' type cannot hold must not wrap.
  local by_value = (operator.test or operator.bound) and (common or wanted).kind ~= "f"
  for i, of in pairs(own) do
    local keeps = by_value or of.kind == "b" or operator.selects and i == 1
    operands[i] = expression.convert(operands[i], (keeps and of or wanted).name)
  end
  local result = apply(operator, operands[1], operands[2], operands[3])
  if by_value and operator.bound then result = expression.convert(result, wanted.name) end
  scalars[result] = not has_array or nil
  return result
end

--- Writes a snapshot, or a part of its recipe, again in the present capture.
---@param part any
---@return any
local function rewrite(part)
  if type(part) ~= "table" or getmetatable(part) then return part end
  local recipe = not part._scope and part._recipe
  if part.array then return part.argument end
  if not recipe then
    return create(part._form, part._shape, part._device, part._operands, pending.scope(), nil, part._recipe)
  end
  if recipe.to then return expression.convert(rewrite(recipe[1]), recipe.to.name) end
  return apply(recipe.operator, rewrite(recipe[1]), rewrite(recipe[2]), rewrite(recipe[3]))
end

--- Returns a function that, in a capture, writes the expression anew over the same arrays and params.
---@param term offload.Term not yet computed
---@return fun(): offload.Array
function expression.rewriter(term)
  local written = snapshot(term)
  return function() return rewrite(written) end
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

--- A leaf's param, or else a handle of its array that the script cannot close.
---@param leaf offload.Leaf
---@return offload.Param|offload.Array
local function side_of(leaf)
  return leaf.param or core.strided_view(leaf.array, leaf._shape.sizes, core.strides(leaf.array))
end

--- Refuses changes after which a strided operand or target would clash. The graph itself sees only
--- the memory that they span.
---@param operands any[]
---@param target offload.Leaf
local function forbid_clashes(operands, target)
  for _, operand in ipairs(operands) do
    if type(operand) == "table" and (operand.span or target.span) then
      local present, sides = {}, { side_of(operand), side_of(target) }
      local function check(values)
        local arrays = {}
        for i, side in ipairs(sides) do
          arrays[i] = getmetatable(side) == "offload.param" and params.held_by(side --[[@as any]], values) or side
          if getmetatable(arrays[i]) ~= "offload.array" then return end
        end
        if core.overlaps_unevenly(arrays[1], arrays[2]) then
          core.fail "the target of a captured expression would then overlap an input; capture it again"
        end
      end
      check(present)
      params.watch(present, check)
    end
  end
end

-- From this many elements, it pays to spare a new target the erasing of its leftovers.
local SPARED_SIZE = 1 << 12

--- Says that a kernel is about to write all of the target, unless it also reads that memory.
---@param operands any[]
---@param target offload.Leaf
local function announce_overwrite(operands, target)
  for _, operand in ipairs(operands) do
    if type(operand) == "table" and operand.guard == target.guard then return end
  end
  core.will_overwrite(target.array)
end

--- Stores a value in an array, broadcast to its shape and converted to its type.
---@param destination any
---@param value any
---@return any result the destination, or in a capture the node
function expression.assign(destination, value)
  local target, scope = expression.target(destination, "assign"), pending.scope()
  local device, shape, of = target._device, target._shape, target._form.type
  local term, number = classify(value, scope)
  if not term then return target.argument:fill(number) end
  if term._device ~= device then
    core.fail(("cannot assign from %s to %s; use copy or :to"):format(term._device.id, device.id))
  end
  if term._shape ~= shape and not shapes.fits(term._shape, shape) then
    core.fail(("cannot assign the shape %s to %s"):format(term._shape.text, shape.text))
  end
  use(term, scope)
  local form = forms.convert(term._form, of)
  local operands = term._recipe and params.bind(term, of) or term._operands --[[@as any[] ]]
  ---@cast operands any[]
  local node
  if clashes(operands, target) then
    local temporary <close> = core.result(device, shape.sizes, of.name)
    elementwise.run(device, form, operands, shape, temporary)
    node = target.argument:copy(temporary)
  else
    if shape.size >= SPARED_SIZE and not scope then announce_overwrite(operands, target) end
    if scope then forbid_clashes(operands, target) end
    node = elementwise.run(device, form, operands, shape, target.argument, not target.dense and target or nil)
  end
  return scope and pending.returns_nodes() and node or destination
end

return expression
