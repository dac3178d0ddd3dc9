--- A quick way through the usual binary operation: contiguous arrays of one shape, and numbers,
--- outside a capture. It remembers the form that the general way found, and leaves all else to it.
local core = require "offload.core"
local expression = require "offload.compute.expressions.expression"
local pending = require "offload.compute.expressions.pending"

local capturing, math_type, setmetatable, unpack = core.capturing, math.type, setmetatable, table.unpack
local leaves, roots, order = pending.leaves, pending.roots, pending.order
local Expression, apply = expression.metatable, expression.apply

local WEAK = { __mode = "kv" }

---@param a offload.Term
---@param b offload.Term
---@return any[]? operands nil when the two cannot simply be joined
local function join(a, b)
  if a._shape ~= b._shape or a._device ~= b._device then return nil end
  local left, right = a._operands --[[@as any[] ]], b._operands --[[@as any[] ]]
  local count, last = #left, right[1]
  if count <= 2 and not right[2] then
    if left[1] == last or left[2] == last then return nil end
    return count == 1 and { left[1], last } or { left[1], left[2], last }
  end
  local operands = { left[1], left[2], left[3], left[4] }
  for i = 5, count do operands[i] = left[i] end
  for j = 1, #right do
    local operand = right[j]
    -- An array that is there twice is better loaded once.
    for i = 1, count do
      if left[i] == operand and not math_type(operand) then return nil end
    end
    operands[count + j] = operand
  end
  return operands
end

---@param operator offload.Operator
---@return fun(a: any, b: any): any
return function(operator)
  -- By the forms of the two sides, where a number's is its math.type.
  local known = setmetatable({}, { __mode = "k" })

  return function(a, b)
    -- A side is taken if it is an array that was an operand before, or an unused expression.
    local left, right = leaves[a] or roots[a] and a, leaves[b] or roots[b] and b
    local term = left or right
    if not term or capturing()
      or left and (not left._plain or left ~= a and left.guard.changed)
      or right and (not right._plain or right ~= b and right.guard.changed) then
      return apply(operator, a, b)
    end
    ---@type any, any, any[]?
    local left_form, right_form, operands
    if left and right then
      left_form, right_form, operands = left._form, right._form, join(left, right)
    else
      local own = term._operands --[[@as any[] ]]
      if right then
        left_form, right_form = math_type(a), right._form
        operands = left_form and (own[2] and { a, unpack(own) } or { a, own[1] })
      else
        left_form, right_form = left._form, math_type(b)
        operands = right_form and { own[1], own[2] or b, own[3], own[4], unpack(own, 5) }
        if operands and own[2] then operands[#own + 1] = b end
      end
    end
    if not operands then return apply(operator, a, b) end

    local forms = known[left_form]
    local form = forms and forms[right_form]
    if form then
      if left == a then roots[a] = nil end
      if right == b then roots[b] = nil end
      local made = setmetatable({
        _form = form, _shape = term._shape, _device = term._device, _operands = operands,
        _scope = false, _value = false, _plain = true, _recipe = false,
      }, Expression)
      local place = order.last + 1
      order.last, roots[made] = place, place
      return made
    end

    local made = apply(operator, a, b)
    -- A number beside integers or halves is converted each time, and a long expression may have been cut.
    local of = made._form.type
    if made._operands and #made._operands == #operands and (left and right or of.kind == "f" and of.size > 2)
      and made._form.steps > (left and left._form.steps or 0) + (right and right._form.steps or 0) then
      forms = forms or setmetatable({}, WEAK)
      known[left_form], forms[right_form], made._plain = forms, made._form, true
    end
    return made
  end
end
