local harness = require "spec.support.harness"
local slow = require "spec.support.slow"
local raises = harness.raises

harness.each_device("queues and events", function(dev)
  local program = slow.program(dev)

  local function start_slow(queue, value)
    local out = dev:zeros(1, "i32")
    queue:launch(program().copy_late, 1, out, dev:full(1, value, "i32"), slow.rounds)
    return out
  end

  it("keep program order on one array across queues", function()
    local first, second = dev:queue(), dev:queue()
    local a = start_slow(first, 5)
    second:launch(program().add, 1, a, 1)
    assert.equal(6, a[1])
    local copies = {}
    for i = 1, 6 do
      copies[i] = dev:zeros(1, "i32")
      dev:queue():launch(program().copy_late, 1, copies[i], a, slow.rounds // i)
    end
    a[1] = 0
    for _, copy in ipairs(copies) do assert.equal(6, copy[1]) end
  end)

  it("never let a read overtake a launch", function()
    local queues, a, add = { dev:queue(), dev:queue() }, dev:zeros(1, "i32"), program().add
    -- On a GPU that other processes share, each round waits for a turn.
    local clock, rounds = require("offload").clock, 0
    local deadline = clock() + 2
    repeat
      rounds = rounds + 1
      queues[rounds % 2 + 1]:launch(add, 1, a, 1)
      if a[1] ~= rounds then error("stale at round " .. rounds) end
    until rounds == 10000 or rounds >= 200 and clock() > deadline
    for i = 1, 1000 do queues[i % 2 + 1]:launch(add, 1, a, i) end
    assert.equal(rounds + 500500, a[1])
  end)

  it("wait, time out and measure", function()
    if harness.is_mesa_22(dev) then return pending "the driver gives every time as zero" end
    program()
    local began = dev:record()
    start_slow(dev, 1)
    local ended = dev:record()
    local started = require("offload").clock()
    assert.is_boolean(ended:wait(0))
    assert.is_true(ended:wait())
    assert.is_true(ended:ready() and began:ready())
    local seconds = ended:since(began)
    assert.is_true(seconds > 1e-3 and seconds < require("offload").clock() - started + 60, seconds)
    raises(function() ended:wait(-1) end, "time-out")
    raises(function() dev:event():since(began) end, "never recorded")
  end)

  it("report a record that is still pending", function()
    local out = start_slow(dev, 1)
    for _ = 1, 8 do program().copy_late(1, out, out, slow.rounds) end
    local event = dev:record()
    assert.is_false(event:ready() or event:wait(1e-4))
    assert.is_true(event:wait(100))
  end)

  it("count records", function()
    local event, queue = dev:event(), dev:queue()
    queue:wait(event)
    assert.is_true(event:ready() and event.count == 0)
    assert.equal(event, queue:record(event))
    dev:record(event)
    queue:wait(event, 2)
    assert.same({ 2, true, false }, { event.count, event:wait(nil, 1), event:wait(0.001, 3) })
    raises(function() queue:wait(event, 3) end, "can never come")
  end)

  it("order a queue after an event, even past empty work and across devices", function()
    for _, other in ipairs(harness.devices()) do
      local queue = other:queue()
      start_slow(dev, 1)
      program().add(0, dev:empty(0, "i32"), 1)
      local event = dev:record()
      queue:wait(event)
      queue:sync()
      assert.is_true(event:ready(), other.id)
    end
  end)

  it("are awaited in a coroutine", function()
    local out = start_slow(dev, 3)
    for _ = 1, 4 do program().copy_late(1, dev:zeros(1, "i32"), out, slow.rounds) end
    local event, yields = dev:record(), 0
    local task = coroutine.wrap(function() event:await() end)
    while task() == event do yields = yields + 1 end
    assert.is_true(yields > 0 and event:ready())
    start_slow(dev, 3)
    dev:record(event):await()
    assert.is_true(event:ready())
  end)

  it("wake an event loop", function()
    local found, uv = pcall(require, "luv")
    if not found then return pending "luv is not installed" end
    local event, wakes = dev:event(), 0
    local poll = uv.new_poll(event:descriptor())
    for round = 1, 3 do
      start_slow(dev, round)
      dev:record(event)
      poll:start("r", function()
        wakes = wakes + (event:ready() and 1 or 100)
        poll:stop()
      end)
      uv.run()
    end
    poll:close()
    uv.run()
    assert.equal(3, wakes)
  end)

  it("finish their work when closed, and refuse more", function()
    local queue = dev:queue()
    local out, event = start_slow(queue, 4), queue:record()
    assert.matches(dev.id, tostring(queue) .. tostring(event), 1, true)
    queue:close()
    queue:close()
    event:close()
    raises(function() queue:sync() end, "queue is closed")
    raises(function() dev:wait(event) end, "event is closed")
    assert.equal(4, out[1])
  end)

  it("can be made and dropped without end", function()
    local a, highest, count = dev:zeros(1, "i32"), 0, harness.takes_sample(dev) and 300 or 1000
    for _ = 1, count do
      local queue = dev:queue()
      queue:launch(program().add, 1, a, 1)
      queue:record()
      highest = math.max(highest, tonumber(tostring(queue):match "%d+"))
    end
    assert.equal(count, a[1])
    assert.is_true(highest < 200, highest)
  end)
end)
