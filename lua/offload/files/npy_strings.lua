--- Lua's strings as NumPy's text (U), bytes (S) and raw bytes (V).
local core = require "offload.core"
local unicode = require "offload.files.unicode"

local strings = {}

local MOST_STRINGS = 1 << 22

---@class offload.files.TextType
---@field kind string
---@field size integer The bytes of one element.
---@field unit string How string.unpack reads a character of text.

---@param descr any
---@return offload.files.TextType?
function strings.read_type(descr)
  local order, kind, digits = tostring(descr):match "^([<>=|]?)([USV])(%d+)$"
  if not kind or #digits > 12 then return nil end
  return { kind = kind, size = tonumber(digits) * (kind == "U" and 4 or 1), unit = order == ">" and ">I4" or "<I4" }
end

--- An empty axis counts as one, since the tables above it still take room.
---@param shape integer[]
---@param refuse fun(problem: string)
local function check_count(shape, refuse)
  local count = 1.0
  for _, size in ipairs(shape) do count = count * math.max(size, 1) end
  if count > MOST_STRINGS then refuse(("it is above the limit of %d strings"):format(MOST_STRINGS)) end
end

--- NumPy pads text and bytes with zeros.
---@param bytes string
---@param of offload.files.TextType
---@param refuse fun(problem: string)
---@return string
local function decode(bytes, of, refuse)
  if of.kind == "V" then return bytes end
  if of.kind == "U" then
    bytes = bytes:gsub("....", function(unit)
      return unicode.encode((of.unit:unpack(unit))) or refuse "its text is damaged"
    end)
  end
  return bytes:sub(1, (bytes:match "^.*()[^\0]") or 0)
end

--- Reads a string, or tables of strings nested as the shape says.
---@param source any
---@param of offload.files.TextType
---@param shape integer[]
---@param fortran_order boolean
---@param refuse fun(problem: string)
---@return any
function strings.read(source, of, shape, fortran_order, refuse)
  check_count(shape, refuse)
  local count, strides = 1, {}
  for i = 1, #shape do
    local axis = fortran_order and i or #shape + 1 - i
    strides[axis], count = count, count * shape[axis]
  end
  local bytes = core.read_source(source, count * of.size)
  local function gather(axis, first)
    if axis > #shape then return decode(bytes:sub(first * of.size + 1, (first + 1) * of.size), of, refuse) end
    local items = {}
    for i = 1, shape[axis] do items[i] = gather(axis + 1, first + (i - 1) * strides[axis]) end
    return items
  end
  return gather(1, 0)
end

---@param value any
---@param length? integer
---@return boolean
local function is_list(value, length)
  if type(value) ~= "table" or getmetatable(value) then return false end
  local count = 0
  for _ in pairs(value) do
    count = count + 1
    if value[count] == nil then return false end
  end
  return count == length
end

--- The strings in row-major order.
---@param value string|table A string, or lists of strings nested to one shape.
---@param refuse fun(problem: string)
---@return string[]
---@return integer[] shape
local function flatten(value, refuse)
  local shape, first, texts = {}, value, {}
  while type(first) == "table" and #shape < 32 do shape[#shape + 1], first = #first, first[1] end
  check_count(shape, refuse)
  local function visit(item, axis)
    if axis > #shape and type(item) == "string" then
      texts[#texts + 1] = item
    elseif is_list(item, shape[axis]) then
      for _, inner in ipairs(item) do visit(inner, axis + 1) end
    else
      refuse "expected an array, or lists of strings that have equal lengths, got another table"
    end
  end
  visit(value, 1)
  return texts, shape
end

--- Picks the first of the three types that keeps every byte.
---@param value string|table A string, or lists of strings nested to one shape.
---@param refuse fun(problem: string)
---@return offload.files.Encoded
function strings.encode(value, refuse)
  local texts, shape = flatten(value, refuse)
  local kind, wide = "U", {}
  for i, text in ipairs(texts) do
    local units = unicode.decode(text) --[[@as any]]
    for k, code in ipairs(units or {}) do units[k] = ("<I4"):pack(code) end
    wide[i] = units and table.concat(units)
    if text:sub(-1) == "\0" then kind = "V" elseif not units and kind == "U" then kind = "S" end
  end
  local elements, unit = kind == "U" and wide or texts, kind == "U" and 4 or 1
  local size = unit
  for _, element in ipairs(elements) do size = math.max(size, #element) end
  for i, element in ipairs(elements) do
    if kind == "V" and #element < size then refuse "a string ends in a zero byte, so all must have one length" end
    elements[i] = element .. ("\0"):rep(size - #element)
  end
  return { descr = (kind == "U" and "<" or "|") .. kind .. size // unit, shape = shape, data = table.concat(elements) }
end

return strings
