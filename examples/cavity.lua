-- The lid-driven cavity at a Reynolds number of 100, by stream function and vorticity.
--
-- One graph makes a step from the current fields to the next. Advancing their rings then turns the
-- output into the input: the graph is patched, not captured again, and nothing is copied.
local offload = require "offload"

local given, misused = require "offload.arguments"("Usage: cavity.lua [PICTURE.png]", arg)
local picture_path = given[1] or "cavity.png"
if given[2] or not picture_path:lower():find "%.png$" then misused "expected the name of one .png file" end

local N <const> = 65
local REYNOLDS <const> = 100
local STEPS_PER_REPORT <const>, MOST_STEPS <const> = 1000, 50000
local STEADY <const>, ACCEPTABLE <const> = 1e-3, 0.01

-- Height, and u on the vertical centre line: Ghia, Ghia and Shin (1982), table I.
local REFERENCE = {
  { 0.9766, 0.84123 }, { 0.9688, 0.78871 }, { 0.9609, 0.73722 }, { 0.9531, 0.68717 }, { 0.8516, 0.23151 },
  { 0.7344, 0.00332 }, { 0.6172, -0.13641 }, { 0.5000, -0.20581 }, { 0.4531, -0.21090 }, { 0.2813, -0.15662 },
  { 0.1719, -0.10150 }, { 0.1016, -0.06434 }, { 0.0703, -0.04775 }, { 0.0625, -0.04192 }, { 0.0547, -0.03717 },
}

local device = offload.device()
print(("device %s: %s"):format(device.id, device.name))

local h = 1 / (N - 1)
local dt = 0.2 * REYNOLDS * h ^ 2 -- diffusion is stable up to 0.25

-- One Jacobi sweep towards laplacian(psi) = -omega. Row 1 is the lid, which moves to the right at speed 1.
local relax = device:kernel(function(i, j, psi, omega, out)
  if i == 1 or j == 1 or i == N or j == N then return end
  out[i][j] = (psi[i][j - 1] + psi[i][j + 1] + psi[i - 1][j] + psi[i + 1][j] + h * h * omega[i][j]) / 4
end)

-- The flow carries vorticity along, and viscosity spreads it.
local transport = device:kernel(function(i, j, psi, omega, out)
  if i == 1 or j == 1 or i == N or j == N then return end
  local wall = -2 * psi[i][j] / h ^ 2 -- no slip fixes the vorticity there (Thom's formula)
  local left, right = j == 2 and wall or omega[i][j - 1], j == N - 1 and wall or omega[i][j + 1]
  local above, below = i == 2 and wall - 2 / h or omega[i - 1][j], i == N - 1 and wall or omega[i + 1][j]
  local u, v = (psi[i - 1][j] - psi[i + 1][j]) / (2 * h), (psi[i][j - 1] - psi[i][j + 1]) / (2 * h)
  local carried = (u * (right - left) + v * (above - below)) / (2 * h)
  local spread = (left + right + above + below - 4 * omega[i][j]) / h ^ 2
  out[i][j] = omega[i][j] + dt * (spread / REYNOLDS - carried)
end)

local psi = offload.ring(device:zeros { N, N }, device:zeros { N, N })
local omega = offload.ring(device:zeros { N, N }, device:zeros { N, N })
local step = device:graph(function()
  relax({ N, N }, psi.current, omega.current, psi.next)
  transport({ N, N }, psi.next, omega.current, omega.next)
end)

-- psi anywhere in the unit square, from the four points around. Both plain Lua and a kernel call this.
local function psi_at(x, y)
  local i, down = math.modf(math.min(math.max(y, 0), 0.99999) / h + 1)
  local j, across = math.modf(math.min(math.max(x, 0), 0.99999) / h + 1)
  local function along(row) return (1 - across) * row[j] + across * row[j + 1] end
  return (1 - down) * along(psi.current[i]) + down * along(psi.current[i + 1])
end

-- The speed along the vertical centre line at the reference's heights.
local function centre_line()
  local speeds = {}
  for index, point in ipairs(REFERENCE) do
    speeds[index] = (psi_at(0.5, 1 - point[1] - h) - psi_at(0.5, 1 - point[1] + h)) / (2 * h)
  end
  return speeds
end

local speeds = centre_line()
for steps = STEPS_PER_REPORT, MOST_STEPS, STEPS_PER_REPORT do
  for _ = 1, STEPS_PER_REPORT do
    step:run()
    psi:advance()
    omega:advance()
  end
  local earlier, change = speeds, 0.0
  speeds = centre_line()
  for index, speed in ipairs(speeds) do change = change + math.abs(speed - earlier[index]) end
  print(("step %5d  change %.2e"):format(steps, change))
  io.stdout:flush()
  if change < STEADY then break end
end

print "\nthe stream function:"
offload.show(psi.current:get(), { height = 16 })

-- The root of the speed, with a bright streamline wherever the band changes. Bands narrow towards zero,
-- so that the weak eddies in the corners show.
local picture, pixel = device:empty { 384, 384 }, 1 / 384
local function band(x, y) return 40 * offload.math.sign(psi_at(x, y)) * math.abs(psi_at(x, y)) ^ 0.5 // 1 end
device:each(picture, function(row, column)
  local x, y = (column - 0.5) * pixel, (row - 0.5) * pixel
  local flow = offload.vec(psi_at(x, y - h / 2) - psi_at(x, y + h / 2), psi_at(x - h / 2, y) - psi_at(x + h / 2, y)) / h
  local line = band(x, y) ~= band(x + pixel, y) or band(x, y) ~= band(x, y + pixel)
  picture[row][column] = math.sqrt(flow:length()) + (line and 0.3 or 0)
end)
offload.save(picture_path, picture, { min = 0, max = 1 })
print("wrote " .. picture_path)

print "\n     y         u  reference"
local max_error = 0.0
for index, point in ipairs(REFERENCE) do
  print(("%.4f  %8.5f   %8.5f"):format(point[1], speeds[index], point[2]))
  local difference = math.abs(speeds[index] - point[2])
  max_error = math.max(max_error, difference == difference and difference or math.huge)
end
local stats = step:stats()
print(("graph: builds=%d patches=%d"):format(stats.builds, stats.patches))
print(("max_error=%.5f"):format(max_error))
if max_error >= ACCEPTABLE then os.exit(1, true) end
