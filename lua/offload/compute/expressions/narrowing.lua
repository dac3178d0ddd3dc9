--- Makes an element of a device scalar. A Lua number that the type cannot hold is refused at once, but a scalar's
--- value is known only as the device runs, so a kernel checks it, and the next wait raises.
local core = require "offload.core"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

local narrowing = { built = {} }

local KERNEL = [[
//! fault 1: {@}$message
kernel void array_narrow(global const $stored *from, global $T *to) {
  $V x = $load;
  bool fits = $fits;
  *to = ($T)(fits ? x : 0);
  if (!fits) OFFLOAD_FAULT(1, $shown, 0);
}
]]

---@param device offload.Device
---@param from offload.Type
---@param to offload.Type
---@return offload.Kernel
local function build(device, from, to)
  local values = { stored = from.stored, T = to.stored, load = types.load(from, "from", "0") }
  local least, greatest = to.least or 0, to.greatest or 1
  if from.kind == "f" then
    if to.name == "u64" then least, greatest = 0, 2.0 ^ 64 end
    values.V, values.shown = from.value, 0
    values.fits = ("x == floor(x) && x >= %af && x < %af"):format(least, greatest + 1.0)
    values.message = ("a reduction or element is not an integer that %s holds; convert it with astype"):format(to.name)
  else
    values.V, values.shown = "long", "x"
    values.fits = ("x >= %dL && x <= %dL"):format(least, greatest)
    values.message = ("{1} is out of range for %s; convert the array with astype first"):format(to.name)
  end
  local program <close> = programs.build(device, programs.fill(KERNEL, values))
  return program:kernel "array_narrow"
end

--- Whether a type refuses some of the Lua numbers that the elements of another are read as.
---@param from offload.Type
---@param to offload.Type
---@return boolean
function narrowing.may_fail(from, to)
  if to.kind == "f" or to.part or from.kind == "b" or from.part then return false end
  return from.kind == "f" or to.size < 8 and (from.least < (to.least or 0) or from.greatest > (to.greatest or 1))
end

---@param scalar offload.Array
---@param to offload.Type
---@return offload.Array element a new 0-d array
function narrowing.convert(scalar, to)
  local device, from = scalar.device, types.all[scalar.dtype]
  local element = core.result(device, {}, to.name)
  programs.cached(narrowing, device, from.name .. to.name, build, from, to)(1, scalar, element)
  return element
end

return narrowing
