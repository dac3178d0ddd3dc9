--- The structure of an expression without its operands: what one generated function computes.
--- Equal structures are the same object, which is how an expression finds its kernel.
local core = require "offload.core"
local operators = require "offload.compute.expressions.operators"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

---@class offload.Form
---@field type offload.Type of its result
---@field role? "array"|"number" when it is one operand
---@field source? string over `$1` to `$3`, its parts' values
---@field definitions? string of the functions that `source` calls
---@field parts? offload.Form[]
---@field steps integer operations in all
---@field built table

local forms = {}

-- Past this many, the table starts again; kernels then come back from the disk cache.
local MOST_FORMS = 4096

local known, count = {}, 0

---@param role "array"|"number"
---@return table<offload.Type, offload.Form>
local function operand_forms(role)
  local by_type = {}
  for _, of in pairs(types.all) do by_type[of] = { type = of, role = role, steps = 0, built = {} } end
  return by_type
end

forms.array, forms.number = operand_forms "array", operand_forms "number"

---@param level table
---@param key any
---@return table
local function descend(level, key)
  local below = level[key]
  if not below then
    below = {}
    level[key] = below
  end
  return below
end

---@param result offload.Type
---@param source string
---@param parts offload.Form[]
---@return offload.Form
local function create(result, source, parts)
  count = count + 1
  if count > MOST_FORMS then known, count = {}, 0 end
  local steps = 1
  for _, part in ipairs(parts) do steps = steps + part.steps end
  return { type = result, source = source, parts = parts, steps = steps, built = {} }
end

---@param form offload.Form
---@param to offload.Type
---@return offload.Form
function forms.convert(form, to)
  if form.type == to then return form end
  local level = descend(known, to)
  local found = level[form] or create(to, types.convert("$1", form.type, to), { form })
  level[form] = found
  return found
end

--- The type that an operator works in, given the type that its operands promote to.
---@param operator offload.Operator
---@param common offload.Type
---@param device offload.Device
---@return offload.Type
function forms.working_type(operator, common, device)
  if operator.widens then return types.widest(common, device) end
  if operator.kinds[common.kind] then return common end
  if operator.lifts == "float" then return types.float_for(common, device) end
  if operator.lifts == "quotient" then return types.widest_float(device) end
  if operator.lifts == "integer" and common.kind == "b" then return types.all.i8 end
  local remedy = common.kind == "b" and "; combine masks with &, | and ~, or convert them with astype" or ""
  return core.fail(("'%s' is not defined for %s%s"):format(operator.name, common.name, remedy))
end

--- Orders two operands by value, though they promote to a float type that rounds one of them.
---@param operator offload.Operator a comparison, min or max
---@param working offload.Type
---@param parts offload.Form[]
---@return offload.Form? form nil if promoting them loses nothing
local function create_exact(operator, working, parts)
  local a, b, symbol = parts[1].type, parts[2].type, operator.symbol
  if a.kind ~= "f" and b.kind ~= "f" then -- a u64 and a signed type
    local signed, unsigned = table.unpack(a.kind == "i" and { "$1", "$2" } or { "$2", "$1" })
    local below = ("(%s < 0 || (ulong)%s < %s)"):format(signed, signed, unsigned)
    if operator.bound == 1 then return create(types.all.u64, below .. " ? " .. unsigned .. " : " .. signed, parts) end
    if operator.bound then return create(types.all.i64, below .. " ? " .. signed .. " : " .. unsigned, parts) end
    return create(types.all.bool, ("%s < 0 ? %d : (ulong)$1 %s (ulong)$2"):format(
      signed, operator.on_numbers(a.kind == "i" and -1 or 1, 0), symbol), parts)
  end
  local whole = a.kind == "f" and b or a
  if not symbol or whole.kind == "f" or whole.size < working.size then return nil end
  -- Rounding keeps an order, so only a tie needs a second look, in the integer's type if that holds it.
  return create(types.all.bool, programs.fill("($F)$1 != ($F)$2 ? ($F)$1 $op ($F)$2 : $real >= 0x1p$bits ? $beyond "
    .. ": ($I)$1 $op ($I)$2", {
    ["1"] = "$1", ["2"] = "$2", F = working.value, I = whole.value, op = symbol, real = whole == a and "$2" or "$1",
    bits = 8 * whole.size - (whole.kind == "i" and 1 or 0) .. "f",
    beyond = operator.on_numbers(whole == a and -1 or 1, 0),
  }), parts)
end

---@param operator offload.Operator
---@param working offload.Type
---@param parts offload.Form[]
---@return offload.Form
local function create_applied(operator, working, parts)
  local exact = (operator.symbol or operator.bound) and working.kind == "f" and create_exact(operator, working, parts)
  if exact then return exact end
  for i, part in ipairs(parts) do
    parts[i] = forms.convert(part, operator.selects and i == 1 and types.all.bool or working)
  end
  local source = programs.fill(operator.kinds[working.kind], {
    ["1"] = "$1", ["2"] = "$2", ["3"] = "$3",
    T = working.value, U = working.size == 8 and "ulong" or "uint", W = working.size * 8,
  })
  if operator.test then return create(types.all.bool, source, parts) end
  return create(working, working.name == "f16" and "round_to_half(" .. source .. ")" or source, parts)
end

---@param operator offload.Operator
---@param working offload.Type
---@param a offload.Form
---@param b? offload.Form
---@param c? offload.Form
---@return offload.Form
function forms.apply(operator, working, a, b, c)
  local level, last = descend(descend(known, operator), working), a
  if b then level, last = descend(level, a), b end
  if c then level, last = descend(level, b), c end
  local found = level[last] or create_applied(operator, working, { a, b, c })
  level[last] = found
  return found
end

--- A call of a function that comes with its own source.
---@param call { type: offload.Type, source: string, definitions: string }
---@param parts offload.Form[]
---@return offload.Form
function forms.call(call, parts)
  local level = descend(known, call)
  for _, part in ipairs(parts) do level = descend(level, part) end
  level.form = level.form or create(call.type, call.source, parts)
  level.form.definitions = call.definitions
  return level.form
end

--- Whether two forms compute the same, though the table of forms may have started again between them.
---@param a offload.Form
---@param b offload.Form
---@return boolean
function forms.same(a, b) return a == b or forms.source(a) == forms.source(b) end

--- Source of `element`, a function of the operands' values, and the operands' forms in order.
---@param form offload.Form
---@return string source
---@return offload.Form[] operands
function forms.source(form)
  local operands, parameters, lines, helpers, seen = {}, {}, {}, {}, {}
  ---@param part offload.Form
  ---@return string name
  local function emit(part)
    if part.role then
      operands[#operands + 1] = part
      local name = "v" .. #operands
      parameters[#operands] = part.type.value .. " " .. name
      return name
    end
    local names, definitions = {}, part.definitions
    if definitions and not seen[definitions] then helpers[#helpers + 1], seen[definitions] = definitions, true end
    for i, below in ipairs(part.parts) do names[tostring(i)] = emit(below) end
    local name = "t" .. #lines + 1
    lines[#lines + 1] = ("  %s %s = %s;\n"):format(part.type.value, name, programs.fill(part.source, names))
    return name
  end
  local result = emit(form)
  local body = table.concat(lines)
  for start, rest in body:gmatch "([%a_]+_)(%a+)%(" do
    if operators.helpers[start] and not seen[start .. rest] then
      seen[start .. rest] = true
      helpers[#helpers + 1] = programs.fill(operators.helpers[start], { T = rest })
    end
  end
  return ("%sstatic inline %s element(%s) {\n%s  return %s;\n}\n"):format(
    table.concat(helpers), form.type.value, table.concat(parameters, ", "), body, result), operands
end

return forms
