-- What only Level Zero has. The rest of the suite runs on its test driver too.
local harness = require "spec.support.harness"
local level_zero = require "spec.support.level_zero.init"

local TOUR = 'local tour = require "spec.support.level_zero.tour"; '
local PROGRAM = TOUR .. "local dev = offload.device(); local program = dev:program(tour.source); "

local function take_tour(parts, settings)
  return level_zero.run(TOUR .. ("tour.take(%s)"):format(parts), settings)
end

describe("Level Zero", function()
  if level_zero.absence then
    return pending(level_zero.absence)
  end

  describe("takes every path, and releases all that it made,", function()
    for _, case in ipairs {
      { "on a new driver", {} },
      { "with in-order lists", { ZE_ENABLE_VALIDATION_LAYER = 0 }, in_order = true },
      { "behind a loader that wraps handles", { ZE_ENABLE_LOADER_INTERCEPT = 1 } },
      { "on a driver whose immediate lists cannot be trusted with others", { ZE_TEST_MINOR_VERSION = 12 } },
      { "where a mutable list refuses a kernel", { ZE_TEST_IMMUTABLE_KERNEL = "add" } },
      { "where a mutable list refuses an alternative", { ZE_TEST_IMMUTABLE_KERNEL = "scale" } },
      { "on a driver that cannot replace kernels", { ZE_TEST_MINOR_VERSION = 9 } },
      { "with no mutable lists", { ZE_TEST_MUTABLE = 0 } },
      { "on a driver of version 1.3", { ZE_TEST_MINOR_VERSION = 3 } },
      { "on a driver of version 1.1", { ZE_TEST_MINOR_VERSION = 1 } },
    } do
      it(case[1], function()
        local counts = take_tour("", case[2])
        assert.is_true(counts.list_runs >= 14)
        assert.is_true(not case.in_order or counts.in_order_lists > 0)
        for _, kind in ipairs { "lists", "queues", "fences", "modules", "kernels", "logs" } do
          assert.equal(0, counts["live_" .. kind], kind)
        end
        -- Each pool of events stays, with its timestamps.
        assert.equal(counts.live_pools, counts.live_allocations)
      end)
    end
  end)

  describe("patches a graph", function()
    for _, case in ipairs {
      { "in place, kernels included", 2, recordings = 1, kernel_changes = 4 },
      { "in place, but records again for another kernel", 1, recordings = 3, kernel_changes = 0 },
      { "by recording again where lists are not mutable", 0, recordings = 6, kernel_changes = 0 },
    } do
      it(case[1], function()
        local counts = take_tour('{ "patches" }', { ZE_TEST_MUTABLE = case[2] })
        assert.equal(6, counts.list_runs)
        assert.equal(case.recordings, counts.recordings)
        assert.equal(case.kernel_changes, counts.kernel_changes)
        assert.equal(case[2] > 0, counts.changes > 0)
      end)
    end
  end)

  it("prints by the time that a wait ends, in order, from launches and from graphs", function()
    for _, minor_version in ipairs { 3, 14 } do
      local _, output = level_zero.run([=[
        io.stdout:setvbuf "no"
        local dev = offload.device()
        local program = dev:program [[
          kernel void say(int n) { if (get_global_id(0) % 1008 == 0) printf("%d ", n); }
          kernel void quiet(int n) {}
        ]]
        local n, other = offload.param(4), dev:queue()
        program.say(1009, 1)
        program.say(1, 2)
        other:wait(dev:record())
        other:launch(program.say, 1, 3)
        other:sync()
        io.write "| "
        local choice = offload.choice { { program.quiet, 1, n }, { program.say, 1, n } }
        local graphs = { dev:graph(function() program.say(1, n) end), dev:graph(function() choice() end) }
        for round, chosen in ipairs { 1, 2, 1 } do
          choice:select(chosen)
          n:set(3 + round)
          for _, graph in ipairs(graphs) do graph:run() end
          dev:sync()
          io.write "| "
        end
      ]=], { ZE_TEST_MINOR_VERSION = minor_version })
      assert.equal("1 1 2 3 | 4 | 5 5 | 6 | ", output)
    end
  end)

  it("fills with patterns of every width, and leaves no allocation with its lists", function()
    level_zero.run [[
      local dev = offload.device()
      for dtype, value in pairs { i16 = 0x0102, i32 = 0x01020304, i64 = 0x0102030405060708 } do
        local x, p = dev:zeros(600, dtype), offload.param(value)
        local graph = dev:graph(function() x:slice(600, 600):fill(p) end)
        for i = 1, 100 do
          x:slice(2, 499 + i - 1):fill(value + i)
          p:set(value - i)
          graph:run()
        end
        local got = x:totable()
        assert(got[1] == 0 and got[599] == 0 and got[600] == value - 100)
        for i = 2, 598 do assert(got[i] == value + 100) end
      end
    ]]
  end)

  it("runs a prime range as a body of whole groups and one tail", function()
    local counts = level_zero.run(PROGRAM .. [[
      local x = dev:zeros(100003, "i32")
      program.add(100003, x, 1)
      program.survey(100003, x)
      assert(x:bytes() == ("i4"):pack(1101):rep(100003))
    ]])
    assert.equal(4, counts.launches)
  end)

  it("splits the range of a kernel that asks only for its linear id", function()
    local counts = level_zero.run [[
      local dev = offload.device()
      local x = dev:zeros(263 * 3, "i32")
      dev:kernel "kernel void f(global int *x) { x[get_global_linear_id()] += get_global_linear_id(); }"({ 263, 3 }, x)
      for i, value in ipairs(x:totable()) do assert(value == i - 1) end
    ]]
    assert.equal(2, counts.launches)
  end)

  it("tells its dimensions to a kernel that has no 64-bit type", function()
    level_zero.run [[
      local x = offload.device():zeros(1, "u32")
      x.device:kernel "kernel void f(global uint *x) { *x = get_work_dim(); }"({ 1, 1, 1 }, x)
      assert(x[1] == 3)
    ]]
  end)

  it("asks for correctly rounded division, but not under fast_math", function()
    local source = 'offload.device():program("kernel void f(global float *x) { *x /= 3; }", { fast_math = %s })'
    assert.equal(1, level_zero.run(source:format(false)).exact_modules)
    assert.equal(0, level_zero.run(source:format(true)).exact_modules)
  end)

  it("reaches the end of 5 GiB from a kernel that was built first", function()
    level_zero.run(PROGRAM .. [[
      local size = 5 << 30
      local x = dev:empty(size, "u8")
      program.poke(1, x, size - 1)
      assert(x[size] == 77)
      local ok, message = pcall(dev.empty, dev, 9 << 30, "u8")
      assert(not ok and message:find(dev:info().max_allocation, 1, true), message)
    ]])
  end)

  describe("works in a host array itself", function()
    local MAP = [[
      local h = offload.device "host":zeros(%d, "i32")
      local mapped = dev:map(h, "to")
      mapped:fill(0x0102)
      program.add(#h, mapped, 1)
      dev:sync()
      print(dev:zero_copy(), h[#h])
    ]]
    local REQUIRE = "offload.requires { unified_shared_memory = true }; "

    it("on an integrated device that reaches all of the host's memory", function()
      assert.equal("auto\t259\n", select(2, level_zero.run(PROGRAM .. MAP:format(5), { ZE_TEST_INTEGRATED = 1 })))
    end)

    it("but refuses to promise that where the driver pins only whole pages", function()
      local source = REQUIRE .. "print(pcall(function() " .. PROGRAM .. MAP:format(5) .. "end))"
      assert.matches("unified_shared_memory is required.*cannot pin", select(2, level_zero.run(source)))
    end)
  end)

  it("pins a large host array that is locked, and copies from it", function()
    local function pinned(settings)
      local counts = level_zero.run([[
        local dev, h = offload.device(), offload.device "host":full(1 << 20, 3, "i32")
        dev:lock(h)
        assert(h:to(dev)[1 << 20] == 3)
        dev:unlock(h)
      ]], settings)
      return counts.pinnings
    end
    assert.same({ 1, 0 }, { pinned {}, pinned { ZE_TEST_MINOR_VERSION = 13 } })
  end)

  it("loads a saved native binary the second time", function()
    local settings = { OFFLOAD_CACHE_DIR = harness.folder() }
    local first, second = take_tour('{ "ranges" }', settings), take_tour('{ "ranges" }', settings)
    -- Each process also builds the back end's own kernels for fills.
    assert.same({ 2, 0 }, { first.builds, first.native_loads })
    assert.same({ 1, 1 }, { second.builds, second.native_loads })
    assert.equal(first.launches, second.launches)
  end)

  it("times an interval in which the device's clock wraps", function()
    level_zero.run [[
      local dev = offload.device()
      local began = dev:record()
      os.execute "sleep 1.1"
      local ended = dev:record()
      assert(ended:since(began) > 1 and ended:since(began) < 600)
      assert(began:since(ended) == -ended:since(began))
    ]]
  end)

  it("reports a lost device, and still closes", function()
    local _, output = level_zero.run(PROGRAM .. [[
      local x = dev:zeros(4, "i32")
      local graph = dev:graph(function() program.add(4, x, 1) end)
      graph:run()
      print(select(2, pcall(function()
        program.scale(4, 2, x)
        dev:sync()
      end)))
    ]], { ZE_TEST_FATAL_KERNEL = "scale" })
    assert.matches("lost", output)
  end)

  it("says why it has no devices", function()
    local _, output = level_zero.run('print(select(2, pcall(offload.device, "level_zero")))', { ZE_TEST_DEVICES = 0 })
    assert.matches("the Level Zero loader found no driver", output, 1, true)
  end)

  describe("with two devices of two parts each", function()
    local function run(source, peers)
      return level_zero.run(TOUR .. source, { ZE_TEST_DEVICES = 2, ZE_TEST_SUB_DEVICES = 2, ZE_TEST_PEERS = peers })
    end

    it("selects roots and parts", function()
      local _, output = run [[
        for _, selector in ipairs { "level_zero:*", "level_zero:1.*", "level_zero:*.*", "level_zero:0.0,1" } do
          for _, dev in ipairs(offload.devices(selector)) do
            io.write(dev.id:sub(#"level_zero:" + 1), "=", dev.name:match "%S+$", " ")
          end
          print()
        end
      ]]
      assert.equal("0=0 1=1 \n1.0=1.0 1.1=1.1 \n0.0=0.0 0.1=0.1 1.0=1.0 1.1=1.1 \n0.0=0.0 1=1 \n", output)
    end)

    -- No step waits on the host, so only the events order the two devices.
    local function ping_pong(from, to)
      return ([[
        local devices = { offload.device "level_zero:%s", offload.device "level_zero:%s" }
        local adds, arrays = {}, {}
        for i, dev in ipairs(devices) do
          adds[i], arrays[i] = dev:program(tour.source).add, dev:zeros(1000, "i32")
        end
        for round = 1, 20 do
          local here, there = round %% 2 + 1, (round + 1) %% 2 + 1
          adds[here](1000, arrays[here], round)
          devices[there]:wait(devices[here]:record())
          arrays[there]:copy(arrays[here])
        end
        assert(arrays[1][1000] == 210 and arrays[2][1] == 210)
      ]]):format(from, to)
    end

    it("copies peer to peer", function()
      assert.equal(20, run(ping_pong("0", "1")).peer_copies)
    end)

    it("copies a shared array through the host, even to a peer", function()
      assert.equal(0, run([[
        local shared = offload.device "level_zero:0":full(1000, 4, "i32", { kind = "shared" })
        assert(shared:to(offload.device "level_zero:1")[1000] == 4)
      ]]).peer_copies)
    end)

    it("copies through the host between devices that are no peers", function()
      assert.equal(0, run(ping_pong("0", "1"), 0).peer_copies)
    end)

    it("copies directly between the parts of one device", function()
      assert.equal(20, run(ping_pong("1.0", "1.1"), 0).peer_copies)
    end)
  end)
end)
