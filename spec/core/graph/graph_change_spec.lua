-- Changing graphs. A title that starts with a name in brackets stands for that test of SYCL Graph's.
local offload = require "offload"
local harness = require "spec.support.harness"
local kernels = require "spec.support.graph_kernels"
local programs = require "spec.support.programs"

local raises, runs = harness.raises, kernels.runs
local param, scratch = offload.param, offload.scratch

local function mirrored(count, group)
  local values = {}
  for i = 0, count - 1 do values[i + 1] = group - 1 - i % group + 100 * (i % group) end
  return values
end

-- Clears `array`, runs the graph, and checks the array, and that the graph was built only once.
local function expect(graph, array, values)
  array:fill(0)
  graph:run()
  assert.same(values, array:totable())
  assert.equal(1, graph:stats().builds)
end

harness.each_device("a choice", function(dev)
  local k, zeros = kernels.on(dev)

  local function graph_of(alternatives)
    local choice = offload.choice(alternatives)
    local graph = dev:graph()
    return graph, choice, graph:add(choice)
  end

  it("[usm, accessor] switches kernels, in each kind of memory", function()
    for _, kind in ipairs { "device", "host", dev:has "shared_memory" and "shared" or nil } do
      local x = dev:zeros(8, "i32", { kind = kind })
      local graph, choice = graph_of { { k.put, 8, x, 42 }, { k.seven, 8, x } }
      expect(graph, x, runs(8, 42))
      choice:select(2)
      expect(graph, x, runs(8, 7))
    end
  end)

  it("[accessor_deps, event_deps] stands between the nodes around it", function()
    local a, b, x, out = zeros(), zeros(), zeros(), zeros()
    local choice = offload.choice { { k.sum, 8, x, a, b }, { k.next, 8, x, b, 100 } }
    local graph = dev:graph(function()
      local first, second = a:fill(1), b:fill(2)
      choice():after(first, second)
      k.next(8, out, x, 10)
    end)
    expect(graph, out, runs(8, 13))
    choice:select(2)
    expect(graph, out, runs(8, 112))
  end)

  it("[accessor_deps2, parameters] has alternatives on different arrays", function()
    local a, b, out = zeros(), zeros(), zeros()
    local choice = offload.choice { { k.add, 8, a, 10 }, { k.add, 8, b, 20 } }
    local graph = dev:graph(function() a:fill(1); b:fill(2); choice(); k.sum(8, out, a, b) end)
    expect(graph, out, runs(8, 13))
    choice:select(2)
    expect(graph, out, runs(8, 23))
    assert.same({ 1, 22 }, { a[1], b[1] })
  end)

  it("[accessor_spv, accessor_spv update] takes kernels from SPIR-V", function()
    if not dev:has "spirv" then return pending "it takes no SPIR-V" end
    local spirv, output = programs.compile(harness.write(harness.folder() .. "/k.cl", [[
      kernel void one(global int *x) { x[get_global_id(0)] = 1; }
      kernel void two(global int *x) { x[get_global_id(0)] = 2; }]]), "spirv")
    if not spirv and output:find "llvm%-spirv" then return pending "llvm-spirv is not installed" end
    assert.equal(0x07230203, (("<I4"):unpack((assert(spirv, output)))))
    local program, a, b = dev:program(spirv), zeros(), zeros()
    local target = param(b)
    local graph, choice = graph_of { { program.one, 8, a }, { program.two, 8, target } }
    expect(graph, a, runs(8, 1))
    choice:select(2)
    expect(graph, b, runs(8, 2))
    target:set(a)
    expect(graph, a, runs(8, 2))
  end)

  it("[different_arg_nums] has alternatives with 3, 2, 1 and 4 arguments", function()
    local x = zeros()
    local graph, choice = graph_of {
      { k.next, 8, x, dev:full(8, 1, "i32"), 2 }, { k.put_pair, 8, x, string.pack("i4i4", 4, 5) },
      { k.seven, 8, x }, { k.affine, 8, x, 2, 3, { 10, 1 } },
    }
    for index, value in ipairs { 3, 20, 7, 15 } do
      choice:select(index)
      expect(graph, x, runs(8, value))
    end
  end)

  it("[get_active_index, update_before_finalize] is selected at any time", function()
    local x = zeros()
    local choice = offload.choice { { k.put, 8, x, 1 }, { name = "two", k.put, 8, x, 2 }, { k.seven, 8, x } }
    assert.equal(1, choice.active)
    assert.same({ "put", "two", "seven" }, choice.names)
    assert.equal(2, choice:select "two".active)
    local graph = dev:graph()
    graph:add(choice)
    assert.equal(3, choice:select "seven".active)
    expect(graph, x, runs(8, 7))
    choice:select(3)
    expect(graph, x, runs(8, 7))
    assert.equal(0, graph:stats().patches)
    choice:select(1)
    expect(graph, x, runs(8, 1))
    assert.equal("choice of put (active), two, seven", tostring(choice))
  end)

  it("[host_task_usm, host_task_accessor] holds host tasks, beside kernels too", function()
    local x = zeros()
    local choice = offload.choice {
      function() x[1] = x[1] + 10 end, { name = "clear", function() x:fill(0) end }, { k.add, 8, x, 100 },
    }
    local graph = dev:graph(function() k.put(8, x, 1); choice(); k.add(8, x, 1) end)
    harness.live()
    expect(graph, x, runs(1, 12, 7, 2))
    choice:select "clear"
    expect(graph, x, runs(8, 1))
    choice:select(3)
    expect(graph, x, runs(8, 102))
  end)

  it("[ndrange, ndrange_3D] changes range, group and dimension count with the kernel", function()
    local x = zeros(16)
    local graph, choice = graph_of {
      { k.put, 8, x, 1 }, { k.group_size, { 4, group = 2 }, x },
      { k.put, { 2, 2, 4 }, x, 3 }, { k.put, { 2, 4 }, x, 4 },
    }
    for index, values in ipairs { runs(8, 1, 8, 0), runs(4, 2, 12, 0), runs(16, 3), runs(8, 4, 8, 0) } do
      choice:select(index)
      expect(graph, x, values)
    end
  end)

  it("[overwrite_range, overwrite] keeps an edited range with its alternative", function()
    local x = zeros()
    local graph, choice, node = graph_of { { k.put, 8, x, 1 }, { k.put, 8, x, 2 } }
    node:update { range = 1 }
    for index, values in ipairs { runs(1, 1, 7, 0), runs(8, 2), runs(1, 1, 7, 0) } do
      choice:select(2 - index % 2)
      expect(graph, x, values)
    end
  end)

  it("[shared_nodes] is shared by nodes and graphs, and so is an edit", function()
    local x = zeros()
    local graph, choice, node = graph_of { { k.add, 8, x, 1 }, { k.add, 8, x, 10 } }
    graph:add(choice)
    local other = dev:graph(function() choice() end)
    expect(graph, x, runs(8, 2))
    expect(other, x, runs(8, 1))
    choice:select(2)
    node:update { range = 1 }
    expect(graph, x, runs(1, 20, 7, 0))
    expect(other, x, runs(1, 10, 7, 0))
  end)

  it("[with_all_dyn_params, with_dyn_param] gives params to inactive alternatives", function()
    local a, b, c = zeros(), zeros(), zeros()
    local first, second = param(a), param(b)
    local graph, choice = graph_of { { k.put, 8, first, 1 }, { k.put, 8, second, 2 } }
    expect(graph, a, runs(8, 1))
    second:set(c)
    expect(graph, c, runs(8, 0))
    assert.equal(0, graph:stats().patches)
    choice:select(2)
    expect(graph, c, runs(8, 2))
    assert.same(runs(8, 0), b:totable())
  end)

  it("[with_some_dyn_params] carries a changed param into the next alternative", function()
    local a, b, c = zeros(), zeros(), zeros()
    local target = param(a)
    local graph, choice = graph_of { { k.put, 8, target, 1 }, { k.put, 8, target, 2 }, { k.put, 8, c, 3 } }
    graph:add(k.add, 8, target, 10)
    expect(graph, a, runs(8, 11))
    target:set(b)
    choice:select(2)
    expect(graph, b, runs(8, 12))
    choice:select(3)
    expect(graph, b, runs(8, 10))
    assert.same({ 11, 3 }, { a[1], c[1] })
  end)

  it("[with_different_type_dyn_params] has an array param, a scalar one, both or neither", function()
    local a, b = zeros(), zeros()
    local target, value = param(a), param(1)
    local graph, choice = graph_of {
      { k.put, 8, target, value }, { k.put, 8, target, 20 }, { k.put, 8, a, value }, { k.put, 8, a, 40 },
    }
    expect(graph, a, runs(8, 1))
    target:set(b)
    value:set(2)
    for index, case in ipairs { { b, 2 }, { b, 20 }, { a, 2 }, { a, 40 } } do
      choice:select(index)
      expect(graph, case[1], runs(8, case[2]))
    end
  end)

  it("[with_dyn_work_group_mem, with_dyn_local_accessor, dyn_local_accessor] grows scratch as it switches", function()
    local x, room = zeros(16), param(scratch(16))
    local graph, choice = graph_of {
      { k.mirror, { 16, group = 4 }, x, room, room }, { k.mirror, { 16, group = 8 }, x, room, scratch(32) },
    }
    expect(graph, x, mirrored(16, 4))
    room:set(scratch(32))
    choice:select(2)
    expect(graph, x, mirrored(16, 8))
  end)

  it("runs its active alternative when called outside a capture", function()
    local x, amount = zeros(), param(1)
    local choice = offload.choice { { k.add, 8, x, amount }, function() x:fill(-1) end }
    choice()
    amount:set(10)
    choice()
    assert.equal(11, x[1])
    choice:select(2)()
    assert.equal(-1, x[1])
  end)

  it("names what is wrong with it", function()
    local x = zeros()
    local good = { name = "good", k.put, 8, x, 1 }
    raises(function() offload.choice {} end, "at least one")
    raises(function() offload.choice(5) end, "list of alternatives")
    raises(function() offload.choice { k.put, 8, x, 1 } end, "alternative 1 must be", "a kernel")
    raises(function() offload.choice { good, nil, good } end, "alternative 2", "nil")
    raises(function() offload.choice { good, { k.put, 8, x } } end, "alternative 2", "'put'", "got 1")
    raises(function() offload.choice { { k.put, 8, nil, 1 } } end, "argument 1", "nil")
    raises(function() offload.choice { { nmae = "x", k.put, 8, x, 1 } } end, "nmae")
    raises(function() offload.choice { good, good } end, "already named 'good'")
    local choice = offload.choice { good }
    raises(function() choice:select(0) end, "out of range")
    raises(function() choice:select(2) end, "out of range")
    raises(function() choice:select "bad" end, "'bad'", "good")
    raises(function() choice(8) end, "no arguments")
    assert.equal(1, choice.active)
  end)
end)

harness.each_device("a param", function(dev)
  local k, zeros = kernels.on(dev)

  it("[update_before_finalize, ptr, accessor, scalar, double_update] replaces one argument", function()
    local a, b, c = zeros(), zeros(), zeros()
    local target, value = param(c), param(1)
    local graph = dev:graph(function() k.put(8, target, value) end)
    target:set(a)
    expect(graph, a, runs(8, 1))
    target:set(c):set(b)
    value:set(2)
    expect(graph, b, runs(8, 2))
    assert.same({ 1, 0, 1 }, { a[1], c[1], graph:stats().patches })
  end)

  it("[update_range, update_nd_range, range_to_ndrange, ndrange_to_range] stands for a range", function()
    local x, range = zeros(), param(8)
    local graph = dev:graph(function() k.put(range, x, 1) end)
    expect(graph, x, runs(8, 1))
    for _, case in ipairs {
      { 1, 1 }, { { 8, group = 8 }, 8 }, { { 1, group = 1 }, 1 }, { 0, 0 },
      { { 2, 4 }, 8 }, { { 4, 4, 0 }, 0 }, { 8, 8 },
    } do
      range:set(case[1])
      expect(graph, x, runs(case[2], 1, 8 - case[2], 0))
    end
    raises(function() range:set { 8, group = 0 } end, "group")
    raises(function() range:set { 8, group = 3 } end, "group")
  end)

  it("may start as an empty range, and keeps its edges", function()
    local x, out, range = zeros(), zeros(), param(0)
    local graph = dev:graph(function() x:fill(1); k.add(range, x, 1); out:copy(x) end)
    expect(graph, out, runs(8, 1))
    range:set(8)
    graph:run()
    assert.same({ 2, 2 }, { out[1], graph:stats().edges })
    for _, case in ipairs { { { 4, 4, 0 }, 1 }, { 8, 2 } } do
      range:set(case[1])
      graph:run()
      assert.equal(case[2], out[1])
    end
  end)

  it("[update_nullptr] becomes null, and back", function()
    local x, pointer = zeros(1), param(zeros())
    local graph = dev:graph(function() k.is_null(1, x, pointer) end)
    expect(graph, x, { 0 })
    pointer:set(offload.null)
    expect(graph, x, { 1 })
    pointer:set(zeros())
    expect(graph, x, { 0 })
  end)

  it("[update_dynamic_local_accessor, multiple_accessors, multiple_nodes] sizes scratch", function()
    local x, bytes, range = zeros(32), param(16), param { 16, group = 4 }
    local graph = dev:graph(function()
      k.mirror(range, x:slice(1, 16), scratch(bytes), scratch(bytes))
      k.mirror(range, x:slice(17, 32), scratch(bytes), scratch(bytes))
    end)
    expect(graph, x, mirrored(32, 4))
    bytes:set(32)
    range:set { 16, group = 8 }
    expect(graph, x, mirrored(32, 8))
    raises(function() bytes:set(0) end, "'mirror'", "scratch size")
    raises(function() bytes:set(1 << 40) end, "local memory")
    k.mirror({ 32, group = 8 }, x:fill(0), scratch(bytes), scratch(bytes))
    assert.same(mirrored(32, 8), x:totable())
  end)

  it("[update_with_raw_kernel_arg, and _pointer] stands for bytes, vectors and reinterpreted memory", function()
    local x, bytes, vector = zeros(16), param(string.pack("i4i4", 2, 3)), param { 1, 0 }
    local target = param(x:slice(1, 8))
    local graph = dev:graph(function() k.put_pair(8, target, bytes); k.affine(8, x:slice(9, 16), 0, 0, vector) end)
    expect(graph, x, runs(8, 6, 8, 1))
    local raw = dev:zeros(32, "u8")
    bytes:set(string.pack("i4i4", 4, 5))
    vector:set { 9, 1 }
    target:set(raw:view "i32")
    expect(graph, x, runs(8, 0, 8, 8))
    assert.equal(20, raw:view "i32"[8])
  end)

  it("[ptr_3D, ptr_multiple_nodes, different_indices] is matched by binding, never by value", function()
    local a, b, out = zeros(16), zeros(16), zeros()
    local shared = param(a)
    local graph = dev:graph(function()
      k.put({ 2, 2, 4 }, shared, 5)
      k.add({ 2, 2, 4 }, shared, 1)
      k.sum(8, out, a, shared)
    end)
    expect(graph, out, runs(8, 12))
    a:fill(1)
    shared:set(b)
    expect(graph, out, runs(8, 7))
    assert.same(runs(16, 6), b:totable())
  end)

  it("[ptr_multiple_params] exchanges input and output", function()
    local a, b = zeros(), zeros()
    local u, v = param(a), param(b)
    local graph = dev:graph(function() k.next(8, v, u, 1) end)
    for _ = 1, 101 do
      graph:run()
      offload.swap(u, v)
    end
    assert.is_true(rawequal(u:get(), b) and rawequal(v:get(), a))
    assert.same({ 100, 101 }, { a[1], b[1] })
    assert.same({ nodes = 1, edges = 0, kernels = 1, builds = 1, patches = 100 }, graph:stats())
  end)

  it("[ptr_subgraph, multiple_exec_graphs] reaches every graph, while node:update reaches one", function()
    local x, value, child = zeros(), param(1), dev:graph()
    local node = child:add(k.put, 8, x, value)
    local parent = dev:graph(function() child:run() end)
    expect(parent, x, runs(8, 1))
    value:set(2)
    expect(child, x, runs(8, 2))
    expect(parent, x, runs(8, 2))
    node:update { args = { value = 3 } }
    expect(child, x, runs(8, 3))
    expect(parent, x, runs(8, 2))
  end)

  it("[ordering] leaves runs in flight their values", function()
    local a, b, busy = zeros(), zeros(), zeros()
    local target = param(a)
    local graph = dev:graph(function() k.late(8, busy, target, kernels.rounds // 100); k.add(8, target, 1) end)
    graph:run(8)
    target:set(b)
    graph:run(8)
    assert.same({ 8, 8 }, { a[8], b[8] })
  end)

  it("stands for the operands of copies and fills, of any size or layout", function()
    local x, m = dev:arange(8, "i32"), dev:zeros({ 8, 2 }, "i32")
    local to, from, filled, value = param(zeros()), param(x), param(zeros(4)), param(1)
    local graph = dev:graph(function() to:copy(from); filled:fill(value) end)
    graph:run()
    assert.same({ x:totable(), runs(4, 1) }, { to:get():totable(), filled:get():totable() })
    value:set(2)
    for _, array in ipairs { dev:zeros(3, "f64"), m:transpose()[2], zeros(0), dev:zeros(5, "u8") } do
      filled:set(array)
      graph:run()
      assert.same(runs(#array, 2), array:totable())
    end
    raises(function() value:set(300) end, "300")
    raises(function() from:set(zeros(4)) end, "shape")
    raises(function() to:set(1) end, "target of a copy must be an array")
    local long = dev:arange(9, "i32")
    from:set(long:slice(1, 8))
    to:set(long:slice(2, 9))
    graph:run()
    assert.same({ 0, 0, 1, 2, 3, 4, 5, 6, 7 }, long:totable())
    to:set(x)
    graph:run()
    assert.same({ 0, 0, 1, 2, 3, 4, 5, 6 }, x:totable())
  end)

  it("changes nothing when any use refuses", function()
    local x, y = zeros(), dev:zeros(8)
    local value, target, other = param(1), param(x), param(y)
    local graph = dev:graph(function() k.put(8, target, 5); k.add(8, x, value) end)
    local lenient = dev:graph(function() other:fill(value) end)
    local inactive = offload.choice { { k.seven, 8, x }, { k.put, value, x, 1 } }
    expect(graph, x, runs(8, 6))
    raises(function() value:set(2.5) end, "graph_change_spec.lua", "2.5")
    raises(function() value:set(-1) end, "range")
    raises(function() value:set(print) end, "function")
    raises(function() value:set() end, "nil")
    raises(function() offload.swap(other, target) end, "'put', argument 1", "f32[8]")
    raises(function() offload.swap(target, x) end, "two params")
    assert.same({ 1, x, y, 1 }, { value:get(), target:get(), other:get(), inactive.active })
    expect(graph, x, runs(8, 6))
    expect(lenient, y, runs(8, 1))
    assert.equal(0, graph:stats().patches)
  end)

  it("is not refused by a graph that is garbage", function()
    local value = param(1)
    collectgarbage "stop"
    finally(function() collectgarbage "restart" end);
    (function() dev:graph():add(k.put, 8, zeros(), value) end)()
    assert.equal(2.5, value:set(2.5):get())
  end)

  it("gives back its value, and works in plain calls", function()
    local x, list = zeros(), { 8, group = 8 }
    local range, target, value = param(list), param(x), param(param(3))
    list[1] = 1
    assert.same({ 8, group = { 8 } }, range:get())
    assert.same({ 3, true, "ab", 0.5 }, { value:get(), param(true):get(), param "ab":get(), param(0.5):get() })
    target:fill(value)
    k.add(range, target, value)
    x:close()
    assert.same(runs(8, 6), zeros():copy(target):totable())
    assert.same(runs(8, 6), target:get():totable())
    assert.equal("param holding i32[8]", tostring(target))
    raises(function() param(x) end, "closed")
    raises(function() param { 1, size = 2 } end, "unknown key")
  end)
end)

harness.each_device("an update", function(dev)
  local k, zeros = kernels.on(dev)

  it("changes a node's kernel, range and arguments, together or alone", function()
    local x, y, graph, amount = zeros(), zeros(), dev:graph(), param(4)
    local node = graph:add(k.put, 8, x, 1)
    expect(graph, x, runs(8, 1))
    node:update { args = { y, 2 } }
    expect(graph, y, runs(8, 2))
    node:update { kernel = k.add, args = { [2] = amount } }
    amount:set(5)
    expect(graph, y, runs(8, 5))
    node:update { range = 0 }
    expect(graph, y, runs(8, 0))
    node:update { kernel = k.seven, range = { 2, 4 }, args = { x } }
    amount:set "no longer used"
    expect(graph, x, runs(8, 7))
    assert.equal(4, graph:stats().patches)
  end)

  it("changes copies, fills and host tasks", function()
    local x, y, nodes, seen = zeros(), zeros(), {}, nil
    local graph = dev:graph(function(g)
      nodes = { x:fill(1), y:copy(x), g:add(function() seen = "old" end) }
    end)
    expect(graph, y, runs(8, 1))
    local out = zeros()
    nodes[1]:update { args = { value = 2 } }
    nodes[2]:update { args = { out, x } }
    nodes[3]:update { kernel = function() seen = "new" end }
    expect(graph, out, runs(8, 2))
    assert.same({ "new", 1 }, { seen, y[1] })
    raises(function() nodes[1]:update { range = 1 } end, "a fill has no kernel or range")
    raises(function() nodes[3]:update { kernel = k.put } end, "host task")
  end)

  it("leaves the node as it was when it is refused", function()
    local x, graph = zeros(), dev:graph()
    local node = graph:add(k.put, 8, x, 1)
    expect(graph, x, runs(8, 1))
    for _, case in ipairs {
      { { kernel = k.seven }, "seven(global int *to)" }, { { kernel = print }, "kernel" },
      { { range = 1, args = { x } }, "got 1" }, { { range = 1, args = { x, 0.5 } }, "argument 2" },
      { { args = { amount = 1 } }, "no parameter named 'amount'" }, { { args = { [3] = 1 } }, "no argument 3" },
      { { args = { [2] = 1, value = 2 } }, "twice" }, { { args = 5 }, "table" }, { { ranges = 1 }, "ranges" },
      { { kernel = k.next, args = { from = x } }, "needs a value for argument 3" }, { 5, "table" },
    } do
      raises(function() node:update(case[1]) end, case[2])
    end
    expect(graph, x, runs(8, 1))
    assert.equal(0, graph:stats().patches)
    raises(function() graph:add(dev:graph()):update { range = 1 } end, "sub-graph")
  end)

  it("takes a whole new capture, kernels and host tasks included", function()
    local flag, seen, loop, node = zeros(1), nil, nil, nil
    local function step(kernel, x, range, trips)
      return function(g)
        flag:fill(trips)
        loop = g:loop(flag, function() node = kernel(range, x, 5); k.add(1, flag, -1):after(node) end)
        g:add(function() seen = x end)
      end
    end
    local a, b = zeros(), zeros()
    local graph = dev:graph(step(k.put, a, 8, 2))
    local trips = loop.trips
    expect(graph, a, runs(8, 5))
    graph:update(step(k.add, b, 1, 3))
    expect(graph, b, runs(1, 15, 7, 0))
    assert.same({ b, 3, 3, 5 }, { seen, trips[1], loop.trips[1], graph:stats().nodes })
    node:update { range = 8 }
    expect(graph, b, runs(8, 15))
  end)

  it("names the first difference in shape, and changes nothing", function()
    local x, y, flag = zeros(), zeros(), zeros(1)
    local graph = dev:graph(function(g) x:fill(1); g:branch(flag, function() k.put(8, y, 1) end) end)
    expect(graph, x, runs(8, 1))
    local function refuses(capture, ...)
      raises(function() graph:update(function(g) capture(g, x:fill(2)) end) end, ...)
    end
    local function put() k.put(8, y, 1) end
    refuses(function() end, "has 1 node, not 3", "node 2 (branch) is missing")
    refuses(function(g) g:branch(flag, put); y:fill(0) end, "node 4 (fill) is new")
    refuses(function(g) g:loop(flag, put) end, "node 2 was a branch, and is now a loop")
    refuses(function(g) g:branch(flag, function() end); put() end, "node 3 was a launch inside node 2")
    refuses(function(g) g:branch(flag, function() end, put) end, "second arm")
    refuses(function(g, fill) g:branch(flag, put):after(fill) end, "node 2 has a new edge from node 1")
    refuses(function() error "mine" end, "mine")
    refuses(function(g) g:stats() end, "update")
    expect(graph, x, runs(8, 1))
    assert.same({ nodes = 3, edges = 0, kernels = 1, builds = 1, patches = 0 }, graph:stats())
  end)

  it("adds the edges that a new capture needs", function()
    local a, b, out = zeros(), zeros(), zeros()
    local function step(source) return function() k.put(8, a, 1); k.next(8, out, source, 1) end end
    local graph = dev:graph(step(b))
    graph:run()
    a:fill(0)
    graph:update(step(a)):run()
    assert.same({ 2, 1, 2 }, { out[1], graph:stats().edges, graph:stats().builds })
  end)
end)
