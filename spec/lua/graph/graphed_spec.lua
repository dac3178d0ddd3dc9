-- A graphed function gives what the function gives.
local offload = require "offload"
local harness = require "spec.support.harness"

local raises = harness.raises

harness.sample_devices("a graphed function", function(dev)
  local add = harness.once(function() return dev:parfor("float *x, float amount", "x[i] += amount") end)
  before_each(add)

  it("is captured once, and never overwrites a result", function()
    local calls = 0
    local step = dev:graphed(function(u, dt)
      calls = calls + 1
      return u + u * (dt / 2)
    end)
    local u, results = dev:array { 1, 2 }, {}
    for i, dt in ipairs { 2.0, 4.0, -1.0 } do
      u = step(u, dt)
      results[i] = u
    end
    assert.same({ { 2, 4 }, { 6, 12 }, { 3, 6 } }, { results[1]:totable(), results[2]:totable(), results[3]:totable() })
    assert.same({ 3, { captures = 1, calls = 3 } }, { calls, step:stats() })
  end)

  it("fixes only the integers that are shapes or the limits of loops", function()
    local f <close> = dev:graphed(function(k, size, trips)
      local x = dev:ones { size.rows, size.columns }
      for _ = 1, trips do x = x * k end
      return (x + size.offset):sum()
    end)
    for k = 1, 3 do assert.equal(6 * (k * k + k), f(k, { rows = 2, columns = 3, offset = k }, 2):item()) end
    assert.equal(1, f:stats().captures)
    assert.equal(8 * 27, f(3, { rows = 2, columns = 4, offset = 0 }, 3):item())
    assert.equal(2, f:stats().captures)
  end)

  it("captures again for a new shape, type or fixed value, and keeps a bounded number", function()
    local grow = dev:graphed(function(x, amount) add()(x.size, x, amount) end, { fixed = { 2 } })
    local short, long = dev:zeros(1), dev:zeros(2)
    for _ = 1, 2 do
      grow(short, 1)
      grow(long, 1)
      grow(long, 2)
    end
    assert.same({ { 2 }, { 6, 6 }, 3 }, { short:totable(), long:totable(), grow:stats().captures })
    raises(function() grow(dev:zeros(1, "i32"), 1) end, "expected an f32 array")
    local _, before = harness.live()
    for size = 1, 40 do grow(dev:zeros(1000 + size), 1) end
    assert.is_true(select(2, harness.live()) - before < 9 * 5200)
  end)

  it("returns arguments, views, numbers, tables and nils as they were returned", function()
    local outside = dev:zeros(1)
    local f = dev:graphed(function(m, t)
      local made = m:clone()
      return m, m[2], nil, { made = made, row = made[1], again = made, outside }, t + 0.5, "text"
    end)
    local kept = {}
    for i = 1, 2 do
      local m = dev:full({ 2, 2 }, i)
      local same, row, none, t, time, text = f(m, i + 0.0)
      row:fill(7)
      t.row:fill(9)
      assert.is_true(rawequal(same, m) and rawequal(t.made, t.again) and rawequal(t[1], outside))
      assert.same({ { { i, i }, { 7, 7 } }, i + 0.5, "text" }, { m:totable(), time, text, none })
      kept[i] = t.made
    end
    assert.same({ { { 9, 9 }, { 1, 1 } }, { { 9, 9 }, { 2, 2 } } }, { kept[1]:totable(), kept[2]:totable() })
    assert.equal(1, f:stats().captures)
  end)

  it("updates the tables that it takes, objects too", function()
    local Body = {}
    Body.__index = Body
    function Body:move(dt) self.x, self.last, self.time = self.x + self.x * dt, self.x, self.time + dt end
    local move = dev:graphed(function(body, dt) body:move(dt) return body end)
    local body = setmetatable({ x = dev:array { 1 }, last = dev:zeros(1), time = 0.0 }, Body)
    for _ = 1, 3 do assert.equal(body, move(body, 1.0)) end
    assert.same({ 8, 4, 3, 1 }, { body.x[1], body.last[1], body.time, move:stats().captures })
  end)

  it("gets from calls what they return outside a capture", function()
    local f = dev:graphed(function(x)
      x:fill(1):assign(x + x):copy(x:clone()):write(x:clone())[1] = 5
      return add()(x.size, x, 1)
    end)
    local x = dev:zeros(2)
    assert.same({ 0, { 6, 3 } }, { select("#", f(x)), x:totable() })
  end)

  it("takes expressions and params, and lets pending expressions keep their values", function()
    local double = dev:graphed(function(x) return x:assign(x + x) end)
    local x = dev:array { 1, 2 }
    local earlier = x + x
    assert.same({ 4, 8 }, double(x + x):totable())
    double(offload.param(x))
    double(x)
    assert.same({ { 2, 4 }, { 4, 8 }, 1 }, { earlier:totable(), x:totable(), double:stats().captures })
  end)

  it("tells apart arguments that overlap each other or an outer array", function()
    local outside = dev:array { 1, 2, 3 }
    local shift = dev:graphed(function(to, from) to:slice(2, 3):assign(from:slice(1, 2) + outside:slice(1, 2)) end)
    local a, b = dev:array { 10, 20, 30 }, dev:zeros(3)
    shift(b, a)
    shift(a, a)
    shift(outside, b)
    shift(b, outside)
    assert.same({ { 10, 11, 22 }, { 1, 1, 13 }, { 0, 2, 2 } }, { a:totable(), outside:totable(), b:totable() })
  end)

  it("runs inside another one, and inside a capture", function()
    local inner = dev:graphed(function(x) return x + x end)
    local twice = dev:graphed(function(x) return inner(inner(x)) end)
    local x = dev:array { 1 }
    assert.same({ 4, 16 }, { twice(x)[1], twice(twice(x))[1] })
    dev:graph(function() x:assign(twice(x)) end):run(2)
    assert.equal(16, x[1])
  end)

  it("draws new random numbers on each call, and the same for a seed", function()
    local draw = dev:graphed(function(seed) return dev:random(4), dev:random(4, { seed = seed }) end)
    local first, seeded = draw(1)
    local second, again = draw(1)
    local _, other = draw(-2)
    assert.are_not.same(first:totable(), second:totable())
    assert.same(dev:random(4, { seed = 1 }):totable(), seeded:totable())
    assert.same(seeded:totable(), again:totable())
    assert.same({ dev:random(4, { seed = -2 }):totable(), 1 }, { other:totable(), draw:stats().captures })
  end)

  it("has reductions that promote as Lua's numbers do", function()
    local f = dev:graphed(function(u) return u / u:sum(), u:sum() end)
    local shares, total = f(dev:array { 1, 3 })
    assert.same({ "f32", { 0.25, 0.75 }, {}, 4 }, { shares.dtype, shares:totable(), total.shape, total:item() })
    assert.equal("f32", (shares / total).dtype)
    local below = dev:graphed(function(x) return x:lt(x:sum()) end)
    assert.same({ true, true }, below(dev:array({ 200, 100 }, "u8")):totable())
    raises(function() dev:graphed(function(x) return x:any() and x or -x end)(shares) end, "Lua cannot test")
  end)

  it("fixes the numbers whose values Lua needs", function()
    local f = dev:graphed(function(x, count, amount, mode)
      for _ = 1, count do add()(x.size, x, ({ 1, -1 })[mode] * amount) end
    end)
    local x = dev:zeros(1)
    f(x, 2, 0.5, 1)
    f(x, 2, 1.5, 1)
    f(x, 3, 1.0, 2)
    assert.same({ 1, 2 }, { x[1], f:stats().captures })
    local root = dev:graphed(function(y, square) add()(1, y, square > 0 and math.sqrt(square) or 0) end)
    root(x, 4.0)
    root(x, -1.0)
    assert.equal(3, x[1])
  end)

  it("fixes only the number that a function of `math` takes", function()
    local x = dev:zeros(1)
    local step = dev:graphed(function(dt, count) add()(1, x, math.sqrt(2 * dt) * count) end)
    for count = 1, 3 do step(2.0, count) end
    assert.same({ 12, 1 }, { x[1], step:stats().captures })
    step(8.0, 1)
    assert.same({ 16, 2 }, { x[1], step:stats().captures })
  end)

  it("answers == and type for its numbers as Lua does", function()
    local x = dev:zeros(1)
    local f = dev:graphed(function(step, amount)
      if amount == 0.5 then amount = 100 end
      add()(1, x, step % 3 == 0 and 1000 or amount + step)
    end)
    for step, amount in ipairs { 1.0, 0.5, 1.0, 2.0 } do f(step, amount) end
    assert.same({ 2 + 102 + 1000 + 6, 3 }, { x[1], f:stats().captures })
    assert.equal(3, dev:graphed(function(n) return type(n) == "number" and n + 1 or n + 2 end)(2))
    assert.equal(3, dev:graphed(function(m, n) return m == n and m + n + 1 or m + n end)(1, 1))
    raises(function() dev:graphed(function() return x:sum() == 0 end)() end, "Lua cannot test or compare")
  end)

  it("takes elements and totals for the Lua values that they are in a plain call", function()
    local function step(u)
      u[1], u[#u] = u[#u], u[1] + u[2]
      for i, value in ipairs(u) do u[i] = value + i end
      local total = u:sum()
      return type(total) == "number" and type(u:any()) == "boolean" and u * total or u
    end
    local graphed = dev:graphed(step)
    for _, values in ipairs { { 1, 2, 3 }, { 7, 5, 9 } } do
      assert.same(step(dev:array(values)):totable(), graphed(dev:array(values)):totable())
    end
    assert.equal(1, graphed:stats().captures)
    raises(function() dev:graphed(function(u) return u[1] > 0 end)(dev:ones(2)) end, "Lua cannot test or compare")
  end)

  it("names the limit on the outer variables that it stores in", function()
    local totals = {}
    for i = 1, 257 do totals[i] = dev:ones(1) end
    local function raise_all(list, value)
      for i in ipairs(list) do list[i] = list[i] + value end
    end
    raises(function() dev:graphed(function(value) raise_all(totals, value) end)(1.5) end, "at most 256 outer variables")
    dev:graphed(raise_all)(totals, 1.5)
    assert.same({ 2.5, 2.5 }, { totals[1][1], totals[257][1] })
  end)

  it("refuses a test of a device scalar, also of one that has another use", function()
    local x = dev:zeros(1)
    for _, fn in ipairs {
      function()
        local flag = x:any()
        if flag then x:fill(1) end
        return flag
      end,
      function()
        local total = x:sum() + 1
        return total == 1 and x or x + total
      end,
      function()
        local first = x[{ 1 }]
        return first == 0 and x or x + first
      end,
      function()
        local function is_set() return x:any() end
        if is_set() then x:fill(1) end
        collectgarbage()
      end,
      function()
        local function pick(flag) return flag and 1 or 2 end
        local flags = { x:any() }
        return pick(flags[1]), flags
      end,
      function()
        local function is_zero(total) return total == 0.0 end
        local total = x:sum()
        return is_zero(total), total
      end,
      function() return x:searchsorted(x:max()) == 1 end,
      function() return assert(x:all()) end,
      function() return pcall(function() return x:sum() > 0 end) end,
    } do
      raises(function() dev:graphed(fn)() end, "Lua cannot test or compare")
    end
    local f = dev:graphed(function(checks)
      if checks and x:any() then x:fill(1) end
      return not checks and x:sum() or 1
    end)
    assert.equal(0, f(false):item())
    assert.equal(0, dev:graphed(function() local total = x:sum() return total ~= nil and total end)():item())
  end)

  it("refuses a device scalar as the key of a table", function()
    local x, names = dev:array { 1, 2 }, { "first", "second" }
    raises(dev:graphed(function() local at = x:argmax() return names[at], at end), "cannot be the key of a Lua table")
    raises(dev:graphed(function() return { [x:argmax()] = true } end), "cannot be the key of a Lua table")
    assert.equal(2, dev:graphed(function() return x[x:argmax()] end)():item())
  end)

  it("gives back a flag as a boolean", function()
    local f, state = dev:graphed(function(x, t) t.all = x:all() return x:any() end), {}
    assert.same({ false, false }, { f(dev:zeros(2), { all = 0 }), f(dev:zeros(2), state) or state.all })
    assert.same({ true, true }, { f(dev:ones(2), state), state.all })
  end)

  it("raises where an array's type cannot hold a total, as a plain call does", function()
    local fitting, large = dev:array({ 20, 10 }, "u8"), dev:array({ 200, 100 }, "u8")
    for _, fn in ipairs {
      function(x) return x + x:sum() end,
      function(x) return offload.math.max(x, x:sum()) end,
      function(x) local y = x:clone() y[1] = x:sum() return y end,
    } do
      local f = dev:graphed(fn)
      assert.same(fn(fitting):totable(), f(fitting):totable())
      raises(function() return f(large):totable() end, "300 is out of range for u8")
    end
    local halve = dev:graphed(function(x) return x:clone():assign(x:sum() / 4) end)
    assert.same({ 75, 75 }, halve(large):totable())
    raises(function() return halve(fitting):totable() end, "not an integer that u8 holds")
  end)

  it("computes with a total, and fills with it, as with the number", function()
    local x = dev:array({ -3, -4 }, "i32")
    local function fn(n)
      local total = x:sum()
      return dev:full(2, total >> n, "i64"), x:clone():fill(total // (n - 3)), x:clone():write(total << -62),
        dev:full(1, x:any())
    end
    local f = dev:graphed(fn)
    for _, n in ipairs { 1, -2 } do
      local want, got = { fn(n) }, { f(n) }
      for i = 1, #want do assert.same({ want[i].dtype, want[i]:totable() }, { got[i].dtype, got[i]:totable() }) end
    end
    raises(function() f(3) dev:sync() end, "graphed_spec.lua:", "attempt to perform 'n//0'")
    assert.equal(1, f:stats().captures)
  end)

  it("gives a device scalar to a Lua kernel as the number or the boolean", function()
    local function fn(x)
      local y, at, any = dev:empty(2), x:argmax(), x:any()
      dev:each(2, function(i) y[i] = any and i == at and 1 or 2 end)
      return offload.apply(function(a, total) return a + total end, y, x:sum())
    end
    local f = dev:graphed(fn)
    for _, x in ipairs { dev:array { 1, 3 }, dev:zeros(2) } do
      local want, got = fn(x), f(x)
      assert.same({ want.dtype, want:totable() }, { got.dtype, got:totable() })
    end
  end)

  it("keeps the value of an element that it took before a write", function()
    local x = dev:array { 1, 2 }
    dev:graphed(function() x[{ 1 }], x[{ 2 }] = x[{ 2 }], x[{ 1 }] end)()
    assert.same({ 2, 1 }, x:totable())
  end)

  it("uses a device scalar as it would the number, or refuses", function()
    local bytes = dev:array({ { 192, 128 } }, "u8")
    assert.near(0.6, dev:graphed(function() return bytes / bytes:sum() end)()[1][1], 1e-6)
    raises(function() dev:graphed(function() bytes[bytes:argmax()]:fill(0) end)() end, "gives a copy")
  end)

  it("follows a number that a mask is made from", function()
    local x = dev:array { 1, 5 }
    local f = dev:graphed(function(limit)
      x[x:gt(limit)] = limit
      return limit - 1
    end)
    f(f(f(4.0)))
    assert.same({ { 1, 2 }, 1 }, { x:totable(), f:stats().captures })
  end)

  it("runs Lua kernels on its arguments, and follows their upvalues", function()
    local rate = 2
    local scale = dev:kernel(function(i, y) y[i] = y[i] * rate end)
    local f = dev:graphed(function(u, amount)
      local v, row = dev:empty(2), u:transpose()[2]
      dev:each(2, function(i) v[i] = row[i] + amount end)
      scale(2, v)
      return v
    end)
    assert.same({ 5, 9 }, f(dev:array { { 1, 2 }, { 3, 4 } }, 0.5):totable())
    assert.same({ 15, 19 }, f(dev:array { { 5, 6 }, { 7, 8 } }, 1.5):totable())
    rate = 4
    assert.same({ { 6, 6 }, 2 }, { f(dev:zeros { 2, 2 }, 1.5):totable(), f:stats().captures })
  end)

  it("sees new values of its outer variables", function()
    local amount, settings, x = 1, { scale = 1 }, dev:zeros(1)
    local function bump() add()(1, x, amount * settings.scale * (settings.sign or 1)) end
    local f = dev:graphed(function() bump() end)
    for _, change in ipairs { function() end, function() amount = 2 end, function() settings.scale = 10 end,
      function() settings.sign = -2 end, function() end } do
      change()
      f()
    end
    assert.same({ 1 + 2 + 20 - 40 - 40, 4 }, { x[1], f:stats().captures })
  end)

  it("changes nothing when it raises, and goes on working", function()
    local f = dev:graphed(function(x, divisor, fails)
      add()(1, x, 10 // divisor)
      if fails then error { code = 7 } end
    end)
    local x = dev:zeros(1)
    assert.same({ false, { code = 7 } }, { pcall(f, x, 1, true) })
    f(x, 5, false)
    raises(function() f(x, 0, false) end, "attempt to")
    f(x, 2, false)
    assert.same({ 7, 1 }, { x[1], f:stats().captures })
    raises(function() dev:graphed(function(y) return y:totable() end)(x) end, "reading an array")
    raises(function() dev:graphed(function(y) return pcall(y.item, y) end)(x) end, "reading an array")
    x:close()
    raises(function() f(x, 2, false) end, "closed")
    f:close()
    raises(f, "closed")
    raises(function() dev:graphed(3) end, "takes a function")
    raises(function() dev:graphed(print, { fixed = 2 }) end, "list of the positions")
  end)

  it("runs a loop of its own on the arrays of each call", function()
    local shrink = dev:graphed(function(x)
      local y, loop = x:clone(), dev:graph()
      loop:loop(function() return y:max():gt(1) end, function() y:assign(y / 2) end, 100)
      loop:run()
      return y
    end)
    assert.same({ { 0.25, 1 }, { 0.75, 0.125 } },
      { shrink(dev:array { 1, 4 }):totable(), shrink(dev:array { 6, 1 }):totable() })
  end)
end)
