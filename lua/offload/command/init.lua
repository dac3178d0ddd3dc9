-- The `offload` command: reads its arguments, and gives its exit status.
local parse = require "offload.arguments"
local process = require "offload.command.process"
local script = require "offload.command.script"

local STATUS = { ok = 0, error = 1, interrupted = 130 }

---Each is the module offload.command.NAME: a function that takes the remaining arguments, and
---returns an exit status (nothing for 0) and maybe a message.
local COMMANDS = { info = true, compile = true, replay = true }

local HELP = [=[
Usage: offload [OPTIONS]                     open the prompt
       offload [OPTIONS] SCRIPT [ARGUMENTS]  run a Lua script; '-' is standard input
       offload [OPTIONS] COMMAND [ARGUMENTS]

Runs kernels in Lua or OpenCL C on any device.

Commands (each takes --help):
  info [SELECTOR]          list the devices, and say why any are missing
  compile ...              compile kernels ahead of time
  replay ...               run a recording again, and compare the results

Options:
  -d, --device SELECTOR    the default device: cuda, opencl:1, '*:cpu'
  -e, --execute CODE       run this Lua code first, with `offload` loaded
  -i, --interactive        open the prompt afterwards
  --profile FILE           write a timeline of the script's work, as Chrome trace JSON
  --pack FILE              write the programs that the script builds, for machines with no compiler
  --target T[,T...]        what a pack is for: x86-64[-v2|-v3|-v4] in place of this processor, or also sm_NN
  --check                  look for bad accesses and races in the script's kernels
  -h, --help               show this text
  -v, --version            show the version

Exit status: 0 success, 1 failure, 2 wrong usage, 130 interrupted, 143 terminated.]=]

---Modules that were built or installed with the command are found wherever it is.
local function find_own_modules()
  local root = (process.executable() or ""):match "^([^;?]*)/bin/[^/]*$"
  if not root then return end
  package.cpath = ("%s;%s/lib/lua/%s/?.so;%s/?.so"):format(package.cpath, root, _VERSION:match "%S+$", root)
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
  local given, misused = parse(HELP, words, true)
  if given.version then
    print(("offload %s (%s)"):format(require("offload").version, _VERSION))
    return 0
  end
  if given.device then assert(process.set_variable("OFFLOAD_DEVICE", given.device)) end
  find_own_modules()

  local path, arguments, first = given[1], table.move(given, 2, #given, 1, {}), #words + 1 - #given
  if COMMANDS[path] and words[first - 1] ~= "--" then return run_command(path, arguments) end

  local interactive = given.interactive
  if not path and not given.execute and not interactive then
    if process.is_terminal(0) then interactive = true else path = "-" end
  end
  local problem = given.profile and process.check_trace(given.profile, path)
  if problem then misused("--profile takes the trace's name first: " .. problem) end
  _G.arg = table.move(words, 0, #words, given[1] and -first or 0, {})

  local function run()
    for _, code in ipairs(given.all.execute) do script.execute(code) end
    if path then script.execute_file(path, arguments) end
    script.await_faults()
  end
  if given.target and not given.pack then misused "--target goes with --pack" end
  if given.pack then run = require "offload.command.pack"(run, given.pack, path, given.all.target, misused) end
  if not interactive then script.await_faults_at_exit() end
  local function run_script()
    return script.run(given.profile and function() require "offload.command.profile"(run, given.profile) end or run)
  end
  local outcome = given.check and require "offload.command.check"(run_script) or run_script()
  if interactive then
    require "offload.command.prompt"()
    return 0
  end
  return STATUS[outcome]
end
