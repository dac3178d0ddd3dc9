-- Complex arrays. OFFLOAD_SPEC_FULL=1 tries every function in both types on every device.
local offload = require "offload"
local against_numpy = require "spec.support.against_numpy"
local core = require "offload.core"
local harness = require "spec.support.harness"
local M, raises = offload.math, harness.raises

local FULL, I = os.getenv "OFFLOAD_SPEC_FULL" == "1", M.complex(0, 1)
local python = harness.python "numpy"
local TOLERANCE = { c64 = 4e-6, c128 = 1e-14 }

local function random(dev, shape, dtype)
  local values, size = {}, 1
  for _, length in ipairs(shape) do size = size * length end
  for i = 1, size do values[i] = { math.random() * 4 - 2, math.random() * 4 - 2 } end
  return dev:array(values, dtype):reshape(shape)
end

describe("a complex number", function()
  it("has Lua's arithmetic", function()
    assert.same({ -5, 10 }, (1 + 2 * I) * M.complex(3, 4))
    assert.same({ { 0, -1 }, { -1, 0 }, { 3, -4 } }, { 1 / I, I ^ 2, M.conj(3 + 4 * I) })
    assert.same({ 5, 3, 4, 4 }, { M.abs(3 + 4 * I), M.real(3 + 4 * I), M.imag(3 + 4 * I), (3 + 4 * I).im })
    assert.near(-1, M.exp(I * math.pi)[1], 1e-15)
    assert.near(2, M.sqrt(M.complex(-4, 0))[2], 1e-15)
    assert.is_true(I == M.complex(0, 1) and I ~= -I)
    assert.equal("{ 0.0, 1.0 }", tostring(I))
    raises(function() return M.floor(I) end, "'floor'")
    raises(function() return I + true end, "boolean")
    raises(function() return M.complex(true, 1) end, "boolean")
  end)
end)

harness.sample_devices("complex arrays", function(dev)
  local thorough = FULL or dev.backend == "host" or dev.backend == "cuda"
  local dtypes = dev:has "f64" and { "c64", "c128" } or { "c64" }

  it("read and write elements as pairs", function()
    for _, dtype in ipairs(dtypes) do
      local z = dev:array({ { 1, 2 }, 3, { 5, -6 } }, dtype)
      assert.same({ { 1, 2 }, { 3, 0 }, { 5, -6 } }, z:totable())
      z[1], z[2] = 7, { 8, 9 }
      assert.same({ { 7, 0 }, { 8, 9 }, { 5, -6 } }, { z[1], z[2], z:slice(3, 3):item() })
      assert.same({ 7, 0, 8, 9, 5, -6 }, z:view(dtype == "c64" and "f32" or "f64"):totable())
      local grid = dev:full({ 2, 3 }, I, dtype)
      grid[2] = { 1, 2 }
      grid[{ {}, 2 }]:fill { 3, 4 }
      assert.same({ { { 0, 1 }, { 3, 4 }, { 0, 1 } }, { { 1, 2 }, { 3, 4 }, { 1, 2 } } }, grid:totable())
      assert.same(grid:totable(), dev:array(grid:totable(), dtype):transpose():clone():transpose():totable())
      assert.same({ { 1, 0 }, { 2, 0 } }, dev:array({ 1, 2 }, dtype):totable())
      raises(function() dev:array({ { 1, 2 }, { 1, 2, 3 } }, dtype) end, "data[2]", "{ re, im }")
      assert.same({ "c64", { 3 }, {} },
        { dev:array(z:totable()).dtype, dev:array(z:totable()).shape, dev:array(I, dtype).shape })
      assert.same({ { 0, 1 }, { 0, 1 } }, dev:zeros(2, dtype):write(I):totable())
      raises(function() dev:zeros(2):write(I) end, "expected a number")
      raises(function() z:fill(true) end, "boolean")
    end
  end)

  it("suit pointers to two lanes", function()
    local z = dev:array({ { 1, 2 }, { 3, 4 } }, "c64")
    local program = dev:program [[
      kernel void swap(global float2 *z) { z[get_global_id(0)] = z[get_global_id(0)].yx; }
      kernel void plain(global float *x) { x[0] = 0; }
    ]]
    program.swap(2, z)
    assert.same({ { 2, 1 }, { 4, 3 } }, z:totable())
    raises(function() program.plain(1, z) end, "expected an f32 array, got c64[2]", "two lanes")
    raises(function() program.swap(1, dev:zeros(1, "c128")) end, "c128[1]")
  end)

  it("promote as NumPy's do", function()
    local function of(dtype) return dev:zeros(1, dtype) end
    local wide = dtypes[#dtypes]
    assert.same({ "c64", "c64", wide, "c64", "c64", wide, "f32", "c64", "bool" }, {
      (of "c64" * 2.5).dtype, (of "c64" + of "i16").dtype, (of "c64" + of "i32").dtype, (of "f16" * I).dtype,
      (of "c64" / { 1, 2 }).dtype, (of "i8" * I).dtype, M.abs(of "c64").dtype, M.complex(of "f32", 1).dtype,
      of "c64":eq(I).dtype,
    })
    assert.same({ "c128", "c64", true, false }, { offload.result_type("c64", "f64"), offload.result_type("f16", I),
      offload.isdtype("c64", "complex floating"), offload.can_cast("c64", "f64") })
  end)

  it("follow params in a capture", function()
    local z, out = dev:array({ { 1, 2 } }, "c64"), dev:zeros(1, "c64")
    local angle, factor = offload.param(1), offload.param(I)
    local graph <close> = dev:graph(function() out:assign(z * (I * angle) + z * factor + z:sum() / angle) end)
    graph:run()
    assert.same({ -3, 4 }, out[1])
    angle:set(2)
    factor:set { 1, 0 }
    graph:run()
    assert.same({ -2.5, 5 }, out[1])
  end)

  it("are indexed, graphed and taken as sets", function()
    if not thorough then return pending "host and CUDA try them" end
    local z = dev:array({ { 1, 2 }, { 1, -2 }, 0, { 1, 2 } }, "c64")
    local values, counts = z:unique_counts()
    assert.same({ { { 0, 0 }, { 1, -2 }, { 1, 2 } }, { 1, 1, 2 } }, { values:totable(), counts:totable() })
    assert.same({ true, false, false, true }, z:isin(1 + 2 * I):totable())
    assert.same({ 1, 2, 4 }, z:nonzero():totable())
    z[z:eq(0)] = 3 * I
    z[dev:array({ 1 }, "i64")] = { 5, 6 }
    assert.same({ { 5, 6 }, { 1, -2 }, { 0, 3 }, { 1, 2 } }, z:totable())
    assert.equal("c64", dev:graphed(function(x) return x + M.abs(x:mean()) * I end)(z).dtype)
    local scale = dev:graphed(function(x, factor) return x * factor end)
    assert.same({ { -6, 5 }, { 10, 12 } }, { scale(z, I)[1], scale(z, M.complex(2, 0))[1] })
  end)

  it("compute what NumPy computes", function()
    if not python then return pending "NumPy is not installed" end
    math.randomseed(1)
    local check = against_numpy(python)
    for _, dtype in ipairs(thorough and dtypes or { "c64" }) do
      local a, b, tolerance = random(dev, { 5, 37 }, dtype), random(dev, { 37, 5 }, dtype):transpose(), TOLERANCE[dtype]
      local function expect(result, source)
        source = source:gsub("%f[%w][ab]%f[%W]", { a = check:input(a), b = check:input(b) })
        result = getmetatable(result) == core.Complex and dev:array(result, dtype) or result
        check:expect(result, source, 4 * tolerance, true)
      end
      expect((2 - a) * b / (a + 3 * I) + M.conj(b) * M.abs(a) - M.complex(M.imag(a), M.real(b)) / 2,
        "(2 - a) * b / (a + 3j) + b.conj() * abs(a) - (a.imag + 1j * b.real) / 2")
      expect(a:sum { axis = 2 }, "a.sum(1)")
      expect(a:cumulative_prod { axis = 1 }, "a.cumprod(0)")
      if FULL or thorough and dtype == "c64" then
        expect(offload.where(a:eq(a[1][1]) | M.isnan(b) | M.logical_not(a), I, a ^ 3 + a ^ -2 + a ^ b),
          "np.where(a == a[0, 0], 1j, a ** 3 + a ** -2 + a ** b)")
        expect(b:prod { axis = 1 }, "b.prod(0)")
        expect(a:matmul(b:transpose()), "a @ b.T")
        expect(a:mean(), "a.mean()")
        expect(a:dot(b), "(a * b).sum()")
        expect(a:std { axis = 2, correction = 1 }, "a.std(1, ddof=1)")
        expect((a * M.real(a):gt(0)):count_nonzero { axis = 1 }, "(a.real > 0).sum(0)")
        expect(offload.concat { a:roll(2, { axis = 2 }), M.real(b) }, "np.concatenate([np.roll(a, 2, 1), b.real])")
        expect(a[M.real(b):gt(0)], "a[b.real > 0]")
        expect(a[dev:array({ 3, 1 }, "i64")], "a[[2, 0]]")
        expect(dev:zeros({ 2, 37 }, dtype):scatter_add(dev:array({ 1, 2, 1, 1, 2 }, "i64"), a),
          "np.stack([a[[0, 2, 3]].sum(0), a[[1, 4]].sum(0)])")
        a = random(dev, { 70001 }, dtype)
        expect(a:cumsum(), "a.cumsum()")
      end
    end
    check:finish()
  end)

  it("have NumPy's functions, on both sides of each cut", function()
    if not python then return pending "NumPy is not installed" end
    if not thorough then return pending "host and CUDA try them" end
    local check, points = against_numpy(python), {}
    for _, x in ipairs { -30, -2, -0.5, -1e-6, 0.0, 1e-6, 0.75, 1.5, 30 } do
      for _, y in ipairs { -3, -1e-6, -0.0, 0.0, 0.5, 1.25, 20 } do points[#points + 1] = { x, y } end
    end
    local names = {
      log1p = "np.log($.astype(np.clongdouble) + 1).real + 1j * np.log1p($).imag",
      sign = "$ / np.maximum(abs($), 1e-99)",
    }
    for _, dtype in ipairs(FULL and dtypes or { dtypes[#dtypes] }) do
      local z, results, sources = dev:array(points, dtype), {}, {}
      for name in ("sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh "
        .. "acosh atanh square sign round"):gmatch "%S+" do
        results[#results + 1] = M[name](z)
        sources[#sources + 1] = names[name] or ("np.%s($)"):format(name:gsub("^a", "arc"))
      end
      local stacked = offload.stack(results):eval()
      for i, source in ipairs(sources) do
        check:expect(stacked[i], source:gsub("%$", check:input(z)), dtype == "c64" and 4e-6 or 1e-12)
      end
    end
    check:finish()
  end)

  it("print as NumPy's do", function()
    assert.equal(("c64[3] on %s\n[ 1.  +2.j  -3.25-4.5j  0.  +0.j ]"):format(dev.id),
      tostring(dev:array({ { 1, 2 }, { -3.25, -4.5 }, 0 }, "c64")))
  end)

  it("are refused where a number must be real", function()
    local z, folder = dev:zeros({ 2, 2 }, "c64"), harness.folder()
    for _, name in ipairs { "min", "argmax", "sorted", "argsort", "sort" } do
      raises(function() z[name](z) end, name .. " is not defined for c64")
    end
    raises(function() return z[1]:searchsorted(1) end, "searchsorted is not defined for c64")
    raises(function() return z:lt(1) end, "'lt' is not defined for c64")
    raises(function() return z // 2 end, "'//' is not defined for c64")
    raises(function() return M.erf(z) end, "'erf' is not defined for c64")
    raises(function() return M.complex(z, 1) end, "'complex' is not defined for c64")
    raises(function() dev:zeros { 2, 2 }:assign(z) end, "conversion to f32", "real or imag")
    raises(function() return dev:zeros(2) * { 1, 2 } end, "dev:array", "offload.math.complex")
    raises(function() dev:random(2, "c64") end, "real numbers")
    raises(function() offload.save(folder .. "/z.csv", z) end, "no complex numbers")
    raises(function() offload.save(folder .. "/z.png", z) end, "no complex numbers")
    raises(function() dev:load(harness.write(folder .. "/t.csv", "1,2\n"), { dtype = "c64" }) end, "no complex numbers")
    raises(function() offload.show(z) end, "real numbers")
    raises(function() dev:each(2, function(i) z[i][1] = 0 end) end, "'z' is complex")
    raises(function() offload.apply(math.abs, z) end, "offload.apply is not defined for c64")
    raises(function() dev:graph(function(g) g:branch(dev:zeros(1, "c64"), function() end) end) end, "complex")
  end)

  it("load from NumPy's files in either byte order", function()
    if not python then return pending "NumPy is not installed" end
    local path = harness.folder() .. "/z.npz"
    harness.shell(("%s -c %s %s"):format(harness.quote(python), harness.quote [=[
import sys, numpy as np
np.savez(sys.argv[1], big=np.array([1 + 2j], ">c16"), turned=np.array([[1j, 2], [3, 4]], "<c8").T)]=],
      harness.quote(path)))
    local loaded = dev:load(path)
    assert.same({ "c128", { 1, 2 }, "c64", { 3, 0 } },
      { loaded.big.dtype, loaded.big[1], loaded.turned.dtype, loaded.turned[1][2] })
    offload.save(path, { total = 1 + I })
    assert.same({ 1, 1 }, dev:load(path).total:item())
  end)
end)
