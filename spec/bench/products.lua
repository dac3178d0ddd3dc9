-- Matrix products, on CUDA against PyTorch and on the host against NumPy, with the libraries and without.
--   lua5.4 spec/bench/products.lua [cuda|host]
-- A case is DTYPE:BATCHxMxKxN:FORM, where the form "t" has the second factor transposed.
local offload = require "offload"
local report = require "spec.bench.support.report"

--- The best of a few rounds, as products.py takes it.
local function measure(dev, label)
  local dtype, batch, m, k, n, form = label:match "(%w+):(%d+)x(%d+)x(%d+)x(%d+):(%a)"
  local function random(rows, columns)
    local shape = { tonumber(rows), tonumber(columns) }
    if batch ~= "1" then table.insert(shape, 1, tonumber(batch)) end
    return dev:random(shape, dtype)
  end
  local x, stored = random(m, k), form == "t" and random(n, k) or random(k, n)
  local y = form == "t" and stored:matrix_transpose() or stored
  local function one_round(count)
    local start = offload.clock()
    for _ = 1, count do x:matmul(y) end
    dev:sync()
    return (offload.clock() - start) / count
  end
  one_round(1)
  local best = one_round(1)
  local count = math.min(1000, math.ceil(0.01 / best))
  for _ = 1, best < 0.2 and 4 or 0 do best = math.min(best, one_round(count)) end
  return best
end

if arg[2] then
  for i = 2, #arg do print(arg[i], measure(offload.device(arg[1]), arg[i])) end
  return
end

local OTHERS = { "1x1001x1003x997:n", "1x1024x1024x1024:t", "1x8192x64x512:n", "1x64x16384x64:n",
  "64x128x64x128:t", "100000x4x4x4:n", "1x8x768x3072:n", "1x1x768x3072:n", "1x1x3072x768:n",
  "1x1x768x3072:t", "1x1x768x50257:t", "1x4096x4096x1:n" }

local PEERS = { { "cuda", "torch", "PyTorch", { "f32", "f16" } }, { "host", "numpy", "NumPy", { "f32", "f64" } } }

for _, target in ipairs(PEERS) do
  local backend, module, against, dtypes = table.unpack(target)
  local dev = (arg[1] or backend) == backend and report.device(backend, "matrix products")
  if dev then
    local labels, targets = {}, {}
    for _, dtype in ipairs(dtypes) do
      for bits = 8, 12 do
        labels[#labels + 1] = ("%s:1x%dx%dx%d:n"):format(dtype, 1 << bits, 1 << bits, 1 << bits)
        targets[#labels] = 0.95
      end
      for _, other in ipairs(OTHERS) do labels[#labels + 1] = dtype .. ":" .. other end
    end
    local theirs = report.python("products", module, { module, table.unpack(labels) })
    report.section(("Matrix products on %s"):format(dev.name))
    for i, label in ipairs(labels) do
      report.row { name = label, ours = measure(dev, label), baseline = theirs[label], against = against,
        at_least = targets[i] }
    end
    local own = { labels[4], labels[2], labels[6], labels[7] }
    local figures = report.command({ arg[-1], arg[0], backend, table.unpack(own) }, { OFFLOAD_LIBRARIES = 0 })
    for i, label in ipairs(own) do
      report.row { name = "our own kernels, " .. label, ours = figures[label], baseline = theirs[label],
        against = against, at_least = i == 1 and 0.5 or nil }
    end
  end
end
