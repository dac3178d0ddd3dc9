-- Many laptops' GPUs have no double precision, so the examples that need it ask here for a device.
local offload = require "offload"

---Gives nil if the default device has doubles. Otherwise it says so, and gives a selector for the
---devices that have them, the best first. It stays within OFFLOAD_DEVICE, and exits if there are none.
---@return string? selector
return function()
  local default, ids = offload.device(), {}
  if default:has "f64" then return nil end
  for _, device in ipairs(offload.devices(os.getenv "OFFLOAD_DEVICE")) do
    if device:has "f64" then ids[#ids + 1] = device.id end
  end
  io.stderr:write(("%s (%s) has no double precision"):format(default.id, default.name),
    ids[1] and ", so this runs on " .. ids[1] or "; set OFFLOAD_DEVICE to another device", "\n")
  return ids[1] and table.concat(ids, ";") or os.exit(1, true)
end
