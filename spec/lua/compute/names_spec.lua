local harness = require "spec.support.harness"

harness.sample_devices("a user's few lines", function(dev)
  it("may mix an index with other integers in min, max and clamp", function()
    local out = dev:zeros({ 3, 4 }, "i32")
    dev:parfor("int4 *out, uint last", [[
      out[i] = max((int4)(LEFT, min(ix + 1, last), clamp(2 * i - 1, 0, 2), (int)min(1.5f, 2.5f)), 0);
    ]], { preamble = "#define LEFT max(i - 1, 0)" })(3, out, 2)
    assert.same({ { 0, 1, 0, 1 }, { 0, 2, 1, 1 }, { 1, 2, 2, 1 } }, out:totable())
    local message = harness.raises(function() dev:parfor("float *x", "x[i] = max(x[i], 0);") end, "body:1:", "'max'")
    assert.is_nil(message:find "offload_" or message:find "overloads", message)
  end)

  it("may give an index's name to something in the preamble", function()
    local options = { preamble = [=[
      constant int nx = 64; // and not i
      enum { ny = 3 };
      constant char text[] = "i \" i";
      typedef struct nz { int i, iy; } pair;
      #define AT(row) \
        out[row + i]
      int ix(int i) { int iz = 2; return i * iz; }
    ]=] }
    local out = dev:zeros(2, "i32")
    dev:parfor("int *out", "AT(iy + iz) = nx * ny * nz + ix(i);", options)(2, out)
    assert.same({ 192, 194 }, out:totable())
    local total = dev:reduction { map = "nx + ny + i", reduce = "a + b", init = 0, preamble = options.preamble }
    assert.equal(2 * 67 + 1, total(2))
    total = dev:reduction { map = "nx + i", reduce = "a + b", init = 0, preamble = "constant float nx = 0.25f;" }
    assert.equal(1.5, total(2))
  end)

  it("are refused if an index would hide a header's variable", function()
    local header = harness.write(harness.folder() .. "/grid.h", "constant int nx = 64;\n")
    local options = { preamble = ('#include "%s"'):format(header) }
    harness.raises(function() dev:parfor("int *out", "out[i] = nx;", options) end, "shadows", "grid.h")
  end)

  it("may define clamp in a list of macros", function()
    local out = dev:zeros(3)
    dev:parfor("float *out", "out[i] = clamp(i);", { defines = { "clamp(a)=((a) > 0)" } })(3, out)
    assert.same({ 0, 1, 1 }, out:totable())
  end)

  it("may have a short name, and macros x and bits beside a result of halves", function()
    local out = dev:zeros(1, "f16")
    dev:reduction { name = "o", map = "(float)(x + bits)", reduce = "a + b", init = 0, defines = { x = 1, bits = 2 } }
      :into(out, 4)
    assert.equal(12, out[1])
  end)

  it("may name a parameter or macro as they could in a plain kernel", function()
    local total = dev:reduction {
      params = "int min, int barrier, int get_local_id, int (*rows)[2], int i", reduce = "a + b", init = 0,
      map = "min + barrier + get_local_id + rows[ix][i] + length + nx", dtype = "i32",
      defines = { length = 1000, total = 1, out = 1, FETCH = 1, nx = 10000 },
    }
    assert.equal(2 * 11006 + 60, total(2, 1, 2, 3, dev:array({ 10, 20, 30, 40 }, "i32"), 1))
  end)
end)
