--- The OpenCL C of a node. An integer is an `int` where it is sure to fit in one, and else a `long`.
local helpers = require "offload.kernel.helpers"
local intervals = require "offload.kernel.intervals"
local types = require "offload.compute.types"

local expressions = {}

local MOST_INT = 2 ^ 31 - 1

---@param e offload.Emitter
---@param node offload.IrNode
---@return offload.Type
function expressions.element_type(e, node) return types.all[node.dtype] or e.plan.real end

---@param e offload.Emitter
---@param node offload.IrNode
---@return string
function expressions.type_of(e, node)
  local kind, plan = node.kind, e.plan
  if kind == "pointer" then
    local constant = node.op == "input" and not e.uses.written[node]
      or node.op ~= "storage" and e.uses.written[node] == nil
    return ("%s %s%s *"):format(node.space, constant and "const " or "", expressions.element_type(e, node).stored)
  end
  if kind == "boolean" then return "int" end
  if kind ~= "integer" then return plan[kind].value end
  -- In a group's array, the constant parts of a long offset fold into the addresses of an unrolled loop.
  if node.op == "offset" then return node.space == "local" and "long" or plan.offsets end
  local low, high = intervals.of(node, plan)
  local fits = low >= -MOST_INT - 1 and high <= MOST_INT
  if node.op == "counter" then
    -- The second case is a loop between offsets that were read, as in `for k = starts[i], starts[i + 1] - 1`.
    low, high = intervals.of(node[2], plan)
    fits = expressions.counts_within(e, node, MOST_INT // 2)
      or node[3].value == 1 and expressions.type_of(e, node[1]) == "int" and low >= -MOST_INT - 2 and high < MOST_INT
  end
  return fits and "int" or "long"
end

--- Whether a counter's first value, limit and step are all small.
---@param e offload.Emitter
---@param counter offload.IrNode
---@param most number
---@return boolean
function expressions.counts_within(e, counter, most)
  local within = counter.kind == "integer"
  for _, operand in ipairs(counter) do within = within and intervals.within(operand, e.plan, most) end
  return within or e.plan.narrow[counter] == true
end

--- Source that can stand beside any operator.
---@param text string
---@return string
local function enclosed(text)
  return (text:find "^[%w_.]+$" or text:find "^[%w_]*%b()$") and text or "(" .. text .. ")"
end

---@param e offload.Emitter
---@param node offload.IrNode
---@return string
local function operand(e, node) return enclosed(e:text(node)) end
expressions.operand = operand

--- A node as a value of some type.
---@param e offload.Emitter
---@param node offload.IrNode
---@param to string
---@return string
local function cast(e, node, to)
  if expressions.type_of(e, node) == to then return operand(e, node) end
  return ("(%s)%s"):format(to, operand(e, node))
end
expressions.cast = cast

--- The shortest digits that give a float back, whatever the locale's decimal point.
---@param value number
---@param of offload.Type
---@return string
local function float_text(value, of)
  local format = of.size == 4 and "f" or "d"
  local function rounded(number) return (format:unpack(format:pack(number))) end
  value = rounded(value)
  if value - value ~= 0 then
    return ("%s(%s)%s"):format(value < 0 and "-" or "", of.value, value ~= value and "NAN" or "INFINITY")
  end
  local text
  for digits = 6, 17 do
    text = ("%%.%dg"):format(digits):format(value):gsub("[^-+%de]+", ".")
    if rounded(tonumber(text)) == value then break end
  end
  return text .. (text:find "[.e]" and "" or ".0") .. (of.size == 4 and "f" or "")
end

---@param e offload.Emitter
---@param node offload.IrNode
---@param value number|boolean
---@return string
function expressions.constant(e, node, value)
  if node.kind == "boolean" then return value and "1" or "0" end
  if node.kind ~= "integer" then return float_text(value --[[@as number]], e.plan[node.kind]) end
  if value == math.mininteger then return "LONG_MIN" end
  if value == -MOST_INT - 1 then return "INT_MIN" end -- in digits, it would be a long
  return value .. (expressions.type_of(e, node) == "long" and "L" or "")
end

--- The OpenCL C of each operation, whose type need only convert to that of its node.
---@type table<string, fun(e: offload.Emitter, node: offload.IrNode): string>
local WRITE = {}

--- The type of a node's floats, and its template with the helpers for that type.
---@param e offload.Emitter
---@param node offload.IrNode
---@param template string
---@return offload.Type
---@return string
local function for_floats(e, node, template)
  if node.is_wide then return e.plan.double, helpers.widen(template) end
  return e.plan.real, template
end

function WRITE.c(e, node)
  local real, template = for_floats(e, node, node.template)
  -- Its operands may all be ints, but it is taken for a long.
  if node.op == "c" and node.kind == "integer" then template = ("(long)(%s)"):format(template) end
  return (template:gsub("%$(%w+)", function(key)
    if key == "R" or key == "PI" then return key == "R" and real.value or float_text(math.pi, real) end
    return operand(e, node[tonumber(key)])
  end))
end

function WRITE.position(e, node)
  return ("(%s)%s + 1"):format(expressions.type_of(e, node), enclosed(WRITE.c(e, node)))
end

--- The type in which an operation on integers is exact, or else wraps.
---@param e offload.Emitter
---@param node offload.IrNode
---@return string
local function working_type(e, node)
  local narrow = expressions.type_of(e, node) == "int"
  for _, each in ipairs(node) do narrow = narrow and expressions.type_of(e, each) == "int" end
  return narrow and "int" or "long"
end

---@param e offload.Emitter
---@param node offload.IrNode
---@param operator string
---@param working string
---@return string
local function infix(e, node, operator, working)
  local result = expressions.type_of(e, node)
  local text = ("%s %s %s"):format(cast(e, node[1], working), operator, operand(e, node[2]))
  return working == result and text or ("(%s)(%s)"):format(result, text)
end

for _, operator in ipairs { "+", "-", "*" } do
  WRITE[operator] = function(e, node)
    return infix(e, node, operator, intervals.within(node, e.plan, 2 ^ 62) and working_type(e, node) or "ulong")
  end
end

for operator, symbol in pairs { ["&"] = "&", ["|"] = "|", ["~"] = "^" } do
  WRITE[operator] = function(e, node) return infix(e, node, symbol, working_type(e, node)) end
end

---@param e offload.Emitter
---@param node offload.IrNode
---@param name string
---@param working string
---@return string
local function call(e, node, name, working)
  local arguments = {}
  for i, each in ipairs(node) do arguments[i] = cast(e, each, working) end
  local result, text = expressions.type_of(e, node), ("%s(%s)"):format(name, table.concat(arguments, ", "))
  return working == result and text or ("(%s)%s"):format(result, text)
end

for operator, sign in pairs { ["<<"] = 1, [">>"] = -1 } do
  WRITE[operator] = function(e, node)
    local low, high = intervals.of(node[2], e.plan)
    if low >= 0 and high < 64 then return infix(e, node, operator, "ulong") end
    local text = sign > 0 and "(%s)lua_shift(%s, %s)" or "(%s)lua_shift(%s, -(ulong)%s)"
    return text:format(expressions.type_of(e, node), cast(e, node[1], "long"), operand(e, node[2]))
  end
end

for operator, name in pairs { ["//"] = "lua_div", ["%"] = "lua_mod" } do
  WRITE[operator] = function(e, node)
    local working, low, high = working_type(e, node), intervals.of(node[2], e.plan)
    if low == high and low >= 1 and low & low - 1 == 0 then
      local bits = operator == "%" and "& " .. math.tointeger(low - 1) or ">> " .. math.tointeger(math.log(low, 2))
      return ("(%s)(%s %s)"):format(expressions.type_of(e, node), cast(e, node[1], low > 2 ^ 30 and "long" or working),
        bits)
    end
    local least, greatest = intervals.of(node[1], e.plan)
    if low >= 1 and least >= 0 then return infix(e, node, operator:sub(1, 1), "u" .. working) end
    if operator == "%" and working == "int" and low >= 1 and least >= -3 * low and greatest + 3 * high < 2 ^ 32 then
      -- An index that wraps round, such as (i - 2) % n, then has no branch, and can be vectorised.
      return ("(int)((%s + 3u * %s) %% %s)"):format(operand(e, node[1]), operand(e, node[2]), operand(e, node[2]))
    end
    return call(e, node, working == "int" and name .. "_int" or name, working)
  end
end

function WRITE.min(e, node) return call(e, node, node.op, working_type(e, node)) end

WRITE.max = WRITE.min

function WRITE.abs(e, node)
  local x = expressions.type_of(e, node) == "int" and "(int)abs(%s)" or "(long)abs(%s)"
  return x:format(cast(e, node[1], working_type(e, node)))
end

---@param e offload.Emitter
---@param node offload.IrNode
---@param operator string
---@return string
local function comparison(e, node, operator)
  local a, b, real, difference = node[1], node[2], for_floats(e, node, "lua_difference(%s, %s)")
  if a.kind == b.kind then return ("%s %s %s"):format(operand(e, a), operator, operand(e, b)) end
  -- An f32 is itself rounded, but an f64 is what Lua has, and so is compared as Lua compares it.
  if real.size == 4 or intervals.within(a.kind == "integer" and a or b, e.plan, 2 ^ 52) then
    return ("%s %s %s"):format(cast(e, a, real.value), operator, cast(e, b, real.value))
  end
  if a.kind == "integer" then return (difference .. " %s 0"):format(e:text(a), e:text(b), operator) end
  return ("0 %s " .. difference):format(operator, e:text(b), e:text(a))
end

for _, operator in ipairs { "==", "<", "<=" } do
  WRITE[operator] = function(e, node) return comparison(e, node, operator) end
end

local OPPOSITES = { ["=="] = "!=", ["<"] = ">=", ["<="] = ">" }

---@param e offload.Emitter
---@param inner offload.IrNode
---@return string
local function negation(e, inner)
  if e.uses.named[inner] then return "!" .. operand(e, inner) end
  if inner.op == "and" or inner.op == "or" then
    local a, b = negation(e, inner[1]), negation(e, inner[2])
    return ("%s %s %s"):format(enclosed(a), inner.op == "or" and "&&" or "||", enclosed(b))
  end
  local is_ordered = OPPOSITES[inner.op] and inner[1].kind == "integer" and inner[2].kind == "integer"
  if is_ordered or inner.op == "==" then return comparison(e, inner, OPPOSITES[inner.op]) end
  return inner.op == "not" and e:text(inner[1]) or "!" .. operand(e, inner)
end

WRITE["not"] = function(e, node) return negation(e, node[1]) end

WRITE["and"] = function(e, node)
  local a, b = operand(e, node[1]), operand(e, node[2])
  return a == "1" and b or b == "1" and a or a .. " && " .. b
end

WRITE["or"] = function(e, node) return operand(e, node[1]) .. " || " .. operand(e, node[2]) end

function WRITE.select(e, node)
  local to = expressions.type_of(e, node)
  return ("%s ? %s : %s"):format(operand(e, node[1]), cast(e, node[2], to), cast(e, node[3], to))
end

function WRITE.passed(e, node) return e.uses.count[node.check] and e:name(node.check) or "1" end

function WRITE.convert(e, node)
  if node.kind == "integer" then return select(2, for_floats(e, node, "lua_integer(%s)")):format(e:text(node[1])) end
  return cast(e, node[1], expressions.type_of(e, node))
end

--- The index has been checked or proved, so nothing overflows.
function WRITE.offset(e, node)
  local to, index = expressions.type_of(e, node), node[2].value
  local step = index and expressions.constant(e, node[2], index - 1) or cast(e, node[2], to) .. " - 1"
  local base, stride = e:text(node[1]), cast(e, node[3], to)
  if stride:gsub("^%(long%)", "") ~= "1" and step ~= "0" then step = enclosed(step) .. " * " .. stride end
  return base == "0" and (index and ("(%s)%s"):format(to, enclosed(step)) or step) or base .. " + " .. enclosed(step)
end

--- Source for a value that is computed only if the access is safe.
---@param e offload.Emitter
---@param safe offload.IrNode
---@param text string
---@return string
local function guarded(e, safe, text)
  local condition = operand(e, safe)
  return condition == "1" and text or ("%s ? %s : 0"):format(condition, text)
end

function WRITE.load(e, node)
  local pointer, offset = node[1], node[2]
  local of, width = expressions.element_type(e, pointer), e.plan.packed[pointer]
  if width and offset.column and offset.column >= 1 and offset.column <= width then
    local is_half = of.name == "f16"
    local column = ("(*(global const %s%d *)(%s + %s)).s%d"):format(
      is_half and "ushort" or of.stored, width, e:text(pointer), operand(e, offset[1]), offset.column - 1)
    return guarded(e, node[3], is_half and ("lua_half(%s)"):format(column) or column)
  end
  return guarded(e, node[3], types.load(of, operand(e, pointer), e:text(offset)))
end

function WRITE.atomic(e, node)
  local of = expressions.element_type(e, node[1])
  local name, definition = helpers.atomic(node.action, of, node[1].space)
  e:define(definition)
  if of.size == 8 then e:define "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n" end
  local arguments = { operand(e, node[1]) .. " + " .. operand(e, node[2]) }
  for i = 4, #node do arguments[i - 2] = cast(e, node[i], of.value) end
  return guarded(e, node[3], ("%s(%s)"):format(name, table.concat(arguments, ", ")))
end

--- A long list of what never changes is a table in memory, which is filled once.
function WRITE.pick(e, node)
  local position, items, is_table = operand(e, node[1]), {}, #node > 2 + 4 and node.kind ~= "pointer"
  for i = 3, #node do
    items[i - 2], is_table = operand(e, node[i]), is_table and (node[i].op == "input" or node[i].op == "constant")
  end
  if is_table then
    local name = e:table(expressions.type_of(e, node), table.concat(items, ", "))
    return ("%s[%s - 1]"):format(name, guarded(e, node[2], position):gsub("^(.*) : 0$", "(%1 : 1)"))
  end
  for i = 1, #items - 1 do items[i] = ("%s == %d ? %s"):format(position, i, items[i]) end
  return table.concat(items, " : ")
end

---@param e offload.Emitter
---@param node offload.IrNode
---@return string
function expressions.write(e, node) return WRITE[node.op](e, node) end

return expressions
