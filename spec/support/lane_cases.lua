-- Kernels that lean on each way in which the host device runs a vector of work-items.
-- Every case is a body, which has `i` and leaves a long in `r`, and the same in Lua.
local lane_cases = {}

local COUNT = 77 -- work-items: several vectors and a part of one, at any width
local SIZE = 1000 -- of x, where x[k] is 3k + 1

local function x(k) return 3 * k + 1 end

local function quotient(a, b)
  local magnitude = math.abs(a) // math.abs(b)
  return (a < 0) == (b < 0) and magnitude or -magnitude
end

local function signed(value, bits) return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1) end

local CASES = {
  reversed = { "r = x[n - 1 - i];", function(i) return x(COUNT - 1 - i) end },
  wraps_in_an_idle_lane = {
    "uint u = i; if (u > 0) r = x[u - 1];",
    function(i) return i > 0 and x(i - 1) or 0 end,
  },
  wraps_between_busy_lanes = {
    "r = x[(uchar)(i + 250)] + x[200 + (char)(i + 100)];",
    function(i) return x((i + 250) % 256) + x(200 + signed(i + 100, 8)) end,
  },
  wraps_downward = { "r = x[(uchar)(40 - i)];", function(i) return x((40 - i) % 256) end },
  periodic = {
    "r = x[(i + 70) % n] + 7 * x[i / (n - 50)] + x[i & 15];",
    function(i) return x((i + 70) % COUNT) + 7 * x(i // (COUNT - 50)) + x(i & 15) end,
  },
  shared_start = {
    "for (int k = x[i / 24] + i % 24; k < x[i / 24 + 20]; k += 24) r += x[k];",
    function(i)
      local sum = 0
      for k = x(i // 24) + i % 24, x(i // 24 + 20) - 1, 24 do sum = sum + x(k) end
      return sum
    end,
  },
  clamped = { "r = x[clamp(i - 3, 0, n - 9)];", function(i) return x(math.min(math.max(i - 3, 0), COUNT - 9)) end },
  interleaved = {
    "int3 v = vload3(i, x); int4 w = ((global const int4 *)x)[n - i]; r = v.x * v.z - v.y + w.y * w.w;",
    function(i)
      local last = 4 * (COUNT - i)
      return x(3 * i) * x(3 * i + 2) - x(3 * i + 1) + x(last + 1) * x(last + 3)
    end,
  },
  whole_vectors = {
    "int8 v = vload8(i, x + 1); r = v.s0 + 3 * v.s3 + 5 * v.s6 + 7 * v.s7;"
      .. " if (i % 32 != 20) r += vload16(i, (global const short *)x).sa;",
    function(i)
      local sum = x(8 * i + 1) + 3 * x(8 * i + 4) + 5 * x(8 * i + 7) + 7 * x(8 * i + 8)
      return sum + (i % 32 ~= 20 and x(8 * i + 5) or 0)
    end,
  },
  gathered_vectors = {
    "if (i % 7) { int4 v = vload4(x[i], x); int2 w = vload2(0, x + 2 * x[i]); int3 u = ((global const int3 *)x)[x[i]];"
      .. " r = v.x + 3 * v.w + 5 * w.y + 7 * u.z; }",
    function(i)
      local k = x(i)
      return i % 7 ~= 0 and x(4 * k) + 3 * x(4 * k + 3) + 5 * x(2 * k + 1) + 7 * x(4 * k + 2) or 0
    end,
  },
  gathered = { "r = x[x[i] * 7 % 1000];", function(i) return x(x(i) * 7 % SIZE) end },
  unreached_load = {
    "if (i > n) r = *(global const int *)(size_t)(n - 77); else r = 5;",
    function() return 5 end,
  },
  signed_division = {
    "int a = (i - 40) * 53687091, b = x[i] % 2 ? x[i] : -x[i]; r = (long)(a / b) * 1000 + a % b + a / n;",
    function(i)
      local a, b = (i - 40) * 53687091, x(i) % 2 == 1 and x(i) or -x(i)
      return quotient(a, b) * 1000 + math.fmod(a, b) + quotient(a, COUNT)
    end,
  },
  exact_division = {
    "uint b = x[i], a = 0xffffffffu / b * b; r = (long)(a / b) + (a - 1) / b + ((ulong)a << 20) / b;",
    function(i)
      local a = 0xffffffff // x(i) * x(i)
      return a // x(i) + (a - 1) // x(i) + (a << 20) // x(i)
    end,
  },
  reinterpreted = {
    "uchar4 b = as_uchar4(x[i] * 65793); r = as_long((int2)(as_int(b.wzyx), i)) + b.y;",
    function(i)
      local bytes = ("<I4"):pack(x(i) * 65793)
      return (i << 32 | (">I4"):unpack(bytes)) + bytes:byte(2)
    end,
  },
  chosen_component = {
    "int4 v = (int4)(i, 2 * i, 5, x[i]); v[(i + 1) & 3] = -1; r = v[x[i] % 4];",
    function(i)
      local v = { [0] = i, 2 * i, 5, x(i) }
      v[(i + 1) & 3] = -1
      return v[x(i) % 4]
    end,
  },
  leaves_loops_apart = {
    "int k, j = 0; for (k = 0; k < n; k++) { for (j = 0; j < k; j++) if (j * k > i) goto done; r += j; }"
      .. " done: r = r * 10000 + k * 100 + j;",
    function(i)
      local sum = 0
      for k = 0, COUNT - 1 do
        for j = 0, k - 1 do
          if j * k > i then return sum * 10000 + k * 100 + j end
        end
        sum = sum + k
      end
    end,
  },
  enters_a_loop_twice = {
    "int k = i; if (i % 3) goto inside; while (k < 100) { r += x[k]; inside: k += 7; r++; }",
    function(i)
      local k, sum = i, 0
      if i % 3 ~= 0 then k, sum = k + 7, 1 end
      while k < 100 do k, sum = k + 7, sum + x(k) + 1 end
      return sum
    end,
  },
  private_array = {
    "int own[80]; for (int k = 0; k < n; k++) own[k] = k * i; own[i] = -5; r = own[n - 1 - i] + own[n / 2];",
    function(i)
      local function own(k) return k == i and -5 or k * i end
      return own(COUNT - 1 - i) + own(COUNT // 2)
    end,
  },
  private_initialised = {
    "int2 own[6] = {{1, 2}, {3, 4}}; short zeros[20] = {0}, copy[5] = {9, 8, 7, 6, 5}; own[i % 6] += i;"
      .. " zeros[n % 20] = copy[i % 5]++; r = own[n % 4].y * 1000 + zeros[i % 20] + copy[n % 5];",
    function(i)
      return (4 + (i % 6 == 1 and i or 0)) * 1000 + (i % 20 == 17 and 9 - i % 5 or 0) + (i % 5 == 2 and 8 or 7)
    end,
  },
  private_structs = {
    "struct { short a; long b; } own[40] = {{0}}; own[i % 40].b = i; own[3].a = 9; own[n % 40] = own[i % 40];"
      .. " r = own[37].b + own[x[i] % 4].a;",
    function(i) return i + (x(i) % 4 == 3 and 9 or 0) end,
  },
  library_call = {
    "r = i % 5 ? (long)rint(1e6 * sin((double)i)) + (long)fmod(x[i], 7.0f) : 0;",
    function(i) return i % 5 ~= 0 and math.floor(1e6 * math.sin(i) + 0.5) + x(i) % 7 or 0 end,
  },
}

local KERNEL = [[
kernel void %s(global const int *x, global long *out, int n) {
  int i = get_global_id(0);
  long r = 0;
  %s
  out[2 * i] = r;
}
]]

local STORES = [=[
  kernel void store(global const int *x, global int *rows, global int *strewn, int n) {
    int i = get_global_id(0);
    if (i == 40) return;
    vstore8(i + (int8)(0, 100, 200, 300, 400, 500, 600, 700), i, rows);
    vstore4(i + (int4)(0, 100, 200, 300), x[i] % n, strewn);
  }
  kernel void stepped(global const int *x, global int *out, int first, int step) {
    int i = get_global_id(0);
    out[i] = x[first + i * step] + x[first + get_global_id(0) * step];
  }
  #define CELL(name, index, source) kernel void name(global const int *x, global int *out, int m, int n) { \
    int i = get_global_id(0), j = get_global_id(1); \
    out[get_global_id(2) * m * n + index] += source + 1000 * get_global_size(0); }
  CELL(by_rows, i * n + j, x[i * n + j])
  CELL(to_columns, i * n + j, x[j * m + i])
  CELL(from_columns, j * m + i, x[i * n + j])
  CELL(in_groups, i * n + j, get_local_id(1) + 10 * get_group_id(0) + 100 * get_local_size(0))
]=]

local function expect(name, array, count, model)
  for index, value in ipairs(array:totable()) do
    local expected = index <= count and model(index - 1) or 0
    if value ~= expected then error(("%s: element %d is %d, not %d"):format(name, index - 1, value, expected)) end
  end
end

-- Stores of vectors, steps that are known only at the launch, and ranges that are run by columns or in tiles.
local function check_layouts(dev, input)
  local program <close> = dev:program(STORES)
  local rows, strewn, owners = dev:zeros(9 * COUNT, "i32"), dev:zeros(5 * COUNT, "i32"), {}
  program.store(COUNT, input, rows, strewn, COUNT)
  for i = 0, COUNT - 1 do owners[x(i) % COUNT] = i ~= 40 and i end
  expect("rows", rows, 8 * COUNT, function(k) return k // 8 ~= 40 and k // 8 + k % 8 * 100 end)
  expect("strewn", strewn, 4 * COUNT, function(k) return owners[k // 4] and owners[k // 4] + k % 4 * 100 end)
  for _, step in ipairs { 1, 0, 3, -1 } do
    program.stepped(COUNT, input, rows:fill(0), 100, step)
    expect("step " .. step, rows, COUNT, function(i) return 2 * x(100 + i * step) end)
  end
  for _, range in ipairs { { 21, 45, 2 }, { 465, 2, 1 }, { 3, 300, 1 } } do
    local m, n = range[1], range[2]
    local models = {
      by_rows = function(k) return x(k) end,
      to_columns = function(k) return x(k % n * m + k // n) end,
      from_columns = function(k) return x(k % m * n + k // m) end,
      in_groups = function(k) return k % n + k // n // 3 * 10 + 300 end,
    }
    range.group = { 3, n, 1 }
    for name, model in pairs(models) do
      local out <close> = dev:zeros(m * n * range[3] + 64, "i32")
      program[name](range, input, out, m, n)
      expect(name, out, m * n * range[3], function(k) return model(k % (m * n)) + 1000 * m end)
    end
  end
end

-- Raises unless each case is right, and leaves alone what lies between and after its results.
function lane_cases.check(dev)
  local names, sources, values = {}, {}, {}
  for name in pairs(CASES) do names[#names + 1] = name end
  table.sort(names)
  for index, name in ipairs(names) do sources[index] = KERNEL:format(name, CASES[name][1]) end
  for k = 0, SIZE - 1 do values[k + 1] = x(k) end
  local program <close> = dev:program(table.concat(sources))
  local input <close> = dev:array(values, "i32")
  for _, name in ipairs(names) do
    local out <close> = dev:full(2 * COUNT + 64, -7, "i64")
    program[name](COUNT, input, out, COUNT)
    for index, value in ipairs(out:totable()) do
      local expected = index % 2 == 1 and index < 2 * COUNT and CASES[name][2](index // 2) or -7
      if value ~= expected then error(("%s: out[%d] is %d, not %d"):format(name, index - 1, value, expected)) end
    end
  end
  check_layouts(dev, input)
end

return lane_cases
