--- offload: OpenCL C kernels and graphs on any CPU or GPU.
local core = require "offload.core"

core.locate_layer()
require "offload.compute"
require "offload.interactive"

---@type offload
local offload = core.api
return offload
