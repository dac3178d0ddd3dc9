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
  local count, most, strides = 1, 1.0, {}
  for i = 1, #shape do
    local axis = fortran_order and i or #shape + 1 - i
    strides[axis], count, most = count, count * shape[axis], most * math.max(shape[axis], 1)
  end
  if most > MOST_STRINGS then refuse(("it is above the limit of %d strings"):format(MOST_STRINGS)) end
  local bytes = core.read_source(source, count * of.size)
  local function gather(axis, first)
    if axis > #shape then return decode(bytes:sub(first * of.size + 1, (first + 1) * of.size), of, refuse) end
    local items = {}
    for i = 1, shape[axis] do items[i] = gather(axis + 1, first + (i - 1) * strides[axis]) end
    return items
  end
  return gather(1, 0)
end

--- Picks the first of the three types that keeps every byte.
---@param text string
---@return string descr
---@return string element
function strings.encode(text)
  if text:sub(-1) == "\0" then return "|V" .. #text, text end
  local codes, units = unicode.decode(text), {}
  if not codes then return "|S" .. #text, text end
  for i = 1, math.max(#codes, 1) do units[i] = ("<I4"):pack(codes[i] or 0) end
  return "<U" .. #units, table.concat(units)
end

return strings
