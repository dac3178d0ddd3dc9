--- Sorting rows on a CPU: a bitonic network sorts tiles that fit the first cache, and passes merge those.
--- Both work on blocks of four vectors, which stay in registers.
local core = require "offload.core"
local programs = require "offload.compute.programs"

local merging = {}

local TILE_BYTES, VECTORS = 32768, 4

local KERNELS = [[
#pragma clang diagnostic ignored "-Wpsabi"
#pragma clang diagnostic ignored "-Wpass-failed"
typedef $key$N vector;
#define BLOCK ($VECTORS * $N)
#define EACH _Pragma("unroll") for (int v = 0; v < $VECTORS; v++)
#define EACH_KEY(n) _Pragma("clang loop vectorize(assume_safety) vectorize_width($N) interleave_count(1)") \
  for (long k = 0; k < (n); k++)
#define LEAST min
#define MOST max
#ifdef __has_builtin
#if __has_builtin(__builtin_elementwise_min) // one instruction, where a library may go lane by lane
#undef LEAST
#undef MOST
#define LEAST __builtin_elementwise_min
#define MOST __builtin_elementwise_max
#endif
#endif
#define REVERSED(x) (x).$reversed
typedef struct __attribute__((packed, may_alias)) { vector all; } loose;

// Sorts each run of 2^levels keys of the block `r`.
#define SORT_RUNS(levels) $sort
// Sorts a block `r` whose keys first rise and then fall, or are a rotation of that.
#define SETTLE $settle

// Every exchange puts the lesser key first, so blocks past the end act as the greatest keys, and are left out.
static inline void sort_blocks(vector *tile, int blocks, int levels, bool joined) {
  vector r[$VECTORS];
  for (int b = 0; b < blocks; b++) {
    EACH r[v] = tile[b * $VECTORS + v];
    SORT_RUNS(levels)
    EACH tile[b * $VECTORS + v] = r[v];
  }
  for (int size = 1; joined && size < blocks; size *= 2) {
    for (int b = size; b < blocks; b = (b + 1) | size) {
      vector *low = tile + (b ^ (2 * size - 1)) * $VECTORS, *high = tile + b * $VECTORS + $VECTORS - 1;
      EACH {
        vector x = low[v], y = REVERSED(high[-v]);
        low[v] = LEAST(x, y), high[-v] = REVERSED(MOST(x, y));
      }
    }
    for (int gap = size / 2; gap > 0; gap /= 2) {
      for (int b = gap; b < blocks; b = (b + 1) | gap) {
        vector *low = tile + (b - gap) * $VECTORS, *high = tile + b * $VECTORS;
        EACH {
          vector x = low[v], y = high[v];
          low[v] = LEAST(x, y), high[v] = MOST(x, y);
        }
      }
    }
    for (int b = 0; b < blocks; b++) {
      EACH r[v] = tile[b * $VECTORS + v];
      SETTLE
      EACH tile[b * $VECTORS + v] = r[v];
    }
  }
}

// Takes one tile of a long row, or `each` short rows, `pitch` keys apart in the tile. With `to` it leaves keys there.
kernel $fixed void sort_tiles(ENDS, global void *to, long rows, int each, int pitch, int levels) {
  union { vector vectors[$TILE / $N]; key keys[$TILE]; } tile;
  long first = get_global_id(0) * $TILE, row = get_global_id(1) * each;
  int count = min(length - first, (long)$TILE), held = min(rows - row, (long)each);
  int blocks = ((held - 1) * pitch + count + BLOCK - 1) / BLOCK, parts = pitch > BLOCK ? held : 1;
  for (int v = 0; v < blocks * $VECTORS; v++) tile.vectors[v] = (key)-1;
  for (int i = 0; i < held; i++)
    EACH_KEY(count) tile.keys[i * pitch + k] = LOAD(row + i, first + k);
  for (int i = 0; i < parts; i++) sort_blocks(tile.vectors + i * (pitch / $N), blocks / parts, levels, pitch > BLOCK);
  if (to) {
    EACH_KEY(count) KEYS(to)[row * length + first + k] = tile.keys[k];
    return;
  }
  for (int i = 0; i < held; i++)
    EACH_KEY(count) STORE(row + i, (row + i) * length + k, tile.keys[i * pitch + k]);
}

// The next block of a run, with the greatest key in the places past its end.
static inline void peek(vector *r, global const key *run, long at, long size) {
  if (at + BLOCK <= size) {
    EACH r[v] = ((global const loose *)(run + at))[v].all;
    return;
  }
  union { vector vectors[$VECTORS]; key keys[BLOCK]; } padded;
  EACH padded.vectors[v] = (key)-1;
  for (long k = 0; at + k < size; k++) padded.keys[k] = run[at + k];
  EACH r[v] = padded.vectors[v];
}

// Makes one tile of the merger of two sorted runs of `run` keys. Without `to` it stores the results.
kernel $fixed void sort_merge(ENDS, global void *to, global const void *from, long run) {
  union { vector vectors[$VECTORS]; key keys[BLOCK]; } made;
  long first = get_global_id(0) * $TILE, row = get_global_id(1), start = first / (2 * run) * (2 * run);
  long a_size = min(run, length - start), b_size = min(run, length - start - a_size), skip = first - start;
  global const key *a = KEYS(from) + row * length + start, *b = a + a_size;
  long taken = max(skip - b_size, 0l), most = min(skip, a_size);
  while (taken < most) {
    long middle = (taken + most) / 2;
    if (a[middle] <= b[skip - 1 - middle]) taken = middle + 1; else most = middle;
  }
  for (long done = 0, count = min(length - first, (long)$TILE); done < count; done += BLOCK) {
    // The least keys of two blocks are the lesser ones of one and the other reversed.
    vector r[$VECTORS], other[$VECTORS], from_a = 0;
    peek(r, a, taken, a_size);
    peek(other, b, skip + done - taken, b_size);
    EACH {
      vector y = REVERSED(other[$VECTORS - 1 - v]);
      from_a -= as_$key$N(r[v] <= y);
      r[v] = LEAST(r[v], y);
    }
    $add_lanes
    taken += from_a.s0;
    SETTLE
    long at = row * length + first + done;
    if (to && done + BLOCK <= count) {
      EACH ((global loose *)(KEYS(to) + at))[v].all = r[v];
      continue;
    }
    EACH made.vectors[v] = r[v];
    int size = min(count - done, (long)BLOCK);
    if (to) EACH_KEY(size) KEYS(to)[at + k] = made.keys[k];
    else EACH_KEY(size) STORE(row, at + k, made.keys[k]);
  }
}
]]

--- The components of a vector in which lane `i` has lane `i ~ mask`.
---@param lanes integer
---@param mask integer
---@return string
local function swizzle(lanes, mask)
  local text = "s"
  for lane = 0, lanes - 1 do text = ("%s%x"):format(text, lane ~ mask) end
  return text
end

--- Source that orders each key `i` of the block with key `i ~ mask`.
---@param lanes integer
---@param mask integer
---@return string
local function exchange(lanes, mask)
  local within, across = swizzle(lanes, mask % lanes), mask // lanes
  if across > 0 then
    return programs.fill("EACH if (v < (v ^ $far)) { vector x = r[v], y = r[v ^ $far].$near; "
      .. "r[v] = LEAST(x, y), r[v ^ $far] = MOST(x, y).$near; } ", { far = across, near = within })
  end
  local picks = {}
  for lane = 0, lanes - 1 do picks[lane + 1] = (lane > lane ~ mask and "b.s%x" or "a.s%x"):format(lane) end
  return ("EACH { vector x = r[v], y = x.%s, a = LEAST(x, y), b = MOST(x, y); r[v] = (vector)(%s); } ")
    :format(within, table.concat(picks, ", "))
end

---@param device offload.Device
---@param keys offload.Keys
---@return table kernels
function merging.build(device, keys)
  local lanes = keys.size == 8 and 8 or 16
  local values = {
    key = keys.name, N = lanes, VECTORS = VECTORS, TILE = TILE_BYTES // keys.size, reversed = swizzle(lanes, lanes - 1),
    sort = "", settle = "", add_lanes = "", fixed = "__attribute__((reqd_work_group_size(1, 1, 1)))",
  }
  for level = 1, programs.bits_for(VECTORS * lanes) do
    values.sort = ("%sif (levels >= %d) { %s%s} "):format(values.sort, level, exchange(lanes, (1 << level) - 1),
      values.settle)
    values.settle = exchange(lanes, 1 << level - 1) .. values.settle
    if 1 << level <= lanes then
      values.add_lanes = ("%sfrom_a += from_a.%s; "):format(values.add_lanes, swizzle(lanes, 1 << level - 1))
    end
  end
  local program <close> = programs.build(device, keys.source .. programs.fill(KERNELS, values))
  return { tiles = program.sort_tiles, merge = program.sort_merge, tile = values.TILE, block = VECTORS * lanes,
    run = merging.run }
end

---@param kernels table from merging.build
---@param job offload.SortJob
---@return any node in a capture
function merging.run(kernels, job)
  local rows, length, tile, block, null = job.rows, job.length, kernels.tile, kernels.block, core.api.null
  local function launch(kernel, x, y, ...)
    return kernel({ x, y, group = { 1, 1 } }, job.out, job.input, job.order, job.descending, length, ...)
  end
  local levels = programs.bits_for(length)
  if length <= tile then
    local pitch = length <= block and 1 << levels or (length + block - 1) // block * block
    local each = math.max(1, tile // 4 // pitch)
    return launch(kernels.tiles, 1, (rows + each - 1) // each, null, rows, each, pitch, levels)
  end
  -- The passes go to and fro, and the last must end in `out`.
  local tiles = (length + tile - 1) // tile
  local passes, node = programs.bits_for(tiles), nil
  local spare <close> = core.workspace(job.device, rows * length, job.key_type)
  local from, to = job.out, spare
  if passes % 2 == 1 then from, to = to, from end
  launch(kernels.tiles, tiles, rows, from, rows, 1, tile, levels)
  for pass = 1, passes do
    node = launch(kernels.merge, tiles, rows, pass < passes and to or null, from, tile << pass - 1)
    from, to = to, from
  end
  return node
end

return merging
