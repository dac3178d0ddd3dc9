local harness = require "spec.support.harness"

harness.each_device("an expression whose kernel cannot be built", function(dev)
  it("keeps its error, and lets its operands be written", function()
    local output, status = harness.run([[
      local dev = require("offload").device()
      local a = dev:zeros(2)
      local bump = dev:kernel "kernel void bump(global float *a) { a[get_global_id(0)] += 1; }"
      require("application").restrict()
      collectgarbage "stop"
      assert(select(2, pcall(function() return (a * 2)[1] end)):find "restricted")
      local kept = a + 1
      bump(2, a)
      a[2] = 5
      assert(a[1] == 1 and a[2] == 5)
      print(pcall(function() return kept[1] end))
    ]], { OFFLOAD_DEVICE = dev.id })
    assert.equal(0, status, output)
    assert.matches("^false.*restricted this script", output)
  end)
end)
