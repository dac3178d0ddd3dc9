--- matmul, tensordot and vecdot: their shapes, types and errors.
local core = require "offload.core"
local arguments = require "offload.compute.manipulation.arguments"
local assign = require "offload.compute.expressions.assignment"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local leaves = require "offload.compute.expressions.leaves"
local pending = require "offload.compute.expressions.pending"
local programs = require "offload.compute.programs"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

local move = table.move

local methods = {}

--- The kernels and libraries, which are loaded by the first product.
local function engine() return require "offload.compute.products.multiply" end

--- Two operands as terms, and the type of their product.
---@param take fun(value: any, action: string): offload.Term
---@param action string
---@param x any
---@param y any
---@return any left
---@return any right
---@return offload.Type
local function read_factors(take, action, x, y)
  local left, right = take(x, action), take(y, action)
  expression.check_devices(left._device, right._device)
  return left, right, types.promote(left._form.type, right._form.type, left._device)
end

---@param action string
---@param left offload.Term
---@param right offload.Term
---@param why string
local function refuse(action, left, right, why)
  core.fail(("%s cannot multiply the shapes %s and %s: %s"):format(action, left._shape.text, right._shape.text, why))
end

--- The array for a result, after checking that it suits.
---@param action string
---@param out any
---@param device offload.Device
---@param shape offload.SharedShape
---@return offload.Leaf
local function read_out(action, out, device, shape)
  local target = expression.target(out, action)
  if target._device ~= device or target._shape ~= shape then
    core.fail(("%s stores into an array of the shape %s on %s, got %s%s on %s"):format(action, shape.text, device.id,
      target._form.type.name, target._shape.text, target._device.id))
  end
  return target
end

--- Whether a product can be written while its factor is read. A param may come to hold anything.
---@param target offload.Leaf
---@param factor offload.Leaf
---@return boolean
local function is_apart(target, factor)
  return not (target.param or factor.param or core.overlaps(target.array, factor.array))
end

--- Runs a product into a new array or into `out`, and returns what the caller is to get.
---@param action string
---@param plan offload.ProductPlan
---@param shape offload.SharedShape with as many elements as the plan's
---@param left offload.Leaf
---@param right offload.Leaf
---@param out any
---@return any
local function deliver(action, plan, shape, left, right, out)
  local target = out ~= nil and read_out(action, out, plan.device, shape)
  local suits = target and target.dense and target._form.type == plan.type
  if target and suits and is_apart(target, left) and is_apart(target, right) then
    local node = engine().run(plan, left, right, target.argument)
    return node and pending.returns_nodes() and node or out
  end
  local result = core.result(plan.device, shape.sizes, plan.type.name)
  engine().run(plan, left, right, result)
  if not target then return result end
  local closing <close> = result
  return assign(out, closing)
end

---@param left offload.Leaf
---@param right offload.Leaf
---@param of offload.Type
---@return offload.ProductPlan
local function plan_matmul(left, right, of)
  local a, b = left._shape.sizes, right._shape.sizes
  if not (a[1] and b[1]) then refuse("matmul", left, right, "each needs an axis; scale an array with *") end
  local k, other_k = a[#a], b[#b - 1] or b[1]
  if k ~= other_k then refuse("matmul", left, right, ("rows of %d meet columns of %d"):format(k, other_k)) end
  for i = 2, math.min(#a, #b) - 1 do
    local p, q = a[#a - i], b[#b - i]
    if p ~= q and p ~= 1 and q ~= 1 then
      refuse("matmul", left, right, ("batches of %d and %d do not broadcast"):format(p, q))
    end
  end
  local batch = shapes.broadcast(shapes.of(move(a, 1, #a - 2, 1, {})), shapes.of(move(b, 1, #b - 2, 1, {}))).sizes
  local sizes = move(batch, 1, #batch, 1, {})
  sizes[#sizes + 1] = a[#a - 1]
  sizes[#sizes + 1] = b[2] and b[#b]
  return engine().plan(left, right, of, batch, shapes.of(core.check_shape(sizes)))
end

--- The latest plans, by device and by the layouts of both factors.
local MOST_PLANS = 1024
local plans, plan_count = { built = {} }, 0

---@param leaf offload.Leaf
---@return string
local function layout_of(leaf)
  return leaf._form.type.name .. leaf._shape.text .. (leaf.dense and "" or table.concat(leaves.strides(leaf), " "))
end

---@param _ offload.Device
---@param ... any
---@return offload.ProductPlan
local function make_plan(_, ...)
  plan_count = plan_count % MOST_PLANS + 1
  if plan_count == MOST_PLANS then plans.built = {} end
  return plan_matmul(...)
end

---@param x any
---@param y any
---@param action string
---@param sizes? integer[] of the result, in place of its own
---@param out any
---@return any
local function matmul(x, y, action, sizes, out)
  local left, right, of = read_factors(expression.target, action, x, y)
  local plan = programs.cached(plans, left._device, layout_of(left) .. layout_of(right), make_plan, left, right, of)
  return deliver(action, plan, sizes and shapes.of(sizes) or assert(plan.shape), left, right, out)
end

function methods.matmul(x, y, options) return matmul(x, y, "matmul", nil, check_options(options, "out").out) end

--- The axes of each operand that tensordot sums over.
---@param given any
---@param left_rank integer
---@param right_rank integer
---@return integer[]
---@return integer[]
local function read_summed(given, left_rank, right_rank)
  local first, second = {}, {}
  if arguments.is_list(given) then
    local both = arguments.list(given, "the axes")
    if #both ~= 2 then core.fail "tensordot takes a count of axes, or two lists, such as { { 1, 3 }, { 2, 1 } }" end
    first, second = arguments.axes(both[1], left_rank), arguments.axes(both[2], right_rank)
    if #first ~= #second then core.fail(("tensordot cannot pair %d axes with %d"):format(#first, #second)) end
    return first, second
  end
  local count = arguments.integer(given, "the count of axes", 0)
  if count > math.min(left_rank, right_rank) then
    core.fail(("tensordot cannot sum over %d axes of arrays that have %d and %d"):format(count, left_rank, right_rank))
  end
  for i = 1, count do first[i], second[i] = left_rank - count + i, i end
  return first, second
end

--- An operand as a matrix, whose rows run along the summed axes. Adds the sizes of the other axes to `kept`.
---@param value any
---@param summed integer[]
---@param kept integer[]
---@return offload.Array
local function as_matrix(value, summed, kept)
  local sizes, is_summed, others, rows, length = value.shape, {}, {}, 1, 1
  for _, axis in ipairs(summed) do is_summed[axis], length = true, length * sizes[axis] end
  for axis, size in ipairs(sizes) do
    if not is_summed[axis] then others[#others + 1], kept[#kept + 1], rows = axis, size, rows * size end
  end
  local function ordered(before, after)
    return sizes[2] and value:permute_dims(move(after, 1, #after, #before + 1, { table.unpack(before) })) or value
  end
  local by_columns = ordered(summed, others)
  if by_columns.contiguous then return by_columns:reshape { length, rows }:transpose() end
  local by_rows = ordered(others, summed)
  if #others == 1 and #summed == 1 then return by_rows end
  return (by_rows.contiguous and by_rows or by_rows:clone()):reshape { rows, length }
end

function methods.tensordot(x, y, options)
  options = check_options(options, "axes out")
  local left, right = read_factors(expression.target, "tensordot", x, y)
  local a, b, sizes = left._shape.sizes, right._shape.sizes, {}
  local first, second = read_summed(options.axes == nil and 2 or options.axes, #a, #b)
  for i, axis in ipairs(first) do
    if a[axis] ~= b[second[i]] then
      refuse("tensordot", left, right,
        ("axis %d has %d elements, and axis %d has %d"):format(axis, a[axis], second[i], b[second[i]]))
    end
  end
  local rows = as_matrix(left.param or left.array, first, sizes)
  local columns = as_matrix(right.param or right.array, second, sizes):transpose()
  return matmul(rows, columns, "tensordot", core.check_shape(sizes), options.out)
end

function methods.vecdot(x, y, options)
  options = check_options(options, "axis out")
  local left, right, of = read_factors(expression.take, "vecdot", x, y)
  local a, b = left._shape.sizes, right._shape.sizes
  if not (a[1] and b[1]) then refuse("vecdot", left, right, "each needs an axis") end
  local axis = options.axis == nil and -1 or options.axis
  local p, q = arguments.axis(axis, #a), arguments.axis(axis, #b)
  if a[p] ~= b[q] then refuse("vecdot", left, right, ("vectors of %d meet vectors of %d"):format(a[p], b[q])) end
  if #a - p ~= #b - q then x, y, p = x:astype(of.name):moveaxis(p, -1), y:astype(of.name):moveaxis(q, -1), #a end
  local sums = engine().sum(left._form.type.part and core.api.math.conj(x) or x, y, of, p - #a - 1)
  if options.out == nil then return sums:eval() end
  read_out("vecdot", options.out, left._device, shapes.of(sums.shape))
  return assign(options.out, sums)
end

return { methods = methods, functions = {} }
