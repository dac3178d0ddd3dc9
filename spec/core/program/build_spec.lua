-- Building without waiting.
local harness = require "spec.support.harness"
local programs = require "spec.support.programs"
local raises, storing, value = harness.raises, programs.storing, programs.value

local BACKGROUND = { background = true }

-- A build of this does not end until it is closed.
local ENDLESS = programs.endless()

local function is_readable(descriptor)
  local pid = harness.read "/proc/self/stat":match "^%d+"
  return harness.read(("/proc/%s/fdinfo/%d"):format(pid, descriptor)):match "eventfd%-count:%s*(%x+)" ~= "0"
end

harness.each_device("a build in the background", function(dev)
  it("gives its program, the same one each time", function()
    local build <close> = dev:program(storing "5" .. "kernel void other(global int *out) { *out = 6; }", BACKGROUND)
    local prog = build:wait()
    assert.same({ 5, 6 }, { value(prog.get), value(prog.other) })
    assert.is_true(build:ready() and rawequal(prog, build:wait()) and rawequal(prog, build:await()))
    assert.equal(dev, build.device)
  end)

  it("raises its compile error at each wait, and is ready", function()
    local build = dev:program(storing "unknown", BACKGROUND)
    raises(function() build:wait() end, "source:2", "unknown")
    raises(function() build:await() end, "unknown")
    assert.is_true(build:ready())
  end)

  it("reloads a file, and takes effect only at the wait", function()
    local path = harness.write(harness.folder() .. "/k.cl", storing "5")
    local prog = dev:program_file(path, BACKGROUND):wait()
    local get, out = prog.get, dev:zeros(1, "i32")
    local graph = dev:graph(function() get(1, out) end)
    harness.write(path, storing "6")
    local build = prog:reload(nil, BACKGROUND)
    while not build:ready() do os.execute "sleep 0.01" end
    assert.equal(5, value(get))
    assert.is_true(rawequal(prog, build:wait()))
    graph:run()
    assert.same({ 6, 6 }, { value(get), out[1] })
    prog:reload(storing "5")
    build:wait()
    assert.equal(5, value(get))
  end)

  it("changes nothing when its reload is refused, and may be tried again", function()
    local prog = dev:program(storing "5")
    local get = prog.get
    local build = prog:reload("kernel void other(global int *out) { *out = 6; }", BACKGROUND)
    raises(function() build:wait() end, "'get' is in use")
    assert.equal(5, value(get))
    get = nil -- luacheck: no unused
    assert.equal(6, value(build:wait().other))
  end)

  it("is not ready, times out and yields while it is under way", function()
    local build = dev:program(ENDLESS, BACKGROUND)
    assert.same({ false, false, false }, { build:ready(), build:wait(0.01), is_readable(build:descriptor()) })
    local task = coroutine.wrap(function() return build:await() end)
    assert.is_true(rawequal(build, task()) and rawequal(build, task()))
    assert.equal(5, value(dev:kernel(storing "5")))
    build:close()
    raises(task, "closed")
  end)

  it("makes its descriptor readable, and resumes a coroutine with the program", function()
    local build = dev:program(storing "6", BACKGROUND)
    local descriptor = build:descriptor()
    while not is_readable(descriptor) do os.execute "sleep 0.01" end
    assert.equal(6, value(coroutine.wrap(function() return build:await() end)().get))
  end)

  it("refuses to reload a program that was closed meanwhile", function()
    local prog = dev:program(storing "5")
    local get, build = prog.get, prog:reload(ENDLESS, BACKGROUND)
    prog:close()
    raises(function() build:wait() end, "the program was closed")
    assert.equal(5, value(get))
  end)

  it("lets the process exit at any point of it", function()
    local script = [[
      local dev = require "offload".device %q
      local source = ("kernel void k(global float *x) { *x = sin(*x) * %%d; }"):format(math.random(1 << 30))
      build = dev:program(source, { background = true })
      build:wait(%g)
      os.exit(0)]]
    for _, seconds in ipairs { 0.1, 0.4 } do assert.same({ "", 0 }, { harness.run(script:format(dev.id, seconds)) }) end
  end)

  it("explains its misuse", function()
    raises(function() dev:kernel(storing "5", BACKGROUND) end, "background")
    raises(function() dev:program(storing "5", { background = 1 }) end, "background")
    raises(function() dev:program(storing "5"):reload(nil, BACKGROUND) end, "needs its new text")
    raises(function() dev:program(storing "5", BACKGROUND):wait(-1) end, "time-out")
    local build = dev:program(storing "5"):reload(storing "6", BACKGROUND)
    raises(function() dev:graph(function() build:wait() end) end, "while a graph is captured")
  end)
end)

local PAIR = [[
  kernel void add(global int *x, int n) { x[get_global_id(0)] += n; }
  kernel void wide(global int *x) { x[get_global_id(0)] = get_local_size(0); }
]]

harness.each_device("kernels that a capture builds", function(dev)
  it("run in the groups that they would have had", function()
    local prog, x, y = dev:program(PAIR), dev:zeros(1000, "i32"), dev:zeros(1000, "i32")
    local graph = dev:graph(function()
      prog.wide(1000, x)
      prog.add(1000, x, 1)
    end)
    graph:run()
    prog.wide(1000, y)
    assert.same({ y[1] + 1, y[1000] + 1, 0 }, { x[1], x[1000], graph:stats().patches })
  end)

  it("are prepared, and not run", function()
    local prog, x = dev:program(PAIR), dev:zeros(4, "i32")
    local inner, choice
    local build = dev:prepare(function()
      choice = require "offload".choice { { prog.add, 4, x, 10 } }
      inner = dev:graph(function() prog.add(4, x, 1) end)
      prog.add(4, x, 100)
    end)
    inner:run()
    choice:tune()
    dev:graph(function() choice() end):run()
    assert.same({ true, true, 11 }, { build:wait(), build:ready(), x[1] })
  end)

  it("are still built after their preparation is closed", function()
    local prog, x = dev:program(PAIR), dev:zeros(4, "i32")
    dev:prepare(function() prog.add(4, x, 1) end):close()
    prog.add(4, x, 2)
    assert.equal(2, x[1])
    raises(function() dev:prepare(function() error "mine" end) end, "mine")
    raises(function() dev:prepare() end, "a function")
  end)
end)

describe("on the host", function()
  it("a preparation that is dropped goes on", function()
    local output = harness.run(([[
      local dev = require "offload".device "host"
      local prog, x = dev:program(%q), dev:zeros(4, "i32")
      local folder = os.getenv "OFFLOAD_CACHE_DIR"
      dev:prepare(function() prog.add(4, x, 1) end)
      collectgarbage()
      local wait = "timeout 60 sh -c 'until [ $(ls %%s | wc -l) = 2 ]; do sleep 0.02; done; echo cached'"
      os.execute(wait:format(folder))
    ]]):format(PAIR), { OFFLOAD_CACHE_DIR = harness.folder() })
    assert.equal("cached\n", output)
  end)

  it("a capture refuses a launch that its kernel turns out not to fit", function()
    local dev = require "offload".device "host"
    local prog = dev:program(PAIR .. [[
      kernel void roomy(global int *x) { local int a[2 << 20]; a[*x] = 1; barrier(CLK_LOCAL_MEM_FENCE); *x = a[1]; }]])
    local graph, x = dev:graph(), dev:zeros(1, "i32")
    raises(function() graph:capture(function() prog.roomy(1, x) end) end, "'roomy'", "local memory")
    assert.equal(0, graph:stats().nodes)
  end)

  it("nothing is left to compile after dev:prepare, nor after a program's build", function()
    local output = harness.run(([[
      local dev = require "offload".device "host"
      local prog, u, v, x = dev:program(%q), dev:full(64, 3), dev:zeros(64), dev:zeros(4, "i32")
      local function step()
        v:assign(u * u + 1)
        prog.add(4, x, 1)
      end
      dev:prepare(step):wait()
      local other = dev:program(%q, { background = true }):wait()
      io.stderr:write "ready\n"
      step()
      other.wide(4, x)
      assert(v[1] == 10)]]):format(PAIR, PAIR), { OFFLOAD_INFO = "compiles", OFFLOAD_CACHE_SIZE = 0 })
    assert.matches("kernel 'add'.*ready\n$", output)
  end)
end)
