--- How the kernels of reductions and running totals see a term.
---
--- An element has three coordinates. `k` runs over the `length` elements that are combined. A result is
--- at `j` of `inner` in block `o` of `outer`. Neighbouring `j` are close in memory, and where `inner` is 1,
--- which is called rows, neighbouring `k` are. A pattern gives the coordinate of each joined axis, innermost
--- first. A coordinate with several axes is taken apart by division. To spare that, the outer ones of `k`
--- may become folds, `f`: further blocks, whose totals a later pass combines.
local core = require "offload.core"
local access = require "offload.compute.expressions.access"
local addressing = require "offload.compute.expressions.addressing"
local programs = require "offload.compute.programs"

local layout = {}

local WEAK_KEYS = { __mode = "k" }

---@class offload.JoinedAxis
---@field size integer
---@field apart? true it is combined
---@field step? integer its stride in the largest operand

---@class offload.ReductionLayout
---@field outer integer
---@field length integer
---@field inner integer
---@field folds integer
---@field rows boolean
---@field pattern? string
---@field in_order? boolean `(o * length + k) * inner + j` is an element's place in row-major order
---@field whole? boolean no axis is kept
---@field large? boolean its indices need 64 bits
---@field name string says all of the above that a kernel's source depends on
---@field sizes? integer[] of the axes, where all the operands are contiguous; such a layout is shared
---@field other? offload.ReductionLayout what other sizes would get, while a pack is written
---@field plans? table<any, offload.WalkPlan> those made for it so far

--- What must count in row-major order: the positions of the elements in a result, or all the coordinates together.
---@alias offload.LayoutOrder "positions"|"elements"

--- A term's operands, as access.bind gives them.
---@class offload.Bound
---@field key? string
---@field [integer] any the first arguments of a kernel

-- An axis of this size keeps a group of work-items busy by itself.
local FOLDED_FROM = 64

--- Sets of axes by their bits, so that equal sets are the same table.
local SETS = setmetatable({}, { __index = function(sets, bits)
  local set = {}
  for axis = 1, 63 do set[axis] = bits >> axis & 1 == 1 or nil end
  sets[bits] = set
  return set
end })

--- The set of the axes that an option names.
---@param shape offload.SharedShape
---@param given any an axis, a list of them, or nil for all
---@return table<integer, true>
function layout.read_axes(shape, given)
  local rank, bits = #shape.sizes, 0
  if given == nil then return SETS[(2 << rank) - 2] end
  for key, axis in pairs(type(given) == "table" and not getmetatable(given) and given or { given }) do
    if math.type(key) ~= "integer" then core.fail(("a list of axes cannot have the key '%s'"):format(key)) end
    local position = math.type(axis) and math.tointeger(axis)
    if position and position < 0 then position = position + rank + 1 end
    if not shape.sizes[position] then
      local hint = axis == 0 and ": axes start at 1 in Lua" or ""
      core.fail(("an array of shape %s has no axis %s%s"):format(shape.text, axis, hint))
    end
    if bits >> position & 1 == 1 then core.fail(("axis %d is given twice"):format(position)) end
    bits = bits | 1 << position
  end
  return SETS[bits]
end

--- The position of the one axis that an option names.
---@param shape offload.SharedShape
---@param given any
---@param action string
---@return integer
function layout.read_axis(shape, given, action)
  if type(given) == "table" then core.fail(action .. " takes one axis, not a list") end
  return next(layout.read_axes(shape, given)) --[[@as integer]]
end

--- The axes of a contiguous array. Rows and columns get one pattern each, whatever their sizes.
---@param sizes integer[]
---@param chosen table<integer, true>
---@return offload.JoinedAxis[]
local function join_dense(sizes, chosen)
  local axes = {}
  for axis = #sizes, 1, -1 do
    local size, last = sizes[axis], axes[#axes]
    if last and last.apart == chosen[axis] then
      last.size = last.size * size
    elseif size ~= 1 then
      axes[#axes + 1] = { size = size, apart = chosen[axis] }
    end
  end
  if not axes[1] or not (axes[1].apart or axes[2]) then axes[#axes + 1] = { size = 1, apart = true } end
  if axes[#axes].apart then axes[#axes + 1] = { size = 1 } end
  return axes
end

--- Gives each axis its coordinate, so that neighbouring work-items read neighbouring memory.
---@param axes offload.JoinedAxis[]
---@param any_order boolean whether `k` may be another axis than the innermost of those combined
---@param folded_from number
---@return string[]
local function choose_coordinates(axes, any_order, folded_from)
  local letters, combined, kept = {}, nil, nil
  for i, axis in ipairs(axes) do
    local step, least = math.abs(axis.step or 0), combined and math.abs(axes[combined].step or 0)
    local is_closer = any_order and least and step > 0 and step < least and axis.size >= folded_from
    if not axis.apart then kept = kept or i elseif is_closer or not combined then combined = i end
  end
  for i, axis in ipairs(axes) do
    letters[i] = not axis.apart and "o" or i ~= combined and axes[combined].size >= folded_from and "f" or "k"
  end
  if kept then
    local along, across = combined and axes[combined].step or 0, axes[kept].step or 0
    local closer = along ~= 0 and across ~= 0 and math.abs(across) < math.abs(along)
    if closer or (along == 0 or across == 0) and kept == 1 then letters[kept] = "j" end
  end
  return letters
end

--- Coordinates by which `(o * length + k) * inner + j` is an element's place in row-major order.
---@param axes offload.JoinedAxis[]
---@return string[]
local function keep_order(axes)
  local letters, kept = {}, "j"
  for i, axis in ipairs(axes) do
    letters[i], kept = axis.apart and "k" or kept, axis.apart and "o" or kept
  end
  return letters
end

local FIELDS = { o = "outer", k = "length", j = "inner", f = "folds" }

---@param axes offload.JoinedAxis[]
---@param shape offload.SharedShape
---@param chosen table<integer, true>
---@param order? offload.LayoutOrder
---@param folded_from number
---@return offload.ReductionLayout
local function arrange(axes, shape, chosen, order, folded_from)
  local made = { outer = 1, length = 1, inner = 1, folds = 1, whole = chosen == layout.read_axes(shape) }
  local letters = order == "elements" and keep_order(axes) or choose_coordinates(axes, not order, folded_from)
  for i, axis in ipairs(axes) do made[FIELDS[letters[i]]] = made[FIELDS[letters[i]]] * axis.size end
  made.pattern = table.concat(letters)
  made.rows, made.in_order = not made.pattern:find "j", made.pattern:find "^j*k*o*$" ~= nil
  made.large = made.outer * made.folds * made.inner * (made.length + 1.0) >= 2 ^ 30
  made.name = (" %s %s %s "):format(made.pattern, made.whole, made.large)
  return made
end

--- A pack must serve other sizes too, so it has two layouts: that for long axes, and one that never folds.
---@param axes offload.JoinedAxis[]
---@param shape offload.SharedShape
---@param chosen table<integer, true>
---@param order? offload.LayoutOrder
---@return offload.ReductionLayout
local function create(axes, shape, chosen, order)
  local made = arrange(axes, shape, chosen, order, FOLDED_FROM)
  if not core.uses_packs() then return made end
  local kept, other = arrange(axes, shape, chosen, order, math.huge), arrange(axes, shape, chosen, order, 0)
  if made.pattern == other.pattern then kept, other = other, kept end
  kept.other = core.is_packing() and other.pattern ~= kept.pattern and other or nil
  return kept
end

--- The layouts of contiguous terms, by their shapes and sets of axes.
local shared = setmetatable({}, WEAK_KEYS)

---@param shape offload.SharedShape
---@param chosen table<integer, true>
---@return offload.ReductionLayout
local function find_dense(shape, chosen)
  shared[shape] = shared[shape] or {}
  if shared[shape][chosen] then return shared[shape][chosen] end
  local axes = join_dense(shape.sizes, chosen)
  local made = create(axes, shape, chosen)
  made.sizes, made.plans, shared[shape][chosen] = {}, setmetatable({}, WEAK_KEYS), made
  for i, axis in ipairs(axes) do made.sizes[i] = axis.size end
  if made.other then made.other.sizes = made.sizes end
  return made
end

---@param term offload.Term
---@param chosen table<integer, true> the axes to combine, from read_axes
---@param order? offload.LayoutOrder
---@return offload.ReductionLayout seen
---@return offload.Bound bound
function layout.of(term, chosen, order)
  local key, bound, axes = access.bind(term._operands --[[@as any[] ]], term._shape, chosen)
  local seen = axes and create(axes, term._shape, chosen, order) or find_dense(term._shape, chosen)
  if seen.sizes then table.move(seen.sizes, 1, #seen.sizes, #bound + 1, bound) end
  ---@cast bound offload.Bound
  bound.key = key
  return seen, bound
end

--- Source that sets the coordinates of these axes from the number that counts over them all.
---@param positions integer[]
---@param number string
---@param source offload.AccessSource
---@return string
local function take_apart(positions, number, source)
  local text, index = "", source.index --[[@as string]]
  for i, position in ipairs(positions) do
    local has_multiplier = position < source.rank - 1
    local quotient = not positions[i + 1] and "0" or addressing.QUOTIENTS[has_multiplier and index or "long"]
    text = text .. addressing.take_coordinate(index, position, ("(%s)%s"):format(index, number), quotient)
    number = "rest" .. position
  end
  return text
end

---@class offload.LayoutSource
---@field definitions string with the macro offload_AT(x, j, o, k), which sets `x` to that element
---@field parameters string
---@field index string the type of sizes and coordinates
---@field wide boolean there are also ALIGNED and FETCH4, and row `o` starts at element `o * length`

---@param device offload.Device
---@param form offload.Form
---@param seen offload.ReductionLayout
---@param key string
---@return offload.LayoutSource
function layout.source(device, form, seen, key)
  local gpu = programs.tuning[device].gpu
  local index = gpu and not seen.large and "int" or "long"
  local pattern = seen.pattern --[[@as string]]
  local source = access.source(form, key, gpu and pattern == "ko")
  if seen.sizes then source.index, source.rank = index, 0 end
  local positions, sizes, place = { j = {}, o = {}, k = {} }, "", "0"
  for _, letters in ipairs { "[jok]", "f" } do
    for at, letter in pattern:gmatch("()(" .. letters .. ")") do
      table.insert(positions[letter] or positions.o, at - 1)
    end
  end
  for axis = #pattern - 1, 0, -1 do
    sizes, place = (", %s size%d%s"):format(index, axis, sizes), ("at%d + size%d * (%s)"):format(axis, axis, place)
  end
  local fetch = seen.sizes and ("%s offload_i = %s; FETCH(X, offload_i)"):format(index, place)
    or ("X = %s;"):format(source.value)
  return {
    parameters = source.parameters .. (seen.sizes and sizes or ""), wide = source.wide, index = index,
    definitions = ("%s#define offload_AT(X, J, O, K) { %s%s%s%s }\n"):format(source.definitions,
      take_apart(positions.j, "(J)", source), take_apart(positions.o, "(O)", source),
      take_apart(positions.k, "(K)", source), fetch),
  }
end

return layout
