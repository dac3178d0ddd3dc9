-- Running other programs, for the specs and the benchmarks alike.
local shell = {}

---@param text string|number
---@return string word the text as one word of a shell command
function shell.quote(text)
  return "'" .. tostring(text):gsub("'", [['\'']]) .. "'"
end

---@param command string
---@return string output with its errors
---@return integer status
function shell.run(command)
  local pipe = assert(io.popen("(" .. command .. ") 2>&1"))
  local output = pipe:read "a"
  local _, how, status = pipe:close()
  return output, how == "exit" and status or 128 + status
end

---@param module string
---@return string? python $PYTHON if that is set, else the first interpreter; nil if it lacks the module
function shell.python(module)
  local probe = shell.quote "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
  local chosen = os.getenv "PYTHON"
  for _, python in ipairs(chosen and { chosen } or { "python3", "/usr/bin/python3" }) do
    local _, status = shell.run(("%s -c %s %s"):format(shell.quote(python), probe, shell.quote(module)))
    if status == 0 then return python end
  end
end

return shell
