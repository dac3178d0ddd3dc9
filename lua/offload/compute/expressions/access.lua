--- How a generated kernel reaches an expression's operands: its arguments, and its source.
---
--- A key says all that the source depends on, in one character for each operand:
---   `.`           a number, or an array that is laid out like the result
---   `A` to `Z`    the same array as that earlier operand
---   `0` `1` `n`   an array with this innermost stride, among strided ones
--- Strided keys end with the same for the target, if there is one, then `/` and the rank.
local core = require "offload.core"
local forms = require "offload.compute.expressions.forms"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

local access = {}

local LETTERS = {}
for i = 1, 26 do LETTERS[i] = string.char(64 + i) end

-- Sizes and strides that fit in the 1,024 bytes of arguments that every device takes.
local MOST_NUMBERS = 96

--- A leaf's strides along the axes of a shape that it is broadcast to.
---@param leaf offload.Leaf
---@param shape offload.SharedShape
---@return integer[]
local function strides_in(leaf, shape)
  local sizes, own, strides = leaf._shape.sizes, core.strides(leaf.array), {}
  local shift = #shape.sizes - #sizes
  for axis = 1, #shape.sizes do
    strides[axis] = (sizes[axis - shift] or 1) > 1 and own[axis - shift] or 0
  end
  return strides
end

--- Drops axes of size 1 and joins those that line up in every leaf; the innermost comes first.
---@param leaves offload.Leaf[]
---@param shape offload.SharedShape
---@param apart table<integer, true> axes that are joined only with each other
---@return integer[] sizes
---@return integer[][] strides for each leaf
---@return offload.JoinedAxis[] axes
local function join_axes(leaves, shape, apart)
  local given, sizes, strides, axes, largest = {}, {}, {}, {}, 1
  for i, leaf in ipairs(leaves) do
    given[i], strides[i] = strides_in(leaf, shape), {}
    if leaf._shape.size > leaves[largest]._shape.size then largest = i end
  end
  for axis = #shape.sizes, 1, -1 do
    local size, last = shape.sizes[axis], #sizes
    local joins = last > 0 and axes[last].apart == apart[axis]
    for i = 1, joins and #leaves or 0 do joins = joins and given[i][axis] == strides[i][last] * sizes[last] end
    if joins then
      sizes[last], axes[last].size = sizes[last] * size, sizes[last] * size
    elseif size ~= 1 or (axis == 1 and last == 0) then
      sizes[last + 1], axes[last + 1] = size, { size = size, apart = apart[axis], step = given[largest][axis] }
      for i = 1, #leaves do strides[i][last + 1] = given[i][axis] end
    end
  end
  return sizes, strides, axes
end

---@param leaf offload.Leaf
---@return any argument all the memory that it spans
local function whole(leaf) return leaf.dense and leaf.argument or leaf.span or core.span(leaf.array) end

---@param operands any[]
---@param shape offload.SharedShape
---@param target? offload.Leaf
---@param apart? table<integer, true>
---@return string? key nil when there are too many strides
---@return any[] arguments
---@return integer inner the innermost size
---@return offload.JoinedAxis[]? axes
local function bind_strided(operands, shape, target, apart)
  local leaves = {}
  for _, operand in ipairs(operands) do
    if type(operand) == "table" then leaves[#leaves + 1] = operand end
  end
  leaves[#leaves + 1] = target
  local sizes, strides, axes = join_axes(leaves, shape, apart or {})
  if #sizes * (#leaves + 1) > MOST_NUMBERS then return nil, {}, 0 end
  local key, arguments, numbers, seen = "", {}, table.move(sizes, 1, #sizes, 1, {}), 0
  for i = 1, #operands + (target and 1 or 0) do
    local operand = operands[i]
    if operand == nil then operand = target end
    if type(operand) == "table" then
      seen = seen + 1
      local own = strides[seen]
      key = key .. (own[1] <= 1 and own[1] or "n")
      arguments[#arguments + 1] = whole(operand)
      table.move(own, 1, #own, #numbers + 1, numbers)
    else
      key = key .. "."
      arguments[#arguments + 1] = operand
    end
  end
  return key .. "/" .. #sizes, table.move(numbers, 1, #numbers, #arguments + 1, arguments), sizes[1], axes
end

--- The key and the first arguments of a kernel over `operands`, ending with the target's if given.
---@param operands any[] leaves, and numbers or params
---@param shape offload.SharedShape
---@param target? offload.Leaf only one that is strided
---@param apart? table<integer, true> axes that are joined only with each other
---@return string key empty when the target leaves no room for the strides
---@return any[] arguments
---@return integer? inner the innermost size, when strided
---@return offload.JoinedAxis[]? axes when strided: those of `at0`, `at1`, ...
function access.bind(operands, shape, target, apart)
  local key, arguments, count, dense = "", {}, 0, not target
  for i = 1, dense and #operands or 0 do
    local operand, letter = operands[i], "."
    if type(operand) == "table" then
      dense = dense and operand.dense and operand._shape.size == shape.size
      for j = i - 1, 1, -1 do
        if operands[j] == operand then letter = LETTERS[j] end
      end
      operand = operand.argument
    end
    if letter == "." then
      count = count + 1
      arguments[count] = operand
    end
    key = key .. letter
  end
  if dense then return key, arguments end
  local strided_key, strided_arguments, inner, axes = bind_strided(operands, shape, target, apart)
  if strided_key then return strided_key, strided_arguments, inner, axes end
  if target then return "", arguments end
  -- Copies at full size line up on every axis.
  local copies = {}
  for i, operand in ipairs(operands) do
    copies[i] = operand
    if type(operand) == "table" then
      if operand.argument ~= operand.array then core.fail "a param cannot be broadcast over so many dimensions" end
      local array = core.strided_view(operand.array, shape.sizes, strides_in(operand, shape)):clone()
      copies[i] = { array = array, argument = array, dense = true, _shape = shape }
    end
  end
  return access.bind(copies, shape)
end

---@param name string
---@param class string
---@param rank integer
---@return string declarations of its strides
---@return string offset of the element at `at0`, `at1`, ...
local function strided_offset(name, class, rank)
  local declarations, terms = "", { class == "n" and "at0 * " .. name .. "_0" or class == "1" and "at0" or "0" }
  for axis = 0, rank - 1 do
    declarations = ("%s, long %s_%d"):format(declarations, name, axis)
    if axis > 0 then terms[#terms + 1] = ("at%d * %s_%d"):format(axis, name, axis) end
  end
  return declarations, table.concat(terms, " + ")
end

---@class offload.AccessSource
---@field definitions string `element`, and the macro FETCH(x, i), which sets `x` to element `i`
---@field parameters string
---@field wide boolean whether there are also ALIGNED and FETCH4(x, i), for the `i`th four elements
---@field locate? string when strided: sets the coordinates from `row` and `at0`
---@field value? string when strided: the element there
---@field target? string when strided: its offset in `out`

local WIDE = [[
#define ALIGNED ($aligned)
#define FETCH4(x, i) { $loads x = ($T4)($values); }
]]

---@param form offload.Form
---@param key string
---@param wide boolean whether to offer vector loads
---@return offload.AccessSource
function access.source(form, key, wide)
  local definitions, operands = forms.source(form)
  local rank = tonumber(key:match "/(%d+)")
  local parameters, numbers, values, vectors, loads, aligned = {}, "", {}, {}, {}, { "true" }
  for i, operand in ipairs(operands) do
    local class, of = key:sub(i, i), operand.type
    local same = class:find "[A-Z]" and class:byte() - 64
    if same then
      values[i], vectors[i] = values[same], vectors[same]
    elseif operand.role == "number" then
      parameters[#parameters + 1] = ("%s number%d"):format(of.value, i)
      values[i], vectors[i] = "number" .. i, "number" .. i
    else
      local name, offset = "array" .. i, "(i)"
      parameters[#parameters + 1] = ("global const %s *%s"):format(of.stored, name)
      if rank then
        local declarations
        declarations, offset = strided_offset(name, class, rank)
        numbers = numbers .. declarations
      end
      values[i], vectors[i] = types.load(of, name, offset), "four" .. i .. ".s#"
      loads[#loads + 1] = ("%s4 four%d = %s;"):format(of.value, i, types.load(of, name, "(i)", 4))
      aligned[#aligned + 1] = ("(size_t)%s %% %d == 0"):format(name, 4 * of.size)
    end
  end
  local source = { wide = wide and not rank, value = "element(" .. table.concat(values, ", ") .. ")" }
  local fetch = "x = " .. source.value .. ";"
  if rank then
    local sizes, class = ", long size0", key:sub(#operands + 1, #operands + 1)
    source.locate = ""
    for axis = 1, rank - 1 do
      sizes = sizes .. ", long size" .. axis
      local step = axis < rank - 1 and "long at# = row % size#; row /= size#; " or "long at# = row; "
      source.locate = source.locate .. step:gsub("#", axis)
    end
    if class ~= "/" then
      parameters[#parameters + 1] = ("global %s *out"):format(form.type.stored)
      local declarations
      declarations, source.target = strided_offset("out", class, rank)
      numbers = numbers .. declarations
    end
    numbers = sizes .. numbers
    local first = rank > 1 and "long row = (i) / size0, at0 = (i) - row * size0; " or "long at0 = (i); "
    fetch = first .. source.locate .. fetch
  end
  source.parameters = table.concat(parameters, ", ") .. numbers
  source.definitions = ("%s#define FETCH(x, i) { %s }\n"):format(definitions, fetch)
  if source.wide then
    local call, lanes = "element(" .. table.concat(vectors, ", ") .. ")", {}
    for lane = 0, 3 do lanes[lane + 1] = call:gsub("#", lane) end
    source.definitions = source.definitions .. programs.fill(WIDE, {
      aligned = table.concat(aligned, " && "), loads = table.concat(loads, " "),
      T4 = form.type.value .. "4", values = table.concat(lanes, ", "),
    })
  end
  return source
end

return access
