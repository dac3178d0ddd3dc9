-- Ctrl-C, SIGTERM and SIGHUP stop a script wherever it is, and run its <close> variables.
local harness = require "spec.support.harness"

local NUMBERS = { HUP = 1, INT = 2, TERM = 15 }

-- `signal()` sends the signal a little later, from another process.
local PRELUDE = [[
  function signal()
    os.execute(("(sleep 0.1; kill -%s %d) &"):format(os.getenv "SIGNAL", io.open "/proc/self/stat":read "n"))
  end
  function spin() signal() while true do end end
  function closer(name)
    return setmetatable({}, { __close = function(_, problem) assert(pcall(print, name, problem ~= nil)) end })
  end
]]

local function run(signal, source, options)
  local output, status = harness.shell(
    ("SIGNAL=%s timeout -s KILL 20 env --default-signal %s/bin/offload %s -e %s -e %s 2>/dev/null; exit $?")
      :format(signal, harness.build, options or "", harness.quote(PRELUDE), harness.quote(source)))
  return output:gsub("%f[%u][%a ]+\n$", ""), status -- some shells name the signal
end

for signal, number in pairs(NUMBERS) do
  describe("SIG" .. signal, function()
    for place, body in pairs {
      ["a loop"] = "local inner <close> = closer 'inner' spin()",
      ["a wrapped coroutine"] = "coroutine.wrap(function() local inner <close> = closer 'inner' spin() end)()",
      ["coroutines that a scheduler resumes"] = [[
        local function resume(body) while true do coroutine.resume(coroutine.create(body)) end end
        resume(function() resume(function() local inner <close> = closer 'inner' spin() end) end)
      ]],
      ["a wait in a coroutine"] = [[
        local dev = offload.device "host"
        local endless = dev:kernel "kernel void f(volatile global int *x) { while (!*x) {} }"
        coroutine.wrap(function()
          local inner <close> = closer "inner"
          local x <close> = dev:zeros(1, "i32")
          endless(1, x) signal() dev:sync()
        end)()
      ]],
    } do
      it("stops " .. place .. ", closes its variables, and gives its own status", function()
        assert.same({ "inner\ttrue\nouter\ttrue\n", 128 + number },
          { run(signal, "local outer <close> = closer 'outer' " .. body) })
      end)
    end
  end)
end

describe("--profile", function()
  it("writes its trace on SIGTERM", function()
    local path = harness.folder() .. "/trace.json"
    assert.same({ "", 143 }, { run("TERM", "offload.device 'host':zeros(4):fill(1) spin()", "--profile " .. path) })
    assert.matches('"fill".*%]}\n$', harness.read(path))
  end)
end)

describe("--check", function()
  it("passes SIGTERM on to the script, which is in a second process", function()
    if os.getenv "LD_PRELOAD" then return pending "Oclgrind and a sanitizer cannot both be preloaded" end
    if select(2, harness.shell "command -v oclgrind") ~= 0 then return pending "Oclgrind is not installed" end
    assert.same({ "outer\ttrue\n", 143 }, { run("TERM", [[
      local outer <close> = closer "outer"
      os.execute("kill -TERM " .. io.open "/proc/self/status":read "a":match "PPid:%s*(%d+)")
      local began = os.time()
      while os.time() < began + 10 do end
    ]], "--check") })
  end)
end)

describe("a pcall", function()
  local SOURCE = "local outer <close> = closer 'outer' pcall(xpcall, spin, tostring) print 'caught'"

  it("catches Ctrl-C, but not SIGTERM", function()
    assert.same({ "caught\nouter\tfalse\n", 0 }, { run("INT", SOURCE) })
    assert.same({ "outer\ttrue\n", 143 }, { run("TERM", SOURCE) })
  end)
end)

describe("the command's coroutines", function()
  it("behave as the stock interpreter's", function()
    local path = harness.write(harness.folder() .. "/coroutines.lua", [[
      local echo = coroutine.wrap(function(...) return coroutine.yield(...) end)
      print(echo(1, nil, 3)) print(echo()) print(pcall(function() echo() end))
      local failing = coroutine.wrap(function()
        local _ <close> = setmetatable({}, { __close = function(_, problem) print("closed", problem) end })
        error "first"
      end)
      for _ = 1, 2 do print(pcall(function() failing() end)) end
      local thread = coroutine.create(function() error(42) end)
      print(coroutine.resume(thread)) print(coroutine.resume(thread)) print(debug.traceback(thread))
      print(coroutine.close(thread)) print(coroutine.resume(coroutine.running()))
      print(pcall(coroutine.resume)) print(pcall(coroutine.wrap, 1))
      local function nest() return coroutine.wrap(nest)() end
      print((pcall(nest)))
    ]])
    assert.same({ harness.shell("lua5.4 " .. path) }, { harness.shell(harness.build .. "/bin/offload " .. path) })
  end)
end)
