--- What a capture makes of params and that follows them: views, formulas, and tables with params in them.
local core = require "offload.core"
local params = require "offload.compute.params"

-- Any larger table is data, and no range, vector or struct.
local MOST_FIELDS, MOST_DEPTH = 256, 8

---@param value any
---@return boolean
local function is_changing(value)
  local kind = getmetatable(value)
  return kind == "offload.param" or kind == "offload.formula"
end

--- Copies a table, with what `replace` gives for each param and formula. Nil if it has none.
---@param source table
---@param replace fun(number: any): any
---@param depth integer
---@return table?
local function substitute(source, replace, depth)
  local copy, count, found = {}, 0, false
  for key, value in next, source do
    count = count + 1
    if count > MOST_FIELDS or depth > MOST_DEPTH then return nil end
    if is_changing(value) then
      value, found = replace(value), true
    elseif type(value) == "table" and not getmetatable(value) then
      local inner = substitute(value, replace, depth + 1)
      value, found = inner or value, found or inner ~= nil
    end
    copy[key] = value
  end
  return found and copy or nil
end

--- In a capture, the param that stands for a table as an operand, if it needs one.
---@param operand table
---@return offload.Param?
function core.follow_table(operand)
  if is_changing(operand) then return params.argument(operand) end
  local is_plain = not getmetatable(operand) or getmetatable(operand) == core.Complex
  local model = is_plain and substitute(operand, function(number) return number end, 1)
  if not model then return nil end
  return params.derive(function(values)
    return substitute(model, function(number) return params.value_of(number, values) end, 1)
  end)
end
