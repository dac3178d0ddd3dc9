-- Random programs of maps, views, graphs, locks and wraps, each checked against a model.
--
-- The model is one table of numbers for each host array, as if mapping made no copies. A program
-- keeps the rule that makes copies invisible: while an array is mapped, the host updates it before
-- reading or writing it, and updates the device afterwards.
local application = require "application"
local offload = require "offload"

local host = offload.device "host"
local SIZE, ARRAYS, STEPS = 16, 2, 60
local KINDS = { "alloc", "to", "from", "tofrom" }

-- Each step depends on the one before it, so a change of order shows.
local SOURCE = "kernel void step(global int *x, int n) { size_t i = get_global_id(0); x[i] = (3 * x[i] + n) % 1009; }"
local kernels = setmetatable({}, { __index = function(self, dev)
  self[dev] = dev:kernel(SOURCE)
  return self[dev]
end })

local random = math.random
local function pick(list) return list[random(#list)] end

local function pick_range(first, last)
  first = random(first, last)
  return first, random(first, last)
end

local function step_model(buffer, first, last, n)
  for i = first, last do buffer.model[i] = (3 * buffer.model[i] + n) % 1009 end
end

-- Some name for these elements: a view, a new wrap, or a view of a new wrap.
local function name(buffer, first, last)
  local way = buffer.wrappable and random(3) or 1
  if way == 2 then return application.wrap(host, buffer.array:slice(first, last)) end
  return (way == 1 and buffer.array or application.wrap(host, buffer.array)):slice(first, last)
end

local function check(buffer, array, first)
  for i, value in ipairs(array:totable()) do
    local expected = buffer.model[first + i - 1]
    assert(value == expected, ("element %d is %d, not %d"):format(first + i - 1, value, expected))
  end
end

-- Runs `action` on the host's side of a buffer.
local function on_host(dev, buffer, action)
  local outer = buffer.maps[1]
  if outer then dev:update(name(buffer, outer.first, outer.last), "from") end
  action()
  if outer then dev:update(name(buffer, outer.first, outer.last), "to") end
end

-- The device's side of a range of the buffer, with its bounds, if the program has kept any.
local function device_view(buffer)
  local kept = buffer.views[1] and pick(buffer.views)
  if not kept then return end
  local first, last = pick_range(kept.first, kept.last)
  return kept.array:slice(first - kept.first + 1, last - kept.first + 1), first, last
end

local function undo_map(dev, buffer, index)
  local map = table.remove(buffer.maps, index)
  local latest, last_of_all = true, not buffer.maps[1]
  for i = index, #buffer.maps do
    latest = latest and (buffer.maps[i].first ~= map.first or buffer.maps[i].last ~= map.last)
  end
  local may_close = map.array and (not last_of_all or map.kind:find "from")
  if may_close and (not latest or random(2) == 1) then
    pcall(function()
      local _ <close> = map.array
      if random(2) == 1 then error "a failure" end
    end)
  elseif latest then
    dev:unmap(name(buffer, map.first, map.last), last_of_all and "from" or pick(KINDS))
    if map.array then map.array:close() end -- which must not undo another map
  else
    table.insert(buffer.maps, index, map)
  end
  if not buffer.maps[1] then buffer.views, buffer.graphs = {}, {} end
end

local steps = {}

function steps.map(dev, buffer)
  local outer = buffer.maps[1] or { first = 1, last = SIZE }
  local first, last = outer.first, outer.last
  if random(3) > 1 then first, last = pick_range(first, last) end
  local kind = pick(KINDS)
  local array = dev:map(name(buffer, first, last), kind)
  table.insert(buffer.maps, { first = first, last = last, kind = kind, array = random(2) == 1 and array or nil })
  if random(4) > 1 then table.insert(buffer.views, { first = first, last = last, array = array:slice(1, #array) }) end
end

function steps.unmap(dev, buffer)
  if buffer.maps[1] then undo_map(dev, buffer, random(math.min(2, #buffer.maps), #buffer.maps)) end
end

function steps.forget(_, buffer)
  table.remove(buffer.views)
  if buffer.maps[1] then pick(buffer.maps).array = nil end
end

function steps.launch(dev, buffer)
  local view, first, last = device_view(buffer)
  if not view then return end
  local n = random(9)
  pick(buffer.queues):launch(kernels[dev], #view, view, n)
  step_model(buffer, first, last, n)
end

function steps.capture(dev, buffer)
  local view, first, last = device_view(buffer)
  if not view then return end
  local other, other_first, other_last = device_view(buffer)
  local graph = dev:graph(function()
    kernels[dev](#view, view, 1)
    kernels[dev](#other, other, 2)
  end)
  table.insert(buffer.graphs, function()
    graph:run()
    step_model(buffer, first, last, 1)
    step_model(buffer, other_first, other_last, 2)
  end)
end

function steps.run(_, buffer)
  if buffer.graphs[1] then pick(buffer.graphs)() end
end

function steps.read_device(_, buffer)
  local view, first = device_view(buffer)
  if view then check(buffer, view, first) end
end

function steps.read_host(dev, buffer)
  local first, last = pick_range(1, SIZE)
  on_host(dev, buffer, function() check(buffer, name(buffer, first, last), first) end)
end

function steps.launch_on_host(dev, buffer)
  on_host(dev, buffer, function()
    for n = 1, 3 do
      local first, last = pick_range(1, SIZE)
      pick(buffer.host_queues):launch(kernels[host], last - first + 1, name(buffer, first, last), n)
      step_model(buffer, first, last, n)
    end
  end)
end

function steps.copy(dev, buffer)
  local count = random(SIZE)
  local to, from = random(SIZE - count + 1), random(SIZE - count + 1)
  on_host(dev, buffer, function() name(buffer, to, to + count - 1):copy(name(buffer, from, from + count - 1)) end)
  table.move(buffer.model, from, from + count - 1, to)
end

function steps.lock(dev, buffer)
  local locks = buffer.locks == 0 or random(2) == 1
  dev[locks and "lock" or "unlock"](dev, name(buffer, 1, SIZE))
  buffer.locks = buffer.locks + (locks and 1 or -1)
end

function steps.abandon(dev)
  local array = host:zeros(SIZE, "i32")
  if random(2) == 1 then dev:lock(array) end
  kernels[dev](SIZE, dev:map(array, "tofrom"), 1)
end

local STEP_NAMES = { "map", "map", "unmap", "unmap", "forget", "launch", "launch", "capture", "run", "read_device",
  "read_host", "launch_on_host", "copy", "lock", "abandon" }

---Runs the program of one seed, with a full collection after every step or with none at all.
---@param dev offload.Device
---@param seed integer
---@param collects boolean
return function(dev, seed, collects)
  math.randomseed(seed)
  local queues, host_queues, buffers = { dev, dev:queue() }, { host, host:queue() }, {}
  for i = 1, ARRAYS do
    local array = host:arange(SIZE, "i32")
    buffers[i] = { array = array, model = array:totable(), wrappable = i > 1, locks = 0, maps = {}, views = {},
      graphs = {}, queues = queues, host_queues = host_queues }
  end
  collectgarbage "stop"
  local _ <close> = setmetatable({}, { __close = function() collectgarbage "restart" end })
  for step = 1, STEPS do
    local which = pick(STEP_NAMES)
    local ok, message = pcall(steps[which], dev, pick(buffers))
    assert(ok, ("seed %d, step %d (%s): %s"):format(seed, step, which, message))
    if collects then collectgarbage() end
  end
  for _, buffer in ipairs(buffers) do
    while buffer.maps[1] do undo_map(dev, buffer, #buffer.maps) end
    local ok, message = pcall(check, buffer, buffer.array, 1)
    assert(ok, ("seed %d, at the end: %s"):format(seed, message))
  end
  dev:sync()
  host:sync()
end
