--- Loops and branches whose flag is an expression or a function, which the graph computes for each test.
local core = require "offload.core"
local expression = require "offload.compute.expressions.expression"
local pending = require "offload.compute.expressions.pending"

local methods = core.methods.graph
local add_loop, add_branch = methods.loop, methods.branch

local OUT_OF_DATE = "the loop's flag takes a reduction that was computed before the loop, from arrays that the body "
  .. "changes; give a function that returns the flag, and it is computed for each trip"
local UNCHANGING = "the loop's body changes nothing that its flag reads, as some or all of the flag was computed "
  .. "before the loop; give a function that returns the flag, and it is computed for each trip"

---@param graph any
---@param flag any
---@return boolean
local function is_condition(graph, flag)
  return getmetatable(graph) == "offload.graph"
    and (type(flag) == "function" or getmetatable(flag) == "offload.expression" or pending.reduced[flag] ~= nil)
end

--- Captures the first computation of a flag, and then what `add` adds.
---@param graph offload.Graph
---@param flag any
---@param add fun(array: offload.Array, again: (fun(): any)?): offload.Node `again` writes the flag anew, if it can
---@return offload.Node
local function with_flag(graph, flag, add)
  local array, again, computed, node
  if type(flag) == "function" then
    array = graph.device:empty(1, "bool")
    function again()
      local result = flag()
      if getmetatable(result) ~= "offload.param" and getmetatable(result) ~= "offload.array"
        and getmetatable(result) ~= "offload.expression" or result.size ~= 1 then
        core.fail "a flag's function must return an array or an expression of one element"
      end
      return result:astype "bool"
    end
  elseif pending.reduced[flag] then
    array = flag
  else
    -- A loop writes its flag's array for each trip.
    if rawget(flag, "_read_only") and not flag._value then flag = flag:astype(flag.dtype) end
    again, computed = not flag._value and expression.rewriter(flag) or nil, select(2, core.capturing()) == graph
    array = pending.evaluate(flag)
  end
  graph:capture(function()
    if again and not computed then array:assign(again()) end
    node = add(array, again)
  end)
  return node
end

--- Whether the loop's body so far writes an array among the operands.
---@param operands? any[]|false
---@return boolean
local function inputs_change(operands)
  for _, operand in ipairs(operands or {}) do
    if type(operand) == "table" and operand.array and core.body_writes(operand.array) then return true end
  end
  return false
end

--- Whether an operand is a reduction that was written with the flag, and that the loop's body leaves out of
--- date. An earlier one, such as a first residual, is meant to keep its value.
---@param operands any[]
---@param nodes integer|false how many the capture had before the loop
---@return boolean
local function reads_old_reduction(operands, nodes)
  for _, operand in ipairs(operands) do
    local made = type(operand) == "table" and pending.reduced[operand.array]
    if made and made.nodes == nodes and not core.body_writes(operand.array) and inputs_change(made.operands) then
      return true
    end
  end
  return false
end

function methods.loop(graph, flag, body, max)
  if not (is_condition(graph, flag) and type(body) == "function") then return add_loop(graph, flag, body, max) end
  local nodes = core.capturing() ~= nil and core.count_nodes()
  return with_flag(graph, flag, function(array, again)
    return add_loop(graph, array, function()
      body(graph)
      local stores_flag, has_task = core.body_writes(array)
      if stores_flag then return end
      local condition = again and again()
      if not (has_task or type(flag) == "function" or condition and inputs_change(condition._operands)) then
        if condition then pending.forget(condition) end
        core.fail(UNCHANGING)
      end
      if type(flag) ~= "function" and condition and reads_old_reduction(condition._operands or {}, nodes) then
        pending.forget(condition)
        core.fail(OUT_OF_DATE)
      end
      if condition then array:assign(condition) end
    end, max)
  end)
end

function methods.branch(graph, flag, yes, no)
  if not is_condition(graph, flag) then return add_branch(graph, flag, yes, no) end
  return with_flag(graph, flag, function(array) return add_branch(graph, array, yes, no) end)
end
