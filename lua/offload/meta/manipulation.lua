---@meta
-- Creating and rearranging arrays. The functions are in lua/offload/compute/creation and manipulation.

---@alias offload.Axes integer|integer[] from 1, or if negative from the last

---@class offload
local offload = {}

---Joins arrays along an axis, by default the first.
---@param arrays any[]
---@param opts? { axis: integer? }
---@return offload.Array
function offload.concat(arrays, opts) end

---Joins arrays of one shape along a new axis, by default the first.
---@param arrays any[]
---@param opts? { axis: integer? }
---@return offload.Array
function offload.stack(arrays, opts) end

---Gives a grid of coordinates for each 1-D array. With "xy", the default, the first runs along the rows.
---@param arrays any[]
---@param opts? { indexing: "xy"|"ij"|nil }
---@return offload.Array ...
function offload.meshgrid(arrays, opts) end

---Gives each array at the shape that all broadcast to.
---@param arrays any[]
---@return offload.Array ...
function offload.broadcast_arrays(arrays) end

---Gives the shape that some shapes broadcast to.
---@param shapes offload.Shape[]
---@return integer[]
function offload.broadcast_shapes(shapes) end

---Gives the type that arrays, dtypes and numbers promote to.
---@param ... any
---@return offload.Dtype
function offload.result_type(...) end

---Tells whether one type promotes to another.
---@param from any a dtype or an array
---@param to offload.Dtype
---@return boolean
function offload.can_cast(from, to) end

---Tells whether a type is of a kind, such as "integral" or "real floating", or of one in a list.
---@param dtype any a dtype or an array
---@param kind string|string[]
---@return boolean
function offload.isdtype(dtype, kind) end

---Gives the limits of a float type.
---@param dtype any a dtype or an array
---@return { dtype: offload.Dtype, bits: integer, eps: number, min: number, max: number, smallest_normal: number }
function offload.finfo(dtype) end

---Gives the limits of an integer type.
---@param dtype any a dtype or an array
---@return { dtype: offload.Dtype, bits: integer, min: integer, max: integer }
function offload.iinfo(dtype) end

---Sets the stream that random arrays with no seed come from. With no argument, returns its seed and position.
---@param seed? integer
---@param position? integer
---@return integer seed
---@return integer position
function offload.seed(seed, position) end

---@class offload.Device
local Device = {}

---Makes an array of ones.
---@param shape offload.Shape
---@param dtype? offload.Dtype|table or the options, which may hold it
---@param opts? offload.ArrayOptions
---@return offload.Array
function Device:ones(shape, dtype, opts) end

---Makes a matrix with ones on the diagonal `k`, which counts to the right from the main one.
---@param rows integer
---@param columns? integer|offload.Dtype|table by default as many as the rows
---@param dtype? offload.Dtype|table or the options, which may hold it
---@param opts? { k: integer? }
---@return offload.Array
function Device:eye(rows, columns, dtype, opts) end

---Makes evenly spaced values, with the last one unless `endpoint` is false.
---@param first number
---@param last number
---@param count integer
---@param dtype? offload.Dtype|table or the options, which may hold it
---@param opts? { endpoint: boolean? }
---@return offload.Array
function Device:linspace(first, last, count, dtype, opts) end

---Makes the values of Lua's `for`, as i64 if they are integers and otherwise as f32.
---@param first number
---@param last number
---@param step? number
---@param dtype? offload.Dtype|table or the options, which may hold it
---@param opts? offload.ArrayOptions
---@return offload.Array
---@overload fun(self: offload.Device, first: number, last: number, dtype: offload.Dtype, opts: table?): offload.Array
function Device:range(first, last, step, dtype, opts) end

---@class offload.Computing
local Computing = {}

---Makes an array of this shape and type, to be written.
---@param dtype? offload.Dtype
---@param opts? table
---@return offload.Array
function Computing:empty_like(dtype, opts) end

---Makes zeros of this shape and type.
---@param dtype? offload.Dtype
---@param opts? table
---@return offload.Array
function Computing:zeros_like(dtype, opts) end

---Makes ones of this shape and type.
---@param dtype? offload.Dtype
---@param opts? table
---@return offload.Array
function Computing:ones_like(dtype, opts) end

---Makes an array of this shape and type, filled with a value.
---@param value number|boolean
---@param dtype? offload.Dtype
---@param opts? table
---@return offload.Array
function Computing:full_like(value, dtype, opts) end

---Gives the elements at some indices along an axis, or with no axis in row-major order.
---@param indices any
---@param opts? { axis: integer? }
---@return offload.Array
function Computing:take(indices, opts) end

---Gives for each index the element there along an axis, by default the last, such as those of argsort.
---@param indices any
---@param opts? { axis: integer? }
---@return offload.Array
function Computing:take_along_axis(indices, opts) end

---Puts the axes in another order.
---@param axes integer[]
---@return offload.Array
function Computing:permute_dims(axes) end

---Moves axes to other places, and keeps the rest in order.
---@param source offload.Axes
---@param destination offload.Axes
---@return offload.Array
function Computing:moveaxis(source, destination) end

---Exchanges the last two axes.
---@return offload.Array
function Computing:matrix_transpose() end

---Adds an axis of one element, by default the first.
---@param axis? offload.Axes|{ axis: offload.Axes }
---@return offload.Array
function Computing:expand_dims(axis) end

---Drops axes of one element, by default all of them.
---@param axis? offload.Axes|{ axis: offload.Axes }
---@return offload.Array
function Computing:squeeze(axis) end

---Gives a view for each position along an axis, by default the first.
---@param opts? { axis: integer? }
---@return offload.Array ...
function Computing:unstack(opts) end

---Repeats the elements to fill a shape.
---@param shape offload.Shape
---@return offload.Array
function Computing:broadcast_to(shape) end

---Reverses some axes, by default all.
---@param opts? { axis: offload.Axes? }
---@return offload.Array
function Computing:flip(opts) end

---Moves the elements on along some axes, or with no axis in row-major order. The last ones come round.
---@param shift integer|integer[]
---@param opts? { axis: offload.Axes? }
---@return offload.Array
function Computing:roll(shift, opts) end

---Repeats the whole array, so many times along each of the last axes.
---@param counts integer|integer[]
---@return offload.Array
function Computing:tile(counts) end

---Repeats each element along an axis, or with no axis in row-major order.
---@param counts any one for all, or one for each
---@param opts? { axis: integer? }
---@return offload.Array
function Computing:repeated(counts, opts) end

---Gives each matrix with zeros above the diagonal `k`.
---@param opts? { k: integer? }
---@return offload.Array
function Computing:tril(opts) end

---Gives each matrix with zeros below the diagonal `k`.
---@param opts? { k: integer? }
---@return offload.Array
function Computing:triu(opts) end

---Gives the differences of neighbours along an axis, by default the last, `n` times over.
---@param opts? { axis: integer?, n: integer?, prepend: any?, append: any? }
---@return offload.Array
function Computing:diff(opts) end
