--- The kernels of Fourier transforms. Their source depends on the type and the radix, and never on a size.
---
--- Each sees its arrays as `outer` blocks of rows of `inner` elements, and works along the rows: work-item (q, k, o)
--- has column `q` and row `k` of block `o`. Where `inner` is 1, there are other orders.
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

---@alias offload.FourierOrder "columns"|"rows"|"alone"

--- How a work-item finds its place. In "rows" the stores of a pass are scattered. Where the rows are short or the
--- elements wide, the host's scalar code is quicker at that, so in "alone" each group has one work-item.
local PLACES = {
  columns = "long q = get_global_id(0), k = get_global_id(1), o = get_global_id(2);",
  rows = "long q = 0, k = get_global_id(0), o = get_global_id(1); inner = 1;",
  alone = "long q = 0, k = get_group_id(0), o = get_group_id(1); inner = 1;",
}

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

--- Each kernel, from its parameters on. Those that take an array start with `out`, `in` and `scale`.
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
  move = [[
(global pair *out, global const pair *in, real scale, long to, long out_pitch, long from, long in_pitch) {
  long q = get_global_id(0), k = get_global_id(1);
  out[to + k * out_pitch + q] = in[from + k * in_pitch + q] * scale;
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

---@param device offload.Device
---@param name string|integer
---@param of offload.Type
---@param order offload.FourierOrder
---@return offload.Kernel
local function build(device, name, of, order)
  local values = {
    R = of.part.value, C = of.value, W = types.widest_float(device).value, place = PLACES[order],
    radix = name, butterfly = math.type(name) and butterflies.source(name --[[@as integer]], of) or nil,
  }
  local title = (math.type(name) and "fft_pass" or "fft_") .. name
  local head = ("kernel %s void %s"):format(order == "alone" and programs.fixed_group(device, 1) or "", title)
  local source = COMMON .. head .. (SOURCES[name] or PASS):gsub("%f[%w]AT%f[%W]", "get_global_id(0)")
  local program <close> = programs.build(device, programs.fill(source, values))
  return program:kernel(title)
end

local known = { built = {} }

---@param device offload.Device
---@param name string|integer a name in SOURCES, or a radix
---@param of offload.Type complex
---@param order? offload.FourierOrder
---@return offload.Kernel
function kernels.find(device, name, of, order)
  order = order or "rows"
  return programs.cached(known, device, name .. of.name .. order, build, name, of, order)
end

--- Builds every kernel that a transform of any size could need.
---@param device offload.Device
---@param of offload.Type
function kernels.build_all(device, of)
  for order in pairs(PLACES) do
    for _, radix in ipairs(kernels.RADICES) do kernels.find(device, radix, of, order) end
  end
  for name in pairs(SOURCES) do kernels.find(device, name, of) end
  for _, name in ipairs { "weigh", "mirror" } do kernels.find(device, name, of, "columns") end
end

return kernels
