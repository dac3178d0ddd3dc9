---@meta
-- Recording, replaying and profiling.

---@class offload.ReplayOptions
---@field device? offload.Device|string by default OFFLOAD_DEVICE, else the recorded device, else the default one
---@field kernel? string only this kernel's launches
---@field source? string a file whose kernels replace the recorded ones
---@field group? integer|integer[] for launches of as many dimensions
---@field times? integer timed runs of each launch, of which the best counts
---@field tolerance? number the relative error allowed in floats; 0 asks for the same bits

---@class offload.ReplayDifference
---@field launch integer
---@field kernel string
---@field place string the argument or variable
---@field index integer of the element, from 1
---@field expected number
---@field got number

---@class offload.ReplayReport
---@field ok boolean no launch differed
---@field launches integer how many ran
---@field differing integer how many of those differed
---@field exact boolean no comparison had a tolerance
---@field max_error number the largest error of a floating-point element
---@field device string? the id of the last launch's device
---@field difference offload.ReplayDifference? the first
---@field timings { kernel: string, launches: integer, seconds: number }[] with `times`; the costliest first

---@class offload
local offload = {}

---Calls `fn`, and saves each launch that it makes, with its code and its memory before and after.
---@param path string
---@param fn function
---@param ... any
---@return any ...
function offload.record(path, fn, ...) end

---Runs a recording again, and reports whether each launch leaves the memory that it left then.
---@param path string
---@param options offload.ReplayOptions?
---@return offload.ReplayReport
function offload.replay(path, options) end

---Calls `fn`, writes a Chrome trace of its work with device times, and prints the costliest kernels.
---@param path string
---@param fn function
---@param ... any
---@return any ...
function offload.profile(path, fn, ...) end
