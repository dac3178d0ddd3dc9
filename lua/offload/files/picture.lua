--- Arrays as pictures: pixels as they are, or a field through a colour map.
local core = require "offload.core"

local picture = {}

local MOST_PNG_SIDE, MOST_JPEG_SIDE, MOST_FILE_BYTES = 1000000, 65500, 1 << 30
local USUAL_QUALITY = 90

--- Evenly spaced colours. The first are samples of viridis (van der Walt and Smith, CC0).
local COLOUR_MAPS = {
  viridis = { 0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c, 0x28ae80, 0x5ec962, 0xaddc30, 0xfde725 },
  gray = { 0x000000, 0xffffff },
  diverging = { 0x20409a, 0x78a5dc, 0xf5f5f5, 0xe6916e, 0xa51428 },
}
local NAN_COLOUR = "\128\128\128"

--- The first bytes tell the format, since pictures are often saved under the other extension.
---@param device offload.Device
---@param source any
---@param size integer
---@param refuse fun(problem: string)
---@param options offload.ArrayOptions
---@return offload.Array
function picture.read(device, source, size, refuse, options)
  if size > MOST_FILE_BYTES then refuse(("it is above the limit of %d bytes"):format(MOST_FILE_BYTES)) end
  local magic = core.read_source(source, math.min(size, 2))
  local is_jpeg = magic == "\xFF\xD8"
  if not is_jpeg and magic ~= "\x89P" then refuse(size == 0 and "it is empty" or "it is not a PNG or JPEG file") end
  local height, width, channels, depth = core.describe_picture(source, is_jpeg)
  -- The array comes first, so that a picture past a limit on memory is never decoded.
  local array = device:empty({ height, width, channels > 1 and channels or nil }, depth == 2 and "u16" or "u8", options)
  return array:write(core.read_picture(source, is_jpeg, height, width, channels, depth))
end

---@param name any
---@param refuse fun(problem: string)
---@return string[] pixels by level, from 0 to 255
local function palette(name, refuse)
  local stops, pixels = COLOUR_MAPS[name], {}
  if not stops then refuse(("unknown colormap '%s'; expected viridis, gray or diverging"):format(name)) end
  for level = 0, 255 do
    local place = level / 255 * (#stops - 1)
    local below = math.min(math.floor(place), #stops - 2)
    pixels[level] = ""
    for shift = 16, 0, -8 do
      local from, to = stops[below + 1] >> shift & 255, stops[below + 2] >> shift & 255
      pixels[level] = pixels[level] .. string.char(math.floor(from + (to - from) * (place - below) + 0.5))
    end
  end
  return pixels
end

--- The rows of an array as lists of numbers, whatever its type.
---@param array offload.Array
---@return number[][]
local function read_rows(array)
  local copy <close> = array:clone()
  local rows = (array.dtype == "bool" and copy:view "u8" or copy):reshape { #array, array.size // #array }:totable()
  for _, row in ipairs(array.dtype == "u64" and rows or {}) do
    for i, value in ipairs(row) do row[i] = value < 0 and value + 2.0 ^ 64 or value end
  end
  return rows
end

---@param rows number[][]
---@return number least
---@return number greatest of the finite values
local function extremes(rows)
  local least, greatest = math.huge, -math.huge
  for _, row in ipairs(rows) do
    for _, value in ipairs(row) do
      if value - value == 0 then least, greatest = math.min(least, value), math.max(greatest, value) end
    end
  end
  return least, greatest
end

--- Samples on another scale than the default would give a picture that is all white or all black.
--- Zeros do not count, as they are black on every scale.
---@param rows number[][]
---@param white number
---@param options table
---@param refuse fun(problem: string)
local function check_scale(rows, white, options, refuse)
  local count, above, below, half_level = 0, 0, 0, white / 510
  for _, row in ipairs(rows) do
    for _, value in ipairs(row) do
      if value ~= 0 and value == value then count = count + 1 end
      if value > white + half_level then above = above + 1 elseif value < -half_level then below = below + 1 end
    end
  end
  if not options.max and above > count / 2 then
    local usual = white == 1 and "max = 255 for 8-bit samples" or "max = 65535 for 16-bit samples"
    refuse(("most samples are above %d, and would be white; give %s, or max = %d to clip them"):format(
      white, usual, white))
  elseif not options.min and below > count / 2 then
    refuse "most samples are below 0, and would be black; give min, or min = 0 to clip them"
  end
end

---@param rows number[][]
---@param pixels string[] by level
---@param low number
---@param high number
---@param missing string for NaN
---@return string
local function shade(rows, pixels, low, high, missing)
  -- Halves, so that the widest range does not overflow.
  local lines, scale = {}, high ~= low and 255 / (high / 2 - low / 2) or 0
  for y, row in ipairs(rows) do
    local line = {}
    for x, value in ipairs(row) do
      local level = value == math.huge and 255 or (value / 2 - low / 2) * scale + 0.5
      line[x] = value ~= value and missing or pixels[level >= 255 and 255 or level >= 0 and math.floor(level) or 0]
    end
    lines[y] = table.concat(line)
  end
  return table.concat(lines)
end

--- Repeats each pixel `scale` times both ways, and puts the first row at the bottom if asked.
---@param pixels string
---@param height integer
---@param pixel_bytes integer
---@param options table
---@return string
local function arrange(pixels, height, pixel_bytes, options)
  local scale, row_bytes, lines = options.scale or 1, #pixels // height, {}
  if scale == 1 and not options.flip then return pixels end
  for y = 1, height do
    local line = pixels:sub((y - 1) * row_bytes + 1, y * row_bytes)
    lines[options.flip and height + 1 - y or y] = line:gsub(("."):rep(pixel_bytes), ("%0"):rep(scale)):rep(scale)
  end
  return table.concat(lines)
end

---@param options table
---@param channels integer
---@param refuse fun(problem: string)
---@return integer
local function check_jpeg(options, channels, refuse)
  if channels % 2 == 0 then refuse "a JPEG file has no alpha channel; leave that out, or save a .png file" end
  local quality = options.quality or USUAL_QUALITY
  quality = math.type(quality) and math.tointeger(quality) or 0
  if quality < 1 or quality > 100 then refuse "quality must be an integer from 1 to 100" end
  return quality
end

--- Checks everything, and returns what writes the picture.
---@param array offload.Array
---@param options table
---@param refuse fun(problem: string)
---@param is_jpeg boolean
---@return fun(sink: any)
function picture.prepare(array, options, refuse, is_jpeg)
  local shape, dtype, scale = array.shape, array.dtype, options.scale or 1
  local height, width, channels = shape[1], shape[2], shape[3] or 1
  if #shape < 2 or #shape > 3 or array.size == 0 or channels > 4 then
    refuse(("a picture has the shape { height, width } or { height, width, 1 to 4 channels }, got %s[%s]"):format(
      dtype, table.concat(shape, ", ")))
  end
  if dtype:find "^c" then refuse "a picture holds no complex numbers; take offload.math.abs, real or imag first" end
  scale = math.type(scale) and math.tointeger(scale) or 0
  if scale < 1 or scale > 64 then refuse "scale must be an integer from 1 to 64" end
  local quality = is_jpeg and check_jpeg(options, channels, refuse) or nil
  local most_side = is_jpeg and MOST_JPEG_SIDE or MOST_PNG_SIDE
  if math.max(height, width) * scale > most_side then
    refuse(("a side is above the limit of %d pixels"):format(most_side))
  end
  for _, key in ipairs { "min", "max" } do
    if options[key] ~= nil and not math.type(options[key]) then refuse(key .. " must be a number") end
  end
  local depth = 1
  local pixels
  local is_samples = (dtype == "u8" or dtype == "u16") and not (options.colormap or options.min or options.max)
  if is_samples and (dtype == "u8" or not is_jpeg) then
    pixels, depth = array:bytes(), dtype == "u16" and 2 or 1
  elseif channels == 1 and not is_samples and (dtype ~= "bool" or options.colormap) then
    local rows = read_rows(array)
    local least, greatest = extremes(rows)
    if options.colormap == "diverging" and not (options.min or options.max) then
      greatest = math.max(0.0 - least, greatest)
      greatest = greatest > 0 and greatest or 1
      least = -greatest
    end
    pixels = shade(rows, palette(options.colormap or "viridis", refuse), options.min or least, options.max or greatest,
      NAN_COLOUR)
    channels = 3
  else
    if options.colormap then refuse "a colormap is for one channel only" end
    local levels = {}
    for level = 0, 255 do levels[level] = string.char(level) end
    local rows = read_rows(array)
    local white = options.max or (dtype == "bool" or dtype:find "f") and 1 or dtype == "u16" and 65535 or 255
    check_scale(rows, white, options, refuse)
    pixels = shade(rows, levels, options.min or 0, white, "\0")
  end
  pixels = arrange(pixels, height, channels * depth, options)
  return function(sink) core.write_picture(sink, pixels, height * scale, width * scale, channels, depth, quality) end
end

return picture
