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

return cuda
