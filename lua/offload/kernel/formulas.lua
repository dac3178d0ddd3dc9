--- Conditions on a launch, which proofs make and launches evaluate.
local intervals = require "offload.kernel.intervals"
local ir = require "offload.kernel.ir"
local polynomials = require "offload.kernel.polynomials"

local formulas = {}

--- A boolean, both or either of two formulas, or that a sum of `terms` is not negative.
---@alias offload.Condition boolean|{ op: "all"|"any"?, [integer]: offload.Condition, terms: offload.ConditionTerm[]? }

---@alias offload.ConditionTerm { coefficient: number, [integer]: offload.IrNode }

---@param a offload.Condition
---@param b offload.Condition
---@return offload.Condition
function formulas.all(a, b)
  if a == true or a == b then return b end
  return a and (b == true and a or b and { op = "all", a, b })
end

---@param a offload.Condition
---@param b offload.Condition
---@return offload.Condition
function formulas.any(a, b)
  if not a or a == b then return b end
  return (a == true or b == true) or b and { op = "any", a, b } or a
end

---@param p offload.Polynomial of uniform symbols
---@param symbols table<integer, offload.IrNode>
---@param given offload.Assumptions
---@return offload.Condition that it is not negative
function formulas.atom(p, symbols, given)
  local terms, least, greatest = {}, 0, 0
  for key, coefficient in pairs(p) do
    local term, low, high = { coefficient = coefficient }, 1, 1
    for i, id in ipairs(polynomials.factors(key)) do
      term[i] = symbols[id]
      local a, b = intervals.of(term[i], given)
      if i == 1 then
        low, high = a, b
      elseif low >= 0 and a >= 0 and b > 0 and high > 0 then
        low, high = low * a, high * b
      else
        low, high = -math.huge, math.huge
      end
    end
    terms[#terms + 1] = term
    least = least + coefficient * (coefficient > 0 and low or high)
    greatest = greatest + coefficient * (coefficient > 0 and high or low)
  end
  return least >= 0 or greatest >= 0 and { terms = terms }
end

--- Calls `visit` with each input that a formula depends on.
---@param formula offload.Condition|offload.IrNode|offload.ConditionTerm
---@param visit fun(input: offload.IrNode)
---@param seen table
function formulas.each_input(formula, visit, seen)
  if type(formula) ~= "table" or seen[formula] then return end
  seen[formula] = true
  if formula.op == "input" then visit(formula --[[@as offload.IrNode]]) end
  for _, part in ipairs(formula.terms or formula) do formulas.each_input(part, visit, seen) end
end

---@param terms offload.ConditionTerm[]
---@param measure fun(input: offload.IrNode): integer?
---@param known table
---@return boolean
local function is_not_negative(terms, measure, known)
  local sum, size = 0.0, 0.0
  for _, term in ipairs(terms) do
    local product = term.coefficient
    for _, factor in ipairs(term) do
      local value = ir.evaluate(factor, measure, known)
      if not value then return false end
      product = product * value
    end
    sum, size = sum + product, size + math.abs(product)
  end
  return sum >= (size < 2 ^ 53 and 0 or size * 2 ^ -40) -- a large sum has been rounded
end

---@param formula offload.Condition
---@param measure fun(input: offload.IrNode): integer?
---@param known table what has been worked out for this launch
---@return boolean
function formulas.holds(formula, measure, known)
  if type(formula) == "boolean" then return formula end
  local result = known[formula]
  if result ~= nil then return result end
  if formula.terms then
    result = is_not_negative(formula.terms, measure, known)
  else
    result = formulas.holds(formula[1], measure, known)
    if result == (formula.op == "all") then result = formulas.holds(formula[2], measure, known) end
  end
  known[formula] = result
  return result
end

return formulas
