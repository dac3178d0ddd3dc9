-- The six kernels of kernels.cl, written in Lua as people write them.
local offload = require "offload"

local group, exp, sin, sqrt = offload.group, math.exp, math.sin, math.sqrt

local kernels = {}

function kernels.triad(i, a, b, c, scale) a[i] = b[i] + scale * c[i] end

function kernels.stencil(i, j, u, v)
  if i > 1 and i < u.shape[1] and j > 1 and j < u.shape[2] then
    v[i][j] = 0.2 * (u[i][j] + u[i][j - 1] + u[i][j + 1] + u[i - 1][j] + u[i + 1][j])
  end
end

function kernels.map(i, x, y) y[i] = exp(-x[i]) * sin(x[i]) end

-- Groups of 256.
function kernels.reduce(i, x, sums)
  local partial, id = group.array(256), group.index()
  partial[id] = x[i]
  group.barrier()
  local step = group.size() // 2
  while step > 0 do
    if id <= step then partial[id] = partial[id] + partial[id + step] end
    group.barrier()
    step = step // 2
  end
  if id == 1 then sums[group.id()] = partial[1] end
end

local TILE = 16

-- Groups of TILE by TILE, and sizes that are multiples of TILE.
function kernels.product(row, column, a, b, c)
  local a_tile, b_tile = group.array { TILE, TILE }, group.array { TILE, TILE }
  local y, x = group.index(1), group.index(2)
  local sum = 0
  for start = 0, #b - 1, TILE do
    a_tile[y][x], b_tile[y][x] = a[row][start + x], b[start + y][column]
    group.barrier()
    for k = 1, TILE do sum = sum + a_tile[y][k] * b_tile[k][x] end
    group.barrier()
  end
  c[row][column] = sum
end

-- A body is its position and its mass.
function kernels.nbody(i, bodies, accelerations)
  local own = bodies[i]
  local x, y, z = own[1], own[2], own[3]
  local ax, ay, az = 0, 0, 0
  for j = 1, #bodies do
    local other = bodies[j]
    local dx, dy, dz = other[1] - x, other[2] - y, other[3] - z
    local inverse = 1 / sqrt(dx * dx + dy * dy + dz * dz + 0.01)
    local pull = other[4] * inverse * inverse * inverse
    ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
  end
  accelerations[i] = { ax, ay, az, 0 }
end

return kernels
