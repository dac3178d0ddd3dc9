--- Indexing arrays: those of the device, those of a work-group, and lists that are kept in memory.
local ir = require "offload.kernel.ir"
local numbers = require "offload.kernel.numbers"
local refusal = require "offload.kernel.refusal"
local types = require "offload.compute.types"
local values = require "offload.kernel.values"

local arrays = {}

--- The positions of an array's parts. The size and stride of each axis follow the last.
local POINTER, OFFSET, SAFE = 1, 2, 3

---@param pointer offload.IrNode
---@param axes offload.IrNode[] a size and a stride for each
---@param axis? integer the number of the first, in the whole array
---@param offset? offload.IrNode
---@param safe? offload.IrNode
---@return offload.Value
function arrays.new(pointer, axes, axis, offset, safe)
  return {
    kind = "array", signature = ("%s %s %d"):format(pointer.space, pointer.dtype, #axes), axis = axis or 1,
    lua_type = pointer.space == "private" and "table" or nil,
    pointer, offset or ir.ZERO, safe or ir.TRUE, table.unpack(axes),
  }
end

--- An array with memory of its own in the kernel.
---@param t offload.Translation
---@param space "local"|"private"
---@param dtype string
---@param sizes integer[]
---@return offload.Value
function arrays.allocate(t, space, dtype, sizes)
  local axes, count = {}, 1
  for axis = #sizes, 1, -1 do
    axes[2 * axis - 1], axes[2 * axis], count = ir.constant(sizes[axis]), ir.constant(count), count * sizes[axis]
  end
  return arrays.new(ir.add(t, { kind = "pointer", op = "storage", space = space, dtype = dtype, count = count }), axes)
end

---@param array offload.Value
---@return integer
function arrays.rank(array) return (#array - SAFE) // 2 end

---@param array offload.Value
---@return string
local function name_of(array)
  local name = array[POINTER].name
  return name and "'" .. name .. "'" or "an array"
end

---@param array offload.Value
---@return offload.IrNode
function arrays.length(array) return array[SAFE + 1] end

--- Checks an index against a length.
---@param t offload.Translation
---@param key offload.Value
---@param length offload.IrNode
---@param access string "read", say
---@param what string the axis or the list
---@return offload.IrNode index
---@return offload.IrNode passed
function arrays.check_index(t, key, length, access, what)
  local index, whole = numbers.integer(t, numbers.number(t, key, "index an array with"),
    ("an index of %s is not an integer"):format(what))
  local message = ("%s out of bounds: index $1 of %s, whose length is $2"):format(access, what)
  return index, ir.both(whole, values.check(t, { index, ir.ONE, length, purpose = "index", message = message }))
end

--- A row, or with no axis left the place of an element.
---@param t offload.Translation
---@param array offload.Value
---@param key offload.Value
---@param access string
---@return offload.Value
function arrays.step(t, array, key, access)
  local length, rank, what = arrays.length(array), arrays.rank(array), name_of(array)
  if rank > 1 or array.axis > 1 then what = ("axis %d of %s"):format(array.axis, what) end
  local index, passed = arrays.check_index(t, key, length, rank > 1 and "indexed" or access, what)
  local offset = ir.add(t,
    { kind = "integer", op = "offset", space = array[POINTER].space, array[OFFSET], index, array[SAFE + 2] })
  local columns = rank == 1 and array.axis > 1 and index.op == "constant" and array[POINTER].columns
  if columns then offset.column, columns[index.value] = index.value, true end
  local axes = table.move(array, SAFE + 3, #array, 1, {})
  return arrays.new(array[POINTER], axes, array.axis + 1, offset, ir.both(array[SAFE], passed))
end

--- The kind of node that an element is.
---@param dtype string
---@return offload.NodeKind
function arrays.element_kind(dtype)
  local kind = dtype == "real" and "f" or types.all[dtype].kind
  return kind == "f" and "real" or kind == "b" and "boolean" or "integer"
end

---@param t offload.Translation
---@param place offload.Value
---@return offload.IrNode
function arrays.load(t, place)
  local dtype = place[POINTER].dtype
  t.touched[dtype] = true
  return ir.add(t, { kind = arrays.element_kind(dtype), op = "load", place[POINTER], place[OFFSET], place[SAFE] })
end

--- Converts a value as an assignment from Lua does, which refuses what the type cannot hold.
---@param t offload.Translation
---@param place offload.Value
---@param value offload.Value
---@param is_added? boolean it is added to an element, which wraps
---@return offload.IrNode element
---@return offload.IrNode safe whether to store it
function arrays.convert(t, place, value, is_added)
  local pointer, safe = place[POINTER], place[SAFE]
  local dtype, kind, name = pointer.dtype, arrays.element_kind(pointer.dtype), name_of(place)
  t.touched[dtype] = true
  if kind == "boolean" and value.kind == "boolean" then return value --[[@as offload.IrNode]], safe end
  local number = numbers.number(t, value, ("fill %s, an array of %s, with"):format(name, dtype))
  if pointer.kept and number.kind == "real" then t.keep_in_memory(pointer, "real") end
  if kind == "real" then return number.kind == "integer" and dtype ~= "f64" and ir.to_float(number) or number, safe end
  local integer, whole =
    numbers.integer(t, number, ("a number for %s is not an integer, as %s needs"):format(name, dtype))
  local of = types.all[dtype]
  if of.size == 8 or is_added then return integer, ir.both(safe, whole) end
  local fits = values.check(t, {
    integer, ir.constant(of.least or 0), ir.constant(of.greatest or 1),
    message = ("$1 is out of range for %s, an array of %s"):format(name, dtype),
  })
  return integer, ir.both(safe, ir.both(whole, fits))
end

---@param t offload.Translation
---@param place offload.Value
---@param value offload.Value
function arrays.store(t, place, value)
  local element, safe = arrays.convert(t, place, value)
  ir.add(t, { op = "store", place[POINTER], place[OFFSET], safe, element })
end

--- Stores a whole row, whose length is the count of the items.
---@param t offload.Translation
---@param row offload.Value
---@param items offload.Value[]
function arrays.store_row(t, row, items)
  local length = t.fix(arrays.length(row), "the length of a row that is stored whole")
  if length ~= #items then refusal.raise("a row of %s has %d elements, not %d", name_of(row), length, #items) end
  local statement = { op = "store_row", row[POINTER], row[OFFSET], row[SAFE], row[SAFE + 2] }
  for _, item in ipairs(items) do
    local element, safe = arrays.convert(t, row, item)
    statement[SAFE], statement[#statement + 1] = ir.both(statement[SAFE], safe), element
  end
  ir.add(t, statement)
end

--- A field such as `shape`.
---@param t offload.Translation
---@param array offload.Value
---@param key string
---@return offload.Value
function arrays.field(t, array, key)
  local sizes, size = {}, ir.ONE
  for axis = 1, arrays.rank(array) do sizes[axis] = array[SAFE + 2 * axis - 1] end
  if key == "shape" then return values.allocate(t, { kind = "table" }, sizes, "an array's shape cannot be changed") end
  if key == "dtype" and array[POINTER].dtype ~= "real" then return values.of(array[POINTER].dtype) end
  if key ~= "size" then refusal.raise("an array has only shape, size and dtype here, and not '%s'", key) end
  for _, length in ipairs(sizes) do size = numbers.binary(t, "*", size, length) end
  return size
end

return arrays
