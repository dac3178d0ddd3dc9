-- A graphed function of 100 kernels, against a graph of them that is made and patched by hand.
local offload = require "offload"
local report = require "spec.bench.support.report"

local KERNELS, SIZE, CALLS = 100, 1024, 200

---@param dev offload.Device
local function compare(dev)
  local relax = dev:parfor("float *v, const float *u, float dt", "v[i] = u[i] + dt * (1 - u[i])")
  local function steps(u, v, dt)
    for _ = 1, KERNELS // 2 do
      relax(SIZE, v, u, dt)
      relax(SIZE, u, v, dt)
    end
  end
  local function advance(from, to, spare, dt)
    relax(SIZE, spare, from, dt)
    relax(SIZE, to, spare, dt)
    for _ = 2, KERNELS // 2 do
      relax(SIZE, spare, to, dt)
      relax(SIZE, to, spare, dt)
    end
    return to
  end

  local u, v, spare = dev:zeros(SIZE), dev:zeros(SIZE), dev:zeros(SIZE)
  local p, q, dt = offload.param(u), offload.param(v), offload.param(0.5)
  local in_place = dev:graph(function() steps(p, q, dt) end)
  local from, to, rate = offload.param(u), offload.param(v), offload.param(0.5)
  local into_new = dev:graph(function() advance(from, to, spare, rate) end)
  local graphed_steps = dev:graphed(steps)
  local graphed_advance = dev:graphed(function(old, step) return advance(old, dev:empty(SIZE), spare, step) end)

  local cases = {
    { "the same arguments", function() graphed_steps(u, v, 0.5) end, function() in_place:run() end },
    { "a new number", function(i) graphed_steps(u, v, 1 / i) end, function(i) dt:set(1 / i) in_place:run() end },
    { "swapped arrays", function() u, v = v, u graphed_steps(u, v, 0.5) end,
      function() offload.swap(p, q) in_place:run() end },
    { "u = step(u, dt)", function() u = graphed_advance(u, 0.5) end,
      function() from:set(to:get()) to:set(dev:empty(SIZE)) into_new:run() end },
  }
  for _, case in ipairs(cases) do
    local works = {}
    for which = 1, 2 do
      works[which] = function()
        for i = 1, CALLS do case[which + 1](i) end
        dev:sync()
      end
    end
    local seconds = report.time_in_turns(works, { rounds = 9, per = CALLS })
    report.row {
      name = ("%s on %s"):format(case[1], dev.id), ours = seconds[1],
      against = "a hand-made graph", baseline = seconds[2], at_most = 1.1,
    }
  end
end

report.section "A graphed function of 100 kernels"
for _, selector in ipairs { "host", "cuda" } do
  local dev = report.device(selector, "graphed on " .. selector)
  if dev then compare(dev) end
end
