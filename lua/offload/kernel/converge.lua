--- Brings the work-items that would jump past a barrier or a collective to it all the same.
---
--- OpenCL C leaves such a call undefined unless the whole group makes it, yet `if i > n then return end` is how
--- people guard a kernel. So a jump past the call goes to it instead, with operands that change no result, and goes
--- on to its own label afterwards. A call in a loop is not reached by a jump past the whole loop.
local ir = require "offload.kernel.ir"

--- Adds the jumps in an item, or in its loops, that go to one of these labels.
---@param item table
---@param labels table<offload.Statement, true>
---@param jumps offload.Statement[]
local function find_jumps(item, labels, jumps)
  if item.op == "jump" and labels[item.label] then jumps[#jumps + 1] = item end
  for _, inner in ipairs(item.body or {}) do find_jumps(inner, labels, jumps) end
end

---@param jump offload.Statement
---@param variable offload.IrNode
---@param value offload.IrNode
local function add_move(jump, variable, value)
  table.insert(jump.moves, { to = variable, from = value })
  table.insert(variable.cases, { value = value })
end

--- Appends a call to a block, with a label before it that the jumps now go to.
---@param block offload.Block
---@param call offload.IrNode
---@param jumps offload.Statement[]
---@return offload.Statement[] onward the jumps after the call, one for each label that those had
local function gather(block, call, jumps)
  local label = { op = "label" }
  local entry, onward, numbers = { op = "jump", label = label, moves = {} }, {}, {}
  local goal = ir.free { kind = "integer", op = "variable", name = "goal", cases = {} }
  add_move(entry, goal, ir.ZERO)
  for _, jump in ipairs(jumps) do
    if not numbers[jump.label] then
      numbers[jump.label] = ir.constant(#onward + 1)
      local is_goal = ir.free { kind = "boolean", op = "==", goal, numbers[jump.label] }
      onward[#onward + 1] = { op = "jump", label = jump.label, moves = {}, is_goal }
    end
    add_move(jump, goal, numbers[jump.label])
    jump.label = label
  end
  for i, neutral in ipairs(call.neutral) do
    local operand = ir.free { kind = call[i].kind, op = "variable", cases = {} }
    add_move(entry, operand, call[i])
    for _, jump in ipairs(jumps) do add_move(jump, operand, neutral) end
    call[i] = operand
  end
  table.move({ entry, label, call, table.unpack(onward) }, 1, 3 + #onward, #block + 1, block)
  return onward
end

---@param block offload.Block
---@return offload.Block
local function converge(block)
  local result, ahead, jumps = {}, {}, {}
  for _, item in ipairs(block) do ahead[item] = item.op == "label" or nil end
  for _, item in ipairs(block) do
    ahead[item] = nil
    if item.body then item.body = converge(item.body) end
    find_jumps(item, ahead, jumps)
    local passing = {}
    for _, jump in ipairs(item.neutral and jumps or {}) do passing[#passing + 1] = ahead[jump.label] and jump or nil end
    if passing[1] then jumps = gather(result, item, passing) else result[#result + 1] = item end
  end
  return result
end

return converge
