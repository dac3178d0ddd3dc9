-- `offload info`: the devices, and why a back end has none.
local core = require "offload.core"
local offload = require "offload"
local parse = require "offload.arguments"

local BACKENDS <const> = { "cuda", "level_zero", "opencl", "host" }
local USAGE <const> = [[
Usage: offload info [SELECTOR]

Lists the devices that match SELECTOR. Without one, lists them all, and says why a back end has none.]]

---@param bytes integer
---@return string
local function size(bytes)
  if bytes >= 1 << 30 then return ("%.1f GiB"):format(bytes / (1 << 30)) end
  if bytes >= 1 << 20 then return ("%.0f MiB"):format(bytes / (1 << 20)) end
  return ("%.0f KiB"):format(bytes / (1 << 10))
end

---@param device offload.Device
---@param is_default boolean
local function describe(device, is_default)
  local info, features = device:info(), {}
  for name, present in pairs(info.features) do
    if present then features[#features + 1] = name end
  end
  table.sort(features)
  local function row(name, format, ...) print(("  %-9s " .. format):format(name, ...)) end
  print(("%s  %s%s"):format(device.id, device.name, is_default and "  (default)" or ""))
  row("type", "%s, %d compute units, groups of up to %d", device.type, info.compute_units, info.max_group)
  row("memory", "%s, arrays of up to %s, %s local",
    size(info.memory), size(info.max_allocation), size(info.local_memory))
  row("driver", "%s %s", info.vendor, info.driver)
  if info.target then row("target", "%s", info.target) end
  row("features", "%s", table.concat(features, " "))
  local libraries = core.list_libraries(device)
  if libraries[1] then row("libraries", "%s", table.concat(libraries, ", ")) end
end

---@param arguments string[]
---@return integer? status
---@return string? message
return function(arguments)
  local given, misused = parse(USAGE, arguments)
  if given[2] then misused(("unexpected argument '%s'"):format(given[2])) end
  local selector = given[1]

  local devices, present = offload.devices(selector), {}
  local has_default, default = pcall(offload.device)
  for _, device in ipairs(devices) do
    describe(device, device == default)
    present[device.backend] = true
  end
  if selector then
    if #devices == 0 then offload.device(selector) end -- raises, with the reasons
    return
  end
  for _, backend in ipairs(BACKENDS) do
    if not present[backend] then
      local _, reason = pcall(offload.device, backend)
      print(("%s  none: %s"):format(backend, tostring(reason):match(backend .. ": ([^\n]*)$") or reason))
    end
  end
  if not has_default then return 1, "there is no default device: " .. tostring(default) end
end
