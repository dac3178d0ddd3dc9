--- Indexing any value, and the tables that a kernel makes or captures.
---
--- A table's fields are separate values while its keys are known. A key that is known only at run
--- time picks among them, and a list that is long or is changed that way moves to private memory.
local arrays = require "offload.kernel.arrays"
local inputs = require "offload.kernel.inputs"
local ir = require "offload.kernel.ir"
local numbers = require "offload.kernel.numbers"
local refusal = require "offload.kernel.refusal"
local standard = require("offload.kernel.plain").standard
local values = require "offload.kernel.values"
local vec = require "offload.kernel.vec"

local tables = {}

local MOST_PICKED, MOST_CAPTURED = 8, 256

local GROWING = "a table cannot grow or shrink, except at its end, and in 'for' loops whose bounds the launch knows"
local MIXED = "a list that is indexed at run time must hold values of one kind and shape"

---@param value offload.Value
---@return boolean
function tables.is_vector(value)
  if value.kind == "optional" or value.kind == "choice" then return value[2] ~= nil and tables.is_vector(value[2]) end
  return value.is_vector == true
end

--- The kind of node that can hold each of the items, if they are nodes.
---@param items offload.Value[]
---@return offload.NodeKind?
local function common_kind(items)
  local kinds = {}
  for _, item in ipairs(items) do kinds[item.op and item.kind or "other"] = true end
  kinds.integer = not kinds.real and kinds.integer or nil
  local kind = next(kinds)
  return kind ~= "other" and not next(kinds, kind) and kind or nil
end

--- If any item may be nil or a boolean, gives the tags of all, and their values, with another's where one has none.
---@param items offload.Value[]
---@return offload.IrNode[]? tags
---@return offload.Value[] present
local function split_optional(items)
  local tags, present, other, is_needed = {}, {}, nil, false
  for i, item in ipairs(items) do
    tags[i], present[i] = table.unpack(values.optional(item))
    other, is_needed = other or present[i], is_needed or present[i] ~= item
  end
  for i = 1, #items do present[i] = present[i] or other end
  return is_needed and tags or nil, present
end

--- The item at a position that is known at run time, and is in range if `safe` is true.
---@param t offload.Translation
---@param position offload.IrNode
---@param safe offload.IrNode
---@param items offload.Value[]
---@return offload.Value
local function pick(t, position, safe, items)
  local first, kind, same = items[1], common_kind(items), true
  for _, item in ipairs(items) do same = same and ir.same(values.usable(item), first) end
  if same then return first end
  if kind then
    local node = {
      kind = kind, op = "pick", space = first.space, dtype = first.dtype, site = first.site, kept = first.kept,
      name = first.name, position, safe,
    }
    for i, item in ipairs(items --[=[@as offload.IrNode[]]=]) do
      node[2 + i] = kind == "real" and ir.to_float(item) or item
    end
    return ir.add(t, node)
  end
  local tags, present = split_optional(items)
  if tags then
    return { kind = "optional", pick(t, position, safe, tags), present[1] and pick(t, position, safe, present) }
  end
  if values.type(first) == "string" then
    local positions = {}
    for i, item in ipairs(items) do
      if values.type(item) ~= "string" then refusal.raise(MIXED) end
      positions[i] = values.text(t, item)[1]
    end
    return { kind = "text", signature = "text", pick(t, position, safe, positions) }
  end
  for _, item in ipairs(items) do
    local kept = item.kind == "array" and item[1].kept ---@type any
    for _, other in ipairs(kept and items or {}) do
      t.keep_in_memory(other.kind == "array" and other[1] or other, kept)
    end
    if values.type(item) ~= values.type(first) or item.signature ~= first.signature then refusal.raise(MIXED) end
  end
  if first.kind == "array" then
    local array = values.copy(first)
    for part = 1, #first do
      local parts = {}
      for i, item in ipairs(items) do parts[i] = item[part] end
      array[part] = pick(t, position, safe, parts)
    end
    array[3] = ir.both(array[3], safe)
    return array
  end
  if values.type(first) ~= "table" then refusal.raise("a %s cannot be chosen at run time", values.type(first)) end
  local choice = { kind = "choice", signature = #items, numbers.select(t, safe, position, ir.ONE), table.unpack(items) }
  return choice
end

--- The tables that a value may be.
---@param value offload.Value
---@return offload.Value[]
local function candidates(value) return value.kind == "choice" and table.move(value, 2, #value, 1, {}) or { value } end

--- The length of a table, which is always known.
---@param t offload.Translation
---@param value offload.Value
---@return integer
function tables.length(t, value)
  if value.kind == "array" then return t.fix(arrays.length(value), "the length of this array") end
  if value.kind == "table" then return t.state.heap[value].length end
  if values.type(value) ~= "table" then values.misuse(t, "get length of", value) end
  if value.kind == "outer" then return inputs.length(t, value) end
  local length = tables.length(t, value[2])
  for i = 3, #value do
    if tables.length(t, value[i]) ~= length then refusal.raise(MIXED) end
  end
  return length
end

--- Lua's `#`.
---@param t offload.Translation
---@param value offload.Value
---@return offload.IrNode
function tables.count(t, value)
  value = values.present(t, value, "get length of")
  if value.kind == "array" then return arrays.length(value) end
  return ir.constant(value.kind == "string" and #value.value or tables.length(t, value))
end

--- The key, if it is known before the kernel runs.
---@param object offload.Value
---@param key offload.Value
---@return any
local function known_key(object, key)
  if key.kind == "real" and key.op == "constant" then return math.tointeger(key.value) or key.value end
  return tables.is_vector(object) and vec.COMPONENTS[key.value] or key.value
end

---@param t offload.Translation
---@param object offload.Value
---@param key any
---@return offload.Value
local function get_known(t, object, key)
  if object.kind == "table" then return values.field(t.state.heap[object], key) end
  if object.kind == "outer" then return inputs.field(t, object, key) end
  local items = candidates(object)
  for i, item in ipairs(items) do items[i] = get_known(t, item, key) end
  return pick(t, object[1], ir.TRUE, items)
end

--- The elements of a list, a vector, or an array whose length is known.
---@param t offload.Translation
---@param list offload.Value
---@return offload.Value[]
function tables.items(t, list)
  local items = {}
  list = values.present(t, list, "index")
  local length = tables.length(t, list)
  if length > MOST_CAPTURED and list.kind ~= "table" then
    refusal.raise("%s has %d elements, and at most %d can be taken one by one; make an array of it with dev:array",
      list.name and "'" .. list.name .. "'" or "a list", length, MOST_CAPTURED)
  end
  for i = 1, length do items[i] = tables.get(t, list, ir.constant(i)) end
  return items
end

--- Readies a list to grow. Each loop that has begun since it was made must be unrolled.
---@param t offload.Translation
---@param list offload.Value
local function unroll_loops_since(t, list)
  local loop, made_in, outermost = t.loop, {}, nil
  local around = list.loop
  while around do made_in[around], around = true, around.outer end
  while loop and not made_in[loop] do outermost, loop = loop, loop.outer end
  if outermost and not outermost.site then refusal.raise(GROWING) end
  if outermost then t.unroll(outermost.site) end
end

--- What an integer comes to in the first trip of the loops around it, if that is plain.
---@param node offload.Value
---@return integer?
local function first_value(node)
  if node.op == "counter" then return first_value(node[1]) end
  if node.op ~= "+" and node.op ~= "-" then return node.value end
  local a = first_value(node[1])
  local b = a and first_value(node[2])
  return b and ir.OPERATORS[node.op](a, b)
end

--- Readies a list for a key that is known only at run time.
---@param t offload.Translation
---@param object offload.Value
---@param key offload.Value
---@param access "read"|"wrote"
---@return offload.IrNode position
---@return offload.IrNode safe
---@return offload.Value[] items
local function index_at_run_time(t, object, key, access)
  if key.kind == "text" then refusal.raise "a string that is chosen at run time cannot be a key; compare it instead" end
  local items, name = tables.items(t, object), t.describe(object)
  if object.site and (#items == 0 or access == "wrote" and first_value(key) == #items + 1) then
    unroll_loops_since(t, object)
  end
  if #items == 0 then
    refusal.raise(access == "wrote" and GROWING or "a table with no list in it needs a constant key")
  end
  for _, list in ipairs((access == "wrote" or #items > MOST_PICKED) and candidates(object) or {}) do
    local kind = list.site and common_kind(tables.items(t, list))
    if kind then t.keep_in_memory(list, kind) end
  end
  local position, safe = arrays.check_index(t, key, ir.constant(#items), access, name and name:match "'.*'" or "a list")
  return position, safe, items
end

--- The element of a captured list that starts below 1, at a key that is known only at run time.
---@param t offload.Translation
---@param list offload.Value
---@param key offload.Value
---@param first integer
---@return offload.Value
local function get_from(t, list, key, first)
  local items, last = {}, inputs.length(t, list)
  for i = first, last do items[#items + 1] = inputs.field(t, list, i) end
  local index, whole = numbers.integer(t, numbers.number(t, key, "index a list with"))
  local message = ("read out of bounds: index $1 of '%s', whose indices are %d to $2"):format(list.name, first)
  local passed = values.check(t, { index, ir.constant(first), ir.constant(last), message = message })
  return pick(t, numbers.binary(t, "+", index, ir.constant(1 - first)), ir.both(whole, passed), items)
end

--- Lua's `object[key]`.
---@param t offload.Translation
---@param object offload.Value
---@param key offload.Value
---@return offload.Value
function tables.get(t, object, key)
  object = values.present(t, object, "index")
  if object.kind == "array" then
    if key.kind == "string" then return arrays.field(t, object, key.value) end
    local place = arrays.step(t, object, key, "read")
    return arrays.rank(place) > 0 and place or arrays.load(t, place)
  end
  if object.kind == "string" and key.value == "byte" then return t.builtins[standard.byte] end
  if values.type(object) == "string" then refusal.raise "strings can only be compared and printed" end
  if values.type(object) ~= "table" then values.misuse(t, "index", object) end
  local known = known_key(object, key)
  if known ~= known or key.kind == "nil" then return values.NIL end
  if known == nil then
    local first = object.kind == "outer" and inputs.first_index(t, object) or 1
    return first < 1 and get_from(t, object, key, first) or pick(t, index_at_run_time(t, object, key, "read"))
  end
  return tables.is_vector(object) and t.vector_methods[known] or get_known(t, object, known)
end

--- Whether a value may be a table, other than a list in memory.
---@param value offload.Value
---@return boolean
local function is_table(value)
  local inner = values.optional(value)[2]
  return inner ~= nil and inner.kind ~= "array" and values.type(inner) == "table"
end

--- Sets a field, in the work-items where `condition` is true.
---@param t offload.Translation
---@param object offload.Value
---@param key any
---@param value offload.Value
---@param condition offload.IrNode
local function set_known(t, object, key, value, condition)
  if object.kind == "outer" then
    refusal.raise(object.name == "_ENV"
      and ("the global '%s' cannot be assigned; make it local, or store it in an array")
      :format(key) or ("'%s' is from outside the kernel, so it cannot be changed; use an array"):format(object.name))
  end
  if object.kind == "choice" then
    for i, item in ipairs(candidates(object)) do
      set_known(t, item, key, value, ir.both(condition, numbers.compare(t, "==", object[1], ir.constant(i))))
    end
    return
  end
  local contents = t.state.heap[object]
  local old, in_list = contents.fields[key], math.type(key) == "integer" and key >= 1 and key <= contents.length
  local grows = not old and (object.is_vector or type(key) ~= "string" and not object.keyed)
  if (in_list or grows) and value.kind == "nil"
    or grows and (not object.site or key ~= contents.length + 1 or value.kind == "optional") then
    refusal.raise(GROWING)
  end
  if grows then unroll_loops_since(t, object) end
  if object.is_vector then value = ir.to_float(numbers.number(t, value, "fill a vector with")) end
  if condition ~= ir.TRUE and old and common_kind { old, value } then
    value = numbers.select(t, condition, value --[[@as offload.IrNode]], old --[[@as offload.IrNode]])
  elseif condition ~= ir.TRUE then
    if not old or is_table(old) or is_table(value) then
      refusal.raise "with a key that is known only at run time, a table cannot be given a table or a new field"
    end
    value = pick(t, numbers.select(t, condition, ir.ONE, ir.constant(2)), ir.TRUE, { value, old })
  end
  values.put(t, object, key, value)
  if grows then
    t.decisions.grown[object.site] = math.max(t.decisions.grown[object.site] or 0, key)
    tables.finish(t, object)
  end
end

--- Lua's `object[key] = value`.
---@param t offload.Translation
---@param object offload.Value
---@param key offload.Value
---@param value offload.Value
function tables.set(t, object, key, value)
  object = values.present(t, object, "index")
  if object.kind == "array" then
    local place = arrays.step(t, object, key, "wrote")
    if arrays.rank(place) == 0 then return arrays.store(t, place, value) end
    local inner = values.present(t, value, "store")
    if arrays.rank(place) > 1 or values.type(inner) ~= "table" and inner.kind ~= "array" then
      refusal.raise "only an element can be assigned, or a last row with a vector, a list or another row"
    end
    return arrays.store_row(t, place, tables.items(t, inner))
  end
  if values.type(object) ~= "table" then values.misuse(t, "index", object) end
  local known = known_key(object, key)
  if known ~= nil and known == known then return set_known(t, object, known, value, ir.TRUE) end
  if object.kind == "outer" then return set_known(t, object, "?", value, ir.TRUE) end
  local position, _, items = index_at_run_time(t, object, key, "wrote")
  for i = 1, #items do set_known(t, object, i, value, numbers.compare(t, "==", position, ir.constant(i))) end
end

local STORED_AS = { integer = "i64", real = "real", boolean = "bool" }

--- Puts a value in place of a list, unless a compound value has that list as a part.
---@param state offload.State
---@param list offload.Value
---@param make fun(): offload.Value
local function replace(state, list, make)
  local function is_part_of(value)
    for _, part in ipairs(value.op and {} or value) do
      if part == list or is_part_of(part) then return true end
    end
    return false
  end
  local holders = { [state] = state.registers } ---@type table<table, table>
  for object, contents in pairs(state.heap) do holders[object] = contents.fields end
  local places = {}
  for holder, fields in pairs(holders) do
    for key, value in pairs(fields) do
      if is_part_of(value) then return end
      if value == list then places[#places + 1] = { holder, key } end
    end
  end
  local made = make()
  for _, place in ipairs(places) do
    local holder, key = table.unpack(place)
    if holder == state then
      state.registers[key] = made
    else
      local contents = values.copy(state.heap[holder])
      state.heap[holder], contents.fields = contents, values.copy(contents.fields)
      contents.fields[key] = made
    end
  end
end

--- Moves a list to memory, if an earlier attempt found that it must be there, and it has all its elements.
---@param t offload.Translation
---@param list offload.Value
function tables.finish(t, list)
  local kind, contents = t.decisions.in_memory[list.site], t.state.heap[list]
  if not kind or contents.length < (t.decisions.grown[list.site] or 0) then return end
  if #contents.keys > contents.length then
    refusal.raise "a list that is indexed at run time cannot also have fields"
  end
  replace(t.state, list, function()
    local array = arrays.allocate(t, "private", STORED_AS[kind], { contents.length })
    array[1].site, array[1].kept = list.site, kind
    arrays.store_row(t, array, table.move(contents.fields, 1, contents.length, 1, {}))
    return array
  end)
end

return tables
