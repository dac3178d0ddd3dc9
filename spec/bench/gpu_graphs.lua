-- Replaying and changing a chain of small kernels on CUDA.
local gpu = require "spec.bench.support.gpu"
local offload = require "offload"
local report = require "spec.bench.support.report"

report.section "Graphs of 100 kernels on CUDA"
local dev = report.device("cuda", "graphs")
if not dev then return end

local RUNS = 200
local program, range, n = dev:program(gpu.SOURCE), gpu.RANGE, gpu.ITEMS
local x, y = dev:full(n, 1), dev:zeros(n)
local scale = offload.param(1)
local choice = offload.choice { { program.add, range, y, x, scale, n }, { program.subtract, range, y, x, scale, n } }
local graph = dev:graph(function()
  for node = 1, 100 do
    if node == 50 then choice() else program.add(range, y, x, 1, n) end
  end
end)

local function time(change)
  return report.time(function()
    for run = 1, RUNS do
      change(run)
      graph:run()
    end
    dev:sync()
  end, { per = RUNS })
end

graph:run()
assert(y[n] == 100)
local replay = time(function() end)
local argument = time(function(run) scale:set(run) end)
local swap = time(function(run) choice:select(run % 2 + 1) end)
assert(graph:stats().builds == 1, "the graph was built again")

local plain, cupy = report.c("gpu_cuda", { "graph" }), report.python("gpu_cupy", "cupy", { "graph" })
report.row { name = "replay", ours = replay, baseline = plain.replay, against = "plain C", at_most = 0.9 }
for _, row in ipairs { { "change an argument", argument, plain.argument }, { "swap a kernel", swap, plain.swap } } do
  local name = row[1] .. ", then run"
  report.row { name = name, ours = row[2], baseline = row[3], against = "plain C", at_most = 1.05 }
  report.row { name = name, ours = row[2], baseline = cupy.capture, against = "CuPy's capture", at_least = 8 }
end
