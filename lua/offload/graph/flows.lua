--- Where Lua would answer wrongly for a param that stands for a number, and raise nothing: `==` is false
--- between a param and any number, and a param is no table's key. Only the bytecode shows these.
---
--- Values are followed between places. "$x" is any variable named x, ".x" any field named x, "[]" any other
--- element of a table, "*" any field or element, "()" any function's result, and "..." any extra argument.
local bytecode = require "offload.kernel.bytecode"
local scalar_tests = require "offload.graph.scalar_tests"

local flows = {}

--- What one function's own code does with its values.
---@class offload.graphed.Flows
---@field edges table<string, table<string, true>> the places that each place's value may go to, "tested" among them
---@field constants table<number, true> those that it compares with; for any other value `==` is right
---@field compares boolean it compares two variables
---@field scalar_tests offload.graphed.Tests
---@field parameters string[] their places
---@field signature string tells its code from that of other functions
---@field children string[] the signatures of the closures that it makes

---@param name? string|false
---@return string
function flows.variable(name) return "$" .. (name or "?") end

---@param key any
---@return string
function flows.field(key) return type(key) == "string" and "." .. key or "[]" end

---@param prototype offload.Prototype
---@return string
local function signature_of(prototype)
  local parts = { prototype.where }
  for pc, instruction in ipairs(prototype.code) do parts[pc + 1] = instruction.op end
  return table.concat(parts, " ")
end

--- The state of a pass over one function.
---@class offload.graphed.Pass
---@field prototype offload.Prototype
---@field pc integer
---@field held table<integer, string[]> for each register that has no name, the places that its value came from
---@field found offload.graphed.Flows

---@param a string[]
---@param b string[]
---@return string[]
local function union(a, b)
  local both, has = {}, {}
  for _, list in ipairs { a, b } do
    for _, place in ipairs(list) do
      if not has[place] then both[#both + 1], has[place] = place, true end
    end
  end
  return both
end

--- In a stripped chunk, any register may be a variable.
---@param pass offload.graphed.Pass
---@param register integer
---@return string?
local function place_of(pass, register)
  local name = bytecode.local_name(pass.prototype, register, pass.pc)
  return (name or pass.prototype.where == "?") and flows.variable(name) or nil
end

---@param pass offload.graphed.Pass
---@param operand? offload.Operand
---@return string[] places
local function read(pass, operand)
  if type(operand) ~= "number" then
    return { operand and operand.upvalue and flows.variable(pass.prototype.upvalue_names[operand.upvalue]) or nil }
  end
  local place = place_of(pass, operand)
  return place and { place } or pass.held[operand] or {}
end

---@param pass offload.graphed.Pass
---@param places string[]
---@param to string
local function send(pass, places, to)
  local edges = pass.found.edges
  for _, from in ipairs(places) do
    edges[from] = edges[from] or {}
    edges[from][to] = true
  end
end

---@param pass offload.graphed.Pass
---@param instruction offload.Instruction
---@return string[] places of the operand `a`, `b` and the list
local function operands(pass, instruction)
  local places = union(read(pass, instruction.a), read(pass, instruction.b))
  for register = instruction.first or 1, instruction.last or 0 do places = union(places, read(pass, register)) end
  return places
end

--- Each notes what its instruction does, and returns the places that its result may come from.
---@type table<string, fun(pass: offload.graphed.Pass, instruction: offload.Instruction|table): string[]?>
local EFFECTS = { move = operands, binary = operands, test = operands }

function EFFECTS.unary(pass, i) return (i.operator == "-" or i.operator == "~") and operands(pass, i) or nil end
function EFFECTS.varargs() return { "..." } end
function EFFECTS.iterate() return { "()", "*" } end
function EFFECTS.set_list(pass, i) send(pass, operands(pass, i), "[]") end
function EFFECTS.set_upvalue(pass, i)
  send(pass, read(pass, i.a), flows.variable(pass.prototype.upvalue_names[i.index]))
end
EFFECTS["return"] = function(pass, i) send(pass, operands(pass, i), "()") end

--- The methods that make masks and indices give no number, so `u[u:gt(limit)]` does not use `limit` as a key.
local GIVES_ARRAY = {}
for name in ("eq ne lt le gt ge astype argsort argmin argmax nonzero searchsorted isin"):gmatch "%w+" do
  GIVES_ARRAY[name] = true
end

function EFFECTS.method(_, i) return type(i.b) == "table" and GIVES_ARRAY[i.b.value] and { "array method" } or nil end

function EFFECTS.call(pass, i)
  return read(pass, i.a)[1] == "array method" and {} or union(operands(pass, i), { "()", "*" })
end

function EFFECTS.get(pass, i)
  send(pass, read(pass, i.b), "tested")
  return type(i.b) == "number" and { "*" } or { flows.field(i.b.value), "[]" }
end

function EFFECTS.set(pass, i)
  send(pass, read(pass, i.b), "tested")
  send(pass, read(pass, i.c), flows.field(type(i.b) == "table" and i.b.value))
end

function EFFECTS.compare(pass, i)
  if i.operator ~= "==" then return end
  if type(i.b) == "number" then
    pass.found.compares = true
    send(pass, operands(pass, i), "tested")
  elseif math.type(i.b.value) then
    pass.found.constants[i.b.value] = true
  end
end

---@param pass offload.graphed.Pass
---@param instruction offload.Instruction
local function follow(pass, instruction)
  local result = EFFECTS[instruction.op] and EFFECTS[instruction.op](pass, instruction) or {}
  for register = instruction.to or 1, instruction.to and instruction.to + (instruction.count or 1) - 1 or 0 do
    -- A loop's first variable is a key, which was tested when it was stored.
    local places, place = instruction.op == "iterate" and register == instruction.to and {} or result,
      place_of(pass, register)
    if place then send(pass, places, place) else pass.held[register] = places end
  end
end

--- A register with no name holds nothing from one trip of a loop to the next, so one pass is enough.
---@param dump string
---@return offload.graphed.Flows
function flows.find(dump)
  local prototype = bytecode.read(dump)
  local found = {
    edges = {}, constants = {}, compares = false, parameters = {}, signature = signature_of(prototype), children = {},
    scalar_tests = scalar_tests.find(prototype),
  }
  local pass, arriving = { prototype = prototype, pc = 1, held = {}, found = found }, {}
  for i = 1, prototype.parameters do found.parameters[i] = flows.variable(bytecode.local_name(prototype, i - 1, 1)) end
  for i, child in ipairs(prototype.children) do found.children[i] = signature_of(child) end
  for pc, instruction in ipairs(prototype.code) do
    pass.pc = pc
    for register, places in pairs(arriving[pc] or {}) do
      pass.held[register] = union(pass.held[register] or {}, places)
    end
    for register, places in pairs(pass.held) do
      local place = place_of(pass, register)
      if place then
        send(pass, places, place)
        pass.held[register] = nil
      end
    end
    follow(pass, instruction)
    if instruction.target then
      local there = arriving[instruction.target] or {}
      for register, places in pairs(pass.held) do there[register] = union(there[register] or {}, places) end
      arriving[instruction.target] = there
    end
  end
  return found
end

--- Whether a value that starts in one of some places may be compared with a variable or used as a key.
---@param code table<any, offload.graphed.Flows>
---@param starts table<string, true>
---@return boolean
function flows.may_be_tested(code, starts)
  local waiting, seen = {}, {}
  local function reach(place)
    if not seen[place] then seen[place], waiting[#waiting + 1] = true, place end
  end
  for place in pairs(starts) do reach(place) end
  for _, from in ipairs(waiting) do
    if from:find "^[.[]" then reach "*" end
    for _, each in pairs(code) do
      for to in pairs(each.edges[from] or {}) do reach(to) end
    end
  end
  return seen.tested == true
end

return flows
