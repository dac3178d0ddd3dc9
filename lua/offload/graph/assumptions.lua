--- What a capture's Lua code has learnt of its numbers, which are params or formulas of them. The capture suits
--- only the calls in which all of that is still true.
local core = require "offload.core"
local params = require "offload.compute.params"

local identical, value_of = core.identical, params.value_of

--- For each number, the value that it must keep, or else the values that it must not take.
---@alias offload.graphed.Assumptions table<any, number|table<number, true>>

local assumptions = {}

--- Gives a number's value, which it must keep from now on.
---@param made offload.graphed.Assumptions
---@param number offload.Param|offload.Formula
---@return number
function assumptions.fix(made, number)
  local value = value_of(number, {}) --[[@as number]]
  made[number] = value
  return value
end

--- Lua finds a param unequal to every value. Where that is wrong, this fixes the number and gives its value.
---@param made offload.graphed.Assumptions
---@param number offload.Param|offload.Formula
---@param other number
---@return number?
function assumptions.compare(made, number, other)
  if value_of(number, {}) == other then return assumptions.fix(made, number) end
  local excluded = made[number] or {}
  if type(excluded) == "table" and other == other then made[number], excluded[other] = excluded, true end
  return nil
end

---@param made offload.graphed.Assumptions
---@return boolean
function assumptions.hold(made)
  local values = {}
  for number, assumed in pairs(made) do
    local computed, value = pcall(value_of, number, values)
    if not computed then return false end
    if type(assumed) == "table" then
      if assumed[value] then return false end
    elseif not identical(value, assumed) then
      return false
    end
  end
  return true
end

return assumptions
