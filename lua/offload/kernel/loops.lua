--- Inference of loops. Each function returns the instruction after its loop.
local instructions = require "offload.kernel.instructions"
local ir = require "offload.kernel.ir"
local merge = require "offload.kernel.merge"
local numbers = require "offload.kernel.numbers"
local paths = require "offload.kernel.paths"
local refusal = require "offload.kernel.refusal"
local tables = require "offload.kernel.tables"
local values = require "offload.kernel.values"

local loops = {}

--- Follows a loop's body until a pass learns nothing new of the state at its top.
---@param t offload.Translation
---@param live table<integer, true> at the top
---@param counter? offload.IrNode
---@param follow_body fun() leaves the state at the end of a trip
---@return offload.State top
local function settle(t, live, counter, follow_body)
  local frame, outer, entry, pc = t.frame, t.block, t.state, t.frame.pc ---@cast entry -nil
  local loop = ir.free { op = "loop", carried = true, counter = counter }
  local top, edges, refusals = entry, #t.edges, #t.refusals
  paths.prune(t, entry, live)
  repeat
    for i = #t.edges, edges + 1, -1 do table.remove(t.edges, i).dropped = true end
    for i = #t.refusals, refusals + 1, -1 do t.refusals[i] = nil end
    t.block, t.state = {}, paths.fork(top)
    follow_body()
    frame.pc = pc
    if not t.state then break end
    local general, _, changed = merge.absorb(t, loop, top, t.state)
    if changed then top = general end
  until not changed
  loop.moves, loop.body = merge.moves(t, loop, top, entry), t.block
  if t.state then ir.add(t, { op = "assign", moves = merge.moves(t, loop, top, t.state) }) end
  outer[#outer + 1], t.block = loop, outer
  return top
end

--- A loop that is made of jumps: `while`, `repeat` or `goto`.
---@param t offload.Translation
---@param first integer
---@return integer
function loops.plain(t, first)
  local frame = t.frame
  local last, live = frame.flow.loops[first], frame.flow.live[first]
  frame.inside[first] = true
  settle(t, live, nil, function()
    t.walk(first, last)
    frame.pc = last
    if t.state then paths.jump(t, last + 1) end
    frame.pc = first
    paths.arrive(t, -first, live)
  end)
  frame.inside[first], t.state = nil, nil
  return last + 1
end

---@param t offload.Translation
---@param instruction offload.Instruction
---@param pc integer
---@param counter offload.IrNode
---@param variables fun(): offload.Value[] their values in a trip
---@return integer
local function count(t, instruction, pc, counter, variables)
  local frame, last = t.frame, instruction.target --[[@as integer]]
  local live = frame.flow.live[last]
  counter.op, counter.facts = "counter", t.state.facts
  t.state = paths.fork(settle(t, live, ir.free(counter), function()
    local given = variables()
    for i = 1, instruction.count or 1 do instructions.set(t, instruction.to + i - 1, given[i] or values.NIL) end
    t.walk(pc + 1, last - 1)
    frame.pc = last
    paths.arrive(t, last, live)
  end))
  return last + 1
end

---@param t offload.Translation
---@param instruction offload.Instruction
---@param pc integer
---@return integer
loops["for"] = function(t, instruction, pc)
  local counter = { kind = "integer" }
  for i, operand in ipairs { instruction.a, instruction.b, instruction.c } do
    counter[i] = numbers.number(t, instructions.get(t, operand), "count a 'for' loop with")
  end
  local first, limit, step = table.unpack(counter)
  numbers.check_not_zero(t, step, "'for' step is zero")
  if first.kind == "real" or step.kind == "real" then
    -- In f32, `for x = 0, 1, 0.1` would make one trip fewer than in Lua.
    counter.kind = "double"
    for i = 1, 3 do counter[i] = ir.to_float(counter[i], "double") end
  elseif limit.kind == "real" then
    counter[2] = ir.c(t, "integer", "lua_for_limit($1, $2)", limit, step)
  end
  return count(t, instruction, pc, counter, function()
    return { counter.kind == "double" and ir.add(t, { kind = "real", op = "convert", counter }) or counter }
  end)
end

--- `for i, x in ipairs(list)`, which counts to the list's length.
---@param t offload.Translation
---@param instruction offload.Instruction
---@param pc integer
---@return integer
function loops.iterate(t, instruction, pc)
  if not instructions.get(t, instruction.a).iterates then refusal.raise "the only iterator is ipairs" end
  local list = instructions.get(t, instruction.b)
  local counter, contents = { kind = "integer", ir.ONE, tables.count(t, list), ir.ONE }, t.frame.base + instruction.b
  if counter[2].value == 0 then return instruction.target + 1 end
  -- The list stays in its register, where merges keep it up to date.
  for each = pc, instruction.target do t.frame.flow.live[each][instruction.b] = true end
  return count(t, instruction, pc, counter, function()
    local held = t.state.registers[contents]
    return { counter, tables.get(t, held.kind == "cell" and list or held, counter) }
  end)
end

return loops
