-- What a launch of a Lua kernel costs: on CUDA against plain C, and on the CPU against OpenCL C.
local gpu = require "spec.bench.support.gpu"
local report = require "spec.bench.support.report"

local LAUNCHES = 2000

local function compare(dev, n, against, baseline, limits)
  local x, y = dev:full(n, 1), dev:zeros(n)
  local add = dev:kernel(function(i, to, from, a) to[i] = to[i] + a * from[i] end)
  local works = { baseline = baseline }
  function works.kernel()
    for i = 1, LAUNCHES do add(n, y, x, i + 0.5) end
    dev:sync()
  end
  function works.each()
    for step = 1, LAUNCHES do
      local a = step + 0.5
      dev:each(n, function(i) y[i] = y[i] + a * x[i] end)
    end
    dev:sync()
  end
  local seconds = report.time_in_turns(works, { rounds = 41, per = LAUNCHES })
  report.row { name = "a Lua kernel", ours = seconds.kernel, baseline = seconds.baseline, against = against,
    at_most = limits[1] }
  report.row { name = "dev:each with a new closure", ours = seconds.each, baseline = seconds.baseline,
    against = against,
    at_most = limits[2] }
end

report.section "Launches of Lua kernels on the CPU"
local host = report.device("host", "launch")
local text, x, y = host:program(gpu.SOURCE).add, host:full(16, 1), host:zeros(16)
compare(host, 16, "OpenCL C", function()
  for i = 1, LAUNCHES do text(16, y, x, i + 0.5, 16) end
  host:sync()
end, {})

report.section "Launches of Lua kernels on CUDA"
local dev = report.device("cuda", "launch")
if not dev then return end
dev:sync()
local plain = report.module "gpu_launch"
compare(dev, gpu.ITEMS, "plain C", plain and function() plain(LAUNCHES) end, { 1.3, 2 })
