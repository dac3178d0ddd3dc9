--- The one kernel that computes a whole expression into an array, and the order in which it goes over that.
local core = require "offload.core"
local access = require "offload.compute.expressions.access"
local addressing = require "offload.compute.expressions.addressing"
local forms = require "offload.compute.expressions.forms"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

local bind_dense, unpack = access.bind_dense, table.unpack
local cached, cover, suits_scalars, tuning = programs.cached, programs.cover, programs.suits_scalars, programs.tuning

local elementwise = {}

-- From this size a GPU's work-item takes four elements, with vector loads.
local WIDE_SIZE = 1 << 16

-- The back ends that fuse a graph's nodes, and the length from which a GPU goes along rows at full speed.
local FUSES, LONG_ROW = { host = true, cuda = true }, 96

-- The longest row that does not fill a CPU's vector.
local SHORT_ROW = 7

local DENSE = [[
kernel void $name($parameters, global $stored *out) {
  long i = get_global_id(0);
  $T x;
  FETCH(x, i)
  $store
}
]]

-- Alignment is tested here, since a param may come to hold any view.
local WIDE = [[
kernel void $name4($parameters, global $stored *out, long size) {
  long quad = get_global_id(0);
  if (quad < size / 4 && ALIGNED && (size_t)out % $bytes == 0) {
    $T4 x;
    FETCH4(x, quad)
    $store4
    return;
  }
  for (long i = 4 * quad; i < min(4 * quad + 4, size); i++) {
    $T x;
    FETCH(x, i)
    $store
  }
}
]]

-- A CPU goes along rows, in the lanes of its vectors.
local ROWS = [[
kernel void $name($parameters) {
  $I at0 = get_global_id(0), row = get_global_id(1);
  $from1
  $T x = $value;
  $store
}
]]

-- With a dimension for each of three axes, a graph can tell which element a work-item has.
local LAYERS = [[
kernel void $name($parameters) {
  $I at0 = get_global_id(0), at1 = get_global_id(1), row = get_global_id(2);
  $from2
  $T x = $value;
  $store
}
]]

-- Where rows are too short for vectors, those go across them.
local ACROSS = [[
kernel void $name($parameters) {
  $I i = get_global_id(0);
  $from0
  $T x = $value;
  $store
}
]]

-- Where it transposes, it goes down strips, so that it reads all of a cache line before that is lost.
local STRIPS = [[
kernel void $name($parameters, $I width, $I across) {
  $I strip = get_global_id(2), row = strip / across, first = (strip - row * across) * width;
  $I at0 = first + ($I)get_global_id(0), at1 = get_global_id(1);
  if (at0 >= size0) return;
  $from2
  $T x = $value;
  $store
}
]]

-- In both of those orders a vector must gather its elements. Where little is done with them, the host's scalar code is
-- quicker, and groups of one work-item get that. A row is loaded whole before it is stored, so that its elements share
-- the load and the check of their index.
local SCALAR_ROW = [[
kernel __attribute__((reqd_work_group_size(1, 1, 1))) void $name($parameters) {
  $I row = get_group_id(0);
  $from1
  $T values[$length];$late
  _Pragma("unroll") for ($I at0 = 0; at0 < $length; at0++) values[at0] = $deferring;
  _Pragma("unroll") for ($I at0 = 0; at0 < $length; at0++) {
    $T x = values[at0];
    $store
  }$report
}
]]

local SCALAR_ROWS = {}
for length = 1, SHORT_ROW do SCALAR_ROWS[length] = SCALAR_ROW:gsub("$length", length) end

local SCALAR_STRIPS = [[
kernel __attribute__((reqd_work_group_size(1, 1, 1))) void $name($parameters, $I width, $I across) {
  $I strip = get_group_id(1), row = strip / across, first = (strip - row * across) * width, at1 = get_group_id(0);
  $from2
  _Pragma("clang loop unroll_count(4) vectorize(disable)")
  for ($I at0 = first, end = min(first + width, size0); at0 < end; at0++) {
    $T x = $value;
    $store
  }
}
]]

-- A GPU's work-item takes four elements, and loads them all before it stores one. Those past the end are
-- the last one again, since a branch would keep the loads apart.
local FOUR = [[
kernel void $name($parameters, $extra) {
  $I item = get_global_id(0), offsets[4];
  $start
  $T values[4];$late
#pragma unroll
  for (int k = 0; k < 4; k++) {
    $place
    values[k] = $deferring;
    offsets[k] = $target;
  }
#pragma unroll
  for (int k = 0; k < 4; k++)
    if ($inside) { $store_each }$report
}
]]

local FLAT = {
  extra = "$I size", start = "$I first = (item >> 8 << 10) + (item & 255);",
  place = "$I i = min(first + 256 * k, size - 1); $from0", inside = "first + 256 * k < size",
}

-- Where it transposes, 256 work-items take a tile. Each warp has a patch of it, with 2^wide elements along the
-- first axis, and so uses most of each sector of memory on both sides.
local TILES = {
  extra = "int wide, $I across, $I down",
  start = "$I tile = get_global_id(0) >> 8, band = tile / across, row = band / down, lane = item & 255;\n"
    .. "  $I first = ((tile - band * across) << (wide + 2)) + (lane & ((1 << wide) - 1));\n"
    .. "  $I second = ((band - row * down) << (8 - wide)) + (lane >> wide), at1 = min(second, size1 - 1); $from2",
  place = "$I at0 = min(first + (k << wide), size0 - 1);", inside = "first + (k << wide) < size0 && second < size1",
}

---@param device offload.Device
---@param form offload.Form
---@param key string
---@return { plain: offload.Kernel, wide: offload.Kernel? }
local function build_dense(device, form, key)
  local source, of, name = access.source(form, key, tuning[device].gpu), form.type, forms.name(form)
  local template = source.wide and DENSE .. WIDE or DENSE
  local program <close> = programs.build(device, source.definitions .. programs.fill(template, {
    name = name, name4 = name .. "4", parameters = source.parameters, stored = of.stored, T = of.value,
    T4 = of.value .. "4", bytes = 4 * of.size, store = types.store(of, "out", "i", "x"),
    store4 = types.store(of, "out", "quad", "x", 4),
  }))
  return { plain = program:kernel(name), wide = source.wide and program:kernel(name .. "4") or nil }
end

---@param device offload.Device
---@param form offload.Form
---@param key string
---@param order string|table a template, or the parts of FOUR
---@return offload.Kernel
local function build_strided(device, form, key, order)
  local source, of = addressing.strided_source(form, key, order == FLAT or order == ACROSS), form.type
  local values = {
    name = forms.name(form), parameters = source.parameters, I = source.index, T = of.value, value = source.value,
    from0 = addressing.coordinates(source, 0, "i"), from1 = source.locate,
    from2 = addressing.coordinates(source, 2, "row"), target = source.target or "0",
    store = form.effect and "(void)x;" or types.store(of, "out", source.target, "x"),
    deferring = source.value:gsub("0, false, OFFLOAD", "late, true, OFFLOAD"),
    late = form.faults and "\n  long late[2] = { 0, -1 };" or "",
    report = form.faults and "\n  if (late[1] >= 0) OFFLOAD_FAULT(1, late[0], late[1]);" or "",
    store_each = form.effect and "" or types.store(of, "out", "offsets[k]", "values[k]"),
  }
  for name, part in pairs(type(order) == "table" and order or {}) do values[name] = programs.fill(part, values) end
  local template = type(order) == "table" and FOUR or order --[[@as string]]
  local program <close> = programs.build(device, source.definitions .. programs.fill(template, values))
  return program:kernel(values.name)
end

--- Whether a kernel may come to be fused with others, for which each work-item must have one element.
--- The back end then gives a CUDA thread several work-items.
---@param device offload.Device
---@return boolean
local function may_fuse(device) return core.capturing() and FUSES[device.backend] or false end

--- Chooses the order in which a strided kernel goes over its result.
---@param device offload.Device
---@param form offload.Form
---@param walk offload.Walk
---@param size integer
---@return string name
---@return string|table order for build_strided
---@return any range
---@return integer ... the last arguments
local function choose_order(device, form, walk, size)
  local inner, second = walk.sizes[1], walk.sizes[2]
  local gpu, in_tiles = tuning[device].gpu, walk.transposes and size > 0 and inner >= 24
  if not in_tiles then
    local fuses = may_fuse(device) and #walk.sizes <= 3 and (not gpu or size < WIDE_SIZE or inner >= LONG_ROW)
    if gpu and not fuses then return "flat", FLAT, 256 * cover(size, 1024), size end
    if not gpu and inner <= SHORT_ROW and second then
      if size > 0 and suits_scalars(device, form) and (form.faults or not fuses) then
        return "scalar rows of " .. inner, SCALAR_ROWS[inner], size // inner
      end
      -- A gather that misses the cache is slower in a vector than alone.
      if not form.faults or inner < 3 then return "across", ACROSS, size end
    end
    if fuses and #walk.sizes == 3 then return "layers", LAYERS, { inner, second, walk.sizes[3] } end
    return "rows", ROWS, { inner, size // math.max(inner, 1) }
  end
  local rows = size // (inner * second)
  if not gpu then
    local width = math.min(second < 16 and 1024 or 16, inner)
    local across = cover(inner, width)
    -- The host runs small work on the calling thread, but only if it has no loop.
    if second < 16 and size >= WIDE_SIZE and suits_scalars(device, form) then
      return "scalar strips", SCALAR_STRIPS, { second, across * rows }, width, across
    end
    return "strips", STRIPS, { width, second, across * rows }, width, across
  end
  local wide = 3
  while 128 >> wide >= second and 8 << wide <= inner do wide = wide + 1 end
  local across, down = cover(inner, 4 << wide), cover(second, 256 >> wide)
  return "tiles", TILES, 256 * across * down * rows, wide, across, down
end

---@param arguments any[]
---@param name string
---@param order any
---@param range any
---@param ... integer
---@return string name
---@return any order
---@return any range
local function add_arguments(arguments, name, order, range, ...)
  table.move({ ... }, 1, select("#", ...), #arguments + 1, arguments)
  return name, order, range
end

--- A contiguous result, as a strided kernel's target.
---@param out any
---@param shape offload.SharedShape
---@return offload.Leaf
local function dense_target(out, shape)
  local strides, stride = {}, 1
  for axis = #shape.sizes, 1, -1 do strides[axis], stride = stride, stride * shape.sizes[axis] end
  return { argument = out, dense = true, _shape = shape, strides = strides, description = "dense" } --[[@as any]]
end

--- A pack must serve other sizes too, so it gets the orders that short and long axes would call for.
---@param device offload.Device
---@param form offload.Form
---@param walk offload.Walk
---@param key string
local function build_other_orders(device, form, walk, key)
  for _, sides in ipairs { { 2, 2 }, { 2, 1 << 16 }, { 16, 16 }, { 1 << 12, 1 << 12 } } do
    local other = { sizes = {}, transposes = walk.transposes }
    for axis in ipairs(walk.sizes) do other.sizes[axis] = sides[axis] or 1 end
    local name, order = choose_order(device, form, other --[[@as any]], sides[1] * sides[2])
    cached(form, device, name .. key, build_strided, form, key, order)
  end
end

--- The launch that computes the form over its operands into an array of its type and of this shape.
---@param device offload.Device
---@param form offload.Form
---@param operands table a list, with `launch` if it comes from params.bind
---@param shape offload.SharedShape
---@param out any a contiguous array or a param, unless there is `target`; nil for a form with an effect
---@param target? offload.Leaf a strided array
---@return offload.Kernel? kernel nil when the target leaves no room for the strides
---@return any range
---@return any[] arguments
---@return integer slot of the result among them
function elementwise.prepare(device, form, operands, shape, out, target)
  local size, launch = shape.size, operands.launch
  local key, arguments = bind_dense(operands, shape)
  if key and not target then
    local wide = size >= WIDE_SIZE and tuning[device].gpu and not may_fuse(device)
    local kernels = cached(form, device, key, build_dense, form, key)
    local slot, variant = #arguments + 1, wide and kernels.wide and "wide" or "plain"
    if launch then
      function launch.kernel_for(other) return cached(other, device, key, build_dense, other, key)[variant] end
    end
    arguments[slot] = out
    if variant == "wide" then arguments[slot + 1], size = size, (size + 3) // 4 end
    return kernels[variant], size, arguments, slot
  end
  target = target or out and dense_target(out, shape)
  local strided_key, bound, walk, slot = access.bind_strided(operands, shape, target)
  if not strided_key then
    if target and not target.dense then return nil, nil, bound, 0 end
    return elementwise.prepare(device, form, access.expand(operands, shape), shape, out)
  end
  local name, order, range = add_arguments(bound, choose_order(device, form, walk, size))
  local function kernel_for(other)
    return cached(other, device, name .. strided_key, build_strided, other, strided_key, order)
  end
  if launch then launch.kernel_for = kernel_for end
  if core.is_packing() then build_other_orders(device, form, walk, strided_key) end
  return kernel_for(form), range, bound, slot
end

--- Makes that launch. It takes what `prepare` does.
---@param device offload.Device
---@param form offload.Form
---@param operands table
---@param shape offload.SharedShape
---@param out? any
---@param target? offload.Leaf
---@return any node in a capture, unless the target leaves no room for the strides
function elementwise.run(device, form, operands, shape, out, target)
  programs.passes = programs.passes + 1
  if shape.size == 0 and not core.capturing() then return nil end -- a graph's shape does not depend on sizes
  local kernel, range, arguments = elementwise.prepare(device, form, operands, shape, out, target)
  if kernel then return kernel(range, unpack(arguments)) end
end

return elementwise
