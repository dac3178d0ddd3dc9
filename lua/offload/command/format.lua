-- Writes a result at the prompt: tables and arrays with their contents.
local chunk = require "offload.command.chunk"
local core = require "offload.core"

local WIDTH <const>, DEEPEST <const>, MOST_ITEMS <const>, LONGEST_STRING <const> = 96, 3, 60, 200

---@param a any
---@param b any
---@return boolean
local function before(a, b)
  if type(a) ~= type(b) then return type(a) < type(b) end
  if type(a) == "number" or type(a) == "string" then return a < b end
  return tostring(a) < tostring(b)
end

---@param text string
---@return string
local function quoted(text)
  local shown = ("%q"):format(text:sub(1, LONGEST_STRING)):gsub("\\\n", "\\n")
  if not utf8.len(shown) then shown = shown:gsub("[\128-\255]", function(byte) return "\\" .. byte:byte() end) end
  return #text > LONGEST_STRING and ("%s... (%d bytes)"):format(shown, #text) or shown
end

---Puts the items on one line if they fit, else short list items several to a line, else one each.
---@param items string[]
---@param indent string
---@param is_list boolean
---@return string
local function lay_out(items, indent, is_list)
  local line = table.concat(items, ", ")
  if #indent + #line + 4 <= WIDTH and not line:find "\n" then return "{ " .. line .. " }" end
  local lines = {}
  for _, item in ipairs(items) do
    local last = lines[#lines]
    if is_list and last and #item < 25 and #last + #item + 2 <= WIDTH then
      lines[#lines] = ("%s %s,"):format(last, item)
    else
      lines[#lines + 1] = ("%s  %s,"):format(indent, item)
    end
  end
  return ("{\n%s\n%s}"):format(table.concat(lines, "\n"), indent)
end

---@param value any
---@param depth integer
---@param open table<table, true> the tables being written
---@return string
local function format(value, depth, open)
  if type(value) == "string" then return quoted(value) end
  if type(value) ~= "table" or rawget(debug.getmetatable(value) or {}, "__tostring") then return tostring(value) end
  if next(value) == nil then return "{}" end
  if open[value] or depth == DEEPEST then return open[value] and "<cycle>" or "{...}" end

  local length, keys, items = 0, {}, {}
  while rawget(value, length + 1) ~= nil do length = length + 1 end
  for key in next, value do
    if not (math.type(key) == "integer" and key >= 1 and key <= length) then keys[#keys + 1] = key end
  end
  table.sort(keys, before)
  open[value] = true
  for index = 1, math.min(length + #keys, MOST_ITEMS) do
    local key, prefix = index, ""
    if index > length then
      key = keys[index - length]
      local plain = type(key) == "string" and key:find "^[%a_][%w_]*$" and not chunk.KEYWORDS[key]
      prefix = plain and key .. " = " or ("[%s] = "):format(format(key, DEEPEST, open))
    end
    items[index] = prefix .. format(rawget(value, key), depth + 1, open)
  end
  open[value] = nil
  if length + #keys > MOST_ITEMS then items[#items + 1] = ("... %d more"):format(length + #keys - MOST_ITEMS) end
  return lay_out(items, ("  "):rep(depth), #keys == 0)
end

---@param bits integer
---@return string
local function unsigned(bits)
  local tens = (bits >> 1) // 5
  return (tens > 0 and tens or "") .. bits - tens * 10
end

---@param value number|boolean
---@param dtype string
---@return string
local function element(value, dtype)
  if math.type(value) ~= "float" then return dtype == "u64" and unsigned(value --[[@as integer]]) or tostring(value) end
  return value ~= value and "nan" or (dtype == "f64" and "%.10g" or "%.6g"):format(value)
end

---The indices to show of `count`, with false standing for those left out.
---@return (integer|false)[]
local function ends(count)
  if count > 8 then return { 1, 2, 3, false, count - 2, count - 1, count } end
  return table.move({ 1, 2, 3, 4, 5, 6, 7, 8 }, 1, count, 1, {})
end

---The corners of an array of up to two dimensions, in aligned columns.
---@param array offload.Array
---@return string
local function preview(array)
  local shape, rows, width = array.shape, {}, 0
  if #shape == 0 then return "  " .. element(array:item(), array.dtype) end
  for line, row in ipairs(#shape == 1 and { true } or ends(shape[1])) do
    rows[line] = {}
    for place, column in ipairs(ends(shape[#shape])) do
      local text = row and column and element((row == true and array or array[row])[column], array.dtype) or "..."
      rows[line][place], width = text, math.max(width, #text)
    end
  end
  for line, row in ipairs(rows) do
    for place, text in ipairs(row) do row[place] = (" "):rep(2 + (#rows > 1 and width - #text or 0)) .. text end
    rows[line] = table.concat(row)
  end
  return table.concat(rows, "\n")
end

---Text stays as it is, so that `g:dot()` can be read; bytes are escaped.
---@param value any
---@return string
return function(value)
  if type(value) == "string" and utf8.len(value) and not value:find "[\0-\8\11-\31]" then return value end
  local text = format(value, 0, {})
  local open_array = core.type_of(value) == "array" and pcall(function() return value.size end)
  if open_array and value.size > 0 and #value.shape <= 2 then return text .. "\n" .. preview(value) end
  return text
end
