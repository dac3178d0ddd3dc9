local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

local SOURCE = [=[
kernel void put(global int *v, int value) {
  v[get_global_id(0)] = value;
}
kernel void gather(global int *v, global const int *from, global const int *at) {
  size_t i = get_global_id(0);
  v[i] = from[at[i]];
}
kernel void spread(global int *v, local int *room) {
  room[get_local_id(0)] = 1;
  barrier(CLK_LOCAL_MEM_FENCE);
  v[get_global_id(0)] = room[0];
}
]=]

local function line() return debug.getinfo(2, "l").currentline end

harness.each_device("a checked kernel", function(dev)
  local program = harness.once(function() return dev:program(SOURCE, { name = "k.cl" }) end)
  local function ints(list) return dev:array(list, "i32") end
  local by_driver = dev.backend == "opencl"

  -- For what only checked code can find.
  local function it_checks(title, body)
    it(title, function()
      if by_driver then return pending "the driver compiles the source" end
      body()
    end)
  end

  it("tells how it is checked", function()
    assert.equal(by_driver and "launch" or "all", program().put.checks)
    assert.equal("none", dev:program(SOURCE, { checks = false }).put.checks)
    assert.equal("none", dev:parfor("int *v", "v[i] = 1;", { checks = false }).checks)
    assert.equal(3, #program().gather.params)
  end)

  it("does not write outside the view that it was given", function()
    local whole = dev:zeros(8, "i32")
    raises(function()
      program().put(5, whole:slice(1, 4), 7)
      dev:sync()
    end, "kernel 'put' wrote out of bounds at k.cl:2: v[4] of 4 elements, in work-item 4")
    assert.same({ 0, 0, 0, 0 }, whole:slice(5, 8):totable())
  end)

  it_checks("names the line of its launch, and leaves the device working", function()
    local v, from, at = dev:zeros(3, "i32"), ints { 5, 6 }, ints { 1, -3, 0 }
    local launched = line() + 1
    program().gather(3, v, from, at)
    local _, problem = pcall(dev.sync, dev)
    assert.matches(("^[^:]*checks_spec.lua:%d: kernel 'gather' read out of bounds at k.cl:6: "):format(launched)
      .. "from%[%-3%] of 2 elements, in work%-item 1$", problem)
    program().gather(3, v, from, ints { 1, 1, 0 })
    assert.same({ 6, 6, 5 }, v:totable())
  end)

  it("has scratch that is counted in elements", function()
    local v, count = dev:zeros(4, "i32"), offload.param(4)
    assert.equal(24, offload.scratch(3, "f64").nbytes)
    raises(function() offload.scratch(1 << 62, "f64") end, "too large")
    raises(function() offload.scratch(0, "f64") end, "1 element or more")
    local graph = dev:graph(function() program().spread({ 4, group = { 4 } }, v, offload.scratch(count, "i32")) end)
    graph:run()
    assert.same({ 1, 1, 1, 1 }, v:totable())
    count:set(3)
    raises(function() graph:run() dev:sync() end, "room[3] of 3 elements")
    raises(function()
      program().spread({ 4, group = { 4 } }, v, offload.scratch(count, "i32"))
      dev:sync()
    end, "room[3]")
  end)

  it("lets a graph's range and array grow one after the other", function()
    local range, v, large = offload.param(2), offload.param(dev:zeros(2, "i32")), dev:zeros(6, "i32")
    local graph = dev:graph(function()
      program().put(range, v, 1)
      program().put(1, v, 2)
    end)
    graph:run()
    range:set(6)
    v:set(large)
    graph:run()
    assert.same({ 2, 1, 1, 1, 1, 1 }, large:totable())
    large:fill(0)
    v:set(large:slice(1, 3))
    raises(function() graph:run() dev:sync() end, "of 3 elements")
    assert.same({ 0, 0, 0 }, large:slice(4, 6):totable())
    range:set(3)
    graph:run()
    assert.same({ 2, 1, 1, 0, 0, 0 }, large:totable())
  end)

  it("is no fault in a branch that is not taken", function()
    local v, flag = dev:zeros(2, "i32"), dev:zeros(1, "i32")
    local graph = dev:graph(function(g)
      program().put(2, v, 1)
      g:branch(flag, function() program().put(3, v, 2) end)
    end)
    graph:run()
    assert.same({ 1, 1 }, v:totable())
    flag:fill(1)
    raises(function() graph:run() dev:sync() end, "v[2] of 2 elements")
  end)

  it_checks("has its sizes patched by updates, choices and reloads, also in a sub-graph", function()
    local own = dev:program(SOURCE, { name = "k.cl" })
    local v, from, at = dev:zeros(2, "i32"), ints { 5, 6, 7 }, ints { 0, 2 }
    local short = from:slice(1, 2)
    local choice = offload.choice { { own.gather, 2, v, from, at }, { own.gather, 2, v, short, at } }
    local inner = dev:graph(function(g) g:add(choice) end)
    local node
    local graph = dev:graph(function(g)
      g:add(inner)
      node = own.gather(2, v, from, at)
    end)
    local function run()
      graph:run()
      return v:totable()
    end
    assert.same({ 5, 7 }, run())
    choice:select(2)
    raises(run, "from[2] of 2 elements")
    raises(function() choice:tune() end, "from[2] of 2 elements")
    choice:select(1)
    node:update { args = { from = short } }
    raises(run, "from[2] of 2 elements")
    own:reload("\n" .. SOURCE)
    raises(run, "k.cl:7: from[2] of 2 elements")
    node:update { args = { from = from } }
    assert.same({ 5, 7 }, run())
  end)

  it_checks("ends its graph's loops", function()
    local flag, from, at = ints { 1 }, ints { 1 }, ints { 9 }
    local v = dev:zeros(1, "i32")
    local graph = dev:graph(function(g)
      g:loop(flag, function()
        program().gather(1, v, from, at)
        program().put(1, flag, 1)
      end)
    end)
    raises(function() graph:run() dev:sync() end, "from[9] of 1 element,")
    assert.equal(1, flag[1])
  end)

  it_checks("checks the user's part of a reduction", function()
    local total = dev:reduction { params = "const int *x", map = "x[i]", reduce = "a + b", init = 0, dtype = "i32" }
    raises(function() return total(4, ints { 1, 2, 3 }) end, "read out of bounds at map:1: x[3] of 3 elements")
    assert.equal(6, total(3, ints { 1, 2, 3 }))
  end)

  it_checks("is recorded without its hidden arguments, and faults again in a replay", function()
    local path, v, from = harness.folder() .. "/run", dev:zeros(1, "i32"), ints { 5, 6 }
    local function replay()
      return harness.shell(("%s/bin/offload -d %s replay %s"):format(harness.build, dev.id, path))
    end
    offload.record(path, function() program().gather(1, v, from, ints { 1 }) end)
    assert.equal(0, select(2, replay()))
    offload.record(path, function() dev:parfor("int *v", "v[i] = 1;", { checks = false })(1, v) end)
    assert.equal(0, select(2, replay()))
    offload.record(path, function()
      raises(function() program().gather(1, v, from, ints { 2 }) dev:sync() end, "from[2] of 2 elements")
    end)
    assert.matches("from[2] of 2 elements", replay(), 1, true)
  end)

  it("is checked in a bundle, on a machine with no compiler", function()
    local folder, target = harness.folder(), by_driver and "source" or dev:info().target
    local source = harness.write(folder .. "/k.cl", SOURCE)
    local function run(options)
      assert.equal(0, select(2, harness.shell(("%s/bin/offload compile %s --target %s %s"):format(
        harness.build, source, target, options))))
      return harness.run(([[
        local dev = require "offload".device %q
        local program, v = dev:program_file %q, dev:zeros(4, "i32")
        program.put(4, v, 1)
        print(program.put.checks, v[4])
        print(pcall(function() program.put(4, v:slice(1, 3), 2) dev:sync() end))
        if program.put.checks == "all" then
          print(pcall(function() program.gather(1, v, v, dev:full(1, 4, "i32")) dev:sync() end))
        end
      ]]):format(dev.id, folder .. "/k.bundle"), { OFFLOAD_CC = "/nonexistent", OFFLOAD_CACHE_SIZE = "0" })
    end
    local output = run ""
    assert.matches((by_driver and "^launch" or "^all") .. "\t1\n.*k.cl:2: v%[3%] of 3 elements", output)
    if not by_driver then assert.matches("k.cl:6: from[4] of 4 elements", output, 1, true) end
    assert.equal("none\t1\ntrue\n", run "--no-checks")
  end)

  it("may have as many parameters as any other", function()
    if dev.backend ~= "host" then return pending "the driver's limit is lower" end
    local declarations, arguments = {}, {}
    for i = 1, 340 do declarations[i], arguments[i] = "global int *p" .. i, offload.null end
    arguments[340] = ints { 1 }
    local kernel = dev:kernel(("kernel void k(%s) { p340[p340[0]] = 1; }"):format(table.concat(declarations, ",")))
    raises(function() kernel(1, table.unpack(arguments)) dev:sync() end, "p340[1] of 1 element")
  end)

  it("is built from the source of a bundle of version 1", function()
    assert.equal(by_driver and "launch" or "all", dev:program_file "spec/fixtures/programs/scale.bundle".scale.checks)
  end)
end)
