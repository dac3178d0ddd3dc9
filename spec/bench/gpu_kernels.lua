-- OpenCL C through offload-cc, against the same kernels in CUDA C through NVRTC.
local report = require "spec.bench.support.report"

report.section "Kernels on CUDA"
local dev = report.device("cuda", "six kernels")
if not dev then return end

local N, PRIME, SIDE, MATRIX, BODIES, REPEATS = 1 << 26, 67108859, 8192, 2048, 1 << 16, 10

local ours = dev:program_file "spec/bench/kernels.cl"
local theirs = dev:program_file("spec/bench/kernels.cu", {
  lang = "cuda",
  signatures = {
    triad = "float *, const float *, const float *, float, int",
    stencil = "const float *, float *, int, int",
    map = "const float *, float *",
    reduce = "const float *, float *",
    collective = "const float *, float *",
    product = "const float *, const float *, float *, int",
    nbody = "const float4 *, float4 *, int",
  },
})

local b, c, out, expected = dev:empty(N), dev:empty(N), dev:empty(N), dev:empty(N)
local tools = dev:program [=[
  kernel void ramp(global float *x) { x[get_global_id(0)] = get_global_id(0) % 1021 / 256.0f; }
  kernel void differ(global const float *x, global const float *y, global int *found) {
    size_t i = get_global_id(0);
    if (!(fabs(x[i] - y[i]) <= 1e-3f * (1 + fabs(y[i])))) *found = 1;
  }
]=]
tools.ramp(N, b)
tools.ramp(N, c)

local function line(n) return { (n + 255) // 256 * 256, group = 256 } end
local function square(n, x, y) return { n, n, group = { x, y } } end

-- Each case launches into `to`. Ours names a group size only where the kernel needs one.
local CASES = {
  { "triad", function(to) ours.triad(N, to, b, c, 3) end, function(to) theirs.triad(line(N), to, b, c, 3, N) end },
  { "triad-prime", function(to) ours.triad(PRIME, to, b, c, 3) end,
    function(to) theirs.triad(line(PRIME), to, b, c, 3, PRIME) end },
  { "stencil", function(to) ours.stencil({ SIDE, SIDE }, b, to, SIDE, SIDE) end,
    function(to) theirs.stencil(square(SIDE, 32, 8), b, to, SIDE, SIDE) end },
  { "exp-sin", function(to) ours.map(N, b, to) end, function(to) theirs.map(line(N), b, to) end },
  { "reduction", function(to) ours.reduce(line(N), b, to) end, function(to) theirs.reduce(line(N), b, to) end },
  { "tiled-product", function(to) ours.product(square(MATRIX, 16, 16), b, c, to, MATRIX) end,
    function(to) theirs.product(square(MATRIX, 16, 16), b, c, to, MATRIX) end },
  { "n-body", function(to) ours.nbody(BODIES, b, to, BODIES) end,
    function(to) theirs.nbody(line(BODIES), b, to, BODIES) end },
}

local function time(launch, to)
  to:fill(0)
  return report.time(function()
    for _ = 1, REPEATS do launch(to) end
    dev:sync()
  end, { per = REPEATS, rounds = 5 })
end

local times, baselines, found = {}, {}, dev:zeros(1, "i32")
for index, case in ipairs(CASES) do
  baselines[index], times[index] = time(case[3], expected), time(case[2], out)
  tools.differ(N, out, expected, found)
  assert(found[1] == 0, "CUDA C gives another result for " .. case[1])
  report.row { name = case[1], ours = times[index], baseline = baselines[index], against = "CUDA C" }
end
report.row { name = "geometric mean", ours = report.geometric_mean(times),
  baseline = report.geometric_mean(baselines), against = "CUDA C", at_least = 0.95 }

local collective = dev:kernel [=[
  kernel void collective(global const float *in, global float *sums) {
    float sum = work_group_reduce_add(in[get_global_id(0)]);
    if (get_local_id(0) == 0) sums[get_group_id(0)] = sum;
  }
]=]
for _, group in ipairs { 64, 256, 1024 } do
  local range = { N, group = group }
  local baseline = time(function(to) theirs.collective(range, b, to) end, expected)
  local taken = time(function(to) collective(range, b, to) end, out)
  tools.differ(N, out, expected, found)
  assert(found[1] == 0, "CUDA C gives another result for work_group_reduce_add")
  report.row { name = ("work_group_reduce_add of %d"):format(group), ours = taken, baseline = baseline,
    against = "warp shuffles", at_least = 1 / 1.1 }
end
