--- Kernels in Lua. The translator is loaded when it is first needed; docs/internals/architecture.md lists its stages.
local core = require "offload.core"
local operators = require "offload.compute.expressions.operators"
local plain = require "offload.kernel.plain"
local vec = require "offload.kernel.vec"

local api, device_methods = core.api --[[@as table]], core.methods.device

api.vec, api.atomic, api.group, api.subgroup = vec.new, plain.atomic, plain.group, plain.subgroup
api.fixed = plain.fixed
-- Lua takes any object for true, so in place of a kernel these tests must give booleans.
for _, name in ipairs(operators.functions) do
  local operator, test = operators.all[name], api.math[name]
  if operator.test then
    api.math[name] = function(...)
      if plain.is_interpreting() and math.type(...) then return operator.on_numbers(...) == 1 end
      return test(...)
    end
  end
end

api.math.uniform, api.math.normal = plain.math.uniform, plain.math.normal
core.limit_arguments(api.atomic, "offload.atomic")
core.limit_arguments(api.group, "offload.group")
core.limit_arguments(api.subgroup, "offload.subgroup")

local kernel_from_text = device_methods.kernel

function device_methods.kernel(device, source, options)
  if type(source) ~= "function" then return kernel_from_text(device, source, options) end
  return core.create_kernel(device, source, options)
end

for _, name in ipairs { "source", "interpret", "reload" } do
  core.methods.kernel[name] = function(...) return require("offload.kernel.kernels")[name](...) end
end

function device_methods.reduce(device, name, range, fn, options)
  return require "offload.kernel.reduce"(device, name, range, fn, options)
end

function api.apply(fn, ...) return require "offload.kernel.apply"(nil, fn, ...) end

--- Applies an operator to device scalars and numbers, with Lua's results and errors.
---@param operator offload.Operator
---@param operands any[]
---@return offload.Array
function core.apply_as_lua(operator, operands)
  return require "offload.kernel.apply"("scalar_" .. operator.word, operator.on_numbers, table.unpack(operands))
end

--- For dev:each, in C.
---@param device offload.Device
---@param fn function
---@param options? table
---@return offload.LuaKernel
function core.create_kernel(device, fn, options)
  return require("offload.kernel.kernels").create(device, fn, options)
end

---@param device offload.Device
---@param fn function
---@param options table
---@return offload.Family
function core.find_family(device, fn, options) return require("offload.kernel.families").find(device, fn, options) end
