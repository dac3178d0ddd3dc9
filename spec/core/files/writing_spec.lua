-- Where a written file lands, and writes that the system refuses.
local harness = require "spec.support.harness"
local offload = require "offload"

local host = offload.device "host"

local function shell(folder, command) return harness.shell(("cd %s && %s"):format(folder, command)) end

describe("a save through symbolic links", function()
  it("writes a target that does not exist yet, and keeps the links", function()
    local folder = harness.folder()
    shell(folder, "mkdir a b && ln -s ../b/next a/first.npy && ln -s target.npy b/next")
    for size = 1, 2 do
      offload.save(folder .. "/a/first.npy", host:zeros(size))
      assert.equal(size, #host:load(folder .. "/b/target.npy"))
      assert.equal("./a/first.npy\n./b/next\n", (shell(folder, "find . -type l | sort")))
    end
  end)

  it("raises if they lead in a circle or into no folder", function()
    local folder = harness.folder()
    shell(folder, "ln -s circle.npy circle.npy && ln -s absent/x.npy lost.npy")
    harness.raises(function() offload.save(folder .. "/circle.npy", host:zeros(1)) end, "symbolic links")
    harness.raises(function() offload.save(folder .. "/lost.npy", host:zeros(1)) end, "No such file")
    assert.equal("", (shell(folder, "find . -type f")))
  end)
end)

describe("a save to standard output that is a file", function()
  local function save(folder, name, redirection)
    local script = ("io.write 'own ' offload.save(%q, { x = offload.device 'host':arange(3) })")
      :format(folder .. "/" .. name)
    return harness.shell(("ln -s /dev/stdout %s/%s && (echo before; lua5.4 -l offload -e %s; echo after) %s %s/log")
      :format(folder, name, harness.quote(script), redirection, folder))
  end

  it("keeps what the shell and the script write before and after", function()
    local folder = harness.folder()
    save(folder, "out.npz", ">")
    local archive = assert(harness.read(folder .. "/log"):match "^before\nown (.*)after\n$")
    assert.same({ 0, 1, 2 }, host:load(harness.write(folder .. "/x.npz", archive)).x:totable())
  end)

  it("raises if a header must be rewritten and the file only appends", function()
    local folder = harness.folder()
    harness.write(folder .. "/log", "old\n")
    assert.matches("Illegal seek", (save(folder, "out.npz", ">>")))
    assert.matches("^old\nbefore\n", harness.read(folder .. "/log"))
  end)
end)

describe("a path in a message", function()
  it("is never taken for the name of a Lua kernel", function()
    harness.raises(function() host:program_file "absent/lua__run_00.cl" end, "absent/lua__run_00.cl", "No such file")
  end)
end)

describe("a temporary file beside a save", function()
  it("is removed unless its writer still holds it", function()
    local folder = harness.folder()
    local save = harness.quote(("offload.save(%q, offload.device 'host':zeros(1))"):format(folder .. "/x.npy"))
    local output = harness.shell(([[
      touch FOLDER/.offload-$(uname -n)-1.tmp FOLDER/.offload-$(uname -n)-5.tmp FOLDER/x.npy
      flock FOLDER/.offload-$(uname -n)-0.tmp lua5.4 -l offload -e SAVE && ls -A FOLDER | sed 's/.*-//' | sort
    ]]):gsub("%u%u+", { FOLDER = folder, SAVE = save }))
    assert.equal("0.tmp\nx.npy\n", output)
  end)
end)

describe("a write that the system refuses", function()
  local folder = harness.folder()

  -- Each action must raise, and leave the handling of signals as it was.
  local function try(before, actions)
    local script = harness.write(folder .. "/script.lua", [[
      offload = require "offload"
      dev = offload.device "host"
      local function signals()
        local file <close> = assert(io.open "/proc/thread-self/status")
        -- Signals from 32 up are the C library's own.
        return (file:read "a":match "SigPnd:(.*)SigCgt":gsub("\t" .. ("%x"):rep(9), ""))
      end
      local before = signals()
      for _, action in ipairs(arg) do print(select(2, pcall(assert(load(action))))) end
      assert(signals() == before)
    ]])
    local words = {}
    for i, action in ipairs(actions) do words[i] = harness.quote(action:gsub("FOLDER", folder)) end
    local output, status = harness.shell(("%s timeout 60 env --default-signal=PIPE,XFSZ lua5.4 %s %s")
      :format(before:gsub("FOLDER", folder), script, table.concat(words, " ")))
    assert.equal(0, status, output)
    return output
  end

  it("raises past the limit on a file's size", function()
    local SOURCE = "kernel void f(global int *x) { ++x[get_global_id(0)]; }"
    host:kernel(SOURCE)(1, host:zeros(1, "i32"))
    local kernel = ("local f, x = dev:kernel %q, dev:zeros(1 << 18, 'i32') "):format(SOURCE)
    local actions = {
      "offload.save('FOLDER/a.npy', dev:zeros(1 << 18))",
      "offload.save('FOLDER/a.npz', { dev:zeros(1 << 18) })",
      "dev:zeros(1 << 18, 'f32', { ipc = true })",
      "dev:zeros(1, 'f32', { ipc = true }):export()",
      kernel .. "offload.record('FOLDER/a.record', function() f(#x, x) end)",
      kernel .. "offload.profile('FOLDER/a.json', function() for _ = 1, 5000 do f(1, x) end end)",
    }
    local output = try("ulimit -f 256;", actions)
    assert.equal(#actions, select(2, output:gsub("File too large", "")), output)
    assert.matches("File too large", try("ulimit -f 0; OFFLOAD_CACHE_DIR=FOLDER/cache", { kernel .. "f(1, x)" }))
  end)

  for _, dev in ipairs(harness.devices()) do
    it("does not end the process when " .. dev.id .. " compiles", function()
      local output = try("ulimit -f 1024;", { ("return #offload.device %q:kernel 'kernel void under_a_limit() {}'.name")
        :format(dev.id) })
      assert.is_true(output == "13\n" or output:find "too large" ~= nil, output)
    end)
  end

  it("raises when a pipe's reader has gone", function()
    local output = try("mkfifo FOLDER/pipe.npy; timeout 60 head -c 1 FOLDER/pipe.npy >/dev/null &",
      { "offload.save('FOLDER/pipe.npy', dev:zeros(1 << 20))" })
    assert.matches("cannot save .*Broken pipe", output)
  end)
end)
