--- Writing expressions: operands, promotion, broadcasting, and the object that results.
local core = require "offload.core"
local forms = require "offload.compute.expressions.forms"
local leaves = require "offload.compute.expressions.leaves"
local narrowing = require "offload.compute.expressions.narrowing"
local operators = require "offload.compute.expressions.operators"
local params = require "offload.compute.params"
local pending = require "offload.compute.expressions.pending"
local promotion = require "offload.compute.expressions.promotion"
local reuse = require "offload.compute.expressions.reuse"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

local getmetatable, math_type, move, setmetatable, type = getmetatable, math.type, table.move, setmetatable, type
local capturing, keep, known, leaf_of, scalars = core.capturing, leaves.keep, leaves.known, leaves.of, pending.scalars
local note, settle = reuse.note, reuse.settle

local expression = {}

-- Past either limit a part is computed first, so a chain in a loop stays bounded.
local MOST_OPERANDS, MOST_STEPS = 32, 128

--- Whether one kernel takes so many operands and steps.
---@param operands integer
---@param steps integer
---@return boolean
function expression.fits(operands, steps) return operands <= MOST_OPERANDS and steps <= MOST_STEPS end

local Expression = { __name = "offload.expression", __metatable = "offload.expression" }
expression.metatable, expression.BOOLEAN_MASK = Expression, promotion.BOOLEAN_MASK

--- The metatable of complex numbers. complex/numbers.lua fills it in, and defines `expression.apply_to_complex`.
---@type table<string, any>
local Complex = { __name = "offload.complex" }
expression.Complex = Complex

--- Whether a value is a complex number, or a plain list of two numbers that may stand for one.
---@param value any
---@return boolean
local function is_pair(value)
  local kind = getmetatable(value)
  return kind == Complex or type(value) == "table" and not kind and math_type(value[1] or false) ~= nil
    and math_type(value[2] or false) ~= nil and next(value, next(value, (next(value)))) == nil
end
expression.is_pair = is_pair

---@param value any
---@return string
local function kind_of(value)
  local name = getmetatable(value)
  return type(name) == "string" and name:match "^offload%.(.*)" or type(value)
end
expression.kind_of = kind_of

--- Takes in a value as a term, or else as a number, boolean, param or formula.
---@param value any
---@param scope table|false
---@return offload.Term? term
---@return any? number
---@return any? from_params whether a recipe would have to say so; or Complex, for a complex number
local function classify(value, scope)
  local kind = getmetatable(value)
  if kind == "offload.expression" then
    if value._value or value._scope ~= scope then return leaf_of(pending.evaluate(value)) end
    if scope then scope.unused[value] = nil end
    return value, nil, value._recipe
  end
  if kind == "offload.array" then return leaf_of(value) end
  if value ~= nil and math_type(value) or type(value) == "boolean" then return nil, value end
  if kind == "offload.formula" then return nil, value, true end
  if kind ~= "offload.param" then
    if is_pair(value) then return nil, value, Complex end
    core.fail(("an operand must be an array, a number or a param, got a %s%s"):format(kind_of(value),
      kind_of(value) == "table" and "; make an array of it with dev:array" or ""))
  end
  local held = core.param_value(value)
  local term, _, from = classify(held, scope)
  if not term then return nil, value, from == Complex and from or true end
  if not scope then return term, nil, true end
  return leaves.of_param(value, held)
end
expression.classify = classify

--- A term over the same arrays, whatever becomes of its expression.
---@param term offload.Term
---@return offload.Term
local function snapshot(term)
  if rawget(term, "array") then return term end
  local operands = term._operands --[[@as any[] ]]
  return {
    _form = term._form, _shape = term._shape, _device = term._device, _operands = move(operands, 1, #operands, 1, {}),
    _recipe = term._recipe, _scope = term._scope,
  }
end

--- Makes an expression. Operands that come from another expression are watched already.
---@param form offload.Form
---@param shape offload.SharedShape
---@param device offload.Device
---@param operands any[]
---@param scope table|false
---@param recipe? offload.Recipe|false
---@param unseen? string|false why writes to an operand may go unseen, so that it must be computed at once
---@return offload.Array
local function create(form, shape, device, operands, scope, recipe, unseen)
  local made = setmetatable({
    _form = form, _shape = shape, _device = device, _operands = operands,
    _scope = scope, _value = false, _recipe = recipe or false, _used_at = false,
  }, Expression)
  if scope then
    pending.add(made, scope)
  elseif unseen then
    pending.evaluate(made)
    if unseen == "external" then device:sync() end
  else
    keep(operands)
    if form.steps > 1 then note(made) end
  end
  return made --[[@as offload.Array]]
end

--- Watches a term's memory if it is a leaf.
---@param term? offload.Term|offload.Leaf|false
---@param unseen? string|false what this gave for other terms
---@return string|false|nil unseen
local function watch(term, unseen)
  local guard = term and term._value == nil and term.guard
  local own = guard and not guard.watched and leaves.watch(term --[[@as offload.Leaf]])
  return unseen ~= "external" and own or unseen
end

--- Makes an expression from the parts of terms that `expression.take` gave.
---@param form offload.Form
---@param shape offload.SharedShape
---@param device offload.Device
---@param operands any[]
---@param recipe? offload.Recipe|false
---@return offload.Array
function expression.compose(form, shape, device, operands, recipe)
  local scope, unseen = pending.scope(), nil
  for i = 1, scope and 0 or #operands do unseen = watch(type(operands[i]) == "table" and operands[i], unseen) end
  return create(form, shape, device, operands, scope, recipe, unseen)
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
        if weight > most and term._value == false then largest, most = i, weight end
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
  if operator.name == "complex" then
    if type(numbers[1]) == "boolean" or type(numbers[2]) == "boolean" then core.fail(promotion.BOOLEAN_MASK) end
    for i, part in ipairs(numbers) do
      numbers[i] = apply_to_numbers(operators.all["*"], { part, 1.0 }, captured and not math_type(part))
    end
    return setmetatable(numbers, Complex)
  end
  local formula = setmetatable({ operator = operator, parts = numbers }, params.Formula)
  if captured then return formula end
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

--- What promotion gave, where it would give the same for any numbers of the same kinds: by device, by operator, and by
--- the forms of the two sides, where a number's is its math.type and an absent one's is false.
local promoted = setmetatable({}, { __mode = "k" })

---@param level table
---@param key any
---@return table
local function descend(level, key)
  level[key] = level[key] or setmetatable({}, { __mode = type(key) == "table" and key.steps and "kv" or "k" })
  return level[key]
end

--- The form, operands and recipe of an operator's result, whatever its operands are.
---@param operator offload.Operator
---@param given any[] the operands as they were written
---@param terms table<integer, offload.Term>
---@param numbers table<integer, any>
---@param device offload.Device
---@param scope table|false
---@param follows any whether its params are to be followed
---@return offload.Form
---@return any[] operands
---@return offload.Recipe?
local function promote(operator, given, terms, numbers, device, scope, follows)
  local recipe = follows and take_params(operator, given, terms, numbers, device, scope) or nil
  for i = 1, follows and 0 or operator.arity do
    if not terms[i] then numbers[i] = params.value_of(numbers[i], {}) end
  end
  local x, y, p, q = terms[1], terms[2], math_type(numbers[1] or false), math_type(numbers[2] or false)
  local form, operands, of = promotion.combine(operator, terms, numbers, device)
  -- A number beside integers or halves is converted each time, as is one in a comparison.
  local keeps_numbers = not (p or q) or of and (of.kind == "f" or of.part) and of.size > 2 and not operator.test
  if operator.arity < 3 and not operator.combine and (x or p) and (y or q or operator.arity == 1) and keeps_numbers then
    descend(descend(descend(promoted, device), operator), x and x._form or p)[y and y._form or q or false] = form
  end
  return form, operands, recipe
end

--- The operands of one or two sides, each of which is a term or else a number.
---@param x? offload.Term
---@param p any
---@param y? offload.Term
---@param q any
---@return any[]
local function join(x, p, y, q)
  local left, right = x and x._operands, y and y._operands
  ---@cast left any[]?
  ---@cast right any[]?
  if left and left[2] then
    local operands = { table.unpack(left) }
    if right then return move(right, 1, #right, #left + 1, operands) end
    operands[#left + 1] = q
    return operands
  end
  local first = left and left[1] or p
  if not right then return { first, q } end
  if not right[2] then return { first, right[1] } end
  return right[3] and { first, table.unpack(right) } or { first, right[1], right[2] }
end

--- Refuses operands on different devices.
---@param device offload.Device
---@param other offload.Device
function expression.check_devices(device, other)
  if other == device then return end
  core.fail(("the operands are on two devices, %s and %s; move one with :to"):format(device.id, other.id))
end

--- The shape of a result, with one more term.
---@param shape offload.SharedShape
---@param device offload.Device
---@param term offload.Term
---@return offload.SharedShape
local function broadcast(shape, device, term)
  expression.check_devices(device, term._device)
  return shape == term._shape and shape or shapes.broadcast(shape, term._shape)
end

--- A term, or the leaf of its result if it has just been computed.
---@param term? offload.Term
---@return offload.Term?
local function as_it_stands(term) return term and term._value and leaf_of(pending.evaluate(term)) or term end

--- Applies an operator to its operands.
---@param operator offload.Operator
---@param a any
---@param b? any
---@param c? any
---@return any result an expression, or with no array among the operands a number or a formula
local function apply(operator, a, b, c)
  if scalars[a] or scalars[b] or scalars[c] then return expression.apply_to_scalars(operator, { a, b, c }) end
  local scope, arity = capturing() and pending.scope() or false, operator.arity
  -- Each operand becomes a term (x, y, z), or else a number (p, q, r).
  ---@type any, any, any
  local x, y, z, p, q, r, from_a, from_b, from_c = known[a], known[b], nil, a, b, nil, nil, nil, nil
  local a_kind, b_kind = not x and math_type(a), not y and arity > 1 and math_type(b)
  if not (x or a_kind) then x, p, from_a = classify(a, scope) end
  if not (y or b_kind) and arity > 1 then y, q, from_b = classify(b, scope) end
  if arity > 2 then z, r, from_c = classify(c, scope) end
  local first, has_params = x or y or z, from_a or from_b or from_c
  if has_params and (from_a == Complex or from_b == Complex or from_c == Complex) then
    return expression.apply_to_complex(operator, { a, b, c })
  end
  if not first then return apply_to_numbers(operator, { p, q, r }, scope and has_params) end
  local shape, device = first._shape, first._device
  if y and (y._shape ~= shape or y._device ~= device) then shape = broadcast(shape, device, y) end
  if z then shape = broadcast(shape, device, z) end
  local computed = x and x._value == false and settle(x, operator.word, shape)
  computed = y and y._value == false and settle(y, operator.word, shape) or computed
  computed = z and z._value == false and settle(z, operator.word, shape) or computed
  if computed then x, y, z = as_it_stands(x), as_it_stands(y), as_it_stands(z) end

  ---@type any, offload.Recipe?
  local form, recipe = not has_params and promoted[device], nil
  form = form and form[operator]
  form = form and form[x and x._form or a_kind]
  form = form and form[y and y._form or b_kind]
  ---@type any
  local operands = form and form.steps <= MOST_STEPS and join(x, p, y, q)
  if not operands or #operands > MOST_OPERANDS then
    local terms, numbers = { x, y, z }, { p, q, r }
    for i in pairs(terms) do numbers[i] = nil end
    keep_small(terms, arity)
    x, y, z = terms[1], terms[2], terms[3]
    -- Outside a capture only a loop's or branch's flag, which has one element, is ever written again.
    form, operands, recipe = promote(operator, { a, b, c }, terms, numbers, device, scope,
      has_params and (scope or shape.size == 1))
  end
  local unseen = not scope and x and x._value == nil and not x.guard.watched and leaves.watch(x)
  if not scope and y and y._value == nil and not y.guard.watched then unseen = watch(y, unseen) end
  return create(form, shape, device, operands, scope, recipe, z and not scope and watch(z, unseen) or unseen)
end
expression.apply = apply

---@param value any
---@param action string for errors
---@return offload.Term
local function take(value, action)
  local term = known[value] or value ~= nil and type(value) ~= "string" and classify(value, pending.scope())
  return term or core.fail(("%s takes an array, got a %s"):format(action, kind_of(value)))
end

--- An array, expression or param as a term that other work takes in.
---@param value any
---@param action string for errors
---@return offload.Term
function expression.take(value, action)
  local term = take(value, action)
  if not (term._recipe and term._scope) then return term end
  local bound = snapshot(term)
  bound._operands, bound._recipe = params.bind(bound), nil
  return bound
end

--- An array, expression or param as a leaf, which has memory of its own.
---@param value any
---@param action string
---@return offload.Leaf
function expression.target(value, action)
  if getmetatable(value) == "offload.expression" then value = pending.evaluate(value) end
  return expression.take(value, action) --[[@as offload.Leaf]]
end

--- Refuses all writes to a new expression that a script would take for a view, since the viewed array would not change.
---@param value any
---@return offload.Array value
function expression.make_read_only(value)
  rawset(value, "_read_only", true)
  if value._value then core.make_read_only(value._value) end
  return value
end

---@param value any
---@param dtype offload.Dtype
---@return offload.Array
function expression.convert(value, dtype)
  local to, term, scope = types.check(dtype), take(value, "astype"), pending.scope()
  if term._form.steps > MOST_STEPS then term = leaf_of(pending.evaluate(term)) end
  local part = not scope and getmetatable(value) == "offload.param" and value
    or term._recipe and snapshot(term)
  local operands = term._operands --[[@as any[] ]]
  return expression.compose(forms.convert(term._form, to), term._shape, term._device,
    move(operands, 1, #operands, 1, {}), part and { part, to = to })
end

--- Converts a value. A device scalar must fit the type, as the Lua number in its place would have to.
---@param value any
---@param to offload.Type
---@return offload.Array
function expression.as_element(value, to)
  if not (scalars[value] and narrowing.may_fail(types.all[value.dtype], to)) then
    return expression.convert(value, to.name)
  end
  return narrowing.convert(value:eval(), to)
end

--- Applies an operator to operands of which some are device scalars, in the types that Lua numbers
--- in their place would lead to.
---@param operator offload.Operator
---@param operands any[]
---@return offload.Array
function expression.apply_to_scalars(operator, operands)
  local scope, own, common, device, has_array, float = pending.scope(), {}, nil, nil, false, false
  local all_numbers = true
  for i = 1, operator.arity do
    local term, number, from = classify(operands[i], scope)
    if from == Complex then return expression.apply_to_complex(operator, operands) end
    local is_mask = operator.selects and i == 1
    if term and scalars[operands[i]] then
      own[i], device = term._form.type, term._device
      float = float or not is_mask and (own[i].kind == "f" or own[i].kind == "c")
      all_numbers = all_numbers and own[i].kind ~= "b" and own[i].kind ~= "c"
    elseif term then
      has_array = true
      if not is_mask then common = types.promote(common or term._form.type, term._form.type, term._device) end
    else
      float = float or not is_mask and math_type(params.value_of(number, {})) == "float"
    end
  end
  if operator.differs and not has_array and all_numbers then return core.apply_as_lua(operator, operands) end
  float = float or not has_array and operator.name == "^" -- as in Lua
  local wanted = types.with_number(common or types.all.bool, float, device --[[@as offload.Device]])
  if operator.lifts == "quotient" or operator.lifts == "float" then -- so `bytes / total` does not wrap the total
    wanted = forms.working_type(operator, wanted, device --[[@as offload.Device]])
  end
  -- Integers are compared by value, so one that the arrays' type cannot hold must not wrap.
  local by_value = (operator.test or operator.bound) and (common or wanted).kind ~= "f"
  for i, of in pairs(own) do
    local keeps = by_value or operator.combine or of.kind == "b" or operator.selects and i == 1
    local to = of.part and types.complex_for(wanted, device --[[@as offload.Device]]) or keeps and of or wanted
    if operator.bound and has_array and narrowing.may_fail(of, wanted) then
      -- A bound that no element can reach changes nothing, so only its other side must fit.
      operands[i], to = apply(operator, operands[i], operator.bound == 1 and wanted.least or wanted.greatest), wanted
    end
    operands[i] = expression.as_element(operands[i], to)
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
    return expression.compose(part._form, part._shape, part._device, part._operands, part._recipe)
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

return expression
