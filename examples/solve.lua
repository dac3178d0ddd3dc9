-- Solves a sparse system A x = b by conjugate gradients, with a graph that loops on the device
-- and has its sparse product swapped on the way. The kernels and the graph are in
-- sparse/solver.lua.
package.path = (arg[0]:match "^.*/" or "./") .. "?.lua;" .. package.path

local offload = require "offload"
local matrix = require "sparse.matrix"
local matrix_market = require "sparse.matrix_market"
local scipy = require "sparse.scipy"
local Solver = require "sparse.solver"

local USAGE <const> = [[
Usage: solve.lua [FILE] [--rhs B.mtx] [--out X.mtx]

Solves A x = b for a symmetric positive definite A, to a relative residual of 1e-8.
  FILE         A, as Matrix Market's .mtx or SciPy's .npz; by default a 256 by 256
               Poisson problem
  --rhs B.mtx  b; by default A times a vector of ones
  --out X.mtx  where to write x, if the solve converges]]

local TOLERANCE <const> = 1e-8
local TRIAL_ITERATIONS <const> = 8
local REFINEMENTS <const> = 3

local function report(format, ...)
  print(format:format(...))
  io.stdout:flush()
end

local function quit(status, message)
  io.stderr:write("solve.lua: ", message, "\n")
  os.exit(status, true)
end

---@generic T
---@param value T?
---@param problem string?
---@return T
local function need(value, problem) return value or quit(1, problem) end

local given, misused = require "offload.arguments"(USAGE, arg)
if given[2] then misused(("unexpected argument '%s'"):format(given[2])) end
local paths = { matrix = given[1], rhs = given.rhs, out = given.out }
local replaced = paths.out and paths.out:find "%.mtx$" and matrix_market.read(paths.out)
if replaced and replaced.width > 1 then misused(("--out would replace the matrix in '%s'"):format(paths.out)) end
local a
if paths.matrix then
  local format = paths.matrix:lower():find "%.npz$" and scipy or matrix_market
  local compressed, problem = matrix.compress(need(format.read(paths.matrix)))
  a = need(compressed, ("%s: %s"):format(paths.matrix, problem))
else
  a = matrix.poisson(256)
end
local b = paths.rhs and need(matrix_market.read_vector(paths.rhs, a.size)) or matrix.row_sums(a)
report("matrix  %s: %d rows, %d entries", paths.matrix or "256 by 256 Poisson problem", a.size, #a.values)

local device = offload.device(require "doubles"())
report("device  %s: %s", device.id, device.name)

local solver = Solver.new(device, a)
solver:start(b, TOLERANCE)
solver.product:tune()
local fastest = solver.product.active
report("tuned   the faster product is '%s'", Solver.PRODUCTS[fastest])

local limit = math.min(math.max(10 * a.size, 1000), 1 << 30)
local iterations, seconds = 0, 0.0

---Runs the graph in stretches, so that there is progress to show.
---@param pause integer where the first stretch ends
---@param scale number this solve's right-hand side, relative to b
local function iterate(pause, scale)
  local earlier = iterations
  repeat
    local began = offload.clock()
    local done, residual = solver:advance(pause)
    seconds, iterations = seconds + offload.clock() - began, earlier + done
    report("%7d residual %.3e  %s", iterations, residual * scale, Solver.PRODUCTS[solver.product.active])
    solver.product:select(fastest)
    local stopped = done < pause or iterations >= limit
    pause = math.min((done + done // 4) // 100 * 100 + 100, limit - earlier)
  until stopped
end

-- The first iterations use the other product. Selecting the faster one then patches the live graph.
solver.product:select(3 - fastest)
iterate(TRIAL_ITERATIONS, 1)
local x = solver:solution()
local residual, remainder = matrix.residual(a, x, b)

-- Rounding can leave the true residual above the one that the method carries; solve for the rest.
for _ = 1, REFINEMENTS do
  if not (residual > TOLERANCE and residual < 1 and iterations < limit) then break end
  solver:start(remainder, TOLERANCE / residual / 2)
  iterate(math.min(100, limit - iterations), residual)
  for row, correction in ipairs(solver:solution()) do x[row] = x[row] + correction end
  residual, remainder = matrix.residual(a, x, b)
end

local stats, converged = solver.graph:stats(), residual <= TOLERANCE
report("graph   nodes=%d builds=%d patches=%d", stats.nodes, stats.builds, stats.patches)
if not converged then
  local reason = matrix.is_symmetric(a) and "is indefinite or too ill-conditioned" or "is not symmetric"
  io.stderr:write("solve.lua: did not converge: the matrix ", reason, "\n")
elseif paths.out then
  need(matrix_market.write_vector(paths.out, x))
end
report("iterations=%d residual=%.3e seconds=%.6f", iterations, residual, seconds)
if not converged then os.exit(1, true) end
