--- The first stage: from the dump of a function to a few kinds of instruction, which are the same
--- for every version of Lua.
local Cursor = require "offload.kernel.cursor"

local expect = Cursor.expect

---@class offload.DumpFormat
---@field header string
---@field last_opcodes string those after VARARG
---@field loop_registers integer the hidden ones of a numeric `for`; a generic one has one more
---@field count_bits integer of the count in NEWTABLE and SETLIST
---@field has_field_methods? boolean whether the key of SELF is always a constant
---@field read_function? fun(cursor: offload.Cursor): table

--- A register of the enclosing function, or one of its upvalues.
---@alias offload.Capture { register: integer?, upvalue: integer? }

--- A register, a constant or an upvalue.
---@alias offload.Operand integer|{ value: any, upvalue: integer? }

---@class offload.Instruction
---@field op string
---@field a? offload.Operand
---@field b? offload.Operand
---@field c? offload.Operand
---@field first? integer it also reads the registers from `first` to `last`
---@field last? integer
---@field to? integer the first register that it writes
---@field count? integer how many it writes, if not one
---@field open? boolean it leaves all its results, as one value, in `to`
---@field next? integer where it goes on, unless it never does
---@field target? integer where it jumps; for a `for`, the last instruction of the loop
---@field expect? boolean the outcome on which a test jumps
---@field keyed? boolean the constructor has keys
---@field operator? string
---@field index? integer of an upvalue, a child, or the item before the first that is stored
---@field reason? string why it cannot be translated
---@field where string "file:line"

---@class offload.Prototype
---@field code offload.Instruction[]
---@field constants { value: any }[]
---@field parameters integer
---@field vararg boolean
---@field captures offload.Capture[]
---@field children offload.Prototype[]
---@field locals { name: string|false, first: integer, last: integer }[]
---@field upvalue_names (string|false)[]
---@field where string

local FORMATS = { require "offload.kernel.lua54", (require "offload.kernel.lua55") }

-- The MMBIN that follows an arithmetic instruction has the operands as they were written, so all
-- of those are decoded alike.
local OPCODES = "MOVE LOADI LOADF LOADK LOADKX LOADFALSE LFALSESKIP LOADTRUE LOADNIL GETUPVAL SETUPVAL "
  .. "GETTABUP GETTABLE GETI GETFIELD SETTABUP SETTABLE SETI SETFIELD NEWTABLE SELF " .. ("ARITHMETIC "):rep(25)
  .. "MMBIN MMBINI MMBINK UNM BNOT NOT LEN CONCAT CLOSE TBC JMP EQ LT LE EQK EQI LTI LEI GTI GEI TEST TESTSET "
  .. "CALL TAILCALL RETURN RETURN0 RETURN1 FORLOOP FORPREP TFORPREP TFORCALL TFORLOOP SETLIST CLOSURE VARARG "

--- The operators of metamethods, from number 6 on.
local EVENTS = { "+", "-", "*", "%", "^", "/", "//", "&", "|", "~", "<<", ">>" }

---@type table<offload.DumpFormat, string[]>
local opcode_names = {}
for _, format in ipairs(FORMATS) do
  local names = {}
  for name in (OPCODES .. format.last_opcodes):gmatch "%w+" do names[#names + 1] = name end
  opcode_names[format] = names
end

--- The fields of one instruction's word, with what is needed to look round it.
---@class offload.Word
---@field name string
---@field A integer
---@field B integer
---@field C integer
---@field Bx integer
---@field Ax integer
---@field k boolean
---@field pc integer
---@field words offload.Word[]
---@field constants table[]
---@field format offload.DumpFormat

---@param w offload.Word
---@param index integer
---@return offload.Operand
local function constant(w, index)
  expect(w.constants[index + 1])
  return w.constants[index + 1]
end

---@param w offload.Word
---@param offset integer
---@return offload.Word
local function neighbour(w, offset)
  expect(w.words[w.pc + offset])
  return w.words[w.pc + offset]
end

---@param w offload.Word
---@return offload.Operand
local function stored(w) return w.k and constant(w, w.C) or w.C end

---@param w offload.Word a JMP
---@return integer
local function destination(w) return w.pc + 1 + w.Ax - 0xffffff end

--- The last register of a list. A count of 0 means up to the results of the instruction before.
---@param w offload.Word
---@param count integer
---@param last integer
---@return integer
local function list_end(w, count, last) return count == 0 and neighbour(w, -1).A or last end

---@param w offload.Word
---@param test table
---@return table
local function with_jump(w, test)
  test.expect, test.target, test.next = w.k, destination(neighbour(w, 1)), w.pc + 2
  return test
end

---@param reason string
---@return fun(): table
local function refused(reason) return function() return { op = "refuse", reason = reason } end end

local function skip() return { op = "skip" } end

---@type table<string, fun(w: offload.Word): table>
local DECODE = {
  MOVE = function(w) return { op = "move", to = w.A, a = w.B } end,
  LOADI = function(w) return { op = "move", to = w.A, a = { value = w.Bx - 0xffff } } end,
  LOADF = function(w) return { op = "move", to = w.A, a = { value = w.Bx - 65535.0 } } end,
  LOADK = function(w) return { op = "move", to = w.A, a = constant(w, w.Bx) } end,
  LOADKX = function(w) return { op = "move", to = w.A, a = constant(w, neighbour(w, 1).Ax) } end,
  LOADFALSE = function(w) return { op = "move", to = w.A, a = { value = false } } end,
  LFALSESKIP = function(w) return { op = "move", to = w.A, a = { value = false }, next = w.pc + 2 } end,
  LOADTRUE = function(w) return { op = "move", to = w.A, a = { value = true } } end,
  LOADNIL = function(w) return { op = "move", to = w.A, count = w.B + 1, a = {} } end,
  GETUPVAL = function(w) return { op = "move", to = w.A, a = { upvalue = w.B + 1 } } end,
  SETUPVAL = function(w) return { op = "set_upvalue", a = w.A, index = w.B + 1 } end,
  GETTABUP = function(w) return { op = "get", to = w.A, a = { upvalue = w.B + 1 }, b = constant(w, w.C) } end,
  GETTABLE = function(w) return { op = "get", to = w.A, a = w.B, b = w.C } end,
  GETI = function(w) return { op = "get", to = w.A, a = w.B, b = { value = w.C } } end,
  GETFIELD = function(w) return { op = "get", to = w.A, a = w.B, b = constant(w, w.C) } end,
  SETTABUP = function(w) return { op = "set", a = { upvalue = w.A + 1 }, b = constant(w, w.B), c = stored(w) } end,
  SETTABLE = function(w) return { op = "set", a = w.A, b = w.B, c = stored(w) } end,
  SETI = function(w) return { op = "set", a = w.A, b = { value = w.B }, c = stored(w) } end,
  SETFIELD = function(w) return { op = "set", a = w.A, b = constant(w, w.B), c = stored(w) } end,
  NEWTABLE = function(w) return { op = "table", to = w.A, keyed = w.B & (1 << w.format.count_bits) - 1 ~= 0 } end,
  UNM = function(w) return { op = "unary", operator = "-", to = w.A, a = w.B } end,
  BNOT = function(w) return { op = "unary", operator = "~", to = w.A, a = w.B } end,
  NOT = function(w) return { op = "unary", operator = "not", to = w.A, a = w.B } end,
  LEN = function(w) return { op = "unary", operator = "#", to = w.A, a = w.B } end,
  CLOSE = function(w) return { op = "close", index = w.A } end,
  JMP = function(w) return { op = "jump", target = destination(w), next = false } end,
  EQ = function(w) return with_jump(w, { op = "compare", operator = "==", a = w.A, b = w.B }) end,
  LT = function(w) return with_jump(w, { op = "compare", operator = "<", a = w.A, b = w.B }) end,
  LE = function(w) return with_jump(w, { op = "compare", operator = "<=", a = w.A, b = w.B }) end,
  EQK = function(w) return with_jump(w, { op = "compare", operator = "==", a = w.A, b = constant(w, w.B) }) end,
  TEST = function(w) return with_jump(w, { op = "test", a = w.A }) end,
  TESTSET = function(w) return with_jump(w, { op = "test", a = w.B, to = w.A }) end,
  RETURN = function(w) return { op = "return", first = w.A, last = list_end(w, w.B, w.A + w.B - 2), next = false } end,
  RETURN0 = function() return { op = "return", first = 0, last = -1, next = false } end,
  RETURN1 = function(w) return { op = "return", first = w.A, last = w.A, next = false } end,
  CLOSURE = function(w) return { op = "closure", to = w.A, index = w.Bx + 1 } end,
  VARARG = function(w) return { op = "varargs", to = w.A, count = w.C > 0 and w.C - 1 or nil, open = w.C == 0 } end,
  CONCAT = refused "strings cannot be built; print takes several values",
  TBC = refused "a variable cannot be <close>",
  GETVARG = refused "'...' cannot have a name", ERRNNIL = refused "a global cannot be defined",
  MMBIN = skip, MMBINI = skip, MMBINK = skip, TFORCALL = skip, VARARGPREP = skip, EXTRAARG = skip,
}

for name, operator in pairs { EQI = "==", LTI = "<", LEI = "<=", GTI = ">", GEI = ">=" } do
  DECODE[name] = function(w)
    local number = { value = w.B - (w.C == 0 and 127 or 127.0) }
    return with_jump(w, { op = "compare", operator = operator, a = w.A, b = number })
  end
end

function DECODE.ARITHMETIC(w)
  local written = neighbour(w, 1)
  local a = written.A ---@type offload.Operand
  local b = written.name == "MMBINI" and { value = written.B - 127 }
    or written.name == "MMBINK" and constant(w, written.B) or written.B
  if written.k then a, b = b, a end
  expect(EVENTS[written.C - 5])
  return { op = "binary", operator = EVENTS[written.C - 5], to = w.A, a = a, b = b }
end

function DECODE.SELF(w)
  local key = w.format.has_field_methods and constant(w, w.C) or stored(w)
  return { op = "method", to = w.A, count = 2, a = w.B, b = key }
end

function DECODE.CALL(w)
  local open = w.C == 0 or w.name == "TAILCALL"
  local last = list_end(w, w.B, w.A + w.B - 1)
  return {
    op = "call", a = w.A, first = w.A + 1, last = last, to = w.A, count = not open and w.C - 1 or nil, open = open,
  }
end

DECODE.TAILCALL = DECODE.CALL

function DECODE.SETLIST(w)
  local bits, both = w.format.count_bits, w.C << 8 | w.B
  local count, before = both & (1 << bits) - 1, both >> bits
  if w.k then before = before + (neighbour(w, 1).Ax << 16 - bits) end
  return { op = "set_list", a = w.A, first = w.A + 1, last = list_end(w, count, w.A + count), index = before }
end

function DECODE.FORPREP(w)
  return { op = "for", a = w.A, b = w.A + 1, c = w.A + 2, to = w.A + w.format.loop_registers, target = w.pc + w.Bx + 1 }
end

function DECODE.TFORPREP(w)
  local to, count = w.A + w.format.loop_registers + 1, neighbour(w, w.Bx + 1).C
  return { op = "iterate", a = w.A, b = w.A + 1, to = to, count = count, target = w.pc + w.Bx + 2 }
end

--- The end of a `for`'s body, whose target is the `for`.
function DECODE.FORLOOP(w) return { op = "again", target = w.pc - w.Bx } end

DECODE.TFORLOOP = DECODE.FORLOOP

--- A chunk's name, as Lua's own errors show it.
---@param source string
---@return string
local function file_name(source)
  if source:find "^[@=]" then return source:sub(2) end
  local start = source:match "^[^\n]*":sub(1, 45)
  return ('[string "%s%s"]'):format(start, start == source and "" or "...")
end

---@param raw table
---@param format offload.DumpFormat
---@param file? string none in a stripped chunk
---@return offload.Prototype
local function decode(raw, format, file)
  file = raw.source and file_name(raw.source) or file
  local words, marks, line = {}, {}, raw.line
  for pc, bits in ipairs(raw.code) do
    words[pc] = {
      name = opcode_names[format][(bits & 0x7f) + 1], A = bits >> 7 & 0xff, k = bits >> 15 & 1 == 1,
      B = bits >> 16 & 0xff, C = bits >> 24, Bx = bits >> 15, Ax = bits >> 7,
      pc = pc, words = words, constants = raw.constants, format = format,
    }
  end
  for _, mark in ipairs(raw.line_marks) do marks[mark.pc + 1] = mark.line end
  raw.where = file and file .. ":" .. line or "?"
  for pc, w in ipairs(words) do
    expect(w.name)
    local instruction = (raw.names_varargs and DECODE.GETVARG or DECODE[w.name])(w)
    line = marks[pc] or line + (raw.line_steps[pc] or 0)
    instruction.where = file and file .. ":" .. line or "?"
    if instruction.next == nil then instruction.next = pc + 1 end
    expect(words[instruction.next or pc] and words[instruction.target or pc])
    expect(instruction.op ~= "closure" or raw.children[instruction.index])
    raw.code[pc] = instruction
  end
  expect(words[1])
  for i, child in ipairs(raw.children) do raw.children[i] = decode(child, format, file) end
  return raw
end

local bytecode = {}

---@param dump string
---@return offload.Prototype
function bytecode.read(dump)
  local cursor, format = Cursor.new(dump), nil
  for _, each in ipairs(FORMATS) do
    if dump:sub(1, #each.header) == each.header then format = each end
  end
  expect(format) ---@cast format -nil
  cursor:take(#format.header + 1) -- and the count of upvalues
  local raw = format.read_function(cursor)
  expect(cursor.at == #dump + 1)
  return decode(raw, format)
end

--- The variable that a register holds at an instruction, if it has a name.
---@param prototype offload.Prototype
---@param register integer
---@param pc integer
---@return string?
function bytecode.local_name(prototype, register, pc)
  local left = register
  for _, variable in ipairs(prototype.locals) do
    if variable.first <= pc and pc <= variable.last then
      if left == 0 then return variable.name and variable.name:match "^[^(].*" or nil end
      left = left - 1
    end
  end
  return nil
end

return bytecode
