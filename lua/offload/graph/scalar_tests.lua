--- Finds where a graphed function tests a device scalar. Lua takes any array for true, and for unequal to any
--- number, so such a test would go the wrong way and raise nothing.
local core = require "offload.core"

local scalar_tests = {}

local REDUCTIONS = {}
for name in ("sum prod mean min max any all count_nonzero var std argmin argmax dot reduce"):gmatch "%S+" do
  REDUCTIONS[name] = true
end

--- For each line that may make a scalar, how the scalar is tested. A test of truth misleads only for a boolean.
---@alias offload.graphed.Tests table<string, { truth: boolean?, equality: boolean? }>

--- What a register holds: the method of a reduction, a new table, or a value that came from a scalar made at `where`.
---@alias offload.graphed.Held { is_reduction: boolean?, is_table: boolean?, where: string? }

---@param held table<any, offload.graphed.Held>
---@param i offload.Instruction|table
---@return offload.graphed.Held?
local function result_of(held, i)
  local a, b = held[i.a] or {}, held[i.b] or {}
  if i.op == "method" then return { is_reduction = type(i.b) == "table" and REDUCTIONS[i.b.value] } end
  if i.op == "table" then return { is_table = true } end
  if i.op == "call" and a.is_reduction or i.op == "get" and b.is_table then return { where = i.where } end
  if i.op == "move" or i.op == "test" or i.op == "binary" or i.operator == "-" then
    return { where = a.where or b.where }
  end
  return nil
end

--- Follows values through one function's registers, in the order of its code.
---@param prototype offload.Prototype
---@return offload.graphed.Tests
function scalar_tests.find(prototype)
  local tests, held = {}, {}
  local function note(operand, how)
    local where = held[operand] and held[operand].where
    if not where then return end
    tests[where] = tests[where] or {}
    tests[where][how] = true
  end
  for _, i in ipairs(prototype.code) do
    if i.op == "test" or i.operator == "not" then note(i.a, "truth") end
    local constant = type(i.b) == "table" and type(i.b --[[@as table]].value)
    if i.operator == "==" and constant ~= "nil" and constant ~= "string" then
      note(i.a, "equality")
      note(i.b, "equality")
    end
    local result = result_of(held, i)
    for register = i.to or 1, i.to and i.to + (i.count or 1) - 1 or 0 do
      held[register] = register == i.to and result or nil
    end
  end
  return tests
end

--- Refuses a capture in which Lua tested a scalar. One that went nowhere was most likely tested too, in a function
--- other than the one that made it.
---@param capture offload.graphed.Capture
---@param returned table<lightuserdata, true> the blocks of its results
function scalar_tests.check(capture, returned)
  local compares = capture.observer.compares or capture.constants ~= false
  for array, where in pairs(capture.scalars) do
    local open, block = pcall(core.place, array)
    local is_flag = open and array.dtype == "bool"
    ---@type boolean?
    local tested = open and (compares or is_flag) and not (returned[block] or core.graph_reads(capture.graph, array))
    for _, code in pairs(capture.observer.code) do
      local test = code.scalar_tests[where] or {}
      tested = tested or test.equality or is_flag and test.truth
    end
    if tested then
      core.fail(("in a graphed function, the reduction or element at %s is a 0-d array, which Lua cannot test or "
        .. "compare; use it in offload.where, or return it"):format(where))
    end
  end
end

return scalar_tests
