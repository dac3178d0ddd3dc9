--- scatter_add and bincount.
---
--- A GPU adds with atomics. On a CPU one work-item makes all the additions to an element, in order. Where many
--- values meet few elements, they go into several copies of wide totals, which a reduction then combines.
local core = require "offload.core"
local access = require "offload.compute.expressions.access"
local assign = require "offload.compute.expressions.assignment"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local forms = require "offload.compute.expressions.forms"
local leaves = require "offload.compute.expressions.leaves"
local pending = require "offload.compute.expressions.pending"
local programs = require "offload.compute.programs"
local reductions = require "offload.compute.reductions.reductions"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

local scatter = {}

local KERNEL = [[
//! fault 2: {@}$action: index {1} is out of bounds for 1 to {2}
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
kernel void $action($parameters, global void *totals, global const $I *indices, long rows, long inner, long count,
                    long copies) {
  $find {
    long row = indices[n], i = n * inner + j;
    if ((ulong)row - 1 < rows) {
      $T x;
      FETCH(x, i)
      global $A *total = (global $A *)totals + (copy * rows + row - 1) * inner + j;
      $add;
    } else {
      OFFLOAD_FAULT(2, row, rows);
    }
  }
}
]]

local SERIAL = [[
long j = get_global_id(0), copy = get_global_id(1), share = (count + copies - 1) / copies;
  for (long n = copy * share, end = min(n + share, count); n < end; n++)]]

local ATOMIC = [[
long at = get_global_id(0), n = inner == 1 ? at : at / inner, j = at - n * inner, copy = at / 256 & (copies - 1);]]

---@param device offload.Device
---@param action string
---@param form offload.Form
---@param key string
---@param index offload.Type
---@param total offload.Type
---@param atomic boolean
---@return offload.Kernel
local function build(device, action, form, key, index, total, atomic)
  local source = access.source(form, key, false)
  local add = total.kind == "f" and "offload_atomic_add" or total.size == 8 and "atom_add" or "atomic_add"
  local program <close> = programs.build(device, source.definitions .. programs.fill(KERNEL, {
    action = action, parameters = source.parameters, I = index.stored, T = form.type.value,
    A = total.kind == "f" and total.stored or total.bits, -- integers wrap
    find = atomic and ATOMIC or SERIAL, add = atomic and add .. "(total, x)" or "*total += x",
  }))
  return program:kernel(action)
end

---@param action string
---@param value any
---@param device offload.Device
---@return offload.Term
local function take_indices(action, value, device)
  local term = expression.take(value, action)
  if not term._form.type.least or term._device ~= device then
    core.fail(("%s takes indices of an integer type on %s, got %s on %s"):format(action, device.id,
      term._form.type.name, term._device.id))
  end
  return term
end

---@param action string
---@param destination any
---@param indices any
---@param values any
---@return any result the destination, or in a capture the node
local function add_at(action, destination, indices, values)
  local target = expression.target(destination, action)
  local device, sizes, of = target._device, target._shape.sizes, target._form.type
  if not sizes[1] then core.fail(action .. " takes an array with at least one axis") end
  local given = take_indices(action, indices, device)._shape
  local shape = shapes.of(table.move(sizes, 2, #sizes, #given.sizes + 1, { table.unpack(given.sizes) }))
  local held = getmetatable(values) == "offload.param" and core.param_value(values) or values
  if math.type(held) or type(held) == "boolean" or getmetatable(held) == "offload.formula"
    or expression.is_pair(held) then
    local one = device:empty({}, of.name)
    one:fill(values)
    values = one
  elseif pending.scalars[values] then
    values = expression.as_element(values, of)
  end
  local list = expression.take(reductions.contiguous(indices, action), action)
  local term = expression.take(values, action)
  if term._device ~= device or #term._shape.sizes > #shape.sizes or not shapes.fits(term._shape, shape) then
    core.fail(("%s takes values that broadcast to %s on %s, got %s on %s"):format(action, shape.text, device.id,
      term._shape.text, term._device.id))
  end
  if shape.size == 0 then return destination end
  if of.part then -- each part is added up alone
    local M, parts = core.api.math, {}
    for i, part in ipairs { M.real, M.imag } do
      parts[i] = device:zeros(sizes, of.part.name)
      add_at(action, parts[i], indices, part(values))
    end
    return assign(destination, destination + M.complex(parts[1], parts[2]))
  end

  local gpu, inner, copies = programs.tuning[device].gpu, shape.size // given.size, 1
  while copies < (gpu and 64 or 16) and 32 * copies * target._shape.size <= shape.size and copies << 14 < shape.size do
    copies = 2 * copies
  end
  if core.packed_backend(device) or core.is_packing() then copies = math.max(copies, 2) end -- one way for all sizes
  local direct = copies == 1 and target.dense and of.size >= 4 and not leaves.may_share_memory({ list }, target)
    and not leaves.may_share_memory(term._operands --[[@as any[] ]], target)
  local total = direct and of or types.accumulator(of, device)
  local totals <close> = not direct and device:zeros({ copies, target._shape.size }, total.name) or nil
  local atomic, form = gpu and (total.size == 4 or device:has "atomics64"), forms.convert(term._form, of)
  local key, arguments = access.bind(term._operands --[[@as any[] ]], shape)
  local variant = ("%s %s %s %s"):format(action, key, list._form.type.name, total.name)
  local kernel = programs.cached(form, device, variant, build, action, form, key, list._form.type, total, atomic)
  local node = kernel(atomic and shape.size or { inner, copies },
    programs.followed_by(arguments, totals or target.argument, rawget(list, "argument"), sizes[1], inner, given.size,
      copies))
  if totals then
    local sums = (copies > 1 and totals:sum { axis = 1 } or totals):reshape(sizes)
    node = assign(target.argument, target.argument + (of.kind == "f" and sums or sums:astype(of.name)))
  end
  return pending.returns_nodes() and node or destination
end

---@param destination any
---@param indices any
---@param values any
---@return any result the destination, or in a capture the node
function scatter.scatter_add(destination, indices, values)
  return add_at("scatter_add", destination, indices, values)
end

---@param indices any
---@param options any
---@return offload.Array
function scatter.bincount(indices, options)
  options = check_options(options, "weights length")
  local term, length = expression.take(indices, "bincount"), options.length
  take_indices("bincount", indices, term._device)
  local weights = options.weights ~= nil and expression.take(options.weights, "weights")
  if weights and weights._shape ~= term._shape then
    core.fail(("bincount takes weights of the shape %s, got %s"):format(term._shape.text, weights._shape.text))
  end
  if length == nil then
    if core.capturing() then
      core.fail "bincount needs a length while a graph is captured: it reads the size of its result"
    end
    length = term._shape.size > 0 and math.max(0, reductions.reduce("max", indices)) or 0
  elseif not (math.type(length) and math.tointeger(length) and length >= 0) then
    core.fail(("length must be a whole number, 0 or more, got %s"):format(length))
  end
  local counts = term._device:zeros(length, weights and types.sum_of(weights._form.type).name or "i64")
  add_at("bincount", counts, indices, options.weights or 1)
  return counts
end

return scatter
