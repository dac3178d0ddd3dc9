--- What a script can ask about element types.
local core = require "offload.core"
local arguments = require "offload.compute.manipulation.arguments"
local types = require "offload.compute.types"

local dtypes = {}

--- Stands for a device that has every type, where no array names one.
local ANY_DEVICE = { has = function() return true end } --[[@as any]]

---@param value any a dtype or an array
---@return offload.Type
local function type_of(value) return types.check(arguments.is_array(value) and value.dtype or value) end

--- The type that arrays, dtypes and Lua numbers promote to.
---@param ... any
---@return string
function dtypes.result_type(...)
  local given, device, common = table.pack(...), ANY_DEVICE, nil
  for i = 1, given.n do device = arguments.is_array(given[i]) and given[i].device or device end
  for i = 1, given.n do
    local of = not math.type(given[i]) and type(given[i]) ~= "boolean" and getmetatable(given[i]) ~= core.Complex
      and type_of(given[i])
    common = of and types.promote(common or of, of, device) or common
  end
  if not common then return core.fail "result_type needs at least one array or dtype" end
  for i = 1, given.n do
    if math.type(given[i]) then common = types.with_number(common, math.type(given[i]) == "float", device) end
    if getmetatable(given[i]) == core.Complex then
      common = types.complex_for(types.with_number(common, true, device), device)
    end
  end
  return common.name
end

---@param from any
---@param to any
---@return boolean
function dtypes.can_cast(from, to) return types.promote(type_of(from), type_of(to), ANY_DEVICE) == type_of(to) end

local KINDS = {
  ["bool"] = "b", ["signed integer"] = "i", ["unsigned integer"] = "u", ["integral"] = "iu", ["real floating"] = "f",
  ["complex floating"] = "c", ["numeric"] = "iufc",
}

---@param dtype any
---@param kinds any a dtype, the name of a kind, or a list of those
---@return boolean
function dtypes.isdtype(dtype, kinds)
  local of, found = type_of(dtype), false
  for _, kind in ipairs(arguments.list(kinds == nil and "nil" or kinds, "the kinds")) do
    if not (KINDS[kind] or types.all[kind]) then
      core.fail(("unknown kind '%s'; expected a dtype, or bool, signed integer, unsigned integer, integral, "
        .. "real floating, complex floating or numeric"):format(kind))
    end
    found = found or kind == of.name or (KINDS[kind] or ""):find(of.kind) ~= nil
  end
  return found
end

--- The digits after the point, and the greatest exponent, by a float's size.
local FORMATS = { [2] = { 10, 15 }, [4] = { 23, 127 }, [8] = { 52, 1023 } }

---@param dtype any
---@return table
function dtypes.finfo(dtype)
  local of = type_of(dtype)
  if of.kind == "c" then of = types.all["f" .. of.size * 4] end
  if of.kind ~= "f" then core.fail(("finfo takes a float type, got %s; integers have iinfo"):format(of.name)) end
  local eps, exponent = 2.0 ^ -FORMATS[of.size][1], FORMATS[of.size][2]
  local greatest = (2 - eps) * 2.0 ^ exponent
  return {
    dtype = of.name, bits = 8 * of.size, eps = eps, max = greatest, min = -greatest,
    smallest_normal = 2.0 ^ (1 - exponent),
  }
end

---@param dtype any
---@return table
function dtypes.iinfo(dtype)
  local of = type_of(dtype)
  if not of.least then core.fail(("iinfo takes an integer type, got %s; floats have finfo"):format(of.name)) end
  -- The greatest u64 is given as it reads from an array.
  local is_u64 = of.name == "u64"
  return { dtype = of.name, bits = 8 * of.size, min = is_u64 and 0 or of.least, max = is_u64 and -1 or of.greatest }
end

return dtypes
