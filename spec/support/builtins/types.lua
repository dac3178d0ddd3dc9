-- OpenCL C's scalar types as Lua numbers, and seeded values to try for each.
local types = {}

-- Every list has this many values: each pair of 48 edge values, then random ones.
-- Every vector width divides it.
types.COUNT = 48 * 48 + 48 * 32

local function integer(name, code, bits, signed)
  local highest = signed and (1 << bits - 1) - 1 or (1 << bits) - 1
  types[name] = { name = name, code = code, bits = bits, signed = signed, highest = highest }
  types[name].lowest = signed and ~highest or 0
  types[name].unsigned = signed and "u" .. name or name
end

local function real(name, code, bits, digits, top, as_integer)
  types[name] = { name = name, code = code, bits = bits, digits = digits, top = top, integer = as_integer }
end

types.INTEGERS = { "char", "uchar", "short", "ushort", "int", "uint", "long", "ulong" }
types.REALS = { "half", "float", "double" }
for i, name in ipairs(types.INTEGERS) do
  local bytes = 1 << (i - 1) // 2
  integer(name, (i % 2 == 1 and "i" or "I") .. bytes, 8 * bytes, i % 2 == 1)
end
real("half", "I2", 16, 11, 15, "short")
real("float", "f", 32, 24, 127, "int")
real("double", "d", 64, 53, 1023, "long")

-- The distance between neighbouring values of the type, near `x`.
function types.ulp(type, x)
  local exponent = (string.unpack("i8", string.pack("d", x)) >> 52 & 0x7ff) - 1023
  return 2.0 ^ (math.min(math.max(exponent, 1 - type.top), type.top) - type.digits + 1)
end

local function from_half(bits)
  local exponent, fraction = bits >> 10 & 31, bits & 1023
  local size = exponent == 31 and (fraction == 0 and math.huge or 0 / 0)
    or exponent == 0 and fraction * 2 ^ -24
    or (1024 + fraction) * 2.0 ^ (exponent - 25)
  return bits >= 0x8000 and -size or size
end

-- Rounds toward zero.
local function to_half(x)
  if x ~= x then return 0x7e00 end
  local sign, size = (x < 0 or 1 / x < 0) and 0x8000 or 0, math.abs(x)
  if size >= 65536 then return sign | 0x7c00 end
  local step = types.ulp(types.half, size)
  return sign | math.floor(size / step) + (math.floor(math.log(step, 2) + 24.5) << 10)
end

function types.pack(type, values)
  local parts = {}
  for i, value in ipairs(values) do
    parts[i] = string.pack(type.code, type == types.half and to_half(value) or value)
  end
  return table.concat(parts)
end

function types.unpack(type, bytes)
  local values = { string.unpack(type.code:rep(#bytes * 8 // type.bits), bytes) }
  values[#values] = nil
  for i = 1, type == types.half and #values or 0 do
    values[i] = from_half(values[i])
  end
  return values
end

local function wrap(type, n)
  n = n << 64 - type.bits >> 64 - type.bits
  return type.signed and n > type.highest and n - (1 << type.bits) or n
end

local function integer_edges(type)
  local edges = { 0, 1, -1, 2, -2, 3, 7, type.lowest, type.lowest + 1, type.highest, type.highest - 1, type.bits }
  for _, bits in ipairs { 7, 8, 15, 16, 24, 31, 32, 53 } do
    for _, n in ipairs { (1 << bits) - 1, 1 << bits, (1 << bits) + 1, -(1 << bits) - 1 } do
      edges[#edges + 1] = n
    end
  end
  return edges
end

local function real_edges(type)
  local edges, step = { 0 / 0 }, types.ulp(type, 1)
  local smallest, normal = types.ulp(type, 0), 2.0 ^ (1 - type.top)
  local overflow = (type.top + 1) * math.log(2)
  for _, x in ipairs {
    0.0, math.huge, smallest, normal - smallest, normal, (2 - step) * 2.0 ^ type.top, 1, 1 + step, 1 - step / 2,
    0.5, 0.5 - step / 4, 1.5, 2, 2.5, 3, math.pi, math.pi / 2, overflow, overflow + 0.5, 127.5,
    1 / step + 1, 2 ^ 31, 2 ^ 63,
  } do
    edges[#edges + 1], edges[#edges + 2] = x + 0.0, -(x + 0.0)
  end
  return edges
end

local function random_real(type)
  local kind, unit = math.random(8), 2 * math.random() - 1
  if kind <= 3 then return unit * ({ 1, 4, 120 })[kind] end
  if kind == 4 then return unit * 2.0 ^ math.random(-type.top - type.digits, type.top) end
  if kind == 5 then return unit * 2.0 ^ math.random(-30, 66) end
  if kind == 6 then return math.random(-600, 600) / 2 end
  if kind == 7 then return math.random(-100000, 100000) * math.pi / 2 end
  -- At or just beside a tie in a narrower type.
  local ties = 1 << (math.random(2) == 1 and 11 or 24)
  return (math.random(ties, 2 * ties) + math.random(-1, 1) * 2 ^ -27) / ties * 2.0 ^ math.random(-26, 16)
end

-- Each gives a list of edge values, and a function that makes random ones.
local KINDS = {
  any = function(type)
    if type.digits then return real_edges(type), random_real end
    return integer_edges(type), function() return math.random(0) // (1 << math.random(0, 62)) end
  end,
  exponent = function()
    local edges = { 0, 1, -1, 2, -2, 3, -3, 4, 127, -149, 280, -280, 1023, -1074, 2100, -2100, 0x7fffffff, -0x80000000 }
    return edges, function() return math.random(-40, 40) end
  end,
  -- Sums of products of these are exact in every type.
  tame = function()
    return {}, function() return math.random(-16, 16) / 4 end
  end,
  bits23 = function()
    return { 0, 1, 0x7fffff }, function() return math.random(0, 0x7fffff) end
  end,
}

local lists = {}

-- The values of a built-in's argument number `position`. `pool` is "TYPE" or "TYPE:KIND".
function types.values(pool, position)
  local name, kind = pool:match "^(%a+):?(%w*)$"
  local type, key = types[name], pool .. position
  if lists[key] then return lists[key], type end
  math.randomseed(type.bits, position)
  local edges, random = KINDS[kind == "" and "any" or kind](type)
  local values = {}
  for i = 0, types.COUNT - 1 do
    local edge = i < 48 * 48 and edges[({ i, i // 48, i + i // 48 * 7 })[position] % 48 + 1]
    local value = edge or random(type)
    values[i + 1] = type.digits and value or wrap(type, value)
  end
  lists[key] = types.unpack(type, types.pack(type, values))
  return lists[key], type
end

return types
