-- What checks cost: the default against `checks = false`, on the host and on CUDA.
local cpu = require "spec.bench.support.cpu"
local report = require "spec.bench.support.report"

local REGULAR, IRREGULAR = assert(cpu.read "spec/bench/kernels.cl"), assert(cpu.read "spec/bench/irregular.cl")
local AGAINST = "checks = false"

-- On the host the arrays fit in the caches, where tests cannot hide behind memory.
local DEVICES = {
  { selector = "host", count = 1 << 18, side = 512, matrix = 256, bodies = 2048, irregular_target = 1.3 },
  { selector = "cuda", count = 1 << 24, side = 4096, matrix = 2048, bodies = 1 << 15, irregular_target = 1.15 },
}

local INDICES = [[
kernel void scattered(global int *x, uint n) { x[get_global_id(0)] = (uint)get_global_id(0) * 2654435761u % n; }
kernel void rows(global int *starts, global int *columns, int n) {
  int row = get_global_id(0), start = 16 * row + row % 5, end = 16 * (row + 1) + (row + 1) % 5;
  starts[row] = start;
  for (int j = start; j < end && row < n; j++) columns[j] = (row + (j - start) * 37) % n;
}
]]

-- A case is a kernel's name, its range and its arguments.
local function regular_cases(dev, size)
  local n, side, matrix, bodies = size.count, size.side, size.matrix, size.bodies
  return {
    { "triad", n, dev:zeros(n), dev:random(n), dev:random(n), 3 },
    { "stencil", { side, side }, dev:random(side * side), dev:zeros(side * side), side, side },
    { "map", n, dev:random(n), dev:zeros(n) },
    { "reduce", { n, group = 256 }, dev:random(n), dev:zeros(n // 256) },
    { "product", { matrix, matrix, group = { 16, 16 } }, dev:random(matrix * matrix), dev:random(matrix * matrix),
      dev:zeros(matrix * matrix), matrix },
    { "nbody", bodies, dev:random(4 * bodies), dev:zeros(4 * bodies), bodies },
  }
end

local function irregular_cases(dev, size)
  local n, rows, bins = size.count, size.count // 16, 4096
  local make = dev:program(INDICES)
  local starts, columns = dev:empty(rows + 1, "i32"), dev:zeros(n + 5, "i32")
  local indices, keys = dev:empty(n, "i32"), dev:empty(n, "i32")
  make.rows(rows + 1, starts, columns, rows)
  make.scattered(n, indices, n)
  make.scattered(n, keys, bins)
  return {
    { "sparse", rows, starts, columns, dev:random(n + 5), dev:random(rows), dev:zeros(rows) },
    { "gather", n, dev:random(n), indices, dev:zeros(n) },
    { "histogram", n, keys, dev:zeros(bins, "i32") },
  }
end

-- Prints a row for each case, and returns the geometric means of the times.
local function compare(dev, source, cases, at_most)
  local REPEATS = 4
  local programs = { checked = dev:program(source), plain = dev:program(source, { checks = false }) }
  local times = { checked = {}, plain = {} }
  for index, case in ipairs(cases) do
    local works = {}
    for name, program in pairs(programs) do
      local kernel = program:kernel(case[1])
      works[name] = function()
        for _ = 1, REPEATS do kernel(table.unpack(case, 2)) end
        dev:sync()
      end
    end
    local seconds = report.time_in_turns(works, { rounds = 21, per = REPEATS })
    times.checked[index], times.plain[index] = seconds.checked, seconds.plain
    report.row { name = case[1], ours = seconds.checked, baseline = seconds.plain, against = AGAINST,
      at_most = at_most }
  end
  return report.geometric_mean(times.checked), report.geometric_mean(times.plain)
end

-- From the source to the end of each kernel's first launch. A new constant keeps the cache out of it.
local function compare_builds(dev, name, source, cases)
  local works, builds = {}, 0
  for variant, checks in pairs { checked = true, plain = false } do
    works[variant] = function()
      builds = builds + 1
      local unique = ("constant long unique = %d;\n"):format(math.random(1 << 62) + builds)
      local program <close> = dev:program(unique .. source, { checks = checks })
      for _, case in ipairs(cases) do program:kernel(case[1])(table.unpack(case, 2)) end
      dev:sync()
    end
  end
  local seconds = report.time_in_turns(works, { rounds = 3, per = #cases })
  report.row { name = name, ours = seconds.checked, baseline = seconds.plain, against = AGAINST, at_most = 1.25 }
end

for _, size in ipairs(DEVICES) do
  report.section("Checked kernels on " .. size.selector)
  local dev = report.device(size.selector, "checked kernels")
  if dev then
    local checked, plain = compare(dev, REGULAR, regular_cases(dev, size))
    report.row { name = "geometric mean of those six", ours = checked, baseline = plain, against = AGAINST,
      at_most = 1.03 }
    compare(dev, IRREGULAR, irregular_cases(dev, size), size.irregular_target)
    local small = { count = 1024, side = 32, matrix = 32, bodies = 32 }
    compare_builds(dev, "a cold build of one of the six", REGULAR, regular_cases(dev, small))
    compare_builds(dev, "a cold build of one of the three", IRREGULAR, irregular_cases(dev, small))
  end
end
