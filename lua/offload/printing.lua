--- An array's elements as NumPy prints them. Only those shown are fetched.
local printing = {}

-- NumPy's defaults.
local THRESHOLD, EDGE, PRECISION, LINE = 1000, 3, 8, 75
-- With many short dimensions, abbreviating leaves too much to print.
local MOST_SHOWN = 50000

local GAP = {}

--- Nested lists of the values to show, with GAP for those left out. Also appends them to `all`.
---@param array offload.Array
---@param abbreviate boolean
---@param all any[]
---@return any[]
local function fetch(array, abbreviate, all)
  local length, items, flat = #array, {}, #array.shape == 1
  local runs = abbreviate and length > 2 * EDGE and { { 1, EDGE }, { length - EDGE + 1, length } } or { { 1, length } }
  for i, run in ipairs(runs) do
    if i > 1 then items[#items + 1] = GAP end
    local part <close> = array:slice(run[1], run[2])
    local values = flat and part:totable()
    for j = 1, #part do
      local value
      if flat then
        value = values[j]
        all[#all + 1] = value
      else
        local row <close> = part[j]
        value = fetch(row, abbreviate, all)
      end
      items[#items + 1] = value
    end
  end
  return items
end

---@param value number
---@param dtype string
---@return number
local function round_to(value, dtype)
  if dtype == "f32" then return (string.unpack("f", string.pack("f", value))) end
  if dtype == "f64" or value == 0 then return value end
  local unit = 2.0 ^ (math.max(math.floor(math.log(math.abs(value), 2)), -14) - 10)
  local units = value / unit + 0.5
  return (units % 1 == 0 and units - units % 2 or units // 1) * unit
end

--- The fewest digits after the point, within the limits, that identify a value of the type.
---@param value number
---@param dtype string
---@param style "e"|"f"
---@param least integer
---@param most integer
---@return string whole
---@return string fraction
---@return string exponent
local function digits(value, dtype, style, least, most)
  local text
  for count = least, most do
    text = ("%." .. count .. style):format(value)
    if round_to(tonumber(text) --[[@as number]], dtype) == value then break end
  end
  local whole, fraction, exponent = text:match "^(%-?%d+)[^%de]*(%d*)e?(.*)$"
  return whole, least > 0 and fraction or fraction:gsub("0+$", ""), exponent
end

---@param value number
---@return string?
local function special(value)
  return value ~= value and "nan" or value == math.huge and "inf" or value == -math.huge and "-inf" or nil
end

---@param all number[]
---@param dtype string
---@return fun(value: number): string
local function float_style(all, dtype)
  local least, greatest = math.huge, 0
  for _, value in ipairs(all) do
    if value ~= 0 and not special(value) then
      least, greatest = math.min(least, math.abs(value)), math.max(greatest, math.abs(value))
    end
  end
  local style = (greatest >= 1e8 or least < 1e-4 or greatest / least > 1000) and "e" or "f"
  local places, exponent_digits = 0, 0
  for _, value in ipairs(all) do
    if not special(value) then
      local _, fraction, exponent = digits(value, dtype, style, 0, PRECISION)
      places, exponent_digits = math.max(places, #fraction), math.max(exponent_digits, #exponent - 1)
    end
  end
  return function(value)
    if special(value) then return special(value) --[[@as string]] end
    local whole, fraction, exponent = digits(value, dtype, style, style == "e" and places or 0,
      style == "e" and places or PRECISION)
    if style == "f" then return whole .. "." .. fraction .. (" "):rep(places - #fraction) end
    return ("%s.%se%s%s%s"):format(whole, fraction, exponent:sub(1, 1), ("0"):rep(exponent_digits + 1 - #exponent),
      exponent:sub(2))
  end
end

--- A lone value has as many digits as identify it, as a NumPy scalar has.
---@param value number
---@param dtype string
---@return string
local function scalar(value, dtype)
  if special(value) then return special(value) --[[@as string]] end
  local whole, fraction, exponent = digits(value, dtype, "e", 0, 16)
  local sign, figures = (whole .. fraction):match "(%-?)(%d+)"
  local point = tonumber(exponent) + 1
  if point < -3 or point > 16 then return whole .. (fraction == "" and "" or ".") .. fraction .. "e" .. exponent end
  if point < 1 then return ("%s0.%s%s"):format(sign, ("0"):rep(-point), figures) end
  figures = figures .. ("0"):rep(point + 1 - #figures)
  return ("%s%s.%s"):format(sign, figures:sub(1, point), figures:sub(point + 1))
end

---@param all number[][] pairs
---@param dtype string
---@return fun(value: number[]): string
local function complex_style(all, dtype)
  local parts, styles, width = { {}, {} }, {}, 0
  for i, part in ipairs(parts) do
    for j, value in ipairs(all) do part[j] = value[i] end
    styles[i] = float_style(part, dtype == "c64" and "f32" or "f64")
  end
  local function signed(value) return (styles[2](value):gsub("^[^-]", "+%0"):gsub(" *$", "j%0", 1)) end
  for _, value in ipairs(parts[2]) do width = math.max(width, #signed(value)) end
  return function(value)
    local imaginary = signed(value[2])
    return styles[1](value[1]) .. (" "):rep(width - #imaginary) .. imaginary
  end
end

---@param value integer
---@return string
local function unsigned(value)
  if value >= 0 then return tostring(value) end
  local tens = (value >> 1) // 5
  return ("%d%d"):format(tens, value - tens * 10)
end

---@param items any[]
---@param rank integer
---@param depth integer brackets to the left, this one included
---@param show fun(value: any): string
---@return string
local function lay_out(items, rank, depth, show)
  local indent, lines, line = (" "):rep(depth), {}, ""
  for i, item in ipairs(items) do
    if depth < rank then
      lines[i] = item == GAP and "..." or lay_out(item, rank, depth + 1, show)
    else
      local word = item == GAP and "..." or show(item)
      if i > 1 and depth + #line + 1 + #word > LINE - rank then
        lines[#lines + 1], line = line:gsub(" +$", ""), word
      else
        line = i > 1 and line .. " " .. word or word
      end
    end
  end
  if depth == rank then lines[#lines + 1] = line end
  return "[" .. table.concat(lines, ("\n"):rep(math.max(1, rank - depth)) .. indent) .. "]"
end

---@param array offload.Array
---@return string
function printing.elements(array)
  local shape, dtype, abbreviate, all, shown = array.shape, array.dtype, array.size > THRESHOLD, {}, 1
  if array.size == 0 then return "[]" end
  for _, size in ipairs(shape) do shown = shown * math.min(size, 2 * EDGE) end
  if shown > MOST_SHOWN then return "[...]" end
  local items = fetch(#shape == 0 and array:reshape(1) or array, abbreviate, all)
  if #shape == 0 and dtype:find "f" then return scalar(all[1], dtype) end
  local text = dtype:find "^c" and complex_style(all, dtype) or dtype:find "f" and float_style(all, dtype)
    or dtype == "u64" and unsigned or tostring
  local width = 0
  for _, value in ipairs(all) do width = math.max(width, #text(value)) end
  if #shape == 0 then return text(all[1]) end
  return lay_out(items, #shape, 1, function(value)
    local word = text(value)
    return (" "):rep(width - #word) .. word
  end)
end

return printing
