-- How soon the host device answers: a small launch, a cold build, and a new process.
local cpu = require "spec.bench.support.cpu"
local report = require "spec.bench.support.report"

local source = assert(cpu.read "spec/bench/kernels.cl")

local function run_lua(script, environment)
  return report.command({ arg[-1], "-e", script }, environment)
end

report.section "A small launch and its wait, on the CPU"
do
  -- The second kernel has a loop, so it is not known to be short and goes to a worker.
  local cases = {
    { name = "triad-256", kernel = "triad", repeats = 2000, range = { 256 },
      arguments = { "o256", "a256", "a256", "f3" }, at_least = 10 },
    { name = "reduction-256", kernel = "reduce", repeats = 2000, range = { 256, group = { 256 } },
      arguments = { "a256", "o1" } },
  }
  local program, theirs = cpu.device:program(source), cpu.run_peer(cpu.pocl, source, cases)
  for _, case in ipairs(cases) do
    report.row { name = case.name, ours = cpu.run(program, case), baseline = theirs[case.name],
      against = "C on PoCL", at_least = case.at_least }
  end
end

report.section "A cold build of four kernels and a launch of each, on the CPU"
do
  local four = source:match "^(.-)#define TILE"
  local cases = {
    { name = "triad", kernel = "triad", repeats = 1, range = { 256 }, arguments = { "o256", "a256", "a256", "f3" } },
    { name = "stencil", kernel = "stencil", repeats = 1, range = { 16, 16 },
      arguments = { "a256", "o256", "i16", "i16" } },
    { name = "map", kernel = "map", repeats = 1, range = { 256 }, arguments = { "a256", "o256" } },
    { name = "reduce", kernel = "reduce", repeats = 1, range = { 256, group = { 256 } }, arguments = { "a256", "o1" } },
  }
  local script = ([[
    local offload = require "offload"
    local device = offload.device "host"
    local a, b = device:zeros(256), device:zeros(256)
    local start = offload.clock()
    local program = device:program(%q)
    program.triad(256, a, b, b, 3)
    program.stencil({ 16, 16 }, a, b, 16, 16)
    program.map(256, a, b)
    program.reduce({ 256, group = 256 }, a, b)
    device:sync()
    print("first", offload.clock() - start)]]):format(four)
  local ours, theirs = {}, {}
  for round = 1, 3 do
    ours[round] = cpu.with_folder(function(folder) return run_lua(script, { OFFLOAD_CACHE_DIR = folder }).first end)
    theirs[round] = cpu.with_folder(function(folder) return cpu.run_peer(cpu.pocl, four, cases, folder).first end)
  end
  report.row { name = "build", ours = report.median(ours), baseline = theirs[1] and report.median(theirs),
    against = cpu.pocl.name, at_least = 3 }
end

report.section "From the start of a process to a first result, with warm caches, on the CPU"
do
  local triad = source:match "kernel void triad.-}"
  local script = ([[
    local device = require "offload".device "host"
    local a, b, c = device:full(256, 1), device:full(256, 1), device:full(256, 1)
    device:kernel(%q)(256, a, b, c, 3)
    print("result", a[1])
    print("megabytes", io.open "/proc/self/status":read "a":match "VmHWM:%%s*(%%d+)" * 1024 / 1e6)]]):format(triad)
  local figures
  local seconds = report.time(function() figures = run_lua(script) end, { rounds = 15 })
  assert(figures.result == 4)
  local theirs = cpu.pocl.vendors and report.python("cpu_pyopencl", "pyopencl", { triad }, cpu.environment(cpu.pocl))
  report.row { name = "time", ours = seconds, baseline = theirs and theirs.start, against = "PyOpenCL", at_least = 10 }
  report.row { name = "peak memory", ours = figures.megabytes, baseline = 20, against = "the limit", unit = "MB",
    at_most = 1 }
end
