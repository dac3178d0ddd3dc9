---@meta
-- Arrays, their views, and host arrays on other devices.

---@alias offload.Dtype "i8"|"u8"|"i16"|"u16"|"i32"|"u32"|"i64"|"u64"|"f16"|"f32"|"f64"|"c64"|"c128"|"bool"|string
---@alias offload.Shape integer|integer[]

---@class offload.ArrayOptions
---@field kind? "device"|"host"|"shared" where the memory lives
---@field ipc? boolean whether other processes may import it

---@class offload.MapOptions
---@field always? boolean copy even if the range is mapped already, or stays mapped
---@field present? boolean raise unless the range is mapped already
---@field close? boolean under "usm", give the device a copy all the same

---@class offload
local offload = {}

---Declares, once, what this Lua state needs of every device.
---@param requirements { unified_shared_memory: boolean? }
function offload.requires(requirements) end

---Sets whether later maps prefault memory that they use in place, and pin memory that they copy.
---@param opts { prefault: boolean?, lock: boolean? }
function offload.map_options(opts) end

---@class offload.Device
local Device = {}

---Makes an array from nested tables, a number, a string of bytes, or another array.
---@param data any
---@param dtype? offload.Dtype|table or the options, which may hold it
---@param opts? offload.ArrayOptions
---@return offload.Array
function Device:array(data, dtype, opts) end

---Makes an array whose elements are not set.
---@param shape offload.Shape
---@param dtype? offload.Dtype|table or the options, which may hold it
---@param opts? offload.ArrayOptions
---@return offload.Array
function Device:empty(shape, dtype, opts) end

---Makes an array of zeros.
---@param shape offload.Shape
---@param dtype? offload.Dtype|table or the options, which may hold it
---@param opts? offload.ArrayOptions
---@return offload.Array
function Device:zeros(shape, dtype, opts) end

---Makes an array with one value in every element.
---@param shape offload.Shape
---@param value number|boolean
---@param dtype? offload.Dtype|table or the options, which may hold it
---@param opts? offload.ArrayOptions
---@return offload.Array
function Device:full(shape, value, dtype, opts) end

---Makes an array of 0 to n - 1.
---@param n integer
---@param dtype? offload.Dtype|table or the options, which may hold it
---@param opts? offload.ArrayOptions
---@return offload.Array
function Device:arange(n, dtype, opts) end

---Maps a host array, and returns the device's array; closing that unmaps with the same kind.
---@param host offload.Array
---@param kind "to"|"from"|"tofrom"|"alloc"
---@param opts? offload.MapOptions
---@return offload.Array
function Device:map(host, kind, opts) end

---Lowers a mapping's reference count by one. At zero the mapping ends, and "from" and "tofrom" copy back.
---@param host offload.Array
---@param kind "to"|"from"|"tofrom"|"alloc"|"release"|"delete"
---@param opts? offload.MapOptions
function Device:unmap(host, kind, opts) end

---Copies a mapped range to or from the device, and changes no count.
---@param host offload.Array
---@param direction "to"|"from"
---@param opts? offload.MapOptions
function Device:update(host, direction, opts) end

---Lists the device's mappings, the oldest first.
---@return { host: offload.Array, count: number, nbytes: integer, locked: boolean, global: string? }[]
function Device:mappings() end

---Pins a host array, so that copies to and from this device are direct and asynchronous.
---@param host offload.Array
function Device:lock(host) end

---Lowers a lock's count by one. At zero the array is no longer pinned.
---@param host offload.Array
function Device:unlock(host) end

---Tells whether maps use the host's memory in place, and why.
---@return "usm"|"auto"|false
function Device:zero_copy() end

---@class offload.Program
local Program = {}

---Binds a program-scope variable to a host array, whose value it takes.
---@param name string
---@param host offload.Array
function Program:bind(name, host) end

---Elements of one type on a device, in row-major order, or a view of some.
---@class offload.Array
---@field shape integer[]
---@field dtype offload.Dtype
---@field size integer the number of elements
---@field nbytes integer
---@field range integer[] the shape backwards, as a launch takes it
---@field device offload.Device
---@field kind "device"|"host"|"shared"
---@field contiguous boolean false for a strided view
---@field [integer] any an element, or a view of a row
---@field [table|offload.Array] any by a list of positions and ranges, an array of indices, or a mask
---@operator len: integer
local Array = {}

---Reads the elements into nested tables.
---@return any
function Array:totable() end

---Reads the elements into a string.
---@return string
function Array:bytes() end

---Reads the element of an array that has only one.
---@return any
function Array:item() end

---Sets the elements from tables, a string of bytes or an array.
---@param data any
---@return offload.Array
function Array:write(data) end

---Sets every element to one value.
---@param value any
---@return offload.Array
function Array:fill(value) end

---Sets the elements from an array of the same type and shape, on any device.
---@param source any
---@return offload.Array
function Array:copy(source) end

---Returns a new contiguous array with the same elements.
---@param opts? offload.ArrayOptions
---@return offload.Array
function Array:clone(opts) end

---Returns a new array with the same elements on a device.
---@param device offload.Device
---@param opts? offload.ArrayOptions
---@return offload.Array
function Array:to(device, opts) end

---Returns a view of the indices from first to last along an axis, the first by default.
---@param first integer
---@param last integer
---@param axis? integer
---@param step? integer takes every step-th index
---@return offload.Array
function Array:slice(first, last, axis, step) end

---Returns a view with the axes in another order, by default backwards.
---@param axes? integer[]
---@return offload.Array
function Array:transpose(axes) end

---Returns a view with another shape, one of whose sizes may be -1.
---@param shape offload.Shape
---@return offload.Array
function Array:reshape(shape) end

---Returns a view of the same bytes as another type.
---@param dtype offload.Dtype
---@return offload.Array
function Array:view(dtype) end

---Lets go of the array; its views, graphs and work in flight keep the memory.
function Array:close() end
