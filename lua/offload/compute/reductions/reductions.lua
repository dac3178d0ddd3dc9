--- sum, min, max and their kin, over a whole expression or along some axes.
local core = require "offload.core"
local assign = require "offload.compute.expressions.assignment"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local kinds = require "offload.compute.reductions.kinds"
local layout = require "offload.compute.reductions.layout"
local leaves = require "offload.compute.expressions.leaves"
local operators = require "offload.compute.expressions.operators"
local pending = require "offload.compute.expressions.pending"
local programs = require "offload.compute.programs"
local reducer = require "offload.compute.reductions.reducer"
local reuse = require "offload.compute.expressions.reuse"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

local reductions = {}

---@param device offload.Device
---@param name string
---@param form offload.Form
---@param seen offload.ReductionLayout
---@param key string
---@param out offload.Type
---@return offload.ReductionKernels
local function build(device, name, form, seen, key, out)
  local kind = kinds.find(name, form.type, device)
  local source, exact = layout.source(device, form, seen, key), kind.exact or kind.type
  return reducer.build(device, {
    name = "reduce_" .. name, parameters = source.parameters, element = form.type.value, wide = source.wide,
    index = source.index, in_order = seen.in_order, whole = seen.whole,
    rows = seen.rows, folded = seen.pattern:find "f" ~= nil, origin = kind.origin, ordered = kind.positions,
    selects = kind.needs_elements, result = types.convert(kind.result, exact, out), out = out,
  }, function(passes) return programs.build(device, source.definitions .. kind.definitions .. passes) end)
end

--- The kernels that reduce a term, as the layout sees it, into an array of type `out`.
---@param name string
---@param term offload.Term
---@param seen offload.ReductionLayout
---@param key string
---@param out offload.Type
---@return offload.ReductionKernels
function reductions.kernels(name, term, seen, key, out)
  local device, form = term._device, term._form
  if seen.other then reductions.kernels(name, term, seen.other, key, out) end
  local variant = name .. seen.name .. out.name .. key
  return programs.cached(form, device, variant, build, name, form, seen, key, out)
end

--- Gives `run` an array for a result, and returns the result as the caller asked for it.
---@param action string
---@param device offload.Device
---@param out any the caller's array, if any
---@param sizes? integer[] nil for a number, which in a capture is a device scalar
---@param of offload.Type the type to give, when there is no `out`
---@param run fun(into: any, of: offload.Type): any
---@param operands? any[] what the work reads
---@param in_place? boolean the work reads each element of an operand like `out` only to write that element
---@return any
function reductions.deliver(action, device, out, sizes, of, run, operands, in_place)
  programs.passes = programs.passes + 1
  if out == nil then
    if not (sizes or core.capturing()) then
      local number <close> = core.workspace(device, 1, of.name) -- a cancel would end the wait for it
      run(number, of)
      return number:item()
    end
    local result = core.workspace(device, sizes or {}, of.name)
    run(result, of)
    core.erase_if_cancelled(result)
    pending.scalars[result] = not sizes or nil
    if result.size == 1 then
      pending.reduced[result] = core.capturing() and { operands = operands, nodes = core.count_nodes() } or {}
    end
    return result
  end
  local target = expression.target(out, action)
  local shape, own = target._shape, target._form.type
  if target._device ~= device or (sizes and shape ~= shapes.of(sizes)) or (not sizes and shape.size ~= 1) then
    core.fail(("%s stores into an array of %s on %s, got %s%s on %s"):format(action,
      sizes and "the shape " .. shapes.of(sizes).text or "one element", device.id, own.name, shape.text,
        target._device.id))
  end
  local direct = target.dense
  for _, operand in ipairs(sizes and operands or {}) do
    -- A param may come to hold `out`, and only a running total reads such an array element for element.
    local may_alias = type(operand) == "table" and (operand.map or operand._shape == shape and not in_place)
      and (operand.argument ~= operand.array or target.argument ~= target.array)
    if may_alias or leaves.shares_memory(operand, target) then direct = false end
  end
  local node
  if direct then
    node = run(target.argument, own)
  else
    local temporary <close> = core.workspace(device, shape.sizes, own.name)
    run(temporary, own)
    core.erase_if_cancelled(temporary)
    node = target.argument:copy(temporary)
  end
  return node and pending.returns_nodes() and node or out
end

--- The elements of an array, expression or param, as a contiguous 1-D array or a param of one. It may be a view.
---@param value any
---@param action string
---@return any
function reductions.contiguous(value, action)
  local term = expression.take(value, action)
  local array = rawget(term, "dense") and rawget(term, "argument")
  if not array then
    array = core.result(term._device, term._shape.sizes, term._form.type.name)
    assign(array, value)
  end
  return #term._shape.sizes == 1 and array or array:reshape(term._shape.size)
end

local EXACT_UP_TO = { bool = 1, f16 = 1 << 11, f32 = 1 << 24, f64 = 1 << 53 }

--- The shape of the results, or nil where there is one Lua value.
---@param shape offload.SharedShape
---@param chosen table<integer, true>
---@param options table
---@return integer[]?
local function result_sizes(shape, chosen, options)
  local keeps = reductions.read_flag(options, "keepdims")
  if options.axis == nil and not keeps then return nil end
  local sizes = {}
  for axis, size in ipairs(shape.sizes) do sizes[#sizes + 1] = not chosen[axis] and size or keeps and 1 or nil end
  return sizes
end

---@param options table
---@param key string
---@return boolean
function reductions.read_flag(options, key)
  local flag = options[key]
  if flag ~= nil and type(flag) ~= "boolean" then core.fail(("%s must be true or false, got %s"):format(key, flag)) end
  return flag or false
end

--- Reduces with options that are known to be the right ones.
---@param name string of a kind
---@param action string
---@param value any
---@param options table
---@param wanted? offload.Type in place of the kind's own, for an array of results
---@return any
local function reduce(name, action, value, options, wanted)
  reuse.settle_reduced(value)
  local term = expression.take(value, action)
  local device, shape = term._device, term._shape
  local kind = kinds.find(name, term._form.type, device)
  if kind.positions and options.axis ~= nil then layout.read_axis(shape, options.axis, action) end
  local chosen = layout.read_axes(shape, options.axis)
  local sizes, length = result_sizes(shape, chosen, options), 1
  for axis in next, chosen do length = length * shape.sizes[axis] end
  if length == 0 and kind.needs_elements then core.fail(("%s of an empty array has no value"):format(action)) end
  local result = not (sizes or options.dtype) and kind.exact or wanted or kind.type
  return reductions.deliver(action, device, options.out, sizes, result, function(into, of)
    if kind.positions and length > (EXACT_UP_TO[(of.part or of).name] or of.greatest) then
      core.fail(("%s cannot store indices up to %d in %s; give it an i64 array"):format(action, length, of.name))
    end
    local seen, bound = layout.of(term, chosen, kind.positions and "positions" or nil)
    return reducer.run(reductions.kernels(name, term, seen, bound.key, of), seen, bound, into, options.correction)
  end, term._operands --[[@as any[] ]])
end

local NO_OPTIONS = {}

---@param name string
---@param value any
---@param options any
---@return any
function reductions.reduce(name, value, options)
  if options == nil then return reduce(name, name, value, NO_OPTIONS) end
  options = check_options(options, (name == "sum" or name == "prod") and "axis keepdims dtype out"
    or "axis keepdims out")
  if options.dtype == nil then return reduce(name, name, value, options) end
  return reduce(name, name, expression.convert(value, options.dtype), options, types.check(options.dtype))
end

--- The variance, or its root. Distances are taken from a point near the data, so that no digits cancel: the first
--- element where the sums have digits to spare, and otherwise the mean, which takes a pass of its own.
---@param name "var"|"std"
---@param value any
---@param options any
---@return any
function reductions.spread(name, value, options)
  options = check_options(options, "axis keepdims correction out")
  local correction = options.correction
  if correction ~= nil and not (math.type(correction) and correction >= 0) then
    core.fail(("correction must be a number, 0 or more, got %s"):format(correction))
  end
  local term = expression.take(value, name)
  local of, wide = term._form.type, types.widest_float(term._device)
  if of.part then -- the variance is that of the real parts plus that of the imaginary ones
    local own, M = { axis = options.axis, keepdims = options.keepdims, correction = correction }, core.api.math
    local total = reductions.spread("var", M.real(value), own) + reductions.spread("var", M.imag(value), own)
    total = name == "std" and M.sqrt(total) or total
    return options.out ~= nil and assign(options.out, total) or total
  end
  if of.kind == "f" and of.size < wide.size and wide.size == 8 then return reduce(name, name, value, options) end
  value = expression.convert(value, wide.name)
  local mean = reduce("mean", name, value, { axis = options.axis, keepdims = true })
  return reduce("centred_" .. name, name, value - mean, options, of.kind == "f" and of or wide)
end

---@param x any
---@param y any
---@param options any
---@return any
function reductions.dot(x, y, options)
  local left, right = expression.take(x, "dot"), expression.take(y, "dot")
  local a, b = left._shape, right._shape
  if a ~= b then core.fail(("dot takes two arrays of one shape, got %s and %s"):format(a.text, b.text)) end
  return reduce("dot", "dot", expression.apply(operators.all.product, x, y), check_options(options, "out"))
end

return reductions
