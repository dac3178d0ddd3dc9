--- The dump format of Lua 5.4.
local Cursor = require "offload.kernel.cursor"

---@type offload.DumpFormat
local format = {
  header = "\27Lua\x54\0\x19\x93\r\n\x1a\n" .. ("=BBBi8d"):pack(4, 8, 8, 0x5678, 370.5),
  last_opcodes = "VARARGPREP EXTRAARG", loop_registers = 3, count_bits = 8,
}

---@param cursor offload.Cursor
---@return integer
local function read_count(cursor) return cursor:varint(1) end

---@param cursor offload.Cursor
---@return string|false
local function read_string(cursor)
  local size = read_count(cursor)
  return size ~= 0 and cursor:take(size - 1)
end

---@param cursor offload.Cursor
---@return integer
local function read_integer(cursor) return cursor:read "i8" end

function format.read_function(cursor)
  local function list(read) return cursor:list(read_count(cursor), read) end
  local raw = { source = read_string(cursor), line = read_count(cursor) }
  read_count(cursor) -- its last line
  raw.parameters, raw.vararg = cursor:read "B", cursor:read "B" ~= 0
  cursor:take(1) -- the size of its frame
  raw.code = list(Cursor.instruction)
  raw.constants = list(function() return cursor:constant(read_integer, read_string) end)
  raw.captures, raw.children = list(Cursor.capture), list(format.read_function)
  raw.line_steps = list(Cursor.line_step)
  raw.line_marks = list(function() return { pc = read_count(cursor), line = read_count(cursor) } end)
  raw.locals = list(function()
    return { name = read_string(cursor), first = read_count(cursor) + 1, last = read_count(cursor) }
  end)
  raw.upvalue_names = list(read_string)
  return raw
end

return format
