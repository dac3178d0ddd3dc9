-- Reads the matrices that scipy.sparse.save_npz writes, in the formats csr, csc, bsr, coo and dia.
local offload = require "offload"

local scipy = {}

---@param members table<string, any>
---@param name string
---@param rank integer
---@return any
local function member(members, name, rank)
  local array = members[name]
  if type(array) ~= "userdata" or #array.shape ~= rank then
    error(("it has no %d-dimensional array '%s'"):format(rank, name), 0)
  end
  return array:totable()
end

---Calls `add(major, minor, value)` for each entry of compressed rows or columns.
---@param members table<string, any>
---@param rank integer of the array of values
---@param add fun(major: integer, minor: any, value: any)
local function each_compressed(members, rank, add)
  local starts, indices = member(members, "indptr", 1), member(members, "indices", 1)
  local data = member(members, "data", rank)
  for major = 1, #starts - 1 do
    local first, last = starts[major] + 1, starts[major + 1]
    if first < 1 or first > last + 1 or last > math.min(#indices, #data) then error("its 'indptr' is damaged", 0) end
    for k = first, last do add(major - 1, indices[k], data[k]) end
  end
end

---Each calls `add(row, column, value)`, counting from 0, for every entry.
---@type table<string, fun(members: table<string, any>, add: fun(row: any, column: any, value: any), size: integer[])>
local FORMATS = {
  csr = function(members, add) each_compressed(members, 1, add) end,
  csc = function(members, add)
    each_compressed(members, 1, function(column, row, value) add(row, column, value) end)
  end,
  bsr = function(members, add)
    each_compressed(members, 3, function(row, column, block)
      for i, line in ipairs(block) do
        for j, value in ipairs(line) do add(row * #block + i - 1, column * #line + j - 1, value) end
      end
    end)
  end,
  coo = function(members, add)
    local places = members.coords and member(members, "coords", 2)
      or { member(members, "row", 1), member(members, "col", 1) }
    for k, value in ipairs(member(members, "data", 1)) do add(places[1][k], places[2][k], value) end
  end,
  dia = function(members, add, size)
    local data = member(members, "data", 2)
    for k, offset in ipairs(member(members, "offsets", 1)) do
      for column = math.max(offset, 0), math.min(size[2], size[1] + offset, #data[k]) - 1 do
        add(column - offset, column, data[k][column + 1])
      end
    end
  end,
}

---@param members table<string, any>
---@return sparse.Entries
local function gather(members)
  local each = FORMATS[members.format] or error("it is not a sparse matrix from scipy.sparse.save_npz", 0)
  local size, rows, columns, values = member(members, "shape", 1), {}, {}, {}
  if #size ~= 2 or size[1] < 1 or size[2] < 1 then error("its shape is not that of a matrix", 0) end
  local function is_within(index, count) return math.type(index) == "integer" and index >= 0 and index < count end
  each(members, function(row, column, value)
    if not (is_within(row, size[1]) and is_within(column, size[2])) then
      error(("the entry (%s, %s) is outside the matrix"):format(row, column), 0)
    elseif type(value) ~= "number" or value - value ~= 0 then
      error(("the entry (%d, %d) is not a finite real number"):format(row, column), 0)
    end
    rows[#rows + 1], columns[#columns + 1], values[#values + 1] = row + 1, column + 1, value + 0.0
  end, size)
  return { height = size[1], width = size[2], rows = rows, columns = columns, values = values }
end

---@param path string
---@return sparse.Entries?
---@return string? problem
function scipy.read(path)
  local host = offload.device "host"
  local loaded, members = pcall(host.load, host, path)
  if not loaded then return nil, members end
  local gathered, entries = pcall(gather, members)
  if gathered then return entries end
  return nil, ("%s: %s"):format(path, entries)
end

return scipy
