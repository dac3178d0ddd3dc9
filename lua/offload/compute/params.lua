--- Keeping what a capture worked out from params true when they change.
---
--- A rule is a function that the graph keeps, and that `set` and `swap` call with the new values
--- before anything changes. It lists new values for params of its own, which the graph's nodes use,
--- or it raises to refuse the change. Rules repeat the plain call's own steps, so both agree.
---
--- A rule may have a shortcut for the usual change, which is `set` with another number of the same kind.
--- It takes the number, and returns each param to change, or nil, with its value.
--- If it raises, the rule decides.
local core = require "offload.core"
local forms = require "offload.compute.expressions.forms"
local promotion = require "offload.compute.expressions.promotion"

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

--- The params that follow others: how the value of each is worked out, and the rule that sets it.
---@type table<offload.Param, { compute: fun(values: offload.Values): any, rule: function }>
local derived = setmetatable({}, WEAK_KEYS)

---@param param offload.Param
---@param values offload.Values
---@return any
local function held_by(param, values)
  if values[param] == nil then
    values[param] = derived[param] and derived[param].compute(values) or core.param_value(param)
  end
  return values[param]
end
params.held_by = held_by

--- What a number, boolean, param or formula comes to.
---@param number any
---@param values offload.Values
---@return number|boolean
local function value_of(number, values)
  if type(number) == "userdata" then
    local held = held_by(number, values)
    if math_type(held) or type(held) == "boolean" then return held end
    core.fail "this param is a number in a captured expression, so it must stay one"
  end
  if type(number) ~= "table" then return number end
  if values[number] then return values[number] end
  local operator, parts = number.operator, {}
  for i, part in ipairs(number.parts) do
    local value = value_of(part, values)
    if type(value) == "boolean" then
      if not (operator.test or operator.selects and i > 1) then core.fail(promotion.BOOLEAN_MASK) end
      value = value and 1 or 0
    end
    parts[i] = value
  end
  local computed, result = pcall(operator.on_numbers, parts[1], parts[2], parts[3])
  if not computed then
    core.fail(("cannot apply %s to the number%s %s"):format(operator.name, parts[2] and "s" or "",
      table.concat(parts, " and ")))
  end
  values[number] = result
  return result
end
params.value_of = value_of

-- A formula may share its parts many times over, which only value_of computes once.
local MOST_SHORTCUT_DEPTH = 5

---@return any
local function no_shortcut() error "no shortcut" end

local function same(number) return number end

--- What a number, param or formula comes to, as a function of the number in one param.
---@param part any
---@param param offload.Param
---@param depth integer
---@return fun(number: number): number
local function function_of(part, param, depth)
  if rawequal(part, param) then return same end
  if math_type(part) then return function() return part end end
  if type(part) == "userdata" then
    return function()
      local held = core.param_value(part)
      return math_type(held) and held or no_shortcut()
    end
  end
  if type(part) ~= "table" or depth == MOST_SHORTCUT_DEPTH then return no_shortcut end
  local compute, parts = part.operator.on_numbers, {}
  for i, inner in ipairs(part.parts) do parts[i] = function_of(inner, param, depth + 1) end
  local a, b, c = parts[1], parts[2], parts[3]
  return function(number) return compute(a(number), b and b(number), c and c(number)) end
end

--- The order in which rules were made.
---@type table<function, integer>
local serials = setmetatable({}, WEAK_KEYS)
local last_serial = 0

--- Has the params in `values` call a rule, for as long as something else keeps that rule.
---@param values offload.Values
---@param rule fun(values: offload.Values, changes: any[])
---@param shortcut_for? fun(param: offload.Param): function
local function subscribe(values, rule, shortcut_for)
  if not serials[rule] then serials[rule], last_serial = last_serial + 1, last_serial + 1 end
  for source in pairs(values) do
    if type(source) == "userdata" then
      core.rules_of(source, setmetatable({}, WEAK_KEYS))[rule] = shortcut_for and shortcut_for(source) or no_shortcut
    end
  end
end
params.subscribe = subscribe

--- Gives the captured graph a rule, which depends on the params in `values`.
---@param values offload.Values
---@param rule fun(values: offload.Values, changes: any[])
---@param shortcut_for? fun(param: offload.Param): function
local function add_rule(values, rule, shortcut_for)
  core.keep_rule(rule)
  subscribe(values, rule, shortcut_for)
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

---@param a function
---@param b function
---@return boolean
local function is_older(a, b) return serials[a] < serials[b] end

--- Calls the rules of a param, but not those in `done`. Rules have no order, so if one refuses, they are called again
--- from the oldest, and the error is the same each time.
---@param rules table<function, function>
---@param done table<function, function>
---@param values offload.Values
---@param changes any[]
local function call_rules(rules, done, values, changes)
  for rule in pairs(rules) do
    local accepted, problem = true, nil
    if not done[rule] then accepted, problem = pcall(rule, values, changes) end
    if not accepted then
      local older = {}
      for other in pairs(rules) do older[#older + 1] = is_older(other, rule) and other or nil end
      table.sort(older, is_older)
      for _, other in ipairs(older) do other(values, changes) end
      error(problem, 0)
    end
  end
end

--- Lists all that must change when one or two params do.
---@param p offload.Param
---@param p_value any
---@param q? offload.Param
---@param q_value? any
---@return any[] changes a param, its value, and a kernel or false, for each
function core.follow_params(p, p_value, q, q_value)
  if derived[p] or derived[q] then core.fail "this param follows another, so change that one" end
  if p_value == nil then core.fail "a param holds an argument or a range, got nil" end
  local values, changes, rules = { [p] = p_value }, { p, p_value, false }, core.rules_of(p) or NO_RULES
  if q then
    values[q] = q_value
    add_change(changes, q, q_value)
  end
  call_rules(rules, NO_RULES, values, changes)
  if q then call_rules(core.rules_of(q) or NO_RULES, rules, values, changes) end
  return changes
end

--- Makes a param that follows a formula, or a function of params. The caller keeps its rule.
---@param source offload.Formula|fun(values: offload.Values): any
---@param is_needed? fun(follower: offload.Param): boolean whether it must still follow
---@return offload.Param follower
---@return function rule
function params.follow(source, is_needed)
  local is_formula, present = type(source) == "table", {}
  local compute = is_formula and function(values) return value_of(source, values) end or source
  local result = core.api.param(compute(present))
  local function rule(values, changes)
    if not is_needed or is_needed(result) then add_change(changes, result, compute(values)) end
  end
  subscribe(present, rule, function(param)
    local shortcut = is_formula and function_of(source, param, 0) or no_shortcut
    return function(given) return result, shortcut(given) end
  end)
  return result, rule
end

--- In a capture, a kernel's argument that follows a param of a number, or a formula.
---@param number offload.Param|offload.Formula
---@return offload.Param
function params.argument(number)
  if type(number) == "userdata" then return core.tie_layout(number) end
  local result, rule = params.follow(number --[[@as offload.Formula]])
  core.keep_rule(rule)
  return result
end

--- Gives the captured graph a rule that also runs when an array is replaced by one like it.
---@param present offload.Values
---@param rule fun(values: offload.Values, changes: any[])
function params.watch(present, rule)
  add_rule(present, rule)
  for source in pairs(present) do
    if type(source) == "userdata" then core.watch_arrays(source) end
  end
end

--- In a capture, a param that always holds what `compute` makes of other params.
---@param compute fun(values: offload.Values): any
---@return offload.Param
function params.derive(compute)
  local present = {}
  local result = core.api.param(compute(present))
  local function rule(values, changes) add_change(changes, result, held_by(result, values)) end
  params.watch(present, rule)
  derived[result] = { compute = compute, rule = rule }
  core.rules_of(result, setmetatable({}, WEAK_KEYS)) -- so that `set` comes here, to be refused
  core.watch_arrays(result)
  return result
end

--- In a capture, a param that holds a view of whatever array another holds.
---@param source offload.Param
---@param make fun(array: offload.Array): offload.Array
---@return offload.Param
function params.view(source, make)
  return params.derive(function(values)
    local held = held_by(source, values)
    if getmetatable(held) ~= "offload.array" then core.fail "a param must hold an array for a capture to view it" end
    return make(held)
  end)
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
    local now = text_of(read(held_by(param, values), what))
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
  local operator, terms, numbers, own, at = assert(recipe.operator), {}, {}, {}, before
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

--- The slots and their numbers, for the inputs from the ith on. Raises if one has changed its kind.
---@param inputs offload.Input[]
---@param i integer
---@param functions (fun(number: number): number)[] of the inputs
---@param slots table<integer, offload.Param>
---@param given number
---@return any ...
local function convert_inputs(inputs, i, functions, slots, given)
  local input, number = inputs[i], functions[i](given)
  if math_type(number) ~= input.kind then no_shortcut() end
  local held, tie = input.convert(input.operator, number, input.of, input.position)
  local slot, tie_slot = slots[input.at], tie and slots[input.last]
  if not inputs[i + 1] then return slot, held, tie_slot, tie end
  return slot, held, tie_slot, tie, convert_inputs(inputs, i + 1, functions, slots, given)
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
  local function take_accepted()
    inputs, proposed = core.param_value(accepted) == replays and proposed or inputs, nil
  end
  ---@param param offload.Param
  ---@return function
  local function shortcut_for(param)
    local functions = {}
    for i, input in ipairs(inputs) do functions[i] = function_of(input.source, param, 0) end
    return function(given)
      if proposed then take_accepted() end
      return convert_inputs(inputs, 1, functions, slots, given)
    end
  end
  add_rule(present, function(values, changes)
    take_accepted()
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
  end, shortcut_for)
  return operands
end

return params
