--- What a graphed function gives back: its results, and what it stored in the tables that it took and in
--- outer variables. The capture's values are turned into makers, which give those of each call.
local core = require "offload.core"
local inputs = require "offload.graph.inputs"
local outer = require "offload.graph.outer"
local params = require "offload.compute.params"
local pending = require "offload.compute.expressions.pending"

local METATABLE, scalars = core.METATABLE, pending.scalars

local outputs = {}

--- Takes the values of a call's slots, in which it may keep its own under other keys, and the relocation.
---@alias offload.graphed.Maker fun(values: table, relocation: userdata): any

---@class offload.graphed.Outputs
---@field results offload.graphed.Maker[]
---@field stores { slot: integer?, holder: any, key: any, make: offload.graphed.Maker }[]
---@field arrays offload.Array[] those that move from call to call

local MOST_DEPTH = 32

---@class offload.graphed.Tracing
---@field found offload.graphed.Outputs
---@field makers table<any, offload.graphed.Maker> by the capture's value
---@field moves fun(block: lightuserdata): boolean
---@field search offload.graphed.Search which has seen the tables and functions that are older than the call

--- A maker that gives the same object wherever one call's outputs name it.
---@param make offload.graphed.Maker
---@return offload.graphed.Maker
local function once(make)
  return function(values, relocation) return values[make] or make(values, relocation) end
end

---@param tracing offload.graphed.Tracing
---@param array offload.Array
---@return offload.graphed.Maker
local function array_maker(tracing, array)
  if not tracing.moves((core.place(array))) then return function() return array end end
  local arrays, scalar, read_only = tracing.found.arrays, scalars[array], core.is_read_only(array)
  local index = #arrays + 1
  arrays[index] = array
  if scalar and array.dtype == "bool" then -- as an array, it would be true in every test
    return function(_, relocation)
      local flag <close> = core.relocated(relocation, index)
      return flag:item()
    end
  end
  local function make(values, relocation)
    local made = core.relocated(relocation, index)
    values[make], scalars[made] = made, scalar
    if read_only then core.make_read_only(made) end
    return made
  end
  return once(make)
end

---@param value any
---@return boolean
local function keeps_state(value)
  local upvalues = type(value) == "function" and core.upvalue_names(value)
  return upvalues and upvalues[1] ~= nil or outer.is_iterator(value)
end

--- Whether a new metatable leads to a value that each call has its own of. Any other serves all calls.
---@param tracing offload.graphed.Tracing
---@param metatable? table
---@return boolean
local function varies(tracing, metatable)
  if not metatable or tracing.search.seen[metatable] then return false end
  local roots = { metatable }
  for _, value in next, metatable do roots[#roots + 1] = value end
  local found = outer.find(roots).found
  for i = 3, found.n, 3 do
    local value = found[i]
    local kind = getmetatable(value)
    if tracing.makers[value] or kind == "offload.formula" or kind == "offload.expression" and not value._value
      or (kind == "offload.array" or kind == "offload.expression") and tracing.moves((core.place(value:eval()))) then
      return true
    end
  end
  return false
end

local maker_of

---@param tracing offload.graphed.Tracing
---@param model table
---@param depth integer
---@return offload.graphed.Maker
local function metatable_maker(tracing, model, depth)
  local metatable = core.variable(model, METATABLE)
  return varies(tracing, metatable) and maker_of(tracing, metatable, depth + 1) or function() return metatable end
end

---@param tracing offload.graphed.Tracing
---@param model table
---@param depth integer
---@return offload.graphed.Maker
local function table_maker(tracing, model, depth)
  if depth > MOST_DEPTH then
    core.fail(("the tables that a graphed function returns are at most %d deep"):format(MOST_DEPTH))
  end
  local fields, by_object = {}, {}
  local make_metatable ---@type offload.graphed.Maker
  local function make(values, relocation)
    local made = {}
    values[make] = made
    for key, make_field in pairs(fields) do made[key] = make_field(values, relocation) end
    for make_key, make_field in pairs(by_object) do
      made[make_key(values, relocation)] = make_field(values, relocation)
    end
    return setmetatable(made, make_metatable(values, relocation))
  end
  tracing.makers[model] = once(make) -- for a table that contains itself
  for key, value in next, model do
    local make_field = maker_of(tracing, value, depth + 1)
    if type(key) == "table" or type(key) == "userdata" then
      by_object[maker_of(tracing, key, depth + 1)] = make_field
    else
      fields[key] = make_field
    end
  end
  make_metatable = metatable_maker(tracing, model, depth)
  inputs.disown(model)
  return tracing.makers[model]
end

---@param tracing offload.graphed.Tracing
---@param value any
---@param depth integer
---@return offload.graphed.Maker
function maker_of(tracing, value, depth)
  if getmetatable(value) == "offload.expression" then value = pending.evaluate(value) end
  local kind, is_outer = getmetatable(value), tracing.search.seen[value] or tracing.search.iterators[value]
  local maker = tracing.makers[value]
  if maker then return maker end
  if kind == "offload.array" then
    maker = array_maker(tracing, value)
  elseif kind == "offload.formula" then
    maker = function() return params.value_of(value, {}) end
  elseif kind == "offload.node" then
    return function() return nil end
  elseif not is_outer and keeps_state(value) then
    core.fail "a graphed function cannot return a closure or a coroutine, which would keep the values of its first call"
  elseif inputs.is_table(value) and not is_outer then
    maker = table_maker(tracing, value, depth)
  else
    return function() return value end
  end
  tracing.makers[value] = maker
  return maker
end

--- Call it at the end of the capture, to which it adds the nodes of the expressions that it finds.
---@param results table from table.pack
---@param slots offload.graphed.Slot[]
---@param given any[] what the function got for each slot
---@param moves fun(block: lightuserdata): boolean whether each call has its own block in that one's place
---@param search offload.graphed.Search
---@return offload.graphed.Outputs
function outputs.describe(results, slots, given, moves, search)
  local found = { results = {}, stores = {}, arrays = {} }
  local tracing, before = { found = found, makers = {}, moves = moves, search = search }, {}
  for i, slot in ipairs(slots) do
    if slot.kind ~= "fixed" then
      tracing.makers[given[i]] = tracing.makers[given[i]] or function(values) return values[i] end
    end
    if slot.kind == "table" then before[i] = {} end
    if slot.parent then before[slot.parent][slot.key] = given[i] end
  end
  ---@param value any
  ---@return offload.graphed.Maker
  local function trace(value) return maker_of(tracing, value, 1) end
  -- A launch returns nothing outside a capture.
  local count = results.n
  if getmetatable(results[count]) == "offload.node" then count = count - 1 end
  for i = 1, count do found.results[i] = trace(results[i]) end
  for i, slot in ipairs(slots) do
    local value = slot.holder and core.variable(slot.holder, slot.key)
    if slot.holder and not core.identical(value, given[i]) then
      table.insert(found.stores, { holder = slot.holder, key = slot.key, make = trace(value) })
    end
  end
  for i, was in pairs(before) do
    for key, value in next, given[i] do
      if not core.identical(value, was[key]) then
        table.insert(found.stores, { slot = i, key = key, make = trace(value) })
      end
    end
    for key in pairs(was) do
      if rawget(given[i], key) == nil then table.insert(found.stores, { slot = i, key = key, make = trace(nil) }) end
    end
    if not rawequal(core.variable(given[i], METATABLE), slots[i].metatable) then
      table.insert(found.stores, { slot = i, key = METATABLE, make = metatable_maker(tracing, given[i], 1) })
    end
  end
  return found
end

--- Makes a call's stores, and returns its results.
---@param found offload.graphed.Outputs
---@param values table
---@param relocation userdata
---@return any ...
function outputs.deliver(found, values, relocation)
  local stores, makers = found.stores, found.results
  for i = 1, #stores do
    local store = stores[i]
    core.set_variable(store.holder or values[store.slot], store.key, store.make(values, relocation))
  end
  if #makers == 1 then return makers[1](values, relocation) end
  local results = {}
  for i = 1, #makers do results[i] = makers[i](values, relocation) end
  return table.unpack(results, 1, #makers)
end

return outputs
