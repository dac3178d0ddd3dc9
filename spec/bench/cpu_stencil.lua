-- Graphs of stencil steps on the host device, against one OpenMP region with as many threads.
local cpu = require "spec.bench.support.cpu"
local report = require "spec.bench.support.report"

local dev = cpu.device
local program = dev:program [=[
  kernel void pattern(global float *x) { x[get_global_id(0)] = get_global_id(0) % 1000; }
  kernel void heat(global const float *u, global float *v) {
    int x = get_global_id(0), y = get_global_id(1), m = get_global_size(0), i = y * m + x;
    v[i] = x && y && x < m - 1 && y < m - 1 ? .25f * (u[i - 1] + u[i + 1] + u[i - m] + u[i + m]) : u[i];
  }
]=]

local KERNELS = {
  { "OpenCL C", program.heat },
  { "Lua", dev:kernel(function(i, j, u, v)
    if i > 1 and i < u.shape[1] and j > 1 and j < u.shape[2] then
      v[i][j] = 0.25 * (u[i][j - 1] + u[i][j + 1] + u[i - 1][j] + u[i + 1][j])
    end
  end) },
}

---@return number seconds of a step
---@return number centre the value there after all the timed runs
local function measure(kernel, side, steps)
  local u <close>, v = dev:empty { side, side }, dev:empty { side, side }
  program.pattern(u.size, u)
  program.pattern(v.size, v)
  local graph <close> = dev:graph(function()
    for _ = 1, steps // 2 do
      kernel(u.range, u, v)
      kernel(u.range, v, u)
    end
  end)
  local seconds = report.time(function()
    graph:run()
    dev:sync()
  end, { per = steps })
  v:close()
  return seconds, u[side // 2 + 1][side // 2 + 1]
end

report.section(("Stencil steps on %d CPU threads"):format(cpu.threads))
for _, side in ipairs { 64, 128, 256, 500, 1024, 2048, 8192 } do
  local steps, large = side > 1024 and 20 or 600, side == 8192
  local openmp = report.c("cpu_stencil_openmp", { side, steps }, { OMP_NUM_THREADS = cpu.threads })
  for _, kernel in ipairs(KERNELS) do
    local seconds, centre = measure(kernel[2], side, steps)
    assert(not openmp.centre or math.abs(centre / openmp.centre - 1) < 1e-6, "OpenMP gives another result")
    report.row { name = ("%d steps at %d x %d, %s"):format(steps, side, side, kernel[1]), ours = seconds,
      baseline = openmp.step, against = "OpenMP", at_most = not large and 1 or nil, at_least = large and 1.5 or nil }
  end
end
