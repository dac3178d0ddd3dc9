local offload = require "offload"
local harness = require "spec.support.harness"
local slow = require "spec.support.slow"

local SECRET = "secret! "

harness.each_device("a new array", function(dev)
  local program = slow.program(dev)

  -- Leaves the secret in the memory that the next array of this size gets.
  local function dirty(count)
    dev:array(SECRET:rep(count // 2), "i32"):close()
    return count
  end

  local function is_zero(array) return not array:bytes():find "[^\0]" end

  it("shows no closed array's bytes, however it is first used", function()
    for name, use in pairs {
      read = function(a) return a end,
      ["written in part"] = function(a) a:slice(1, 2):fill(0) return a end,
      ["given one element"] = function(a) a[2] = 0 return a end,
      ["given to a kernel"] = function(a) program().add(1, a, 0) return a end,
      ["given to a graph"] = function(a) dev:graph(function() program().add(1, a, 0) end):run() return a end,
      cloned = function(a) return a:clone() end,
      ["copied to the host"] = function(a) return a:to(offload.device "host") end,
      ["copied to itself"] = function(a) return a:copy(a) end,
      ["an operand"] = function(a) return (a * 2):eval() end,
    } do
      assert.is_true(is_zero(use(dev:empty(dirty(64), "i32"))), name)
    end
  end)

  it("shows none to an expression that is assigned to it", function()
    local a = dev:empty(dirty(4096), "i32")
    assert.is_true(is_zero(a:assign(a * 2)))
  end)

  it("keeps what a graph or a kernel on another queue writes first", function()
    local a, b = dev:empty(dirty(64), "i32"), dev:empty(dirty(64), "i32")
    local target = offload.param(a)
    local graph = dev:graph(function() program().add(2, target, 5) end)
    graph:run()
    target:set(b)
    graph:run(2)
    local c = dev:empty(dirty(64), "i32")
    dev:queue():launch(program().add, 2, c, 7)
    assert.same({ 5, 0, 10, 0, 7, 0 }, { a[2], a[3], b[2], b[3], c[2], c[3] })
  end)

  it("shows none when it is large and was touched only here and there", function()
    local count = 4 << 20
    local old = dev:empty(count, "i32")
    for _, index in ipairs { 1, 1000, count // 3, count // 2, count } do
      program().add(1, old:slice(index, index), 1)
    end
    old:close()
    local a = dev:empty(count, "i32")
    program().add(1, a, 0)
    assert.is_true(is_zero(a))
  end)

  it("takes none into a recording or a saved file", function()
    local folder = harness.folder()
    local earlier, x = dev:empty(dirty(64), "i32"), dev:arange(64, "i32")
    offload.record(folder .. "/run.recording", function()
      program().add(1, earlier, 1)
      program().add(1, dev:empty(dirty(64), "i32"), 1)
      dirty(64)
      local _ <close> = (x * 2):eval()
      program().add(1, dev:array("and plain text! ", "i32"), 0)
    end)
    offload.save(folder .. "/a.npy", dev:empty(dirty(64), "i32"))
    assert.matches("plain text", harness.read(folder .. "/run.recording")) -- so a secret would show
    assert.not_matches(SECRET, harness.read(folder .. "/run.recording") .. harness.read(folder .. "/a.npy"), 1, true)
    assert.is_true(offload.replay(folder .. "/run.recording").ok)
  end)

  it("shows a restricted script nothing of the application's heap", function()
    local output, status = harness.run([[
      local dev = require("offload").device()
      dev:zeros(1):close()
      for size = 1, 64 do
        local _ = ("secret! "):rep(size * 32)
      end
      collectgarbage()
      require("application").restrict()
      for size = 1, 64 do
        local a <close> = dev:empty(size * 256, "u8")
        assert(not a:bytes():find "[^\0]")
        a:fill(1)
      end
    ]], { OFFLOAD_DEVICE = dev.id })
    assert.equal(0, status, output)
  end)
end)
