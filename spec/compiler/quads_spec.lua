-- On CUDA, a thread of a large launch runs four work-items of a small kernel that ignores its group.
local harness = require "spec.support.harness"
local offload = require "offload"

-- With ALONE each kernel asks about its group, which changes no result but keeps quads out.
local SOURCE = [=[
  #ifdef ALONE
  #define I (get_group_id(0) * get_local_size(0) + get_local_id(0))
  #else
  #define I get_global_id(0)
  #endif
  #define KERNEL(name, type) kernel void name(global type *y, global const type *x, int n, Terms t)
  typedef struct { float scale; short shift; } Terms;
  constant float table[4] = { 3, 1, 4, 1.5f };

  KERNEL(axpy, float) { y[I] += t.scale * x[I]; }
  KERNEL(guarded, float) { int i = I; if (i >= 3 && i < n) y[i] = x[i] * x[0]; }
  KERNEL(forks, float) { float v = x[I]; y[I] = v < 0.3f ? sqrt(v) : v < 0.6f ? v / t.scale : v; }
  KERNEL(bytes, uchar) { y[I] = x[I] + y[I] / 3 + t.shift; }
  KERNEL(shorts, short) { y[I] -= x[I] >> 2; }
  KERNEL(rows, float) {
    int i = (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) + I;
    y[i] += x[i] + get_global_id(1) - get_global_id(2) * get_work_dim();
  }

  KERNEL(longs, long) { y[I] ^= x[I] + I; }
  KERNEL(shifted, float) { y[I] += x[I + 1] - x[I + 2] * x[I + 7]; }
  KERNEL(wraps, float) { uint i = I - (n + 5) % 16; if (i < n) y[I] = x[i]; }
  KERNEL(sparse, float) { if (x[I] > 0.5f) y[I] += table[as_uint(x[I]) % 4]; }
  KERNEL(divides, uint) { uint d = x[I] % 4; if (d) y[I] /= d; }
  KERNEL(heat, float) {
    int column = I, row = get_global_id(1), m = get_global_size(0), i = row * m + column;
    bool inside = column && row && column < m - 1 && row < get_global_size(1) - 1;
    y[i] = inside ? t.scale * (x[i - 1] + x[i + 1] + x[i - m] + x[i + m]) : x[i];
  }

  KERNEL(loops, float) { for (int k = 0; k < n % 4; k++) y[I] += x[I]; }
  KERNEL(counts, uint) { if (x[I] % 1024 == 0) atomic_inc(y); }
]=]

local N = 1 << 21
local LINES = { N, N + 1, N - 126 }
local GRIDS = { { 2048, 1024 }, { 1001, 2001 }, { 100, 20003 }, { N // 2 - 4, 2 } }

-- `entry` says what the kernel's second entry is like, if it has one.
local CASES = {
  { "axpy", "f32", entry = "packed" }, { "guarded", "f32", entry = "packed" }, { "forks", "f32", entry = "packed" },
  { "bytes", "u8", entry = "packed" }, { "shorts", "i16", entry = "packed" },
  { "rows", "f32", entry = "packed", ranges = { { 128, 127, 129 }, { 256, 1, 7777 }, table.unpack(GRIDS) } },
  { "longs", "i64", entry = "spread" }, { "shifted", "f32", entry = "packed" }, { "sparse", "f32", entry = "spread" },
  { "divides", "u32", entry = "spread" }, { "heat", "f32", entry = "packed", ranges = GRIDS },
  { "wraps", "f32", entry = "packed" }, { "loops", "f32" }, { "counts", "u32" },
}

describe("the PTX of a kernel", function()
  local function entries(options)
    local ptx, status = harness.shell(("%s/bin/offload-cc --target sm_90 %s %s"):format(
      harness.quote(harness.build), options, harness.quote(harness.write(harness.folder() .. "/k.cl", SOURCE))))
    assert(status == 0, ptx)
    local found = {}
    for name, code in ptx:gmatch "%.entry __offload_quads_(%w+)(.-)\n}\n" do
      found[name] = code:find "ld%.global%.v4" and code:find "st%.global%.v4" and "packed" or "spread"
    end
    return found
  end

  it("has quads if it is short and has no loop, with wide accesses where they are side by side", function()
    local expected = {}
    for _, case in ipairs(CASES) do expected[case[1]] = case.entry end
    assert.same(expected, entries "")
  end)

  it("has none if it asks about its group", function() assert.same({}, entries "-DALONE") end)
end)

describe("a large launch on CUDA", function()
  local dev
  for _, each in ipairs(harness.devices()) do dev = dev or each.backend == "cuda" and each end
  if not dev then return pending "there is no CUDA device" end
  harness.check_leaks()

  local TERMS = { scale = 0.3, shift = 7 }

  local function noise(dtype, seed, skip)
    return dev:random(2 * N + 64, { seed = seed }):eval():view(dtype):slice(skip + 1, N + 16)
  end

  it("gives the bits of one work-item to a thread, at any size and alignment", function()
    local quads, alone = dev:program(SOURCE), dev:program(SOURCE, { defines = { ALONE = 1 } })
    for _, case in ipairs(CASES) do
      local name, dtype = case[1], case[2]
      for index, range in ipairs(case.ranges or LINES) do
        for skip = 0, 1 do
          local x, y, expected = noise(dtype, 1, index % 2 * skip * 3), noise(dtype, 2, skip), noise(dtype, 2, skip)
          quads[name](range, y, x, N - 201 + index, TERMS)
          alone[name](range, expected, x, N - 201 + index, TERMS)
          assert(y:bytes() == expected:bytes(), ("%s differs over range %d, from %d"):format(name, index, skip))
        end
      end
    end
  end)

  it("may become small and large again in a graph, with no rebuild", function()
    local axpy, count = dev:program(SOURCE).axpy, offload.param(N)
    local x, y, yes = dev:full(N, 1), dev:zeros(N), dev:full(1, 1)
    local graph <close> = dev:graph(function(g)
      g:loop(yes, function() axpy(count, y, x, 0, { scale = 1, shift = 0 }) end, 3)
    end)
    for _, size in ipairs { N, 100, N - 1 } do
      count:set(size)
      graph:run()
    end
    assert.same({ 9, 6, 6, 3, 1 }, { y[100], y[101], y[N - 1], y[N], graph:stats().builds })
  end)
end)
