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

local LIBRARIES = {
  [core] = true, [core.api] = true, [core.api.math] = true, [math] = true, [string] = true, [table] = true,
}
if package then LIBRARIES[package.loaded] = true end

---@class offload.graphed.Search
---@field found offload.graphed.Variables
---@field seen table<any, true>
---@field waiting any[] functions and tables
---@field roots any[]
---@field added any[] the roots that a capture came to later, such as metamethods
---@field walked table<table, true> the tables whose fields a capture came to without naming them
---@field by_name? boolean it follows only the fields that the code names, as those roots may lead through a framework
---@field iterators table<any, true> the coroutines on the way, and the C functions that keep a position
---@field is_whole table<any, true> the holders all of whose variables are listed
---@field names string[] the words in that code, and the strings that it reaches: the fields that it can name
---@field tables { holder: table, names: integer }[] with how many of the names were looked up

--- Whether it is an object of this library's.
---@param value any
---@return boolean
function outer.is_ours(value)
  local name = getmetatable(value)
  return type(name) == "string" and name:find "^offload%." ~= nil
end

---@param search offload.graphed.Search
---@param value any
local function reach(search, value)
  local kernel = type(value) == "userdata" and core.lua_kernel_state(value)
  value = kernel and kernel.fn or outer.functions[value] or value
  local kind = type(value)
  if search.seen[value] or LIBRARIES[value] then return end
  if kind == "string" then
    search.seen[value], search.names[#search.names + 1] = true, value
  elseif kind == "thread" then
    search.iterators[value] = true
  elseif kind == "function" or kind == "table" and not outer.is_ours(value) then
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

--- Whether it is a coroutine, or what coroutine.wrap, string.gmatch or io.lines gives.
---@param value any
---@return boolean
function outer.is_iterator(value)
  if type(value) ~= "function" then return type(value) == "thread" end
  local first = variable(value, 1)
  return type(first) == "thread" or type(first) == "string" and type(variable(value, 3)) == "userdata"
    or io ~= nil and io.type(first) ~= nil
end

---@param search offload.graphed.Search
---@param fn function
local function search_function(search, fn)
  local upvalues = core.upvalue_names(fn)
  if not upvalues then
    search.iterators[fn] = outer.is_iterator(fn) or nil
    return
  end
  search.is_whole[fn] = true
  for word in string.dump(fn, true):gmatch "[%a_][%w_]*" do reach(search, word) end
  for i = 1, #upvalues do reach(search, note(search, fn, i)) end
end

-- A table of at most this many fields is watched whole, since code may walk it or pass it on.
local SMALL = 24

--- A function in a field is searched only once the code names it, and a metamethod once it runs.
--- All the rest of a module would lead through whole libraries.
---@param search offload.graphed.Search
---@param holder table
local function search_table(search, holder)
  local whole, has_other_keys = variable(holder, nil) <= SMALL, false
  search.tables[#search.tables + 1], search.is_whole[holder] = { holder = holder, names = 0 }, whole or nil
  for key, value in next, holder do
    if whole or type(key) ~= "string" then note(search, holder, key) end
    if type(key) ~= "string" or whole and type(value) ~= "function" and not search.by_name then reach(search, value) end
    has_other_keys = has_other_keys or type(key) ~= "string"
  end
  if whole or has_other_keys then note(search, holder, nil) end
  local metatable = note(search, holder, core.METATABLE)
  for key in next, metatable or {} do
    local value = type(key) == "string" and key:find "^__" and note(search, metatable, key)
    if type(value) == "table" then reach(search, value) end
  end
end

---@param search offload.graphed.Search
---@param roots any[]
---@return offload.graphed.Search
local function search_from(search, roots)
  for _, root in ipairs(roots) do reach(search, root) end
  repeat
    while search.waiting[1] do
      local holder = table.remove(search.waiting);
      (type(holder) == "function" and search_function or search_table)(search, holder)
    end
    local known = #search.names
    for _, each in ipairs(search.tables) do
      for i = each.names + 1, known do
        if not search.is_whole[each.holder] then note(search, each.holder, search.names[i]) end
        reach(search, rawget(each.holder, search.names[i]))
      end
      each.names = known
    end
  until not search.waiting[1] and known == #search.names
  return search
end

--- Lists the variables that some values lead to, with their present values.
---@param roots any[]
---@return offload.graphed.Search
function outer.find(roots)
  return search_from({
    found = { n = 0 }, seen = {}, waiting = {}, roots = roots, added = {}, iterators = {}, is_whole = {}, names = {},
    tables = {}, walked = {},
  }, roots)
end

--- Adds the variables that more values lead to.
---@param search offload.graphed.Search
---@param roots any[]
---@return offload.graphed.Search
function outer.extend(search, roots)
  table.move(roots, 1, #roots, #search.added + 1, search.added)
  search.by_name = true
  return search_from(search, roots)
end

--- Adds all the fields of an outer table, and of those that it inherits from, as the code walks it or computes a name.
---@param search offload.graphed.Search
---@param holder any
function outer.walk(search, holder)
  if type(holder) ~= "table" or not search.seen[holder] or search.walked[holder] then return end
  search.walked[holder] = true
  if not search.is_whole[holder] then note(search, holder, nil) end
  for key, value in next, holder do
    if type(key) == "string" and not search.is_whole[holder] then note(search, holder, key) end
    if type(value) ~= "function" then reach(search, value) end
  end
  search.is_whole[holder] = true
  search_from(search, {})
  outer.walk(search, rawget(variable(holder, core.METATABLE) or {}, "__index"))
end

--- Lists the variables that the roots of an earlier search lead to now.
---@param earlier offload.graphed.Search
---@return offload.graphed.Variables
function outer.find_again(earlier)
  local search = outer.extend(outer.find(earlier.roots), earlier.added)
  for holder in pairs(earlier.walked) do outer.walk(outer.extend(search, { holder }), holder) end
  return search.found
end

return outer
