-- Loading a 1 GiB .npy file on the host, each time in a new process, against NumPy.
local offload = require "offload"
local report = require "spec.bench.support.report"

local BYTES = 1 << 30

if arg[1] then
  local dev = offload.device "host"
  local start = offload.clock()
  local array = dev:load(arg[1])
  print("seconds", offload.clock() - start)
  local status <close> = assert(io.open "/proc/self/status")
  print("peak", status:read "a":match "VmHWM:%s*(%d+)" * 1024 / array.nbytes)
  return
end

report.section "Loading a .npy file"
local base = os.tmpname()
local path = base .. ".npy"
offload.save(path, offload.device "host":full(BYTES // 4, 1))
local ours, theirs, peak = {}, {}, 0
for round = 1, 5 do
  local figures = report.command { "lua5.4", arg[0], path }
  ours[round], peak = figures.seconds, math.max(peak, figures.peak)
  theirs[round] = report.python("cpu_numpy", "numpy", { path }).load
end
os.remove(path)
os.remove(base)
report.row {
  name = "load 1 GiB", ours = report.median(ours), against = "NumPy", baseline = theirs[1] and report.median(theirs),
    at_most = 1.2,
}
report.row { name = "peak memory", ours = peak, unit = "GiB", against = "the array", baseline = 1, at_most = 1.1 }
