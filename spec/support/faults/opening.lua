-- Opens the module with one of Lua's allocations failing, each time in a new state.
local faults = require "faults"
local chance = ...
if chance then
  local struck, returned, message = faults.call("lua_memory", tonumber(chance), require, "offload")
  assert(returned or struck and (message:find "memory" or message:find "stack overflow"), message)
  local offload = require "offload"
  assert(offload.device "host":full(2, 7)[2] == 7 and offload.math.sqrt and offload.help)
  return struck and "struck" or nil
end

-- Most of the allocations are the loader's, so the gaps grow.
local SELF = package.searchpath("spec.support.faults.opening", package.path)
local count, next_chance = 0, 1
require "offload".device "host"
local _, blocks_before = faults.live()
while faults.in_state(SELF, next_chance) do
  count, next_chance = count + 1, next_chance + 1 + next_chance // (os.getenv "OFFLOAD_SPEC_FULL" and 256 or 24)
  local _, blocks = faults.live()
  assert(blocks == blocks_before, "blocks leaked before chance " .. next_chance)
end
print(count)
