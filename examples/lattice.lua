-- Flow past a cylinder by the lattice Boltzmann method (D2Q9), in array expressions alone.
--
-- The step is plain array code, which dev:graphed captures and the graph fuses. The same step as one
-- Lua kernel then checks it, and the two are timed.
local offload = require "offload"

local given, misused = require "offload.arguments"("Usage: lattice.lua [PICTURE.png [HEIGHT [STEPS]]]", arg)
local picture_path, height = given[1] or "lattice.png", math.tointeger(tonumber(given[2] or 128)) or 0
if given[4] or not picture_path:lower():find "%.png$" then misused "expected the name of one .png file first" end
if height < 48 then misused "the height must be an integer of 48 or more" end
local width, steps = 4 * height, math.tointeger(tonumber(given[3] or (100 * height)))
if not steps or steps < 2 or steps % 2 == 1 then misused "the count of steps must be even, and 2 or more" end

local SPEED <const>, REYNOLDS <const> = 0.1, 120
local radius = height / 12
local omega = 1 / (3 * SPEED * 2 * radius / REYNOLDS + 0.5)

-- The nine directions: their parts across and down, their weights, and their opposites.
local CX, CY = { 0, 1, 0, -1, 0, 1, -1, -1, 1 }, { 0, 0, 1, 0, -1, 1, 1, -1, -1 }
local WEIGHTS = { 4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36 }
local OPPOSITE = { 1, 4, 5, 2, 3, 8, 9, 6, 7 }

local device = offload.device()
print(("device %s: %s"):format(device.id, device.name))

-- The grid wraps round, and its first columns hold the stream as it enters. The cylinder is a little off centre.
local x, y = offload.meshgrid { device:range(1, width), device:range(1, height) }
local solid = ((x - 0.7 * height) ^ 2 + (y - 0.52 * height) ^ 2):lt(radius ^ 2):eval()
local inlet = x:le(2):eval()

-- This takes arrays, or numbers in plain Lua or in a kernel.
local function equilibrium(weight, cx, cy, density, ux, uy)
  local along = cx * ux + cy * uy
  return weight * density * (1 + along * (3 + 4.5 * along) - 1.5 * (ux * ux + uy * uy))
end

-- The density and the velocity, where `f(q)` is the part that moves in direction q.
local function moments(f)
  local density = (f(1) + f(2) + f(3) + f(4) + f(5) + f(6) + f(7) + f(8) + f(9)):eval()
  local ux = ((f(2) - f(4) + f(6) - f(7) - f(8) + f(9)) / density):eval()
  local uy = ((f(3) - f(5) + f(6) + f(7) - f(8) - f(9)) / density):eval()
  return density, ux, uy
end

local entering = {}
for q = 1, 9 do entering[q] = equilibrium(WEIGHTS[q], CX[q], CY[q], 1, SPEED, 0) end

local function step(f, after)
  local function arrived(q) return f[q]:roll({ CY[q], CX[q] }, { axis = { 1, 2 } }) end
  local density, ux, uy = moments(arrived)
  for q = 1, 9 do
    local own = arrived(q)
    local relaxed = own + omega * (equilibrium(WEIGHTS[q], CX[q], CY[q], density, ux, uy) - own)
    after[q]:assign(offload.where(inlet, entering[q], offload.where(solid, arrived(OPPOSITE[q]), relaxed)))
  end
end

local two_steps = device:graphed(function(f, between)
  step(f, between)
  step(between, f)
end)

local by_hand = device:kernel(function(i, j, f, after)
  local up, down = i > 1 and i - 1 or height, i < height and i + 1 or 1
  local left, right = j > 1 and j - 1 or width, j < width and j + 1 or 1
  local f1, f2, f3, f4, f5 = f[1][i][j], f[2][i][left], f[3][up][j], f[4][i][right], f[5][down][j]
  local f6, f7, f8, f9 = f[6][up][left], f[7][up][right], f[8][down][right], f[9][down][left]
  local density = f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8 + f9
  local ux, uy = (f2 - f4 + f6 - f7 - f8 + f9) / density, (f3 - f5 + f6 + f7 - f8 - f9) / density
  local is_inlet, is_solid = inlet[i][j], solid[i][j]
  local function put(plane, own, opposite, weight, cx, cy)
    local relaxed = own + omega * (equilibrium(weight, cx, cy, density, ux, uy) - own)
    plane[i][j] = is_inlet and equilibrium(weight, cx, cy, 1, SPEED, 0) or is_solid and opposite or relaxed
  end
  put(after[1], f1, f1, 4 / 9, 0, 0)
  put(after[2], f2, f4, 1 / 9, 1, 0)
  put(after[3], f3, f5, 1 / 9, 0, 1)
  put(after[4], f4, f2, 1 / 9, -1, 0)
  put(after[5], f5, f3, 1 / 9, 0, -1)
  put(after[6], f6, f8, 1 / 36, 1, 1)
  put(after[7], f7, f9, 1 / 36, -1, 1)
  put(after[8], f8, f6, 1 / 36, -1, -1)
  put(after[9], f9, f7, 1 / 36, 1, -1)
end)

local f, between = {}, {}
for q = 1, 9 do f[q], between[q] = device:full({ height, width }, entering[q]), device:empty { height, width } end
for _ = 1, steps // 2 do two_steps(f, between) end

local _, ux, uy = moments(function(q) return f[q] end)
local function change(u, axis) return u:roll(-1, { axis = axis }) - u:roll(1, { axis = axis }) end
local vorticity = change(uy, 2) - change(ux, 1)
local strong = 1.5 * SPEED / radius
offload.save(picture_path, offload.where(solid, 0, vorticity), { min = -strong, max = strong, colormap = "diverging" })
print(("wrote %s after %d steps"):format(picture_path, steps))
print(("cross_speed=%.4f"):format(offload.math.abs(uy[{ {}, { width // 2, -1 } }]):max()))

-- Both go on from here for the same number of steps.
local ROUNDS <const>, TIMED <const> = 5, 10
local block, spare = offload.stack(f):eval(), device:empty { 9, height, width }
local works, best = {}, { math.huge, math.huge }
works[1] = function() two_steps(f, between) end
works[2] = function()
  by_hand({ height, width }, block, spare)
  by_hand({ height, width }, spare, block)
end
for _ = 1, ROUNDS do
  for way, work in ipairs(works) do
    device:sync()
    local start = offload.clock()
    for _ = 1, TIMED do work() end
    device:sync()
    best[way] = math.min(best[way], (offload.clock() - start) / (2 * TIMED))
  end
end
local difference = offload.math.abs(offload.stack(f) - block):max()
print(("expressions_us=%.1f\nkernel_us=%.1f\ndifference=%.2e"):format(best[1] * 1e6, best[2] * 1e6, difference))
if difference ~= difference or difference > 1e-4 then os.exit(1, true) end
