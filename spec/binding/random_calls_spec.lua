-- No call may crash or hang, whatever it is given. OFFLOAD_SPEC_SEEDS runs more seeds.
local harness = require "spec.support.harness"

local SCRIPT = harness.shell("realpath spec/support/random_calls.lua"):gsub("\n$", "")
local SCALE = os.getenv "OFFLOAD_SPEC_FULL" and 3 or 1

-- Returns how many different functions succeeded.
local function call_at_random(dev, seed, arguments)
  local command = "cd %s && OFFLOAD_DEVICE=%s ONEAPI_DEVICE_SELECTOR=%s timeout 500 lua5.4 %s %d %s >printed"
    .. " && tail -n 1 printed"
  local output, status = harness.shell(command:format(harness.folder(), dev.id, dev.id, SCRIPT, seed, arguments))
  local count = status == 0 and not output:find "unclear: " and output:match "succeeded: (%d+) of %d+\n$"
  assert(count, ("seed %d ended with status %d: %s"):format(seed, status, output))
  return tonumber(count)
end

harness.each_device("the whole interface, called at random", function(dev)
  for seed = 1, tonumber(os.getenv "OFFLOAD_SPEC_SEEDS") or 1 do
    it("works or raises a clear error, with seed " .. seed, function()
      assert.is_true(call_at_random(dev, seed, (dev.backend == "host" and 1200 or 400) * SCALE) > 70)
    end)

    -- Each new expression is a new program, which `host` compiles at the least cost.
    if dev.backend == "host" then
      it("does so with generated kernels too, with seed " .. seed, function()
        assert.is_true(call_at_random(dev, seed, 400 * SCALE .. " generate") > 70)
      end)
    end
  end
end)
