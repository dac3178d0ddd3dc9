--- What each instruction but a loop does during inference.
local bytecode = require "offload.kernel.bytecode"
local inputs = require "offload.kernel.inputs"
local ir = require "offload.kernel.ir"
local numbers = require "offload.kernel.numbers"
local paths = require "offload.kernel.paths"
local refusal = require "offload.kernel.refusal"
local tables = require "offload.kernel.tables"
local values = require "offload.kernel.values"
local vectors = require "offload.kernel.vectors"

local instructions = {}

--- A cell, or else the outer function that has the upvalue and its index there.
---@param t offload.Translation
---@param index integer
---@return offload.Value
local function find_upvalue(t, index)
  local own = t.state.registers[t.frame.base + paths.SELF]
  if own.kind == "closure" then return own[index] end
  own.links = own.links or {}
  own.links[index] = own.links[index] or { kind = "link", outer = own, index = index }
  return own.links[index]
end

---@param t offload.Translation
---@param operand offload.Operand
---@return offload.Value
local function peek(t, operand)
  if type(operand) == "table" and not operand.upvalue then return values.of(operand.value) end
  local value = type(operand) == "table" and find_upvalue(t, operand.upvalue)
    or t.state.registers[t.frame.base + operand] or values.NIL
  if value.kind == "link" then return inputs.upvalue(t, value.outer, value.index) end
  return value.kind == "cell" and t.state.heap[value].fields[1] or value
end

--- "local 'x'", "field 'y'" and the like, as in Lua's own errors.
---@param frame offload.Frame
---@param operand offload.Operand
---@return string?
local function origin_of(frame, operand)
  if type(operand) == "table" then
    local name = frame.prototype.upvalue_names[operand.upvalue]
    return name and ("upvalue '%s'"):format(name) or nil
  end
  local name = bytecode.local_name(frame.prototype, operand, frame.pc)
  return name and ("local '%s'"):format(name) or frame.origins[operand]
end

--- Names the operand of the present instruction that has this value.
---@param t offload.Translation
---@param value offload.Value
---@return string?
function instructions.describe(t, value)
  local instruction = t.frame.prototype.code[t.frame.pc]
  local operands = { instruction.a, instruction.b, instruction.c }
  for register = instruction.first or 0, instruction.last or -1 do operands[#operands + 1] = register end
  for _, operand in ipairs(operands) do
    local held = peek(t, operand)
    if held == value or held.kind == "optional" and (held[2] or values.NIL) == value then
      return origin_of(t.frame, operand)
    end
  end
  return nil
end

---@param t offload.Translation
---@param operand offload.Operand
---@return offload.Value
local function get(t, operand)
  local value = peek(t, operand)
  local node = value.kind == "array" and value[1] or value
  if node.id and not node.name and math.type(operand) then
    node.name = bytecode.local_name(t.frame.prototype, operand --[[@as integer]], t.frame.pc)
  end
  return value.kind == "conflict" and values.usable(value, origin_of(t.frame, operand)) or value
end
instructions.get = get

---@param t offload.Translation
---@param register integer
---@param value offload.Value
---@param origin? string
local function set(t, register, value, origin)
  local frame, registers = t.frame, t.state.registers
  local at = frame.base + register
  t.top, frame.origins[register] = math.max(t.top, at), origin
  if not frame.flow.shared[register] then
    registers[at] = value
  elseif registers[at] then
    values.put(t, registers[at], 1, value)
  else
    registers[at] = values.allocate(t, { kind = "cell" }, { value })
  end
end
instructions.set = set

---@param t offload.Translation
---@param instruction offload.Instruction
---@return offload.Value[]
local function get_list(t, instruction)
  local list = {}
  for register = instruction.first, instruction.last do
    local value = peek(t, register)
    for _, item in ipairs(value.kind == "results" and value or { get(t, register) }) do
      list[#list + 1] = values.usable(item, "a result")
    end
  end
  return list
end

---@param list offload.Value[]
---@return offload.Value
local function as_results(list) return table.move(list, 1, #list, 1, { kind = "results", signature = "results" }) end

---@param t offload.Translation
---@param instruction offload.Instruction
---@param list offload.Value[]
local function set_list(t, instruction, list)
  if instruction.open then return set(t, instruction.to, as_results(list)) end
  for i = 1, instruction.count do set(t, instruction.to + i - 1, list[i] or values.NIL) end
end

---@param t offload.Translation
---@param instruction offload.Instruction
---@param condition offload.IrNode
---@return offload.State? taken the state on the jump, unless it is never made
local function branch(t, instruction, condition)
  if not instruction.expect then condition = ir.negate(condition) end
  if condition.value == false then return nil end
  return paths.jump(t, instruction.target, condition.op ~= "constant" and condition or nil)
end

---@type table<string, fun(t: offload.Translation, instruction: offload.Instruction, pc: integer)>
local FOLLOW = {}

function FOLLOW.skip() end

FOLLOW.again = FOLLOW.skip

function FOLLOW.refuse(_, instruction) refusal.raise(instruction.reason) end

function FOLLOW.move(t, instruction)
  local value, origin = get(t, instruction.a), origin_of(t.frame, instruction.a)
  for i = 1, instruction.count or 1 do set(t, instruction.to + i - 1, value, origin) end
end

function FOLLOW.set_upvalue(t, instruction)
  local cell = find_upvalue(t, instruction.index)
  if cell.kind == "link" then
    refusal.raise("%s cannot be assigned, as all the work-items share it; store into an array, or use dev:reduce",
      origin_of(t.frame, { upvalue = instruction.index }) or "an upvalue")
  end
  values.put(t, cell, 1, get(t, instruction.a))
end

function FOLLOW.get(t, instruction)
  local object, key = get(t, instruction.a), get(t, instruction.b)
  local origin = key.kind == "string" and ("%s '%s'"):format(object.name == "_ENV" and "global" or "field", key.value)
  set(t, instruction.to, tables.get(t, object, key), origin or nil)
end

function FOLLOW.method(t, instruction)
  local object, key = get(t, instruction.a), get(t, instruction.b)
  local method = tables.get(t, object, key)
  set(t, instruction.to + 1, object, origin_of(t.frame, instruction.a))
  set(t, instruction.to, method, ("method '%s'"):format(key.value))
end

function FOLLOW.set(t, instruction)
  tables.set(t, get(t, instruction.a), get(t, instruction.b), get(t, instruction.c))
end

function FOLLOW.table(t, instruction, pc)
  local object = { kind = "table", site = t.frame.site .. " " .. pc, keyed = instruction.keyed, loop = t.loop }
  set(t, instruction.to, values.allocate(t, object, {}))
end

--- Whether a long constructor has more items to store after this instruction.
---@param code offload.Instruction[]
---@param pc integer
---@return boolean
local function goes_on(code, pc)
  for later = pc + 1, #code do
    if code[later].op == "set_list" and code[later].a == code[pc].a then return code[later].index > code[pc].index end
  end
  return false
end

function FOLLOW.set_list(t, instruction, pc)
  local list = get(t, instruction.a)
  for i, item in ipairs(get_list(t, instruction)) do values.put(t, list, instruction.index + i, item) end
  if t.decisions.in_memory[list.site] and not goes_on(t.frame.prototype.code, pc) then tables.finish(t, list) end
end

function FOLLOW.binary(t, instruction)
  local a, b = get(t, instruction.a), get(t, instruction.b)
  local apply = (tables.is_vector(a) or tables.is_vector(b)) and vectors.binary or numbers.binary
  set(t, instruction.to, apply(t, instruction.operator, a, b))
end

---@type table<string, fun(t: offload.Translation, value: offload.Value): offload.Value>
local UNARY = {
  ["-"] = function(t, value) return (tables.is_vector(value) and vectors.negate or numbers.negate)(t, value) end,
  ["~"] = function(t, value) return numbers.binary(t, "~", value, ir.constant(-1)) end,
  ["not"] = function(_, value) return ir.negate(values.truth(value)) end,
  ["#"] = tables.count,
}

function FOLLOW.unary(t, instruction) set(t, instruction.to, UNARY[instruction.operator](t, get(t, instruction.a))) end

function FOLLOW.close(t, instruction)
  for register in pairs(t.frame.flow.shared) do
    if register >= instruction.index then t.state.registers[t.frame.base + register] = nil end
  end
end

function FOLLOW.jump(t, instruction) paths.jump(t, instruction.target) end

local REVERSED = { [">"] = "<", [">="] = "<=" }

function FOLLOW.compare(t, instruction)
  local operator, a, b = instruction.operator, get(t, instruction.a), get(t, instruction.b)
  if REVERSED[operator] then operator, a, b = REVERSED[operator], b, a end
  if operator ~= "==" then return branch(t, instruction, numbers.compare(t, operator, a, b)) end
  branch(t, instruction, (tables.is_vector(a) and tables.is_vector(b) and vectors.equal or numbers.equal)(t, a, b))
end

function FOLLOW.test(t, instruction)
  local value = get(t, instruction.a)
  local taken = branch(t, instruction, values.truth(value))
  if not (taken and instruction.to) then return end
  local rest = t.state
  t.state = taken
  if value.kind == "boolean" then value = ir.constant(instruction.expect) end
  if value.kind == "optional" and not instruction.expect then value = { kind = "optional", value[1] } end
  set(t, instruction.to, value)
  t.state = rest
end

function FOLLOW.call(t, instruction, pc)
  local callee, arguments = get(t, instruction.a), get_list(t, instruction)
  if callee.prototype then
    local live = values.copy(t.frame.flow.live[pc + 1])
    for register in pairs(live) do live[register] = register < instruction.to or nil end
    paths.prune(t, t.state, live)
  end
  local results = t.invoke(callee, arguments)
  if results then set_list(t, instruction, results) end
end

FOLLOW["return"] = function(t, instruction)
  local results, registers, base = as_results(get_list(t, instruction)), t.state.registers, t.frame.base
  for register = base - paths.OWN_REGISTERS, t.top do registers[register] = nil end
  registers[base + paths.RESULTS] = results
  paths.jump(t, 0)
end

function FOLLOW.closure(t, instruction)
  local prototype = t.frame.prototype.children[instruction.index]
  local closure = { kind = "closure", signature = prototype, prototype = prototype }
  for i, capture in ipairs(prototype.captures) do
    local at = capture.register and t.frame.base + capture.register
    if at and not t.state.registers[at] then set(t, capture.register, values.NIL) end
    closure[i] = at and t.state.registers[at] or find_upvalue(t, capture.upvalue)
  end
  set(t, instruction.to, closure)
end

function FOLLOW.varargs(t, instruction) set_list(t, instruction, t.state.registers[t.frame.base + paths.VARARGS]) end

---@param t offload.Translation
---@param instruction offload.Instruction
---@param pc integer
function instructions.follow(t, instruction, pc) FOLLOW[instruction.op](t, instruction, pc) end

return instructions
