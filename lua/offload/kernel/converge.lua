--- Brings the work-items that would jump past a barrier or a collective to it all the same.
---
--- OpenCL C leaves such a call undefined unless the whole group makes it, yet `if i > n then return end` is how
--- people guard a kernel. So a jump past the call goes to it instead, with operands that change no result, and goes
--- on to its own label afterwards. A loop that holds such a call, and whose trips may differ within a group, runs until
--- a vote finds that all have left it. Those that have left, or that jumped past it, make only the calls of each trip.
local find_varying = require "offload.kernel.divergence"
local ir = require "offload.kernel.ir"

--- Jumps that go somewhere else first.
---@class offload.Detour
---@field goal offload.IrNode a variable: the number of the label that a work-item is bound for, or 0 if it made no jump
---@field numbers table<offload.Statement, offload.IrNode> of those labels
---@field onward offload.Statement[] the jumps that end the detour, one for each label

---@param block offload.Block
---@param ... table
local function append(block, ...) table.move({ ... }, 1, select("#", ...), #block + 1, block) end

---@param label offload.Statement
---@param condition? offload.IrNode
---@param is_onward? boolean
---@return offload.Statement
local function new_jump(label, condition, is_onward)
  return { op = "jump", label = label, moves = {}, is_onward = is_onward, condition }
end

---@param block offload.Block
---@return table<offload.Statement, true>
local function labels_of(block)
  local labels = {}
  for _, item in ipairs(block) do labels[item] = item.op == "label" or nil end
  return labels
end

--- Adds the jumps in an item, or in its loops, that go to one of these labels.
---@param item table
---@param labels table<offload.Statement, true>
---@param jumps offload.Statement[]
---@return offload.Statement[] jumps
local function find_jumps(item, labels, jumps)
  if item.op == "jump" and labels[item.label] then jumps[#jumps + 1] = item end
  for _, inner in ipairs(item.body or {}) do find_jumps(inner, labels, jumps) end
  return jumps
end

--- Who must make the calls in an item together, if it has any.
---@param item table
---@return "work_group"|"sub_group"|nil
local function scope_of(item)
  if item.neutral then return item.template and item.template:match "^sub_group" or "work_group" end
  local scope
  for _, inner in ipairs(item.body or {}) do scope = scope == "work_group" and scope or scope_of(inner) or scope end
  return scope
end

---@param jump offload.Statement
---@param variable offload.IrNode
---@param value offload.IrNode
local function add_move(jump, variable, value)
  table.insert(jump.moves, { to = variable, from = value })
  table.insert(variable.cases, { value = value })
end

---@return offload.Detour
local function new_detour()
  return { goal = ir.free { kind = "integer", op = "variable", name = "goal", cases = {} }, numbers = {}, onward = {} }
end

---@param detour offload.Detour
---@param number offload.IrNode
---@return offload.IrNode
local function has_goal(detour, number) return ir.free { kind = "boolean", op = "==", detour.goal, number } end

--- Ends a block with a label that the jumps now go to.
---@param detour offload.Detour
---@param block offload.Block
---@param jumps offload.Statement[]
---@return offload.Statement entry the jump to it of the other work-items
local function divert(detour, block, jumps)
  local entry, numbers = new_jump { op = "label" }, detour.numbers
  add_move(entry, detour.goal, ir.ZERO)
  for _, jump in ipairs(jumps) do
    if not numbers[jump.label] then
      numbers[jump.label] = ir.constant(#detour.onward + 1)
      append(detour.onward, new_jump(jump.label, has_goal(detour, numbers[jump.label]), true))
    end
    add_move(jump, detour.goal, numbers[jump.label])
    jump.label = entry.label
  end
  append(block, entry, entry.label)
  return entry
end

--- Appends a call to a block, for the jumps that pass it too.
---@param block offload.Block
---@param call offload.IrNode
---@param passing offload.Statement[]
---@return offload.Statement[] onward
local function gather(block, call, passing)
  local detour = new_detour()
  local entry = divert(detour, block, passing)
  for i, neutral in ipairs(call.neutral) do
    local operand = ir.free { kind = call[i].kind, op = "variable", cases = {} }
    add_move(entry, operand, call[i])
    for _, jump in ipairs(passing) do add_move(jump, operand, neutral) end
    call[i] = operand
  end
  append(block, call, table.unpack(detour.onward))
  return detour.onward
end

--- Moves all that a node holds to a new one, so that its users can be given something else.
---@param node table
---@param replacement table
---@return table moved
local function replace(node, replacement)
  local moved = {}
  for key, value in pairs(node) do moved[key], node[key] = value, nil end
  for key, value in pairs(replacement) do node[key] = value end
  return moved
end

--- When a `for` makes its first trip, and when another, over its counter, its limit and its step.
local TRIPS = {
  integer = {
    "$3 > 0 ? $1 <= $2 : $1 >= $2", "$3 > 0 ? (ulong)$2 - $1 >= (ulong)$3 : $1 - (ulong)$2 >= -(ulong)$3",
  },
  double = { "!($3 > 0 ? $2 < $1 : $1 < $2)", "$3 > 0 ? $1 + $3 <= $2 : $1 + $3 >= $2" },
}

--- Makes a `for` a loop of jumps, whose counter is a variable.
---@param loop offload.Statement
---@param after offload.Statement the label that follows it
---@return offload.Statement skip the jump that is taken if it makes no trip
local function spell_out(loop, after)
  local counter = assert(loop.counter)
  local kind, first, limit, step = counter.kind, table.unpack(counter)
  replace(counter, { kind = kind, op = "variable", name = counter.name or "k", carried = true, id = counter.id })
  local function unless(template)
    return new_jump(after, ir.negate(ir.free { kind = "boolean", op = "c", template = template, counter, limit, step }))
  end
  local sum = ir.free { kind = kind, op = kind == "integer" and "+" or "c", template = "$1 + $2", counter, step }
  append(loop.body, unless(TRIPS[kind][2]), { op = "assign", moves = { { to = counter, from = sum } } })
  append(loop.moves, { to = counter, from = first })
  loop.counter = nil
  return unless(TRIPS[kind][1])
end

--- Appends a loop to a block, and keeps in it the work-items that would pass it or leave it, until all would.
---@param block offload.Block
---@param loop offload.Statement
---@param passing offload.Statement[]
---@param outside table<offload.Statement, true> the labels beyond it
---@return offload.Statement[] onward
local function gather_in_loop(block, loop, passing, outside)
  local detour, after, done, leaving = new_detour(), { op = "label" }, { op = "label" }, find_jumps(loop, outside, {})
  local skip = loop.counter and spell_out(loop, after)
  append(block, { op = "assign", moves = loop.moves })
  if skip then
    append(block, skip)
    append(passing, skip)
    find_jumps(loop, { [after] = true }, leaving)
  end
  divert(detour, block, passing)
  local is_active = has_goal(detour, ir.ZERO)
  local body = { new_jump(after, ir.negate(is_active), true) }
  for _, item in ipairs(loop.body) do
    if item.neutral and item.kind then -- a work-item that has left keeps the last result that it took part in
      item[1] = replace(item, { kind = item.kind, op = "c", template = "$1", id = item.id })
      append(body, item[1])
    end
    append(body, item)
  end
  body[1].label = divert(detour, body, leaving).label
  loop.body, loop.moves = body, {}
  local vote = ir.free { kind = "boolean", op = "c", template = scope_of(loop) .. "_any($1)", effect = true, is_active }
  append(body, vote, new_jump(done, ir.negate(vote)))
  append(block, loop, done, table.unpack(detour.onward))
  append(block, after)
  return detour.onward
end

---@param block offload.Block
---@param outside table<offload.Statement, true> the labels of the blocks around it
---@param varying table<table, boolean>
---@return offload.Block
local function converge(block, outside, varying)
  local result, ahead, jumps, all = {}, labels_of(block), {}, labels_of(block)
  setmetatable(all, { __index = outside })
  for _, item in ipairs(block) do
    ahead[item] = nil
    local is_gathering = item.neutral or item.body and varying[item] and scope_of(item)
    local passing = {}
    for _, jump in ipairs(is_gathering and jumps or {}) do passing[#passing + 1] = ahead[jump.label] and jump or nil end
    if is_gathering and item.body then
      jumps = gather_in_loop(result, item, passing, all)
    elseif passing[1] then
      jumps = gather(result, item, passing)
    else
      append(result, item)
    end
    if item.body then item.body = converge(item.body, all, varying) end
    find_jumps(item, ahead, jumps)
  end
  return result
end

---@param body offload.Block
---@return offload.Block
return function(body) return converge(body, {}, find_varying(body)) end
