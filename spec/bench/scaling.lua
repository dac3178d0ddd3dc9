-- Ten times as many live objects cost about ten times as much, to make and to free.
local offload = require "offload"
local report = require "spec.bench.support.report"

local host = offload.device "host"

-- Makes `count` objects and keeps them all, then undoes each, the oldest first.
local function each(count, make, undo)
  local kept = {}
  for i = 1, count do kept[i] = make(i) end
  for i = 1, count do undo(kept[i]) end
end

local function close(object) object:close() end

local function map_arrays(dev, count)
  each(count, function() return dev:map(host:zeros(4), "tofrom") end, close)
end

local function map_slices(dev, count)
  local whole = host:zeros(count)
  local _ <close> = dev:map(whole, "tofrom")
  each(count, function(i)
    local slice = whole:slice(i, i)
    dev:map(slice, "to")
    return slice
  end, function(slice) dev:unmap(slice, "release") end)
end

local function list_mappings(dev, count)
  collectgarbage() -- ends the mappings of the warm-up
  local arrays = {}
  for i = 1, count do
    arrays[i] = host:zeros(4)
    dev:map(arrays[i], "to")
  end
  assert(#dev:mappings() == #arrays)
end

local function lock_arrays(dev, count)
  each(count, function()
    local array = host:zeros(4)
    dev:lock(array)
    return array
  end, function(array) dev:unlock(array) end)
end

local function make_queues(dev, count) each(count, function() return dev:queue() end, close) end

local function free_arrays(dev, count)
  local kept = {}
  for i = 1, count do kept[i] = dev:empty(4) end
  for i = count, 1, -1 do kept[i]:close() end
  dev:trim()
end

local function load_programs(dev, count)
  each(count, function() return dev:program "kernel void one(global int *x) { *x = 1; }" end, close)
end

local COPYING = { OFFLOAD_ZERO_COPY = 0 }
local WORKS = {
  { "mappings by copy", "opencl:cpu", 16000, map_arrays, COPYING },
  { "mappings in place", "opencl:cpu", 16000, map_arrays },
  { "maps inside a mapping", "host", 16000, map_slices, COPYING },
  { "mappings listed", "host", 16000, list_mappings, COPYING },
  { "locks", "host", 16000, lock_arrays },
  { "queues", "host", 20000, make_queues },
  { "queues", "opencl:cpu", 20000, make_queues },
  { "arrays freed", "opencl:cpu", 40000, free_arrays },
  { "programs", "host", 16000, load_programs },
}

-- Each size runs in a process of its own. The figure is processor time, with that of all threads.
if arg[1] then
  local _, selector, _, work = table.unpack(WORKS[math.tointeger(arg[1])])
  local dev = offload.device(selector)
  work(dev, 10)
  local start = os.clock()
  work(dev, math.tointeger(arg[2]))
  dev:sync()
  print("seconds " .. os.clock() - start)
  return
end

local function best_seconds(index, count, environment)
  local best = math.huge
  for _ = 1, 3 do
    best = math.min(best, (assert(report.command({ arg[-1], arg[0], index, count }, environment).seconds)))
  end
  return best
end

report.section "Many live objects"
for index, entry in ipairs(WORKS) do
  local what, selector, count, _, environment = table.unpack(entry)
  local dev = report.device(selector, what)
  if dev then
    report.row {
      name = ("%d %s on %s"):format(count, what, dev.id), ours = best_seconds(index, count, environment),
      against = tostring(count // 10), baseline = best_seconds(index, count // 10, environment), at_most = 15,
    }
  end
end
