-- examples/solve.lua's solve on the host device, against SciPy.
local report = require "spec.bench.support.report"

local DATA = os.getenv "OFFLOAD_TEST_DATA" or "../shared/data"

local function solve(path)
  local command = ("OFFLOAD_DEVICE=host %s examples/solve.lua %s"):format(report.quote(arg[-1]), report.quote(path))
  local pipe = assert(io.popen(command))
  local output = pipe:read "a"
  assert(pipe:close(), output)
  return tonumber(output:match "seconds=(%S+)")
end

report.section "Conjugate gradients on the CPU"
for _, name in ipairs { "1138_bus", "bcsstk13" } do
  local path = ("%s/%s.mtx"):format(DATA, name)
  local file <close> = io.open(path)
  if file then
    local samples = {}
    for round = 1, 5 do samples[round] = solve(path) end
    local baseline = report.python("cpu_scipy", "scipy", { path }).solve
    report.row { name = name, ours = report.median(samples), baseline = baseline, against = "SciPy", at_least = 1 }
  else
    report.absent(name, path)
  end
end
