---@meta
-- The module, devices, queues and events.

---Kernels, arrays and graphs on any CPU or GPU.
---@class offload
---@field version string this release, such as "0.2.0"
---@field null lightuserdata the null pointer, as a kernel's argument
local offload = {}

---Returns the first device that matches: a GPU if there is one, else the CPU.
---@param selector? string such as "cuda", "opencl:0" or "*:cpu"; by default OFFLOAD_DEVICE
---@return offload.Device
function offload.device(selector) end

---Lists the devices that match, the preferred one first.
---@param selector? string
---@return offload.Device[]
function offload.devices(selector) end

---Caps the bytes in this Lua state's arrays, or the time that a wait may last before it cancels
---the work and raises. false lifts a limit, and one that is not named stays as it is.
---@param limits { memory: integer|false|nil, seconds: number|false|nil }
function offload.limit(limits) end

---Reads a monotonic clock, in seconds.
---@return number
function offload.clock() end

---An amount of local memory for each group.
---@class offload.Scratch
---@field nbytes integer

---Makes the argument for a kernel's `local` pointer: room for `count` elements of a type, or for `count` bytes.
---@param count integer|offload.Param
---@param dtype? offload.Dtype
---@return offload.Scratch
function offload.scratch(count, dtype) end

---An in-order queue of work.
---@class offload.Queue
---@field device offload.Device
local Queue = {}

---Launches a kernel on this queue.
---@param kernel offload.Kernel
---@param range any n, or { nx, ny, nz, group = ..., offset = ... }
---@param ... any the kernel's arguments
---@return any node only in a capture
function Queue:launch(kernel, range, ...) end

---Waits for all of the queue's work.
function Queue:sync() end

---Stops the queue's running work, drops the launches behind it, and returns when it has ended.
---Arrays hold what had been written. Raises if the work cannot be stopped.
function Queue:cancel() end

---Marks this point of the queue in an event, a new one by default.
---@param event? offload.Event
---@return offload.Event
function Queue:record(event) end

---Orders the queue's later work after an event's latest record, or its nth.
---@param event offload.Event
---@param n? integer
function Queue:wait(event, n) end

---Lets go of the queue; work already submitted still runs.
function Queue:close() end

---A CPU or a GPU. It is also its own default queue.
---@class offload.Device: offload.Queue
---@field id string such as "opencl:0"
---@field name string the vendor's name for it
---@field backend string "host", "opencl", "level_zero" or "cuda"
---@field type "cpu"|"gpu"|"accelerator"
local Device = {}

---@class offload.DeviceInfo
---@field id string
---@field name string
---@field backend string
---@field type string
---@field vendor string
---@field driver string
---@field target? string what `offload compile --target` takes for it
---@field compute_units integer
---@field max_group integer
---@field max_group_sizes integer[]
---@field memory integer
---@field max_allocation integer
---@field local_memory integer
---@field features table<string, boolean>

---Returns the device's names, limits and features.
---@return offload.DeviceInfo
function Device:info() end

---Tells whether the device has a feature, such as "f64" or "ipc". `dev:info().features` lists them.
---@param feature string
---@return boolean
function Device:has(feature) end

---Returns the bytes in arrays, in the pool, and the most that arrays ever held.
---@return { used: integer, cached: integer, peak: integer }
function Device:memory() end

---Waits for the device, and gives the pool's memory back to the driver.
function Device:trim() end

---Counts launches, and transfers between the host and the device.
---@return table<"launches"|"uploads"|"downloads"|"uploaded_bytes"|"downloaded_bytes", integer>
function Device:counters() end

---Makes another in-order queue.
---@return offload.Queue
function Device:queue() end

---Makes an event to record into.
---@param opts? { ipc: boolean? }
---@return offload.Event
function Device:event(opts) end

---Launches a kernel on the default queue.
---@param kernel offload.Kernel
---@param range any
---@param ... any
---@return any node only in a capture
function Device:launch(kernel, range, ...) end

---Waits for the default queue.
function Device:sync() end

---Cancels the work of all this Lua state's queues on the device.
function Device:cancel() end

---Marks this point of the default queue in an event, a new one by default.
---@param event? offload.Event
---@return offload.Event
function Device:record(event) end

---Orders the default queue's later work after an event's latest record, or its nth.
---@param event offload.Event
---@param n? integer
function Device:wait(event, n) end

---Builds a program that the host application registered.
---@param name string
---@return offload.Program
function Device:registered(name) end

---A point in a queue, recorded any number of times.
---@class offload.Event
---@field count integer how often it was recorded
---@field device offload.Device
local Event = {}

---Tells whether the latest record has completed.
---@return boolean
function Event:ready() end

---Blocks until the latest record, or the nth, has completed; false on a time-out.
---@param seconds? number
---@param n? integer
---@return boolean
function Event:wait(seconds, n) end

---Yields the running coroutine, with the event as its value, until the record has completed.
function Event:await() end

---Returns a file descriptor that is readable once the latest record has completed.
---@return integer
function Event:descriptor() end

---Returns the device's seconds from an earlier event to this one.
---@param earlier offload.Event
---@return number
function Event:since(earlier) end

---Lets go of the event and its descriptor.
function Event:close() end

---The C module, which only the Lua layer uses.
---@class offload.core
---@field api offload
---@field has_layer boolean? the Lua layer has been added to it
---@field methods table<string, table<string, any>> by type name
---@field table_methods table<string, table<string, function>> for help: those of the types that are Lua tables
---@field metatables table<string, table<string, any>>
local core = {}

---Takes the caller's folder for the Lua layer, whose lines errors pass over.
function core.locate_layer() end

---Raises at the user's line.
---@param message string
function core.fail(message) end

---Makes each function of a table refuse more arguments than it declares.
---@param functions table
---@param owner string "offload", "offload.math" and so on, or the type that they are methods of
function core.limit_arguments(functions, owner) end

---Counts open handles, and bytes in arrays.
---@return integer handles
---@return integer bytes
function core.live() end
