--- Methods that rearrange one array. Those that only rename axes give a view of an array; all else is an expression.
local core = require "offload.core"
local arguments = require "offload.compute.manipulation.arguments"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local indexing = require "offload.compute.manipulation.indexing"
local joining = require "offload.compute.manipulation.joining"
local maps = require "offload.compute.expressions.maps"
local shapes = require "offload.compute.shapes"

local sizes_of = arguments.sizes

---@type table<string, function>
local methods = { take = indexing.take, take_along_axis = indexing.take_along_axis }

---@param x any
---@return boolean
local function is_pending(x) return getmetatable(x) == "offload.expression" and not x._value end

--- What stands for a view of an expression that is not computed yet.
---@param name string
---@param x offload.Term
---@param sizes integer[]
---@param axes (integer|false)[]
---@return offload.Array
local function rename_axes(name, x, sizes, axes)
  local renamed = maps.remap(name, x, sizes, nil, axes)
  return rawget(x, "_read_only") and expression.make_read_only(renamed) or renamed
end

--- An argument that may also be given by name, as in `x:squeeze(2)` and `x:squeeze { axis = 2 }`.
---@param given any
---@return any
local function axis_argument(given)
  local is_named = arguments.is_list(given) and type(next(given)) == "string"
  if is_named then return check_options(given, "axis").axis end
  return given
end

-- ---- Axes ----

function methods.permute_dims(x, order)
  local old, sizes, axes = sizes_of(x, "permute_dims"), {}, {}
  order = arguments.axes(order, #old)
  if #order ~= #old then core.fail(("permute_dims takes a list of all %d axes"):format(#old)) end
  if not is_pending(x) then return x:transpose(order) end
  for to, from in ipairs(order) do sizes[to], axes[from] = old[from], to end
  return rename_axes("transpose", x, sizes, axes)
end

function methods.moveaxis(x, source, destination)
  local rank, order, next_axis = #sizes_of(x, "moveaxis"), {}, 1
  local from, moved = arguments.axes(source, rank)
  local to = arguments.axes(destination, rank)
  if #from ~= #to then core.fail "moveaxis takes as many places as axes" end
  for i, axis in ipairs(to) do order[axis] = from[i] end
  for axis = 1, rank do
    while moved[next_axis] do next_axis = next_axis + 1 end
    if not order[axis] then order[axis], next_axis = next_axis, next_axis + 1 end
  end
  return methods.permute_dims(x, order)
end

function methods.matrix_transpose(x)
  if #sizes_of(x, "matrix_transpose") < 2 then core.fail "matrix_transpose takes an array of two or more axes" end
  return methods.moveaxis(x, -1, -2)
end

function methods.expand_dims(x, axis)
  local old, sizes, axes = sizes_of(x, "expand_dims"), {}, {}
  local given = arguments.list(axis_argument(axis) or 1, "the axes")
  local _, added = arguments.axes(given, #old + #given)
  for to = 1, #old + #given do
    axes[#axes + 1] = not added[to] and to or nil
    sizes[to] = added[to] and 1 or old[#axes]
  end
  return is_pending(x) and rename_axes("expand", x, sizes, axes) or x:reshape(sizes)
end

function methods.squeeze(x, axis)
  local old, sizes, axes = sizes_of(x, "squeeze"), {}, {}
  axis = axis_argument(axis)
  local _, dropped = arguments.axes(axis or {}, #old)
  for from, size in ipairs(old) do
    if dropped[from] and size ~= 1 then
      core.fail(("cannot squeeze axis %d, which has %d elements"):format(from, size))
    end
    local stays = not (dropped[from] or axis == nil and size == 1)
    sizes[#sizes + 1] = stays and size or nil
    axes[from] = stays and #sizes
  end
  return is_pending(x) and rename_axes("squeeze", x, sizes, axes) or x:reshape(sizes)
end

-- Lua's stack holds a million values.
local MOST_RESULTS = 100000

function methods.unstack(x, options)
  local sizes, parts = sizes_of(x, "unstack"), {}
  local axis = arguments.axis(check_options(options, "axis").axis or 1, #sizes)
  local count = table.remove(sizes, axis)
  if count > MOST_RESULTS then core.fail(("unstack gives at most %d arrays; index the rest"):format(MOST_RESULTS)) end
  for i = 1, count do parts[i] = x:slice(i, i, axis):reshape(sizes) end
  return table.unpack(parts)
end

--- The axes of a result that has `extra` more before those of its operand.
---@param rank integer
---@param extra integer
---@return integer[]
local function last_axes(rank, extra)
  local axes = {}
  for axis = 1, rank do axes[axis] = axis + extra end
  return axes
end

function methods.broadcast_to(x, shape)
  local own, wanted = shapes.of(sizes_of(x, "broadcast_to")), shapes.of(core.check_shape(shape))
  if #own.sizes > #wanted.sizes or not shapes.fits(own, wanted) then
    core.fail(("cannot broadcast the shape %s to %s"):format(own.text, wanted.text))
  end
  return maps.remap("broadcast", x, wanted.sizes, nil, last_axes(#own.sizes, #wanted.sizes - #own.sizes))
end

-- ---- Elements ----

function methods.flip(x, options)
  local rank = #sizes_of(x, "flip")
  local _, chosen = arguments.axes(check_options(options, "axis").axis or last_axes(rank, 0), rank)
  return indexing.reverse(x, chosen)
end

function methods.roll(x, shift, options)
  local sizes, axis, steps = sizes_of(x, "roll"), check_options(options, "axis").axis, {}
  if axis == nil and #sizes ~= 1 then return methods.roll(arguments.flat(x, "roll"), shift):reshape(sizes) end
  local shifts, axes = arguments.list(shift, "the shifts"), arguments.list(axis or 1, "the axes")
  if #shifts ~= #axes and #shifts ~= 1 then core.fail "roll takes one shift, or one for each axis" end
  for i, given in ipairs(axes) do
    local along = arguments.axis(given, #sizes)
    local length, earlier = math.max(sizes[along], 1), steps[along] and steps[along][1] or 0
    local by = arguments.integer(shifts[i] or shifts[1], "a shift") % length
    steps[along] = { kind = "wrap", (earlier - by) % length, length }
  end
  return maps.remap("roll", x, sizes, steps)
end

---@param length integer
---@param times integer
---@return integer
local function multiply(length, times)
  if length * (times + 0.0) >= 2 ^ 62 then core.fail(("%d times %d elements are too many"):format(times, length)) end
  return length * times
end

function methods.tile(x, repetitions)
  local old, counts, sizes, steps = sizes_of(x, "tile"), arguments.list(repetitions, "the counts"), {}, {}
  if repetitions == nil then core.fail "tile takes a count or a list of counts" end
  local rank = math.max(#old, #counts)
  for axis = 1, rank do
    local from, count = axis - rank + #old, counts[axis - rank + #counts]
    local length, times = old[from] or 1, count == nil and 1 or arguments.integer(count, "a count of tiles", 0)
    sizes[axis], steps[from] = multiply(length, times), times > 1 and length > 1 and { kind = "cycle", length } or nil
  end
  return maps.remap("tile", x, sizes, steps, last_axes(#old, rank - #old))
end

--- The indices that take each of `length` elements as often as its count says.
---@param counts offload.Array
---@param length integer
---@return offload.Array
local function indices_for(counts, length)
  if not counts.dtype:find "^[iu]" or #counts.shape > 1 or counts.size ~= 1 and counts.size ~= length then
    core.fail(("repeated takes an integer, or %d of them, got %s%s"):format(length, counts.dtype,
      arguments.shape(counts.shape).text))
  end
  if core.capturing() then
    core.fail "repeated by an array is not allowed while a graph is captured: it reads its size"
  end
  counts = counts:broadcast_to(length):astype "i64"
  if length == 0 then return counts end
  if counts:min() < 0 then core.fail "a count of repeats cannot be negative" end
  local ends <close> = counts:cumsum()
  return ends:searchsorted(counts.device:range(1, ends[length]))
end

function methods.repeated(x, repeats, options)
  local axis = check_options(options, "axis").axis
  x = axis == nil and arguments.flat(x, "repeated") or x
  local sizes = sizes_of(x, "repeated")
  axis = arguments.axis(axis or 1, #sizes)
  if arguments.is_list(repeats) then repeats = x.device:array(repeats, "i64") end
  if arguments.is_array(repeats) then return indexing.take(x, indices_for(repeats, sizes[axis]), { axis = axis }) end
  local times = arguments.integer(repeats, "a count of repeats", 0)
  sizes[axis] = multiply(sizes[axis], times)
  local steps = sizes[axis] > 0 and times > 1 and { [axis] = { kind = "repeat", times } } or nil
  return maps.remap("repeat", x, sizes, steps)
end

for name, keeps in pairs { tril = "le", triu = "ge" } do
  methods[name] = function(x, options)
    local sizes, k = sizes_of(x, name), arguments.integer(check_options(options, "k").k or 0, "the diagonal k")
    if #sizes < 2 then core.fail(name .. " takes an array of two or more axes") end
    local diagonal = maps.position(x.device, { sizes[#sizes - 1], sizes[#sizes] }, { -1, 1 })
    return core.api.where(diagonal[keeps](diagonal, k), x, x.dtype ~= "bool" and 0)
  end
end

function methods.diff(x, options)
  options = check_options(options, "axis n prepend append")
  local sizes = sizes_of(x, "diff")
  local axis, parts = arguments.axis(options.axis or -1, #sizes), { x }
  for _, side in ipairs { "prepend", "append" } do
    local edge = options[side]
    if edge ~= nil and not arguments.is_array(edge) then
      edge = x.device:array(edge, math.type(edge) == "float" and core.api.result_type(x, edge) or x.dtype)
    end
    sizes[axis] = 1
    if edge and not edge.shape[1] then edge = edge:broadcast_to(sizes) end
    if edge then table.insert(parts, side == "prepend" and 1 or #parts + 1, edge) end
  end
  local order = arguments.integer(options.n or 1, "the order n", 0)
  x = order > 0 and parts[2] and joining.concat(parts, { axis = axis }) or x:astype(x.dtype)
  for _ = 1, math.min(order, x.shape[axis]) do
    sizes[axis] = x.shape[axis] - 1
    local later, earlier = maps.remap("diff", x, sizes, { [axis] = { kind = "shift", 1 } }),
      maps.remap("diff", x, sizes)
    x = x.dtype == "bool" and later:ne(earlier) or later - earlier
  end
  return x
end

return methods
