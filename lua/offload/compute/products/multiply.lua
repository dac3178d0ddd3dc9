--- Seeing two arrays as batches of matrices that BLAS could take, and choosing what multiplies them.
local core = require "offload.core"
local as_real = require "offload.compute.products.complex"
local assign = require "offload.compute.expressions.assignment"
local direct = require "offload.compute.products.direct"
local leaves = require "offload.compute.expressions.leaves"
local panels = require "offload.compute.products.panels"
local params = require "offload.compute.params"
local programs = require "offload.compute.programs"
local shapes = require "offload.compute.shapes"
local sums = require "offload.compute.products.sums"
local tiles = require "offload.compute.products.tiles"
local vectors = require "offload.compute.products.vectors"

--- One factor of a product, as src/plugins/gemm.h lays it out.
---@class offload.Factor
---@field type offload.Type
---@field transposed boolean it is stored by columns
---@field pitch integer from one stored row to the next
---@field step integer from one matrix to the next
---@field copy? integer[] the shape of a contiguous copy, where the array itself cannot serve

--- All that follows from the shapes, strides and types of two factors. It holds no array.
---@class offload.ProductPlan
---@field device offload.Device
---@field type offload.Type
---@field shape? offload.SharedShape of the result, which is contiguous
---@field m integer
---@field n integer
---@field k integer
---@field batch integer
---@field a offload.Factor
---@field b offload.Factor
---@field takes_views? boolean the launch views the memory of the factors, and so needs params that can be followed
---@field launch? offload.ProductLaunch

--- It gets the result, and all the memory that each factor spans. In a capture it returns its last node.
---@alias offload.ProductLaunch fun(c: any, a: any, b: any): any

local multiply = {}

local MOST_INT = (1 << 31) - 1

--- The sums of the products along an axis, by a reduction. That fuses, and shares long sums among work-items.
---@param x any
---@param y any
---@param of offload.Type
---@param axis integer
---@return offload.Array
function multiply.sum(x, y, of, axis)
  if of.kind == "b" then return (x & y):any { axis = axis } end
  local exact = of.name == "f16" and "f32" or of.name
  local total = (x:astype(exact) * y:astype(exact)):sum { axis = axis }
  return total.dtype == of.name and total or total:astype(of.name)
end

--- The one stride that walks a batch, or nil if it takes several.
---@param leaf offload.Leaf
---@param batch integer[]
---@return integer?
local function step_of(leaf, batch)
  local sizes, strides, step, count = leaf._shape.sizes, leaves.strides(leaf), nil, 1
  for axis = #batch, 1, -1 do
    local own = axis - #batch + #sizes - 2
    local stride = own > 0 and sizes[own] > 1 and strides[own] or 0
    if batch[axis] > 1 then
      step = step or stride
      if stride ~= step * count then return nil end
      count = count * batch[axis]
    end
  end
  return step or 0
end

---@param leaf offload.Leaf
---@param batch integer[]
---@param rows integer
---@param columns integer
---@param converted? offload.Type the type that it must have
---@param by_rows? boolean it must be stored by rows
---@return offload.Factor
local function lay_out(leaf, batch, rows, columns, converted, by_rows)
  local of, sizes, strides, step = leaf._form.type, leaf._shape.sizes, leaves.strides(leaf), step_of(leaf, batch)
  local down, across = strides[#strides - 1] or strides[1], strides[#strides]
  if rows == 1 then down = columns * across end
  if columns == 1 then across, down = 1, rows == 1 and 1 or down end
  local transposed = across ~= 1
  local pitch, length = transposed and across or down, transposed and rows or columns
  local has_rows = pitch >= length and not (transposed and (by_rows or rows > 1 and down ~= 1))
  if step and has_rows and (converted or of) == of then
    return { type = of, transposed = transposed, pitch = pitch, step = step }
  end
  local copy = table.move(sizes, math.max(#sizes - 1, 1), #sizes, #batch + 1, { table.unpack(batch) })
  step = rows * columns
  if leaf._shape.size == step then copy, step = sizes, 0 end
  return { type = converted or of, transposed = false, pitch = columns, step = step, copy = copy }
end

--- Lays both factors out. A batch that shares its second factor becomes one tall product, if its rows allow.
---@param plan offload.ProductPlan
---@param left offload.Leaf
---@param right offload.Leaf
---@param batch integer[]
---@param converted? offload.Type
---@param by_rows? boolean the first factor must be stored by rows
local function lay_out_both(plan, left, right, batch, converted, by_rows)
  local m = left._shape.sizes[#left._shape.sizes - 1] or 1
  local a, b = lay_out(left, batch, m, plan.k, converted, by_rows), lay_out(right, batch, plan.k, plan.n, converted)
  plan.a, plan.b, plan.m, plan.batch = a, b, m, plan.shape.size // (m * plan.n)
  if b.step ~= 0 or a.transposed then return end
  if m == 1 and a.step >= plan.k then a.pitch = a.step end
  if a.step == m * a.pitch then plan.m, plan.batch, a.step = m * plan.batch, 1, 0 end
end

--- With AVX-512, our panels beat OpenBLAS where the result is wide enough to repay the packing, and a panel is short
--- enough to stay in the cache.
---@param plan offload.ProductPlan
---@return boolean
local function suits_panels(plan)
  return plan.type.name == "f32" and plan.device.backend == "host" and sums.vector_bytes[plan.device] == 64
    and math.min(plan.m, plan.n) >= 256 and plan.k <= 4096
end

--- Whether a vendor's library is there, and would be the fastest.
---@param plan offload.ProductPlan
---@return boolean
local function suits_library(plan)
  local of, is_vector = plan.type, plan.m == 1 or plan.n == 1
  if not of.part and (of.kind ~= "f" or is_vector or of.name == "f16" and not programs.tuning[plan.device].gpu) then
    return false
  end
  local largest = math.max(plan.m * plan.batch, plan.n, plan.k, plan.a.pitch, plan.b.pitch)
  if largest > MOST_INT or direct.suits(plan) or suits_panels(plan) then return false end
  -- On a processor that is newer than itself, OpenBLAS falls back to kernels for a Pentium 4.
  local _, version = core.library(plan.device, "gemm")
  return version ~= nil and not (version:find "Prescott" and plan.device:info().target:find "v[34]$")
end

-- Up to this many results, and from this length, the work is best shared out along the sums.
local FEW_RESULTS, LONG_SUM = 256, 1 << 13

--- A view of all the memory that a factor spans.
---@param memory any
---@param sizes integer[]
---@param strides integer[]
---@return any
local function view_of(memory, sizes, strides)
  local function view(array) return core.strided_view(array, sizes, strides) end
  return getmetatable(memory) == "offload.param" and params.view(memory, view) or view(memory)
end

---@param plan offload.ProductPlan
---@return offload.ProductLaunch
local function by_reduction(plan)
  plan.takes_views = true
  local a_down, a_across = sums.strides(plan.a)
  local b_down, b_across = sums.strides(plan.b)
  return function(c, a, b)
    local x = view_of(a, { plan.batch, plan.m, 1, plan.k }, { plan.a.step, a_down, 0, a_across })
    local y = view_of(b, { plan.batch, 1, plan.n, plan.k }, { plan.b.step, 0, b_across, b_down })
    return assign(c:reshape { plan.batch, plan.m, plan.n }, multiply.sum(x, y, plan.type, -1))
  end
end

--- Our own kernels for a plan, or nil if it is to be made a real one first.
---@param plan offload.ProductPlan
---@return offload.ProductLaunch?
local function choose_own(plan)
  local results, is_vector = plan.m * plan.n * plan.batch, plan.m == 1 or plan.n == 1
  local is_small, is_long = direct.suits(plan), results <= FEW_RESULTS and plan.k >= LONG_SUM
  -- A reduction or a copy builds its kernels only as it runs, so with a pack no size may decide on those.
  if core.uses_packs() then
    is_small, is_long = is_small and results > 1 and not plan.type.part, results == 1
  end
  if not is_small and (is_long or is_vector and plan.type.part) then return by_reduction(plan) end
  if not is_small and plan.type.part then return nil end
  local large = is_vector and vectors or programs.tuning[plan.device].gpu and tiles or panels
  if core.is_packing() then (is_small and large or direct.own)(plan) end
  return (is_small and direct.own or large)(plan)
end

---@param left offload.Leaf
---@param right offload.Leaf
---@param of offload.Type
---@param batch integer[]
---@param shape offload.SharedShape
---@return offload.ProductPlan
function multiply.plan(left, right, of, batch, shape)
  local a, b = left._shape.sizes, right._shape.sizes
  local plan = { device = left._device, type = of, shape = shape, n = b[2] and b[#b] or 1, k = a[#a] }
  if shape.size == 0 or plan.k == 0 then return plan end
  lay_out_both(plan, left, right, batch)
  -- A pack gets our own kernels and the library's, since its machine may or may not have that. It gets no conversion.
  local converts = plan.a.type ~= of or plan.b.type ~= of
  if core.is_packing() and not converts and (of.kind == "f" or of.part) then direct.library(plan) end
  if suits_library(plan) and not (core.is_packing() or converts and core.uses_packs()) then
    lay_out_both(plan, left, right, batch, of)
    plan.launch = direct.library(plan)
  else
    plan.launch = choose_own(plan)
  end
  if plan.launch then return plan end
  lay_out_both(plan, left, right, batch, of, true)
  plan.launch, plan.takes_views = as_real(plan, choose_own), true
  return plan
end

--- A param that holds all the memory which a factor's param spans, for as long as that keeps its layout.
---@param leaf offload.Leaf
---@return offload.Param
local function follow_span(leaf)
  local dtype, shape, strides = leaf._form.type.name, leaf._shape, table.concat(leaves.strides(leaf), " ")
  local is_dense = leaf.dense
  return params.view(leaf.param, function(array)
    local same_order = is_dense and array.contiguous or table.concat(core.strides(array), " ") == strides
    if array.dtype == dtype and shapes.of(array.shape) == shape and same_order then return core.span(array) end
    return core.fail "this param is a factor of a captured product, so it must keep its type, shape and strides"
  end)
end

--- All the memory that a factor spans, and whether that is a handle of our own.
---@param plan offload.ProductPlan
---@param leaf offload.Leaf
---@param factor offload.Factor
---@return any memory
---@return offload.Array? owned
local function memory_of(plan, leaf, factor)
  if not factor.copy and leaf.param and plan.takes_views then return follow_span(leaf) end
  if not factor.copy and (leaf.dense or leaf.span) then return leaf.span or leaf.argument end
  local owned = factor.copy and core.result(leaf._device, factor.copy, factor.type.name) or core.span(leaf.array)
  if factor.copy then assign(owned, leaf.param or leaf.array) end
  return owned, owned
end

--- Stores the product in a contiguous array that overlaps neither factor. In a capture it returns its last node.
---@param plan offload.ProductPlan
---@param left offload.Leaf
---@param right offload.Leaf
---@param into any
---@return any node
function multiply.run(plan, left, right, into)
  if not plan.launch then return into:fill(0) end
  local a, _ <close> = memory_of(plan, left, plan.a)
  local b, _ <close> = memory_of(plan, right, plan.b)
  return (plan.launch(into, a, b))
end

return multiply
