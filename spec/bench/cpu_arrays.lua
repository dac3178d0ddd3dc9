-- Generated kernels on the host, against NumPy.
local offload = require "offload"
local report = require "spec.bench.support.report"

report.section "Generated kernels on the host"
local dev = offload.device "host"
local numpy = report.python("cpu_numpy", "numpy")
local x, y = dev:random(1 << 24, "f32", { seed = 1 }), dev:random(1 << 24, "f32", { seed = 2 })

local function row(name, figure, target, work)
  local seconds = report.time(function()
    work()
    dev:sync()
  end)
  report.row { name = name, ours = seconds, against = "NumPy", baseline = numpy[figure], at_least = target }
end

row("2*x + y*y - 1, 2^24 floats", "fused", 3, function() (2 * x + y * y - 1):eval():close() end)
row("sum, 2^24 floats", "sum", nil, function() x:sum() end)
row("cumsum, 2^24 floats", "cumsum", nil, function() x:cumsum():close() end)
row("sort a copy of 2^20 floats", "sort", nil, function() x:slice(1, 1 << 20):clone():sort():close() end)
