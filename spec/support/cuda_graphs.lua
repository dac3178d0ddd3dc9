-- Graphs that reach each of the CUDA plugin's ways to build and patch them, checked against plain
-- launches or known values. Run as a script, so that its switches can be set. Every device must
-- pass it.
local offload = require "offload"

local dev = offload.device()
local N = 5000
local program = dev:program [=[
  /* Reads another group's element, so that starting too early shows. */
  kernel void mix(global uint *restrict to, global const uint *restrict from, uint salt) {
    size_t i = get_global_id(0), n = get_global_size(0);
    to[i] = from[n - 1 - i] * 31 + from[0] + salt;
  }
  kernel void stir(global uint *restrict to, global const uint *restrict from, uint salt) {
    to[get_global_id(0)] = from[get_global_id(0)] ^ salt;
  }
  kernel void count_down(global int *left) { if (get_global_id(0) == get_global_size(0) - 1) --*left; }
]=]
local mix, stir, count_down = program.mix, program.stir, program.count_down
local a, b = dev:empty(N, "u32"), dev:empty(N, "u32")
local start, flags = dev:arange(N, "u32"), dev:zeros(4, "i32")
local left, other = flags:slice(2, 2), flags:slice(3, 3)

local function outcome(work, trips)
  a:copy(start)
  b:copy(start)
  flags:write { -1, trips, trips, -1 }
  work()
  return a:bytes() .. b:bytes() .. flags:bytes()
end

local function agree(name, graph, plain, trips)
  assert(outcome(function() graph:run() end, trips) == outcome(plain, trips), ("%s, %d trips"):format(name, trips))
end

local function rounds(count, body)
  return function()
    for _ = 1, count do body() end
  end
end

local function there_and_back()
  mix(N, b, a, 1)
  mix(N, a, b, 2)
end

agree("a chain", dev:graph(rounds(100, there_and_back)), rounds(100, there_and_back), 0)

-- Plain launches start early too, unless each is waited for.
assert(outcome(rounds(100, there_and_back), 0) == outcome(rounds(100, function()
  mix(N, b, a, 1)
  dev:sync()
  mix(N, a, b, 2)
  dev:sync()
end), 0), "launches with and without waits")

-- More branches than the driver is given.
local function wide(count)
  return function()
    for i = 1, count do
      local first = i % 50 == 0 and 1 or i * 37 % 100 * 50 + 1
      local to, from = a, b
      if i % 3 == 0 then to, from = b, a end
      local last = i % 500 == 0 and N or first + 49
      mix(last - first + 1, to:slice(first, last), from:slice(first, last), i)
    end
  end
end
agree("many branches", dev:graph(wide(4000)), wide(4000), 0)
agree("many branches in a loop", dev:graph(function(g) g:loop(left, wide(3000), 2) end), rounds(2, wide(3000)), 1)

-- Reading the flag first makes the body one chain, which is what gets repeated.
local function finish(flag)
  stir(1, a, flag:view "u32", 0)
  count_down(1, flag)
end

local function counted(flag)
  return function()
    there_and_back()
    finish(flag)
  end
end

for name, body in pairs {
  ["flag written last"] = counted(left),
  ["flag written first"] = function() count_down(N, left); stir(1, a, left:view "u32", 0); there_and_back() end,
  ["one node"] = function() count_down(N, left) end,
  ["two chains"] = function() there_and_back(); count_down(1, left) end,
  ["copy and fill"] = function()
    b:slice(2, N):copy(a:slice(1, N - 1))
    mix(N, a, b, 3)
    a:slice(4, 9):fill(7)
    finish(left)
  end,
} do
  for _, most in ipairs { 1000, 19, 1 } do
    local loop
    local graph = dev:graph(function(g) loop = g:loop(left, body, most) end)
    for _, trips in ipairs { 0, 1, 2, 5, 6, 7, 16, 17, 33, 200 } do
      agree(name, graph, rounds(math.min(trips, most), body), trips)
      assert(loop.trips[1] == math.min(trips, most), name)
    end
  end
end

-- A graph of several parts, with a loop across where the first would end, and a patch in the last.
local last_salt = offload.param(0)
local long = dev:graph(function(g)
  rounds(511, there_and_back)()
  g:loop(left, counted(left))
  rounds(600, there_and_back)()
  mix(N, b, a, last_salt)
end)
for value = 1, 2 do
  last_salt:set(value)
  agree("a long graph", long, function()
    rounds(511, there_and_back)()
    rounds(9, counted(left))()
    rounds(600, there_and_back)()
    mix(N, b, a, value)
  end, 9)
end

-- Patches inside a repeated body, with runs in flight.
local salt, range = offload.param(0), offload.param(N)
local choice = offload.choice { { mix, range, b, a, salt }, { stir, range, b, a, salt } }
local function tail()
  mix(N, a, b, 5)
  finish(left)
end
local patched = dev:graph(function(g)
  left:fill(11)
  g:loop(left, function() choice(); tail() end)
end)
local function size(run) return run % 5 == 3 and 0 or N - run end
assert(outcome(function()
  for run = 1, 40 do
    salt:set(run)
    range:set(size(run))
    choice:select(run % 2 + 1)
    patched:run()
  end
end, 0) == outcome(function()
  for run = 1, 40 do
    left:fill(11)
    rounds(11, function() (run % 2 == 0 and mix or stir)(size(run), b, a, run); tail() end)()
  end
end, 0), "patches in flight")
assert(dev.backend ~= "cuda" or patched:stats().builds == 1, "patches rebuilt the graph")

-- Another flag and limit for a repeated body.
local updated = dev:graph(function(g) g:loop(left, counted(left), 50) end)
agree("before the update", updated, rounds(30, counted(left)), 30)
updated:update(function(g) g:loop(other, counted(other), 21) end)
agree("after the update", updated, rounds(21, counted(other)), 30)

-- The first node of a repeated body comes to write the flag.
local target = offload.param(other)
local function aimed(first)
  return function()
    count_down(N, first)
    stir(1, a, other:view "u32", 0)
    counted(left)()
  end
end
local retargeted = dev:graph(function(g) g:loop(left, aimed(target)) end)
agree("before aiming at the flag", retargeted, rounds(20, aimed(other)), 20)
target:set(left)
agree("after aiming at the flag", retargeted, rounds(10, aimed(left)), 20)

-- A loop and a branch inside a loop.
local odd = dev:zeros(1, "i32")
local nested = dev:graph(function(g)
  odd:fill(0)
  g:loop(left, function()
    other:fill(3)
    g:loop(other, counted(other))
    g:branch(odd, function() odd:fill(0); there_and_back() end, function() odd:fill(1) end)
    count_down(1, left)
  end)
end)
agree("nesting", nested, function()
  for trip = 1, 5 do
    other:fill(3)
    rounds(3, counted(other))()
    if trip % 2 == 0 then there_and_back() end
    count_down(1, left)
  end
end, 5)

local function padded(filler, offset, middle)
  return filler:rep(offset) .. middle .. filler:rep(128 - offset - #middle)
end

-- Copies and fills at every alignment.
local bytes, source = dev:empty(128, "u8"), dev:arange(128, "u8")
local text = source:bytes()
local copy = dev:graph(function() bytes:copy(source) end)
for skew = 0, 16 do
  for _, count in ipairs { 1, 3, 15, 16, 17, 70 } do
    local first = skew * 3 % 17
    bytes:fill(255)
    copy:update(function() bytes:slice(first + 1, first + count):copy(source:slice(skew + 1, skew + count)) end)
    copy:run()
    assert(bytes:bytes() == padded("\255", first, text:sub(skew + 1, skew + count)))
  end
end
for dtype, format in pairs { u8 = "I1", u16 = "I2", u32 = "I4", i64 = "i8" } do
  local width = string.packsize(format)
  local value = 0x0102030405060708 >> (64 - 8 * width)
  for first = 0, 3 do
    bytes:fill(0)
    dev:graph(function() bytes:view(dtype):slice(first + 1, first + 11):fill(value) end):run()
    assert(bytes:bytes() == padded("\0", first * width, format:pack(value):rep(11)))
  end
end

-- A kernel with no prologue, swapped into a chain and a repeated body.
if dev.backend == "cuda" and not dev:info().driver:find "NVRTC absent" then
  local foreign = dev:kernel([[
    extern "C" __global__ void mix(unsigned *to, const unsigned *from, unsigned salt) {
      unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
      to[i] = from[gridDim.x * blockDim.x - 1 - i] * 31 + from[0] + salt;
    }]], { lang = "cuda", signatures = { mix = "uint *, const uint *, uint" } })
  local node
  local graph = dev:graph(function(g)
    g:loop(left, function()
      mix(N, b, a, 1)
      node = mix(N, a, b, 2)
      finish(left)
    end)
  end)
  agree("before CUDA C", graph, rounds(20, counted(left)), 20)
  node:update { kernel = foreign }
  agree("with CUDA C", graph, rounds(20, counted(left)), 20)
end
print "agreed"
