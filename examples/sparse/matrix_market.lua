-- Reads and writes Matrix Market files. A failure gives nil and "FILE:LINE: what is wrong".
local matrix_market = {}

---The entries of a matrix, with both triangles of a symmetric one. Repeated entries add up.
---@class sparse.Entries
---@field height integer
---@field width integer
---@field rows integer[] from 1
---@field columns integer[]
---@field values number[]

-- Kernels index with 32-bit integers, and a symmetric file's entries are doubled.
local LIMIT <const> = (1 << 30) - 1
local MIRROR_SIGNS = { general = 0, symmetric = 1, hermitian = 1, ["skew-symmetric"] = -1 }
local REAL_FIELDS = { real = true, double = true, integer = true, ["unsigned-integer"] = true }

---Gives the next line that is not blank, or nil at the end.
---@alias sparse.Lines fun(keep_comments: boolean?): any

local Fault = {}

---@return any never
local function fail(format, ...) error(setmetatable({ format:format(...) }, Fault)) end

---Input as it is shown in a message: short, and with nothing that a terminal would obey.
---@param text string
---@return string
local function quoted(text)
  if not utf8.len(text) then text = text:gsub("[\128-\255]", "?") end
  local cut = utf8.offset(text, 41)
  if cut and cut <= #text then text = text:sub(1, cut - 1) .. "..." end
  return "'" .. text:gsub("%c", " ") .. "'"
end

---@param bytes string
---@return string text with plain spaces and line ends
local function decode(bytes)
  if bytes:find "^\31\139" then fail "the file is compressed; unpack it with gunzip or tar" end
  local unit = bytes:find "^\255\254" and "<I2" or bytes:find "^\254\255" and ">I2"
  if unit then
    bytes = bytes:sub(3):gsub("..", function(pair) return utf8.char((unit:unpack(pair))) end)
  end
  bytes = bytes:gsub("^\239\187\191", "")
  if bytes:find("\r", 1, true) then bytes = bytes:gsub("\r*\n", "\n"):gsub("\r", "\n") end
  if bytes:find("\u{A0}", 1, true) then bytes = bytes:gsub("\u{A0}", " ") end
  return bytes
end

---@param word string
---@return number
local function parse_value(word)
  local value = tonumber(word) or tonumber((word:gsub("[dD]", "e"):gsub("\u{2212}", "-")))
  if not value and word:find "^[-+]?%d*,%d" then fail("%s has a comma; write numbers with a point", quoted(word)) end
  if not value or word:find "[xX]" or value - value ~= 0 then fail("%s is not a finite number", quoted(word)) end
  return value + 0.0
end

---@param word string
---@param what string
---@param least integer
---@param most integer
---@return integer
local function parse_whole(word, what, least, most)
  local value = tonumber(word)
  if not value or value % 1 ~= 0 or word:find "[xX]" then
    return fail("%s %s is not a whole number", what, quoted(word))
  end
  if value < least or value > most then fail("%s %s is outside %d to %d", what, quoted(word), least, most) end
  return math.floor(value)
end

---@param line string?
---@return boolean dense
---@return integer sign of the mirrored entries; 0 for none
local function parse_banner(line)
  local layout, field, symmetry = (line or ""):lower():match "^%s*%%+%s*matrixmarket%s+matrix%s+(%S+)%s+(%S+)%s+(%S+)"
  if not layout then
    fail("expected a first line such as '%s', got %s", "%%MatrixMarket matrix coordinate real general",
      line and quoted(line) or "an empty file")
  end
  if layout ~= "coordinate" and layout ~= "array" then fail("%s is not coordinate or array", quoted(layout)) end
  if not REAL_FIELDS[field] then fail("the values must be real or integer, not %s", quoted(field)) end
  if not MIRROR_SIGNS[symmetry] then fail("%s is not general, symmetric or skew-symmetric", quoted(symmetry)) end
  return layout == "array", MIRROR_SIGNS[symmetry]
end

---Gives a function that adds an entry and its mirror image.
---@param entries sparse.Entries
---@param sign integer
---@return fun(row: integer, column: integer, value: number)
local function adder(entries, sign)
  local rows, columns, values, count = entries.rows, entries.columns, entries.values, 0
  local function append(row, column, value)
    count = count + 1
    rows[count], columns[count], values[count] = row, column, value
  end
  local given = {}
  return function(row, column, value)
    append(row, column, value)
    if sign == 0 or row == column then return end
    if given[column << 32 | row] then
      fail("both (%d, %d) and (%d, %d) are given; list one triangle, or say 'general'", column, row, row, column)
    end
    given[row << 32 | column] = true
    append(column, row, sign * value)
  end
end

---@param next_line sparse.Lines
---@param entries sparse.Entries
---@param sign integer
---@param count integer
local function parse_coordinates(next_line, entries, sign, count)
  local add = adder(entries, sign)
  for read = 0, count - 1 do
    local line = next_line() or fail("the file ends after %d of its %d entries", read, count)
    local row, column, value = line:match "^%s*(%S+)%s+(%S+)%s+(%S+)%s*$"
    if not row then fail("expected a row, a column and a value, got %s", quoted(line)) end
    add(parse_whole(row, "the row", 1, entries.height), parse_whole(column, "the column", 1, entries.width),
      parse_value(value))
  end
end

---The values go down each column in turn, from the diagonal if the matrix is mirrored.
---@param next_line sparse.Lines
---@param entries sparse.Entries
---@param sign integer
local function parse_array(next_line, entries, sign)
  local add = adder(entries, sign)
  for column = 1, entries.width do
    for row = sign == 0 and 1 or sign > 0 and column or column + 1, entries.height do
      local line = next_line() or fail("the file ends before the value at (%d, %d)", row, column)
      local value = parse_value(line:match "^%s*(%S+)%s*$" or fail("expected one value, got %s", quoted(line)))
      if value ~= 0 then add(row, column, value) end
    end
  end
end

---@param next_line sparse.Lines
---@return sparse.Entries
local function parse(next_line)
  local dense, sign = parse_banner(next_line(true))
  local line = next_line() or fail "the file ends before the line of sizes"
  local height, width, count = line:match(dense and "^%s*(%S+)%s+(%S+)%s*$" or "^%s*(%S+)%s+(%S+)%s+(%S+)%s*$")
  if not height then
    fail("expected the numbers of rows%s, got %s", dense and " and columns" or ", columns and entries", quoted(line))
  end
  local entries = { rows = {}, columns = {}, values = {} }
  entries.height = parse_whole(height, "the number of rows", 1, LIMIT)
  entries.width = parse_whole(width, "the number of columns", 1, LIMIT)
  if sign ~= 0 and entries.height ~= entries.width then fail "a symmetric matrix must be square" end
  if dense then
    parse_array(next_line, entries, sign)
  else
    parse_coordinates(next_line, entries, sign, parse_whole(count, "the number of entries", 0, LIMIT))
  end
  if next_line() then fail "there are more entries than the line of sizes says" end
  return entries
end

---@param path string
---@return sparse.Entries?
---@return string? problem
function matrix_market.read(path)
  local file <close>, problem = io.open(path, "rb")
  if not file then return nil, problem end
  local bytes, reason = file:read "a"
  if not bytes then return nil, ("%s: %s"):format(path, reason) end

  local number = 0
  local parsed, result = pcall(function()
    local lines = decode(bytes):gmatch "([^\n]*)\n?"
    return parse(function(keep_comments)
      for whole in lines do
        number = number + 1
        local line = not keep_comments and whole:find("%", 1, true) and whole:match "^[^%%]*" or whole
        -- Some editors end a file with Ctrl-Z.
        if line:find "[^%s\26]" then return line end
      end
    end)
  end)
  if parsed then return result end
  if getmetatable(result) ~= Fault then error(result, 0) end
  return nil, ("%s:%d: %s"):format(path, math.max(number, 1), result[1])
end

---Reads one column, or one row, of `size` values.
---@param path string
---@param size integer
---@return number[]?
---@return string? problem
function matrix_market.read_vector(path, size)
  local entries, problem = matrix_market.read(path)
  if not entries then return nil, problem end
  if math.min(entries.height, entries.width) ~= 1 or math.max(entries.height, entries.width) ~= size then
    return nil, ("%s: expected a vector of %d values, got %d by %d"):format(path, size, entries.height, entries.width)
  end
  local vector = {}
  for index = 1, size do vector[index] = 0.0 end
  for k, index in ipairs(entries.width == 1 and entries.rows or entries.columns) do
    vector[index] = vector[index] + entries.values[k]
  end
  return vector
end

---Writes one column, with the digits to read it back exactly.
---@param path string
---@param vector number[]
---@return boolean?
---@return string? problem
function matrix_market.write_vector(path, vector)
  local lines = { "%%MatrixMarket matrix array real general\n", #vector .. " 1\n" }
  for index, value in ipairs(vector) do lines[index + 2] = ("%.17g\n"):format(value) end
  local file, problem = io.open(path, "wb")
  if not file then return nil, problem end
  local written, write_problem = file:write(table.concat(lines))
  local closed, close_problem = file:close()
  if written and closed then return true end
  return nil, ("%s: %s"):format(path, write_problem or close_problem)
end

return matrix_market
