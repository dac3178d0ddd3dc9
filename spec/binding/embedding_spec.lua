local harness = require "spec.support.harness"

local function run(dev, command)
  local line = "OFFLOAD_DEVICE=%s OFFLOAD_CC=%s/bin/offload-cc timeout 200 %s/%s"
  return harness.shell(line:format(dev.id, harness.build, harness.build, command))
end

local function passes(dev, command)
  local output, status = run(dev, command)
  assert.equal(0, status, output)
  return output
end

harness.each_device("an application", function(dev)
  it("opens, uses and closes many states, on many threads and across a fork", function()
    passes(dev, "spec/c/states")
  end)

  it("has a good guest, which prints nothing", function()
    assert.equal("", passes(dev, "spec/c/guest"))
  end)

  it("lends its context, its queue and its device memory", function()
    passes(dev, "spec/c/adoption")
  end)

  it("runs the particles example, whose script swaps kernels", function()
    local function height(frames, scene)
      local output = passes(dev, "examples/embed/particles examples/embed/particles.lua " .. frames)
      return assert(tonumber(output:match("scene=" .. scene .. " height=(%S+)\n$")), output)
    end
    assert.is_true(math.abs(height(200, "orbit")) < 0.05)
    assert.is_true(height(400, "fall") < -0.7)
  end)

  it("goes on with its frames through each mistake in the example's kernel, and takes up the repair", function()
    if dev.backend ~= "host" and dev.backend ~= "cuda" then return pending "only host and CUDA can stop a kernel" end
    local folder = harness.folder()
    harness.shell(("cp examples/embed/*.lua %s"):format(folder))
    -- The editor is played by a script around the example's own.
    harness.write(folder .. "/edited.lua", [[
      local particles, path = ...
      local run_frame = assert(loadfile((path:gsub("edited", "particles"))))(particles, path)
      local edits = {
        { "return (", "unexpected symbol" },
        { "return function(i, p, _, _, _) p[i][1] = p[i][1] .. 'x' end", "strings" },
        { "return function(i, p, _, _, _) p[i + 1][1] = 0 end", "out of bounds" },
        { "return function(i, p, _, _, _) while p[i][2] < 5 do p[i][1] = 0 end end", "time limit" },
        { "return function(i, p, _, _, _) p[i][2] = 0.5 end" },
      }
      local offload = require "offload"
      offload.limit { seconds = 0.5 }
      -- Each frame of the application lasts until its edit has had its effect.
      return function(frame)
        local text, effect = table.unpack(edits[frame + 1])
        assert(io.open(path:gsub("edited", "motion"), "w")):write(text):close()
        local deadline = offload.clock() + 30
        repeat
          local ran, problem = pcall(function() run_frame(frame); offload.device():sync() end)
          if not ran and effect and problem:find(effect) then error(problem, 0) end
        until particles[1][2] == 0.5 or offload.clock() > deadline
        return "done"
      end]])
    local output = passes(dev, ("examples/embed/particles %s/edited.lua 5"):format(folder))
    assert.matches("motion.lua:1: unexpected symbol.*motion.lua:1.*string.*out of bounds.*time limit", output)
    assert.matches("scene=done height=0.500\n$", output)
  end)

  for _, peer in ipairs(({ host = { "numpy" }, cuda = { "numpy", "torch", "cupy" } })[dev.backend] or {}) do
    it("exchanges DLPack tensors with " .. peer, function()
      local python = harness.python(peer)
      if not python then return pending(peer .. " is not installed") end
      if os.getenv "OFFLOAD_SANITIZER" then return pending "Python cannot load a sanitized library" end
      if _VERSION ~= "Lua 5.4" then return pending "the peer embeds Lua 5.4" end
      local command = ("%s spec/support/dlpack_peer.py %s/liblua-offload.so %s %s")
        :format(python, harness.build, peer, dev.id)
      local output, status = harness.shell("OFFLOAD_DEVICE= " .. command)
      assert.is_true(status == 0 and output:find "shared\n$" ~= nil, output)
    end)
  end
end)

describe("an application", function()
  local host = require("offload").device "host"

  it("wraps, revokes and exchanges its own memory", function() passes(host, "spec/c/foreign") end)

  it("may be C++", function() passes(host, "spec/c/cplusplus") end)

  it("registers its own plugin", function()
    assert.equal("tiny:0\t0.0 10.0 20.0 30.0\n", passes(host, "examples/plugin/tiny"))
  end)
end)
