--- All that has been compiled for one Lua function's code, on one device and with the same options.
--- Closures of the same code share a family, so a new closure costs nothing.
local core = require "offload.core"
local check_options = require "offload.compute.options"
local inputs = require "offload.kernel.inputs"
local Member = require "offload.kernel.members"
local refusal = require "offload.kernel.refusal"

--- What surrounds a translated function, to make it a kernel of some kind.
---@class offload.Shell
---@field name string
---@field finish? fun(t: offload.Translation, results: offload.Value[])
---@field prepare fun(plan: offload.Plan, member: offload.Member)
---@field source fun(code: offload.Code, member: offload.Member): string

--- Its list part has what launches in C need of each member, in the order of `members`.
---@class offload.Family
---@field device offload.Device
---@field options { real: string?, checks: boolean?, fast_math: boolean?, name: string? }
---@field shell offload.Shell
---@field prototype offload.Prototype
---@field label string its name, or else its file and line
---@field symbol string the same, as an identifier
---@field members offload.Member[] the newest first

local families = {}

-- Past these, old translations are dropped. Their kernels come back from the cache on disk.
local MOST_FAMILIES, MOST_MEMBERS = 1024, 32

local count = 0

--- A kernel's parameters and body.
---@param code offload.Code
---@param member offload.Member
---@param body string
---@param ... string more parameters
---@return string
function families.kernel_source(code, member, body, ...)
  local parameters = { table.unpack(code.parameters) }
  for _, more in ipairs { ... } do parameters[#parameters + 1] = more end
  parameters[#parameters + 1] = code.faults and "OFFLOAD_STATUS_PARAMETERS" or nil
  -- On CUDA, a hot kernel gets the registers to keep an unrolled loop's loads in flight together.
  local attribute = code.unrolls and "__attribute__((hot)) " or ""
  return ("%s%skernel void %s(%s) {\n%s%s}\n"):format(
    code.definitions, attribute, member.family.symbol, table.concat(parameters, ", "), code.declarations, body)
end

local PLACES = { "{x}", "({y}, {x})", "({z}, {y}, {x})" }

---@type offload.Shell
local EACH = {
  name = "each",
  prepare = function(plan)
    plan.place = PLACES[plan.rank] and ", in work-item " .. PLACES[plan.rank] or ", in a kernel"
  end,
  source = function(code, member) return families.kernel_source(code, member, code.body) end,
}

---@param options any
---@return table
local function read_options(options)
  options = check_options(options, "name real checks fast_math")
  local name, real = options.name, options.real
  if real ~= nil and real ~= "f32" and real ~= "f64" then
    core.fail(("real must be \"f32\" or \"f64\", got %s"):format(real))
  end
  if name ~= nil and not (type(name) == "string" and name:find "^[A-Za-z_][A-Za-z0-9_]*$") then
    core.fail(("a kernel's name must be an identifier, got '%s'"):format(name))
  end
  for _, flag in ipairs { "checks", "fast_math" } do
    if type(options[flag] or false) ~= "boolean" then core.fail(("%s must be true or false"):format(flag)) end
  end
  return options
end

--- Names that start so stand for a Lua kernel's label; see src/base/label.h.
---@param label string
---@return string
local function symbol_for(label)
  return "offload__lua__" .. label:gsub("[^A-Za-z0-9]", function(byte) return ("_%02x"):format(byte:byte()) end)
end

---@param device offload.Device
---@param fn any
---@param options any
---@param shell? offload.Shell
---@return offload.Family
function families.find(device, fn, options, shell)
  if getmetatable(device) ~= "offload.device" then core.fail "expected a device (methods are called with ':')" end
  if type(fn) ~= "function" then
    core.fail(("a kernel is made from a Lua function, got %s"):format(fn == nil and "nil" or "a " .. type(fn)))
  end
  local _, code = core.classify(fn)
  local given = (options or shell) and read_options(options)
  local key = given
    and ("%s %s %s %s %s"):format(shell and shell.name, given.name, given.real, given.checks, given.fast_math)
  local by_options = core.families[device] and core.families[device][code]
  if by_options and by_options[key or 1] then return by_options[key or 1] end
  options = options or {}
  local prototype = type(code) == "string" and refusal.report(inputs.prototype, code) or nil
  local label = options.name or prototype and prototype.where:match "[^/]*$":sub(-40) or "?"
  if label == "?" then label = "Lua kernel" end
  local family = {
    device = device, shell = shell or EACH, prototype = prototype, label = label, symbol = symbol_for(label),
    members = {},
    options = { real = options.real, checks = options.checks, fast_math = options.fast_math, name = options.name },
  }
  count = count + 1
  for each in pairs(count % MOST_FAMILIES == 0 and core.families or {}) do core.families[each] = nil end
  core.families[device] = core.families[device] or {}
  core.families[device][code] = core.families[device][code] or {}
  core.families[device][code][key or 1] = family
  return family
end

---@param member offload.Member
---@param call offload.Call
---@return offload.Variant?
local function variant_for(member, call)
  if member.rank ~= #call.sizes or member.count ~= call.count or not call:matches(member.steps) then return nil end
  local numbers = {}
  for i, input in ipairs(member.measures) do numbers[i] = call:measure(input) end
  return member:variant(numbers)
end

--- Finds or makes the code for a call, and fills the call's slots.
---@param family offload.Family
---@param call offload.Call
---@return offload.Member
---@return offload.Variant
function families.select(family, call)
  for _, member in ipairs(family.members) do
    local variant = variant_for(member, call)
    if variant then return member, variant end
  end
  local member = Member.new(family, call)
  table.insert(family.members, 1, member)
  table.insert(family, 1, core.plan_launches(member, family.device, function(...)
    local variant = member:variant { ... }
    return variant and member:build(variant) and variant.binding
  end))
  family[MOST_MEMBERS + 1], family.members[MOST_MEMBERS + 1] = nil, nil
  return member, assert(variant_for(member, call))
end

--- What a kernel's parameter is given, for the values that the call has now.
---@param call offload.Call
---@param input offload.IrNode
---@return any
function families.argument(call, input)
  if input.source ~= "value" then return call:measure(input) end
  local reading = call.slots[input.slot]
  if reading.layout then return reading.layout.alignment > 0 and reading.held or core.span(reading.held) end
  return input.kind == "boolean" and (reading.held and 1 or 0) or reading.held
end

return families
