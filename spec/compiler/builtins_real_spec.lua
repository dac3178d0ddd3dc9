-- The built-ins of half, float and double against PoCL's of double, within the errors that
-- OpenCL C allows. PoCL's own error, of about an ulp, counts against the results for double.
local build_without_toolkit = require "spec.support.builtins.no_toolkit"
local differential = require "spec.support.builtins.differential"
local types = require "spec.support.builtins.types"

-- The ulps allowed for float and double. half is computed in float, so it has one at most.
local UNARY = {
  { 0, "ceil fabs floor logb rint round sign trunc" },
  { 0.5, "sqrt" },
  { 2, "cbrt degrees log1p radians rsqrt" },
  { 3, "exp exp2 exp10 expm1 log log2 log10" },
  { 4, "acos acosh asin asinh cos cosh cospi sin sinh sinpi" },
  { 5, "acospi asinpi atan atanh atanpi tan tanh" },
  { 6, "tanpi" },
  { 16, "erf erfc" },
}
local BINARY = {
  { 0, "fmod remainder step" },
  { 0.5, "fdim" },
  { 4, "hypot" },
  { 6, "atan2 atan2pi" },
  { 16, "pow powr" },
}
local RELATIONS = {
  "isfinite isinf isnan",
  "isequal isnotequal isgreater isgreaterequal isless islessequal islessgreater isordered isunordered",
}

local function is_finite(x) return math.abs(x) < math.huge end
local function both_finite(x, y) return is_finite(x) and is_finite(y) end

local function signed_zero(x) return (x < 0 or 1 / x < 0) and -0.0 or 0.0 end

-- Where PoCL 3.1 breaks the specification's rules for edge cases, these give the right value.
local EXACT = {
  sinpi = function(x) return x % 1 == 0 and signed_zero(x) end,
  cospi = function(x) return math.abs(x) % 1 == 0.5 and 0.0 end,
  tanpi = function(x) return x % 1 == 0 and signed_zero(x % 2 == 0 and x or -x) end,
  atanpi = function(x) return x == 0 and x end,
  -- PoCL overflows one double too early.
  exp = function(x) return x > 709 and math.exp(x) end,
}

local function cases_for(name)
  local type, cases = types[name], {}
  local function add(code, arguments, fields)
    local case = fields or {}
    case.code, case.arguments, case.result = code, arguments, case.result or name
    case.exact = case.exact or EXACT[code:match "%w+"]
    case.ulps = case.ulps and name == "half" and math.min(case.ulps, 1) or case.ulps
    local reference = case.reference or {}
    reference.wide, reference.result = true, reference.result or (case.result == name and "double" or case.result)
    reference.declare = case.declare and case.declare:gsub("REAL", "double")
    reference.code = (reference.code or code):gsub("REAL", "double")
    case.declare, case.code = case.declare and case.declare:gsub("REAL", name), code:gsub("REAL", name)
    case.reference, cases[#cases + 1] = reference, case
  end
  local one, two, three = { name }, { name, name }, { name, name, name }
  local tame = name .. ":tame"

  for arguments, groups in ipairs { UNARY, BINARY } do
    for _, group in ipairs(groups) do
      for call in group[2]:gmatch "%w+" do
        add(call .. (arguments == 1 and "(x)" or "(x, y)"), arguments == 1 and one or two, { ulps = group[1] })
      end
    end
  end
  for call in ("fmax fmin maxmag minmag"):gmatch "%w+" do
    add(call .. "(x, y)", two, { any_zero = true })
  end
  -- Widening need not keep the sign of a NaN.
  add("copysign(x, y)", two, { where = function(_, y) return y == y end })
  add("max(x, y)", two, { any_zero = true, where = both_finite })
  add("min(x, y)", two, { any_zero = true, where = both_finite })
  add("clamp(x, y, z)", three, { any_zero = true, where = function(_, y, z) return y <= z end })
  add("x / y", two, { ulps = 0.5 })
  add("fma(x, y, z)", three, { ulps = 0.5 })
  add("mad(x, y, z)", { tame, tame, tame }, { any_zero = true })
  add("mix(x, y, fabs(z) / (REAL)4)", { tame, tame, tame }, { any_zero = true, ulps = 0.5 })
  add("smoothstep(x, x + (REAL)2, y)", { tame, tame }, { any_zero = true })
  add("ldexp(x, y)", { name, "int:exponent" }, { ulps = 0.5 })
  add("pown(x, y)", { name, "int:exponent" }, { ulps = 16 })
  add("rootn(x, y)", { name, "int:exponent" }, { ulps = 16 })
  add("tgamma(x)", one, { ulps = 16, any_zero = true })
  add("ilogb(x)", one, { result = "int" })

  -- OpenCL C sets no bound for lgamma, which has zeros below 3.
  local away_from_zeros = function(x) return not (x < 3 and x > -12) or x > 0 and x < 0.5 end
  add("lgamma(x)", one, { ulps = 16, where = away_from_zeros })

  local real, int = "REAL$ second;", "int$ second;"
  add("sincos(x, &second)", one, { declare = real, ulps = 4 })
  add("(sincos(x, &second), second)", one, { declare = real, ulps = 4 })
  add("modf(x, &second)", one, { declare = real })
  add("(modf(x, &second), second)", one, { declare = real })
  add("fract(x, &second)", one, {
    declare = real,
    ulps = 0.5,
    exact = function(x, _, _, theirs)
      return (x == 0 or math.abs(x) == math.huge) and signed_zero(x) or math.min(theirs, 1 - types.ulp(type, 0.5))
    end,
  })
  add("(fract(x, &second), second)", one, { declare = real })
  add("frexp(x, &second)", one, { declare = int })
  add("(frexp(x, &second), second)", one, { declare = int, result = "int" })
  add("remquo(x, y, &second)", two, { declare = int })
  add("(remquo(x, y, &second), second % 128)", two, { declare = int, result = "int" })
  add("lgamma_r(x, &second)", one, { declare = int, ulps = 16, where = away_from_zeros })
  add("(lgamma_r(x, &second), second)", one, {
    declare = int,
    result = "int",
    where = function(x) return x > 0 or is_finite(x) and x % 1 ~= 0 end,
  })

  -- Scalars that stand for a whole vector.
  local vectors = { 2, 3, 4, 8, 16 }
  for _, code in ipairs {
    "fmax(x, (REAL)1)", "fmin(x, (REAL)1)", "max(x, (REAL)1)", "min(x, (REAL)1)", "clamp(x, (REAL)-1, (REAL)2)",
    "mix(x, y, (REAL)0.25f)", "step((REAL)1, x)", "smoothstep((REAL)-1, (REAL)1, x)", "ldexp(x, 3)",
  } do
    add(code, { tame, tame }, { any_zero = true, widths = vectors })
  end

  -- A scalar's truth is 1, and a lane's is -1.
  local function relation(call, arguments, fields)
    local scalar, lanes = { result = "int", widths = { 1 } }, { result = "int", widths = vectors }
    for key, value in pairs(fields or {}) do
      scalar[key], lanes[key] = value, value
    end
    lanes.reference = { code = call }
    add(call, arguments, scalar)
    add(("-convert_int$(%s)"):format(call), arguments, lanes)
  end
  for arguments, names in ipairs(RELATIONS) do
    for call in names:gmatch "%w+" do
      relation(call .. (arguments == 1 and "(x)" or "(x, y)"), arguments == 1 and one or two)
    end
  end
  relation("signbit(x)", one, { where = function(x) return x == x end })

  -- These depend on the type, so PoCL's double is no reference.
  relation("isnormal(x)", one, {
    exact = function(x) return is_finite(x) and math.abs(x) >= 2.0 ^ (1 - type.top) and 1 or 0 end,
  })
  add("nextafter(x, y)", two, {
    exact = function(x, y, _, theirs)
      if name == "double" or theirs ~= theirs or x == y then return end
      local up = y > x
      if not is_finite(x) then return (up and -1 or 1) * (2.0 ^ (type.top + 1) - types.ulp(type, x)) end
      local next = x + (up and 1 or -1) * types.ulp(type, theirs)
      return next == 0 and x * 0 or next
    end,
  })
  add(("nan(as_u%s$(x))"):format(type.integer), one, { reference = { code = "nan(as_ulong(x))" } })

  local short, space = { 1, 2, 3, 4 }, { 3, 4 }
  add("(REAL$)(dot(x, y))", { tame, tame }, { whole = true, widths = short, any_zero = true })
  add("cross(x, y)", { tame, tame }, { whole = true, widths = space, any_zero = true })
  add("(REAL$)(distance(x, y))", { tame, tame }, { whole = true, widths = short, ulps = 5 })
  add("(REAL$)(length(x))", one, { whole = true, widths = short, ulps = 3 })
  add("normalize(x)", one, { whole = true, widths = short, ulps = 4, exact = function(x) return x ~= x and x end })
  return cases
end

-- half_ functions may be 8192 ulps out. native_ ones have no bound, and are held to the same
-- on a modest range.
local function approximate_cases()
  local cases = {}
  local function add(code, reference, arguments, fields)
    fields.code, fields.arguments, fields.result, fields.ulps = code, arguments, "float", 8192
    fields.reference = { code = reference, wide = true, result = "double" }
    fields.any_zero, cases[#cases + 1] = true, fields
  end
  local plain = { divide = "x / y", recip = "1 / x", powr = "powr(x, y)" }
  for name in ("cos divide exp exp2 exp10 log log2 log10 powr recip rsqrt sin sqrt tan"):gmatch "%w+" do
    local list, reference = (name == "divide" or name == "powr") and "(x, y)" or "(x)", plain[name] or name .. "(x)"
    add("half_" .. name .. list, reference, { "float", "float" }, {})
    add("native_" .. name .. list, reference, { "float:tame", "float:tame" }, {
      where = function(x) return x ~= 1 and x ~= 0 end,
    })
  end
  local tame = { "float:tame", "float:tame" }
  add("(float$)(fast_length(x))", "(double$)(length(x))", tame, { whole = true, widths = { 1, 2, 3, 4 } })
  add("(float$)(fast_distance(x, y))", "(double$)(distance(x, y))", tame, { whole = true, widths = { 1, 2, 3, 4 } })
  add("fast_normalize(x)", "normalize(x)", tame, { whole = true, widths = { 1, 2, 3, 4 } })
  return cases
end

differential.each_device("built-ins of reals", function(dev)
  for _, name in ipairs(types.REALS) do
    it("agree with PoCL for " .. name, function()
      if name == "half" and not dev:has "f16" then return pending "the device has no arithmetic on half" end
      differential.check(dev, cases_for(name), 3)
    end)

    if dev.backend == "cuda" then
      it(("agree with PoCL for %s, without the CUDA toolkit"):format(name), function()
        differential.check(dev, cases_for(name), 3, build_without_toolkit)
      end)
    end
  end

  it("are near enough in their half_, native_ and fast_ forms", function()
    differential.check(dev, approximate_cases(), 3)
  end)
end)
