-- Waits for a shared event once its other processes have gone.
local harness = require "spec.support.harness"
local Peer = require "spec.support.peer"

local IPC = { ipc = true }

-- Leaves the event's next record pending for good.
local STICK = [=[
  dev:kernel [[
    kernel void endless(global uint *out, long rounds) {
      uint x = *out;
      for (long i = 0; i < rounds; i++) x = x * 1664525 + (x >> 7) + 1;
      *out = x;
    }
  ]](1, dev:zeros(1, "u32"), 1 << 40)
  dev:record(ev)
]=]

harness.each_device("a shared event whose other process died", function(dev)
  if not dev:has "ipc" then return pending "the device cannot share" end

  -- Returns the event and its other process, which has the given role and knows it as `ev`.
  local function share_with(role)
    local peer = Peer.start(dev)
    if role == "exporter" then return dev:import(peer:run "ev = dev:event { ipc = true }; return ev:export()"), peer end
    local ev = dev:event(IPC)
    peer:run("ev = dev:import(%q)", ev:export())
    return ev, peer
  end

  for role, cause in pairs { importer = "every other process", exporter = "its exporter has ended" } do
    it(("raises at every wait for a record that the %s never made"):format(role), function()
      local ev, peer = share_with(role)
      peer:kill()
      for _, seconds in ipairs { 60, 0.05, 0 } do
        harness.raises(function() ev:wait(seconds, 1) end, "record 1", cause)
      end
      harness.raises(function() dev:wait(ev, 1) end, "record 1", cause)
      if role == "exporter" then return end
      local successor <close> = Peer.start(dev)
      successor:run("ev = dev:import(%q)", ev:export())
      assert.is_false(ev:wait(0.05, 1))
      successor:run "dev:record(ev)"
      assert.is_true(ev:wait(60, 1))
    end)
  end

  it("raises at every wait for a lost record, and goes on when its slot is used again", function()
    local ev, peer <close> = share_with "importer"
    peer:run("%s", STICK)
    local queue = dev:queue()
    local before = queue:record()
    queue:wait(ev, 1)
    peer:kill()
    for _ = 1, 2 do
      harness.raises(function() ev:wait(60, 1) end, "ended before reaching it")
      assert.is_true(before:wait(60))
    end
    harness.raises(function() queue:sync() end, "ended before reaching it")
    for _ = 1, 4200 do dev:record(ev) end
    assert.is_true(ev:wait(60))
    assert.is_true(ev:wait(60, 2))
    harness.raises(function() ev:wait(60, 1) end, "record 1", "ended before reaching it")
    harness.raises(function() queue:wait(ev, 1); queue:sync() end, "ended before reaching it")
  end)
end)
