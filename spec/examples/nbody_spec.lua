local harness = require "spec.support.harness"

local function run(device, arguments)
  return harness.shell(("timeout 300 %s --device %s examples/nbody.lua %s")
    :format(harness.quote(harness.build .. "/bin/offload"), device, arguments))
end

harness.each_device("examples/nbody.lua", function(dev)
  it("gives the published energies, and draws two galaxies that have passed each other", function()
    if not dev:has "f64" then return pending "the device has no f64" end
    if dev.backend ~= "host" and dev.backend ~= "cuda" and not os.getenv "OFFLOAD_SPEC_FULL" then
      return pending "its driver compiles slowly; OFFLOAD_SPEC_FULL=1 runs it"
    end
    local path = harness.folder() .. "/galaxies.png"
    local output, status = run(dev.id, "512 " .. harness.quote(path))
    assert.equal(0, status, output)
    assert.matches("at the start: +%-0%.169075164\nenergy after 1000 steps: %-0%.169087605\n", output)

    -- The colour map grows greener with light.
    local green = dev:load(path):slice(2, 2, 3):astype "f32"
    local function around(row, column)
      return green:slice(row - 20, row + 20):slice(column - 20, column + 20, 2):mean()
    end
    assert.same({ 512, 512, 1 }, green.shape)
    assert.is_true(around(165, 272) > 100 and around(347, 240) > 100 and around(30, 30) < 5)
  end)
end)

describe("examples/nbody.lua", function()
  it("refuses a wrong count of stars", function()
    local output, status = run("host", "many")
    assert.is_true(status ~= 0 and output:find "expected a number of stars" ~= nil)
  end)
end)
