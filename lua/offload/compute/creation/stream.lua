--- The stream that draws with no seed come from: a seed, and how many draws have been made.
---
--- A graph draws without Lua, so a device on which a draw has been captured has an array for the two. One such
--- device at a time holds the stream. The others' arrays are watched, and get the stream as a graph is about to draw.
local core = require "offload.core"
local arguments = require "offload.compute.manipulation.arguments"
local leaves = require "offload.compute.expressions.leaves"

local stream = {}

-- It leaves math.random's own sequence alone.
local seed, position = math.floor(core.api.clock() * 1e9) ~ (tonumber(("%p"):format(core)) or 0) << 16, 0

-- This bit of a draw's number sets it apart from those with a seed.
local UNSEEDED = 1 << 63

--- The number of the next draw, and the seed. They last as long as the Lua state.
---@type table<offload.Device, offload.Array>
stream.states = {}

---@type offload.Array?
local holder

---@param reads boolean whether the position matters
local function take_back(reads)
  if not holder then return end
  position = reads and holder[1] ~ UNSEEDED or position
  core.watch(holder)
  holder = nil
end

---@param device offload.Device
local function add_state(device)
  local state = device:empty(2, "u64")
  leaves.of(state).guard.before_write = function()
    take_back(true)
    core.unwatch(state)
    local written, problem = pcall(state.write, state, { UNSEEDED | position, seed } --[[@as any]])
    if not written then
      core.watch(state)
      error(problem, 0)
    end
    holder = state
  end
  core.watch(state)
  stream.states[device] = state
end

--- What the next draw on a device takes.
---@param device offload.Device
---@return offload.Array? state to be advanced by the device
---@return integer? seed otherwise
---@return integer? number
function stream.next(device)
  if core.capturing() and not stream.states[device] then core.within(nil, nil, add_state, device) end
  if core.capturing() or holder and holder == stream.states[device] then return stream.states[device] end
  take_back(true)
  position = position + 1
  return nil, seed, UNSEEDED | position - 1
end

---@param new_seed any
---@param new_position any
---@return integer? seed
---@return integer? position
function stream.seed(new_seed, new_position)
  if core.capturing() then core.fail "offload.seed is not allowed while a graph is captured" end
  local asks = new_seed == nil and new_position == nil
  if not asks then
    seed, position = arguments.integer(new_seed, "a seed"), arguments.integer(new_position or 0, "a position", 0)
  end
  take_back(asks)
  if asks then return seed, position end
end

return stream
