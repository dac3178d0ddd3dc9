--- Products with one work-item for each result. That suits small matrices, and it is the kernel that a vendor's
--- library stands in for; see src/plugins/gemm.h.
local core = require "offload.core"
local programs = require "offload.compute.programs"
local sums = require "offload.compute.products.sums"

local direct = {}

local SOURCE = [[
$mark
kernel void matmul(global $C *c, global const $A *a, global const $B *b, long k,
                   long c_transposed, long c_pitch, long c_step, long a_transposed, long a_pitch, long a_step,
                   long b_transposed, long b_pitch, long b_step) {
  long column = get_global_id(0), row = get_global_id(1), matrix = get_global_id(2);
  long a_first = matrix * a_step + row * (a_transposed ? 1 : a_pitch), a_next = a_transposed ? a_pitch : 1;
  long b_first = matrix * b_step + column * (b_transposed ? b_pitch : 1), b_next = b_transposed ? 1 : b_pitch;
  $T sum = 0;
  for (long i = 0; i < k; i++) {
    $T x = LOAD_A(a, a_first + i * a_next), y = LOAD_B(b, b_first + i * b_next);
    sum += TIMES(x, y);
  }
  STORE(c, matrix * c_step + row * c_pitch + column, sum);
}
]]

-- A CPU takes a long batch a few matrices at a time, with code for their very sizes.
local BATCH = [[
kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void matmul(global $C *c, global const $A *a, global const $B *b, long batch, long a_step, long b_step) {
  long first = get_global_id(0) * $run, last = min(first + $run, batch);
  for (long matrix = first; matrix < last; matrix++)
    for (int row = 0; row < $m; row++) {
      $T sum[$n];
      _Pragma("unroll") for (int j = 0; j < $n; j++) sum[j] = 0;
      for (int i = 0; i < $k; i++) {
        $T x = LOAD_A(a, matrix * a_step + row * $a_down + i * $a_across);
        _Pragma("unroll") for (int j = 0; j < $n; j++) {
          $T y = LOAD_B(b, matrix * b_step + i * $b_down + j * $b_across);
          sum[j] += TIMES(x, y);
        }
      }
      _Pragma("unroll") for (int j = 0; j < $n; j++) STORE(c, (matrix * $m + row) * $n + j, sum[j]);
    }
}
]]

local LONG_BATCH, RUN, MOST_UNROLLED = 1024, 64, 16

--- Whether the matrices are too small for tiles to pay.
---@param plan offload.ProductPlan
---@return boolean
function direct.suits(plan) return plan.k <= 16 and plan.m * plan.n <= 256 end

---@param plan offload.ProductPlan
---@param mark string
---@return offload.ProductLaunch
local function prepare(plan, mark)
  local kernel = sums.build(plan.device, SOURCE, sums.types_of(plan), { mark = mark }).matmul
  local range, k, n, step, p, q = { plan.n, plan.m, plan.batch }, plan.k, plan.n, plan.m * plan.n, plan.a, plan.b
  return function(c, a, b)
    return kernel(range, c, a, b, k, 0, n, step,
      p.transposed and 1 or 0, p.pitch, p.step, q.transposed and 1 or 0, q.pitch, q.step)
  end
end

---@param plan offload.ProductPlan
---@return offload.ProductLaunch
function direct.own(plan)
  local batch, p, q = plan.batch, plan.a, plan.b
  local unrolls = batch >= LONG_BATCH and plan.n <= MOST_UNROLLED and not programs.tuning[plan.device].gpu
  if not unrolls or core.uses_packs() then return prepare(plan, "") end
  local settings = { m = plan.m, n = plan.n, k = plan.k, run = RUN }
  settings.a_down, settings.a_across = sums.strides(p)
  settings.b_down, settings.b_across = sums.strides(q)
  local kernel = sums.build(plan.device, BATCH, sums.types_of(plan), settings).matmul
  return function(c, a, b) return kernel(programs.cover(batch, RUN), c, a, b, batch, p.step, q.step) end
end

---@param plan offload.ProductPlan whose factors have the result's type
---@return offload.ProductLaunch
function direct.library(plan) return prepare(plan, "//! library gemm") end

return direct
