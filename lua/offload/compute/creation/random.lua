--- Random arrays from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
---
--- The generator is a function of the seed, an element's position and the number of the draw, so
--- every device gives the same uniform values.
local core = require "offload.core"
local check_options = require "offload.compute.options"
local forms = require "offload.compute.expressions.forms"
local params = require "offload.compute.params"
local pending = require "offload.compute.expressions.pending"
local programs = require "offload.compute.programs"
local reductions = require "offload.compute.reductions.reductions"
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

kernel void random(global $stored *out, long size, ulong offload_seed, global const ulong *offload_draws) {
  ulong block = get_global_id(0), seed = offload_seed, draw = offload_draws ? *offload_draws : 0;
  uint4 r = philox((uint4)((uint)block, (uint)(block >> 32), (uint)draw, (uint)(draw >> 32)),
                   (uint2)((uint)seed, (uint)(seed >> 32)));
  $T x[$N] = { $fractions };
#pragma unroll
  for (int k = 0; $normal && k < $N; k += 2) { // Box and Muller
    $T radius = sqrt(-2 * log(1 - x[k])), turn = 2 * x[k + 1];
    x[k] = radius * cospi(turn);
    x[k + 1] = radius * sinpi(turn);
  }
#pragma unroll
  for (int k = 0; k < $N; k++)
    if (block * $N + k < size) $store
}

kernel void next_draw(global ulong *draws) { ++*draws; }
]]

---@param device offload.Device
---@param of offload.Type
---@param normal boolean
---@return offload.Program
local function build(device, of, normal)
  local digits = of.name == "f16" and not normal and "11" or "24"
  local fractions = ("FRACTION(r.x, #), FRACTION(r.y, #), FRACTION(r.z, #), FRACTION(r.w, #)"):gsub("#", digits)
  if of.size == 8 then fractions = "FRACTION(upsample(r.x, r.y), 53), FRACTION(upsample(r.z, r.w), 53)" end
  local count = of.size == 8 and 2 or 4
  return programs.build(device, programs.fill(SOURCE, {
    T = of.value, stored = of.stored, N = count, fractions = fractions, normal = tostring(normal),
    store = types.store(of, "out", "block * " .. count .. " + k", "x[k]"),
  }))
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

-- Unseeded calls leave math.random's own sequence alone.
local unseeded = math.floor(core.api.clock() * 1e9) ~ (tonumber(("%p"):format(core)) or 0) << 16

---@param device offload.Device
---@param shape? offload.Shape
---@param dtype? offload.Dtype
---@param options? table
---@return any
return function(device, shape, dtype, options)
  if getmetatable(device) ~= "offload.device" then core.fail "expected a device (methods are called with ':')" end
  if type(dtype) == "table" and options == nil then dtype, options = nil, dtype end
  options = check_options(options, "seed dist out")
  local out, dist, seed = options.out, options.dist or "uniform", options.seed
  if dist ~= "uniform" and dist ~= "normal" then
    core.fail(("unknown dist '%s'; expected uniform or normal"):format(dist))
  end
  -- A graphed function gives what the plain call gives, which is the same for a seed each time.
  local repeats = seed ~= nil and not pending.returns_nodes()
  local follows = getmetatable(seed) == "offload.param" or getmetatable(seed) == "offload.formula"
  local present = follows and params.value_of(seed, {}) or seed
  if seed == nil then
    unseeded = unseeded + 0x9E3779B97F4A7C15
    seed = unseeded
  elseif not (math.type(present) and math.tointeger(present)) then
    core.fail(("a seed must be an integer, got %s"):format(present))
  elseif not follows then
    seed = math.tointeger(seed)
  end
  local wanted = dtype and types.check(dtype)
  local sizes = shape == nil and out and out.shape or core.check_shape(shape)
  return reductions.deliver("random", device, out, sizes, wanted or types.all.f32, function(into, of)
    if of.kind ~= "f" then core.fail(("random makes f16, f32 or f64, not %s"):format(of.name)) end
    if wanted and wanted ~= of then core.fail(("random of %s cannot store into %s"):format(wanted.name, of.name)) end
    local program = programs.cached(forms.array[of], device, dist, build, of, dist == "normal")
    local size, count = into.size, of.size == 8 and 2 or 4
    local range = (size + count - 1) // count
    if repeats or not core.capturing() then return program.random(range, into, size, seed, core.api.null) end
    local draws <close> = count_of_draws(device, present or seed --[[@as any]])
    program.random(range, into, size, seed, draws)
    return program.next_draw(1, draws)
  end)
end
