--- sort, sorted and argsort. They need nothing of a vendor's.
local core = require "offload.core"
local assign = require "offload.compute.expressions.assignment"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local forms = require "offload.compute.expressions.forms"
local layout = require "offload.compute.reductions.layout"
local pending = require "offload.compute.expressions.pending"
local programs = require "offload.compute.programs"
local reductions = require "offload.compute.reductions.reductions"
local types = require "offload.compute.types"

local sort = {}

--- Contiguous rows to sort. The arrays may be params.
---@class offload.SortJob
---@field device offload.Device
---@field input any
---@field out any its elements are the size of keys
---@field order any positions from an earlier round, or null
---@field rows integer
---@field length integer
---@field descending integer
---@field key_type string
---@field may_overlap boolean `out` may be the input

---@param device offload.Device
---@param of offload.Type
---@param positions boolean
---@return table
local function build(device, of, positions)
  local described = require("offload.compute.sorting.keys").of(of, positions)
  return programs.tuning[device].gpu and require("offload.compute.sorting.radix").build(device, described)
    or require("offload.compute.sorting.merging").build(device, described)
end

---@param job offload.SortJob
---@param of offload.Type
---@param positions boolean
---@return any node in a capture
local function sort_rows(job, of, positions)
  local kernels = programs.cached(forms.array[of], job.device, positions and "argsort" or "sort", build, of, positions)
  job.key_type, job.order = positions and "u64" or of.name, core.api.null
  if not (positions and of.size == 8) then return kernels:run(job) end
  local out, order <close> = job.out, core.workspace(job.device, job.rows * job.length, "i64")
  job.out = order
  kernels:run(job)
  job.out, job.order = out, order
  return kernels:run(job)
end

--- A new array in which the axis is contiguous, and its view in the order of the shape.
---@param device offload.Device
---@param sizes integer[]
---@param axis integer
---@param dtype string
---@return offload.Array rows
---@return offload.Array view
local function new_rows(device, sizes, axis, dtype)
  local moved, back = { table.unpack(sizes) }, {}
  if axis < #sizes then table.insert(moved, table.remove(moved, axis)) end
  for i = 1, #sizes do back[i] = i == axis and #sizes or i > axis and i - 1 or i end
  local rows = core.workspace(device, moved, dtype)
  return rows, rows:transpose(back)
end

--- Stores the sorted elements of `value`, or their positions, in a target of its shape.
---@param action string
---@param value any
---@param options any
---@param target? offload.Leaf the value itself; by default there is a new array
---@return any result the array, or in a capture the last node if there is a target
local function run(action, value, options, target)
  options = check_options(options, "axis descending stable")
  reductions.read_flag(options, "stable") -- every sort is
  local term, positions = target or expression.take(value, action), action == "argsort"
  local device, shape, of, sizes = term._device, term._shape, term._form.type, term._shape.sizes
  local axis = options.axis ~= nil and layout.read_axis(shape, options.axis, action) or #sizes
  types.check_real(of, action)
  local length, inner, dtype = sizes[axis] or 1, 1, positions and "i64" or of.name
  for later = axis + 1, #sizes do inner = inner * sizes[later] end
  if positions and length > 1 << 32 then
    core.fail(("argsort takes an axis of at most 2^32 elements, got %d"):format(length))
  end
  local job = { device = device, length = length, descending = reductions.read_flag(options, "descending") and 1 or 0 }
  local result = target and target.argument or core.workspace(device, sizes, dtype)
  if shape.size == 0 then return not target and result or nil end
  job.rows, job.input, job.out = shape.size // length, rawget(term, "argument"), result
  local rows, view, out, out_view
  if not (inner == 1 and rawget(term, "dense")) then
    rows, view = new_rows(device, sizes, axis, of.name)
    assign(view, value)
    job.input = rows
    if inner > 1 and positions then out, out_view = new_rows(device, sizes, axis, dtype) end
    if inner > 1 or target then job.out = out or rows end
  end
  job.may_overlap = rawequal(job.input, job.out)
  local node = sort_rows(job, of, positions)
  if not rawequal(job.out, result) then node = assign(result, out_view or view) end
  for _, temporary in pairs { rows, view, out, out_view } do temporary:close() end
  if not target then core.erase_if_cancelled(result) end
  return target and node or result
end

---@param value any
---@param options any
---@return any result the array, or in a capture the last node
function sort.sort(value, options)
  local node = run("sort", value, options, expression.target(value, "sort"))
  return pending.returns_nodes() and node or value
end

---@param value any
---@param options any
---@return offload.Array
function sort.sorted(value, options) return run("sorted", value, options) end

---@param value any
---@param options any
---@return offload.Array
function sort.argsort(value, options) return run("argsort", value, options) end

return sort
