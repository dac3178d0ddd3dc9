-- Builds a program for a CUDA device as on a machine without the toolkit, so with offload's own maths.
local shell = require "spec.support.shell"

return function(dev, source)
  local path = os.tmpname()
  do
    local file <close> = assert(io.open(path, "wb"))
    assert(file:write(source))
  end
  local output, status = shell.run(("CUDA_HOME=none %s/bin/offload compile %s --target %s -o %s"):format(
    shell.quote(os.getenv "OFFLOAD_BUILD" or "build"), shell.quote(path), dev:info().target,
    shell.quote(path .. ".bundle")))
  os.remove(path)
  assert(status == 0, output)
  local program = dev:program_file(path .. ".bundle")
  os.remove(path .. ".bundle")
  return program
end
