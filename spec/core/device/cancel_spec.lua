local harness = require "spec.support.harness"
local offload = require "offload"
local Peer = require "spec.support.peer"

-- Every loop has a bound, so that a failure to stop it costs a minute and not the machine.
local LONG <const> = 1 << 34

local LOOPS <const> = {
  counted = "uint x = a[1]; for (ulong i = 0; i < n; i++) x = x * 3 + (x >> 7); a[1] = x;",
  nested = [[uint x = a[1]; int side = n >> 23;
    for (int i = 0; i < side; i++) for (int j = 0; j < side; j++) for (int k = side; k > 0; k--) x = x * 3 + (x >> 7);
    a[1] = x;]],
  irreducible = [[uint x = a[1]; ulong i = 0;
    if (x & 1) goto odd;
    even: x = x * 3 + 1;
    odd: x ^= x >> 3;
    if (++i < n) goto even;
    a[1] = x;]],
  lock = "for (ulong i = 0; atomic_cmpxchg(a, 0, 1) != 0 && i < n / 128; i++) {}",
  barriers = [[local uint cell[4]; uint me = get_local_id(0) % 4; cell[me] = me;
    for (ulong i = 0; i < n / 16; i++) {
      barrier(CLK_LOCAL_MEM_FENCE); uint next = cell[(me + 1) % 4];
      barrier(CLK_LOCAL_MEM_FENCE); cell[me] = next * 3 + 1;
    }
    a[1] = cell[0];]],
  helper = "a[1] = churn(a[1], n);",
  printing = 'if (a[0] == 7) printf("never\\n"); a[1] = churn(a[1], n);',
}

local SOURCE = [[
__attribute__((noinline)) uint churn(uint x, ulong n) { while (n-- > x % 2) x = x * 3 + (x >> 7); return x; }
kernel void mark(global uint *a) { a[0] += 1; }
kernel void put(global uint *a) { a[get_global_id(0)] = 6; }
kernel void crowd(global uint *a) { atomic_inc(a + get_global_id(0) % 2); }
kernel void strips(global long *out, int first, int last, uint odd) {
  long up = 0, down = 0, pairs = 0, early = 0;
  for (int i = first; i < last; i += 3) up = up * 31 + i;
  for (long i = last; i > first; i--) down = down * 31 + i;
  for (uint i = odd; i != odd + 2 * (uint)(last - first); i += 2) pairs = pairs * 31 + i;
  for (int i = first; i < last && (early & 0xffff) != 7; i++) early = early * 31 + i;
  out[0] = up, out[1] = down, out[2] = pairs, out[3] = early;
}
]]
for name, body in pairs(LOOPS) do
  SOURCE = SOURCE .. ("kernel void %s(global uint *a, ulong n) { %s }\n"):format(name, body)
end

local function pause(seconds)
  local deadline = offload.clock() + seconds
  repeat until offload.clock() > deadline
end

local function can_stop(dev) return dev.backend == "host" or dev.backend == "cuda" end

harness.each_device("cancelling", function(dev)
  local program = harness.once(function() return dev:program(SOURCE) end)
  after_each(function() offload.limit { seconds = false } end)

  it("does nothing where no work runs", function()
    local a = dev:full(1, 5, "u32")
    dev:sync()
    dev:cancel()
    dev:queue():cancel()
    program().mark(1, a)
    assert.equal(6, a[1])
  end)

  if not can_stop(dev) then
    it("says that it cannot stop a kernel", function()
      local output = harness.run(([[
        local offload = require "offload"
        local dev = offload.device "%s"
        local a = dev:zeros(2, "u32")
        dev:kernel("kernel void slow(global uint *a, ulong n) { %s }")(1, a, 1 << 36)
        print(pcall(dev.cancel, dev))
        io.stdout:flush()
        os.execute "kill -KILL $PPID"]]):format(dev.id, LOOPS.counted))
      assert.matches("cannot stop a running kernel.*'slow'", output)
    end)
    return
  end

  for name in pairs(LOOPS) do
    it("stops a kernel, and drops the launch behind it: " .. name, function()
      local a, marks = dev:full(2, 1, "u32"), dev:zeros(1, "u32")
      local slow, mark = program()[name], program().mark
      mark(1, marks)
      dev:sync()
      slow({ 64, group = 4 }, a, LONG)
      mark(1, marks)
      pause(0.005)
      dev:cancel()
      assert.equal(1, marks[1])
      mark(1, marks)
      assert.equal(2, marks[1])
    end)
  end

  it("leaves the results of long loops alone", function()
    local out = dev:empty(4, "i64")
    for _, range in ipairs { { 0, 0 }, { 5, 6 }, { -40000, 40001 }, { 0x7fff0000, 0x7ffffffc } } do
      local first, last, odd = range[1], range[2], 0xffffff01
      local up, down, twos, early = 0, 0, 0, 0
      for i = first, last - 1, 3 do up = up * 31 + i end
      for i = last, first + 1, -1 do down = down * 31 + i end
      for i = 0, last - first - 1 do twos = twos * 31 + (odd + 2 * i & 0xffffffff) end
      for i = first, last - 1 do early = early & 0xffff == 7 and early or early * 31 + i end
      program().strips(1, out, first, last, odd)
      assert.same({ up, down, twos, early }, out:totable())
    end
  end)

  it("stops one queue only, and releases what waits for it", function()
    local stopped, other, waiting = dev:queue(), dev:queue(), dev:queue()
    local a, b, marks = dev:full(2, 1, "u32"), dev:full(2, 1, "u32"), dev:zeros(1, "u32")
    local slow, mark = program().counted, program().mark
    mark(1, marks)
    dev:sync()
    stopped:launch(slow, 1, a, LONG)
    other:launch(slow, 1, b, LONG)
    local ended, goes_on = stopped:record(), other:record()
    waiting:wait(ended)
    waiting:launch(mark, 1, marks)
    stopped:cancel()
    assert.is_true(ended:ready())
    assert.equal(2, marks[1])
    assert.is_false(goes_on:wait(0.02))
    dev:cancel()
    assert.is_true(goes_on:ready())
  end)

  it("ends the loop of a graph, which can then run again", function()
    local flag, marks, most = dev:full(1, 1, "i32"), dev:zeros(1, "u32"), offload.param(LONG >> 10)
    local graph, queue = dev:graph(), dev:queue()
    local loop = graph:loop(flag, function() program().mark(1, marks) end, most)
    for _, target in ipairs { dev, queue } do
      target:run(graph)
      pause(0.005)
      target:cancel()
      assert.is_true(loop.trips[1] < LONG >> 10)
    end
    most:set(5)
    graph:run()
    assert.equal(5, loop.trips[1])
  end)

  it("stops a huge range that has no loop", function()
    if os.getenv "OFFLOAD_SANITIZER" == "cuda" then return pending "instrumented groups take too long to pass" end
    local a = dev:zeros(2, "u32")
    program().crowd({ 1 << 37, group = 256 }, a)
    local ended = dev:record()
    assert.is_false(ended:wait(0.01))
    dev:cancel()
    assert.is_true(ended:ready())
  end)

  it("reaches a script that has filled the queue behind an endless kernel", function()
    local a, marks, mark = dev:full(2, 1, "u32"), dev:zeros(1, "u32"), program().mark
    local graph = dev:graph(function() for _ = 1, 20 do mark(1, marks) end end)
    for _, submit in ipairs { function() mark(1, marks) end, function() graph:run() end } do
      submit()
      program().counted(1, a, LONG)
      offload.limit { seconds = 0.05 }
      harness.raises(function() for _ = 1, 5000 do submit() end end, "time limit")
      offload.limit { seconds = false }
    end
  end)

  it("reaches a script that builds a new kernel behind an endless one", function()
    local a, b = dev:full(2, 1, "u32"), dev:zeros(1, "u32")
    local source = "kernel void fresh(global uint *b) { b[0] = 7; }"
    program().counted(1, a, LONG)
    offload.limit { seconds = 0.05 }
    harness.raises(function() dev:kernel(source)(1, b); dev:sync() end, "time limit")
    offload.limit { seconds = false }
    dev:kernel(source)(1, b)
    assert.equal(7, b[1])
  end)

  it("releases another process that waits for the work", function()
    if not dev:has "ipc" then return pending "the device cannot share" end
    local event, peer <close> = dev:event { ipc = true }, Peer.start(dev)
    peer:run("event = dev:import(%q)", event:export())
    program().counted(1, dev:full(2, 1, "u32"), LONG)
    dev:record(event)
    assert.is_false(peer:run "dev:wait(event, 1) return event:wait(0.02, 1)")
    peer:begin "dev:sync() return event:wait(0, 1)"
    dev:cancel()
    assert.is_true(peer:finish())
  end)

  it("shows no closed array's bytes in a result that was never computed", function()
    local count, x = 5000, dev:full(5000, 3, "u32")
    local twice = dev:graphed(function(v) return v * 2 end)
    for name, compute in pairs {
      kernel = function() local y = dev:empty(count, "u32") program().put(count, y) return y end,
      expression = function() return (x * 2):eval() end,
      graphed = function() return twice(x) end,
    } do
      compute():close()
      local a = dev:full(2, 1, "u32")
      dev:full(count, 77, "u32"):close()
      local finished = compute()
      dev:full(count, 77, "u32"):close()
      dev:sync()
      program().counted(1, a, LONG)
      local dropped = compute()
      dev:cancel()
      assert.not_matches(string.char(77), dropped:bytes(), 1, true, name)
      assert.equal(6, finished[count], name)
    end
  end)

  it("happens at the time limit", function()
    local a = dev:full(2, 1, "u32")
    program().counted(1, a, LONG)
    offload.limit { seconds = 0.05 }
    offload.limit { memory = false }
    harness.raises(function() dev:sync() end, "time limit")
    assert.equal(1, a[1])
  end)
end)

describe("cancelling on the host", function()
  local dev = offload.device "host"

  it("stops loops that have no effects or step over their bound, and huge ranges", function()
    local program = dev:program([[
      kernel void empty(uint n) { for (;;) {} }
      kernel void skips(uint n) { for (uint i = 0; i != n; i += 2) {} }
      kernel void wraps(uint n) { for (uint i = 0; i <= n; i++) {} }
      kernel void brief(global uint *a) { a[get_global_id(0) % 2] = 1; }]], { checks = false })
    for _, launch in ipairs {
      { "empty", 1, 0 }, { "skips", 1, 1 }, { "wraps", 1, 0xffffffff }, { "brief", 1 << 44, dev:zeros(2, "u32") },
    } do
      program[launch[1]](launch[2], launch[3])
      local ended = dev:record()
      assert.is_false(ended:wait(0.01), launch[1])
      dev:cancel()
      assert.is_true(ended:ready())
    end
  end)

  it("lets a script with a time limit end, whichever way it does", function()
    for _, ending in ipairs { "", "error 'failed'", "os.exit(0)", "os.exit(0, true)" } do
      assert.matches("launched", (harness.run([[
        local offload = require "offload"
        offload.limit { seconds = 0.05 }
        offload.device("host"):kernel 'kernel void k(int n) { while (n) if (n < 0) printf("x"); }'(1, 1)
        print "launched" ]] .. ending)))
    end
  end)

  it("refuses a time limit that is no time", function()
    for _, seconds in ipairs { 0, -1, 0 / 0, "1", true } do
      harness.raises(function() offload.limit { seconds = seconds } end, "time limit must be")
    end
  end)
end)
