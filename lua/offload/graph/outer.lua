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
---@field is_kernel table<function, true>
---@field code function[] the Lua functions so far, but for those of kernels
---@field names string[] the words in that code, and the strings that it reaches: the fields that it can name
---@field tables { holder: table, whole: boolean?, names: integer }[] with how many of the names were looked up

---@param search offload.graphed.Search
---@param value any
local function reach(search, value)
  local kernel = type(value) == "userdata" and core.lua_kernel_state(value)
  if kernel then search.is_kernel[kernel.fn] = true end
  value = kernel and kernel.fn or outer.functions[value] or value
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
---@return any value
local function note(search, holder, key)
  local found, value = search.found, variable(holder, key)
  found[found.n + 1], found[found.n + 2], found[found.n + 3], found.n = holder, key, value, found.n + 3
  return value
end

---@param search offload.graphed.Search
---@param fn function
local function search_function(search, fn)
  local upvalues = core.upvalue_names(fn)
  if not upvalues then return end
  if not search.is_kernel[fn] then search.code[#search.code + 1] = fn end
  for word in string.dump(fn, true):gmatch "[%a_][%w_]*" do reach(search, word) end
  for i = 1, #upvalues do reach(search, note(search, fn, i)) end
end

-- A table of at most this many fields is watched whole, since code may walk it or pass it on.
local SMALL = 24

--- A function in a field is searched only once the code names it. Metamethods, and all the rest of a
--- module, would lead through whole libraries.
---@param search offload.graphed.Search
---@param holder table
local function search_table(search, holder)
  local whole = variable(holder, nil) <= SMALL
  if whole or rawlen(holder) > 0 then note(search, holder, nil) end
  search.tables[#search.tables + 1] = { holder = holder, whole = whole, names = 0 }
  for key, value in next, holder do
    if whole or type(key) ~= "string" then note(search, holder, key) end
    if type(key) ~= "string" or whole and type(value) ~= "function" then reach(search, value) end
  end
  local metatable = getmetatable(holder)
  local parent = type(metatable) == "table" and rawget(metatable, "__index")
  if type(parent) == "table" then reach(search, parent) end
end

--- Lists the variables that some values lead to, with their present values.
---@param roots any[]
---@return offload.graphed.Variables
---@return table<any, true> reached the functions and tables on the way
---@return function[] code the Lua functions among those
function outer.find(roots)
  local search = { found = { n = 0 }, seen = {}, waiting = {}, is_kernel = {}, code = {}, names = {}, tables = {} }
  for _, root in ipairs(roots) do reach(search, root) end
  repeat
    while search.waiting[1] do
      local holder = table.remove(search.waiting);
      (type(holder) == "function" and search_function or search_table)(search, holder)
    end
    local known = #search.names
    for _, each in ipairs(search.tables) do
      for i = each.names + 1, known do
        if not each.whole then note(search, each.holder, search.names[i]) end
        reach(search, rawget(each.holder, search.names[i]))
      end
      each.names = known
    end
  until not search.waiting[1] and known == #search.names
  return search.found, search.seen, search.code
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
