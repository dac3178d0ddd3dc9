-- Rings, what follows a param, sweeps, and refreshing a program.
local offload = require "offload"
local harness = require "spec.support.harness"

local param, raises = offload.param, harness.raises

local SOURCE = "kernel void add(global float *x, float amount) { x[get_global_id(0)] += amount; }"

harness.sample_devices("the graph helpers", function(dev)
  local add = harness.once(function() return dev:program(SOURCE).add end)

  it("rotate a ring, or change nothing if a use refuses", function()
    local ring = offload.ring(dev:array { 0 }, dev:array { 1 }, dev:empty(1))
    local fibonacci = dev:graph(function() ring[3]:assign(ring.current + ring.next) end)
    for _ = 1, 10 do
      fibonacci:run()
      ring:advance()
    end
    assert.same({ 55, 89, 3 }, { ring.current[1], ring.next[1], #ring })
    local mixed, x = offload.ring(1, 2, "text"), dev:zeros(1)
    local _ <close> = dev:graph(function() add()(1, x, mixed.next) end)
    raises(function() mixed:advance() end, "amount")
    assert.same({ 1, 2, "text" }, { mixed[1]:get(), mixed[2]:get(), mixed[3]:get() })
    raises(function() offload.ring(x) end, "two values or more")
    raises(function() dev:graph(function() ring:advance() end) end, "not allowed while a graph is captured")
  end)

  it("follow a param through views of views", function()
    local first, second = dev:array { { 1, 2 }, { 3, 4 } }, dev:array { { 10, 20 }, { 30, 40 } }
    local p, turned, view = param(first), dev:zeros { 2, 2 }, nil
    local graph = dev:graph(function()
      view = p:reshape(4):slice(3, 4)
      add()(view.size, view, 1)
      p[1][1] = 0
      p:slice(2, 2, 2):assign(p:slice(1, 1, 2) + p:slice(2, 2, 2))
      turned:copy(p:transpose():clone())
    end)
    graph:run()
    p:set(second)
    graph:run()
    assert.same({ { { 0, 2 }, { 4, 9 } }, { { 0, 31 }, { 20, 72 } } }, { first:totable(), turned:totable() })
    assert.same({ 31, 72 }, view:totable())
    local refusal = raises(function() p:set(dev:zeros { 4, 1 }) end) -- by whichever of the views is asked first
    assert(refusal:find "out of range for axis" or refusal:find "must [ks]%a+ ", refusal)
    raises(function() p:set(1) end, "must hold an array")
    raises(function() view:set(dev:zeros(2)) end, "follows another")
    assert.equal(second, p:get())
  end)

  it("refuse to let a strided view come to overlap what it is computed from", function()
    local shape = { 2, 2, 2 }
    local p, q = param(dev:zeros(shape)), param(dev:zeros(shape))
    local _ <close> = dev:graph(function() p:transpose { 2, 1, 3 }:assign(q:transpose { 1, 3, 2 }) end)
    raises(function() q:set(p:get()) end, "overlap")
  end)

  it("follow formulas as arguments, ranges and values", function()
    local count, amount, x, y = param(2), param(1.0), dev:zeros(4), dev:zeros(1)
    local graph = dev:graph(function()
      add()(count // 2, x, amount / 2)
      add()({ count, group = count // 2 }, x, 10)
      y:fill(amount * count)
    end)
    graph:run()
    count:set(4)
    amount:set(3)
    graph:run()
    assert.same({ { 22, 21.5, 10, 10 }, 12 }, { x:totable(), y[1] })
    raises(function() count:set(-2) end, "range")
  end)

  it("follow the params in a range or a struct, however the node was made", function()
    local step = dev:program [=[
      typedef struct { float by[2]; } amounts;
      kernel void step(global float *x, amounts a) { x[get_global_id(0)] += a.by[1] * get_local_size(0); }
    ]=].step
    local count, amount, x = param(2), param(1), dev:zeros(4)
    local range, amounts = { count, group = { count } }, { by = { 0, amount } }
    local function with_node(...)
      local graph = dev:graph()
      return graph, graph:add(...)
    end
    local captured, added = dev:graph(function() step(range, x, amounts) end), with_node(step, range, x, amounts)
    local updated, node = with_node(step, 1, x, { by = { 0, 0 } })
    node:update { range = range, args = { a = amounts } }
    local choice = offload.choice { { step, range, x, amounts } }
    -- Neither the graph that was capturing nor the one that edited the choice is needed afterwards.
    local inner, edited = nil, offload.choice { { step, 1, x, amounts } }
    dev:graph(function() inner = with_node(step, range, x, amounts) end):close()
    local editor, edited_node = with_node(edited)
    edited_node:update { range = range }
    editor:close()
    for _ = 1, 3 do collectgarbage() end
    count:set(3)
    amount:set(5)
    local function plain() step(range, x, amounts) end
    for _, work in ipairs { captured, added, updated, inner, choice, edited, plain } do
      x:fill(0)
      if getmetatable(work) == "offload.graph" then work:run() else work() end
      assert.same({ 15, 15, 15, 0 }, x:totable())
    end
    raises(function() count:set(-1) end, "range")
  end)

  it("stop following a range that no node has any more", function()
    local count, x = param(2), dev:zeros(4)
    local graph <close> = dev:graph()
    local node = graph:add(add(), { count }, x, 1)
    local handles = harness.live()
    for _ = 1, 4 do
      node:update { range = { count } }
      collectgarbage()
      count:set(3)
    end
    raises(function() count:set "text" end, "range")
    node:update { range = 4 }
    count:set "text"
    collectgarbage()
    assert(harness.live() < handles)
  end)

  it("give a graph that is garbage no say in a change", function()
    local p, y = param(dev:zeros(4)), dev:zeros(2)
    local function drop_graph(body) dev:graph(body) end
    collectgarbage "stop"
    finally(function() collectgarbage "restart" end)
    drop_graph(function() y:copy(p:slice(1, 2)) end)
    collectgarbage()
    drop_graph(function() y:copy(p:slice(1, 2)) end)
    drop_graph(function() y:fill(p.size) end)
    assert.same(5, p:set(dev:zeros(5)).size)
  end)

  it("follow params and their views as the upvalues of Lua kernels", function()
    local p, rate, out = param(dev:array { { 1, 2 }, { 3, 4 } }), param(2.0), dev:zeros(2)
    local graph = dev:graph(function()
      local row, column, half = p[1], p:transpose()[2], rate / 2
      dev:each(2, function(i) out[i] = row[i] * rate + column[i] * half end)
    end)
    graph:run()
    assert.same({ 4, 8 }, out:totable())
    p:set(dev:array { { 10, 20 }, { 30, 40 } })
    rate:set(4.0)
    graph:run()
    assert.same({ 80, 160 }, out:totable())
  end)

  it("take a function of a reduction as a flag", function()
    local x, limit, taken = dev:array { 1, 1 }, param(10), dev:zeros(1)
    local graph = dev:graph()
    local loop = graph:loop(function() return x:sum():lt(limit * 2) end, function() add()(2, x, 1) end, 100)
    graph:branch(function() return x:sum():lt(30) end, function() taken:fill(1) end, function() taken:fill(2) end)
    graph:run()
    assert.same({ 9, 1 }, { loop.trips[1], taken[1] })
    limit:set(20)
    graph:run()
    assert.same({ 10, 2 }, { loop.trips[1], taken[1] })
  end)

  it("sweep all combinations but those that are refused", function()
    local x = dev:zeros(4)
    local function make(s) return s.amount ~= 3 and { add(), { 4, group = s.group }, x, s.amount } or nil end
    local choice, settings = offload.sweep({ group = { 1, 1 << 30, 2 }, amount = { 1, 2, 3 } }, make)
    assert.same({ "amount=1 group=1", "amount=1 group=2", "amount=2 group=1", "amount=2 group=2" }, choice.names)
    choice:select(3)()
    assert.same({ { amount = 2, group = 1 }, 2 }, { settings[3], x[4] })
    raises(function() offload.sweep({ group = { 1 << 30 }, amount = { 1 } }, make) end, "no combination", "group")
    raises(function() offload.sweep({ a = { 1, 2 } }, function(s) return s.a > 1 and s.b.c end) end, "attempt to index")
    raises(function() offload.sweep({ group = 1 }, make) end, "list of values")
    dev:each(4, function(i) x[i + 1] = 0 end)
    local function waits(s) return x[1] and make(s) end
    raises(function() offload.sweep({ group = { 1, 2 }, amount = { 1 } }, waits) end, "out of bounds")
  end)

  it("refresh a program when its file or a header changes, and keep the old code on an error", function()
    local folder, x = harness.folder(), dev:zeros(1)
    harness.write(folder .. "/value.h", "#define VALUE 1\n")
    local path = harness.write(folder .. "/put.cl",
      '#include "value.h"\nkernel void put(global float *x) { *x = VALUE; }')
    local program <close> = dev:program_file(path)
    local graph = dev:graph(function() program.put(1, x) end)
    assert.is_false(offload.refresh(program))
    harness.write(folder .. "/value.h", "#define VALUE 2\n")
    assert.same({ true, false }, { offload.refresh(program), offload.refresh(program) })
    harness.write(folder .. "/value.h", "#define VALUE missing\n")
    for _ = 1, 2 do
      local reloaded, problem = offload.refresh(program)
      assert.is_true(reloaded == nil and problem:find "missing" ~= nil)
    end
    os.remove(path)
    assert.is_nil((offload.refresh(program)))
    graph:run()
    assert.equal(2, x[1])
  end)
end)
