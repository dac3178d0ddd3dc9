--- Joining what is known on two paths. Where they differ, a variable takes the place of both.
local inputs = require "offload.kernel.inputs"
local ir = require "offload.kernel.ir"
local values = require "offload.kernel.values"

--- What is known at one point of the kernel.
---@class offload.State
---@field registers table<integer, offload.Value> of all the functions that are running
---@field heap table<offload.Value, offload.Contents>
---@field facts? offload.Facts

--- One pass, in which a state takes in another.
---@class offload.Merge
---@field t offload.Translation
---@field owner { id: integer, carried: boolean? } the label or loop
---@field old_heap table<offload.Value, offload.Contents>
---@field new_heap table<offload.Value, offload.Contents>
---@field heap table<offload.Value, offload.Contents> of the result
---@field moves offload.Move[]
---@field given table<offload.IrNode, offload.Value> the moves, by variable
---@field joined table<offload.Value, table<offload.Value, offload.Value>> tables, by the old and the new
---@field uses table<offload.Value, offload.Value[]>[] for each side, the tables that each one became
---@field changed boolean
---@field name? string of the local that is being merged

local merge = {}

--- Stands for the value of an optional one that is nil on this path.
local ABSENT = { kind = "absent" }

local ALIASED = "a table cannot be changed once a variable may hold either it or another; change its fields instead"

local IS_NUMBER = { integer = true, real = true }

local join

---@param value offload.Value
---@return string
local function text_of(value)
  if value.kind == "array" then return ("an %s array of %d dimensions"):format(value[1].dtype, (#value - 3) // 2) end
  return value.kind == "string" and ("%q"):format(value.value) or "a " .. values.type(value)
end

---@param old offload.Value
---@param new offload.Value
---@param reason? string
---@return offload.Value
local function conflict(old, new, reason)
  local first, second = text_of(old), text_of(new)
  if not reason and first == second then second = second:gsub("^an? ", "another ") end
  reason = reason or ("is %s on one path and %s on another"):format(first, second)
  return { kind = "conflict", reason = reason }
end

---@param m offload.Merge
---@param old offload.Value|any a node
---@param new offload.Value|any a node, or ABSENT
---@param kind offload.NodeKind
---@return offload.IrNode
local function join_nodes(m, old, new, kind)
  local variable = old
  if old.owner ~= m.owner or old.kind ~= kind or m.given[old] and not ir.same(m.given[old], new) then
    if old.owner ~= m.owner and ir.same(old, new) then return old end
    if new == ABSENT and (old.op == "constant" or old.op == "input") then return old end
    variable = ir.free {
      kind = kind, op = "variable", owner = m.owner, carried = m.owner.carried, cases = {},
      space = old.space, dtype = old.dtype, site = old.site, kept = old.kept, name = m.name,
    }
  end
  if new ~= ABSENT and not m.given[variable] then
    m.moves[#m.moves + 1] = { to = variable, from = kind == "real" and ir.to_float(new) or new }
  end
  m.given[variable], variable.may_be_unset = new, variable.may_be_unset or new == ABSENT
  return variable
end

--- The order in which a table's keys are merged.
---@param old offload.Contents
---@param new offload.Contents
---@return (string|integer)[]
local function all_keys(old, new)
  local keys = values.copy(old.keys)
  for _, key in ipairs(new.keys) do keys[#keys + 1] = not old.fields[key] and key or nil end
  return keys
end

--- Two different tables become one, which is right so long as neither has another name.
---@param m offload.Merge
---@param old offload.Value
---@param new offload.Value
---@return offload.Value
local function join_tables(m, old, new)
  m.joined[old] = m.joined[old] or {}
  if m.joined[old][new] then return m.joined[old][new] end
  local before, other = m.old_heap[old], m.new_heap[new]
  if other and (before.length ~= other.length or old.is_vector ~= new.is_vector) then
    return conflict(old, new, "is a table whose length differs from one path to another")
  end
  local object = m.heap[old] and values.copy(old) or old
  local contents = {
    keys = other and all_keys(before, other) or before.keys, fields = {}, length = before.length,
    frozen = before.frozen or other and other.frozen, absent = before.absent or other and other.absent,
  }
  m.joined[old][new], m.heap[object] = object, contents
  for side, each in ipairs { old, other and new } do
    m.uses[side][each] = m.uses[side][each] or {}
    table.insert(m.uses[side][each], object)
  end
  for _, key in ipairs(contents.keys) do
    local was = values.field(before, key)
    contents.fields[key] = join(m, was, other and values.field(other, key) or ABSENT)
    m.changed = m.changed or contents.fields[key] ~= was
  end
  m.changed = m.changed or contents.frozen ~= before.frozen or contents.absent ~= before.absent
  return object
end

---@param m offload.Merge
---@param old offload.Value
---@param new offload.Value
---@return offload.Value
local function join_parts(m, old, new)
  local result = old
  for i = 1, math.max(#old, old.kind == "results" and #new or 0) do
    local part = join(m, old[i] or values.NIL, new == ABSENT and ABSENT or new[i] or values.NIL)
    if part.kind == "conflict" and old.kind ~= "results" then return part end
    if part ~= old[i] then
      result = result == old and values.copy(old) or result
      result[i] = part
    end
  end
  return result
end

---@param m offload.Merge
---@param old offload.Value
---@param new offload.Value
---@return offload.Value
local function join_optional(m, old, new)
  local a, b = values.optional(old), new == ABSENT and { ABSENT } or values.optional(new)
  local tag, inner = join(m, a[1], b[1]), a[2] and join(m, a[2], b[2] or ABSENT)
  if b[2] and not a[2] then
    local old_heap = m.old_heap
    m.old_heap = m.new_heap
    inner, m.old_heap = join(m, b[2], ABSENT), old_heap
  end
  return a == old and tag == a[1] and inner == a[2] and old or { kind = "optional", tag, inner }
end

--- Sees a captured table, or a choice among such tables, as a choice.
---@param value offload.Value
---@return offload.Value?
local function captured_choice(value)
  if value.kind == "outer" and value.lua_type == "table" then
    return { kind = "choice", signature = 1, ir.ONE, value }
  end
  if value.kind ~= "choice" then return nil end
  for i = 2, #value do
    if value[i].kind ~= "outer" then return nil end
  end
  return value
end

---@param choice offload.Value
---@param position integer
---@return offload.IrNode
local function is_chosen(choice, position)
  return ir.free { kind = "boolean", op = "==", choice[1], ir.constant(position) }
end

--- Captured tables never change, so two choices among them become a choice among them all.
---@param m offload.Merge
---@param old offload.Value
---@param new offload.Value
---@return offload.Value
local function join_captured(m, old, new)
  local all, places, position = values.copy(old), {}, new[1]
  for i = #old, 2, -1 do places[old[i]] = i - 1 end
  for i = 2, #new do
    if not places[new[i]] then places[new[i]], all[#all + 1] = #all, new[i] end
    local place = ir.constant(places[new[i]])
    if place.value ~= i - 1 then
      position = new[3] and ir.free { kind = "integer", op = "select", is_chosen(new, i - 1), place, position } or place
    end
  end
  all[1], all.signature = join(m, old[1], position), #all - 1
  return all[1] == old[1] and #all == #old and old or all
end

local UNCOPIED = {
  kind = "conflict", reason = "must be alike in a captured table and in any other that may take its place",
}

--- One field of whichever captured table is chosen.
---@param t offload.Translation
---@param choice offload.Value
---@param key string|integer
---@return offload.Value
local function captured_field(t, choice, key)
  local chosen = inputs.field(t, choice[2], key) ---@type any
  for i = 2, #choice do
    local field = inputs.field(t, choice[i], key) ---@type any
    -- The element of a 0-d array is loaded here, which is too late for the path that had the table.
    if field.op == "load" or choice[3] and not (IS_NUMBER[field.kind] and IS_NUMBER[chosen.kind]) then
      return UNCOPIED
    end
    if field ~= chosen then
      if field.kind ~= chosen.kind then field, chosen = ir.to_float(field), ir.to_float(chosen) end
      chosen = ir.free { kind = field.kind, op = "select", is_chosen(choice, i - 1), field, chosen }
    end
  end
  return chosen
end

--- Puts a copy of a captured table in a heap, with the keys of the table that it is to be joined with.
---@param t offload.Translation
---@param choice offload.Value
---@param heap table<offload.Value, offload.Contents>
---@param keys (string|integer)[]
---@return offload.Value
local function copy_captured(t, choice, heap, keys)
  local first, fields = choice[2], {}
  for i = 3, #choice do
    if inputs.length(t, choice[i]) ~= inputs.length(t, first) or choice[i].is_vector ~= first.is_vector then
      return UNCOPIED
    end
  end
  for _, key in ipairs(keys) do fields[key] = captured_field(t, choice, key) end
  local copy = { kind = "table", is_vector = first.is_vector }
  heap[copy] = {
    keys = keys, fields = fields, length = inputs.length(t, first), absent = UNCOPIED,
    frozen = "a table that may be from outside the kernel cannot be changed",
  }
  return copy
end

--- A list that is indexed at run time has one place in memory, which each trip of a loop uses again.
---@param m offload.Merge
---@param pointer offload.IrNode
---@return boolean
local function outlives_its_trip(m, pointer)
  for origin, is_origin in pairs(m.owner.carried and ir.origins(pointer, {}) or {}) do
    if is_origin and origin.space == "private" and origin.id > m.owner.id then return true end
  end
  return false
end

local MAY_BE_FALSE = { ["nil"] = true, boolean = true, optional = true }

---@param m offload.Merge
---@param old offload.Value
---@param new offload.Value
---@return offload.Value
function join(m, old, new)
  if old.kind == "conflict" or new.kind == "conflict" then return old.kind == "conflict" and old or new end
  local alike, newest = new == ABSENT or old.kind == new.kind, new == ABSENT and old or new
  if newest.kind == "array" and outlives_its_trip(m, newest[1]) then
    return conflict(old, newest, "is a list that is indexed at run time, and cannot be kept for a loop's next trip")
  end
  if old.op and alike then return join_nodes(m, old, new, old.kind) end
  if IS_NUMBER[old.kind] and IS_NUMBER[new.kind] then return join_nodes(m, old, new, "real") end
  if old.kind == "optional" or not alike and (MAY_BE_FALSE[old.kind] or MAY_BE_FALSE[new.kind]) then
    return join_optional(m, old, new)
  end
  if alike and (old.kind == "table" or old.kind == "cell") then return join_tables(m, old, new) end
  local old_choice, new_choice = captured_choice(old), captured_choice(new)
  if old_choice and new_choice and old ~= new then return join_captured(m, old_choice, new_choice) end
  if old_choice and new.kind == "table" then
    return join(m, copy_captured(m.t, old_choice, m.old_heap, m.new_heap[new].keys), new)
  end
  if new_choice and old.kind == "table" then
    return join(m, old, copy_captured(m.t, new_choice, m.new_heap, m.old_heap[old].keys))
  end
  if alike and old.signature and old.signature == newest.signature then return join_parts(m, old, new) end
  if old == newest or alike and old.kind == "string" and old.value == new.value then return old end
  if values.type(old) == "string" and values.type(new) == "string" then
    return join_parts(m, values.text(m.t, old), values.text(m.t, new))
  end
  -- A list must be kept in memory on both paths or on neither, and have floats on both or on neither.
  for list, other in pairs { [old] = new, [new] = old } do
    if other.kind == "array" and other[1].kept then
      m.t.keep_in_memory(list.kind == "array" and list[1] or list, other[1].kept)
    end
  end
  return conflict(old, new)
end

---@param a? offload.Facts
---@param b? offload.Facts
---@return offload.Facts?
local function common_facts(a, b)
  while a and b and a ~= b do
    if a.depth > b.depth then a = a.before else b = b.before end
  end
  return a and b
end

--- A state that is true of both, in which the owner's variables stand for what differs.
---@param t offload.Translation
---@param owner table
---@param old offload.State
---@param new offload.State
---@return offload.State state
---@return offload.Move[] moves that give the variables their values in `new`
---@return boolean changed whether `old` was not yet general enough
function merge.absorb(t, owner, old, new)
  ---@type offload.Merge
  local m = {
    t = t, owner = owner, old_heap = old.heap, new_heap = new.heap, heap = {}, moves = {}, given = {}, joined = {},
    uses = { {}, {} }, changed = false,
  }
  local registers = {}
  for register = 1, t.top do
    local was, now = old.registers[register], new.registers[register]
    m.name = was and was ~= now and t.name_register(register) or nil
    registers[register] = was and now and join(m, was, now)
    m.changed = m.changed or registers[register] ~= was
  end
  for _, side in ipairs(m.uses) do
    for _, objects in pairs(side) do
      for _, object in ipairs(objects[2] and objects or {}) do
        m.changed = m.changed or not m.heap[object].frozen
        m.heap[object].frozen = m.heap[object].frozen or ALIASED
      end
    end
  end
  return { registers = registers, heap = m.heap, facts = common_facts(old.facts, new.facts) }, m.moves, m.changed
end

--- The moves on an edge into a state that is general enough. The variables learn of them.
---@param t offload.Translation
---@param owner table
---@param state offload.State
---@param edge offload.State
---@return offload.Move[]
function merge.moves(t, owner, state, edge)
  local _, moves = merge.absorb(t, owner, state, edge)
  for _, move in ipairs(moves) do table.insert(move.to.cases, { value = move.from, facts = edge.facts }) end
  return moves
end

return merge
