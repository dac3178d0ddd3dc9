-- In a Lua state of its own: runs a step with a fault at each chance from `first` to `last`.
-- Returns the chance at which none struck, because the step had ended, or nothing.
local faults = require "faults"
local kind, name, id, folder, first, last = ...
local offload = require "offload"
local live = require "spec.support.live"
local step = require "spec.support.faults.workload"[name]
local dev = offload.device(id)

-- Lua makes the metatable of its large string buffers on first use. If memory runs out halfway
-- through that, every later buffer fails, so it is made before any fault strikes.
assert(#(" "):rep(1 << 16) > 0)

local function check_loss(returned, message)
  assert(returned or message:find "is lost: .*injected", message)
  local ok, later = pcall(dev.zeros, dev, 1)
  assert(not ok and later:find(id .. " is lost", 1, true), later)
  assert(offload.device "host":full(1, 7)[1] == 7)
end

-- Lua says "stack overflow" when it cannot grow its stack.
local function names_the_fault(message)
  return message:find "injected" or message:find "memory" or kind:find "lua" and message:find "stack overflow"
end

local ended, latest
for chance = tonumber(first), tonumber(last) do
  local struck, returned, message = faults.call(kind, chance, step, offload, dev, folder)
  latest = ("%s at chance %d of '%s' (%s)"):format(kind, chance, name, message)
  assert(returned or struck and names_the_fault(message), latest)
  if not struck then
    ended = tostring(chance)
    break
  end
  if kind == "device_lost" then return check_loss(returned, message) end
end

local ok, problem = pcall(step, offload, dev, folder)
assert(ok, ("after %s, the step failed: %s"):format(latest, problem))
-- The layer keeps the kernels that it generates, so only arrays can be told to have leaked.
local _, bytes = live()
assert(bytes == 0 or name == "expressions", ("%s leaked %d bytes"):format(latest, bytes))
return ended
