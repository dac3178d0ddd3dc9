local harness = require "spec.support.harness"
local offload = require "offload"
local random_lua = require "spec.support.random_lua"

-- The body of `function(i)` on line 2 of a chunk, and what the error says.
local REFUSED = {
  { "a[i] = factorial(i)", "recursion is not possible", line = 1 },
  { "local function f(n) return n < 1 and 0 or f(n - 1) end a[i] = f(i)", "recursion is not possible" },
  { "print('item ' .. i)", "strings cannot be built" },
  { "print(string.format('%d', i))", "strings cannot be built" },
  { "print(('x'):rep(i))", "strings can only be compared and printed" },
  { "local t = {} t[2] = i", "a table cannot grow" },
  { "local t = {} for k = 1, i do t[k] = i end", "a table cannot grow" },
  { "local t = {} t[#t + 1] = i > 1 and i or nil", "a table cannot grow" },
  { "local t = {} if i > 1 then t[1] = i end a[i] = #t", "whose length differs from one path to another" },
  { "local t = {} for k = 1, 300 do t[k] = i end", "at most 256 trips" },
  { "local t = { 1 } for _, x in ipairs(t) do t[#t + 1] = x end", "cannot grow while ipairs goes through it" },
  { "local t = { 1, 2 } t[2] = nil", "a table cannot grow or shrink" },
  { "table.insert({}, 1, i)", "can only add to the end of a list" },
  { "count = count + 1", "upvalue 'count' cannot be assigned" },
  { "total = i", "the global 'total' cannot be assigned" },
  { "settings.rate = i", "'settings' is from outside the kernel" },
  { "a[i] = missing * 2", "attempt to perform arithmetic on a nil value (global 'missing')" },
  { "a[i] = settings.none.x", "attempt to index a nil value (field 'none')" },
  { "a[i] = math.sqr(i)", "attempt to call a nil value (field 'sqr')" },
  { "a[i] = math.sqrt(settings)", "attempt to call 'sqrt' with a table value (upvalue 'settings')" },
  { "a[i] = m[i] + 1", "attempt to perform arithmetic on an array" },
  { "a[i][1] = 0", "attempt to index a number value" },
  { "m[i] = 0", "only an element can be assigned, or a last row" },
  { "m[i] = { 1, 2 }", "a row of 'm' has 3 elements, not 2" },
  { "a[i] = i > 1", "attempt to fill 'a', an array of f32, with a boolean value" },
  { "a[i] = a:sum()", "an array has only shape, size and dtype here" },
  { "a[i] = os.clock()", "'os.clock' is a function in C that kernels do not have" },
  { "a[i] = math.random()", "use offload.math.uniform" },
  { "for _ in pairs(settings) do end", "the only iterator is ipairs" },
  { "pcall(print)", "errors cannot be caught" },
  { "setmetatable({}, settings)", "cannot have a metatable" },
  { "local x <close> = nil", "cannot be <close>" },
  { "error(settings)", "the message of an error must be a string" },
  { "print(settings)", "print takes numbers" },
  { "local x = 1 if i > 1 then x = {} end a[i] = x", "local 'x' is a number on one path and a table on another" },
  { "local x = i > 1 and a or m a[i] = #x", "an f32 array of 1 dimensions on one path and an f32 array of 2" },
  { "local p, q = { 1 }, { 2 } local r = i > 1 and p or q r[1] = 0 a[i] = p[1]", "a table cannot be changed once" },
  { "local t = i > 1 and settings or { rate = 2 } t.rate = 3", "may be from outside the kernel" },
  { "local t = i > 1 and settings or {} a[i] = t.rate or 0", "field 'rate' must be alike in a captured table" },
  { "a[i] = settings[i > 1 and 'rate' or 'size']", "cannot be a key" },
  { "error(i > 1 and 'late' or 'early')", "cannot be chosen at run time" },
  { "local t = { { x = 1 }, { x = 2 } } t[i] = { x = 3 }", "cannot be given a table or a new field" },
  { "local t = { 1, 'x' } print(t[i])", "must hold values of one kind" },
  { "local t = { 0, 0 } for k = 1, i do local u = { 0, 0 } u[k] = t[k] t = u end",
    "cannot be kept for a loop's next trip" },
  { "a[i] = long[i]", "'long' has 300 elements" },
  { "if i > 1 then goto inside end ::top:: a[i] = 0 ::inside:: if a[i] > 0 then goto top end",
    "into the middle of a loop" },
  { "offload.group.array(i)", "must be an integer that is known at the launch" },
  { "offload.group.array(1 << 40)", "above the device's limit" },
  { "a[i] = offload.group.index(2)", "the range has no axis 2" },
  { "offload.atomic.add(m, 1, 1)", "takes an array of one dimension, or a row" },
  { "local _ = offload.vec(1, 2) + offload.vec(1, 2, 3)", "one vector has 2 components, and the other 3" },
}

describe("a function that cannot be a kernel", function()
  local dev = offload.device "host"

  for _, case in ipairs(REFUSED) do
    it("is refused with its line and the reason: " .. case[1], function()
      local source = "local offload, a, m, long = ... local count, settings = 0, { rate = 1 } "
        .. "local function factorial(n) return n < 2 and 1 or n * factorial(n - 1) end\n"
        .. "return function(i) " .. case[1] .. " end"
      local fn = assert(load(source, "=user.lua"))(offload, dev:zeros(2), dev:zeros { 2, 3 }, dev:zeros(300):totable())
      harness.raises(function() dev:each(2, fn) end, ("user.lua:%d: "):format(case.line or 2), case[2])
    end)
  end

  it("is refused soon if its calls multiply without end", function()
    local function double(fn) return function(x) return fn(fn(x)) end end
    local a, fn = dev:zeros(1), math.sin
    for _ = 1, 30 do fn = load("local fn = ... return function(x) return fn(fn(x)) end", "=" .. _)(fn) end
    harness.raises(function() dev:each(1, function(i) a[i] = double(fn)(i) end) end, "too large")
  end)
end)

describe("the reader of bytecode", function()
  local bytecode, flow = require "offload.kernel.bytecode", require "offload.kernel.flow"
  local refusal = require "offload.kernel.refusal"

  it("reads every function of the Lua layer, with or without its lines", function()
    for _, name in ipairs { "kernel/library", "kernel/proofs", "files/npy" } do
      local chunk = assert(loadfile("lua/offload/" .. name .. ".lua"))
      local full, stripped = bytecode.read(string.dump(chunk)), bytecode.read(string.dump(chunk, true))
      assert.same({ #full.code, #full.children }, { #stripped.code, #stripped.children })
      local last = full.children[#full.children]
      assert.matches(name .. ".lua:%d%d+$", last.code[#last.code].where)
    end
  end)

  it("gives a function or a clear error for any bytes", function()
    local dump = string.dump(assert(load(random_lua.source(1, false, 2), "=seed")))
    local function analyse(prototype)
      flow(prototype)
      for _, child in ipairs(prototype.children) do analyse(child) end
    end
    local read, refused = 0, 0
    for seed = 1, os.getenv "OFFLOAD_SPEC_FULL" and 20000 or 150 do
      local random, bytes = random_lua.generator(seed), dump
      for _ = 1, random(4) do
        local at, noise = random(#bytes), string.char(random(256) - 1):rep(random(3) == 1 and random(12) or 1)
        bytes = bytes:sub(1, at - 1) .. noise
          .. (random(20) == 1 and "" or bytes:sub(at + (random(8) == 1 and 0 or #noise)))
      end
      local done, problem = pcall(function() analyse(bytecode.read(bytes)) end)
      assert(done or refusal.is(problem), ("seed %d: %s"):format(seed, problem))
      read, refused = read + (done and 1 or 0), refused + (done and 0 or 1)
    end
    assert.is_true(read > 10 and refused > 10)
  end)
end)
