-- Writes a result at the prompt: tables with their contents, the rest as `tostring` has it.
local chunk = require "offload.command.chunk"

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
  if type(value) ~= "table" or rawget(debug.getmetatable(value) or {}, "__tostring") then
    -- Inside a table, an array's first line is enough.
    return depth > 0 and tostring(value):match "[^\n]*" or tostring(value)
  end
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

---Text stays as it is, so that `g:dot()` can be read; bytes are escaped.
---@param value any
---@return string
return function(value)
  if type(value) == "string" and utf8.len(value) and not value:find "[\0-\8\11-\31]" then return value end
  return format(value, 0, {})
end
