-- offload.show: an array drawn with characters. Every element is read, so no peak is missed.
local core = require "offload.core"

---@class offload.ShowOptions
---@field width? integer columns of the picture, from 2 to 1,000
---@field height? integer lines of the picture, likewise
---@field min? number the low end of the scale; by default the least value
---@field max? number the high end
---@field color? boolean by default, whether the terminal has colour; without it, characters shade a heat map

local OPTION_TYPES = { width = "number", height = "number", min = "number", max = "number", color = "boolean" }
local LARGEST_SIDE <const> = 1000
local ELEMENTS_PER_READ <const> = 1 << 16
local SHADES <const> = " .:-=+*#%@"
local RESET <const> = "\27[0m"
-- Dark blue to yellow in the 256-colour palette, rising in brightness.
local PALETTE = { 17, 18, 54, 55, 61, 25, 31, 30, 36, 35, 71, 77, 113, 149, 185, 184, 220, 226 }
local MISSING_COLOR <const> = 196
-- A Braille cell has 2 by 4 dots; these are their bits, by column and then row.
local DOTS = { { 0x01, 0x02, 0x04, 0x40 }, { 0x08, 0x10, 0x20, 0x80 } }

---@class offload.show.Summary
---@field low number the least finite value
---@field high number
---@field missing integer NaNs and infinities

---Calls `visit(index, value)` for the finite elements of a 1-D array; indices start at 0.
---@param line offload.Array
---@param summary offload.show.Summary
---@param visit fun(index: integer, value: number)
local function scan(line, summary, visit)
  local unsigned = line.dtype == "u64"
  for first = 1, #line, ELEMENTS_PER_READ do
    local values = line:slice(first, math.min(#line, first + ELEMENTS_PER_READ - 1)):totable()
    for index, value in ipairs(values) do
      value = value == true and 1.0 or (value or 0) + 0.0
      if unsigned and value < 0 then value = value + 2.0 ^ 64 end
      if value - value == 0 then
        if value < summary.low then summary.low = value end
        if value > summary.high then summary.high = value end
        visit(first + index - 2, value)
      else
        summary.missing = summary.missing + 1
      end
    end
  end
end

---@param summary offload.show.Summary
---@param options offload.ShowOptions
---@return fun(value: number, steps: integer): integer level from 1 to `steps`
---@return number low
---@return number high
local function scale(summary, options)
  local low, high = options.min or summary.low, options.max or summary.high
  return function(value, steps)
    -- Halves, so that the widest range of doubles does not overflow.
    local part = high > low and (value / 2 - low / 2) / (high / 2 - low / 2) or 0.5
    return math.floor(math.min(math.max(part * steps, 0), steps - 1)) + 1
  end, low, high
end

local function label(value) return ("%.4g"):format(value) end

local function braille(bits) return string.char(0xE2, 0xA0 + (bits >> 6), 0x80 + (bits & 63)) end

---Each column of dots spans the least to the greatest of its elements.
---@param array offload.Array
---@param summary offload.show.Summary
---@param options offload.ShowOptions
---@return string[]
local function line_plot(array, summary, options)
  local size, height = #array, options.height or 12
  local width = math.min(options.width or 66, 4 * size)
  local columns, lows, highs, lasts = 2 * width, {}, {}, {}
  local function column_of(index) return size > 1 and index * (columns - 1) // (size - 1) + 1 or 1 end
  local previous_column, previous_value, previous_index = 0, 0.0, -2
  local function touch(column, value)
    lows[column], highs[column] = math.min(lows[column] or value, value), math.max(highs[column] or value, value)
    lasts[column] = value
  end
  scan(array, summary, function(index, value)
    local column = column_of(index)
    if index == previous_index + 1 then
      for between = previous_column + 1, column do
        local part = (between - previous_column) / (column - previous_column)
        touch(between, lasts[between - 1])
        touch(between, previous_value * (1 - part) + value * part)
      end
    end
    touch(column, value)
    previous_column, previous_value, previous_index = column, value, index
  end)

  local level, low, high = scale(summary, options)
  local cells = {}
  for column, least in pairs(lows) do
    for dot = 4 * height - level(highs[column], 4 * height), 4 * height - level(least, 4 * height) do
      local cell = dot // 4 * width + (column - 1) // 2
      cells[cell] = (cells[cell] or 0) | DOTS[(column - 1) % 2 + 1][dot % 4 + 1]
    end
  end
  local lines = {}
  for row = 0, height - 1 do
    local value = row == 0 and high or row == height - 1 and low
    local parts = { value and ("%10s ┤"):format(label(value)) or (" "):rep(11) .. "│" }
    for cell = row * width, (row + 1) * width - 1 do parts[#parts + 1] = cells[cell] and braille(cells[cell]) or " " end
    lines[#lines + 1] = table.concat(parts):gsub(" +$", "")
  end
  lines[#lines + 1] = (" "):rep(11) .. "└" .. ("─"):rep(width)
  lines[#lines + 1] = (" "):rep(12) .. "1" .. (" "):rep(math.max(1, width - 1 - #tostring(size))) .. size
  return lines
end

---The mean of each block of a 2-D array that is cut `rows` by `columns`, neither more than it has.
---@return fun(row: integer, column: integer): number? mean indices start at 0
local function block_means(array, summary, rows, columns)
  local means, counts, height, width = {}, {}, array.shape[1], array.shape[2]
  for row = 0, height - 1 do
    local first = row * rows // height * columns
    scan(array[row + 1], summary, function(index, value)
      local block = first + index * columns // width
      local count = (counts[block] or 0) + 1
      counts[block], means[block] = count, (means[block] or 0) * (1 - 1 / count) + value / count
    end)
  end
  return function(row, column) return means[row * columns + column] end
end

---A character is two pixels, one above the other, in colour; else one shade. Row 1 is on top.
---@param array offload.Array
---@param summary offload.show.Summary
---@param options offload.ShowOptions
---@return string[]
local function heat_map(array, summary, options)
  local rows, columns = array.shape[1], array.shape[2]
  local zoom = math.min((options.width or 78) / columns, 2 * (options.height or 20) / rows, 4)
  if zoom > 1 then zoom = math.floor(zoom) end
  local width, height = math.max(1, math.floor(columns * zoom + 0.5)), math.max(1, math.floor(rows * zoom / 2 + 0.5))
  local pixel_rows = options.color and 2 * height or height
  local block_rows, block_columns = math.min(rows, pixel_rows), math.min(columns, width)
  local mean = block_means(array, summary, block_rows, block_columns)
  local level, low, high = scale(summary, options)
  local function pixel(row, column, steps)
    local value = mean(row * block_rows // pixel_rows, column * block_columns // width)
    return value and level(value, steps)
  end
  local function color(row, column) return PALETTE[pixel(row, column, #PALETTE)] or MISSING_COLOR end

  local lines = {}
  for row = 0, height - 1 do
    local parts = {}
    for column = 0, width - 1 do
      if options.color then
        parts[column + 1] = ("\27[38;5;%d;48;5;%dm▀"):format(color(2 * row, column), color(2 * row + 1, column))
      else
        local shade = pixel(row, column, #SHADES)
        parts[column + 1] = shade and SHADES:sub(shade, shade) or "?"
      end
    end
    lines[row + 1] = table.concat(parts) .. (options.color and RESET or "")
  end
  local legend = "[" .. SHADES .. "]"
  if options.color then legend = "\27[48;5;" .. table.concat(PALETTE, "m \27[48;5;") .. "m " .. RESET end
  lines[#lines + 1] = ("%s %s %s"):format(label(low), legend, label(high))
  return lines
end

---@param given any
---@return offload.ShowOptions
local function read_options(given)
  if given ~= nil and type(given) ~= "table" then core.fail "show's options must be a table" end
  local options = {}
  for key, value in pairs(given or {}) do
    if not OPTION_TYPES[key] then
      core.fail(("unknown option '%s'; show takes width, height, min, max and color"):format(tostring(key)))
    elseif type(value) ~= OPTION_TYPES[key] or key ~= "color" and value - value ~= 0 then
      core.fail(("option '%s' must be a %s"):format(key, key == "color" and "boolean" or "finite number"))
    elseif key == "width" or key == "height" then
      value = math.tointeger(value)
      if not value or value < 2 or value > LARGEST_SIDE then
        core.fail(("option '%s' must be a whole number from 2 to %d"):format(key, LARGEST_SIDE))
      end
    end
    options[key] = value
  end
  return options
end

---@param array offload.Array
---@param given? offload.ShowOptions
---@return string picture
return function(array, given)
  if core.type_of(array) == "param" then array = core.param_value(array) end
  local known, shape = pcall(function() return array.shape end)
  if not known and core.type_of(array) == "array" then core.fail "the array is closed" end
  if not known or type(shape) ~= "table" then
    core.fail(("show needs an array, got %s"):format(core.type_of(array) or type(array)))
  end
  local options = read_options(given)
  local title = ("%s[%s]"):format(array.dtype, table.concat(shape, ", "))
  if #shape ~= 1 and #shape ~= 2 then
    core.fail(("show draws 1 or 2 dimensions, got %s; pick a part, as in show(a[1])"):format(title))
  end
  if array.dtype:find "^c" then
    core.fail(("show draws real numbers, got %s; take offload.math.abs, real or imag first"):format(title))
  end
  if array.size == 0 then return title .. ": empty" end

  local columns, rows, color = core.terminal()
  if options.color == nil then options.color = color end
  if columns and #shape == 2 then
    options.width, options.height = options.width or math.max(2, columns - 1), options.height or math.max(2, rows - 4)
  elseif columns then
    options.width = options.width or math.max(2, math.min(columns - 13, 100))
  end
  local summary = { low = math.huge, high = -math.huge, missing = 0 }
  local lines = (#shape == 1 and line_plot or heat_map)(array, summary, options)
  if summary.missing == array.size then return title .. ": no finite values" end
  title = ("%s from %s to %s"):format(title, label(summary.low), label(summary.high))
  if summary.missing > 0 then title = ("%s, and %d not finite"):format(title, summary.missing) end
  return title .. "\n" .. table.concat(lines, "\n")
end
