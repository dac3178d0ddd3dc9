--- What a graphed function stores in its outer variables. A variable that holds a number, an array or another plain
--- value is carried: it gets a slot, as the field of an argument has, so each call reads it and stores it. Any other
--- store is left as the capture made it, and that capture serves one call.
local core = require "offload.core"
local outer = require "offload.graph.outer"

local identical, set_variable, variable = core.identical, core.set_variable, core.variable

local stores = {}

---@class offload.graphed.Store
---@field holder function|table
---@field key any
---@field was any
---@field now any
---@field in_new_holder? true the search before the capture did not list this variable

local MOST_CARRIED = 256

local OF_CAPTURE = {
  ["offload.array"] = true, ["offload.expression"] = true, ["offload.param"] = true, ["offload.formula"] = true,
}

--- Puts other values in the carried variables, until the result is closed.
---@param slots offload.graphed.Slot[]
---@param values any[] for each slot
---@return table
function stores.lend(slots, values)
  local lent = {}
  for i, slot in ipairs(slots) do
    if slot.holder then
      lent[#lent + 1] = { holder = slot.holder, key = slot.key, was = variable(slot.holder, slot.key) }
      set_variable(slot.holder, slot.key, values[i])
    end
  end
  return setmetatable(lent, { __close = stores.undo })
end

---@param list offload.graphed.Store[]
function stores.undo(list)
  for i = #list, 1, -1 do
    if not list[i].in_new_holder then set_variable(list[i].holder, list[i].key, list[i].was) end
  end
end

--- The positions of the variables that are not carried. Closures share upvalues, so only a trial store tells.
---@param variables offload.graphed.Variables
---@param slots offload.graphed.Slot[]
---@return integer[]
local function not_carried(variables, slots)
  local mark, positions = {}, {}
  local _ <close> = stores.lend(slots, setmetatable({}, { __index = function() return mark end }))
  for i = 1, variables.n, 3 do
    if not rawequal(variable(variables[i], variables[i + 1]), mark) then positions[#positions + 1] = i end
  end
  return positions
end

--- Compares the variables with what they were before a capture.
---@param search offload.graphed.Search
---@param slots offload.graphed.Slot[]
---@return offload.graphed.Store[] made
---@return offload.graphed.Variables watched those that are not carried, with their present values
function stores.find(search, slots)
  local before, after = search.found, outer.find_again(search)
  local made, watched, listed = {}, { n = 0 }, {}
  for _, i in ipairs(not_carried(before, slots)) do
    local holder, key, was = before[i], before[i + 1], before[i + 2]
    local now = variable(holder, key)
    listed[holder] = listed[holder] or {}
    if key == nil or not listed[holder][key] then
      watched.n = table.move({ holder, key, now }, 1, 3, watched.n + 1, watched).n + 3
    end
    if key ~= nil then
      listed[holder][key] = true
      made[#made + 1] = not identical(now, was) and { holder = holder, key = key, was = was, now = now } or nil
    end
  end
  for _, i in ipairs(not_carried(after, slots)) do
    local holder, key, now = after[i], after[i + 1], after[i + 2]
    if key ~= nil and now ~= nil and not (listed[holder] and listed[holder][key]) then
      local is_new_field = search.is_whole[holder] or search.seen[holder] and type(key) ~= "string"
      if is_new_field or OF_CAPTURE[getmetatable(now)] then
        made[#made + 1] = { holder = holder, key = key, now = now, in_new_holder = not is_new_field or nil }
      end
    end
  end
  return made, watched
end

---@param value any
---@return boolean
local function is_plain(value)
  local kind = type(value)
  return kind == "nil" or kind == "boolean" or kind == "number" or kind == "string"
    or OF_CAPTURE[getmetatable(value)] ~= nil
end

--- Adds the variables that can be carried to a list, and undoes their stores. A list that grows cannot be.
---@param made offload.graphed.Store[]
---@param carried offload.graphed.Store[]
---@return boolean found
function stores.carry(made, carried)
  local count = #carried
  for _, store in ipairs(made) do
    local grows = store.was == nil and type(store.holder) == "table" and type(store.key) ~= "string"
    local is_first_name = identical(variable(store.holder, store.key), store.now)
    if is_first_name and is_plain(store.was) and is_plain(store.now) and getmetatable(store.was) ~= "offload.param"
      and not (grows or store.in_new_holder) and #carried < MOST_CARRIED then
      carried[#carried + 1] = { holder = store.holder, key = store.key }
      stores.undo { store }
    end
  end
  return #carried > count
end

--- Raises if a store would leave a value of the capture's outside it.
---@param made offload.graphed.Store[]
---@param carried offload.graphed.Store[]
function stores.check(made, carried)
  for _, store in ipairs(made) do
    if OF_CAPTURE[getmetatable(store.now)] then
      if #carried == MOST_CARRIED then
        core.fail(("a graphed function can change at most %d outer variables and fields; "
          .. "pass their table as an argument"):format(MOST_CARRIED))
      end
      local name = type(store.holder) == "function" and core.upvalue_names(store.holder)[store.key] or store.key
      core.fail(("a graphed function cannot add its work to an outer table, as it does under '%s'; "
        .. "return the value, and store it outside"):format(name))
    end
  end
end

return stores
