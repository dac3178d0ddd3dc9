-- The integer built-ins, selections and conversions against PoCL's, bit for bit.
local differential = require "spec.support.builtins.differential"
local types = require "spec.support.builtins.types"

local VECTORS = { 2, 3, 4, 8, 16 }
local ROUNDINGS = { "", "_rte", "_rtz", "_rtp", "_rtn" }

local function integer_cases()
  local cases = {}
  for index, name in ipairs(types.INTEGERS) do
    local type = types[name]
    local function add(code, arguments, fields)
      local case = fields or {}
      case.code, case.arguments, case.result = code:gsub("TYPE", name), arguments, case.result or name
      cases[#cases + 1] = case
    end
    local one, two, three = { name }, { name, name }, { name, name, name }
    add("abs(x)", one, { result = type.unsigned })
    add("abs_diff(x, y)", two, { result = type.unsigned })
    add("clz(x)", one)
    add("popcount(x)", one)
    for call in ("add_sat sub_sat hadd rhadd max min mul_hi rotate"):gmatch "%S+" do
      add(call .. "(x, y)", two)
    end
    add("mad_hi(x, y, z)", three)
    add("mad_sat(x, y, z)", three)
    add("clamp(x, min(y, z), max(y, z))", three)
    add("clamp(x, (TYPE)3, (TYPE)100) ^ max(x, (TYPE)5) ^ min(y, (TYPE)7)", two, { widths = VECTORS })
    if type.bits < 64 then add("upsample(x, y)", { name, type.unsigned }, { result = types.INTEGERS[index + 2] }) end
    if type.bits == 32 then
      local small = name .. ":bits23"
      add("mul24(x, y)", { small, small })
      add("mad24(x, y, z)", { small, small, name })
    end
  end
  return cases
end

-- PoCL has no half, so there its bits are handled as ushort.
local function selection_cases(has_half)
  local cases = {}
  local function add(type, code, arguments, fields)
    local bits = type.integer and "u" .. type.integer or type.name
    local function spell(name) return (code:gsub("TYPE", name):gsub("BITS", bits)) end
    fields.code, fields.reference = spell(type.name), type == types.half and { code = spell(bits) } or nil
    fields.arguments, fields.result, fields.whole = arguments, fields.result or bits, true
    cases[#cases + 1] = fields
  end
  for _, name in ipairs { "float", "double", has_half and "half" or "short", table.unpack(types.INTEGERS) } do
    local type = types[name]
    local bits, unsigned = type.integer and "u" .. type.integer or name, type.unsigned or "u" .. type.integer
    local x, y = "as_TYPE$(x)", "as_TYPE$(y)"
    add(type, ("as_BITS$(bitselect(%s, %s, as_TYPE$(z)))"):format(x, y), { bits, bits, bits }, {})
    for _, condition in ipairs { unsigned, unsigned:sub(2) } do
      add(type, ("as_BITS$(select(%s, %s, z))"):format(x, y), { bits, bits, condition }, {})
    end
    local powers = { 2, 4, 8, 16 }
    add(type, ("as_BITS$(shuffle(%s, y))"):format(x), { bits, unsigned }, { widths = powers })
    add(type, ("as_BITS$(shuffle2(%s, %s, z))"):format(x, y), { bits, bits, unsigned }, { widths = powers })
    add(type, ("as_BITS$(shuffle2(%s.lo, %s.hi, z))"):format(x, y), { bits, bits, unsigned }, { widths = { 4, 8, 16 } })
    if type.signed then
      add(type, "(int$)(any(x) + 2 * all(x | y))", { name, name }, { result = "int" })
    end
  end
  return cases
end

local function fits(type)
  local beyond = 2.0 ^ (type.bits - (type.signed and 1 or 0))
  return function(x) return x >= type.lowest and x < beyond and x <= beyond - 1 end
end

local function conversion(from, to, suffix)
  local case = { code = ("convert_%s$%s(x)"):format(to, suffix), arguments = { from }, result = to }
  if to == "half" then
    local code = ("(vstore_half%s((double)x, 0, (half *)&bits), bits)"):format(suffix)
    case.reference = { wide = true, declare = "ushort bits;", code = code, stored = "ushort" }
  elseif from == "half" then
    case.reference = { wide = true }
  end
  if types[from].digits and not types[to].digits and not suffix:find "_sat" then case.where = fits(types[to]) end
  return case
end

-- Between integers the rounding means nothing, so a short run tries one for each pair.
local function conversion_cases(has_half)
  local cases, names = {}, { "float", "double", table.unpack(types.INTEGERS) }
  names[#names + 1] = has_half and "half" or nil
  for i, from in ipairs(names) do
    for j, to in ipairs(names) do
      local rounds = differential.full or types[from].digits or types[to].digits
      for _, rounding in ipairs(rounds and ROUNDINGS or { ROUNDINGS[(i + j) % 5 + 1] }) do
        cases[#cases + 1] = conversion(from, to, rounding)
        if not types[to].digits then cases[#cases + 1] = conversion(from, to, "_sat" .. rounding) end
      end
    end
  end
  return cases
end

local function half_storage_cases()
  local cases = {}
  for _, aligned in ipairs { "", "a" } do
    local widths = aligned == "a" and VECTORS or nil
    cases[#cases + 1] = {
      code = ("vload%s_half$(0, (half *)&x)"):format(aligned),
      reference = { code = "vload_half(0, (half *)&x)" },
      arguments = { "ushort" },
      result = "float",
      widths = widths,
    }
    for _, from in ipairs { "float", "double" } do
      for _, rounding in ipairs(ROUNDINGS) do
        local case = conversion(from, "half", rounding)
        case.code = ("(vstore%s_half$%s(x, 0, (half *)&bits), bits)"):format(aligned, rounding)
        case.declare, case.stored, case.widths = "ushort$ bits;", "ushort", widths
        cases[#cases + 1] = case
      end
    end
  end
  return cases
end

differential.each_device("built-ins", function(dev)
  it("of integers agree with PoCL", function()
    differential.check(dev, integer_cases(), 3)
  end)

  it("that select bits and lanes agree with PoCL", function()
    differential.check(dev, selection_cases(dev:has "f16"), 2)
  end)

  it("that convert agree with PoCL", function()
    differential.check(dev, conversion_cases(dev:has "f16"), 11)
  end)

  it("that load and store half agree with PoCL", function()
    differential.check(dev, half_storage_cases(), 2)
  end)
end)
