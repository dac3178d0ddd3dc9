-- Kernels for the specs of order and lifetime, one of which takes a while.
local harness = require "spec.support.harness"

local slow = {}

slow.source = [=[
  kernel void copy_late(global int *to, global const int *from, int rounds) {
    uint x = 1;
    for (int i = 0; i < rounds; i++) x = (x ^ x >> 7) * 1664525u + i;
    to[get_global_id(0)] = from[get_global_id(0)] + (x == 0 && to == from);
  }
  kernel void add(global int *to, int amount) { to[get_global_id(0)] += amount; }
]=]

-- Some tens of milliseconds.
slow.rounds = 10000000

function slow.program(dev)
  return harness.once(function() return dev:program(slow.source) end)
end

return slow
