-- The lid-driven cavity at a Reynolds number of 100, by stream function and vorticity.
--
-- One graph makes a step from the current fields to the next. Swapping its params then turns the
-- output into the input: the graph is patched, not captured again, and nothing is copied.
--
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

local program = device:program([=[
  #define H (1.0f / (N - 1))

  /* Row 0 is the lid, which moves to the right at speed 1. Only inner points have work-items. */
  static int inner_point(void) { return (get_global_id(1) + 1) * N + get_global_id(0) + 1; }

  /* One Jacobi sweep towards laplacian(psi) = -omega. */
  kernel void relax(global const float *psi, global const float *omega, global float *next) {
    int i = inner_point();
    next[i] = (psi[i - 1] + psi[i + 1] + psi[i - N] + psi[i + N] + H * H * omega[i]) / 4;
  }

  /* The flow carries vorticity along, and viscosity spreads it. */
  kernel void transport(global const float *psi, global const float *omega, global float *next,
                        float viscosity, float dt) {
    int i = inner_point(), x = get_global_id(0) + 1, y = get_global_id(1) + 1;
    /* At a wall, no slip fixes the vorticity (Thom's formula). */
    float wall = -2 * psi[i] / (H * H);
    float left = x == 1 ? wall : omega[i - 1], right = x == N - 2 ? wall : omega[i + 1];
    float above = y == 1 ? wall - 2 / H : omega[i - N], below = y == N - 2 ? wall : omega[i + N];

    float u = (psi[i - N] - psi[i + N]) / (2 * H), v = (psi[i - 1] - psi[i + 1]) / (2 * H);
    float carried = (u * (right - left) + v * (above - below)) / (2 * H);
    float spread = (left + right + above + below - 4 * omega[i]) / (H * H);
    next[i] = omega[i] + dt * (viscosity * spread - carried);
  }

  /* psi anywhere in the unit square, from the four points around. */
  static float psi_at(global const float *psi, float x, float y) {
    float2 place = clamp((float2)(x, y), 0.0f, 0.99999f) * (N - 1), part = place - floor(place);
    int i = (int)place.y * N + (int)place.x;
    return mix(mix(psi[i], psi[i + 1], part.x), mix(psi[i + N], psi[i + N + 1], part.x), part.y);
  }

  /* Bands that narrow towards zero, so that the weak eddies in the corners show. */
  static int band(float psi) { return floor(40 * copysign(sqrt(fabs(psi)), psi)); }

  /* The root of the speed, crossed by a bright streamline wherever the band changes. */
  kernel void paint(global const float *psi, global float *picture) {
    float pixel = 1.0f / get_global_size(0);
    float x = (get_global_id(0) + 0.5f) * pixel, y = (get_global_id(1) + 0.5f) * pixel;
    float u = psi_at(psi, x, y - H / 2) - psi_at(psi, x, y + H / 2);
    float v = psi_at(psi, x - H / 2, y) - psi_at(psi, x + H / 2, y);
    int here = band(psi_at(psi, x, y));
    bool line = here != band(psi_at(psi, x + pixel, y)) || here != band(psi_at(psi, x, y + pixel));
    picture[get_global_id(1) * get_global_size(0) + get_global_id(0)] = sqrt(hypot(u, v) / H) + (line ? 0.3f : 0);
  }
]=], { defines = { N = N } })

local function field() return offload.param(device:zeros { N, N }) end
local psi, next_psi, omega, next_omega = field(), field(), field(), field()

local h = 1 / (N - 1)
local dt = 0.2 * REYNOLDS * h ^ 2 -- diffusion is stable up to 0.25
local inner = { N - 2, N - 2 }
local step = device:graph(function()
  program.relax(inner, psi, omega, next_psi)
  program.transport(inner, next_psi, omega, next_omega, 1 / REYNOLDS, dt)
end)

---The speed along the vertical centre line at the reference's heights.
---@return number[]
local function centre_line()
  local grid, middle, speeds = psi:get():totable(), (N + 1) // 2, {}
  local function u(row) return (grid[row - 1][middle] - grid[row + 1][middle]) / (2 * h) end
  for index, point in ipairs(REFERENCE) do
    local row, fraction = math.modf((1 - point[1]) / h + 1)
    speeds[index] = (1 - fraction) * u(row) + fraction * u(row + 1)
  end
  return speeds
end

local speeds = centre_line()
for steps = STEPS_PER_REPORT, MOST_STEPS, STEPS_PER_REPORT do
  for _ = 1, STEPS_PER_REPORT do
    step:run()
    offload.swap(psi, next_psi)
    offload.swap(omega, next_omega)
  end
  local earlier, change = speeds, 0.0
  speeds = centre_line()
  for index, speed in ipairs(speeds) do change = change + math.abs(speed - earlier[index]) end
  print(("step %5d  change %.2e"):format(steps, change))
  io.stdout:flush()
  if change < STEADY then break end
end

print "\nthe stream function:"
offload.show(psi:get(), { height = 16 })

local picture = device:empty { 384, 384 }
program.paint(picture.range, psi, picture)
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
