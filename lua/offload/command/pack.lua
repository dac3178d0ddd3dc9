-- `offload --pack`: runs a script, and then writes every program that it built into a pack.
local core = require "offload.core"
local targets = require "offload.command.targets"

---@param run fun() runs the script
---@param path string of the pack
---@param script? string
---@param lists string[] the values of --target
---@param misused fun(problem: string)
---@return fun() run_and_pack
return function(run, path, script, lists, misused)
  local chosen = targets.resolve(lists)
  for _, target in ipairs(chosen) do
    if not (target:find "^host:x86%-64$" or target:find "^host:x86%-64%-v[234]$" or target == "host:aarch64"
      or target:find "^sm_%d+$") then
      misused(("a pack's targets are host, x86-64[-v2|-v3|-v4], aarch64 and sm_NN, not '%s'"):format(target))
    end
  end
  local started, problem = pcall(core.start_pack, path, script)
  if not started then misused("--pack takes the pack's name first: " .. problem) end

  local function finish()
    io.stderr:write(("offload: compiling every kernel for %s, which may take minutes\n"):format(path))
    io.stderr:write(("offload: wrote %s, %d KiB\n"):format(path, core.finish_pack(path, table.unpack(chosen)) // 1024))
  end
  return function()
    local exit = os.exit
    rawset(os, "exit", function(status, ...)
      if status == nil or status == true or status == 0 then finish() end
      return exit(status, ...)
    end)
    run()
    finish()
  end
end
