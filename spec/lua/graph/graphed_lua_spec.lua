-- Plain calls are the oracle for the Lua code of a graphed function, which runs only when it is captured.
local offload = require "offload"
local harness = require "spec.support.harness"

local raises = harness.raises

local MANY = "local many = {} for i = 1, 40 do many['k' .. i] = i end "

-- Each chunk returns a function of a step's number and a float, and may return another that is called between steps.
-- It calls put(x) with a number. Beside it is how many captures it may take, where that is fewer than one for
-- each call.
local CASES = {
  { "local count = 0 return function() count = count + 1 put(count) end", 1 },
  { "local count = 0 local function tick() count = count + 1 end return function() tick() put(count) tick() end", 1 },
  { "local count = 0 return function() count = count + 1 return count end, function() count = count * 2 end", 1 },
  { "local count = 0 return function() count = count + 1 for _ = 1, count do put(1) end end" },
  { "local count = 0 return function() count = count + 1 put(count % 3 == 0 and 10 or 1) end" },
  { "steps = 0 return function(_, dt) steps = steps + 1 put(dt * steps) end", 1 },
  { "local clock = { time = 0.0 } return function(_, dt) clock.time = clock.time + dt put(clock.time) end", 1 },
  { "local last return function(_, dt) put(last or 0) last = dt end", 2 },
  { "local u = dev:full(1, 1) return function(_, dt) u = u + u * dt return u end", 1 },
  { "local two = { dev:full(1, 1), dev:full(1, 2) } "
    .. "return function() two[1], two[2] = two[2], two[1] return two[1] end", 1 },
  { "local even = false return function() even = not even put(even and 1 or 2) end", 2 },
  { "local made return function() if not made then made = {} put(100) end put(1) end", 2 },
  { "local log = {} return function() log[#log + 1] = true put(#log) end" },
  { "local stack = { 1, 2, 3, 4, 5, 6 } return function() put(table.remove(stack)) end" },
  { "local special = 0.5 return function(_, dt) put(dt == special and 100 or dt) end" },
  { "local special = { at = 0.25 } "
    .. "return function(_, dt) local half = dt / 2 put(special.at ~= half and dt or 100) end" },
  { "local function same(a, b) return a == b end return function(n, dt) put(same(4 * dt, n) and 100 or dt + n) end" },
  { "return function(_, dt) put(rawequal(dt, 0.5) and 100 or dt) end" },
  { "local gains = { 5, nil, 7 } return function(n) put(n + (gains[n] or 0)) end" },
  { "return function(_, dt) put(dt + (({ [0.5] = 9 })[dt] or 0)) end" },
  { "local gains = { 5, 6 } return function(n) local t = { at = n - 1 } put(n + (gains[t.at or gains.x.y] or 0)) end" },
  { "local gains = { 5, 6 } local function at(...) return gains[...] or 0 end return function(n) put(n + at(n)) end" },
  { "return function(n) local seen = {} seen[n] = 1 put(n + (seen[2] or 0)) end" },
  { "return function(n, dt) put(dt + n + #tostring(dt)) end" },
  { "return function(n, dt) put(n + dt) return ('%s'):format(dt / 2), 'step ' .. n end" },
  { "return function(n, dt) put(n + (tonumber(dt) or 9) + (math.type(n) and 1 or 0) + dt) end" },
  { "return function(_, dt) put(pcall(function() return dt > 0 end) and dt or 100) end" },
  { "return function(_, dt) put(pcall(math.sqrt, dt) and dt or 100) end" },
  { "return function(_, dt) put(coroutine.resume(coroutine.create(math.sqrt), dt) and dt or 100) end" },
  { "return function(n) local co = coroutine.create(function() "
    .. "local _ <close> = setmetatable({}, { __close = function() put(#('x'):rep(n)) end }) coroutine.yield() end) "
    .. "coroutine.resume(co) coroutine.close(co) end" },
  { "return function(n) return math.type(require('offload').math.complex(n, 1)[1]) end" },
  { "return function(n, dt) assert(pcall(put, n + dt)) end", 1 },
  { "local gain = 1 local t = setmetatable({}, { __index = function() return gain end }) "
    .. "return function() put(t.gain) end, function() gain = gain + 1 end" },
  { "local data = { 1 } local t = setmetatable({}, { __call = function() return data[1] end, __metatable = 'mine' }) "
    .. "return function() put(t()) end, function() data[1] = data[1] + 1 end" },
  { "local count = 0 local t = setmetatable({}, { __len = function() count = count + 1 return count end }) "
    .. "return function() put(#t) end", 1 },
  { "local t = setmetatable({}, { __index = { gain = 1 } }) "
    .. "return function() put(t.gain) end, function() setmetatable(t, { __index = { gain = t.gain + 1 } }) end" },
  { "package.loaded.gains = { 1 } "
    .. "return function() put(require('gains')[1]) end, function() require('gains')[1] = 2 end" },
  { "local file = io.tmpfile() return function() put(file:seek()) end, function() file:write 'x' end" },
  { "return function(n) local i = 0 while i ~= n do i = i + 1 put(i) end end" },
  { "return function(n) put(coroutine.wrap(function() return n == 2 and 100 or n end)()) end", 2 },
  { "local gains = { 5, 7 } return function(n, dt) put(gains[n % 2 + 1] * dt + n) end", 2 },
  { "return function(n, dt) assert(type(dt) == 'number') put(dt > 0.6 and n or -n) end", 4 },
  { MANY .. "return function() put(many['k' .. 3]) end, function() many['k' .. 3] = many['k' .. 3] + 1 end" },
  { MANY .. "return function() for _, x in pairs(many) do put(x) end end, function() many['k' .. 3] = 9 end", 2 },
  { MANY .. "return function() many['k' .. 3] = many['k' .. 3] + 1 put(many['k' .. 3]) end", 1 },
  { MANY .. "many['k' .. 3] = { x = 1 } local heir = setmetatable({}, { __index = many }) "
    .. "return function() put(heir['k' .. 3].x) end, function() many['k' .. 3].x = 2 end", 2 },
  { MANY .. "many[9] = 1 return function() put(many[5] or 0) end, function() many[5] = 2 end", 2 },
  -- Keys and comparisons that no argument reaches leave the arguments as params.
  { "local gains, x = { 1, 2 }, dev:zeros(1) return function(n, dt) assert(x.dtype == x.dtype) "
    .. "for k, gain in ipairs(gains) do put(gains[k] * gain * dt + n) end end", 1 },
  { "local x = dev:zeros(2) return function(n, dt) "
    .. "dev:each(2, function(i) x[i] = i == n and dt or dt == 0.5 and 9 or x[i] end) return x:clone() end", 1 },
}

describe("the Lua code of a graphed function", function()
  local dev = offload.device "host"
  local add = dev:parfor("float *x, float amount", "x[i] += amount")

  local function run(chunk, wrap, strip)
    local total, results = dev:zeros(1), {}
    local globals = setmetatable({ dev = dev, put = function(x) add(1, total, x) end }, { __index = _G })
    local fn, between = load(string.dump(assert(load(chunk)), strip), "case", "b", globals)()
    fn = wrap(fn)
    for step, dt in ipairs { 1.0, 0.5, 0.75, 0.5, 2.0, 1.0 } do
      local first, second = fn(step, dt)
      results[step] = { total[1], getmetatable(first) and first.totable and first:totable() or first, second }
      if between then between() end
    end
    return results, fn
  end

  for _, case in ipairs(CASES) do
    it("gives what plain calls give: " .. case[1], function()
      local want = run(case[1], function(fn) return fn end)
      for _, strip in ipairs { true, false } do
        local got, graphed = run(case[1], function(fn) return dev:graphed(fn) end, strip)
        assert.same(want, got)
        if case[2] and not strip then assert.equal(case[2], graphed:stats().captures) end
      end
    end)
  end

  it("cannot use what differs from call to call and has no variable", function()
    local x, count = dev:zeros(1), coroutine.wrap(function() for i = 1, 9 do coroutine.yield(i) end end)
    raises(dev:graphed(function() add(1, x, math.random()) end), "graphed_lua_spec.lua:", "cannot call math.random")
    raises(dev:graphed(function() add(1, x, os.clock()) end), "cannot call os.clock")
    raises(dev:graphed(function() add(1, x, count()) end), "cannot use a coroutine or an iterator from outside")
    local digit = ("12"):gmatch "%d"
    raises(dev:graphed(function() add(1, x, #digit()) end), "an iterator from outside")
    assert.same({ 0, 1 }, { x[1], count() })
  end)

  it("sees its stores to a table that is both an argument and an outer one", function()
    local shared, x = { n = 0 }, dev:zeros(1)
    local f = dev:graphed(function(t)
      t.n = t.n + 1
      add(1, x, shared.n)
    end)
    for _, t in ipairs { { n = 0 }, shared, shared, { n = 0 } } do f(t) end
    assert.same({ 0 + 1 + 2 + 2, 2 }, { x[1], shared.n })
  end)

  for kind, make in pairs { tables = function() return {} end, arrays = function() return dev:zeros(1) end } do
    it("tells " .. kind .. " by their identity", function()
      local a, b, last = make(), make(), nil
      local names = { [a] = "a", [b] = "b" }
      for _, fn in ipairs {
        function(x) return x == a end,
        function(x) return rawequal(b, x) end,
        function(x) return names[x] or error("unknown", 0) end,
        function(x) return ({ [a] = true })[x] end,
        function(x) last = x end,
      } do
        local f = dev:graphed(fn)
        for _, x in ipairs { make(), a, b, make(), a } do
          local got, stored = { pcall(f, x) }, last
          assert.same({ pcall(fn, x) }, got)
          assert.is_true(rawequal(stored, last))
        end
      end
      local f = dev:graphed(function(x, y) return x == y or x == a or ({ [y] = true })[x] end)
      for _ = 1, 3 do assert.is_nil(f(make(), make())) end
      assert.equal(1, f:stats().captures)
      assert.is_true(dev:graphed(function(x) return { [x] = true } end)(a)[a])
    end)
  end

  it("keeps the metatables of what it takes and returns, and finalizes no copy", function()
    local finalized, kept = 0, {}
    local Class = { __metatable = "locked", __index = { gain = 2 }, __gc = function() finalized = finalized + 1 end }
    local f = dev:graphed(function(object, plain, n)
      setmetatable(plain, { __index = { n = n + 1 } })
      return setmetatable({ n = n * object.gain }, Class)
    end)
    for n = 1, 3 do
      local object, plain = setmetatable({}, Class), {}
      local made = f(object, plain, n)
      kept[object] = made
      assert.same({ 2 * n, 2, n + 1 }, { made.n, made.gain, plain.n })
    end
    f:close()
    collectgarbage()
    assert.same({ 0, true }, { finalized, next(kept) ~= nil })
  end)

  it("cannot return what would keep the values of its first call", function()
    for _, fn in ipairs {
      function(n) return function() return n end end,
      function(_, x) return setmetatable({}, { __call = function() return x end }) end,
      function(n) return coroutine.wrap(function() return n end) end,
    } do
      raises(function() dev:graphed(fn)(1, dev:zeros(1)) end, "cannot return a closure or a coroutine")
    end
  end)

  it("follows its code under a debugger that steps, and is not captured where no hook can", function()
    local function fn(n) return n == 2 end
    local function step() debug.sethook(step, "crl") end
    debug.sethook(step, "l")
    local equal = dev:graphed(fn)(2)
    local now, mask = debug.gethook()
    debug.sethook()
    assert.same({ true, step, "crl" }, { equal, now, mask })
    raises(dev:graphed(function() debug.sethook() end), "cannot call debug.sethook")
    local problem
    setmetatable({}, { __gc = function() problem = select(2, pcall(dev:graphed(fn), 2)) end })
    collectgarbage()
    assert.matches("cannot be captured in a finalizer", problem)
  end)

  it("leaves its outer variables as they were when it raises", function()
    local count, history = 0, {}
    local f = dev:graphed(function(x)
      count = count + 1
      history[#history + 1] = x + x
    end)
    raises(function() f(dev:zeros(1)) end, "cannot add its work to an outer table")
    assert.same({ 0, {} }, { count, history })
  end)

  it("is captured once when its globals come through a framework's metamethod", function()
    local f = dev:graphed(function(x) for _, amount in ipairs { 1, 2 } do add(1, x, amount) end return x end)
    for call = 1, 3 do assert.same({ 3, { captures = 1, calls = call } }, { f(dev:zeros(1))[1], f:stats() }) end
  end)

  it("leaves a hook at work, and in place", function()
    local lines, x = 0, dev:zeros(1)
    local f = dev:graphed(function() add(1, x, 1) end)
    local function hook(_, line) lines = lines + (debug.getinfo(2, "S").linedefined == line and 1 or 0) end
    debug.sethook(hook, "l")
    f()
    local now, mask = debug.gethook()
    debug.sethook()
    assert.same({ hook, "l", true }, { now, mask, lines > 0 })
  end)
end)
