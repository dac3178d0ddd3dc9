local harness = require "spec.support.harness"
local offload = require "offload"

local raises = harness.raises

-- How many programs are built while `fn` runs.
local function count_builds(fn)
  local methods, count = require("offload.core").methods.device, 0
  local build = methods.program
  methods.program = function(...)
    count = count + 1
    return build(...)
  end
  local ran, problem = pcall(fn)
  methods.program = build
  assert(ran, problem)
  return count
end

harness.sample_devices("a Lua kernel", function(dev)
  local function place(i, j, a) a[i][j] = 10 * i + j end

  it("gets indices from 1 in the order of a shape, on any view", function()
    local kernel, a = dev:kernel(place), dev:zeros({ 2, 3 }, "i32")
    for _, range in ipairs { a, a.shape, offload.param { 2, 3 }, { 2, 3, group = { 1, 3 } } } do
      a:fill(0)
      dev:queue():launch(kernel, range, a)
      assert.same({ { 11, 12, 13 }, { 21, 22, 23 } }, a:totable())
    end
    kernel({ 3, 2 }, a:transpose())
    assert.same({ { 11, 21, 31 }, { 12, 22, 32 } }, a:totable())
    kernel({ 0, 3 }, a)
  end)

  it("checks each index against its own axis, and names the line and the array", function()
    local a = dev:zeros({ 2, 3 }, "i32")
    dev:kernel(place)({ 1, 4 }, a)
    raises(function() dev:sync() end,
      "launch_spec.lua:21: wrote out of bounds: index 4 of axis 2 of 'a', whose length is 3",
      "work-item (1, 4)")
    assert.same({ { 11, 12, 13 }, { 0, 0, 0 } }, a:totable())
  end)

  it("gives what its interpreter gives for tests of numbers, a large integer and the root of -0", function()
    local M = offload.math
    local kernel = dev:kernel(function(_, out, zero, large)
      out[1], out[2] = M.signbit(zero) and 1 or 2, M.logical_and(zero, large) and 1 or 2
      out[3], out[4] = math.tointeger(assert(large > 0 and large)), M.signbit(zero ^ 0.5) and 1 or 2
    end)
    for _, run in ipairs { kernel, function(...) kernel:interpret(...) end } do
      local out = dev:zeros(4, "i64")
      run(1, out, -0.0, math.maxinteger)
      assert.same({ 1, 2, math.maxinteger, 2 }, out:totable())
    end
  end)

  it("raises what plain Lua would, at the next wait", function()
    local bytes, zero = dev:zeros(1, "u8"), 0
    local kernel = dev:kernel(function(i, case)
      local maybe = case > 100 and 1 or nil
      assert(case ~= 1, "no {1}\n%s\\")
      if case == 2 then error "two" end
      if case == 3 then bytes[i] = i // zero end
      if case == 4 then bytes[i] = 299 + i end
      if case == 5 then bytes[i] = i / 2 end
      if case == 6 then bytes[i] = maybe + 1 end
    end)
    for case, text in ipairs { "no {1} %s\\", ": two", "attempt to perform 'n//0'", "300 is out of range for 'bytes'",
      "not an integer, as u8 needs", "arithmetic on a nil or boolean value (local 'maybe')" } do
      kernel(1, case)
      raises(function() dev:sync() end, "launch_spec.lua:", text)
    end
    assert.equal(0, bytes[1])
  end)

  it("shares arrays and sums in a group, as its interpreter does, and goes on to a barrier after a fault", function()
    local group, x = offload.group, dev:arange(16, "f32"):reshape { 4, 4 }
    local kernel = dev:kernel(function(i, j, out, shift)
      local tile = group.array { group.size(1), 2 }
      tile[group.index(1)][group.index(2) + shift] = x[i][j]
      group.barrier()
      out[i][j] = tile[group.index(2)][group.index(1)] + 100 * group.max(x[i][j]) + 10000 * group.id(2)
    end)
    local got, want, range = dev:zeros { 4, 4 }, dev:zeros { 4, 4 }, { 4, 4, group = { 2, 2 } }
    kernel(range, got, 0)
    kernel:interpret(range, want, 0)
    assert.equal(10504, want[1][2])
    assert.same(want:totable(), got:totable())
    kernel(range, got, 1)
    raises(function() dev:sync() end, "index 3 of axis 2 of 'tile'")
  end)

  it("keeps a group together in a loop that some of its work-items skip or leave", function()
    local group, range = offload.group, { 16, group = 8 }
    local kernel = dev:kernel(function(i, out, n)
      if i > n then return end
      for k = 1, i % 4 do
        local total = group.sum(i * k)
        out[i] = -total
        if (total + i) % 5 == 0 then
          out[i] = total
          break
        end
      end
    end)
    local got, want = dev:zeros(16, "i32"), dev:zeros(16, "i32")
    kernel(range, got, 13)
    kernel:interpret(range, want, 13)
    assert.same({ 24, -24, -30, 0 }, { want[1], want[2], want[3], want[4] })
    assert.same(want:totable(), got:totable())
  end)

  it("has no vote in a loop whose trips are the same for a whole group", function()
    local group, x = offload.group, dev:zeros(16)
    local source = dev:kernel(function(i)
      if group.id() > #x then return end
      local step = group.size() // 2
      while step > x[1] do
        if group.index() <= step then x[i] = 1 end
        if group.sum(x[i]) > 9 then break end
        step = step // 2
      end
    end):source { 16, group = 8 }
    assert.truthy(source:find "work_group_reduce_add")
    assert.is_nil(source:find "_any")
  end)

  it("keeps the values of a work-item that skips a group's calls, which interpret refuses", function()
    local group, range, out = offload.group, { 4, group = 4 }, dev:zeros(4, "i32")
    local kernel = dev:kernel(function(i)
      local value = i
      if i > 1 then value = group.sum(i) end
      out[i] = value + group.max(i)
    end)
    kernel(range)
    assert.same({ 5, 13, 13, 13 }, out:totable())
    assert.error_matches(function() kernel:interpret(range) end, "wait at different calls %(.*max and .*sum%)")
  end)

  it("leaves the work-items that have returned out of a group's sum, min and max", function()
    local group, x = offload.group, dev:range(1, 13, 1, "f32")
    local kernel = dev:kernel(function(i, out)
      if i > #x then return end
      local shared, value = group.array(8), x[i]
      shared[group.index()] = value
      group.barrier()
      out[i][1], out[i][2] = group.sum(value) + shared[1], group.max(-i)
      for factor = 2, i - 1 do
        if i % factor == 0 then return end
      end
      out[i][3] = group.min(value + 1) * group.sum(1)
    end)
    local got, want, range = dev:zeros { 16, 3 }, dev:zeros { 16, 3 }, { 16, group = 8 }
    kernel(range, got)
    kernel:interpret(range, want)
    assert.same({ { 64, -9, 24 }, { 0, 0, 0 } }, { want[13]:totable(), want[14]:totable() })
    assert.same(want:totable(), got:totable())
  end)

  it("has atomics, vectors and the numbers of dev:random", function()
    local atomic, ints, floats, n = offload.atomic, dev:zeros({ 2, 3 }, "i32"), dev:zeros(3), 64
    local draws, up = dev:zeros { n, 2 }, offload.vec(0, 1)
    dev:each(n, function(i)
      atomic.add(ints[1], 1, i)
      atomic.min(ints[1], 2, -i)
      if atomic.compare_exchange(ints[2], 1, 0, 7) == 0 then atomic.add(ints[2], 2, 1) end
      atomic.exchange(ints[2], 3, 9)
      atomic.add(floats, 1, 0.5)
      atomic.max(floats, 2, i / 2)
      draws[i] = offload.vec(offload.math.uniform(5, i), offload.math.normal(5, i)) + up
    end)
    assert.same({ { 2080, -64, 0 }, { 7, 1, 9 } }, ints:totable())
    assert.same({ 32, 32, 0 }, floats:totable())
    local uniform, normal = dev:random(n, { seed = 5 }), dev:random(n, { seed = 5, dist = "normal" })
    for i = 1, n, 7 do
      assert.equal(uniform[i], draws[i][1])
      assert.equal(uniform[i], offload.math.uniform(5, i))
      assert.near(normal[i] + 1, draws[i][2], 1e-5)
      assert.near(normal[i], offload.math.normal(5, i), 1e-5)
    end
  end)

  it("compiles for each fixed integer, and reads rows of halves whatever their alignment", function()
    local vec, halves, sums = offload.vec, dev:arange(17, "f16"), dev:zeros(2)
    local kernel = dev:kernel(function(i, rows, count)
      local sum = vec(0, 0, 0, 0)
      for k = 1, offload.fixed(count) do sum = sum + vec(rows[i][k]) end
      sums[i], rows[i][1] = sum:dot(vec(1, 10, 100, 1000)), sum
    end)
    local aligned, shifted = halves:slice(1, 16):reshape { 2, 2, 4 }, halves:slice(2, 17):reshape { 2, 2, 4 }
    assert.matches('_Pragma%("unroll"%).*<= 2;.*ushort4', kernel:source(2, aligned, 2))
    kernel(2, shifted, 1)
    assert.same({ 4321, 13209 }, sums:totable())
    kernel(2, aligned, 2)
    assert.same({ 10864, 28640 }, sums:totable())
    assert.same({ 20, 22, 24, 26 }, aligned[2][1]:totable())
    assert.equal(3, offload.fixed(3))
    raises(function() offload.fixed(2.5) end, "takes an integer, got 2.5")
    raises(function() dev:each(2, function(i) sums[i] = offload.fixed(i) end) end, "known at the launch")
  end)

  -- The kernel must write to `got` what its interpreter writes to a copy.
  local function assert_as_interpreted(kernel, range, got, ...)
    local want = got:clone()
    kernel(range, got, ...)
    kernel:interpret(range, want, ...)
    assert.same(want:totable(), got:totable())
  end

  it("does not round a float that stands for an integer to f32", function()
    if not dev:has "f64" then return pending "the device has no f64" end
    local large, modulus, limit, scale = 1 << 24, 2 ^ 31, 2 ^ 24 + 4, 0.1
    local kernel = dev:kernel(function(i, out, x)
      local n, seed, steps, trips = 77670 + i, i, 0, 0
      while n ~= 1 do n, steps = n % 2 == 0 and n / 2 or 3 * n + 1, steps + 1 end
      for _ = 1, 3 do seed = (seed * 16807 + 12345) % modulus end
      for _ = large, limit + i do trips = trips + 1 end
      local row = math.floor((large * 7 - i) / 7)
      x[i] = x[i] * row / large
      out[i] = { steps, seed, trips, row, 2 ^ (40 + i) + 1, 10 ^ (7 + i), math.floor(math.sqrt(large * 9 - i)),
        large + i <= limit and 1 or 0, math.ceil((large + i) * 10 * scale), x[i] < 2 and 1 or 0 }
    end)
    assert_as_interpreted(kernel, 7, dev:zeros({ 7, 10 }, "i64"), dev:ones(7))
    local function third(n) return math.floor(n / 3) end
    assert.same({ 333333333 }, offload.apply(third, dev:array({ 1000000001 }, "i32")):totable())
  end)

  it("steps a textbook random generator as Lua does, also where its numbers stay floats", function()
    if not dev:has "f64" then return pending "the device has no f64" end
    local kernel = dev:kernel(function(i, out)
      local a, b, c = i, i, i
      for _ = 1, 10 do
        a = (a * 1664525 + 1013904223) % 2 ^ 32
        b = math.fmod(b * 1103515245.0 + 12345, 2 ^ 31)
        c = c * 16807.0 - c * 16807.0 // 2147483647 * 2147483647
      end
      out[i] = { a / 2 ^ 32, b / 2 ^ 31, c / 2 ^ 31 }
    end)
    assert_as_interpreted(kernel, 8, dev:zeros { 8, 3 })
  end)

  it("gives whole powers and their logarithms exactly", function()
    if not dev:has "f64" then return pending "the device has no f64" end
    local kernel = dev:kernel(function(i, out)
      out[i] = { 2 ^ i, 3 ^ (i // 2), 10 ^ (i // 4 + 3), (-2) ^ i, (1 << 62) * 0.5 ^ i, (1 << 62) * 2 ^ -i,
        math.log(1 << i, 2), math.log(10 ^ (i // 4), 10) }
    end)
    assert_as_interpreted(kernel, 62, dev:zeros({ 62, 8 }, "i64"))
  end)

  it("chooses among strings, captured tables and its own tables as it runs", function()
    local vec, origin = offload.vec, { x = 1, y = 0.5 }
    local scene = {
      { kind = "ball", radius = 2, tint = vec(1, 2) }, { kind = "wall", tint = vec(3, 4) },
      { kind = "lamp", radius = 5, tint = vec(5, 6) },
    }
    local kernel = dev:kernel(function(i, out)
      local found, state, spot, tint = scene[3], "even", origin, scene[i % 3 + 1].tint
      for k, thing in ipairs(scene) do
        if k == i then found = thing end
      end
      for _ = 2, i do
        state, tint = state == "even" and "odd" or "even", tint * 2
        spot = { x = spot.x + spot.y, y = spot.y }
      end
      local other = i > 2 and scene[1] or scene[2]
      out[i] = { found.radius or -1, found.kind == "wall" and 1 or 0, state == "odd" and 1 or 0, spot.x, tint.y,
        other.tint.x }
    end)
    assert_as_interpreted(kernel, 5, dev:zeros { 5, 6 })
  end)

  it("fills lists in loops whose bounds the launch knows, and stops ipairs at nil", function()
    local function zeros(n)
      local list = {}
      for k = 1, n do list[k] = list[k - 1] or 0 end
      return list
    end
    local kernel = dev:kernel(function(i, out, n)
      local before, row, powers, grid, total = zeros(n), zeros(n), { 1 }, {}, 0
      local holder = { list = before }
      before[1] = 1
      for _ = 1, i do
        row[1] = 1
        for k = 2, n do row[k] = before[k] + before[k - 1] / 2 end
        before, row = row, before
      end
      for k = 2, n do powers[k] = powers[k - 1] * i end
      for _, factor in ipairs { 2, 3 } do table.insert(grid, { factor * i, factor }) end
      for _, x in ipairs { 1, i > 2 and 10 or nil, 100 } do total = total + x end
      out[i] = { before[3], holder.list[2], powers[i], #powers, grid[i % 2 + 1][1], total }
    end)
    for n = 4, 10, 6 do
      assert_as_interpreted(kernel, 4, dev:zeros { 4, 6 }, n)
    end
  end)

  it("gives Lua's remainders of floats bit for bit, and its small powers", function()
    local samples = { 0.0, -0.0, 1, -3, 0.1, -0.3, 0.7, 7.3, -1e-30, 2 ^ 19 + 0.5, 3e9, -1e30, math.huge, -math.huge }
    local kernel = dev:kernel(function(i, j, x, remainders, powers)
      local a = x[i]
      remainders[i][j] = { a % x[j], a % 1, a % 2 ^ 31 }
      if j == 1 then powers[i] = { a ^ 1, a ^ 6, a ^ 7, a ^ -3, a ^ 1.5, a ^ -0.5 } end
    end)
    for _, dtype in ipairs { "f32", dev:has "f64" and "f64" or nil } do
      local x, n, results = dev:array(samples, dtype), #samples, {}
      for i, run in ipairs { kernel, function(...) kernel:interpret(...) end } do
        local remainders, powers = dev:zeros({ n, n, 3 }, dtype), dev:zeros({ n, 6 }, dtype)
        run({ n, n }, x, remainders, powers)
        results[i] = { remainders:reshape(-1):totable(), powers:reshape(-1):totable() }
      end
      for part, tolerance in ipairs { 0, 1e-6 } do
        for k, want in ipairs(results[2][part]) do
          local got = results[1][part][k]
          local same = got == want and 1 / got == 1 / want or got ~= got and want ~= want
          assert(same or math.abs(got / want - 1) < tolerance, ("%s %d: %a is not %a"):format(dtype, k, got, want))
        end
      end
    end
  end)

  it("swaps rows of its own, stores nil in a chosen record, and bounds integers of either width", function()
    local kernel = dev:kernel(function(i, out)
      local m, items = { { 1, 2 }, { 3, 4 }, { 5, 6 } }, { { n = 1 }, { n = 2 } }
      for k = 1, i do
        if k > 1 then m[k], m[1] = m[1], m[k] end
        m[1][k % 2 + 1] = k / 2
      end
      items[i % 2 + 1].n = i > 1 and 7 or nil
      out[i] = { m[1][1], m[2][2], items[2].n or -1, math.min(math.fmod(i, 2), i), math.max(i, -2147483648) }
    end)
    assert_as_interpreted(kernel, 3, dev:zeros { 3, 5 })
  end)

  it("reads a captured list that starts below 1, and the bytes of a string", function()
    local weights, key, out = { [-1] = 5, [0] = 6, 7, 8, 9 }, "secret", dev:zeros({ 6, 2 }, "i32")
    local kernel = dev:kernel(function(i) out[i] = { weights[i - 2], key:byte(i) - string.byte "a" } end)
    kernel(5)
    assert.same({ { 5, 18 }, { 6, 4 }, { 7, 2 }, { 8, 17 }, { 9, 4 }, { 0, 0 } }, out:totable())
    kernel(6)
    raises(function() dev:sync() end, "index 4 of 'weights', whose indices are -1 to 3")
  end)

  it("reduces what a function returns", function()
    local x, out = dev:arange(3 * 5001, "f32"):reshape { 3, 5001 }, dev:zeros(1)
    local function element(i, j) return x[i][j] end
    assert.equal(x:sum(), dev:reduce("sum", x, element))
    assert.equal(out, dev:reduce("sum", { 2, 2 }, element, { out = out }))
    assert.equal(10004, out[1])
    assert.equal(0, dev:reduce("sum", { 0, 2 }, element))
    assert.equal("-30", tostring(dev:reduce("min", { 2, 3, 5 }, function(i, j, k) return -i * j * k end)))
  end)

  it("applies a function to elements, fused or, if it can fault, alone", function()
    local x, row, gain = dev:array { { 1, -2 }, { -3, 4 } }, dev:array({ 1, 2 }, "i32"), 3
    local function mix(a, b, c, d) return a > 0 and a ^ c * gain or b + d end
    local function look_up(a) return row[a > 0 and 1 or 2] end
    assert.same({ { 4, 1 }, { -1, 49 } }, (offload.apply(mix, x, row, 2, x) + 1):totable())
    assert.same({ { 1, 2 }, { 2, 1 } }, offload.apply(look_up, x):totable())
    assert.equal(-2, offload.apply(math.floor, dev:array { -1.5 })[1])
  end)
end)

describe("a Lua kernel", function()
  local dev = offload.device "host"
  harness.check_leaks()

  it("sees a new number, array or field at the next launch, and compiles nothing", function()
    local out, x, gain, shift, settings = dev:zeros(2), dev:array { 1, 2, 3 }, 2, 0, { bias = { 0.5 }, on = true }
    local function run()
      dev:each(2, function(i) out[i] = settings.on and gain * x[i + shift] + settings.bias[1] or -1 end)
      return out:totable()
    end
    assert.same({ 2.5, 4.5 }, run())
    assert.equal(0, count_builds(function()
      gain = 0.25
      assert.same({ 0.75, 1 }, run())
      gain, shift, x = 1 << 40, 1, dev:array { 0, 0, 0, 0, 9 }
      assert.same({ 0.5, 0.5 }, run())
      settings, gain, shift = { bias = { 7 }, on = true }, offload.param(3), 3
      assert.same({ 7, 34 }, run())
      settings.on = false
      assert.same({ -1, -1 }, run())
    end))
  end)

  it("follows a global, a function and a string that change, and tells two functions on a line apart", function()
    local out, environment = dev:zeros(1), { double = function(x) return 2 * x end, mode = "a" }
    environment.out = out
    local fn = load("return function(i) out[i] = double(mode == 'a' and 1 or 5) end", "=chunk", "t", environment)()
    local results = {}
    for i, change in ipairs {
      function() end, function() environment.mode = "b" end, function() environment.double = math.abs end,
    } do
      change()
      for _ = 1, 2 do dev:each(1, fn) end
      results[i] = out[1]
    end
    assert.same({ 2, 10, 5 }, results)
    for want, each in ipairs { function(i) out[i] = 1 end, function(i) out[i] = 2 end } do
      for _ = 1, 2 do dev:each(1, each) end
      assert.equal(want, out[1])
    end
  end)

  it("makes no garbage once it has run", function()
    local x, gain = dev:zeros(4), 2
    local kernel = dev:kernel(function(i, y) y[i] = math.min(x[i], gain) end)
    for _ = 1, 3 do kernel(4, x) end
    collectgarbage "stop"
    local before = collectgarbage "count"
    for _ = 1, 100 do kernel(4, x) end
    local after = collectgarbage "count"
    collectgarbage "restart"
    assert.equal(before, after)
  end)

  it("computes an expression before it writes what that reads", function()
    local x = dev:zeros(2)
    for round = 0, 2 do
      local before = x + 10
      dev:each(2, function(i) x[i] = x[i] + 1 end)
      assert.equal(10 + round, before[1])
    end
  end)

  it("takes ranges of no dimensions and of more than three, and every type of element", function()
    local a, flags, halves, one = dev:zeros({ 2, 3, 2, 2 }, "u16"), dev:zeros(1, "bool"), dev:zeros(1, "f16"),
      dev:full({}, 2)
    dev:each(a, function(i, j, k, l) a[i][j][k][l] = 1000 * i + 100 * j + 10 * k + l end)
    assert.same({ 2312, 1221 }, { a[2][3][1][2], a[1][2][2][1] })
    dev:each({}, function() flags[1], halves[1] = not flags[1], halves[1] + 1 / one end)
    assert.same({ true, 0.5 }, { flags[1], halves[1] })
  end)

  it("has f32 floats, unless it touches an f64 array or is told otherwise", function()
    local function tiny(i, a) a[i] = (a[i] + 1e-10) - a[i] end
    local function source(dtype, options) return dev:kernel(tiny, options):source(1, dev:zeros(1, dtype)) end
    assert.is_nil(source "f32":find "double")
    assert.matches("1e%-10%)", source "f64")
    assert.matches("1e%-10%)", source("f32", { real = "f64" }))
    assert.matches("1e%-10f", source("f64", { real = "f32" }))
  end)

  it("keeps to f32 in what it computes from an array's floats, by functions, or by iterating on fractions", function()
    local kernel = dev:kernel(function(i, a, b)
      b[i] = math.floor(a[i] * 10) + math.floor(255 * math.sin(i / 3)) + math.floor(math.sqrt(i / 3 + 1))
      a[i] = i / 3 < 2 and 1 or 0
      local z = 0
      for _ = 1, 9 do z = z * z + (i - 1) / 640 end
      b[i] = b[i] + math.floor(z * 255)
    end)
    assert.is_nil(kernel:source(1, dev:zeros(1), dev:zeros(1, "i32")):find "double")
    assert.is_true(offload.apply(function(x) return x == 0.1 end, dev:array { 0.1 })[1])
  end)

  it("carries no check that its launch proves", function()
    local a, n, group = dev:zeros(64), 8, offload.group
    local function checked(range, fn, options)
      return dev:kernel(fn, options):source(range):find "out of bounds" ~= nil
    end
    for _, fn in ipairs {
      function(i) if i > 1 and i < #a then a[i] = a[i - 1] + a[i + 1] end end,
      function(i) if i == 1 or i == #a then return end a[i] = a[i - 1] + a[i + 1] end,
      function(i) local inside = i > 1 and i < #a if inside then a[i] = a[i - 1] end end,
      function(i) a[i] = a[i % #a + 1] + a[i > 1 and i - 1 or #a] + a[math.min(i + 5, #a)] + a[(i + 1) // 2] end,
      function(i) for row = 1, n do for column = n, 1, -1 do a[(row - 1) * n + column] = i end end end,
      function(i) for k = i, #a, n do a[k] = 0 end end,
      function(i) local k = i while k <= #a do a[k], k = 0, k + 3 end end,
      function(i) local k = math.floor(a[i]) if k >= 1 and k <= #a then a[k] = 0 end end,
      function() a[(group.id() - 1) * 16 + group.index()] = 0 end,
    } do
      assert.is_false(checked({ 64, group = 16 }, fn))
    end
    assert.is_true(checked(65, function(i) a[i] = 0 end))
    assert.is_false(checked(65, function(i) a[i] = 0 end, { checks = false }))
  end)

  it("counts between offsets that it reads, and clamps to a captured size, up to the ends of 32 bits", function()
    local most = (1 << 31) - 1
    local starts, counts = dev:array({ most - 2, most, -most - 1, 3 - most, -most - 1 }, "i32"), dev:zeros(4, "i64")
    dev:each(4, function(i)
      local count = 0
      for k = starts[i], starts[i + 1] - 1 do count = count + tonumber(k) - starts[i] + 1 end
      counts[i] = count
    end)
    assert.same({ 3, 0, 10, 0 }, counts:totable())
    local clamp = dev:kernel(function(i, n) counts[i] = starts[math.min(i, n)] + n end)
    for _, n in ipairs { 1, 1 << 40 } do
      clamp(1, n)
      assert.equal(most - 2 + n, counts[1])
    end
  end)

  it("prints as Lua does, from a stripped chunk in a state with no debug or io", function()
    local output = harness.run [[
      local load = load
      _G.load, debug, io, package.loaded.debug, package.loaded.io = nil
      local offload = require "offload"
      local function fn(i, show, vec) show("100%\"", i, i / 1, i / 4, i > 0, nil, vec(1, 2.5)) end
      local dev = offload.device "host"
      local kernel = dev:kernel(load(string.dump(fn, true)))
      dev:graphed(function() kernel(1, print, offload.vec) end)()
    ]]
    assert.equal('100%"\t1\t1.0\t0.25\ttrue\tnil\tvec(1.0, 2.5)\n', output)
  end)

  it("refuses a wrong range, option or array with its own name", function()
    local x, kernel = dev:zeros(4), dev:kernel(function(i, x) x[i] = 0 end, { name = "step" })
    for _ = 1, 2 do kernel(4, x) end
    assert.matches("^kernel step%(i, x%) on host", tostring(kernel))
    raises(function() kernel(-1, x) end, "launch_spec.lua:", "a range's size must be an integer of 0 or more")
    raises(function() kernel("4", x) end, "a range is a number, a shape or an array, got a string")
    raises(function() kernel({ 4, group = 3 }, x) end, "kernel 'step': the group size 3 does not divide")
    raises(function() kernel({ 4, 1 }, x) end, "it has 2 parameters, but is given 2 for the dimensions")
    raises(function() dev:each(4, function() end, { real = "f16" }) end, "real must be")
    raises(function() dev:each(4, "text") end, "a kernel is made from a Lua function")
    x:close()
    raises(function() kernel(4, x) end, "the array is closed")
  end)
end)
