-- A four-argument launch on CUDA from Lua, against the same launch from plain C.
local gpu = require "spec.bench.support.gpu"
local report = require "spec.bench.support.report"

report.section "Launches on CUDA"
local dev = report.device("cuda", "launch")
if not dev then return end

local LAUNCHES, TURNS = 2000, 81
local add, n = dev:program(gpu.SOURCE).add, gpu.ITEMS
local x, y = dev:full(n, 1), dev:zeros(n)

local function launches(range)
  for i = 1, LAUNCHES do add(range, y, x, i + 0.5, n) end
  dev:sync()
end

local baseline = report.module "gpu_launch"
local seconds = report.time_in_turns({
  plain = function() launches(n) end,
  grouped = function() launches(gpu.RANGE) end,
  baseline = baseline and function() baseline(LAUNCHES) end,
}, { rounds = TURNS, per = LAUNCHES })
for _, row in ipairs { { "four arguments", seconds.plain }, { "four arguments and a group size", seconds.grouped } } do
  report.row { name = row[1], ours = row[2], baseline = seconds.baseline, against = "plain C", at_most = 1.1 }
end

collectgarbage "stop"
launches(gpu.RANGE)
local before = collectgarbage "count"
launches(gpu.RANGE)
local garbage = (collectgarbage "count" - before) * 1024
report.row { name = "Lua garbage for each", ours = garbage / LAUNCHES, unit = "bytes" }
