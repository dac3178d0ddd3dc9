-- The host's maths built-ins beside PoCL's, on data that stays in the cache.
local offload = require "offload"
local report = require "spec.bench.support.report"

local COUNT, REPEATS = 1 << 16, 16
local CASES = {
  { "float", "exp(x)", "log(x)", "sin(x)", "tan(x)", "pow(x, x)", "tanh(x)", "atan2(x, 2 - x)", "erf(x)" },
  { "double", "exp(x)", "log(x)", "sin(x)", "pow(x, x)", "tanh(x)" },
}

local function seconds(dev, type, expression)
  local dtype, values = type == "float" and "f32" or "f64", {}
  for i = 1, COUNT do values[i] = 0.1 + 4 * i / COUNT end
  local x, y = dev:array(values, dtype), dev:empty(COUNT, dtype)
  local kernel = dev:kernel(([[
    kernel void map(global const %s *in, global %s *out) {
      %s x = in[get_global_id(0)];
      out[get_global_id(0)] = %s;
    }]]):format(type, type, type, expression))
  return report.time(function()
    for _ = 1, REPEATS do kernel(COUNT, x, y) end
    dev:sync()
  end, { per = REPEATS })
end

report.section(("Maths built-ins on the CPU, %d values"):format(COUNT))
local host, peer = offload.device "host", report.device("opencl:cpu", "maths built-ins")
for _, case in ipairs(peer and CASES or {}) do
  for i = 2, #case do
    report.row {
      name = case[1] .. " " .. case[i],
      ours = seconds(host, case[1], case[i]),
      baseline = seconds(peer, case[1], case[i]),
      against = "OpenCL",
    }
  end
end
