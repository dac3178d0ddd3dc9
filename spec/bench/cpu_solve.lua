-- examples/solve.lua's solve on the host device, against SciPy and OpenMP.
package.path = "examples/?.lua;" .. package.path

local Solver = require "sparse.solver"
local cpu = require "spec.bench.support.cpu"
local matrix = require "sparse.matrix"
local matrix_market = require "sparse.matrix_market"
local offload = require "offload"
local report = require "spec.bench.support.report"

local DATA = os.getenv "OFFLOAD_TEST_DATA" or "../shared/data"

local function solve(path)
  local command = ("OFFLOAD_DEVICE=host %s examples/solve.lua %s"):format(report.quote(arg[-1]), report.quote(path))
  local pipe = assert(io.popen(command))
  local output = pipe:read "a"
  assert(pipe:close(), output)
  return tonumber(output:match "seconds=(%S+)")
end

-- Like the baseline, this times whole solves in a process that has made one before.
local function time_iteration(a)
  local solver, b = Solver.new(cpu.device, a), matrix.row_sums(a)
  solver:start(b, 1e-8)
  solver.product:tune()
  local samples = {}
  for round = 0, 9 do
    solver:start(b, 1e-8)
    cpu.device:sync()
    local start = offload.clock()
    local iterations = solver:advance(10 * a.size)
    samples[round] = (offload.clock() - start) / iterations
  end
  return report.median(samples)
end

local function solve_in_openmp(a)
  return cpu.with_folder(function(folder)
    local file <close> = assert(io.open(folder .. "/matrix", "wb"))
    file:write(string.pack("ii", a.size, #a.values))
    for _, list in ipairs { { "i", a.starts }, { "i", a.columns }, { "d", a.values } } do
      for _, value in ipairs(list[2]) do file:write(string.pack(list[1], value)) end
    end
    file:flush()
    return report.c("cpu_solve_openmp", { folder .. "/matrix" }, { OMP_NUM_THREADS = cpu.threads })
  end)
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
    local a = assert(matrix.compress(assert(matrix_market.read(path))))
    report.row { name = name .. ", an iteration", ours = time_iteration(a), baseline = solve_in_openmp(a).iteration,
      against = "OpenMP", at_most = 1 }
  else
    report.absent(name, path)
  end
end
