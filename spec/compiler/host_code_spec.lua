-- The code that offload-cc makes for the host device, and how it is loaded.
local harness = require "spec.support.harness"
local offload = require "offload"

local dev = offload.devices("host")[1]

-- Pipes are left out: those of the command that counts are being closed as it runs.
local function count_descriptors(process)
  return tonumber((harness.shell(("find %s/fd -lname '/*' 2>/dev/null | wc -l"):format(process))))
end

local function succeeds(source, environment)
  local output, status = harness.run(source, environment)
  assert.same({ "", 0 }, { output, status })
end

describe("vector code", function()
  local LEVELS = { "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4" }
  local best = dev:info().driver:match "%S+$"

  local function check(cpu, widen)
    succeeds([[
      local dev = require "offload".device "host"
      require "spec.support.lane_cases".check(dev)
      require "spec.support.random_kernels".check(dev, os.getenv "OFFLOAD_SPEC_FULL" == "1" and { 5, 12, 13 } or { 13 })
    ]], { OFFLOAD_HOST_CPU = cpu, OFFLOAD_CC_WIDEN = widen, OFFLOAD_CACHE_DIR = harness.folder() })
  end

  it("is right for this CPU", function() check(best, "always") end)
  it("agrees with scalar code", function() check(best, "never") end)
  for _, level in ipairs(best:find "^x86" and LEVELS or {}) do
    if level < best and level ~= "x86-64-v2" then
      it("is right for " .. level, function() check(level, "always") end)
    end
  end

  it("runs a checked gather along its one dimension, alone or fused", function()
    local folder = harness.folder()
    succeeds([=[
      local dev = require "offload".device "host"
      local x, y, at = dev:zeros(4), dev:zeros(64), dev:zeros(64, "i32")
      local gather = dev:kernel [[kernel void gather(global float *y, global const float *x, global const int *at) {
        y[get_global_id(0)] = x[at[get_global_id(0)] ]; }]]
      local function assert_flat_and_widened()
        local dump <close> = assert(io.open(os.getenv "OFFLOAD_CC_DUMP" .. "/host-polled.ll"))
        local lanes, layout = dump:read "a":match "i64 (%d+), i64 %d+, i64 %d+, i64 (%d+) }"
        assert(lanes ~= "1" and layout == "1", lanes .. " lanes, layout " .. layout)
      end
      gather(64, y, x, at)
      assert_flat_and_widened()
      local graph = dev:graph(function() for _ = 1, 2 do gather(64, y, x, at) end end)
      assert(graph:optimize():stats().kernels == 1)
      assert_flat_and_widened()
    ]=], { OFFLOAD_CC_DUMP = folder, OFFLOAD_CC_WIDEN = "always", OFFLOAD_CACHE_DIR = harness.folder() })
  end)

  it("names a CPU that this one is not", function()
    local output = harness.run('require "offload".device "host"', { OFFLOAD_HOST_CPU = "z80" })
    assert.matches("OFFLOAD_HOST_CPU is 'z80'", output, 1, true)
  end)
end)

describe("kernels on host", function()
  harness.check_leaks()

  it("test a row's borders right wherever they lie, also where an index wraps", function()
    local mark = dev:kernel [=[
      kernel void mark(global int *out, uint shift, int limit) {
        int x = get_global_id(0), y = get_global_id(1), i = y * get_global_size(0) + x;
        uint moved = x + shift;
        if (x != limit + y && (int)moved < limit) out[i] = 1;
        else if (moved >= 40 && limit - y > (long)moved) out[i] = 2;
        else if (limit < x) out[i] = 3;
      }
    ]=]
    for _, width in ipairs { 47, 48, 700 } do
      for _, shift in ipairs { 0, 45, 0x7fffff00, 0x80000000, 0xffffff00, 0xffffffef } do
        for _, limit in ipairs { -9, 0, 15, 16, 17, 31, 300, 671, 672, 9000 } do
          local out, expected = dev:zeros(2 * width, "i32"), {}
          mark({ width, 2 }, out, shift, limit)
          for i = 0, 2 * width - 1 do
            local x, y = i % width, i // width
            local moved = x + shift & 0xffffffff
            expected[i + 1] = x ~= limit + y and (moved ~ 0x80000000) - 0x80000000 < limit and 1
              or moved >= 40 and limit - y > moved and 2 or limit < x and 3 or 0
          end
          assert(table.concat(expected) == table.concat(out:totable()), ("%d %x %d"):format(width, shift, limit))
        end
      end
    end
  end)

  it("call their own helper, even if it has a name from the C library", function()
    local x = dev:full(8, 2.5)
    dev:kernel [=[
      static __attribute__((noinline)) float fabsf(float x) { return x + 7; }
      kernel void k(global float *x) { x[get_global_id(0)] = fabsf(x[get_global_id(0)]); }
    ]=] (8, x)
    assert.equal(9.5, x[8])
  end)

  it("test the borders of a row whose ids pass the greatest int", function()
    local mark = dev:kernel [=[
      kernel void mark(global long *out, long first) {
        long x = get_global_id(0);
        out[x - first] = x > first + 2 && x < first + 297 ? x : -1;
      }
    ]=]
    for _, first in ipairs { (1 << 31) - 320, (1 << 31) - 288, (1 << 31) - 160, 1 << 31, (1 << 32) - 160 } do
      local out, expected = dev:zeros(300, "i64"), {}
      for i = 0, 299 do expected[i + 1] = i > 2 and i < 297 and first + i or -1 end
      mark({ 300, offset = first }, out, first)
      assert.same(expected, out:totable())
    end
  end)

  local program = harness.once(function()
    return dev:program [=[
      kernel void divide(global int *a, global const int *b, global long *wide) {
        size_t i = get_global_id(0);
        wide[i] = wide[i] / b[i] + wide[i] % b[i] + (ulong)a[i] / (ulong)b[i] * (b[i] == 0);
        a[i] = a[i] / b[i] + a[i] % b[i] + ((int2)(a[i]) % (int2)(b[i], 1)).x;
      }
      kernel void large_private(global long *out, int n) {
        int own[3 << 20];
        for (int k = 0; k < n; k++) own[k] = k + get_global_id(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = own[out[get_global_id(0)]];
      }
      kernel void leave_early(global int *out, int n) {
        local int cells[32];
        int me = get_local_id(0), sum = 0;
        if (me >= n) return;
        for (int turn = 0; turn < n; turn++) {
          cells[me] = me * turn;
          barrier(CLK_LOCAL_MEM_FENCE);
          sum += cells[n - 1 - me];
          barrier(CLK_LOCAL_MEM_FENCE);
        }
        out[me] = sum;
      }
      kernel void take_turns(volatile global int *lock, global int *count) {
        while (atomic_cmpxchg(lock, 0, 1)) continue;
        *(volatile global int *)count += 1;
        atomic_xchg(lock, 0);
      }
      kernel void far_ids(global uchar *out, uint first) {
        uint id = get_global_id(0);
        if (id >= first) out[id - first] = 1 + (id == get_global_id(0)) + (get_local_id(0) == id % 1000);
      }
      kernel void ids(global int *out) {
        size_t x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
        global int *mine = out + (z * get_global_size(1) + y) * get_global_size(0) + x;
        *mine += 1 + get_global_id(get_work_dim()) + get_global_size(*mine + 7);
      }
    ]=]
  end)

  it("do not trap when they divide by zero or overflow", function()
    local least = -(1 << 31)
    local a, b = dev:array({ 7, least, 7, -7 }, "i32"), dev:array({ 0, -1, -1, 2 }, "i32")
    local wide = dev:array({ 7, math.mininteger, 7, -7 }, "i64")
    program().divide(4, a, b, wide)
    assert.same({ least, -7, -5 }, { table.unpack(a:totable(), 2) })
    assert.same({ math.mininteger, -7, -4 }, { table.unpack(wide:totable(), 2) })
  end)

  it("may have more private memory than a stack holds", function()
    local n = 3 << 20
    local out = dev:array({ n - 1, 0, 5, n - 2 }, "i64")
    program().large_private({ 4, group = 2 }, out, n)
    assert.same({ n - 1, 1, 7, n + 1 }, out:totable())
    assert.is_true(program().large_private.max_group <= 32)
  end)

  it("are refused beyond the limit on private memory, or when recursive", function()
    harness.raises(function()
      dev:program "kernel void huge(global int *x) { int own[1 << 28]; own[x[0]] = 1; x[1] = own[x[2]]; }"
    end, "kernel 'huge'", "private memory")
    harness.raises(function()
      dev:program [[
        int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }
        kernel void k(global int *x) { *x = f(*x); }
      ]]
    end, "'f' is recursive")
  end)

  it("may let some work-items end before a barrier, as GPUs do", function()
    local out, expected = dev:full(32, -1, "i32"), {}
    program().leave_early({ 32, group = 32 }, out, 19)
    for me = 0, 31 do expected[me + 1] = me < 19 and (18 - me) * 171 or -1 end
    assert.same(expected, out:totable())
  end)

  it("may wait for a lock that a neighbour holds", function()
    local count = dev:zeros(1, "i32")
    program().take_turns(1000, dev:zeros(1, "i32"), count)
    assert.equal(1000, count[1])
  end)

  it("count past 2^31 in groups that straddle it", function()
    local first, out = 2147483000, dev:zeros(1000, "u8")
    program().far_ids({ first + 1000, group = 1000 }, out, first)
    assert.equal(("\3"):rep(1000), out:bytes())
  end)

  it("run each work-item of any range once", function()
    for _, range in ipairs { { 1, 1, 1 }, { 100003, 1, 1 }, { 1, 5003, 1 }, { 4099, 7, 3 }, { 3, 5, 1009 } } do
      local count = range[1] * range[2] * range[3]
      local out = dev:zeros(count + 1, "i32")
      program().ids(range, out)
      assert.is_true(("=i4"):pack(2):rep(count) .. "\0\0\0\0" == out:bytes())
    end
  end)

  it("may be named like the C library's functions", function()
    local x = dev:array { 7, 0 }
    dev:program [=[
      global float fmodf = 4;
      kernel void memcpy(global float *x) { x[1] = remainder(x[0], fmodf); }
    ]=].memcpy(1, x)
    assert.equal(-1, x[2])
  end)
end)

describe("loading host code", function()
  local COUNTER = "global int total = 5; kernel void bump(global int *out) { *out = ++total; }"

  it("gives each program its own variables", function()
    local first, second, out = dev:program(COUNTER), dev:program(COUNTER), dev:zeros(1, "i32")
    first.bump(1, out)
    first.bump(1, out)
    second.bump(1, out)
    assert.same({ 7, 6, 6 }, { first:global "total"[1], second:global "total"[1], out[1] })
  end)

  it("leaves no descriptor or mapping behind", function()
    local process = "/proc/" .. harness.read "/proc/self/stat":match "^%d+"
    local function held()
      harness.live()
      dev:sync()
      return { count_descriptors(process), select(2, harness.read(process .. "/maps"):gsub("offload%-kernels", "")) }
    end
    local out, before = dev:zeros(1, "i32"), held()
    for _ = 1, 200 do
      dev:program(COUNTER).bump(1, out)
      assert.equal(6, out[1])
    end
    assert.same(before, held())
  end)

  it("refuses code for a better CPU, and takes code for a lesser one", function()
    if not dev:info().driver:find "x86%-64%-v" then return pending "needs an x86-64 CPU above the first level" end
    local folder = harness.folder()
    harness.write(folder .. "/k.cl", COUNTER)
    local function run(target, cpu)
      local bundle = ("%s/%s.bundle"):format(folder, target)
      local command = "%s/bin/offload compile %s/k.cl --target %s -o %s"
      assert.same({ "", 0 }, { harness.shell(command:format(harness.build, folder, target, bundle)) })
      return harness.run(([[
        local dev = require "offload".device "host"
        local out = dev:zeros(1, "i32")
        dev:program_file(%q).bump(1, out)
        print(out[1])]]):format(bundle), { OFFLOAD_HOST_CPU = cpu })
    end
    assert.equal("6\n", (run("x86-64", "x86-64-v2")))
    local output, status = run("x86-64-v4", "x86-64-v2")
    assert.equal(1, status)
    assert.matches("x86-64-v4", output, 1, true)
  end)
end)
