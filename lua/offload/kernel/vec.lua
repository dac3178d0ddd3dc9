--- offload.vec in plain Lua: two to four floats, with arithmetic.
local core = require "offload.core"
local operators = require "offload.compute.expressions.operators"

local vec = {
  SIZE = "a vector has 2 to 4 components, not %d",
  SIZES = "one vector has %d components, and the other %d",
  OPERANDS = "%s takes vectors (methods are called with ':')",
  CROSS = "cross takes vectors of 3 components",
  OPERATORS = { ["+"] = "__add", ["-"] = "__sub", ["*"] = "__mul", ["/"] = "__div", ["//"] = "__idiv", ["%"] = "__mod",
    ["^"] = "__pow" },
}

local COMPONENTS = { x = 1, y = 2, z = 3, w = 4 }
vec.COMPONENTS = COMPONENTS

local Vector = { __name = "offload.vec", __metatable = "offload.vec" } ---@type table<string, any>
local methods = {}
core.table_methods.vector = methods

---@param value any
---@return boolean
local function is_vector(value) return getmetatable(value) == "offload.vec" end

---@param value any
---@return number
local function component(value)
  if not math.type(value) then core.fail(("a vector's components are numbers, got a %s"):format(type(value))) end
  return value * 1.0
end

---@param ... any two to four numbers, or one row, list or vector
---@return offload.Vector
function vec.new(...)
  local items, count, made = { ... }, select("#", ...), {}
  if count == 1 and (type(...) == "table" or type(...) == "userdata") then items, count = ..., #... end
  if count < 2 or count > 4 then core.fail(vec.SIZE:format(count)) end
  for i = 1, count do made[i] = component(items[i]) end
  return setmetatable(made, Vector)
end

---@param a any
---@param b any
local function check_sizes(a, b)
  if is_vector(a) and is_vector(b) and #a ~= #b then core.fail(vec.SIZES:format(#a, #b)) end
end

for operator, event in pairs(vec.OPERATORS) do
  local apply = operators.all[operator].on_numbers
  Vector[event] = function(a, b)
    check_sizes(a, b)
    local made = {}
    for i = 1, is_vector(a) and #a or #b do
      made[i] = apply(is_vector(a) and a[i] or component(a), is_vector(b) and b[i] or component(b))
    end
    return setmetatable(made, Vector)
  end
end

function Vector.__unm(a) return a * -1 end

function Vector.__eq(a, b)
  return is_vector(a) and is_vector(b) and a[1] == b[1] and a[2] == b[2] and a[3] == b[3] and a[4] == b[4]
end

function Vector.__index(a, key) return methods[key] or rawget(a, COMPONENTS[key]) end

function Vector.__newindex(a, key, value)
  if not rawget(a, COMPONENTS[key]) then core.fail(("a vector of %d components has no '%s'"):format(#a, key)) end
  rawset(a, COMPONENTS[key], component(value))
end

function Vector.__tostring(a) return ("vec(%s)"):format(table.concat(a, ", ")) end

function methods.dot(a, b)
  if not (is_vector(a) and is_vector(b)) then core.fail(vec.OPERANDS:format "dot") end
  check_sizes(a, b)
  local sum = a[1] * b[1]
  for i = 2, #a do sum = sum + a[i] * b[i] end
  return sum
end

function methods.cross(a, b)
  if not (is_vector(a) and is_vector(b)) then core.fail(vec.OPERANDS:format "cross") end
  if #a ~= 3 or #b ~= 3 then core.fail(vec.CROSS) end
  return vec.new(a[2] * b[3] - a[3] * b[2], a[3] * b[1] - a[1] * b[3], a[1] * b[2] - a[2] * b[1])
end

function methods.length(a) return math.sqrt(methods.dot(a, a)) end

function methods.normalize(a) return a / methods.length(a) end

return vec
