local harness = require "spec.support.harness"

harness.each_device("examples/cavity.lua", function(dev)
  it("matches the published speeds, with a graph that is only patched", function()
    local path = harness.folder() .. "/flow.png"
    local output, status = harness.shell(("timeout 300 %s --device %s examples/cavity.lua %s")
      :format(harness.quote(harness.build .. "/bin/offload"), dev.id, harness.quote(path)))
    assert.equal(0, status, output)
    assert.matches("\nstep +2000 ", output)
    assert.near(-0.20581, tonumber(output:match "\n0%.5000 +(%S+)"), 0.01)
    assert.is_true(tonumber(output:match "builds=(%d+)") <= 2)
    assert.is_true(tonumber(output:match "\nmax_error=(%S+)\n$") < 0.01)

    -- The colour map grows greener with speed: fast under the lid, slow on the floor.
    local picture = dev:load(path)
    assert.same({ 384, 384, 3 }, picture.shape)
    assert.is_true(picture[6][192][2] > picture[378][192][2] + 80)
  end)
end)
