--- What a kernel takes from outside: its arguments, its upvalues, and their fields.
---
--- Each such value has a slot. Slot 1 is the function, the arguments follow, and every later one
--- is read from an earlier one. The steps say how, and what must be found for the translation to hold.
local arrays = require "offload.kernel.arrays"
local bytecode = require "offload.kernel.bytecode"
local ir = require "offload.kernel.ir"
local refusal = require "offload.kernel.refusal"
local values = require "offload.kernel.values"

---@class offload.Step
---@field how "given"|"upvalue"|"field"|"length"
---@field parent? integer
---@field key? any
---@field name string
---@field class integer see core.classify
---@field identity? any what the value must be; for a Lua function, its dump
---@field exact? boolean a function must be this very one

local inputs = {}

local MOST_SLOTS = 4096

---@type table<string, offload.Prototype>
local prototypes = setmetatable({}, { __mode = "v" })

---@param dump string
---@return offload.Prototype
function inputs.prototype(dump)
  local prototype = prototypes[dump] or bytecode.read(dump)
  prototypes[dump] = prototype
  return prototype
end

--- An integer that the launch supplies. There is one node for each.
---@param t offload.Translation
---@param source string
---@param slot integer 0 for the range
---@param axis integer
---@param name string
---@return offload.IrNode
function inputs.measure(t, source, slot, axis, name)
  local key = ("%s %d %d"):format(source, slot, axis)
  if not t.measures[key] then
    t.measures[key] = ir.free { kind = "integer", op = "input", source = source, slot = slot, axis = axis, name = name }
    table.insert(t.measures, t.measures[key])
  end
  return t.measures[key]
end

---@param t offload.Translation
---@param array table its layout
---@param slot integer
---@param name string
---@return offload.Value
local function import_array(t, array, slot, name)
  if array.device ~= t.call.device then
    refusal.raise("'%s' is on device %s, but the kernel is on %s", name, array.device.id, t.call.device.id)
  end
  if array.dtype:find "^c" then
    refusal.raise("'%s' is complex, which a kernel in Lua cannot take; pass its :view '%s', where each element is two",
      name, array.dtype == "c64" and "f32" or "f64")
  end
  local axes = {}
  for axis = 1, #array.size do
    axes[2 * axis - 1] = inputs.measure(t, "size", slot, axis, name .. " size")
    axes[2 * axis] = inputs.measure(t, "stride", slot, axis, name .. " stride")
  end
  local pointer = ir.free {
    kind = "pointer", op = "input", source = "value", slot = slot, name = name, space = "global", dtype = array.dtype,
    axes = axes, columns = {}, alignment = inputs.measure(t, "alignment", slot, 0, name),
  }
  table.insert(t.pointers, pointer)
  return arrays.new(pointer, axes)
end

--- Takes the next slot.
---@param t offload.Translation
---@param step table how to read it
---@return offload.Value
local function import(t, step)
  local slot = #t.steps + 1
  if slot > MOST_SLOTS then refusal.raise("it reads more than %d values from outside", MOST_SLOTS) end
  local reading = t.call:read(slot, step)
  local held = reading.held
  local kind, builtin = math.type(held) or type(held), type(held) == "function" and t.builtins[held]
  t.steps[slot], step.class, step.identity = step, reading.class, reading.identity
  if kind == "integer" and step.how ~= "length" then return inputs.measure(t, "value", slot, 0, step.name) end
  if kind == "float" or kind == "boolean" then
    return ir.free { kind = kind == "float" and "real" or kind, op = "input", source = "value", slot = slot,
      name = step.name }
  end
  if step.how == "length" or builtin then step.identity, step.exact = held, true end
  if builtin then return builtin end
  if kind == "nil" or kind == "string" or kind == "integer" then return values.of(held) end
  if reading.layout then return import_array(t, reading.layout, slot, step.name) end
  return {
    kind = "outer", lua_type = kind, slot = slot, name = step.name, read = {},
    is_vector = getmetatable(held) == "offload.vec" or nil,
    prototype = kind == "function" and type(step.identity) == "string" and inputs.prototype(step.identity) or nil,
  }
end

--- An array with no dimensions, such as a captured reduction gives, stands for its element. Like a Lua number, it has
--- no say in the type of the kernel's floats.
---@param t offload.Translation
---@param value offload.Value
---@return offload.Value
local function as_seen(t, value)
  if value.kind ~= "array" or arrays.rank(value) > 0 then return value end
  local had_f64, element = t.touched.f64, arrays.load(t, value)
  t.touched.f64 = had_f64
  return element
end

--- Takes the function, or its next argument.
---@param t offload.Translation
---@param name string
---@return offload.Value
function inputs.argument(t, name) return as_seen(t, import(t, { how = "given", name = name })) end

local LENGTH = {}

--- Reads from an outer value, once for each key.
---@param t offload.Translation
---@param outer offload.Value
---@param step table
---@return offload.Value
local function read(t, outer, step)
  local key = step.how == "length" and LENGTH or step.key
  step.parent = outer.slot
  outer.read[key] = outer.read[key] or import(t, step)
  return as_seen(t, outer.read[key])
end

---@param t offload.Translation
---@param outer offload.Value a function
---@param index integer
---@return offload.Value
function inputs.upvalue(t, outer, index)
  return read(t, outer, { how = "upvalue", key = index, name = outer.prototype.upvalue_names[index] or "?" })
end

---@param t offload.Translation
---@param outer offload.Value a table
---@param key string|number|boolean
---@return offload.Value
function inputs.field(t, outer, key)
  local name = type(key) ~= "string" and ("%s[%s]"):format(outer.name, key)
    or outer.name == "_ENV" and key or outer.name .. "." .. key
  return read(t, outer, { how = "field", key = key, name = name })
end

---@param t offload.Translation
---@param outer offload.Value a table
---@return integer
function inputs.length(t, outer) return read(t, outer, { how = "length", name = "#" .. outer.name }).value end

--- The least index of a list, which is below 1 if the list also has the keys 0, -1 and so on.
---@param t offload.Translation
---@param outer offload.Value a table
---@return integer
function inputs.first_index(t, outer)
  local first = 1
  if getmetatable(t.call.slots[outer.slot].held) then return first end
  while inputs.field(t, outer, first - 1).kind ~= "nil" do first = first - 1 end
  return first
end

--- The value of an integer that must be known before the kernel is compiled. Its inputs become
--- constants, and a launch with others gets a translation of its own.
---@param t offload.Translation
---@param node offload.IrNode
---@param what string
---@return integer
function inputs.fix(t, node, what)
  local value = ir.is_uniform(node) and ir.evaluate(node, function(input)
    local measured = t.call:measure(input)
    if input.source == "group" and measured == 0 then
      refusal.raise("%s is the group's, so give the range a group", what)
    end
    input.op, input.value, input.fixed = "constant", measured, measured
    return measured
  end, {})
  if not value then
    refusal.raise("%s must be an integer that is known at the launch, and the same in each work-item", what)
  end
  return value --[[@as integer]]
end

return inputs
