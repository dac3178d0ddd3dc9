-- Calls the whole interface at random: mostly well, often with a wrong type or a closed object,
-- with a collection at every step and finalizers that close things in the middle of calls.
--   lua5.4 random_calls.lua SEED STEPS [generate] [trace]
-- It writes files in the working folder. It prints each error that does not read as offload's own.
local offload = require "offload"
local core = require "offload.core"
local surface = require "spec.support.surface"

local seed, steps = tonumber(arg[1]), tonumber(arg[2])
local flags = {}
for i = 3, #arg do flags[arg[i]] = true end
math.randomseed(seed)

local random = math.random
local function pick(list) return list[random(#list)] end
local function chance(percent) return random(100) <= percent end

local dev, host = offload.device(), offload.device "host"

-- No kernel touches memory, since a kernel's bad access is outside the promise.
local SOURCE = [=[
  global int table[3];
  kernel void plain(global int *x, int n) {}
  kernel void mixed(global const float *x, float2 v, local int *room) {}
]=]

---- Values ----

local pools, step = {}, nil

local function kind_of(value)
  local name = getmetatable(value)
  return type(name) == "string" and name:match "^offload%.(.*)"
end

local everything = {}
local function keep(value)
  local kind = kind_of(value)
  if not kind then return value end
  pools[kind] = pools[kind] or {}
  pools[kind][math.min(#pools[kind] + 1, random(6))] = value
  everything[math.min(#everything + 1, random(40))] = value
  return value
end

local make = {}
local function any(kind)
  if pools[kind] and chance(75) then return pick(pools[kind]) end
  local made, value = pcall(make[kind])
  return made and keep(value) or nil
end

local function constant(list) return function() return pick(list) end end

local cycle = {}
cycle[1] = cycle
local JUNK = {
  true, false, 0, 1, -1, 2, 3, 0.5, -0.0, 0 / 0, "", "x", "%s%n", "\0", "1", ("long"):rep(5000), "f32", "to", {}, { 1 },
  { 0 }, { 2, -1 }, { {} }, { { 1 }, 2 }, { 1, nil, 3 }, { "x" }, { x = 1 }, { [{}] = 1 }, { 4, group = 0 }, cycle,
  { 1, 1, 1, 1 }, type, coroutine.create(type), io.stdin, offload.null, offload,
  setmetatable({}, { __index = function() error "from a metamethod" end, __len = function() return 1 << 40 end }),
}
-- Honoured as a range, a count or a time-out, these would take for ever, as they should.
local HUGE = {
  1 << 31, 1 << 62, math.maxinteger, math.mininteger, 1e308, math.huge, { 1 << 40, 1 << 40 }, { 0, 1 << 50 },
}

local function junk(may_be_huge)
  if may_be_huge and chance(25) then return pick(HUGE) end
  if chance(35) and #everything > 0 then return pick(everything) end
  return not chance(10) and pick(JUNK) or nil
end

local depth = 0
make["function"] = function()
  local count, ending = random(0, 3), random(20)
  return function()
    for _ = 1, depth < 3 and count or 0 do step(true) end
    if ending == 1 then error "from a callback" end
    if ending == 2 then coroutine.yield() end
  end
end

make.integer = constant { 1, 1, 1, 2, 2, 3, 4, 0 }
make.shape = constant { 4, 4, 4, 1, { 2, 2 }, { 2, 2 }, { 1, 4 }, 0, {} }
make.range = constant { 1, 4, 0, { 2, 2 }, { 4, group = { 2 } } }
make.dtype = constant { "i32", "i32", "i32", "f32", "f32", "bool", "u8" }
make.data = constant { { 1, 2, 3, 4 }, { { 1, 2 }, { 3, 4 } }, ("\0"):rep(16), { 1 }, 0 }
make.storage = constant { {}, {}, { kind = "host" }, { kind = "shared" }, { ipc = true }, { ipc = true } }
make.source = constant { SOURCE, SOURCE, "kernel void plain(global int *x, int n) {}" }
make.name = constant { "plain", "mixed", "table", "f64", "host" }
make.direction = constant { "to", "from", "tofrom", "alloc", "release", "delete" }
make.path = constant { "a.npy", "a.npz", "a.png", "a.record", "a.json" }
make.axis = constant { {}, {}, { axis = 1 } }
make.limits = constant { { memory = 16 }, { memory = 1 << 20 } }
make.device = function() return chance(80) and dev or host end
make.array = function() return make.device():full(make.shape(), random(0, 1), make.dtype(), make.storage()) end
make.host_array = function() return pools.host_array and chance(70) and pools.host_array[1] or host:zeros(3, "i32") end
make.expression = function() return any "array" + 1 end
make.operand = function() return any(pick { "array", "array", "expression", "integer", "param" }) end
make.queue = function() return dev:queue() end
make.event = function() return chance(50) and dev:record() or dev:event { ipc = dev:has "ipc" and chance(70) } end
make.program = function() return dev:program(SOURCE) end
make.kernel = function() return any "program".plain end
make.value = function() return any(pick { "array", "integer" }) end
make.param = function() return offload.param(make.value()) end
make.ints = function()
  return chance(30) and any "param" or chance(50) and any "array" or keep(dev:zeros(4, "i32"))
end
make.count = function() return any(pick { "integer", "integer", "param" }) end
make.flag = function() return keep(dev:full(1, random(0, 1), "i32")) end
make.alternatives = function()
  return { { any "kernel", any "range", any "ints", any "count" }, { name = "host", any "kernel", 1, any "ints", 1 } }
end
make.choice = function() return offload.choice(make.alternatives()) end
make.graph = function() return dev:graph(make["function"]()) end
make.node = function() return any "graph":add(any "kernel", any "range", any "ints", any "count") end
make.changes = function()
  return pick { { range = any "range" }, { args = { any "ints", 1 } }, { kernel = any "kernel" } }
end
make.scratch = function() return offload.scratch(8) end
make.handle = function() return any(pick { "array", "event" }):export() end
make.key = constant { 1, 2, 0, "shape", "range", "device", "params", "count", "trips", "active", "plain", "names" }

---- Calls ----

local LAUNCH = "range ints count"
-- What each function takes when it is used well. Any other is given operands.
local TAKES = {
  array = "data dtype storage", empty = "shape dtype storage", zeros = "shape dtype storage", arange = "integer dtype",
  full = "shape integer dtype", random = "shape", slice = "integer integer", reshape = "shape", view = "dtype",
  astype = "dtype", fill = "integer", write = "data", to = "device", clone = "storage", copy = "array",
  launch = "kernel " .. LAUNCH, add = "kernel " .. LAUNCH, ["kernel:__call"] = LAUNCH,
  record = "event", since = "event",
  wait = "event integer", ["event:wait"] = "integer integer", event = "storage", run = "graph integer",
  ["graph:run"] = "integer", graph = "function", capture = "function", ["graph:update"] = "function",
  loop = "flag function integer", branch = "flag function function", after = "node", ["node:update"] = "changes",
  param = "value", set = "value", swap = "param param", choice = "alternatives", ["choice:select"] = "integer",
  program = "source", ["device:kernel"] = "source", reload = "source", kernel = "name", global = "name", has = "name",
  device = "name", devices = "name", bind = "name host_array", serve = "integer function", scratch = "count",
  map = "host_array direction", unmap = "host_array direction", update = "host_array direction", lock = "host_array",
  unlock = "host_array", import = "handle", save = "path array", load = "path", program_file = "path",
  ["offload.record"] = "path function", profile = "path function", replay = "path", time = "function",
  sum = "axis", mean = "axis", ["array:min"] = "axis", ["array:max"] = "axis", argmin = "axis", argmax = "axis",
  limit = "limits", show = "operand",
  where = "operand operand operand", clamp = "operand operand operand", __index = "key", __newindex = "key integer",
}
for name in ([[close sync export ready await descriptor info memory trim counters queue mappings zero_copy totable
  bytes item transpose eval stats dot get kernels tune clock sort cumsum any all choice:__call __len __pairs __close
  __tostring]]):gmatch "%S+" do
  TAKES[name] = ""
end
TAKES["array:dot"] = "array"

local function set_of(text)
  local set = {}
  for word in text:gmatch "%S+" do set[word] = true end
  return set
end
local LASTS = set_of "launch add __call run wait loop param set update choice time tune"
-- Each compiles or measures for a tenth of a second, or would shut off the calls that follow.
local RARE = set_of "program kernel reload program_file parfor reduction tune time close __close"

local function list_calls()
  local calls = surface()
  for owner, metatable in pairs(core.metatables) do
    for name, value in pairs(metatable) do
      local is_public = make[owner:match "%S+"]
      if is_public and type(value) == "function" and name ~= "__gc" and name ~= "__offload_value" then
        calls[#calls + 1] = { owner = owner, name = name, title = owner .. ":" .. name, value = value }
      end
    end
  end
  table.sort(calls, function(a, b) return a.title < b.title end)
  return calls
end

local calls, plain_calls, captured_calls = list_calls(), {}, {}
for _, call in ipairs(calls) do
  call.generates = debug.getinfo(call.value, "S").source:find "offload/compute/" ~= nil
  if not call.generates then plain_calls[#plain_calls + 1] = call end
  if set_of "__call launch fill copy run loop branch add"[call.name] then captured_calls[#captured_calls + 1] = call end
end

local function choose_call(in_callback)
  if in_callback and chance(70) then return pick(captured_calls) end
  while true do
    local call = pick(flags.generate and chance(25) and calls or plain_calls)
    if not RARE[call.name] or chance(15) then return call end
  end
end

-- Keeps out the valid requests that never end.
local function tame(call, arguments)
  local function below(index, most)
    local is_small = type(arguments[index]) == "number" and arguments[index] <= most
    if not is_small then arguments[index] = most end
    arguments.n = math.max(arguments.n, index)
  end
  if call.title == "graph:loop" then
    below(4, 3)
  elseif call.title == "event:wait" then
    below(2, 0)
  elseif call.name == "wait" and kind_of(arguments[2]) == "event" and type(arguments[3]) == "number" then
    local open, count = pcall(function() return arguments[2].count end)
    below(3, open and count or 0)
  end
end

local function choose_arguments(call)
  local kinds = (TAKES[call.title] or TAKES[call.name] or "operand operand")
  if call.title:find ":" then kinds = call.owner:gsub(" .*", "") .. " " .. kinds end
  local arguments = { n = 0 }
  for kind in kinds:gmatch "%S+" do
    arguments.n = arguments.n + 1
    if chance(12) or not make[kind] and not pools[kind] then
      arguments[arguments.n] = junk(not LASTS[call.name])
    else
      arguments[arguments.n] = make[kind] and any(kind) or pools[kind] and pick(pools[kind])
    end
  end
  if chance(8) then
    arguments.n = random(0, arguments.n + 2)
    arguments[arguments.n] = junk()
  end
  tame(call, arguments)
  return arguments
end

local function describe(call, arguments)
  local words = {}
  for i = 1, arguments.n do words[i] = kind_of(arguments[i]) or tostring(arguments[i]):sub(1, 20):gsub(": 0x.*", "") end
  return ("%s(%s)"):format(call.title, table.concat(words, ", "))
end

local successes, reported = {}, {}

local function judge(call, arguments, message)
  -- Scripts cannot get at a metamethod, so only Lua calls one, and never without its object.
  local binary = not call.name:find "index$"
  local owned = kind_of(arguments[1]) == call.owner or binary and kind_of(arguments[2]) == call.owner
  if call.name:find "^__" and not owned then return end
  local text = tostring(message)
  if text:find "from a metamethod" or text:find "from a callback" or text:find "attempt to yield" then return end
  local blames_layer = text:find "^[^\n]*lua/offload/[%w/_]+%.lua:%d+:"
  local unclear = type(message) ~= "string" or blames_layer or text:find "attempt to"
  if unclear and not reported[text] then
    reported[text] = true
    io.stderr:write(("unclear: %s raised %s\n"):format(describe(call, arguments), text:sub(1, 200)))
  end
end

local function close_something()
  local victim = #everything > 0 and pick(everything)
  pcall(function() victim:close() end)
end

function step(in_callback)
  depth = depth + 1
  local call = choose_call(in_callback)
  local arguments = choose_arguments(call)
  if flags.trace then io.stderr:write(("  "):rep(depth), describe(call, arguments), "\n") end
  if chance(4) then setmetatable({}, { __gc = close_something }) end
  local results = table.pack(pcall(call.value, table.unpack(arguments, 1, arguments.n)))
  if results[1] then
    successes[call.title] = true
    for i = 2, results.n do keep(results[i]) end
  else
    judge(call, arguments, results[2])
  end
  depth = depth - 1
end

-- The collector takes a large step at nearly every allocation.
collectgarbage("incremental", 100, 1000, 8)
for _ = 1, steps do
  offload.limit { memory = 64 << 20 }
  step()
  collectgarbage()
end

-- Whatever went before, the module still works.
offload.limit { memory = false }
assert(not core.capturing(), "a capture was left open")
assert(dev:full(3, 7, "i32"):totable()[3] == 7)
local count = 0
for _ in pairs(successes) do count = count + 1 end
print(("\nsucceeded: %d of %d"):format(count, #calls))
