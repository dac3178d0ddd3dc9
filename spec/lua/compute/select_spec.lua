local offload = require "offload"
local harness = require "spec.support.harness"

harness.sample_devices("select", function(dev)
  it("keeps what a Lua loop keeps, at sizes around its words", function()
    for _, n in ipairs { 1, 31, 32, 33, 1000 } do
      local x, mask, expected = dev:arange(n), {}, {}
      for i = 1, n do
        mask[i] = i * i % 7 < 3 or i == n
        if mask[i] then expected[#expected + 1] = i - 1 end
      end
      assert.same(expected, x:select(dev:array(mask)):totable())
      assert.same(expected, (dev:array(mask):nonzero() - 1):totable())
    end
  end)

  it("takes less than a byte of scratch for each element", function()
    local n = 1 << 18
    local x, mask = dev:zeros(n), dev:zeros(n, "bool")
    x[n], mask[n] = 5, true
    finally(function() offload.limit { memory = false } end)
    offload.limit { memory = select(2, harness.live()) + n }
    assert.same({ 5 }, x:select(mask):totable())
  end)
end)
