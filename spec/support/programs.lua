-- What the specs of programs share.
local harness = require "spec.support.harness"

local programs = {}

programs.fixtures = "spec/fixtures/programs/"
programs.compiler = harness.build .. "/bin/offload-cc"

-- The path of the first of these commands that the shell finds, or nil.
function programs.find_tool(...)
  local output = harness.shell("for name in " .. table.concat({ ... }, " ") .. "; do command -v $name; done")
  return output:match "[^\n]+"
end

-- A kernel `get` that stores the expression; `before` comes first.
function programs.storing(expression, before)
  return ("%s\nkernel void get(global int *out) { out[0] = %s; }\n"):format(before or "", expression)
end

-- Defines macros up to M<times>, which stands for 2^times copies of the text.
function programs.doubling(times, text)
  local lines = { "#define M0 " .. text }
  for i = 1, times do lines[i + 1] = ("#define M%d M%d M%d"):format(i, i - 1, i - 1) end
  return table.concat(lines, "\n") .. "\n"
end

-- Source that takes far longer than any spec waits, and no memory: clang visits 2^40 empty structs.
function programs.endless()
  local lines = { "typedef struct {} S0;" }
  for i = 1, 40 do lines[i + 1] = ("typedef struct { S%d a, b; } S%d;"):format(i - 1, i) end
  return programs.storing("1", table.concat(lines, "\n") .. "void copy(global S40 *s) { s[0] = s[1]; }")
end

-- What such a kernel stores.
function programs.value(kernel)
  local out = kernel.device:zeros(1, "i32")
  kernel(1, out)
  return out[1]
end

-- Runs offload-cc on a file; returns the image, or nil and what it said.
function programs.compile(path, target)
  local image = os.tmpname()
  local output, status = harness.shell(("%s --target %s %s -o %s"):format(
    harness.quote(programs.compiler), target, harness.quote(path), harness.quote(image)))
  local bytes = harness.read(image)
  os.remove(image)
  if status ~= 0 then return nil, output end
  return bytes
end

-- Checks a build of language.cl.
function programs.check_language(assert, prog)
  local dev = prog.mixture.device
  local out = dev:zeros(9, "i32")
  local settings = string.pack("<i1" .. ("x"):rep(15) .. "ffffi8" .. ("x"):rep(8), 3, 1, 0, 2, 1, (9 << 32) + 10)
  prog.mixture(1, out, dev:array { 1, 2, 3, 4 }, settings, { 2, 3, 6 }, 201, 4000000000, dev:array({ 0, -7 }, "i16"))
  assert.same({ 57, 13, 27, 11, 7, 3993, 45, 23, 113 }, out:totable())
  local sum = dev:zeros(1, "u32")
  prog.total({ 32, group = 8 }, dev:arange(32, "u32"), sum, require("offload").scratch(32))
  assert.equal(496, sum[1])
end

return programs
