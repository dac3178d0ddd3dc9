local harness = require "spec.support.harness"

local SEEDS = tonumber(os.getenv "OFFLOAD_SPEC_SEEDS") or os.getenv "OFFLOAD_SPEC_FULL" and 500 or 12

-- A device's mode is fixed for a process, and a small heap makes each collection cheap.
local SCRIPT = [[
  local dev = require("offload").device()
  local run, live = require "spec.support.random_mappings", require "spec.support.live"
  for seed = 1, %d do
    run(dev, seed, true)
    run(dev, seed, false)
  end
  live()
  assert(select(2, live()) == 0 and #dev:mappings() == 0, "arrays or mappings are left")
]]

harness.each_device("random programs of maps, views, graphs, locks and wraps", function(dev)
  for mode, setting in pairs { ["the device's own mode"] = "1", ["copy mode"] = "0" } do
    it("give the same results with and without collections, in " .. mode, function()
      local environment = { OFFLOAD_DEVICE = dev.id, OFFLOAD_ZERO_COPY = setting }
      local seeds = harness.takes_sample(dev) and (SEEDS + 2) // 3 or SEEDS
      assert.same({ "", 0 }, { harness.run(SCRIPT:format(seeds), environment) })
    end)
  end
end)
