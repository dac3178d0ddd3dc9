--- Running sums.
local core = require "offload.core"
local access = require "offload.compute.expressions.access"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local programs = require "offload.compute.programs"
local reductions = require "offload.compute.reductions.reductions"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

local scan = {}

-- `tile_sums` adds up each tile of the input; those sums are scanned in turn; and `scan_tiles`
-- starts each tile from the sum before it. No group waits for another, so it runs on any device,
-- and gives the same bits each time.
local TILE = 4096

-- On a CPU, a work-item takes a whole tile.
local SERIAL_TILES = [[
kernel void tile_sums($parameters, global $A *sums, long size) {
  long first = get_global_id(0) * $TILE, end = min(first + $TILE, size);
  $A sum = 0;
  for (long i = first; i < end; i++) {
    $T x;
    FETCH(x, i)
    sum += ($A)x;
  }
  sums[get_global_id(0)] = sum;
}

kernel void scan_tiles($parameters, global $stored *out, global const $A *sums, long size) {
  long first = get_global_id(0) * $TILE, end = min(first + $TILE, size);
  $A run = first ? sums[get_global_id(0) - 1] : 0;
  for (long i = first; i < end; i++) {
    $T x;
    FETCH(x, i)
    run += ($A)x;
    $store_run
  }
}
]]

-- On a GPU, a group takes a tile, in quads of four elements. The quads' sums are scanned in local
-- memory by rows of 16, with a gap after each row to spread them over the banks.
local SHARED_TILES = [[
#define UNROLL _Pragma("unroll")
#define QUADS ($TILE / 4)
#define ROWS (QUADS / 16)
#define EACH_QUAD UNROLL for (int q = 0, j = lane; q < QUADS / $L; q++, j += $L)
#define TOTAL(x) ((($A)x.s0 + ($A)x.s1) + (($A)x.s2 + ($A)x.s3))
#define FETCH_OR_ZERO(to, i) { $T one = 0; if ((i) < size) FETCH(one, i) to = one; }
#define LOAD_TILE \
  int lane = get_local_id(0); \
  long first = get_group_id(0) * QUADS; \
  bool whole = 4 * (first + QUADS) <= size; \
  $T4 four[QUADS / $L]; \
  $load_wide EACH_QUAD { \
    FETCH_OR_ZERO(four[q].s0, 4 * (first + j)) FETCH_OR_ZERO(four[q].s1, 4 * (first + j) + 1) \
    FETCH_OR_ZERO(four[q].s2, 4 * (first + j) + 2) FETCH_OR_ZERO(four[q].s3, 4 * (first + j) + 3) \
  }

kernel void tile_sums($parameters, global $A *sums, long size) {
  local $A room[$L];
  LOAD_TILE
  $A sum = 0;
  EACH_QUAD sum += TOTAL(four[q]);
  room[lane] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane < 16) {
    UNROLL for (int k = 16; k < $L; k += 16) sum += room[lane + k];
    room[lane] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane == 0) {
    UNROLL for (int k = 1; k < 16 && k < $L; k++) sum += room[k];
    sums[get_group_id(0)] = sum;
  }
}

// Replaces each value by the sum of `run` and the values before it, and gives the sum of all.
static inline $A scan_row(local $A *values, int count, $A run) {
  UNROLL for (int k = 0; k < count; k++) {
    $A value = values[k];
    values[k] = run;
    run += value;
  }
  return run;
}

kernel void scan_tiles($parameters, global $stored *out, global const $A *sums, long size) {
  local $A quads[ROWS * 17], rows[ROWS];
  $A before = get_group_id(0) ? sums[get_group_id(0) - 1] : 0;
  LOAD_TILE
  EACH_QUAD quads[j + j / 16] = TOTAL(four[q]);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int row = lane; row < ROWS; row += $L) rows[row] = scan_row(quads + 17 * row, 16, 0);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane == 0) scan_row(rows, ROWS, before);
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_QUAD {
    $A run = rows[j / 16] + quads[j + j / 16];
    $R4 y;
    run += ($A)four[q].s0, y.s0 = RESULT(run);
    run += ($A)four[q].s1, y.s1 = RESULT(run);
    run += ($A)four[q].s2, y.s2 = RESULT(run);
    run += ($A)four[q].s3, y.s3 = RESULT(run);
    if (whole && (size_t)out % $bytes == 0) {
      $store_four
    } else {
      $R each[] = { y.s0, y.s1, y.s2, y.s3 };
      UNROLL for (int k = 0; k < 4; k++) if (4 * (first + j) + k < size) $store_each
    }
  }
}
]]

local LOAD_WIDE = "if (whole && ALIGNED) { EACH_QUAD FETCH4(four[q], first + j) } else"

local ALONG = [[
kernel void scan_axis($parameters, global $stored *out, long length, long inner) {
  long i = get_global_id(1) * length * inner + get_global_id(0);
  $A run = 0;
  for (long k = 0; k < length; k++, i += inner) {
    $T x;
    FETCH(x, i)
    run += ($A)x;
    $store_run
  }
}
]]

---@param device offload.Device
---@param form offload.Form
---@param key string
---@param out offload.Type
---@param template string
---@param group integer
---@return offload.Program
local function build(device, form, key, out, template, group)
  local source = access.source(form, key, template == SHARED_TILES)
  local total, exact = types.accumulator(form.type, device), types.widest(form.type, device)
  local result = ("#define RESULT(x) %s\n"):format(types.convert(types.convert("(x)", total, exact), exact, out))
  return programs.build(device, source.definitions .. result .. programs.fill(template, {
    parameters = source.parameters, L = group, TILE = TILE, load_wide = source.wide and LOAD_WIDE or "",
    T = form.type.value, T4 = form.type.value .. "4", R = out.value, R4 = out.value .. "4",
    A = total.value, stored = out.stored, bytes = 4 * out.size,
    store_run = types.store(out, "out", "i", "RESULT(run)"),
    store_four = types.store(out, "out", "first + j", "y", 4),
    store_each = types.store(out, "out", "4 * (first + j) + k", "each[k]"),
  }))
end

---@param device offload.Device
---@param form offload.Form
---@param key string
---@param out offload.Type
---@return { sums: offload.Kernel, scan: offload.Kernel, group: integer }
local function build_tiles(device, form, key, out)
  ---@param template string
  ---@param group integer
  ---@return table
  local function make(template, group)
    local program <close> = build(device, form, key, out, template, group)
    return { sums = program.tile_sums, scan = program.scan_tiles }
  end
  local kernels = programs.tuning[device].gpu
    and programs.fit_group(device, function(group) return group >= 16 and make(SHARED_TILES, group) or {} end)
  if kernels and kernels.scan then return kernels end
  kernels = make(SERIAL_TILES, 1)
  kernels.group = 1
  return kernels
end

---@param arguments any[]
---@param ... any
---@return any ...
local function followed_by(arguments, ...)
  local all = table.move(arguments, 1, #arguments, 1, {})
  return table.unpack(table.move({ ... }, 1, select("#", ...), #all + 1, all))
end

--- `out` may be the input itself.
---@param term offload.Term
---@param out any
---@param of offload.Type that of `out`
---@return any node in a capture
local function scan_whole(term, out, of)
  local device, form, size = term._device, term._form, term._shape.size
  local key, arguments = access.bind(term._operands --[[@as any[] ]], term._shape)
  local kernels = programs.cached(form, device, ("scan %s %s"):format(key, of.name), build_tiles, form, key, of)
  local tiles = (size + TILE - 1) // TILE
  local range = { tiles * kernels.group, group = kernels.group }
  if tiles <= 1 then return kernels.scan(range, followed_by(arguments, out, core.api.null, size)) end
  local total = types.accumulator(form.type, device)
  local sums <close> = core.result(device, tiles, total.name)
  kernels.sums(range, followed_by(arguments, sums, size))
  scan_whole(expression.take(sums, "cumsum"), sums, total)
  return kernels.scan(range, followed_by(arguments, out, sums, size))
end

---@param value any
---@param options any
---@return any
function scan.cumsum(value, options)
  options = check_options(options, "axis out")
  local term = expression.take(value, "cumsum")
  local device, form, shape, operands = term._device, term._form, term._shape, term._operands --[[@as any[] ]]
  local result, outer, length, inner = types.sum_of(form.type), 1, shape.size, 1
  if options.axis ~= nil then outer, length, inner = shapes.split(shape, options.axis) end
  local sizes = options.axis and shape.sizes or { shape.size }
  return reductions.deliver("cumsum", device, options.out, sizes, result, function(into, of)
    if outer * inner == 1 then return scan_whole(term, into, of) end
    local key, arguments = access.bind(operands, shape)
    local program = programs.cached(form, device, ("scan along %s %s"):format(key, of.name), build, form, key, of,
      ALONG, 1)
    return program.scan_axis({ inner, outer }, followed_by(arguments, into, length, inner))
  end, operands)
end

return scan
