-- Graphs whose kernels can be fused, against the same graphs unfused and against plain C.
-- With the argument "figures" it only prints its times, for the process that compares them.
local gpu = require "spec.bench.support.gpu"
local offload = require "offload"
local report = require "spec.bench.support.report"

local SOURCE = gpu.SOURCE .. [=[
  kernel void axpy(float a, global const float *x, global float *y) { size_t i = get_global_id(0); y[i] += a * x[i]; }
  kernel void add_mirrored(global float *y, global const float *x, float a, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[n - 1 - i];
  }
]=]

---@param dev offload.Device
---@param graph offload.Graph
---@param runs integer
---@param change? fun(run: integer)
---@return number seconds for each run
local function time(dev, graph, runs, change)
  graph:optimize()
  return report.time(function()
    for run = 1, runs do
      if change then change(run) end
      graph:run()
    end
    dev:sync()
  end, { per = runs, rounds = 5 })
end

---@param dev offload.Device
---@param n integer
---@return number
local function ten_axpys(dev, n)
  local axpy, x <close> = dev:program(SOURCE).axpy, dev:full(n, 1)
  local y <close> = dev:zeros(n)
  local graph <close> = dev:graph(function() for k = 1, 10 do axpy(n, k, x, y) end end)
  graph:optimize():run()
  assert(y[n] == 55)
  return time(dev, graph, dev.type == "cpu" and (1 << 24) // n + 1 or 20)
end

--- A step of Adam, as array code with its three stores.
---@param dev offload.Device
---@param n integer
---@return number
local function adam(dev, n)
  local w, g, m, v = dev:zeros(n), dev:random(n):eval(), dev:zeros(n), dev:zeros(n)
  local rate = offload.param(0.001)
  local graph <close> = dev:graph(function()
    m:assign(0.9 * m + 0.1 * g)
    v:assign(0.999 * v + 0.001 * g * g)
    w:assign(w - rate * m / (offload.math.sqrt(v) + 1e-8))
  end)
  return time(dev, graph, dev.type == "cpu" and (1 << 22) // n + 1 or 50, function(run) rate:set(0.001 / run) end)
end

--- Steps that gain nothing from fusing when their arrays are in a cache, and must lose nothing.
---@param dev offload.Device
---@param n integer
---@return number
local function heavy_steps(dev, n)
  local x, values = dev:random(n):eval(), dev:random(n):eval()
  local at = dev:random(n, "i32", { low = 1, high = n }):eval()
  local graph <close> = dev:graph(function()
    dev:each(n, function(i) x[i] = x[i] + values[at[i]] end)
    for _ = 1, 4 do x:assign(offload.math.tanh(x)) end
  end)
  return time(dev, graph, 50)
end

local CASES = {
  { "ten axpy nodes, 2^26 floats", ten_axpys, 1 << 26, at_least = 6 },
  { "ten axpy nodes, 2^20 floats", ten_axpys, 1 << 20 },
  { "ten axpy nodes, 1,000 floats", ten_axpys, 1000 },
  { "Adam in three expressions, 2^24 floats", adam, 1 << 24 },
  { "Adam in three expressions, 2^12 floats", adam, 1 << 12 },
  { "a gather and four tanh nodes, 2^18 floats", heavy_steps, 1 << 18, at_least = 0.95 },
}

if arg[1] == "figures" then
  for i, case in ipairs(CASES) do print("case" .. i, case[2](offload.device(arg[2]), case[3])) end
  return
end

for _, selector in ipairs { "host", "cuda" } do
  report.section("Fusion on " .. selector)
  local dev = report.device(selector, "fusion")
  local unfused = dev and report.command({ arg[-1], arg[0], "figures", selector }, { OFFLOAD_FUSION = 0 })
  for i, case in ipairs(dev and CASES or {}) do
    report.row { name = case[1], ours = case[2](dev, case[3]), baseline = unfused["case" .. i], against = "unfused",
      at_least = case.at_least }
  end
end

local dev = offload.devices("cuda")[1]
if not dev then return end
report.section "Chains of 100 small kernels on CUDA, with a param changed each run"
local program, n = dev:program(SOURCE), gpu.ITEMS
local plain = report.c("gpu_cuda", { "graph" })

---@param name string
---@param kernels integer how many a run should launch
---@param at_most number?
---@param add fun(node: integer, x: offload.Array, y: offload.Array, scale: offload.Param)
local function chain(name, kernels, at_most, add)
  local x, y, scale = dev:full(n, 1e-3), dev:zeros(n), offload.param(1)
  local graph <close> = dev:graph(function() for node = 1, 100 do add(node, x, y, scale) end end)
  local ours = time(dev, graph, 200, function(run) scale:set(run / 1000) end)
  assert(graph:stats().kernels == kernels and graph:stats().builds == 1)
  report.row { name = name, ours = ours, baseline = plain.argument, against = "plain C", at_most = at_most }
end

chain("fusable, one node has the param", 1, 0.15, function(node, x, y, scale)
  program.add(gpu.RANGE, y, x, node == 50 and scale or 1, n)
end)
chain("fusable, every node has the param", 1, 0.15, function(_, x, y, scale) program.add(gpu.RANGE, y, x, scale, n) end)
chain("not fusable", 100, 0.8, function(node, x, y, scale)
  if node % 2 == 0 then x, y = y, x end
  program.add_mirrored(gpu.RANGE, y, x, node == 50 and scale or 1e-3, n)
end)
