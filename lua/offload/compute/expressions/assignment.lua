--- Storing an expression in an array, which it may also read.
local core = require "offload.core"
local elementwise = require "offload.compute.expressions.elementwise"
local expression = require "offload.compute.expressions.expression"
local forms = require "offload.compute.expressions.forms"
local leaves = require "offload.compute.expressions.leaves"
local params = require "offload.compute.params"
local pending = require "offload.compute.expressions.pending"
local shapes = require "offload.compute.shapes"

local capturing, classify, known, type, unpack = core.capturing, expression.classify, leaves.known, type, table.unpack

--- Whether writing an array element by element could change what is still to be read of an operand.
---@param is_mapped any
---@param read offload.Array
---@param written offload.Array
---@return boolean
local function clashes(is_mapped, read, written)
  return (is_mapped and core.overlaps or core.overlaps_unevenly)(read, written)
end

---@param operands any[]
---@param target offload.Leaf
---@return boolean clashes
---@return boolean reads whether any operand is in the target's block
local function find_overlap(operands, target)
  local guard, reads = target.guard, false
  for i = 1, #operands do
    local operand = operands[i]
    if operand == target then
      reads = true
    elseif type(operand) == "table" and operand.array
      and (operand.guard == guard or operand.aliased or target.aliased) then
      if clashes(operand.map, operand.array, target.array) then return true, true end
      reads = true
    end
  end
  return false, reads
end

--- A leaf's param, or else a handle of its array that the script cannot close.
---@param leaf offload.Leaf
---@return offload.Param|offload.Array
local function side_of(leaf)
  return leaf.param or core.strided_view(leaf.array, leaf._shape.sizes, leaves.strides(leaf))
end

--- Refuses changes after which a strided or mapped operand would clash with the target. The graph itself sees
--- only the memory that they span.
---@param operands any[]
---@param target offload.Leaf
local function forbid_clashes(operands, target)
  for _, operand in ipairs(operands) do
    local is_mapped = type(operand) == "table" and operand.map ~= nil
    if type(operand) == "table" and operand.array
      and (operand.span or target.span or is_mapped and (operand.param or target.param)) then
      local present, sides = {}, { side_of(operand), side_of(target) }
      local function check(values)
        local arrays = {}
        for i, side in ipairs(sides) do
          arrays[i] = getmetatable(side) == "offload.param" and params.held_by(side --[[@as any]], values) or side
          if getmetatable(arrays[i]) ~= "offload.array" then return end
        end
        if clashes(is_mapped, arrays[1], arrays[2]) then
          core.fail "the target of a captured expression would then overlap an input; capture it again"
        end
      end
      check(present)
      params.watch(present, check)
    end
  end
end

--- Lets a target be written, which would otherwise ask the collector about its readers a second time.
---@param target offload.Leaf
---@param is_read boolean
local function release(target, is_read)
  leaves.release(target.guard, is_read)
  core.unwatch(target.array)
end

--- Gives the target the contents of a new array. If nothing else knows the target's memory, the two change
--- places, and expressions that have yet to read the old contents keep them at no cost.
---@param target offload.Leaf
---@param fresh offload.Array
---@param destination any
---@param is_read? boolean if that is known
---@return any destination
local function take_over(target, fresh, destination, is_read)
  is_read = is_read or target.guard.watched and leaves.is_read(target.guard)
  if core.is_sole(target.array) then
    leaves.exchange(target, fresh, is_read)
  else
    local _ <close> = fresh
    if target.guard.watched then release(target, is_read) end
    target.array:copy(fresh)
  end
  return destination
end

-- From this many elements, it pays to spare a new target the erasing of its leftovers.
local SPARED_SIZE = 1 << 12

--- Launches the kernel of an assignment. It is reached by a tail call, so the collector finds the value dropped.
---@param target offload.Leaf
---@param reads boolean whether the kernel reads the target's block
---@param destination any
---@param kernel offload.Kernel
---@param range any
---@param arguments any[]
---@param slot integer of the target among the arguments
---@return any destination
local function store(target, reads, destination, kernel, range, arguments, slot)
  local guard, array = target.guard, target.array
  if guard.watched then
    local is_read = leaves.is_read(guard)
    if is_read and core.is_sole(array) then
      local allocated, fresh = pcall(core.result, target._device, target._shape.sizes, target._form.type.name)
      if allocated then
        arguments[slot] = fresh
        kernel(range, unpack(arguments))
        return take_over(target, fresh, destination, true)
      end
    else
      release(target, is_read)
    end
  end
  if not reads and target._shape.size >= SPARED_SIZE and not guard.watched then core.will_overwrite(array) end
  kernel(range, unpack(arguments))
  return destination
end

--- Stores a value in an array, broadcast to its shape and converted to its type.
---@param destination any
---@param value any
---@return any result the destination, or in a capture the node
local function assign(destination, value)
  local target = known[destination] or expression.target(destination, "assign")
  local scope = capturing() and pending.scope()
  local device, shape, of = target._device, target._shape, target._form.type
  local term, number = classify(value, scope or false)
  if not term then return target.argument:fill(number) end
  if term._device ~= device then
    core.fail(("cannot assign from %s to %s; use copy or :to"):format(term._device.id, device.id))
  end
  if term._shape ~= shape and not shapes.fits(term._shape, shape) then
    core.fail(("cannot assign the shape %s to %s"):format(term._shape.text, shape.text))
  end
  if shape.size == 0 and not scope then return destination end
  local form = term._form
  if form.type ~= of then
    if pending.scalars[value] then return assign(destination, expression.as_element(value, of)) end
    form = forms.convert(form, of)
  end
  local operands = term._recipe and params.bind(term, of) or term._operands --[[@as any[] ]]
  ---@cast operands any[]
  local clash, reads = find_overlap(operands, target)
  local strided, node = not target.dense and target or nil, nil
  if not clash and not scope then
    local kernel, range, arguments, slot = elementwise.prepare(device, form, operands, shape, target.argument, strided)
    if kernel then return store(target, reads, destination, kernel, range, arguments, slot) end
  elseif not clash then
    forbid_clashes(operands, target)
    node = elementwise.run(device, form, operands, shape, target.argument, strided)
  end
  if not node then
    local fresh = core.result(device, shape.sizes, of.name)
    elementwise.run(device, form, operands, shape, fresh)
    if not scope then return take_over(target, fresh, destination) end
    node = target.argument:copy(fresh)
    fresh:close()
  end
  return pending.returns_nodes() and node or destination
end

--- Makes a large copy between strided arrays of one device, type and shape. A kernel that is generated for their
--- layout is several times as fast as the one that `copy` has for all.
---@param to offload.Array
---@param from offload.Array
---@return boolean copied false where no kernel can be built
function core.copy_strided(to, from)
  local bits = "u" .. 8 * (to.nbytes // to.size)
  local target <close>, source = to:view(bits), from:view(bits)
  local _ <close> = source
  local copied, problem = pcall(assign, target, source)
  local text = type(problem) == "string" and not problem:find "interrupted" and problem or ""
  for _, cause in ipairs { "building a program is not allowed", "cannot compile", "no pack has it" } do
    if copied or text:find(cause) then return copied end
  end
  error(problem, 0)
end

return assign
