-- The host device runs chains of a graph's nodes tile by tile, which shows in nothing but their speed.
local harness = require "spec.support.harness"

local PRELUDE = [==[
local offload = require "offload"
local dev = offload.device "host"
local program = dev:program [=[
  #define CELL int x = get_global_id(0), y = get_global_id(1), m = get_global_size(0), i = y * m + x
  #define ROWS (int)get_global_size(1)
  kernel void heat(global float *v, global const float *u, int r) {
    CELL;
    v[i] = x && x < m - 1 && y >= r && y < ROWS - r ? .25f * (u[i - 1] + u[i + 1] + u[i - r * m] + u[i + r * m]) : u[i];
  }
  kernel void clamped(global float *v, global const float *u, int r) {
    CELL;
    v[i] = v[i] / 2 + (u[max(y - r, 0) * m + min(x + 1, m - 1)] - u[min(y + 1, ROWS - 1) * m + x]) / 4;
  }
  kernel void sideways(global float *v, global const float *u, int r) {
    int y = get_global_id(0), x = get_global_id(1), m = get_global_size(1);
    v[y * m + x] = (u[min(y + r, (int)get_global_size(0) - 1) * m + x] + u[y * m + x]) / 2;
  }
  kernel void wrapped(global float *v, global const float *u, int r) { CELL; v[i] = u[(y + r) % ROWS * m + x]; }
  kernel void flipped(global float *v, global const float *u, int r) { CELL; v[i] = u[(ROWS - 1 - y) * m + x] + r; }
  kernel void blocked(global float *v, global const float *u, int r) {
    local float cells[4];
    CELL;
    cells[get_local_id(1)] = u[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    v[i] = cells[(get_local_id(1) + r) % 4] - v[i] / 2;
  }
  kernel void stall(global float *v, global const float *u) {
    CELL;
    float sum = u[i];
    while (sum > 1) sum += 1;
    v[i] = sum;
  }
  kernel void pick(global float *v, global const float *u) { CELL; v[i] = u[i + (int)u[i]]; }
]=]
local smooth = dev:kernel(function(i, j, v, u, r)
  if i > r and i <= u.shape[1] - r and j > 1 then v[i][j] = (u[i - r][j - 1] + u[i + r][j] + v[i][j]) / 3 end
end)
]==]

local function run(source, environment)
  environment = environment or {}
  environment.OFFLOAD_HOST_CACHE = 1 << 16
  local output, status = harness.run(PRELUDE .. source, environment)
  assert(status == 0, output)
  return output
end

local RANDOM_CHAINS = [[
local ROWS, COLUMNS, ARRAYS = 512, 160, 3
local RANGE = { COLUMNS, ROWS }
local function launch(kernel, range) return function(v, u, r) kernel(range, v, u, r) end end
local heat, lua = launch(program.heat, RANGE), launch(smooth, { ROWS, COLUMNS })
local KINDS = { heat, heat, heat, heat, lua, lua, lua, launch(program.clamped, RANGE), launch(program.wrapped, RANGE),
  launch(program.flipped, RANGE), launch(program.blocked, { COLUMNS, ROWS, group = { 1, 4 } }),
  launch(program.sideways, { ROWS, COLUMNS }), launch(program.heat, { COLUMNS, ROWS - 3, offset = { 0, 3 } }),
  launch(program.heat, { COLUMNS // 2, ROWS * 2 }), function(v, u) v:copy(u) end, function(v) v:fill(0.5) end }

-- Each of the arrays has a double, which its param may be moved to.
local function world()
  local arrays = {}
  for i = 1, 2 * ARRAYS do arrays[i] = dev:random((ROWS + 8) * COLUMNS, { seed = i }):eval() end
  return arrays
end
local function view(array, skip) return array:slice(skip + 1, skip + ROWS * COLUMNS):reshape { ROWS, COLUMNS } end
local function random_skip() return math.random(3) == 1 and math.random(0, 8 * COLUMNS) or 0 end

for seed = 1, os.getenv "OFFLOAD_SPEC_FULL" and 100 or 4 do
  math.randomseed(seed)
  local steps, plain, graphed = {}, world(), world()
  for i = 1, 24 do
    local to = math.random(ARRAYS)
    steps[i] = { run = KINDS[math.random(#KINDS)], to = to, from = (to + math.random(0, ARRAYS - 2)) % ARRAYS + 1,
      skip = random_skip(), varies = math.random(4) == 1 }
  end
  local reach, skips, sides = 1, { 0, 0, 0 }, { 0, 0, 0 }
  local function current(arrays, i) return view(arrays[2 * i - sides[i] ], skips[i]) end
  local reach_param, params = offload.param(reach), {}
  for i = 1, ARRAYS do params[i] = offload.param(current(graphed, i)) end
  local function issue(arrays, captured)
    for _, step in ipairs(steps) do
      local u = step.varies and (captured and params[step.from] or current(arrays, step.from))
        or view(arrays[2 * step.from], step.skip)
      step.run(view(arrays[2 * step.to], 0), u, step.varies and (captured and reach_param or reach) or 1)
    end
  end
  local yes = dev:full(1, 1)
  local graph <close> = dev:graph(function(g) g:loop(yes, function() issue(graphed, true) end, 2) end)
  for _ = 1, 4 do
    graph:run()
    issue(plain)
    issue(plain)
    local i = math.random(ARRAYS)
    reach, skips[i], sides[i] = math.random(0, 40), random_skip(), math.random(0, 1)
    reach_param:set(reach)
    params[i]:set(current(graphed, i))
  end
  for i = 1, 2 * ARRAYS do assert(plain[i]:bytes() == graphed[i]:bytes(), "seed " .. seed) end
end
]]

-- The first node never ends in its last row, so only a tile can take the second to the first row.
local STALLED = [[
local SHAPE = { 1024, 256 }
for _, second in ipairs { program.heat, smooth } do
  local u, v, w = dev:full(SHAPE, 1), dev:zeros(SHAPE), dev:zeros(SHAPE)
  local graph <close> = dev:graph(function()
    program.stall(u.range, v, u)
    second(second == smooth and SHAPE or u.range, w, v, 1)
  end)
  graph:run()
  w:fill(0)
  u[1024][256] = 2
  dev:sync()
  graph:run()
  os.execute "sleep 0.3"
  dev:cancel()
  print(w[2][2] > 0)
  assert(w[1023][256] == 0)
  u[1024][256] = 1
  graph:run()
  assert(w[1023][256] > 0)
end
]]

describe("a chain of stencils on the host device", function()
  for _, setting in ipairs { { threads = 1, fusion = 1 }, { threads = 5, fusion = 1 }, { threads = 5, fusion = 0 } } do
    local title = ("gives the bits of plain launches with %d threads and OFFLOAD_FUSION=%d, also after changes")
    it(title:format(setting.threads, setting.fusion), function()
      run(RANDOM_CHAINS, { OFFLOAD_THREADS = setting.threads, OFFLOAD_FUSION = setting.fusion })
    end)
  end

  it("is tiled, in OpenCL C and in Lua, and can be cancelled", function()
    assert.equal("true\ntrue\n", run(STALLED, { OFFLOAD_THREADS = 1, OFFLOAD_FUSION = 1 }))
  end)

  it("is not tiled with OFFLOAD_FUSION=0", function()
    assert.equal("false\nfalse\n", run(STALLED, { OFFLOAD_THREADS = 1, OFFLOAD_FUSION = 0 }))
  end)

  it("reports the fault of the first node that has one", function()
    local output = run([[
      local u, v, w = dev:zeros { 1024, 256 }, dev:zeros { 1024, 256 }, dev:zeros { 1024, 256 }
      local graph <close> = dev:graph(function()
        program.heat(u.range, v, u, 1)
        program.pick(u.range, w, v)
        program.heat(u.range, u, w, 1)
        program.heat(u.range, v, u, 1)
      end)
      graph:run(2)
      u[1024][256] = 9
      graph:run()
      print(select(2, pcall(dev.sync, dev)))]])
    assert.matches("'pick'.*262152", output)
  end)
end)
