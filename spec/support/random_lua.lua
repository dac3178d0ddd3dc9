-- Seeded random Lua functions, over all that a kernel may contain.
local random_lua = {}

local INTEGERS = { "0", "1", "2", "3", "7", "-1", "-2", "-5", "63", "64", "65", "100", "255", "-128", "2147483647",
  "-2147483648", "4294967296", "9007199254740993", "math.maxinteger", "math.mininteger" }
local FLOATS = { "0.0", "1.0", "0.5", "-1.5", "2.25", "0.1", "-3.0", "1e10", "9007199254740992.0", "1e300",
  "math.huge", "-math.huge", "(0 / 0)", "2 ^ 63" }
local SMOOTH = { "0.5", "1.25", "-0.75", "0.1", "1" }

-- $i is an integer expression, $f a float and $b a boolean. $I and $F are variables, $K is a small
-- integer, $N a new name, and $S a block. A line that starts with ! is left out of smooth functions,
-- in which rounding must not change a decision.
local RULES = {
  i = { "$i + $i", "$i - $i", "$i * $i", "-$i", "~$i", "$i & $i", "$i | $i", "$i ~ $i", "$i << $K", "$i >> $K",
    "$i << $i % 140 - 70", "$i >> $i", "$i // ($i | 1)", "$i % ($i | 1)", "$i // 4", "$i % 8", "$i // -3", "$i % 7",
    "($i & 255) // ($i % 5 + 1)", "($i % 100 - 50) % ($i % 3 - 4)", "($i % 100 - 50) // 7", "($i & 1023) * ($i % 9)",
    "math.fmod($i, $i | 1)", "math.abs($i)", "math.min($i, $i)", "math.max($i, $i, $i)", "$b and $i or $i",
    "$b and $i or $b and $i or $i", "whole[$i % #whole + 1]", "list[$i % #list + 1]", "config.count", "#whole",
    "(pair($i, $i))", "select(2, pair($i, $i))", "sum($i, pair($i, $i))", "maybe($b, $i) or $i", "record.n",
    "steps[$i % 3 + 1][2]", "stack[$i % 10 + 1]", "small[$i % 3 + 1]", "first_above($i)", "points[$i % 2 + 1].n",
    "!math.floor(bounded($f))", "!math.ceil(bounded($f))", "!math.tointeger($f) or $i", "!(math.modf(bounded($f)))" },
  f = { "($f + $f) / 2", "$f - $f / 4", "$f * 0.5", "-$f", "math.abs($f)", "$b and $f or $f", "real[$i % #real + 1]",
    "config.rate", "math.max($f, $f)", "math.min($f, $f)", "$i % 5 / 4", "$f + $i % 3", "record.x", "vector.y",
    "(vector * 0.5 + 1):dot(offload.vec(1, 0.5, 0.25)) / 4", "points[$i % 2 + 1].x", "?math.sin($f)",
    "?math.cos($f) * $f",
    "?math.exp(-math.abs($f))", "?math.atan($f, 2)", "?offload.math.tanh($f)", "?math.log(2 + math.abs($f))",
    "!$f * $f", "!$f / $f", "!$f // $f", "!$f % $f", "!$i / $i", "!$f + $i", "!$i * $f", "!$f ^ 2", "!math.sqrt($f)",
    "!math.fmod($f, $f)", "!$f // 2", "!$f % -3", "!math.floor($f) + 0.0", "!select(2, math.modf($f))",
    "!offload.math.max($f, $f)", "!vector:cross(offload.vec($f, 1, $f)):length()" },
  b = { "$i < $i", "$i <= $i", "$i == $i", "$i ~= $i", "$i > 3", "$i >= -2", "not $b", "$b and $b", "$b or $b",
    "$b == $b", "math.ult($i, $i)", "config.flag", "config.absent", "maybe($b, $i) == nil", "flag",
    "config.mode == 'fast'",
    "!$f < $f", "!$f >= $f", "!$f == $f", "!$f ~= $f", "!$i < $f", "!$f <= $i", "!$i == $f", "!$f > 1",
    "!not ($f < 0.5)" },
  S = { "$I = $i", "$F = $f", "flag = not not $b", "$I, $I = $i, $i", "a, b, x, y = b, a, y, x",
    "$I, $I = pair($i, $i)",
    "if $b then $S end", "if $b then $S else $S end", "if $b then $S elseif $b then $S else $S end",
    "for $N = $K, $K do $I = $i + $N $S end", "for $N = $i % 5, $i % 7, 2 do $S $I = $N ~ $i end",
    "for $N = 3, $i % 4, -1 do if $b then break end $S end", "for $N = $K, $K, $i % 2 * 4 - 2 do $I = $i - $N end",
    "for $N = math.maxinteger - 2, math.maxinteger do $I = $i + $N end", "for $N = 1, 2.5 do $I = $i * $N end",
    "for $N = math.mininteger + 1, math.mininteger, -1 do $I = $i + $N end",
    "for $N = 0, 1, 0.1 do $F = ($f + $N) / 2 end", "for $N = 1.5, -1, -0.75 do $S $F = $N end",
    "for $N = 1, 3 do if $b then goto continue end do $S end ::continue:: end",
    "for $N = 1, 3 do for _ = 1, 2 do if $b then goto out$N end $S end end ::out$N::",
    "local $N = 0 while $N < 3 and $b do $N = $N + 1 $S end",
    "local $N = $i % 4 repeat $N = $N - 1 $S until $N < 0 or $b",
    "local $N = 0 while true do $N = $N + 1 if $N > 2 or $b then break end $S end",
    "for $N, item in ipairs(list) do $I = $i + item * $N end", "stack[$i % 10 + 1] = $i", "small[2] = $i",
    "record.n, record.x = $i, $f", "bump(record, $i)", "record = { n = $i, x = $f }", "points[$i % 2 + 1].n = $i",
    "vector = vector / 2 - offload.vec($f, $f, 1)", "vector.y = $f",
    "local $N = 0 for _ = 1, $i % 3 do $N = $N + $f end $F = $N / 2",
    "local $N for k = 1, 3 do if not $N or $b then $N = $i + k end end $I = $N",
    "local function $N(by) c = c + by return c end $I = $N($i) + $N(1)",
    "if $i % 7 == 0 then return finish(a, b, c, x, y, z) end" },
}

local PRELUDE = [[
local offload, whole, real, out_whole, out_real = ...
local list, steps = { 3, -1, 4, 1, -5, 9 }, { { 1, 2 }, { 3, 4 }, { 5, -6 } }
local config = { count = 12, rate = 0.75, flag = true, mode = "fast" }
local function pair(a, b) if a < b then return b - a, a end return a ~ 1, b end
local function sum(...) local a, b, c = ... return a + b + c + select("#", ...) end
local function maybe(condition, value) if condition then return value end end
local function bounded(x) return x > -1e9 and x < 1e9 and x or 0.5 end
local function bump(record, by) record.n = record.n + by end
local function first_above(limit) for k = 1, #whole do if whole[k] > limit then return k end end return 0 end
return function(i)
  local function finish(a, b, c, x, y, z) out_whole[i], out_real[i] = { a, b, c }, { x, y, z } end
  local a, b, c, x, y, z, flag = whole[i], i, whole[#whole + 1 - i], real[i], i / 4, real[#real + 1 - i], i > 2
  local record, vector, small = { n = i, x = y }, offload.vec(y, 1, -y), { i, 2, 3 }
  local stack, points = { 1, 2, 3, 4, 5, 6, 7, 8, 9, i }, { { n = 1, x = 0.5 }, { n = i, x = y } }
]]

local ENDING = [[
  finish(a ~ record.n, b ~ stack[i % 10 + 1] ~ points[1].n, c ~ (flag and 1 or 0), x, y, z)
end
]]

-- A generator of its own, so that a seed means the same in every version of Lua.
function random_lua.generator(seed)
  local state = seed * 0x9E3779B97F4A7C15 + 1
  return function(count)
    state = state * 6364136223846793005 + 1442695040888963407
    return (state >> 33) % count + 1
  end
end

-- The source of a chunk that takes offload and four arrays, and returns a kernel's function.
function random_lua.source(seed, smooth, statements)
  local random, names = random_lua.generator(seed), 0
  local function any(list) return list[random(#list)] end
  local leaves = {
    I = function() return any { "a", "b", "c" } end, F = function() return any { "x", "y", "z" } end,
    K = function() return tostring(random(7) - 3) end, b = function() return "flag" end,
  }
  function leaves.i() return random(3) == 1 and any(INTEGERS) or any { "a", "b", "c", "i" } end
  function leaves.f() return random(3) == 1 and any(smooth and SMOOTH or FLOATS) .. " * 1.0" or leaves.F() end
  function leaves.S() return leaves.I() .. " = " .. leaves.i() .. " + 1" end
  local function expand(kind, depth)
    if not RULES[kind] or depth <= 0 or kind ~= "S" and random(4) == 1 then return leaves[kind]() end
    local rule
    repeat rule = any(RULES[kind]) until not rule:find(smooth and "^!" or "^%?")
    names = names + 1
    local name = "v" .. names
    local text = rule:gsub("^[!?]", ""):gsub("%$(%a)", function(inner)
      if inner == "N" then return name end
      if inner == "S" then return expand("S", depth - 1) .. " " .. expand("S", depth - 1) end
      local part = expand(inner, kind == "S" and 2 or depth - 1)
      return RULES[inner] and "(" .. part .. ")" or part
    end)
    return kind == "S" and "do " .. text .. " end" or text
  end
  local lines = {}
  for i = 1, statements do lines[i] = "  " .. expand("S", 3) .. "\n" end
  return PRELUDE .. table.concat(lines) .. ENDING
end

return random_lua
