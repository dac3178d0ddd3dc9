local harness = require "spec.support.harness"

harness.each_device("examples/cavity.lua", function(dev)
  it("matches the published speeds, with a graph that is only patched", function()
    local output, status = harness.shell(("timeout 300 %s --device %s examples/cavity.lua")
      :format(harness.quote(harness.build .. "/bin/offload"), dev.id))
    assert.equal(0, status, output)
    assert.matches("\nstep +2000 ", output)
    assert.near(-0.20581, tonumber(output:match "\n0%.5000 +(%S+)"), 0.01)
    assert.is_true(tonumber(output:match "builds=(%d+)") <= 2)
    assert.is_true(tonumber(output:match "\nmax_error=(%S+)\n$") < 0.01)
  end)
end)
