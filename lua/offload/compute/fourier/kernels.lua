--- The kernels of Fourier transforms. Their source depends on the type and the radix, and never on a size.
---
--- Each sees its arrays as `outer` blocks of rows of `inner` elements, and works along the rows: work-item (q, k, o)
--- has column `q` and row `k` of block `o`. Where `inner` is 1, a variant runs along `k` first.
local butterflies = require "offload.compute.fourier.butterflies"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

local kernels = {}

--- From the greatest down. Past these primes, a convolution is about as quick as a pass.
kernels.RADICES = { 31, 29, 23, 19, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2 }

local COMMON = [[
typedef $R real;
typedef $C pair;
static inline pair times(pair a, pair b) { return (pair)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
static inline pair conjugate(pair a) { return (pair)(a.x, -a.y); }
// exp(-2 pi i k / n)
static inline pair root(long k, long n) {
  $W turns = 2 * ($W)(2 * k > n ? k - n : k) / n;
  return (pair)((real)cospi(turns), (real)-sinpi(turns));
}
]]

local COLUMNS = "long q = get_global_id(0), k = get_global_id(1), o = get_global_id(2);"
local ROWS = "long q = 0, k = get_global_id(0), o = get_global_id(1); inner = 1;"

-- A pass of Stockham's algorithm: radix * m rows become m rows, each `radix` times as long, so nothing is ever
-- reordered. With a `sign` of -1 it works on conjugates, which makes it a pass of the inverse transform.
local PASS = [[
(global pair *out, global const pair *in, real scale, long inner, global const pair *twiddles, long m, real sign) {
  $place
  long from = (o * $radix * m + k) * inner + q, to = (o * m + k) * $radix * inner + q;
#define LOAD(j) in[from + j * m * inner]
#define STORE(j, re, im) { \
    pair y = (pair)(re, im); \
    if (j > 0 && m > 1) y = times(y, twiddles[(j - 1) * m + k]); \
    out[to + j * inner] = (pair)(y.x * scale, y.y * (scale * sign)); \
  }
$butterfly}
]]

--- Each kernel, from its parameters on. Those that take an array start with `out`, `in`, `scale` and `inner`.
local SOURCES = {
  -- Multiplies the first `count` of `given` rows by weights, and makes zeros up to `length`.
  weigh = [[
(global pair *out, global const pair *in, real scale, long inner, global const pair *weights, long given, long count,
 long length, real sign) {
  $place
  pair y = 0;
  if (k < count) y = times(in[(o * given + k) * inner + q], (pair)(weights[k].x, weights[k].y * sign)) * scale;
  out[(o * length + k) * inner + q] = y;
}
]],
  -- The first `length` rows of the spectrum of `n` real numbers, from the `given` that start it.
  mirror = [[
(global pair *out, global const pair *in, real scale, long inner, long given, long length, long n) {
  $place
  pair x = in[(o * given + (2 * k > n ? n - k : k)) * inner + q] * scale;
  out[(o * length + k) * inner + q] = (pair)(x.x, k == 0 || 2 * k == n ? 0 : 2 * k > n ? -x.y : x.y);
}
]],
  -- The spectrum of 2 * h real numbers, from that of the same memory as `h` complex ones; and the way back.
  split = [[
(global pair *out, global const pair *in, real scale, long inner, global const pair *roots, long h) {
  $place
  pair a = in[o * h + (k == h ? 0 : k)], b = conjugate(in[o * h + (k == 0 ? 0 : h - k)]), t = times(a - b, roots[k]);
  out[o * (h + 1) + k + q] = (a + b + (pair)(t.y, -t.x)) * (scale / 2);
}
]],
  join = [[
(global pair *out, global const pair *in, real scale, long inner, global const pair *roots, long h) {
  $place
  pair a = in[o * (h + 1) + k], b = in[o * (h + 1) + h - k];
  a.y = k == 0 ? 0 : a.y, b.y = k == 0 ? 0 : -b.y;
  pair t = times(a - b, conjugate(roots[k]));
  out[o * h + k + q] = (a + b + (pair)(-t.y, t.x)) * scale;
}
]],
  copy = "(global pair *out, global const pair *in, real scale, long inner) { out[AT] = in[AT] * scale; }",
  widen = "(global pair *out, global const real *in, real scale, long inner) { out[AT] = (pair)(in[AT] * scale, 0); }",
  narrow = "(global real *out, global const pair *in, real scale, long inner) { out[AT] = in[AT].x * scale; }",
  -- Row j, column k has the root of (j + 1) * k in n.
  twiddles = [[
(global pair *out, long m, long n) {
  long k = get_global_id(0), j = get_global_id(1);
  out[j * m + k] = root((j + 1) * k, n);
}
]],
  -- exp(-pi i k^2 / n) for k from 0 up, and at the end for k from -1 down; zeros lie between.
  chirp = [[
(global pair *out, long n, long length) {
  ulong k = min((long)AT, length - (long)AT), high = (k >> 20) * k % (2 * n);
  out[AT] = k < n ? root(((high << 20) + (k & 0xfffff) * k) % (2 * n), 2 * n) : (pair)0;
}
]],
}

--- Whether a kernel needs the variant for columns as well.
local HAS_COLUMNS = { weigh = true, mirror = true }

---@param device offload.Device
---@param name string|integer
---@param of offload.Type
---@param columns boolean
---@return offload.Kernel
local function build(device, name, of, columns)
  local values = {
    R = of.part.value, C = of.value, W = types.widest_float(device).value, place = columns and COLUMNS or ROWS,
    radix = name, butterfly = math.type(name) and butterflies.source(name --[[@as integer]], of) or nil,
  }
  local title = (math.type(name) and "fft_pass" or "fft_") .. name
  local source = COMMON .. "kernel void " .. title .. (SOURCES[name] or PASS):gsub("%f[%w]AT%f[%W]", "get_global_id(0)")
  local program <close> = programs.build(device, programs.fill(source, values))
  return program:kernel(title)
end

local known = { built = {} }

---@param device offload.Device
---@param name string|integer a name in SOURCES, or a radix
---@param of offload.Type complex
---@param columns? boolean whether `inner` is above 1
---@return offload.Kernel
function kernels.find(device, name, of, columns)
  return programs.cached(known, device, name .. of.name .. (columns and "+" or ""), build, name, of, columns or false)
end

--- Builds every kernel that a transform of any size could need.
---@param device offload.Device
---@param of offload.Type
function kernels.build_all(device, of)
  for _, columns in ipairs { false, true } do
    for _, radix in ipairs(kernels.RADICES) do kernels.find(device, radix, of, columns) end
    for name in pairs(SOURCES) do kernels.find(device, name, of, columns and HAS_COLUMNS[name]) end
  end
end

return kernels
