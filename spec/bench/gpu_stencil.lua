-- Kernels that are bound by memory, as a share of the rate at which the GPU copies as many bytes.
local report = require "spec.bench.support.report"
local lua_kernels = require "spec.bench.support.lua_kernels"

report.section "Stencils and other light kernels on CUDA"
local dev = report.device("cuda", "a stencil step")
if not dev then return end

local STEPS = 20

local program = dev:program [=[
  kernel void heat(global const float *u, global float *v) {
    int x = get_global_id(0), y = get_global_id(1), m = get_global_size(0), i = y * m + x;
    v[i] = x && y && x < m - 1 && y < m - 1 ? .25f * (u[i - 1] + u[i + 1] + u[i - m] + u[i + m]) : u[i];
  }
  kernel void heat3(global const float *u, global float *v) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2), m = get_global_size(0);
    int i = (z * m + y) * m + x;
    if (min(x, min(y, z)) > 0 && max(x, max(y, z)) < m - 1)
      v[i] = .16f * (u[i - 1] + u[i + 1] + u[i - m] + u[i + m] + u[i - m * m] + u[i + m * m]);
  }
  kernel void scale(global const float *u, global float *v) { v[get_global_id(0)] = .5f * u[get_global_id(0)]; }
  kernel void invert(global const uchar *u, global uchar *v) { v[get_global_id(0)] = ~u[get_global_id(0)]; }
]=]
local lua_stencil = dev:kernel(lua_kernels.stencil)

-- Each step is a graph of its own, so that no two are fused.
local function time(step, u, v)
  local there <close> = dev:graph(function() step(u, v) end)
  local back <close> = dev:graph(function() step(v, u) end)
  return report.time(function()
    for _ = 1, STEPS // 2 do
      there:run()
      back:run()
    end
    dev:sync()
  end, { per = STEPS })
end

local function row(name, kernel, shape, dtype, at_least)
  local u <close> = dev:full(shape, 1, dtype)
  local v <close> = dev:full(shape, 1, dtype)
  report.row { name = name, ours = time(function(from, to) kernel(from.range, from, to) end, u, v),
    baseline = time(function(from, to) to:copy(from) end, u, v), against = "a copy", at_least = at_least }
end

row("a stencil step at 4096 x 4096", program.heat, { 4096, 4096 }, "f32", 0.85)
row("the same in Lua", lua_stencil, { 4096, 4096 }, "f32", 0.85)
for _, side in ipairs { 1200, 2048, 5001, 16384 } do
  row(("a stencil step at %d x %d"):format(side, side), program.heat, { side, side }, "f32")
end
row("a stencil step at 256 x 256 x 256", program.heat3, { 256, 256, 256 }, "f32")
row("scaling 2^24 floats", program.scale, { 1 << 24 }, "f32")
row("inverting 2^26 bytes", program.invert, { 1 << 26 }, "u8")
