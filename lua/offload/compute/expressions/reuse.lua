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

--- Counts a use of an expression as an operand. One that was used before is computed if it is long, or if a pass has
--- run since, for then it is most likely a loop's state.
---@param term offload.Term not yet computed
---@return boolean computed
function reuse.settle(term)
  local passes, used_at = programs.passes, term._used_at
  term._used_at = passes
  return used_at and (used_at ~= passes or is_long(term)) and compute(term) or false
end

--- Counts a use that reads an expression's elements at other places. No later result can take the place of such a
--- copy, so a long expression that has moved elements already is computed even at its first use.
---@param term offload.Term
---@return boolean computed
function reuse.settle_moved(term)
  if term._value ~= false or term._scope then return false end
  for _, operand in ipairs(term._form.steps > SHORT and term._operands or {}) do
    if type(operand) == "table" and operand.map then return compute(term) end
  end
  return reuse.settle(term)
end

--- Counts a use by a reduction or a selection. Those store nothing else, so only an expression of many steps, or a long
--- mask, which is small, is worth storing for them.
---@param value any
function reuse.settle_reduced(value)
  if getmetatable(value) ~= "offload.expression" or value._value or value._scope then return end
  if value._form.steps > SHORT or value._form.type.kind == "b" and is_long(value) then reuse.settle(value) end
end

--- Computes a long expression that a larger result broadcasts, where a CPU would compute each element many times.
--- One with a recipe stays, so that it goes on following the kinds of its params.
---@param term? offload.Term
---@param shape offload.SharedShape of the result
---@return boolean computed
function reuse.settle_broadcast(term, shape)
  if not term or term._value ~= false or term._recipe or programs.tuning[term._device].gpu then return false end
  return term._shape.size < shape.size and is_long(term) and compute(term)
end

return reuse
