--- The two ways in which a kernel goes over a layout, and the choice between them.
---
--- In `along`, the work-items of a group share a result: they read neighbouring elements, and combine their
--- totals at the end. In `across`, each work-item has results of its own. Either takes one piece of `k`.
--- A plan depends only on the sizes and the kind of device, so a float result has the same bits on every run.
local programs = require "offload.compute.programs"

local max, min, bits_for = math.max, math.min, programs.bits_for

local walks = {}

-- `@` starts each name of ours, so that a user's parameters and macros may have any other. For the
-- same reason, the kernels reach the built-ins through functions.
walks.COMMON = [[
static inline long @local_id(void) { return get_local_id(0); }
static inline long @group_id(int @axis) { return get_group_id(@axis); }
static inline long @groups(int @axis) { return get_num_groups(@axis); }
static inline long @least(long @a, long @b) { return @a < @b ? @a : @b; }
static inline void @barrier(void) { barrier(CLK_LOCAL_MEM_FENCE); }
]]

walks.SIZES = "long @length, long @inner, long @outer, long @folds, long @share"

-- The hooks see the total `@sum` of result (`@j`, `@o`), and `$step` the element `@x` at `@at`.
-- A group is a box of 2^x_bits by 2^y_bits work-items, along `j` and `k`, and the rest along `o`.
local ALONG = [[
kernel $fixed void $name($parameters, int @x_bits, int @y_bits) {
  local @total @room[$L];
  $constants
  $lane @lane = @local_id(), @ys = 1 << @y_bits, @y = @lane >> @x_bits & (@ys - 1);
  long @j = (@group_id(0) << @x_bits) + (@lane & ((1 << @x_bits) - 1)), @piece = @group_id(1);
  long @o = @group_id(2) * ($L >> (@x_bits + @y_bits)) + (@lane >> (@x_bits + @y_bits));
  $alone
  // A param may have made the length greater than the one that was planned for.
  if (@share * @groups(1) < @length) @share = (@length / @groups(1) / $L + 1) * $L;
  bool @live = @j < @inner && @o < @outer * @folds;
  long @k = @piece * @share, @end = @live ? @least(@k + @share, @length) : 0;
  @total @sum;
  $T @origin = $zero;
  if (@k < @end) { $origin }
  $begin
$batches
  $rest {
    long @at = @k + @y;
    $T @x;
    if (@at < @end) { $fetch(@x, @j, @o, @at) $step }
    @k += @ys;
  }
  @room[@lane] = @sum;
$gather
  if (@y == 0 && @live) { $finish }
}
]]

-- Several elements of each work-item are on their way at once.
local BATCH = [[
  $repeat (@k + $n * @ys <= @end) {
    $T @some[$n];
#pragma unroll
    for (int @u = 0; @u < $n; @u++) $fetch(@some[@u], @j, @o, @k + (@u * @ys + @y))
#pragma unroll
    for (int @u = 0; @u < $n; @u++) {
      long @at = @k + (@u * @ys + @y);
      $T @x = @some[@u];
      $step
    }
    @k += $n * @ys;
  }
]]

local WIDE_BATCH = [[
  while (ALIGNED && (@o * @length + @k) % 4 == 0 && @k + 4 * $n * @ys <= @end) {
    $T4 @four[$n];
#pragma unroll
    for (int @u = 0; @u < $n; @u++) FETCH4(@four[@u], (@o * @length + @k) / 4 + (@u * @ys + @y))
#pragma unroll
    for (int @u = 0; @u < 4 * $n; @u++) {
      long @at = @k + (4 * (@u / 4 * @ys + @y) + @u % 4);
      $T @x = @u % 4 < 2 ? (@u % 2 ? @four[@u / 4].s1 : @four[@u / 4].s0) : (@u % 2 ? @four[@u / 4].s3 : @four[@u / 4].s2);
      $step
    }
    @k += 4 * $n * @ys;
  }
]]

local HALVE = [[
  for (int @half = @ys / 2; @half > 0; @half /= 2) {
    @barrier();
    if (@y < @half) @room[@lane] = @sum = @combine(@sum, @room[@lane + (@half << @x_bits)]);
  }
]]

-- A CPU's group is one vector. PoCL 3.1 miscompiles some barriers in loops.
local FOLD = [[
  @barrier();
  if (@lane == 0) {
#pragma unroll
    for (int @u = 1; @u < $L; @u++) @sum = @combine(@sum, @room[@u]);
  }
]]

-- A work-item's results are a group apart. On a GPU they are few, and their loads are on their way at once.
-- On a CPU they are many, so that a group reads long runs of each row.
local ACROSS = [[
kernel $fixed void $name($parameters, int @each) {
  long @first = @group_id(0) * $each * $lanes + @local_id(), @piece = @group_id(1), @width = $width;
  long @start = @piece * @share, @end = @least(@start + @share, @length);
  @total @sums[$most];
  $T @origins[$most];
#define @EACH(...) $unroll for (int @q = 0; @q < $each; @q++) { \
    long @n = @first + @q * $lanes; \
    bool @live = @n < @width; \
    $locate \
    if ($guard) { __VA_ARGS__ } \
  }
  @EACH(@total @sum; $T @origin = $zero; if (@start < @end) { $origin } $begin @sums[@q] = @sum; $keep)
  for (long @at = @start; @at < @end; @at++) {
    $steps
  }
  @EACH(@total @sum = @sums[@q]; if (@live) { $finish })
#undef @EACH
}
]]

local STEP = "@total @sum = @sums[@q]; $recall $step @sums[@q] = @sum;"

---@class offload.WalkSource the pieces of a kernel's source
---@field name string
---@field parameters string with walks.SIZES among them
---@field fetch string a macro of (x, j, o, k)
---@field T string the type of an element
---@field zero? string a value of it, if 0 is none
---@field origin? string sets `@origin`, an element for `step` to use
---@field begin string sets `@sum`
---@field step string
---@field finish string
---@field rows boolean
---@field wide? boolean
---@field mixed? boolean a total has fields of different sizes

---@param template string
---@param values table
---@return string
local function fill(template, values) return programs.fill(template, values) end

---@param device offload.Device
---@param group integer
---@param walk offload.WalkSource
---@return table values what both templates take
local function values_for(device, group, walk)
  local fixed = not programs.tuning[device].gpu and ("__attribute__((reqd_work_group_size(%d, 1, 1)))"):format(group)
  return setmetatable({
    L = group, T4 = walk.T .. "4", origin = walk.origin or "", zero = walk.zero or "0",
    fixed = device.backend == "host" and fixed or "",
  }, { __index = walk })
end

--- The most elements that a kernel with no loop combines. The host runs such a one on the calling thread.
walks.SHORT = 64

---@param device offload.Device
---@param group integer
---@param walk offload.WalkSource
---@param short? boolean
---@return string
function walks.along(device, group, walk, short)
  local gpu, values = programs.tuning[device].gpu, values_for(device, group, walk)
  local batches = not gpu and (short and {} or { 4 }) or walk.wide and { -4, -1, 4 } or { 8, 2 }
  values.batches, values["repeat"] = "", "while"
  for _, count in ipairs(batches) do
    values.n = math.abs(count)
    values.batches = values.batches .. fill(count < 0 and WIDE_BATCH or BATCH, values)
  end
  values.rest = short and ('_Pragma("unroll") for (int @u = 0; @u < %d; @u++)'):format(walks.SHORT // group)
    or "while (@k < @end)"
  values.constants = (walk.rows and "@x_bits = 0;" or "") .. (gpu and "" or ("@y_bits = %d;"):format(bits_for(group)))
  values.alone = gpu and "" or "@j = 0, @o = @group_id(2), @y = @lane;"
  values.lane, values.gather = gpu and "int" or "long", fill(gpu and HALVE or FOLD, values)
  return fill(ALONG, values)
end

--- The work-items in a group of `across`, and the most results that one of them has.
---@param device offload.Device
---@param group integer
---@param walk { rows: boolean, mixed: boolean? }
---@return integer lanes
---@return integer most
function walks.across_size(device, group, walk)
  if programs.tuning[device].gpu then return group, 4 end
  return group, (walk.rows or walk.mixed) and 1 or 64
end

---@param device offload.Device
---@param group integer
---@param walk offload.WalkSource
---@return string
function walks.across(device, group, walk)
  local gpu, values = programs.tuning[device].gpu, values_for(device, group, walk)
  values.lanes, values.most = walks.across_size(device, group, walk)
  values.each = (gpu or values.most == 1) and values.most or "@each"
  values.unroll = values.each == "@each" and "" or '_Pragma("unroll")'
  values.keep, values.recall = walk.origin and "@origins[@q] = @origin;" or "", walk.origin and "$T @origin = @origins[@q];" or ""
  values.recall = fill(values.recall, values)
  if gpu then
    -- Work-items past the end repeat the last result, so that no load is in a branch.
    values.width, values.guard = "@outer * @folds * @inner", "true"
    values.locate = "@n = @least(@n, @width - 1); " .. (walk.rows and "long @j = 0, @o = @n;"
      or "long @o = @n < @inner ? 0 : @n / @inner, @j = @n - @o * @inner;")
    values.steps = fill("$T @some[$most]; @EACH($fetch(@some[@q], @j, @o, @at)) @EACH($T @x = @some[@q]; " .. STEP .. ")", values)
  else
    values.width, values.guard = walk.rows and "@outer * @folds" or "@inner", "@live"
    values.locate = walk.rows and "long @j = 0, @o = @n;" or "long @j = @n, @o = @group_id(2);"
    values.steps = fill("@EACH($T @x; $fetch(@x, @j, @o, @at) " .. STEP .. ")", values)
  end
  return fill(ACROSS, values)
end

---@class offload.Plan
---@field walk "along"|"across"
---@field range table
---@field pieces integer
---@field share integer the elements of a piece
---@field [integer] integer the kernel's last arguments

-- No total takes more elements one by one, which bounds the error of a sum.
local LONGEST_RUN = 4096

---@param a integer
---@param b integer
---@return integer
local function cover(a, b) return (a + b - 1) // b end

--- Cuts the length into about `wanted` pieces, of whole steps.
---@param plan table
---@param length integer
---@param wanted integer
---@param step integer
---@return offload.Plan
local function cut(plan, length, wanted, step)
  plan.share = plan.share or max(1, cover(cover(length, max(1, wanted)), step)) * step
  plan.pieces = max(1, cover(length, plan.share))
  plan.range[2] = plan.pieces
  return plan
end

---@param device offload.Device
---@param group integer
---@param seen offload.ReductionLayout
---@param mixed? boolean
---@param share? integer
---@return offload.Plan
function walks.plan_across(device, group, seen, mixed, share)
  local gpu, blocks, length = programs.tuning[device].gpu, seen.outer * seen.folds, seen.length
  local lanes, most = walks.across_size(device, group, { rows = seen.rows, mixed = mixed })
  local flat = gpu or seen.rows
  local width = flat and blocks * seen.inner or seen.inner
  local each = gpu and most or min(most, cover(width, lanes))
  local groups, depth = cover(width, lanes * each), flat and 1 or blocks
  local range = { groups * lanes, 1, depth, group = { lanes, 1, 1 } }
  local busy = min(64 // (groups * depth), length * min(width, lanes * each) // 16384, length // 64)
  return cut({ walk = "across", range = range, share = share, each }, length, max(busy, cover(length, LONGEST_RUN)), 1)
end

---@param group integer
---@param seen offload.ReductionLayout
---@param share? integer
---@return offload.Plan
local function plan_along_gpu(group, seen, share)
  local all, blocks, length = bits_for(group), seen.outer * seen.folds, seen.length
  local wanted = bits_for(seen.inner)
  -- A work-item should have 16 elements, unless that leaves the device idle, or a row's readers far apart.
  local each = blocks * seen.inner * length < 1 << 20 and 2 or 4
  local y_bits = max(0, bits_for((share or length) + 1) - 1 - each)
  if seen.inner < 8 and not (seen.rows and length % 4 == 0) then y_bits = max(y_bits, min(3, bits_for(length) - 2)) end
  y_bits = min(y_bits, all - min(wanted, 6, all))
  local x_bits = min(wanted, all - y_bits)
  local columns, depth = cover(seen.inner, 1 << x_bits), cover(blocks, group >> x_bits + y_bits)
  local range = { columns * group, 1, depth, group = { group, 1, 1 } }
  local busy = min(4096 // (columns * depth), length >> y_bits + (seen.rows and 4 or 5))
  return cut({ walk = "along", range = range, share = share, x_bits, y_bits }, length,
    max(busy, cover(length, LONGEST_RUN << y_bits)), 16 << y_bits)
end

---@param device offload.Device
---@param group integer
---@param seen offload.ReductionLayout
---@param mixed? boolean as in offload.WalkSource
---@param share? integer the elements of a piece, if the caller needs a certain number
---@return offload.Plan
function walks.plan(device, group, seen, mixed, share)
  local blocks, length = seen.outer * seen.folds, seen.length
  local alone = blocks * seen.inner == 1
  if programs.tuning[device].gpu then
    local short = length <= 16 and seen.inner >= 8 or length < 8 and not (seen.rows and length == 4)
    if alone or not short then return plan_along_gpu(group, seen, share) end
  elseif alone or seen.rows and length >= 32 then
    local range = { group, 1, blocks, group = { group, 1, 1 } }
    return cut({ walk = "along", range = range, share = share, 0, 0 }, length,
      max(min(256 // blocks, length // 16384), cover(length, LONGEST_RUN * group)), 4 * group)
  end
  return walks.plan_across(device, group, seen, mixed, share)
end

return walks
