-- Plain Lua is the oracle. OFFLOAD_SPEC_SEEDS=FIRST,LAST picks other seeds.
local harness = require "spec.support.harness"
local offload = require "offload"
local random_lua = require "spec.support.random_lua"

local FULL = os.getenv "OFFLOAD_SPEC_FULL"
local first, last = (os.getenv "OFFLOAD_SPEC_SEEDS" or ""):match "(%d+),(%d+)"

local WHOLE = { 0, 1, -1, 7, -13, 64, 1 << 40, math.maxinteger, math.mininteger, 5, -6, (1 << 53) + 1 }
local REAL = { 0.0, 1.5, -2.25, 0 / 0, math.huge, 1e-3, -7.0, 2.0 ^ 53, -0.5, 3.0, 1e18, -math.huge }
local SMOOTH = { 0.0, 1.5, -2.25, 0.125, 1, 1e-3, -0.7, 2, -0.5, 3.0, 0.3, -1 }

local function compare(dev, seed, dtype)
  local smooth, count = dtype == "f32", #WHOLE
  local source = random_lua.source(seed, smooth, 8)
  local whole, real = dev:array(WHOLE, "i64"), dev:array(smooth and SMOOTH or REAL, dtype)
  local out_whole, out_real = dev:zeros({ count, 3 }, "i64"), dev:zeros({ count, 3 }, dtype)
  local kernel = dev:kernel(assert(load(source, "=seed " .. seed))(offload, whole, real, out_whole, out_real))
  kernel(count)
  local got_whole, got_real = out_whole:totable(), out_real:totable()
  kernel:interpret(count)
  local where = ("seed %d in %s:\n%s"):format(seed, dtype, source)
  assert.same(out_whole:totable(), got_whole, where)
  for i, row in ipairs(out_real:totable()) do
    for j, want in ipairs(row) do
      local got = got_real[i][j]
      local near = smooth and math.abs(got - want) <= 1e-4 * math.max(1, math.abs(want))
      assert(got == want or got ~= got and want ~= want or near,
        ("%a is not %a at %d, %d; %s"):format(got, want, i, j, where))
    end
  end
end

harness.each_device("a random Lua function", function(dev)
  local seeds = FULL and 100 or dev.backend == "host" and 4 or 1
  for seed = tonumber(first) or 1, tonumber(last) or seeds do
    it("gives exactly what plain Lua gives in f64, for seed " .. seed, function()
      if not dev:has "f64" then return pending "the device has no f64" end
      compare(dev, seed, "f64")
    end)
    if seed % 4 == 1 then
      it("gives what plain Lua gives within rounding in f32, for seed " .. seed, function()
        compare(dev, seed, "f32")
      end)
    end
  end
end)

-- $x is an index expression and $c a condition. $k is a small integer.
local INDEX = { "$x + $x", "$x - $x", "$x + $k", "$x * $k", "$x * n", "$x // 2", "$x >> 1", "$x % n", "$x % 4 + 1",
  "$x & 3", "($x - 1) % #a + 1", "math.min($x, $x)", "math.max($x, $x)", "math.max(1, math.min(#a, $x))",
  "$c and $x or $x",
  "#a + 1 - $x", "math.abs($x)", "$x + big", "$x * big", "($x + 1) // 2", "offsets[i % 2 + 1] + $x" }
local CONDITION =
  { "$x < $x", "$x <= $x", "$x > $k", "$x == $x", "$x ~= $x", "$x <= #a", "$x >= 1", "$c and $c", "$c or $c",
  "not $c", "i ~= 1", "j ~= n" }
local STATEMENT = { "if $c then $s end", "if $c then return end $s", "if $c then else $s end", "local k = $x $s",
  "for k = $x % 9, $x % 9 do $s end", "for k = 1, n do $s end", "for k = #a, 1, -1 do $s end",
  "for k = i, n, 3 do $s end",
  "for k = 1, #a, m % 3 + 1 do $s end", "for k = 0, n - 1, 2 do $s end", "local ok = $c if ok then $s end",
  "local k = $x % 9 while k <= n do do $s end k = k + 1 end", "local k = n while k > 0 do do $s end k = k // 2 end",
  "local k = i for _ = 1, 3 do do $s end k = $x end", "local k = $x if k >= 1 and k <= #a then $s end" }

local function indexing_source(random)
  local function expand(kind, depth)
    local leaves = { "i", "j", "k", "k", "n", "m", "#a", "data[i % 4 + 1]", "1", "2" }
    if kind == "k" then return tostring(random(6) - 3) end
    if depth <= 0 and kind == "s" then return "a[" .. expand("x", random(3) - 1) .. "] = 1" end
    if depth <= 0 then return kind == "x" and leaves[random(#leaves)] or "i < j" end
    local rules = kind == "x" and INDEX or kind == "c" and CONDITION or STATEMENT
    return (rules[random(#rules)]:gsub("%$(%a)", function(inner)
      if inner == "s" then return expand("s", depth - 1) end
      return "(" .. expand(inner, kind == "s" and random(2) or depth - random(2)) .. ")"
    end))
  end
  return "local offsets = { 0, 1 } return function(i, j, a, data, n, m, big) local k = i " .. expand("s", random(3))
    .. " end"
end

describe("an index that a launch proves", function()
  it("is never out of bounds in plain Lua", function()
    local dev, proved = offload.device "host", 0
    local data, cases = dev:array({ 2, -1, 7, math.maxinteger }, "i64"),
      last and 20 * (last - first + 1) or FULL and 5000 or 200
    for seed = 1, cases do
      local random = random_lua.generator(seed + 20 * (first or 0) // 1 | 0)
      local source = indexing_source(random)
      local fn = assert(load(source))()
      for _ = 1, 4 do
        local big = ({ 0, 1, math.maxinteger, math.mininteger, 1 << 62 })[random(5)]
        local launch = { { random(4), random(4) }, dev:zeros(random(12)), data, random(7) - 1, random(9) - 4, big }
        local kernel = dev:kernel(fn, { name = "case" .. random(2) })
        if not kernel:source(table.unpack(launch)):find "out of bounds" then
          local ran, problem = pcall(kernel.interpret, kernel, table.unpack(launch))
          assert(ran or problem:find "attempt to perform 'n", ("%s\n%s"):format(problem, source))
          proved = proved + 1
        end
      end
    end
    assert.is_true(proved > cases)
  end)
end)
