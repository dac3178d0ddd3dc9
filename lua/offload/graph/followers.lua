--- Formulas, and tables with params in them, as the ranges and arguments of launches and nodes.
--- The binding passes no table that is large or holds itself (src/binding/followers.c).
local core = require "offload.core"
local params = require "offload.compute.params"

--- Copies a table, with what `replace` gives for each param and formula. Nil if it has none.
---@param source table
---@param replace fun(part: any): any
---@return table?
local function substitute(source, replace)
  local copy, found = {}, false
  for key, value in next, source do
    local kind = getmetatable(value)
    if kind == "offload.param" or kind == "offload.formula" then
      value, found = replace(value), true
    elseif type(value) == "table" and not kind then
      local inner = substitute(value, replace)
      value, found = inner or value, found or inner ~= nil
    end
    copy[key] = value
  end
  return found and copy or nil
end

--- What stands for a table: for a node, a param that follows it, and otherwise its present value.
---@param operand table
---@param for_node boolean
---@return (offload.Param|table)? replacement nil if it needs none
---@return function? rule of such a param
function core.replace_table(operand, for_node)
  local kind = getmetatable(operand)
  if kind == "offload.formula" and for_node then return params.follow(operand, core.is_operand) end
  local model = (not kind or kind == core.Complex) and substitute(operand, function(part) return part end)
  if not model then return nil end
  local function compute(values)
    return substitute(model, function(part)
      return (type(part) == "userdata" and params.held_by or params.value_of)(part, values)
    end)
  end
  if for_node then return params.follow(compute, core.is_operand) end
  return compute {}
end
