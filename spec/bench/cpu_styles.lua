-- Kernels in the style of GPU libraries on the host device, each against a plainer way to do the same.
local offload = require "offload"
local report = require "spec.bench.support.report"

local dev = offload.device "host"
local program = dev:program [=[
  #define SUM(name, index) \
    kernel void name(global const float *x, global float *out, int n, int step) { \
      float sum = 0; \
      for (int i = get_global_id(0); i < n; i += get_num_groups(0) * 64) sum += x[index]; \
      out[get_global_id(0)] = sum; \
    }
  SUM(plain, i)
  SUM(stepped, i * step)

  #define WHOLE(i) s[i] += p * q.s##i;
  #define ONE(i, j) s[i].s##j += p.s##j * q.s##i;
  #define PARTS(i) ONE(i, 0) ONE(i, 1) ONE(i, 2) ONE(i, 3) ONE(i, 4) ONE(i, 5) ONE(i, 6) ONE(i, 7)
  #define TILE(name, ROW) \
    kernel void name(global const float8 *a, global float8 *c, int n) { \
      int x = get_group_id(0) * 8 + get_local_id(0), y = get_group_id(1) * 8 + get_local_id(1), w = n / 8; \
      float8 s[8]; \
      _Pragma("unroll") for (int i = 0; i < 8; i++) s[i] = 0; \
      for (int k = 0; k < n; k++) { \
        float8 p = a[k * w + x], q = a[k * w + y]; \
        ROW(0) ROW(1) ROW(2) ROW(3) ROW(4) ROW(5) ROW(6) ROW(7) \
      } \
      _Pragma("unroll") for (int i = 0; i < 8; i++) c[(8 * y + i) * w + x] = s[i]; \
    }
  TILE(by_vectors, WHOLE)
  TILE(by_components, PARTS)

  #define MOVE(name, to, from) \
    kernel void name(global const float *x, global float *out, int n) { \
      int i = get_global_id(0), j = get_global_id(1); \
      out[to] = 2 * x[from]; \
    }
  MOVE(along_rows, j * n + i, j * n + i)
  MOVE(down_columns, i * n + j, i * n + j)
  MOVE(gathering, j * n + i, i * n + j)
  MOVE(scattering, i * n + j, j * n + i)

  #define PRODUCT(name, count, term) \
    kernel void name(global const half *w, global const float *x, global float *out, int n) { \
      w += get_group_id(0) * n; \
      float sum = 0; \
      for (int k = get_local_id(0); k < n / count; k += 32) { term; } \
      sum = work_group_reduce_add(sum); \
      if (get_local_id(0) == 0) out[get_group_id(0)] = sum; \
    }
  PRODUCT(single_halves, 1, sum += vload_half(k, w) * x[k])
  PRODUCT(eight_halves, 8, float8 t = vloada_half8(k, w) * vload8(k, x); sum += dot(t.lo + t.hi, (float4)1))
]=]

local N = 1 << 22
local x = (dev:arange(N, "i32") % 7):astype "f32":eval()
local halves, outputs = x:astype "f16":eval(), { dev:zeros(N), dev:zeros(N) }

---@param names string[] the kernel, and its plainer twin
---@param launch fun(kernel: offload.Kernel, out: offload.Array)
local function compare(title, names, at_most, launch)
  local works = {}
  for i, name in ipairs(names) do
    outputs[i]:fill(0)
    works[i] = function()
      launch(program[name], outputs[i])
      dev:sync()
    end
  end
  local times = report.time_in_turns(works, { rounds = 9 })
  assert(offload.math.abs(outputs[1] - outputs[2]):max() == 0, names[1] .. " differs from " .. names[2])
  report.row { name = title, ours = times[1], baseline = times[2], against = names[2], at_most = at_most }
end

report.section "GPU-style kernels on the host"
compare("a step of 1, given at the launch", { "stepped", "plain" }, 1.3, function(kernel, out)
  kernel({ 8192, group = 64 }, x, out, N, 1)
end)
compare("float8 by components", { "by_components", "by_vectors" }, 1.3, function(kernel, out)
  kernel({ 128, 128, group = { 8, 8 } }, x, out, 1024)
end)
compare("half8 loads", { "eight_halves", "single_halves" }, nil, function(kernel, out)
  kernel({ 4096 * 32, group = 32 }, halves, x, out, 1024)
end)
for _, side in ipairs { 2000, 2048 } do
  local function launch(kernel, out) kernel({ side, side }, x, out, side) end
  compare(("down columns of %d"):format(side), { "down_columns", "along_rows" }, nil, launch)
  compare(("rows to columns of %d"):format(side), { "scattering", "gathering" }, nil, launch)
end
