local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

harness.sample_devices("an expression", function(dev)
  local function launches(work)
    local before = dev:counters().launches
    work()
    return dev:counters().launches - before
  end

  it("counts as a launch in each run of a graph", function()
    local x = dev:zeros(4)
    local graph <close> = dev:graph(function()
      x:fill(1)
      x:assign(x + 1)
      x:assign(x + 1)
    end)
    local before = dev:counters().launches
    graph:run(3)
    assert.equal(6, dev:counters().launches - before)
  end)

  it("is one launch with no temporary array, at any size and offset", function()
    for _, n in ipairs { 5, 70003 } do
      local x, y, z = dev:arange(n + 1), dev:full(n + 1, 3), dev:zeros(n + 1)
      for first = 1, 2 do
        local a, b, c = x:slice(first, n + first - 1), y:slice(1, n), z:slice(1, n)
        harness.live()
        local used = dev:memory().used
        local e = 2 * a + b * b - 1
        assert.same({ { n }, "f32", n, dev }, { e.shape, e.dtype, #e, e.device })
        assert.equal(1, launches(function() c:assign(e) end))
        assert.equal(used, dev:memory().used)
        assert.same({ 2 * first + 6, 2 * (n + first) + 4, 0 }, { z[1], z[n], z[n + 1] })
      end
    end
  end)

  it("acts as an array", function()
    local e = dev:arange(4) * 2
    assert.same({ 6, { 2, 4 } }, { e[4], e:slice(2, 3):totable() })
    e[1] = 9
    assert.same({ 18, 4, 8, 12 }, (e * 2):totable())
    local copy = dev:zeros(4):copy(dev:arange(4) * 2)
    dev:parfor("const float *x, float *y", "y[i] += x[i];")(4, copy * 2, copy)
    assert.same({ 0, 6, 12, 18 }, dev:array(copy):totable())
    e:close()
    raises(function() return e[1] end, "closed")
    raises(function() return e * 2 end, "closed")
    raises(function() return e:eval() end, "closed")
  end)

  it("is computed at any size, and work that only reads its operand leaves it pending", function()
    for _, n in ipairs { 5, 70003 } do
      local x, z, total = dev:full(n, 1), dev:zeros(n), dev:zeros(1)
      assert.equal(3, (x * 3):eval()[n])
      local inner = x + 1
      local outer = inner * 2
      assert.same({ n, n, 3 }, { x:sum(), x:cumsum()[n], z:assign(x * 3)[n] })
      assert.same({ 2, 4 }, { inner[n], outer[n] })
      local readers = dev:graph(function()
        z:assign(x * 3)
        x:max { out = total }
      end)
      assert.equal(readers:stats().nodes - 2, readers:stats().edges) -- only between the passes of max
    end
  end)

  it("is computed on a driver's own compiler alone", function()
    if dev.backend ~= "opencl" then return pending "only OpenCL drivers compile source" end
    assert.equal("2.0\t3.0\t4.0\n", (harness.run(([[
      local x = require("offload").device(%q):full(3, 1)
      local inner = x + 1
      local outer = inner * 2
      local sum = x:sum()
      print(inner[1], sum, outer[1])]]):format(dev.id), { OFFLOAD_CC = "/no/such" })))
  end)

  it("sets and walks the elements of a param's array", function()
    local x = dev:arange(3)
    local p, before, seen = offload.param(x), x + 1, {}
    p[2] = 7
    for i, value in pairs(p) do seen[i] = value end
    assert.same({ { 0, 7, 2 }, { 1, 2, 3 } }, { seen, before:totable() })
    raises(function() offload.param { 4, 4 }[1] = 2 end, ":set")
    raises(function() dev:graph(function() return p[1] end) end, "captured")
  end)

  it("is stored rightly into a target that it overlaps, or that is strided", function()
    local x = dev:arange(5)
    x:slice(2, 5):assign(x:slice(1, 4) * 2)
    assert.same({ 0, 0, 2, 4, 6 }, x:totable())
    local m = dev:arange(4):reshape { 2, 2 }
    m:assign(m:transpose() * 2)
    assert.same({ { 0, 4 }, { 2, 6 } }, m:totable())
    m:slice(1, 1, 2):assign(dev:array({ 7.9 }, "f32"):astype "i8")
    assert.same({ { 7, 4 }, { 7, 6 } }, m:totable())
  end)

  it("reads exported memory at once", function()
    if not dev:has "ipc" then return pending "this device shares no memory" end
    local x, e = dev:full(2, 1, "f32", { ipc = true }), nil
    assert.equal(1, launches(function() e = x * 2 end))
    assert.equal(2, e[1])
  end)

  it("stays bounded in a long chain, and compiles nothing for a new number", function()
    local x = dev:zeros(3, "i32")
    local count = launches(function()
      for i = 1, 3000 do x = x + i end
      assert.equal(3000 * 3001 // 2, x[3])
    end)
    assert.is_true(count <= 3000 // 10, count)
    local output = harness.run([[
      local x = require("offload").device():arange(2)
      for i = 1, 9 do
        assert((x * i)[2] == i)
        io.stderr:write(i == 1 and "first\n" or "")
      end
    ]], { OFFLOAD_DEVICE = dev.id, OFFLOAD_INFO = "compiles" })
    assert.matches("offload: .*first\n$", output)
  end)

  it("needs no new kernels as a loop carries it from trip to trip", function()
    local output, status = harness.run([[
      local dev = require("offload").device()
      local x, v, u, ones = dev:zeros(2), dev:zeros(2), dev:zeros(2), dev:ones(2)
      for trip = 1, 12 do
        v, u = v + ones, u + ones
        x = (x + v):eval()
        assert((u * u):max() == trip * trip and x[2] == trip * (trip + 1) / 2)
        io.stderr:write(trip == 2 and "steady\n" or "")
      end
    ]], { OFFLOAD_DEVICE = dev.id, OFFLOAD_INFO = "compiles" })
    assert.equal(0, status, output)
    assert.matches("offload: .*steady\n$", output)
  end)

  it("needs no new kernels in a loop that uses its state twice and never reads it", function()
    local output, status = harness.run([[
      local dev = require("offload").device()
      local x, v, u = dev:ones(2, "i32"), dev:zeros(2, "i32"), dev:array({ 1, 0 }, "i32")
      local want_x, want_v = 1, 0
      for trip = 1, 24 do
        v, want_v = v - x * 3, want_v - want_x * 3
        x, want_x = x + v, want_x + want_v
        u = u:roll(1) + u:roll(-1) - u
        io.stderr:write(trip == 12 and "steady\n" or trip == 24 and "end\n" or "")
      end
      assert(x[2] == want_x and v[1] == want_v and (u[1] + u[2]) % 2 ^ 32 == 1)
    ]], { OFFLOAD_DEVICE = dev.id, OFFLOAD_INFO = "compiles" })
    assert.equal(0, status, output)
    assert.matches("offload: .*steady\nend\n", output)
  end)

  it("keeps its value when a long part of it is computed, and then changed", function()
    local function long(x, factor) return (x + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1) * factor end
    local x = dev:arange(2)
    local part = long(x, 0.0)
    local first, alike = 1 / part, 1 / long(x, -0.0)
    assert.equal(1, launches(function() return part + 1 end))
    part:fill(1)
    assert.same({ math.huge, -math.huge }, { first[1], alike[2] })
  end)

  it("calls a function once for each element on a CPU, though it is broadcast or a mask is used again", function()
    if dev.type ~= "cpu" then return pending "a GPU calls it again, to spare its memory" end
    local x = dev:array { 1, 4, 9 }
    local function outer(v) return offload.math.sqrt(v) * v:reshape { 3, 1 } end
    local product
    assert.equal(1, launches(function() product = outer(x) end))
    local graphed <close> = dev:graphed(outer)
    assert.same({ 18, 18, 32 }, { product[3][2], graphed(x)[3][2], graphed(dev:array { 1, 4, 16 })[3][2] })
    local mask = offload.math.sqrt(x):gt(1)
    assert.same({ { 4, 9 }, { 2, 3 } }, { x[mask]:totable(), mask:nonzero():totable() })
    assert.equal(0, launches(function() mask:eval() end))
  end)

  it("is not stored for being used again after a reduction if it is short", function()
    local centred = dev:array { 1, 3 } - 2
    local spread = (centred * centred):sum()
    assert.equal(1, launches(function() assert.same({ -0.5, 0.5 }, (centred / spread):totable()) end))
  end)

  it("is not stored at its first use because the other operand is", function()
    local function long(x) return x + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 end
    local once, twice = long(dev:zeros(2)), long(dev:ones(2))
    local first, second = twice * 2, nil
    assert.equal(1, launches(function() second = once * twice end))
    assert.same({ 20, 90 }, { first[1], second[1] })
  end)

  it("is not stored for being used again if it is larger than its operands, or has one element", function()
    local x = dev:arange(3)
    for _, e in ipairs { x:reshape { 3, 1 } - x, dev:ones(1) * 2 } do
      assert.is_true((e * e):max() == 4)
      assert.equal(0, launches(function() return e * 2 end))
    end
  end)

  it("compares integers exactly, whatever their types", function()
    local big, signed = dev:array({ -1, 1 << 53, 5 }, "u64"), dev:array({ -1, (1 << 53) + 1, 5 }, "i64")
    assert.same({ 3, 0, 2 }, (big:gt(signed):astype "u8" + big:ge(signed) * 2 + signed:astype "u8":gt(300)):totable())
  end)

  it("refuses what NumPy refuses, and names the remedy", function()
    local x = dev:zeros { 2, 3 }
    raises(function() return x < 1 end, ":lt")
    raises(function() return offload.where(x == x, 1, x) end, ":lt")
    raises(function() return x:gt(0) & true end, ":lt")
    raises(function() return x:select(true) end, ":lt")
    raises(function() return x + dev:zeros(2) end, "[2, 3] and [2]")
    raises(function() return x & x end, "'&' is not defined for f32")
    raises(function() return x + {} end, "got a table")
    raises(function() return dev:zeros(1, "u8") + 300 end, "300 is out of range for u8")
    raises(function() return dev:zeros(3):assign(x) end, "[2, 3] to [3]")
    raises(function() return x:sum { axis = 0 } end, "axes start at 1")
    local line = debug.getinfo(1, "l").currentline
    raises(function() x:astype "float" end, "expression_spec.lua:" .. line + 1, "unknown dtype")
    for _, other in ipairs(harness.devices()) do
      if other ~= dev then raises(function() return x + other:zeros(3) end, dev.id, other.id) end
    end
  end)

  it("ties a param to its layout for just as long as some node relies on it", function()
    local p, q = offload.param(dev:zeros(8)), offload.param(dev:zeros(2))
    local child = dev:graph(function() p:assign(p + 1) end)
    local parent = dev:graph(function() child:run() end)
    child:close()
    raises(function() offload.swap(q, p) end, "contiguous f32[8]; got")
    raises(function() p:set(dev:zeros(8, "i32")) end, "contiguous f32[8]; got")
    parent:close()
    local graph = dev:graph(function() p:assign(p + 1) end)
    graph:update(function() q:assign(q + 1) end):run()
    p:set(dev:zeros { 2, 2 }:transpose())
    assert.same({ 1, 2, { 1 } }, { q[2], #q, q:slice(1, 1):totable() })
    raises(function() dev:graph(function() q:to(dev) end) end, "would not follow")
    local _ <close> = dev:graph(function() p:assign(p + 1) end)
    raises(function() p:set(dev:zeros { 2, 2 }) end, "shape and strides")
  end)

  it("refuses a param that would make its target overlap an input", function()
    local x = dev:arange(4)
    local p, q = offload.param(x:slice(1, 3)), offload.param(dev:zeros(3))
    local graph = dev:graph(function() q:assign(p + 1) end)
    raises(function() q:set(x:slice(2, 4)) end, "overlap")
    q:set(x:slice(1, 3))
    graph:run()
    assert.same({ 1, 2, 3, 3 }, x:totable())
  end)

  it("is computed in a graph before a write that may come to alias its input", function()
    local x, z = dev:full(2, 1), dev:zeros(2)
    local p, q = offload.param(x), offload.param(dev:zeros(2))
    local graph = dev:graph(function()
      local before = p + 1
      q:fill(7)
      z:copy(before)
    end)
    q:set(x)
    graph:run()
    assert.same({ 2, 7 }, { z[1], x[1] })
  end)

  it("does arithmetic among params as Lua does, captured or not", function()
    local p, x = offload.param(100), dev:array({ 1, 2 }, "i8")
    local function step() x:assign(x * (offload.math.abs(p) * 2 // 100)) end
    step()
    dev:graph(step):run()
    assert.same({ 4, 8 }, x:totable())
  end)

  it("keeps its value when there is no room to compute it", function()
    local x = dev:zeros(1000)
    local e = x + 1
    harness.live()
    offload.limit { memory = 1 }
    local filled = pcall(x.fill, x, 3)
    offload.limit { memory = false }
    x:fill(3)
    assert.same({ false, 1 }, { filled, e[1] })
  end)

  it("is assigned to a strided array of many dimensions", function()
    local shape = { 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2 }
    local x, y = dev:zeros(shape), dev:arange(4096):reshape(shape)
    x:transpose():assign(y + y + y + y + y + y + y)
    assert.equal(7 * 2048, x:reshape(4096)[2])
  end)

  it("keeps its value through writes to other memory, and then its own", function()
    local x, y = dev:full(2, 1), dev:zeros(2)
    local first, second, closed = x + 1, x + 2, x + 3
    y:assign(y + 1)
    closed:close()
    local third = second + 1
    y:assign(y + 1)
    x:fill(9)
    assert.same({ 2, 4 }, { first[1], third[1] })
  end)

  it("is assigned past leading axes of size 1", function()
    assert.same({ 1, 2 }, dev:zeros(2):assign(dev:array { { 0, 1 } } + 1):totable())
  end)

  it("multiplies halves without overflow in dot", function()
    assert.equal(0, dev:array({ 300, 300 }, "f16"):dot(dev:array({ 300, -300 }, "f16")))
  end)

  it("is captured with params, and computed on each run", function()
    local u, v, rate = offload.param(dev:full(3, 8)), offload.param(dev:zeros(3)), offload.param(1)
    local total, doubled = dev:zeros(1), nil
    local graph = dev:graph(function()
      doubled = u * 2
      v:assign(u * (rate / 2))
      u:fill(0)
      v:sum { out = total }
    end)
    graph:run()
    assert.same({ 12, 16 }, { total[1], doubled[1] })
    offload.swap(u, v)
    rate:set(0.5)
    graph:run()
    assert.same({ 3, 8, 1 }, { total[1], doubled[1], graph:stats().builds })
    raises(function() u:set(dev:zeros(2)) end, "contiguous f32[3]")
    raises(function() dev:graph(function() u:sum():item() end) end, "captured")
    assert.same({ 1, 1 }, { rate * 2, (v * 1)[1] })
  end)

  it("keeps its value across captures and loops", function()
    local x, flag, out = dev:full(3, 1), dev:full(1, true), dev:zeros(3)
    local before = x * 2
    local graph = dev:graph(function(g)
      local at_start = x * 2
      g:loop(flag, function() x:assign(x * 2) end, 3)
      out:assign(at_start + before)
    end)
    graph:run(2)
    assert.same({ 64, 18 }, { x[1], out[1] })
  end)
end)
