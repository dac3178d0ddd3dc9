-- Running the user's code, and reporting its errors.
local process = require "offload.command.process"

local script = {}

---The metatable of an error that needs no traceback.
local Plain = { __tostring = function(problem) return problem[1] end }

---@param problem any
---@return string
local function describe(problem)
  local metatable = getmetatable(problem)
  if type(problem) == "string" or type(metatable) == "table" and metatable.__tostring then
    return tostring(problem)
  end
  return ("(the error is a %s: %s)"):format(type(problem), tostring(problem))
end

---A message handler. It adds the calls in the user's own code, when they say more than the
---line in the message does.
---@param problem any
---@return string
function script.explain(problem)
  local message, calls = describe(problem), {}
  if getmetatable(problem) == Plain then return message end
  for line in debug.traceback("", 2):gmatch "\n\t([^\n]*)" do
    if not (line:find "^%[offload%]/" or line:find "^%[C%]" or line:find "^%(%.%.%.tail") then
      calls[#calls + 1] = line
    end
  end
  local place = calls[1] and calls[1]:match "^.-:%d+:"
  if #calls == 0 or #calls == 1 and place and message:sub(1, #place) == place then return message end
  return message .. "\nstack traceback:\n\t" .. table.concat(calls, "\n\t")
end

---@param chunk function?
---@param problem string?
---@return function
local function loaded(chunk, problem) return chunk or error(setmetatable({ problem }, Plain)) end

---@param code string
function script.execute(code)
  _G.offload = require "offload"
  loaded(load(code, "=(command line)", "t"))()
end

---@param path string "-" for standard input
---@param arguments string[]
function script.execute_file(path, arguments)
  loaded(loadfile(path ~= "-" and path or nil))(table.unpack(arguments))
end

---Raises the fault of a kernel that the script did not wait for.
function script.await_faults()
  local core = package.loaded["offload.core"]
  if core then core.await_faults() end
end

---Keeps `os.exit` from reporting success after such a fault.
function script.await_faults_at_exit()
  local exit = os.exit
  rawset(os, "exit", function(status, close)
    local succeeds = status == nil or status == true or status == 0
    exit(succeeds and script.run(script.await_faults) ~= "ok" and 1 or status, close)
  end)
end

---Stops the devices' work, as Ctrl-C asks.
---@return boolean any whether there was work
---@return string? problem why some of it goes on
function script.cancel()
  local core = package.loaded["offload.core"]
  if not core then return false end
  return core.cancel_all()
end

---Calls `body`, and prints its error if it raises one.
---@param body fun()
---@return "ok"|"error"|"interrupted" outcome
function script.run(body)
  local outcome, message = process.call(script.explain, body)
  if outcome == "interrupted" then script.cancel() end
  if outcome ~= "ok" then
    io.stdout:flush()
    io.stderr:write("offload: ", tostring(message), "\n")
  end
  return outcome
end

return script
