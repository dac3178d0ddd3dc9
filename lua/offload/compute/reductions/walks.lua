--- The source of the ways in which a kernel goes over a layout. plans.lua chooses between them.
---
--- In `along`, the work-items of a group share results: they read neighbouring elements, and combine their
--- totals at the end. In `across`, each work-item has results of its own. In `slabs`, which is for GPUs, it has too,
--- but the group first reads all their elements into local memory. A kernel takes one piece of `k`.
local programs = require "offload.compute.programs"

local fill = programs.fill

local walks = {}

--- The most elements that a kernel with no loop combines. The host runs such a one on the calling thread.
walks.SHORT = 64

--- The most results of a work-item in `across`, on a GPU and on a CPU.
walks.GPU_RESULTS, walks.CPU_RESULTS = 8, 256

--- The elements that each work-item reads in `slabs`.
walks.SLAB_SHARE = 16

-- `@` starts each name of ours, so that a user's parameters and macros may have any other. For the
-- same reason, the kernels reach the built-ins through functions.
local COMMON = [[
typedef $index @index;
static inline @index @local_id(void) { return get_local_id(0); }
static inline @index @group_id(int @axis) { return get_group_id(@axis); }
static inline @index @groups(int @axis) { return get_num_groups(@axis); }
static inline @index @least(@index @a, @index @b) { return @a < @b ? @a : @b; }
static inline void @barrier(void) { barrier(CLK_LOCAL_MEM_FENCE); }
// To save registers, NVIDIA's assembler would wait for each load before it starts the next. It moves none past a
// fence, even one that is never reached, as neither number is negative.
static inline void @fence(void) { mem_fence(CLK_LOCAL_MEM_FENCE); }
#define @LOADED(counter) if (((counter) ^ @folds) == -1) @fence();
#define @UNROLL(u, n) _Pragma("unroll") for (int u = 0; u < (n); u++)
]]

--- What every walk needs before it.
---@param index string the type of sizes and coordinates
---@return string
function walks.common(index) return fill(COMMON, { index = index }) end

walks.SIZES = "@index @length, @index @inner, @index @outer, @index @folds, @index @share"

-- A group is a box of 2^x_bits by 2^y_bits work-items, along `j` and `k`, and the rest along `o`.
local ALONG = [[
kernel $fixed void $name($parameters, int @x_bits, int @y_bits) {
  local @total @room[$L];
  $constants
  @index @lane = @local_id(), @ys = 1 << @y_bits, @y = @lane >> @x_bits & (@ys - 1);
  @index @j = (@group_id(0) << @x_bits) + (@lane & ((1 << @x_bits) - 1)), @piece = @group_id(1), @pieces = @groups(1);
  @index @o = @group_id(2) * ($L >> (@x_bits + @y_bits)) + (@lane >> (@x_bits + @y_bits));
  $alone
  $replan
  bool @live = @j < @inner && @o < @outer * @folds;
  @index @k = @piece * @share, @end = @live ? @least(@k + @share, @length) : 0;
  @total @sum;
  $T @origin = $zero;
  if (@k < @end) { $origin }
  $begin
$loops
  @room[@lane] = @sum;
$gather
  if (@y == 0 && @live) { $finish }
}
]]

-- A param may have made the length greater than the one that was planned for.
local REPLAN = "if (@share * @pieces < @length) @share = (@length / @pieces / 256 + 1) * 256;"

local BATCH = [[
  for (; @k + $n * @ys <= @end; @k += $n * @ys) {
    $T @some[$n];
    @UNROLL(@u, $n) $fetch(@some[@u], @j, @o, @k + (@u * @ys + @y))
    @UNROLL(@u, $n) { @index @at = @k + (@u * @ys + @y); $T @x = @some[@u]; $step }
  }
]]

-- On a CPU each comparison would wait for the one before, so a long row has four totals in each lane.
local CHAINS = [[
  if (@k + 16 * @ys <= @end) {
    @total @chains[4];
    @UNROLL(@u, 4) @chains[@u] = @sum;
    for (; @k + 4 * @ys <= @end; @k += 4 * @ys) @UNROLL(@u, 4) {
      @index @at = @k + (@u * @ys + @y);
      @total @sum = @chains[@u];
      $T @x;
      $fetch(@x, @j, @o, @at) $step
      @chains[@u] = @sum;
    }
    @sum = @combine(@combine(@chains[0], @chains[1]), @combine(@chains[2], @chains[3]));
  }
]]

local REST = "  { @index @at = @k + @y; $T @x; if (@at < @end) { $fetch(@x, @j, @o, @at) $step } @k += @ys; }\n"

-- A GPU needs many loads on their way at once. Those past the end repeat the last, so that none is in a branch.
local PADDED_BATCH = [[
  for (@k += @y; @k < @end; @k += $n * @ys) {
    $T @some[$n];
    @UNROLL(@u, $n) $fetch(@some[@u], @j, @o, @least(@k + @u * @ys, @end - 1))
    @LOADED(@k)
    @UNROLL(@u, $n) { @index @at = @k + @u * @ys; $T @x = @some[@u]; if (@at < @end) { $step } }
  }
]]

-- Vector loads take a row from its first aligned element on. The few around those go to six of its work-items.
local WIDE_BATCH = [[
  if (ALIGNED && @k < @end) {
    @index @head = @least(-(@o * @length + @k) & 3, @end - @k), @quads = (@end - @k - @head) >> 2;
    @index @first = (@o * @length + @k + @head) >> 2, @edge = @k + @y + (@y < @head ? 0 : 4 * @quads);
    for (@index @q = @y; @q < @quads; @q += 4 * @ys) {
      $T4 @four[4];
      @UNROLL(@u, 4) FETCH4(@four[@u], @first + @least(@q + @u * @ys, @quads - 1))
      @LOADED(@q)
      @UNROLL(@u, 4) if (@q + @u * @ys < @quads) {
        $T @each[] = { @four[@u].s0, @four[@u].s1, @four[@u].s2, @four[@u].s3 };
        @UNROLL(@v, 4) { @index @at = @k + @head + 4 * (@q + @u * @ys) + @v; $T @x = @each[@v]; $step }
      }
    }
    if (@edge < @end) {
      @total @others = @sum;
      @index @at = @edge;
      $T @x;
      $fetch(@x, @j, @o, @at) $begin $step
      @sum = @combine(@others, @sum);
    }
  } else
]]

local HALVE = [[
  @UNROLL(@u, $bits) if (@u < @y_bits) {
    @index @half = @ys >> (@u + 1);
    @barrier();
    if (@y < @half) @room[@lane] = @sum = @combine(@sum, @room[@lane + (@half << @x_bits)]);
  }
]]

-- A CPU's group is one vector. PoCL 3.1 miscompiles some barriers in loops.
local FOLD = [[
  @barrier();
  if (@lane == 0) {
    @total @tree[2 * $L];
    @UNROLL(@u, 2 * $L - 1) @tree[@u] = @u < $L ? @room[@u] : @combine(@tree[2 * (@u - $L)], @tree[2 * (@u - $L) + 1]);
    @sum = @tree[2 * $L - 2];
  }
]]

-- On a GPU a work-item's results are a group apart, and their loads are on their way at once. Work-items past
-- the end repeat the last result. The length is short, and saying so spares the loop its polls for a cancel.
local ACROSS_GPU = [[
kernel $fixed void $name($parameters) {
  @index @first = @group_id(0) * $n * $L + @local_id(), @piece = 0, @pieces = 1, @blocks = @outer * @folds;
  @index @js[$n], @os[$n];
  @total @sums[$n];
  $T @origins[$n], @some[$n];
  @UNROLL(@q, $n) @js[@q] = @least(@first + @q * $L, @blocks * @inner - 1), @os[@q] = 0;
  if ($rows) {
    @UNROLL(@q, $n) @os[@q] = @js[@q], @js[@q] = 0;
  } else if (@blocks > 1) {
    @UNROLL(@q, $n) @os[@q] = @js[@q] / @inner, @js[@q] -= @os[@q] * @inner;
  }
#define @EACH(code) @UNROLL(@q, $n) { \
    bool @live = @first + @q * $L < @blocks * @inner; \
    @index @j = @js[@q], @o = @os[@q]; \
    code \
  }
  @EACH(@total @sum; $begin @sums[@q] = @sum; @origins[@q] = $zero;)
  _Pragma("nounroll") for (@index @at = 0; @at < (@length & 31); @at++) {
    @EACH($fetch(@some[@q], @j, @o, @at))
    @LOADED(@at)
    @EACH(if (@at == 0) @origins[@q] = @some[@q];)
    @EACH($T @x = @some[@q]; $T @origin = @origins[@q]; @total @sum = @sums[@q]; $step @sums[@q] = @sum;)
  }
  @EACH(@total @sum = @sums[@q]; $finish)
#undef @EACH
}
]]

-- On a CPU a work-item has many, and adds a few elements to each on every visit. So a group reads a few rows at a time.
-- Unless their order matters, those are far apart, which makes each a plain stream for the prefetcher.
local ACROSS_CPU = [[
kernel $fixed void $name($parameters, long @each, long @visits) {
#define @VISIT for (long @at = @k; @at < @stop; @at += @gap) { $T @x; $fetch(@x, @j, @o, @at) $step }
  long @piece = @group_id(1), @pieces = @groups(1), @begin = @piece * @share, @end = @least(@begin + @share, @length);
  long @gap = $ordered ? 1 : @visits, @strip = (@share + @visits - 1) / @visits;
  @total @sums[$n];
  for (long @visit = 0; @visit < @visits; @visit++) {
    long @k = @begin + ($ordered ? @visit * @strip : @visit), @stop = $ordered ? @least(@k + @strip, @end) : @end;
    for (long @q = 0; @q < @each; @q++) {
      long @corner = (@group_id(0) * @each + @q) * $L, @n = @corner + ($rows ? 0 : @local_id());
      long @j = $rows ? 0 : @n, @o = $rows ? @n : @group_id(2), @width = $rows ? @outer * @folds : @inner;
      @total @sum = @start();
      $T @origin = $zero;
      if (@n < @width && @k < @stop) { $origin }
      if (@visit > 0) @sum = @sums[@q % $n]; else if (@n < @width) { $begin }
      // Masked loads are much slower on some processors, so a whole vector has a loop of its own.
      // Its usual visit, of eight elements, needs none.
      if ($L > 1 && @corner + $L <= @width && @k + 7 * @gap < @stop && @k + 8 * @gap >= @stop) {
        @UNROLL(@u, 8) { long @at = @k + @u * @gap; $T @x; $fetch(@x, @j, @o, @at) $step }
      } else if (@corner + $L <= @width) { @VISIT } else if ($L > 1 && @n < @width) { @VISIT }
      if (@visit + 1 < @visits) @sums[@q % $n] = @sum; else if (@n < @width) { $finish }
    }
  }
#undef @VISIT
}
]]

-- A group takes `slabs` blocks, whose elements follow each other. A gap after every 32 spreads them over the banks.
local SLABS = [[
kernel $fixed void $name($parameters, int @slabs) {
#define @ROOM(e) @room[(e) + ((e) >> 5)]
  local $T @room[$n * $L / 32 * 33 + 1];
  $constants
  int @lane = @local_id(), @size = @length * @inner, @piece = 0, @pieces = 1;
  @index @first = @group_id(0) * @slabs;
  int @results = @least(@slabs, @outer - @first) * @inner;
  $T @some[$n];
  @UNROLL(@u, $n) { @index @i = @first * @size + @least(@u * $L + @lane, @results * @length - 1); FETCH(@some[@u], @i) }
  @UNROLL(@u, $n) @ROOM(@u * $L + @lane) = @some[@u];
  @barrier();
  _Pragma("nounroll") for (int @n = @lane; @n < (@results & 4095); @n += $L) {
    int @slab = @n / (int)@inner, @j = @n - @slab * @inner, @e = @slab * @size + @j;
    @index @o = @first + @slab;
    $T @origin = @ROOM(@e);
    @total @sum;
    $begin
    for (int @at = 0; @at < (@length & 127); @at++, @e += @inner) { $T @x = @ROOM(@e); $step }
    $finish
  }
#undef @ROOM
}
]]

--- The pieces of a kernel's source. They see the total `@sum` of result (`@j`, `@o`), in `@piece` of `@pieces`.
---@class offload.WalkSource
---@field name string
---@field parameters string with walks.SIZES among them
---@field fetch string a macro of (x, j, o, k)
---@field T string the type of an element
---@field zero? string a value of it, if 0 is none
---@field origin? string sets `@origin`, an element for `step` to use
---@field begin string sets `@sum`
---@field step string takes in the element `@x`, which is at `@at`
---@field finish string
---@field rows boolean
---@field wide? boolean whether ALIGNED and FETCH4 exist
---@field ordered? boolean a total must be given its elements in order
---@field selects? boolean a total is one of the elements, so their grouping does not matter
---@field custom? boolean each element is fetched just once, and the length may differ from the plan's

---@param device offload.Device
---@param group integer
---@param walk offload.WalkSource
---@return table values what all the templates take
local function values_for(device, group, walk)
  return setmetatable({
    L = group, T4 = walk.T .. "4", origin = walk.origin or "", zero = walk.zero or "0", rows = tostring(walk.rows),
    fixed = programs.fixed_group(device, group),
  }, { __index = walk })
end

---@param device offload.Device
---@param group integer
---@param walk offload.WalkSource
---@param short? boolean it has no loop
---@return string
function walks.along(device, group, walk, short)
  local gpu, values = programs.tuning[device].gpu, values_for(device, group, walk)
  ---@param template string
  ---@param count? integer
  ---@return string
  local function loop(template, count)
    values.n = count
    return fill(template, values)
  end
  if short then
    values.loops = ("  @UNROLL(@u, %d)"):format(walks.SHORT // group) .. loop(REST)
  elseif not gpu or walk.custom then
    values.loops = (walk.selects and loop(CHAINS) or loop(BATCH, 4)) .. loop(BATCH, 1) .. loop(REST)
  else
    values.loops = walk.wide and group >= 8 and loop(WIDE_BATCH) .. loop(PADDED_BATCH, 4) or loop(PADDED_BATCH, 16)
  end
  values.bits = programs.bits_for(group)
  values.constants = (walk.rows and "@x_bits = 0;" or "") .. (gpu and "" or ("@y_bits = %d;"):format(values.bits))
  values.alone, values.replan = gpu and "" or "@j = 0, @o = @group_id(2), @y = @lane;", walk.custom and REPLAN or ""
  values.gather = fill(gpu and HALVE or FOLD, values)
  return fill(ALONG, values)
end

---@param device offload.Device
---@param group integer
---@param walk offload.WalkSource
---@return string
function walks.across(device, group, walk)
  local gpu = programs.tuning[device].gpu
  -- A CPU's vectors across rows would be gathers, which are slower than scalar code.
  local values = values_for(device, not gpu and walk.rows and 1 or group, walk)
  values.n = gpu and walks.GPU_RESULTS or walk.rows and 1 or walks.CPU_RESULTS
  values.ordered = tostring(walk.rows or walk.ordered or false)
  return fill(gpu and ACROSS_GPU or ACROSS_CPU, values)
end

--- It reads by the macro FETCH(x, i), so the elements' own order must be that of the layout.
---@param device offload.Device
---@param group integer
---@param walk offload.WalkSource
---@return string
function walks.slabs(device, group, walk)
  local values = values_for(device, group, walk)
  values.n, values.constants = walks.SLAB_SHARE, walk.rows and "@inner = 1;" or ""
  return fill(SLABS, values)
end

return walks
