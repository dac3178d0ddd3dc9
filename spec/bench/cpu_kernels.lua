-- The host device against other OpenCL runtimes and OpenMP: same source, same threads.
local cpu = require "spec.bench.support.cpu"
local report = require "spec.bench.support.report"

local N, PRIME, SIDE, MATRIX, BODIES, LARGE = 1 << 20, 1048573, 1024, 512, 4096, 1 << 26

local function case(name, kernel, repeats, range, format, ...)
  local arguments = {}
  for word in format:format(...):gmatch "%S+" do arguments[#arguments + 1] = word end
  return { name = name, kernel = kernel, repeats = repeats, range = range, arguments = arguments }
end

local function triad(name, repeats, n) return case(name, "triad", repeats, { n }, "o%d a%d a%d f3", n, n, n) end

local CASES = {
  triad("triad", 20, N),
  triad("triad-prime", 10, PRIME),
  case("stencil", "stencil", 20, { SIDE, SIDE }, "a%d o%d i%d i%d", SIDE * SIDE, SIDE * SIDE, SIDE, SIDE),
  case("exp-sin", "map", 5, { N }, "a%d o%d", N, N),
  case("reduction", "reduce", 5, { N, group = { 256 } }, "a%d o%d", N, N // 256),
  case("tiled-product", "product", 1, { MATRIX, MATRIX, group = { 16, 16 } }, "a%d a%d o%d i%d",
    MATRIX * MATRIX, MATRIX * MATRIX, MATRIX * MATRIX, MATRIX),
  case("n-body", "nbody", 1, { BODIES }, "a%d o%d i%d", 4 * BODIES, 4 * BODIES, BODIES),
}

local source = assert(cpu.read "spec/bench/kernels.cl")
local program = cpu.device:program(source)

local function run_here()
  local times, sums = {}, {}
  for _, each in ipairs(CASES) do times[each.name], sums[each.name] = cpu.run(program, each) end
  return times, sums
end

-- Intel's runtime is close enough for a busy spell to decide, so it and the host device take turns.
local our_turns, intel_turns, sums = {}, {}, nil
for turn = 1, 7 do
  our_turns[turn], sums = run_here()
  intel_turns[turn] = cpu.run_peer(cpu.intel, source, CASES)
end
local ours = report.medians(our_turns)

-- Prints a peer's rows, and returns its times.
local function compare(peer, figures)
  report.section(("Kernels on %d CPU threads, against %s"):format(cpu.threads, peer.name))
  figures = figures or cpu.run_peer(peer, source, CASES)
  for _, each in ipairs(CASES) do
    local name = each.name
    assert(not figures[name] or math.abs(figures[name .. ".sum"] / sums[name] - 1) < 1e-4,
      ("%s gives another result for %s"):format(peer.name, name))
    report.row { name = name, ours = ours[name], baseline = figures[name], against = peer.name }
  end
  return figures
end

local function mean(times)
  local list = {}
  for index, each in ipairs(CASES) do
    if not times[each.name] then return nil end
    list[index] = times[each.name]
  end
  return report.geometric_mean(list)
end

local pocl, pocl7, intel = compare(cpu.pocl), compare(cpu.pocl7), compare(cpu.intel, report.medians(intel_turns))

report.section "Kernels on the CPU, in all"
local best, worst = {}, CASES[1].name
for _, each in ipairs(CASES) do
  local name = each.name
  best[name] = pocl7[name] and math.min(pocl7[name], intel[name] or math.huge) or intel[name]
  if best[name] and best[worst] and best[name] / ours[name] < best[worst] / ours[worst] then worst = name end
end
report.row { name = "geometric mean", ours = mean(ours), baseline = mean(pocl), against = cpu.pocl.name,
  at_least = 1.5 }
report.row { name = "geometric mean", ours = mean(ours), baseline = mean(best), against = "best of newer",
  at_least = 1 }
report.row { name = "worst: " .. worst, ours = ours[worst], baseline = best[worst], against = "best of newer",
  at_least = 0.7 }

-- The two take turns, since a machine's memory bandwidth varies with what else it runs.
local here, openmp = {}, {}
for turn = 1, 5 do
  here[turn] = cpu.run(program, triad("triad", 1, LARGE))
  openmp[turn] = report.c("cpu_openmp", { LARGE }, { OMP_NUM_THREADS = cpu.threads }).triad
end
report.row {
  name = "triad out of cache, 768 MiB",
  ours = report.median(here),
  baseline = openmp[1] and report.median(openmp),
  against = "OpenMP",
  at_least = 0.9,
}
