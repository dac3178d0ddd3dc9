-- A four-argument launch on CUDA from Lua, against the same launch from plain C.
local gpu = require "spec.bench.support.gpu"
local report = require "spec.bench.support.report"

report.section "Launches on CUDA"
local dev = report.device("cuda", "launch")
if not dev then return end

local LAUNCHES, TURNS = 5000, 5
local add, n = dev:program(gpu.SOURCE).add, gpu.ITEMS
local x, y = dev:full(n, 1), dev:zeros(n)

local function launches(range)
  for i = 1, LAUNCHES do add(range, y, x, i + 0.5, n) end
  dev:sync()
end

-- The driver's cost drifts from one second to the next, so the sides take turns.
local plain, grouped, theirs = {}, {}, {}
for turn = 1, TURNS do
  plain[turn] = report.time(function() launches(n) end, { per = LAUNCHES })
  grouped[turn] = report.time(function() launches(gpu.RANGE) end, { per = LAUNCHES })
  theirs[#theirs + 1] = report.c("gpu_cuda", { "launch" }).launch
end
for _, row in ipairs { { "four arguments", plain }, { "four arguments and a group size", grouped } } do
  report.row { name = row[1], ours = report.median(row[2]), baseline = theirs[1] and report.median(theirs),
    against = "plain C", at_most = 1.1 }
end

collectgarbage "stop"
launches(gpu.RANGE)
local before = collectgarbage "count"
launches(gpu.RANGE)
local garbage = (collectgarbage "count" - before) * 1024
report.row { name = "Lua garbage for each", ours = garbage / LAUNCHES, unit = "bytes" }
