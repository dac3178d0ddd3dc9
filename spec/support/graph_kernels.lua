-- One program for all the specs of graphs, and ways to look at a graph and its results.
local harness = require "spec.support.harness"

local kernels = {}

kernels.source = [=[
  #define ID (get_global_id(0) + get_global_size(0) * (get_global_id(1) + get_global_size(1) * get_global_id(2)))
  typedef struct { int a, b; } pair;

  kernel void put(global int *to, int value) { to[ID] = value; }
  kernel void add(global int *to, int amount) { to[ID] += amount; }
  kernel void seven(global int *to) { to[ID] = 7; }
  kernel void put_pair(global int *to, pair p) { to[ID] = p.a * p.b; }
  kernel void affine(global int *to, int a, int b, int2 c) { to[ID] = a * b + c.x - c.y; }
  kernel void next(global int *to, global const int *from, int amount) { to[ID] = from[ID] + amount; }
  kernel void sum(global int *to, global const int *a, global const int *b) { to[ID] = a[ID] + b[ID]; }
  kernel void group_size(global int *to) { to[ID] = get_local_size(0); }
  kernel void is_null(global int *to, global const int *pointer) { to[0] = pointer == 0; }
  kernel void mirror(global int *to, local int *a, local int *b) {
    size_t i = get_local_id(0), other = get_local_size(0) - 1 - i;
    a[i] = i;
    b[i] = 100 * i;
    barrier(CLK_LOCAL_MEM_FENCE);
    to[ID] = a[other] + b[i];
  }
  kernel void late(global int *to, global const int *from, int rounds) {
    uint x = 1;
    for (int i = 0; i < rounds; i++) x = (x ^ x >> 7) * 1664525u + i;
    to[ID] = from[ID] + (x == 0 && to == from);
  }
]=]

-- Some tens of milliseconds of `late`.
kernels.rounds = 10000000

-- Returns the device's kernels by name, and a function that makes an i32 array of zeros.
function kernels.on(dev)
  local program = harness.once(function() return dev:program(kernels.source) end)
  local by_name = setmetatable({}, { __index = function(_, name) return program():kernel(name) end })
  return by_name, function(count) return dev:zeros(count or 8, "i32") end
end

-- A list from pairs of a count and a value: runs(2, 5, 1, 0) is { 5, 5, 0 }.
function kernels.runs(count, value, ...)
  if not count then return {} end
  local list = kernels.runs(...)
  for _ = 1, count do table.insert(list, 1, value) end
  return list
end

-- The graph's edges as a sorted list of "from>to".
function kernels.edges(graph)
  local edges = {}
  for from, to in graph:dot():gmatch "n(%d+) %-> n(%d+) %[label" do edges[#edges + 1] = from .. ">" .. to end
  table.sort(edges)
  return edges
end

-- A table in which [to][from] is true when a path of edges leads from one node's number to the other's.
function kernels.paths(graph)
  local follows = {}
  for number = 1, graph:stats().nodes do follows[number] = {} end
  for from, to in graph:dot():gmatch "n(%d+) %-> n(%d+) %[label" do
    local earlier, later = tonumber(from), follows[tonumber(to)]
    later[earlier] = true
    for number in pairs(follows[earlier]) do later[number] = true end
  end
  return follows
end

return kernels
