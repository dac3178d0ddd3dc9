--- What dev:kernel makes of a Lua function, and the launches that C leaves to Lua.
local core = require "offload.core"
local bytecode = require "offload.kernel.bytecode"
local Call = require "offload.kernel.calls"
local families = require "offload.kernel.families"
local nodes = require "offload.kernel.nodes"
local plain = require "offload.kernel.plain"
local types = require "offload.compute.types"

---@class offload.KernelState
---@field fn function
---@field family offload.Family
---@field nodes table<offload.LuaNode, true>

local kernels = {}

local WEAK_KEYS = { __mode = "k" }

---@param device offload.Device
---@param fn function
---@param options? table
---@return offload.LuaKernel
function kernels.create(device, fn, options)
  return core.lua_kernel { fn = fn, family = families.find(device, fn, options), nodes = setmetatable({}, WEAK_KEYS) }
end

---@param kernel any
---@return offload.KernelState
local function state_of(kernel)
  return core.lua_kernel_state(kernel)
    or core.fail "expected a kernel that is written in Lua (methods are called with ':')"
end

---@param state offload.KernelState
---@param ... any the range and the arguments
---@return offload.Call
local function call_of(state, ...) return Call.new(state.family.device, state.fn, ...) end

--- A launch as a compiled kernel, its range and its arguments.
---@param state offload.KernelState
---@param as_node boolean
---@param ... any
---@return any ...
function core.lower_launch(state, as_node, ...) return nodes.lower(state, call_of(state, ...), as_node) end

core.lower_update = nodes.update

function kernels.source(kernel, ...)
  local state = state_of(kernel)
  return select(2, families.select(state.family, call_of(state, ...))).source
end

function kernels.interpret(kernel, ...)
  local state = state_of(kernel)
  if core.capturing() then core.fail "interpret is not allowed while a graph is captured" end
  local family = state.family
  plain.interpret(call_of(state, ...), family.options.real or types.widest_float(family.device).name)
end

function kernels.reload(kernel, fn)
  local state = state_of(kernel)
  if core.capturing() then core.fail "reload is not allowed while a graph is captured" end
  local old_fn, old_family = state.fn, state.family
  state.fn, state.family = fn, families.find(old_family.device, fn, old_family.options)
  if not next(state.nodes) or pcall(nodes.reload, state) then return kernel end
  -- A graph that is only garbage must have no say.
  core.collect()
  local reloaded, problem = pcall(nodes.reload, state)
  if reloaded then return kernel end
  state.fn, state.family = old_fn, old_family
  error(problem, 0)
end

---@param family offload.Family
---@return string[]
local function parameter_names(family)
  local names = {}
  for i = 1, family.prototype and family.prototype.parameters or 0 do
    names[i] = bytecode.local_name(family.prototype, i - 1, 1) or "?"
  end
  return names
end

---@type table<string, fun(family: offload.Family): any>
local FIELDS = {
  name = function(family) return family.label end,
  device = function(family) return family.device end,
  checks = function(family) return family.options.checks == false and "none" or "all" end,
  max_group = function(family) return family.device:info().max_group end,
  params = function(family)
    local list = {}
    for i, name in ipairs(parameter_names(family)) do list[i] = { name = name } end
    return list
  end,
}

local metatable = core.lua_kernel_metatable

function metatable.__index(kernel, key)
  return core.methods.kernel[key] or FIELDS[key] and FIELDS[key](state_of(kernel).family)
end

function metatable.__tostring(kernel)
  local family = state_of(kernel).family
  return ("kernel %s(%s) on %s"):format(family.label, table.concat(parameter_names(family), ", "), family.device.id)
end

return kernels
