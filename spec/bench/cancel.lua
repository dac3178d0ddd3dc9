-- How soon endless work that fills the device ends once it is cancelled. The target is 50 ms.
local offload = require "offload"
local report = require "spec.bench.support.report"

local ROUNDS, TARGET_SECONDS = 5, 0.05

local SOURCE = [[
kernel void arithmetic(global uint *a, ulong n) {
  uint x = get_global_id(0);
  for (ulong i = 0; i < n; i++) x = x * 3 + (x >> 7);
  a[1] = x;
}
kernel void lock(global uint *a, ulong n) {
  for (ulong i = 0; atomic_cmpxchg(a, 0, 1) != 0 && i < n; i++) {}
}
kernel void barriers(global uint *a, ulong n) {
  local uint cells[256];
  uint me = get_local_id(0), x = me;
  for (ulong i = 0; i < n; i++) {
    cells[me] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    x = cells[(me + 1) % 256] * 3 + 1;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  a[1] = x;
}]]

local function measure(dev, name, start)
  local times = {}
  for round = 1, ROUNDS do
    start()
    assert(not dev:record():wait(0.05), "the work ended by itself")
    local began = offload.clock()
    dev:cancel()
    times[round] = offload.clock() - began
  end
  report.row { name = ("%s: cancel %s"):format(dev.backend, name), ours = report.median(times),
    baseline = TARGET_SECONDS, against = "the target", at_most = 1 }
end

for _, backend in ipairs { "host", "cuda" } do
  local found, dev = pcall(offload.device, backend)
  if found then
    local program, cells = dev:program(SOURCE), dev:full(2, 1, "u32")
    for _, name in ipairs { "arithmetic", "lock", "barriers" } do
      measure(dev, "a kernel of " .. name, function() program[name]({ 1 << 22, group = 256 }, cells, 1 << 40) end)
    end
    local graph, flag = dev:graph(), dev:full(1, 1, "i32")
    graph:loop(flag, function() program.arithmetic(1 << 20, cells, 100) end)
    measure(dev, "a graph's loop", function() graph:run() end)
  end
end
