-- A four-argument launch from Lua, against the same launch from plain C.
local gpu = require "spec.bench.support.gpu"
local report = require "spec.bench.support.report"

local LAUNCHES, TURNS = 5000, 3

local function measure(dev, peer, arguments)
  local add, range, n = dev:program(gpu.SOURCE).add, gpu.RANGE, gpu.ITEMS
  local x, y = dev:full(n, 1), dev:zeros(n)
  local function launches()
    for i = 1, LAUNCHES do add(range, y, x, i + 0.5, n) end
    dev:sync()
  end
  -- The cost drifts from one second to the next, so the two sides take turns.
  local ours, theirs = {}, {}
  for turn = 1, TURNS do
    ours[turn] = report.time(launches, { per = LAUNCHES })
    theirs[#theirs + 1] = report.c(peer, arguments).launch
  end
  report.row { name = "launch on " .. dev.id, ours = report.median(ours),
    baseline = theirs[1] and report.median(theirs), against = "plain C", at_most = 1.1 }
  collectgarbage "stop"
  local before = collectgarbage "count"
  launches()
  local garbage = (collectgarbage "count" - before) * 1024
  collectgarbage "restart"
  report.row { name = "Lua garbage for each launch", ours = garbage / LAUNCHES, unit = "bytes" }
end

report.section "Launches on a GPU"
local cuda = report.device("cuda", "launch on CUDA")
if cuda then measure(cuda, "gpu_cuda", { "launch" }) end
local opencl = report.device("opencl:gpu", "launch on OpenCL")
if opencl then measure(opencl, "gpu_opencl", { gpu.SOURCE }) end
