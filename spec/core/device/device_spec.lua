local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

local function ids(selector)
  local list = {}
  for i, dev in ipairs(offload.devices(selector)) do list[i] = dev.id end
  return list
end

describe("the selector", function()
  it("takes a bare back end, any letter case, and spare separators", function()
    for _, selector in ipairs { "host", "host:*", "HOST:CPU", "host:0", " host : 0 ", ";host:0,,;", "host:0;host:*" } do
      assert.same({ "host:0" }, ids(selector), selector)
    end
  end)

  it("gives the same object each time", function()
    assert.is_true(rawequal(offload.device "host", offload.devices("host:cpu")[1]))
  end)

  it("lets discards beat accepts", function()
    assert.same({}, ids "host:*;!host:cpu")
    assert.same({ "host:0" }, ids "host:*;!*:gpu")
    assert.equal(#ids() - 1, #ids "!host")
  end)

  it("lists GPUs, then the host, then other CPUs", function()
    local rank = 0
    for _, dev in ipairs(offload.devices "*:*") do
      local own = dev.type ~= "cpu" and 1 or dev.backend == "host" and 2 or 3
      assert.is_true(own >= rank, dev.id)
      rank = own
    end
    assert.equal("host:0", offload.device("*:cpu").id)
    assert.equal(ids "*:*"[1], offload.device("*:*").id)
  end)

  it("names the fault of a bad one", function()
    for selector, cause in pairs {
      ["vulkan:0"] = "unknown back end 'vulkan'", gpu = "'*:gpu'", [":0"] = "unknown back end",
      ["host:"] = "no device", ["host:0:1"] = "colon", ["host:acc"] = "'acc'", ["host:0."] = "'0.'",
      ["host:cpu.0"] = "sub-devices", ["host:*.0"] = "wildcard", ["host:0.*.1"] = "wildcard",
      ["host:0.0.0.0"] = "three levels", ["!host:0;host:*"] = "discards come last",
      [("host:0;"):rep(65)] = "more than 64",
    } do
      raises(function() offload.devices(selector) end, "bad device selector", cause)
    end
    raises(function() offload.device(3) end, "must be a string")
    assert.equal("host:0", offload.device("host").id)
  end)

  it("says why nothing matched", function()
    assert.same({}, ids "host:7")
    raises(function() offload.device "host:7;cuda:99" end, "no device matches", "host: it has only host:0 (cpu)",
      "cuda: ")
  end)

  it("follows OFFLOAD_DEVICE and ONEAPI_DEVICE_SELECTOR", function()
    local list = 'local o = require "offload"; for _, d in ipairs(o.devices()) do io.write(d.id, " ") end'
    assert.equal("host:0 ", (harness.run(list, { ONEAPI_DEVICE_SELECTOR = "hip:*" })))
    local first = 'io.write(require("offload").device().id)'
    assert.equal("host:0", (harness.run(first, { OFFLOAD_DEVICE = "host" })))
    assert.matches("OFFLOAD_DEVICE: bad device selector", (harness.run(first, { OFFLOAD_DEVICE = "x" })))
    assert.matches("hidden by ONEAPI_DEVICE_SELECTOR",
      (harness.run(first, { OFFLOAD_DEVICE = "opencl", ONEAPI_DEVICE_SELECTOR = "cuda:*" })))
  end)
end)

describe("require", function()
  it("sets no global, and starts no thread or driver", function()
    local output, status = harness.run [[
      local globals = {}
      for name in pairs(_G) do globals[name] = true end
      local offload = require "offload"
      for name in pairs(_G) do assert(globals[name], name) end
      local function read(name) return io.open("/proc/self/" .. name):read "a" end
      assert(read "status":match "Threads:%s*(%d+)" == "1")
      offload.device "host"
      for _, library in ipairs { "libOpenCL", "libcuda", "libze", "libLLVM" } do
        assert(not read "maps":find(library), library)
      end
    ]]
    assert.equal(0, status, output)
  end)
end)

harness.each_device("a device", function(dev)
  it("describes itself", function()
    assert.matches("^" .. dev.backend .. ":%d", dev.id)
    assert.matches(dev.name, tostring(dev), 1, true)
    local info = dev:info()
    assert.equal(dev.type, info.type)
    assert.is_true(info.memory >= info.max_allocation and info.max_group >= 64)
    for feature, present in pairs(info.features) do assert.equal(present, dev:has(feature)) end
    raises(function() dev:has "f65" end, "unknown feature 'f65'", "f64")
    raises(function() dev.info() end, "expected a device", "':'")
  end)

  it("leaves the application's signal handlers, but for one that its driver needs", function()
    local SIGFPE, SIGSEGV = 1 << 7, 1 << 10
    local output, status = harness.run(([[
      local function handled()
        local file <close> = io.open "/proc/self/status"
        local text = file:read "a"
        -- Signals from 32 on are the C library's own.
        return tonumber(text:match "SigCgt:%%s*(%%x+)", 16) & 0x7fffffff & ~%d, text:match "SigBlk:%%s*(%%x+)"
      end
      local handlers, blocked = handled()
      local dev = require "offload".device(%q)
      local a = dev:zeros(1, "i32")
      dev:kernel "kernel void k(global int *a) { *a = 7; }"(1, a)
      local value, handlers_now, blocked_now = a[1], handled()
      print(value, handlers_now ~ handlers, blocked_now == blocked)
    ]]):format(({ opencl = SIGFPE, level_zero = SIGSEGV })[dev.backend] or 0, dev.id))
    assert.same({ "7\t0\ttrue\n", 0 }, { output, status })
  end)

  it("leaves the application's arithmetic alone, even for fast maths", function()
    assert.same({ "", 0 }, { harness.run([[
      local process = require "process_state"
      local before, dev = process.float_mode(), require "offload".device()
      local triple = dev:kernel("kernel void f(global float *x) { x[get_global_id(0)] *= 3; }", { fast_math = true })
      for _, n in ipairs { 16, 1 << 20 } do -- on the calling thread, and on workers
        local x = dev:full(n, 2)
        triple(n, x)
        assert(x[n] == 6 and process.float_mode() == before and tonumber "1e-308" / 4 ~= 0)
      end
    ]], { OFFLOAD_DEVICE = dev.id }) })
  end)

  it("counts its memory, and trims the pool", function()
    local before = dev:memory().used
    local a = dev:empty(1000, "f64")
    assert.equal(before + 8000, dev:memory().used)
    a:close()
    local use = dev:memory()
    assert.is_true(use.used == before and use.peak >= before + 8000)
    assert.equal(os.getenv "OFFLOAD_POOL" ~= "0", use.cached >= 8000)
    dev:trim()
    assert.equal(0, dev:memory().cached)
  end)

  it("keeps no freed memory under OFFLOAD_POOL=0", function()
    local source = [[
      local dev = require "offload".device()
      dev:full(1000, 1):close()
      local a = dev:full(1000, 2)
      io.write(("%g"):format(a[1000]), " ", dev:memory().used, " ")
      a:close()
      io.write(dev:memory().cached)
    ]]
    assert.same({ "2 4000 0", 0 }, { harness.run(source, { OFFLOAD_DEVICE = dev.id, OFFLOAD_POOL = 0 }) })
  end)

  it("keeps to a memory limit, collecting first", function()
    finally(function() offload.limit { memory = false } end)
    offload.limit { memory = select(2, harness.live()) + 3000 }
    for _ = 1, 20 do dev:empty(2000, "u8") end
    local held = dev:empty(2000, "u8")
    raises(function() dev:empty(2000, "u8") end, "out of memory", "2000 bytes", "limit")
    assert.equal(2000, #held)
    raises(function() offload.limit { bytes = 1 } end, "unknown option 'bytes'")
  end)
end)
