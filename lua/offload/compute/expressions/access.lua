--- How a generated kernel reaches an expression's operands: its arguments, and a key that says all that
--- its source depends on. addressing.lua writes that source.
---
--- Where all arrays are laid out like the result, the key has a character for each operand: `.`, or the letter
--- of an earlier operand that is the same array. Otherwise it has a word for each, and one for the target:
---   `.` or a letter   a number, or the same as that earlier operand
---   `=` and a letter  an array with the layout of that earlier one
---   `0`-`4` `-` `n`   an array with this innermost stride, where `-` is -1; then `+` if it starts at an offset, and
---                     for each axis with steps, `(axis,stride,kinds)`; or `!` if it is contiguous in the order of the
---                     axes
--- After those come `/`, the rank, and the type of the indices.
local core = require "offload.core"
local addressing = require "offload.compute.expressions.addressing"
local leaves = require "offload.compute.expressions.leaves"
local programs = require "offload.compute.programs"

local concat, move, type = table.concat, table.move, type

local access = { source = addressing.source }

local LETTERS = addressing.LETTERS

-- Every device takes 1,024 bytes of arguments, and a kernel has a few of its own.
local MOST_BYTES = 920

-- Below this, indices are computed in 32 bits, with room for a range that is rounded up.
local NARROW = (1 << 31) - (1 << 20)

---@class offload.LeafLayout where a leaf has the element for a point of the result
---@field strides integer[] for each axis of the result
---@field start? integer
---@field stepped { axis: integer, steps: offload.IndexStep[], stride: integer }[]
---@field size integer of the array
---@field reach integer no offset is greater, nor an index before it wraps

local NONE = {}

---@param leaf offload.Leaf
---@param rank integer of the result
---@return offload.LeafLayout
local function layout_of(leaf, rank)
  local sizes, own, map, strides = leaf._shape.sizes, leaves.strides(leaf.base or leaf), leaf.map, {}
  local layout = { strides = strides, stepped = map and {} or NONE, start = map and 0, reach = 0 }
  layout.size = leaf.array and leaf._shape.size or 0
  for axis = 1, rank do strides[axis] = 0 end
  for i, size in ipairs(sizes) do
    local entry, stride = map and map[i], own[i]
    layout.reach = layout.reach + size * math.abs(stride) * (entry and entry.steps[1] and 2 or 1)
    if entry then
      layout.start = layout.start + entry.shift * stride
      local axis = entry.along and rank + 1 - entry.along
      if axis and entry.steps[1] then
        table.insert(layout.stepped, { axis = axis, steps = entry.steps, stride = entry.scale * stride })
      elseif axis then
        strides[axis] = strides[axis] + entry.scale * stride
      end
    elseif size > 1 then
      strides[rank - #sizes + i] = stride
    end
  end
  return layout
end

--- The axes of a result from the innermost, without those of size 1.
---@param sizes integer[]
---@param by? integer[] strides to order them by
---@return integer[]
local function order_axes(sizes, by)
  local order = {}
  for axis = #sizes, 1, -1 do
    local at = #order + 1
    while by and at > 1 and by[order[at - 1]] > by[axis] do at = at - 1 end
    if sizes[axis] ~= 1 then table.insert(order, at, axis) end
  end
  return order
end

--- Whether an axis goes on where an inner one without steps ends. It may wrap, since rolling whole rows is
--- rolling their elements further.
---@param layout offload.LeafLayout
---@param axis integer
---@param inner integer
---@param size integer of the inner one
---@return boolean
local function lines_up(layout, axis, inner, size)
  local stride = layout.strides[axis]
  for _, stepped in ipairs(layout.stepped) do
    if stepped.axis == inner then return false end
    if stepped.axis == axis then
      if stride ~= 0 or stepped.steps[2] or stepped.steps[1].kind ~= "wrap" then return false end
      stride = stepped.stride
    end
  end
  return stride == layout.strides[inner] * size
end

--- Moves an axis's wrap, if it has one, to the inner axis that it joins.
---@param layout offload.LeafLayout
---@param axis integer
---@param inner integer
---@param size integer
local function join_wrap(layout, axis, inner, size)
  for i, stepped in ipairs(layout.stepped) do
    if stepped.axis == axis then
      local steps = { { kind = "wrap", stepped.steps[1][1] * size, stepped.steps[1][2] * size } }
      layout.stepped[i], layout.strides[inner] = { axis = inner, steps = steps, stride = layout.strides[inner] }, 0
    end
  end
end

--- Joins the axes that line up in every layout.
---@param layouts offload.LeafLayout[]
---@param sizes integer[]
---@param order integer[]
---@param apart table<integer, true> axes that are joined only with each other
---@return integer[] joined the sizes, of which there is at least one
---@return integer[] firsts the innermost of the axes in each
local function join_axes(layouts, sizes, order, apart)
  local joined, firsts = {}, {}
  for _, axis in ipairs(order) do
    local last = #joined
    local first = firsts[last]
    local joins = first and apart[axis] == apart[first]
    for _, layout in ipairs(layouts) do joins = joins and lines_up(layout, axis, first, joined[last]) end
    if joins then
      for _, layout in ipairs(layouts) do join_wrap(layout, axis, first, joined[last]) end
      joined[last] = joined[last] * sizes[axis]
    else
      joined[last + 1], firsts[last + 1] = sizes[axis], axis
    end
  end
  if not joined[1] then return { 1 }, { 1 } end
  return joined, firsts
end

--- If some array runs along another axis than the target does, makes that the second, to be walked in tiles.
---@param layouts offload.LeafLayout[]
---@param sizes integer[]
---@param axes integer[]
---@return boolean transposes
local function bring_forward(layouts, sizes, axes)
  for _, layout in ipairs(layouts) do
    local least, nearest = math.abs(layout.strides[axes[1]] or 0), nil
    for i = 2, least > 1 and #axes or 0 do
      local stride = math.abs(layout.strides[axes[i]])
      if stride > 0 and stride < least then least, nearest = stride, i end
    end
    if nearest then
      table.insert(sizes, 2, table.remove(sizes, nearest))
      table.insert(axes, 2, table.remove(axes, nearest))
      return true
    end
  end
  return false
end

---@param layouts offload.LeafLayout[]
---@param sizes integer[]
---@param axes integer[]
---@param apart table<integer, true>
---@return offload.JoinedAxis[]
local function describe_axes(layouts, sizes, axes, apart)
  local largest, described = layouts[1], {}
  for _, layout in ipairs(layouts) do largest = layout.size > largest.size and layout or largest end
  for i, axis in ipairs(axes) do
    described[i] = { size = sizes[i], apart = apart[axis], step = largest.strides[axis] or 0 }
    for _, stepped in ipairs(largest.stepped) do
      if stepped.axis == axis then described[i].step = stepped.stride end
    end
  end
  return described
end

-- A CPU loads elements that it knows to be up to four apart as whole vectors.
local CLASSES = { [0] = "0", "1", "2", "3", "4", [-1] = "-" }

-- Those strides may also be the sizes of small arrays, on which a pack must not depend.
local PACKED_CLASSES = { [0] = "0", "1", [-1] = "-" }

--- A layout's word of the key, and its numbers.
---@param layout offload.LeafLayout
---@param sizes integer[]
---@param axes integer[]
---@return string
---@return integer[]
local function spell(layout, sizes, axes)
  local strides, classes = layout.strides, core.uses_packs() and PACKED_CLASSES or CLASSES
  local inner = strides[axes[1]] or 0
  local word, numbers = classes[inner] or "n", { not classes[inner] and inner or nil }
  local contiguous = inner == 1
  for i = 2, #axes do
    numbers[#numbers + 1] = strides[axes[i]]
    contiguous = contiguous and strides[axes[i]] == strides[axes[i - 1]] * sizes[i - 1]
  end
  if not layout.start then return contiguous and word .. "!" or word, numbers end
  word, numbers[#numbers + 1] = word .. "+", layout.start
  for _, stepped in ipairs(layout.stepped) do
    local kinds, at = {}, 1
    while axes[at] ~= stepped.axis do at = at + 1 end
    for i, step in ipairs(stepped.steps) do
      kinds[i] = step.kind
      move(step, 1, #step, #numbers + 1, numbers)
    end
    numbers[#numbers + 1] = not classes[stepped.stride] and stepped.stride or nil
    word = ("%s(%d,%s,%s)"):format(word, at - 1, classes[stepped.stride] or "n", concat(kinds, ","))
  end
  return word, numbers
end

--- Adds a size, and for a narrow kernel the multiplier and the shift that divide by it (Granlund and Montgomery, 1994).
---@param numbers integer[]
---@param size integer
---@param narrow boolean
local function add_size(numbers, size, narrow)
  numbers[#numbers + 1] = size
  if not narrow then return end
  local shift = programs.bits_for(size)
  numbers[#numbers + 1] = size > 0 and (((1 << shift) - size) << 32) // size + 1 or 0
  numbers[#numbers + 1] = shift
end

---@param leaf offload.Leaf
---@return any argument all the memory that it spans, or nil for a position
local function whole(leaf)
  leaf = leaf.base or leaf
  return leaf.dense and leaf.argument or leaf.span or leaf.array and core.span(leaf.array)
end

---@class offload.Walk how a kernel goes over a strided result
---@field sizes integer[] of the joined axes, from the innermost
---@field axes offload.JoinedAxis[] those, when it was told which to keep apart
---@field transposes boolean the first two are best walked in tiles

--- The key and the numbers for operands of any layout.
---@param operands any[] and then the target, if there is one
---@param count integer of operands
---@param shape offload.SharedShape
---@param apart? table<integer, true>
---@return { key: string, numbers: integer[], walk: offload.Walk, bytes: integer }
local function plan_strided(operands, count, shape, apart)
  local layouts, firsts, narrow, has_target = {}, {}, shape.size < NARROW, #operands > count
  for i, operand in ipairs(operands) do
    if type(operand) == "table" and not (firsts[operand] and i <= count) then
      firsts[operand], layouts[#layouts + 1] = firsts[operand] or i, layout_of(operand, #shape.sizes)
      narrow = narrow and layouts[#layouts].reach < NARROW
    end
  end
  local order = order_axes(shape.sizes, has_target and layouts[#layouts].strides or nil)
  local sizes, axes = join_axes(layouts, shape.sizes, order, apart or NONE)
  local walk = { sizes = sizes, axes = apart and describe_axes(layouts, sizes, axes, apart) }
  walk.transposes = has_target and bring_forward(layouts, sizes, axes)
  local words, numbers, spelled, seen = {}, {}, {}, 0
  for i = 1, #sizes do add_size(numbers, sizes[i], narrow and i < #sizes) end
  for i, operand in ipairs(operands) do
    if type(operand) ~= "table" then
      words[i] = "."
    elseif firsts[operand] < i and i <= count then
      words[i] = LETTERS[firsts[operand]]
    else
      seen = seen + 1
      local word, own = spell(layouts[seen], sizes, axes)
      local text = word .. concat(own, " ")
      if not spelled[text] then move(own, 1, #own, #numbers + 1, numbers) end
      words[i], spelled[text] = spelled[text] or word, spelled[text] or ("=" .. LETTERS[i])
    end
  end
  local key = ("%s /%d %s"):format(concat(words, " "), #sizes, narrow and "int" or "long")
  return { key = key, numbers = numbers, walk = walk, bytes = (narrow and 4 or 8) * #numbers }
end

--- All that a leaf's layout depends on.
---@param leaf offload.Leaf
---@return string
local function describe(leaf)
  local base = leaf.base or leaf
  base.description = base.description or (concat(leaves.strides(base), " ") .. base._shape.text)
  if not leaf.map then return base.description end
  ---@type (string|integer)[]
  local parts = { base.description }
  for _, entry in ipairs(leaf.map) do
    local count = #parts
    parts[count + 1], parts[count + 2], parts[count + 3] = entry.along or 0, entry.scale, entry.shift
    for _, step in ipairs(entry.steps) do parts[#parts + 1] = step.kind .. step[1] .. ":" .. (step[2] or 0) end
  end
  return concat(parts, " ")
end

-- A plan takes several times as long to make as the rest of a small launch, so the latest are kept.
local MOST_PLANS = 1024
local plans, plan_count = {}, 0

--- Binds operands of any layout. With a target, the kernel may go over the result in any order.
---@param operands any[]
---@param shape offload.SharedShape
---@param target? offload.Leaf
---@param apart? table<integer, true> axes that are joined only with each other
---@return string? key nil when there are too many numbers
---@return any[] arguments
---@return offload.Walk walk which the caller must not change
---@return integer slot of the last array among the arguments
function access.bind_strided(operands, shape, target, apart)
  local count, words, firsts, arguments = #operands, {}, {}, {}
  for i = 1, count do
    local operand = operands[i]
    if type(operand) ~= "table" then
      words[i], arguments[#arguments + 1] = ".", operand
    elseif firsts[operand] then
      words[i] = LETTERS[firsts[operand]]
    else
      firsts[operand], words[i], arguments[#arguments + 1] = i, describe(operand), whole(operand)
    end
  end
  words[count + 1], words[count + 2] = shape.text, target and describe(target) or apart and "apart" or ""
  for axis = 1, apart and #shape.sizes or 0 do words[#words + 1] = apart and apart[axis] and "k" or "" end
  arguments[#arguments + 1] = target and whole(target)
  local text, slot = concat(words, "|"), #arguments
  local plan = plans[text]
  if not plan then
    if plan_count == MOST_PLANS then plans, plan_count = {}, 0 end
    plan = plan_strided(move(operands, 1, count, 1, { [count + 1] = target }), count, shape, apart)
    plans[text], plan_count = plan, plan_count + 1
  end
  move(plan.numbers, 1, #plan.numbers, slot + 1, arguments)
  return 8 * slot + plan.bytes <= MOST_BYTES and plan.key or nil, arguments, plan.walk, slot
end

local DOTS = setmetatable({}, { __index = function(dots, count)
  dots[count] = ("."):rep(count)
  return dots[count]
end })

--- Binds operands whose arrays are all laid out like the result.
---@param operands any[]
---@param shape offload.SharedShape
---@return string? key nil if they are not
---@return any[] arguments
function access.bind_dense(operands, shape)
  local key, arguments, count, size = nil, { nil, nil, nil, nil }, 0, shape.size
  for i = 1, #operands do
    local operand, letter = operands[i], nil
    if type(operand) == "table" then
      if not operand.dense or operand._shape.size ~= size then return nil, arguments end
      for j = i - 1, 1, -1 do
        if operands[j] == operand then letter = LETTERS[j] end
      end
      operand = operand.argument
    end
    if letter or key then key = (key or DOTS[i - 1]) .. (letter or ".") end
    if not letter then
      count = count + 1
      arguments[count] = operand
    end
  end
  return key or DOTS[count], arguments
end

--- Operands with fewer strides: copies at full size, which line up on every axis.
---@param operands any[]
---@param shape offload.SharedShape
---@return any[]
function access.expand(operands, shape)
  local copies, expanded = {}, false
  for i, operand in ipairs(operands) do
    copies[i] = operand
    if type(operand) == "table" and operand.array and not operand.map
      and not (operand.dense and operand._shape == shape) then
      if operand.argument ~= operand.array then core.fail "a param cannot be broadcast over so many dimensions" end
      local array = core.strided_view(operand.array, shape.sizes, layout_of(operand, #shape.sizes).strides):clone()
      copies[i], expanded = { array = array, argument = array, dense = true, _shape = shape }, true
    end
  end
  if not expanded then
    core.fail "this expression has too many dimensions for one kernel; compute a part with :eval()"
  end
  return copies
end

--- The key and the first arguments of a kernel over `operands`.
---@param operands any[] leaves, and numbers or params
---@param shape offload.SharedShape
---@param apart? table<integer, true> axes that are joined only with each other
---@return string key
---@return any[] arguments
---@return offload.JoinedAxis[]? axes when strided and given `apart`: those of `at0`, `at1`, ...
function access.bind(operands, shape, apart)
  local key, arguments = access.bind_dense(operands, shape)
  if key then return key, arguments end
  local strided_key, strided_arguments, walk = access.bind_strided(operands, shape, nil, apart)
  if strided_key then return strided_key, strided_arguments, walk.axes end
  return access.bind(access.expand(operands, shape), shape, apart)
end

return access
