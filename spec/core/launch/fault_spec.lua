local offload = require "offload"
local core = require "offload.core"
local harness = require "spec.support.harness"
local raises = harness.raises

local REPORTING = core.status_source .. [[
//! fault 7: own.lua:5: index {1} is out of bounds for {{1} {2}, at {x}
kernel void put(global int *x, long n, OFFLOAD_STATUS_PARAMETERS) {
  long i = get_global_id(0);
  if (i < n) x[i] += 1; else OFFLOAD_FAULT(7, -i, n);
}
]]

harness.each_device("a fault that generated source reports", function(dev)
  local program = harness.once(function() return dev:program(REPORTING, { checks = false }) end)

  it("is raised once, in its own words, by the next wait", function()
    local put, x = program().put, dev:zeros(4, "i32")
    assert.equal(2, #put.params)
    for round = 1, 2 do
      put(5, x, 4)
      raises(function() dev:sync() end, "own.lua:5: index -4 is out of bounds for {1} 4, at 5")
      assert.same({ round, round, round, round }, x:totable())
    end
  end)

  it("is raised after a graph's run on any queue, and follows a patch", function()
    local x, range, q = dev:zeros(4, "i32"), offload.param(4), dev:queue()
    local graph = dev:graph(function()
      program().put(range, x, 4)
      program().put(4, x, 4)
    end)
    for _, queue in ipairs { dev, q, dev } do
      range:set(4)
      queue:run(graph)
      queue:sync()
      range:set(5)
      queue:run(graph)
      raises(function() queue:sync() end, "index -4 is out of bounds")
    end
    assert.equal(12, x[1])
  end)
end)

harness.each_device("a fault", function(dev)
  local program = harness.once(function() return dev:program(REPORTING, { checks = false }) end)

  local WAITS = {
    ["reading an element"] = function(x) return x[1] end,
    ["reading a whole array"] = function(x) return x:totable() end,
    ["an event"] = function() dev:record():wait() end,
    ["another queue that follows it"] = function(x)
      local q <close> = dev:queue()
      q:launch(program().put, 4, x, 4)
      q:sync()
    end,
  }
  for name, wait in pairs(WAITS) do
    it("is raised by " .. name, function()
      local x = dev:zeros(4, "i32")
      program().put(5, x, 4)
      raises(function() wait(x) end, "out of bounds")
      dev:sync()
    end)
  end

  it("outlives its program", function()
    local x, other = dev:zeros(4, "i32"), dev:program(REPORTING, { checks = false })
    other.put(5, x, 4)
    other:close()
    raises(function()
      collectgarbage()
      dev:zeros(1 << 16):close()
      dev:sync()
    end, "own.lua:5")
  end)

  for _, ending in ipairs { "", "os.exit()" } do
    it("that nothing waits for is told as the script ends " .. ending, function()
      local path = harness.folder() .. "/unseen.lua"
      harness.write(path, ([[
        local dev = require "offload".device %q
        dev:kernel(%q, { checks = false })(5, dev:zeros(4, "i32"), 4)
      ]]):format(dev.id, REPORTING) .. ending)
      local expected = "offload: own.lua:5: index -4 is out of bounds for {1} 4, at 5\n"
      local output, status = harness.shell(("%s/bin/offload %s"):format(harness.build, path))
      assert.same({ expected, 1 }, { output:match "[^\n]*\n", status })
      assert.equal(expected, (harness.run(("dofile %q"):format(path))))
    end)
  end
end)
