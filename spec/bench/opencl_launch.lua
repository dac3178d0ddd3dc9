-- On each OpenCL device: a launch against plain C, a prime range against a round one, and a view
-- against a whole array.
local offload = require "offload"
local report = require "spec.bench.support.report"

local LAUNCHES, ITEMS, TURNS = 2000, 2048, 41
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

local function compare_launches(dev, axpy)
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
  local baseline = report.module("opencl_launch", dev.id:match "%d+", ITEMS)
  for _, name in ipairs { "same", "changing" } do
    local seconds = report.time_in_turns({
      ours = works[name], baseline = baseline and function() baseline(LAUNCHES, name == "changing") end,
    }, { rounds = TURNS, per = LAUNCHES })
    report.row { name = ("a launch, four %s arguments"):format(name == "same" and "unchanged" or name),
      ours = seconds.ours, against = "plain C", baseline = seconds.baseline,
      at_most = dev.type == "gpu" and 1.1 or nil }
  end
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
  compare_launches(dev, axpy)
  compare_ranges(dev, axpy)
end
