-- Sod's shock tube, by first-order Rusanov fluxes, split over the ranks of an MPI job.
--
--   offload examples/shock.lua [CELLS]
--   mpirun -n 2 offload examples/shock.lua [CELLS]
--
-- The result has the same bits on any number of ranks.
package.path = (arg[0]:match "^.*/" or "./") .. "?.lua;" .. package.path

local mpi = require "offload.mpi"

local GAMMA, CFL, END_TIME = 1.4, 0.5, 0.2
local given, misused = require "offload.arguments"("Usage: shock.lua [CELLS]", arg)
local cells = math.tointeger(tonumber(given[1] or 1000))
if not cells or cells < mpi.size then misused "expected a number of cells, at least one for each rank" end

local dev = mpi.device(require "doubles"())
local prog = dev:program([=[
  // A fused multiply-add rounds once, and a compiler may fuse in a loop's body but not in its tail.
  #pragma OPENCL FP_CONTRACT OFF

  // A cell is its density, momentum and energy.
  double pressure(double3 q) { return (GAMMA - 1) * (q.z - q.y * q.y / (2 * q.x)); }
  double speed(double3 q) { return fabs(q.y / q.x) + sqrt(GAMMA * pressure(q) / q.x); }

  double3 flux(double3 q) {
    double u = q.y / q.x, p = pressure(q);
    return (double3)(q.y, q.y * u + p, (q.z + p) * u);
  }

  double3 rusanov(double3 left, double3 right) {
    return (flux(left) + flux(right) - fmax(speed(left), speed(right)) * (right - left)) / 2;
  }

  kernel void fastest(global const double *state, int count, global double *speeds) {
    double most = 0;
    for (int i = 1 + get_global_id(0); i <= count; i += get_global_size(0))
      most = fmax(most, speed(vload3(i, state)));
    speeds[get_global_id(0)] = most;
  }

  kernel void advance(global const double *state, global double *next, double dt_by_dx) {
    size_t i = 1 + get_global_id(0);
    double3 left = vload3(i - 1, state), here = vload3(i, state), right = vload3(i + 1, state);
    vstore3(here - dt_by_dx * (rusanov(here, right) - rusanov(left, here)), i, next);
  }
]=], { defines = { GAMMA = GAMMA } })

---@param rank integer
---@return integer first, integer last the cells that the rank owns
local function share_of(rank)
  return rank * cells // mpi.size + 1, (rank + 1) * cells // mpi.size
end

-- Each rank holds its own cells, between two ghosts that mirror its neighbours'.
local first, last = share_of(mpi.rank)
local count = last - first + 1
local left = mpi.rank > 0 and mpi.rank - 1 or nil
local right = mpi.rank < mpi.size - 1 and mpi.rank + 1 or nil

local rows = {}
for cell = first - 1, last + 1 do
  local dense = (cell - 0.5) / cells < 0.5
  rows[#rows + 1] = { dense and 1 or 0.125, 0, (dense and 1 or 0.1) / (GAMMA - 1) }
end
-- No wave reaches the ends of the tube, so the outermost ghosts keep these values.
local state, next_state = dev:array(rows, "f64"), dev:array(rows, "f64")
local speeds = dev:empty(64, "f64")

local time, steps = 0.0, 0
while time < END_TIME do
  mpi.exchange(state[count + 1], right, state[1], left)
  mpi.exchange(state[2], left, state[count + 2], right)
  prog.fastest(#speeds, state, count, speeds)
  local fastest = mpi.all_reduce(math.max(table.unpack(speeds:totable())), "max")
  local dt = math.min(CFL / cells / fastest, END_TIME - time)
  prog.advance(count, state, next_state, dt * cells)
  state, next_state = next_state, state
  time, steps = time + dt, steps + 1
end

local own = state:slice(2, count + 1)
if mpi.rank > 0 then
  mpi.send(own, 0)
  return
end

local tube = dev:empty({ cells, 3 }, "f64")
tube:slice(first, last):copy(own)
for rank = 1, mpi.size - 1 do mpi.receive(tube:slice(share_of(rank)), rank) end

print(("%d cells, %d ranks, on %s (%s)"):format(cells, mpi.size, dev.id, dev.name))
print "   x  density  velocity  pressure"
for _, x in ipairs { 0.1, 0.3, 0.4, 0.59, 0.77, 0.9 } do
  local density, momentum, energy = table.unpack(tube[math.floor(x * cells) + 1]:totable())
  local velocity = momentum / density
  print(("%.2f  %.5f  %8.5f  %8.5f"):format(x, density, velocity, (GAMMA - 1) * (energy - momentum * velocity / 2)))
end

-- FNV-1a, so that two runs can be compared at a glance.
local checksum = 0xcbf29ce484222325
for byte in tube:bytes():gmatch "." do checksum = (checksum ~ byte:byte()) * 0x100000001b3 end
print(("steps=%d checksum=%016x"):format(steps, checksum))
