-- Kernels that call Lua.
local harness = require "spec.support.harness"

local SOURCE = [=[
  kernel void ask(global long *x, int id) {
    size_t i = get_global_id(0);
    x[i] = offload_call(id, x[i]);
  }
  kernel void chain(global long *x) {
    size_t i = get_global_id(0);
    for (int round = 0; round < i % 3; round++) x[i] = offload_call(1 + round, x[i]);
  }
  /* Would never end if a failed call gave any value. */
  kernel void insist(global long *x) {
    local long shared[64];
    global long *mine = x + get_global_id(0);
    while (offload_call(1, *mine) != 12345) {}
    shared[get_local_id(0)] = *mine;
    barrier(CLK_LOCAL_MEM_FENCE);
    *mine = shared[63 - get_local_id(0)];
  }
]=]

harness.each_device("prog:serve", function(dev)
  if not dev:has "host_calls" then
    it("is refused", function()
      harness.raises(function() dev:program(SOURCE) end, "offload_call", "host")
      local program = dev:program "kernel void f(global int *x) { *x = 1; }"
      harness.raises(function() program:serve(1, print) end, "cannot call the host")
    end)
    return
  end

  local function ask(program, values, id)
    local x = dev:array(values, "i64")
    program.ask(#values, x, id or 1)
    return x:totable()
  end

  it("answers every work-item once, before the launch returns", function()
    local program, calls, n = dev:program(SOURCE), 0, 5000
    program:serve(1, function(x)
      calls = calls + 1
      return x * x
    end)
    local x = dev:arange(n, "i64")
    program.ask(n, x, 1)
    assert.equal(n, calls)
    for i, value in ipairs(x:totable()) do
      assert.equal((i - 1) * (i - 1), value)
    end
  end)

  it("tells ids apart, on any queue, and carries 64 bits", function()
    local program = dev:program(SOURCE)
    program:serve(1, function(x) return x + 10 end):serve(2, function(x) return -x end)
    program:serve(-7, function(x) return ~x end)
    local x = dev:arange(6, "i64")
    dev:queue():launch(program.chain, 6, x)
    assert.same({ 0, 11, -12, 3, 14, -15 }, x:totable())
    assert.same({ math.maxinteger, math.mininteger }, ask(program, { math.mininteger, math.maxinteger }, -7))
  end)

  it("takes integers, booleans and nothing as answers", function()
    local program, answers = dev:program(SOURCE), { 2.0, true, false, nil, 2.5, "3" }
    program:serve(1, function(x) return answers[x] end)
    assert.same({ 2, 1, 0, 0 }, ask(program, { 1, 2, 3, 4 }))
    harness.raises(function() ask(program, { 5 }) end, "must return an integer, not 2.5")
    harness.raises(function() ask(program, { 6 }) end, "must return an integer, not a string")
  end)

  it("raises the function's error, ends the kernel, and works afterwards", function()
    local program, calls = dev:program(SOURCE), 0
    program:serve(1, function()
      calls = calls + 1
      assert(calls < 100, "enough")
    end)
    local x = dev:arange(4096, "i64")
    harness.raises(function() program.insist({ 4096, group = 64 }, x) end, "kernel 'insist'", "enough")
    assert.equal(100, calls)
    program:serve(1, function() return 12345 end)
    program.insist({ 4096, group = 64 }, x)
    assert.equal(63, x[1])
  end)

  it("names an id that nothing serves", function()
    local program = dev:program(SOURCE)
    harness.raises(function() ask(program, { 1 }, 9) end, "kernel 'ask'", "prog:serve(9, fn)")
    program:serve(9, math.abs)
    assert.same({ 4 }, ask(program, { -4 }, 9))
    program:serve(9, nil)
    harness.raises(function() ask(program, { 1 }, 9) end, "prog:serve(9, fn)")
  end)

  it("lets a function neither call offload nor yield", function()
    local program, array = dev:program(SOURCE), dev:zeros(1)
    for _, forbidden in ipairs { function() return array[1] end, function() program:close() end } do
      program:serve(1, forbidden)
      harness.raises(function() ask(program, { 1 }) end, "cannot call offload")
    end
    program:serve(1, coroutine.yield)
    harness.raises(coroutine.wrap(function() ask(program, { 1 }) end), "yield")
    program:serve(1, function() error(setmetatable({}, { __tostring = function() return "an object" end })) end)
    harness.raises(function() ask(program, { 1 }) end, "an object")
  end)

  it("checks its arguments, and cannot be captured", function()
    local program, x = dev:program(SOURCE), dev:zeros(1, "i64")
    harness.raises(function() program:serve("1", print) end, "id")
    harness.raises(function() program:serve(1 << 31, print) end, "must fit an int")
    harness.raises(function() program:serve(1, 2) end, "needs a function")
    harness.raises(function() dev:graph(function() program.ask(1, x, 1) end) end, "ask", "host")
  end)

  it("keeps its functions as long as a kernel, and through a reload, but no longer", function()
    local weak = setmetatable({}, { __mode = "v" })
    local function make()
      local program = dev:program(SOURCE)
      weak[1] = function(x)
        collectgarbage()
        return program and x + 1
      end
      return program:serve(1, weak[1]):reload(SOURCE .. "\n").ask
    end
    collectgarbage "stop"
    local holder = { ask = make() }
    collectgarbage "restart"
    harness.live()
    assert.same({ 2 }, ask(holder, { 1 }))
    holder.ask = nil
    harness.live()
    assert.is_nil(weak[1])
  end)

  it("shows what was printed before the call, and lets a function exit", function()
    local output, status = harness.run(([==[
      local program = require("offload").device(%q):program [=[
        kernel void f(void) { printf("kernel\n"); offload_call(1, 0); printf("unreached\n"); }
      ]=]
      program:serve(1, function() print "function"; os.exit(3, true) end)
      program.f(1)
    ]==]):format(dev.id))
    assert.same({ "kernel\nfunction\n", 3 }, { output, status })
  end)

  it("lets a function leave the command while a checked kernel waits", function()
    local path = harness.write(harness.folder() .. "/leave.lua", ([[
      local dev = require("offload").device(%q)
      local program = dev:program "kernel void f(global int *x) { x[offload_call(1, 0)] = 1; }"
      program:serve(1, function() os.exit() end)
      program.f(1, dev:zeros(1, "i32"))
    ]]):format(dev.id))
    assert.same({ "", 0 }, { harness.shell(("timeout 20 %s/bin/offload %s"):format(harness.build, path)) })
  end)
end)
