--- Plans a transform along one axis with our own kernels.
---
--- A length takes a pass for each of its factors. One with a large prime factor becomes a convolution of a
--- smoother length (Bluestein, 1970).
local core = require "offload.core"
local kernels = require "offload.compute.fourier.kernels"
local steps = require "offload.compute.fourier.steps"

local passes = {}

---@class offload.FourierAxis an array as `outer` blocks of `length` rows of `inner` elements
---@field outer integer
---@field length integer
---@field inner integer

--- Adds a launch over `rows` rows of each block.
---@param plan offload.FourierPlan
---@param name string|integer of a kernel
---@param outer integer
---@param rows integer
---@param inner integer
---@param ... any the kernel's own arguments
local function add(plan, name, outer, rows, inner, ...)
  local order, range = "rows", { rows, outer }
  if inner > 1 then
    order, range = "columns", { inner, rows, outer }
  elseif math.type(name) and plan.device.backend == "host" and (rows < 8 or plan.type.size == 16 and name <= 16) then
    order, range.group = "alone", { 1, 1 }
  end
  plan[#plan + 1] = {
    kernel = kernels.find(plan.device, name, plan.type, order), range = range, type = plan.type, scale = 1,
    size = outer * rows * inner * (math.type(name) and name or 1), inner, ...,
  }
end

--- Adds a launch of "copy", "widen" or "narrow".
---@param plan offload.FourierPlan
---@param name string
---@param size integer
function passes.convert(plan, name, size)
  add(plan, name, 1, size, 1)
  if name == "narrow" then plan[#plan].type = plan.type.part end
end

--- Adds a launch that makes `rows` rows of the spectrum of a real axis, from the `given` that start it.
---@param plan offload.FourierPlan
---@param axis offload.FourierAxis
---@param given integer
---@param rows integer
function passes.mirror(plan, axis, given, rows)
  add(plan, "mirror", axis.outer, rows, axis.inner, given, rows, axis.length)
end

--- The tables that plans hold, so that they share them.
---@type table<string, offload.Array>
local tables = setmetatable({}, { __mode = "v" })

--- Finds or computes a table. In a capture it is computed at once, and not by a node.
---@param plan offload.FourierPlan
---@param key string
---@param size integer
---@param compute fun(into: offload.Array)
---@return offload.Array
local function find_table(plan, key, size, compute)
  key = ("%s %s %s"):format(plan.device.id, plan.type.name, key)
  local found = tables[key]
  if not found then
    core.within(nil, nil, function()
      found = core.workspace(plan.device, size, plan.type.name)
      compute(found)
      plan.device:sync() -- a later cancel must not leave it half written
    end)
  end
  tables[key], plan.bytes = found, plan.bytes + size * plan.type.size
  return found
end

--- The roots of j * k in n, for j from 1 to `rows`, and k from 0 to m - 1.
---@param plan offload.FourierPlan
---@param rows integer
---@param m integer
---@param n integer
---@return offload.Array
local function twiddles(plan, rows, m, n)
  return find_table(plan, table.concat({ rows, m, n }, " "), rows * m, function(into)
    kernels.find(plan.device, "twiddles", plan.type)({ m, rows }, into, m, n)
  end)
end

--- The fewest radices whose product is the length, from the greatest down.
---@param length integer
---@param known? table<integer, integer[]|false>
---@return integer[]|false radices false if a prime factor is too large
local function factors_of(length, known)
  known = known or { {} }
  if known[length] ~= nil then return known[length] end
  local best = false ---@type integer[]|false
  for _, radix in ipairs(kernels.RADICES) do
    local rest = length % radix == 0 and factors_of(length // radix, known)
    if rest and (not best or #rest + 1 < #best) then best = { radix, table.unpack(rest) } end
  end
  known[length] = best
  return best
end

--- The length of `least` or more whose passes move the least memory.
---@param least integer
---@return integer
local function smooth_length(least)
  local best, cost = least, math.huge
  for odd = 1, 15, 2 do
    local length = 16 * odd
    while length < least do length = 2 * length end
    local own = length * (#factors_of(length) + 1)
    if own < cost then best, cost = length, own end
  end
  return best
end

---@param plan offload.FourierPlan
---@param axis offload.FourierAxis
---@param sign integer
local function convolve(plan, axis, sign)
  local outer, n, inner = axis.outer, axis.length, axis.inner
  local length, device, of = smooth_length(2 * n - 1), plan.device, plan.type
  local function write_chirp(into) kernels.find(device, "chirp", of)(into.size, into, n, length) end
  local chirp = find_table(plan, "chirp " .. n, n, write_chirp)
  -- The filter is the conjugate chirp. That is even, so its spectrum is the conjugate of the chirp's.
  local spectrum = find_table(plan, "spectrum " .. n, length, function(into)
    local whole <close>, own = core.workspace(device, length, of.name), { device = device, type = of, bytes = 0 }
    write_chirp(whole)
    passes.complex(own, { outer = 1, length = length, inner = 1 }, 1)
    own[#own].scale = 1 / length
    steps.share_buffers(own)
    steps.run(own, into, whole)
  end)
  local padded = { outer = outer, length = length, inner = inner }
  add(plan, "weigh", outer, length, inner, chirp, n, n, length, sign)
  passes.complex(plan, padded, 1)
  add(plan, "weigh", outer, length, inner, spectrum, length, length, length, -sign)
  passes.complex(plan, padded, -1)
  add(plan, "weigh", outer, n, inner, chirp, length, n, n, sign)
end

--- Adds one step that moves a part of the array at a time into the cache, transforms it there, and moves it out.
--- A part is some whole blocks, or else some columns of one. The last overlaps the one before it.
---@param plan offload.FourierPlan
---@param axis offload.FourierAxis
---@param sign integer
---@param lines integer the most transforms in a part
local function add_in_parts(plan, axis, sign, lines)
  local n, inner, device, of = axis.length, axis.inner, plan.device, plan.type
  local function share(total, most) return (total - 1) // ((total - 1) // most + 1) + 1 end
  local blocks, width = share(axis.outer, math.max(lines // inner, 1)), share(inner, lines)
  local own, move = { device = device, type = of, bytes = 0 }, kernels.find(device, "move", of)
  passes.complex(own, { outer = blocks, length = n, inner = width }, sign)
  steps.share_buffers(own)
  local size, range = blocks * n * width, width < inner and { width, n } or { blocks * n * width, 1 }
  local function run(_, out, input, scale)
    local given <close>, made = core.workspace(device, size, of.name), core.workspace(device, size, of.name)
    local _ <close>, node = made, nil
    local buffers <close> = steps.allocate(own, made)
    for block = 0, axis.outer - 1, blocks do
      for column = 0, inner - 1, width do
        local at = math.min(block, axis.outer - blocks) * n * inner + math.min(column, inner - width)
        move(range, given, input, 1, 0, width, at, inner)
        steps.launch(own, buffers, given)
        node = move(range, out, made, scale, at, inner, 0, width)
      end
    end
    return node
  end
  plan[#plan + 1] = { kernel = run, size = axis.outer * n * inner, type = of, scale = 1 }
  plan.bytes = plan.bytes + own.bytes
end

--- Adds a transform of complex numbers, which for a length of 1 is no step at all.
---@param plan offload.FourierPlan
---@param axis offload.FourierAxis
---@param sign integer 1 for the forward one, and -1 for the inverse
function passes.complex(plan, axis, sign)
  local radices, length, inner = factors_of(axis.length), axis.length, axis.inner
  local lines = (plan.part_bytes or 0) // (plan.type.size * (radices and length or smooth_length(2 * length - 1)))
  -- Moving costs two more passes, and a part of few columns would waste most of each vector.
  if (not radices or radices[3]) and lines >= math.min(inner, 32) and axis.outer * inner >= 4 * lines then
    return add_in_parts(plan, axis, sign, lines)
  end
  if not radices then return convolve(plan, axis, sign) end
  for _, radix in ipairs(radices) do
    local m = length // radix
    local factors = m > 1 and twiddles(plan, radix - 1, m, length) or core.api.null
    add(plan, radix, axis.outer, m, inner, factors, m, sign)
    length, inner = m, inner * radix
  end
end

--- Whether neighbouring real numbers can be transformed as the parts of one complex number.
---@param axis offload.FourierAxis
---@return offload.FourierAxis? half the axis of those
local function in_pairs(axis)
  if axis.inner > 1 or axis.length % 2 == 1 then return nil end
  return { outer = axis.outer, length = axis.length // 2, inner = 1 }
end

--- Adds the transform of real numbers to the first half of their spectrum.
---@param plan offload.FourierPlan
---@param axis offload.FourierAxis
function passes.from_real(plan, axis)
  local n, h, half = axis.length, axis.length // 2, in_pairs(axis)
  if half then
    passes.complex(plan, half, 1)
    return add(plan, "split", axis.outer, h + 1, 1, twiddles(plan, 1, h + 1, n), h)
  end
  passes.convert(plan, "widen", axis.outer * n * axis.inner)
  passes.complex(plan, axis, 1)
  passes.mirror(plan, axis, n, h + 1)
end

--- Adds the inverse of that.
---@param plan offload.FourierPlan
---@param axis offload.FourierAxis of the real numbers
function passes.to_real(plan, axis)
  local n, h, half = axis.length, axis.length // 2, in_pairs(axis)
  if half then
    add(plan, "join", axis.outer, h, 1, twiddles(plan, 1, h + 1, n), h)
    passes.complex(plan, half, -1)
    plan[#plan].type, plan[#plan].size = plan.type.part, axis.outer * n
    return
  end
  passes.mirror(plan, axis, h + 1, n)
  passes.complex(plan, axis, -1)
  passes.convert(plan, "narrow", axis.outer * n * axis.inner)
end

return passes
