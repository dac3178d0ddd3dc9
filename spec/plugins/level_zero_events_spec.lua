-- Level Zero's events stay signalled until reset, so one that is shared goes round a ring of
-- them. Here a peer's kernel holds its queue back for exactly as long as a test needs.
local harness = require "spec.support.harness"
local offload = require "offload"
local Peer = require "spec.support.peer"

local IPC = { ipc = true }
local SOURCE = [=[
  kernel void hold(volatile global int *gate) { while (!*gate) {} }
  kernel void add(global int *x, int step) { x[get_global_id(0)] += step; }
]=]

local function find_test_device()
  for _, dev in ipairs(harness.devices()) do
    if dev.name:find "^Level Zero test device" then return dev end
  end
end

describe("a shared event on Level Zero", function()
  local dev = find_test_device()
  if not dev then
    return pending "these hold a kernel in a loop, which only the test driver is sure to allow"
  end
  harness.check_leaks()

  local program = harness.once(function() return dev:program(SOURCE) end)

  -- Returns a peer, its gate, and an event whose first record comes after the gate opens.
  local function start_held_peer()
    local peer = Peer.start(dev)
    local gate, event = peer:run([[
      gate, ev, program = dev:zeros(1, "i32", { ipc = true }), dev:event { ipc = true }, dev:program(%q)
      dev:sync()
      program.hold(1, gate)
      dev:record(ev)
      return gate:export(), ev:export()
    ]], SOURCE)
    return peer, dev:import(gate), dev:import(event)
  end

  it("holds a queue back, which still takes more runs of a graph than it has lists", function()
    local started, gate, event = start_held_peer()
    local _ <close> = started
    local x, step, queue = dev:zeros(1, "i32"), offload.param(0), dev:queue()
    local graph = dev:graph(function() program().add(1, x, step) end)
    queue:wait(event)
    for i = 1, 20 do
      step:set(i)
      queue:run(graph)
    end
    assert.is_false(queue:record():wait(0.02))
    gate:fill(1)
    assert.equal(210, x[1])
  end)

  it("lets a queue go, with an error, when the exporter dies before the record", function()
    local peer, _, event = start_held_peer()
    local queue = dev:queue()
    queue:wait(event)
    peer:kill()
    harness.raises(function() queue:sync() end, "record 1", "ended before reaching it")
    local x = dev:zeros(1, "i32")
    queue:launch(program().add, 1, x, 5)
    assert.equal(5, x[1])
  end)

  it("does not take a slot's old signal for a new record, nor forget an old record", function()
    local peer <close> = Peer.start(dev)
    local gate, event = dev:zeros(1, "i32", IPC), dev:event(IPC)
    dev:sync()
    peer:run("gate, ev, hold = dev:import(%q), dev:import(%q), dev:program(%q).hold", gate:export(), event:export(),
      SOURCE)
    for _ = 1, 1000 do dev:record(event) end
    peer:run "hold(1, gate); dev:record(ev)"
    assert.is_false(event:wait(0.02, 1001))
    for count = 1, 1000, 7 do assert.is_true(event:wait(20, count)) end
    gate:fill(1)
    assert.is_true(event:wait(20, 1001))
  end)

  it("orders two processes over many laps, with neither host waiting for its device", function()
    local peer <close> = Peer.start(dev)
    local x, forth, back = dev:zeros(2, "i32", IPC), dev:event(IPC), dev:event(IPC)
    local total, rounds = dev:zeros(1, "i32"), 1000
    dev:sync()
    peer:begin([[
      local x, forth, back = dev:import(%q), dev:import(%q), dev:import(%q)
      for round = 1, %d do
        dev:wait(forth, round)
        x:slice(2, 2):copy(x:slice(1, 1))
        dev:record(back)
      end
      dev:sync()
    ]], x:export(), forth:export(), back:export(), rounds)
    for round = 1, rounds do
      x:slice(1, 1):copy(total)
      dev:record(forth)
      dev:wait(back, round)
      total:copy(x:slice(2, 2))
      program().add(1, total, 1)
    end
    assert.equal(rounds, total[1])
    peer:finish()
  end)
end)
