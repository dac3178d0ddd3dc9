---@meta
-- Kernels in Lua. The functions are in lua/offload/kernel.

---@class offload.LuaKernelOptions
---@field name? string for errors and profiles, in place of its file and line
---@field real? "f32"|"f64" the type of its floats; by default f64 only if it touches an f64 array
---@field checks? boolean false leaves its indices and conversions unchecked
---@field fast_math? boolean

---@class offload.LuaReduceOptions: offload.LuaKernelOptions
---@field out? any an array of one element, which gets the result with no wait

---@class offload.Device
local Device = {}

---Runs a Lua function once for each point of a range, in parallel. The function gets the point's
---indices, which start at 1, and its upvalues are read at each launch.
---@param range any a number, a shape, or an array that stands for its shape
---@param fn function
---@param opts? offload.LuaKernelOptions
---@return any node in a capture
function Device:each(range, fn, opts) end

---Combines what a Lua function returns at each point of a range.
---@param operation "sum"|"min"|"max"
---@param range any a number, a shape, or an array that stands for its shape
---@param fn function
---@param opts? offload.LuaReduceOptions
---@return any
function Device:reduce(operation, range, fn, opts) end

---A kernel that dev:kernel made of a Lua function. Call it with a range and its arguments.
---@class offload.LuaKernel: offload.Kernel
---@overload fun(range: any, ...: any): any
local LuaKernel = {}

---Returns the OpenCL C that a launch with these arguments runs.
---@param range any
---@param ... any
---@return string
function LuaKernel:source(range, ...) end

---Runs the function as plain Lua, one point after another, for debugging.
---@param range any
---@param ... any
function LuaKernel:interpret(range, ...) end

---Replaces the function, in every graph and choice too. If one of them refuses it, nothing changes.
---@param fn function
---@return offload.LuaKernel
function LuaKernel:reload(fn) end

---Two to four floats, with arithmetic on each component.
---@class offload.Vector
---@field x number
---@field y number
---@field z? number
---@field w? number
---@operator add: offload.Vector
---@operator sub: offload.Vector
---@operator mul: offload.Vector
---@operator div: offload.Vector
---@operator unm: offload.Vector
local Vector = {}

---Returns the sum of the products of two vectors' components.
---@param other offload.Vector
---@return number
function Vector:dot(other) end

---Returns the cross product of two vectors of three components.
---@param other offload.Vector
---@return offload.Vector
function Vector:cross(other) end

---Returns the vector's Euclidean length.
---@return number
function Vector:length() end

---Returns the vector divided by its length.
---@return offload.Vector
function Vector:normalize() end

---@class offload
---@field atomic offload.Atomic changes to an element that work-items share
---@field group offload.Group the work-group of a Lua kernel
---@field subgroup offload.Subgroup the work-items of a group that run in step
local offload = {}

---Applies a Lua function to the elements of arrays. The result is an expression, which is broadcast
---and fused like any other.
---@param fn function
---@param ... any arrays and numbers
---@return offload.Array|any
function offload.apply(fn, ...) end

---Returns `n`. A kernel is compiled for each of its values, and unrolls a short loop that has it as the limit.
---@param n integer known at the launch, and the same in every work-item
---@return integer
function offload.fixed(n) end

---Makes a vector of two to four numbers, or of a row or a list. It works in a kernel and outside one.
---@param ... any
---@return offload.Vector
function offload.vec(...) end

---@class offload.Math
local Math = {}

---Returns element `n` of what dev:random gives for this seed. It works in a kernel and outside one.
---@param seed integer
---@param n integer
---@return number
function Math.uniform(seed, n) end

---Returns element `n` of what dev:random gives for this seed and `dist = "normal"`.
---@param seed integer
---@param n integer
---@return number
function Math.normal(seed, n) end

---@class offload.Atomic
local Atomic = {}

---Adds to an element of an array or a row, and returns its old value.
---@param a any
---@param i integer
---@param x number
---@return number
function Atomic.add(a, i, x) end

---Lowers an element to at most `x`, and returns its old value.
---@param a any
---@param i integer
---@param x number
---@return number
function Atomic.min(a, i, x) end

---Raises an element to at least `x`, and returns its old value.
---@param a any
---@param i integer
---@param x number
---@return number
function Atomic.max(a, i, x) end

---Replaces an element, and returns its old value.
---@param a any
---@param i integer
---@param x number
---@return number
function Atomic.exchange(a, i, x) end

---Replaces an element by `new` if it equals `old`, and returns the value that it had.
---@param a any
---@param i integer
---@param old number
---@param new number
---@return number
function Atomic.compare_exchange(a, i, old, new) end

---@class offload.Group
local Group = {}

---Returns the work-item's position in its group, from 1.
---@param axis? integer 1 by default
---@return integer
function Group.index(axis) end

---Returns the group's position among the groups, from 1.
---@param axis? integer 1 by default
---@return integer
function Group.id(axis) end

---Returns how many work-items the group has along an axis.
---@param axis? integer 1 by default
---@return integer
function Group.size(axis) end

---Waits until all of the group have come here, and shows each what the others have written.
function Group.barrier() end

---Returns an array that the group shares. Its first contents are undefined.
---@param shape offload.Shape
---@param dtype? offload.Dtype by default the type of the kernel's floats
---@return any
function Group.array(shape, dtype) end

---Returns the sum of the group's values. All of the group must call it.
---@param x number
---@return number
function Group.sum(x) end

---Returns the least of the group's values. All of the group must call it.
---@param x number
---@return number
function Group.min(x) end

---Returns the greatest of the group's values. All of the group must call it.
---@param x number
---@return number
function Group.max(x) end

---@class offload.Subgroup
local Subgroup = {}

---Returns the work-item's position in its sub-group, from 1.
---@return integer
function Subgroup.index() end

---Returns how many work-items the sub-group has.
---@return integer
function Subgroup.size() end

---Returns the sum of the sub-group's values. All of the sub-group must call it.
---@param x number
---@return number
function Subgroup.sum(x) end

---Returns the least of the sub-group's values. All of the sub-group must call it.
---@param x number
---@return number
function Subgroup.min(x) end

---Returns the greatest of the sub-group's values. All of the sub-group must call it.
---@param x number
---@return number
function Subgroup.max(x) end

---Returns the `x` of the work-item at that position in the sub-group, which must call it too.
---@param x number
---@param index integer from 1
---@return number
function Subgroup.shuffle(x, index) end

---@class offload.core
---@field families table<offload.Device, table<any, table<any, offload.Family>>> by code, then by options
---@field lua_kernel_metatable table
local core = {}

---A number that is the same for all values that one translation suits, and for a string or a function
---what tells it from others: the string, a Lua function's dump, or a C function itself.
---@param value any
---@return integer class
---@return any identity
function core.classify(value) end

---@param fn function
---@param index integer
---@return any
function core.upvalue(fn, index) end

---The greatest power of two up to 32 that divides the array's address, or 0 if it is strided.
---@param array offload.Array
---@return integer
function core.alignment(array) end

---@param member offload.Member
---@param device offload.Device
---@param choose fun(...: integer): userdata? gives the binding for some values of the member's measures
---@return userdata plan
function core.plan_launches(member, device, choose) end

---@param kernel offload.Kernel
---@param inputs offload.IrNode[]
---@return userdata binding
function core.bind_inputs(kernel, inputs) end

---@param state offload.KernelState
---@return offload.LuaKernel
function core.lua_kernel(state) end

---@param kernel any
---@return offload.KernelState?
function core.lua_kernel_state(kernel) end

---Tells C that a param is the range of a Lua kernel's node, which its graph or choice must hold.
---@param anchor offload.Param
function core.note_anchor(anchor) end

---@param changes { launches: table<any, offload.Lowered> }
function core.replace_launches(changes) end

---Collects garbage, in a state that may have no collectgarbage.
function core.collect() end
