-- Arrays as images. compiler/sampling_spec.lua compares their values with PoCL's.
local harness = require "spec.support.harness"
local offload = require "offload"

local raises = harness.raises
local FULL = os.getenv "OFFLOAD_SPEC_FULL"

local SOURCE = [[
typedef image2d_t picture;
const sampler_t EDGE = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
int2 here(void) { return (int2)(get_global_id(0), get_global_id(1)); }
float4 beside(read_only picture from, sampler_t how, int by) { return read_imagef(from, how, here() + (int2)(by, 0)); }
kernel void shift(read_only picture in, int step, __write_only image2d_t out) {
  write_imagef(out, here(), beside(in, EDGE, step));
}
kernel void sample(image1d_t in, sampler_t how, float start, global float *out) {
  out[get_global_id(0)] = read_imagef(in, how, start + get_global_id(0)).x;
}
kernel void pick(image1d_buffer_t in, global int *at, global float4 *out) { *out = read_imagef(in, *at); }
kernel void describe(image2d_t flat, write_only image3d_t deep, image1d_array_t layers, global int *out) {
  vstore4((int4)(get_image_dim(flat), get_image_width(flat), get_image_height(flat)), 0, out);
  vstore4(get_image_dim(deep), 1, out);
  vstore4((int4)(get_image_depth(deep), (int)get_image_array_size(layers), get_image_channel_order(flat) == CLK_RGB,
                 get_image_channel_data_type(flat) == CLK_UNORM_INT8), 2, out);
  write_imagei(deep, (int4)(3, 2, 1, 0), read_imagei(layers, EDGE, (float2)(0.5f, 1.6f)));
}]]

harness.each_device("images", function(dev)
  local program = harness.once(function() return dev:program(SOURCE, { name = "images.cl" }) end)
  local function rows() return dev:array({ { 1, 2, 3 }, { 4, 5, 6 } }, "f32") end
  local SHIFTED = { { 2, 3, 3 }, { 5, 6, 6 } }

  it("work beside macros that are named as a vector's components are", function()
    local kernel = dev:kernel([=[
      kernel void k(image2d_t in, global float *out) { out[s0] = read_imagef(in, (int2)(w, 1)).x; }
    ]=], { defines = { w = 2, s0 = 0 } })
    local out = dev:zeros(1)
    kernel(1, rows(), out)
    assert.equal(6, out[1])
  end)

  it("are arrays, which helpers may take", function()
    local shift, out = program().shift, dev:zeros { 2, 3 }
    shift({ 3, 2 }, rows(), 1, out)
    assert.same(SHIFTED, out:totable())
    assert.equal(3, #shift.params)
    assert.same({ "in", "image2d_t", "read" }, { shift.params[1].name, shift.params[1].type, shift.params[1].access })
    assert.equal("read_write", shift.params[3].access)
    raises(function() shift({ 3, 2 }, out) end, "3 arguments", "shift(image2d_t in, int step, image2d_t out)")
  end)

  it("convert between formats, and may be views", function()
    local all, out = dev:array({ { { 9, 9, 9 } }, { { 0, 51, 255 } } }, "u8"), dev:zeros({ 1, 1, 4 }, "u16")
    program().shift({ 1, 1 }, all:slice(2, 2), 0, out)
    assert.same({ { { 0, 13107, 65535, 65535 } } }, out:totable())
  end)

  it("tell their shapes, and have layers", function()
    local deep, out = dev:zeros({ 2, 3, 4 }, "i16"), dev:zeros(12, "i32")
    program().describe(1, dev:zeros({ 5, 6, 3 }, "u8"), deep, dev:array({ { 1 }, { 2 }, { -3 } }, "i8"), out)
    assert.same({ 6, 5, 6, 5, 4, 3, 2, 0, 2, 3, 1, 1 }, out:totable())
    assert.same({ 0, 0, 0, -3 }, deep[2][3]:totable())
  end)

  it("take a table as a sampler", function()
    local line, out = dev:array({ 10, 20, 40 }, "f32"), dev:zeros(5)
    for _, case in ipairs {
      { {}, -1, { 10, 10, 20, 40, 40 } },
      { { address = "clamp", filter = "linear" }, 0, { 5, 15, 30, 20, 0 } },
      { { address = "repeat" }, -1, { 40, 10, 20, 40, 10 } },
      { { address = "mirrored_repeat" }, 2.5, { 40, 40, 20, 10, 10 } },
    } do
      program().sample(5, line, case[1], case[2], out)
      assert.same(case[3], out:totable())
    end
  end)

  it("refuse what is no image or sampler", function()
    local shift, sample, out = program().shift, program().sample, dev:zeros { 2, 3 }
    for value, text in pairs {
      [dev:zeros(6)] = "{ height, width }", [dev:zeros { 2, 3, 5 }] = "1 to 4 channels", [7] = "expected an array",
      [dev:zeros({ 2, 3 }, "i64")] = "up to 32 bits", [dev:zeros { 0, 3 }] = "from 1 to", [out:transpose()] = "strided",
      [offload.null] = "expected an array", [dev:zeros(9):slice(2, 9):reshape { 1, 2, 4 }] = "misaligned",
    } do
      raises(function() shift({ 3, 2 }, value, 0, out) end, "argument 1 (image2d_t in)", text)
    end
    for value, text in pairs { [18] = "expected a table", [{ filter = "cubic" }] = '"nearest" or "linear"',
      [{ adress = "clamp" }] = "no option 'adress'", [{ normalized = 1 }] = "true or false" } do
      raises(function() sample(1, out[1], value, 0, out) end, "argument 2 (sampler_t how)", text)
    end
  end)

  it("raise for a pixel outside, unless a sampler covers it", function()
    local all, out = dev:zeros { 3, 3 }, dev:zeros(4)
    raises(function() program().shift({ 4, 2 }, rows(), 0, all:slice(1, 2)) dev:sync() end,
      "wrote out of bounds at images.cl:6: a pixel outside the image 'out'")
    assert.same({ 0, 0, 0 }, all[3]:totable())
    local function pick(at) program().pick(1, rows()[1], dev:array({ at }, "i32"), out) return out:totable() end
    assert.same({ 3, 0, 0, 1 }, pick(2))
    if program().pick.checks ~= "all" then return assert.same({ 0, 0, 0, 1 }, pick(3)) end
    raises(function() pick(3) end, "read out of bounds at images.cl:11: a pixel outside the image 'in'")
  end)

  it("follow params in graphs, and order their nodes", function()
    local source, middle, out = offload.param(rows()), dev:zeros { 2, 3 }, dev:zeros { 2, 3 }
    local second
    local graph = dev:graph(function()
      program().shift({ 3, 2 }, source, 0, middle)
      second = program().shift({ 3, 2 }, middle, 1, out)
    end)
    graph:run()
    assert.same(SHIFTED, out:totable())
    source:set(dev:array({ { 0, 255 } }, "u8"))
    second:update { args = { step = -1 } }
    graph:run()
    assert.same({ { 0, 0, 1 }, { 0, 0, 1 } }, out:totable())
    raises(function() source:set(dev:zeros(3)) end, "{ height, width }")
  end)

  it("are recorded and replayed", function()
    local path = harness.folder() .. "/images.recording"
    offload.record(path, function() program().shift({ 2, 2, offset = { 1, 0 } }, rows(), 1, dev:zeros { 2, 3 }) end)
    local report = offload.replay(path, { device = harness.devices()[1] })
    assert.same({ 1, true }, { report.launches, report.ok })
  end)

  it("may be declared through macros and conditions, in old OpenCL C", function()
    local kernel = dev:kernel([[
      #define PAIR(a, b) read_only image1d_t a, write_only image1d_t b
      kernel void negate(
      #ifndef BUFFERS
        PAIR(in, out)
      #else
        global float *in, global float *out
      #endif
      ) { write_imagef(out, (int)get_global_id(0), -read_imagef(in, (int)get_global_id(0))); }]], { std = "CL1.1" })
    local out = dev:zeros(3)
    kernel(3, rows()[1], out)
    assert.same({ -1, -2, -3 }, out:totable())
  end)

  if dev.backend ~= "host" and dev.backend ~= "cuda" and not FULL then return end

  it("drop a write outside where there are no checks, and survive a reload", function()
    local plain, all = dev:program(SOURCE, { checks = false }), dev:zeros { 3, 3 }
    local graph = dev:graph(function() plain.shift({ 4, 3 }, rows(), 1, all:slice(1, 2)) end)
    graph:run()
    assert.same({ SHIFTED[1], SHIFTED[2], { 0, 0, 0 } }, all:totable())
    plain:reload((SOURCE:gsub("%(by, 0%)", "(-by, 0)")))
    graph:run()
    assert.same({ 1, 1, 2 }, all[1]:totable())
  end)

  it("come from a bundle, in any format", function()
    local folder = harness.folder()
    local output, status = harness.shell(("%s/bin/offload compile %s --target %s -o %s/k.bundle"):format(harness.build,
      harness.write(folder .. "/k.cl", SOURCE:match "^(.-)kernel void sample"),
      dev:info().target or "source", folder))
    assert.equal(0, status, output)
    local shift = dev:program_file(folder .. "/k.bundle").shift
    for _, dtype in ipairs { "f32", "f16", "i32" } do
      local out = dev:zeros({ 2, 3 }, dtype)
      shift({ 3, 2 }, rows(), 1, out)
      assert.same(SHIFTED, out:totable())
    end
  end)
end)
