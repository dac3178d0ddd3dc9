--- Sorting along an axis: a merge sort of tiles, which needs nothing of a vendor's.
local core = require "offload.core"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local forms = require "offload.compute.expressions.forms"
local pending = require "offload.compute.expressions.pending"
local programs = require "offload.compute.programs"
local shapes = require "offload.compute.shapes"

-- Elements are sorted as unsigned keys of the same order, with every NaN last.
local KEYS = [[
typedef $bits key;
#define SIGN ((key)((key)1 << (8 * sizeof(key) - 1)))
static inline key encode(key x) { return $encode; }
static inline key decode(key x) { return $decode; }
]]

local TILES = [[
#define L $L
#define V $V
#define TILE (L * V)

// Of the first `count` elements of two merged runs, how many come from `a`.
#define SPLIT(name, space, index) \
  static inline index name(space const key *a, index a_size, space const key *b, index b_size, index count) { \
    index low = count > b_size ? count - b_size : 0, high = min(count, a_size); \
    while (low < high) { \
      index middle = (low + high) >> 1; \
      if (a[middle] <= b[count - 1 - middle]) low = middle + 1; else high = middle; \
    } \
    return low; \
  }
SPLIT(split_local, local, int)
SPLIT(split_global, global, long)

// The V elements from position `skip` on, of the two runs that lie between `start` and `end`.
static inline void merge(local const key *tile, int start, int middle, int end, int skip, key *keys) {
  int a = start + split_local(tile + start, middle - start, tile + middle, end - middle, skip);
  int b = middle + skip - (a - start);
  key x = tile[a], y = tile[b];
#pragma unroll
  for (int v = 0; v < V; v++) {
    bool first = b >= end || (a < middle && x <= y);
    keys[v] = first ? x : y;
    a += first;
    b += !first;
    key next = tile[min(first ? a : b, TILE)];
    x = first ? next : x;
    y = first ? y : next;
  }
}

static inline void publish(local key *tile, const key *keys) {
  barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
  for (int v = 0; v < V; v++) tile[get_local_id(0) * V + v] = keys[v];
  barrier(CLK_LOCAL_MEM_FENCE);
}

static inline void write_tile(global key *to, local const key *tile, int count, int last) {
#pragma unroll
  for (int v = 0; v < V; v++) {
    int j = v * L + get_local_id(0);
    if (j < count) to[j] = last ? decode(tile[j]) : tile[j];
  }
}

kernel $fixed
void sort_tiles(global void *to, global const void *from, long length, int last) {
  local key tile[TILE + 1];
  int lane = get_local_id(0), count = min((long)TILE, length - (long)get_group_id(0) * TILE);
  long base = get_global_id(1) * length + get_group_id(0) * TILE;
  key keys[V];
#pragma unroll
  for (int v = 0; v < V; v++)
    keys[v] = v * L + lane < count ? encode(((global const key *)from)[base + v * L + lane]) : (key)-1;
#pragma unroll
  for (int round = 0; round < V; round++) {
#pragma unroll
    for (int v = round & 1; v + 1 < V; v += 2) {
      key low = min(keys[v], keys[v + 1]);
      keys[v + 1] = max(keys[v], keys[v + 1]);
      keys[v] = low;
    }
  }
  publish(tile, keys);
  // PoCL 3.1 compiles this loop rightly, and crashes on its rounds when they are written out.
  for (int width = 1; width < L; width *= 2) {
    int start = (lane & ~(2 * width - 1)) * V;
    merge(tile, start, start + width * V, start + 2 * width * V, lane * V - start, keys);
    publish(tile, keys);
  }
  write_tile((global key *)to + base, tile, count, last);
}

#define FIND_RUNS(index) \
  long start = (index) / (2 * run) * (2 * run) * TILE, skip = (index) * TILE - start; \
  long a_size = min(run * TILE, length - start), b_size = min(run * TILE, length - start - a_size); \
  global const key *a = (global const key *)from + get_global_id(1) * length + start, *b = a + a_size;

// Runs are `run` tiles long.
kernel void sort_splits(global long *splits, global const void *from, long length, long run, long tiles) {
  long index = get_global_id(0);
  FIND_RUNS(index)
  splits[get_global_id(1) * tiles + index] = split_global(a, a_size, b, b_size, skip);
}

kernel $fixed
void sort_merge(global void *to, global const void *from, global const long *splits, long length, long run,
                       int last) {
  local key tile[TILE + 1];
  long index = get_group_id(0);
  FIND_RUNS(index)
  splits += get_global_id(1) * get_num_groups(0) + index;
  int lane = get_local_id(0), count = min((long)TILE, a_size + b_size - skip);
  int middle = (skip + count == a_size + b_size ? a_size : splits[1]) - splits[0];
  a += splits[0];
  b += skip - splits[0] - middle;
  key keys[V];
#pragma unroll
  for (int v = 0; v < V; v++) {
    int j = v * L + lane;
    keys[v] = j < count ? (j < middle ? a : b)[j] : 0;
  }
#pragma unroll
  for (int v = 0; v < V; v++) tile[v * L + lane] = keys[v];
  barrier(CLK_LOCAL_MEM_FENCE);
  merge(tile, 0, middle, count, min(lane * V, count), keys);
  publish(tile, keys);
  write_tile((global key *)to + get_global_id(1) * length + index * TILE, tile, count, last);
}
]]

local SHORT_ROWS = [[
kernel void sort_short(global void *rows, long length) {
  global key *row = (global key *)rows + get_global_id(0) * length;
  for (long i = 1; i < length; i++) {
    key x = row[i];
    long j = i;
    for (; j > 0 && encode(row[j - 1]) > encode(x); j--) row[j] = row[j - 1];
    row[j] = x;
  }
}
]]

local INFINITY_BITS = { f16 = "0x7c00", f32 = "0x7f800000", f64 = "0x7ff0000000000000" }

-- A row this short is sorted by one work-item.
local SHORT = 48

---@param of offload.Type
---@return string
local function define_keys(of)
  local encode = of.kind == "i" and "x ^ SIGN" or "x"
  local decode = encode
  if of.kind == "f" then
    encode = ("(x & SIGN) && (key)(x & ~SIGN) <= %s ? ~x : x | SIGN"):format(INFINITY_BITS[of.name])
    decode = "x & SIGN ? x ^ SIGN : ~x"
  end
  return programs.fill(KEYS, { bits = of.bits, encode = encode, decode = decode })
end

---@param device offload.Device
---@param of offload.Type
---@return offload.Kernel
local function build_short(device, of)
  local program <close> = programs.build(device, define_keys(of) .. SHORT_ROWS)
  return program.sort_short
end

---@param device offload.Device
---@param of offload.Type
---@return { tiles: offload.Kernel, merge: offload.Kernel, splits: offload.Kernel, group: integer, tile: integer }
local function build(device, of)
  -- An odd V keeps neighbouring work-items on different banks of local memory.
  local run = of.size == 8 and 11 or 15
  local kernels = programs.fit_group(device, function(group)
    local tiles = programs.fill(TILES, { L = group, V = run, fixed = programs.fixed_group(device, group) })
    -- Unrolling keeps the keys in a GPU's registers. On the host it slows the compiler and the sort alike.
    if device.backend == "host" then tiles = tiles:gsub("#pragma unroll\n", "") end
    local program <close> = programs.build(device, define_keys(of) .. tiles)
    return { tiles = program.sort_tiles, merge = program.sort_merge, splits = program.sort_splits }
  end)
  kernels.tile = kernels.group * run
  return kernels
end

---@param device offload.Device
---@param data any a contiguous array or a param
---@param of offload.Type
---@param rows integer
---@param length integer
---@return any node in a capture
local function sort_rows(device, data, of, rows, length)
  if length <= SHORT then
    return programs.cached(forms.array[of], device, "short sort", build_short, of)(rows, data, length)
  end
  local built = programs.cached(forms.array[of], device, "sort", build, of)
  local tiles = (length + built.tile - 1) // built.tile
  local range = { tiles * built.group, rows, group = { built.group, 1 } }
  if tiles == 1 then return built.tiles(range, data, data, length, 1) end
  local other <close> = core.result(device, rows * length, of.name)
  local splits <close> = core.result(device, rows * tiles, "i64")
  local passes = 1
  while 1 << passes < tiles do passes = passes + 1 end
  -- The passes go to and fro, and the last must end in the array.
  local from, to = data, other
  if passes % 2 == 1 then from, to = other, data end
  local node = built.tiles(range, from, data, length, 0)
  for pass = 1, passes do
    built.splits({ tiles, rows }, splits, from, length, 1 << pass - 1, tiles)
    node = built.merge(range, to, from, splits, length, 1 << pass - 1, pass == passes and 1 or 0)
    from, to = to, from
  end
  return node
end

---@param value any
---@param options any
---@return any result the array, or in a capture the last node
return function(value, options)
  options = check_options(options, "axis")
  local target = expression.target(value, "sort")
  local device, shape, of = target._device, target._shape, target._form.type
  local outer, length, inner = 1, 1, 1
  if options.axis ~= nil or shape.sizes[1] then
    outer, length, inner = shapes.split(shape, options.axis == nil and #shape.sizes or options.axis)
  end
  if shape.size == 0 or length == 1 then return value end
  local dense <close> = not (target.dense and inner == 1) and device:empty(shape.sizes, of.name) or nil
  if dense then dense:copy(target.argument) end
  local node
  if dense and inner > 1 then
    local blocks <close> = dense:reshape { outer, length, inner }
    local turned <close> = blocks:transpose { 1, 3, 2 }
    local rows <close> = turned:clone()
    sort_rows(device, rows, of, outer * inner, length)
    turned:copy(rows)
  else
    node = sort_rows(device, dense or target.argument, of, outer, length)
  end
  if dense then node = target.argument:copy(dense) end
  return pending.returns_nodes() and node or value
end
