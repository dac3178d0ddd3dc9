--- Seeing two arrays as batches of matrices that BLAS could take, and choosing what multiplies them.
local core = require "offload.core"
local assign = require "offload.compute.expressions.assignment"
local direct = require "offload.compute.products.direct"
local leaves = require "offload.compute.expressions.leaves"
local panels = require "offload.compute.products.panels"
local params = require "offload.compute.params"
local programs = require "offload.compute.programs"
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
---@field shape offload.SharedShape of the result, which is contiguous
---@field m integer
---@field n integer
---@field k integer
---@field batch integer
---@field a offload.Factor
---@field b offload.Factor
---@field launch offload.ProductLaunch

--- It gets the result, and all the memory that each factor spans. In a capture it returns its last node.
---@alias offload.ProductLaunch fun(c: any, a: any, b: any): any

local multiply = {}

local MOST_PITCH = (1 << 31) - 1

--- The sums of the products along an axis, by a reduction. That fuses, and shares long sums among work-items.
---@param x any
---@param y any
---@param of offload.Type
---@param axis integer
---@return offload.Array
function multiply.sum(x, y, of, axis)
  if of.kind == "b" then return (x & y):any { axis = axis } end
  local exact = of.name == "f16" and "f32" or of.name
  local sums = (x:astype(exact) * y:astype(exact)):sum { axis = axis }
  return sums.dtype == of.name and sums or sums:astype(of.name)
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
---@return offload.Factor
local function lay_out(leaf, batch, rows, columns, converted)
  local of, sizes, strides, step = leaf._form.type, leaf._shape.sizes, leaves.strides(leaf), step_of(leaf, batch)
  local down, across = strides[#strides - 1] or strides[1], strides[#strides]
  if rows == 1 then down = columns * across end
  if columns == 1 then across, down = 1, rows == 1 and 1 or down end
  local transposed = across ~= 1
  local pitch, length = transposed and across or down, transposed and rows or columns
  if step and (converted or of) == of and (not transposed or rows == 1 or down == 1) and pitch >= length
    and (pitch <= MOST_PITCH or pitch == length) then
    return { type = of, transposed = transposed, pitch = pitch, step = step }
  end
  local copy = table.move(sizes, math.max(#sizes - 1, 1), #sizes, #batch + 1, { table.unpack(batch) })
  if leaf._shape.size == rows * columns then copy = sizes end
  return { type = converted or of, transposed = false, pitch = columns, step = copy == sizes and 0 or rows * columns, copy = copy }
end

--- Whether a vendor's library is there, and would be the fastest.
---@param plan offload.ProductPlan
---@return boolean
local function suits_library(plan)
  local m, n, k, gpu = plan.m, plan.n, plan.k, programs.tuning[plan.device].gpu
  if plan.type.kind ~= "f" or plan.type.name == "f16" and not gpu or m == 1 or n == 1 then return false end
  if math.max(m, n, k, plan.batch * m) > MOST_PITCH or direct.suits(plan) then return false end
  return core.library(plan.device, "gemm") ~= nil
end

-- Below this many results, and from this length, the work is best shared out along the sums.
local FEW_RESULTS, LONG_SUM = 256, 1 << 13

--- The elements of a factor, with the summed axis last, and an axis of one element for the other factor.
---@param memory any
---@param sizes integer[]
---@param strides integer[]
---@return any
local function spread(memory, sizes, strides)
  local function view(array) return core.strided_view(array, sizes, strides) end
  if getmetatable(memory) ~= "offload.param" then return view(memory) end
  return params.view(memory, view)
end

---@param plan offload.ProductPlan
---@return offload.ProductLaunch
local function by_reduction(plan)
  local a, b, batch, k = plan.a, plan.b, plan.batch, plan.k
  return function(c, left, right)
    local x = spread(left, { batch, plan.m, 1, k }, { a.step, a.transposed and 1 or a.pitch, 0, a.transposed and a.pitch or 1 })
    local y = spread(right, { batch, 1, plan.n, k }, { b.step, 0, b.transposed and b.pitch or 1, b.transposed and 1 or b.pitch })
    return assign(c:reshape { batch, plan.m, plan.n }, multiply.sum(x, y, plan.type, -1))
  end
end

---@param plan offload.ProductPlan
---@return offload.ProductLaunch
local function choose_own(plan)
  local results = plan.m * plan.n * plan.batch
  if direct.suits(plan) then return direct.own(plan) end
  if results <= FEW_RESULTS and plan.k >= LONG_SUM then return by_reduction(plan) end
  if plan.m == 1 or plan.n == 1 then return vectors(plan) end
  return (programs.tuning[plan.device].gpu and tiles or panels)(plan)
end

---@param left offload.Leaf
---@param right offload.Leaf
---@param of offload.Type
---@param batch integer[]
---@param shape offload.SharedShape
---@return offload.ProductPlan
function multiply.plan(left, right, of, batch, shape)
  local a, b = left._shape.sizes, right._shape.sizes
  local plan = { device = left._device, type = of, shape = shape, m = a[#a - 1] or 1, n = b[2] and b[#b] or 1, k = a[#a], batch = 1 }
  if shape.size == 0 or plan.k == 0 then return plan end
  local function lay_out_both(converted)
    plan.m, plan.batch = a[#a - 1] or 1, shape.size // ((a[#a - 1] or 1) * plan.n)
    plan.a, plan.b = lay_out(left, batch, plan.m, plan.k, converted), lay_out(right, batch, plan.k, plan.n, converted)
    -- A batch that shares its second factor is one tall product, if its rows are evenly spaced.
    if plan.b.step == 0 and plan.m == 1 and not plan.a.transposed and plan.a.step >= plan.k and plan.a.step <= MOST_PITCH then
      plan.a.pitch = plan.a.step
    end
    if plan.b.step == 0 and not plan.a.transposed and plan.a.step == plan.m * plan.a.pitch then
      plan.m, plan.batch, plan.a.step = plan.m * plan.batch, 1, 0
    end
  end
  lay_out_both()
  local by_library = suits_library(plan)
  if by_library then lay_out_both(of) end
  plan.launch = by_library and direct.library(plan) or choose_own(plan)
  return plan
end

--- All the memory that a factor spans, and whether that is a handle of our own.
---@param leaf offload.Leaf
---@param factor offload.Factor
---@return any memory
---@return offload.Array? owned
local function memory_of(leaf, factor)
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
  local a, _ <close> = memory_of(left, plan.a)
  local b, _ <close> = memory_of(right, plan.b)
  return (plan.launch(into, a, b))
end

return multiply
