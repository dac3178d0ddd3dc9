-- Applies a kernel to a picture. With --watch, saving the kernel's file puts the new code under
-- the live graph, and the picture is written again.
local offload = require "offload"

local USAGE <const> = [[
Usage: filter.lua IN.png OUT.png [--kernel FILE.cl] [--watch]

  --kernel FILE.cl  the filter; by default filter.cl, beside this script
  --watch           filter again whenever that file changes, until Ctrl-C]]

local given, misused = require "offload.arguments"(USAGE, arg)
if #given ~= 2 then misused "expected a picture to read and one to write" end
local kernel_path = given.kernel or (arg[0]:match "^.*/" or "") .. "filter.cl"

---The kernel's text, or nil in the moment when an editor has moved the file away.
---@return string?
local function read_kernel()
  local file <close> = io.open(kernel_path, "rb")
  return file and file:read "a"
end

local device = offload.device()
local text = read_kernel()
local program = device:program_file(kernel_path)

local picture = device:load(given[1])
local height, width, channels = table.unpack(picture.shape)
local white = picture.dtype == "u16" and 65535 or 255
local input = (picture:astype "f32" / white):eval()
local output = device:zeros(picture.shape)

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
