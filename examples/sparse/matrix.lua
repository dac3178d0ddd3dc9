-- Square sparse matrices in compressed rows, in plain Lua.
local matrix = {}

---`starts` and `columns` count from 0, as the kernels do. A row may name a column twice.
---@class sparse.Matrix
---@field size integer
---@field starts integer[] where each row begins in `columns` and `values`, and the last ends
---@field columns integer[]
---@field values number[]
---@field diagonal number[]

local function filled(count, value)
  local list = {}
  for index = 1, count do list[index] = value end
  return list
end

---Fails for a matrix that the Jacobi preconditioner cannot take.
---@param entries sparse.Entries
---@return sparse.Matrix?
---@return string? problem
function matrix.compress(entries)
  local size, count = entries.height, #entries.values
  if size ~= entries.width then return nil, ("the matrix is %d by %d, not square"):format(size, entries.width) end

  -- The diagonal comes first, since it bounds the size by that of the file.
  local diagonal = {}
  for k, row in ipairs(entries.rows) do
    if row == entries.columns[k] then diagonal[row] = (diagonal[row] or 0.0) + entries.values[k] end
  end
  for row = 1, size do
    if (diagonal[row] or 0) == 0 then
      return nil, ("row %d has a zero on the diagonal, so the matrix is not positive definite"):format(row)
    end
  end

  local starts = filled(size + 1, 0)
  for _, row in ipairs(entries.rows) do starts[row + 1] = starts[row + 1] + 1 end
  for row = 1, size do starts[row + 1] = starts[row + 1] + starts[row] end
  local ends, columns, values = table.move(starts, 1, size, 1, {}), filled(count, 0), filled(count, 0.0)
  for k, row in ipairs(entries.rows) do
    local place = ends[row] + 1
    ends[row], columns[place], values[place] = place, entries.columns[k] - 1, entries.values[k]
  end
  return { size = size, starts = starts, columns = columns, values = values, diagonal = diagonal }
end

---The five-point Laplacian on a square grid, with zero on the boundary.
---@param side integer
---@return sparse.Matrix
function matrix.poisson(side)
  local starts, columns, values, count = { 0 }, {}, {}, 0
  local function add(column, value)
    count = count + 1
    columns[count], values[count] = column, value
  end
  for row = 0, side * side - 1 do
    if row >= side then add(row - side, -1.0) end
    if row % side > 0 then add(row - 1, -1.0) end
    add(row, 4.0)
    if row % side < side - 1 then add(row + 1, -1.0) end
    if row < side * (side - 1) then add(row + side, -1.0) end
    starts[row + 2] = count
  end
  local size = side * side
  return { size = size, starts = starts, columns = columns, values = values, diagonal = filled(size, 4.0) }
end

---@param a sparse.Matrix
---@param x number[]
---@return number[] product A x
function matrix.multiply(a, x)
  local starts, columns, values, product = a.starts, a.columns, a.values, {}
  for row = 1, a.size do
    local sum = 0.0
    for k = starts[row] + 1, starts[row + 1] do sum = sum + values[k] * x[columns[k] + 1] end
    product[row] = sum
  end
  return product
end

---@param a sparse.Matrix
---@return number[] b for which the solution is all ones
function matrix.row_sums(a) return matrix.multiply(a, filled(a.size, 1.0)) end

---@param vector number[]
---@return number
local function norm(vector)
  local largest, squares = 0.0, 0.0
  for _, value in ipairs(vector) do
    if value ~= value then return value end
    largest = math.max(largest, math.abs(value))
  end
  if largest == 0 or largest == math.huge then return largest end
  for _, value in ipairs(vector) do squares = squares + (value / largest) ^ 2 end
  return largest * math.sqrt(squares)
end

---@param a sparse.Matrix
---@param x number[]
---@param b number[]
---@return number relative the norm of b - A x over that of b
---@return number[] residual b - A x
function matrix.residual(a, x, b)
  local residual = matrix.multiply(a, x)
  for row, value in ipairs(residual) do residual[row] = b[row] - value end
  local length = norm(residual)
  return length == 0 and 0.0 or length / norm(b), residual
end

---@param a sparse.Matrix
---@return boolean
function matrix.is_symmetric(a)
  local differences = {}
  for row = 0, a.size - 1 do
    for k = a.starts[row + 1] + 1, a.starts[row + 2] do
      local column = a.columns[k]
      local pair = math.min(row, column) * a.size + math.max(row, column)
      local sign = row < column and 1 or row > column and -1 or 0
      differences[pair] = (differences[pair] or 0.0) + sign * a.values[k]
    end
  end
  for pair, difference in pairs(differences) do
    if math.abs(difference) > 1e-12 * math.abs(a.diagonal[pair // a.size + 1]) then return false end
  end
  return true
end

return matrix
