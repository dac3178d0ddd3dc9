-- printf in kernels. Output goes to the process's own, so each test runs a child.
local harness = require "spec.support.harness"

local function output_of(dev, script, environment)
  local opening = ("local dev = require('offload').device %q\n"):format(dev.id)
  local output, status = harness.run(opening .. script, environment)
  assert.equal(0, status, output:sub(-400))
  return output
end

-- Each is the arguments of a call, and what it prints.
local STANDARD = {
  { [["plain"]], "plain" },
  { [["%d %i %u %o %x %X", -5, 6, 4000000000u, 8, 255, 255]], "-5 6 4000000000 10 ff FF" },
  { [["%ld %lu", -5000000000l, 18446744073709551615ul]], "-5000000000 18446744073709551615" },
  { [["[%5d] [%-5d] [%05d] [%+d] [%.3d] [%#x]", 42, 42, 42, 42, 7, 255]],
    "[   42] [42   ] [00042] [+42] [007] [0xff]" },
  { [["%f %.2f %8.3f %e", 1.5f, 2.125f + one, -0.25f, 1024.0f]], "1.500000 3.12   -0.250 1.024000e+03" },
  { [["%s, [%6s] [%-6s] [%.2s] %c", "text", "ab", "ab", "abcdef", 'z']], "text, [    ab] [ab    ] [ab] z" },
  { [["%v4hld", (int4)(1, -2, 3, 4)]], "1,-2,3,4" },
  { [["%.1v4hlf", (float4)(1, 2, 3, 4.5f) * one]], "1.0,2.0,3.0,4.5" },
}
local OURS = {
  { [["%hhd %hhu %hd %hu", 255, -1, 65535, -1]], "-1 255 -1 65535" },
  { [["%g %G %a %.17g", 1e-10, 1e-10, 1.0, 0.1]], "1e-10 1E-10 0x1p+0 0.10000000000000001" },
  { [["%f %f %F %f", INFINITY, -INFINITY, NAN, -0.0f]], "inf -inf NAN -0.000000" },
  { [["%v3hhd %#v2hx %v2lu", (char3)(-1, 2, -128), (ushort2)(1, 65535), (ulong2)(-1)]],
    "-1,2,-128 0x1,0xffff 18446744073709551615,18446744073709551615" },
  { [["%4.1v2lf|%v16hhu", (double2)(0.5, -2), (uchar16)(7)]], " 0.5,-2.0|" .. ("7"):rep(16, ",") },
  { [["%s|%s|%s|%s", "", "7 chars", "8  chars", one > 0 ? "yes" : "no"]], "|7 chars|8  chars|yes" },
  { [[one > 0 ? "first %d %s" : "second %d %s", 1, "x"]], "first 1 x" },
  { [["%s", "%d stays text"]], "%d stays text" },
  { [["%p", (global int *)4096]], "0x1000" },
  { [["%d %s %n %99999d %f %d", 1.5f, 2, 3, 4, 0.5f]], "%d %s %n %99999d 0.500000 %d" },
}

local function check_cases(dev, cases, before, environment)
  local calls, lines = {}, {}
  for i, case in ipairs(cases) do
    calls[i], lines[i] = ('printf(%s); printf("\\n");'):format(case[1]), case[2] .. "\n"
  end
  local source = ("kernel void show(float one) { %s }"):format(table.concat(calls, "\n"))
  local script = ("%s dev:kernel(%q)(1, 1); dev:sync()"):format(before or "", source)
  assert.equal(table.concat(lines), output_of(dev, script, environment))
end

harness.each_device("printf", function(dev)
  it("formats numbers, text and vectors", function()
    check_cases(dev, STANDARD)
  end)

  it("writes a doubled percent sign once", function()
    if harness.is_mesa_22(dev) then return pending "the driver may write both" end
    check_cases(dev, { { [["%d%% of %d, 100%%", 5, 6]], "5% of 6, 100%" } })
  end)

  it("keeps its text however the script ends", function()
    local script = ([==[
      local dev = require("offload").device %q
      local slow = dev:kernel [=[ kernel void slow(global volatile int *x) {
        for (int i = 0; i < 200000; i++) *x += 1;
        printf("the end\n");
      } ]=]
      slow(1, dev:zeros(1, "i32"))
    ]==]):format(dev.id)
    for _, ending in ipairs { "os.exit(3)", "os.exit(true, true)", "coroutine.wrap(os.exit)()", "error 'failed'" } do
      assert.matches("the end\n", (harness.run(script .. ending)), 1, true)
    end
  end)

  if not dev:has "host_calls" then return end

  it("formats the rarer conversions, and copies those that do not suit their argument", function()
    check_cases(dev, OURS)
  end)

  it("ignores the locale", function()
    local folder = harness.folder()
    local _, status = harness.shell(("localedef -i de_DE -f ISO-8859-1 %s/de_DE"):format(harness.quote(folder)))
    if status ~= 0 then return pending "localedef cannot make a locale with a decimal comma" end
    check_cases(dev, STANDARD, "assert(os.setlocale('de_DE', 'numeric'));", { LOCPATH = folder })
  end)

  it("keeps each call whole, and the order of launches, programs and graphs", function()
    local output = output_of(dev, [==[
      local many = dev:kernel [=[ kernel void many(void) { printf("item %d\n", (int)get_global_id(0)); } ]=]
      local mark = dev:kernel [=[ kernel void mark(int n) { printf("mark %d\n", n); } ]=]
      mark(1, 1); many(5000); mark(1, 2)
      dev:graph(function() mark(1, 3) end):run(2)
      dev:sync()
      print "waited"
      mark(1, 4)
    ]==])
    local items = assert(output:match "^mark 1\n(.*)mark 2\nmark 3\nmark 3\nwaited\nmark 4\n$")
    local seen = {}
    assert.equal("", (items:gsub("item (%d+)\n", function(id)
      seen[id + 1] = true
      return ""
    end)))
    for id = 1, 5000 do
      assert.is_true(seen[id])
    end
  end)

  it("loses nothing of a flood, and keeps its order", function()
    local output = output_of(dev, [==[
      local flood = dev:kernel(([=[ kernel void flood(global int *failed, int round) {
        if (printf("%d %d%.1s\n", round, (int)get_global_id(0), "TEXT") != 0) atomic_inc(failed);
      } ]=]):gsub("TEXT", ("x"):rep(1000)), nil)
      local failed = dev:zeros(1, "i32")
      flood(20000, failed, 1)
      flood(10000, failed, 2)
      print(failed[1])
      flood(1, failed, 3)
    ]==])
    local counts, sums, latest = { 0, 0, 0 }, { 0, 0, 0 }, 1
    assert.equal("0\n", (output:gsub("(%d) (%d+)x\n", function(digit, item)
      local round = tonumber(digit)
      assert(round >= latest, "the launches are out of order")
      latest, counts[round], sums[round] = round, counts[round] + 1, sums[round] + item
      return ""
    end)))
    assert.same({ { 20000, 10000, 1 }, { 19999 * 10000, 9999 * 5000, 0 } }, { counts, sums })
  end)

  it("keeps its text when a function that serves the kernel exits", function()
    assert.equal("before\n", output_of(dev, [==[
      local program = dev:program [=[ kernel void k(void) { printf("before\n"); offload_call(1, 0); } ]=]
      program:serve(1, function() os.exit(0) end).k(1)]==]))
  end)
end)
