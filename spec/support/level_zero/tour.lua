-- Takes each path of the Level Zero back end once. Intel's driver computes nothing without
-- hardware, so there `expect` compares nothing, and the tour shows only that calls are accepted.
local offload = require "offload"

local tour = {}

tour.source = [=[
  typedef struct { char a; int b; } pair;
  global int calls = 40;
  kernel void count(void) { calls++; }
  kernel void add(global int *x, int step) { x[get_global_id(0)] += step; }
  kernel void scale(int factor, global int *x) { x[get_global_id(0)] *= factor; }
  kernel void reverse(global int *x, local int *tile) {
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
  }
  __attribute__((noinline)) size_t place(void) {
    return get_global_id(0) + get_global_size(0) * (get_global_id(1) + get_global_size(1) * get_global_id(2));
  }
  kernel void survey(global int *x) {
    x[place()] += 1000 * get_global_size(2) + 100 * get_work_dim() + get_global_offset(0) + get_global_offset(1);
  }
  kernel void number(global int *x) { x[get_global_linear_id()] -= get_global_linear_id(); }
  kernel void sum(global int *x, global const int *maybe, pair p, int3 v) { *x = (maybe ? *maybe : 0) + p.b + v.z; }
  kernel void poke(global uchar *x, ulong at) { x[at] = 77; }
]=]

function tour.memory(dev, program, expect)
  for _, kind in ipairs { "device", "host", "shared" } do
    local x <close> = dev:array({ 1, 2, 3, 4, 5 }, "i32", { kind = kind })
    x:slice(2, 3):fill(0x01020304)
    program.add(4, x:slice(2, 5), 1)
    program.reverse({ 4, group = { 2 } }, x, offload.scratch(8))
    expect({ 0x01020305, 1, 5, 0x01020305, 6 }, x:clone():totable())
  end
  program.count(1)
  local calls, x = program:global "calls", dev:zeros(32, "i32")
  expect(41, calls[1])
  calls:fill(7)
  program.add(1, calls, 1)
  for maybe, value in pairs { [offload.null] = 320, [calls] = 328 } do
    program.sum(1, x, maybe, ("i4i4"):pack(1, 20), { 1, 2, 300 })
    expect(value, x[1])
  end
end

function tour.ranges(dev, program, expect)
  for _, range in ipairs { { 1009 }, { 257, 1 }, { 7, 37 }, { 3, 5, 19 }, { 263, 2, 1 } } do
    local size = range[1] * (range[2] or 1) * (range[3] or 1)
    local x <close> = dev:zeros(size + 1, "i32")
    program.survey(range, x)
    expect(("i4"):pack(1000 * (range[3] or 1) + 100 * #range):rep(size) .. "\0\0\0\0", x:bytes())
    x:fill(size)
    program.number(range, x)
    expect({ size, size - 300 % size, 1, size }, { x[1], x[300 % size + 1], x[size], x[size + 1] })
  end
end

function tour.queues(dev, program, expect)
  local x <close> = dev:zeros(300, "i32")
  local queues = { dev:queue(), dev:queue() }
  local began = queues[1]:record()
  for i = 1, 100 do
    queues[i % 2 + 1]:launch(program.add, 300, x, i)
  end
  local ended = queues[1]:record()
  expect(5050, x[300])
  local seconds = ended:since(began)
  expect(true, seconds > 0 and seconds < 600)
end

-- Changes an argument, a range, an array and a kernel, each with a wait after it.
function tour.patches(dev, program, expect)
  local x, y = offload.param(dev:zeros(300, "i32")), offload.param(dev:zeros(300, "i32"))
  local step, size = offload.param(1), offload.param(300)
  local choice = offload.choice { { program.add, size, x, step }, { program.scale, size, 3, x } }
  local graph <close> = dev:graph(function()
    choice()
    program.add(300, x, 10)
  end)
  local function run(first, last)
    graph:run()
    expect({ first, last }, { x:get()[1], x:get()[300] })
  end
  run(11, 11)
  step:set(2)
  run(23, 23)
  size:set(290)
  run(35, 33)
  choice:select(2)
  run(115, 43)
  offload.swap(x, y)
  run(10, 10)
  choice:select(1)
  run(22, 20)
  expect(1, graph:stats().builds)
end

-- Changes what no list can change in place: a copy, and the number of a launch's pieces.
function tour.rewrites(dev, program, expect)
  local x, copy = dev:zeros(300, "i32"), dev:zeros(300, "i32")
  local size = offload.param(256)
  local graph <close> = dev:graph(function()
    x:fill(5)
    program.add(size, x, 1)
    copy:copy(x)
  end)
  for _, n in ipairs { 256, 299, 0, 300 } do
    size:set(n)
    graph:run()
    expect(("i4"):pack(6):rep(n) .. ("i4"):pack(5):rep(300 - n), copy:bytes())
  end
end

-- Runs a changing graph many times with no wait, on two queues.
function tour.replays(dev, program, expect)
  local x <close> = dev:zeros(300, "i32")
  local step = offload.param(0)
  local graph <close> = dev:graph(function()
    program.add(300, x, step)
  end)
  local queues = { dev:queue(), dev:queue() }
  for i = 1, 100 do
    step:set(i)
    queues[i % 2 + 1]:run(graph)
  end
  expect(5050, x[300])
end

local function show(value)
  return type(value) == "table" and table.concat(value, ", ") or tostring(value)
end

-- Runs the named parts, or all of them. With `blind`, results are not compared.
function tour.take(names, blind)
  local dev = offload.device "level_zero"
  local program = dev:program(tour.source)
  for _, name in ipairs(names or { "memory", "ranges", "queues", "patches", "rewrites", "replays" }) do
    tour[name](dev, program, function(expected, got)
      if not blind and show(expected) ~= show(got) then
        error(("expected %q, got %q"):format(show(expected), show(got)), 2)
      end
    end)
  end
end

return tour
