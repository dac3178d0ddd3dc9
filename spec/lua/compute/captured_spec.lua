-- A captured expression gives what the plain calls give, with the params' present values.
local offload = require "offload"
local harness = require "spec.support.harness"

local param, raises, where = offload.param, harness.raises, offload.where

harness.sample_devices("a captured expression", function(dev)
  it("compares with a formula, and clamps to one, by value", function()
    local p, x, mask = param(5), dev:array({ 10, 200 }, "u8"), dev:zeros(2, "bool")
    local bound, y, clamped = param(100), dev:array({ -100, 0, 100 }, "i8"), dev:zeros(3, "i8")
    local graph = dev:graph(function()
      mask:assign(x:gt(p - 10))
      clamped:assign(offload.math.clamp(y, -bound * 10, bound * 10))
    end)
    graph:run()
    assert.same({ { true, true }, { -100, 0, 100 } }, { mask:totable(), clamped:totable() })
    p:set(20.5)
    bound:set(3)
    graph:run()
    assert.same({ { false, true }, { -30, 0, 30 }, 1 }, { mask:totable(), clamped:totable(), graph:stats().builds })
  end)

  it("changes its types with a param's kind of number, in a sub-graph too", function()
    local p, mask, out = param(0), dev:array { true, false }, dev:zeros(2)
    local child = dev:graph(function() out:assign(where(mask, p, 0)) end)
    local graph = dev:graph(function() child:run() end)
    child:close()
    harness.live()
    for _, value in ipairs { 0.5, 3, -0.25 } do
      p:set(value)
      graph:run()
      assert.same({ value, 0 }, out:totable())
    end
  end)

  it("keeps its types when something else refuses a param's new kind of number", function()
    local p, x, out, count = param(1), dev:array({ 1, 2 }, "u8"), dev:zeros(2), dev:zeros(1, "i32")
    local graph = dev:graph(function() out:assign(x * 1 + p) end)
    local whole = dev:graph(function() count:fill(p) end)
    raises(function() p:set(0.5) end, "0.5")
    whole:close()
    for _, value in ipairs { 2, 0.25, 0.75, 2, 3 } do
      p:set(value)
      graph:run()
      assert.same({ 1 + value, 2 + value }, out:totable())
    end
    p:set(255)
    graph:run()
    assert.same({ 0, 1 }, out:totable())
  end)

  it("refuses a value that the plain call refuses, in its words, and changes nothing", function()
    local p, x, out, total = param(2), dev:array({ 1, 2 }, "u8"), dev:zeros(2, "u8"), dev:zeros(1, "u64")
    local rate, y = param(1), dev:zeros(2)
    local graph = dev:graph(function()
      out:assign(x + 10 // p)
      ;(x * p):sum { out = total }
      y:assign(y * rate)
    end)
    raises(function() p:set(0) end, "cannot apply // to the numbers 10 and 0")
    raises(function() p:set(300) end, "300 is out of range for u8")
    raises(function() p:set(0.5) end, "between integer and float")
    raises(function() offload.swap(p, param(x)) end, "must stay one")
    raises(function() rate:set(true) end, "must stay one")
    graph:run()
    assert.same({ 2, { 6, 7 }, 6 }, { p:get(), out:totable(), total[1] })
    offload.swap(param(5), p)
    graph:run()
    assert.same({ 5, { 3, 4 }, 15 }, { p:get(), out:totable(), total[1] })
  end)

  it("lets go of an array that its param no longer holds", function()
    local x, step = param(dev:zeros(1000, "i32")), param(1)
    local graph = dev:graph(function() x:assign(x + step) end)
    local _, before = harness.live()
    x:set(dev:zeros(1000, "i32"))
    graph:run()
    assert.equal(before, select(2, harness.live()))
  end)

  it("takes a formula of any length", function()
    local p, x = param(0), dev:zeros(1)
    local graph = dev:graph(function()
      local formula = p
      for _ = 1, 50 do formula = (formula + formula) / 2 + 1 end
      x:assign(offload.math.sqrt(formula))
    end)
    p:set(14)
    graph:run()
    assert.equal(8, x[1])
  end)

  it("gives the first reason that a capture has to refuse a param's new array", function()
    for _ = 1, 8 do
      local p = param(dev:zeros { 4, 2 })
      local graph <close> = dev:graph(function()
        p[4]:reshape(p[4].shape):fill(1)
        for last = 3, 4 do p:slice(2, last):fill(2) end
      end)
      raises(function() p:set(dev:zeros { 2, 2 }) end, "index 4 is out of range")
      raises(function() p:set(dev:zeros(4)) end, "a capture took a row of this param")
      graph:run()
      assert.same({ 0, 2, 2, 2 }, p:get():transpose()[1]:totable())
    end
  end)

  it("keeps a param to what the capture read of it, for as long as a graph has that capture", function()
    local p, put = param(dev:zeros(2)), dev:parfor("float *x", "x[i] = 1;")
    for _, read in ipairs { function() return p.size end, function() return #p end, function() return p.range end } do
      local child = dev:graph(function() put(read(), p) end)
      local graph <close> = dev:graph(function() child:run() end)
      child:close()
      raises(function() p:set(dev:zeros(4)) end, "a capture read this param's")
      raises(function() offload.swap(param(dev:zeros(1)), p) end, "must stay")
      p:set(dev:zeros(2))
      graph:run()
      assert.same({ 1, 1 }, p:totable())
    end
    local graph = dev:graph(function() put(p.size, p) end)
    p:set(dev:zeros { 1, 2 })
    raises(function() graph:update(function() end) end, "differs")
    raises(function() p:set(dev:zeros(3)) end, "size")
    graph:update(function() put(2, p) end)
    raises(function() graph:capture(function() error("size " .. p.size) end) end, "size 2")
    p:set(dev:zeros(3))
    raises(function() dev:graph(function() param(p) end) end, "captured")
    raises(function() dev:graph(function() dev:zeros(2):write(param { 1, 2 }) end) end, "dev:array")
  end)

  it("has its old value at a second use, whatever a param comes to hold", function()
    local x, other, first, second = dev:full(2, 1), dev:zeros(2), dev:zeros(2), dev:zeros(2)
    local p = param(other)
    local function step()
      local e = x * 2
      first:assign(e)
      p:fill(7)
      second:assign(e + 1)
    end
    local graph = dev:graph(step)
    p:set(x)
    for _, run in ipairs { graph, dev:graph(step), dev:graph(step):update(step) } do
      x:fill(1)
      run:run()
      assert.same({ 2, 3, 7 }, { first[1], second[1], x[1] })
    end
  end)

  it("is reduced rightly into a param that comes to hold a broadcast operand", function()
    local m, row, out = dev:zeros { 3, 3 }, dev:full(3, 1), param(dev:zeros(3))
    local graph = dev:graph(function() (m + row):sum { axis = 2, out = out } end)
    out:set(row)
    graph:run()
    assert.same({ 3, 3, 3 }, row:totable())
  end)

  it("checks a reduction's range as the plain call does", function()
    local count = dev:reduction { params = "float a", map = "a", reduce = "a + b", init = 0, dtype = "f32" }
    local n, out = param(2), dev:zeros(1)
    local graph = dev:graph(function() count:into(out, n, 1) end)
    raises(function() n:set(-1) end, "negative")
    raises(function() n:set { 1, 2 } end, "must hold a number")
    n:set(5)
    graph:run()
    assert.equal(5, out[1])
  end)

  it("is computed for each test when it is a flag", function()
    local u, limit = param(dev:full(1, 8)), param(1)
    local function halve() u:assign(u / 2) end
    local inside
    local outside = dev:graph():loop(u:gt(limit), halve, 1000)
    dev:graph(function(g) inside = g:loop(u:gt(limit), halve, 1000) end)
    local by_function = dev:graph():loop(function() return u:sum { axis = 1 }:gt(limit) end, halve, 1000)
    for _, loop in ipairs { outside, inside, by_function } do
      for _, case in ipairs { { 8, 1, 3 }, { 64, 2, 5 }, { 1, 1, 0 } } do
        u:set(dev:full(1, case[1]))
        limit:set(case[2])
        loop.graph:run()
        assert.equal(case[3], loop.trips[1])
      end
    end
    local x = dev:zeros(1)
    local branch = dev:graph():branch((x + 1):gt(2), function() x:fill(-1) end)
    x:fill(5)
    branch.graph:run()
    assert.equal(-1, x[1])
    raises(function() dev:graph(function(g) g:loop(u:sum { axis = 1 }:gt(1), halve, 9) end) end, "give a function")
  end)

  it("is left to the body as a flag that the body stores into", function()
    local u, loop = dev:full(1, 8), nil
    dev:graph(function(g)
      local going = u:gt(1)
      loop = g:loop(going, function()
        u:assign(u / 2)
        going:assign(u:gt(2))
      end, 1000)
    end):run()
    assert.equal(2, loop.trips[1])
  end)

  it("draws on after an update, unless the seed is new", function()
    local x, seed = dev:zeros(4), 1
    local function draw() dev:random(nil, { seed = seed, out = x }) end
    local function after_run(graph)
      graph:run()
      return x:totable()
    end
    local steady, updated = dev:graph(draw), dev:graph(draw)
    for _ = 1, 3 do assert.same(after_run(steady), after_run(updated:update(draw))) end
    seed = 2
    assert.same(after_run(dev:graph(draw)), after_run(updated:update(draw)))
  end)
end)
