--- Functions of a list of arrays.
local core = require "offload.core"
local arguments = require "offload.compute.manipulation.arguments"
local assign = require "offload.compute.expressions.assignment"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local maps = require "offload.compute.expressions.maps"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

local joining = {}

--- A copy of a list of arrays on one device.
---@param given any
---@param action string
---@return offload.Array[]
local function read_arrays(given, action)
  if not arguments.is_list(given) then core.fail(action .. " takes a list of arrays, such as { a, b }") end
  local list = arguments.list(given, "the arrays of " .. action)
  if list[1] == nil then core.fail(action .. " needs at least one array") end
  for _, array in ipairs(list) do
    arguments.sizes(array, action)
    expression.check_devices(list[1].device, array.device)
  end
  return list
end

--- Joins arrays along an axis, or with `is_new` along a new one before that.
---@param action string
---@param list offload.Array[]
---@param axis integer
---@param is_new boolean
---@return offload.Array
local function join(action, list, axis, is_new)
  local device, sizes, of, pieces, total = list[1].device, list[1].shape, types.all[list[1].dtype], {}, 0
  for _, array in ipairs(list) do
    local own = array.shape
    local length = is_new and 1 or own[axis]
    if not is_new and length then own[axis] = sizes[axis] end
    if arguments.shape(own) ~= arguments.shape(sizes) then
      local exception = is_new and "" or " but for axis " .. axis
      core.fail(("%s takes arrays of one shape%s, got %s and %s"):format(action, exception,
        arguments.shape(sizes).text, arguments.shape(array.shape).text))
    end
    pieces[#pieces + 1] = length > 0 and { value = array, start = total, length = length } or nil
    of, total = types.promote(of, types.all[array.dtype], device), total + length
  end
  if is_new then table.insert(sizes, axis, total) else sizes[axis] = total end
  local fused = pieces[1] and maps.join(action, pieces, of, core.check_shape(sizes), axis, is_new)
  if fused then return fused end
  local result = device:empty(sizes, of.name)
  for _, piece in ipairs(pieces) do
    local part <close> = result:slice(piece.start + 1, piece.start + piece.length, axis)
    assign(is_new and part:reshape(piece.value.shape) or part, piece.value)
  end
  return result
end

---@param arrays any
---@param options any
---@return offload.Array
function joining.concat(arrays, options)
  local list = read_arrays(arrays, "concat")
  return join("concat", list, arguments.axis(check_options(options, "axis").axis or 1, #list[1].shape), false)
end

---@param arrays any
---@param options any
---@return offload.Array
function joining.stack(arrays, options)
  local list = read_arrays(arrays, "stack")
  return join("stack", list, arguments.axis(check_options(options, "axis").axis or 1, #list[1].shape + 1), true)
end

---@param arrays any
---@param options any
---@return offload.Array ...
function joining.meshgrid(arrays, options)
  local list, order, sizes = read_arrays(arrays, "meshgrid"), check_options(options, "indexing").indexing or "xy", {}
  if order ~= "xy" and order ~= "ij" then core.fail(("unknown indexing '%s'; expected xy or ij"):format(order)) end
  local function axis_of(i) return order == "xy" and list[2] and i <= 2 and 3 - i or i end
  for i, array in ipairs(list) do
    if #array.shape ~= 1 then core.fail("meshgrid takes 1-D arrays, got " .. arguments.shape(array.shape).text) end
    sizes[axis_of(i)] = #array
  end
  local grids = {}
  for i, array in ipairs(list) do grids[i] = maps.remap("meshgrid", array, sizes, nil, { axis_of(i) }) end
  return table.unpack(grids)
end

---@param given any a list of shapes
---@return integer[]
function joining.broadcast_shapes(given)
  if not arguments.is_list(given) then
    core.fail "broadcast_shapes takes a list of shapes, such as { { 2, 1 }, { 3 } }"
  end
  local shape = shapes.SCALAR
  for _, sizes in ipairs(arguments.list(given, "the shapes")) do
    shape = shapes.broadcast(shape, shapes.of(core.check_shape(sizes)))
  end
  return core.check_shape(shape.sizes)
end

---@param arrays any
---@return offload.Array ...
function joining.broadcast_arrays(arrays)
  local list, all = read_arrays(arrays, "broadcast_arrays"), {}
  for i, array in ipairs(list) do all[i] = array.shape end
  local sizes = joining.broadcast_shapes(all)
  for i, array in ipairs(list) do list[i] = array:broadcast_to(sizes) end
  return table.unpack(list)
end

return joining
