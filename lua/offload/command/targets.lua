-- The targets of `offload compile` and `offload --pack`.
local offload = require "offload"

local targets = {}

---@param device offload.Device
---@return string
function targets.of(device)
  local target = device:info().target
  return target and target ~= "" and target or "source"
end

---Bundles and packs name their images as devices name their targets, so that devices can choose.
---@param name string
---@return string
local function full_name(name)
  if name == "host" then return targets.of(offload.device "host") end
  if name == "opencl" then return "source" end
  if name:find "^x86%-64" or name == "aarch64" then return "host:" .. name end
  return name
end

---@param lists string[] each with names between commas
---@return string[]
function targets.resolve(lists)
  local found, seen = {}, {}
  for name in table.concat(lists, ","):gmatch "[^,%s]+" do
    local target = full_name(name)
    if not seen[target] then found[#found + 1] = target end
    seen[target] = true
  end
  return found
end

return targets
