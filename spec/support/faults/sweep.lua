-- Runs each step of the workload with one kind of fault at each chance in turn, and prints how
-- many struck. Arguments: the kind, a scratch folder, and the steps.
local faults = require "faults"
local kind, folder = ...
local TRIAL = package.searchpath("spec.support.faults.trial", package.path)

-- Drivers keep their lists of devices for good.
require "offload".device "host"

-- A lost device stays lost, so each loss takes the next device of its parity.
local lost = 0

local function try(name, parity, fault, first, last)
  lost = lost + (fault == "device_lost" and 2 or 0)
  local ended = faults.in_state(TRIAL, fault, name, "faulty:" .. parity + lost, folder, first, last)
  local late = faults.recover()
  assert(not late, ("'%s' called %s after the loss at chance %s"):format(name, late, first))
  return tonumber(ended)
end

local function sweep(name, parity)
  try(name, parity, "none", 1, 1)
  local _, blocks_before = faults.live()
  local function check(where)
    local objects, blocks = faults.live()
    assert(objects == 0, ("%s of '%s' left %d of the plugin's objects"):format(where, name, objects))
    assert(blocks <= blocks_before, ("%s of '%s' leaked %d blocks"):format(where, name, blocks - blocks_before))
  end
  -- Lua's allocations are many, so they share a state. Other faults also meet what a state does once.
  if kind:find "lua" then
    local ended = try(name, parity, kind, 1, math.maxinteger)
    check "the sweep"
    return ended - 1
  end
  for chance = 1, math.huge do
    local ended = try(name, parity, kind, chance, chance)
    check("chance " .. chance)
    if ended then return chance - 1 end
  end
end

local VARIES = { graphs = true, control = true, mappings = true }
for _, name in ipairs { select(3, ...) } do
  print(name, sweep(name, 0) + (VARIES[name] and sweep(name, 1) or 0))
end
