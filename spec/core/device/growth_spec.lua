local harness = require "spec.support.harness"

-- Each loop makes and drops one kind of object, in a process that may have few descriptors.
local SCRIPT = [[
  local core, offload = require "offload.core", require "offload"
  local dev, host = offload.device(), offload.device "host"
  local m, h, word = dev:zeros { 4, 4 }, host:zeros(4), dev:zeros(1)
  local loops = {
    { "views", 40000, function() return m[2] end },
    { "closed arrays", 40000, function() dev:empty(1):close() end },
    { "params", 40000, function() return offload.param(word) end },
    { "nested maps", 20000, function() return dev:map(h, "to") end },
    { "mapped arrays", 1000, function() return dev:map(host:empty(4), "to") end },
    { "locked arrays", 1000, function() dev:lock(host:empty(4)) end },
    { "queues", 200, function() return dev:queue() end },
    { "descriptors", 200, function()
      local event = dev:record()
      event:descriptor()
      event:wait()
    end },
    dev:has "ipc" and { "exports", 200, function()
      local exported = dev:empty(1, { ipc = true })
      return dev:import(exported:export()), exported
    end } or nil,
  }
  local function peak_of(count, make)
    local peak = 0
    for _ = 1, count do
      make()
      peak = math.max(peak, collectgarbage "count")
    end
    return peak
  end
  for _, mode in ipairs { "incremental", "generational" } do
    collectgarbage(mode)
    for _, loop in ipairs(loops) do
      local name, count, make = table.unpack(loop)
      local peak = peak_of(count * %d, make)
      assert(peak < 12288, ("%%s under the %%s collector took %%d KiB"):format(name, mode, peak // 1))
      collectgarbage()
      collectgarbage()
      local handles, bytes = core.live()
      assert(handles < 100 and bytes < 1000, ("%%s left %%d handles and %%d bytes"):format(name, handles, bytes))
    end
  end
]]

harness.each_device("dropped objects", function(dev)
  it("take flat memory and few descriptors, under both collectors", function()
    local scale = os.getenv "OFFLOAD_SPEC_FULL" and 100 or dev.backend == "host" and 8 or 1
    local path = harness.write(os.tmpname(), SCRIPT:format(scale))
    local limit = dev.backend == "cuda" and 256 or 150 -- NVIDIA's driver opens many of its own
    local command = "ulimit -n %d; OFFLOAD_DEVICE=%s timeout 300 lua5.4 %s"
    assert.same({ "", 0 }, { harness.shell(command:format(limit, dev.id, path)) })
    os.remove(path)
  end)
end)
