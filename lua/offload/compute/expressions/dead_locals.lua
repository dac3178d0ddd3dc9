--- Finds the local variables that a Lua function will not read again after a call. In
---
---   local change = rate * u
---   u:assign(u - change)
---
--- `change` is still in scope as `u` is written. Keeping its value would cost a CPU twice the time of the update.
local bytecode = require "offload.kernel.bytecode"
local find_flow = require "offload.kernel.flow"

--- Whether anything but the function's own instructions reads a variable: a closure, `<close>`, or a generic `for`.
---@param prototype offload.Prototype
---@param variable { name: string|false, first: integer, last: integer }
---@param register integer
---@return boolean
local function has_other_readers(prototype, variable, register)
  local code = prototype.code
  if not (variable.name or ""):find "^[%a_]" then return true end -- it is hidden, as a loop's state is
  if code[variable.first].op == "refuse" or variable.first > 1 and code[variable.first - 1].op == "iterate" then
    return true
  end
  for pc = variable.first - 1, variable.last do
    local child = code[pc] and code[pc].op == "closure" and prototype.children[code[pc].index]
    for _, capture in ipairs(child and child.captures or {}) do
      if capture.register == register then return true end
    end
  end
  return false
end

--- Lua tells only a call's line and the register of its function, so a variable must be dead after each such call.
---@param prototype offload.Prototype
---@param line integer
---@param callee integer
---@return table<integer, boolean> by register
local function find(prototype, line, callee)
  local dead, live, ending = {}, find_flow(prototype).live, ":" .. line
  for pc, instruction in ipairs(prototype.code) do
    if instruction.op == "call" and instruction.a == callee and instruction.where:sub(-#ending) == ending then
      local active = bytecode.active_locals(prototype, pc)
      for register = 0, callee - 1 do
        local variable = active[register + 1]
        dead[register] = dead[register] ~= false and variable ~= nil and not live[pc + 1][register]
          and not has_other_readers(prototype, variable, register)
      end
    end
  end
  return dead
end

--- The answers so far, by a function's dump. The closures of one function share them.
local by_dump, by_function = setmetatable({}, { __mode = "v" }), setmetatable({}, { __mode = "k" })

---@param fn function
---@param line integer
---@param callee integer the register of the function that it is calling
---@return table<integer, boolean> dead by register
return function(fn, line, callee)
  local known = by_function[fn]
  if not known then
    local dump = string.dump(fn)
    known = by_dump[dump] or { prototype = bytecode.read(dump) }
    by_dump[dump], by_function[fn] = known, known
  end
  local call = line << 8 | callee
  known[call] = known[call] or find(known.prototype, line, callee)
  return known[call]
end
