--- Keeping what a capture worked out from params true when they change.
---
--- A rule is a function that the graph keeps, and that `set` and `swap` call with the new values
--- before anything changes. It lists new values for params of its own, which the graph's nodes use,
--- or it raises to refuse the change. Rules repeat the plain call's own steps, so both agree.
local core = require "offload.core"
local forms = require "offload.compute.forms"
local promotion = require "offload.compute.promotion"

local getmetatable, math_type, type = getmetatable, math.type, type

local params = {}

--- The values of the params and formulas that were looked at so far, and of those about to change.
---@alias offload.Values table<any, any>

--- An operator over numbers and params, with no array among them.
---@class offload.Formula
---@field operator offload.Operator
---@field parts any[]
params.Formula = { __name = "offload.formula", __metatable = "offload.formula" }

--- How an expression with params was written: an operator over terms and numbers, or a conversion.
---@class offload.Recipe
---@field operator? offload.Operator
---@field to? offload.Type
---@field [integer] any

local WEAK_KEYS = { __mode = "k" }

---@param param offload.Param
---@param values offload.Values
---@return any
local function held_by(param, values)
  if values[param] == nil then values[param] = core.param_value(param) end
  return values[param]
end

local value_of

--- The value of a formula's part. It is remembered, as a formula may share its parts many times over.
---@param formula offload.Formula
---@param position integer
---@param values offload.Values
---@return number?
local function value_of_part(formula, position, values)
  local part = formula.parts[position]
  local value = values[part]
  if math_type(value) then return value end
  value = value_of(part, values)
  if type(part) == "table" then values[part] = value end
  if value ~= true and value ~= false then return value end
  local operator = formula.operator
  if not (operator.test or operator.selects and position > 1) then core.fail(promotion.BOOLEAN_MASK) end
  return value and 1 or 0
end

--- What a number, boolean, param or formula comes to.
---@param number any
---@param values offload.Values
---@return number|boolean
function value_of(number, values)
  local kind = type(number)
  if kind == "userdata" then
    local held = held_by(number, values)
    if math_type(held) or type(held) == "boolean" then return held end
    core.fail "this param is a number in a captured expression, so it must stay one"
  end
  if kind ~= "table" then return number end
  local operator = number.operator
  local a = value_of_part(number, 1, values)
  local b = operator.arity > 1 and value_of_part(number, 2, values) or nil
  local c = operator.arity > 2 and value_of_part(number, 3, values) or nil
  local computed, result = pcall(operator.on_numbers, a, b, c)
  if computed then return result end
  return core.fail(("cannot apply %s to the number%s %s"):format(operator.name, b and "s" or "",
    table.concat({ a, b, c }, " and ")))
end
params.value_of = value_of

--- Gives the captured graph a rule, which depends on the params in `values`.
---@param values offload.Values
---@param rule fun(values: offload.Values, changes: any[])
local function add_rule(values, rule)
  core.keep_rule(rule)
  for source in pairs(values) do
    if type(source) == "userdata" then core.rules_of(source, setmetatable({}, WEAK_KEYS))[rule] = true end
  end
end

---@param changes any[]
---@param param offload.Param
---@param value any
---@param kernel? offload.Kernel
local function add_change(changes, param, value, kernel)
  local count = #changes
  changes[count + 1], changes[count + 2], changes[count + 3] = param, value, kernel or false
end

local NO_RULES = {}

--- Lists all that must change when one or two params do.
---@param p offload.Param
---@param p_value any
---@param q? offload.Param
---@param q_value? any
---@return any[] changes a param, its value, and a kernel or false, for each
function core.follow_params(p, p_value, q, q_value)
  if p_value == nil then core.fail "a param holds an argument or a range, got nil" end
  -- The nils make room for two more changes.
  local values, changes = { [p] = p_value }, { p, p_value, false, nil, nil, nil, nil, nil, nil }
  local rules = core.rules_of(p) or NO_RULES
  if q then
    values[q] = q_value
    add_change(changes, q, q_value)
  end
  for rule in next, rules do rule(values, changes) end
  if not q then return changes end
  for rule in next, core.rules_of(q) or NO_RULES do
    if not rules[rule] then rule(values, changes) end
  end
  return changes
end

--- In a capture, a kernel's argument that follows a param of a number, or a formula.
---@param number offload.Param|offload.Formula
---@return offload.Param
function params.argument(number)
  if type(number) == "userdata" then return core.tie_layout(number) end
  local present = {}
  local result = core.api.param(value_of(number, present))
  add_rule(present, function(values, changes) add_change(changes, result, value_of(number, values)) end)
  return result
end

---@param value any
---@return string
local function text_of(value)
  return type(value) == "table" and "[" .. table.concat(value, ", ") .. "]" or tostring(value)
end

--- Reads something of what a param holds. A capture gets a plain Lua value, which cannot follow
--- the param, so from then on the param must keep it.
---@generic T
---@param param offload.Param
---@param what string
---@param read fun(held: any, what: string): T
---@return T
function params.read(param, what, read)
  local present = {}
  local result = read(held_by(param, present), what)
  if not core.capturing() then return result end
  local was = text_of(result)
  add_rule(present, function(values)
    local now = text_of(read(values[param], what))
    if now == was then return end
    core.fail(("a capture read this param's %s, so that must stay %s while its graph is open; got %s"):format(
      what, was, now))
  end)
  return result
end

---@param part any of a recipe
---@return boolean
local function is_term(part) return type(part) == "table" and getmetatable(part) == nil end

--- How a param or formula in a recipe becomes an operand, for as long as it keeps its kind.
---@class offload.Input
---@field source offload.Param|offload.Formula
---@field kind "integer"|"float"|"boolean"
---@field convert function from promotion.converter, which takes the next three
---@field operator offload.Operator
---@field of offload.Type
---@field position integer
---@field at integer its index among the operands
---@field last integer that of its operator's last operand

--- Works a term's form and operands out again from its recipe, and lists its inputs.
---@param term offload.Term
---@param values offload.Values
---@param inputs offload.Input[]
---@param before integer how many operands come before the term's
---@return offload.Term
local function replay(term, values, inputs, before)
  local recipe = term._recipe
  if not recipe then return term end
  if recipe.to then
    local part = replay(recipe[1], values, inputs, before)
    return { _form = forms.convert(part._form, recipe.to), _operands = part._operands }
  end
  local operator, terms, numbers, own, at = recipe.operator, {}, {}, {}, before
  for i = 1, operator.arity do
    local part = recipe[i]
    if is_term(part) then
      terms[i] = replay(part, values, inputs, at)
      at = at + #terms[i]._operands
    else
      numbers[i], at = value_of(part, values), at + 1
      if getmetatable(part) then
        own[#own + 1] = { source = part, kind = math_type(numbers[i]) or "boolean", position = i, at = at }
      end
    end
  end
  local form, operands, of = promotion.combine(operator, terms, numbers, term._device)
  for _, input in ipairs(own) do
    input.convert, input.operator, input.of = promotion.converter(operator, input.position), operator, of
    input.last, inputs[#inputs + 1] = before + #operands, input
  end
  return { _form = form, _operands = operands }
end

--- Lists the changes of a term's slots, if no input has changed its kind. Then the form is the same too.
---@param inputs offload.Input[]
---@param slots table<integer, offload.Param>
---@param values offload.Values
---@param changes any[]
---@return boolean listed
local function convert_inputs(inputs, slots, values, changes)
  for i = 1, #inputs do
    local source = inputs[i].source
    values[source] = values[source] or value_of(source, values)
    if math_type(values[source]) ~= inputs[i].kind then return false end
  end
  local count = #changes
  for i = 1, #inputs do
    local input = inputs[i]
    local held, tie = input.convert(input.operator, values[input.source], input.of, input.position)
    changes[count + 1], changes[count + 2], changes[count + 3], count = slots[input.at], held, false, count + 3
    if tie then
      changes[count + 1], changes[count + 2], changes[count + 3], count = slots[input.last], tie, false, count + 3
    end
  end
  return true
end

--- A copy of a term for a rule to replay, which keeps no array alive once its param has let go.
---@param term offload.Term
---@return offload.Term
local function without_arrays(term)
  local recipe, operands = term._recipe, {}
  for i, operand in ipairs(term._operands --[[@as any[] ]]) do operands[i] = math_type(operand) and operand or true end
  local copy = recipe and { operator = recipe.operator, to = recipe.to }
  for i, part in ipairs(recipe or {}) do copy[i] = is_term(part) and without_arrays(part) or part end
  return { _form = term._form, _device = term._device, _operands = operands, _recipe = copy }
end

--- The operands for a node that computes a term, converted to `to` if that is given. In a capture
--- their numbers follow the term's params. The types may come to differ as well, where whoever
--- launches sets `operands.launch.kernel_for`, and the result keeps its type.
---@param term offload.Term
---@param to? offload.Type
---@return any[] operands
function params.bind(term, to)
  if not (term._recipe and term._scope) then return term._operands --[[@as any[] ]] end
  local source, present, inputs = without_arrays(term), {}, {}
  local first = replay(term, present, inputs, 0)
  local captured, slots, launch = forms.convert(first._form, to or first._form.type), {}, {}
  local operands = table.move(first._operands --[[@as any[] ]], 1, #first._operands, 1, { launch = launch })
  for i, operand in ipairs(operands) do
    if math_type(operand) then
      slots[i] = core.api.param(operand)
      operands[i] = slots[i]
    end
  end
  -- Something else may refuse a change that was replayed. `accepted` is part of that change, so it tells.
  local proposed, replays, accepted = nil, 0, core.api.param(0)
  add_rule(present, function(values, changes)
    if proposed and core.param_value(accepted) == replays then inputs = proposed end
    proposed = nil
    if convert_inputs(inputs, slots, values, changes) then return end
    local listed = {}
    local now, kernel_for = replay(source, values, listed, 0), launch.kernel_for
    local form = forms.convert(now._form, to or now._form.type)
    if form.type ~= captured.type or not (kernel_for or forms.same(form, captured)) then
      core.fail("this param was captured in an expression whose type would change between integer and float; "
        .. "keep to one kind of number (1 or 1.0), or store the expression with assign")
    end
    local kernel = kernel_for and kernel_for(form)
    for i, slot in pairs(slots) do add_change(changes, slot, now._operands[i], kernel) end
    proposed, replays = listed, replays + 1
    add_change(changes, accepted, replays)
  end)
  return operands
end

return params
