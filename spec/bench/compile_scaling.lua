-- Ten times as many barriers take about ten times as long to compile for the host.
local offload = require "offload"
local report = require "spec.bench.support.report"

local STEP = [[
  cells[item] = value; barrier(CLK_LOCAL_MEM_FENCE);
  value += cells[item ^ 1]; barrier(CLK_LOCAL_MEM_FENCE);]]
local SHAPES = { { "in a row", STEP }, { "in loops", "for (int i = 0; i < n; i++) { " .. STEP .. " }" } }

local function seconds(step, barriers)
  -- The comment keeps the cache out of it.
  local source = ([[
    /* %d %d */
    kernel void k(global float *x, int n) {
      local float cells[64];
      int item = get_local_id(0);
      float value = x[item];
      %s
      x[item] = value;
    }]]):format(os.time(), math.random(0), step:rep(barriers // 2, "\n"))
  local began = offload.clock()
  offload.device("host"):kernel(source)
  return offload.clock() - began
end

report.section "Compiling many barriers for the host"
for _, shape in ipairs(SHAPES) do
  report.row {
    name = "360 barriers " .. shape[1], ours = seconds(shape[2], 360), baseline = seconds(shape[2], 36),
    against = "36 barriers", at_most = 12,
  }
end
