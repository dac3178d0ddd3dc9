--- A complex product as a real one. The first factor and the result are seen as pairs of reals. Each element of the
--- second becomes the 2 by 2 block { { re, im }, { -im, re } }, so no more is multiplied than must be.
local core = require "offload.core"
local sums = require "offload.compute.products.sums"

local SOURCE = [[
kernel void matmul_blocks(global $T *to, global const $B *b, long down, long across, long step) {
  long column = get_global_id(0), row = get_global_id(1), matrix = get_global_id(2), n = get_global_size(0);
  $T value = LOAD_B(b, matrix * step + row * down + column * across);
  to += (matrix * get_global_size(1) + row) * 2 * n + column;
  to[0] = value;
  to[n] = ($T)(-value.y, value.x);
}
]]

---@param plan offload.ProductPlan whose factors have the result's type, and whose first is stored by rows
---@param choose fun(plan: offload.ProductPlan): offload.ProductLaunch
---@return offload.ProductLaunch
return function(plan, choose)
  local device, n, k, p, q, real = plan.device, plan.n, plan.k, plan.a, plan.b, assert(plan.type.part)
  local kernel = sums.build(device, SOURCE, sums.types_of(plan), {}).matmul_blocks
  local range = { n, k, q.step == 0 and 1 or plan.batch }
  local down, across = sums.strides(q)
  local launch = choose {
    device = device, type = real, m = plan.m, n = 2 * n, k = 2 * k, batch = plan.batch,
    a = { type = real, transposed = false, pitch = 2 * p.pitch, step = 2 * p.step },
    b = { type = real, transposed = false, pitch = 2 * n, step = q.step == 0 and 0 or 4 * n * k },
  }
  return function(c, a, b)
    local blocks <close> = core.result(device, 2 * n * k * range[3], plan.type.name)
    kernel(range, blocks, b, down, across, q.step)
    local parts <close> = blocks:view(real.name)
    return (launch(c:view(real.name), a:view(real.name), parts))
  end
end
