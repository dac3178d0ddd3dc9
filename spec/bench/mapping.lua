-- A zero-copy map costs the same at any size.
local offload = require "offload"
local report = require "spec.bench.support.report"

local host = offload.device "host"

local function map_seconds(dev, bytes)
  local array = host:empty(bytes, "u8")
  return report.time(function()
    for _ = 1, 1000 do dev:map(array, "tofrom"):close() end
  end, { per = 1000 })
end

report.section "Zero-copy mapping"
for _, selector in ipairs { "host", "opencl:cpu" } do
  local dev = report.device(selector, "map on " .. selector)
  if dev and dev:zero_copy() then
    report.row {
      name = "map and unmap 1 GiB on " .. dev.id, ours = map_seconds(dev, 1 << 30),
      against = "1 KiB", baseline = map_seconds(dev, 1 << 10), at_most = 1.2,
    }
  end
end
