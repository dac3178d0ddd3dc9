-- The `offload` command: reads its arguments, and gives its exit status.
local process = require "offload.command.process"
local script = require "offload.command.script"

local STATUS = { ok = 0, error = 1, misused = 2, interrupted = 130 }

---Each is the module offload.command.NAME: a function that takes the remaining arguments, and
---returns an exit status (nothing for 0) and maybe a message.
local COMMANDS = {
  { name = "info", usage = "[SELECTOR]", summary = "list the devices, and say why any are missing" },
  { name = "compile", usage = "...", summary = "compile kernels ahead of time" },
  { name = "replay", usage = "...", summary = "run a recording again, and compare the results" },
}

---@class offload.command.Option
---@field names string[]
---@field value string? what its value is called, if it takes one
---@field summary string
---@field wrap? fun(run: fun(), value: string?) calls `run`, which is the user's code

---@type offload.command.Option[]
local OPTIONS = {
  { names = { "-d", "--device" }, value = "SELECTOR", summary = "the default device: cuda, opencl:1, '*:cpu'" },
  { names = { "-e", "--execute" }, value = "CODE", summary = "run this Lua code first, with `offload` loaded" },
  { names = { "-i", "--interactive" }, summary = "open the prompt afterwards" },
  {
    names = { "--profile" },
    value = "FILE",
    summary = "write a timeline of the script's work, as Chrome trace JSON",
    wrap = function(run, path) return require "offload.command.profile"(run, path) end,
  },
  {
    names = { "--check" },
    summary = "look for bad accesses and races in the script's kernels",
    wrap = function(run) return require "offload.command.check"(run) end,
  },
  { names = { "-h", "--help" }, summary = "show this text" },
  { names = { "-v", "--version" }, summary = "show the version" },
}

local function print_help()
  local function row(left, right) print(("  %-24s %s"):format(left, right)) end
  print "Usage: offload [OPTIONS]                     open the prompt"
  print "       offload [OPTIONS] SCRIPT [ARGUMENTS]  run a Lua script; '-' is standard input"
  print "       offload [OPTIONS] COMMAND [ARGUMENTS]"
  print "\nRuns OpenCL C kernels from Lua 5.4, on any device.\n\nCommands (each takes --help):"
  for _, command in ipairs(COMMANDS) do row(command.name .. " " .. command.usage, command.summary) end
  print "\nOptions:"
  for _, option in ipairs(OPTIONS) do
    row(table.concat(option.names, ", ") .. " " .. (option.value or ""), option.summary)
  end
  print "\nExit status: 0 success, 1 failure, 2 wrong usage, 130 interrupted."
end

---@param name string
---@return offload.command.Option?
local function find_option(name)
  for _, option in ipairs(OPTIONS) do
    if option.names[1] == name or option.names[2] == name then return option end
  end
end

---@class offload.command.Request
---@field given table<string, string|true> the options' values, by long name
---@field code string[] of each --execute
---@field first integer where the script or command is among the words
---@field literal boolean? it came after "--", so it is a script

---@param words string[]
---@return offload.command.Request?
---@return string? problem
local function parse(words)
  local request, index = { given = {}, code = {} }, 1
  while words[index] and words[index]:find "^%-." do
    local word = words[index]
    index = index + 1
    if word == "--" then
      request.literal = true
      break
    end
    local name, value = word:match "^(%-%-[^=]+)=(.*)$"
    name = name or word
    local option = find_option(name)
    if not option then return nil, ("unknown option '%s'"):format(name) end
    if option.value and not value then value, index = words[index], index + 1 end
    if option.value and not value then return nil, ("%s needs a %s"):format(name, option.value) end
    if value and not option.value then return nil, ("%s takes no value"):format(name) end
    local long = option.names[#option.names]
    request.given[long] = value or true
    if long == "--execute" then request.code[#request.code + 1] = value end
  end
  request.first = index
  return request
end

---@param given table<string, string|true>
---@param run fun()
---@return fun()
local function wrapped(given, run)
  for _, option in ipairs(OPTIONS) do
    local value, inner = given[option.names[#option.names]], run
    if value and option.wrap then
      run = function() return option.wrap(inner, option.value and value --[[@as string]]) end
    end
  end
  return run
end

---Modules that were built or installed with the command are found wherever it is.
local function find_own_modules()
  local root = (process.executable() or ""):match "^([^;?]*)/bin/[^/]*$"
  if not root then return end
  package.cpath = ("%s;%s/lib/lua/5.4/?.so;%s/?.so"):format(package.cpath, root, root)
end

---@param name string
---@param arguments string[]
---@return integer status
local function run_command(name, arguments)
  local outcome, status, message = process.call(tostring, function()
    return require("offload.command." .. name)(arguments)
  end)
  if outcome == "interrupted" then return STATUS.interrupted end
  if outcome == "error" then status, message = STATUS.error, status end
  if message then io.stderr:write("offload ", name, ": ", message, "\n") end
  return status or 0
end

---@param words string[] the command line, with the program at 0
---@return integer status
return function(words)
  local request, problem = parse(words)
  if not request then
    io.stderr:write("offload: ", problem, "\nTry 'offload --help'.\n")
    return STATUS.misused
  end
  local given, path = request.given, words[request.first]
  if given["--help"] then
    print_help()
    return 0
  elseif given["--version"] then
    print(("offload %s (%s)"):format(require("offload").version, _VERSION))
    return 0
  end
  if given["--device"] then assert(process.set_variable("OFFLOAD_DEVICE", given["--device"])) end
  find_own_modules()

  local arguments = table.move(words, request.first + 1, #words, 1, {})
  for _, command in ipairs(COMMANDS) do
    if command.name == path and not request.literal then return run_command(path, arguments) end
  end

  local interactive = given["--interactive"]
  if not path and #request.code == 0 and not interactive then
    if process.is_terminal(0) then interactive = true else path = "-" end
  end
  local zero = words[request.first] and request.first or 0
  _G.arg = table.move(words, 0, #words, -zero, {})

  local outcome = script.run(wrapped(given, function()
    for _, code in ipairs(request.code) do script.execute(code) end
    if path then script.execute_file(path, arguments) end
  end))
  if interactive then
    require "offload.command.prompt"()
    return 0
  end
  return STATUS[outcome]
end
