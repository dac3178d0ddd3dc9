-- The six kernels in Lua, with their checks, against our OpenCL C and against Numba.
local cpu = require "spec.bench.support.cpu"
local kernels = require "spec.bench.support.lua_kernels"
local report = require "spec.bench.support.report"

local NAMES = { "triad", "stencil", "map", "reduce", "product", "nbody" }

-- For each kernel, its launch in Lua and in OpenCL C. `out` is what both write.
local function launches(dev, out, n, side, matrix, bodies)
  local b, c = dev:random(n, { seed = 1 }), dev:random(n, { seed = 2 })
  local function view(array, rows, columns) return array:slice(1, rows * columns):reshape { rows, columns } end
  local line, tiles = { n, group = 256 }, { matrix, matrix, group = { 16, 16 } }
  return {
    triad = { { n, out, b, c, 3 }, { n, out, b, c, 3 } },
    stencil = { { { side, side }, view(b, side, side), view(out, side, side) },
      { { side, side }, b, out, side, side } },
    map = { { n, b, out }, { n, b, out } },
    reduce = { { line, b, out }, { line, b, out } },
    product = { { tiles, view(b, matrix, matrix), view(c, matrix, matrix), view(out, matrix, matrix) },
      { tiles, b, c, out, matrix } },
    nbody = { { bodies, view(b, bodies, 4), view(out, bodies, 4) }, { bodies, b, out, bodies } },
  }
end

local function mean(times)
  local list = {}
  for i, name in ipairs(NAMES) do
    if not times[name] then return nil end
    list[i] = times[name]
  end
  return report.geometric_mean(list)
end

-- Seconds from a function to its first result, in a new process with an empty cache.
local FIRST_RESULT = [[
  local offload = require "offload"
  local triad, dev = require("spec.bench.support.lua_kernels").triad, offload.device %q
  local a, b = dev:array { 1, 2, 3 }, dev:array { 1, 2, 3 }
  local start = offload.clock()
  dev:kernel(triad)(3, a, b, b, 3)
  assert(a[1] == 4)
  print("first", offload.clock() - start)
]]

local function compare(selector, repeats, ...)
  local dev = report.device(selector, "six kernels in Lua")
  if not dev then return end
  local program, out, ours, theirs = dev:program_file "spec/bench/kernels.cl", dev:empty((...)), {}, {}
  local cases = launches(dev, out, ...)
  for _, name in ipairs(NAMES) do
    local works, sums = {}, {}
    for i, kernel in ipairs { dev:kernel(kernels[name]), program:kernel(name) } do
      works[i] = function()
        for _ = 1, repeats do kernel(table.unpack(cases[name][i])) end
        dev:sync()
      end
      out:fill(0)
      works[i]()
      sums[i] = out:dot(out)
    end
    assert(math.abs(sums[1] / sums[2] - 1) < 1e-4, "Lua gives another result for " .. name)
    ours[name], theirs[name] = table.unpack(report.time_in_turns(works, { rounds = 7, per = repeats }))
    report.row { name = name, ours = ours[name], baseline = theirs[name], against = "OpenCL C", at_least = 0.75 }
  end
  report.row { name = "geometric mean", ours = mean(ours), baseline = mean(theirs), against = "OpenCL C",
    at_least = 0.9 }
  local numba = report.python("numba_kernels", "numba", { selector, repeats, ... }, { NUMBA_NUM_THREADS = cpu.threads })
  for _, name in ipairs(numba.triad and NAMES or {}) do
    report.row { name = name, ours = ours[name], baseline = numba[name], against = "Numba" }
  end
  report.row { name = "geometric mean", ours = mean(ours), baseline = mean(numba), against = "Numba", at_least = 1 }
  local first = cpu.with_folder(function(folder)
    return report.command({ arg[-1], "-e", FIRST_RESULT:format(selector) }, { OFFLOAD_CACHE_DIR = folder }).first
  end)
  report.row { name = "first result", ours = first, baseline = numba.first, against = "Numba", at_least = 2 }
end

report.section "Kernels in Lua on the CPU"
compare("host", 3, 1 << 20, 1024, 512, 4096)

do
  local BODIES, dev = 1024, cpu.device
  local bodies, accelerations = dev:random({ BODIES, 4 }, { seed = 1 }), dev:empty { BODIES, 4 }
  local kernel, rows, results = dev:kernel(kernels.nbody), bodies:totable(), {}
  local ours = report.time(function()
    kernel(BODIES, bodies, accelerations)
    dev:sync()
  end)
  local plain = report.time(function()
    for i = 1, BODIES do kernels.nbody(i, rows, results) end
  end, { rounds = 1 })
  assert(math.abs(results[1][1] / accelerations[1][1] - 1) < 1e-3)
  report.row { name = "n-body", ours = ours, baseline = plain, against = "plain Lua", at_least = 100 }
end

report.section "Kernels in Lua on CUDA"
compare("cuda", 5, 1 << 26, 8192, 2048, 1 << 16)
