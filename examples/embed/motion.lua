-- The kernel that moves one particle. Edit and save it while the application runs.

---A wall stops a particle, and sends it back.
---@param place number
---@param speed number
---@return number place
---@return number speed
local function bounce(place, speed)
  if math.abs(place) <= 0.99 then return place, speed end
  return math.max(-0.99, math.min(place, 0.99)), -0.7 * speed
end

---@param i integer
---@param particles offload.Array rows of x, y, vx and vy
---@param pull number towards the middle
---@param gravity number
---@param dt number
return function(i, particles, pull, gravity, dt)
  local p = particles[i]
  local force = -pull / (p[1] * p[1] + p[2] * p[2] + 0.01)
  local vx, vy = p[3] + force * p[1] * dt, p[4] + (force * p[2] - gravity) * dt
  p[1], p[3] = bounce(p[1] + vx * dt, vx)
  p[2], p[4] = bounce(p[2] + vy * dt, vy)
end
