--- Finds, from a table's first rows, its separator, its header and where its numbers begin.
local core = require "offload.core"

local layout = {}

--- The first rows are read until there are this many of them, or of their cells.
local SAMPLE_ROWS, SAMPLE_CELLS = 200, 20000
--- A comma comes late, as it may stand within the numbers that the others separate.
local SEPARATORS = { "\t", ";", "|", ",", " " }
local UNITS = " - % s ms us µs ns min h m mm cm km um µm nm g mg kg"
  .. " K °C °F V mV A mA W kW Hz kHz N J Pa kPa bar deg rad "

---@class offload.files.Row
---@field [integer] string
---@field number integer
---@field quoted boolean[]
---@field numbers table<integer, true> The columns that hold a number.
---@field filled integer How many cells are not empty.

---@class offload.files.Layout
---@field separator string
---@field header? offload.files.Row
---@field first_row integer
---@field width integer

---@param source any
---@param separator string
---@param from? integer The row that the sample must reach.
---@return offload.files.Row[]
---@return string? problem What ended the sample early.
local function sample(source, separator, from)
  local reader <close> = core.open_rows(source, separator)
  local rows, cells = {}, 0
  while #rows < SAMPLE_ROWS and (cells < SAMPLE_CELLS or #rows < 4) do
    -- A fault in the file is raised when it is loaded, with the separator that was chosen.
    local read, row = pcall(core.next_row, reader)
    if not read or not row then return rows, not read and row or nil end
    local names_separator = row.number == 1 and row[1]:find "^[Ss][Ee][Pp]=.?$"
    if row.number >= (from or 1) and not names_separator then
      row.numbers, row.filled = {}, 0
      local is_comment = not row.quoted[1] and row[1]:find "^#+ " or row[1] == "#" and separator == " "
      for column, cell in ipairs(row) do
        row.numbers[column] = not is_comment and core.is_numeral(cell) or nil
        if cell ~= "" then row.filled = row.filled + 1 end
      end
      rows[#rows + 1], cells = row, cells + #row
    end
  end
  return rows
end

---@param rows offload.files.Row[]
---@param test fun(row: offload.files.Row): any
---@return integer
local function count(rows, test)
  local found = 0
  for _, row in ipairs(rows) do found = found + (test(row) and 1 or 0) end
  return found
end

---@param cell string
---@return string
local function shown(cell) return (cell:sub(1, 40):gsub("%c", " ")) end

---@param row offload.files.Row
---@return boolean
local function has_number(row) return next(row.numbers) ~= nil end

--- The separator that splits the most rows into several cells, with a number among them.
---@param source any
---@param options table
---@param usual string The separator that the file's extension stands for.
---@param refuse fun(problem: string)
---@return string
local function find_separator(source, options, usual, refuse)
  core.seek_source(source, 0)
  local told = core.read_source(source, math.min(core.source_left(source), 12)):match '^[^%w]*[Ss][Ee][Pp]=([\t,;|])'
  if told then return told end
  local best, most, lines = nil, 0, sample(source, "\t", options.first_row)
  for _, separator in ipairs(SEPARATORS) do
    local rows = separator == "\t" and lines or sample(source, separator, options.first_row)
    local split = count(rows, function(row) return #row > 1 and has_number(row) end)
    -- Spaces also stand in titles and after the other separators.
    if split > most * (separator == " " and 2 or 1) then best, most = separator, split end
  end
  local single = count(lines, function(row) return #row == 1 and row.numbers[1] end)
  if not best then return single > 0 and usual or lines[1] and lines[1][1]:match "[;|]" or usual end
  if single < most or best ~= "," and best ~= " " then return best end
  -- Each line is one number as well, such as 2,5 or 1 250.
  local above = lines[#lines - single]
  if best == "," and above and not above.quoted[1] and above[1]:find "," then return best end
  if above and single > most or options.decimal == "," or best == "," and usual == "\t" then return "\t" end
  if best == "," and not above and single == most then return best end
  refuse(("row %d, column 1 ('%s'): it may be one number or several; give the option separator = \";\" for one, "
    .. "or separator = \"%s\" for several"):format(lines[#lines].number, shown(lines[#lines][1]), best))
  return best
end

--- The columns in which most of the rows that have any number have one.
---@param rows offload.files.Row[]
---@return table<integer, true> numeric
---@return integer width the most usual among those rows
local function find_numeric_columns(rows)
  local votes, widths, width = {}, {}, nil
  for _, row in ipairs(rows) do
    for column, cell in ipairs(has_number(row) and row or {}) do
      votes[column] = (votes[column] or 0) + (row.numbers[column] and 1 or cell ~= "" and -1 or 0)
    end
    if has_number(row) then
      widths[#row] = (widths[#row] or 0) + 1
      if widths[#row] >= (widths[width] or 0) then width = #row end
    end
  end
  local numeric = {}
  for column, vote in ipairs(votes) do numeric[column] = vote >= 0 or nil end
  return numeric, width or #rows[#rows]
end

--- Whether a row names its columns by counting: from 0 after an unnamed index, as pandas does, or in years.
---@param row offload.files.Row
---@return boolean
local function counts_columns(row)
  local first = not row.numbers[1] and #row > 2 and math.tointeger(tonumber(row[2]))
  if not first or not (first == 0 and row[1] == "" or first >= 1800 and first <= 2200) then return false end
  for column = 2, #row do
    if row[column] ~= tostring(first + column - 2) then return false end
  end
  return true
end

--- The place of the first row that must be data. It begins with a number, or has nothing but numbers where the
--- others do. Notes such as "Rows,12" have neither.
---@param rows offload.files.Row[]
---@return integer place
---@return integer width
local function find_numbers(rows)
  local numeric, width = find_numeric_columns(rows)
  for place, row in ipairs(rows) do
    local is_data = has_number(row) and #row >= width
    for column, cell in ipairs(row) do
      if numeric[column] and cell ~= "" and not row.numbers[column] then is_data = false end
    end
    if (is_data or row.numbers[1]) and not counts_columns(row) then return place, width end
  end
  return #rows + 1, width
end

---@param row offload.files.Row
---@return boolean
local function is_units(row)
  for _, cell in ipairs(row) do
    local leading_unit = cell:match "^[^/^*]*"
    if cell ~= "" and not cell:find "^[%[(][^%d].*[%])]$" and not UNITS:find(" " .. leading_unit .. " ", 1, true)
      or cell:upper() == "N/A" then return false end
  end
  return row.filled > 0 and table.concat(row):find "[^-]" ~= nil
end

--- Among the rows above the numbers, the header is the last that is the fullest. A title fills only its first cell.
---@param rows offload.files.Row[]
---@param numbers integer The place of the first row of numbers.
---@param width integer
---@param refuse fun(problem: string)
---@return integer? place
local function find_header(rows, numbers, width, refuse)
  local best, used = nil, 0
  for _, row in ipairs(rows) do used = math.max(used, row.filled) end
  for place = 1, numbers - 1 do
    local row, rival = rows[place], rows[best]
    local is_title = used > 1 and row[1] ~= "" and (row.filled == 1 or row.filled * 2 <= width and #row < width)
    if is_title or has_number(row) and not counts_columns(row) or rival and row.filled < rival.filled then goto next end
    if rival and row.number == rival.number + 1 and not rival[1]:find "^#" then
      if is_units(row) then goto next end
      if row.filled == rival.filled then
        refuse(("row %d, column 1 ('%s'): it is not a number, and either this row or the one above may be the "
          .. "header; give the header's row as the option `header`, and the first row of numbers as `first_row`")
          :format(row.number, shown(row[1])))
      end
    end
    best = place
    ::next::
  end
  return best
end

--- Without a header, a full row with both text and numbers is data too, so its text is reported.
---@param rows offload.files.Row[]
---@param numbers integer
---@param width integer
---@param refuse fun(problem: string)
local function check_notes(rows, numbers, width, refuse)
  for place = 1, numbers - 1 do
    local row = rows[place]
    for column, cell in ipairs(has_number(row) and #row >= width and row or {}) do
      if cell ~= "" and not row.numbers[column] then
        refuse(("row %d, column %d ('%s'): it is not a number; if that row is the header, give the option header = %d")
          :format(row.number, column, shown(cell), row.number))
      end
    end
  end
end

--- A row such as "Ann,," above "Bob,3,4" may be data whose numbers are missing.
---@param row offload.files.Row The header, or else the row above the numbers.
---@param data offload.files.Row The first row of numbers.
---@param refuse fun(problem: string)
local function check_labels(row, data, refuse)
  if #row < #data or row.filled >= data.filled then return end
  for column, cell in ipairs(row) do
    if cell ~= "" and (data.numbers[column] or (data[column] or "") == "") then return end
  end
  refuse(("row %d, column 1 ('%s'): it may be a title, or a row whose numbers are missing; give the first row to "
    .. "load as the option `first_row`"):format(row.number, shown(row[1])))
end

---@param source any
---@param options table
---@param usual string The separator that the file's extension stands for.
---@param refuse fun(problem: string)
---@return offload.files.Layout
function layout.find(source, options, usual, refuse)
  local separator = options.separator or find_separator(source, options, usual, refuse)
  local start = options.header or options.header == false and options.first_row or nil
  local rows, problem = sample(source, separator, start)
  if problem and not rows[2] then error(problem, 0) end
  if not rows[1] then refuse(start and ("it ends before row %d"):format(start) or "it is empty") end
  if rows[1][1]:find "\0" then refuse "it is not text" end
  local numbers, width = find_numbers(rows)
  local place
  if options.header then
    if rows[1].number ~= options.header then refuse(("row %d, the header, is empty"):format(options.header)) end
    place = 1
  elseif options.header == nil then
    -- Where no row is all numbers, the first full one is the header, and loading reports the next.
    if numbers > #rows and width > 1 then numbers = count(rows, function(row) return row.filled < 2 end) + 2 end
    place = find_header(rows, math.min(numbers, #rows + 1), width, refuse)
    if not place and not options.first_row then check_notes(rows, math.min(numbers, #rows), width, refuse) end
    local above = rows[place or numbers - 1]
    if above and rows[numbers] and not options.first_row then check_labels(above, rows[numbers], refuse) end
  end
  local header = rows[place]
  local first_row = header and header.number + 1 or options.header == false and 1 or (rows[numbers] or rows[1]).number
  if header and rows[place + 1] and is_units(rows[place + 1]) then first_row = rows[place + 1].number + 1 end
  if header and separator == " " and header[1] == "#" then
    table.remove(header, 1)
    table.remove(header.quoted, 1)
  end
  return { separator = separator, header = header, first_row = options.first_row or first_row,
    width = header and #header or width }
end

return layout
