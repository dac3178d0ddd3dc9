-- How soon a kernel that was never compiled runs on the host device, and what building costs the
-- calling thread. BENCH_RELEASED names the tree of the last release, built, to compare with.
local offload = require "offload"
local cpu = require "spec.bench.support.cpu"
local report = require "spec.bench.support.report"

local RELEASED = os.getenv "BENCH_RELEASED"
local ROUNDS, START_ROUNDS = 7, 51

local PRELUDE = [[
  local offload = require "offload"
  local dev = offload.device "host"
  local function time(name, work)
    local start = offload.clock()
    work()
    dev:sync()
    print(name, offload.clock() - start)
  end
]]

-- The figures that the script prints in a new process, with an empty cache.
local function run_cold(build, script)
  return cpu.with_folder(function(folder)
    return report.command({ build .. "/bin/offload", "-e", PRELUDE .. script }, { OFFLOAD_CACHE_DIR = folder })
  end)
end

local BUILD = os.getenv "OFFLOAD_BUILD" or "build"

local function compare(name, script, at_least)
  local ours, theirs = {}, {}
  for round = 1, ROUNDS do
    ours[round] = run_cold(BUILD, script).seconds
    theirs[round] = RELEASED and run_cold(RELEASED .. "/build", script).seconds
  end
  report.row { name = name, ours = report.median(ours), baseline = theirs[1] and report.median(theirs),
    against = "the release", at_least = at_least }
end

-- From the start of the process, with no compiler and an empty cache, against the release with a warm one.
local function compare_pack(name, device, script)
  cpu.with_folder(function(folder)
    local function run(build, environment, ...)
      local start = offload.clock()
      report.command({ build .. "/bin/offload", "--device", device, "-e", script, ... }, environment)
      return offload.clock() - start
    end
    local pack, warm = folder .. "/start.pack", { OFFLOAD_CACHE_DIR = folder .. "/warm" }
    run(BUILD, {}, "--pack", pack)
    local ours, theirs = {}, {}
    for round = 0, START_ROUNDS do
      local empty = folder .. "/" .. round
      ours[round] = run(BUILD, { OFFLOAD_PACK = pack, OFFLOAD_CC = "/none", OFFLOAD_CACHE_DIR = empty })
      theirs[round] = RELEASED and run(RELEASED .. "/build", warm)
    end
    report.row { name = name, ours = report.median(ours), baseline = theirs[1] and report.median(theirs),
      against = "the release", at_most = 1.2 }
  end)
end

local function many_kernels(count, factor)
  local kernels = {}
  for index = 1, count do
    kernels[index] = ([[
      kernel void k%d(global const float *x, global float *y, int n) {
        int i = get_global_id(0);
        float sum = 0;
        for (int j = max(i - %d, 0); j < min(i + 2, n); j++) sum += x[j] * %d;
        y[i] = sqrt(fabs(sum));
      }]]):format(index, index, factor)
  end
  return table.concat(kernels, "\n")
end

report.section "A first use, in a new process with an empty cache, on the CPU"
local ARRAY = "local x = dev:full(100000, 1);\n"
compare("a new expression", ARRAY .. "time('seconds', function() (x * 2 + x):eval() end)", 1.5)
compare("another, after it", ARRAY .. "(x - 1):eval(); time('seconds', function() (x * 2 + x):eval() end)", 1.5)
compare("a first sum", ARRAY .. "time('seconds', function() x:sum() end)", 1.5)
compare("a first sort", ARRAY .. "time('seconds', function() x:sort() end)", 1.5)
compare("the first launch from a file of 50 kernels", ARRAY .. ([[
  local y = dev:empty(#x)
  time("seconds", function() dev:program(%q).k25(256, x, y, 256) end)]]):format(many_kernels(50, 1)), 5)

report.section "A reload in the background, on the CPU"
do
  local dev = offload.device "host"
  local x, y = dev:zeros(256), dev:zeros(256)
  local prog = dev:program(many_kernels(4, 1))
  local function frame() for index = 1, 4 do prog["k" .. index](256, x, y, 256) end end
  local graph, longest = dev:graph(frame), {}
  for round = 1, ROUNDS do
    longest[round] = 0
    local function held(work, ...)
      local start = offload.clock()
      local result = work(...)
      longest[round] = math.max(longest[round], offload.clock() - start)
      return result
    end
    -- The factor is one that no cache has seen.
    local build <close> = held(prog.reload, prog, many_kernels(4, math.random(1 << 30)), { background = true })
    while not held(build.ready, build) do
      held(frame)
      os.execute "sleep 0.002"
    end
    held(build.wait, build)
    held(graph.run, graph)
    held(frame)
  end
  report.row { name = "the longest that it holds the calling thread", ours = report.median(longest), baseline = 2e-3,
    against = "the limit", at_most = 1 }
end

report.section "Ten times as many programs, all alive, on the CPU"
do
  local function seconds(count)
    return run_cold(BUILD, ([[
      local source, kept = "kernel void k(global int *x) { *x = 1; }", {}
      dev:program(source)
      time("seconds", function() for i = 1, %d do kept[i] = dev:kernel(source) end end)]]):format(count)).seconds
  end
  report.row { name = "16,000 programs", ours = seconds(16000), baseline = seconds(1600), against = "1,600",
    at_most = 15 }
end

report.section "From the start to the first result, out of a pack"
for _, device in ipairs { "host", pcall(offload.device, "cuda") and "cuda" or nil } do
  compare_pack("an expression and a sum, on " .. device, device,
    "local x = offload.device():arange(1000); assert((x * 2 + 1):eval():sum() == 1e6)")
end
