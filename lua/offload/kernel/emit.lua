--- The last stage: OpenCL C for a translation, under what one launch has established.
local expressions = require "offload.kernel.expressions"
local find_uses = require "offload.kernel.uses"
local helpers = require "offload.kernel.helpers"
local printing = require "offload.kernel.printing"
local structure = require "offload.kernel.structure"
local types = require "offload.compute.types"

local cast, operand, type_of = expressions.cast, expressions.operand, expressions.type_of

local MOST_UNROLLED = 32

--- What a variant may take for granted.
---@class offload.Plan: offload.Assumptions
---@field real offload.Type
---@field double offload.Type
---@field offsets "int"|"long"
---@field packed table<offload.IrNode, integer> arrays whose rows are aligned vectors, and their width
---@field keeps fun(check: offload.Statement): boolean
---@field cooperative boolean a work-item that faults must go on to its group's barriers
---@field rank integer
---@field place string what the message of a fault ends with
---@field is_ours? boolean the function is this library's, so a fault names the line of its launch
---@field result? string a statement that takes the function's result as `$1`

---@class offload.Emitter
---@field plan offload.Plan
---@field uses offload.Uses
---@field names table<table, string>
---@field taken table<string, integer>
---@field lines (string|table)[] a table is a definition, which may have to be declared at the top
---@field top string[] declarations
---@field positions string[] those of the work-item's indices
---@field definitions table<string|integer, string> what comes before the kernel
---@field inputs offload.IrNode[]
---@field homes table<table, table> the definition of each node that has one
---@field scope { closed: boolean? }
---@field indent string
---@field faults integer
---@field unrolls? boolean
local Emitter = {}
Emitter.__index = Emitter

--- A name ends in "_" or a number after one, so it is none of the language's.
---@param item table
---@param default? string
---@return string
function Emitter:name(item, default)
  local home = self.homes[item]
  if home and home.scope.closed then home.is_hoisted = true end
  if self.names[item] then return self.names[item] end
  local stem = (item.name or default or "t"):gsub("[^A-Za-z0-9]+", "_"):match "^[_%d]*(.-)_?$":sub(1, 40)
  stem = stem == "" and "t" or stem:lower() -- and it is no macro, whose names have capitals
  self.taken[stem] = (self.taken[stem] or 0) + 1
  self.names[item] = ("%s_%s"):format(stem, self.taken[stem] > 1 and self.taken[stem] or "")
  return self.names[item]
end

---@param type_name string
---@param name string
---@return string
local function declaration(type_name, name) return type_name .. (type_name:find "%*$" and "" or " ") .. name end

---@param text? string
function Emitter:define(text)
  if not text or self.definitions[text] then return end
  self.definitions[text] = text
  table.insert(self.definitions, text:find "^#pragma" and 1 or #self.definitions + 1, text)
end

---@param type_name string
---@param items string
---@return string name
function Emitter:table(type_name, items)
  local key = type_name .. items
  if not self.names[key] then
    self.names[key] = self:name({}, "list")
    table.insert(self.top, ("const %s %s[] = { %s };"):format(type_name, self.names[key], items))
  end
  return self.names[key]
end

--- The source of a node's value. What has no place in a block is declared when it is first used.
---@param node offload.IrNode
---@return string
function Emitter:text(node)
  local op, value = node.op, self.plan.known[node] or node.value
  if value ~= nil then return expressions.constant(self, node, value) end
  if node.source == "group" then return ("(int)get_local_size(%d)"):format(self.plan.rank - node.axis) end
  if self.names[node] or self.uses.named[node] or op == "counter" then return self:name(node) end
  if op == "input" then
    table.insert(self.inputs, node)
  elseif op == "variable" or op == "position" then
    local start = op == "position" and expressions.write(self, node) or "0"
    local lines = op == "position" and self.positions or self.top
    table.insert(lines, ("%s = %s;"):format(declaration(type_of(self, node), self:name(node)), start))
  else
    return expressions.write(self, node)
  end
  return self:name(node)
end

---@param format string
---@param ... any
function Emitter:line(format, ...) table.insert(self.lines, self.indent .. format:format(...)) end

--- Gives a node or a check its value, in a line that may have more text round it.
---@param item table
---@param type_name string
---@param text string
---@param around? string with %s for the assignment
function Emitter:assign(item, type_name, text, around)
  local name = self:name(item, item.op == "check" and "ok" or nil)
  self.homes[item] = {
    scope = self.scope, indent = self.indent, type = type_name, name = name, text = text, around = around,
  }
  table.insert(self.lines, self.homes[item])
end

local STATEMENTS = {}

---@param statements table[]
function Emitter:block(statements)
  local outer, indent = self.scope, self.indent
  self.scope, self.indent = {}, indent .. "  "
  for _, item in ipairs(statements) do
    local write = STATEMENTS[item.op]
    if write then write(self, item) else self:assign(item, type_of(self, item), expressions.write(self, item)) end
  end
  self.scope.closed, self.scope, self.indent = true, outer, indent
end

function STATEMENTS.storage(e, node)
  local of = expressions.element_type(e, node)
  local text = ("%s %s[%d];"):format(of.name == "f16" and "ushort" or of.stored, e:name(node), node.count)
  if of.name == "f16" then e.names[node] = ("((local half *)%s)"):format(e:name(node)) end
  table.insert(e.top, (node.space == "local" and "local " or "") .. text)
end

--- Moves are simultaneous, so a variable that a later one reads is assigned last.
function STATEMENTS.assign(e, statement)
  local texts, later = {}, {}
  for i, move in ipairs(statement.moves) do texts[i] = e:text(move.from) end
  for i, move in ipairs(statement.moves) do
    local name = e:text(move.to)
    if table.concat(texts, " ", i + 1):find("%f[%w_]" .. name .. "%f[^%w_]") then
      local temporary = { name = "next " .. name }
      e:assign(temporary, type_of(e, move.to), texts[i])
      later[#later + 1] = ("%s = %s;"):format(name, e:name(temporary))
    else
      e:line("%s = %s;", name, texts[i])
    end
  end
  for _, line in ipairs(later) do e:line("%s", line) end
end

STATEMENTS["if"] = function(e, statement)
  local condition, body, otherwise = statement[1], statement.body, statement.otherwise
  if not body[1] then condition, body, otherwise = { op = "not", condition }, otherwise, {} end
  e:line("if (%s) {", e:text(condition))
  e:block(body)
  if otherwise[1] then
    e:line "} else {"
    e:block(otherwise)
  end
  e:line "}"
end

STATEMENTS["break"] = function(e) e:line "break;" end

STATEMENTS["goto"] = function(e, statement) e:line("goto %s;", e:name(statement.label, "skip")) end

function STATEMENTS.label(e, label) e:line("%s:;", e:name(label, "skip")) end

function STATEMENTS.barrier(e) e:line "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);" end

function STATEMENTS.result(e, statement)
  e:line("%s", (e.plan.result:gsub("%$1", { ["$1"] = operand(e, statement[1]) })))
end

STATEMENTS.print = printing.write

--- The head of a `for`, which like Lua's never overflows.
---@param e offload.Emitter
---@param counter offload.IrNode
local function begin_counting(e, counter)
  local to, name = type_of(e, counter), e:name(counter, "k")
  local first, limit, step = cast(e, counter[1], to), cast(e, counter[2], to), cast(e, counter[3], to)
  local function by_direction(up, down)
    if counter[3].value then return counter[3].value > 0 and up or down end
    return ("(%s > 0 ? %s : %s)"):format(step, up, down)
  end
  local function fill(text) return (text:gsub("%$(%a+)", { k = name, limit = limit, step = step })) end
  local within = by_direction("$k <= $limit", "$k >= $limit")
  if to == "int" and not expressions.counts_within(e, counter, 2 ^ 30 - 1) then -- it stops short of an int
    return e:assign(counter, to, first,
      ("for (%%s; %s < (int)(%s + 1); %s++) {"):format(name, cast(e, counter[2], "long"), name))
  end
  if expressions.counts_within(e, counter, 2 ^ 52) then
    return e:assign(counter, to, first, fill("for (%s; " .. within .. "; $k += $step) {"))
  end
  local more = { name = "more" }
  local enters, advance = within,
    by_direction("(ulong)$limit - $k >= (ulong)$step", "$k - (ulong)$limit >= -(ulong)$step")
  advance = "$more = " .. advance .. ", $k += (ulong)$step"
  if counter.kind == "double" then
    enters, advance = "!" .. by_direction("($limit < $k)", "($k < $limit)"), "$k += $step, $more = " .. within
  end
  e:assign(counter, to, first)
  e:assign(more, "int", fill(enters), fill("for (%s; $more; " .. advance .. ") {"):gsub("%$more", e:name(more)))
end

--- Whether a loop is short, and its limit came from offload.fixed.
---@param counter offload.IrNode
---@return boolean
local function is_unrolled(counter)
  local first, limit, step = counter[1].value, counter[2].value, counter[3].value
  return counter[2].unrolls and first and step and (limit + 0.0 - first) / step < MOST_UNROLLED or false
end

function STATEMENTS.loop(e, loop)
  local counter = loop.counter
  if counter and is_unrolled(counter) then
    e:line '_Pragma("unroll")'
    e.unrolls = true
  end
  if counter then begin_counting(e, counter) else e:line "for (;;) {" end
  e:block(loop.body)
  if not counter and e.plan.cooperative and e.faults > 0 then
    -- The zeros that failed loads give can keep a loop from ending.
    e:line "  if (failed && ++failed_trips > 1 << 20) return;"
  end
  e:line "}"
  if counter then e.homes[counter].scope = { closed = true } end
end

---@param e offload.Emitter
---@param check offload.Statement
---@return string
local function condition_of(e, check)
  local value, low, high = table.unpack(check)
  if not low then return e:text(value) end
  if check.purpose ~= "index" then
    return ("%s >= %s && %s <= %s"):format(operand(e, value), e:text(low), operand(e, value), e:text(high))
  end
  local narrow = type_of(e, value) == "int" and type_of(e, high) == "int"
  return ("%s - 1 < %s"):format(cast(e, value, narrow and "uint" or "ulong"),
    cast(e, high, narrow and "uint" or "ulong"))
end

function STATEMENTS.check(e, check)
  e.faults = e.faults + 1
  local function escaped(text) return (text:gsub("%c", " "):gsub("{", "{{")) end
  local message = (e.plan.is_ours and "{@}" or escaped(check.where) .. ": ") .. escaped(check.message)
  local first, second = "0", "0"
  if check[2] then message, first, second = message:gsub("%$([12])", "{%1}"), e:text(check[1]), e:text(check[3]) end
  e:define(("//! fault %d: %s%s\n"):format(e.faults, message, e.plan.place))
  local report = ("OFFLOAD_FAULT(%d, %s, %s);"):format(e.faults, first, second)
  if not e.plan.cooperative then return e:line("if (!(%s)) { %s return; }", condition_of(e, check), report) end
  e:assign(check, "int", condition_of(e, check))
  e:line("if (!%s) { %s failed = 1; }", e:name(check), report)
end

---@param e offload.Emitter
---@param safe offload.IrNode
---@param text string
local function write_if_safe(e, safe, text)
  local condition = e:text(safe)
  e:line("%s%s", condition == "1" and "" or ("if (%s) "):format(condition), text)
end

---@param e offload.Emitter
---@param of offload.Type
---@param node offload.IrNode
---@return string
local function element(e, of, node)
  if of.kind == "b" then return operand(e, node) .. " != 0" end
  return of.name == "f16" and e:text(node) or cast(e, node, of.value)
end

function STATEMENTS.store(e, store)
  local of = expressions.element_type(e, store[1])
  write_if_safe(e, store[3], types.store(of, operand(e, store[1]), e:text(store[2]), element(e, of, store[4])))
end

function STATEMENTS.store_row(e, store)
  local of, pointer, offset = expressions.element_type(e, store[1]), operand(e, store[1]), operand(e, store[2])
  local items = {}
  for i = 5, #store do items[i - 4] = element(e, of, store[i]) end
  if e.plan.packed[store[1]] == #items and of.name ~= "f16" then
    local vector = of.stored .. #items
    return write_if_safe(e, store[3],
      ("*(global %s *)(%s + %s) = (%s)(%s);"):format(vector, pointer, offset, vector, table.concat(items, ", ")))
  end
  for i, item in ipairs(items) do
    write_if_safe(e, store[3],
      types.store(of, pointer, ("%s + %d * %s"):format(offset, i - 1, operand(e, store[4])), item))
  end
end

--- The pieces of a kernel's source.
---@class offload.Code
---@field definitions string
---@field parameters string[]
---@field inputs offload.IrNode[] what the parameters are given
---@field declarations string
---@field body string
---@field faults boolean
---@field unrolls? boolean it has a loop that is to be unrolled
---@field offsets "int"|"long" a type that holds any size, and the sum of two

---@param body offload.Block
---@param plan offload.Plan
---@return offload.Code
return function(body, plan)
  local e = setmetatable({
    plan = plan, uses = find_uses(body, plan), names = {}, taken = {}, lines = {}, top = {}, positions = {},
    definitions = {}, inputs = {}, homes = {}, scope = {}, indent = "", faults = 0,
  }, Emitter)
  e:block(structure(body, e.uses))
  for i, line in ipairs(e.lines) do
    if type(line) == "table" then
      local declared = declaration(line.type, line.name)
      if line.is_hoisted then table.insert(e.top, declared .. " = 0;") end
      local before, after = (line.around or "%s;"):match "^(.-)%%s(.*)$"
      e.lines[i] = ("%s%s%s = %s%s"):format(line.indent, before, line.is_hoisted and line.name or declared, line.text,
        after)
    end
  end
  local parameters = {}
  for i, input in ipairs(e.inputs) do
    local to, name, width = type_of(e, input), e:name(input), plan.packed[input]
    parameters[i] = declaration(to, name)
    if width and input.dtype ~= "f16" then -- as a pointer to vectors, it takes only arrays that are aligned for them
      parameters[i] = declaration(to:gsub(" %*$", width .. " *"), name .. "rows")
      table.insert(e.top, 1, ("%s = (%s)%srows;"):format(declaration(to, name), to, name))
    end
  end
  if e.faults > 0 and plan.cooperative then table.insert(e.top, "int failed = 0, failed_trips = 0;") end
  local function indented(lines) return lines[1] and "  " .. table.concat(lines, "\n  ") .. "\n" or "" end
  local text = indented(e.positions) .. table.concat(e.lines, "\n") .. "\n"
  return {
    definitions = table.concat(e.definitions) .. helpers.called_by(text, plan.real.value, plan.double.value),
    parameters = parameters, inputs = e.inputs, declarations = indented(e.top), body = text, faults = e.faults > 0,
    offsets = plan.offsets, unrolls = e.unrolls,
  }
end
