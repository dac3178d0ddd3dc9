-- Uploading 1 GiB of ordinary host memory to CUDA.
local offload = require "offload"
local report = require "spec.bench.support.report"

report.section "Uploading 1 GiB to CUDA"
local dev = report.device("cuda", "upload")
if not dev then return end

local BYTES = 1 << 30
local source, target = offload.device "host":full(BYTES, 1, "u8"), dev:empty(BYTES, "u8")
local function time()
  return report.time(function()
    target:copy(source)
    dev:sync()
  end, { rounds = 5 })
end

local pageable = time()
dev:lock(source)
local locked = time()
dev:unlock(source)
assert(target[BYTES] == 1)

local plain = report.c("gpu_cuda", { "upload" })
report.row { name = "pageable", ours = pageable, baseline = plain.pageable, against = "the driver's", at_least = 2 }
report.row { name = "locked", ours = locked, baseline = plain.pinned, against = "its pinned", at_least = 0.95 }
