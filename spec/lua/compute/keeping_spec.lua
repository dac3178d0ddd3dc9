-- An expression has the value that it had when written, whatever becomes of its operands.
local offload = require "offload"
local harness = require "spec.support.harness"

-- What the device does while `work` runs, as the categories of a profile's slices.
local function commands(work)
  local path, print, found = harness.folder() .. "/trace.json", _G.print, {}
  _G.print = nil
  offload.profile(path, work)
  _G.print = print
  for category in harness.read(path):gmatch '"cat": ?"(%a+)"' do found[#found + 1] = category end
  return found
end

local function bytes_used() return (select(2, harness.live())) end

harness.sample_devices("an expression's value", function(dev)
  local bump = harness.once(function() return dev:parfor("float *x", "x[i] += 100;") end)

  for _, mode in ipairs { "generational", "incremental", "stop" } do
    it("outlasts every kind of write, used or not, with the collector's mode " .. mode, function()
      collectgarbage(mode)
      finally(function()
        collectgarbage "restart"
        collectgarbage "generational"
      end)
      for name, change in pairs {
        fill = function(x) x:fill(9) end, element = function(x) x[2] = 9 end, close = function(x) x:close() end,
        view = function(x) x:reshape { 1, 2 }[1]:write { 9, 9 } end, copy = function(x) x:copy(dev:zeros(2)) end,
        launch = function(x) bump()(2, x) end, assign = function(x) x:assign(x * 2) end,
        range = function(x) x[{ { 1, 2 } }] = x * 2 end,
        graph = function(x) dev:graph(function() bump()(2, x) end):run() end,
        both = function(x)
          local view = x:slice(1, 2)
          x:close()
          view:fill(9)
        end,
      } do
        local x = dev:array { 1, 2 }
        local held = { x * 2, x * 2, x:astype "f32", x:flip() }
        dev:zeros(2):assign(held[2])
        change(x)
        for i, wanted in ipairs { { 2, 4 }, { 2, 4 }, { 1, 2 }, { 2, 1 } } do
          assert.same(wanted, held[i]:totable(), name)
        end
      end
    end)
  end

  it("serves two updates in turn, plain and captured", function()
    for _, way in ipairs { function(step) step() end, function(step) dev:graph(step):run() end } do
      local a, b = dev:array { 3, 1 }, dev:array { 1, 1 }
      way(function()
        local flux = 0.5 * (a - b)
        a:assign(a - flux)
        b:assign(b + flux)
      end)
      assert.same({ { 2, 1 }, { 2, 1 } }, { a:totable(), b:totable() })
    end
  end)

  it("costs an update in place no copy, and leaves views, params and graphs on the array", function()
    collectgarbage "generational"
    local x = dev:full(1 << 16, 1)
    assert.same({ "kernel" }, commands(function() x:assign(x * 2) end))
    local twice = x * 2
    assert.same({ "kernel" }, commands(function() x:assign(twice) end))
    assert.same({ 4, 4 }, { x[1], twice[1] })
    for _, make in ipairs { function() return x:slice(1, 1) end, function() return offload.param(x) end } do
      local other, before = make(), x * 2
      x:assign(before)
      assert.same({ x[1], x[1] }, { other[1], before[1] })
    end
    local graph <close>, before = dev:graph(function() x:fill(7) end), x * 2
    x:assign(before)
    graph:run()
    assert.same({ 7, 32 }, { x[1], before[1] })
  end)

  it("spends no more on collecting before a row is written if the matrix has more rows", function()
    local core = require "offload.core"
    local collect = core.collect_cheaply
    local function allowed(rows)
      local matrix <close>, most = dev:ones { rows, 256 }, 0
      local row = matrix[2] * 3
      core.collect_cheaply = function(seconds) most = math.max(most, seconds) end
      local wrote = pcall(matrix.fill, matrix[2], 0)
      core.collect_cheaply = collect
      assert.is_true(wrote and row[1] == 3 and most > 0)
      return most
    end
    assert.is_true(allowed(1 << 13) < math.max(2 * allowed(1 << 9), 1e-4))
  end)

  it("is kept for a gather from a strided view", function()
    local m = dev:arange(12):reshape { 4, 3 }
    local picked = m[{ {}, 2 }][dev:array({ 4, 1 }, "i64")]
    m:fill(0)
    assert.same({ 10, 1 }, picked:totable())
  end)

  it("does not keep a large array alive when it is small", function()
    local u, history, before = dev:full(1 << 18, 1), {}, bytes_used()
    for i = 1, 100 do
      u = (u * 2):eval():fill(i)
      history[i] = u:slice(1, 1) * 2
    end
    assert.is_true(bytes_used() - before < 20 << 20)
    assert.same({ 2, 100, 200 }, { history[1][1], history[50][1], history[100][1] })
  end)

  it("is a constant in a capture if it was written before", function()
    local x, out = dev:array { 1, 2 }, dev:zeros(2)
    local before = x * 2
    out:assign(before)
    local graph <close> = dev:graph(function()
      x:fill(9)
      out:assign(before * 2)
    end)
    graph:run(2)
    assert.same({ 4, 8 }, out:totable())
  end)

  it("is computed where it was written, for a loop's body or for after the capture", function()
    local x, out, flag, kept = dev:array { 1, 2 }, dev:zeros(2), dev:zeros(1), {}
    local graph <close> = dev:graph(function(g)
      local doubled = x * 2
      x:assign(doubled)
      flag:fill(1)
      g:loop(flag, function()
        kept[1] = x * 2
        x:assign(kept[1])
        out:assign(doubled)
      end, 2)
      kept[2] = x * 2
      x:assign(kept[2])
      x:fill(0)
    end)
    graph:run()
    assert.same({ { 2, 4 }, { 8, 16 }, { 16, 32 } }, { out:totable(), kept[1]:totable(), kept[2]:totable() })
  end)

  it("is that of a model in Lua tables, through random writes, uses and collections", function()
    math.randomseed(19)
    local function map(list, fn)
      local result = {}
      for i = 1, 4 do result[i] = fn(list[i], i) end
      return result
    end
    local arrays, models, held = {}, {}, {}
    for i = 1, 3 do arrays[i], models[i] = dev:full(4, i, "i32"), { i, i, i, i } end
    for step = 1, os.getenv "OFFLOAD_SPEC_FULL" and 50000 or 1500 do
      local a, b, slot, action = math.random(3), math.random(3), math.random(6), math.random(9)
      local x, model, other, kept = arrays[a], models[a], models[b], held[slot]
      if action == 1 then
        held[slot] = { x ~ arrays[b], map(model, function(value, i) return value ~ other[i] end) }
      elseif action == 2 then
        held[slot] = { x:slice(1, 4):flip(), map(model, function(_, i) return model[5 - i] end) }
      elseif action == 3 and kept then
        x:assign(kept[1])
        models[a] = kept[2]
      elseif action == 4 then
        x:assign(x ~ step)
        models[a] = map(model, function(value) return value ~ step end)
      elseif action == 5 then
        x[2], models[a] = step, { model[1], step, model[3], model[4] }
      elseif action == 6 then
        x[{ { -1, 1, -1 } }], models[a] = x, map(model, function(_, i) return model[5 - i] end)
      elseif action == 7 then
        arrays[a] = math.random(2) == 1 and x:clone() or x:slice(1, 4)
        x:close()
      elseif action == 8 and kept then
        assert.same({ kept[2], model }, { kept[1]:totable(), x:totable() }, step)
      elseif step % 50 == 0 then
        collectgarbage()
      end
    end
  end)

  it("is missing only if its capture failed", function()
    local x, kept = dev:zeros(2), nil
    assert.is_false(pcall(dev.graph, dev, function()
      kept = x * 2
      error "stop"
    end))
    harness.raises(function() return kept[1] end, "capture in which it was written failed")
  end)
end)
