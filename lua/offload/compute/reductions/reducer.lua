--- The kernels of every reduction, and their launches.
---
--- The input is `outer` blocks of `length` rows of `inner` elements, and the rows are combined. The
--- first pass cuts them into parts, and a second combines the parts. How they are cut depends only on
--- the sizes, so a float result has the same bits on every run.
local core = require "offload.core"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

local reducer = {}

-- `@` starts each name of ours, so that a user's parameters and macros may have any other. For the
-- same reason, the kernels reach the built-ins through functions.
local COMMON = [[
static inline void @emit(@total @sum, global $stored *@out, global void *@parts, long @part, long @at, long @count) {
  if (@parts) ((global @total *)@parts)[@part] = @sum;
  else $store
}
static inline long @local_id(void) { return get_local_id(0); }
static inline long @group_id(int @axis) { return get_group_id(@axis); }
static inline long @groups(void) { return get_num_groups(0); }
static inline void @barrier(void) { barrier(CLK_LOCAL_MEM_FENCE); }
#define @PART(x, i) x = ((global const @total *)@from)[i];
#define @KEEP(x, k) (x)
]]

-- A group for each part of each block, when `inner` is 1.
local BY_GROUPS = [[
kernel $fixed
void $name($parameters, global $stored *@out, global void *@parts, long @length, long @inner, long @count) {
  local @total @room[$L];
  long @lane = @local_id(), @block = @group_id(1), @base = @block * @length;
  long @share = (@length / @groups() / (16 * $L) + 1) * (16 * $L);
  if (@length % (@groups() * 16 * $L) == 0) @share = @length / @groups();
  long @k = @group_id(0) * @share, @end = @k + @share < @length ? @k + @share : @length;
  @total @sum = @start();
  $T @x;
$wide
  for (; @k + $L <= @end; @k += $L) {
    $fetch(@x, @base + @k + @lane)
    @sum = @combine(@sum, $lift(@x, @k + @lane));
  }
  if (@k + @lane < @end) {
    $fetch(@x, @base + @k + @lane)
    @sum = @combine(@sum, $lift(@x, @k + @lane));
  }
  @room[@lane] = @sum;
$halvings
  if (@lane == 0) @emit(@room[0], @out, @parts, @block * @groups() + @group_id(0), @block, @count);
}
]]

-- These are written out one by one, since PoCL 3.1 miscompiles some barriers in loops.
local HALVING = [[
  @barrier();
  if (@lane < $half) @room[@lane] = @combine(@room[@lane], @room[@lane + $half]);
]]

-- Sixteen elements of each work-item are on their way at once.
local WIDE = [[
  for (; ALIGNED && @base % 4 == 0 && @k + 16 * $L <= @end; @k += 16 * $L) {
    $T4 @four[4];
#pragma unroll
    for (int @u = 0; @u < 4; @u++) FETCH4(@four[@u], (@base + @k) / 4 + @u * $L + @lane)
#pragma unroll
    for (int @u = 0; @u < 4; @u++) {
      long @at = @k + 4 * (@u * $L + @lane);
      @sum = @combine(@sum, @combine(@combine(@lift(@four[@u].s0, @at), @lift(@four[@u].s1, @at + 1)),
                                     @combine(@lift(@four[@u].s2, @at + 2), @lift(@four[@u].s3, @at + 3))));
    }
  }
]]

-- A work-item for each part of each result.
local BY_ITEMS = [[
kernel void $name($parameters, global $stored *@out, global void *@parts, long @length, long @inner, long @count,
                  long @pieces) {
  long @j = get_global_id(0), @block = get_global_id(1), @piece = get_global_id(2);
  long @share = (@length + @pieces - 1) / @pieces;
  @total @sum = @start();
  for (long @step = 0; @step < @share; @step++) {
    long @k = @piece * @share + @step;
    if (@k >= @length) break;
    $T @x;
    $fetch(@x, (@block * @length + @k) * @inner + @j)
    @sum = @combine(@sum, $lift(@x, @k));
  }
  @emit(@sum, @out, @parts, (@block * @pieces + @piece) * @inner + @j, @block * @inner + @j, @count);
}
]]

---@class offload.ReductionSource
---@field name string of the kernel
---@field parameters string
---@field fetch string a macro of (x, i), which sets `x` to element `i`
---@field element string the type of that
---@field wide? boolean whether ALIGNED and FETCH4 exist
---@field result string of `offload_sum` and `offload_count`, as a value of `out`
---@field out offload.Type

--- Source of both passes. It follows definitions of the macro, the type `offload_total` of at most
--- 16 bytes, `offload_start()`, `offload_lift(x, k)` and `offload_combine(a, b)`.
---@param device offload.Device
---@param group integer
---@param by_groups boolean
---@param source offload.ReductionSource
---@return string
local function write_passes(device, group, by_groups, source)
  local values = {
    L = group, halvings = "", stored = source.out.stored, T4 = source.element .. "4",
    store = types.store(source.out, "offload_out", "offload_at", source.result),
    fixed = programs.fixed_group(device, group),
  }
  ---@param template string
  ---@return string
  local function fill(template) return programs.fill(template:gsub("@", "offload_"), values) end
  values.half = group // 2
  while values.half > 0 do values.halvings, values.half = values.halvings .. fill(HALVING), values.half // 2 end
  local pass = by_groups and BY_GROUPS or BY_ITEMS
  values.name, values.parameters, values.T = source.name, source.parameters, source.element
  values.fetch, values.lift, values.wide = source.fetch, "offload_lift", source.wide and fill(WIDE) or ""
  local first = fill(COMMON .. pass)
  values.name, values.parameters, values.T = source.name .. "_parts", "global const void *offload_from", "offload_total"
  values.fetch, values.lift, values.wide = "offload_PART", "offload_KEEP", ""
  return first .. fill(pass)
end

--- Short rows, and rows of several elements, are better taken a work-item each.
---@param outer integer
---@param length integer
---@param inner integer
---@return boolean
function reducer.by_groups(outer, length, inner) return inner == 1 and (outer == 1 or length > 128) end

---@param device offload.Device
---@param by_groups boolean
---@param results integer
---@param length integer
---@return integer
local function count_parts(device, by_groups, results, length)
  local tuning = programs.tuning[device]
  if by_groups then
    return math.max(1, math.min((tuning.gpu and 4096 or 256) // results, length // (tuning.gpu and 4096 or 16384)))
  end
  -- No run is longer than 4,096, which bounds the error of a sum.
  local busy = math.min((tuning.gpu and 65536 or 64) // results, length // 64)
  return math.max(1, busy, (length + 4095) // 4096)
end

---@class offload.ReductionKernels
---@field first offload.Kernel
---@field second offload.Kernel
---@field by_groups boolean
---@field group integer

--- Builds both passes, for groups as large as they allow.
---@param device offload.Device
---@param by_groups boolean
---@param source offload.ReductionSource
---@param build fun(text: string): offload.Program puts the definitions before the text, and builds it
---@return offload.ReductionKernels
function reducer.build(device, by_groups, source, build)
  local kernels = programs.fit_group(device, function(group)
    local program <close> = build(write_passes(device, group, by_groups, source))
    return { first = program:kernel(source.name), second = program:kernel(source.name .. "_parts") }
  end)
  kernels.by_groups = by_groups
  return kernels
end

--- Launches a reduction into `out`, a contiguous array or a param.
---@param kernels offload.ReductionKernels
---@param arguments any[] those of the source's parameters; it is appended to
---@param out any
---@param outer integer
---@param length integer
---@param inner integer
---@param changing? any a param that gives the length on each run
---@return any node in a capture
function reducer.run(kernels, arguments, out, outer, length, inner, changing)
  local device, by_groups, null = kernels.first.device, kernels.by_groups, core.api.null
  if outer * inner == 0 then return nil end
  local group, count = kernels.group, count_parts(device, by_groups, outer * inner, length)
  ---@param kernel offload.Kernel
  ---@param given any[]
  ---@param pieces integer
  ---@param ... any
  ---@return any
  local function launch(kernel, given, pieces, ...)
    table.move({ ... }, 1, 5, #given + 1, given)
    if by_groups then return kernel({ group * pieces, outer, group = { group, 1 } }, table.unpack(given)) end
    given[#given + 1] = pieces
    return kernel({ inner, outer, pieces }, table.unpack(given))
  end
  if count == 1 then return launch(kernels.first, arguments, 1, out, null, changing or length, inner, length) end
  local parts <close> = core.result(device, 2 * outer * count * inner, "u64")
  launch(kernels.first, arguments, count, null, parts, changing or length, inner, length)
  return launch(kernels.second, { parts }, 1, out, null, count, inner, length)
end

return reducer
