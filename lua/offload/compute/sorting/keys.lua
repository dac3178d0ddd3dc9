--- Elements as unsigned keys of the same order, with every NaN last. Only keys are ever sorted.
---
--- To find an order, a key has 32 bits of the element above its position, so equal elements keep their
--- places. Elements of 64 bits take two rounds: the second sorts their upper halves, in the order of the first.
local programs = require "offload.compute.programs"

local keys = {}

local COMMON = [[
typedef $bits bits;
typedef $key key;
#define SIGN ((bits)((bits)1 << (8 * sizeof(bits) - 1)))
#define ENDS global void *out, global const void *in, global const long *order, int descending, long length
#define KEYS(pointer) ((global key *)(pointer))
#define LOAD(row, k) load(in, order, descending, length, (row) * length, k)
#define STORE(row, at, x) store(out, order, descending, length, (row) * length, at, x)
static inline bits encode(bits x) { return $encode; }
]]

local VALUES = [[
static inline key load(global const bits *in, global const long *order, int descending, long length, long base,
                       long k) {
  return encode(in[base + k]) ^ (bits)-descending;
}
static inline void store(global bits *out, global const long *order, int descending, long length, long base, long at,
                         key x) {
  x ^= (bits)-descending;
  out[at] = $decode;
}
]]

-- After a cancel the keys may be anything, so positions are kept in range.
local POSITIONS = [[
static inline key load(global const bits *in, global const long *order, int descending, long length, long base,
                       long k) {
  bool second = sizeof(bits) == 8 && order;
  bits x = in[base + (second ? min((ulong)order[base + k] - 1, (ulong)length - 1) : k)];
  x = encode($alike) ^ (bits)-descending;
  return (second ? (key)x >> 32 : (key)x) << 32 | k;
}
static inline void store(global long *out, global const long *order, int descending, long length, long base, long at,
                         key x) {
  out[at] = sizeof(bits) == 8 && order ? order[base + min((long)(uint)x, length - 1)] : (long)(uint)x + 1;
}
]]

local INFINITY_BITS = { f16 = "0x7c00", f32 = "0x7f800000", f64 = "0x7ff0000000000000" }

---@class offload.Keys
---@field source string the type `key`, the parameters ENDS, and the macros LOAD(row, k) and STORE(row, at, key)
---@field name string of the type of a key
---@field size integer its bytes
---@field lowest integer the first bit that a stable sort must look at
---@field bits integer how many it must

---@param of offload.Type
---@param positions boolean
---@return offload.Keys
function keys.of(of, positions)
  local values = { bits = of.bits, key = positions and "ulong" or of.bits, alike = "x" }
  values.encode = of.kind == "i" and "x ^ SIGN" or of.kind == "b" and "x != 0" or "x"
  values.decode = values.encode
  if of.kind == "f" then
    local infinity = INFINITY_BITS[of.name]
    values.encode = ("(x & SIGN) && (bits)(x & ~SIGN) <= %s ? ~x : x | SIGN"):format(infinity)
    values.decode = "x & SIGN ? x ^ SIGN : ~x"
    values.alike = ("(bits)(x & ~SIGN) > %s ? (bits)~SIGN : x == SIGN ? 0 : x"):format(infinity)
  end
  return {
    source = programs.fill(COMMON .. (positions and POSITIONS or VALUES), values), name = values.key,
    size = positions and 8 or of.size, lowest = positions and 32 or 0,
    bits = 8 * math.min(of.size, positions and 4 or 8),
  }
end

return keys
