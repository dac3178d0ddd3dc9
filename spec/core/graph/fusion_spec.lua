-- Neighbouring nodes run as one kernel, and the graph still changes as it did.
local offload = require "offload"
local fusing = require "spec.support.fusing"
local harness = require "spec.support.harness"

local N = 2048

local function kernels_of(graph) return graph:optimize():stats().kernels end

fusing.each_device("fusion", function(dev)
  local plain = harness.once(function() return dev:program(fusing.PLAIN) end)
  local tricky = harness.once(function() return dev:program(fusing.TRICKY) end)

  local function two_axpys(x, y, a)
    return dev:graph(function() for _ = 1, 2 do plain().axpy(N, y, x, a) end end)
  end

  it("makes one kernel of programs, Lua kernels, expressions, fills and copies", function()
    local x, y, z, row = dev:zeros { 32, 64 }, dev:zeros { 32, 64 }, dev:zeros { 32, 64 }, dev:arange(64, "f32"):eval()
    local graph <close> = dev:graph(function()
      x:fill(3)
      y:copy(x)
      plain().axpy(N, y, x, 2)
      dev:each(y.shape, function(i, j) z[i][j] = y[i][j] + 100 * i end)
      x:assign(z + row)
      tricky().flip_bits(N, y, x, 1)
      z:assign(x * 2)
    end)
    assert.same(5, graph:stats().kernels)
    assert.same(1, kernels_of(graph))
    assert.matches('label="fused"; style=filled; n1; n2; n3; n4; n5; n6; n7;', graph:dot(), 1, true)
    graph:run()
    assert.same({ 2 * (9 + 3200 + 63), 9 + 2 ^ -20 }, { z[32][64], y[1][1] })
    assert.same({ 1, 0 }, { graph:stats().builds, graph:stats().patches })
  end)

  it("runs a long chain over many small groups, with or without private arrays", function()
    local program = dev:program [=[
      #define I (get_group_id(0) * get_local_size(0) + get_local_id(0))
      kernel void mix(global uint *y, uint k) { y[I] = (y[I] * 31 + get_group_id(0)) / k + get_local_id(0); }
      kernel void pick(global uint *y, uint k) {
        uint own[4] = { y[I], y[I] + k, y[I] * k, get_group_id(0) };
        y[I] += own[y[I] & 3];
      }]=]
    for _, second in ipairs { program.mix, program.pick } do
      local function steps(y)
        for k = 1, 6 do (k % 2 == 1 and program.mix or second)({ 1200, group = 24 }, y, k) end
      end
      local apart, fused = dev:full(1200, 7, "u32"), dev:full(1200, 7, "u32")
      steps(apart)
      local graph <close> = dev:graph(function() steps(fused) end)
      assert.same(1, kernels_of(graph))
      graph:run()
      assert.same(apart:totable(), fused:totable())
    end
  end)

  it("starts by itself at the second run, and no run waits for it", function()
    local x, y = dev:full(N, 1), dev:zeros(N)
    local graph <close> = two_axpys(x, y, 1)
    local runs, deadline = 0, offload.clock() + 60
    repeat
      graph:run()
      runs = runs + 1
      if runs > 2 then harness.shell "sleep 0.02" end
    until graph:stats().kernels == 1 or offload.clock() > deadline
    graph:run()
    assert.same({ 1, 1, 2 * runs + 2 }, { graph:stats().kernels, graph:stats().builds, y[N] })
  end)

  it("patches numbers, arrays and ranges in place, along a chain of a hundred", function()
    local a, range, x = offload.param(1), offload.param(N), dev:full(N, 1)
    local y, other = offload.param(dev:zeros(N)), dev:zeros(N)
    local graph <close> = dev:graph(function() for _ = 1, 100 do plain().axpy(range, y, x, a) end end)
    graph:optimize():run()
    a:set(2)
    graph:run()
    assert.same({ 300, 1, 100 }, { y[N], graph:stats().kernels, graph:stats().patches })
    y:set(other)
    range:set(N - 1)
    graph:run()
    assert.same({ 200, 0, 1, 1 }, { other[N - 1], other[N], graph:stats().kernels, graph:stats().builds })
  end)

  it("takes a new alias, a choice, an update and a reload at the next run", function()
    local program = dev:program(fusing.PLAIN)
    local ones, y, z = dev:full(N + 1, 1), dev:zeros(N + 1), dev:zeros(N)
    local x = offload.param(ones:slice(1, N))
    local choice = offload.choice { { program.axpy, N, z, x, 1 }, { program.product, N, z, x, 10 } }
    local node
    local graph <close> = dev:graph(function()
      node = program.axpy(N, y:slice(1, N), ones:slice(1, N), 1)
      choice()
    end)
    assert.same(1, kernels_of(graph))
    x:set(y:slice(2, N + 1))
    graph:run()
    assert.same({ 1, 1, 0, 2 }, { z[1], z[N - 1], z[N], kernels_of(graph) })
    x:set(y:slice(1, N))
    choice:select(2)
    graph:run()
    assert.same({ 20, 1 }, { z[1], kernels_of(graph) })
    node:update { args = { a = 3 } }
    graph:run()
    assert.same({ 50, 1 }, { z[1], graph:stats().kernels })
    program:reload((fusing.PLAIN:gsub("x%[I%] %* a", "x[I] - a")))
    graph:run()
    assert.same({ -2, 1 }, { z[1], kernels_of(graph) })
    graph:run()
    assert.same(1, z[1])
  end)

  it("fuses round a choice that changes at every run", function()
    local x, y, z = dev:full(N, 1), dev:zeros(N), dev:zeros(N)
    local choice = offload.choice { { plain().axpy, N, z, x, 1 }, { tricky().mirror, N, z, y, 0 } }
    local graph <close> = dev:graph(function()
      for i = 1, 5 do
        if i == 3 then choice() else plain().axpy(N, y, x, 1) end
      end
    end)
    local runs, deadline = 0, offload.clock() + 60
    repeat
      runs = runs + 1
      choice:select(2 - runs % 2)
      graph:run()
      if runs > 8 then harness.shell "sleep 0.02" end
    until runs % 2 == 0 and graph:dot():find "n1; n2;\n.*n4; n5;\n" or offload.clock() > deadline
    assert.same({ 3, 1, 4 * runs, 4 * runs - 2 }, { graph:stats().kernels, graph:stats().builds, y[1], z[1] })
  end)

  it("fuses inside loops and branches, and across no border of theirs", function()
    local x, y, yes = dev:full(N, 1), dev:zeros(N), dev:full(1, 1)
    local function twice() for _ = 1, 2 do plain().axpy(N, y, x, 1) end end
    local graph <close> = dev:graph(function(g)
      twice()
      g:loop(yes, twice, 3)
      g:branch(yes, twice, twice)
      g:add(function() y[1] = -y[1] end)
      twice()
    end)
    assert.same(5, kernels_of(graph))
    graph:run()
    assert.same({ -8, 12 }, { y[1], y[2] })
  end)

  it("passes over a node in between, until a member comes to wait for it", function()
    local x, y, other = dev:full(N, 1), dev:zeros(N), dev:zeros(N)
    local between = offload.param(other)
    local graph <close> = dev:graph(function()
      plain().axpy(N, y, x, 1)
      plain().product(N // 2, between, y, 10)
      plain().axpy(N, x, x, 1)
    end)
    assert.same(2, kernels_of(graph))
    graph:run()
    assert.same({ 2, 1, 10 }, { x[1], y[1], other[1] })
    between:set(x)
    graph:run()
    assert.same({ 60, 4, 3 }, { x[1], x[N], kernels_of(graph) })
  end)

  it("takes a range that is wider than its rows, if a guard keeps the rows apart", function()
    local add = dev:program [=[
      kernel void add(global float *y, int pitch, int width) {
        int column = get_global_id(0);
        if (column < width) y[get_global_id(1) * pitch + column] += 1;
      }]=].add
    local y, width = dev:zeros { 9, 60 }, offload.param(60)
    local graph <close> = dev:graph(function() for _ = 1, 2 do add({ 64, 8, group = { 16, 4 } }, y, 60, width) end end)
    assert.same(1, kernels_of(graph))
    graph:run()
    assert.same({ 2, 2, 0 }, { y[2][1], y[8][60], y[9][1] })
    width:set(61)
    assert.same(2, graph:stats().kernels)
  end)

  it("makes one kernel of large expressions with broadcasts, over three axes", function()
    local u, v = dev:full({ 4, 128, 128 }, 1), dev:zeros { 4, 128, 128 }
    local column, rate = dev:arange(128, "f32"):eval():reshape { 128, 1 }, offload.param(2)
    local graph <close> = dev:graph(function()
      v:assign(u + column)
      u:assign(v * rate)
      v:assign(u - column)
    end)
    assert.same(1, kernels_of(graph))
    rate:set(3)
    graph:run()
    assert.same({ 3 * 128, 3 * 128 - 127, 1 }, { u[4][128][128], v[4][128][128], graph:stats().kernels })
  end)

  it("gives the same bits through long rows of slow maths, in a range of any size", function()
    local function steps(x)
      for _ = 1, 3 do x:assign(offload.math.tanh(x) * 2) end
      plain().leave(#x, x, x, 0.5)
    end
    local x, y = dev:random(1543, { seed = 1 }):eval(), dev:random(1543, { seed = 1 }):eval()
    local graph <close> = dev:graph(function() steps(x) end)
    assert.same(1, kernels_of(graph))
    graph:run()
    steps(y)
    assert.same(fusing.bits(y), fusing.bits(x))
  end)

  it("imposes no kernel's slow order on another", function()
    local x, y = dev:full(N, 1), dev:zeros(N)
    local down = dev:kernel "kernel void down(global float *x) { x[get_global_id(0) * 32 + get_global_id(1)] *= 2; }"
    local function before_axpy(kernel, ...)
      local graph <close> = dev:graph()
      graph:add(kernel, ...)
      graph:add(plain().axpy, N, y, y, 1)
      return kernels_of(graph)
    end
    assert.same(2, before_axpy(tricky().by_group, { N, group = 4 }, x, x, 1))
    assert.same(dev.type == "cpu" and 2 or 1, before_axpy(down, { 64, 32 }, x))
  end)

  it("takes launches with an offset", function()
    local x, y = dev:full(N, 1), dev:zeros(N)
    local graph <close> = dev:graph(function() for _ = 1, 2 do plain().axpy({ N - 8, offset = 8 }, y, x, 1) end end)
    assert.same(1, kernels_of(graph))
    graph:run()
    assert.same({ 0, 2, 2 }, { y[8], y[9], y[N] })
  end)

  it("leaves alone the neighbours that only look fusable", function()
    local x, y, z = dev:full(N + 1, 1), dev:zeros(N + 1), dev:zeros(N + 1)
    local function after_axpy(kernel, range, ...)
      local graph <close> = dev:graph()
      graph:add(plain().axpy, N, y, x, 1)
      graph:add(kernel, range, ...)
      return kernels_of(graph)
    end
    for _, name in ipairs { "mirror", "smooth", "gather", "first" } do
      assert.same({ name, 2 }, { name, after_axpy(tricky()[name], N, z, y, 1) })
    end
    assert.same(2, after_axpy(plain().axpy, N, x:slice(2, N + 1), z, 1))
    assert.same(2, after_axpy(tricky().count, N, y, x, 0))
    assert.same(2, after_axpy(plain().axpy, N - 1, y, x, 1))
    assert.same(2, after_axpy(plain().axpy, N, z, y:slice(2, N + 1), 1))
  end)

  it("keeps the rounding between a product and a sum", function()
    local x, y, z = dev:random(N):eval(), dev:zeros(N), dev:zeros(N)
    local sum = dev:program [=[
      kernel void sum(global float *z, global const float *y) { z[get_global_id(0)] = y[get_global_id(0)] - 0.1f; }
    ]=].sum
    local graph <close> = dev:graph(function()
      plain().product(N, y, x, 0.3)
      sum(N, z, y)
    end)
    graph:run()
    local unfused = z:bytes()
    assert.same(1, kernels_of(graph))
    z:fill(0)
    graph:run()
    assert.same(unfused, z:bytes())
  end)

  it("names the kernel and the line of a fault, and stops that kernel's loops", function()
    local program = dev:program([=[
      kernel void look_up(global float *y, global const float *table, global const int *at) {
        y[get_global_id(0)] = table[at[get_global_id(0)]];
      }
      kernel void search(global float *y, global const float *table, int from) {
        while (table[from] == 0) from = from % 100 + 1;
        y[get_global_id(0)] += from;
      }]=], { name = "tables.cl" })
    local y, values, at, lua_at = dev:zeros(N), dev:array { 1, 0, 0, 0 }, dev:zeros(N, "i32"), dev:full(N, 1, "i32")
    local from, line = offload.param(0), debug.getinfo(1, "l").currentline + 4
    local graph <close> = dev:graph(function()
      y:fill(0)
      program.look_up(N, y, values, at)
      dev:each(N, function(i) y[i] = y[i] + values[lua_at[i]] end)
      program.search(N, y, values, from)
    end)
    local function run()
      graph:run()
      dev:sync()
    end
    assert.same(2, kernels_of(graph))
    at[7] = 9
    harness.raises(run, "kernel 'look_up' read out of bounds at tables.cl:2: table[9] of 4 elements, in work-item 6")
    at[7], lua_at[5] = 0, 5
    harness.raises(run, "fusion_spec.lua:" .. line .. ": read out of bounds: index 5 of 'values'", "in work-item 5")
    lua_at[5] = 1
    run()
    assert.same({ 2, 2 }, { y[N], graph:stats().kernels })
    from:set(1)
    assert.same(2, kernels_of(graph))
    harness.raises(run, "kernel 'search' read out of bounds at tables.cl:5: table[4]")
  end)

  it("runs the other nodes to their end after a fault, as an unfused graph does", function()
    local program = dev:program [=[
      #define I get_global_id(0)
      kernel void look_up(global float *y, global const float *table, global const int *at) { y[I] = table[at[I]]; }
      kernel void sum(global float *y, global const float *table, global const int *counts) {
        for (int i = 0; i < counts[I]; i++) y[I] += table[i];
      }
      kernel void count(global float *y, int n) { for (int i = 0; i < n; i++) y[I] += 1; }]=]
    local TRIPS = 20000
    local x, y, z, sums = dev:full(N, 1), dev:zeros(N), dev:zeros(N), dev:zeros(8)
    local ones, counts, stray = dev:full(TRIPS, 1), dev:full(8, TRIPS, "i32"), dev:full(N, 1, "i32")
    stray[2] = N + 1
    local graph <close> = dev:graph(function()
      program.look_up(N, y, x, stray)
      tricky().by_group({ N, group = 32 }, z, x, 0)
      program.count(N, z, TRIPS)
      program.sum(N, y, x, stray)
      plain().axpy(N, z, x, 2)
      program.sum(8, sums, ones, counts)
    end)
    for run = 1, 2 do
      graph:run()
      harness.raises(function() dev:sync() end, "read out of bounds")
      assert.same({ run * (TRIPS + 2), run * (TRIPS + 33), run * TRIPS }, { z[1], z[N], sums[8] })
      assert(kernels_of(graph) < 6)
    end
  end)

  it("divides a chain that has too many arguments for one kernel", function()
    local x, arrays = dev:full(8, 1), {}
    local wide = dev:program [=[
      kernel void wide(global float *y, long16 a, long16 b) { y[get_global_id(0)] += a.s0 + b.sf; }
    ]=].wide
    for i = 1, 16 do arrays[i] = i end
    local graph <close> = dev:graph(function() for _ = 1, 30 do wide(8, x, arrays, arrays) end end)
    local count = kernels_of(graph)
    graph:run()
    assert(count > 1 and count < 6, count)
    assert.same(1 + 30 * 17, x[8])
  end)
end)

describe("fusion, as a process sees it,", function()
  local SCRIPT = ([[
    local dev = require "offload".device "host"
    local program = dev:program(%q)
    local x, y = dev:full(64, 1), dev:zeros(64)
    local graph = dev:graph(function()
      program.axpy(64, y, x, 1)
      program.axpy(64, y, x, 2)
      program.axpy(32, y, x, 3)
    end)
  ]]):format(fusing.PLAIN)

  local function run(rest, environment)
    local output, status = harness.run(SCRIPT .. rest, environment)
    assert.same({ output, 0 }, { output, status })
    return output
  end

  local OPTIMIZE = "graph:optimize():run(); io.write(graph:stats().kernels, ' ', y[1])"

  it("says what it did, and why not", function()
    assert.same("offload: host:0: fusing 2 nodes, from 1 (axpy) to 2 (axpy)\n"
      .. "offload: host:0: nodes 2 (axpy) and 3 (axpy) are not fused: their ranges differ\n2 6",
      run(OPTIMIZE, { OFFLOAD_INFO = "fusion" }))
  end)

  it("costs a graph that runs once nothing", function()
    assert.same("", run("graph:run(); graph:stats(); dev:sync()", { OFFLOAD_INFO = "fusion" }))
  end)

  it("halves a chain that is too long, and remembers that it did", function()
    local cache = harness.folder()
    local script = [=[
      local series = dev:program [[
        kernel void series(global float *y) {
          float x = y[get_global_id(0)];
          y[get_global_id(0)] = fabs(fabs(fabs(fabs(fabs(fabs(fabs(fabs(fabs(fabs(x) - 1) - 1) - 1) - 1) - 1) - 1)
            - 1) - 1) - 1);
        } ]]
      io.write(dev:graph(function() for _ = 1, 16 do series.series(64, y) end end):optimize():stats().kernels)
    ]=]
    assert.same("2", run(script, { OFFLOAD_CACHE_DIR = cache }))
    assert.same("2", run(script, { OFFLOAD_CACHE_DIR = cache, OFFLOAD_CC = "/nonexistent" }))
  end)

  it("can be turned off", function()
    assert.same("3 6", run(OPTIMIZE, { OFFLOAD_FUSION = 0 }))
  end)

  it("needs a compiler, unless the cache has the fused code", function()
    local cache = harness.folder()
    run("graph:run()", { OFFLOAD_CACHE_DIR = cache })
    assert.same("3 6", run(OPTIMIZE, { OFFLOAD_CACHE_DIR = cache, OFFLOAD_CC = "/nonexistent" }))
    run(OPTIMIZE, { OFFLOAD_CACHE_DIR = cache })
    assert.same("2 6", run(OPTIMIZE, { OFFLOAD_CACHE_DIR = cache, OFFLOAD_CC = "/nonexistent" }))
  end)
end)
