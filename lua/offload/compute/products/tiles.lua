--- Products on a GPU. A group computes a square tile from slabs of the factors in local memory, and each of its
--- work-items keeps blocks of 4 by 4 results in registers. The next slabs are fetched while these are multiplied.
local core = require "offload.core"
local programs = require "offload.compute.programs"
local sums = require "offload.compute.products.sums"

local SOURCE = [[
#define SIDE $side
#define EACH $each
#define DEPTH $depth
#define TILE (SIDE * EACH)
#define GROUP (SIDE * SIDE)
#define LOADS (TILE * DEPTH / GROUP)
#define ROW (TILE / 4 + 1)
#define UNROLL _Pragma("unroll")
// Where a work-item's jth load lies in a slab. Neighbours load along k if the factor is stored that way.
#define ACROSS(along_k, j) ((along_k) ? (id + j * GROUP) / DEPTH : (id + j * GROUP) % TILE)
#define DOWN(along_k, j) ((along_k) ? (id + j * GROUP) % DEPTH : (id + j * GROUP) / TILE)
#define PLACE(along_k, j, pitch) ((along_k) ? ACROSS(1, j) * pitch + DOWN(1, j) : DOWN(0, j) * pitch + ACROSS(0, j))
#define FETCH(values, LOAD, p, along_k, pitch, width) \
  if (width == TILE && left >= DEPTH) { \
    UNROLL for (uint j = 0; j < LOADS; j++) values[j] = LOAD(p, PLACE(along_k, j, pitch)); \
  } else { \
    UNROLL for (uint j = 0; j < LOADS; j++) \
      values[j] = ACROSS(along_k, j) < width && DOWN(along_k, j) < left ? LOAD(p, PLACE(along_k, j, pitch)) : 0; \
  } \
  p += (along_k) ? DEPTH : DEPTH * pitch;
#define KEEP(values, slab, along_k) \
  UNROLL for (uint j = 0; j < LOADS; j++) \
    ((local $T *)slab)[DOWN(along_k, j) * ROW * 4 + ACROSS(along_k, j)] = values[j];
#define TAKE(values, slab, at) \
  UNROLL for (int j = 0; j < EACH / 4; j++) { \
    $T4 four = slab[i * ROW + j * SIDE + at]; \
    values[4 * j] = four.x, values[4 * j + 1] = four.y, values[4 * j + 2] = four.z, values[4 * j + 3] = four.w; \
  }

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void matmul(global $C *c, global const $A *a, global const $B *b, long m, long n, long k,
            long a_pitch, long a_step, long b_pitch, long b_step) {
  local $T4 a_slabs[2][DEPTH * ROW], b_slabs[2][DEPTH * ROW];
  uint id = get_local_id(0), x = id / 2 % SIDE, y = id / (2 * SIDE) * 2 + id % 2;
  long column = get_group_id(0) * TILE, row = get_group_id(1) * TILE, matrix = get_group_id(2);
  uint height = min(m - row, (long)TILE), width = min(n - column, (long)TILE);
  a += matrix * a_step + row * ($a_along_k ? a_pitch : 1);
  b += matrix * b_step + column * ($b_along_k ? b_pitch : 1);
  $T sum[EACH][EACH], from_a[LOADS], from_b[LOADS];
  UNROLL for (int p = 0; p < EACH; p++) UNROLL for (int q = 0; q < EACH; q++) sum[p][q] = 0;
  long left = k;
  FETCH(from_a, LOAD_A, a, $a_along_k, a_pitch, height)
  FETCH(from_b, LOAD_B, b, $b_along_k, b_pitch, width)
  for (int turn = 0; left > 0; turn ^= 1) {
    KEEP(from_a, a_slabs[turn], $a_along_k)
    KEEP(from_b, b_slabs[turn], $b_along_k)
    barrier(CLK_LOCAL_MEM_FENCE);
    left -= DEPTH;
    FETCH(from_a, LOAD_A, a, $a_along_k, a_pitch, height)
    FETCH(from_b, LOAD_B, b, $b_along_k, b_pitch, width)
    UNROLL for (int i = 0; i < DEPTH; i++) {
      $T down[EACH], across[EACH];
      TAKE(down, a_slabs[turn], y)
      TAKE(across, b_slabs[turn], x)
      UNROLL for (int p = 0; p < EACH; p++) UNROLL for (int q = 0; q < EACH; q++) sum[p][q] += down[p] * across[q];
    }
  }
  c += (matrix * m + row) * n + column;
  UNROLL for (int p = 0; p < EACH; p++) UNROLL for (int q = 0; q < EACH; q++) {
    uint i = (p / 4 * SIDE + y) * 4 + p % 4, j = (q / 4 * SIDE + x) * 4 + q % 4;
    if (i < height && j < width) STORE(c, i * n + j, sum[p][q]);
  }
}
]]

---@param plan offload.ProductPlan
---@return offload.ProductLaunch
return function(plan)
  local device, m, n, k, p, q, of = plan.device, plan.m, plan.n, plan.k, plan.a, plan.b, sums.type(plan.type)
  -- The deeper slabs take 33 KiB of local memory, and OpenCL promises only 32.
  local slab_bytes, side, each = device:info().local_memory > 40 << 10 and 64 or 32, 0, 0
  local function build(results)
    return sums.build(device, SOURCE, sums.types_of(plan), {
      side = side, each = results, depth = slab_bytes // of.size, T4 = of.value .. 4,
      a_along_k = p.transposed and 0 or 1, b_along_k = q.transposed and 1 or 0,
    }).matmul
  end
  local kernel = programs.fit_group(device, function(group)
    side = 1 << programs.bits_for(group) // 2
    -- Large tiles need half the loads, but there must be enough of them to fill the device.
    local large = programs.cover(m, 8 * side) * programs.cover(n, 8 * side) * plan.batch
    each = of.size == 4 and math.min(m, n) > 4 * side and large >= programs.tuning[device].units and 8 or 4
    if core.is_packing() and of.size == 4 then build(each == 4 and 8 or 4) end -- for other sizes
    return { build(each) }
  end, math.max(programs.tuning[device].group, 4))[1]
  local tile, group = side * each, side * side
  local range = { programs.cover(n, tile) * group, programs.cover(m, tile), plan.batch, group = { group, 1, 1 } }
  return function(c, a, b) return kernel(range, c, a, b, m, n, k, p.pitch, p.step, q.pitch, q.step) end
end
