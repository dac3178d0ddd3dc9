-- One iteration of examples/solve.lua's conjugate gradients on CUDA, with its convergence test.
local matrix = require "examples.sparse.matrix"
local offload = require "offload"
local report = require "spec.bench.support.report"
local Solver = require "examples.sparse.solver"

report.section "A conjugate gradient iteration on CUDA, 256 x 256 Poisson"
local dev = report.device("cuda", "iteration")
if not dev then return end

local SIDE, TOLERANCE = 256, 1e-8
local poisson = matrix.poisson(SIDE)
local b, solver = matrix.row_sums(poisson), Solver.new(dev, poisson)
solver:start(b, TOLERANCE)
solver.product:tune()

local samples, iterations = {}, nil
for round = 1, 9 do
  solver:start(b, TOLERANCE)
  dev:sync()
  local start = offload.clock()
  local residual
  iterations, residual = solver:advance(100000)
  samples[round] = (offload.clock() - start) / iterations
  assert(residual <= TOLERANCE)
end
local ours = report.median(samples)

local plain = report.c("gpu_cuda", { "solve" })
assert(not plain.iterations or math.abs(plain.iterations - iterations) <= 2, "plain C solves another problem")
local function row(against, baseline, at_most, at_least)
  report.row { name = "iteration", ours = ours, baseline = baseline, against = against, at_most = at_most,
    at_least = at_least }
end
row("C loop node", plain.loop, 0.8)
row("C, 8 to a trip", plain.unrolled)
row("CuPy's cg", report.python("gpu_cupy", "cupy", { "solve", SIDE, iterations }).iteration, nil, 20)
row("JAX's jitted cg", report.python("gpu_jax", "jax", { SIDE, iterations }).iteration, nil, 2.5)
