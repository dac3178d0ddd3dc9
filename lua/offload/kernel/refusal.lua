--- The error by which any stage says that a function cannot be a kernel.
local core = require "offload.core"

local refusal = {}

---@class offload.Refusal
---@field reason string
---@field where? string "file:line"
local Refusal = {}

---@param reason string
---@param ... any for string.format
function refusal.raise(reason, ...)
  error(setmetatable({ reason = select("#", ...) > 0 and reason:format(...) or reason }, Refusal), 0)
end

---@param problem any
---@return boolean
function refusal.is(problem) return getmetatable(problem) == Refusal end

--- Calls `fn`, and turns a refusal into an error for the user.
---@generic T
---@param fn fun(...: any): T
---@param ... any
---@return T
function refusal.report(fn, ...)
  local done, result = pcall(fn, ...)
  if done then return result end
  if not refusal.is(result) then error(result, 0) end
  if result.where then error(("%s: in a kernel: %s"):format(result.where, result.reason), 0) end
  return core.fail("this function cannot be a kernel: " .. result.reason)
end

return refusal
