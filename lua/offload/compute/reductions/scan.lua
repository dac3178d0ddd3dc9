--- Running sums and products.
---
--- A long axis is cut into pieces, and each starts from the total of those before it. On CUDA the pieces tell each
--- other their totals. Elsewhere a reduction finds them first. Either way a result has the same bits on every run.
local core = require "offload.core"
local assign = require "offload.compute.expressions.assignment"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local kinds = require "offload.compute.reductions.kinds"
local layout = require "offload.compute.reductions.layout"
local plans = require "offload.compute.reductions.plans"
local programs = require "offload.compute.programs"
local reducer = require "offload.compute.reductions.reducer"
local reductions = require "offload.compute.reductions.reductions"
local tiles = require "offload.compute.reductions.tiles"
local types = require "offload.compute.types"
local walks = require "offload.compute.reductions.walks"

local scan = {}

local PARAMETERS = "%s, global %s *@out, global @total *@before, %s, @index @initial"

-- CUDA allows a kernel's own variables less local memory than the device has.
local MOST_LOCAL = 48 << 10

local BEGIN = "@sum = @piece ? @before[(@o * @pieces + @piece - 1) * @inner + @j] : @start();"

---@param device offload.Device
---@param name string
---@param form offload.Form
---@param seen offload.ReductionLayout
---@param key string
---@param out offload.Type
---@return table kernels by their walks, with the `group`, and `each` work-item's share of a tile
local function build(device, name, form, seen, key, out)
  local source, kind = layout.source(device, form, seen, key), kinds.find(name, form.type, device)
  local gpu, group = programs.tuning[device].gpu, programs.tuning[device].group
  local result = types.convert(types.convert("(x)", kind.total, kind.exact), kind.exact, out)
  local parameters = PARAMETERS:format(source.parameters, out.stored, walks.SIZES)
  local function store(pointer, index, value) return types.store(out, pointer, index, value) end
  local place = ("(@o * (@length + @initial) + @at + @initial) * %s + @j"):format(seen.rows and 1 or "@inner")
  local each = math.max(form.type.size, out.size) >= 8 and 16 or 32
  local walk = {
    name = "running_" .. name, parameters = parameters, fetch = "@AT", T = form.type.value, rows = seen.rows,
    ordered = true, begin = BEGIN, finish = "",
    step = "@sum = @add(@sum, @x, 0, 0); " .. (gpu and "if (@live) " or "") .. store("@out", place, "RESULT(@sum)"),
  }
  local room = tiles.ROOM * (kind.total.size > 8 and 2 or 1)
  while gpu and group * room > math.min(device:info().local_memory, MOST_LOCAL) do group = group // 2 end
  local kernels = programs.fit_group(device, function(size)
    local text = ("#define RESULT(x) %s\n"):format(result) .. walks.common(source.index)
    local across = not (gpu and seen.rows)
    if across then text = text .. walks.across(device, size, walk) end
    if gpu then
      text = text .. tiles.source(device, {
        name = walk.name, parameters = parameters, L = size, V = each, rows = seen.rows,
        T = form.type.value, R = out.value, stored = out.stored, total = kind.total.value,
        linked = tiles.are_linked(device, kind.total --[[@as offload.Type]]),
      }, store)
    end
    local program <close> = programs.build(device, source.definitions .. kind.definitions .. text:gsub("@", "offload_"))
    local function find(wanted, suffix) return wanted and program:kernel(walk.name .. suffix) or nil end
    return { across = find(across, ""), tiles = find(gpu, "_tiles"), long = find(gpu, "_long") }
  end, group)
  kernels.each = each
  return kernels
end

--- A pack must serve other sizes too, so it gets the kernels that a term needs once it is cut into pieces.
---@param name "sum"|"prod"
---@param term offload.Term
---@param seen offload.ReductionLayout
---@param key string
---@param total offload.Type
local function build_for_pieces(name, term, seen, key, total)
  reductions.kernels(name, term, seen, key, total)
  local totals <close> = term._device:zeros({ 2, 2, seen.rows and 1 or 2 }, total.name)
  local pieces = expression.take(totals, name)
  local inner_seen, bound = layout.of(pieces, layout.read_axes(pieces._shape, 2), "elements")
  build(term._device, name, pieces._form, inner_seen, bound.key, total)
end

--- Stores the running totals of a term along some neighbouring axes. `out` may be the input itself.
---@param name "sum"|"prod"
---@param term offload.Term not empty
---@param chosen table<integer, true>
---@param out any
---@param of offload.Type that of `out`
---@param initial integer 1 to leave room before the first total of each
---@return any node in a capture
local function run(name, term, chosen, out, of, initial)
  local device, form, seen, bound = term._device, term._form, layout.of(term, chosen, "elements")
  local variant = "running " .. name .. seen.name .. of.name .. bound.key
  local kernels = programs.cached(form, device, variant, build, name, form, seen, bound.key, of)
  local plan, words
  if kernels.tiles and (seen.inner < 8 or seen.length >= 32) then
    plan, words = tiles.plan(kernels.group, kernels.each, seen)
  else
    -- Cutting takes a second pass over the input, so it is only for keeping the processors busy.
    local parallel = seen.outer * (seen.inner // 256 + 1) >= 16 or seen.outer * seen.inner * seen.length < 1 << 17
    local share = parallel and seen.length or math.max(64, seen.length // 64 + 1)
    plan = plans.across(device, kernels.group, seen, math.min(share, programs.tuning[device].most_trips // 16))
  end
  local total = kinds.find(name, form.type, device).total --[[@as offload.Type]]
  local linked = words and tiles.are_linked(device, total)
  if core.is_packing() then build_for_pieces(name, term, seen, bound.key, total) end
  local before <close> = plan.pieces > 1
    and core.workspace(device, linked and words or { seen.outer, plan.pieces, seen.inner }, total.name) or nil
  if before and linked then
    before:fill(0)
  elseif before then
    reducer.run_pieces(reductions.kernels(name, term, seen, bound.key, total), seen, bound, before, plan.share)
    local pieces = expression.take(before, name)
    run(name, pieces, layout.read_axes(pieces._shape, 2), before, total, 0)
  end
  return kernels[plan.walk](plan.range, programs.followed_by(bound, out, before or core.api.null, seen.length,
    seen.inner, seen.outer, 1, plan.share, initial, table.unpack(plan)))
end

--- Replaces each element of a contiguous 1-D array by the sum up to it.
---@param array offload.Array
function scan.sum_in_place(array)
  local term = expression.take(array, "cumsum")
  run("sum", term, layout.read_axes(term._shape), array, term._form.type, 0)
end

---@param name "sum"|"prod"
---@param action string
---@param value any
---@param options any
---@return any
function scan.running(name, action, value, options)
  options = check_options(options, "axis dtype include_initial out")
  if options.dtype ~= nil then value = expression.convert(value, options.dtype) end
  local term = expression.take(value, action)
  local device, shape, initial = term._device, term._shape, reductions.read_flag(options, "include_initial") and 1 or 0
  local axis, sizes = 1, { shape.size }
  if options.axis ~= nil then
    axis, sizes = layout.read_axis(shape, options.axis, action), { table.unpack(shape.sizes) }
  end
  sizes[axis] = sizes[axis] + initial
  local result = options.dtype ~= nil and term._form.type or types.sum_of(term._form.type)
  return reductions.deliver(action, device, options.out, sizes, result, function(into, of)
    local node = initial == 1 and into:slice(1, 1, axis):fill(name == "prod" and 1 or 0) or nil
    if shape.size == 0 then return node end
    -- A layout leaves out an axis of one element, so it could not tell where the room is.
    if initial == 1 and sizes[2] and sizes[axis] == 2 then return assign(into:slice(2, 2, axis), value) end
    return run(name, term, layout.read_axes(shape, options.axis), into, of, initial)
  end, term._operands --[[@as any[] ]], true)
end

return scan
