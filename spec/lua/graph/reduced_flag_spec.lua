-- A reduction that is given as a loop's flag has already been computed, so the loop could never see it change.
local harness = require "spec.support.harness"

harness.sample_devices("a loop's flag that takes a reduction", function(dev)
  it("is refused where it would be out of date, and followed when a function gives it", function()
    local u, count = dev:full(2, 8), dev:zeros(1)
    local function halve()
      u:assign(u / 2)
      count:assign(count + 1)
    end
    local function is_large() return u:gt(1):any() end
    for _, flag in ipairs { is_large, function() return is_large() & count:lt(10) end } do
      harness.raises(function() dev:graph(function(g) g:loop(flag(), halve, 1000) end) end, "give a function")
    end
    local graph <close> = dev:graph()
    harness.raises(function() graph:loop(u:gt(1):any { axis = 1 }, halve, 1000) end, "give a function")
    graph:loop(is_large, halve, 1000)
    graph:run()
    assert.equal(3, count[1])
  end)

  it("may compare with a reduction from earlier in the capture", function()
    local u, total = dev:full(2, 8), dev:zeros(1)
    local graph <close> = dev:graph(function(g)
      local first = u:sum()
      total:assign(first)
      g:loop(total:gt(first / 4), function()
        u:assign(u / 2)
        u:sum { out = total }
      end, 1000)
    end)
    graph:run()
    assert.equal(4, total[1])
  end)
end)
