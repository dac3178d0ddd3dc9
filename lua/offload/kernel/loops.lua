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

local MOST_UNROLLED = 256

--- A loop that is being followed.
---@class offload.OpenLoop
---@field outer? offload.OpenLoop
---@field site? string if its trips are known at the launch, so that it can be unrolled

--- Follows a loop's body until a pass learns nothing new of the state at its top.
---@param t offload.Translation
---@param live table<integer, true> at the top
---@param counter? offload.IrNode
---@param site? string
---@param follow_body fun() leaves the state at the end of a trip
---@return offload.State top
local function settle(t, live, counter, site, follow_body)
  local frame, outer, entry, pc = t.frame, t.block, t.state, t.frame.pc ---@cast entry -nil
  local loop = ir.free { op = "loop", carried = true, counter = counter }
  local top, edges, refusals = entry, #t.edges, #t.refusals
  paths.prune(t, entry, live)
  t.loop = { outer = t.loop, site = site }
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
  t.loop = t.loop.outer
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
  settle(t, live, nil, nil, function()
    t.walk(first, last)
    frame.pc = last
    if t.state then paths.jump(t, last + 1) end
    frame.pc = first
    paths.arrive(t, -first, live)
  end)
  frame.inside[first], t.state = nil, nil
  return last + 1
end

--- Follows each trip of a loop in turn, so that a list can grow in it.
---@param t offload.Translation
---@param counter offload.IrNode
---@param follow_trip fun(index: offload.IrNode)
local function unroll(t, counter, follow_trip)
  local bounds = {}
  for i, bound in ipairs(counter) do bounds[i] = t.fix(bound, "a bound of a loop that fills a list") end
  if bounds[3] == 0 then refusal.raise "'for' step is zero" end
  if (bounds[2] + 0.0 - bounds[1]) / bounds[3] >= MOST_UNROLLED then
    refusal.raise("a loop that fills a list can make at most %d trips; use a row of an array", MOST_UNROLLED)
  end
  for index = bounds[1], bounds[2], bounds[3] do
    if t.state then follow_trip(ir.constant(index)) end
  end
end

---@param t offload.Translation
---@param instruction offload.Instruction
---@param pc integer
---@param counter offload.IrNode
---@param variables fun(index: offload.IrNode): offload.Value[] their values in a trip
---@return integer
local function count(t, instruction, pc, counter, variables)
  local frame, last = t.frame, instruction.target --[[@as integer]]
  local live, site = frame.flow.live[last], frame.site .. " " .. pc
  local function follow_trip(index)
    local given = variables(index)
    for i = 1, instruction.count or 1 do instructions.set(t, instruction.to + i - 1, given[i] or values.NIL) end
    t.walk(pc + 1, last - 1)
    frame.pc = last
    paths.arrive(t, last, live)
  end
  local is_known = ir.is_uniform(counter[1]) and ir.is_uniform(counter[2]) and ir.is_uniform(counter[3])
  if is_known and t.decisions.unrolled[site] then
    unroll(t, counter, follow_trip)
  else
    counter.op, counter.facts = "counter", t.state.facts
    local top = settle(t, live, ir.free(counter), is_known and site or nil, function() follow_trip(counter) end)
    t.state = paths.fork(top)
  end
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
  return count(t, instruction, pc, counter, function(index)
    return { index.kind == "double" and ir.add(t, { kind = "real", op = "convert", index }) or index }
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
  local function held()
    local value = t.state.registers[contents]
    return value.kind == "cell" and list or value
  end
  local after = count(t, instruction, pc, counter, function(index)
    local item = tables.get(t, held(), index)
    local is_nil = values.compare_tag(values.optional(item), "==", "nil")
    if item.kind ~= "boolean" and is_nil.value ~= false then paths.jump(t, instruction.target + 1, is_nil) end
    return { index, item }
  end)
  if t.state and values.type(list) == "table" and tables.length(t, held()) ~= counter[2].value then
    refusal.raise "a list cannot grow while ipairs goes through it"
  end
  return after
end

return loops
