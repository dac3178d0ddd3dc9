--- What a capture makes of params and that follows them.
local core = require "offload.core"
local params = require "offload.compute.params"

--- In a capture, the param that stands for a table as an operand, if it needs one.
---@param operand table
---@return offload.Param?
function core.follow_table(operand)
  return getmetatable(operand) == "offload.formula" and params.argument(operand) or nil
end
