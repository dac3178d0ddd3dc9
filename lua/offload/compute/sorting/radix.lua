--- Sorting rows on a GPU. A group has a tile of 16 keys for each work-item. A bitonic network sorts rows
--- that fit in one. Longer rows get a radix sort, with a digit that has a value for each work-item.
local core = require "offload.core"
local programs = require "offload.compute.programs"
local scan = require "offload.compute.reductions.scan"

local radix = {}

local KERNELS = [=[
#define TILE (16 * $L)
#define EACH _Pragma("unroll") for (int v = 0; v < 16; v++)
// A gap after every 16 keys spreads the work-items over the banks.
#define PADDED(e) ((e) + ((e) >> 4))
// A work-item holds the 16 keys whose places differ only in the four bits from `low` on.
#define HELD(low) tile[PADDED((lane >> (low) << ((low) + 4)) | (lane & ((1 << (low)) - 1))) + PADDED(v << (low))]

// Rows are 2^levels keys apart in the tile.
kernel void sort_tiles(ENDS, long rows, int levels) {
  local key tile[PADDED(TILE)];
  int lane = get_local_id(0), mask = (1 << levels) - 1, held = 0;
  long first = get_group_id(0) * (TILE >> levels);
  int last_row = min(rows - first, (long)TILE) - 1, last = length - 1;
  key keys[16];
  EACH keys[v] = LOAD(first + min((v * $L + lane) >> levels, last_row), min((v * $L + lane) & mask, last));
  EACH tile[PADDED(v * $L + lane)] = ((v * $L + lane) & mask) <= last ? keys[v] : (key)-1;
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH keys[v] = HELD(0);
  for (int level = 1; level <= levels; level++) {
    // A run that must fall has its keys inverted, so every exchange puts the lesser key first.
    int turned = (3 << (level - 1)) & mask & ~1;
    EACH keys[v] ^= (key)-(popcount(16 * lane & turned) & 1);
    if (turned & 15) EACH keys[v] ^= (key)-(popcount(v & turned) & 1);
    for (int top = level, bottom; top > 0; top = bottom) {
      bottom = (top - 1) & ~3;
      int low = min(bottom, $BITS);
      if (low != held) {
        EACH HELD(held) = keys[v];
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH keys[v] = HELD(low);
        held = low;
      }
#pragma unroll
      for (int bit = 3; bit >= 0; bit--) {
        if (low + bit < bottom || low + bit >= top) continue;
        EACH if (!(v >> bit & 1)) {
          key x = keys[v], y = keys[v | 1 << bit];
          keys[v] = x < y ? x : y, keys[v | 1 << bit] = x < y ? y : x;
        }
      }
    }
  }
  EACH HELD(0) = keys[v];
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH {
    int e = v * $L + lane;
    long row = first + (e >> levels);
    if (e >> levels <= last_row && (e & mask) <= last) STORE(row, row * length + (e & mask), tile[PADDED(e)]);
  }
}

#define DIGIT(x) ((uint)((x) >> shift) & ($L - 1))
// Each 32 work-items take 512 keys that follow each other. With no `from`, they come from the elements.
#define READ_TILE \
  int lane = get_local_id(0), own = lane / 32 * 512 + lane % 32; \
  long row = get_group_id(1), first = get_group_id(0) * TILE; \
  long counter = (row * $L + lane) * get_num_groups(0) + get_group_id(0); \
  int last = min(length - first, (long)TILE) - 1; \
  key keys[16]; \
  if (from) { EACH keys[v] = (KEYS(from) + row * length + first)[min(own + 32 * v, last)]; } \
  else { EACH keys[v] = LOAD(row, first + min(own + 32 * v, last)); }

// The counts are in the order of rows, digits and tiles, so their running sums are places in the result.
kernel void sort_count(ENDS, global const void *from, int shift, global long *counts) {
  local uint found[$L];
  READ_TILE
  found[lane] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH if (own + 32 * v <= last) atomic_inc(found + DIGIT(keys[v]));
  barrier(CLK_LOCAL_MEM_FENCE);
  counts[counter] = found[lane];
}

// The keys are put in order in local memory, so that those with one digit are stored side by side.
kernel void sort_move(ENDS, global const void *from, int shift, global const long *ends, global void *to) {
  local union { key keys[TILE]; struct { uint peers[$L / 32][$L], counts[$L / 32][$L]; } of; } tile;
  local long offsets[$L];
  READ_TILE
  long start = counter ? ends[counter - 1] : 0;
  EACH if (own + 32 * v > last) keys[v] = (key)-1;
  for (int w = 0; w < $L / 32; w++) tile.of.peers[w][lane] = tile.of.counts[w][lane] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  // Each 32 work-items mark their digits, and so see which of them have the same one.
  local uint *peers = tile.of.peers[lane / 32], *counts = tile.of.counts[lane / 32];
  uint ranks[16], bit = 1u << lane % 32;
  EACH {
    uint digit = DIGIT(keys[v]);
    atomic_or(peers + digit, bit);
    $together;
    uint same = peers[digit];
    ranks[v] = counts[digit] + popcount(same & (bit - 1));
    $together;
    if (same >> lane % 32 == 1) peers[digit] = 0, counts[digit] = ranks[v] + 1;
    $together;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  uint total = 0;
  for (int w = 0; w < $L / 32; w++) total += tile.of.counts[w][lane];
  uint before = work_group_scan_exclusive_add(total);
  offsets[lane] = start - before;
  for (int w = 0; w < $L / 32; w++) {
    uint count = tile.of.counts[w][lane];
    tile.of.counts[w][lane] = before;
    before += count;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH ranks[v] += counts[DIGIT(keys[v])];
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH tile.keys[ranks[v]] = keys[v];
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH {
    int e = v * $L + lane;
    key x = tile.keys[e];
    long at = offsets[DIGIT(x)] + e;
    if (e > last || (ulong)(at - row * length) >= length) continue; // after a cancel the counts may be anything
    if (to) KEYS(to)[at] = x; else STORE(row, at, x);
  }
}
]=]

--- Builds the kernels, or gives nil if the device's groups are too small for them.
---@param device offload.Device
---@param keys offload.Keys
---@return table? kernels
function radix.build(device, keys)
  local group = programs.tuning[device].group
  while group * (17 * math.max(keys.size, 4) + 8) + 4096 > device:info().local_memory and group > 1 do
    group = group // 2
  end
  local kernels = programs.fit_group(device, function(size)
    if size < 32 then return {} end
    local program <close> = programs.build(device, keys.source .. programs.fill(KERNELS, {
      L = size, BITS = programs.bits_for(size),
      together = (programs.tuning[device].backend == "cuda" and "sub_group_barrier" or "barrier")
        .. "(CLK_LOCAL_MEM_FENCE)",
    }))
    return { tiles = program.sort_tiles, count = program.sort_count, move = program.sort_move }
  end, group)
  kernels.keys, kernels.run = keys, radix.run
  return kernels.tiles and kernels
end

---@param kernels table from radix.build
---@param job offload.SortJob
---@return any node in a capture
function radix.run(kernels, job)
  local rows, length, group, null, input = job.rows, job.length, kernels.group, core.api.null, job.input
  local tile, digit = 16 * group, programs.bits_for(group)
  local function launch(kernel, x, y, ...)
    return kernel({ x * group, y, group = { group, 1 } }, job.out, input, job.order, job.descending, length, ...)
  end
  if length <= tile then
    local levels = programs.bits_for(length)
    return launch(kernels.tiles, (rows - 1) // (tile >> levels) + 1, 1, rows, levels)
  end
  -- The passes go to and fro, and the last must end in `out`.
  local tiles, passes, node = (length + tile - 1) // tile, (kernels.keys.bits + digit - 1) // digit, nil
  local spare <close> = core.workspace(job.device, rows * length, job.key_type)
  local counts <close> = core.workspace(job.device, rows * tiles * group, "i64")
  local copy <close> = passes % 2 == 1 and job.may_overlap and input:clone() or nil
  input = copy or input
  local from = null
  for pass = 1, passes do
    local shift, to = kernels.keys.lowest + digit * (pass - 1), (passes - pass) % 2 == 1 and spare or job.out
    launch(kernels.count, tiles, rows, from, shift, counts)
    scan.sum_in_place(counts)
    node = launch(kernels.move, tiles, rows, from, shift, counts, pass < passes and to or null)
    from = to
  end
  return node
end

return radix
