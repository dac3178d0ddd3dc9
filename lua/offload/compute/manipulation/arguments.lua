--- Reading the arguments of functions that rearrange arrays.
local core = require "offload.core"
local expression = require "offload.compute.expressions.expression"
local shapes = require "offload.compute.shapes"

local getmetatable, math_type, next, rawget, type = getmetatable, math.type, next, rawget, type

local arguments = {}

--- Whether a value is an array, an expression, or a param that holds an array.
---@param value any
---@return boolean
function arguments.is_array(value)
  local kind = getmetatable(value)
  if kind == "offload.param" then kind = getmetatable(core.param_value(value)) end
  return kind == "offload.array" or kind == "offload.expression"
end

---@param value any
---@return boolean
function arguments.is_list(value) return type(value) == "table" and type(getmetatable(value)) ~= "string" end

--- Refuses what a device's method got in place of its device.
---@param value any
function arguments.check_device(value)
  if getmetatable(value) ~= "offload.device" then core.fail "expected a device (methods are called with ':')" end
end

--- An array's shape, as a list that the caller may change.
---@param value any
---@param action string
---@return integer[]
function arguments.sizes(value, action)
  if not arguments.is_array(value) then expression.take(value, action) end -- raises
  return value.shape
end

---@param sizes integer[]
---@return offload.SharedShape
function arguments.shape(sizes) return shapes.of(table.move(sizes, 1, #sizes, 1, {})) end

--- A wrong argument, as an error shows it.
---@param value any
---@return string
function arguments.describe(value)
  if value == nil or math.type(value) then return tostring(value or "nothing") end
  local kind = expression.kind_of(value)
  return (kind:find "^[aeio]" and "an " or "a ") .. kind
end

---@param value any
---@param what string
---@param least? integer
---@return integer
function arguments.integer(value, what, least)
  if not least and value and math_type(value) == "integer" then return value end
  if getmetatable(value) == "offload.param" and not core.capturing() then value = core.param_value(value) end
  local is_scalar = arguments.is_array(value) and not (value.shape[1] or core.capturing())
  if is_scalar then value = value:item() end -- as a number loads from a .npz file
  local integer = math.type(value) and math.tointeger(value)
  if integer and integer >= (least or integer) then return integer end
  return core.fail(("%s must be an integer%s, got %s"):format(what, least and (" of %d or more"):format(least) or "",
    arguments.describe(value)))
end

--- The length of a table that must be a list.
---@param list table
---@param what string
---@return integer
function arguments.length(list, what)
  local count = 0
  for _ in next, list do
    count = count + 1
    if rawget(list, count) == nil then core.fail(what .. " must be a list, with no gaps or names") end
  end
  return count
end

--- The items of a list, or else a list of the one value.
---@param value any
---@param what string
---@return any[]
function arguments.list(value, what)
  if not arguments.is_list(value) then return { value } end
  return table.move(value, 1, arguments.length(value, what), 1, {})
end

--- The position of an axis, which if negative counts from the last.
---@param given any
---@param rank integer
---@return integer
function arguments.axis(given, rank)
  local axis = arguments.integer(given, "an axis")
  if axis == 0 or axis > rank or axis < -rank then
    core.fail(("there is no axis %d among %d%s"):format(axis, rank, axis == 0 and ": axes start at 1 in Lua" or ""))
  end
  return axis < 0 and axis + rank + 1 or axis
end

--- The positions of one axis or a list of them, and those as a set.
---@param given any
---@param rank integer
---@return integer[]
---@return table<integer, true>
function arguments.axes(given, rank)
  if given == nil then core.fail "expected an axis or a list of axes, got nothing" end
  local axes, chosen = arguments.list(given, "the axes"), {}
  for i, axis in ipairs(axes) do
    axes[i] = arguments.axis(axis, rank)
    if chosen[axes[i]] then core.fail(("axis %d is named twice"):format(axes[i])) end
    chosen[axes[i]] = true
  end
  return axes, chosen
end

--- An array's elements along one axis.
---@param value any
---@param action string
---@return offload.Array
function arguments.flat(value, action)
  if #arguments.sizes(value, action) == 1 then return value end
  return (expression.target(value, action).dense and value or value:clone()):reshape(-1)
end

return arguments
