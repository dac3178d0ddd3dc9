--- Between UTF-8 and code points, since an application need not open Lua's `utf8` library.
local unicode = {}

--- By the number of bytes that follow a letter's first: that byte's marker, and the least code.
local MARKERS, LEAST = { [0] = 0, 0xC0, 0xE0, 0xF0 }, { [0] = 0, 0x80, 0x800, 0x10000 }
local GREATEST = 0x10FFFF

---@param code integer
---@return string? letter Nothing if there is no such code point.
function unicode.encode(code)
  if code > GREATEST then return nil end
  local following, tail = 0, ""
  while following < 3 and code >= LEAST[following + 1] do
    tail, following = string.char(0x80 | code >> 6 * following & 0x3F) .. tail, following + 1
  end
  return string.char(MARKERS[following] | code >> 6 * following) .. tail
end

---@param text string
---@return integer[]? codes Nothing if the text is not UTF-8.
function unicode.decode(text)
  local codes = {}
  for letter in text:gmatch ".[\x80-\xBF]*" do
    if #letter > 4 then return nil end
    local code = letter:byte() ~ MARKERS[#letter - 1]
    for i = 2, #letter do code = code << 6 | letter:byte(i) & 0x3F end
    local is_surrogate = code >= 0xD800 and code <= 0xDFFF
    if is_surrogate or unicode.encode(code) ~= letter then return nil end
    codes[#codes + 1] = code
  end
  return codes
end

return unicode
