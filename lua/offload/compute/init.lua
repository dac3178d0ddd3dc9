--- Gives arrays, expressions and params their operators and computing methods.
local core = require "offload.core"
local constructors = require "offload.compute.creation.constructors"
local custom = require "offload.compute.snippets.custom"
local expression = require "offload.compute.expressions.expression"
local operators = require "offload.compute.expressions.operators"
local params = require "offload.compute.params"
local pending = require "offload.compute.expressions.pending"
require "offload.compute.complex.numbers"
require "offload.compute.param_arrays"

local apply, evaluate = expression.apply, pending.evaluate
local Expression, Formula = expression.metatable --[[@as table]], params.Formula --[[@as table]]
local api, array_methods = core.api --[[@as table]], core.methods.array

-- ---- Operators ----

local METAMETHODS = {
  __add = "+", __sub = "-", __mul = "*", __div = "/", __idiv = "//", __mod = "%", __pow = "^", __unm = "negation",
  __band = "&", __bor = "|", __bxor = "~", __bnot = "complement", __shl = "<<", __shr = ">>",
}

for event, name in pairs(METAMETHODS) do
  local operator = operators.all[name]
  local method = operator.arity == 2 and function(a, b) return apply(operator, a, b) end
    or function(a) return apply(operator, a) end
  core.metatables.array[event], core.metatables.param[event] = method, method
  Expression[event], Formula[event] = method, method
end

local function refuse_order()
  core.fail "`<` and its kin give one Lua boolean, not a mask; compare arrays with :lt, :le, :gt and :ge"
end

for _, metatable in ipairs { core.metatables.array, core.metatables.param, Expression } do
  metatable.__lt, metatable.__le = refuse_order, refuse_order
end

---@param name string
---@return function
local function function_of(name)
  local operator = operators.all[name]
  return function(...)
    if select("#", ...) ~= operator.arity then
      core.fail(("%s takes %d operands, got %d"):format(name, operator.arity, select("#", ...)))
    end
    return apply(operator, ...)
  end
end

api.where, api.math = function_of "where", {}
for _, name in ipairs(operators.functions) do api.math[name] = function_of(name) end

function api.math.clamp(x, low, high) return api.math.min(api.math.max(x, low), high) end

function api.math.clip(x, low, high)
  if type(low) == "table" and not getmetatable(low) then
    local bounds = require "offload.compute.options"(low, "min max")
    low, high = bounds.min, bounds.max
  end
  x = low ~= nil and api.math.max(x, low) or api.math.positive(x)
  return high ~= nil and api.math.min(x, high) or x
end

for _, module in ipairs { "dtypes", "manipulation.joining" } do
  for name, value in pairs(require("offload.compute." .. module)) do api[name] = value end
end
api.fft = require "offload.compute.fourier"
api.seed = require("offload.compute.creation.stream").seed

-- ---- Methods ----

--- These take an expression as it is, and fuse it into their own kernel.
local methods = { astype = expression.convert, assign = require "offload.compute.expressions.assignment" }

for _, folder in ipairs { "products", "reductions", "sorting" } do
  local defined = require("offload.compute." .. folder)
  for name, method in pairs(defined.methods) do methods[name] = method end
  for name, given in pairs(defined.functions) do api[name] = given end
end

for name in ("eq ne lt le gt ge"):gmatch "%w+" do methods[name] = function_of(name) end

for _, more in ipairs { constructors.of_array, (require "offload.compute.manipulation.rearranging") } do
  for name, method in pairs(more) do methods[name] = method end
end

core.limit_arguments(methods, "array")
for name, method in pairs(methods) do array_methods[name], core.methods.param[name] = method, method end

function methods.eval(x)
  if getmetatable(x) == "offload.expression" and not x._value then return evaluate(x) end
  return expression.target(x, "eval").array
end
array_methods.eval = methods.eval

core.methods.device.parfor, core.methods.device.reduction = custom.parfor, custom.reduction
for name, method in pairs(constructors.of_device) do core.methods.device[name] = method end
core.methods.device.random = require "offload.compute.creation.random"

local trim_pool = core.methods.device.trim

function core.methods.device.trim(device)
  if getmetatable(device) == "offload.device" then require("offload.compute.fourier.plans").clear(device) end
  return trim_pool(device)
end

-- ---- An expression as an array ----

function methods.close(x)
  if getmetatable(x) ~= "offload.expression" then return array_methods.close(x) end
  pending.forget(x)
  -- A closed array in its place gives every later use the usual error.
  x._value, x._operands, x._recipe = x._value or x._device:empty(0), false, false
  x._value:close()
end

--- What is known before it is computed.
---@type table<string, fun(x: offload.Term): any>
local FIELDS = {
  shape = function(x) return table.move(x._shape.sizes, 1, #x._shape.sizes, 1, {}) end,
  dtype = function(x) return x._form.type.name end,
  size = function(x) return x._shape.size end,
  nbytes = function(x) return x._shape.size * x._form.type.size end,
  device = function(x) return x._device end,
}

local COMPUTED_FIELDS = { range = true, kind = true, contiguous = true }

function Expression.__index(x, key)
  local method = methods[key]
  if method then return method end
  if FIELDS[key] and not x._value then return FIELDS[key](x) end
  if type(key) ~= "string" or FIELDS[key] or COMPUTED_FIELDS[key] then return evaluate(x)[key] end
  method = array_methods[key]
  if not method then return nil end
  methods[key] = function(self, ...) return method(evaluate(self), ...) end
  return methods[key]
end

function Expression.__newindex(x, key, value) evaluate(x)[key] = value end

function Expression.__len(x) return not x._value and x._shape.sizes[1] or #evaluate(x) end

function Expression.__pairs(x) return pairs(evaluate(x)) end

function Expression.__tostring(x)
  if not core.capturing() then return tostring(evaluate(x)) end
  return ("%s%s on %s"):format(x._form.type.name, x._shape.text, x._device.id)
end

Expression.__close, Expression.__offload_value = methods.close, evaluate

function Formula.__offload_value(formula) return params.value_of(formula, {}) end

function Formula.__tostring() return "formula of params" end
