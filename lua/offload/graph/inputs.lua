--- The arguments of a graphed function: what its capture gets in their place, and whether those of a
--- later call suit that capture.
---
--- Each argument, each field of a table among them, and each outer variable that the function is known to
--- change, has a slot. The capture gets a copy of a table, a param for a number, and for an array a stand-in:
--- one like it, in memory that nothing else uses. So the nodes that came to use an argument can be told from
--- those that name the same array in another way, and only they are moved to the arrays of each call.
local core = require "offload.core"
local outer = require "offload.graph.outer"
local pending = require "offload.compute.expressions.pending"

local getmetatable, identical, math_type = getmetatable, core.identical, math.type
local METATABLE, scalars, variable = core.METATABLE, pending.scalars, core.variable

local inputs = {}

---@class offload.graphed.Slot
---@field kind "array"|"integer"|"float"|"table"|"fixed"|"repeat"
---@field parent? integer of a field: the slot of its table
---@field holder? function|table of an outer variable
---@field key? any of either
---@field fixed? true it is in a fixed argument
---@field value? any of a number or a fixed slot: what it was in the last call
---@field scalar? true of an array: it promotes like a number
---@field param? offload.Param of a number
---@field count? integer of a table: how many fields it has
---@field metatable? table of a table
---@field first? integer an earlier slot with the same table or array

--- What is taken by value or identity, so that another one needs another capture.
---@class offload.graphed.Fixing
---@field positions table<integer, true> of arguments
---@field objects table<any, true> tables and arrays
---@field carried offload.graphed.Store[] the outer variables that have slots
---@field integer? boolean all integers but the loose ones
---@field loose table<integer, true> the slots whose integers the function can take as params
---@field trial? integer one of those, of which that is not yet known
---@field float? boolean
---@field arrays? boolean

local MOST_SLOTS = 100000

--- A param stands for what it holds, and an expression for its value.
---@param value any
---@return any
local function resolve(value)
  local kind = getmetatable(value)
  if kind == "offload.param" then return core.param_value(value) end
  return kind == "offload.expression" and pending.evaluate(value) or value
end

--- Whether it is a script's own table, and no object of ours.
---@param value any
---@return boolean
function inputs.is_table(value) return type(value) == "table" and not outer.is_ours(value) end

--- Lists the slots of a call, of which the arguments' are the first, and adds their values to the call's.
---@param values table from table.pack
---@param fixing offload.graphed.Fixing
---@return offload.graphed.Slot[] slots
function inputs.describe(values, fixing)
  local slots, seen = {}, {}
  for i = 1, values.n do slots[i] = { fixed = fixing.positions[i] } end
  for i, carried in ipairs(fixing.carried) do
    slots[values.n + i] = { holder = carried.holder, key = carried.key }
    values[values.n + i] = variable(carried.holder, carried.key)
  end
  for i, slot in ipairs(slots) do
    if i > MOST_SLOTS then
      core.fail(("the tables that a graphed function takes have at most %d fields in all"):format(MOST_SLOTS))
    end
    local value = resolve(values[i])
    values[i] = value
    if getmetatable(value) == "offload.array" and not (slot.fixed or fixing.arrays or fixing.objects[value]) then
      slot.kind, slot.scalar, slot.first = "array", scalars[value], seen[value]
      seen[value] = slot.first or i
    elseif math_type(value) and not (slot.fixed or fixing[math_type(value)] and not fixing.loose[i]) then
      slot.kind, slot.value, slot.param = math_type(value), value, core.api.param(value)
    elseif not inputs.is_table(value) or fixing.objects[value] then
      slot.kind, slot.value = "fixed", value
    elseif seen[value] then
      slot.kind, slot.first = "repeat", seen[value]
    else
      seen[value] = i
      slot.kind, slot.count, slot.metatable = "table", variable(value, nil), variable(value, METATABLE)
      for key, field in next, value do
        slots[#slots + 1] = { parent = i, key = key, fixed = slot.fixed }
        values[#slots] = field
      end
    end
  end
  return slots
end

--- Makes a stand-in for each array. Those that overlap do so in the same way.
---@param arrays offload.Array[]
---@return offload.Array[]
function inputs.stand_ins(arrays)
  local blocks, made = {}, {}
  for i, array in ipairs(arrays) do
    local block, offset, extent = core.place(array)
    blocks[block] = blocks[block] or {}
    table.insert(blocks[block], { index = i, from = offset, to = offset + extent })
  end
  for _, spans in pairs(blocks) do
    table.sort(spans, function(a, b) return a.from < b.from or a.from == b.from and a.to < b.to end)
    local first = 1
    while spans[first] do
      local last, base, to = first, spans[first].from // 16 * 16, spans[first].to
      while spans[last + 1] and spans[last + 1].from < to do
        last = last + 1
        to = math.max(to, spans[last].to)
      end
      local model = arrays[spans[first].index]
      local memory <close> = model.device:empty(to - base, "u8", { kind = model.kind })
      core.withhold(memory)
      for i = first, last do
        made[spans[i].index] = core.view_like(arrays[spans[i].index], memory, spans[i].from - base)
      end
      first = last + 1
    end
  end
  return made
end

--- What the capture gets for each slot.
---@param slots offload.graphed.Slot[]
---@param anchors offload.Array[] the stand-ins, whose own handles the function must not be able to close
---@return any[] given
function inputs.replace(slots, anchors)
  local given, arrays = {}, 0
  for i, slot in ipairs(slots) do
    if slot.kind == "array" then arrays = arrays + 1 end
    if slot.first then
      given[i] = given[slot.first]
    elseif slot.kind == "array" then
      given[i] = core.view_like(anchors[arrays], anchors[arrays], (select(2, core.place(anchors[arrays]))))
      scalars[given[i]] = slot.scalar
    else
      given[i] = slot.kind == "table" and {} or slot.param or slot.value
    end
    if slot.parent then given[slot.parent][slot.key] = given[i] end
  end
  -- Only now, so that filling them ran no metamethod.
  for i, slot in ipairs(slots) do
    if slot.metatable then setmetatable(given[i], slot.metatable) end
  end
  return given
end

--- Keeps a finalizer from running for a table that only a capture had.
---@param copy table
function inputs.disown(copy)
  if rawget(variable(copy, METATABLE) or {}, "__gc") then core.set_variable(copy, METATABLE, nil) end
end

--- Whether a call has the same slots, whose values it adds to the arguments. The arrays' layouts are
--- left for the relocation to compare.
---@param slots offload.graphed.Slot[]
---@param values table from table.pack
---@return boolean
function inputs.match(slots, values)
  local tables
  for i = 1, #slots do
    local slot = slots[i]
    if slot.key ~= nil then values[i] = variable(slot.holder or values[slot.parent], slot.key) end
    local kind, value = slot.kind, values[i]
    local found = kind == "array" and getmetatable(value) or math_type(value)
    if found ~= kind and found ~= "offload.array" then
      value = resolve(value)
      values[i], found = value, getmetatable(value) or math_type(value)
    end
    if slot.first and not rawequal(value, values[slot.first]) then return false end
    if kind == "array" then
      if found ~= "offload.array" or scalars[value] ~= slot.scalar then return false end
    elseif slot.param then
      if found ~= kind then return false end
    elseif kind == "fixed" then
      if not identical(value, slot.value) then return false end
    elseif kind == "table" then
      tables = tables or {}
      if type(value) ~= "table" or not rawequal(variable(value, METATABLE), slot.metatable) or tables[value]
        or variable(value, nil) ~= slot.count then
        return false
      end
      tables[value] = true
    end
  end
  return true
end

return inputs
