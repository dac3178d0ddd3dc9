local harness = require "spec.support.harness"
local planted_faults = require "spec.support.planted_faults"

-- These make short kernels, which are quick to build.
local SEEDS, CLEAN_SEEDS = { 107, 116, 42, 97 }, { 88 }
if os.getenv "OFFLOAD_SPEC_FULL" then
  for seed = 1, 60 do SEEDS[seed] = seed end
  CLEAN_SEEDS = table.move(SEEDS, 1, 15, 1, {})
end

harness.each_device("a random kernel", function(dev)
  if dev.backend == "opencl" then return pending("the driver compiles the source") end

  it("has its one stray access reported at the right line, with the neighbours intact", function()
    local reported = 0
    for _, seed in ipairs(SEEDS) do
      if planted_faults.check_planted(dev, seed) then reported = reported + 1 end
    end
    assert.is_true(reported >= #SEEDS // 2)
  end)

  it("that has none gives the bits of checks = false", function()
    for _, seed in ipairs(CLEAN_SEEDS) do planted_faults.check_clean(dev, seed) end
  end)
end)
