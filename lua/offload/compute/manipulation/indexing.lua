--- What `a[key]` means for a list of ranges, an array of indices and a mask, to read and to assign.
local core = require "offload.core"
local arguments = require "offload.compute.manipulation.arguments"
local assign = require "offload.compute.expressions.assignment"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local leaves = require "offload.compute.expressions.leaves"
local maps = require "offload.compute.expressions.maps"
local params = require "offload.compute.params"
local pending = require "offload.compute.expressions.pending"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

local is_array, is_list, shape_of = arguments.is_array, arguments.is_list, arguments.shape
local integer, length_of = arguments.integer, arguments.length

local indexing = {}

-- ---- Ranges ----

--- One position, which drops its axis, or a range. An axis that an array indexes is taken whole.
---@alias offload.Range { first: integer, last: integer?, step: integer? }

local WHOLE = { first = 1, last = -1, step = 1 }

---@param list table
---@return offload.Range
local function read_range(list)
  local count, what = length_of(list, "a range"), "each part of a range"
  if count == 0 then return WHOLE end
  if count > 3 then core.fail "a range is { first, last [, step] }; to take several positions, index by an array" end
  local first = integer(list[1], what)
  local last, step = count > 1 and integer(list[2], what) or first, count > 2 and integer(list[3], what) or 1
  if step == 0 then core.fail "a range's step cannot be 0" end
  return { first = first, last = last, step = step }
end

---@class offload.Key
---@field ranges offload.Range[] for the first axes
---@field reversed table<integer, true> axes of the view that are to run backwards
---@field arrays table<integer, offload.Array> indices and masks, by their first axis in the view

---@param given any
---@return offload.Key
local function read_key(given)
  if not is_list(given) then given = { is_array(given) and given or integer(given, "an array's index") } end
  local ranges, reversed, arrays, axis = {}, {}, {}, 1
  for i = 1, length_of(given, "an index") do
    local entry = given[i]
    local kind = type(entry)
    if kind == "boolean" then
      core.fail(expression.BOOLEAN_MASK)
    elseif kind == "table" and is_list(entry) then
      local range = read_range(entry)
      ranges[#ranges + 1], reversed[axis], axis = range, range.step < 0 or nil, axis + 1
    elseif kind ~= "number" and is_array(entry) then
      arrays[axis] = entry
      for _ = 1, entry.dtype == "bool" and #entry.shape or 1 do ranges[#ranges + 1], axis = WHOLE, axis + 1 end
    else
      ranges[#ranges + 1] = { first = integer(entry, "a position in an index") }
    end
  end
  return { ranges = ranges, reversed = reversed, arrays = arrays }
end

--- The lowest position of a range, from 1, and how many it has.
---@param range offload.Range
---@param array offload.Array
---@param axis integer
---@param size integer
---@return integer lowest
---@return integer count
local function resolve(range, array, axis, size)
  local first, last, step = range.first, range.last or range.first, range.step or 1
  first, last = first < 0 and first + size + 1 or first, last < 0 and last + size + 1 or last
  local low, high = step > 0 and first or last, step > 0 and last or first
  if low < 1 or high > size or high < low - 1 then
    local what = range.step and ("the range %d to %d"):format(range.first, range.last) or "index " .. range.first
    local hint = (range.first == 0 or range.last == 0) and " (indices start at 1)"
      or high < low - 1 and step > 0 and " (to go backwards, give a negative step)" or ""
    core.fail(("%s is out of range for axis %d of %s%s%s"):format(what, axis, array.dtype, shape_of(array.shape).text,
      hint))
  end
  local count = high < low and 0 or (last - first) // step + 1
  return step > 0 and first or first + math.max(count - 1, 0) * step, count
end

--- The view of some ranges, each in ascending order.
---@param array offload.Array
---@param ranges offload.Range[]
---@return offload.Array
local function view_of(array, ranges)
  local shape, own, sizes, strides, skipped = array.shape, core.strides(array), {}, {}, 0
  if #ranges > #shape then
    core.fail(("%d indices are too many for %s%s; to take several positions, index by an array"):format(#ranges,
      array.dtype, shape_of(shape).text))
  end
  for axis = 1, #shape do
    local range = ranges[axis] or WHOLE
    local lowest, count = resolve(range, array, axis, shape[axis])
    skipped = skipped + (lowest - 1) * own[axis]
    if range.step then
      sizes[#sizes + 1], strides[#sizes + 1] = count, own[axis] * (count > 1 and math.abs(range.step) or 1)
    end
  end
  return core.strided_view(array, sizes, strides, skipped)
end

---@param array any an array, or in a capture a param
---@param key offload.Key
---@return offload.Array
local function take_view(array, key)
  local is_whole = next(key.arrays) ~= nil and #key.ranges <= #array.shape
  for i = 1, #key.ranges do is_whole = is_whole and key.ranges[i] == WHOLE end
  if is_whole then return array end
  if getmetatable(array) ~= "offload.param" then return view_of(array, key.ranges) end
  return params.view(array, function(held) return view_of(held, key.ranges) end) --[[@as offload.Array]]
end

--- An expression with some axes backwards.
---@param value any
---@param axes table<integer, true>
---@return offload.Array
function indexing.reverse(value, axes)
  local sizes, steps = value.shape, {}
  for axis in pairs(axes) do steps[axis] = { kind = "reverse", sizes[axis] - 1 } end
  return maps.remap("flip", value, sizes, steps)
end

-- ---- Arrays of indices ----

--- An expression with more axes of one element after its own.
---@param value any
---@param count integer
---@return offload.Array
local function with_axes_after(value, count)
  if count == 0 then return value end
  local sizes = value.shape
  for _ = 1, count do sizes[#sizes + 1] = 1 end
  return maps.remap("take", value, sizes)
end

---@param mask offload.Array
---@param sizes integer[] of the array
---@param first integer the mask's first axis among those
local function check_mask(mask, sizes, first)
  local own = mask.shape
  if shape_of(own) == shapes.of(table.move(sizes, first, first + #own - 1, 1, {})) then return end
  core.fail(("a mask of the shape %s does not match %s%s"):format(shape_of(own).text, shape_of(sizes).text,
    first > 1 and " from axis " .. first or ""))
end

--- Says which elements some indices pick. The indices are broadcast together. As in NumPy, their axes take the place
--- of those that they index, or come first if those are not neighbours.
---@param sizes integer[] of the array
---@param arrays table<integer, offload.Array>
---@return offload.Indexing
---@return table<integer, offload.Array> indices by axis, as they were given
---@return offload.SharedShape shape that of the indices
---@return integer after how many axes of the result come after theirs
local function pick(sizes, arrays)
  local indices, shape, first, last, count = {}, shapes.SCALAR, #sizes, 1, 0
  for axis, array in pairs(arrays) do
    if array.dtype == "bool" then check_mask(array, sizes, axis) end
    for i, index in ipairs(array.dtype == "bool" and { array:nonzero() } or { array }) do
      indices[axis + i - 1], shape = index, shapes.broadcast(shape, shape_of(index.shape))
      first, last, count = math.min(first, axis), math.max(last, axis + i - 1), count + 1
    end
  end
  local picked, place = { name = "take", sizes = {}, axes = {}, indices = {} }, last - first < count and first or 1
  for axis, size in ipairs(sizes) do
    if axis == place then table.move(shape.sizes, 1, #shape.sizes, #picked.sizes + 1, picked.sizes) end
    if not indices[axis] then picked.sizes[#picked.sizes + 1] = size end
    picked.axes[axis] = not indices[axis] and #picked.sizes
  end
  local after = #picked.sizes - #shape.sizes - place + 1
  for axis, index in pairs(indices) do picked.indices[axis] = with_axes_after(index, after) end
  return picked, indices, shape, after
end

--- The mask of the points that are the last, in row-major order, to have their indices.
---@param view offload.Array
---@param indices table<integer, offload.Array>
---@param shape offload.SharedShape
---@return offload.Array
local function last_of_each(view, indices, shape)
  if shape.size > 1 << 32 then core.fail "an assignment takes at most 2^32 indices" end
  local lengths, picked, weights = {}, { name = "take", sizes = shape.sizes, axes = {}, indices = {} }, {}
  for axis, size in ipairs(view.shape) do
    if indices[axis] then table.insert(lengths, size) end
    if indices[axis] then picked.indices[#lengths], picked.axes[#lengths] = indices[axis], false end
  end
  for axis = #shape.sizes, 1, -1 do
    weights[axis] = weights[axis + 1] and weights[axis + 1] * shape.sizes[axis + 1] or 1
  end
  local function order() return maps.position(view.device, shape.sizes, weights):astype "u32" end
  local latest <close> = core.workspace(view.device, lengths, "u32")
  maps.scatter(latest, picked, order(), "store")
  maps.scatter(latest, picked, order(), "greatest")
  return maps.gather(latest, picked):eq(order()):eval()
end

--- A value in memory of its own, if it may read the array's.
---@param value any
---@param array any
---@return offload.Array
local function apart_from(value, array)
  local target, term = expression.target(array, "assign"), expression.take(value, "assign")
  if not leaves.may_share_memory(term._operands --[[@as any[] ]], target) then return value end
  return getmetatable(value) == "offload.expression" and not value._value and value:eval() or value:clone()
end

--- A value to assign, as an array of the target's type.
---@param value any
---@param target offload.Array
---@return offload.Array
local function convert(value, target)
  local is_element = target.dtype:find "^c" and expression.is_pair(value)
  if is_list(value) and not is_element then return target.device:array(value, target.dtype) end
  if not is_array(value) then
    local element = target.device:empty({}, target.dtype)
    assign(element, value)
    return element
  end
  if value.device ~= target.device then
    core.fail(("cannot assign from %s to %s; use :to"):format(value.device.id, target.device.id))
  end
  return value.dtype == target.dtype and value or expression.as_element(value, types.all[target.dtype])
end

--- A value without the axes of one element by which it has more than a result.
---@param value offload.Array
---@param sizes integer[] of the result
---@return offload.Array
local function fit(value, sizes)
  local own, shape, axes = shape_of(value.shape), shape_of(sizes), {}
  if not shapes.fits(own, shape) then core.fail(("cannot assign the shape %s to %s"):format(own.text, shape.text)) end
  local extra = #own.sizes - #sizes
  if extra <= 0 then return value end
  for axis = 1, #own.sizes do axes[axis] = axis > extra and axis - extra end
  return maps.remap("squeeze", value, table.move(own.sizes, extra + 1, #own.sizes, 1, {}), nil, axes)
end

--- A value as it must be written to a view in which some axes of the result run the other way.
---@param value offload.Array
---@param rank integer of the result
---@param reversed table<integer, true>
---@return offload.Array
local function reverse_for(value, rank, reversed)
  local shift, axes = #value.shape - rank, {}
  for axis in pairs(reversed) do axes[axis + shift] = axis + shift >= 1 or nil end
  return next(axes) and indexing.reverse(value, axes) or value
end

---@param view offload.Array
---@param key offload.Key
---@param value offload.Array
local function scatter(view, key, value)
  local arrays, may_repeat, reversed = {}, false, {}
  for axis, array in pairs(key.arrays) do
    arrays[axis] = array.dtype == "bool" and array or apart_from(array, view)
    may_repeat = may_repeat or array.dtype ~= "bool"
  end
  local picked, indices, shape, after = pick(view.shape, arrays)
  for axis in pairs(key.reversed) do reversed[picked.axes[axis]] = true end
  value = apart_from(reverse_for(fit(value, picked.sizes), #picked.sizes, reversed), view)
  local own, varies = value.shape, false
  for i = 1, #shape.sizes do varies = varies or (own[#own - after + 1 - i] or 1) > 1 end
  local only = may_repeat and varies and with_axes_after(last_of_each(view, indices, shape), after) or nil
  maps.scatter(view, picked, value, "store", only)
end

-- ---- Reading and assigning ----

---@param array any
---@param given any
---@return any
function core.index(array, given)
  if is_array(given) then
    if given.dtype == "bool" and shape_of(given.shape) == shape_of(array.shape) then return array:select(given) end
  elseif getmetatable(given) == "offload.param" then
    return array[integer(given, "an array's index")]
  end
  local key = read_key(given)
  local view = take_view(array, key)
  if not next(key.arrays) then
    if next(key.reversed) then return expression.make_read_only(indexing.reverse(view, key.reversed)) end
    if view.shape[1] or not key.ranges[1] or pending.returns_nodes() then return view end
    if not core.capturing() then return view:item() end
    -- A graphed function gets what stands for the number, which later writes to the array leave alone.
    local element = view:clone()
    pending.scalars[element] = true
    return element
  end
  local picked = pick(view.shape, key.arrays)
  local gathered, reversed = maps.gather(view, picked), {}
  for axis in pairs(key.reversed) do reversed[picked.axes[axis]] = true end
  local by_scalars = true
  for _, index in pairs(key.arrays) do by_scalars = by_scalars and pending.scalars[index] end
  gathered = reverse_for(gathered, #picked.sizes, reversed)
  if not by_scalars then return gathered end
  -- A Lua number in the scalar's place would give a view, or a number.
  pending.scalars[gathered] = not picked.sizes[1] or nil
  return expression.make_read_only(gathered)
end

---@param array any
---@param given any
---@param value any
function core.assign_index(array, given, value)
  if getmetatable(given) == "offload.param" and not is_array(given) then
    array[integer(given, "an array's index")] = value
    return
  end
  if value == nil or type(value) == "string" then
    core.fail(("expected a number, a table or an array to assign, got %s"):format(value and "a string" or "nil"))
  end
  local key = read_key(given)
  local view = take_view(array, key)
  if not (next(key.arrays) or next(key.reversed)) then
    if getmetatable(view) == "offload.array" then return core.assign_view(view, value) end
    return assign(view, is_list(value) and convert(value, view) or value)
  end
  value = convert(value, view)
  if not next(key.arrays) then return assign(view, reverse_for(value, #view.shape, key.reversed)) end
  if is_array(given) and given.dtype == "bool" then
    -- With one value for every place, the count of places does not matter.
    local sizes, own = view.shape, value.shape
    local after = #sizes - #given.shape
    check_mask(given, sizes, 1)
    if (own[#own - after] or 1) == 1 then
      local row = table.move(sizes, #sizes - after + 1, #sizes, 2, { 1 })
      return assign(view, core.api.where(with_axes_after(given, after), fit(value, row), view))
    elseif #own > after + 1 and shape_of(own) == shape_of(sizes) then
      core.fail "a mask takes a value for each of its true places; to pick from a whole array, use offload.where"
    elseif after == 0 and sizes[2] and view.contiguous then -- a place then needs one index, and no division
      view, key = view:reshape(-1), read_key(arguments.flat(given, "assign"))
    end
  end
  scatter(view, key, value)
end

--- Indices that may be given as a Lua list.
---@param indices any
---@param array offload.Array
---@param action string
---@return offload.Array
local function as_indices(indices, array, action)
  if is_list(indices) or math.type(indices) then return array.device:array(indices, "i64") end
  arguments.sizes(indices, action)
  if indices.dtype == "bool" then core.fail(action .. " takes indices; select by a mask with a[mask]") end
  return indices
end

---@param x any
---@param indices any
---@param options any
---@return offload.Array
function indexing.take(x, indices, options)
  local axis = check_options(options, "axis").axis
  x = axis == nil and arguments.flat(x, "take") or x
  local sizes = arguments.sizes(x, "take")
  return maps.gather(x, (pick(sizes, { [arguments.axis(axis or 1, #sizes)] = as_indices(indices, x, "take") })))
end

---@param x any
---@param indices any
---@param options any
---@return offload.Array
function indexing.take_along_axis(x, indices, options)
  local sizes, axes = arguments.sizes(x, "take_along_axis"), {}
  local along = arguments.axis(check_options(options, "axis").axis or -1, #sizes)
  indices = as_indices(indices, x, "take_along_axis")
  if #indices.shape ~= #sizes then
    core.fail(("take_along_axis takes indices with as many axes as the array has, got %s for %s"):format(
      shape_of(indices.shape).text, shape_of(sizes).text))
  end
  for axis = 1, #sizes do axes[axis] = axis ~= along and axis end
  sizes[along] = 1
  sizes = shapes.broadcast(shapes.of(sizes), shape_of(indices.shape)).sizes
  return maps.gather(x, { name = "take_along_axis", sizes = sizes, axes = axes, indices = { [along] = indices } })
end

return indexing
