-- Collects results, each with the NumPy expression that should give it, and has NumPy check them all at once.
local offload = require "offload"
local harness = require "spec.support.harness"

local Check = {}
Check.__index = Check

local host = offload.device "host"

-- Names an input for the expressions, which see it in 64-bit parts.
function Check:input(array)
  self.count = self.count + 1
  self.arrays["x" .. self.count] = array:to(host)
  return "x" .. self.count
end

-- The error may be `tolerance` times each element's size, or with `whole` times the largest's.
function Check:expect(result, source, tolerance, whole)
  self.lines[#self.lines + 1] = ("%s %s %s %s\n"):format(self:input(result), tolerance, whole and 1 or 0, source)
end

-- Asserts that every result is right.
function Check:finish()
  local folder = harness.folder()
  offload.save(folder .. "/arrays.npz", self.arrays)
  harness.write(folder .. "/cases", table.concat(self.lines))
  local output, status = harness.shell(("%s spec/support/against_numpy.py %s"):format(harness.quote(self.python),
    harness.quote(folder)))
  assert(status == 0 and output == #self.lines .. " checked\n", output)
end

return function(python) return setmetatable({ python = python, count = 0, arrays = {}, lines = {} }, Check) end
