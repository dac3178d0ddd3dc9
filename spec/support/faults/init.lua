-- Running scripts under spec/c/faults, the interpreter in which things can be made to fail.
local harness = require "spec.support.harness"

local faulty = {}

-- Runs a script over the back end; returns as harness.shell does. `prefix` is shell text.
function faulty.run(backend, path, arguments, prefix)
  local command = "%s OFFLOAD_CC=%s/bin/offload-cc timeout 300 %s/spec/c/faults/lua %s %s %s; exit $?"
  return harness.shell(command:format(prefix or "", harness.build, harness.build, backend, path, arguments or ""))
end

function faulty.run_source(source, arguments, prefix)
  local path = harness.write(harness.folder() .. "/script.lua", 'local offload = require "offload"; ' .. source)
  return faulty.run("host", path, arguments, prefix)
end

return faulty
