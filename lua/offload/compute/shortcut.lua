--- A quick way through the usual binary operation: contiguous arrays of one shape, and numbers,
--- outside a capture. It remembers the form that the general way found, and leaves all else to it.
local core = require "offload.core"
local expression = require "offload.compute.expression"
local pending = require "offload.compute.pending"

local capturing, math_type, setmetatable = core.capturing, math.type, setmetatable
local leaves, roots, order = pending.leaves, pending.roots, pending.order
local Expression, apply = expression.metatable, expression.apply

local WEAK = { __mode = "kv" }

--- The term for an array that was an operand before, or for an expression that nothing has used.
---@param value any
---@return offload.Term?
local function plain_term(value)
  local leaf = leaves[value]
  if leaf then return leaf._plain and not leaf.guard.changed and leaf or nil end
  return roots[value] and value._plain and value or nil
end

---@param a offload.Term
---@param b offload.Term
---@return any[]? operands nil when the two cannot simply be joined
local function join(a, b)
  if a._shape ~= b._shape or a._device ~= b._device then return nil end
  local left, right = a._operands --[[@as any[] ]], b._operands --[[@as any[] ]]
  local count = #left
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
    local left, right = plain_term(a), plain_term(b)
    local term, operands = left or right, nil
    if not term or capturing() then return apply(operator, a, b) end
    ---@type any, any
    local left_form, right_form = left and left._form, right and right._form
    local own = term._operands --[[@as any[] ]]
    if left and right then
      operands = join(left, right)
    elseif right and math_type(a) then
      left_form, operands = math_type(a), { a, table.unpack(own) }
    elseif left and math_type(b) then
      right_form, operands = math_type(b), { own[1], own[2], own[3], own[4], table.unpack(own, 5) }
      operands[#own + 1] = b
    end
    if not operands then return apply(operator, a, b) end

    local forms = known[left_form]
    local form = forms and forms[right_form]
    if form then
      if left then roots[left] = nil end
      if right then roots[right] = nil end
      local made = setmetatable({
        _form = form, _shape = term._shape, _device = term._device, _operands = operands,
        _scope = false, _value = false, _plain = true,
      }, Expression)
      order.last = order.last + 1
      roots[made] = order.last
      return made
    end

    local made = apply(operator, a, b)
    -- A number beside integers must be checked each time, and a long expression may have been cut.
    if made._operands and #made._operands == #operands and (left and right or made._form.type.kind == "f")
      and made._form.steps > (left and left._form.steps or 0) + (right and right._form.steps or 0) then
      forms = forms or setmetatable({}, WEAK)
      known[left_form], forms[right_form], made._plain = forms, made._form, true
    end
    return made
  end
end
