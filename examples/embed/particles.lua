-- The script of particles.c: it gets the application's buffer, and returns the work of one frame.
-- Run alone, as under `offload --pack`, it does one frame on particles of its own.
local offload = require "offload"

local particles, script_path = ...
local is_alone = not script_path
if is_alone then particles, script_path = offload.device "host":zeros { 100, 4 }, arg[0] end
local motion_path = script_path:gsub("[^/]*$", "motion.lua", 1)

local SCENES = { { name = "orbit", pull = 0.3, gravity = 0.0 }, { name = "fall", pull = 0.0, gravity = 1.5 } }

local dev = offload.device()
local mapped, pull, gravity = offload.param(dev:empty(particles.shape)), offload.param(0.0), offload.param(0.0)

---@param kernel offload.LuaKernel
local function launch(kernel) kernel(#particles, mapped, pull, gravity, 0.004) end

---@return string
local function read_motion()
  local file <close> = assert(io.open(motion_path))
  return file:read "a"
end

---@param text string
---@return function
local function compile(text)
  local motion = assert(load(text, "@" .. motion_path))()
  return type(motion) == "function" and motion or error(motion_path .. " must return a function", 0)
end

local text = read_motion()
local move = dev:kernel(compile(text))
local step = dev:graph(function() launch(move) end)
local coming ---@type { motion: function, build: offload.Build }?

---Builds a changed kernel in the background, and swaps it into the graph once it is ready.
local function follow_edits()
  local saved = read_motion()
  if saved ~= text then
    text, coming = saved, nil
    local motion = compile(text)
    coming = { motion = motion, build = dev:prepare(function() launch(dev:kernel(motion)) end) }
  elseif coming and coming.build:ready() then
    local ready = coming
    coming = nil
    ready.build:wait()
    move:reload(ready.motion)
  end
end

---@param frame integer
---@return string scene
local function run_frame(frame)
  local scene = SCENES[frame // 200 % #SCENES + 1]
  -- On a CPU the kernel works in the buffer itself; on a GPU, in a copy.
  local on_device <close> = dev:map(particles, "tofrom")
  mapped:set(on_device)
  pull:set(scene.pull)
  gravity:set(scene.gravity)
  local followed, mistake = pcall(follow_edits)
  step:run(4)
  if not followed then error(mistake, 0) end
  return scene.name
end

if is_alone then run_frame(0) end
return run_frame
