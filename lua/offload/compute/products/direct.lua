--- Products with one work-item for each result. That suits small matrices, and it is the kernel that a vendor's
--- library stands in for; see src/plugins/gemm.h.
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
  for (long i = 0; i < k; i++) sum += LOAD_A(a, a_first + i * a_next) * LOAD_B(b, b_first + i * b_next);
  STORE(c, matrix * c_step + row * c_pitch + column, sum);
}
]]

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
    return kernel(range, c, a, b, k, 0, n, step, p.transposed and 1 or 0, p.pitch, p.step, q.transposed and 1 or 0, q.pitch, q.step)
  end
end

---@param plan offload.ProductPlan
---@return offload.ProductLaunch
function direct.own(plan) return prepare(plan, "") end

---@param plan offload.ProductPlan whose factors have the result's type
---@return offload.ProductLaunch
function direct.library(plan) return prepare(plan, "//! library gemm") end

return direct
