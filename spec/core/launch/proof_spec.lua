local harness = require "spec.support.harness"
local raises = harness.raises

local SOURCE = [[
kernel void put(global int *v, int n) {
  int i = get_global_id(0);
  if (i < n) v[i] = i + 1;
}
kernel void copy(global int *to, global const int *from) {
  to[get_global_id(0)] = from[get_global_size(0) - 1 - get_global_id(0)];
}
]]

describe("a kernel's summary", function()
  it("gives the verdicts and the patterns of usual kernels", function()
    local build = harness.quote(harness.build)
    local line = ("OFFLOAD_CC=%s/bin/offload-cc %s/spec/c/launch/summary"):format(build, build)
    assert.same({ "", 0 }, { harness.shell(line) })
  end)
end)

harness.each_device("a launch that is certain to fault", function(dev)
  local program = harness.once(function() return dev:program(SOURCE, { name = "put.cl" }) end)

  it("is refused before it runs", function()
    local v = dev:zeros(1000, "i32")
    raises(function() program().put(2048, v, 1100) end,
      "kernel 'put' wrote out of bounds at put.cl:3: v[1000] of 1000 elements, in work-item 1000")
    assert.equal(0, v[1])
    program().put(2048, v, 1000)
    assert.equal(1000, v[1000])
    raises(function() program().put(2048, v:slice(1, 999), 1000) end, "v[999] of 999 elements")
  end)

  it("is judged by the new code after a reload", function()
    local own, v = dev:program(SOURCE), dev:zeros(8, "i32")
    local put = own.put
    put(8, v, 8)
    own:reload((SOURCE:gsub("v%[i%]", "v[i + 1]")))
    raises(function() put(8, v, 8) end, "v[8] of 8 elements")
  end)

  it("is not tested in a program without checks", function()
    local whole, put = dev:zeros(8, "i32"), dev:program(SOURCE, { checks = false }).put
    put(8, whole:slice(1, 4), 8)
    assert.same({ "none", 8 }, { put.checks, whole[8] })
  end)

  it("is not tested if the driver may read other source than offload-cc", function()
    local k = dev:kernel [[
      kernel void k(global int *v) {
      #ifdef __SPIR__
        v[9] = 1;
      #endif
      }]]
    assert.not_equal("launch", k.checks)
  end)
end)

harness.each_device("a new array that a kernel writes", function(dev)
  local program = harness.once(function() return dev:program(SOURCE, { name = "put.cl" }) end)

  local function reused()
    dev:full(4, 77, "i32"):close()
    return dev:empty(4, "i32")
  end

  it("shows no old bytes where the kernel leaves some out, or reads it by another name", function()
    local whole = reused()
    program().put(8, whole, 4)
    local part = reused()
    program().put(8, part, 3)
    local aliased = reused()
    program().copy(4, aliased, aliased)
    assert.same({ 1, 2, 3, 4 }, whole:totable())
    assert.same({ 1, 2, 3, 0 }, part:totable())
    assert.same({ 0, 0, 0, 0 }, aliased:totable())
  end)
end)
