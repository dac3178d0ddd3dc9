--- offload.refresh: reloading a program whose source has changed.
local core = require "offload.core"

--- The last source of each program that did not compile, so that polling compiles it only once.
---@type table<offload.Program, { hash: string, problem: string }>
local failures = setmetatable({}, { __mode = "k" })

---@param program offload.Program
---@return boolean
local function reload_if_changed(program)
  local was, now = core.hash_sources(program)
  if was and was == now then return false end
  local failure = failures[program]
  if failure and failure.hash == now then error(failure.problem, 0) end
  local reloaded, problem = pcall(program.reload, program)
  if reloaded then return true end
  -- A graph that refuses the new code may be gone by the next call.
  if now and tostring(problem):find "cannot compile" then failures[program] = { hash = now, problem = problem } end
  error(problem, 0)
end

---@param program offload.Program
---@return boolean? reloaded
---@return string? problem
return function(program)
  if getmetatable(program) ~= "offload.program" then
    core.fail(("refresh takes a program, got a %s"):format(type(program)))
  end
  program:kernels() -- raises if it is closed
  if core.capturing() then core.fail "refresh is not allowed while a graph is captured" end
  local done, result = pcall(reload_if_changed, program)
  if done then return result end
  if tostring(result):find "interrupted" then error(result, 0) end
  return nil, tostring(result)
end
