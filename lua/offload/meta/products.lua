---@meta
-- Matrix products. The functions are in lua/offload/compute/products.

---@class offload.Computing
local Computing = {}

---Multiplies the matrices in the last two axes, and broadcasts the other axes. A 1-D array is a vector.
---@param y any
---@param opts? { out: any? }
---@return any
function Computing:matmul(y, opts) end

---Sums products over the last `axes` of this array and the first of `y` (2 by default), or over two lists of axes.
---@param y any
---@param opts? { axes: integer|integer[][]|nil, out: any? }
---@return any
function Computing:tensordot(y, opts) end

---Gives the dot products along an axis, by default the last. It conjugates this array, and broadcasts the other axes.
---@param y any
---@param opts? { axis: integer?, out: any? }
---@return any
function Computing:vecdot(y, opts) end

---@class offload.core
---@field library fun(device: offload.Device, routine: string): string?, string?
---@field list_libraries fun(device: offload.Device): string[]
