--- Running sums, and selecting by a mask.
local core = require "offload.core"
local access = require "offload.compute.access"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expression"
local programs = require "offload.compute.programs"
local reductions = require "offload.compute.reductions"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

local scan = {}

-- A group takes a tile of L * V elements. `tile_sums` adds up each tile; those sums are scanned in
-- turn; and `scan_tiles` starts each tile from the sum before it. No group waits for another, so
-- it runs on any device, and gives the same bits each time.
local TILES = [[
kernel void tile_sums($parameters, global $A *sums, long size) {
  local $A room[$L];
  long lane = get_local_id(0), base = get_group_id(0) * $L * $V + lane;
  $A sum = 0;
  $unroll
  for (int v = 0; v < $V; v++) {
    $T x = 0;
    if (base + v * $L < size) FETCH(x, base + v * $L)
    sum += ($A)x;
  }
  room[lane] = sum;
  for (int half_ = $L / 2; half_ > 0; half_ /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < half_) room[lane] += room[lane + half_];
  }
  if (lane == 0) sums[get_group_id(0)] = room[0];
}

kernel void scan_tiles($parameters, global $stored *out, global const $A *sums, long size) {
  // Each work-item's run is one longer than V, which spreads the runs over the banks.
  local $R tile[$L * ($V + 1)];
  local $A room[2][$L];
  int lane = get_local_id(0), side = 0;
  long base = get_group_id(0) * $L * $V;
  $A run = get_group_id(0) ? sums[get_group_id(0) - 1] : 0, sum = 0;
  $unroll
  for (int v = 0; v < $V; v++) {
    int j = v * $L + lane;
    $T x = 0;
    if (base + j < size) FETCH(x, base + j)
    tile[j + j / $V] = x;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  local $R *own = tile + lane * ($V + 1);
  if ($L > 1) {
    $unroll
    for (int v = 0; v < $V; v++) sum += ($A)own[v];
    for (int step = 1; step <= $L; step *= 2) {
      side ^= 1;
      room[side][lane] = sum;
      barrier(CLK_LOCAL_MEM_FENCE);
      if (lane >= step) sum += room[side][lane - step];
    }
    if (lane) run += room[side][lane - 1];
  }
  $unroll
  for (int v = 0; v < $V; v++) {
    run += ($A)own[v];
    own[v] = run;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  $unroll
  for (int v = 0; v < $V; v++) {
    int j = v * $L + lane;
    if (base + j < size) $store_tile
  }
}
]]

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
---@param template string
---@return { program: offload.Program, group: integer, tile: integer }
local function build(device, form, key, template)
  local source, tuning, result = access.source(form, key, false), programs.tuning[device], types.sum_of(form.type)
  local group, run = 1, 2048
  if tuning.gpu then group, run = tuning.group, result.size == 8 and 8 or 16 end
  local program = programs.build(device, source.definitions .. programs.fill(template, {
    parameters = source.parameters, L = group, V = run, unroll = tuning.gpu and '_Pragma("unroll")' or "",
    T = form.type.value, R = result.value, A = types.accumulator(form.type, device).value, stored = result.stored,
    store_tile = types.store(result, "out", "base + j", "tile[j + j / " .. run .. "]"),
    store_run = types.store(result, "out", "i", "(" .. result.value .. ")run"),
  }))
  return { program = program, group = group, tile = group * run }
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
---@return any node in a capture
local function scan_whole(term, out)
  local device, form, size = term._device, term._form, term._shape.size
  local key, arguments = access.bind(term._operands --[[@as any[] ]], term._shape)
  local built = programs.cached(form, device, "scan " .. key, build, form, key, TILES)
  local tiles = (size + built.tile - 1) // built.tile
  local range = { tiles * built.group, group = built.group }
  if tiles <= 1 then return built.program.scan_tiles(range, followed_by(arguments, out, core.api.null, size)) end
  local sums <close> = device:empty(tiles, types.accumulator(form.type, device).name)
  built.program.tile_sums(range, followed_by(arguments, sums, size))
  scan_whole(expression.take(sums, "cumsum"), sums)
  return built.program.scan_tiles(range, followed_by(arguments, out, sums, size))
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
    if of ~= result then
      core.fail(("cumsum of %s stores into %s, got %s"):format(form.type.name, result.name, of.name))
    end
    if outer * inner == 1 then return scan_whole(term, into) end
    local key, arguments = access.bind(operands, shape)
    local built = programs.cached(form, device, "scan along " .. key, build, form, key, ALONG)
    return built.program.scan_axis({ inner, outer }, followed_by(arguments, into, length, inner))
  end, operands)
end

-- An element is kept where the count of kept ones rises.
local SELECT = [[
kernel void select_kept($parameters, global $stored *out, global const long *counts) {
  long i = get_global_id(0), at = i ? counts[i - 1] : 0;
  if (counts[i] == at) return;
  $T x;
  FETCH(x, i)
  $store
}
]]

---@param device offload.Device
---@param form offload.Form
---@param key string
---@return offload.Kernel
local function build_select(device, form, key)
  local source, of = access.source(form, key, false), form.type
  local program <close> = programs.build(device, source.definitions .. programs.fill(SELECT, {
    parameters = source.parameters, stored = of.stored, T = of.value, store = types.store(of, "out", "at", "x"),
  }))
  return program.select_kept
end

---@param value any
---@param mask any
---@return offload.Array
function scan.select(value, mask)
  if type(mask) == "boolean" then core.fail(expression.BOOLEAN_MASK) end
  if core.capturing() then
    core.fail "select is not allowed while a graph is captured: it reads the size of its result"
  end
  local term, kept = expression.take(value, "select"), expression.take(mask, "select")
  local device, form, shape = term._device, term._form, term._shape
  if kept._form.type.kind ~= "b" or kept._shape ~= shape or kept._device ~= device then
    core.fail(("select takes a mask of bool%s on %s, got %s%s on %s"):format(
      shape.text, device.id, kept._form.type.name, kept._shape.text, kept._device.id))
  end
  if shape.size == 0 then return device:empty(0, form.type.name) end
  local counts <close> = device:empty(shape.size, "i64")
  scan_whole(kept, counts)
  local result = device:empty(counts[shape.size], form.type.name)
  local key, arguments = access.bind(term._operands --[[@as any[] ]], shape)
  local kernel = programs.cached(form, device, "select " .. key, build_select, form, key)
  kernel(shape.size, followed_by(arguments, result, counts))
  return result
end

return scan
