--- Which nodes and statements a variant needs, and which nodes must have names.
local ir = require "offload.kernel.ir"

---@class offload.Uses
---@field count table<table, integer> for each node that is needed, and 0 for each statement
---@field named table<offload.IrNode, true> those in a block that are computed where they stand
---@field written table<offload.IrNode, boolean> the arrays that are written

-- Clang refuses parentheses that nest very deeply.
local MOST_NESTING = 8

--- These may write an operand out more than once.
local REPEATS = {
  ["%"] = true, check = true, counter = true, store_row = true, print = true, pick = true, result = true,
}
local WRITES = { store = true, store_row = true, atomic = true }
local STAYS_IN_PLACE = { load = true, storage = true, pick = true }

---@param block offload.Block
---@param visit fun(item: table, block: offload.Block)
local function each_item(block, visit)
  for _, item in ipairs(block) do
    visit(item, block)
    if item.body then each_item(item.body, visit) end
  end
end

---@param body offload.Block
---@param variant offload.Plan
---@return offload.Uses
return function(body, variant)
  local count, named, written, homes, waiting = {}, {}, {}, {}, {}

  --- Something is needed once a node is: a move once its variable is, say.
  local function wait_for(node, item, block)
    waiting[node] = waiting[node] or {}
    table.insert(waiting[node], { item, block })
  end

  each_item(body, function(item, block)
    homes[item] = block
    for _, move in ipairs(item.moves or {}) do wait_for(move.to, { move.from }, block) end
    if item.guards and variant.keeps(item) then wait_for(item.guards, item, block) end
  end)

  local use
  local function use_operands(item, block)
    count[item] = count[item] or 0
    if WRITES[item.op] then ir.origins(item[1], written) end
    for i, operand in ipairs(item) do
      local repeated = REPEATS[item.op] or item.template and select(2, item.template:gsub("%$" .. i, "")) > 1
      use(operand, block, repeated and 2 or 1)
    end
    if item.op == "load" and item[2].column and variant.packed[item[1]] then use(item[2][1], block, 2) end
  end

  function use(node, block, times)
    local first, home = not count[node] or count[node] == 0 and not node.effect, homes[node]
    count[node] = (count[node] or 0) + times
    if home and (count[node] > 1 or home ~= block or STAYS_IN_PLACE[node.op]) then named[node] = true end
    if not (home or node.op == "counter" or node.op == "position") then
      for _, operand in ipairs(node) do use(operand, block, times) end
    elseif first and home then
      use_operands(node, home)
    elseif first and node.op == "position" then
      use_operands(node, block)
    end
    for _, each in ipairs(first and waiting[node] or {}) do use_operands(each[1], each[2]) end
  end

  each_item(body, function(item, block)
    named[item] = named[item] or item.effect
    if item.counter then use_operands(item.counter, block) end
    local is_statement = not item.kind and not item.guards and (item.op ~= "check" or variant.keeps(item))
    if is_statement or item.effect then use_operands(item, block) end
  end)

  local depths = {}
  local function depth_of(node)
    if homes[node] then return depths[node] or 0 end
    local depth = 0
    for _, operand in ipairs(node.op == "counter" and {} or node) do depth = math.max(depth, depth_of(operand)) end
    return depth
  end
  each_item(body, function(item)
    if not (item.kind and count[item]) or named[item] then return end
    for _, operand in ipairs(item) do depths[item] = math.max(depths[item] or 0, depth_of(operand) + 1) end
    if (depths[item] or 0) > MOST_NESTING then named[item], depths[item] = true, 0 end
  end)
  return { count = count, named = named, written = written }
end
