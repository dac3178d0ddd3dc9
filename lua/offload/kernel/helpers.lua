--- The functions of OpenCL C that translated code calls. `$R` is the kernel's float type.
local helpers = {}

--- Each comes after those that it calls.
local SOURCES = {
  { "lua_half", [[
static inline float lua_half(ushort bits) { return vload_half(0, (private half *)&bits); }
]] },
  { "lua_div", [[
static inline long lua_div(long a, long b) {
  if (b == 0 || b == -1) return b ? -(ulong)a : 0;
  return a / b - (a % b != 0 && (a ^ b) < 0);
}
]] },
  { "lua_mod", [[
static inline long lua_mod(long a, long b) {
  long r = b == 0 || b == -1 ? 0 : a % b;
  return r != 0 && (r ^ b) < 0 ? r + b : r;
}
]] },
  { "lua_div_int", [[
static inline int lua_div_int(int a, int b) {
  if (b == 0) return 0;
  return a / b - (a % b != 0 && (a ^ b) < 0);
}
]] },
  { "lua_mod_int", [[
static inline int lua_mod_int(int a, int b) {
  int r = b == 0 || b == -1 ? 0 : a % b;
  return r != 0 && (r ^ b) < 0 ? r + b : r;
}
]] },
  { "lua_shift", [[
static inline long lua_shift(ulong a, long left) {
  return left <= -64 || left >= 64 ? 0 : left < 0 ? a >> -left : a << left;
}
]] },
  { "lua_float_mod", [[
// fmod is slow. The fused form is as exact while the quotient is small.
static inline $R lua_float_mod($R a, $R b) {
  $R q = floor(a / b), r = fma(-q, b, a);
  if (!(fabs(q) < (sizeof a == 4 ? 0x1p20f : 0x1p50f) && fabs(r) < fabs(b))) r = fmod(a, b);
  r = r == 0 ? copysign(r, a) : r;
  return (r > 0 ? b < 0 : r < 0 && b > 0) ? r + b : r;
}
]] },
  { "lua_binary_mod", [[
// The divisor is 1, 2, 4 or another such power, so this is exact for any quotient, and can be vectorised.
static inline $R lua_binary_mod($R a, $R b) {
  $R r = a - floor(a * (1 / b)) * b;
  return r < 0 ? r + b : r == 0 ? copysign(r, a) : r;
}
]] },
  { "lua_product", [[
// A power with a whole exponent below 1024, or NaN if multiplying it out would round.
static inline $R lua_product($R a, int n) {
  $R power = 1, lost = 0;
  for (uint bit = 512; bit; bit >>= 1) {
    $R square = power * power, factor = abs(n) & bit ? a : 1;
    lost += fabs(fma(power, power, -square));
    power = square * factor;
    lost += fabs(fma(square, factor, -power));
  }
  return lost != 0 ? NAN : n < 0 ? 1 / power : power;
}
]] },
  { "lua_pow", [[
// NVIDIA's pow of doubles gives a little under 2048 for 2^11.
static inline $R lua_pow($R a, $R b) {
  if (b == 2) return a * a;
  $R exact = sizeof a == 8 && fabs(b) < 1024 && b == trunc(b) && (float)a == a ? lua_product(a, (int)b) : NAN;
  return exact == exact ? exact : pow(a, b);
}
]] },
  { "lua_log", [[
// Its logarithms of whole powers are not whole either.
static inline $R lua_log($R x, $R base) {
  if (base != 2 && base != 10) return log(x) / log(base);
  $R near = base == 2 ? log2(x) : log10(x), whole = rint(near);
  bool is_close = sizeof x == 8 && near != whole && fabs(near - whole) < 1e-9f && fabs(whole) < 1024;
  return is_close && lua_product(base, (int)whole) == x ? whole : near;
}
]] },
  -- An f32 is within rounding of what Lua gives either way, and a GPU has an instruction for this.
  { "lua_rsqrt", "static inline $R lua_rsqrt($R x) { return sizeof x == 4 ? rsqrt(x) : 1 / sqrt(x); }\n" },
  { "lua_integer", "static inline long lua_integer($R x) { return x >= -0x1p63f && x < 0x1p63f ? (long)x : 0; }\n" },
  { "lua_for_limit", [[
static inline long lua_for_limit($R limit, long step) {
  return limit >= 0x1p63f ? LONG_MAX : limit >= -0x1p63f ? (long)(step < 0 ? ceil(limit) : floor(limit)) : LONG_MIN;
}
]] },
  { "lua_difference", [[
// Has the sign of a - b, which converting either of them could change.
static inline $R lua_difference(long a, $R b) {
  if (($R)a != b) return ($R)a - b;
  return b >= 0x1p63f ? -1 : a < (long)b ? -1 : a > (long)b;
}
]] },
  { "lua_fraction", [[
// Word `k` of Philox's block, as dev:random makes it a float.
static inline float lua_fraction(ulong seed, ulong block, int k) {
  uint a = (uint)block, b = (uint)(block >> 32), c = 0, d = 0, low = (uint)seed, high = (uint)(seed >> 32);
#pragma unroll
  for (int round = 0; round < 10; round++, low += 0x9E3779B9u, high += 0xBB67AE85u) {
    ulong p = 0xD2511F53ul * a, q = 0xCD9E8D57ul * c;
    a = (uint)(q >> 32) ^ b ^ low, b = (uint)q, c = (uint)(p >> 32) ^ d ^ high, d = (uint)p;
  }
  return ((k == 0 ? a : k == 1 ? b : k == 2 ? c : d) >> 8) * 0x1p-24f;
}
]] },
  { "lua_uniform", [[
static inline $R lua_uniform(long seed, ulong n) { return lua_fraction(seed, (n - 1) / 4, (n - 1) % 4); }
]] },
  { "lua_pair", (require "offload.compute.creation.normal":gsub("%$name", "lua_pair")) },
  { "lua_normal", [[
static inline $R lua_normal(long seed, ulong n) {
  int k = (n - 1) % 4;
  float2 pair = lua_pair(lua_fraction(seed, (n - 1) / 4, k & 2), lua_fraction(seed, (n - 1) / 4, k | 1));
  return k & 1 ? pair.y : pair.x;
}
]] },
}

-- A float's minimum and maximum, and a 64-bit integer's, need no more of a device than compare-and-swap.
local ATOMIC = [[
static inline $T $name(volatile $space $T *p, $T x$more) {
  volatile $space $U *bits = (volatile $space $U *)p;
  for ($U seen = *bits;;) {
    $T old = as_$T(seen);
    if (!($changes)) return old;
    $U found = $prefix_cmpxchg(bits, seen, as_$U($new));
    if (found == seen) return old;
    seen = found;
  }
}
]]

local CHANGES = { min = "x < old", max = "x > old", exchange = "true", compare_exchange = "old == x" }
local NATIVE = { add = "add", min = "min", max = "max", exchange = "xchg", compare_exchange = "cmpxchg" }

--- The function for an atomic operation, and its definition unless it is built in.
---@param action string
---@param of offload.Type
---@param space string
---@return string name
---@return string? definition
function helpers.atomic(action, of, space)
  local prefix = of.size == 8 and "atom" or "atomic"
  if of.kind == "f" and action == "add" then return "offload_atomic_add" end
  if of.kind ~= "f" and (of.size == 4 or action ~= "min" and action ~= "max") then
    return prefix .. "_" .. NATIVE[action]
  end
  local name, compares = ("lua_%s_%s_%s"):format(action, space, of.name), action == "compare_exchange"
  return name, (ATOMIC:gsub("%$(%a+)", {
    T = of.value, U = of.bits, name = name, space = space, prefix = prefix, changes = CHANGES[action],
    more = compares and ", " .. of.value .. " y" or "", new = compares and "y" or "x",
  }))
end

--- The functions that take or give floats have a second form, for doubles.
local WIDE_NAMES = {}
for _, helper in ipairs(SOURCES) do WIDE_NAMES[helper[1]] = helper[2]:find "%$R" and helper[1] .. "_wide" end

--- Makes code call those second forms.
---@param code string
---@return string
function helpers.widen(code) return (code:gsub("lua_[%l_]+", WIDE_NAMES)) end

--- The definitions of the functions that the code calls.
---@param code string
---@param real string
---@param double string
---@return string
function helpers.called_by(code, real, double)
  local text = ""
  local function is_called(name) return code:find(name .. "(", 1, true) or text:find(name .. "(", 1, true) end
  for i = #SOURCES, 1, -1 do
    local name, source = table.unpack(SOURCES[i])
    if is_called(name .. "_wide") then text = helpers.widen(source):gsub("%$R", double) .. text end
    if is_called(name) then text = source:gsub("%$R", real) .. text end
  end
  return text
end

return helpers
