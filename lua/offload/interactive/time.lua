-- offload.time: how long a call and the work that it submits take.
local core = require "offload.core"

---@param seconds number
---@return string
local function duration(seconds)
  if seconds >= 1 then return ("%.2f s"):format(seconds) end
  if seconds >= 1e-3 then return ("%.2f ms"):format(seconds * 1e3) end
  return ("%.1f us"):format(seconds * 1e6)
end

---Records an event on each device's default queue.
---@param devices table<offload.Device, any>
---@return table<offload.Device, offload.Event>
local function mark(devices)
  local events = {}
  for device in pairs(devices) do events[device] = device:record() end
  return events
end

---@param fn any
---@param ... any
---@return any ...
return function(fn, ...)
  local metatable = core.metatables[core.type_of(fn)] or getmetatable(fn)
  local hidden = type(metatable) == "string" and metatable ~= "offload.expression"
  if type(fn) ~= "function" and not hidden and not (type(metatable) == "table" and metatable.__call) then
    core.fail(("time needs something to call, got %s; write time(function() ... end)"):format(type(fn)))
  end
  local idle = core.settle_devices()
  -- Marks may count as submissions, so a pair with nothing between shows what they add.
  mark(idle)
  local before = core.settle_devices()
  local starts = mark(before)
  local began = core.api.clock()
  local results = table.pack(fn(...))
  local returned = core.api.clock()
  local ends = mark(before)
  local after = core.settle_devices()
  local wall = core.api.clock() - began

  local parts = {}
  for device, count in pairs(after) do
    if not before[device] then
      parts[#parts + 1] = device.id .. " started meanwhile (call again to time it)"
    elseif count - before[device] > 2 * (before[device] - idle[device]) then
      parts[#parts + 1] = ("%s on %s"):format(duration(ends[device]:since(starts[device])), device.id)
    end
  end
  table.sort(parts)
  table.insert(parts, 1, ("%s in all, %s in Lua"):format(duration(wall), duration(returned - began)))
  print(table.concat(parts, ", "))
  return table.unpack(results, 1, results.n)
end
