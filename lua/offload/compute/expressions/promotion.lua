--- How an operator meets its operands: the type that it works in, and what becomes of numbers.
local core = require "offload.core"
local forms = require "offload.compute.expressions.forms"
local types = require "offload.compute.types"

local HUGE, math_type, move, round = math.huge, math.type, table.move, core.round

local promotion = {}

promotion.BOOLEAN_MASK = "a Lua boolean is no mask: `<` and `==` do not compare arrays, but :lt and :eq do; "
  .. ":any and :all give an array if you pass { keepdims = true }"

--- The type that the arrays among the operands promote to. The mask of `where` has no say.
---@param operator offload.Operator
---@param terms table<integer, offload.Term>
---@param device offload.Device
---@return offload.Type
local function type_of_arrays(operator, terms, device)
  local common
  for i = operator.selects and 2 or 1, operator.arity do
    local term = terms[i]
    if term then common = common and types.promote(common, term._form.type, device) or term._form.type end
  end
  return common or types.all.bool
end

--- Whether the kernel takes any number as it is, so that a param can be its argument.
---@param operator offload.Operator
---@param terms table<integer, offload.Term>
---@param device offload.Device
---@return boolean
function promotion.takes_any_number(operator, terms, device)
  if operator.combine then return false end
  local of = type_of_arrays(operator, terms, device)
  return (of.kind == "f" or of.kind == "c") and of.size > 2 and not operator.test
    and (not operator.selects or terms[1] ~= nil)
end

--- A value of an integer type with no other between it and the number, and the sign of the value
--- minus the number.
---@param of offload.Type
---@param number number not NaN
---@return number held
---@return integer sign
local function nearest_integer(of, number)
  local least, greatest = of.kind == "i" and of.least or 0, of.greatest or 1
  if number < least then return least, 1 end
  if of.name == "u64" and number > greatest then
    if number < 2.0 ^ 64 then return number, 0 end
    return -1, -1 -- all bits set
  end
  if number > greatest then return greatest, -1 end
  local held = math.floor(number)
  return held, held < number and -1 or 0
end

--- An array is compared with a number by value, without leaving the array's type: the kernel gets the
--- nearest number that the type holds, and the answer for the elements that equal that.
---@param operator offload.Operator
---@param number number
---@param of offload.Type
---@param position integer of the number among the operands
---@return number held
---@return integer? tie
local function comparand_for(operator, number, of, position)
  if of.part then return number end
  local test, side = operator.on_numbers, position == 1 and -1 or 1
  local held, sign -- the sign is that of an element minus the number
  if of.kind == "f" then
    -- A float stands for its nearest, so that x:eq(0.1) finds 0.1, unless it is out of the type's range.
    held = round(of.name, number)
    local exactly = held == 0 or held == HUGE or held == -HUGE or math_type(number) == "integer"
    sign = exactly and (held < number and -1 or held > number and 1) or 0
  elseif number ~= number then
    held, sign = nearest_integer(of, test(-side, 0) == 1 and -HUGE or HUGE), number
  elseif of.name == "u64" and math_type(number) == "integer" and test(-1, 0) == test(1, 0) then
    held, sign = number, 0 -- eq and ne find an element by what reading it gives
  else
    held, sign = nearest_integer(of, number)
  end
  return held, test(side * sign, 0)
end

---@param operator offload.Operator
---@param term offload.Term
---@param number number
---@param array_first boolean
---@return offload.Form
---@return any[] operands
---@return offload.Type
local function compare_with_number(operator, term, number, array_first)
  local of = term._form.type
  local held, tie = comparand_for(operator, number, of, array_first and 2 or 1)
  local own, slot = term._operands --[[@as any[] ]], forms.number[of]
  local operands = move(own, 1, #own, array_first and 1 or 2, array_first and {} or { held })
  if array_first then operands[#operands + 1] = held end
  operands[#operands + 1] = tie
  return forms.apply(operator.with_tie, of, array_first and term._form or slot, array_first and slot or term._form,
    slot), operands, of
end

--- What the kernel gets for a number that is an operand in this type.
---@param operator offload.Operator
---@param number any
---@param of offload.Type
---@return any
local function argument_for(operator, number, of)
  if of.name == "f16" then return round("f16", number) end
  if not of.least then return number end
  local held, sign = number, number < of.least and 1 or number > of.greatest and -1 or 0
  if operator.bound then held, sign = nearest_integer(of, number) end
  -- A bound that no element can reach changes nothing.
  if sign == 0 or sign == operator.bound then return held end
  return core.fail(("%d is out of range for %s; convert the array with astype first"):format(number, of.name))
end

---@param _ offload.Operator
---@param number number
---@return integer
local function mask_for(_, number) return number ~= 0 and 1 or 0 end

--- The function with which `combine` turns the number at this position into the kernel's. A comparison's
--- gives a second number, which is the last of the operator's operands.
---@param operator offload.Operator
---@param position integer
---@return fun(operator: offload.Operator, number: number, of: offload.Type, position: integer): number, integer?
function promotion.converter(operator, position)
  return operator.with_tie and comparand_for or operator.selects and position == 1 and mask_for or argument_for
end

--- The form and the operands of an operator's result. Each operand is in `terms` or in `numbers`.
---@param operator offload.Operator
---@param terms table<integer, offload.Term>
---@param numbers table<integer, any> numbers and booleans, and params where it takes any number
---@param device offload.Device
---@return offload.Form
---@return any[] operands
---@return offload.Type? of what its numbers were converted to
function promotion.combine(operator, terms, numbers, device)
  if operator.combine then return operator.combine(terms, numbers, device) end
  local common, selects = type_of_arrays(operator, terms, device), operator.selects
  for i = 1, operator.arity do
    local number = numbers[i]
    if number == true or number == false then
      if not (operator.test or selects and i > 1) then core.fail(promotion.BOOLEAN_MASK) end
      numbers[i] = number and 1 or 0
    elseif number and not (selects and i == 1) then
      common = types.with_number(common, math_type(number) ~= "integer", device)
    end
  end
  if operator.with_tie and not common.part and (numbers[1] or numbers[2]) then
    return compare_with_number(operator, terms[1] or terms[2], numbers[1] or numbers[2], not numbers[1])
  end
  local working, operands, parts = forms.working_type(operator, common, device), {}, numbers
  for i = 1, operator.arity do
    local term = terms[i]
    if term then
      local own = term._operands --[[@as any[] ]]
      move(own, 1, #own, #operands + 1, operands)
      parts[i] = term._form
    elseif selects and i == 1 then
      operands[1], parts[i] = mask_for(operator, numbers[i]), forms.number[types.all.bool]
    else
      operands[#operands + 1] = argument_for(operator, numbers[i], working)
      parts[i] = forms.number[working.part or working]
    end
  end
  return forms.apply(operator, working, parts[1], parts[2], parts[3]), operands, working
end

return promotion
