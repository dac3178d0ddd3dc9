--- Running totals on a GPU, where a group takes a tile of 16 elements for each work-item.
---
--- A tile is a box whose sides are powers of two: 2^x_bits along `j`, 2^k_bits along `k`, and the rest along `o`.
--- It passes through local memory, so that neighbouring work-items load and store neighbouring elements,
--- though each totals 16 that follow each other along `k`.
local programs = require "offload.compute.programs"

local min, bits_for = math.min, programs.bits_for

local tiles = {}

local KERNEL = [[
#define EACH _Pragma("unroll") for (int v = 0; v < 16; v++)
typedef union { $T given; $R made; } slot;

// Totals each work-item's value with those before it along `k`. Gives this work-item's place among the results.
static inline local @total *scan_lanes(local @total *room, @total value, int y, int ys, int x_bits) {
  local @total *now = room + get_local_id(0), *next = now + $L;
  barrier(CLK_LOCAL_MEM_FENCE);
  *now = value;
  for (int gap = 1; gap < ys; gap *= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (y >= gap) value = @combine(now[-(gap << x_bits)], value);
    local @total *used = now;
    *next = value;
    now = next, next = used;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return now;
}

kernel void $name($parameters, int x_bits, int k_bits, uint columns, uint pieces, uint links) {
  local slot tile[17 * $L];
  local @total room[2 * $L];
  $constants
  int lane = get_local_id(0), x = lane & ((1 << x_bits) - 1), t = lane >> x_bits;
  int k_mask = (1 << k_bits) - 1, ys = (k_mask >> 4) + 1, y = t & (ys - 1), depth = 16 * $L >> (x_bits + k_bits);
  uint id = get_group_id(0);
$ticket
  uint column = id % columns, piece = id / columns % pieces, block = id / columns / pieces;
  long j = ((long)column << x_bits) + x, k0 = (long)piece << k_bits, o0 = (long)block * depth;
  int last_k = @least(@length - k0, k_mask + 1) - 1, last_o = @least(@outer - o0, depth) - 1;
  bool live = j < @inner;
  j = @least(j, @inner - 1);

  // Places past an edge repeat the elements on it. No result depends on them, and no load is in a branch.
  $T given[16];
  EACH {
    int at = t + (v * $L >> x_bits);
    @AT(given[v], j, o0 + min(at >> k_bits, last_o), k0 + min(at & k_mask, last_k))
  }
  // There is a gap after every 16 along `k`, which spreads the work-items over the banks.
#define PLACE(at) tile[((at) + ((at) >> 4) << x_bits) + x]
  EACH PLACE(t + (v * $L >> x_bits)).given = given[v];
  barrier(CLK_LOCAL_MEM_FENCE);

  local slot *own = &PLACE(16 * t);
  @total run = @start();
  if (k_bits > 4 || pieces > 1) {
    EACH run = @add(run, own[v << x_bits].given, 0, 0);
    local @total *scanned = scan_lanes(room, run, y, ys, x_bits);
    run = y ? scanned[-(1 << x_bits)] : @start();
$carry
  }
  EACH {
    if (v > 0 && (v & k_mask) == 0) run = @start();
    run = @add(run, own[v << x_bits].given, 0, 0);
    own[v << x_bits].made = RESULT(run);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  long rows = @length + @initial;
  global $stored *corner = @out + (o0 * rows + k0 + @initial) * $inner + j;
  EACH {
    int at = t + (v * $L >> x_bits), o = at >> k_bits, k = at & k_mask;
    if (live && o <= last_o && k <= last_k) $store
  }
}
]]

local CARRY_FROM_ARRAY = "    if (piece) run = @combine(@before[(o0 * pieces + piece - 1) * @inner + j], run);"

-- Tiles are handed out in order, so a group waits only for groups that have started.
local TICKET = [[
  local uint ticket;
  if (pieces > 1) {
    if (lane == 0) ticket = atomic_inc((global uint *)@before);
    barrier(CLK_LOCAL_MEM_FENCE);
    id = ticket;
  }
]]

-- Each tile publishes its total. The last of every `ys` tiles publishes the total of those, one level up, and so on.
-- What comes before a tile is then a few totals from each level, and is combined in the same order on every run.
-- A total is published as two words, each with a mark, so that it needs no fence.
local CARRY_FROM_TILES = [[
    @total mine = scanned[(ys - 1 - y) << x_bits];
    volatile global ulong *level = (global ulong *)@before + 2 * (1 + (((long)block * columns + column) * links << x_bits) + x);
    bool publishes = y == 0;
    for (uint at = piece, count = pieces, y_bits = k_bits - 4; pieces > 1; at >>= y_bits, count >>= y_bits) {
      int digit = at & (ys - 1);
      if (publishes) {
        level[(long)at << x_bits + 1] = as_ulong(mine) | 0xffffffff;
        level[((long)at << x_bits + 1) + 1] = as_ulong(mine) << 32 | 1;
      }
      if (at == 0) break;
      @total other = @start();
      if (y < digit) {
        volatile global ulong *link = level + ((long)(at - digit + y) << x_bits + 1);
        ulong high, low;
        do high = link[0], low = link[1]; while (!(high & low & 1));
        other = as_$total(high >> 32 << 32 | low >> 32);
      }
      other = scan_lanes(room, other, y, ys, x_bits)[(ys - 1 - y) << x_bits];
      run = @combine(other, run), mine = @combine(other, mine);
      publishes &= digit == ys - 1;
      level += (long)count << x_bits + 1;
    }
]]

--- Whether a group may wait for an earlier one, so that the input is read only once.
---@param device offload.Device
---@return boolean
function tiles.are_linked(device) return device.backend == "cuda" or device.backend == "host" end

--- The bytes of local memory for each work-item.
tiles.ROOM = 19 * 8 + 1

---@param device offload.Device
---@param values table `name`, `parameters`, `L`, the types `T`, `R`, `stored` and `total`, and `rows`
---@param store fun(pointer: string, index: string, value: string): string
---@return string
function tiles.source(device, values, store)
  local linked = tiles.are_linked(device)
  values.constants, values.inner = values.rows and "x_bits = 0, columns = 1;" or "", values.rows and "1" or "@inner"
  values.ticket, values.carry = linked and TICKET or "", linked and programs.fill(CARRY_FROM_TILES, values) or CARRY_FROM_ARRAY
  values.store = store("corner", "(o * rows + k) * " .. values.inner, "PLACE(at).made")
  return '#pragma clang diagnostic ignored "-Wshift-op-parentheses"\n' .. programs.fill(KERNEL, values)
end

---@param group integer
---@param seen offload.ReductionLayout
---@return offload.Plan plan
---@return integer words of 64 bits, all zero, that linked tiles need
function tiles.plan(group, seen)
  local all, wanted = bits_for(group) + 4, bits_for(seen.inner)
  local k_bits = min(bits_for(seen.length), all - min(wanted, tonumber(os.getenv "XB" or 5), all - 5))
  local x_bits = min(wanted, all - k_bits, all - 4)
  local columns, pieces = (seen.inner - 1 >> x_bits) + 1, (seen.length - 1 >> k_bits) + 1
  local blocks, links, count = (seen.outer - 1 >> all - x_bits - k_bits) + 1, 0, pieces > 1 and pieces or 0
  while count > 0 do links, count = links + count, count >> k_bits - 4 end
  local range = { blocks * pieces * columns * group, group = group }
  return { walk = "tiles", range = range, pieces = pieces, share = 1 << k_bits, x_bits, k_bits, columns, pieces, links },
    2 + 2 * (blocks * columns * links << x_bits)
end

return tiles
