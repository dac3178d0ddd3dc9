---@meta
-- Reductions, running totals, searching and sorting. The functions are in lua/offload/compute.

---@alias offload.Along { axis: integer?, out: any? }

---@class offload.Computing
local Computing = {}

---Adds up the elements, overall or along an axis.
---@param opts? offload.Along
---@return any
function Computing:sum(opts) end

---Averages the elements, overall or along an axis.
---@param opts? offload.Along
---@return any
function Computing:mean(opts) end

---Finds the least element, overall or along an axis.
---@param opts? offload.Along
---@return any
function Computing:min(opts) end

---Finds the greatest element, overall or along an axis.
---@param opts? offload.Along
---@return any
function Computing:max(opts) end

---Finds the index of the first least element, overall or along an axis.
---@param opts? offload.Along
---@return any
function Computing:argmin(opts) end

---Finds the index of the first greatest element, overall or along an axis.
---@param opts? offload.Along
---@return any
function Computing:argmax(opts) end

---Tells whether any element is not zero, overall or along an axis.
---@param opts? offload.Along
---@return any
function Computing:any(opts) end

---Tells whether no element is zero, overall or along an axis.
---@param opts? offload.Along
---@return any
function Computing:all(opts) end

---Adds up the products with an array of the same shape.
---@param other any
---@param opts? { out: any? }
---@return any
function Computing:dot(other, opts) end

---Gives the running sums, of all elements in order or along an axis.
---@param opts? offload.Along
---@return offload.Array
function Computing:cumsum(opts) end

---Gives the elements where a mask is true, in order.
---@param mask any
---@return offload.Array
function Computing:select(mask) end

---Sorts in place along an axis, by default the last, with NaN last.
---@param opts? { axis: integer? }
---@return offload.Array
function Computing:sort(opts) end

---Gives the positions of the elements that are not zero, as one array of indices for each axis.
---@return offload.Array ...
function Computing:nonzero() end
