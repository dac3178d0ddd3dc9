--- The structure of an expression without its operands: what one generated function computes.
--- Equal structures are the same object, which is how an expression finds its kernel.
local core = require "offload.core"
local complex = require "offload.compute.complex.functions"
local operators = require "offload.compute.expressions.operators"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

---@class offload.Form
---@field type offload.Type of its result
---@field role? offload.Role when it is one operand
---@field name? string of its operation, for the kernel's name
---@field branches? boolean its first part chooses which of the other two is computed
---@field faults? boolean it or a part checks indices
---@field calls? boolean it or a part is an operator that calls a function, and so may be slow
---@field effect? boolean it writes to its first part, and has no result
---@field source? string over `$1` to `$3`, its parts' values
---@field definitions? string of the functions that `source` calls
---@field parts? offload.Form[]
---@field steps integer operations in all
---@field operands integer how many it takes
---@field built table

--- An "array" gives an element, and a "position" the offset that an array's element would have. A "table" gives
--- that element's address, to be read from or past; a "target" gives it to be written.
---@alias offload.Role "array"|"number"|"position"|"table"|"target"

local forms = {}

-- Past this many, the table starts again; kernels then come back from the disk cache.
local MOST_FORMS = 4096

-- How a source calls a function.
local CALL = "[%w_]%("

local known, count = {}, 0

---@param role offload.Role
---@return table<offload.Type, offload.Form>
local function operand_forms(role)
  local by_type = {}
  for _, of in pairs(types.all) do by_type[of] = { type = of, role = role, steps = 0, operands = 1, built = {} } end
  return by_type
end

forms.array, forms.number = operand_forms "array", operand_forms "number"
forms.table, forms.target = operand_forms "table", operand_forms "target"
forms.position = operand_forms("position")[types.all.i64]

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
  local form = { type = result, source = source, parts = parts, steps = 1, operands = 0, built = {} }
  for _, part in ipairs(parts) do
    form.steps, form.operands = form.steps + part.steps, form.operands + part.operands
    form.faults, form.calls = form.faults or part.faults, form.calls or part.calls
  end
  return form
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
  types.check_real(common, "'" .. operator.name .. "'")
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
---@param working offload.Type a complex one
---@param parts offload.Form[]
---@return offload.Form
local function create_complex(operator, working, parts)
  local name, part, source = operator.name, working.part --[[@as offload.Type]], operator.kinds.c
  for i, given in ipairs(parts) do
    -- A real factor scales both parts.
    local scales = not given.type.part and (name == "*" or name == "/" and i == 2)
    source = scales and "$1 " .. name .. " $2" or source
    parts[i] = forms.convert(given, operator.selects and i == 1 and types.all.bool or scales and part or working)
  end
  local result = operator.test and types.all.bool or complex.gives_real[name] and part or working
  local form = create(result, (source:gsub("%$([CR])", { C = working.value, R = part.value })), parts)
  form.definitions = source:find "%$C_" and complex.definitions[part.value] or nil
  return form
end

---@param operator offload.Operator
---@param working offload.Type
---@param parts offload.Form[]
---@return offload.Form
local function create_applied(operator, working, parts)
  if working.part then return create_complex(operator, working, parts) end
  local exact = (operator.symbol or operator.bound) and working.kind == "f" and create_exact(operator, working, parts)
  if exact then return exact end
  for i, part in ipairs(parts) do
    parts[i] = forms.convert(part, operator.selects and i == 1 and types.all.bool or working)
  end
  local source = programs.fill(working.name == "f16" and operator.of_halves or operator.kinds[working.kind], {
    ["1"] = "$1", ["2"] = "$2", ["3"] = "$3",
    T = working.value, C = working.value .. 2, U = working.size == 8 and "ulong" or "uint", W = working.size * 8,
  })
  if operator.test then return create(types.all.bool, source, parts) end
  if operator.name == "complex" then return create(types.all[working.size == 8 and "c128" or "c64"], source, parts) end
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
  if level[last] then return level[last] end
  local form = create_applied(operator, working, { a, b, c })
  level[last], form.name, form.calls = form, operator.word, form.calls or form.source:find(CALL) ~= nil
  return form
end

--- A call of a function that comes with its own source.
---@param call { type: offload.Type, source: string, definitions: string }
---@param parts offload.Form[]
---@return offload.Form
function forms.call(call, parts)
  local level = descend(known, call)
  for _, part in ipairs(parts) do level = descend(level, part) end
  level.form = level.form or create(call.type, call.source, parts)
  level.form.definitions, level.form.name, level.form.calls = call.definitions, "apply", true
  return level.form
end

--- Finds or makes the form with this source over these parts.
---@param result offload.Type
---@param source string
---@param parts offload.Form[]
---@param name? string
---@param cost? integer
---@return offload.Form
local function named(result, source, parts, name, cost)
  local level = descend(known, ("%s %s %s"):format(name, cost, source))
  for _, part in ipairs(parts) do level = descend(level, part) end
  if not level.form then
    level.form = create(result, source, parts)
    level.form.name, level.form.steps = name, level.form.steps + (cost or 0)
  end
  return level.form
end

--- The same values, after an operation that changed only where the operands are read.
---@param form offload.Form
---@param name string
---@param cost integer counts as so many steps
---@return offload.Form
function forms.label(form, name, cost) return named(form.type, "$1", { form }, name, cost) end

--- Computes one of two forms of one type. Its first two operands are a position, and where the second form starts.
---@param before offload.Form
---@param after offload.Form
---@return offload.Form
function forms.branch(before, after)
  local test = named(types.all.bool, "$1 < $2", { forms.position, forms.number[types.all.i64] })
  local form = named(before.type, "", { test, before, after })
  form.branches = true
  return form
end

-- If it `defers`, a fault is only noted in `late`, for a kernel that reports it once all its loads are under way.
local IN_BOUNDS = [[
//! fault 1: {@}index {1} is out of bounds for an axis of {2} elements
static inline bool in_bounds(long index, long length, private long *late, bool defers, OFFLOAD_STATUS_PARAMETERS) {
  bool inside = (ulong)index - 1 < (ulong)length;
  if (defers) late[0] = inside ? late[0] : index, late[1] = inside ? late[1] : length;
  else if (!inside) OFFLOAD_FAULT(1, index, length);
  return inside;
}
]]

--- Reads an element at checked indices, or with `how` writes one.
---@param parts offload.Form[] a table or a target; an index, a length and a stride for each axis; then to write, the
--- value and perhaps a mask
---@param how? "store"|"greatest"
---@param masked? boolean
---@return offload.Form
function forms.indexed(parts, how, masked)
  local of, value = parts[1].type, #parts - (masked and 1 or 0)
  local tests, offset = { masked and "$" .. #parts or nil }, "$1at"
  for i = 2, value - 2, 3 do
    tests[#tests + 1] = ("in_bounds($%d, $%d, late, defers, OFFLOAD_STATUS_ARGUMENTS)"):format(i, i + 1)
    offset = ("%s + ($%d - 1) * $%d"):format(offset, i, i + 2)
  end
  local action = how == "store" and "(" .. types.store(of, "$1", offset, "$" .. value):sub(1, -2) .. ", 0)"
    or how and ("($1[#] < $@ ? atomic_max($1 + #, $@) : 0)"):gsub("[#@]", { ["#"] = offset, ["@"] = value })
    or types.load(of, "$1", offset)
  local form = named(of, ("%s ? %s : 0"):format(table.concat(tests, " && "), action), parts, how and "put" or "take")
  form.definitions, form.faults, form.effect = IN_BOUNDS, true, how and true
  return form
end

--- The same operation over other parts of the same types.
---@param form offload.Form neither a label, a branch nor one with an effect
---@param parts offload.Form[]
---@return offload.Form
function forms.with_parts(form, parts)
  local level = descend(descend(descend(known, form.source), form.type), form.definitions or "")
  for _, part in ipairs(parts) do level = descend(level, part) end
  if not level.form then
    local made = create(form.type, form.source, parts)
    made.name, made.definitions, level.form = form.name, form.definitions, made
    made.faults = made.faults or form.definitions == IN_BOUNDS
    made.calls = made.calls or form.calls and form.source:find(CALL) ~= nil
  end
  return level.form
end

-- A kernel's name has no more operations.
local MOST_NAMED = 4

--- A name for the kernel of a form, from its operations in order: "array_multiply_add".
---@param form offload.Form
---@return string
function forms.name(form)
  local words, seen = {}, {}
  local function visit(part)
    for _, below in ipairs(part.parts or {}) do visit(below) end
    if part.name and not seen[part.name] then words[#words + 1], seen[part.name] = part.name, true end
  end
  visit(form)
  if words[MOST_NAMED + 1] then words = { words[1], words[2], "to", words[#words - 1], words[#words] } end
  return "array_" .. (words[1] and table.concat(words, "_") or form.role and "copy" or "convert")
end

--- Whether two forms compute the same, though the table of forms may have started again between them.
---@param a offload.Form
---@param b offload.Form
---@return boolean
function forms.same(a, b) return a == b or forms.source(a) == forms.source(b) end

--- Source of `element`, a function of the operands' values.
---@param form offload.Form
---@return string source
---@return { role: offload.Role, type: offload.Type }[] operands in order; an array within a branch is a table
---@return string last the end of a call, after the operands
function forms.source(form)
  local operands, parameters, lines, helpers, seen, values = {}, {}, {}, {}, {}, 0
  local emit
  ---@param part offload.Form
  ---@param in_branch? boolean
  ---@return string text
  local function take(part, in_branch)
    local name, of, is_late = "v" .. #operands + 1, part.type, in_branch and part.role == "array"
    local role = is_late and "table" or part.role
    operands[#operands + 1] = { role = role, type = of }
    parameters[#operands] = (role == "table" or role == "target") and ("global %s%s *%s, long %s_at"):format(
      role == "table" and "const " or "", of.stored, name, name) or of.value .. " " .. name
    return is_late and types.load(of, name, name .. "_at") or name
  end
  ---@param parts offload.Form[]
  ---@param name string of the result
  ---@param in_branch? boolean
  local function emit_branches(parts, name, in_branch)
    local mask = emit(parts[1], in_branch)
    lines[#lines + 1] = ("  %s %s;\n  if (%s) {\n"):format(parts[2].type.value, name, mask)
    for i = 2, 3 do
      local value = emit(parts[i], true)
      lines[#lines + 1] = ("  %s = %s;\n  }%s\n"):format(name, value, i == 2 and " else {" or "")
    end
  end
  ---@param part offload.Form
  ---@param in_branch? boolean
  ---@return string text
  function emit(part, in_branch)
    if part.role then return take(part, in_branch) end
    values = values + 1
    local name, names, definitions = "t" .. values, {}, part.definitions
    if part.branches then
      emit_branches(part.parts, name, in_branch)
      return name
    end
    if definitions and not seen[definitions] then helpers[#helpers + 1], seen[definitions] = definitions, true end
    for i, below in ipairs(part.parts) do names[tostring(i)] = emit(below, in_branch) end
    names["1at"] = names["1"] and names["1"] .. "_at"
    lines[#lines + 1] = ("  %s %s = %s;\n"):format(part.type.value, name, programs.fill(part.source, names))
    return name
  end
  local result = emit(form)
  parameters[#parameters + 1] = form.faults and "private long *late, bool defers, OFFLOAD_STATUS_PARAMETERS" or nil
  local body = table.concat(lines)
  for start, rest in body:gmatch "([%a_]+_)(%a+)%(" do
    if operators.helpers[start] and not seen[start .. rest] then
      seen[start .. rest] = true
      helpers[#helpers + 1] = programs.fill(operators.helpers[start], { T = rest })
    end
  end
  return ("%sstatic inline %s element(%s) {\n%s  return %s;\n}\n"):format(
    table.concat(helpers), form.type.value, table.concat(parameters, ", "), body, result), operands,
    form.faults and ", 0, false, OFFLOAD_STATUS_ARGUMENTS)" or ")"
end

return forms
