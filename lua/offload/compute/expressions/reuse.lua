--- Computing an expression that is used more than once.
---
--- Each use copies an expression's whole form. Left alone, a loop's state would grow on each trip and need new kernels,
--- and a long expression would be computed once for each copy.
local forms = require "offload.compute.expressions.forms"
local leaves = require "offload.compute.expressions.leaves"
local pending = require "offload.compute.expressions.pending"
local programs = require "offload.compute.programs"

local reuse = {}

-- Up to this many steps, computing an expression again costs about as much as storing it.
local SHORT = 8

--- Whether an expression costs more to compute again than to store. A GPU hides a function's cost behind its loads.
---@param term offload.Term
---@return boolean
local function is_long(term)
  return term._form.steps > SHORT or term._form.calls and not programs.tuning[term._device].gpu or false
end

-- The latest expressions, in a ring. They are the ones that may hold a copy of one that is used again.
local MOST_LATEST = 64
local latest, newest = setmetatable({}, { __mode = "v" }), 1

--- Notes a new expression.
---@param term offload.Term
function reuse.note(term)
  newest = newest % MOST_LATEST + 1
  latest[newest] = term
end

--- Whether a list has these operands after its first `skipped`.
---@param list any[]
---@param skipped integer
---@param operands any[]
---@return boolean
local function has_operands(list, skipped, operands)
  for i = 1, #operands do
    local a, b = list[skipped + i], operands[i]
    if not rawequal(a, b) or a == 0 and 1 / a ~= 1 / b then return false end
  end
  return true
end

--- Makes an expression read a leaf wherever it would compute a form over these operands.
---@param term offload.Term
---@param form offload.Form
---@param operands any[]
---@param leaf offload.Leaf
local function substitute(term, form, operands, leaf)
  local old, new, copied = term._operands --[[@as any[] ]], {}, 0
  ---@param part offload.Form
  ---@param skipped integer the operands before its own
  ---@return offload.Form
  local function visit(part, skipped)
    if part == form and has_operands(old, skipped, operands) then
      table.move(old, copied + 1, skipped, #new + 1, new)
      new[#new + 1], copied = leaf, skipped + #operands
      return leaf._form
    end
    if part.steps <= form.steps then return part end
    local parts, before = {}, copied
    for i, below in ipairs(part.parts) do parts[i], skipped = visit(below, skipped), skipped + below.operands end
    return copied == before and part or forms.with_parts(part, parts)
  end
  term._form = visit(term._form, 0)
  if copied == 0 then return end
  term._operands = table.move(old, copied + 1, #old, #new + 1, new)
  leaves.keep(new)
end

--- Computes an expression, and has those that were written from it read the result. Two kinds stay as they are: one
--- that is larger than its operands, which may not fit in memory, and one of one element, which a graph's flag may
--- follow.
---@param term offload.Term
---@return boolean computed
local function compute(term)
  local form, operands, fits = term._form, term._operands --[[@as any[] ]], false
  for _, operand in ipairs(operands) do
    fits = fits or type(operand) == "table" and operand.array and operand._shape.size >= term._shape.size
  end
  if not fits or term._shape.size == 1 then return false end
  local passes, leaf = programs.passes, leaves.of(pending.evaluate(term))
  programs.passes = passes -- the script asked for no pass, so its other expressions are no older
  for age = 1, term._scope and 0 or MOST_LATEST do
    local later = latest[(newest - age) % MOST_LATEST + 1]
    if rawequal(later, term) then break end
    if later and not (later._value or later._recipe) and later._form.steps > form.steps
      and (leaf.guard.watched or not leaves.watch(leaf)) then
      substitute(later, form, operands, leaf)
    end
  end
  return true
end

--- Whether a form has an operation of this name.
---@param form offload.Form
---@param name string
---@return boolean
local function has_operation(form, name)
  if form.role then return false end
  for _, part in ipairs(form.parts) do
    if has_operation(part, name) then return true end
  end
  return form.name == name
end

--- Counts a use of an expression, and computes it if it is long and its elements are needed more than once. That is so
--- if it was used before, outside a capture, or if a CPU is to broadcast it. One with a recipe is broadcast as it is,
--- so that it goes on following the kinds of its params.
---
--- A loop's state is computed even if it is short. It is known by coming back, after a pass, to an operation that it
--- has been through.
---@param term offload.Term not yet computed
---@param operation? string the name of the operation that uses it
---@param shape? offload.SharedShape to which it is broadcast
---@return boolean computed
function reuse.settle(term, operation, shape)
  local used_at = not term._scope and term._used_at
  term._used_at = used_at or programs.passes
  local is_broadcast = shape and term._shape.size < shape.size
    and not (term._recipe or programs.tuning[term._device].gpu)
  if not (used_at or is_broadcast) then return false end
  local is_state = operation and used_at and used_at ~= programs.passes and has_operation(term._form, operation)
  return (is_state or is_long(term)) and compute(term)
end

--- Counts a use that reads an expression's elements at other places. No later result can take the place of such a
--- copy, so a long expression that has moved elements already is computed even at its first use.
---@param term offload.Term
---@param operation string
---@return boolean computed
function reuse.settle_moved(term, operation)
  if term._value ~= false or term._scope then return false end
  for _, operand in ipairs(term._form.steps > SHORT and term._operands or {}) do
    if type(operand) == "table" and operand.map then return compute(term) end
  end
  return reuse.settle(term, operation)
end

--- Counts a use by a reduction or a selection. Those store nothing else, so only an expression of many steps, or a long
--- mask, which is small, is worth storing for them.
---@param value any
function reuse.settle_reduced(value)
  if getmetatable(value) ~= "offload.expression" or value._value or value._scope then return end
  if value._form.steps > SHORT or value._form.type.kind == "b" and is_long(value) then reuse.settle(value) end
end

return reuse
