--- A position in the bytes of a dump. Whatever the bytes are, a read gives a value or a clear error.
local refusal = require "offload.kernel.refusal"

---@class offload.Cursor
---@field bytes string
---@field at integer
---@field depth integer of the function that is being read
---@field strings string[] those read so far, to which Lua 5.5 refers by number
local Cursor = {}
Cursor.__index = Cursor

local MOST_DEPTH = 200

---@param bytes string
---@return offload.Cursor
function Cursor.new(bytes) return setmetatable({ bytes = bytes, at = 1, depth = 0, strings = {} }, Cursor) end

---@param condition any
function Cursor.expect(condition)
  if not condition then refusal.raise "its bytecode is not that of Lua 5.4 or 5.5" end
end

---@param size integer
---@return string
function Cursor:take(size)
  Cursor.expect(size >= 0 and size <= #self.bytes + 1 - self.at)
  self.at = self.at + size
  return self.bytes:sub(self.at - size, self.at - 1)
end

---@param format string one item of string.unpack
---@return any
function Cursor:read(format) return (format:unpack(self:take(format:packsize()))) end

--- Seven bits from each byte, the most significant first.
---@param last integer the top bit of the last byte
---@return integer
function Cursor:varint(last)
  local value = 0
  repeat
    local byte = self:read "B"
    value = value << 7 | byte & 0x7f
  until byte >> 7 == last
  return value
end

---@generic T
---@param count integer
---@param read fun(cursor: offload.Cursor): T takes at least one byte
---@return T[]
function Cursor:list(count, read)
  Cursor.expect(count >= 0 and count <= #self.bytes and self.depth < MOST_DEPTH)
  local items = {}
  self.depth = self.depth + 1
  for i = 1, count do items[i] = read(self) end
  self.depth = self.depth - 1
  return items
end

---@return integer
function Cursor:instruction() return self:read "I4" end

---@return integer
function Cursor:line_step() return self:read "b" end

---@return offload.Capture
function Cursor:capture()
  local in_stack, index = ("BB"):unpack(self:take(3))
  return in_stack ~= 0 and { register = index } or { upvalue = index + 1 }
end

--- Both versions tag constants alike.
---@param read_integer fun(cursor: offload.Cursor): integer
---@param read_string fun(cursor: offload.Cursor): string|false
---@return { value: any }
function Cursor:constant(read_integer, read_string)
  local tag = self:read "B"
  if tag == 0x00 then return {} end
  if tag & 0xf == 0x01 then return { value = tag == 0x11 } end
  if tag == 0x03 then return { value = read_integer(self) } end
  if tag == 0x13 then return { value = self:read "d" } end
  local text = tag & 0xf == 0x04 and read_string(self)
  Cursor.expect(text)
  return { value = text }
end

return Cursor
