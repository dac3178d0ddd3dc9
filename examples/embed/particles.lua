-- The script of particles.c: it gets the application's buffer, and returns the work of one frame.
local offload = require "offload"

---@type offload.Array
local particles = ... -- { count, 4 }: x, y, vx, vy

local dev = offload.device()
local prog = dev:program [=[
  // Moves a particle, and bounces it off the walls.
  float4 advance(float4 p, float2 force, float dt) {
    p.zw += force * dt;
    p.xy += p.zw * dt;
    p.zw = select(p.zw, -0.7f * p.zw, fabs(p.xy) > 0.99f);
    p.xy = clamp(p.xy, -0.99f, 0.99f);
    return p;
  }
  kernel void orbit(global float4 *p, float dt) {
    size_t i = get_global_id(0);
    p[i] = advance(p[i], -0.3f * p[i].xy / (dot(p[i].xy, p[i].xy) + 0.01f), dt);
  }
  kernel void fall(global float4 *p, float gravity, float dt) {
    size_t i = get_global_id(0);
    p[i] = advance(p[i], (float2)(0, -gravity), dt);
  }
]=]

-- On a CPU the kernels work in the buffer itself; on a GPU, in a copy.
local mapped = offload.param(dev:empty(particles.shape))
local scenes = { "orbit", "fall" }
local motion = offload.choice {
  { name = "orbit", prog.orbit, #particles, mapped, 0.004 },
  { name = "fall", prog.fall, #particles, mapped, 1.5, 0.004 },
}
local step = dev:graph(function() motion() end)

---@param frame integer
---@return string scene
return function(frame)
  local scene = scenes[frame // 200 % #scenes + 1]
  local on_device <close> = dev:map(particles, "tofrom")
  mapped:set(on_device)
  motion:select(scene)
  step:run(4)
  return scene
end
