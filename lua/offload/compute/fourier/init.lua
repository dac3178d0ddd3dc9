--- offload.fft: the Fourier transforms of the Array API standard.
local core = require "offload.core"
local arguments = require "offload.compute.manipulation.arguments"
local assign = require "offload.compute.expressions.assignment"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local maps = require "offload.compute.expressions.maps"
local pending = require "offload.compute.expressions.pending"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

---@type table<string, function>
local fft = {}

---@class offload.Transform
---@field name string
---@field many? boolean it takes `axes` and `s`, in place of `axis` and `n`
---@field real? boolean one side is real: the result if it is `inverse`, and else the input
---@field inverse? boolean the exponent is positive
---@field hermitian? boolean it is the other direction's, on the conjugate of its complex side
---@field last? table the shape and type of its last input with no options, and their problem

--- The axes of a transform, and the shape of its side that is whole.
---@param transform offload.Transform
---@param given integer[] the input's shape
---@param options table
---@return integer[] axes
---@return integer[] sizes
local function read_axes(transform, given, options)
  local lengths, axes, sizes = { options.n }, { options.axis or -1 }, { table.unpack(given) }
  if transform.many then
    lengths, axes = options.s ~= nil and arguments.list(options.s, "s") or {}, options.axes
    if axes == nil then
      axes = {}
      for axis = -(options.s ~= nil and #lengths or #given), -1 do axes[#axes + 1] = axis end
    end
  end
  axes = arguments.axes(axes, #given)
  if options.s ~= nil and #lengths ~= #axes then
    core.fail(("%s takes a length in s for each of its %d axes, got %d"):format(transform.name, #axes, #lengths))
  elseif transform.real and not axes[1] then
    core.fail(transform.name .. " needs at least one axis")
  end
  for i, axis in ipairs(axes) do
    local length = lengths[i]
    if length ~= nil and not (transform.many and length == -1) then
      sizes[axis] = arguments.integer(length, transform.many and "each length in s" or "n", 1)
    elseif i == #axes and transform.real and transform.inverse and length == nil then
      sizes[axis] = 2 * (given[axis] - 1)
    end
    if sizes[axis] < 1 then
      core.fail(("%s needs at least one point, but axis %d of %s gives none"):format(transform.name, axis,
        arguments.shape(given).text))
    end
  end
  return axes, sizes
end

---@param transform offload.Transform
---@param norm any
---@param points integer
---@return number
local function scale_for(transform, norm, points)
  if norm == "ortho" then return 1 / math.sqrt(points) end
  if norm ~= nil and norm ~= "backward" and norm ~= "forward" then
    core.fail(("unknown norm '%s'; expected backward, ortho or forward"):format(norm))
  end
  local goes_back = (transform.inverse or false) ~= (transform.hermitian or false)
  return goes_back ~= (norm == "forward") and 1 / points or 1.0
end

--- The input as a new contiguous array of a shape and type, cut short or padded with zeros.
---@param value any
---@param term offload.Term
---@param shape offload.SharedShape
---@param of offload.Type
---@return offload.Array
local function copy_input(value, term, shape, of)
  local kept, given = {}, term._shape.sizes
  for axis, size in ipairs(shape.sizes) do
    kept[axis] = math.min(size, given[axis])
    if size < given[axis] then value = value:slice(1, size, axis) end
  end
  local common = shapes.of(kept)
  local copy = (common == shape and core.result or term._device.zeros)(term._device, shape.sizes, of.name)
  local corner <close> = core.strided_view(copy, kept, core.strides(copy))
  if common.size > 0 then assign(corner, value) end
  return copy
end

--- Whether the kernels can take a term as it is: contiguous, and aligned for pairs of parts.
---@param term offload.Term
---@param shape offload.SharedShape
---@param of offload.Type
---@return boolean
local function is_ready(term, shape, of)
  return rawget(term, "dense") and term._shape == shape and term._form.type == of
    and (of.part ~= nil or core.alignment(rawget(term, "array")) >= 2 * of.size)
end

---@param transform offload.Transform
---@param out any
---@param device offload.Device
---@param shape offload.SharedShape
---@param of offload.Type
---@return offload.Leaf
local function take_out(transform, out, device, shape, of)
  local target = expression.target(out, transform.name)
  local own = target._form.type
  if target._device ~= device or target._shape ~= shape or own.kind ~= of.kind then
    core.fail(("%s stores into an array like %s%s on %s, got %s%s on %s"):format(transform.name, of.name, shape.text,
      device.id, own.name, target._shape.text, target._device.id))
  end
  return target
end

---@param transform offload.Transform
---@param term offload.Term
---@param options table
---@return offload.FourierProblem
local function describe(transform, term, options)
  local device, given, real, inverse = term._device, term._form.type, transform.real, transform.inverse
  if real and not inverse and given.part then
    core.fail(("%s takes real numbers, got %s; fft and fftn take complex ones"):format(transform.name, given.name))
  end
  local of = types.complex_for(types.with_number(given, true, device), device)
  local axes, sizes = read_axes(transform, term._shape.sizes, options)
  local halved, points = { table.unpack(sizes) }, 1
  if real then halved[axes[#axes]] = sizes[axes[#axes]] // 2 + 1 end
  local whole = { shape = shapes.of(sizes), type = real and of.part or of }
  local half = { shape = shapes.of(halved), type = of }
  for _, axis in ipairs(axes) do points = points * sizes[axis] end
  return {
    device = device, type = of, sizes = sizes, axes = axes, real = real, inverse = inverse, points = points,
    scale = scale_for(transform, options.norm, points),
    from = inverse and half or whole, to = inverse and whole or half,
  }
end

local NO_OPTIONS = {}

---@param transform offload.Transform
---@param value any
---@param options any
---@return any
local function run(transform, value, options)
  options = options == nil and NO_OPTIONS
    or check_options(options, transform.many and "s axes norm out" or "n axis norm out")
  local term, last, inverse = expression.take(value, transform.name), transform.last, transform.inverse
  local device, given = term._device, term._form.type
  local is_again = options == NO_OPTIONS and last and last[1] == term._shape and last[2] == given
    and last[3].device == device
  local problem = last and is_again and last[3] or describe(transform, term, options)
  if options == NO_OPTIONS and not is_again then transform.last = { term._shape, given, problem } end
  local from, from_type, to, to_type = problem.from.shape, problem.from.type, problem.to.shape, problem.to.type
  local target = options.out ~= nil and take_out(transform, options.out, device, to, to_type)
  if to.size == 0 then return options.out or device:empty(to.sizes, to_type.name) end

  local plan = require("offload.compute.fourier.plans").find(problem)
  local conjugates, conj = transform.hermitian, core.api.math.conj
  local copy <close> = (conjugates and inverse or not is_ready(term, from, from_type))
    and copy_input(conjugates and inverse and conj(value) or value, term, from, from_type) or nil
  -- A param may come to hold the other side's array.
  local leaf = term --[[@as offload.Leaf]] -- unless there is a copy
  local direct = target and is_ready(target, to, to_type) and (inverse or not conjugates)
    and (copy or not (target.param or leaf.param or core.overlaps(target.array, leaf.array))) and target.argument
  local result = direct or core.workspace(device, to.sizes, to_type.name)
  local node = require("offload.compute.fourier.steps").run(plan, result, copy or leaf.argument)
  if direct then return pending.returns_nodes() and node or options.out end
  core.erase_if_cancelled(result)
  if conjugates and not inverse then result = conj(result) end
  return target and assign(options.out, result) or result
end

for name, transform in pairs {
  fft = {}, ifft = { inverse = true }, rfft = { real = true }, irfft = { real = true, inverse = true },
  hfft = { real = true, inverse = true, hermitian = true }, ihfft = { real = true, hermitian = true },
} do
  transform.name = name
  fft[name] = function(x, options) return run(transform, x, options) end
  if not transform.hermitian then
    local many = { name = name .. "n", many = true, real = transform.real, inverse = transform.inverse }
    fft[many.name] = function(x, options) return run(many, x, options) end
  end
end

for name, is_half in pairs { fftfreq = false, rfftfreq = true } do
  fft[name] = function(n, options)
    n, options = arguments.integer(n, "n", 1), check_options(options, "d dtype device")
    local device, of = options.device or core.api.device(), types.check(options.dtype or "f32")
    if getmetatable(device) ~= "offload.device" then core.fail "device must be one that offload.device gave" end
    if of.kind ~= "f" then core.fail(("%s gives floats, not %s"):format(name, of.name)) end
    local d = options.d or 1
    if d == 0 or not (math.type(d) or getmetatable(d) == "offload.param") then
      core.fail(("the spacing d must be a number other than 0, got %s"):format(d))
    end
    local k = maps.position(device, { is_half and n // 2 + 1 or n }, { 1 })
    if not is_half then k = core.api.where(k:lt((n + 1) // 2), k, k - n) end
    return (k / (n * d)):astype(of.name)
  end
end

for name, direction in pairs { fftshift = 1, ifftshift = -1 } do
  fft[name] = function(x, options)
    local sizes, axes, shifts = arguments.sizes(x, name), check_options(options, "axes").axes, {}
    if axes == nil then
      axes = {}
      for axis = 1, #sizes do axes[axis] = axis end
    end
    axes = arguments.axes(axes, #sizes)
    for i, axis in ipairs(axes) do shifts[i] = direction * (sizes[axis] // 2) end
    return axes[1] and x:roll(shifts, { axis = axes }) or x:astype(x.dtype)
  end
end

return fft
