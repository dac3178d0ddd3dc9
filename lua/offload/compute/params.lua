--- Params as operands of captured expressions.
---
--- A generated kernel is launched over the shape that its operands had, so a param that holds
--- an array must keep that shape for as long as the graph lives.
local core = require "offload.core"

local params = {}

--- For each param, the shape that each graph needs.
---@type table<any, table<any, offload.SharedShape>>
local needs = setmetatable({}, { __mode = "k" })

---@param param any
---@param value any
---@return offload.SharedShape?
local function unmet_need(param, value)
  if getmetatable(value) == "offload.param" then value = core.param_value(value) end
  local kind = getmetatable(value)
  if not needs[param] or (kind ~= "offload.array" and kind ~= "offload.expression") then return nil end
  local text = "[" .. table.concat(value.shape, ", ") .. "]"
  for graph, shape in pairs(needs[param]) do
    if shape.text ~= text and pcall(graph.stats, graph) then return shape end
  end
end

---@param param any
---@param value any
local function check(param, value)
  if not unmet_need(param, value) then return end
  collectgarbage() -- a graph that is garbage must not be what refuses a change
  collectgarbage()
  local shape = unmet_need(param, value)
  if shape then
    core.fail(("this param is an operand of a captured expression, so its array must have the shape %s")
      :format(shape.text))
  end
end

local guarding = false

-- Installed on first need, so that other params pay nothing.
local function guard_changes()
  guarding = true
  local methods, api = core.methods.param, core.api --[[@as table]]
  local set, swap = methods.set, api.swap
  methods.set = function(param, value)
    if needs[param] then check(param, value) end
    return set(param, value)
  end
  api.swap = function(p, q)
    check(p, q)
    check(q, p)
    return swap(p, q)
  end
end

--- Ties a param to a shape, for the graph that is being captured.
---@param param any
---@param shape offload.SharedShape
function params.require_shape(param, shape)
  if not guarding then guard_changes() end
  local _, graph = core.capturing()
  needs[param] = needs[param] or setmetatable({}, { __mode = "k" })
  needs[param][graph] = shape
end

return params
