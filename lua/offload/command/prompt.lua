-- The prompt: read an entry, run it, show its results.
local chunk = require "offload.command.chunk"
local complete = require "offload.command.complete"
local editor = require "offload.command.editor"
local format = require "offload.command.format"
local offload = require "offload"
local process = require "offload.command.process"
local script = require "offload.command.script"

---How long work that is still running may take once the user has left.
local LEAVING_SECONDS = 1

---@return string?
local function history_file()
  local chosen, home = os.getenv "OFFLOAD_HISTORY", os.getenv "HOME"
  if chosen then return chosen ~= "" and chosen or nil end
  return home and home .. "/.offload_history"
end

---Reads lines until they make a whole entry.
---@param locals offload.command.Locals
---@param history string?
---@return function? body
---@return string? problem "ended" and "cancelled" stand for those keys
local function read_entry(locals, history)
  local function completer(text) return complete(text, locals) end
  local text, body, problem, unfinished
  repeat
    local line, reason = editor.read(text and ">> " or "> ", completer)
    if not line then
      print()
      return nil, text and reason == "ended" and problem or reason
    end
    text = text and text .. "\n" .. line or line
    body, problem, unfinished = chunk.compile(text, locals)
  until not unfinished
  if text:find "%S" then editor.remember(text, history) end
  return body, problem
end

local function show_results(...)
  local results = table.pack(...)
  if results.n == 0 then return end
  if results.n == 1 and rawequal(results[1], offload.help) then return offload.help() end
  rawset(_G, "_", results[1])
  for index = 1, results.n do results[index] = format(results[index]) end
  print(table.concat(results, "\t"))
end

local function complain(message)
  io.stdout:flush()
  io.stderr:write(tostring(message), "\n")
end

return function()
  for name, value in pairs { offload = offload, help = offload.help, time = offload.time, show = offload.show } do
    if rawget(_G, name) == nil then rawset(_G, name, value) end
  end
  local history, locals = history_file(), {}
  editor.open(history)
  print(("offload %s on %s. Type help() to begin; Ctrl-D leaves."):format(offload.version, _VERSION))
  while true do
    local body, problem = read_entry(locals, history)
    if body then
      local outcome, message = process.call(script.explain, function() show_results(body()) end)
      if outcome == "interrupted" then
        local _, failure = script.cancel()
        complain(failure and "\ninterrupted; " .. failure or "\ninterrupted")
      elseif outcome == "error" then
        complain(message)
      end
    elseif problem == "ended" then
      return offload.limit { seconds = LEAVING_SECONDS }
    elseif problem == "cancelled" then
      local any, failure = script.cancel()
      if any then complain(failure or "the running work was cancelled") end
    else
      complain(problem)
    end
  end
end
