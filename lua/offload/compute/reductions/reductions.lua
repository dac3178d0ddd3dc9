--- sum, min, max and their kin, over a whole expression or along an axis.
local core = require "offload.core"
local access = require "offload.compute.expressions.access"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local operators = require "offload.compute.expressions.operators"
local pending = require "offload.compute.expressions.pending"
local programs = require "offload.compute.programs"
local reducer = require "offload.compute.reductions.reducer"
local shapes = require "offload.compute.shapes"
local shortcut = require "offload.compute.expressions.shortcut"
local types = require "offload.compute.types"

local reductions = {}

local PLAIN = [[
typedef $total offload_total;
#define offload_start() (offload_total)($start)
#define offload_lift(x, k) (offload_total)($lift)
static inline offload_total offload_combine(offload_total a, offload_total b) { return $combine; }
]]

-- A NaN beats every number, and among equals the first wins.
local POSITION = [[
typedef struct { long at; $total value; } offload_total;
static inline offload_total offload_lift($total x, long k) {
  offload_total lifted = { k, x };
  return lifted;
}
#define offload_start() offload_lift(($total)($start), LONG_MAX)
static inline offload_total offload_combine(offload_total a, offload_total b) {
  bool a_nan = a.value != a.value, b_nan = b.value != b.value;
  bool tie = a.value == b.value || (a_nan && b_nan), first = tie ? a.at < b.at : a_nan || a.value $beats b.value;
  return offload_lift(first ? a.value : b.value, first ? a.at : b.at);
}
]]

--- Source for the value that every other one beats.
---@param of offload.Type
---@param beats "<"|">"
---@return string
local function worst(of, beats)
  if of.kind == "f" then return beats == "<" and "INFINITY" or "-INFINITY" end
  if of.kind == "i" then return ("0x%xul"):format(beats == "<" and of.greatest or of.least) end
  return beats == "<" and "~0ul" or "0"
end

---@class offload.ReductionKind
---@field type offload.Type of an array of results
---@field exact? offload.Type of a result before it is stored, where that is wider
---@field total offload.Type
---@field start string
---@field lift? string
---@field combine? string
---@field beats? string
---@field result? string of `offload_sum` and `offload_count`, as a value of `exact`
---@field needs_elements? boolean

---@type table<string, fun(of: offload.Type, device: offload.Device): offload.ReductionKind>
local KINDS = {}

function KINDS.sum(of, device)
  return {
    type = types.sum_of(of), exact = types.widest(of, device), total = types.accumulator(of, device), start = "0",
    combine = "a + b",
  }
end

KINDS.dot = KINDS.sum

function KINDS.mean(of, device)
  local exact = types.widest_float(device)
  -- Narrow integers add up exactly in 64 bits; the widest might wrap there.
  local total = of.size < 8 and types.widest(of, device) or exact
  return {
    type = of.kind == "f" and of or exact, exact = exact, total = total, start = "0", combine = "a + b",
    result = types.convert("offload_sum", total, exact) .. " / offload_count",
  }
end

for name, beats in pairs { min = "<", max = ">" } do
  KINDS[name] = function(of)
    local combine = ("a %s b || a != a ? a : b"):format(beats)
    return { type = of, total = of, start = worst(of, beats), combine = combine, needs_elements = true }
  end
  KINDS["arg" .. name] = function(of)
    return {
      type = types.all.i64, total = of, start = worst(of, beats), beats = beats, result = "offload_sum.at + 1",
      needs_elements = true,
    }
  end
end

for name, start in pairs { any = "0", all = "1" } do
  KINDS[name] = function()
    local bool = types.all.bool
    return { type = bool, total = bool, start = start, lift = "x != 0", combine = start == "0" and "a | b" or "a & b" }
  end
end

---@param device offload.Device
---@param name string
---@param kind offload.ReductionKind
---@param form offload.Form
---@param key string
---@param by_groups boolean
---@param out offload.Type
---@return offload.ReductionKernels
local function build(device, name, kind, form, key, by_groups, out)
  local source = access.source(form, key, programs.tuning[device].gpu)
  local exact = kind.exact or kind.type
  local result = kind.result or types.convert("offload_sum", kind.total, exact)
  local definitions = programs.fill(kind.beats and POSITION or PLAIN, {
    total = kind.total.value, start = kind.start, lift = kind.lift or "x", combine = kind.combine, beats = kind.beats,
  })
  return reducer.build(device, by_groups, {
    name = "reduce_" .. name, parameters = source.parameters, fetch = "FETCH", element = form.type.value,
    wide = source.wide, result = types.convert(result, exact, out), out = out,
  }, function(passes) return programs.build(device, source.definitions .. definitions .. passes) end)
end

--- Gives `run` an array for a result, and returns the result as the caller asked for it.
---@param action string
---@param device offload.Device
---@param out any the caller's array, if any
---@param sizes? integer[] nil for a number, which in a capture is a device scalar
---@param of offload.Type the type to give, when there is no `out`
---@param run fun(into: any, of: offload.Type): any
---@param operands? any[] what the work reads
---@return any
function reductions.deliver(action, device, out, sizes, of, run, operands)
  if out == nil then
    local scalar = not sizes and core.capturing() and true or nil
    local result = core.result(device, sizes or scalar and {} or 1, of.name)
    run(result, of)
    if scalar then pending.scalars[result] = true end
    if (sizes or scalar) and result.size == 1 then
      pending.reduced[result] = core.capturing() and { operands = operands, nodes = core.count_nodes() } or {}
    end
    if sizes or scalar then return result end
    local closing <close> = result
    return closing:item()
  end
  local target = expression.target(out, action)
  local shape, own = target._shape, target._form.type
  if target._device ~= device or (sizes and shape ~= shapes.of(sizes)) or (not sizes and shape.size ~= 1) then
    core.fail(("%s stores into an array of %s on %s, got %s%s on %s"):format(action,
      sizes and "the shape " .. shapes.of(sizes).text or "one element", device.id, own.name, shape.text,
        target._device.id))
  end
  local direct = target.dense
  for _, operand in ipairs(sizes and operands or {}) do
    -- A param may come to hold `out`, and only a running sum reads such an array element for element.
    local may_alias = type(operand) == "table" and operand._shape == shape and action ~= "cumsum"
      and (operand.argument ~= operand.array or target.argument ~= target.array)
    if may_alias or type(operand) == "table" and operand.guard == target.guard then direct = false end
  end
  local node
  if direct then
    node = run(target.argument, own)
  else
    local temporary <close> = core.result(device, shape.sizes, own.name)
    run(temporary, own)
    node = target.argument:copy(temporary)
  end
  return node and pending.returns_nodes() and node or out
end

local EXACT_UP_TO = { bool = 1, f16 = 1 << 11, f32 = 1 << 24, f64 = 1 << 53 }

---@param name string
---@param value any
---@param options any
---@return any
function reductions.reduce(name, value, options)
  options = check_options(options, name == "dot" and "out" or "axis out")
  local term = expression.take(value, name)
  local device, form, shape, operands = term._device, term._form, term._shape, term._operands --[[@as any[] ]]
  local kind, outer, length, inner, sizes = KINDS[name](form.type, device), 1, shape.size, 1, nil
  if options.axis ~= nil then outer, length, inner, sizes = shapes.split(shape, options.axis) end
  if length == 0 and kind.needs_elements then core.fail(("%s of an empty array has no value"):format(name)) end
  local result = not sizes and kind.exact or kind.type
  return reductions.deliver(name, device, options.out, sizes, result, function(into, of)
    if kind.beats and length > (EXACT_UP_TO[of.name] or of.greatest) then
      core.fail(("%s cannot store indices up to %d in %s; give it an i64 array"):format(name, length, of.name))
    end
    local key, arguments = access.bind(operands, shape)
    local by_groups = reducer.by_groups(outer, length, inner)
    local variant = ("%s %s %s %s"):format(name, key, by_groups, of.name)
    local kernels = programs.cached(form, device, variant, build, name, kind, form, key, by_groups, of)
    return reducer.run(kernels, arguments, into, outer, length, inner)
  end, operands)
end

local multiply = shortcut(operators.all.product)

---@param x any
---@param y any
---@param options any
---@return any
function reductions.dot(x, y, options)
  local left, right = expression.take(x, "dot"), expression.take(y, "dot")
  local a, b = left._shape, right._shape
  if a ~= b then core.fail(("dot takes two arrays of one shape, got %s and %s"):format(a.text, b.text)) end
  return reductions.reduce("dot", multiply(x, y), options)
end

return reductions
