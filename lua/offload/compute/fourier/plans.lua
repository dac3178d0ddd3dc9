--- Plans a transform along several axes, and keeps the recent plans with their tables.
local core = require "offload.core"
local kernels = require "offload.compute.fourier.kernels"
local library = require "offload.compute.fourier.library"
local passes = require "offload.compute.fourier.passes"
local steps = require "offload.compute.fourier.steps"

local plans = {}

-- What one of the host's threads keeps in its cache from one pass to the next.
local PART_BYTES = 512 << 10

---@class offload.FourierProblem
---@field device offload.Device
---@field type offload.Type complex
---@field sizes integer[] of the side that is whole: the real one, if there is one
---@field axes integer[] in any order, but that the real one is last
---@field real? boolean
---@field inverse? boolean
---@field points integer in each transform
---@field scale number
---@field from { shape: offload.SharedShape, type: offload.Type } the input
---@field to { shape: offload.SharedShape, type: offload.Type } the result
---@field key? string

---@param sizes integer[]
---@param first integer
---@param last integer
---@return integer
local function product(sizes, first, last)
  local result = 1
  for axis = first, last do result = result * sizes[axis] end
  return result
end

---@param sizes integer[]
---@param axis integer
---@return offload.FourierAxis
local function around(sizes, axis)
  return { outer = product(sizes, 1, axis - 1), length = sizes[axis], inner = product(sizes, axis + 1, #sizes) }
end

--- Takes from a set the axes that one call of the library can transform together with `last`.
---@param left table<integer, boolean>
---@param sizes integer[]
---@param last integer
---@return integer? outer nil if the library cannot take this axis
---@return integer[] lengths
local function take_together(left, sizes, last)
  local axis, lengths, first = around(sizes, last), { sizes[last] }, last
  if axis.length == 1 or axis.inner > 1 and axis.outer > 1 then return nil, lengths end
  while axis.inner == 1 and #lengths < 3 and left[first - 1] and sizes[first - 1] > 1 do
    first = first - 1
    left[first] = false
    table.insert(lengths, 1, sizes[first])
  end
  return product(sizes, 1, first - 1), lengths
end

--- Adds the complex transforms along a set of axes.
---@param plan offload.FourierPlan
---@param sizes integer[]
---@param left table<integer, boolean>
---@param inverse? boolean
---@param calls boolean
local function add_complex(plan, sizes, left, inverse, calls)
  for axis = #sizes, 1, -1 do
    local outer, lengths
    if left[axis] and calls then outer, lengths = take_together(left, sizes, axis) end
    if outer then
      library.add(plan, inverse and library.INVERSE or library.FORWARD, outer, lengths, around(sizes, axis).inner)
    elseif left[axis] then
      passes.complex(plan, around(sizes, axis), inverse and -1 or 1)
    end
  end
end

--- Adds the transforms between real numbers and half of their spectrum, and halves that axis in `sizes`.
---@param plan offload.FourierPlan
---@param sizes integer[]
---@param left table<integer, boolean> the other axes
---@param axis integer the real one
---@param inverse? boolean
---@param calls boolean
local function add_real(plan, sizes, left, axis, inverse, calls)
  local whole, kept = around(sizes, axis), sizes[axis] // 2 + 1
  local calls_real = calls and whole.inner == 1 and whole.length > 1
  if calls_real and not inverse then
    local outer, lengths = take_together(left, sizes, axis)
    library.add(plan, library.FROM_REAL, assert(outer), lengths, 1)
  elseif not inverse then
    passes.from_real(plan, whole)
  end
  sizes[axis] = kept
  add_complex(plan, sizes, left, inverse, calls)
  if calls_real and inverse then
    passes.mirror(plan, whole, kept, kept)
    library.add(plan, library.TO_REAL, whole.outer, { whole.length }, 1)
  elseif inverse then
    passes.to_real(plan, whole)
  end
end

---@param problem offload.FourierProblem
---@param calls boolean whether to call the library
---@param in_parts boolean
---@return offload.FourierPlan
local function create(problem, calls, in_parts)
  ---@type offload.FourierPlan
  local plan = { device = problem.device, type = problem.type, bytes = 0 }
  if in_parts then plan.part_bytes = math.max(problem.device:info().compute_units, 2) * PART_BYTES end
  local sizes, left, real = { table.unpack(problem.sizes) }, {}, problem.real and problem.axes[#problem.axes]
  for _, axis in ipairs(problem.axes) do left[axis] = axis ~= real end
  if real then
    add_real(plan, sizes, left, real, problem.inverse, calls)
  else
    add_complex(plan, sizes, left, problem.inverse, calls)
  end
  -- The last of our own kernels scales its results. Where there is none, a copy does.
  local scaled
  for _, step in ipairs(plan) do scaled = step.scale and step or scaled end
  if not scaled and (problem.scale ~= 1 or not plan[1]) then
    passes.convert(plan, "copy", product(sizes, 1, #sizes))
    scaled = plan[#plan]
  end
  if scaled then scaled.scale = problem.scale end
  steps.share_buffers(plan)
  return plan
end

-- Past either limit the recent plans become the older ones, and those that were are dropped.
local MOST_PLANS, MOST_BYTES = 16, 128 << 20

local recent, older, count, bytes = {}, {}, 0, 0

-- A replay with no library takes each sum by its definition. That would be too slow for longer ones.
local MOST_RECORDED = 1 << 12

---@param problem offload.FourierProblem
---@return offload.FourierPlan
function plans.find(problem)
  local device, of = problem.device, problem.type
  local is_recording = core.is_recording() -- a recording would also hold a whole array for each part of it
  local calls = core.library(device, "fft") ~= nil and not (problem.points > MOST_RECORDED and is_recording)
  local in_parts = device.backend == "host" and not is_recording
  problem.key = problem.key or ("%s %s %s %s %a %s/%s"):format(device.id, of.name, problem.real, problem.inverse,
    problem.scale, table.concat(problem.sizes, " "), table.concat(problem.axes, " "))
  local key = (calls and "library " or in_parts and "parts " or "") .. problem.key
  if recent[key] then return recent[key] end
  if core.is_packing() then
    kernels.build_all(device, of)
    library.kernel(device, of)
  end
  local plan = older[key] or create(problem, calls, in_parts)
  if count == MOST_PLANS or bytes > MOST_BYTES then recent, older, count, bytes = {}, recent, 0, 0 end
  recent[key], count, bytes = plan, count + 1, bytes + plan.bytes
  return plan
end

--- Drops a device's plans, and frees their tables and the library's.
---@param device offload.Device
function plans.clear(device)
  local dropped = false
  for _, kept in ipairs { recent, older } do
    for key, plan in pairs(kept) do
      if plan.device == device then kept[key], dropped = nil, true end
    end
  end
  library.forget(device)
  if dropped then core.collect() end
end

return plans
