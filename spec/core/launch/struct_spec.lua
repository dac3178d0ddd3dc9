local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

local SOURCE = [[
  typedef struct { float x, y, z; } point;
  typedef struct { int id; float mass; } mixed;
  typedef enum { SLOW, FAST = 7 } speed;
  typedef struct {
    char tag;
    struct { short n; point at[2]; } inner;
    float3 v;
    uchar grid[2][3];
    union { int whole; float real; };
    speed group;
    ulong big;
  } settings;
  kernel void unpack(global float *out, settings s) {
    float all[] = { s.tag, s.inner.n, s.inner.at[0].y, s.inner.at[1].z, s.v.x, s.v.z, s.grid[0][1], s.grid[1][2],
                    s.real, s.group, s.big >> 60 };
    for (int i = 0; i < 11; i++) out[i] = all[i];
  }
  kernel void weigh(global float *out, mixed m) { out[0] = m.id * m.mass; }
  kernel void points(global point *p) { p[0].z = 1; }
  kernel void bodies(global mixed *m) { m[0].id = 1; }
  kernel void triples(global float3 *v) { v[0].x = 1; }
  kernel void quads(global float4 *v) { v[0].x = 1; }
]]

local function settings(change)
  local s = {
    tag = -3, inner = { n = 300, at = { { x = 1, y = 2, z = 3 }, { x = 4, y = 5, z = 6 } } }, v = { 7, 8, 9 },
    grid = { { 10, 11, 12 }, "\13\14\15" }, real = 0.5, group = 7, big = -1,
  }
  if change then change(s) end
  return s
end

harness.each_device("a struct", function(dev)
  local program = harness.once(function() return dev:program(SOURCE) end)

  it("is given as a table, with structs, arrays, vectors and unions in it", function()
    local out = dev:zeros(11)
    program().unpack(1, out, settings())
    assert.same({ -3, 300, 2, 6, 7, 9, 11, 15, 0.5, 7, 15 }, out:totable())
    program().weigh(1, out, setmetatable({ id = 3, mass = 1.5 }, { __index = {} }))
    assert.equal(4.5, out[1])
    program().weigh(1, out, string.pack("i4f", 2, 4))
    assert.equal(8, out[1])
  end)

  it("names the field that is wrong", function()
    local out = dev:zeros(11)
    local function refused(change, ...)
      raises(function() program().unpack(1, out, settings(change)) end, "argument 2 (settings s)", ...)
    end
    refused(function(s) s.inner.at[2].y = nil end, "field 'inner.at[2].y' is missing")
    refused(function(s) s.inner.m = 1 end, "unknown field 'inner.m'; the fields are n, at")
    refused(function(s) s.tag = 200 end, "field 'tag': 200 is out of range for i8")
    refused(function(s) s.grid[1][3] = 0.5 end, "field 'grid[1][3]': 0.5 is not an integer")
    refused(function(s) s.v[4] = 1 end, "field 'v': expected a list of 3 values, got a list of 4")
    refused(function(s) s.v = { 1, nil, 3 } end, "field 'v'", "a hole")
    refused(function(s) s.big = out end, "field 'big': expected a number, got an array")
    refused(function(s) s.big = out * 2 end, "field 'big': expected a number")
    refused(function(s) s.whole = 1 end, "exactly one of its fields (whole, real), got 2")
    refused(function(s) s.inner = 1 end, "field 'inner': expected a table with the fields n, at")
    refused(function(s) s.inner.n = s end, "holds itself")
    raises(function() program().weigh(1, out, { 1, 2 }) end, "a table with the fields id, mass")
  end)

  it("is copied into a graph as it is captured", function()
    local out, m = dev:zeros(1), { id = 2, mass = 3 }
    local graph = dev:graph(function() program().weigh(1, out, m) end)
    m.id = 5
    program().weigh(1, out, m)
    graph:run()
    assert.equal(6, out[1])
  end)

  it("is held by a param, which a graph follows", function()
    local out, held = dev:zeros(11), offload.param(settings())
    assert.same(settings(), held:get())
    local graph <close> = dev:graph(function() program().unpack(1, out, held) end)
    held:set(settings(function(s) s.inner.n = 5 end))
    raises(function() held:set(settings(function(s) s.tag = nil end)) end, "field 'tag' is missing")
    raises(function() offload.param { at = { 1, out } } end, "field 'at[2]': a struct cannot hold an array")
    graph:run()
    assert.equal(5, out[2])
    program().unpack(1, out:fill(0), held)
    assert.equal(5, out[2])
  end)

  it("is recorded, and replays", function()
    local path, out = harness.folder() .. "/struct.recording", dev:zeros(1)
    offload.record(path, function() program().weigh(1, out, { id = 2, mass = 3 }) end)
    local output, status = harness.shell(("%s/bin/offload --device %s replay %s"):format(harness.build, dev.id, path))
    assert.equal(0, status, output)
  end)

  it("has its fields in a bundle", function()
    local y = dev:zeros(2)
    dev:program_file "spec/fixtures/programs/version2.bundle".apply(2, y, { sign = -1, line = { 2, 1 } })
    assert.same({ -1, -3 }, y:totable())
  end)

  it("of one type is pointed to in an array of that type, or of bytes", function()
    for _, array in ipairs { dev:zeros { 4, 3 }, dev:zeros(16), dev:zeros({ 2, 16 }, "u8") } do
      program().points(1, array)
      assert.equal(1, array:reshape(array.size):view "f32"[3])
    end
    raises(function() program().points(1, dev:zeros({ 4, 3 }, "f64")) end, "expected an f32 array", "f64[4, 3]")
    raises(function() program().points(1, dev:zeros { 3, 4 }) end, "each struct takes up 3 elements", "f32[3, 4]")
    local ids = dev:zeros({ 2, 3 }, "i64")
    program().bodies(1, ids)
    assert.equal(1, ids[1][1])
  end)

  it("or vector is not laid across rows of another length", function()
    for _, shape in ipairs { { 4, 3 }, { 2, 2, 3 }, { 2, 6 }, 9 } do
      raises(function() program().triples(1, dev:zeros(shape)) end, "takes up 4 elements", "vload3")
    end
    raises(function() program().quads(1, dev:zeros { 4, 3 }) end, "takes up 4 elements", "f32[4, 3]")
    for kernel, shapes in pairs { triples = { { 3, 4 }, 12, { 3, 2, 2 } }, quads = { { 6, 2 }, { 2, 6 }, 9 } } do
      for _, shape in ipairs(shapes) do
        local array = dev:zeros(shape)
        program()[kernel](1, array)
        assert.equal(1, array:reshape(array.size)[1])
      end
    end
    local held = offload.param(dev:zeros { 3, 4 })
    local _ <close> = dev:graph(function() program().triples(1, held) end)
    raises(function() held:set(dev:zeros { 4, 3 }) end, "takes up 4 elements")
  end)
end)
