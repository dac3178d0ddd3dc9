--- Where Lua would answer wrongly for a param that stands for a number, and raise nothing: `==` is false
--- between a param and any number, and `type` gives "userdata". Only the bytecode shows these.
local bytecode = require "offload.kernel.bytecode"

local comparisons = {}

--- What the functions ask of their values.
---@class offload.graphed.Comparisons
---@field constants table<number, true> those that they compare with; for any other value `==` is right
---@field variables boolean they compare two variables
---@field types boolean they ask whether something is a number

local TYPES_OF_NUMBERS = { number = true, integer = true, float = true }

---@param prototype offload.Prototype
---@param found offload.graphed.Comparisons
local function scan(prototype, found)
  for _, instruction in ipairs(prototype.code) do
    local other = instruction.op == "compare" and instruction.operator == "==" and instruction.b
    if type(other) == "table" and math.type(other.value) then
      found.constants[other.value] = true
    elseif type(other) == "number" then
      found.variables = true
    elseif other and TYPES_OF_NUMBERS[other.value] then
      found.types = true
    end
  end
  for _, child in ipairs(prototype.children) do scan(child, found) end
end

---@param functions function[]
---@return offload.graphed.Comparisons
function comparisons.find(functions)
  local found = { constants = {}, variables = false, types = false }
  for _, fn in ipairs(functions) do scan(bytecode.read(string.dump(fn)), found) end
  return found
end

return comparisons
