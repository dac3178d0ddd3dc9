-- A proof must never hide a stray access, and a refusal must never invent one. Each random kernel has
-- a twin that only notes the least and the greatest index, so the truth is known without any analysis.
-- The array is then made exactly large enough, and one element too small at either end.
local offload = require "offload"

local SEEDS = tonumber(os.getenv "OFFLOAD_SPEC_SEEDS") or (os.getenv "OFFLOAD_SPEC_FULL" and 40 or 2)
local BODIES, LAUNCHES, ROOM = 16, 25, 1 << 16

local function pick(list) return list[math.random(#list)] end

-- No signed operation overflows, and every loop ends, so both twins have one meaning.
local NUMBERS = {
  "(E + E)", "(E - E)", "(E + K)", "(E - K)", "(E * K)", "(E * p + V)", "(-E)", "(E / K)", "(E / -K)", "(E % K)",
  "(E % q)", "(E / q)", "(E >> 2)", "(int)((uint)E << 3)", "(E & 15)", "(E & ~3)", "(E & E)", "(E | E)", "(E ^ K)",
  "min(E, E)", "max(E, E)", "clamp(E, 0, q)", "(int)abs(E)", "(C ? E : E)", "(C)", "mad24(V, p, V)",
  "(int)(char)(E * 20)", "(int)(uchar)E", "(int)(short)(U)", "(int)(U % q)", "(int)(U >> 27)", "(int)(U / 0x7654321u)",
  "(int)min(U, (uint)q)", "(int)(max(U, u) & 31)", "(int)((ulong)E % q)", "(int)(((long)U + E) >> 26)",
}
local UNSIGNED = { "(uint)E", "((uint)E + u)", "(u - (uint)E)", "((uint)E * u)", "((uint)E << 28)" }
local TESTS = {
  "V < E", "V <= E", "V > E", "V >= E", "E < E", "V == E", "V != E", "V + K < n", "V - V < n", "V != 0", "(uint)V < n",
  "U < U", "U >= (uint)n", "(size_t)V < n", "(C && C)", "(C || C)", "!(C)", "((C) & (C))", "data[V & 7] > 3",
}
-- J is a new variable.
local STATEMENTS = {
  "if (C) { S }", "if (C) { } else { S }", "if (C) return; S", "{ int t = E; if (t < V) return; } S",
  "int J = E; S", "int J = E; if (C) J = E; S", "int J = data[V & 7]; if (J >= 0 && J < n) { S }",
  "int J; switch (V) { case 0: J = E; break; case 2: return; default: J = E; } S",
  "for (int J = L; J < L; J++) { S }", "for (int J = L; J <= L; J += K) { S }", "for (int J = L; J >= L; J -= q) { S }",
  "for (int J = x; J < n; J += get_global_size(0)) { S }", "for (int J = L; J > 0; J /= 2) { S }",
  "for (int J = 1; J < L; J *= 2) { S }", "for (int J = L; J < L; J++) { if (C) break; S }",
  "for (int J = L; J < L && C; J++) { if (C) continue; S }", "int J = L; do { S } while (++J < L);",
  "int J = L; while (J < L) J += K; S", "for (int t = L, J = L; t < L; t += K, J += p) { S }",
  "for (uint t = q; t-- > 0;) { int J = t; S }", "for (uchar t = 250; t != K; t++) { int J = t; S }",
  "char ct = 0; for (int t = 0; t < n; t++, ct += 9) { int J = ct; S }",
  "int J = 0; for (int t = 0; t < L; t++) J += K; S",
}

local function expand(template, variables, depth)
  return (template:gsub("%f[%w][EUCVKL]%f[%W]", function(letter)
    if letter == "K" then return tostring(math.random(9)) end
    if letter == "V" then return variables[math.max(math.random(#variables), math.random(#variables))] end
    if letter == "L" then return pick { "0", "1", "n", "q", "x", "n - 1", "p", "y + 3", "20" } end
    if letter == "U" then return expand(pick(UNSIGNED), variables, depth) end
    if letter == "C" then return expand(depth < 0 and "V < n" or pick(TESTS), variables, depth - 1) end
    if depth <= 0 or math.random(4) == 1 then return expand(pick { "V", "V", "V", "n", "K" }, variables, 0) end
    return expand(pick(NUMBERS), variables, depth - 1)
  end))
end

local function make_body()
  local body, variables = "S", { "g", "l", "y", "x" }
  for level = 1, math.random(0, 3) do
    local statement = expand(pick(STATEMENTS), variables, 1)
    if statement:find "J" then variables[#variables + 1] = "j" .. level end
    statement = statement:gsub("J", "j" .. level):gsub("%f[%w_]c?t%f[%W]", "%0" .. level)
    body = body:gsub("%f[%w]S%f[%W]", { S = statement })
  end
  local index = expand(pick { "E", "E", "V + E", "V", "U" }, variables, 2)
  return (body:gsub("%f[%w]S%f[%W]", { S = ("AT((long)(%s));"):format(index) }))
end

local KERNEL = [[
#pragma clang diagnostic ignored "-Weverything"
kernel void walk(global long *a, long offset, global const int *data, int which, int n, int p, int q, uint u) {
  int x = get_global_id(0), y = get_global_id(1), l = get_local_id(0), g = get_group_id(0);
%s
}]]
local WRITES = "#define AT(i) a[offset + i] = 1\n"
local NOTES = "#define AT(i) (atom_min(a, i), atom_max(a + 1, i))\n"

describe("a launch of a random kernel", function()
  for seed = 1, SEEDS do
    it("raises exactly when it strays, with the seed " .. seed, function()
      math.randomseed(seed)
      local dev, bodies, lines = offload.device "host", {}, {}
      for which = 1, BODIES do
        bodies[which] = make_body()
        lines[which] = ("if (which == %d) { %s }"):format(which, bodies[which])
      end
      local source = KERNEL:format(table.concat(lines, " else\n"))
      local walk, twin = dev:program(WRITES .. source).walk, dev:program(NOTES .. source, { checks = false }).walk
      local room, data = dev:zeros(ROOM, "i64"), dev:array({ 3, -1, 7, 40, 0, 5, 2, 9 }, "i32")
      local refused, passed = 0, 0

      for launch = 0, BODIES * LAUNCHES - 1 do
        local which, group = launch // LAUNCHES + 1, pick { 1, 2, 3, 8 }
        local range = { group * math.random(4), math.random(3), group = { group, 1 } }
        local n, p, q = math.random(-2, 30), math.random(-4, 9), math.random(12)
        local u = pick { 0, 1, 5, 0x7ffffffd, 0x80000000, 0xfffffff9, 0xffffffff, math.random(0, 0xffffffff) }
        local noted = dev:array({ math.maxinteger, math.mininteger }, "i64")
        twin(range, noted, 0, data, which, n, p, q, u)
        local least, greatest = noted[1], noted[2]

        local function expect(strays, offset, size)
          local launched, message = pcall(walk, range, room:slice(1, size), offset, data, which, n, p, q, u)
          local ended = launched
          if launched then ended, message = pcall(dev.sync, dev) end
          refused, passed = refused + (launched and 0 or 1), passed + (ended and 1 or 0)
          if ended ~= strays and (ended or message:find "out of bounds") then return end
          error(("%s\nover %d x %d by %d with n=%d p=%d q=%d u=%d touches %d to %d, at %d in %d elements: %s"):format(
            bodies[which], range[1], range[2], group, n, p, q, u, least, greatest, offset, size, message))
        end
        if least > greatest then
          expect(false, -ROOM, 1)
        elseif greatest - least >= ROOM - 1 then
          expect(true, -least, ROOM - 1)
        else
          expect(false, -least, greatest - least + 1)
          expect(true, 1 - least, greatest - least + 1)
          expect(true, -1 - least, ROOM)
        end
      end
      assert.is_true(refused > 100 and passed > 100)
    end)
  end
end)
