-- Arrays and events shared between processes.
local harness = require "spec.support.harness"
local offload = require "offload"
local Peer = require "spec.support.peer"

local IPC = { ipc = true }

-- One work-item makes `rounds` dependent steps, and then stores `value`.
local SLOW = [=[
  kernel void slow(global uint *out, long rounds, uint value) {
    uint x = out[1];
    for (long i = 0; i < rounds; i++) x = x * 1664525 + (x >> 7) + 1;
    out[1] = x;
    out[0] = value;
  }
]=]

local function eventually(condition)
  local deadline = offload.clock() + 20
  while not condition() and offload.clock() < deadline do harness.shell "sleep 0.02" end
  assert.is_true(condition())
end

local function descriptors(pid)
  return tonumber((harness.shell(("ls /proc/%d/fd | wc -l"):format(pid))))
end

local function can_take_descriptors(peer, handle)
  local ok, message = pcall(peer.run, peer, "dev:import(%q):close()", handle)
  assert(ok or message:find "nor take its descriptors", message)
  return ok
end

harness.each_device("sharing", function(dev)
  if not dev:has "ipc" then
    it("is refused, naming the kind of handle", function()
      harness.raises(function() dev:empty(4, "f32", IPC) end, dev.id, "IPC memory handles")
      harness.raises(function() dev:event(IPC) end, dev.id, "IPC event handles")
      harness.raises(function() dev:empty(4):export() end, dev.id, "IPC memory handles")
      local array, event = offload.device "host":empty(4, "f32", IPC), offload.device "host":event(IPC)
      harness.raises(function() dev:import(array:export()) end, dev.id, "IPC memory handles")
      harness.raises(function() dev:import(event:export()) end, dev.id, "IPC event handles")
    end)
    return
  end

  local peer
  lazy_setup(function() peer = Peer.start(dev, "ulimit -n 256;") end)
  lazy_teardown(function() peer:kill() end)
  after_each(function() peer:run "a, b, ev = nil; collectgarbage(); dev:trim()" end)

  it("carries type, shape, offset and strides in a handle that is safe in a shell", function()
    local a = dev:array({ { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } }, "i16", IPC)
    dev:sync()
    local handle = a:slice(2, 3):transpose():export()
    assert.truthy(handle:find "^%a[%w-]*$")
    assert.same({ "i16", 3, 2, 7, 6 },
      { peer:run("a = dev:import(%q); return a.dtype, a.shape[1], a.shape[2], a[1][2], a[3][1]", handle) })
    local z = dev:array({ { 1, 2 } }, "c128", IPC)
    dev:sync()
    assert.same({ "c128", 2 }, { peer:run("b = dev:import(%q); return b.dtype, b[1][2]", z:export()) })
    peer:run "a[2]:fill(-1); dev:sync()"
    assert.same({ { 1, 2, 3 }, { 4, -1, 6 }, { 7, -1, 9 } }, a:totable())
    assert.equal(handle, peer:run "return a:export()")
  end)

  it("shares an empty array, and one of the greatest rank", function()
    local shape = {}
    for axis = 1, 32 do shape[axis] = 1 end
    local empty, deep = dev:empty({ 0, 3 }, "f32", IPC), dev:full(shape, 7, "u8", IPC)
    dev:sync()
    assert.same({ 0, 32, "\7" }, { peer:run("a = dev:import(%q); return dev:import(%q).size, #a.shape, a:bytes()",
      deep:export(), empty:export()) })
  end)

  it("shows an importer all that was written before the export", function()
    local a, slow = dev:zeros(2, "u32", IPC), dev:kernel(SLOW)
    for value = 1, 2 do
      dev:queue():launch(slow, 1, a, 20000000, value)
      assert.equal(value, peer:run("a = dev:import(%q); return a[1]", a:export()))
    end
  end)

  it("orders work in both directions by numbered records", function()
    local a, there, back = dev:zeros(2, "u32", IPC), dev:event(IPC), dev:event(IPC)
    local slow = dev:kernel(SLOW)
    peer:begin([[
      a, ev, b = dev:import(%q), dev:import(%q), dev:import(%q)
      local seen = dev:zeros(20, "u32")
      for round = 1, 20 do
        dev:wait(ev, round)
        seen:slice(round, round):copy(a:slice(1, 1))
        dev:record(b)
      end
      return table.concat(seen:totable(), " "), ev.count
    ]], a:export(), there:export(), back:export())
    local expected = {}
    for round = 1, 20 do
      slow(1, a, 100000, round)
      dev:record(there)
      dev:wait(back, round)
      expected[round] = round
    end
    assert.same({ table.concat(expected, " "), 20 }, { peer:finish() })
    assert.equal(20, back.count)
  end)

  it("does not take a record that is yet to be made for a complete one", function()
    local ev = dev:event(IPC)
    dev:record(ev)
    assert.same({ 1, true, false },
      { peer:run("ev = dev:import(%q); return ev.count, ev:wait(20, 1), ev:wait(0.05, 2)", ev:export()) })
    assert.is_false(ev:wait(0.05, 2))
    peer:run "dev:record(ev)"
    assert.is_true(ev:wait(20, 2))
  end)

  it("works in the exporter itself, in program order", function()
    local a, ev = dev:zeros(2, "u32", IPC), dev:event(IPC)
    local twin, same = dev:import(a:export()), dev:import(ev:export())
    dev:queue():launch(dev:kernel(SLOW), 1, a, 1000000, 5)
    assert.equal(5, twin[1])
    dev:record(ev)
    assert.same({ 1, true }, { same.count, same:wait(20, 1) })
    a:close()
    assert.equal(5, twin[1])
  end)

  it("keeps an export for as long as it has an importer, and no longer", function()
    local handle, event_handle = peer:run [[
      a, ev = dev:full(1000, 3, "i32", { ipc = true }), dev:event { ipc = true }
      dev:record(ev):wait()
      return a:export(), ev:export()
    ]]
    local a, ev = dev:import(handle), dev:import(event_handle)
    peer:run [[a, ev = nil; collectgarbage(); dev:trim(); b = dev:full(1000, 4, "i32", { ipc = true }); dev:sync()]]
    assert.same({ 3, 3, true }, { a[1], a[1000], ev:wait(20, 1) })
    assert.same({ 3, 1 }, { peer:run("return dev:import(%q)[1], dev:import(%q).count", handle, event_handle) })
    peer:run "collectgarbage(); dev:trim()"
    local before = descriptors(peer.pid)
    a:close()
    ev:close()
    dev:trim()
    for _, ended in ipairs { handle, event_handle } do
      eventually(function()
        local opened, result = pcall(dev.import, dev, ended)
        if opened then result:close() end
        dev:trim()
        return not opened and result:find "stale" ~= nil
      end)
    end
    -- On the host, the memory is a descriptor.
    if dev.backend == "host" then eventually(function() return descriptors(peer.pid) < before end) end
  end)

  it("refuses a stale handle, whatever has taken the array's place", function()
    local a = dev:full(8, 1, "i32", IPC)
    local handle = a:export()
    a:close()
    dev:trim()
    local successor = dev:full(8, 2, "i32", IPC)
    assert.are_not.equal(handle, successor:export())
    harness.raises(function() peer:run("dev:import(%q)", handle) end, "stale")
    harness.raises(function() dev:import(handle) end, "stale")
  end)

  it("keeps an import when a stale handle names the same place in the ledger", function()
    local exporter <close> = Peer.start(dev)
    local export = [[a = dev:full(4, %d, "i32", { ipc = true }); dev:sync(); return a:export()]]
    local stale = exporter:run(export, 1)
    exporter:run "a:close(); dev:trim()"
    local handle = exporter:run(export, 2)
    local a = dev:import(handle)
    harness.raises(function() dev:import(stale) end, "stale")
    exporter:run "a:close(); dev:trim()"
    exporter:run(export, 3)
    assert.same({ 2, 2 }, { a[1], peer:run("return dev:import(%q)[1]", handle) })
  end)

  it("opens and closes a handle again and again with a flat count of descriptors", function()
    local a, ev = dev:full(4, 9, "i32", IPC), dev:event(IPC)
    dev:sync()
    local cycle = [[
      for _ = 1, %d do
        local a <close> = dev:import(%q)
        local ev <close> = dev:import(%q)
        assert(a[4] == 9)
      end
      dev:trim()
    ]]
    peer:run(cycle, 1, a:export(), ev:export())
    local before = descriptors(peer.pid)
    peer:run(cycle, dev.type == "cpu" and 5000 or 40, a:export(), ev:export())
    assert.equal(before, descriptors(peer.pid))
  end)

  it("collects dropped exports when descriptors run out", function()
    peer:run [[
      collectgarbage "stop"
      for _ = 1, 300 do dev:empty(1, "u8", { ipc = true }):export() end
      collectgarbage "restart"
    ]]
  end)

  it("gives errors, and never a hang, once the exporter is dead", function()
    local exporter <close> = Peer.start(dev)
    local opened, unopened, idle, pending_event = exporter:run([[
      a, b = dev:full(2, 6, "u32", { ipc = true }), dev:zeros(2, "u32", { ipc = true })
      ev, busy, slow = dev:event { ipc = true }, dev:event { ipc = true }, dev:kernel(%q)
      dev:sync()
      return a:export(), b:export(), ev:export(), busy:export()
    ]], SLOW)
    local a, busy = dev:import(opened), dev:import(pending_event)
    peer:run("ev = dev:import(%q)", idle)
    peer:begin "ev:wait(60, 1)"
    exporter:run("slow(1, b, %d, 1); dev:record(busy)", dev.type == "cpu" and 3000000000 or 200000000)
    exporter:kill()
    harness.raises(function() peer:finish() end, "record 1", "exporter has ended")
    harness.raises(function() dev:import(unopened) end, "stale")
    harness.raises(function() dev:import(opened) end, "stale")
    local began = offload.clock()
    pcall(busy.wait, busy, 60)
    assert.is_true(offload.clock() - began < 60, "the wait ended only by its limit")
    local readable, value = pcall(function() return a[1] end)
    assert.is_true(not readable or value == 6)
  end)

  for _, role in ipairs { "exporter", "importer" } do
    it(("lets a queue go, with an error, when the %s dies before its record ends"):format(role), function()
      local recorder <close> = Peer.start(dev)
      local ev = role == "importer" and dev:event(IPC) or dev:import(recorder:run [[
        ev = dev:event { ipc = true }
        return ev:export()
      ]])
      local handle, x, bystander = ev:export(), dev:zeros(1, "i32"), dev:queue()
      peer:run("ev = dev:import(%q)", handle) -- others who live on make no difference
      recorder:run([[
        ev = ev or dev:import(%q)
        dev:record(ev):wait()
        dev:kernel(%q)(1, dev:zeros(2, "u32"), 1 << 40, 1)
        dev:record(dev:record(ev))
      ]], handle, SLOW)
      dev:wait(ev, 2)
      x:fill(1)
      assert.is_false(dev:record():wait(0.05))
      recorder:kill()
      harness.raises(function() dev:sync() end, "ended before reaching it")
      harness.raises(function() ev:wait(20, 3) end, "ended before reaching it")
      x:fill(2)
      assert.same({ 2, true, true }, { x[1], ev:wait(20, 1), bystander:record(ev):wait(20) })
    end)
  end

  -- Returns a peer, and an event whose first record it will never reach.
  local function start_stuck_peer()
    local recorder = Peer.start(dev)
    return recorder, dev:import(recorder:run([[
      ev = dev:event { ipc = true }
      local handle = ev:export()
      dev:kernel(%q)(1, dev:zeros(2, "u32"), 1 << 40, 1)
      dev:record(ev)
      return handle
    ]], SLOW))
  end

  it("tells of a lost record through a queue that follows the one that waited", function()
    local recorder <close>, ev = start_stuck_peer()
    local queue, x, y = dev:queue(), dev:zeros(2, "u32"), dev:zeros(2, "u32")
    local slow = dev:kernel(SLOW)
    queue:wait(ev, 1)
    queue:launch(slow, 1, x, 1, 5)
    y:copy(x)
    recorder:kill()
    harness.raises(function() return y[1] end, "ended before reaching it")
    pcall(queue.sync, queue)
  end)

  it("tells of a lost record though an event's descriptor found it first", function()
    local recorder <close>, ev = start_stuck_peer()
    local queue = dev:queue()
    queue:wait(ev, 1)
    local after <close> = queue:record()
    local state = ("/proc/self/fdinfo/%d"):format(after:descriptor())
    recorder:kill()
    eventually(function() return harness.read(state):find "eventfd%-count:%s*1" ~= nil end)
    harness.raises(function() after:wait() end, "ended before reaching it")
    pcall(queue.sync, queue)
  end)

  it("keeps track of a lost record however many turns others take after it", function()
    local recorder <close>, ev = start_stuck_peer()
    local queue = dev:queue()
    peer:run("ev = dev:import(%q)", ev:export())
    recorder:kill()
    local failures = 0
    for _ = 1, 20 do
      if not pcall(queue.record, queue, ev) then failures = failures + 1 end
      if not peer:run "return (pcall(dev.record, dev, ev))" then failures = failures + 1 end
    end
    assert.is_true(failures <= 2, failures)
    assert.is_true(ev:wait(20))
    harness.raises(function() ev:wait(20, 1) end, "record 1", "ended before reaching it")
  end)

  it("sees an early record end while later ones are pending", function()
    local recorder <close> = Peer.start(dev)
    local ev = dev:import(recorder:run([[
      ev = dev:event { ipc = true }
      local handle, slow, x = ev:export(), dev:kernel(%q), dev:zeros(2, "u32")
      dev:record(ev)
      slow(1, x, 1 << 40, 1)
      dev:record(ev)
      return handle
    ]], SLOW))
    assert.same({ true, false }, { ev:wait(20, 1), ev:wait(0.05, 2) })
  end)

  it("exports an event whose record is still pending", function()
    local a, ev = dev:zeros(2, "u32", IPC), dev:event(IPC)
    peer:run("a = dev:import(%q)", a:export())
    dev:kernel(SLOW)(1, a, 20000000, 7)
    dev:record(ev)
    assert.equal(7, peer:run("dev:wait(dev:import(%q)); return a[1]", ev:export()))
  end)

  it("ends a wait for a record whose only importer has gone, and then waits for the next", function()
    local ev = dev:event(IPC)
    peer:run("dev:import(%q):close(); dev:trim()", ev:export())
    harness.raises(function() dev:wait(ev, 1) end, "record 1", "every other process")
    peer:begin("ev = dev:import(%q); dev:record(ev)", ev:export())
    assert.is_true(ev:wait(20, 1))
    peer:finish()
  end)

  it("takes descriptors by pidfd_getfd", function()
    local a, ev = dev:full(4, 8, "i32", IPC), dev:event(IPC)
    dev:record(ev)
    local taker <close> = Peer.start(dev, "export OFFLOAD_SHARE_ROUTE=pidfd;")
    if not can_take_descriptors(taker, a:export()) then return pending "this system forbids pidfd_getfd" end
    assert.equal(8, taker:run("dev:wait(dev:import(%q), 1); return dev:import(%q)[4]", ev:export(), a:export()))
    local gone = dev:zeros(4, "i32", IPC)
    local handle = gone:export()
    gone:close()
    dev:trim()
    local successor = dev:zeros(4, "i32", IPC)
    successor:export()
    harness.raises(function() taker:run("dev:import(%q)", handle) end, "stale")
  end)

  it("names what is wrong with an export or an import", function()
    harness.raises(function() dev:empty(4):export() end, "ipc = true")
    harness.raises(function() dev:event():export() end, "ipc = true")
    harness.raises(function() dev:import(7) end, "string")
    local a = dev:empty(4, "f32", IPC)
    local host = offload.device "host"
    if dev ~= host then harness.raises(function() host:import(a:export()) end, dev.backend, "host") end
    a:close()
    harness.raises(function() a:export() end, "closed")
  end)
end)

describe("a handle", function()
  local host = offload.device "host"
  harness.check_leaks()

  it("is refused when cut short or changed anywhere", function()
    local a = host:zeros({ 2, 3 }, "f32", IPC)
    local handle = a:export()
    for at = 1, #handle do
      harness.raises(function() host:import(handle:sub(1, at - 1)) end, "handle")
      local other = handle:sub(at, at) == "0" and "1" or "0"
      harness.raises(function() host:import(handle:sub(1, at - 1) .. other .. handle:sub(at + 1)) end, "handle")
    end
    harness.raises(function() host:import(handle .. "\0") end, "damaged")
    harness.raises(function() host:import(handle .. ("00"):rep(1 << 20)) end, "damaged")
    harness.raises(function() host:import((handle:gsub("^offload1", "offload2"))) end, "another version")
  end)

  it("is read as a file may hold it", function()
    local a = host:full(1, 5, "i32", IPC)
    assert.equal(5, host:import("\xEF\xBB\xBF " .. a:export() .. "\r\n")[1])
  end)

  it("leaves few ledgers open, however many exporters it has come from", function()
    local importer <close> = Peer.start(host)
    local exporters, counts = {}, {}
    finally(function() for _, exporter in ipairs(exporters) do exporter:kill() end end)
    for i = 1, 11 do
      exporters[i] = Peer.start(host)
      local handle = exporters[i]:run("a = dev:full(1, %d, 'i32', { ipc = true }); dev:sync(); return a:export()", i)
      assert.equal(i, importer:run("local a <close> = dev:import(%q); return a[1]", handle))
      importer:run "dev:trim()"
      counts[i] = descriptors(importer.pid)
    end
    assert.same({ counts[1] + 7, counts[8] }, { counts[8], counts[11] })
  end)

  it("opens while its exporter is stopped, where descriptors can be taken", function()
    local exporter <close> = Peer.start(host)
    local taker <close> = Peer.start(host, "export OFFLOAD_SHARE_ROUTE=pidfd;")
    local handle = exporter:run [[a = dev:full(1, 4, "i32", { ipc = true }); dev:sync(); return a:export()]]
    if not can_take_descriptors(taker, handle) then return pending "this system forbids pidfd_getfd" end
    exporter:signal "STOP"
    assert.equal(4, host:import(handle)[1])
  end)

  local STRANGER = "setpriv --reuid=65534 --regid=65534 --clear-groups"
  local can_be_stranger = select(2, harness.shell(STRANGER .. " true")) == 0

  it("gets another user nothing from the exporter, even one who skips the importer's checks", function()
    if not can_be_stranger or select(2, harness.shell "/usr/bin/python3 -c 'from socket import recv_fds'") ~= 0 then
      return pending "this needs root, setpriv and Python 3.9"
    end
    local a = host:zeros(4, "f32", IPC)
    local ask = "/usr/bin/python3 -c " .. harness.quote [[
import socket, struct, sys
fields = bytes.fromhex(sys.argv[1].split("-")[1])
connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
connection.connect("\0lua-offload-%016x%016x" % struct.unpack("<2Q", fields[16:32]))
try:
    connection.send(fields[:16] + bytes(8))
    print(len(socket.recv_fds(connection, 1, 2)[1]))
except ConnectionError:
    print(0)
]] .. " " .. a:export()
    assert.equal("1\n", (harness.shell(ask)))
    assert.equal("0\n", (harness.shell(STRANGER .. " " .. ask)))
  end)

  it("opens for no other user, by either route", function()
    if not can_be_stranger then return pending "becoming another user needs root and setpriv" end
    local a, folder = host:zeros(4, "f32", IPC), harness.shell "mktemp -d -p /tmp":gsub("\n", "")
    finally(function() harness.shell("rm -r " .. folder) end)
    harness.shell(("cp %s/offload/core.so %s && chmod -R a+rX %s"):format(harness.build, folder, folder))
    local script = harness.quote(([[
      local core = package.loadlib("%s/core.so", "luaopen_offload_core")()
      local host = core.api.device "host"
      print(pcall(host.import, host, %q))
    ]]):format(folder, a:export()))
    for route, refusal in pairs { socket = "another user", pidfd = "Permission denied" } do
      local output = harness.shell(("OFFLOAD_SHARE_ROUTE=%s %s lua5.4 -e %s"):format(route, STRANGER, script))
      assert.truthy(output:find "^false" and output:find(refusal, 1, true), output)
    end
  end)
end)

harness.each_device("examples/pipeline.lua", function(dev)
  it("sums every frame once", function()
    -- On a device that cannot share, the example turns to the host.
    local command = "OFFLOAD_DEVICE=%s timeout 120 lua5.4 examples/pipeline.lua 12"
    local output, status = harness.shell(command:format(dev.id))
    assert(status == 0 and output:find("summed 12 frames, with 0 wrong pixels", 1, true), output)
  end)
end)
