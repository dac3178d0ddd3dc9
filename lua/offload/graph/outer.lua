--- The outer variables of a graphed function: the upvalues, globals and fields that it can reach,
--- itself or through the functions that it calls. A capture holds only while they keep their values.
local core = require "offload.core"

local variable = core.variable

local outer = {}

--- For an object that is called like a function, the Lua function that it runs.
---@type table<any, function>
outer.functions = setmetatable({}, { __mode = "k" })

--- A holder, a key and a value for each variable, as core.unchanged takes them.
---@class offload.graphed.Variables
---@field n integer
---@field [integer] any

local LIBRARIES = { [core.api] = true, [core.api.math] = true, [math] = true, [string] = true, [table] = true }

---@class offload.graphed.Search
---@field found offload.graphed.Variables
---@field seen table<any, true>
---@field waiting any[] functions and tables
---@field names string[] the words in the code so far, which are the only fields that it can name
---@field tables { holder: table, names: integer }[] with how many of the names were looked up

---@param search offload.graphed.Search
---@param value any
local function reach(search, value)
  value = outer.functions[value] or value
  local kind = type(value)
  if search.seen[value] or LIBRARIES[value] then return end
  if kind == "string" then
    search.seen[value], search.names[#search.names + 1] = true, value
  elseif kind == "function" or kind == "table" and type(getmetatable(value)) ~= "string" then
    search.seen[value], search.waiting[#search.waiting + 1] = true, value
  end
end

---@param search offload.graphed.Search
---@param holder function|table
---@param key any
local function note(search, holder, key)
  local found, value = search.found, variable(holder, key)
  found[found.n + 1], found[found.n + 2], found[found.n + 3], found.n = holder, key, value, found.n + 3
  reach(search, value)
end

---@param search offload.graphed.Search
---@param fn function
local function search_function(search, fn)
  local upvalues = core.upvalue_names(fn)
  if not upvalues then return end
  for word in string.dump(fn, true):gmatch "[%a_][%w_]*" do reach(search, word) end
  for i = 1, #upvalues do note(search, fn, i) end
end

-- A table of at most this many fields is watched whole, since code may walk it or compute its keys.
local SMALL = 24

---@param search offload.graphed.Search
---@param holder table
local function search_table(search, holder)
  local whole = variable(holder, nil) <= SMALL
  if whole or rawlen(holder) > 0 then note(search, holder, nil) end
  if not whole then search.tables[#search.tables + 1] = { holder = holder, names = 0 } end
  for key in next, holder do
    if whole or type(key) ~= "string" then note(search, holder, key) end
  end
  reach(search, getmetatable(holder))
end

--- Lists the variables that some values lead to, with their present values.
---@param roots any[]
---@return offload.graphed.Variables
---@return table<any, true> reached the functions and tables on the way
function outer.find(roots)
  local search = { found = { n = 0 }, seen = {}, waiting = {}, names = {}, tables = {} }
  for _, root in ipairs(roots) do reach(search, root) end
  repeat
    local before = search.found.n
    while search.waiting[1] do
      local holder = table.remove(search.waiting);
      (type(holder) == "function" and search_function or search_table)(search, holder)
    end
    for _, large in ipairs(search.tables) do
      while large.names < #search.names do
        large.names = large.names + 1
        note(search, large.holder, search.names[large.names])
      end
    end
  until search.found.n == before
  return search.found, search.seen
end

local OF_CAPTURE = {
  ["offload.array"] = true, ["offload.expression"] = true, ["offload.param"] = true, ["offload.formula"] = true,
}

---@param variables offload.graphed.Variables
---@return table<any, table<any, integer>> positions by holder and key; a table's count has the table as its key
local function index(variables)
  local positions = {}
  for i = 1, variables.n, 3 do
    local holder, key = variables[i], variables[i + 1]
    positions[holder] = positions[holder] or {}
    positions[holder][key == nil and holder or key] = i
  end
  return positions
end

--- Returns the variables to watch, which are those that the capture left alone. Later calls cannot
--- repeat a store, so one of an array or a float is undone and raises. Others, such as a count of
--- calls or a kernel that is built on first use, are made by captures only.
---@param before offload.graphed.Variables
---@param after offload.graphed.Variables
---@return offload.graphed.Variables
function outer.settle(before, after)
  local positions, watched, stored = index(before), { n = 0 }, nil
  for i = 1, after.n, 3 do
    local holder, key, now, was = after[i], after[i + 1], after[i + 2], nil
    local position = positions[holder] and positions[holder][key == nil and holder or key]
    if position then was = before[position + 2] end
    if OF_CAPTURE[getmetatable(now)] and not rawequal(now, was)
      or position and math.type(now) == "float" and not core.identical(now, was) then
      stored = stored or type(holder) == "function" and core.upvalue_names(holder)[key] or key
      if positions[holder] then core.set_variable(holder, key, was) end
    elseif not position or core.identical(now, was) then
      watched.n = table.move(after, i, i + 2, watched.n + 1, watched).n + 3
    end
  end
  if stored then
    core.fail(("a graphed function cannot store its work in the outer variable '%s', as later calls do not run its "
      .. "Lua code; return the value, or keep it in a table that is an argument"):format(stored))
  end
  return watched
end

return outer
