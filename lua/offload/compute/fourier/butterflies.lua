--- Writes the statements of a short forward transform, whose numbers are pairs of variables.
local butterflies = {}

---@alias offload.Pair [string, string] the names of a real and an imaginary part

---@class offload.Butterfly
---@field lines string[]
---@field suffix string of a constant
local Writer = {}
Writer.__index = Writer

---@param re string
---@param im string
---@return offload.Pair
function Writer:let(re, im)
  local number = #self.lines
  self.lines[number + 1] = ("  real a%d = %s, b%d = %s;\n"):format(number, re, number, im)
  return { "a" .. number, "b" .. number }
end

---@param x offload.Pair
---@param sign "+"|"-"
---@param y offload.Pair
---@return offload.Pair
function Writer:add(x, sign, y) return self:let(x[1] .. sign .. y[1], x[2] .. sign .. y[2]) end

--- The cosine and sine of `k` in `n` parts of a turn.
---@param k integer
---@param n integer
---@return string
---@return string
function Writer:turn(k, n)
  local angle = 2 * math.pi * (k % n * 2 > n and k % n - n or k % n) / n
  return ("(%q%s)"):format(math.cos(angle), self.suffix), ("(%q%s)"):format(math.sin(angle), self.suffix)
end

--- Multiplies by exp(-2 pi i k / n).
---@param x offload.Pair
---@param k integer
---@param n integer
---@return offload.Pair
function Writer:rotate(x, k, n)
  if k == 0 then return x end
  if 4 * k == n then return self:let(x[2], "-" .. x[1]) end
  if 2 * k == n then return self:let("-" .. x[1], "-" .. x[2]) end
  local cos, sin = self:turn(k, n)
  return self:let(("%s * %s + %s * %s"):format(x[1], cos, x[2], sin),
    ("%s * %s - %s * %s"):format(x[2], cos, x[1], sin))
end

--- For an odd length. Inputs at the same distance from the two ends share their products.
---@param x offload.Pair[]
---@return offload.Pair[]
function Writer:transform_odd(x)
  local n, sums, differences, y = #x, {}, {}, { x[1] }
  for j = 1, n // 2 do
    sums[j], differences[j] = self:add(x[j + 1], "+", x[n - j + 1]), self:add(x[j + 1], "-", x[n - j + 1])
    y[1] = self:add(y[1], "+", sums[j])
  end
  for k = 1, n // 2 do
    local even, odd = { x[1][1], x[1][2] }, { "", "" }
    for j = 1, n // 2 do
      local cos, sin = self:turn(j * k, n)
      for part = 1, 2 do
        even[part] = ("%s + %s * %s"):format(even[part], sums[j][part], cos)
        odd[part] = ("%s %s %s * %s"):format(odd[part], part == 1 and "+" or "-", differences[j][3 - part], sin)
      end
    end
    even, odd = self:let(even[1], even[2]), self:let(odd[1], odd[2])
    y[k + 1], y[n - k + 1] = self:add(even, "+", odd), self:add(even, "-", odd)
  end
  return y
end

---@param x offload.Pair[]
---@return offload.Pair[]
function Writer:transform(x)
  local n = #x
  if n == 2 then return { self:add(x[1], "+", x[2]), self:add(x[1], "-", x[2]) } end
  local rows = n > 4 and n % 4 == 0 and 4 or n % 2 == 0 and 2 or n > 3 and n % 3 == 0 and 3
  if not rows then return self:transform_odd(x) end
  local columns, parts, y = n // rows, {}, {}
  for k = 1, rows do parts[k] = {} end
  for p = 1, columns do
    local column = {}
    for j = 1, rows do column[j] = x[p + (j - 1) * columns] end
    for k, value in ipairs(self:transform(column)) do parts[k][p] = self:rotate(value, (k - 1) * (p - 1), n) end
  end
  for k, part in ipairs(parts) do
    for j, value in ipairs(self:transform(part)) do y[k + (j - 1) * rows] = value end
  end
  return y
end

--- Source that transforms `radix` numbers. It reads them by the macro LOAD(j), and gives them to STORE(j, re, im).
---@param radix integer
---@param of offload.Type
---@return string
function butterflies.source(radix, of)
  local writer, x = setmetatable({ lines = {}, suffix = of.size == 8 and "f" or "" }, Writer), {}
  for j = 1, radix do
    table.insert(writer.lines, ("  pair x%d = LOAD(%d);\n"):format(j, j - 1))
    x[j] = writer:let(("x%d.x"):format(j), ("x%d.y * sign"):format(j))
  end
  for j, value in ipairs(writer:transform(x)) do
    table.insert(writer.lines, ("  STORE(%d, %s, %s)\n"):format(j - 1, value[1], value[2]))
  end
  return table.concat(writer.lines)
end

return butterflies
