--- The kernels of every reduction, and their launches.
---
--- The first pass gives a total for each piece of each result. While there are several, another pass
--- reduces those.
local core = require "offload.core"
local plans = require "offload.compute.reductions.plans"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"
local walks = require "offload.compute.reductions.walks"

local reducer = {}

local COMMON = [[
#define @PART(x, j, o, k) x = ((global const @total *)@from)[((o) * @length + (k)) * $inner + (j)];
static inline void @emit(@total @sum, global $stored *@out, @index @at, long @count, $real @correction) { $store }
]]

local PARAMETERS = ", global $stored *@out, global void *@parts, $sizes, long @count, $real @correction"

local FINISH = "if (@parts) ((global @total *)@parts)[(($home * @folds + $fold) * @pieces + @piece) * @inner + @j] = "
  .. "@sum; else @emit(@sum, @out, @o * @inner + @j, @count, @correction);"

---@class offload.ReductionSource
---@field name string of the kernel
---@field parameters string
---@field element string the type that offload_AT(x, j, o, k) gives
---@field rows boolean
---@field index string the type of sizes and coordinates
---@field in_order? boolean as the layout is
---@field whole? boolean there is only ever one result
---@field custom? boolean it is a user's
---@field folded? boolean
---@field wide? boolean whether ALIGNED and FETCH4 exist
---@field ordered? boolean offload_add needs its elements in order
---@field selects? boolean a total is one of the elements
---@field origin? boolean offload_add needs the first element of each result
---@field result string of `offload_sum`, `offload_count` and `offload_correction`, as a value of `out`
---@field out offload.Type

--- Source of all the passes. It follows definitions of offload_AT, the type `offload_total` of at most 16 bytes,
--- `offload_start()`, `offload_add(total, x, k, origin)` and `offload_combine(a, b)`.
---@param device offload.Device
---@param group integer
---@param source offload.ReductionSource
---@return string
local function write_passes(device, group, source)
  local values = {
    stored = source.out.stored, store = types.store(source.out, "@out", "@at", source.result), sizes = walks.SIZES,
    real = types.widest_float(device).value, inner = source.rows and 1 or "@inner",
    home = source.folded and "@o % @outer" or "@o", fold = source.folded and "@o / @outer" or 0,
  }
  local parameters = programs.fill(PARAMETERS, values)
  local first = {
    parameters = "\1" .. parameters, fetch = "@AT", T = source.element, wide = source.wide, custom = source.custom,
    ordered = source.ordered, selects = source.selects,
    origin = source.origin and programs.fill("@AT(@origin, @j, $home, 0)", values) or nil,
    step = programs.fill("@sum = @add(@sum, @x, $fold * @length + @at, @origin);", values),
  }
  local later = {
    parameters = "global const void *@from" .. parameters, fetch = "@PART", T = "@total", zero = "@start()",
    step = "@sum = @combine(@sum, @x);",
  }
  local text, gpu = walks.common(source.index) .. programs.fill(COMMON, values), programs.tuning[device].gpu
  for i, walk in ipairs { first, later } do
    walk.rows, walk.begin = source.rows, "@sum = @start();"
    walk.finish, walk.name = programs.fill(FINISH, values), source.name .. (i == 1 and "" or "_parts")
    local name = walk.name
    if source.rows or gpu then text = text .. walks.along(device, group, walk) end
    walk.name = name .. "_across"
    if not source.whole then text = text .. walks.across(device, group, walk) end
    walk.name = name .. "_slabs"
    if i == 1 and gpu and source.in_order and not source.whole then text = text .. walks.slabs(device, group, walk) end
    walk.name = name .. "_short"
    if i == 1 and source.rows and not (gpu or source.custom) and programs.tuning[device].backend == "host" then
      text = text .. walks.along(device, group, walk, true)
    end
  end
  -- The parameters go in last, as a user's may hold any character.
  return (text:gsub("@", "offload_"):gsub("\1", function() return source.parameters end))
end

---@class offload.ReductionKernels
---@field first table<string, offload.Kernel> by the walk
---@field later table<string, offload.Kernel>
---@field device offload.Device
---@field group integer
---@field ordered? boolean as the source is
---@field allocate fun(device: offload.Device, size: integer, dtype: string): offload.Array for the totals of pieces

local SUFFIXES = { along = "", across = "_across", slabs = "_slabs", short = "_short" }

--- Builds all the passes, for groups as large as they allow. Each is compiled when it first runs.
---@param device offload.Device
---@param source offload.ReductionSource
---@param build fun(text: string): offload.Program puts the definitions before the text, and builds it
---@return offload.ReductionKernels
function reducer.build(device, source, build)
  local tuning = programs.tuning[device]
  -- A whole group's slabs of the widest elements would not fit in local memory.
  local most = tuning.gpu and source.element == "double2" and math.min(tuning.group, 128) or nil
  local found = programs.fit_group(device, function(group)
    local text, kernels = write_passes(device, group, source), {}
    local program <close> = build(text)
    for name in text:gmatch "kernel [^\n]-void ([%w_]+)%(" do kernels[name] = program:kernel(name) end
    return kernels
  end, most)
  local kernels = { first = {}, later = {}, device = device, group = rawget(found, "group"), ordered = source.ordered }
  -- A fault in a user's code ends the kernel before it has written its totals.
  kernels.allocate = source.custom and device.empty or core.workspace
  for walk, suffix in pairs(SUFFIXES) do
    kernels.first[walk], kernels.later[walk] = found[source.name .. suffix], found[source.name .. "_parts" .. suffix]
  end
  return kernels
end

---@param kernel offload.Kernel
---@param plan offload.WalkPlan
---@param seen offload.ReductionLayout
---@param bound any[]
---@param out any
---@param parts any
---@param length any
---@param count integer
---@param correction number
---@return any node in a capture
local function launch(kernel, plan, seen, bound, out, parts, length, count, correction)
  return kernel(plan.range, programs.followed_by(bound, out, parts, length, seen.inner, seen.outer, seen.folds,
    plan.share, count, correction, table.unpack(plan)))
end

--- Launches only the first pass, which leaves the totals of pieces of `share` elements in `parts`, as
--- `outer` blocks of a row for each piece.
---@param kernels offload.ReductionKernels
---@param seen offload.ReductionLayout
---@param bound offload.Bound
---@param parts offload.Array
---@param share integer
function reducer.run_pieces(kernels, seen, bound, parts, share)
  local plan = plans.choose(kernels.device, kernels.group, seen, share)
  launch(kernels.first[plan.walk], plan, seen, bound, core.api.null, parts, seen.length, 0, 0)
end

---@param kernels offload.ReductionKernels
---@param passes table<string, offload.Kernel>
---@param seen offload.ReductionLayout
---@param bound any[]
---@param out any
---@param length any
---@param count integer of the elements in a result
---@param correction number
---@return any node in a capture
local function run_passes(kernels, passes, seen, bound, out, length, count, correction)
  local known, results, null = seen.plans, seen.outer * seen.inner, core.api.null
  local plan = known and known[kernels] or plans.choose(kernels.device, kernels.group, seen, nil, kernels.ordered)
  if known then known[kernels] = plan end
  local totals = plan.pieces * seen.folds
  local short = plan.walk == "along" and length == count and count * results <= walks.SHORT
  local kernel = short and passes.short or passes[plan.walk]
  if totals == 1 then return launch(kernel, plan, seen, bound, out, null, length, count, correction) end
  local parts <close> = kernels.allocate(kernels.device, 2 * results * totals, "u64")
  launch(kernel, plan, seen, bound, null, parts, length, count, 0)
  local rest = { outer = seen.outer, length = totals, inner = seen.inner, folds = 1, rows = seen.rows }
  return run_passes(kernels, kernels.later, rest, { parts }, out, totals, count, correction)
end

--- Launches a reduction into `out`, a contiguous array or a param.
---@param kernels offload.ReductionKernels
---@param seen offload.ReductionLayout
---@param bound offload.Bound
---@param out any
---@param correction? number
---@param changing? any a param that gives the length on each run
---@return any node in a capture
function reducer.run(kernels, seen, bound, out, correction, changing)
  if seen.outer * seen.inner == 0 then return nil end
  return run_passes(kernels, kernels.first, seen, bound, out, changing or seen.length, seen.length * seen.folds,
    correction or 0)
end

return reducer
