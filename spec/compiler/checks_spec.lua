local offload = require "offload"
local harness = require "spec.support.harness"

-- In each kernel, x and y are neighbouring views that hold 1 to 8 and 11 to 18. `n` is read from
-- memory, so that no launch can foresee a fault. A case has a title, one line of code, a value of
-- `n` that is in range and one that is not, the `r` that each leaves, and the end of the error.
local CASES = {
  { "a load", "r = x[n];", 7, 8, 8, 0, "read: x[8] of 8 elements" },
  { "a store before the start", "y[n] = 11; r = 1;", 0, -1, 1, 1, "wrote: y[-1] of 8 elements" },
  { "an index far away", "r = x[(long)n << 32];", 0, 9, 1, 0, "read: x[38654705664] of 8" },
  { "an index that overflows", "r = x[n * 65536 + 2];", 0, 32768, 3, 0, "read: x[-2147483646] of 8" },
  { "constant memory", "r = table[n];", 2, 3, 30, 0, "read: table[3] of 3 elements" },
  { "a variable", "r = counts[n];", 1, 2, 6, 0, "read: counts[2] of 2 elements" },
  { "a variable's pointer", "r = held[n];", 1, 1 << 20, 6, 0, "read: through a pointer" },
  { "a local array", "local int t[4]; t[3] = 9; r = t[n];", 3, 4, 9, 0, "read: t[4] of 4 elements" },
  { "scratch", "s[n] = 4; r = s[n];", 3, 4, 4, 0, "wrote: s[4] of 4 elements" },
  { "a private array", "int a[3] = {4, 5, 6}; a[n] = 7; r = a[2];", 2, 3, 7, 6, "wrote: a[3] of 3 elements" },
  { "a constant index", "int a[2] = {4, 5}; if (n) put(a, 2); r = a[1];", 0, 1, 5, 5, "wrote: a[2] of 2",
    line = "put" },
  { "a helper", "r = get(y + 2, n);", 5, 6, 18, 0, "read: y[8] of 8 elements", line = "get" },
  { "a cast", "r = ((global uchar *)x)[n];", 28, 32, 8, 0, "read: x[8] of 8 elements" },
  { "an integer", "r = *(global int *)(((ulong)x + 4 * n) & ~3UL);", 7, 8, 8, 0, "read: x[8] of 8" },
  { "a choice", "r = (n & 1 ? x : y)[n];", 6, 9, 17, 0, "read: x[9] of 8 elements" },
  { "pointers that swap", "global int *p = x, *q = y, *t; for (int i = 0; i < n; i++) t = p + 2, p = q, q = t; r = *p;",
    7, 9, 17, 0, "read: y[8] of 8 elements" },
  { "an array of pointers", "global int *p[2] = {x, y}; r = p[n & 1][n];", 7, 8, 18, 0, "read: x[8] of 8" },
  { "a pointer in memory", "volatile local ulong p; p = (ulong)y; r = ((global int *)p)[n];",
    7, 8, 18, 0, "read: through a pointer" },
  { "a choice with a pointer in memory", "int a[2] = {4, 5}, b = 6, *p; volatile ulong q = (ulong)&b;" ..
    "p = n ? a : (int *)q; r = p[n];", 1, 1 << 20, 5, 0, "read: through a pointer" },
  { "null", "r = *(n ? (global int *)0 : x);", 0, 1, 1, 0, "read: through a pointer that is null" },
  { "a trap", "if (n) __builtin_trap(); r = 1;", 0, 1, 1, 1, "wrote: through a pointer that is null" },
  { "vload", "int4 v = vload4(1, x + n); r = v.x + v.y + v.z + v.w;", 0, 2, 26, 15, "read: x[8] of 8" },
  { "vload3", "r = vload3(n, x).x;", 1, 2, 4, 7, "read: x[8] of 8" },
  { "vstore", "vstore2((int2)(17, 18), 3, y + n); r = 1;", 0, 1, 1, 1, "wrote: y[8] of 8" },
  { "vload_half", "r = vloada_half3(n, (global half *)x).x * 0x1p24f;", 3, 4, 7, 0, "read: x[8] of 8" },
  { "a vector", "r = ((global int2 *)x)[n].y;", 3, 4, 8, 0, "read: x[8] of 8" },
  { "a misaligned load", "int4 v = *(global int4 *)(x + n); r = v.x + v.w;", 2, 1, 9, 0,
    "read: byte 4 of x is not aligned to 16 bytes" },
  { "a misaligned store", "int4 v = (int4)(13, 14, 15, 16); *(global int4 *)(y + n) = v; r = 1;", 2, 0, 1, 1,
    "wrote: byte 0 of y is not aligned to 16 bytes" },
  { "a misaligned atomic", "r = atomic_or((global int *)((global char *)x + n), 0);", 4, 5, 2, 0,
    "wrote: byte 5 of x is not aligned to 4 bytes" },
  { "a misaligned struct", "five f = *(global five *)((global char *)x + n); r = f.a[n & 3];", 4, 6, 2, 0,
    "read: byte 6 of x is not aligned to 4 bytes" },
  { "a misaligned vload at the end", "r = vload2(0, (global int *)((global char *)x + n)).x;", 24, 26, 7, 0,
    "read: byte 26 of x is not aligned to 4 bytes" },
  { "a misaligned local vector", "local char c[3]; local int t[8]; c[n % 3] = 1; t[n] = 9;" ..
    "r = (*(local int4 *)(t + n)).x * c[n % 3];", 4, 3, 9, 0, "read: byte 12 of t is not aligned to 16 bytes" },
  { "a misaligned private vector", "int a[8] = {1, 2, 3, 4, 5}; a[n + 1] = 0; r = (*(int4 *)(a + n)).x;", 4, 1, 5, 0,
    "read: byte 4 of a is not aligned to 16 bytes" },
  { "an atomic", "r = atomic_or(x + n, 0);", 7, 8, 8, 0, "wrote: x[8] of 8" },
  { "a struct", "five f = *(global five *)(x + n); r = f.a[n & 3];", 3, 4, 7, 0, "read: x[8] of 8" },
  { "a built-in's result", "int e[2] = {0, 0}; frexp(8.0f, e + n); r = e[1];", 1, 2, 4, 0, "wrote: e[2] of 2" },
  { "a group's copy", "s[2] = 0; event_t e = async_work_group_strided_copy(s, x + n, 3, 3, 0);" ..
    "wait_group_events(1, &e); r = s[2];", 1, 2, 8, 0, "read: x[8] of 8" },
  { "a string", 'if (n) r = printf("%s", letters + n - 1); r = 1;', 0, 1, 1, 1, "read: letters[2] of 2" },
  { "a loop", "for (int i = 1; i <= n; i += 3) r += x[i];", 9, 10, 15, 15, "read: x[10] of 8" },
  { "an unrolled loop", "for (int i = 0; i + 2 <= n; i += 2) r += x[i] + x[i + 1];", 9, 10, 36, 36, "read: x[8] of 8" },
  { "a loop that counts down", "for (int i = 7; i > n; i--) r += y[i];", -1, -2, 116, 116, "read: y[-1] of 8" },
  { "a counter that wraps", "for (uchar i = 6; i < n; i += 255) { r += x[i]; if (++s[0] == 8) break; }",
    0, 256, 0, 28, "read: x[255] of 8" },
  { "a loop with a gather", "for (int i = 0; i < at[0]; i++) r += y[x[i]];", 7, 8, 105, 105, "read: y[8] of 8" },
}

local LINES = {
  "typedef struct { int a[5]; } five;",
  "constant int table[3] = {10, 20, 30}; constant char letters[2] = {'a', 'b'};",
  "global int counts[2] = {5, 6}; global int *global held = counts;",
  "__attribute__((noinline)) int get(global const int *p, int i) { return p[i]; }",
  "void put(int *p, int i) { p[i] = 1; }",
}
local HELPERS = { get = 4, put = 5 }
for number, case in ipairs(CASES) do
  table.insert(LINES, "kernel void case" .. number .. "(global int *x, global int *y, local int *s, global int *at) {")
  table.insert(LINES, "int n = at[0], r = 0; s[0] = 0;")
  table.insert(LINES, case[2])
  case.line = HELPERS[case.line] or #LINES
  table.insert(LINES, "at[1] = r; }")
end

local AROUND = { 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 11, 12, 13, 14, 15, 16, 17, 18, 0, 0 }

harness.each_device("checked code", function(dev)
  if dev.backend == "opencl" then return pending("the driver compiles the source") end
  local program = harness.once(function() return dev:program(table.concat(LINES, "\n"), { name = "cases.cl" }) end)

  for number, case in ipairs(CASES) do
    local title, _, good, bad, good_result, bad_result, message = table.unpack(case)
    it("guards " .. title, function()
      local all, at = dev:array(AROUND, "i32"), dev:array({ good, -1 }, "i32")
      local function run()
        program()["case" .. number](1, all:slice(3, 10), all:slice(11, 18), offload.scratch(16), at)
        dev:sync()
      end
      run()
      assert.equal(good_result, at[2])
      at[1] = bad
      local verb, what = message:match "^(%a+): (.*)"
      local how = what:find "aligned" and "through a misaligned pointer" or "out of bounds"
      harness.raises(run, ("kernel 'case%d' %s %s at cases.cl:%d: %s"):format(number, verb, how, case.line, what))
      assert.equal(bad_result, at[2])
      assert.same(AROUND, all:totable())
    end)
  end

  it("names the first element outside when it refuses a wide access that begins inside", function()
    local kernel = dev:kernel "kernel void k(global float *x) { x[0] = vload4(0, x + 5).w; }"
    harness.raises(function() kernel(1, dev:zeros(8)) end, "x[8] of 8")
  end)

  it("tests the alignment of a view in a launch that is proved in bounds", function()
    local double = dev:kernel "kernel void twice(global float *x) { ((global float4 *)x)[get_global_id(0)] *= 2; }"
    local all = dev:full(257, 1)
    double(64, all:slice(1, 256))
    harness.raises(function()
      double(64, all:slice(2, 257))
      dev:sync()
    end, "through a misaligned pointer", "of x is not aligned to 16 bytes")
    assert.same({ 2, 2, 1 }, { all[1], all[256], all[257] })
  end)

  it("keeps a vector of work-items from crossing either end", function()
    local shift = dev:kernel "kernel void shift(global int *x, global int *by) { x[*by + (int)get_global_id(0)]++; }"
    for _, by in ipairs { -5, 37 } do
      local all = dev:zeros(300, "i32")
      harness.raises(function()
        shift(100, all:slice(101, 200), dev:array({ by }, "i32"))
        dev:sync()
      end, "out of bounds", "of 100 elements")
      for index, value in ipairs(all:totable()) do
        local reached = index > 100 + math.max(by, 0) and index <= 200 + math.min(by, 0)
        assert(value == 0 or (reached and value == 1), "element " .. index)
      end
    end
  end)

  it("ends a loop that a failed load's zeros would make endless", function()
    if dev.backend == "level_zero" then return pending("its kernels cannot be stopped") end
    local find = dev:kernel "kernel void find(global int *x) { long i = 0; while (x[i] != 1) i++; x[0] = i; }"
    harness.raises(function()
      find(1, dev:zeros(8, "i32"))
      dev:sync()
    end, "x[8] of 8 elements")
  end)

  it("finds the fault in a loop whose ends are in memory", function()
    local sums = dev:kernel [[kernel void sums(global const int *starts, global const int *x, global int *y) {
      int row = get_global_id(0), sum = 0;
      for (int j = starts[row]; j < starts[row + 1]; j++) sum += x[j];
      y[row] = sum;
    }]]
    local y = dev:zeros(4, "i32")
    harness.raises(function()
      sums(4, dev:array({ 0, 2, 2, 3, 5 }, "i32"), dev:array({ 1, 2, 3, 4, 5 }, "i32"):slice(1, 4), y)
      dev:sync()
    end, "x[4] of 4 elements, in work-item 3")
    assert.same({ 3, 0, 3, 4 }, y:totable())
  end)
end)
