--- Products on a CPU. Both factors are first packed into narrow panels, in the order in which they will be read. Then
--- each work-item multiplies two panels, with its whole block of results in vector registers.
local core = require "offload.core"
local programs = require "offload.compute.programs"
local sums = require "offload.compute.products.sums"

local PACK = [[
kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void matmul_pack(global $T *to, global const $A *from, long count, long k, long across, long down, long step) {
  long first = get_global_id(0) * $width, last = min(k, (long)(get_global_id(1) + 1) * $run), matrix = get_global_id(2);
  to += (matrix * get_global_size(0) * $width + first) * k;
  from += matrix * step + first * across;
  for (long i = get_global_id(1) * $run; i < last; i++) {
    if (across == 1 && first + $width <= count)
      for (int j = 0; j < $width; j += $lanes) vstore$lanes(convert_$V($load_run), 0, to + i * $width + j);
    else if (first + $width <= count)
      for (int j = 0; j < $width; j++) to[i * $width + j] = LOAD_A(from, i * down + j * across);
    else
      for (int j = 0; j < $width; j++) to[i * $width + j] = first + j < count ? LOAD_A(from, i * down + j * across) : 0;
  }
}
]]

local MULTIPLY = [[
#define UNROLL _Pragma("unroll")
#define COLUMNS ($vectors * $lanes)
kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void matmul(global $C *c, global const $T *a, global const $V *b, long m, long n, long k, long a_step, long b_step) {
  long row = get_global_id(0) * $rows, column = get_global_id(1) * COLUMNS, matrix = get_global_id(2);
  a += matrix * a_step + row * k;
  b += (matrix * b_step + column * k) / $lanes;
  $V sum[$rows][$vectors];
  UNROLL for (int p = 0; p < $rows; p++) UNROLL for (int q = 0; q < $vectors; q++) sum[p][q] = 0;
  for (long i = 0; i < k; i++)
    UNROLL for (int p = 0; p < $rows; p++) UNROLL for (int q = 0; q < $vectors; q++)
      sum[p][q] += a[i * $rows + p] * b[i * $vectors + q];
  c += (matrix * m + row) * n + column;
  if (row + $rows <= m && column + COLUMNS <= n) {
    UNROLL for (int p = 0; p < $rows; p++) UNROLL for (int q = 0; q < $vectors; q++) $store_run;
    return;
  }
  $T block[$rows * COLUMNS];
  UNROLL for (int p = 0; p < $rows; p++) UNROLL for (int q = 0; q < $vectors; q++)
    vstore$lanes(sum[p][q], p * $vectors + q, block);
  for (long p = 0; p < min(m - row, (long)$rows); p++)
    for (long q = 0; q < min(n - column, (long)COLUMNS); q++) STORE(c, p * n + q, block[p * COLUMNS + q]);
}
]]

local ROWS, RUN = 6, 64

--- Source that stores one vector of sums.
---@param of offload.Type
---@param lanes integer
---@return string
local function store_run(of, lanes)
  if of.name == "f16" then return ("vstore_half%d(sum[p][q], q, c + p * n)"):format(lanes) end
  local value = of.kind == "b" and "min(sum[p][q], 1u)" or "sum[p][q]"
  return ("vstore%d(convert_%s%d(%s), q, c + p * n)"):format(lanes, of.stored, lanes, value)
end

--- Gives a function that packs a factor into a new array, and the step between that array's matrices.
---@param plan offload.ProductPlan
---@param factor offload.Factor
---@param count integer of its rows or columns that are not summed over
---@param width integer how many of those a panel has
---@param along_k boolean it is stored along the sums
---@return fun(from: any): offload.Array
---@return integer step
local function packer(plan, factor, count, width, along_k)
  local device, k, of = plan.device, plan.k, sums.type(plan.type)
  local lanes = math.min(width & -width, sums.vector_bytes[device] // of.size)
  local kernel = sums.build(device, PACK, { a = factor.type, b = factor.type, c = of }, {
    width = width, run = RUN, lanes = lanes, V = of.value .. lanes,
    load_run = sums.load_run(factor.type, lanes, "from + i * down + j"),
  }).matmul_pack
  local range = { programs.cover(count, width), programs.cover(k, RUN), factor.step == 0 and 1 or plan.batch }
  local size = range[1] * width * k
  return function(from)
    local packed = core.result(device, size * range[3], of.name)
    kernel(range, packed, from, count, k, along_k and factor.pitch or 1, along_k and 1 or factor.pitch, factor.step)
    return packed
  end, factor.step == 0 and 0 or size
end

---@param plan offload.ProductPlan
---@return offload.ProductLaunch
return function(plan)
  local device, m, n, k, of = plan.device, plan.m, plan.n, plan.k, sums.type(plan.type)
  -- AVX-512 has 32 registers, and other processors are taken to have 16 of half the size.
  local bytes = sums.vector_bytes[device]
  local lanes, vectors = bytes // of.size, bytes // 16
  local kernel = sums.build(device, MULTIPLY, { a = of, b = of, c = plan.type }, {
    rows = ROWS, vectors = vectors, lanes = lanes, V = of.value .. lanes,
    store_run = store_run(plan.type, lanes),
  }).matmul
  local pack_a, a_step = packer(plan, plan.a, m, ROWS, not plan.a.transposed)
  local pack_b, b_step = packer(plan, plan.b, n, lanes * vectors, plan.b.transposed)
  local range = { programs.cover(m, ROWS), programs.cover(n, lanes * vectors), plan.batch }
  return function(c, a, b)
    local rows <close> = pack_a(a)
    local columns <close> = pack_b(b)
    return (kernel(range, c, rows, columns, m, n, k, a_step, b_step))
  end
end
