-- A four-argument launch on CUDA from Lua, against the same launch from plain C.
local gpu = require "spec.bench.support.gpu"
local report = require "spec.bench.support.report"

report.section "Launches on CUDA"
local dev = report.device("cuda", "launch")
if not dev then return end

local LAUNCHES, TURNS = 5000, 3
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
  theirs[#theirs + 1] = report.c("gpu_cuda", { "launch" }).launch
end
report.row { name = "four arguments", ours = report.median(ours), baseline = theirs[1] and report.median(theirs),
  against = "plain C", at_most = 1.1 }

collectgarbage "stop"
local before = collectgarbage "count"
launches()
report.row { name = "Lua garbage for each", ours = (collectgarbage "count" - before) * 1024 / LAUNCHES, unit = "bytes" }
