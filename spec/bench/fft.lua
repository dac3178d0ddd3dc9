-- Fourier transforms, on CUDA against CuPy and on the host against NumPy. The host's targets are for NumPy 2.
--   lua5.4 spec/bench/fft.lua [cuda|host]
-- A case is FUNCTION:DTYPE:SHAPE.
local offload = require "offload"
local report = require "spec.bench.support.report"

--- The best of a few rounds, as fft.py takes it.
local function measure(dev, label)
  local name, dtype, sizes = label:match "(%w+):(%w+):(.*)"
  local shape, part = {}, ({ c64 = "f32", c128 = "f64" })[dtype]
  for size in sizes:gmatch "%d+" do shape[#shape + 1] = tonumber(size) end
  local x = dev:random(shape, part or dtype)
  if part then x = offload.math.complex(x, dev:random(shape, part)):eval() end
  local function one_round(count)
    local start = offload.clock()
    for _ = 1, count do offload.fft[name](x) end
    dev:sync()
    return (offload.clock() - start) / count
  end
  one_round(2)
  local best = one_round(1)
  local count = math.min(1000, math.ceil(0.01 / best))
  for _ = 1, 4 do best = math.min(best, one_round(count)) end
  return best
end

if arg[2] then
  for i = 2, #arg do print(arg[i], measure(offload.device(arg[1]), arg[i])) end
  return
end

local TARGETS = {
  "fft:c64:1048576", "fft:c128:1048576", "fftn:c64:1024x1024", "fftn:c128:1024x1024",
  "fft:c64:1048573", "fft:c128:1048573", "fftn:c64:1021x1021", "fftn:c128:1021x1021",
}
local OTHERS = {
  "rfft:f32:1048576", "rfftn:f64:1024x1024", "irfftn:c64:1024x513", "ifft:c64:1048576", "fft:c128:1000000",
  "rfft:f64:531441", "fft:c64:1024", "fft:c128:10007", "fft:c64:16384x64", "fft:c128:100000x12", "fft:c128:4096x221",
  "fftn:c64:128x128x128", "rfft:f64:2000x375", "rfftn:f64:1021x1021",
}

for _, target in ipairs { { "cuda", "cupy", "CuPy", 0.95 }, { "host", "numpy", "NumPy", 1 } } do
  local backend, module, against, at_least = table.unpack(target)
  local dev = (arg[1] or backend) == backend and report.device(backend, "Fourier transforms")
  if dev then
    local labels = table.move(OTHERS, 1, #OTHERS, #TARGETS + 1, { table.unpack(TARGETS) })
    local theirs = report.python("fft", module, { module, table.unpack(labels) })
    report.section(("Fourier transforms on %s"):format(dev.name))
    for i, label in ipairs(labels) do
      report.row {
        name = label, ours = measure(dev, label), baseline = theirs[label], against = against,
        at_least = TARGETS[i] and at_least,
      }
    end
    local own = backend == "cuda" and { TARGETS[1], TARGETS[3], TARGETS[5] } or {}
    local figures = own[1]
      and report.command({ arg[-1], arg[0], backend, table.unpack(own) }, { OFFLOAD_LIBRARIES = 0 })
    for _, label in ipairs(own) do
      report.row {
        name = "our own kernels, " .. label, ours = figures[label], baseline = theirs[label], against = against,
      }
    end
  end
end
