---@meta
-- Arrays and events shared between processes.

---@class offload.Array
local Array = {}

---A printable handle by which another process of this user imports this view of an `ipc = true` array.
---It first waits for the work that writes the array.
---@return string handle
function Array:export() end

---@class offload.Event
local Event = {}

---A printable handle by which another process of this user imports this `ipc = true` event.
---@return string handle
function Event:export() end

---@class offload.Device
local Device = {}

---The array or the event that a handle names, with no copy.
---@param handle string
---@return offload.Array|offload.Event|any
function Device:import(handle) end

---@class offload.core
local core = {}

---Waits for an array, and gives its address and a handle that keeps it, if it is one run of host memory.
---@param array offload.Array
---@param writes boolean
---@return lightuserdata? address
---@return offload.Array keeper
function core.expose(array, writes) end
