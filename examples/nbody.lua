-- Gravity between all pairs of bodies, by kernels in Lua.
--
-- The first run is the sun and the four giant planets, with the figures of the Computer Language
-- Benchmarks Game. The second, with the same kernels, draws two galaxies after a close pass.
package.path = (arg[0]:match "^.*/" or "./") .. "?.lua;" .. package.path

local offload = require "offload"

local given, misused = require "offload.arguments"("Usage: nbody.lua [STARS [PICTURE.png]]", arg)
local stars, picture_path = math.tointeger(tonumber(given[1] or 8192)) or 0, given[2] or "nbody.png"
if stars < 4 then misused "expected a number of stars, at least 4" end
if given[3] or not picture_path:lower():find "%.png$" then misused "expected the name of one .png file" end

local dev, vec = offload.device(require "doubles"()), offload.vec
print(("device %s: %s"):format(dev.id, dev.name))

-- A system has a row of `position` and of `velocity`, and a `mass`, for each body. Its `softening` is
-- added to the squares of distances, which tames close encounters.
local step = dev:graphed(function(system, dt)
  local position, velocity, mass, softening = system.position, system.velocity, system.mass, system.softening
  dev:each(#mass, function(i)
    local here, pull = vec(position[i]), vec(0, 0, 0)
    for j = 1, #mass do
      local apart = vec(position[j]) - here
      local square = apart:dot(apart) + softening
      pull = pull + apart * (j == i and 0 or mass[j] / (square * math.sqrt(square)))
    end
    velocity[i] = vec(velocity[i]) + pull * dt
  end)
  position:assign(position + velocity * dt)
end)

local function energy(system)
  local position, velocity, mass = system.position, system.velocity, system.mass
  return dev:reduce("sum", #mass, function(i)
    local total = vec(velocity[i]):length() ^ 2 / 2
    for j = i + 1, #mass do total = total - mass[j] / (vec(position[j]) - vec(position[i])):length() end
    return mass[i] * total
  end)
end

-- Distances are in astronomical units, speeds in those for each day, and masses in suns.
local DAYS_PER_YEAR, SUN = 365.24, 4 * math.pi ^ 2
local POSITIONS = {
  { 0, 0, 0 },
  { 4.84143144246472082945e+00, -1.16032004402742839362e+00, -1.03622044471123109494e-01 },
  { 8.34336671824457987790e+00, 4.12479856412430479374e+00, -4.03523417114321381099e-01 },
  { 1.28943695621391310164e+01, -1.51111514016986312525e+01, -2.23307578892655734386e-01 },
  { 1.53796971148509165498e+01, -2.59193146099879641146e+01, 1.79258772950371181757e-01 },
}
local VELOCITIES = {
  { 0, 0, 0 },
  { 1.66007664274403694959e-03, 7.69901118419740425080e-03, -6.90460016972063023554e-05 },
  { -2.76742510726862411081e-03, 4.99852801234917238946e-03, 2.30417297573763929463e-05 },
  { 2.96460137564761618037e-03, 2.37847173959480950187e-03, -2.96589568540237556131e-05 },
  { 2.68067772490389322511e-03, 1.62824170038242295431e-03, -9.51592254519715870971e-05 },
}
local MASSES = {
  1, 9.54791938424326609124e-04, 2.85885980666130812119e-04, 4.36624404335156298062e-05, 5.15138902046611451304e-05,
}
local planets = {
  position = dev:array(POSITIONS, "f64"),
  velocity = (dev:array(VELOCITIES, "f64") * DAYS_PER_YEAR):eval(),
  mass = (dev:array(MASSES, "f64") * SUN):eval(),
  softening = 0.0,
}
-- The sun moves against the planets, so that the whole has no momentum.
planets.velocity[1] = -(planets.velocity * planets.mass:reshape { 5, 1 }):sum { axis = 1 } / SUN

print(("energy at the start:     %.9f"):format(energy(planets)))
for _ = 1, 1000 do step(planets, 0.01) end
print(("energy after 1000 steps: %.9f"):format(energy(planets)))

-- Bodies 1 and 2 are the galaxies' cores. Each other one is a light star in a circular orbit round one of them.
local STEPS, SIDE, WIDTH = 400, 512, 11
local galaxies = {
  position = dev:empty { stars, 3 }, velocity = dev:empty { stars, 3 }, mass = dev:empty(stars), softening = 0.01,
}
dev:each(stars, function(i)
  local side, is_core = i % 2 * 2 - 1, i <= 2
  local radius, angle = 0.15 + 0.85 * offload.math.uniform(1, i), 2 * math.pi * offload.math.uniform(2, i)
  local outward = vec(math.cos(angle), math.sin(angle), 0) * (is_core and 0 or radius)
  local spin = (radius ^ 2 + galaxies.softening) ^ -0.75
  galaxies.position[i] = side * vec(2, -1, 0) + outward
  galaxies.velocity[i] = side * vec(-0.45, -0.05, 0) + spin * outward:cross(vec(0, 0, 1))
  galaxies.mass[i] = is_core and 1 or 0.05 / stars
end)

local began = offload.clock()
for _ = 1, STEPS do step(galaxies, 0.02) end
dev:sync()
print(("%d stars, %d steps: %.2f billion pairs a second"):format(stars, STEPS,
  STEPS * stars ^ 2 / (offload.clock() - began) / 1e9))

-- Each star adds a small blur of light.
local light = dev:zeros { SIDE, SIDE }
dev:each({ stars, 5, 5 }, function(i, down, across)
  local place = (vec(galaxies.position[i]) / WIDTH + 0.5) * SIDE
  local row, column = math.floor(place.y) + down - 2, math.floor(place.x) + across - 2
  if row >= 1 and row <= SIDE and column >= 1 and column <= SIDE then
    offload.atomic.add(light[row], column, math.exp(-(row - 0.5 - place.y) ^ 2 - (column - 0.5 - place.x) ^ 2))
  end
end)
offload.save(picture_path, offload.math.sqrt(light * (8192 / stars)), { min = 0, max = 1.5 })
print("wrote " .. picture_path)
