--- Jumps during inference. A jump leaves an edge, and the edges to an instruction merge when it is reached.
local ir = require "offload.kernel.ir"
local merge = require "offload.kernel.merge"
local refusal = require "offload.kernel.refusal"
local values = require "offload.kernel.values"

---@class offload.Edge
---@field state offload.State
---@field jump offload.Statement
---@field dropped? boolean it was made in a pass over a loop that did not stand

local paths = {}

--- What a function keeps below its register 0.
paths.SELF, paths.VARARGS, paths.RESULTS, paths.OWN_REGISTERS = -1, -2, -3, 3

---@param state offload.State
---@param condition? offload.IrNode that is known to be true in the copy
---@return offload.State
function paths.fork(state, condition)
  local facts = state.facts
  if condition then facts = { condition = condition, before = facts, depth = facts and facts.depth + 1 or 1 } end
  return { registers = values.copy(state.registers), heap = values.copy(state.heap), facts = facts }
end

--- Forgets the registers of the present function that will not be read.
---@param t offload.Translation
---@param state offload.State
---@param live table<integer, true>
function paths.prune(t, state, live)
  local base = t.frame.base
  for register, value in pairs(state.registers) do
    if register >= base and not live[register - base] and value.kind ~= "cell" then state.registers[register] = nil end
  end
end

--- Leaves an edge to an instruction, or with 0 to the function's end.
---@param t offload.Translation
---@param target integer
---@param condition? offload.IrNode
---@return offload.State state on the edge; without a condition the path ends here
function paths.jump(t, target, condition)
  local frame, state = t.frame, t.state ---@cast state -nil
  for first, last in pairs(frame.flow.loops) do
    if first < target and target <= last and not frame.inside[first] then
      refusal.raise "a goto cannot jump into the middle of a loop"
    end
  end
  if target > 0 and target <= frame.pc then target = -target end
  local edge = {
    state = condition and paths.fork(state, condition) or state, jump = ir.add(t, { op = "jump", condition }),
  }
  frame.pending[target] = frame.pending[target] or {}
  table.insert(frame.pending[target], edge)
  table.insert(t.edges, edge)
  t.state = condition and paths.fork(state, ir.negate(condition)) or nil
  return edge.state
end

--- Merges the present path with the edges that wait for this point.
---@param t offload.Translation
---@param target integer
---@param live table<integer, true>
function paths.arrive(t, target, live)
  local pending, edges = t.frame.pending[target], {}
  if not pending then return end
  t.frame.pending[target] = nil
  for _, edge in ipairs(pending) do edges[#edges + 1] = not edge.dropped and edge or nil end
  if not edges[1] then return end
  if t.state then edges[#edges + 1] = { state = t.state, jump = ir.add(t, { op = "jump" }) } end
  local state, only = edges[1].state, not edges[2] and edges[1].jump
  if only and only == t.block[#t.block] and not only[1] then
    t.state, t.block[#t.block] = state, nil
    return
  end
  local label = ir.add(t, { op = "label" })
  for i, edge in ipairs(only and {} or edges) do
    paths.prune(t, edge.state, live)
    if i > 1 then state = merge.absorb(t, label, state, edge.state) end
  end
  for _, edge in ipairs(edges) do
    edge.jump.label, edge.jump.moves = label, only and {} or merge.moves(t, label, state, edge.state)
  end
  t.state = state
end

return paths
