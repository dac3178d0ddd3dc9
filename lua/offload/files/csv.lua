--- Tables of numbers, as comma- or tab-separated text.
local core = require "offload.core"
local layout = require "offload.files.csv_layout"

local csv = {}

local PIECE_ELEMENTS = 1 << 16

--- Whether a spreadsheet would take a name for a formula, a number or a date, unless an apostrophe came first.
---@param name string
---@return boolean
local function needs_apostrophe(name)
  local bare = name:match "^[%s']*(.*)$"
  return name:find "^'*[%s]" ~= nil or bare:find "^[=+%-@%d]" ~= nil or core.is_numeral(bare)
end

---@param header offload.files.Row
---@return string[]
local function read_names(header)
  local names = {}
  for column, cell in ipairs(header) do
    if header.quoted[column] then
      cell = cell:gsub('""', '"')
    elseif column == 1 then
      cell = cell:gsub("^#+ +", "") -- as numpy.savetxt writes a header
    end
    names[column] = cell:find "^'" and needs_apostrophe(cell:sub(2)) and cell:sub(2) or cell
  end
  return names
end

--- A name that is not there as it is written may be there in another letter case.
---@param name string
---@param names string[]
---@param refuse fun(problem: string)
---@return integer
local function find_name(name, names, refuse)
  for _, fold in ipairs { tostring, string.lower } do
    local found
    for column, other in ipairs(names) do
      if fold(other) == fold(name) then
        if found then refuse(("columns %d and %d are both named '%s'; give a position"):format(found, column, name)) end
        found = column
      end
    end
    if found then return found end
  end
  refuse(("it has no column '%s'; its header has %s"):format(name, table.concat(names, ", "):sub(1, 400)))
  return 0
end

---@param wanted any
---@param names? string[]
---@param width integer
---@param refuse fun(problem: string)
---@return integer[]
local function find_columns(wanted, names, width, refuse)
  local columns = {}
  for i, key in ipairs(type(wanted) == "table" and wanted or { wanted }) do
    local position = math.type(key) and math.tointeger(key)
    if type(key) == "string" then
      if not names then refuse(("it has no header to name '%s'; the option `header` gives its row"):format(key)) end
      position = find_name(key, names or {}, refuse)
    elseif not position then
      refuse "columns must be a list of names or positions"
    elseif position == 0 or position > width or position < -width then
      refuse(("it has no column %d, but %d columns"):format(position, width))
    end
    columns[i] = position < 0 and width + 1 + position or position
  end
  if not columns[1] then refuse "columns must be a list of names or positions" end
  return columns
end

---@param options table
---@param refuse fun(problem: string)
local function check_layout_options(options, refuse)
  local function is_row(value) return math.type(value) == "integer" and value >= 1 end
  if options.header and not is_row(options.header) then refuse "header must be the number of a row, or false" end
  if options.first_row ~= nil and not is_row(options.first_row) then refuse "first_row must be the number of a row" end
  if options.decimal ~= nil and options.decimal ~= "." and options.decimal ~= "," then
    refuse 'decimal must be "." or ","'
  end
  local separator = options.separator
  if separator ~= nil and (type(separator) ~= "string" or not separator:find "^[\t !#-/:-@^|~]$") then
    refuse "separator must be a tab, a space or one punctuation mark"
  end
end

---@param device offload.Device
---@param source any
---@param refuse fun(problem: string)
---@param placement offload.ArrayOptions
---@param options table
---@param usual_separator string
---@return offload.Array
---@return string[]? names
function csv.read(device, source, refuse, placement, options, usual_separator)
  check_layout_options(options, refuse)
  local found = layout.find(source, options, usual_separator, refuse)
  local names = found.header and read_names(found.header)
  local columns = options.columns ~= nil and find_columns(options.columns, names, found.width, refuse) or nil
  local surveyed <close> = core.open_rows(source, found.separator)
  local height, first, last, decimal = core.survey_csv(surveyed, found.first_row, found.width, options.decimal, columns)
  if not columns then
    -- Spreadsheets leave empty columns with no name on both sides of a table.
    if not names then first = 1 end
    for column, name in ipairs(names or {}) do
      if name ~= "" then first, last = math.min(first, column), math.max(last, column) end
    end
    columns = {}
    for column = first, last do columns[#columns + 1] = column end
  end
  if tostring(options.dtype):find "^c%d+$" then refuse "a table holds no complex numbers" end
  local array = device:empty({ height, #columns }, options.dtype or "f64", placement)
  local rows <close> = core.open_rows(source, found.separator)
  core.load_csv(rows, found.first_row, found.width, decimal, columns, array)
  if not names then return array end
  local chosen = {}
  for i, column in ipairs(columns) do chosen[i] = names[column] end
  return array, chosen
end

---@param names any
---@param width integer
---@param separator string
---@param refuse fun(problem: string)
---@return string
local function header_line(names, width, separator, refuse)
  if type(names) ~= "table" or #names ~= width then refuse(("names must be a list of %d strings"):format(width)) end
  local cells = {}
  for column = 1, width do
    local name = names[column]
    if type(name) ~= "string" or name:find "\0" or not name:find "[^%s\26]" then
      refuse(("name %d must be text, and not blank"):format(column))
    end
    if needs_apostrophe(name) then name = "'" .. name end
    cells[column] = name:find '[%c ",;|#]' and '"' .. name:gsub('"', '""') .. '"' or name
  end
  local line = table.concat(cells, separator) .. "\n"
  -- Without the byte order mark, Excel does not read UTF-8.
  return line:find "[\128-\255]" and "\u{FEFF}" .. line or line
end

--- Checks everything, and returns what writes the table.
---@param array offload.Array
---@param names any
---@param refuse fun(problem: string)
---@param separator string
---@return fun(sink: any)
function csv.prepare(array, names, refuse, separator)
  local shape = array.shape
  local height, width = shape[1], shape[2] or 1
  if #shape < 1 or #shape > 2 or width == 0 or height == 0 and not names then
    refuse(("a table has one or two dimensions, with a column and a row or names, got %s[%s]"):format(
      array.dtype, table.concat(shape, ", ")))
  end
  if array.dtype:find "^c" then refuse "a table holds no complex numbers; save their real and imag, or use .npy" end
  local header = names ~= nil and header_line(names, width, separator, refuse) or ""
  return function(sink)
    core.write_sink(sink, header)
    local step = math.max(PIECE_ELEMENTS // width, 1)
    for first = 1, height, step do
      local piece <close> = array:slice(first, math.min(first + step - 1, height))
      core.write_csv(sink, piece:bytes(), array.dtype, width, separator)
    end
  end
end

return csv
