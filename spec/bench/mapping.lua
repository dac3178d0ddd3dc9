-- A zero-copy map costs the same at any size.
local offload = require "offload"
local report = require "spec.bench.support.report"

local host = offload.device "host"

report.section "Zero-copy mapping"
for _, selector in ipairs { "host", "opencl:cpu" } do
  local dev = report.device(selector, "map on " .. selector)
  if dev and dev:zero_copy() then
    local arrays, seconds = { host:empty(1 << 10, "u8"), host:empty(1 << 30, "u8") }, { {}, {} }
    for round = 1, 9 do
      for i, array in ipairs(arrays) do
        seconds[i][round] = report.time(function()
          for _ = 1, 1000 do dev:map(array, "tofrom"):close() end
        end, { rounds = 3, per = 1000 })
      end
    end
    report.row {
      name = "map and unmap 1 GiB on " .. dev.id, ours = report.median(seconds[2]),
      against = "1 KiB", baseline = report.median(seconds[1]), at_most = 1.2,
    }
  end
end
