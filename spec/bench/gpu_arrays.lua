-- Generated kernels on CUDA, against the copy rate and PyTorch.
local report = require "spec.bench.support.report"

report.section "Generated kernels on CUDA"
local dev = report.device("cuda", "expressions, reductions and sorting")
if not dev then return end

local torch = report.python("gpu_torch_arrays", "torch")

local function time(count, work)
  return report.time(function()
    for _ = 1, count do work() end
    dev:sync()
  end, { per = count })
end

local n = 1 << 28
local x, y = dev:random(n, "f32", { seed = 1 }), dev:random(n, "f32", { seed = 2 })
local z, total = dev:empty(n), dev:empty(1)
local copy = time(10, function() z:copy(x) end) / 2 -- for each array that is read or written

local function against_copy(name, seconds, arrays)
  report.row { name = name, ours = seconds, against = "the copy rate", baseline = arrays * copy, at_least = 0.95 }
end

local function against_torch(name, seconds, peer, target)
  report.row { name = name, ours = seconds, against = peer, baseline = torch[target.figure],
    at_least = target.at_least }
end

local fused = time(10, function() z:assign(2 * x + y * y - 1) end)
against_copy("2*x + y*y - 1, 2^28 floats", fused, 3)
against_torch("2*x + y*y - 1, 2^28 floats", fused, "torch.compile", { figure = "fused", at_least = 1 })
against_copy("sum, 2^28 floats", time(10, function() x:sum { out = total } end), 1)
against_copy("dot, 2^28 floats", time(10, function() x:dot(y, { out = total }) end), 2)
against_torch("cumsum, 2^28 floats", time(10, function() x:cumsum { out = z } end), "PyTorch",
  { figure = "cumsum", at_least = 1 })

local unsorted = x:slice(1, 1 << 24)
against_torch("sort a copy of 2^24 floats", time(10, function() unsorted:clone():sort():close() end), "PyTorch",
  { figure = "sort", at_least = 0.5 })

local a, b = dev:random(1024), dev:random(1024)
against_torch("2*x + y, 1,024 floats, evaluated", time(5000, function() return (2 * a + b):eval() end), "PyTorch",
  { figure = "small", at_least = 2 })
