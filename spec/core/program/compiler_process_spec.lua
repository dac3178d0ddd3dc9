-- offload-cc as a process: warm, limited, and never left behind.
local harness = require "spec.support.harness"
local programs = require "spec.support.programs"

-- Commands here unset LD_PRELOAD, as pgrep and ps hang when a sanitizer is preloaded into them.
local PRELUDE = ([[
  local offload = require "offload"
  local programs = require "spec.support.programs"
  local dev, ENDLESS = offload.device "host", %q
  local pid = io.open "/proc/self/stat":read "n"
  local function children(parent)
    local found, listing = {}, io.popen("unset LD_PRELOAD; pgrep -r DRS -x offload-cc -P " .. parent)
    for id in listing:lines() do found[#found + 1] = id end
    return found
  end
  local function eventually(holds)
    for _ = 1, 1000 do
      if holds() then return end
      os.execute "sleep 0.02"
    end
    error("it did not come about", 2)
  end
  -- The server and its job, once there is one.
  local function busy()
    local server, job
    eventually(function()
      server = children(pid)[1]
      job = server and children(server)[1]
      return job
    end)
    return server, job
  end
  local function gone(id) return not io.open("/proc/" .. id) end
]]):format(programs.endless())

local function run(source, environment)
  environment = environment or {}
  environment.OFFLOAD_CACHE_SIZE = "0"
  return harness.run(PRELUDE .. source, environment)
end

local function passes(source, environment) assert.same({ "", 0 }, { run(source, environment) }) end

local function end_soon(ids)
  local running = "for i in $(seq 200); do ps -o stat= -p %s | grep -qv Z || exit 0; sleep 0.05; done; exit 1"
  assert.equal(0, select(2, harness.shell("unset LD_PRELOAD; " .. running:format(ids))))
end

describe("the warm compiler", function()
  it("serves build after build, and is replaced if it dies", function()
    passes [[
      local function server(n)
        assert(programs.value(dev:kernel(programs.storing(n))) == n)
        return table.concat(children(pid), " ")
      end
      local first = server(1)
      assert(tonumber(first) and server(2) == first)
      os.execute("kill -KILL " .. first)
      assert(tonumber(server(3)) ~= tonumber(first) and gone(first))]]
  end)

  it("leaves when it is idle", function()
    passes [[
      dev:kernel(programs.storing "1")
      assert(#children(pid) == 1)
      eventually(function() return #children(pid) == 0 end)
      assert(programs.value(dev:kernel(programs.storing "2")) == 2)]]
  end)

  it("does not keep the script's pipes open", function()
    passes [[
      local pipe = io.popen("cat", "w")
      dev:kernel(programs.storing "1")
      local server = children(pid)[1]
      assert(not io.popen(("ls -l /proc/%s/fd"):format(server)):read "a":find "pipe:" and pipe:close())]]
  end)

  for how, ending in pairs {
    ["ends"] = "",
    ["exits without closing its state"] = "os.exit(0)",
    ["gets SIGTERM"] = "os.execute('kill -TERM ' .. pid)",
    ["gets SIGKILL"] = "os.execute('kill -KILL ' .. pid)",
  } do
    it("and its job end when the script " .. how, function()
      local output = run([[
        build = dev:program(ENDLESS, { background = true })
        io.write(table.concat({ busy() }, ","), "\n"):flush()
      ]] .. ending)
      end_soon(assert(output:match "^%d+,%d+", output))
    end)
  end

  for what, script in pairs {
    ["build"] = "local thing = dev:program(ENDLESS, { background = true })",
    ["program of a reload"] = [[
      local thing = dev:program(programs.storing "1")
      reload = thing:reload(ENDLESS, { background = true })]],
  } do
    it("drops its job when the " .. what .. " is closed", function()
      passes(script .. [[

        local _, job = busy()
        thing:close()
        eventually(function() return gone(job) end)]])
    end)
  end

  it("drops its job at Ctrl-C, and goes on", function()
    passes [[
      local once_busy = 'unset LD_PRELOAD; until pgrep -P "$(pgrep -x offload-cc -P %d)"; do sleep 0.02; done'
      os.execute(("(%s; kill -INT %d) >/dev/null 2>&1 &"):format(once_busy:format(pid), pid))
      local ok, message = pcall(function() pcall(dev.program, dev, ENDLESS) end)
      assert(not ok and message:find "interrupted", message)
      eventually(function() return #children(children(pid)[1]) == 0 end)
      assert(programs.value(dev:kernel(programs.storing "2")) == 2)]]
  end)
end)

harness.each_device("source that is too much for the compiler", function(dev)
  local function refusal(source, environment)
    local output, status = run(([[
      local device = offload.device %q
      print(pcall(device.program, device, %q))]]):format(dev.id, source), environment)
    assert.same({ output, 0 }, { output, status })
    return output
  end

  it("is refused when it is nested too deeply", function()
    assert.matches("^false.*nested too deeply", refusal(programs.storing(("- "):rep(30000) .. "1")))
  end)

  it("is refused at the limit on memory", function()
    if os.getenv "OFFLOAD_SANITIZER" then return pending "a sanitizer cannot run under a cap" end
    local source = programs.doubling(30, "out[0]++;") .. "kernel void k(global int *out) { M30 }"
    local limits = { OFFLOAD_CC_MEMORY = 32, OFFLOAD_CC_TOKENS = 1000 }
    assert.matches("^false.*limit of 32 MiB of memory", refusal(source, limits))
  end)

  it("is refused when its macros make too many tokens", function()
    assert.matches("^false.*limit of 2 million tokens", refusal(programs.doubling(40, "") .. programs.storing "M40 1"))
  end)
end)

describe("source that takes the compiler too long", function()
  it("is refused at the limit on time", function()
    local output = run("print(pcall(dev.program, dev, ENDLESS))", { OFFLOAD_CC_SECONDS = 1 })
    assert.matches("^false.*limit of 1 s of time", output)
  end)
end)

describe("macros that double their text", function()
  local nested = ("D("):rep(34) .. "a" .. (")"):rep(34)
  for where, source in pairs {
    ["in a table"] = programs.doubling(30, "1,") .. "constant int table[] = { M30 };",
    ["in a condition"] = programs.doubling(30, "+ 1") .. "#if M30\n#endif",
    ["in their arguments"] = "#define D(x) x x\n" .. nested,
    ["by pasting"] = "#define PASTE(x) x##x\n#define D(x) PASTE(x)\n" .. nested,
  } do
    it("are refused " .. where, function()
      local output = run(("print(pcall(dev.program, dev, %q))"):format(source), { OFFLOAD_CC_TOKENS = 1 })
      assert.matches("^false.*limit of 1 million tokens", output)
    end)
  end
end)
