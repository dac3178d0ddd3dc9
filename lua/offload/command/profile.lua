-- `offload --profile FILE`: runs the script inside offload.profile.
local offload = require "offload"
local process = require "offload.command.process"

---@param run fun()
---@param path string
return function(run, path)
  -- Only closing the Lua state ends the profile, so a script's own exit must do that.
  local exit = os.exit
  rawset(os, "exit", function(status) exit(status, true) end)
  offload.profile(path, function()
    -- Writing the trace waits for the device, whose work may never end.
    local _ <close> = setmetatable({}, { __close = process.hurry })
    run()
  end)
end
