-- A 5 x 5 filter through an image, against the same through a pointer with clamped indices.
local offload = require "offload"
local report = require "spec.bench.support.report"

local SOURCE = [[
constant sampler_t EDGE = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
constant float WEIGHTS[5] = { 1 / 16.0f, 4 / 16.0f, 6 / 16.0f, 4 / 16.0f, 1 / 16.0f };

kernel void by_image(read_only image2d_t in, write_only image2d_t out) {
  int2 at = (int2)(get_global_id(0), get_global_id(1));
  float4 sum = 0;
  for (int j = -2; j <= 2; j++)
    for (int i = -2; i <= 2; i++) sum += WEIGHTS[j + 2] * WEIGHTS[i + 2] * read_imagef(in, EDGE, at + (int2)(i, j));
  write_imagef(out, at, sum);
}

#define BY_POINTER(name, T, SUM, load, store)                                                  \
  kernel void name(global const T *in, global T *out, int width, int height) {                 \
    int x = get_global_id(0), y = get_global_id(1);                                            \
    SUM sum = 0;                                                                               \
    for (int j = -2; j <= 2; j++)                                                              \
      for (int i = -2; i <= 2; i++)                                                            \
        sum += WEIGHTS[j + 2] * WEIGHTS[i + 2] *                                               \
               load(in[clamp(y + j, 0, height - 1) * width + clamp(x + i, 0, width - 1)]);     \
    out[y * width + x] = store(sum);                                                           \
  }
#define DECODE(pixel) (convert_float4(pixel) * (1 / 255.0f))
#define ENCODE(sum) convert_uchar4_sat_rte(sum * 255)
BY_POINTER(grey, float, float, , )
BY_POINTER(colour, float4, float4, , )
BY_POINTER(bytes, uchar4, float4, DECODE, ENCODE)
]]

local FORMATS = { { "grey", "f32", 1 }, { "colour", "f32", 4 }, { "bytes", "u8", 4 } }
local SIDES = { host = { 250, 1024 }, cuda = { 1000, 4096 } }
local REPEATS = 4

local function compare(dev, program, side, name, dtype, channels)
  local shape = { side, side, channels }
  local picture = (dev:random(shape) * (dtype == "u8" and 255 or 1)):astype(dtype):eval()
  local ours, theirs = dev:zeros(shape, dtype), dev:zeros(shape, dtype)
  local function repeated(kernel, ...)
    local arguments = { ... }
    return function()
      for _ = 1, REPEATS do kernel({ side, side }, table.unpack(arguments)) end
      dev:sync()
    end
  end
  local seconds = report.time_in_turns({
    image = repeated(program.by_image, picture, ours),
    pointer = repeated(program[name], picture, theirs, side, side),
  }, { rounds = 11, per = REPEATS })
  local difference = offload.math.abs(ours:astype "f32" - theirs:astype "f32"):max()
  assert(difference <= (dtype == "u8" and 1 or 1e-6), "the two filters disagree")
  report.row { name = ("%d x %d x %d %s"):format(side, side, channels, dtype), ours = seconds.image,
    baseline = seconds.pointer, against = "a pointer", at_most = 1.2 }
end

for _, selector in ipairs { "host", "cuda" } do
  report.section("A 5 x 5 filter through an image, on " .. selector)
  local dev = report.device(selector, "images")
  if dev then
    local program = dev:program(SOURCE)
    for _, side in ipairs(SIDES[selector]) do
      for _, format in ipairs(FORMATS) do compare(dev, program, side, table.unpack(format)) end
    end
  end
end
