local core = require "offload.core"
local stream = require "offload.compute.creation.stream"

---Collects until no more handles go. The state of the random stream, which lasts, is not counted.
---@return integer handles that are open
---@return integer bytes in arrays
return function()
  local handles, bytes
  repeat
    local before = handles
    collectgarbage()
    handles, bytes = core.live()
  until handles == before
  for _ in pairs(stream.states) do handles, bytes = handles - 1, bytes - 16 end
  return handles, bytes
end
