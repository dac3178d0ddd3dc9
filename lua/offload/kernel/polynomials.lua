--- Polynomials with integer coefficients, over numbered symbols.
local polynomials = {}

--- Coefficients by their term, which is the numbers of its symbols in order, each followed by "*".
--- The constant's term is "". No coefficient is 0, and a polynomial never changes.
---@alias offload.Polynomial table<string, number>

--- Coefficients are floats, which are exact up to here.
local MOST_COEFFICIENT, MOST_TERMS, MOST_DEGREE = 2.0 ^ 52, 24, 4

---@param term string
---@return integer[]
function polynomials.factors(term)
  local factors = {}
  for number in term:gmatch "%d+" do factors[#factors + 1] = math.tointeger(tonumber(number)) end
  return factors
end

---@param value number
---@return offload.Polynomial
function polynomials.constant(value) return { [""] = value ~= 0 and value + 0.0 or nil } end

---@param symbol integer
---@return offload.Polynomial
function polynomials.symbol(symbol) return { [symbol .. "*"] = 1.0 } end

---@param a string
---@param b string
---@return string?
local function multiply_terms(a, b)
  if a == "" or b == "" then return a .. b end
  local factors = polynomials.factors(a .. b)
  table.sort(factors)
  return #factors <= MOST_DEGREE and table.concat(factors, "*") .. "*" or nil
end

--- a + b * c, or nil if an operand is, or if the result would be unwieldy.
---@param a? offload.Polynomial
---@param b? offload.Polynomial
---@param c? offload.Polynomial|number
---@return offload.Polynomial?
function polynomials.add(a, b, c)
  if not (a and b and c) then return nil end
  local sum, count = {}, 0
  for term, coefficient in pairs(a) do sum[term] = coefficient end
  for left, x in pairs(b) do
    for right, y in pairs(type(c) == "table" and c or { [""] = c }) do
      local term = multiply_terms(left, right)
      local total = (sum[term] or 0) + x * y
      if not term or math.max(math.abs(x * y), math.abs(total)) > MOST_COEFFICIENT then return nil end
      sum[term] = total ~= 0 and total or nil
    end
  end
  for _ in pairs(sum) do count = count + 1 end
  return count <= MOST_TERMS and sum or nil
end

--- The value of one that has no symbols.
---@param p offload.Polynomial
---@return number?
function polynomials.as_number(p)
  for term in pairs(p) do
    if term ~= "" then return nil end
  end
  return p[""] or 0
end

--- What multiplies a symbol, or nil if it occurs squared.
---@param p offload.Polynomial
---@param symbol integer
---@return offload.Polynomial?
function polynomials.coefficient(p, symbol)
  local result, own = {}, "*" .. symbol .. "*"
  for term, coefficient in pairs(p) do
    local first, last = ("*" .. term):find(own, 1, true)
    if first and last then
      local rest = term:sub(1, first - 1) .. term:sub(last)
      if ("*" .. rest):find(own, 1, true) then return nil end
      result[rest] = coefficient
    end
  end
  return result
end

--- The same text for equal polynomials.
---@param p offload.Polynomial
---@return string
function polynomials.text(p)
  local terms = {}
  for term, coefficient in pairs(p) do terms[#terms + 1] = ("%s%.0f"):format(term, coefficient) end
  table.sort(terms)
  return table.concat(terms, " ")
end

return polynomials
