local core = require "offload.core"

---Collects until no more handles go.
---@return integer handles that are open
---@return integer bytes in arrays
return function()
  local handles, bytes
  repeat
    local before = handles
    collectgarbage()
    handles, bytes = core.live()
  until handles == before
  return handles, bytes
end
