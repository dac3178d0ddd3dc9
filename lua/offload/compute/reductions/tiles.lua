--- Running totals on a GPU, where a group takes a tile of 16 or 32 elements for each work-item.
---
--- A tile is a box whose sides are powers of two: 2^x_bits along `j`, 2^k_bits along `k`, and the rest along `o`.
--- It passes through local memory, so that neighbouring work-items load and store neighbouring elements,
--- though each totals a run along `k`.
local programs = require "offload.compute.programs"

local min, bits_for = math.min, programs.bits_for

local tiles = {}

local COMMON = [[
#define EACH @UNROLL(v, $V)
typedef union { $T given; $R made; } slot;

// Totals each work-item's value with those before it along `k`. Gives this work-item's place among the results.
static inline local @total *scan_lanes(local @total *room, @total value, int y, int y_bits, int x_bits) {
  local @total *now = room + get_local_id(0), *next = now + $L;
  @barrier();
  *now = value;
  @UNROLL(bit, $BITS) if (bit < y_bits) {
    @barrier();
    if (y >= 1 << bit) value = @combine(now[-(1 << bit << x_bits)], value);
    local @total *used = now;
    *next = value;
    now = next, next = used;
  }
  @barrier();
  return now;
}
]]

-- A long tile has only one `o`, and may be one piece of several.
local KERNEL = [[
kernel $fixed void $name$suffix($parameters, int x_bits, int k_bits, uint columns, uint pieces, uint links) {
  local slot tile[($V + 1) * $L];
  local @total room[2 * $L];
  $constants
  if ($long) k_bits = $BITS + $V_BITS - x_bits; else pieces = 1;
  int lane = get_local_id(0), x = lane & ((1 << x_bits) - 1), t = lane >> x_bits, step = $L >> x_bits;
  int k_mask = (1 << k_bits) - 1, y_bits = max(k_bits - $V_BITS, 0), ys = 1 << y_bits, y = t & (ys - 1);
  int depth = $long ? 1 : $V * $L >> (x_bits + k_bits);
  uint id = get_group_id(0);
$ticket
  uint column = id % columns, piece = id / columns % pieces, block = id / columns / pieces;
  @index j = ((@index)column << x_bits) + x, k0 = (@index)piece << k_bits, o0 = (@index)block * depth;
  int last_k = @least(@length - k0, k_mask + 1) - 1, last_o = @least(@outer - o0, depth) - 1;
  bool live = j < @inner;
  j = @least(j, @inner - 1);
#define LOCATE int at = t + v * step, o = $long ? 0 : at >> k_bits, k = $long ? at : at & k_mask;
  // There is a gap after each work-item's run, which spreads the work-items over the banks.
#define PLACE(at) tile[((at) + ((at) >> $V_BITS) << x_bits) + x]

  // Places past an edge repeat the elements on it. No result depends on them, and no load is in a branch.
  _Pragma("nounroll") for (int first = 0; first < $V; first += 16) {
    $T given[16];
    @UNROLL(u, 16) { int v = first + u; LOCATE @AT(given[u], j, o0 + min(o, last_o), k0 + min(k, last_k)) }
    @UNROLL(u, 16) PLACE(t + (first + u) * step).given = given[u];
  }
  @barrier();

  local slot *own = &PLACE($V * t);
  @total run = @start();
  if ($long || y_bits > 0) {
    EACH run = @add(run, own[v << x_bits].given, 0, 0);
    local @total *scanned = scan_lanes(room, run, y, y_bits, x_bits);
    run = y ? scanned[-(1 << x_bits)] : @start();
$carry
  }
  EACH {
    if (!$long && v > 0 && (v & k_mask) == 0) run = @start();
    run = @add(run, own[v << x_bits].given, 0, 0);
    own[v << x_bits].made = RESULT(run);
  }
  @barrier();

  @index rows = @length + @initial, corner = (o0 * rows + k0 + @initial) * $inner + j;
  if (!live) return;
  _Pragma("unroll 8") for (int v = 0; v < $V; v++) {
    LOCATE
    $R made = PLACE(at).made;
    if (o <= last_o && k <= last_k) $store
  }
#undef LOCATE
}
]]

local CARRY_FROM_ARRAY = "    if (piece) run = @combine(@before[(o0 * pieces + piece - 1) * @inner + j], run);"

-- Tiles are handed out in order, so a group waits only for groups that have started.
local TICKET = [[
  local uint ticket[1];
  if (pieces > 1) {
    if (lane == 0) ticket[0] = atomic_inc((global uint *)@before);
    @barrier();
    id = ticket[0];
  }
]]

-- Each tile publishes its total. The last of every `ys` tiles publishes the total of those, one level up, and so on.
-- What comes before a tile is then a few totals from each level, and is combined in the same order on every run.
-- A total is published as two words, each with a mark, so that it needs no fence.
local CARRY_FROM_TILES = [[
    @total mine = scanned[(ys - 1 - y) << x_bits];
    volatile global ulong *level = (global ulong *)@before + 2;
    level += 2 * ((((long)block * columns + column) * links << x_bits) + x);
    bool publishes = y == 0;
    for (uint at = piece, count = pieces; pieces > 1; at >>= y_bits, count >>= y_bits) {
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
      other = scan_lanes(room, other, y, y_bits, x_bits)[(ys - 1 - y) << x_bits];
      run = @combine(other, run), mine = @combine(other, mine);
      publishes &= digit == ys - 1;
      level += (long)count << x_bits + 1;
    }
]]

--- Whether a group may wait for an earlier one, so that the input is read only once.
---@param device offload.Device
---@param total offload.Type
---@return boolean
function tiles.are_linked(device, total)
  return (device.backend == "cuda" or device.backend == "host") and total.size <= 8
end

--- The bytes of local memory for each work-item.
tiles.ROOM = 19 * 8 + 1

---@param device offload.Device
---@param values table `name`, `parameters`, `rows`, `linked`, `L`, a run's length `V`, and the types `T`, `R`,
--- `stored` and `total`
---@param store fun(pointer: string, index: string, value: string): string
---@return string
function tiles.source(device, values, store)
  local linked = values.linked
  values.constants, values.inner = values.rows and "x_bits = 0, columns = 1;" or "", values.rows and "1" or "@inner"
  values.BITS, values.V_BITS, values.fixed = bits_for(values.L), bits_for(values.V),
    programs.fixed_group(device, values.L)
  values.store = store("@out", "corner + (o * rows + k) * " .. values.inner, "made")
  values.suffix, values.long, values.ticket, values.carry = "_tiles", "false", "", ""
  local text = '#pragma clang diagnostic ignored "-Wshift-op-parentheses"\n' .. programs.fill(COMMON .. KERNEL, values)
  values.suffix, values.long, values.ticket = "_long", "true", linked and TICKET or ""
  values.carry = linked and programs.fill(CARRY_FROM_TILES, values) or CARRY_FROM_ARRAY
  return text .. programs.fill(KERNEL, values)
end

---@param group integer at least 2
---@param each integer the length of a run
---@param seen offload.ReductionLayout
---@return offload.WalkPlan plan
---@return integer words of 64 bits, all zero, that linked tiles need
function tiles.plan(group, each, seen)
  local lanes, run, wanted = bits_for(group), bits_for(each), bits_for(seen.inner)
  -- Narrow tiles have fewer before them to wait for, but waste more where rows do not start on a sector of memory.
  local narrowest = seen.inner % 8 == 0 and 4 or 5
  local k_bits = min(bits_for(seen.length), lanes + run - min(wanted, narrowest, lanes - 1))
  local x_bits = min(wanted, lanes + run - k_bits, lanes)
  local depth_bits = lanes + run - x_bits - k_bits
  local columns, pieces = (seen.inner - 1 >> x_bits) + 1, (seen.length - 1 >> k_bits) + 1
  local blocks, links, count = (seen.outer - 1 >> depth_bits) + 1, 0, pieces > 1 and pieces or 0
  while count > 0 do links, count = links + count, count >> k_bits - run end
  return {
    walk = depth_bits == 0 and "long" or "tiles", range = { blocks * pieces * columns * group, group = group },
    pieces = pieces, share = 1 << k_bits, x_bits, k_bits, columns, pieces, links,
  }, 2 + 2 * (blocks * columns * links << x_bits)
end

return tiles
