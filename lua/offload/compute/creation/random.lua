--- Random arrays from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
---
--- The generator is a function of the seed, an element's position and the number of the draw, so
--- every device gives the same uniform values.
local core = require "offload.core"
local arguments = require "offload.compute.manipulation.arguments"
local check_options = require "offload.compute.options"
local forms = require "offload.compute.expressions.forms"
local NORMAL_PAIR = require "offload.compute.creation.normal"
local params = require "offload.compute.params"
local pending = require "offload.compute.expressions.pending"
local programs = require "offload.compute.programs"
local reductions = require "offload.compute.reductions.reductions"
local stream = require "offload.compute.creation.stream"
local types = require "offload.compute.types"

local SOURCE = [[
static inline uint4 philox(uint4 c, uint2 key) {
#pragma unroll
  for (int round = 0; round < 10; round++) {
    ulong p = 0xD2511F53ul * c.x, q = 0xCD9E8D57ul * c.z;
    c = (uint4)((uint)(q >> 32) ^ c.y ^ key.x, (uint)q, (uint)(p >> 32) ^ c.w ^ key.y, (uint)p);
    key += (uint2)(0x9E3779B9u, 0xBB67AE85u);
  }
  return c;
}

// The top `digits` bits of a word, as a fraction in [0, 1).
#define FRACTION(word, digits) (($T)((word) >> (8 * sizeof(word) - digits)) * (1 / ($T)(1ul << digits)))

// One of `count` integers from `low` on, by a fraction of 128 bits. A count of 0 stands for 2^64.
static inline ulong whole(ulong top, ulong bottom, ulong low, ulong count) {
  return low + (count ? mul_hi(top, count) + (top * count + mul_hi(bottom, count) < top * count) : top);
}

// `offload_draws` is null, or has the number of the draw, and then for one from the stream its seed.
kernel void random(global $stored *out, long size, ulong offload_seed, ulong draw, global const ulong *offload_draws,
                   ulong low, ulong count) {
  ulong block = get_global_id(0), seed = offload_seed;
  if (offload_draws) draw = offload_draws[0];
  if (offload_draws && draw >> 63) seed = offload_draws[1];
  uint4 r = philox((uint4)((uint)block, (uint)(block >> 32), (uint)draw, (uint)(draw >> 32)),
                   (uint2)((uint)seed, (uint)(seed >> 32)));
  $T x[$N] = { $values };
  $shape
  $store_four
#pragma unroll
  for (int k = 0; k < $N; k++)
    if (block * $N + k < size) $store
}

kernel void next_draw(global ulong *draws) { ++*draws; }
]]

local NORMAL_FLOATS = [[
  float2 first = normal_pair(x[0], x[1]), second = normal_pair(x[2], x[3]);
  x[0] = first.x, x[1] = first.y, x[2] = second.x, x[3] = second.y;
]]

local NORMAL_DOUBLES = [[
  double radius = sqrt(-2 * log(1 - x[0])), turn = 2 * x[1];
  x[0] = radius * cospi(turn), x[1] = radius * sinpi(turn);
]]

local STORE_FOUR = "if (block < size / 4 && (size_t)out %% %d == 0) { %s return; }"

--- How many elements a work-item makes from its 128 bits.
---@param of offload.Type
---@return integer
local function count_for(of) return (of.kind == "f" and 4 or 2) // (of.size == 8 and 2 or 1) end

---@param device offload.Device
---@param of offload.Type
---@param normal boolean
---@return offload.Program
local function build(device, of, normal)
  local digits, count, first, second = of.name == "f16" and not normal and "11" or "24", count_for(of),
    "upsample(r.x, r.y)", "upsample(r.z, r.w)"
  local four = "FRACTION(r.x, #), FRACTION(r.y, #), FRACTION(r.z, #), FRACTION(r.w, #)"
  local values = count == 4 and four:gsub("#", digits)
    or (of.kind == "f" and "FRACTION(%s, 53), FRACTION(%s, 53)" or count == 1 and "whole(%s, %s, low, count)"
    or "whole(%s, 0, low, count), whole(%s, 0, low, count)"):format(first, second)
  return programs.build(device, programs.fill(NORMAL_PAIR .. SOURCE, {
    name = "normal_pair", T = of.value, stored = of.stored, N = count, values = values,
    shape = not normal and "" or count == 4 and NORMAL_FLOATS or NORMAL_DOUBLES,
    store_four = count == 4 and programs.tuning[device].gpu
      and STORE_FOUR:format(4 * of.size, types.store(of, "out", "block", "(float4)(x[0], x[1], x[2], x[3])", 4)) or "",
    store = types.store(of, "out", "block * " .. count .. " + k", "x[k]"),
  }))
end

--- The least integer to draw, and how many there are.
---@param of offload.Type
---@param options table
---@return integer low
---@return integer count
local function read_bounds(of, options)
  local is_whole = of.kind ~= "f"
  if not is_whole and (options.low or options.high) then
    core.fail(("low and high are for integer types, not %s; scale floats by arithmetic"):format(of.name))
  elseif is_whole and options.dist == "normal" then
    core.fail(("normal random numbers are f16, f32 or f64, not %s"):format(of.name))
  elseif options.high and not options.low then
    core.fail "give low as well as high; both are included"
  end
  local least, greatest = of.kind == "i" and of.least or 0, of.name == "u64" and -1 or of.greatest or 1
  local low, high = arguments.integer(options.low or least, "low"), arguments.integer(options.high or greatest, "high")
  if of.name == "u64" and math.ult(high, low)
    or of.name ~= "u64" and (low < least or high > greatest or high < low) then
    core.fail(("cannot draw %s values from %d to %d"):format(of.name, low, high))
  end
  return low, high - low + 1
end

--- The array in which the next node counts its draws. In an update it goes on from the count of
--- the node that it replaces, unless the seed differs.
---@param device offload.Device
---@param seed number
---@return offload.Array
local function count_of_draws(device, seed)
  core.before_node()
  local old = core.replaced_argument "offload_seed" == seed and core.replaced_argument "offload_draws"
  if old then return old end
  local draws = device:empty(1, "u64")
  core.zero_now(draws)
  return draws
end

---@param device offload.Device
---@param shape? offload.Shape
---@param dtype? offload.Dtype
---@param options? table
---@return any
return function(device, shape, dtype, options)
  arguments.check_device(device)
  if type(dtype) == "table" and options == nil then dtype, options = nil, dtype end
  options = check_options(options, "seed dist out low high")
  local out, dist, seed = options.out, options.dist or "uniform", options.seed
  if dist ~= "uniform" and dist ~= "normal" then
    core.fail(("unknown dist '%s'; expected uniform or normal"):format(dist))
  end
  -- A graphed function gives what the plain call gives, which is the same for a seed each time.
  local repeats = seed ~= nil and not pending.returns_nodes()
  local follows = getmetatable(seed) == "offload.param" or getmetatable(seed) == "offload.formula"
  local present = follows and params.value_of(seed, {}) or seed
  if seed ~= nil and not (math.type(present) and math.tointeger(present)) then
    core.fail(("a seed must be an integer, got %s"):format(present))
  elseif seed and not follows then
    seed = math.tointeger(seed)
  end
  local wanted = dtype and types.check(dtype)
  local sizes = shape == nil and out and arguments.sizes(out, "random") or core.check_shape(shape)
  return reductions.deliver("random", device, out, sizes, wanted or types.all.f32, function(into, of)
    if wanted and wanted ~= of then core.fail(("random of %s cannot store into %s"):format(wanted.name, of.name)) end
    if of.part then core.fail "random gives real numbers; join two arrays of them with offload.math.complex" end
    local low, count = read_bounds(of, options)
    local program = programs.cached(forms.array[of], device, dist, build, of, dist == "normal")
    local size, key, draw, draws = into.size, seed, nil, nil
    if seed == nil then draws, key, draw = stream.next(device) end
    local own <close> = seed and not repeats and core.capturing() and count_of_draws(device, present --[[@as integer]])
      or nil
    draws = draws or own
    local node = program.random((size + count_for(of) - 1) // count_for(of), into, size, key or 0, draw or 0,
      draws or core.api.null, low, count)
    return draws and program.next_draw(1, draws) or node
  end)
end
