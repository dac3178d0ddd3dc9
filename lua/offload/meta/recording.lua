---@meta
-- Recording, replaying and profiling.

---@class offload.ReplayOptions
---@field device? offload.Device|string
---@field kernel? string only this kernel's launches
---@field source? string a file whose kernels replace the recorded ones
---@field group? integer|integer[] for launches of as many dimensions
---@field times? integer timed runs of each launch
---@field tolerance? number the relative error allowed in floats

---@class offload.ReplayDifference
---@field launch integer
---@field kernel string
---@field place string
---@field index integer
---@field expected number
---@field got number

---@class offload.ReplayReport
---@field ok boolean
---@field launches integer
---@field differing integer
---@field exact boolean
---@field max_error number
---@field device string?
---@field difference offload.ReplayDifference?
---@field timings { kernel: string, launches: integer, seconds: number }[]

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
