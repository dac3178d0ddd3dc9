-- Our images against PoCL's own, on the same kernels and the same bytes.
local harness = require "spec.support.harness"
local native = require "spec.support.opencl.native_images"

local FULL = os.getenv "OFFLOAD_SPEC_FULL"
local POINTS = 256
local SAMPLED_FORMATS = FULL and { { "f32", 4 }, { "u8", 4 }, { "f32", 1 }, { "f16", 4 } } or { { "f32", 4 } }

-- Every sampler that OpenCL defines, apart from those with no addressing mode.
local SAMPLERS = {}
for _, filter in ipairs { "nearest", "linear" } do
  for _, address in ipairs { "clamp_to_edge", "clamp", "repeat", "mirrored_repeat" } do
    for _, normalized in ipairs(address:find "^clamp" and { true, false } or { true }) do
      SAMPLERS[#SAMPLERS + 1] = { normalized = normalized, address = address, filter = filter }
    end
  end
end

local TYPES = {
  { name = "image2d_t", shape = { 5, 7 }, lanes = "xy", scale = "7, 5, 1, 1" },
  { name = "image3d_t", shape = { 3, 5, 7 }, lanes = "xyzw", scale = "7, 5, 3, 1" },
  { name = "image1d_t", shape = { 7 }, lanes = "x", scale = "7, 1, 1, 1" },
  { name = "image2d_array_t", shape = { 3, 5, 7 }, lanes = "xyzw", scale = "7, 5, 1, 1", layer = "z" },
  { name = "image1d_array_t", shape = { 5, 7 }, lanes = "xy", scale = "7, 1, 1, 1", layer = "y" },
}

local function sampling_source(kind, samplers)
  local constants, reads = {}, {}
  for i, sampler in ipairs(samplers) do
    constants[i] = ("constant sampler_t S%d = CLK_NORMALIZED_COORDS_%s | CLK_ADDRESS_%s | CLK_FILTER_%s;"):format(i,
      tostring(sampler.normalized):upper(), sampler.address:upper(), sampler.filter:upper())
    reads[i] = ("*out++ = read_imagef(in, S%d, (at * (float4)(%s)).%s);"):format(i,
      sampler.normalized and "1" or kind.scale, kind.lanes)
  end
  -- PoCL does not round a layer to the nearest, as OpenCL says.
  local whole_layer = kind.layer and ("at.%s = floor(2 * at.%s);"):format(kind.layer, kind.layer) or ""
  return table.concat(constants, "\n") .. ([[
    kernel void constants(read_only %s in, global float4 *points, global float4 *out) {
      float4 at = points[get_global_id(0)];
      %s
      out += get_global_id(0) * %d;
      %s
    }
    kernel void argument(read_only %s in, sampler_t sampler, global float4 *points, global float4 *out) {
      out[get_global_id(0)] = read_imagef(in, sampler, points[get_global_id(0)].%s);
    }]]):format(kind.name, whole_layer, #samplers,
     table.concat(reads, "\n"), kind.name, kind.lanes)
end

local TRANSFERS = [[
  constant sampler_t BORDER = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  #define COPY(suffix, T)                                                                                    \
    kernel void copy_##suffix(read_only image2d_t in, write_only image2d_t out, global T *seen, global T *given) { \
      int x = get_global_id(0), y = get_global_id(1), i = y * get_image_width(out) + x;                      \
      seen[i] = read_image##suffix(in, BORDER, (int2)(x - 1, y));                                            \
      write_image##suffix(out, (int2)(x, y), given[i]);                                                      \
    }
  COPY(f, float4)
  COPY(i, int4)
  COPY(ui, uint4)]]

local function random_array(dev, shape, dtype, low, high)
  local count, values = 1, {}
  for _, size in ipairs(shape) do count = count * size end
  for i = 1, count do values[i] = dtype:find "^f" and low + (high - low) * math.random() or math.random(low, high) end
  return dev:array(values, dtype):reshape(shape)
end

local LIMITS = { f32 = { -2, 2 }, f16 = { -2, 2 }, u8 = { 0, 255 }, i8 = { -128, 127 }, u16 = { 0, 65535 },
  i16 = { -32768, 32767 }, u32 = { 0, 0xffffffff }, i32 = { -0x80000000, 0x7fffffff } }

local function random_image(dev, shape, dtype, channels)
  shape = { table.unpack(shape) }
  shape[#shape + 1] = channels > 1 and channels or nil
  return random_array(dev, shape, dtype, table.unpack(LIMITS[dtype]))
end

local function compare(source, launches)
  local results = native.run(source, launches)
  for at, launch in ipairs(launches) do
    launch[1](table.unpack(launch, 2))
    for position, bytes in pairs(results[at]) do
      local ours = launch[position]:reshape { launch[position].size }
      local theirs = ours:clone()
      theirs:write(bytes)
      local got, expected, tolerance = ours:totable(), theirs:totable(), ours.dtype == "f32" and 2e-5 or 0
      -- OpenCL says that the border of an image with one channel is opaque, and PoCL's is not.
      local skips_alpha = launch.what:find " x 1$"
      for i = 1, #expected do
        local agrees = math.abs(got[i] - expected[i]) <= tolerance or (skips_alpha and i % 4 == 0 and got[i] == 1)
        assert(agrees, ("%s, argument %d, element %d: PoCL has %s, not %s")
          :format(launch.what, position - 2, i, expected[i], got[i]))
      end
    end
  end
end

harness.each_device("images, beside PoCL's own,", function(dev)
  if not native.present then return pending "PoCL is not installed" end
  local thorough = FULL or dev.backend == "host" or dev.backend == "cuda"

  for number, kind in ipairs(TYPES) do
    if FULL or number <= (thorough and 2 or 1) then
      it("are sampled alike as " .. kind.name, function()
        math.randomseed(number)
        -- A driver takes seconds to compile them all.
        local samplers = (FULL or thorough and number == 1) and SAMPLERS or { SAMPLERS[4], SAMPLERS[12] }
        local source = sampling_source(kind, samplers)
        local program, points, launches = dev:program(source), random_array(dev, { POINTS, 4 }, "f32", -1.5, 2.5), {}
        for _, format in ipairs(SAMPLED_FORMATS) do
          local image = random_image(dev, kind.shape, table.unpack(format))
          launches[#launches + 1] = { program.constants, { POINTS }, image,
            points, dev:zeros { POINTS, #samplers, 4 }, what = table.concat(format, " x ") }
        end
        for i, sampler in ipairs(number == 1 and SAMPLERS or {}) do
          if FULL or (thorough and i % 6 == 3) then
            launches[#launches + 1] = { program.argument, { POINTS }, random_image(dev, kind.shape, "u8", 4), sampler,
              points, dev:zeros { POINTS, 4 }, what = "sampler " .. i }
          end
        end
        compare(source, launches)
      end)
    end
  end

  if not thorough then return end

  it("are read and written alike in each format", function()
    math.randomseed(7)
    local program, launches = dev:program(TRANSFERS), {}
    local cases = { f = { "u8", "f16", "i16", "f32", "i8", "u16" }, i = { "i8", "i16", "i32" },
      ui = { "u16", "u8", "u32" } }
    local values = { f = { "f32", -1.25, 1.25 }, i = { "i32", -40000, 40000 }, ui = { "u32", 0, 80000 } }
    for _, suffix in ipairs { "f", "i", "ui" } do
      for i, dtype in ipairs(cases[suffix]) do
        -- PoCL does not write to an image of one half.
        local counts = FULL and dtype ~= "f16" and { 4, 1 } or (FULL or i <= (suffix == "f" and 2 or 1)) and { 4 } or {}
        for _, channels in ipairs(counts) do
          local given = random_array(dev, { 4, 9, 4 }, table.unpack(values[suffix]))
          launches[#launches + 1] = { program["copy_" .. suffix], { 9, 4 },
            random_image(dev, { 4, 9 }, dtype, channels),
            random_image(dev, { 4, 9 }, dtype, channels), given:clone(), given, whole = suffix ~= "f",
            what = ("%s x %d"):format(dtype, channels) }
        end
      end
    end
    compare(TRANSFERS, launches)
  end)
end)
