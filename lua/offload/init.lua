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

--- An array that cannot be read now, in a capture or on a lost device, shows only what it is.
---@param array offload.Array
---@return string
function core.metatables.array.__tostring(array)
  local readable, elements = pcall(require("offload.printing").elements, array)
  return readable and describe(array) .. "\n" .. elements or describe(array)
end

core.limit_arguments(offload, "offload")
core.limit_arguments(offload.math, "offload.math")
core.limit_arguments(offload.fft, "offload.fft")
for owner, methods in pairs(core.methods) do core.limit_arguments(methods, owner) end

core.has_layer = true
return offload
