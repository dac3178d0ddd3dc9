--- Turns a block's jumps into `if`, `else` and `break`. Those that fit none stay as `goto`.
local ir = require "offload.kernel.ir"

-- Deeper than this, jumps stay jumps, as clang limits how deeply braces nest.
local MOST_DEPTH = 48

---@param moves? offload.Move[]
---@param uses offload.Uses
---@return offload.Move[]
local function needed_moves(moves, uses)
  local needed = {}
  for _, move in ipairs(moves or {}) do
    needed[#needed + 1] = uses.count[move.to] and move.to ~= move.from and move or nil
  end
  return needed
end

---@param a offload.Move[]
---@param b offload.Move[]
---@return boolean
local function same_moves(a, b)
  for i, move in ipairs(a) do
    if not (b[i] and b[i].to == move.to and ir.same(b[i].from, move.from)) then return false end
  end
  return #a == #b
end

--- Joins the last jumps into one where they are an `and` or an `or`.
---@param items table[]
---@param label? offload.Statement that comes next
local function join_conditions(items, label)
  while true do
    local first, second = items[#items - 1], items[#items]
    if not (first and first.op == "jump" and second.op == "jump" and first[1]) or first.is_onward then return end
    if first.label == second.label and same_moves(first.moves, second.moves) then
      second[1] = second[1] and ir.either(first[1], second[1])
    elseif first.label == label and not first.moves[1] then
      second[1] = ir.both(ir.negate(first[1]), second[1] or ir.TRUE)
    else
      return
    end
    table.remove(items, #items - 1)
  end
end

--- The items that will be written. A move to a label in the block is made before its jump, taken or not.
---@param block offload.Block
---@param uses offload.Uses
---@param targets table<offload.Statement, integer> gets the position of each label
---@return table[]
local function flatten(block, uses, targets)
  local items, flat, own = {}, {}, {}
  for _, item in ipairs(block) do
    if item.op == "label" then
      join_conditions(items, item)
      local targeted = false
      for _, other in ipairs(items) do targeted = targeted or other.label == item or other.body ~= nil end
      items[#items + 1], own[item] = targeted and item or nil, true
    elseif item.moves then
      local moves = needed_moves(item.moves, uses)
      items[#items + 1] = {
        op = item.op, label = item.label, body = item.body, counter = item.counter, moves = moves,
        is_onward = item.is_onward, item[1],
      }
      join_conditions(items)
    elseif uses.named[item] or not item.kind and uses.count[item] then
      items[#items + 1] = item
    end
  end
  for _, item in ipairs(items) do
    if item.op == "loop" or item.op == "jump" and (own[item.label] or not item[1]) then
      flat[#flat + 1], item.moves = item.moves[1] and { op = "assign", moves = item.moves } or nil, {}
    end
    flat[#flat + 1] = item
    targets[item] = item.op == "label" and #flat or nil
  end
  return flat
end

--- A stretch of a flat block that is being nested.
---@class offload.Stretch
---@field items table[]
---@field targets table<offload.Statement, integer>
---@field uses offload.Uses
---@field exits table<offload.Statement, true> the labels that `break` reaches
---@field gone_to table<offload.Statement, true> the labels that a `goto` names

--- The labels that are as good as reaching a position.
---@param s offload.Stretch
---@param at integer
---@param last integer
---@param after table<offload.Statement, true> those for the end of the stretch
---@return table<offload.Statement, true>
local function labels_at(s, at, last, after)
  local labels = {}
  while at <= last and s.items[at].op == "label" do labels[s.items[at]], at = true, at + 1 end
  for label in pairs(at > last and after or {}) do labels[label] = true end
  return labels
end

local nest_block

---@param s offload.Stretch
---@param first integer
---@param last integer
---@param after table<offload.Statement, true>
---@param depth integer
---@return table[] statements
local function nest(s, first, last, after, depth)
  local function position(label, from)
    local at = s.targets[label]
    return at and at > from and at <= last and at or after[label] and last + 1
  end
  local nested, at = {}, first
  while at <= last do
    local item, following = s.items[at], at + 1 ---@type any, integer
    local target = item.op == "jump" and position(item.label, at)
    if item.op == "loop" then
      item.body = nest_block(item.body, s.uses, labels_at(s, at + 1, last, after), s.gone_to, depth + 1)
    elseif target and not item.moves[1] and labels_at(s, at + 1, last, after)[item.label] then
      item = nil
    elseif target and not item.moves[1] and item[1] and depth < MOST_DEPTH then
      local ending = s.items[target - 1]
      local join = ending.op == "jump" and not ending[1] and position(ending.label, target - 1)
      following = join or target
      local beyond = labels_at(s, following, last, after)
      item = { op = "if", ir.negate(item[1]), body = nest(s, at + 1, target - 1, beyond, depth + 1) }
      item.otherwise = nest(s, target, following - 1, beyond, depth + 1)
    elseif item.op == "jump" then
      local leave = { op = s.exits[item.label] and "break" or "goto", label = item.label }
      s.gone_to[item.label] = s.gone_to[item.label] or leave.op == "goto" or nil
      item = item[1]
        and { op = "if", item[1], body = { { op = "assign", moves = item.moves }, leave }, otherwise = {} } or leave
    elseif item.op == "label" and not s.gone_to[item] then
      item = nil
    end
    nested[#nested + 1], at = item, following
  end
  return nested
end

---@param block offload.Block
---@param uses offload.Uses
---@param exits table<offload.Statement, true>
---@param gone_to table<offload.Statement, true>
---@param depth integer
---@return table[]
function nest_block(block, uses, exits, gone_to, depth)
  local targets = {}
  local items = flatten(block, uses, targets)
  return nest({ items = items, targets = targets, uses = uses, exits = exits, gone_to = gone_to }, 1, #items, {}, depth)
end

---@param body offload.Block
---@param uses offload.Uses
---@return table[] statements with "if", "break" and "goto" in place of jumps
return function(body, uses) return nest_block(body, uses, {}, {}, 0) end
