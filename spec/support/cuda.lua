-- The CUDA toolkit's programs, for the specs that need them.
local harness = require "spec.support.harness"

local cuda = {}

local PTXAS = (os.getenv "CUDA_HOME" or "/usr/local/cuda") .. "/bin/ptxas"

cuda.has_ptxas = select(2, harness.shell(harness.quote(PTXAS) .. " --version")) == 0

-- Assembles PTX, and returns the path of the cubin.
function cuda.assemble(ptx, target)
  local folder = harness.folder()
  harness.write(folder .. "/k.ptx", ptx)
  local output, status =
    harness.shell(("cd %s && %s -arch %s k.ptx -o k.cubin"):format(harness.quote(folder), harness.quote(PTXAS), target))
  assert(status == 0, output)
  return folder .. "/k.cubin"
end

-- Compiles OpenCL C, checks that the result assembles, and returns it. `environment` goes before the command.
function cuda.compile(source, target, options, environment)
  local path = harness.write(harness.folder() .. "/k.cl", source)
  local ptx, status = harness.shell(("%s %s/bin/offload-cc --target %s %s %s"):format(
    environment or "", harness.quote(harness.build), target, options or "", harness.quote(path)))
  assert(status == 0, ptx)
  cuda.assemble(ptx, target)
  return ptx
end

return cuda
