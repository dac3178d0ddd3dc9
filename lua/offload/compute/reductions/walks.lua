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
  $replan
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

-- A param may have made the length greater than the one that was planned for.
local REPLAN = "if (@share * @groups(1) < @length) @share = (@length / @groups(1) / 256 + 1) * 256;"

-- Several elements of each work-item are on their way at once.
local BATCH = [[
  while (@k + $n * @ys <= @end) {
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
    @total @tree[2 * $L];
#pragma unroll
    for (int @u = 0; @u < 2 * $L - 1; @u++) @tree[@u] = @u < $L ? @room[@u] : @combine(@tree[2 * (@u - $L)], @tree[2 * (@u - $L) + 1]);
    @sum = @tree[2 * $L - 2];
  }
]]

-- On a GPU a work-item has four results, a group apart, and their loads are on their way at once.
-- Work-items past the end repeat the last result, so that no load is in a branch.
local ACROSS_GPU = [[
kernel void $name($parameters) {
  long @first = @group_id(0) * 4 * $L + @local_id(), @piece = @group_id(1), @width = @outer * @folds * @inner;
  long @k = @piece * @share, @end = @least(@k + @share, @length);
  @total @sums[4];
  $T @origins[4], @some[4];
#define @EACH(code) _Pragma("unroll") for (int @q = 0; @q < 4; @q++) { \
    bool @live = @first + @q * $L < @width; \
    long @n = @least(@first + @q * $L, @width - 1), $locate; \
    code \
  }
  @EACH(@total @sum; $T @origin = $zero; if (@k < @end) { $origin } $begin @sums[@q] = @sum; @origins[@q] = @origin;)
  for (long @at = @k; @at < @end; @at++) {
    @EACH($fetch(@some[@q], @j, @o, @at))
    @EACH($T @x = @some[@q]; $T @origin = @origins[@q]; @total @sum = @sums[@q]; $step @sums[@q] = @sum;)
  }
  @EACH(@total @sum = @sums[@q]; if (@live) { $finish })
#undef @EACH
}
]]

-- On a CPU a work-item has many, and adds a few elements to each on every visit. So a group reads a few rows at a time.
-- Unless their order matters, those are far apart, which makes each a plain stream for the prefetcher.
local ACROSS_CPU = [[
kernel $fixed void $name($parameters, long @each, long @visits) {
#define @VISIT for (long @at = @k; @at < @stop; @at += @gap) { $T @x; $fetch(@x, @j, @o, @at) $step }
  long @piece = @group_id(1), @begin = @piece * @share, @end = @least(@begin + @share, @length);
  long @gap = $ordered ? 1 : @visits, @strip = (@share + @visits - 1) / @visits;
  @total @sums[$most];
  for (long @visit = 0; @visit < @visits; @visit++) {
    long @k = @begin + ($ordered ? @visit * @strip : @visit), @stop = $ordered ? @least(@k + @strip, @end) : @end;
    for (long @q = 0; @q < @each; @q++) {
      long @corner = (@group_id(0) * @each + @q) * $L, @n = @corner + $own, $locate;
      bool @live = @n < $width;
      @total @sum = @start();
      $T @origin = $zero;
      if (@live && @k < @stop) { $origin }
      if (@visit > 0) @sum = @sums[@q % $most]; else if (@live) { $begin }
      // Masked loads are much slower on some processors, so a whole vector has a loop of its own.
      if (@corner + $L <= $width) { @VISIT } else if ($L > 1 && @live) { @VISIT }
      if (@visit + 1 < @visits) @sums[@q % $most] = @sum; else if (@live) { $finish }
    }
  }
#undef @VISIT
}
]]

-- The most results of a CPU's work-item.
local MOST_RESULTS = 256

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
---@field ordered? boolean a total must be given its elements in order
---@field changes? boolean the length may differ from the plan's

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
  local batches = not gpu and (short and {} or { 4, 1 }) or walk.wide and { -4, -1, 4 } or { 8, 2 }
  values.batches = ""
  for _, count in ipairs(batches) do
    values.n = math.abs(count)
    values.batches = values.batches .. fill(count < 0 and WIDE_BATCH or BATCH, values)
  end
  values.rest = short and ('_Pragma("unroll") for (int @u = 0; @u < %d; @u++)'):format(walks.SHORT // group)
    or not gpu and "" or "while (@k < @end)"
  values.constants = (walk.rows and "@x_bits = 0;" or "") .. (gpu and "" or ("@y_bits = %d;"):format(bits_for(group)))
  values.replan = walk.changes and REPLAN or ""
  values.alone = gpu and "" or "@j = 0, @o = @group_id(2), @y = @lane;"
  values.lane, values.gather = gpu and "int" or "long", fill(gpu and HALVE or FOLD, values)
  return fill(ALONG, values)
end

---@param device offload.Device
---@param group integer
---@param walk offload.WalkSource
---@return string
function walks.across(device, group, walk)
  if programs.tuning[device].gpu then
    local values = values_for(device, group, walk)
    values.locate = walk.rows and "@j = 0, @o = @n" or "@o = @n < @inner ? 0 : @n / @inner, @j = @n - @o * @inner"
    return fill(ACROSS_GPU, values)
  end
  -- Vectors across rows would be gathers, which are slower than scalar code.
  local values = values_for(device, walk.rows and 1 or group, walk)
  values.own, values.most = walk.rows and 0 or "@local_id()", walk.rows and 1 or MOST_RESULTS
  values.ordered = tostring(walk.rows or walk.ordered or false)
  values.width = walk.rows and "@outer * @folds" or "@inner"
  values.locate = walk.rows and "@j = 0, @o = @n" or "@j = @n, @o = @group_id(2)"
  return fill(ACROSS_CPU, values)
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
---@param share? integer
---@return offload.Plan
function walks.plan_across(device, group, seen, share)
  local gpu, blocks, length = programs.tuning[device].gpu, seen.outer * seen.folds, seen.length
  local flat, lanes = gpu or seen.rows, not gpu and seen.rows and 1 or group
  local width, depth = flat and blocks * seen.inner or seen.inner, flat and 1 or blocks
  -- Where the length may not be cut, only narrower groups keep the processors busy.
  local most = seen.rows and max(1, 4096 // max(length, 1)) or share == length and 16 or MOST_RESULTS
  local each = gpu and 4 or cover(cover(width, lanes), cover(width, lanes * most))
  local groups = cover(width, lanes * each)
  local plan = { walk = "across", range = { groups * lanes, 1, depth, group = { lanes, 1, 1 } }, share = share }
  local busy = min(64 // (groups * depth), length * min(width, lanes * each) // 16384, length // 64)
  cut(plan, length, max(busy, cover(length, LONGEST_RUN)), 1)
  if not gpu then plan[1], plan[2] = each, (seen.rows or each == 1) and 1 or cover(plan.share, 8) end
  return plan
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
---@param share? integer the elements of a piece, if the caller needs a certain number
---@return offload.Plan
function walks.plan(device, group, seen, share)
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
  return walks.plan_across(device, group, seen, share)
end

return walks
