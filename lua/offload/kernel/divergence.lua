--- Finds the loops in which the work-items of a group may not all make the same trips.
---
--- A value *varies* if it may differ within a group. A jump on such a value splits the group until its label, and all
--- that is computed or assigned while the group is split varies too.

--- Whether a node varies whatever its operands are.
---@param node offload.IrNode
---@return boolean
local function is_personal(node)
  if node.op == "position" then return not node.template:find "get_group_id" end
  if node.op == "c" then return node.template:find "sub_group" ~= nil end
  return node.op == "atomic" or node.op == "load" and node[1].space == "private"
end

---@param body offload.Block
---@return table<table, boolean> varying is true of those loops, among other things
return function(body)
  local varying, has_changed = {}, false

  ---@param item table
  ---@param is_varying boolean
  local function mark(item, is_varying)
    has_changed = has_changed or is_varying and not varying[item]
    varying[item] = varying[item] or is_varying
  end

  ---@param node table
  ---@return boolean
  local function varies(node)
    if varying[node] ~= nil then return varying[node] end
    local found = is_personal(node) or node.op == "passed" and varies(node.check)
    for _, operand in ipairs(node) do found = found or varies(operand) end
    return found
  end

  ---@param block offload.Block
  ---@param splits table<offload.Statement, true> the labels ahead, and the loops around, that split the group
  local function walk(block, splits)
    for _, item in ipairs(block) do
      splits[item] = nil
      local is_varying = next(splits) ~= nil or is_personal(item)
      if not (item.template and item.template:find "^work_group") then
        for _, operand in ipairs(item.counter or item) do is_varying = is_varying or varies(operand) end
      end
      mark(item, is_varying)
      if item.counter then mark(item.counter, varying[item]) end
      for _, move in ipairs(item.moves or {}) do mark(move.to, varying[item] or varies(move.from)) end
      if item.op == "jump" and varying[item] then splits[item.label] = true end
      if item.body then
        splits[item] = varying[item] or nil
        walk(item.body, splits)
        splits[item] = nil
        mark(item, next(splits) ~= nil)
      end
    end
  end

  repeat
    has_changed = false
    walk(body, {})
  until not has_changed
  return varying
end
