-- Runs kernels with PoCL's own images, on copies of arrays.
local harness = require "spec.support.harness"

local native = {}

local PROGRAM = harness.quote(harness.build .. "/spec/support/opencl/native_images")
local TYPES = { image2d_t = 0x10F1, image3d_t = 0x10F2, image2d_array_t = 0x10F3, image1d_t = 0x10F4,
  image1d_array_t = 0x10F5 }
local AXES = { image1d_t = 1, image1d_array_t = 2, image2d_t = 2, image2d_array_t = 3, image3d_t = 3 }
local ORDERS = { 0x10B0, 0x10B2, 0x10B4, 0x10B5 }
local NORMALIZED = { i8 = 0x10D0, i16 = 0x10D1, u8 = 0x10D2, u16 = 0x10D3, f16 = 0x10DD, f32 = 0x10DE }
local WHOLE = { i8 = 0x10D7, i16 = 0x10D8, i32 = 0x10D9, u8 = 0x10DA, u16 = 0x10DB, u32 = 0x10DC }
local ADDRESSES = { none = 0x1130, clamp_to_edge = 0x1131, clamp = 0x1132, ["repeat"] = 0x1133,
  mirrored_repeat = 0x1134 }
local PACKINGS = { f32 = "f", i32 = "i4", u32 = "I4" }

native.present = select(2, harness.shell(PROGRAM)) == 0

local function describe(parameter, value, path, whole)
  if parameter.type == "sampler_t" then
    return ("sampler %d %d %d"):format(value.normalized and 1 or 0, ADDRESSES[value.address or "clamp_to_edge"],
      value.filter == "linear" and 0x1141 or 0x1140)
  end
  if parameter.space == "private" then
    local lanes = type(value) == "table" and value or { value }
    return "value " .. harness.write(path, PACKINGS[parameter.dtype]:rep(#lanes):pack(table.unpack(lanes)))
  end
  harness.write(path, value:bytes())
  local axes, shape = AXES[parameter.type], value.shape
  if not axes then return "buffer " .. path end
  return ("image %d %d %d %d %d %d %s"):format(TYPES[parameter.type], ORDERS[shape[axes + 1] or 1],
    (whole and WHOLE or NORMALIZED)[value.dtype], shape[axes], shape[axes - 1] or 1, shape[axes - 2] or 1, path)
end

-- A launch is { kernel, range, arguments..., whole = whether its integer images are not normalised }.
-- Gives for each launch the bytes that its arrays then hold, at the positions of the arrays.
function native.run(source, launches)
  local folder, lines, results = harness.folder(), {}, {}
  for at, launch in ipairs(launches) do
    local kernel, range = launch[1], launch[2]
    local words = { kernel.name, range[1], range[2] or 1, range[3] or 1 }
    for i, parameter in ipairs(kernel.params) do
      words[#words + 1] = describe(parameter, launch[i + 2], ("%s/%d-%d"):format(folder, at, i + 2), launch.whole)
    end
    lines[at] = table.concat(words, " ") .. "\n"
  end
  harness.write(folder .. "/launches", table.concat(lines))
  local output, status =
    harness.shell(("%s %s < %s/launches"):format(PROGRAM, harness.write(folder .. "/k.cl", source), folder))
  assert(status == 0, output)
  for at, launch in ipairs(launches) do
    results[at] = {}
    for i = 3, #launch do
      if type(launch[i]) == "userdata" then results[at][i] = harness.read(("%s/%d-%d"):format(folder, at, i)) end
    end
  end
  return results
end

return native
