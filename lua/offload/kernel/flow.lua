--- The second stage: a function's loops, and which registers matter at each instruction.
---
--- Lua lays code out in the order of its source, so a loop is a stretch of instructions, and every
--- other jump goes forwards.

---@class offload.Flow
---@field loops table<integer, integer> the last instruction of each loop but a `for`, by its first
---@field live table<integer, true>[] by instruction: the registers that may be read before they are written
---@field shared table<integer, true> the registers that closures capture

---@param code offload.Instruction[]
---@return table<integer, integer>
local function find_loops(code)
  local loops = {}
  for pc, instruction in ipairs(code) do
    if instruction.op == "jump" and instruction.target <= pc then loops[instruction.target] = pc end
  end
  -- With `goto` a loop can begin inside another and end after it. The outer one then takes it in.
  for first = #code, 1, -1 do
    local pc = first
    while loops[first] and pc <= loops[first] do
      local op = code[pc].op
      local last = (op == "for" or op == "iterate") and code[pc].target or pc
      loops[first], pc = math.max(loops[first], loops[pc] or pc, last), pc + 1
    end
  end
  return loops
end

---@param code offload.Instruction[]
---@return { from: integer, writer: offload.Instruction? }[][] edges by the instruction that they reach
local function find_edges(code)
  local edges = {}
  for pc = 1, #code + 1 do edges[pc] = {} end
  for pc, instruction in ipairs(code) do
    local op, target = instruction.op, instruction.target
    local function add(to, writer) table.insert(edges[to], { from = pc, writer = writer }) end
    if instruction.next then add(instruction.next, op ~= "test" and instruction or nil) end
    if op == "for" or op == "iterate" then
      add(target + 1)
    elseif op == "again" then
      add(target + 1, code[target])
    elseif target then
      add(target, instruction)
    end
  end
  return edges
end

---@param instruction? offload.Instruction
---@param register integer
---@return boolean
local function writes(instruction, register)
  if not (instruction and instruction.to) then return false end
  return register >= instruction.to and register < instruction.to + (instruction.count or 1)
end

---@param code offload.Instruction[]
---@return table<integer, true>[]
local function find_live(code)
  local edges, live = find_edges(code), {}
  for pc = 1, #code + 1 do live[pc] = {} end
  local function read(register, at)
    local pending = { math.type(register) and at or nil }
    while pending[1] do
      local pc = table.remove(pending)
      if not live[pc][register] then
        live[pc][register] = true
        for _, edge in ipairs(edges[pc]) do
          if not writes(edge.writer, register) then pending[#pending + 1] = edge.from end
        end
      end
    end
  end
  for pc, instruction in ipairs(code) do
    read(instruction.a, pc)
    read(instruction.b, pc)
    read(instruction.c, pc)
    for register = instruction.first or 0, instruction.last or -1 do read(register, pc) end
  end
  return live
end

---@type table<offload.Prototype, offload.Flow>
local known = setmetatable({}, { __mode = "k" })

---@param prototype offload.Prototype
---@return offload.Flow
return function(prototype)
  if known[prototype] then return known[prototype] end
  local shared = {}
  for _, child in ipairs(prototype.children) do
    for _, capture in ipairs(child.captures) do
      if capture.register then shared[capture.register] = true end
    end
  end
  known[prototype] = { loops = find_loops(prototype.code), live = find_live(prototype.code), shared = shared }
  return known[prototype]
end
