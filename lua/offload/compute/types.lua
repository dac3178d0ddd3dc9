--- Element types: their spelling in kernels, and NumPy 2's rules for mixing them.
local core = require "offload.core"

---@class offload.Type
---@field name string
---@field kind "b"|"i"|"u"|"f"|"c"
---@field size integer
---@field stored string what a pointer to it is declared with
---@field value string what a value of it is computed in
---@field bits string the unsigned type of its size
---@field least? integer
---@field greatest? integer
---@field part? offload.Type of a complex type's real and imaginary parts

local types = {}

local UNSIGNED = { [1] = "uchar", [2] = "ushort", [4] = "uint", [8] = "ulong" }

---@type table<string, offload.Type>
local all = {}
types.all = all

for size, bits in pairs(UNSIGNED) do
  local width, signed = size * 8, bits:sub(2)
  all["i" .. width] = {
    name = "i" .. width, kind = "i", size = size, stored = signed, value = signed, bits = bits,
    least = -1 << width - 1, greatest = (1 << width - 1) - 1,
  }
  all["u" .. width] = {
    name = "u" .. width, kind = "u", size = size, stored = bits, value = bits, bits = bits,
    least = size < 8 and 0 or math.mininteger, greatest = size < 8 and (1 << width) - 1 or math.maxinteger,
  }
end
all.bool = { name = "bool", kind = "b", size = 1, stored = "uchar", value = "uchar", bits = "uchar" }
all.f16 = { name = "f16", kind = "f", size = 2, stored = "half", value = "float", bits = "ushort" }
all.f32 = { name = "f32", kind = "f", size = 4, stored = "float", value = "float", bits = "uint" }
all.f64 = { name = "f64", kind = "f", size = 8, stored = "double", value = "double", bits = "ulong" }
all.c64 = { name = "c64", kind = "c", size = 8, stored = "float2", value = "float2", bits = "ulong", part = all.f32 }
all.c128 = {
  name = "c128", kind = "c", size = 16, stored = "double2", value = "double2", bits = "ulong2", part = all.f64,
}

---@param name any
---@return offload.Type
function types.check(name)
  local found = all[name]
  if not found then
    core.fail(("unknown dtype '%s'; expected i8 to i64, u8 to u64, f16, f32, f64, c64, c128 or bool"):format(name))
  end
  return found
end

local has_f64 = setmetatable({}, {
  __index = function(known, device)
    known[device] = device:has "f64"
    return known[device]
  end,
})

--- Where NumPy would bring in f64, a device that lacks it gets f32.
---@param device offload.Device
---@return offload.Type
function types.widest_float(device) return has_f64[device] and all.f64 or all.f32 end

--- The smallest float type that holds every value of `of`.
---@param of offload.Type
---@param device offload.Device
---@return offload.Type
function types.float_for(of, device)
  if of.kind == "f" then return of end
  return of.size == 1 and all.f16 or of.size == 2 and all.f32 or types.widest_float(device)
end

--- The smallest complex type that holds every value of `of`.
---@param of offload.Type
---@param device offload.Device
---@return offload.Type
function types.complex_for(of, device)
  return of.part and of or types.float_for(of, device).size == 8 and all.c128 or all.c64
end

--- Refuses a complex type for an action that needs an order, or one number for each element.
---@param of offload.Type
---@param action string
---@return offload.Type of
function types.check_real(of, action)
  if of.part then
    core.fail(("%s is not defined for %s; take offload.math.abs, real or imag first"):format(action, of.name))
  end
  return of
end

---@param a offload.Type
---@param b offload.Type
---@param device offload.Device
---@return offload.Type
function types.promote(a, b, device)
  if a == b or b.kind == "b" then return a end
  if a.kind == "b" then return b end
  if a.part or b.part then
    a, b = types.complex_for(a, device), types.complex_for(b, device)
  elseif a.kind == "f" or b.kind == "f" then
    a, b = types.float_for(a, device), types.float_for(b, device)
  elseif a.kind ~= b.kind then
    if a.kind == "u" then a, b = b, a end
    if b.size == 8 then return types.widest_float(device) end
    b = all["i" .. b.size * 16]
  end
  return a.size >= b.size and a or b
end

--- A Lua number takes the array's type, unless it is of a higher kind.
---@param of offload.Type
---@param float boolean
---@param device offload.Device
---@return offload.Type
function types.with_number(of, float, device)
  if float then return (of.kind == "f" or of.part) and of or types.widest_float(device) end
  return of.kind == "b" and all.i64 or of
end

--- The type of an array of sums. A few thousand halves may overflow a half, as bytes do a byte.
---@param of offload.Type
---@return offload.Type
function types.sum_of(of)
  if of.kind == "f" or of.part then return of.size < 4 and all.f32 or of end
  return of.kind == "u" and all.u64 or all.i64
end

--- The widest type of the same kind: that of a product within a sum, and of a total read by Lua.
---@param of offload.Type
---@param device offload.Device
---@return offload.Type
function types.widest(of, device)
  if of.part then return types.complex_for(types.widest_float(device), device) end
  return of.kind == "f" and types.widest_float(device) or types.sum_of(of)
end

--- The type that a sum is added up in. Integers wrap, so theirs is unsigned.
---@param of offload.Type
---@param device offload.Device
---@return offload.Type
function types.accumulator(of, device) return (of.kind == "f" or of.part) and types.widest(of, device) or all.u64 end

--- Source that converts `text`, which it may repeat, from one type's values to another's.
---@param text string
---@param from offload.Type
---@param to offload.Type
---@return string
function types.convert(text, from, to)
  if from == to then return text end
  if to.part then
    return from.part and ("convert_%s(%s)"):format(to.value, text)
      or ("(%s)((%s)(%s), 0)"):format(to.value, to.part.value, text)
  end
  if from.part and to.kind == "b" then return ("(uchar)((%s).s0 != 0 || (%s).s1 != 0)"):format(text, text) end
  types.check_real(from, "conversion to " .. to.name)
  if to.kind == "b" then return ("(uchar)((%s) != 0)"):format(text) end
  if to.name == "f16" then
    return (from.name == "f64" and "double_to_half(%s)" or "round_to_half((float)(%s))"):format(text)
  end
  if from.kind == "f" and to.kind ~= "f" then
    -- A plain cast of a value out of range is undefined. Mesa's saturating conversions do not make NaN 0,
    -- and its compiler crashes on those to the narrow types.
    text = ("convert_%s_sat((%s) == (%s) ? %s : 0)"):format(to.size < 4 and "int" or to.value, text, text, text)
    if to.size < 4 then text = ("clamp(%s, %d, %d)"):format(text, to.least, to.greatest) end
  end
  return ("(%s)(%s)"):format(to.value, text)
end

--- Source that reads element `index` of `pointer`, or with `lanes` a vector of that many.
---@param of offload.Type
---@param pointer string
---@param index string
---@param lanes? integer
---@return string
function types.load(of, pointer, index, lanes)
  if of.name == "f16" then return ("vload_half%s(%s, %s)"):format(lanes or "", index, pointer) end
  local text = lanes and ("((global const %s%d *)%s)[%s]"):format(of.stored, lanes, pointer, index)
    or ("%s[%s]"):format(pointer, index)
  return of.kind == "b" and ("min(%s, (uchar)1)"):format(text) or text
end

--- A statement that writes likewise.
---@param of offload.Type
---@param pointer string
---@param index string
---@param value string
---@param lanes? integer
---@return string
function types.store(of, pointer, index, value, lanes)
  if of.name == "f16" then return ("vstore_half%s(%s, %s, %s);"):format(lanes or "", value, index, pointer) end
  if lanes then return ("((global %s%d *)%s)[%s] = %s;"):format(of.stored, lanes, pointer, index, value) end
  return ("%s[%s] = %s;"):format(pointer, index, value)
end

return types
