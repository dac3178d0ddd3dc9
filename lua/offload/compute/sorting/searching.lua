--- searchsorted and isin: a binary search for each element of an expression.
local core = require "offload.core"
local access = require "offload.compute.expressions.access"
local check_options = require "offload.compute.options"
local expression = require "offload.compute.expressions.expression"
local forms = require "offload.compute.expressions.forms"
local operators = require "offload.compute.expressions.operators"
local pending = require "offload.compute.expressions.pending"
local programs = require "offload.compute.programs"
local reductions = require "offload.compute.reductions.reductions"
local sort = require "offload.compute.sorting.sort"
local types = require "offload.compute.types"

local searching = {}

-- Every work-item takes the same number of steps, so a CPU runs them in the lanes of a vector.
local KERNEL = [[
kernel void $name($parameters, global $stored *out, global const $sorted *sorted, long length, int invert) {
  long i = get_global_id(0), at = 0;
  $T x;
  FETCH(x, i)
  for (long left = length; left > 0; left /= 2) {
    $S y = $probe;
    if ($before) at += (left + 1) / 2;
  }
  $store
}
]]

-- NaN comes after every number.
local MODES = {
  left = { name = "searchsorted", before = "lt(y, x) | ((x != x) & (y == y))", result = "at + 1", compares = { "lt" } },
  right = { name = "searchsorted", before = "le(y, x) | (x != x)", result = "at + 1", compares = { "le" } },
  isin = { name = "isin", before = "lt(y, x)", result = "(at < length && eq($found, x)) != invert",
    compares = { "lt", "eq" } },
}

---@param device offload.Device
---@param form offload.Form
---@param key string
---@param sorted offload.Type
---@param mode table
---@param out offload.Type
---@return offload.Kernel
local function build(device, form, key, sorted, mode, out)
  local source, text = access.source(form, key, false), ""
  -- Comparisons go by value, as they do in expressions.
  for _, name in ipairs(mode.compares) do
    local operator = operators.all[name]
    local working = forms.working_type(operator, types.promote(sorted, form.type, device), device)
    text = text .. forms.source(forms.apply(operator, working, forms.array[sorted], forms.array[form.type]))
      :gsub("element%(", name .. "(")
  end
  local result = programs.fill(mode.result, { found = types.load(sorted, "sorted", "at") })
  local program <close> = programs.build(device, source.definitions .. text .. programs.fill(KERNEL, {
    name = mode.name, parameters = source.parameters, stored = out.stored, sorted = sorted.stored, T = form.type.value,
    S = sorted.value, probe = types.load(sorted, "sorted", "at + (left - 1) / 2"), before = mode.before,
    store = types.store(out, "out", "i", result),
  }))
  return program:kernel(mode.name)
end

--- A Lua number, or a param of one, as an array with no dimensions.
--- Beside floats, a float stands for the nearest of them.
---@param value any
---@param beside offload.Term
---@return offload.Array? array nil if it is no number
local function from_number(value, beside)
  local held = getmetatable(value) == "offload.param" and core.param_value(value) or value
  if not (math.type(held) or type(held) == "boolean") then return nil end
  local of = type(held) == "boolean" and types.all.bool or math.type(held) == "integer" and types.all.i64
    or types.with_number(beside._form.type, true, beside._device)
  if of.kind == "f" and math.abs(core.round(of.name, held)) == math.huge then
    of = types.widest_float(beside._device)
  end
  local array = beside._device:empty({}, of.name)
  array:fill(value)
  return array
end

---@param mode table
---@param sorted any a contiguous 1-D array, or a param of one
---@param wanted any
---@param is_number boolean the result is a Lua value
---@param invert boolean
---@return any
local function search(mode, sorted, wanted, is_number, invert)
  local list, term = expression.take(sorted, mode.name), expression.take(wanted, mode.name)
  local device, form, shape = term._device, term._form, term._shape
  types.check_real(form.type.part and form.type or list._form.type, mode.name)
  expression.check_devices(list._device, device)
  local of = mode == MODES.isin and types.all.bool or types.all.i64
  return reductions.deliver(mode.name, device, nil, not is_number and shape.sizes or nil, of, function(into)
    local key, arguments = access.bind(term._operands --[[@as any[] ]], shape)
    local variant = ("search %s %s %s"):format(mode.before, list._form.type.name, key)
    local kernel = programs.cached(form, device, variant, build, form, key, list._form.type, mode, of)
    return kernel(shape.size,
      programs.followed_by(arguments, into, rawget(list, "argument"), list._shape.size, invert and 1 or 0))
  end)
end

---@param sorted any
---@param values any
---@param options any
---@return any
function searching.searchsorted(sorted, values, options)
  options = check_options(options, "side sorter")
  local side, list = options.side == nil and "left" or options.side, expression.take(sorted, "searchsorted")
  if side ~= "left" and side ~= "right" then core.fail(('side must be "left" or "right", got %s'):format(side)) end
  if #list._shape.sizes ~= 1 then
    core.fail(("searchsorted searches a 1-D array, got the shape %s"):format(list._shape.text))
  end
  if options.sorter ~= nil then
    local sorter = expression.take(options.sorter, "sorter")
    if sorter._shape ~= list._shape or not sorter._form.type.least then
      core.fail(("sorter must be integers of the shape %s, got %s%s"):format(list._shape.text, sorter._form.type.name,
        sorter._shape.text))
    end
    sorted = sorted[options.sorter]
  end
  local number = from_number(values, list)
  local is_number = number ~= nil or pending.scalars[values] == true
  return search(MODES[side], reductions.contiguous(sorted, "searchsorted"), number or values, is_number, false)
end

---@param value any
---@param members any
---@param options any
---@return offload.Array
function searching.isin(value, members, options)
  local invert = reductions.read_flag(check_options(options, "invert"), "invert")
  local of = expression.take(value, "isin")._form.type
  if getmetatable(members) == core.Complex then
    members = value.device:array(members, core.api.result_type(value, members))
  end
  members = from_number(members, expression.take(value, "isin")) or members
  if of.part or expression.take(members, "isin")._form.type.part then -- equal elements get equal labels
    local _, labels = core.api.concat { reductions.contiguous(value, "isin"), reductions.contiguous(members, "isin") }
      :unique_inverse()
    return searching.isin(labels:slice(1, value.size):reshape(value.shape), labels:slice(value.size + 1, -1), options)
  end
  local sorted <close> = sort.sorted(reductions.contiguous(members, "isin"))
  return search(MODES.isin, sorted, value, false, invert)
end

return searching
