-- Loading files of 1 GiB on the host, each time in a new process, against NumPy.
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

local function compare(name, path, rounds, at_most, memory_at_most)
  local ours, theirs, peak = {}, {}, 0
  for round = 1, rounds do
    local figures = report.command { "lua5.4", arg[0], path }
    ours[round], peak = figures.seconds, math.max(peak, figures.peak)
    theirs[round] = report.python("cpu_numpy", "numpy", { path }).load
  end
  os.remove(path)
  report.row {
    name = name, ours = report.median(ours), against = "NumPy", baseline = theirs[1] and report.median(theirs),
    at_most = at_most,
  }
  report.row { name = "  peak memory", ours = peak, unit = "x", against = "the array", baseline = 1,
    at_most = memory_at_most }
end

report.section "Loading a file of 1 GiB"
local base = os.tmpname()
offload.save(base .. ".npy", offload.device "host":full(BYTES // 4, 1))
compare(".npy", base .. ".npy", 5, 1.2, 1.1)

-- The second form is numpy.savetxt's.
for _, form in ipairs { "%.3f", "%.18e" } do
  local cells = {}
  for i = 1, 80000 do cells[i] = form:format(math.random() * 1000) .. (i % 8 == 0 and "\n" or ",") end
  local rows, file = table.concat(cells), assert(io.open(base .. ".csv", "wb"))
  for _ = 1, BYTES // #rows do assert(file:write(rows)) end
  assert(file:close())
  compare(".csv, as " .. form, base .. ".csv", 1, 1, 2)
end
os.remove(base)
