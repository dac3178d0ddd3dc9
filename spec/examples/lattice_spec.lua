local harness = require "spec.support.harness"

describe("examples/lattice.lua", function()
  it("turns the flow round the cylinder, and agrees with its Lua kernel", function()
    local dev, path = harness.devices()[1], harness.folder() .. "/flow.png"
    local output, status = harness.shell(("timeout 300 %s --device %s examples/lattice.lua %s 48 300")
      :format(harness.quote(harness.build .. "/bin/offload"), dev.id, harness.quote(path)))
    assert.equal(0, status, output)
    assert.is_true(tonumber(output:match "\ndifference=(%S+)\n$") < 1e-5)

    -- The two sides of the wake turn opposite ways, which the colour map shows as red and blue.
    local picture = dev:load(path)
    assert.same({ 48, 192, 3 }, picture.shape)
    local above, below = picture[20][36]:totable(), picture[30][36]:totable()
    assert.is_true(above[1] > above[3] + 50 and below[3] > below[1] + 50)
  end)
end)
