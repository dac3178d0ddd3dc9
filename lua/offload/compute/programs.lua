--- Filling in templates of OpenCL C, and building them.
local core = require "offload.core"

local programs = {}

--- How often expressions have been computed or reduced.
programs.passes = 0

--- Replaces each `$name`. What is put in is not searched again.
---@param template string
---@param values table<string, string|integer>
---@return string
function programs.fill(template, values)
  return (template:gsub("%$([%w_]+)", function(name) return tostring(assert(values[name], name)) end))
end

local F64 = [[
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
]]
programs.F64 = F64

--- A template that serves several types tests even an integer for NaN.
programs.SELF_COMPARISONS = '#pragma clang diagnostic ignored "-Wtautological-compare"\n'

-- A fused multiply-add would make a result depend on how much was fused.
local PRAGMAS = programs.SELF_COMPARISONS .. "#pragma OPENCL FP_CONTRACT OFF\n"

local ROUNDING = [[
static inline float $name($type offload_x) {
  ushort offload_bits;
  vstore_half(offload_x, 0, (private half *)&offload_bits);
  return vload_half(0, (private half *)&offload_bits);
}
]]

--- The functions that round to a half, of those that the source calls.
---@param source string
---@return string
function programs.rounding(source)
  local text = ""
  for _, helper in ipairs { { name = "round_to_half", type = "float" },
    { name = "double_to_half", type = "double" } } do
    if source:find(helper.name, 1, true) then text = text .. programs.fill(ROUNDING, helper) end
  end
  return text
end

--- Builds generated source, with the helpers that it calls. Its indices must be right, as they are
--- not checked, and it must not write through a `const` pointer.
---@param device offload.Device
---@param source string
---@return offload.Program
function programs.build(device, source)
  source = programs.rounding(source) .. source
  if source:find("OFFLOAD_FAULT(", 1, true) then -- it checks indices, so its kernels need the status block
    source = source:gsub("%f[%w_]kernel%s[^;{]-void%s+[%w_]+%b()", function(head)
      return head:sub(1, -2) .. ", OFFLOAD_STATUS_PARAMETERS)"
    end)
    -- Their results are not erased first, so they must write all of them even after a fault.
    source = "#define OFFLOAD_RUNS_ON\n" .. core.status_source .. source
  end
  local program = device:program(F64 .. PRAGMAS .. source, { name = "generated kernel", checks = false })
  core.trust_const(program)
  return program
end

---@class offload.Tuning
---@field gpu boolean
---@field most_trips integer of all the loops of one work-item
---@field backend string the one that kernels are written for
---@field units integer its compute units
---@field group integer the most work-items that cooperate; a power of two

---@type table<offload.Device, offload.Tuning>
programs.tuning = setmetatable({}, {
  __index = function(known, device)
    -- A pack that was written on the host holds the host's kernels, which are right on a GPU too.
    local backend = core.packed_backend(device) == "host" and "host" or device.backend
    local gpu = device.type ~= "cpu" and backend ~= "host"
    local group, info = gpu and 256 or 16, device:info()
    while group > math.min(info.max_group, info.max_group_sizes[1]) do group = group // 2 end
    -- Mesa's llvmpipe silently ends a work-item's loops after 65,535 trips in all.
    local most_trips = info.name:find "llvmpipe" and 1 << 15 or math.maxinteger
    known[device] = { gpu = gpu, group = group, backend = backend, most_trips = most_trips, units = info.compute_units }
    return known[device]
  end,
})

-- The most steps of a form that is not worth a vector.
local LIGHT_STEPS = 16

--- Whether scalar code is to stand in for vectors that gather. A pack has none, since it may serve a GPU too.
---@param device offload.Device
---@param form offload.Form
---@return boolean
function programs.suits_scalars(device, form)
  return device.backend == "host" and not form.calls and form.steps <= LIGHT_STEPS and not core.uses_packs()
end

--- What goes before the name of a kernel that always runs in groups of this size. Knowing that saves
--- the host's compiler a quarter of its time.
---@param device offload.Device
---@param group integer
---@return string
function programs.fixed_group(device, group)
  if programs.tuning[device].backend ~= "host" then return "" end
  return ("__attribute__((reqd_work_group_size(%d, 1, 1)))"):format(group)
end

--- Builds kernels whose source depends on the size of their groups. A driver's compiler may allow a
--- kernel fewer work-items than its device does, and tells that only once the kernel is built.
---@param device offload.Device
---@param make fun(group: integer): table<string, any> gives kernels by name
---@param group? integer the size to try first
---@return table<string, any> kernels with the size as `group`
function programs.fit_group(device, make, group)
  group = group or programs.tuning[device].group
  local asks = device.backend ~= "host" and device.backend ~= "cuda" -- asking would compile kernels that never run
  while true do
    local kernels, tried = make(group), group
    for _, kernel in pairs(asks and kernels or {}) do
      while kernel.max_group > 0 and group > kernel.max_group do group = group // 2 end
    end
    if group == tried then
      kernels.group = group
      return kernels
    end
  end
end

---@param list any[]
---@param count integer
---@param ... any
---@return any ...
local function prepend(list, count, ...)
  if count == 0 then return ... end
  return prepend(list, count - 1, list[count], ...)
end

--- The items of a list, and then the other arguments. For a few items this is quicker than making a longer list.
---@param list any[]
---@param ... any
---@return any ...
function programs.followed_by(list, ...) return prepend(list, #list, ...) end

--- How many pieces cover a size.
---@param size integer
---@param piece integer
---@return integer
function programs.cover(size, piece) return (size + piece - 1) // piece end

--- The least power of two that is at least `n`, as its exponent.
---@param n integer
---@return integer
function programs.bits_for(n)
  local bits = 0
  while 1 << bits < n do bits = bits + 1 end
  return bits
end

--- Finds what `make(device, ...)` gave for this device and key, kept in `owner.built`.
---@generic T
---@param owner { built: table }
---@param device offload.Device
---@param key any
---@param make fun(device: offload.Device, ...: any): T
---@param ... any
---@return T
function programs.cached(owner, device, key, make, ...)
  local built = owner.built[device]
  if not built then
    built = {}
    owner.built[device] = built
  end
  local found = built[key]
  if not found then
    found = make(device, ...)
    built[key] = found
  end
  return found
end

return programs
