--- The OpenCL C of the operations on complex numbers, which are vectors of two lanes.
local programs = require "offload.compute.programs"

local functions = {}

--- Each operator's source for complex operands. `$C` is their type, and `$R` that of their parts.
functions.sources = {
  ["+"] = "$1 + $2", ["-"] = "$1 - $2", negation = "-$1", positive = "$1", where = "$1 ? $2 : $3",
  ["*"] = "$C_times($1, $2)", product = "$C_times($1, $2)", square = "$C_times($1, $1)",
  ["/"] = "$C_over($1, $2)", reciprocal = "$C_over(($C)(1, 0), $1)", ["^"] = "$C_pow($1, $2)",
  rsqrt = "$C_over(($C)(1, 0), $C_sqrt($1))", log2 = "$C_log($1) / log(($R)2)", log10 = "$C_log($1) / log(($R)10)",
  exp2 = "$C_exp($1 * log(($R)2))", round = "($C)(rint($1.x), rint($1.y))", conj = "($C)($1.x, -$1.y)",
  sign = "$1.x == 0 && $1.y == 0 ? ($C)0 : $1 / hypot($1.x, $1.y)",
  real = "$1.x", imag = "$1.y", abs = "hypot($1.x, $1.y)", angle = "atan2($1.y, $1.x)",
  eq = "$1.x == $2.x && $1.y == $2.y", ne = "$1.x != $2.x || $1.y != $2.y",
  isnan = "isnan($1.x) || isnan($1.y)", isinf = "isinf($1.x) || isinf($1.y)",
  isfinite = "isfinite($1.x) && isfinite($1.y)", logical_not = "$1.x == 0 && $1.y == 0",
}
for name in ("sqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"):gmatch "%w+" do
  functions.sources[name] = "$C_" .. name .. "($1)"
end
for name, symbol in pairs { logical_and = "&", logical_or = "|", logical_xor = "^" } do
  functions.sources[name] = "($1.x != 0 || $1.y != 0) " .. symbol .. " ($2.x != 0 || $2.y != 0)"
end

--- The operators whose result is real.
functions.gives_real = { real = true, imag = true, abs = true, angle = true }

-- The inverse functions and tanh follow Kahan, "Branch cuts for complex elementary functions" (1987), so the sign
-- of a zero picks the side of a cut. Division follows Smith (1962).
local DEFINITIONS = [[
static inline @ @_times(@ a, @ b) { return (@)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
static inline @ @_over(@ a, @ b) {
  if (b.x == 0 && b.y == 0) return a / fabs(b.x);
  bool wide = fabs(b.x) >= fabs(b.y);
  $R large = wide ? b.x : b.y, small = wide ? b.y : b.x, ratio = small / large;
  @ top = wide ? (@)(a.x + a.y * ratio, a.y - a.x * ratio) : (@)(a.x * ratio + a.y, a.y * ratio - a.x);
  return top / (large + small * ratio);
}
static inline @ @_polar($R size, $R angle) { return (@)(size * cos(angle), angle == 0 ? angle : size * sin(angle)); }
static inline @ @_left(@ z) { return (@)(-z.y, z.x); }
static inline @ @_right(@ z) { return (@)(z.y, -z.x); }
static inline @ @_sqrt(@ z) {
  if (isinf(z.y)) return (@)(INFINITY, z.y);
  $R scale = fmax(fabs(z.x), fabs(z.y)) > 1 ? 0.25f : 4;
  $R root = sqrt((fabs(z.x * scale) + hypot(z.x * scale, z.y * scale)) / 2) * (scale < 1 ? 2 : 0.5f);
  $R other = root == 0 ? 0 : fabs(z.y) / (2 * root);
  return z.x < 0 ? (@)(other, copysign(root, z.y)) : (@)(root, copysign(other, z.y));
}
static inline @ @_exp(@ z) {
  if (isinf(z.x) && !isfinite(z.y)) return z.x < 0 ? (@)0 : (@)(z.x, NAN);
  $R root = exp(z.x / 2), size = exp(z.x);
  return isinf(size) && z.y != 0 ? @_polar(root, z.y) * root : @_polar(size, z.y);
}
static inline @ @_expm1(@ z) {
  $R sine = sin(z.y / 2);
  @ whole = @_exp(z);
  return (@)(fabs(z.x) < 1 ? expm1(z.x) * cos(z.y) - 2 * sine * sine : whole.x - 1, whole.y);
}
static inline @ @_log(@ z) {
  $R large = fmax(fabs(z.x), fabs(z.y)), small = fmin(fabs(z.x), fabs(z.y)), size = hypot(z.x, z.y);
  bool near_one = size > 0.7f && size < 1.4f;
  return (@)(near_one ? log1p((large - 1) * (large + 1) + small * small) / 2 : log(size), atan2(z.y, z.x));
}
static inline @ @_log1p(@ z) {
  @ whole = @_log((@)(1 + z.x, z.y));
  return (@)(fabs(z.x) < 0.5f && fabs(z.y) < 0.5f ? log1p(z.x * (2 + z.x) + z.y * z.y) / 2 : whole.x, whole.y);
}
static inline @ @_pow(@ z, @ w) {
  if (w.y == 0 && w.x == 2) return @_times(z, z);
  if (w.y == 0 && fabs(w.x) < 128 && w.x == rint(w.x)) {
    int count = fabs(w.x);
    @ power = (@)(1, 0);
    for (int bit = 0; bit < 7; bit++, z = @_times(z, z))
      if (count >> bit & 1) power = count & ((1 << bit) - 1) ? @_times(power, z) : z;
    return w.x < 0 ? @_over((@)(1, 0), power) : power;
  }
  if (z.x == 0 && z.y == 0) return (@)(w.x > 0 ? 0 : NAN);
  return @_exp(@_times(w, @_log(z)));
}
static inline @ @_sinh(@ z) {
  return (@)(z.x == 0 && !isfinite(z.y) ? z.x : sinh(z.x) * cos(z.y), z.y == 0 ? z.y : cosh(z.x) * sin(z.y));
}
static inline @ @_cosh(@ z) {
  $R zero = copysign(($R)0, z.x) * copysign(($R)1, z.y), part = sinh(z.x) * sin(z.y);
  return (@)(cosh(z.x) * cos(z.y), isnan(part) && (z.x == 0 || z.y == 0) ? zero : part);
}
static inline @ @_tanh(@ z) {
  if (fabs(z.x) > 22) return (@)(copysign(($R)1, z.x), isfinite(z.y) ? 2 * sin(2 * z.y) * exp(-2 * fabs(z.x)) : 0);
  $R t = tan(z.y), beta = 1 + t * t, s = sinh(z.x), below = 1 + beta * s * s;
  return (@)(beta * sqrt(1 + s * s) * s / below, z.y == 0 ? z.y : t / below);
}
static inline @ @_sin(@ z) { return @_right(@_sinh(@_left(z))); }
static inline @ @_cos(@ z) { return @_cosh(@_left(z)); }
static inline @ @_tan(@ z) { return @_right(@_tanh(@_left(z))); }
static inline bool @_is_vast(@ z) { return fabs(z.x) > 0x1p40f || fabs(z.y) > 0x1p40f; }
static inline $R @_log_twice(@ z) { return log(hypot(z.x / 2, z.y / 2)) + log(($R)4); }
static inline @ @_asin(@ z) {
  if (@_is_vast(z)) return (@)(atan2(z.x, fabs(z.y)), copysign(@_log_twice(z), z.y));
  @ a = @_sqrt((@)(1 - z.x, -z.y)), b = @_sqrt((@)(1 + z.x, z.y));
  return (@)(atan2(z.x, a.x * b.x - a.y * b.y), asinh(a.x * b.y - a.y * b.x));
}
static inline @ @_acos(@ z) {
  if (@_is_vast(z)) return (@)(atan2(fabs(z.y), z.x), copysign(@_log_twice(z), -z.y));
  @ a = @_sqrt((@)(1 - z.x, -z.y)), b = @_sqrt((@)(1 + z.x, z.y));
  return (@)(2 * atan2(a.x, b.x), asinh(b.x * a.y - b.y * a.x));
}
static inline @ @_acosh(@ z) {
  @ turned = @_acos(z);
  return (@)(fabs(turned.y), copysign(turned.x, z.y));
}
static inline @ @_asinh(@ z) { return @_right(@_asin(@_left(z))); }
static inline @ @_atanh(@ z) {
  $R x = fabs(z.x), size = hypot(1 - x, z.y), quarter_turn = copysign(acos(($R)0), z.y);
  if (isinf(size)) return (@)(copysign(($R)0, z.x), isnan(z.y) ? z.y : quarter_turn);
  if (@_is_vast(z)) return (@)(z.x / size / size, quarter_turn);
  $R real = size < 0x1p-40f ? log(2 / size) / 2 : log1p(4 * x / (size * size)) / 4;
  return (@)(copysign(real, z.x), atan2(2 * z.y, (1 - x) * (1 + x) - z.y * z.y) / 2);
}
static inline @ @_atan(@ z) { return @_right(@_atanh(@_left(z))); }
]]

--- The source of all the functions, by the OpenCL C type of a part.
---@type table<string, string>
functions.definitions = setmetatable({}, {
  __index = function(definitions, part)
    definitions[part] = programs.fill(DEFINITIONS, { R = part }):gsub("@", part .. "2")
    return definitions[part]
  end,
})

return functions
