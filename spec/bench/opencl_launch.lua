-- On each OpenCL device: a launch against plain C, at one size and at the worst of many, a prime range
-- against a round one, and a view against a whole array.
local offload = require "offload"
local report = require "spec.bench.support.report"

local LAUNCHES, ITEMS, TURNS = 2000, 2048, 41
local LARGEST = 1 << 16
local SIZES = { 1, 2, 7, 31, 32, 33, 64, 100, 251, 256, 257, 512, 1000, 1021, 1024, 1031, 2048, 4096, 4099, 10000,
  16381, 16384, 32771, 65521, LARGEST }
local ROUND, PRIME = 1 << 22, (1 << 22) - 3

local SOURCE = [=[
  kernel void axpy(float a, global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = a * x[i] + y[i];
  }
]=]

local SIZED = [=[
  kernel void scale(global const float *x, global float *y) {
    y[get_global_id(0)] = x[get_global_id(0)] * get_global_size(0);
  }
]=]

local function compare_launches(dev, axpy, baseline)
  local x, y = dev:zeros(ITEMS), dev:zeros(ITEMS)
  local works = {
    same = function()
      for _ = 1, LAUNCHES do axpy(ITEMS, 0, x, y, ITEMS) end
      dev:sync()
    end,
    changing = function()
      for _ = 1, LAUNCHES // 2 do
        axpy(ITEMS, 0, x, y, ITEMS)
        axpy(ITEMS, 1, y, x, ITEMS - 1)
      end
      dev:sync()
    end,
  }
  for _, name in ipairs { "same", "changing" } do
    local seconds = report.time_in_turns({
      ours = works[name], baseline = baseline and function() baseline(LAUNCHES, name == "changing", ITEMS) end,
    }, { rounds = TURNS, per = LAUNCHES })
    report.row { name = ("a launch, four %s arguments"):format(name == "same" and "unchanged" or name),
      ours = seconds.ours, against = "plain C", baseline = seconds.baseline,
      at_most = dev.type == "gpu" and 1.1 or nil }
  end
end

local function compare_sizes(dev, axpy, baseline)
  if not baseline then return report.absent("a launch, at the worst size", "plain C was not built") end
  local x, y, launches = dev:zeros(LARGEST), dev:zeros(LARGEST), LAUNCHES // 10
  local worst
  for _, size in ipairs(SIZES) do
    local seconds = report.time_in_turns({
      ours = function()
        for _ = 1, launches do axpy(size, 0, x, y, size) end
        dev:sync()
      end,
      baseline = function() baseline(launches, false, size) end,
    }, { rounds = TURNS, per = launches })
    if not worst or seconds.ours / seconds.baseline > worst.ours / worst.baseline then
      worst = { name = ("a launch, at the worst size to 2^16 (%d)"):format(size), ours = seconds.ours,
        against = "plain C", baseline = seconds.baseline, at_most = 1.3 }
    end
  end
  report.row(worst)
end

local function compare_ranges(dev, axpy)
  local scale = dev:kernel(SIZED)
  local x, y = dev:zeros(ROUND), dev:zeros(ROUND)
  local function time(kernel, ...)
    local arguments = table.pack(...)
    return report.time(function()
      for _ = 1, 10 do kernel(table.unpack(arguments)) end
      dev:sync()
    end, { per = 10 })
  end
  local round = time(axpy, ROUND, 1, x, y, ROUND)
  report.row { name = "a prime range", ours = time(axpy, PRIME, 1, x, y, PRIME), against = "2^22", baseline = round }
  report.row { name = "a prime range, with get_global_size", ours = time(scale, PRIME, x, y), against = "2^22",
    baseline = time(scale, ROUND, x, y) }
  report.row { name = "views from the second element", against = "whole arrays", baseline = round,
    ours = time(axpy, ROUND, 1, x:slice(2, ROUND), y:slice(2, ROUND), ROUND - 1) }
end

local devices = {}
for _, dev in ipairs(offload.devices(os.getenv "OFFLOAD_DEVICE" or "opencl")) do
  if dev.backend == "opencl" then devices[#devices + 1] = dev end
end
if #devices == 0 then report.absent("OpenCL launches", "no OpenCL device") end
for _, dev in ipairs(devices) do
  report.section(("OpenCL launches on %s (%s)"):format(dev.id, dev.name))
  local axpy = dev:kernel(SOURCE)
  local baseline = report.module("opencl_launch", dev.id:match "%d+", LARGEST)
  compare_launches(dev, axpy, baseline)
  compare_sizes(dev, axpy, baseline)
  compare_ranges(dev, axpy)
end
