---@meta
-- Reductions, running totals, searching and sorting. The functions are in lua/offload/compute.

---@class offload.Along
---@field axis? integer|integer[] by default all; a negative one counts from the end
---@field keepdims? boolean keeps those axes, with a size of 1
---@field out? any an array to store the result in

---@class offload.TotalOptions: offload.Along
---@field dtype? offload.Dtype that the elements are converted to, and of the result

---@class offload.SpreadOptions: offload.Along
---@field correction? number what to take from the count of elements: 0 by default, and 1 for a sample

---@alias offload.Running { axis: integer?, dtype: offload.Dtype?, include_initial: boolean?, out: any? }
---@alias offload.Order { axis: integer?, descending: boolean?, stable: boolean? }

---@class offload
local offload = {}

---Counts how often each of 1, 2, ... is in an array of integers, or adds up the weights of each.
---@param x any
---@param opts? { weights: any?, length: integer? }
---@return offload.Array
function offload.bincount(x, opts) end

---@class offload.Computing
local Computing = {}

---Adds up the elements, overall or along some axes.
---@param opts? offload.TotalOptions
---@return any
function Computing:sum(opts) end

---Multiplies the elements, overall or along some axes.
---@param opts? offload.TotalOptions
---@return any
function Computing:prod(opts) end

---Averages the elements, overall or along some axes.
---@param opts? offload.Along
---@return any
function Computing:mean(opts) end

---Finds the variance, overall or along some axes.
---@param opts? offload.SpreadOptions
---@return any
function Computing:var(opts) end

---Finds the standard deviation, overall or along some axes.
---@param opts? offload.SpreadOptions
---@return any
function Computing:std(opts) end

---Finds the least element, overall or along some axes.
---@param opts? offload.Along
---@return any
function Computing:min(opts) end

---Finds the greatest element, overall or along some axes.
---@param opts? offload.Along
---@return any
function Computing:max(opts) end

---Finds the index of the first least element, overall or along one axis.
---@param opts? offload.Along
---@return any
function Computing:argmin(opts) end

---Finds the index of the first greatest element, overall or along one axis.
---@param opts? offload.Along
---@return any
function Computing:argmax(opts) end

---Tells whether any element is not zero, overall or along some axes.
---@param opts? offload.Along
---@return any
function Computing:any(opts) end

---Tells whether no element is zero, overall or along some axes.
---@param opts? offload.Along
---@return any
function Computing:all(opts) end

---Counts the elements that are not zero, overall or along some axes.
---@param opts? offload.Along
---@return any
function Computing:count_nonzero(opts) end

---Adds up the products with an array of the same shape.
---@param other any
---@param opts? { out: any? }
---@return any
function Computing:dot(other, opts) end

---Gives the running sums, of all elements in order or along an axis.
---@param opts? offload.Running
---@return offload.Array
function Computing:cumulative_sum(opts) end

---Gives the running sums; a short name for cumulative_sum.
---@param opts? offload.Running
---@return offload.Array
function Computing:cumsum(opts) end

---Gives the running products, of all elements in order or along an axis.
---@param opts? offload.Running
---@return offload.Array
function Computing:cumulative_prod(opts) end

---Gives the elements where a mask is true, in order.
---@param mask any
---@return offload.Array
function Computing:select(mask) end

---Gives the positions of the elements that are not zero, as one array of indices for each axis.
---@return offload.Array ...
function Computing:nonzero() end

---Adds values to the elements or rows at some indices, once for each time that an index occurs.
---@param indices any
---@param values any
---@return any
function Computing:scatter_add(indices, values) end

---Sorts in place along an axis, by default the last. NaN counts as greatest.
---@param opts? offload.Order
---@return offload.Array
function Computing:sort(opts) end

---Gives a copy that is sorted along an axis, by default the last.
---@param opts? offload.Order
---@return offload.Array
function Computing:sorted(opts) end

---Gives the indices that would sort an axis, by default the last. Equal elements keep their order.
---@param opts? offload.Order
---@return offload.Array
function Computing:argsort(opts) end

---Gives the index that each value would have if it were inserted in this sorted 1-D array.
---@param values any
---@param opts? { side: "left"|"right"|nil, sorter: any? }
---@return any
function Computing:searchsorted(values, opts) end

---Gives the mask of the elements that are among those of another array.
---@param members any
---@param opts? { invert: boolean? }
---@return offload.Array
function Computing:isin(members, opts) end

---Gives the distinct elements, in ascending order.
---@return offload.Array
function Computing:unique_values() end

---Gives the distinct elements, and how often each occurs.
---@return offload.Array values
---@return offload.Array counts
function Computing:unique_counts() end

---Gives the distinct elements, and the index of each element among them.
---@return offload.Array values
---@return offload.Array inverse
function Computing:unique_inverse() end

---Gives the distinct elements, where each first occurs, the index of each element among them, and their counts.
---@return offload.Array values
---@return offload.Array indices
---@return offload.Array inverse
---@return offload.Array counts
function Computing:unique_all() end
