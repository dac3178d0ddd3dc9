-- What the host device promises the process that it runs in. Each test has a new process.
local harness = require "spec.support.harness"

local PRELUDE = [==[
local function all_threads() return tonumber(io.open "/proc/self/status":read "a":match "Threads:%s*(%d+)") end
local emulators = all_threads() - 1
local function threads() return all_threads() - emulators end

local offload = require "offload"
local process = require "process_state"
local pid = io.open "/proc/self/stat":read "n"

local function workers()
  local names <close> = io.popen(("cat /proc/%d/task/*/comm"):format(pid))
  return select(2, names:read "a":gsub("offload%-worker", ""))
end

local SOURCE = [=[
  kernel void quick(global float *x, float a, float b) { x[get_global_id(0)] = a * b; }
  kernel void slow(global float *x, float a, float b, int turns) {
    float sum = 0;
    for (int i = 0; i < turns; i++) sum = sum * 0.5f + a * b;
    x[get_global_id(0)] = sum;
  }
]=]

local function compute()
  local dev = offload.device "host"
  local x = dev:zeros(100000)
  dev:program(SOURCE).slow(#x, x, 1, 3, 100)
  return x[#x], x
end
]==]

local function run(source, environment)
  local output, status = harness.run(PRELUDE .. source, environment)
  assert.same({ "", 0 }, { output, status })
end

describe("the host device's threads", function()
  it("do not start for short work, which is done when the call returns", function()
    run [[
      local dev = offload.device "host"
      local x = dev:zeros(1000)
      dev:program(SOURCE).quick(#x, x, 2, 3)
      assert(dev:record():ready() and x[1000] == 6)
      assert(threads() == 1)
    ]]
  end)

  it("number as many as OFFLOAD_THREADS says, however many queues there are", function()
    for _, count in ipairs { 1, 3 } do
      run(([[
        local dev = offload.device "host"
        local slow, arrays = dev:program(SOURCE).slow, {}
        for index = 1, 8 do
          arrays[index] = dev:zeros(100000)
          dev:queue():launch(slow, 100000, arrays[index], 1, index, 200)
        end
        for index, x in ipairs(arrays) do assert(x[#x] == 2 * index) end
        assert(dev:info().compute_units == %d and threads() == 1 + %d)
      ]]):format(count, count), { OFFLOAD_THREADS = count })
    end
  end)

  it("keep to the processors that the process may use", function()
    local path = harness.write(harness.folder() .. "/pinned.lua", PRELUDE .. "compute() print(workers())")
    local processor = harness.read "/proc/self/status":match "Cpus_allowed_list:%s*(%d+)"
    assert.equal("1\n", (harness.shell(("env -u OFFLOAD_THREADS taskset -c %s lua5.4 %s"):format(processor, path))))
  end)

  it("sleep when there is nothing to do", function()
    run [[
      compute()
      for _ = 1, 200 do
        local states <close> = io.popen(("cat /proc/%d/task/*/stat"):format(pid))
        if not states:read "a":find "%(offload%-worker%) [^S]" then return assert(workers() > 0) end
        os.execute "sleep 0.05"
      end
      error "a worker is still running"
    ]]
  end)

  it("are not held up by a queue that waits for another", function()
    run([[
      local dev = offload.device "host"
      local program, x, y = dev:program(SOURCE), dev:zeros(1), dev:zeros(1)
      local busy, waiting, free = dev:queue(), dev:queue(), dev:queue()
      busy:launch(program.slow, 1, x, 1, 1, (1 << 31) - 1)
      waiting:wait(busy:record())
      local waited = waiting:record()
      free:launch(program.slow, 1, y, 1, 2, 100)
      assert(y[1] == 4 and not waited:wait(0.001))
      os.exit(0)
    ]], { OFFLOAD_THREADS = 2 })
  end)
end)

describe("the host device", function()
  it("has arrays without a compiler", function()
    run([[
      local dev = offload.device "host"
      local x = dev:full({ 1000, 1001 }, 7, "i16")
      x[2][3] = -1
      local y = x:transpose():clone()
      assert(y[3][2] == -1 and y[1001][1000] == 7 and dev:arange(5)[5] == 4)
      assert(select(2, pcall(dev.program, dev, SOURCE)):find "no offload%-cc")
    ]], { OFFLOAD_CC = "/nonexistent", OFFLOAD_CACHE_DIR = harness.folder() })
  end)

  it("changes no signal's handler or mask", function()
    run [[
      local before = process.signals()
      assert(compute() == 6)
      assert(process.signals() == before)
    ]]
  end)

  it("runs kernels in the default mode, whatever the application's", function()
    run [[
      local dev = offload.device "host"
      local program, x = dev:program(SOURCE), dev:zeros(1)
      local cases = {
        { 2 ^ -100, 2 ^ -40, ("f"):pack(2 ^ -140) },
        { 1 + 2 ^ -23, 1 + 2 ^ -23, ("f"):pack(1 + 2 ^ -22) },
      }
      process.skew_arithmetic()
      local skewed = process.float_mode()
      for _, case in ipairs(cases) do
        program.quick(1, x, case[1], case[2])
        assert(x:bytes() == case[3], "on the calling thread")
        program.slow(1, x, case[1], case[2], 1)
        assert(x:bytes() == case[3], "on a worker")
      end
      assert(process.float_mode() == skewed)
    ]]
  end)
end)

describe("fork", function()
  it("lets a child compute if its parent has only loaded the module", function()
    run [[
      assert(threads() == 1)
      local child = process.fork()
      assert(compute() == 6)
      if child == 0 then os.exit(0, true) end
      assert(process.wait(child) == 0)
    ]]
  end)

  it("gives an error in the child of a parent with work in flight, and harms neither", function()
    run [[
      local dev = offload.device "host"
      local slow, x, event = dev:program(SOURCE).slow, dev:zeros(4096, "f32", { ipc = true }), dev:event { ipc = true }
      slow(#x, x, 1, 5, 200000)
      dev:record(event)
      local child = process.fork()
      if child == 0 then
        local ok, message = pcall(slow, #x, x, 0, 0, 1)
        assert(not ok and message:find "forked", message)
        os.exit(0, true)
      end
      assert(process.wait(child) == 0 and event:wait(60) and x[1] == 10 and x[#x] == 10)
      assert(compute() == 6)
    ]]
  end)

  it("runs other programs during a launch", function()
    run [[
      local dev = offload.device "host"
      local x = dev:zeros(4096)
      dev:program(SOURCE).slow(#x, x, 1, 5, 200000)
      assert(io.popen "echo hello":read "a" == "hello\n" and x[#x] == 10)
    ]]
  end)
end)
