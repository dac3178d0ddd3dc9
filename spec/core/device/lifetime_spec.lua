local harness = require "spec.support.harness"
local slow = require "spec.support.slow"

local PRELUDE = [[
  local offload = require "offload"
  local dev = offload.device()
  local program = dev:program(%q)
  local function resident()
    local file <close> = io.open "/proc/self/status"
    return tonumber(file:read "a":match "VmRSS:%%s*(%%d+)") / 1024
  end
]]

harness.each_device("lifetime", function(dev)
  local program = slow.program(dev)

  -- Even 200 arrays are several times what the bounds allow.
  local dropped = ("local dropped = %d\n"):format(harness.takes_sample(dev) and 200 or 2000)

  local function run(source, before)
    return harness.run((before or "") .. PRELUDE:format(slow.source) .. source, { OFFLOAD_DEVICE = dev.id })
  end

  it("keeps what a launch reads until it ends", function()
    local bytes = ("=i4"):pack(42):rep(4)
    for name, input in pairs {
      temporary = function() return dev:array(bytes:rep(1), "i32") end,
      view = function() return dev:array(bytes, "i32"):slice(2, 4) end,
      written = function() return dev:zeros(4, "i32"):write(bytes:rep(1)) end,
    } do
      for _, closing in ipairs { false, true } do
        local out, a = dev:zeros(1, "i32"), input()
        dev:queue():launch(program().copy_late, 1, out, a, slow.rounds)
        if closing then a:close() end
        a = nil -- luacheck: ignore 311
        collectgarbage()
        collectgarbage()
        for _ = 1, 4 do dev:empty(4, "i32"):write(("\255"):rep(16)):fill(-1) end
        assert.equal(42, out[1], name)
      end
    end
  end)

  it("lets go of a launch's arguments", function()
    local add, before = program().add, dev:memory().used
    add(1, dev:zeros(64 << 20, "i32"), 1)
    local event = dev:record()
    event:wait()
    collectgarbage()
    dev:trim()
    assert.same({ before, 0, true }, { dev:memory().used, dev:memory().cached, event:ready() })
  end)

  it("runs a million launches with no wait in bounded memory", function()
    local output, status = run [[
      local a, add, rounds = dev:zeros(1, "i32"), program.add, 1000000
      -- Slower devices run for as long as the suite can afford.
      local seconds = os.getenv "OFFLOAD_SPEC_FULL" and 40 or 1
      for _, mode in ipairs { "incremental", "generational" } do
        collectgarbage(mode)
        for _ = 1, 5000 do add(1, a, 0) end
        local before, deadline, count = resident(), offload.clock() + seconds, 0
        repeat
          for _ = 1, 25000 do add(1, a, 1) end
          count = count + 25000
        until count == rounds or (count >= 50000 and offload.clock() > deadline)
        assert(os.getenv "OFFLOAD_SANITIZER" or resident() - before < 16, resident() - before)
        assert(a[1] == count)
        a:fill(0)
      end
    ]]
    assert.equal(0, status, output)
  end)

  it("drops many arrays of 64 MiB with no call to the collector", function()
    local output, status = run(dropped .. [[
      for _, mode in ipairs { "incremental", "generational" } do
        collectgarbage(mode)
        local recent = {}
        for i = 1, dropped do
          recent[i % 3 + 1] = dev:empty(16 << 20, "i32")
          program.add(1, recent[i % 3 + 1], 1)
        end
        dev:sync()
        local use = dev:memory()
        assert(use.peak <= 1024 << 20 and use.cached <= 1024 << 20, mode .. " " .. use.peak)
      end
    ]])
    assert.equal(0, status, output)
  end)

  it("keeps few old arrays on a CPU, under a generational collector", function()
    if dev.type ~= "cpu" then return pending "only a CPU pays to touch new memory" end
    local output, status = run [[
      collectgarbage "generational"
      local recent = {}
      for i = 1, 100 do recent[i % 3 + 1] = dev:empty(1 << 20, "i32") end
      assert(dev:memory().peak <= 128 << 20, dev:memory().peak)
    ]]
    assert.equal(0, status, output)
  end)

  it("bounds dropped arrays beside a large Lua heap", function()
    local output, status = run(dropped .. [[
      local heap = {}
      for i = 1, 500 do heap[i] = { ("x"):rep(1 << 10):rep(1 << 10) } end
      for _, mode in ipairs { "incremental", "generational" } do
        collectgarbage(mode)
        for _ = 1, dropped do program.add(1, dev:empty(16 << 20, "i32"), 1) end
        assert(dev:memory().peak <= 2048 << 20, mode .. " " .. dev:memory().peak)
      end
    ]])
    assert.equal(0, status, output)
  end)

  it("ends quietly, however the script ends, with work in flight", function()
    local late = [[
      held = {}
      held.guard = setmetatable({}, { __gc = function()
        for _, use in ipairs { function() return held.a[1] end, function() return held.a.device:zeros(1) end } do
          local ok, message = pcall(use)
          if not ok and not message:find "closed" then print(message) end
        end
      end })
    ]]
    local busy = ([[
      held.a, held.queue = dev:zeros(1, "i32"), dev:queue()
      held.choice = offload.choice { { program.add, 1, offload.param(held.a), 1 } }
      held.graph = dev:graph(function() held.node = held.choice() end)
      held.mapped = dev:map(offload.device "host":zeros(1), "tofrom")
      if dev:has "ipc" then
        held.exported = dev:zeros(1, "i32", { ipc = true })
        held.imported = dev:import(held.exported:export())
      end
      held.graph:run()
      held.a:fill(held.a[1])
      held.queue:launch(program.copy_late, 1, held.a, dev:zeros(1, "i32"), %d)
      held.event = held.queue:record()
      held.late = setmetatable({}, { __gc = function() held.made = dev:zeros(100) end })
    ]]):format(slow.rounds)
    for ending, expected in pairs { [""] = 0, ["os.exit(3)"] = 3, ["os.exit(4, true)"] = 4 } do
      assert.same({ "", expected }, { run(busy .. ending, late) }, ending)
    end
    local output, status = run(busy .. "error('stop', 0)", late)
    assert.equal(1, status)
    assert.matches("^lua5.4: stop\nstack traceback:\n.-%[C%]: in %?\n$", output)
  end)

  it("lets a child process run during a launch", function()
    local out = dev:zeros(1, "i32")
    program().copy_late(1, out, dev:full(1, 8, "i32"), slow.rounds)
    assert.same({ "child\n", 0 }, { harness.shell "echo child" })
    assert.equal(8, out[1])
  end)
end)
