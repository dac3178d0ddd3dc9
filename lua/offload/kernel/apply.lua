--- offload.apply: a Lua function of elements, as an operator of expressions.
local core = require "offload.core"
local arrays = require "offload.kernel.arrays"
local Call = require "offload.kernel.calls"
local expression = require "offload.compute.expressions.expression"
local families = require "offload.kernel.families"
local forms = require "offload.compute.expressions.forms"
local ir = require "offload.kernel.ir"
local nodes = require "offload.kernel.nodes"
local numbers = require "offload.kernel.numbers"
local scalars = require("offload.compute.expressions.pending").scalars
local shapes = require "offload.compute.shapes"
local tables = require "offload.kernel.tables"
local types = require "offload.compute.types"
local values = require "offload.kernel.values"

-- An operator takes no more.
local MOST_OPERANDS = 3

--- What stands for an element while the function is translated, by the kind of its type.
local SAMPLES = { f = 0.0, i = 0, u = 0, b = false }

---@param t offload.Translation
---@param results offload.Value[]
---@return offload.IrNode
local function take_result(t, results)
  local result = values.usable(results[1] or values.NIL, "its result")
  result = result.kind == "boolean" and result or numbers.number(t, result, "make an element of")
  t.result = result.kind
  return result --[[@as offload.IrNode]]
end

---@param member offload.Member
---@return offload.Type
local function result_type(member)
  return member.result == "boolean" and types.all.bool or member.result == "integer" and types.all.i64 or member.real
end

--- A function of OpenCL C, for an expression's kernel to call.
---@type offload.Shell
local FUSED = {
  name = "fused",
  finish = function(t, results) ir.add(t, { op = "result", take_result(t, results) }) end,
  prepare = function(plan) plan.place, plan.result = "", "return $1;" end,
  source = function(code, member)
    return ("%sstatic inline %s lua_apply(%s) {\n%s%s}\n"):format(code.definitions, result_type(member).value,
      code.parameters[1] and table.concat(code.parameters, ", ") or "void", code.declarations, code.body)
  end,
}

--- A kernel of its own, for a function that can fault, or that reads arrays or prints. Its last
--- argument is the result, and those before it are numbers or flat arrays.
---@type offload.Shell
local ALONE = {
  name = "alone",
  finish = function(t, results) tables.set(t, t.target, t.positions.index1, take_result(t, results)) end,
  prepare = function(plan, member)
    plan.is_ours = member.family.options.name ~= nil
    plan.place = plan.is_ours and "" or ", at element {x}"
  end,
  source = function(code, member) return families.kernel_source(code, member, code.body) end,
}

---@param _ offload.Translation
---@param arguments offload.Value[]
---@return offload.Value[]
local function mark_elements(_, arguments)
  for _, argument in ipairs(arguments) do argument.is_element = true end
  return arguments
end

---@param t offload.Translation
---@param arguments offload.Value[] the index, and then those of the kernel
---@return offload.Value[]
local function take_elements(t, arguments)
  local index = table.remove(arguments, 1)
  t.target = table.remove(arguments)
  for i, argument in ipairs(arguments) do
    if argument.kind == "array" then arguments[i] = arrays.load(t, arrays.step(t, argument, index, "read")) end
  end
  return mark_elements(t, arguments)
end

---@param value any
---@return offload.Type? of its elements, if it is an array, an expression, or a param that holds an array
local function type_of_elements(value)
  local held = getmetatable(value) == "offload.param" and core.param_value(value) or value
  local kind = getmetatable(held)
  if kind ~= "offload.array" and kind ~= "offload.expression" then return nil end
  return types.check_real(types.all[held.dtype], "offload.apply")
end

---@param device offload.Device
---@param fn function
---@param options table
---@param operands table
---@param of offload.Type
---@return offload.Array
local function apply_alone(device, fn, options, operands, of)
  local shape, is_scalar = shapes.SCALAR, true
  for _, operand in ipairs(operands) do
    if type_of_elements(operand) then shape = shapes.broadcast(shape, shapes.of(operand.shape)) end
    is_scalar = is_scalar and (scalars[operand] or not type_of_elements(operand))
  end
  for i, operand in ipairs(operands) do
    if type_of_elements(operand) and not scalars[operand] then
      local is_ready = getmetatable(operand) == "offload.array" and operand.contiguous and operand.size == shape.size
      operands[i] = is_ready and operand or device:empty(shape.sizes, operand.dtype)
      if not is_ready then operands[i]:assign(operand) end
      operands[i] = operands[i]:reshape(shape.size)
    end
  end
  local result = device:empty(shape.sizes, of.name)
  operands[#operands + 1] = result:reshape(shape.size)
  local call = Call.new(device, fn, shape.size, table.unpack(operands))
  call.elementwise = take_elements
  nodes.launch(families.find(device, fn, options, ALONE), call)
  scalars[result] = is_scalar or nil
  return result
end

--- Several functions may be fused into one kernel, so each gets names of its own, made from its text.
---@param source string
---@return string prefix
local function prefix_for(source)
  local hash = 0xcbf29ce484222325
  for i = 1, #source do hash = (hash ~ source:byte(i)) * 0x100000001b3 end
  return ("lua%x_"):format(hash)
end

--- An operator whose operands are the arguments, and then the numbers that the function captures.
---@param member offload.Member
---@param variant offload.Variant
---@param count integer of arguments
---@return offload.Operator
local function operator_for(member, variant, count)
  local prefix, arguments, captured, wanted = prefix_for(variant.source), {}, {}, {}
  for i, input in ipairs(variant.inputs) do
    local position = input.slot - 1
    if position > count then
      captured[#captured + 1] = input.slot
      position = count + #captured
    end
    arguments[i] = "$" .. position
    if wanted[position] ~= "integer" and (input.kind ~= "real" or not wanted[position]) then
      wanted[position] = input.kind
    end
  end
  local call = {
    type = result_type(member), source = ("%sapply(%s)"):format(prefix, table.concat(arguments, ", ")),
    definitions = variant.source:gsub("%f[%w_]lua_(%l[%l_]*%()", prefix .. "%1"),
  }
  local operator = { name = "apply", word = "apply", arity = count + #captured, captured = captured }
  function operator.combine(terms, given, device)
    local parts, operands = {}, {}
    for i = 1, operator.arity do
      local number, kind = given[i], wanted[i]
      if kind == "integer" and math.type(number) == "float" then
        core.fail "this param was an integer where offload.apply captured it, so it must stay one"
      end
      if type(number) == "boolean" then number = number and 1 or 0 end
      local of = kind == "double" and types.widest_float(device) or kind == "real" and member.real
        or kind and types.all.i64 or types.all.f32
      local own = terms[i] and terms[i]._operands or { number }
      parts[i] = terms[i] and terms[i]._form or forms.number[of]
      table.move(own, 1, #own, #operands + 1, operands)
    end
    return forms.call(call, parts), operands
  end
  return operator
end

---@param name? string for a function of this library's, whose own line would tell the user nothing
---@param fn function
---@param ... any
---@return any
return function(name, fn, ...)
  local operands, samples, device = table.pack(...), table.pack(...), nil
  local options, has_array = { name = name }, false
  for i = 1, operands.n do
    local operand, of = operands[i], type_of_elements(operands[i])
    if of then
      samples[i], device = SAMPLES[of.kind], device or operand.device
      if not scalars[operand] then options.real, has_array = of.name == "f64" and "f64" or options.real, true end
    elseif not (math.type(operand) or type(operand) == "boolean" or Call.can_change(operand)) then
      core.fail(("an operand of apply must be an array, a number or a param, got a %s"):format(type(operand)))
    end
  end
  if type(fn) ~= "function" then core.fail(("apply takes a function first, got a %s"):format(type(fn))) end
  if not device then return fn(...) end
  if not has_array then options.real = types.widest_float(device).name end -- as for Lua's numbers
  local call = Call.new(device, fn, {}, table.unpack(samples, 1, operands.n))
  call.elementwise = mark_elements
  local member, variant = families.select(families.find(device, fn, options, FUSED), call)
  local can_fuse = not (variant.code.faults or variant.source:find "printf") and member.result
  for _, input in ipairs(member.measures) do can_fuse = can_fuse and input.source == "value" and not input.fixed end
  variant.operator = can_fuse and (variant.operator or operator_for(member, variant, operands.n))
  if not variant.operator or variant.operator.arity > MOST_OPERANDS then
    return apply_alone(device, fn, options, operands, result_type(member))
  end
  for i, slot in ipairs(variant.operator.captured) do operands[operands.n + i] = call.slots[slot].source end
  return expression.apply(variant.operator, table.unpack(operands))
end
