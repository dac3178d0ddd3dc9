--- Products of a matrix and a vector, which take as long as reading the matrix does. The matrix is read once, as it
--- is stored, and in its own type. In the kernels `a` is the matrix, and `b` the vector.
local core = require "offload.core"
local programs = require "offload.compute.programs"
local sums = require "offload.compute.products.sums"

-- A run is `$lanes` neighbouring elements. A GPU loads it at once only if it knows it to be aligned.
local RUNS = [[
#define UNROLL _Pragma("unroll")
static inline float$lanes widen(ushort$lanes bits) { return vload_half$lanes(0, (private half *)&bits); }
#define CONVERT convert_$V
#define RUN_A(p, aligned) CONVERT((aligned) ? $aligned_a : $loose_a)
#define RUN_B(p, aligned) CONVERT((aligned) ? $aligned_b : $loose_b)
#define IS_ALIGNED(p, pitch, size) (((ulong)(p) | (pitch) * size) % ($lanes * size) == 0)
#define PARAMETERS global $C *c, global const $A *a, global const $B *b, long count, long k, long pitch, long a_step, \
  long b_next, long b_step
// A GPU starts several loads before it uses any. Those past the end repeat the first, and are not added.
#if $gpu
#define EACH_TERM(first, end, stride, sum, term) \
  for (long from = first; from < end; from += $ahead * (stride)) UNROLL for (int u = 0; u < $ahead; u++) { \
    bool inside = from + u * (stride) < end; \
    long i = inside ? from + u * (stride) : from; \
    UNROLL for (int j = 0; j < $each; j++) { \
      $V more = sum + term; \
      sum = inside ? more : sum; \
    } \
  }
#else
#define EACH_TERM(first, end, stride, sum, term) \
  _Pragma("unroll 4") for (long i = first; i < end; i += stride) UNROLL for (int j = 0; j < $each; j++) sum += term;
#endif
#define ENTER_BATCH long matrix = get_global_id(1); a += matrix * a_step, b += matrix * b_step, c += matrix * count
]]

-- The stored rows run along the sums, and `$team` work-items share each.
local ROWS = RUNS .. [[
#define ADD_RUNS(aligned) \
  EACH_TERM(lane * $lanes, whole, $team * $lanes, runs, RUN_A(a + i, aligned) * RUN_B(b + i, aligned))
kernel __attribute__((reqd_work_group_size($group, 1, 1))) void matvec(PARAMETERS) {
  ENTER_BATCH;
  uint id = get_local_id(0), lane = id % $team;
  long row = get_global_id(0) / $team, whole = b_next == 1 ? k / $lanes * $lanes : 0;
  a += min(row, count - 1) * pitch;
  $V runs = 0;
  if ($gpu && IS_ALIGNED(a, 0, $a_size) && IS_ALIGNED(b, 0, $b_size)) { ADD_RUNS(1) } else { ADD_RUNS(0) }
  $T sum = $total;
  for (long i = whole + lane; i < k; i += $team) sum += LOAD_A(a, i) * LOAD_B(b, i * b_next);
#if $team > 1
  local $T shared[$group];
  shared[id] = sum;
  UNROLL for (uint left = $team; left > 1; left = max(left / 8, 1u)) {
    barrier(CLK_LOCAL_MEM_FENCE);
    uint next = max(left / 8, 1u);
    if (lane < next) {
      UNROLL for (uint j = next; j < left; j += next) sum += shared[id + j];
      shared[id] = sum;
    }
  }
#endif
  if (lane == 0 && row < count) STORE(c, row, sum);
}
]]

-- The stored rows run across the sums. A group takes a strip of the columns, and its `$team` teams share the rows.
local COLUMNS = RUNS .. [[
#define WIDTH ($group / $team * $each * $lanes)
#define ADD_RUNS(aligned) \
  EACH_TERM(team, k, $team, runs[j], RUN_A(a + i * pitch + j * $lanes, aligned) * LOAD_B(b, i * b_next))
kernel __attribute__((reqd_work_group_size($group, 1, 1))) void matvec(PARAMETERS) {
  ENTER_BATCH;
  uint id = get_local_id(0), team = id / ($group / $team), own = id % ($group / $team) * $each * $lanes;
  long first = get_group_id(0) * WIDTH;
  if (!$gpu) first = max(min(first, count - WIDTH), 0L); // the last strip overlaps the one before, and so is whole
  long mine = count - first - own;
  a += first + own;
  $V runs[$each];
  $T parts[$each * $lanes];
  UNROLL for (int j = 0; j < $each; j++) runs[j] = 0;
  if (mine >= $each * $lanes) {
    if ($gpu && IS_ALIGNED(a, pitch, $a_size)) { ADD_RUNS(1) } else { ADD_RUNS(0) }
  }
  UNROLL for (int j = 0; j < $each; j++) vstore$lanes(runs[j], j, parts);
#if $team > 1
  if (mine < $each * $lanes)
    for (long i = team; i < k; i += $team)
      UNROLL for (int j = 0; j < $each * $lanes; j++)
        parts[j] += j < mine ? LOAD_A(a, i * pitch + j) * LOAD_B(b, i * b_next) : 0;
  local $T shared[$team * WIDTH];
  UNROLL for (int j = 0; j < $each * $lanes; j++) shared[team * WIDTH + own + j] = parts[j];
  barrier(CLK_LOCAL_MEM_FENCE);
  $T sum = 0;
  UNROLL for (int j = 0; j < $each * $lanes; j++) sum += shared[j * $group + id];
  shared[id] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (id >= WIDTH || first + id >= count) return;
  UNROLL for (int j = WIDTH; j < $group; j += WIDTH) sum += shared[j + id];
  STORE(c, first + id, sum);
#else
  if (mine < $each * $lanes)
    for (long i = 0; i < k; i++)
      for (long j = 0; j < mine; j++) parts[j] += LOAD_A(a, i * pitch + j) * LOAD_B(b, i * b_next);
  for (long j = 0; j < min(mine, (long)$each * $lanes); j++) STORE(c, first + own + j, parts[j]);
#endif
}
]]

--- Source for a run at `p`, first if that is aligned and then if it may not be.
---@param of offload.Type
---@param lanes integer
---@return string aligned
---@return string loose
local function runs_of(of, lanes)
  local form = of.name == "f16" and "widen(%s)" or of.kind == "b" and "min(%s, (uchar)1)" or "%s"
  local whole = ("*(global const %s%d *)(p)"):format(of.name == "f16" and "ushort" or of.stored, lanes)
  return form:format(whole), sums.load_run(of, lanes, "p")
end

--- Source for the sum of a vector's lanes.
---@param vector string
---@param lanes integer
---@return string
local function total_of(vector, lanes)
  return lanes == 1 and vector or total_of(("(%s.lo + %s.hi)"):format(vector, vector), lanes // 2)
end

-- A GPU needs about this many work-items on each unit to keep its memory busy, each with this many loads under way.
local BUSY, AHEAD = 256, 4

local LEAST_TEAM, NARROWEST, WIDEST = 8, 4, 16

--- How many work-items of a GPU share each sum.
---@param device offload.Device
---@param most integer
---@param across integer the results, in runs if they are stored side by side
---@param along integer likewise the length of a sum
---@return integer team
local function team_for(device, most, across, along)
  local team = LEAST_TEAM
  while team < most and team < along and across * team < BUSY * programs.tuning[device].units do team = team * 2 end
  return math.min(team, most)
end

--- How many runs a CPU's strip of columns has. Wide ones read memory best, but each core needs one.
---@param plan offload.ProductPlan
---@param runs integer in a stored row
---@return integer
local function strip_for(plan, runs)
  local each, cores = NARROWEST, programs.tuning[plan.device].units
  while each < WIDEST and runs >= 4 * each and runs * plan.batch >= 2 * each * cores do each = 2 * each end
  return each
end

--- A pack must serve other sizes too, so it gets a kernel for each power of two that a setting may be.
---@param build fun(): offload.Kernel reads the settings
---@param settings table<string, string|integer>
---@param name string
---@param least integer
---@param most integer
local function build_range(build, settings, name, least, most)
  local own = settings[name]
  for bits = programs.bits_for(least), programs.bits_for(most) do
    settings[name] = 1 << bits
    build()
  end
  settings[name] = own
end

---@param plan offload.ProductPlan
---@return offload.ProductLaunch
return function(plan)
  local device, k, of, is_left = plan.device, plan.k, sums.type(plan.type), plan.n == 1
  local matrix, vector, count = is_left and plan.a or plan.b, is_left and plan.b or plan.a, plan.m * plan.n
  local by_rows, gpu = matrix.transposed ~= is_left, programs.tuning[device].gpu
  local next_element = vector.transposed ~= is_left and vector.pitch or 1
  local lanes = gpu and math.min(16 // matrix.type.size, 8) or sums.vector_bytes[device] // of.size
  local settings = {
    gpu = gpu and 1 or 0, lanes = lanes, V = of.value .. lanes, total = total_of("runs", lanes), ahead = AHEAD,
    each = (gpu or by_rows) and 1 or strip_for(plan, count // lanes),
    a_size = matrix.type.size, b_size = vector.type.size,
  }
  settings.aligned_a, settings.loose_a = runs_of(matrix.type, lanes)
  settings.aligned_b, settings.loose_b = runs_of(vector.type, lanes)
  local function build()
    local types = { a = matrix.type, b = vector.type, c = plan.type }
    return sums.build(device, by_rows and ROWS or COLUMNS, types, settings).matvec
  end
  local kernels = programs.fit_group(device, function(group)
    local most = by_rows and group or math.max(group // 2, 1)
    settings.group = group
    settings.team = not gpu and 1 or by_rows and team_for(device, most, plan.batch * count, k // lanes)
      or team_for(device, most, plan.batch * count // lanes, k)
    if core.is_packing() and gpu then build_range(build, settings, "team", LEAST_TEAM, most) end
    if core.is_packing() and not (gpu or by_rows) then build_range(build, settings, "each", NARROWEST, WIDEST) end
    return { build() }
  end, not gpu and 1 or nil)
  local kernel, group = kernels[1], kernels.group
  local per_group = group // settings.team * (by_rows and 1 or settings.each * lanes)
  local range = { programs.cover(count, per_group) * group, plan.batch, group = { group, 1 } }
  return function(c, a, b)
    if not is_left then a, b = b, a end
    return kernel(range, c, a, b, count, k, matrix.pitch, matrix.step, next_element, vector.step)
  end
end
