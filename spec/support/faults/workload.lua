-- Short steps that touch every type between them. Each checks its own results, so a fault
-- must either raise or change nothing. A step takes the module, a device and a scratch folder.
local SOURCE = [=[
  global int calls = 40;
  kernel void add(global int *x, int n) { x[get_global_id(0)] += n; }
  kernel void scale(int n, global int *x, local int *room) { room[0] = n; x[get_global_id(0)] *= room[0]; }
  kernel void count(global int *left) { calls++; --*left; }
]=]

local function expect(expected, got)
  if expected ~= got then error(("wrong result: %s, not %s"):format(got, expected), 2) end
end

local steps = {}

function steps.devices(offload, dev)
  expect(dev, offload.devices(dev.id)[1])
  expect(dev.id, dev:info().id)
  expect(0, dev:zeros(1, "i32")[1])
  dev:trim()
  expect(dev.id, tostring(dev):sub(1, #dev.id))
end

function steps.arrays(_, dev)
  local a <close> = dev:array({ { 1, 2, 3 }, { 4, 5, 6 } }, "i32")
  a[1][2] = 7
  a:slice(3, 3, 2):fill(9)
  expect("1 4|7 5|9 9", ("%d %d|%d %d|%d %d"):format(("i4"):rep(6):unpack(a:transpose():clone():bytes())))
  a[2]:copy(a[1])
  expect(7, a:reshape(6):totable()[5])
  for _, kind in ipairs { "host", "shared" } do expect(9, a:clone { kind = kind }[2][3]) end
end

function steps.queues(_, dev)
  local a, queue <close> = dev:zeros(4, "i32"), dev:queue()
  local began <close> = dev:record()
  a:fill(3)
  queue:wait(dev:record())
  local ended = queue:record(dev:event())
  expect(true, ended:wait() and ended:ready() and ended:since(began) >= 0)
  expect("integer", math.type(ended:descriptor()))
  queue:sync()
  expect(3, a[4])
end

function steps.programs(offload, dev)
  local program <close> = dev:program(SOURCE, { defines = { UNUSED = 1 } })
  local a = dev:array({ 1, 2 }, "i32")
  program.add(2, a, 1)
  dev:queue():launch(program:kernel "scale", { 2, group = { 1 } }, 5, a, offload.scratch(4))
  program.count(1, a)
  program:reload(SOURCE .. "\n")
  program.count(1, a)
  expect("8 15 42 x", ("%d %d %d %s"):format(a[1], a[2], program:global "calls"[1], program.add.params[1].name))
end

function steps.graphs(offload, dev)
  local program = dev:program(SOURCE)
  local x, y, n = offload.param(dev:zeros(2, "i32")), offload.param(dev:zeros(2, "i32")), offload.param(2)
  local choice = offload.choice { { program.add, 2, x, n }, { program.scale, 2, n, x, offload.scratch(4) } }
  local node
  local graph <close> = dev:graph(function()
    choice()
    node = program.add(2, x, 1)
    y:copy(x)
  end)
  graph:run()
  n:set(5)
  choice:select(2)
  offload.swap(x, y)
  node:update { args = { x, 4 } }
  graph:run()
  expect(19, y:get()[2])
  expect(3, graph:stats().nodes)
  expect("digraph", graph:dot():sub(1, 7))
end

function steps.control(_, dev)
  local program, left, x = dev:program(SOURCE), dev:array({ 2 }, "i32"), dev:zeros(1, "i32")
  local inner, tasks = dev:graph(function() program.add(1, x, 10) end), 0
  local graph = dev:graph(function(g)
    g:loop(left, function()
      program.count(1, left)
      inner:run()
    end, 5)
    g:add(function() tasks = tasks + 1 end)
    g:branch(left, function() x:fill(0) end, function() program.add(1, x, 1) end)
  end)
  graph:run()
  expect(22, x[1] + tasks)
end

function steps.mappings(offload, dev)
  local host, add = offload.device "host":array({ 1, 2 }, "i32"), dev:program(SOURCE).add
  do
    local mapped <close> = dev:map(host, "tofrom")
    add(2, mapped, 1)
    dev:update(host, "from")
  end
  expect(3, host[2])
  expect(2, host:to(dev):to(host.device)[1])
end

function steps.sharing(_, dev)
  local a, event = dev:full(2, 6, "i32", { ipc = true }), dev:event { ipc = true }
  dev:record(event)
  dev:wait(dev:import(event:export()))
  expect(6, dev:import(a:export())[2])
end

function steps.expressions(_, dev)
  local x = dev:array { 1, 2 }
  x:assign(2 * x + 1)
  expect(8, x:sum())
end

function steps.files(offload, dev, folder)
  local a = dev:array({ { 1, 2 }, { 3, 4 } }, "u8")
  offload.save(folder .. "/a.npy", a)
  offload.save(folder .. "/a.npz", { a = dev:load(folder .. "/a.npy") })
  offload.save(folder .. "/a.png", dev:load(folder .. "/a.npz").a)
  expect("\1\2\3\4", dev:load(folder .. "/a.png"):bytes())
end

function steps.recordings(offload, dev, folder)
  local add, x = dev:program(SOURCE).add, dev:zeros(2, "i32")
  offload.profile(folder .. "/a.json", function()
    offload.record(folder .. "/a.record", function() add(2, x, 3) end)
  end)
  expect(true, offload.replay(folder .. "/a.record", { device = dev }).ok)
end

function steps.serving(_, dev)
  local program = dev:program 'kernel void ask(global long *x) { *x = offload_call(1, *x); printf(""); }'
  local x = dev:array({ 20 }, "i64")
  program:serve(1, function(value) return #("x"):rep(value + 30) end)
  program.ask(1, x)
  expect(50, x[1])
end

return steps
