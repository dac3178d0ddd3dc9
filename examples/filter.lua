-- Applies a kernel to a picture. With --watch, saving the kernel's file puts the new code under
-- the live graph, and the picture is written again.
local offload = require "offload"

local USAGE <const> = [[
Usage: filter.lua IN.png OUT.png [--scale FACTOR] [--kernel FILE.cl] [--watch]

  --scale FACTOR    resize the picture first
  --kernel FILE.cl  the filter; by default filter.cl, beside this script
  --watch           filter again whenever that file changes, until Ctrl-C]]

local given, misused = require "offload.arguments"(USAGE, arg)
if #given ~= 2 then misused "expected a picture to read and one to write" end
local scale = tonumber(given.scale or 1)
if not scale or scale <= 0 or scale > 16 then misused "the scale must be a number above 0, and at most 16" end
local kernel_path = given.kernel or (arg[0]:match "^.*/" or "") .. "filter.cl"

---The kernel's text, or nil in the moment when an editor has moved the file away.
---@return string?
local function read_kernel()
  local file <close> = io.open(kernel_path, "rb")
  return file and file:read "a"
end

-- Any array can be an image. Reading one turns 8- and 16-bit samples into floats from 0 to 1.
local RESIZE <const> = [[
constant sampler_t SMOOTH = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;

kernel void resize(read_only image2d_t in, write_only image2d_t out) {
  int2 at = (int2)(get_global_id(0), get_global_id(1));
  float2 step = convert_float2(get_image_dim(in)) / convert_float2(get_image_dim(out));
  write_imagef(out, at, read_imagef(in, SMOOTH, (convert_float2(at) + 0.5f) * step));
}]]

local device = offload.device()
local text = read_kernel()
local program = device:program_file(kernel_path)

local original = device:load(given[1])
local height, width, channels = table.unpack(original.shape)
height, width = math.ceil(height * scale), math.ceil(width * scale)
local picture = device:zeros({ height, width, channels }, original.dtype)
local white = picture.dtype == "u16" and 65535 or 255
local input, output = device:zeros(picture.shape), device:zeros(picture.shape)
device:kernel(RESIZE)({ width, height }, original, input)

local graph = device:graph(function()
  program.filter({ width, height }, input, output, channels or 1)
  local clamped = offload.where(output:gt(1), 1, offload.where(output:gt(0), output, 0))
  picture:assign((clamped * white + 0.5):astype(picture.dtype))
end)

local function render()
  graph:run()
  offload.save(given[2], picture)
  print(("wrote %s, %d by %d, on %s"):format(given[2], width, height, device.id))
  io.stdout:flush()
end

render()
-- Ctrl-C ends the sleep, and with it the loop.
while given.watch and os.execute "sleep 0.2" do
  local current = read_kernel()
  if current and current ~= text then
    text = current
    -- A reload that fails keeps the old code, so a slip in the editor loses nothing.
    local reloaded, problem = pcall(program.reload, program)
    if reloaded then render() else io.stderr:write(tostring(problem), "\n") end
  end
end
