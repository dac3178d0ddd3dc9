--- The fourth stage: for each index, a condition on the launch under which it is in bounds.
---
--- An integer is a polynomial, modulo 2^64, of symbols. Uniform symbols are known at the launch. To
--- show that a polynomial is not negative, the newest of its other symbols is replaced by one of its
--- bounds, and so on until only uniform ones are left. Bounds come from ranges, loops and guards.
--- A guard says something of a polynomial only if neither of its sides wraps, which is shown likewise.
local formulas = require "offload.kernel.formulas"
local intervals = require "offload.kernel.intervals"
local ir = require "offload.kernel.ir"
local polynomials = require "offload.kernel.polynomials"

local add, all, any, constant = polynomials.add, formulas.all, formulas.any, polynomials.constant

local proofs = {}

--- Proofs hold for sizes up to the first. Nothing between the second and its negation has wrapped.
proofs.MOST_SIZE = 1 << 40
local NO_WRAP = 2.0 ^ 46

--- The steps that one proof may take, and how many paths into a variable it follows.
local MOST_STEPS, MOST_CASES = 600, 16

--- Says that a polynomial is not negative.
---@class offload.Bound
---@field polynomial offload.Polynomial
---@field validity fun(): offload.Condition when that can be relied on
---@field valid? offload.Condition
---@field is_inductive? boolean

---@class offload.Prover
---@field symbols table<integer, offload.IrNode>
---@field polynomials table<offload.IrNode, offload.Polynomial>
---@field bounds table<offload.IrNode|offload.Facts, offload.Bound[]>
---@field given offload.Assumptions
---@field atoms table<string, offload.Condition>
---@field steps integer that are left
---@field assuming integer how many bounds are taken as true while they are being shown
local Prover = {}
Prover.__index = Prover

---@return offload.Prover
function proofs.new()
  local given = { most_size = proofs.MOST_SIZE, known = {}, narrow = {}, memo = {} }
  return setmetatable({ symbols = {}, polynomials = {}, bounds = {}, given = given, atoms = {}, assuming = 0 }, Prover)
end

---@param op string
---@param a offload.IrNode
---@param b offload.IrNode
---@return offload.IrNode
local function integer(op, a, b) return ir.free { kind = "integer", op = op, a, b } end

---@param node offload.IrNode
---@return offload.Polynomial?
function Prover:expand(node)
  local op, value = node.op, node.value
  if value then return math.abs(value + 0.0) <= proofs.MOST_SIZE and constant(value) or nil end
  if op == "+" or op == "-" then return add(self:of(node[1]), self:of(node[2]), op == "+" and 1 or -1) end
  if op == "*" then return add({}, self:of(node[1]), self:of(node[2])) end
  local step = op == "counter" and node[3].value
  if not (step and step > 1 and step < proofs.MOST_SIZE) then return nil end
  -- A counter that strides is its first value and a count of trips, which keeps what divides it.
  local trips = ir.free { kind = "integer", op = "trips", counter = node }
  trips.id = node.id
  self.symbols[trips.id] = trips
  return add(self:of(node[1]), polynomials.symbol(trips.id), step)
end

---@param node offload.IrNode an integer
---@return offload.Polynomial
function Prover:of(node)
  local found = self.polynomials[node] or self:expand(node)
  if not found then
    self.symbols[node.id or ir.free(node).id], found = node, polynomials.symbol(node.id)
  end
  self.polynomials[node] = found
  return found
end

--- The newest symbol that is not uniform.
---@param p offload.Polynomial
---@return offload.IrNode?
function Prover:newest(p)
  local newest
  for term in pairs(p) do
    for _, id in ipairs(polynomials.factors(term)) do
      if not ir.is_uniform(self.symbols[id]) and id > (newest or 0) then newest = id end
    end
  end
  return self.symbols[newest]
end

--- That the node's value is that of its polynomial, and not just equal to it modulo 2^64.
---@param node offload.IrNode
---@param known offload.Bound[]
---@return offload.Condition
function Prover:exact(node, known)
  local p = self:of(node)
  if self.symbols[node.id] == node or polynomials.as_number(p) then return true end
  if node.op ~= "counter" and intervals.within(node, self.given, 2.0 ^ 52) then return true end
  return all(self:show(add(constant(NO_WRAP), p, 1), known), self:show(add(constant(NO_WRAP), p, -1), known))
end

--- Adds the bound `high` - `low` - `gap` >= 0, which needs both to be exact.
---@param list offload.Bound[]
---@param low offload.IrNode
---@param high offload.IrNode
---@param gap integer
---@param known offload.Bound[] what holds where it comes from
---@param also? fun(): offload.Condition
function Prover:add_order(list, low, high, gap, known, also)
  local p = add(add(constant(-gap), self:of(high), 1), self:of(low), -1)
  list[#list + 1] = p and { polynomial = p, validity = function()
    local exact = all(self:exact(low, known), self:exact(high, known))
    return exact and all(exact, not also or also())
  end }
end

---@param low offload.IrNode
---@param high offload.IrNode
---@param gap integer
---@param known offload.Bound[]
---@return offload.Condition that the polynomials are in order
function Prover:show_order(low, high, gap, known)
  return self:show(add(add(constant(-gap), self:of(high), 1), self:of(low), -1), known)
end

--- Adds what follows from a condition.
---@param list offload.Bound[]
---@param condition offload.IrNode
---@param holds boolean
---@param known offload.Bound[]
function Prover:add_condition(list, condition, holds, known)
  local op, a, b = condition.op, condition[1], condition[2]
  if op == "not" then return self:add_condition(list, a, not holds, known) end
  if op == "variable" and not condition.carried and not condition.may_be_unset then
    local only
    for _, case in ipairs(condition.cases) do
      if case.value.value ~= not holds then only = only == nil and case end
    end
    if not only then return end
    known = self:known(only.facts)
    table.move(known, 1, #known, #list + 1, list)
    return self:add_condition(list, only.value, holds, known)
  end
  if not (ir.OPERATORS[op] and a.kind == "integer" and b.kind == "integer") then return end
  if op ~= "==" then
    return self:add_order(list, holds and a or b, holds and b or a, (op == "<") == holds and 1 or 0, known)
  end
  for _, pair in ipairs { { a, b }, { b, a } } do
    -- A number that is at least another, and is not that one, is greater.
    local at_least = not holds and function() return self:show_order(pair[1], pair[2], 0, known) end
    self:add_order(list, pair[1], pair[2], holds and 0 or 1, known, at_least or nil)
  end
end

---@param ... offload.Bound[]
---@return offload.Bound[]
local function union(...)
  local list, seen = {}, {}
  for _, bounds in ipairs { ... } do
    for _, bound in ipairs(bounds) do
      list[#list + 1], seen[bound] = not seen[bound] and bound or nil, true
    end
  end
  return list
end

---@param facts? offload.Facts
---@return offload.Bound[] the newest first
function Prover:known(facts)
  if not facts then return {} end
  if not self.bounds[facts] then
    local before, own = self:known(facts.before), {}
    self:add_condition(own, facts.condition, true, before)
    self.bounds[facts] = union(own, before)
  end
  return self.bounds[facts]
end

--- The bounds that follow from how a symbol was made, by its operation.
---@type table<string, fun(prover: offload.Prover, list: offload.Bound[], node: offload.IrNode, known: offload.Bound[])>
local DEFINITIONS = {}

function DEFINITIONS.position(prover, list, node) prover:add_order(list, node, node.extent, 0, {}) end

function DEFINITIONS.counter(prover, list, node)
  local first, limit, step, known = node[1], node[2], node[3], prover:known(node.facts)
  local function rises() return all(prover:exact(step, known), prover:show_order(ir.ZERO, step, 1, known)) end
  local function falls() return all(prover:exact(step, known), prover:show_order(step, ir.ZERO, 1, known)) end
  prover:add_order(list, first, node, 0, known, rises)
  prover:add_order(list, node, limit, 0, known, rises)
  prover:add_order(list, node, first, 0, known, falls)
  prover:add_order(list, limit, node, 0, known, falls)
end

function DEFINITIONS.trips(prover, list, node)
  local first, limit, step = table.unpack(node.counter)
  local known, span = prover:known(node.counter.facts), integer("-", limit, first)
  local function exact()
    return all(all(prover:exact(first, known), prover:exact(limit, known)), prover:exact(span, known))
  end
  prover:add_order(list, ir.ZERO, node, 0, known, exact)
  if ir.is_uniform(span) then return prover:add_order(list, node, integer("//", span, step), 0, known, exact) end
  local p = add(prover:of(span), prover:of(node), -step.value)
  list[#list + 1] = p and { polynomial = p, validity = exact }
end

DEFINITIONS["%"] = function(self, list, node, known)
  local function positive() return all(self:exact(node[2], known), self:show_order(ir.ZERO, node[2], 1, known)) end
  self:add_order(list, ir.ZERO, node, 0, known, positive)
  self:add_order(list, node, node[2], 1, known, positive)
end

DEFINITIONS["//"] = function(self, list, node, known)
  local by, shifts = node[2].value, node.op == ">>"
  if not by or by < 1 or by > (shifts and 32 or proofs.MOST_SIZE) then return end
  local divisor = shifts and 1 << by or by
  local remainder = add(self:of(node[1]), self:of(node), -divisor)
  local function validity()
    return all(self:exact(node[1], known), not shifts or self:show_order(ir.ZERO, node[1], 0, known))
  end
  for _, p in ipairs { remainder, add(constant(divisor - 1), remainder, -1) } do
    list[#list + 1] = { polynomial = p, validity = validity }
  end
end
DEFINITIONS[">>"] = DEFINITIONS["//"]

--- A variable that no trip of its loop raises stays at most what it was on entry, and the reverse.
function DEFINITIONS.variable(prover, list, node)
  local entry, trip = node.cases[1], node.cases[2]
  if not node.carried or node.may_be_unset or not trip then return end
  for _, rises in ipairs { true, false } do
    local low, high = rises and entry.value or node, rises and node or entry.value
    prover:add_order(list, low, high, 0, prover:known(entry.facts), function()
      local known = prover:known(trip.facts)
      local ordered = prover:show_order(rises and node or trip.value, rises and trip.value or node, 0, known)
      return ordered and all(ordered, prover:exact(trip.value, known))
    end)
    list[#list].is_inductive = true
  end
end

--- These have bounds that rest on whatever is known where they are used.
local LOCAL_DEFINITIONS = { ["%"] = true, ["//"] = true, [">>"] = true }

---@param node offload.IrNode
---@param known offload.Bound[]
---@return offload.Bound[]
function Prover:definition(node, known)
  if self.bounds[node] then return self.bounds[node] end
  local list, low, high = {}, intervals.of(node, self.given)
  for sign = 1, -1, -2 do
    local limit = sign > 0 and low or high
    local p = math.abs(limit) <= NO_WRAP and add(constant(-sign * limit), polynomials.symbol(node.id), sign)
    list[#list + 1] = p and { polynomial = p, valid = true } or nil
  end
  if DEFINITIONS[node.op] then DEFINITIONS[node.op](self, list, node, known) end
  self.bounds[node] = not LOCAL_DEFINITIONS[node.op] and list or nil
  return list
end

--- The values that a symbol may have, each with what holds when it does.
---@param node offload.IrNode
---@param known offload.Bound[]
---@return { value: offload.IrNode, known: offload.Bound[] }[]
function Prover:cases(node, known)
  local cases, op = {}, node.op
  if op == "variable" and not node.carried and not node.may_be_unset then
    for i, case in ipairs(node.cases) do cases[i] = { value = case.value, known = self:known(case.facts) } end
  elseif op == "pick" then
    for i = 3, #node do cases[i - 2] = { value = node[i], known = {} } end
  elseif op == "min" or op == "max" then
    for i = 1, 2 do
      cases[i] = { value = node[i], known = {} }
      self:add_order(cases[i].known, node[op == "min" and i or 3 - i], node[op == "min" and 3 - i or i], 0, known)
    end
  end
  return #cases <= MOST_CASES and cases or {}
end

--- A bound is no help in showing itself, but for one that is shown by induction over trips.
---@param bound offload.Bound
---@return offload.Condition
function Prover:validity(bound)
  if bound.valid ~= nil then return bound.valid end
  local weight = bound.is_inductive and 1 or 0
  bound.valid, self.assuming = bound.is_inductive == true, self.assuming + weight
  local valid = bound.validity()
  self.assuming = self.assuming - weight
  if self.assuming == 0 and self.steps > 0 then bound.valid = valid else bound.valid = nil end
  return valid
end

---@param p offload.Polynomial of uniform symbols
---@return offload.Condition
function Prover:atom(p)
  local text = polynomials.text(p)
  if self.atoms[text] == nil then self.atoms[text] = formulas.atom(p, self.symbols, self.given) end
  return self.atoms[text]
end

--- That some guard on the way is false for the whole launch.
---@param known offload.Bound[]
---@return offload.Condition
function Prover:unreachable(known)
  local result = false ---@type offload.Condition
  for _, bound in ipairs(known) do
    local opposite = not self:newest(bound.polynomial) and add(constant(-1), bound.polynomial, -1)
    if opposite then result = any(result, all(self:atom(opposite), self:validity(bound))) end
  end
  return result
end

--- Shows `p` with the symbol at its least, for a `sign` of 1, or at its greatest.
---@param p offload.Polynomial
---@param symbol offload.IrNode
---@param factor offload.Polynomial that multiplies it, and has that sign
---@param sign integer
---@param known offload.Bound[]
---@return offload.Condition
function Prover:eliminate(p, symbol, factor, sign, known)
  local result = false ---@type offload.Condition
  for _, bound in ipairs(union(known, self:definition(symbol, known))) do
    local own = self:newest(bound.polynomial) == symbol and polynomials.coefficient(bound.polynomial, symbol.id)
    local scale = own and (polynomials.as_number(own) or 0) * sign or 0
    if scale > 0 and result ~= true and bound.valid ~= false then
      -- Among integers, p >= 0 follows from scale * p > -scale.
      local shown = self:show(add(add(constant(scale - 1), p, scale), add({}, factor, -sign), bound.polynomial), known)
      result = any(result, shown and all(shown, self:validity(bound)))
    end
  end
  return result
end

--- Shows `p` by way of a guard that relates one of its symbols to a newer one, as `i <= step` does.
---@param p offload.Polynomial
---@param known offload.Bound[]
---@return offload.Condition
function Prover:relate(p, known)
  local result = false ---@type offload.Condition
  for i, bound in ipairs(known) do
    local newest, helps = self:newest(bound.polynomial), false
    for term, coefficient in pairs(bound.polynomial) do
      local symbol = self.symbols[polynomials.factors(term)[1]]
      helps = helps or p[term] == coefficient and symbol and symbol ~= newest and not ir.is_uniform(symbol)
    end
    if helps and result ~= true then
      local others = table.move(known, 1, #known, 1, {})
      table.remove(others, i)
      local shown = self:show(add(p, bound.polynomial, -1), others)
      result = any(result, shown and all(shown, self:validity(bound)))
    end
  end
  return result
end

--- That a polynomial is not negative.
---@param p? offload.Polynomial
---@param known offload.Bound[]
---@return offload.Condition
function Prover:show(p, known)
  self.steps = self.steps - 1
  if not p or self.steps < 0 then return false end
  local symbol = self:newest(p)
  if not symbol then return self:atom(p) end
  local factor = polynomials.coefficient(p, symbol.id)
  local result = false ---@type offload.Condition
  for sign = 1, factor and -1 or 2, -2 do
    local signed = self:show(add({}, factor, sign), known)
    result = any(result, signed and all(signed, self:eliminate(p, symbol, assert(factor), sign, known)))
  end
  local cases = factor and result ~= true and self:cases(symbol, known) or {}
  local each = cases[1] ~= nil ---@type offload.Condition
  for _, case in ipairs(cases) do
    local there = union(case.known, known)
    local shown = each and self:show(add(p, factor, add(self:of(case.value), self:of(symbol), -1)), there)
    each = each and all(each, any(shown and all(shown, self:exact(case.value, there)), self:unreachable(case.known)))
  end
  result = any(result, each)
  return result == true or any(result, self:relate(p, known))
end

--- When a value is between two others, at a point where the facts hold.
---@param value offload.IrNode
---@param low offload.IrNode a constant
---@param high offload.IrNode a size or a constant
---@param facts? offload.Facts
---@return offload.Condition
function Prover:between(value, low, high, facts)
  self.steps = MOST_STEPS
  local known = self:known(facts)
  local above = self:show_order(low, value, 0, known)
  self.steps = MOST_STEPS
  local inside = above and all(above, self:show_order(value, high, 0, known))
  return inside and any(inside, self:unreachable(known))
end

return proofs
