--- The dump format of Lua 5.5.
local Cursor = require "offload.kernel.cursor"

---@type offload.DumpFormat
local format = {
  header = "\27Lua\x55\0\x19\x93\r\n\x1a\n" .. ("=Bi4BI4Bi8Bd"):pack(4, -0x5678, 4, 0x12345678, 8, -0x5678, 8, -370.5),
  last_opcodes = "GETVARG ERRNNIL VARARGPREP EXTRAARG", loop_registers = 2, count_bits = 6, has_field_methods = true,
}

---@param cursor offload.Cursor
---@return integer
local function read_count(cursor) return cursor:varint(0) end

--- A string is written once, and after that by its number.
---@param cursor offload.Cursor
---@return string|false
local function read_string(cursor)
  local size, strings = read_count(cursor), cursor.strings
  if size == 0 then return strings[read_count(cursor)] or false end
  strings[#strings + 1] = cursor:take(size):sub(1, -2)
  return strings[#strings]
end

--- The lowest bit is the sign.
---@param cursor offload.Cursor
---@return integer
local function read_integer(cursor)
  local bits = read_count(cursor)
  return bits >> 1 ~ -(bits & 1)
end

function format.read_function(cursor)
  local function list(read) return cursor:list(read_count(cursor), read) end
  local function aligned_list(read)
    local count = read_count(cursor)
    if count ~= 0 then cursor:take((1 - cursor.at) % 4) end
    return cursor:list(count, read)
  end
  local raw = { line = read_count(cursor) }
  read_count(cursor) -- its last line
  raw.parameters = cursor:read "B"
  local flags = cursor:read "B"
  raw.vararg, raw.names_varargs = flags & 3 ~= 0, flags & 2 ~= 0
  cursor:take(1) -- the size of its frame
  raw.code = aligned_list(Cursor.instruction)
  raw.constants = list(function() return cursor:constant(read_integer, read_string) end)
  raw.captures, raw.children = list(Cursor.capture), list(format.read_function)
  raw.source = read_string(cursor)
  raw.line_steps = list(Cursor.line_step)
  raw.line_marks = aligned_list(function() return { pc = cursor:read "i4", line = cursor:read "i4" } end)
  raw.locals = list(function()
    return { name = read_string(cursor), first = read_count(cursor) + 1, last = read_count(cursor) }
  end)
  raw.upvalue_names = list(read_string)
  return raw
end

return format
