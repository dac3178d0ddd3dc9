--- Arrays from nothing. Those with a pattern are expressions of their own positions.
local core = require "offload.core"
local arguments = require "offload.compute.manipulation.arguments"
local check_options = require "offload.compute.options"
local maps = require "offload.compute.expressions.maps"
local types = require "offload.compute.types"

---@type table<string, function>
local of_device, of_array = {}, {}

--- Reads the `[, dtype [, opts]]` that a constructor ends with.
---@param device any
---@param dtype any
---@param options any
---@param keys string of its own options, each after a space
---@return offload.Dtype?
---@return table options
local function read_ending(device, dtype, options, keys)
  arguments.check_device(device)
  if type(dtype) == "table" and options == nil then dtype, options = nil, dtype end
  options = check_options(options, "dtype kind ipc" .. keys)
  dtype = dtype or options.dtype
  return dtype and types.check(dtype).name --[[@as offload.Dtype?]], options
end

---@param options table
---@return table
local function placement(options) return { kind = options.kind, ipc = options.ipc } end

--- A value in a type, and in memory of its own if the options ask for a kind.
---@param value offload.Array
---@param dtype offload.Dtype
---@param options table
---@return offload.Array
local function finish(value, dtype, options)
  if options.kind == nil and options.ipc == nil then return value:astype(dtype) end
  local array = value.device:empty(value.shape, dtype, placement(options))
  array:assign(value)
  return array
end

function of_device.ones(device, shape, dtype, options)
  dtype, options = read_ending(device, dtype, options, "")
  return device:full(shape, 1, dtype, placement(options))
end

function of_device.eye(device, rows, columns, dtype, options)
  if type(columns) == "string" or type(columns) == "table" then columns, dtype, options = nil, columns, dtype end
  dtype, options = read_ending(device, dtype, options, " k")
  local sizes = { arguments.integer(rows, "the count of rows", 0),
    arguments.integer(columns or rows, "the count of columns", 0) }
  local diagonal = maps.position(device, sizes, { -1, 1 })
  return finish(diagonal:eq(arguments.integer(options.k or 0, "the diagonal k")), dtype or "f32", options)
end

---@param value any
---@param what string
---@return number
local function finite(value, what)
  if math.type(value) and value - value == 0 then return value end
  return core.fail(("%s must be a finite number, got %s"):format(what, arguments.describe(value)))
end

function of_device.linspace(device, first, last, count, dtype, options)
  dtype, options = read_ending(device, dtype, options, " endpoint")
  first, last = finite(first, "the first value") + 0.0, finite(last, "the last value") + 0.0
  count = arguments.integer(count, "the count", 0)
  local gaps, position = options.endpoint == false and count or count - 1, maps.position(device, { count }, { 1 })
  local values = position * ((last - first) / math.max(gaps, 1)) + first
  values = core.api.where(position:eq(math.max(gaps, 1)), last, values)
  return finish(dtype and dtype:find "^[iu]" and core.api.math.floor(values) or values, dtype or "f32", options)
end

-- Lua's `for` adds a float step again and again, which shows in the values and even in their count. Up to this
-- many are taken from a real loop.
local MOST_LOOPED = 1 << 20

function of_device.range(device, first, last, step, dtype, options)
  if type(step) == "string" or type(step) == "table" then step, dtype, options = nil, step, dtype end
  dtype, options = read_ending(device, dtype, options, "")
  first, last, step = finite(first, "the first value"), finite(last, "the last value"), finite(step or 1, "the step")
  if step == 0 then core.fail "a range's step cannot be 0" end
  local is_whole, count = math.type(first + step) == "integer", math.max((last + 0.0 - first) // step + 1, 0)
  if count >= 2 ^ 53 then core.fail(("a range from %s to %s by %s has too many values"):format(first, last, step)) end
  dtype = dtype or is_whole and "i64" or "f32"
  if not is_whole and count <= MOST_LOOPED and first + step ~= first and last - step ~= last then
    local values = {}
    for value = first, last, step do values[#values + 1] = value end
    return device:array(values, dtype, placement(options))
  end
  if is_whole then
    last = (step > 0 and math.floor or math.ceil)(last)
    count = math.type(last) == "integer" and math.abs(last + 0.0 - first) < 2 ^ 62 and (last - first) // step + 1
      or count
  end
  count = math.max(math.floor(count), 0)
  -- Rounding raises if the type cannot hold a value.
  for i = 1, math.min(count, 2) do core.round(dtype, first + (i - 1) * (count - 1) * step) end
  return finish(maps.position(device, { count }, { 1 }) * step + first, dtype, options)
end

function of_array.full_like(x, value, dtype, options)
  local sizes = arguments.sizes(x, "full_like")
  dtype, options = read_ending(x.device, dtype, options, "")
  return x.device:full(sizes, value, dtype or x.dtype, placement(options))
end

for _, name in ipairs { "empty", "zeros", "ones" } do
  of_array[name .. "_like"] = function(x, dtype, options)
    local sizes = arguments.sizes(x, name .. "_like")
    dtype, options = read_ending(x.device, dtype, options, "")
    return x.device[name](x.device, sizes, dtype or x.dtype, placement(options))
  end
end

return { of_device = of_device, of_array = of_array }
