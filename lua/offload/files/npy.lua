--- NumPy's format for one array. Its header is a Python literal, which is parsed and never run.
local core = require "offload.core"
local strings = require "offload.files.npy_strings"
local types = require "offload.compute.types"

local npy = {}

local MAGIC = "\x93NUMPY"
local MOST_HEADER_BYTES, MOST_DEPTH = 1 << 20, 8

--- NumPy's letters and names for the C types of 64-bit Linux. Its other names give their size.
local SPELLINGS = {
  b1 = "? bool bool_ bool8", i1 = "b byte", u1 = "B ubyte", i2 = "h short", u2 = "H ushort", i4 = "i intc",
  u4 = "I uintc", i8 = "l q p n int int_ int0 intp long longlong", u8 = "L Q P N uint uint0 uintp ulong ulonglong",
  f2 = "e half", f4 = "f single", f8 = "d float float_ double", f16 = "g longdouble longfloat",
  c8 = "F csingle singlecomplex", c16 = "D cdouble cfloat complex complex_",
}
--- What the other types hold, by the first letter of their code or name.
local REFUSED = {
  ["complex numbers of long doubles"] = "cG", text = "USas", ["Python objects"] = "Oo", ["structured records"] = "Vv",
  dates = "Md", ["time spans"] = "mt",
}

--- Reads the literals that a header can hold. A tuple or a list is a table with `tuple` set or not.
---@param text string
---@param refuse fun(problem: string)
---@return any
local function parse(text, refuse)
  local at = 1
  ---@param pattern string
  ---@return string?
  local function take(pattern)
    local found, after = text:match("^%s*(" .. pattern .. ")()", at)
    at = after or at
    return found
  end
  local function fault() refuse(("its header is malformed at character %d"):format(at)) end
  local CLOSERS = { ["("] = "%)", ["["] = "%]", ["{"] = "}" }
  ---@param depth integer
  ---@return any
  local function value(depth)
    if depth > MOST_DEPTH then fault() end
    local quoted = take "[ub]?'[^']*'" or take '[ub]?"[^"]*"'
    if quoted then return quoted:match "^%a?.(.*).$" end
    local digits = take "%-?%d+L?" -- Python 2 wrote long integers so
    if digits then return math.tointeger(tonumber((digits:gsub("L", "")))) or math.maxinteger end
    if take "True" then return true end
    if take "False" then return false end
    local opener = take "[[({]"
    if not opener then return fault() end
    local items = { tuple = opener == "(" or nil }
    while not take(CLOSERS[opener]) do
      local item = value(depth + 1)
      if opener ~= "{" then
        items[#items + 1] = item
      elseif take ":" then
        items[item] = value(depth + 1)
      else
        fault()
      end
      if not take "," then
        if not text:find("^%s*" .. CLOSERS[opener], at) then fault() end
        items.tuple = #items > 1 and items.tuple or nil -- (6) is only a number
      end
    end
    return items
  end
  local header = value(0)
  if not text:find("^[%s\0]*$", at) then fault() end
  return header
end

---@param descr any
---@param refuse fun(problem: string)
---@return offload.Type
---@return boolean swapped
local function read_type(descr, refuse)
  if type(descr) ~= "string" then refuse "it holds structured records, and no dtype is like that" end
  local order, code = descr:match "^([<>=|]?)(.*)$"
  for sized, spellings in pairs(SPELLINGS) do
    for spelling in spellings:gmatch "%S+" do code = code == spelling and sized or code end
  end
  local word, digits = code:match "^(%l+)(%d%d?%d?)$"
  local name = code == "b1" and "bool"
    or (word == "int" or word == "uint" or word == "float" or word == "complex") and word:sub(1, 1) .. digits
    or word and word .. tonumber(digits) * 8
  if not types.all[name] then
    local held = name == "f128" and "long doubles" or "elements"
    for what, letters in pairs(REFUSED) do
      if code ~= "" and letters:find(code:sub(1, 1), 1, true) then held = what end
    end
    refuse(("it holds %s ('%s'), and no dtype is like that"):format(held, descr:sub(1, 40)))
  end
  return types.all[name], order == ">"
end

--- Reads an array from where the source stands.
---@param device offload.Device
---@param source any
---@param refuse fun(problem: string)
---@param options offload.ArrayOptions
---@param with_text? boolean Whether text is read, as strings, or refused.
---@return any
function npy.read(device, source, refuse, options, with_text)
  if core.source_left(source) == 0 then refuse "it is empty" end
  if core.source_left(source) < 8 or core.read_source(source, #MAGIC) ~= MAGIC then refuse "it is not a .npy file" end
  local major, minor = core.read_source(source, 2):byte(1, 2)
  if major < 1 or major > 3 then refuse(("it has version %d.%d of the format, not 1 to 3"):format(major, minor)) end
  local width = major == 1 and 2 or 4
  local length = string.unpack("<I" .. width, core.read_source(source, width))
  if length > MOST_HEADER_BYTES then refuse(("its header is above the limit of %d bytes"):format(MOST_HEADER_BYTES)) end
  local header = parse(core.read_source(source, length), refuse)
  for _, key in ipairs { "descr", "fortran_order", "shape" } do
    if type(header) ~= "table" or header[key] == nil then refuse(("its header lacks the key '%s'"):format(key)) end
  end
  local text = with_text and strings.read_type(header.descr)
  local of, swapped = read_type(text and "u1" or header.descr, refuse)
  local shape, span, is_empty = {}, (text or of).size + 0.0, false
  if type(header.fortran_order) ~= "boolean" then refuse "its fortran_order is neither True nor False" end
  if type(header.shape) ~= "table" or not header.shape.tuple then refuse "its shape is not a tuple" end
  if #header.shape > 32 then refuse "its shape has more than 32 dimensions" end
  for axis, size in ipairs(header.shape) do
    if not math.type(size) or size < 0 then refuse "its shape holds something other than sizes" end
    shape[header.fortran_order and #header.shape + 1 - axis or axis] = size
    span, is_empty = span * math.max(size, 1), is_empty or size == 0
  end
  if not is_empty and span > core.source_left(source) then
    refuse(("it is truncated: the shape (%s) needs %.0f bytes, and it has %d"):format(
      table.concat(header.shape, ", "), span, core.source_left(source)))
  end
  if span >= 2 ^ 63 then refuse "its shape is too large, even for an empty array" end
  if text then return strings.read(source, text, header.shape, header.fortran_order, refuse) end
  local transposed = header.fortran_order and #shape > 1
  local array = device:empty(shape, of.name, not transposed and options or nil)
  core.read_array(source, array, swapped)
  if not transposed then return array end
  local stored <close> = array
  local view <close> = stored:transpose()
  return view:clone(options)
end

---@class offload.files.Encoded
---@field descr string
---@field shape integer[]
---@field data offload.Array|string

--- Checks a value, and describes it as NumPy does.
---@param value any An array, a number, a complex number, a boolean, a string or lists of strings.
---@param refuse fun(problem: string)
---@return offload.files.Encoded
function npy.encode(value, refuse)
  local function scalar(descr, data) return { descr = descr, shape = {}, data = data } end
  if type(value) == "boolean" then return scalar("|b1", value and "\1" or "\0") end
  if math.type(value) == "integer" then return scalar("<i8", ("<i8"):pack(value)) end
  if type(value) == "number" then return scalar("<f8", ("<d"):pack(value)) end
  if getmetatable(value) == core.Complex then return scalar("<c16", ("<dd"):pack(value[1], value[2])) end
  if type(value) ~= "userdata" then return strings.encode(value, refuse) end
  local of = types.all[value.dtype]
  return { descr = ("%s%s%d"):format(of.size == 1 and "|" or "<", of.kind, of.size), shape = value.shape, data = value }
end

---@param sink any
---@param encoded offload.files.Encoded
function npy.write(sink, encoded)
  local header = ("{'descr': '%s', 'fortran_order': False, 'shape': (%s%s), }"):format(
    encoded.descr, table.concat(encoded.shape, ", "), #encoded.shape == 1 and "," or "")
  header = header .. (" "):rep(-(#header + 11) % 64) .. "\n" -- the data starts on a multiple of 64
  core.write_sink(sink, MAGIC .. string.pack("<BBs2", 1, 0, header))
  core.write_sink(sink, encoded.data)
end

return npy
