--- The third stage: follows a function's instructions with types in place of values, and writes the IR.
---
--- Calls are inlined. A loop is followed again until what is known at its top holds for every trip.
local bytecode = require "offload.kernel.bytecode"
local find_flow = require "offload.kernel.flow"
local instructions = require "offload.kernel.instructions"
local inputs = require "offload.kernel.inputs"
local library = require "offload.kernel.library"
local loops = require "offload.kernel.loops"
local paths = require "offload.kernel.paths"
local refusal = require "offload.kernel.refusal"
local values = require "offload.kernel.values"
local vectors = require "offload.kernel.vectors"

--- One attempt to translate a function for a call.
---@class offload.Translation
---@field call offload.Call
---@field decisions offload.Decisions from earlier attempts
---@field postponed table<string, offload.NodeKind> lists to keep in memory, once this attempt has seen them grow
---@field loop? offload.OpenLoop the innermost loop that is being followed, and is not unrolled
---@field block offload.Block the one that is being made
---@field state? offload.State nil where no path leads
---@field frame offload.Frame
---@field where string
---@field top integer the highest register in use
---@field edges offload.Edge[] all that were made
---@field refusals offload.Refusal[] each ended a path, and counts unless its loop is followed again
---@field work integer instructions followed
---@field steps offload.Step[]
---@field measures table<string|integer, offload.IrNode> the integer inputs, in order and by key
---@field pointers offload.IrNode[] the arrays among the inputs
---@field positions table<string, offload.IrNode> a work-item's indices
---@field touched table<string, true> the types of the elements that it reads or writes
---@field strings { [integer]: string, [string]: integer } those that are chosen at run time, and the position of each
---@field result? offload.NodeKind of what the function returns, where that is used
---@field target? offload.Value the array that gets what it returns
---@field calling? string the built-in that is being translated
---@field builtins table<function, offload.Value>
---@field vector_methods table<string, offload.Value>
---@field describe fun(value: offload.Value): string? "local 'x'", for an operand of the present instruction
---@field name_register fun(register: integer): string?
---@field keep_in_memory fun(list: offload.Value, kind: offload.NodeKind)
---@field cooperate fun()
---@field unroll fun(site: string)
---@field fix fun(node: offload.IrNode, what: string): integer
---@field invoke fun(callee: offload.Value, arguments: offload.Value[]): offload.Value[]?
---@field walk fun(first: integer, last: integer)

--- What attempts have found. Lists and loops are known by their sites.
---@class offload.Decisions
---@field in_memory table<string, offload.NodeKind>
---@field grown table<string, integer> the greatest length that a list grows to
---@field unrolled table<string, true>
---@field cooperative? boolean

--- A function that is being followed.
---@class offload.Frame
---@field prototype offload.Prototype
---@field flow offload.Flow
---@field base integer where its register 0 is. Before it are the function itself, its `...`, and its results.
---@field pc integer
---@field caller? offload.Frame
---@field site string the calls that led to it
---@field pending table<integer, offload.Edge[]> by instruction; 0 is its end, and -n the end of the loop at n
---@field inside table<integer, true> the loops that it is in
---@field origins table<integer, string> what each register was read from, for errors

local MOST_WORK, MOST_DEPTH = 100000, 100
local RESTART = {}

---@param t offload.Translation
---@param pc integer
---@return integer next the instruction to look at
local function follow(t, pc)
  local frame = t.frame
  local instruction = frame.prototype.code[pc]
  if frame.flow.loops[pc] and not frame.inside[pc] then return loops.plain(t, pc) end
  if loops[instruction.op] then return loops[instruction.op](t, instruction, pc) end
  instructions.follow(t, instruction, pc)
  if t.state and instruction.next and instruction.next ~= pc + 1 then paths.jump(t, instruction.next) end
  return pc + 1
end

--- Follows a stretch of the present function.
---@param t offload.Translation
---@param first integer
---@param last integer
local function walk(t, first, last)
  local frame, block, loop, pc = t.frame, t.block, t.loop, first
  while pc <= last do
    frame.pc = pc
    paths.arrive(t, pc, frame.flow.live[pc])
    local done, result = true, pc + 1
    if t.state then
      t.where, t.work = frame.prototype.code[pc].where, t.work + 1
      if t.work > MOST_WORK then refusal.raise "it is too large once its calls are inlined" end
      done, result = pcall(follow, t, pc)
    end
    if not done then
      if not refusal.is(result) or t.work > MOST_WORK then error(result, 0) end
      result.where = t.where
      table.insert(t.refusals, result)
      t.frame, t.block, t.loop, t.state, result = frame, block, loop, nil, pc + 1
    end
    pc = result
  end
end

---@param t offload.Translation
---@param prototype offload.Prototype
local function refuse_recursion(t, prototype)
  local frame, depth = t.frame, 0
  while frame and frame.caller do
    local again = frame.prototype == prototype and frame.caller.prototype == t.frame.prototype
    if again and frame.caller.pc == t.frame.pc or depth > MOST_DEPTH then
      refusal.raise "recursion is not possible; write it as a loop"
    end
    frame, depth = frame.caller, depth + 1
  end
end

--- Inlines a call.
---@param t offload.Translation
---@param callee offload.Value
---@param arguments offload.Value[]
---@return offload.Value[]? results nil if it never returns
local function invoke(t, callee, arguments)
  callee = values.present(t, callee, "call")
  if callee.kind == "outer" and not callee.prototype then callee = library.replaced[callee.name] or callee end
  if callee.kind == "builtin" then return library.call(t, callee, arguments) end
  local prototype, caller, where = callee.prototype, t.frame, t.where
  if not prototype then
    if values.type(callee) ~= "function" then values.misuse(t, "call", callee) end
    refusal.raise("'%s' is a function in C that kernels do not have", callee.name)
  end
  refuse_recursion(t, prototype)
  local base, registers = paths.OWN_REGISTERS + 1, t.state.registers
  for register in pairs(registers) do base = math.max(base, register + paths.OWN_REGISTERS + 1) end
  t.frame = {
    prototype = prototype, flow = find_flow(prototype), base = base, pc = 1, caller = caller,
    site = caller and caller.site .. " " .. caller.pc or "", pending = {}, inside = {}, origins = {},
  }
  t.frame.site = t.frame.site .. (" %p"):format(prototype)
  t.top, registers[base + paths.SELF] = math.max(t.top, base), callee
  local rest = { kind = "results", signature = "results" }
  registers[base + paths.VARARGS] = table.move(arguments, prototype.parameters + 1, #arguments, 1, rest)
  if not prototype.vararg then registers[base + paths.VARARGS] = nil end
  for i = 1, prototype.parameters do instructions.set(t, i - 1, arguments[i] or values.NIL) end
  walk(t, 1, #prototype.code)
  paths.arrive(t, 0, {})
  t.frame, t.where = caller, where
  if not t.state then return nil end
  registers = t.state.registers
  local results = registers[base + paths.RESULTS]
  for register = base - paths.OWN_REGISTERS, t.top do registers[register] = nil end
  return results
end

--- An attempt that finds an earlier choice wrong records a decision, and the next attempt starts.
---@param call offload.Call
---@param decisions offload.Decisions
---@return offload.Translation
local function begin(call, decisions)
  local t = {
    call = call, decisions = decisions, block = {}, state = { registers = {}, heap = {} }, top = 0, edges = {},
    refusals = {}, work = 0, steps = {}, measures = {}, pointers = {}, positions = {}, touched = {},
    strings = {}, postponed = {}, builtins = library.builtins, vector_methods = vectors.methods,
  }
  function t.keep_in_memory(list, kind)
    local old = list.site and decisions.in_memory[list.site]
    if not list.site or old and not (old == "integer" and kind == "real") then return end
    if decisions.grown[list.site] then
      t.postponed[list.site] = t.postponed[list.site] == "real" and "real" or kind
      return
    end
    decisions.in_memory[list.site] = kind
    error(RESTART, 0)
  end
  function t.unroll(site)
    decisions.unrolled[site] = true
    error(RESTART, 0)
  end
  function t.cooperate()
    if decisions.cooperative then return end
    decisions.cooperative = true
    error(RESTART, 0)
  end
  function t.name_register(register)
    local frame = t.frame
    return register >= frame.base and bytecode.local_name(frame.prototype, register - frame.base, frame.pc) or nil
  end
  function t.describe(value) return t.frame and instructions.describe(t, value) end
  function t.fix(node, what) return inputs.fix(t, node, what) end
  function t.invoke(callee, arguments) return invoke(t, callee, arguments) end
  function t.walk(first, last) return walk(t, first, last) end
  return t
end

---@param t offload.Translation
---@param finish? fun(t: offload.Translation, results: offload.Value[])
local function attempt(t, finish)
  local call, arguments = t.call, {}
  local fn = inputs.argument(t, "the function")
  local prototype = fn.prototype or { parameters = 0, vararg = true, locals = {} }
  local function name(position) return bytecode.local_name(prototype, position - 1, 1) end
  for axis = 1, #call.sizes do arguments[axis] = library.position(t, "index", axis, name(axis)) end
  for i = 1, call.count do
    local position = #call.sizes + i
    arguments[position] = inputs.argument(t, name(position) or ("argument " .. i))
  end
  t.where = prototype.where or fn.kind == "builtin" and fn.name or nil
  if call.elementwise then
    arguments = call.elementwise(t, arguments)
  elseif #arguments > prototype.parameters and prototype.parameters + call.count > 0 and not prototype.vararg then
    refusal.raise("it has %d parameter%s, but is given %d for the dimensions of its range and %d for arguments",
      prototype.parameters, prototype.parameters == 1 and "" or "s", #call.sizes, call.count)
  end
  local results = invoke(t, fn, arguments)
  for site, kind in pairs(t.postponed) do t.decisions.in_memory[site] = kind end
  if next(t.postponed) then error(RESTART, 0) end
  if t.refusals[1] then error(t.refusals[1], 0) end
  if finish and results then finish(t, results) end
end

--- Translates the call's function for the types of its arguments and of all that it captures.
---@param call offload.Call
---@param finish? fun(t: offload.Translation, results: offload.Value[]) uses what the function returns
---@return offload.Translation
return function(call, finish)
  local decisions = { in_memory = {}, grown = {}, unrolled = {} }
  while true do
    local t = begin(call, decisions)
    local done, problem = pcall(attempt, t, finish) ---@type boolean, any
    if done then return t end
    if refusal.is(problem) then problem.where = problem.where or t.where end
    if problem ~= RESTART then error(problem, 0) end
    decisions[#decisions + 1] = t -- its prototypes must keep their addresses, by which lists are known
  end
end
