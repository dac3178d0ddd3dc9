--- Expressions that move elements about. Every such operation is made of four things here, and fuses like any other.
---
--- `remap` changes which element of each leaf a point of the result reads. `position` gives the point's
--- own coordinates, `join` takes one of several terms by those, and `gather` reads at indices that are computed.
local core = require "offload.core"
local elementwise = require "offload.compute.expressions.elementwise"
local expression = require "offload.compute.expressions.expression"
local forms = require "offload.compute.expressions.forms"
local leaves = require "offload.compute.expressions.leaves"
local reuse = require "offload.compute.expressions.reuse"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

--- A step turns one coordinate into another, both counted from 0. addressing.lua has the source of each kind.
---@alias offload.IndexStep { kind: "shift"|"reverse"|"wrap"|"repeat"|"cycle", [1]: integer, [2]: integer? }

--- A leaf's index along one of its axes: `scale` times a coordinate after its steps, plus `shift`.
---@class offload.AxisMap
---@field along integer|false the coordinate's axis in the result, counted from the last; false for none
---@field steps offload.IndexStep[]
---@field scale integer
---@field shift integer

local maps = {}

local I64 = types.all.i64

---@type table<string, fun(at: integer, a: integer, b: integer): integer>
local STEPS = {
  shift = function(at, by) return at + by end,
  reverse = function(at, last) return last - at end,
  wrap = function(at, by, length) return (at + by) % length end,
  ["repeat"] = function(at, times) return at // times end,
  cycle = function(at, length) return at % length end,
}

local NO_STEPS = {}

--- The map of a leaf that is only broadcast.
---@param operand offload.Leaf
---@return offload.AxisMap[]
local function map_of(operand)
  if operand.map then return operand.map end
  local map, sizes = {}, operand._shape.sizes
  for axis, size in ipairs(sizes) do
    map[axis] = { along = size ~= 1 and #sizes + 1 - axis, steps = NO_STEPS, scale = 1, shift = 0 }
  end
  return map
end

--- An axis's map, for a result whose axis `to` gives the old coordinate through `step`.
---@param old offload.AxisMap
---@param to integer|false
---@param step? offload.IndexStep
---@param sizes integer[] of the new result
---@return offload.AxisMap
local function follow(old, to, step, sizes)
  local steps, scale, shift = old.steps, old.scale, old.shift
  if step and not steps[1] and (step.kind == "shift" or step.kind == "reverse") then
    scale, shift = step.kind == "shift" and scale or -scale, shift + scale * step[1]
  elseif step then
    steps = { step, table.unpack(steps) }
  end
  if to and sizes[to] ~= 1 then return { along = #sizes + 1 - to, steps = steps, scale = scale, shift = shift } end
  -- An axis of one element may be broadcast later, and must give the same element all along.
  local at = 0
  for _, each in ipairs(steps) do at = STEPS[each.kind](at, each[1], each[2]) end
  return { along = false, steps = NO_STEPS, scale = 0, shift = shift + scale * at }
end

--- The operands of a term, as a result of other sizes reads them.
---@param term offload.Term
---@param sizes integer[]
---@param axes (integer|false)[] for each of the term's axes, that of the result which it follows
---@param steps table<integer, offload.IndexStep> by the term's axis
---@return any[] operands
---@return integer cost about how many more numbers its kernel takes
local function move_operands(term, sizes, axes, steps)
  local operands, moved, cost, rank = {}, {}, 0, #term._shape.sizes
  for i, operand in ipairs(term._operands --[[@as any[] ]]) do
    if type(operand) == "table" and not moved[operand] then
      local map = {}
      for own, old in ipairs(map_of(operand)) do
        local axis = old.along and rank + 1 - old.along
        map[own] = axis and follow(old, axes[axis], steps[axis], sizes) or old
        cost = cost + 3 * math.max(#map[own].steps - #old.steps, 0)
      end
      moved[operand], cost = leaves.mapped(operand.base or operand, map), cost + (operand.map and 0 or 2)
    end
    operands[i] = moved[operand] or operand
  end
  return operands, cost
end

---@param rank integer
---@return integer[]
local function same_axes(rank)
  local axes = {}
  for axis = 1, rank do axes[axis] = axis end
  return axes
end

--- An expression of other sizes, whose every element is one of the value's.
---@param name string of the operation
---@param value any
---@param sizes integer[]
---@param steps? table<integer, offload.IndexStep> by the value's axis: from the result's coordinate to its own
---@param axes? (integer|false)[] for each of the value's axes, that of the result which it follows; by default the same
---@return offload.Array
function maps.remap(name, value, sizes, steps, axes)
  local term, shape = expression.take(value, name), shapes.of(core.check_shape(sizes))
  if reuse.settle_moved(term, name) then term = expression.take(value, name) end
  local operands, cost = move_operands(term, sizes, axes or same_axes(#term._shape.sizes), steps or NO_STEPS)
  if not term._form.role and not expression.fits(#operands, term._form.steps + cost) then
    return maps.remap(name, value:eval(), sizes, steps, axes)
  end
  return expression.compose(forms.label(term._form, name, cost), shape, term._device, operands)
end

--- An i64 expression: the sum of each coordinate, counted from 0, times its weight.
---@param device offload.Device
---@param sizes integer[] given up by the caller
---@param weights integer[]
---@return offload.Array
function maps.position(device, sizes, weights)
  local shape = shapes.of(sizes)
  return expression.compose(forms.position, shape, device, { { _shape = shape, strides = weights, dense = false } })
end

--- An expression of pieces that lie side by side along an axis. Each is mapped over the whole result, and so outside
--- its arrays, but only the one that a point falls in is read.
---@param name string
---@param pieces { value: any, start: integer }[] in order, and none empty along the axis
---@param of offload.Type
---@param sizes integer[] given up by the caller
---@param axis integer
---@param is_new boolean the pieces lack that axis
---@return offload.Array? joined nil if it is too large for one kernel
function maps.join(name, pieces, of, sizes, axis, is_new)
  if not expression.fits(3 * #pieces - 2, 0) then return nil end
  local shape, axes, weights, terms, operands, cost = shapes.of(sizes), {}, {}, {}, {}, 0
  for i = 1, #sizes do axes[i], weights[i] = is_new and i >= axis and i + 1 or i, i == axis and 1 or 0 end
  for i, piece in ipairs(pieces) do terms[i] = expression.take(piece.value, name) end
  local position = { _shape = shape, strides = weights, dense = false }
  local function branch(first, last)
    if first < last then
      local middle = (first + last + 1) // 2
      table.move({ position, pieces[middle].start }, 1, 2, #operands + 1, operands)
      return forms.branch(branch(first, middle - 1), (branch(middle, last)))
    end
    local steps = is_new and NO_STEPS or { [axis] = { kind = "shift", -pieces[first].start } }
    local own, own_cost = move_operands(terms[first], sizes, axes, steps)
    operands, cost = table.move(own, 1, #own, #operands + 1, operands), cost + own_cost
    return forms.convert(terms[first]._form, of)
  end
  local form = branch(1, #pieces)
  if not expression.fits(#operands, form.steps + cost) then return nil end
  return expression.compose(forms.label(form, name, cost), shape, terms[1]._device, operands)
end

-- ---- Computed indices ----

---@class offload.Indexing which elements of an array a result stands for
---@field name string of the operation
---@field sizes integer[] of the result
---@field axes (integer|false)[] for each axis of the array, that of the result which it follows, if it has no index
---@field indices table<integer, offload.Array> by the array's axis: indices from 1, which broadcast to the result

--- The parts and operands of a form that reaches a leaf's elements by index.
---@param leaf offload.Leaf
---@param role "table"|"target"
---@param indexing offload.Indexing
---@param reserved? offload.Term one that comes after them
---@return offload.Form[] parts
---@return any[] operands
local function address(leaf, role, indexing, reserved)
  local parts, operands = { forms[role][leaf._form.type] }, move_operands(leaf, indexing.sizes, indexing.axes, NO_STEPS)
  local steps, strides = reserved and reserved._form.steps or 0, leaves.strides(leaf)
  for axis, length in ipairs(leaf._shape.sizes) do
    local index = indexing.indices[axis]
    local term = index and expression.take(index, indexing.name)
    if term then
      local kind = term._form.type.kind
      local count = #operands + #term._operands + 2 + (reserved and #reserved._operands or 0)
      if kind ~= "i" and kind ~= "u" then
        core.fail(("indices must be integers, got %s; convert them with astype"):format(term._form.type.name))
      elseif term._device ~= leaf._device then
        core.fail(("the indices are on %s, but the array is on %s"):format(term._device.id, leaf._device.id))
      elseif not expression.fits(count, steps + term._form.steps) then
        term = expression.target(index, indexing.name)
      end
      local own = term._operands --[[@as any[] ]]
      table.move(own, 1, #own, #operands + 1, operands)
      table.move({ length, strides[axis] }, 1, 2, #operands + 1, operands)
      table.move({ forms.convert(term._form, I64), forms.number[I64], forms.number[I64] }, 1, 3, #parts + 1, parts)
      steps = steps + term._form.steps
    end
  end
  return parts, operands
end

-- A result that is this much smaller than a large source is computed at once, so as not to keep that alive.
local SMALL_SHARE, LARGE_SIZE = 16, 1 << 16

--- An expression of the value's elements at some indices. One that is out of bounds raises at the next wait.
---@param value any
---@param indexing offload.Indexing
---@return offload.Array
function maps.gather(value, indexing)
  local leaf, shape = expression.target(value, indexing.name), shapes.of(core.check_shape(indexing.sizes))
  leaf.keeps_strides = not leaf.dense or nil
  local parts, operands = address(leaf, "table", indexing)
  local made = expression.compose(forms.indexed(parts), shape, leaf._device, operands)
  local size = leaf._shape.size
  if size >= LARGE_SIZE and shape.size * SMALL_SHARE <= size and not core.capturing() then made:eval() end
  return made
end

--- Writes a value to an array's elements at some indices. Neither the value nor an index may read the array.
---@param array any
---@param indexing offload.Indexing
---@param value offload.Array of the array's type; it broadcasts to the indexing's sizes
---@param how "store"|"greatest" the latter keeps the greatest of the u32 that meet at an element
---@param only? offload.Array a mask of the points to write
---@return any node in a capture
function maps.scatter(array, indexing, value, how, only)
  local leaf, given = expression.target(array, indexing.name), expression.take(value, indexing.name)
  if not expression.fits(2 * #given._operands, 2 * given._form.steps) then given = expression.target(value, "") end
  local parts, operands = address(leaf, "target", indexing, given)
  for _, term in ipairs { given, only and expression.take(only, indexing.name) } do
    local own = term._operands --[[@as any[] ]]
    table.move(own, 1, #own, #operands + 1, operands)
    parts[#parts + 1] = term._form
  end
  local form = forms.indexed(parts, how, only ~= nil)
  return elementwise.run(leaf._device, form, operands, shapes.of(core.check_shape(indexing.sizes)))
end

return maps
