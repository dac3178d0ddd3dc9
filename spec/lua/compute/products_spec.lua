local core = require "offload.core"
local harness = require "spec.support.harness"
local offload = require "offload"

local FULL = os.getenv "OFFLOAD_SPEC_FULL"
local host = offload.device "host"

-- Small whole numbers, whose products are exact.
local function whole(dev, shape, seed, dtype)
  return host:random(shape, "i32", { low = -3, high = 3, seed = seed }):astype(dtype or "f32"):to(dev)
end

local function plain_product(x, y)
  local a, b, c = x:totable(), y:totable(), {}
  for i, row in ipairs(a) do
    c[i] = {}
    for j = 1, #b[1] do
      local sum = 0
      for k, value in ipairs(row) do sum = sum + value * b[k][j] end
      c[i][j] = sum
    end
  end
  return c
end

local DIFFERENTIAL = [[
local products, dev = require "spec.support.products", require "offload".device()
local views = { "whole", "transposed", "inset", "stepped", "expression" }
local all = { "f32", "f64", "f16", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "bool",
  "f32 f16", "f16 f32", "i8 f32", "u8 i16", "c64", "c128", "f32 c64", "c64 f64" }
for i = #all, 1, -1 do
  if (all[i]:find "f64" or all[i]:find "c128") and not dev:has "f64" then table.remove(all, i) end
end
for _, options in ipairs { %s } do io.write(products.check(dev, options)) end
]]

harness.each_device("products", function(dev)
  -- Other devices compile slowly, so they get a sample.
  local is_quick = FULL or dev.backend == "host" or dev.backend == "cuda"
  local has_library = core.library(dev, "gemm") ~= nil

  for _, libraries in ipairs { "1", "0" } do
    it("agree with NumPy, with OFFLOAD_LIBRARIES=" .. libraries, function()
      if not harness.python "numpy" then return pending "NumPy is not installed" end
      if libraries == "1" and not has_library then return pending "this device has no library for products" end
      local sweeps = FULL and { "{ dtypes = { 'f32' }, views = views, rounds = 6 }",
          "{ dtypes = all, views = views, rounds = 6 }" }
        or is_quick and { "{ dtypes = { 'f32' }, views = views }",
          "{ dtypes = all, views = { 'whole' }, sample = 5, seed = " .. libraries .. " }" }
        or { "{ dtypes = { 'f32' }, views = { 'whole' }, sample = 2, only_matmul = true }" }
      local output = harness.run(DIFFERENTIAL:format(table.concat(sweeps, ", ")),
        { OFFLOAD_DEVICE = dev.id, OFFLOAD_LIBRARIES = libraries })
      assert.equal(("checked\n"):rep(#sweeps), output)
    end)
  end

  it("store into an `out` that is a factor, overlaps one, or is strided", function()
    local x, y = whole(dev, { 21, 20 }, 1), whole(dev, { 20, 20 }, 2)
    local expected = plain_product(x:slice(1, 20), y)
    local out = dev:zeros { 20, 20 }
    assert.equal(out, x:slice(1, 20):matmul(y, { out = out }))
    assert.same(expected, out:totable())
    x:slice(1, 20):matmul(y, { out = out:transpose() })
    assert.same(expected, out:transpose():totable())
    x:slice(1, 20):matmul(y, { out = x:slice(2, 21) })
    assert.same(expected, x:slice(2, 21):totable())
    expected = plain_product(y, y)
    y:matmul(y, { out = y })
    assert.same(expected, y:totable())
  end)

  it("keep every bit of f32, and add halves as floats", function()
    local odd = 1 + 2 ^ -20
    local product = dev:full({ 128, 128 }, odd, "f32"):matmul(host:eye(128):to(dev)):to(host)
    assert.same({ odd, odd }, { product:min(), product:max() })
    if not is_quick then return end
    local ones = dev:full({ 32, 6000 }, 1, "f16")
    assert.equal(6000, ones:matmul(ones:transpose())[32][32])
    assert.equal(6000, ones:matmul(ones[1])[32])
  end)

  it("follow params, inside loops and branches", function()
    local w, first, second = whole(dev, { 20, 20 }, 3), whole(dev, { 20, 20 }, 4), whole(dev, { 20, 20 }, 5)
    local p, trips, taken = offload.param(first), offload.param(2), dev:array({ 1 }, "i32")
    local state, middle, side = dev:zeros { 20, 20 }, dev:zeros { 20, 20 }, dev:zeros { 20, 20 }
    local graph <close> = dev:graph(function(g)
      state:copy(p)
      g:loop(taken, function()
        state:matmul(w, { out = middle })
        state:copy(middle)
      end, trips)
      g:branch(taken, function() p:matmul(w, { out = side }) end)
    end)
    graph:run()
    assert.same(plain_product(host:array(plain_product(first, w)), w), state:totable())
    assert.same(plain_product(first, w), side:totable())
    p:set(second)
    trips:set(1)
    graph:run()
    assert.same(plain_product(second, w), state:totable())
    assert.same(plain_product(second, w), side:totable())
    if has_library then assert.equal(1, graph:stats().builds) end
  end)

  it("run in a graphed function, between expressions", function()
    local w = whole(dev, { 20, 20 }, 6)
    local layer = dev:graphed(function(x) return (x + 1):matmul(w) + 1 end)
    for seed = 1, 3 do
      local x = whole(dev, { 20, 20 }, seed)
      assert.same((host:array(plain_product(x + 1, w)) + 1):totable(), layer(x):totable())
    end
    assert.equal(1, layer:stats().captures)
  end)

  it("are profiled as library calls", function()
    if not has_library then return pending "this device has no library for products" end
    local output = harness.run(([[
      local x = require "offload".device():ones { 20, 20 }
      require "offload".profile(%q, function() x:matmul(x) end)]]):format(harness.folder() .. "/profile.json"),
      { OFFLOAD_DEVICE = dev.id })
    assert.matches("\nmatmul +" .. dev.id .. " +1 ", output)
  end)

  it("do not keep an endless loop from being cancelled", function()
    if not has_library then return pending "this device has no library for products" end
    local x, out, always = dev:full({ 64, 64 }, 1, "f32"), dev:zeros { 64, 64 }, dev:array({ 1 }, "i32")
    local graph <close> = dev:graph(function(g) g:loop(always, function() x:matmul(x, { out = out }) end) end)
    graph:run()
    dev:cancel()
    assert.equal(64, x:matmul(x)[1][1])
  end)

  it("take complex numbers", function()
    if not is_quick then return pending "this device compiles slowly; OFFLOAD_SPEC_FULL=1 covers it" end
    for _, dtype in ipairs { "c64", "c128" } do
      local z = offload.math.complex(dev:ones { 20, 20 }, 2):astype(dtype):eval()
      local corner = z:matmul(z)[20][20]
      assert.same({ -60, 80 }, { corner[1], corner[2] })
    end
  end)

  it("are dropped by a cancel", function()
    if not has_library then return pending "this device has no library for products" end
    if dev.backend == "cuda" then return pending "cuBLAS's kernels cannot test for a cancel" end
    local size = 512
    local x = dev:full({ size, size }, 1, "f64")
    local first, last = x:clone(), x:clone():fill(0)
    x:matmul(x, { out = first })
    assert.equal(size, first[size][size])
    for _ = 1, 200 do x:matmul(x, { out = first }) end
    x:matmul(x, { out = last })
    dev:cancel()
    assert.equal(0, last[size][size])
    assert.equal(size, x:matmul(x)[1][1])
  end)

  it("are recorded as library calls that replay on any device", function()
    if not has_library then return pending "this device has no library for products" end
    local path, x = harness.folder() .. "/product.recording", whole(dev, { 3, 20, 20 }, 7)
    offload.record(path, function() x:matmul(x:matrix_transpose()) end)
    for _, other in ipairs(offload.devices()) do
      local report = offload.replay(path, { device = other })
      assert.is_true(report.ok, other.id)
      assert.equal(1, report.launches)
    end
  end)

  it("replay to the bit with their library, and within the tolerance without it", function()
    if not has_library then return pending "this device has no library for products" end
    local path, x = harness.folder() .. "/rounded.recording", dev:random { 64, 64 }
    offload.record(path, function() x:matmul(x) end)
    assert.is_true(offload.replay(path, { device = dev }).exact)
    local output, status = harness.shell(("OFFLOAD_LIBRARIES=0 %s/bin/offload replay %s --device %s"):format(
      harness.build, harness.quote(path), dev.id))
    assert.equal(0, status, output)
  end)
end)

describe("products", function()
  it("name what is wrong with their arguments", function()
    local x, raises = host:zeros { 2, 3 }, harness.raises
    raises(function() x:matmul(x) end, "cannot multiply the shapes [2, 3] and [2, 3]: rows of 3 meet columns of 2")
    raises(function() x:matmul(2) end, "matmul takes an array, got a number")
    raises(function() x:matmul(host:zeros {}) end, "each needs an axis")
    raises(function() host:zeros { 2, 1, 1 }:matmul(host:zeros { 3, 1, 1 }) end, "batches of 2 and 3 do not broadcast")
    raises(function() x:matmul(x[1], { out = x }) end, "stores into an array of the shape [2]")
    raises(function() x:matmul(x[1], { axes = 1 }) end, "unknown option 'axes'")
    raises(function() x:tensordot(x, { axes = 3 }) end, "cannot sum over 3 axes")
    raises(function() x:tensordot(x, { axes = { 1, 2 } }) end, "axis 1 has 2 elements, and axis 2 has 3")
    raises(function() x:tensordot(x, { axes = { { 1, 2 }, { 1 } } }) end, "cannot pair 2 axes with 1")
    raises(function() x:vecdot(host:zeros(2)) end, "vectors of 3 meet vectors of 2")
  end)

  it("follow params through each kind of kernel, and as `out`", function()
    assert.equal("", (harness.run([[
      local offload = require "offload"
      local dev = offload.device()
      for _, case in ipairs { { 2, 9000, "f32" }, { 20, 20, "c64" }, { 20, 20, "f32" } } do
        local m, k, dtype = table.unpack(case)
        local p, q = offload.param(dev:ones({ m, k }, dtype)), offload.param(dev:zeros({ m, m }, dtype))
        local w = dev:ones({ k, m }, dtype)
        local graph <close> = dev:graph(function() p:matmul(w, { out = q }) end)
        p:set((p:get() * 2):eval())
        if m == k then q:set(p:get()) end
        graph:run()
        assert(q:get():eq(2 * k):all())
        assert(select(2, pcall(p.set, p, dev:ones({ m + 1, k }, dtype))):find "must keep")
      end]], { OFFLOAD_DEVICE = "host", OFFLOAD_LIBRARIES = "0" })))
  end)

  it("say in `offload info` which libraries they have", function()
    local command = harness.build .. "/bin/offload info host"
    assert.matches("libraries OpenBLAS turned off", (harness.shell("OFFLOAD_LIBRARIES=0 " .. command)))
    local _, version = core.library(host, "gemm")
    assert.matches("libraries OpenBLAS " .. (version or "not found"), (harness.shell(command)), 1, true)
  end)

  it("are exact on whole numbers at the sizes where our panels take over from the library", function()
    for _, sizes in ipairs { { 255, 70, 300 }, { 257, 70, 300 }, { 256, 4096, 256 }, { 256, 4097, 256 } } do
      local m, k, n = table.unpack(sizes)
      local function random(shape, seed) return host:random(shape, "i32", { low = -9, high = 9, seed = seed }) end
      local x, y = random({ k, m }, 1):transpose(), random({ k, n }, 2)
      assert.is_true(x:astype "f32":matmul(y:astype "f32"):eq(x:matmul(y)):all())
    end
  end)

  it("start no threads of OpenBLAS's", function()
    if not core.library(host, "gemm") then return pending "OpenBLAS is not installed" end
    assert.equal("true\n", (harness.run [[
      local host = require "offload".device "host"
      local function read(key) return io.open "/proc/self/status":read "a":match(key .. ":%s*(%S+)") end
      local threads, processors = read "Threads", read "Cpus_allowed_list"
      assert(require "offload.core".library(host, "gemm"))
      print(threads == read "Threads" and processors == read "Cpus_allowed_list")]]))
  end)
end)
