--- offload: kernels, arrays and graphs on any CPU or GPU.
local core = require "offload.core"

---@type offload
local offload = core.api

-- The C module outlives `package.loaded`, and must get its Lua layer only once.
if core.has_layer then return offload end

core.locate_layer()
core.table_methods = {}
require "offload.compute"
require "offload.graph"
require "offload.kernel"
require "offload.files"
require "offload.interactive"

local describe = core.metatables.array.__tostring

--- An array that cannot be read now shows only what it is. Any other error, such as a kernel's fault, is raised only
--- once, so it must reach the script.
---@param array offload.Array
---@return string
function core.metatables.array.__tostring(array)
  local title = describe(array)
  if core.capturing() or title:find "closed" then return title end
  local readable, text = pcall(require("offload.printing").elements, array)
  if readable then return title .. "\n" .. text end
  if type(text) == "string" and (text:find "device %S+ is lost" or text:find "until its graph has run") then
    return title
  end
  error(text, 0)
end

core.limit_arguments(offload, "offload")
core.limit_arguments(offload.math, "offload.math")
core.limit_arguments(offload.fft, "offload.fft")
for owner, methods in pairs(core.methods) do core.limit_arguments(methods, owner) end

core.has_layer = true
return offload
