--- What inference knows of a Lua value.
---
--- A number or a boolean is a node of the IR. The other kinds exist only during inference:
---   nil, string      known outright
---   table, cell      made by the kernel; the state's heap has their contents. A cell is a captured local.
---   outer            a table or function from outside the kernel, which is read by its `slot`
---   builtin          a function that the translator knows
---   conflict         what two paths left in a variable, where no one type holds both
--- Compound kinds have their parts in a list, and two of them merge if their `signature`s are equal:
---   array            a pointer, an offset, whether its indices were in bounds, then each size and stride
---   optional         a tag, and the value that it has unless the tag says nil, false or true
---   choice           a position, and the tables among which that chooses at run time
---   text             the position in `t.strings` of a string that is chosen at run time
---   closure          its upvalues
---   results          several values
local ir = require "offload.kernel.ir"
local refusal = require "offload.kernel.refusal"

---@class offload.Value
---@field kind string
---@field signature? any
---@field [any] any

--- The contents of a table or a cell at some point. A change makes a copy.
---@class offload.Contents
---@field keys (string|integer)[]
---@field fields table<string|integer, offload.Value>
---@field length integer
---@field frozen? string why it cannot be changed
---@field absent? offload.Value what stands for a field that it lacks, if that may not be nil

local values = {}

---@type offload.Value
values.NIL = { kind = "nil" }

values.TAGS = { ["nil"] = 0, ["false"] = 1, ["true"] = 2, other = 3 }

---@param constant any
---@return offload.Value
function values.of(constant)
  if constant == nil then return values.NIL end
  return type(constant) == "string" and { kind = "string", value = constant } or ir.constant(constant)
end

---@generic T: table
---@param source T
---@return T
function values.copy(source)
  local copy = {}
  for key, item in pairs(source) do copy[key] = item end
  return copy
end

local LUA_TYPES = {
  integer = "number", real = "number", closure = "function", builtin = "function", choice = "table", array = "userdata",
  text = "string",
}

--- What Lua's `type` gives.
---@param value offload.Value
---@return string
function values.type(value) return value.lua_type or LUA_TYPES[value.kind] or value.kind end

--- Raises as Lua would: "attempt to index a nil value (global 'foo')".
---@param t offload.Translation
---@param action string
---@param value offload.Value
function values.misuse(t, action, value)
  local name = t.describe(value)
  local what = value.kind == "array" and "an array" or ("a %s value"):format(values.type(value))
  refusal.raise("attempt to %s %s%s", action, what, name and " (" .. name .. ")" or "")
end

--- Reports a fault unless the condition holds, or else unless the first operand is between the others.
---@param t offload.Translation
---@param check table a check, without its place
---@return offload.IrNode passed
function values.check(t, check)
  if #check == 1 and check[1].value == true then return ir.TRUE end
  check.op, check.where, check.facts = "check", t.where, t.state.facts
  ir.add(t, check)
  return t.decisions.cooperative and ir.free { kind = "boolean", op = "passed", check = check } or ir.TRUE
end

---@param optional offload.Value
---@param operator string
---@param tag string
---@return offload.IrNode
function values.compare_tag(optional, operator, tag)
  local own, other = optional[1], values.TAGS[tag]
  if own.op == "constant" then return ir.constant(ir.OPERATORS[operator](own.value, other)) end
  return ir.free { kind = "boolean", op = operator, own, ir.constant(other) }
end

--- Sees any value as an optional one.
---@param value offload.Value
---@return offload.Value
function values.optional(value)
  if value.kind == "optional" then return value end
  local TAGS, made = values.TAGS, { kind = "optional" }
  if value.kind == "nil" or value.kind == "boolean" and value.op == "constant" then
    made[1] = ir.constant(TAGS[tostring(value.value)])
  elseif value.kind == "boolean" then
    made[1] = ir.free { kind = "integer", op = "select", value, ir.constant(TAGS["true"]), ir.constant(TAGS["false"]) }
  else
    made[1], made[2] = ir.constant(TAGS.other), value
  end
  return made
end

--- Sees a string as one that is chosen at run time.
---@param t offload.Translation
---@param value offload.Value
---@return offload.Value
function values.text(t, value)
  if value.kind == "text" then return value end
  local strings = t.strings ---@type table
  if not strings[value.value] then strings[value.value], strings[#strings + 1] = #strings + 1, value.value end
  return { kind = "text", signature = "text", ir.constant(strings[value.value]) }
end

---@param value offload.Value
---@return offload.IrNode
function values.truth(value)
  if value.kind == "boolean" then return value --[[@as offload.IrNode]] end
  if value.kind == "optional" then return ir.negate(values.compare_tag(value, "<=", "false")) end
  return ir.constant(value.kind ~= "nil")
end

--- Raises for a conflict, which is harmless until it is used.
---@param value offload.Value
---@param name? string
---@return offload.Value
function values.usable(value, name)
  if value.kind == "conflict" then refusal.raise("%s %s", name or "a value", value.reason) end
  return value
end

--- The value in an optional one, which must be there as the kernel runs.
---@param t offload.Translation
---@param value offload.Value
---@param action string
---@return offload.Value
function values.present(t, value, action)
  if value.kind ~= "optional" then return value end
  local name = t.describe(value)
  if not value[2] then values.misuse(t, action, values.NIL) end
  local message = ("attempt to %s a nil or boolean value%s"):format(action, name and " (" .. name .. ")" or "")
  local passed = values.check(t, { values.compare_tag(value, "==", "other"), message = message })
  local inner = values.usable(value[2], name)
  if inner.kind ~= "array" then return inner end
  inner = values.copy(inner)
  inner[3] = ir.both(inner[3], passed)
  return inner
end

--- Makes a table or a cell.
---@param t offload.Translation
---@param object offload.Value
---@param items offload.Value[]
---@param frozen? string
---@return offload.Value object
function values.allocate(t, object, items, frozen)
  local keys = {}
  for i = 1, #items do keys[i] = i end
  t.state.heap[object] = { keys = keys, fields = items, length = #items, frozen = frozen }
  return object
end

---@param contents offload.Contents
---@param key any
---@return offload.Value
function values.field(contents, key) return contents.fields[key] or contents.absent or values.NIL end

--- Sets a field of a table or a cell, in this state alone.
---@param t offload.Translation
---@param object offload.Value
---@param key string|integer
---@param value offload.Value
function values.put(t, object, key, value)
  local contents = values.copy(t.state.heap[object])
  if contents.frozen then refusal.raise(contents.frozen) end
  if not contents.fields[key] then
    contents.keys = values.copy(contents.keys)
    table.insert(contents.keys, key)
  end
  contents.fields = values.copy(contents.fields)
  contents.fields[key] = value
  while contents.fields[contents.length + 1] do contents.length = contents.length + 1 end
  t.state.heap[object] = contents
end

return values
