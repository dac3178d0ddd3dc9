--- Arrays as operands, and keeping their values for the expressions that have yet to read them.
---
--- An expression must give the value that it had when written. So the memory under its leaves is
--- watched. Before a write there, Lua's collector is asked which expressions are still held, and
--- those get a copy to read. Temporaries are gone by then, and cost nothing.
local core = require "offload.core"
local forms = require "offload.compute.expressions.forms"
local params = require "offload.compute.params"
local programs = require "offload.compute.programs"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

---@class offload.Leaf: offload.Term
---@field array offload.Array absent from a position, which has no memory
---@field argument any the array, or in a capture the param that holds it
---@field param? offload.Param the one that it follows
---@field span? offload.Param for a strided one that follows a param: all the memory that it spans
---@field dense boolean it is contiguous, and has no map
---@field guard offload.Guard
---@field strides? integer[] once they have been asked for
---@field description? string of its shape and strides, likewise
---@field aliased? boolean another block may be the same memory
---@field sparse? number its share of its block, if it is a small part of a large one
---@field keeps_strides? boolean an expression holds its strides as numbers
---@field base? offload.Leaf the leaf that this one reads through a map, and takes its other fields from
---@field map? offload.AxisMap[] for each axis of the base

---@class offload.Guard there is one for each block of memory
---@field watched boolean
---@field seconds number about how long it takes to copy
---@field before_write? fun() for memory that is watched for another reason, and that no expression reads
---@field readers? table<any[], true> the operands of the expressions that may read it

local leaves = {}

local WEAK_KEYS, WEAK_VALUES = { __mode = "k" }, { __mode = "v" }

---@type table<any, offload.Leaf>
local known = setmetatable({}, WEAK_KEYS)
leaves.known = known

---@type table<lightuserdata, offload.Guard>
local guards = setmetatable({}, WEAK_VALUES)

-- ---- Readers ----

-- New expressions are only listed, as most are gone before anything asks what they read.
local MOST_RECENT = 1024
local recent, recent_count = setmetatable({}, WEAK_VALUES), 0

local function file_recent()
  for i = 1, recent_count do
    local operands = recent[i]
    for j = 1, operands and #operands or 0 do
      local guard = type(operands[j]) == "table" and operands[j].guard
      if guard then
        guard.readers = guard.readers or setmetatable({}, WEAK_KEYS)
        guard.readers[operands] = true
      end
    end
  end
  -- The collector goes through all the room that a weak table has ever needed.
  if recent_count > 64 then recent = setmetatable({}, WEAK_VALUES) end
  recent_count = 0
end

--- Keeps the values of a new expression's operands for as long as their list is held.
---@param operands any[] whose leaves are watched
function leaves.keep(operands)
  if recent_count == MOST_RECENT then file_recent() end
  recent_count = recent_count + 1
  recent[recent_count] = operands
end

--- Has writes to the leaf's memory reported, or returns why they may go unseen.
---@param leaf offload.Leaf
---@return "aliased"|"external"|nil
function leaves.watch(leaf)
  local unseen = core.watch(leaf.array)
  leaf.guard.watched = not unseen
  return unseen
end

-- Copying even a small leaf takes about so long.
local LEAST_SECONDS = 2e-5

--- About how long it takes to copy what expressions read of the guarded memory, which may be a few of many rows.
---@param guard offload.Guard
---@return number
local function seconds_to_copy(guard)
  if guard.seconds <= LEAST_SECONDS then return guard.seconds end
  file_recent()
  local seconds = LEAST_SECONDS
  for operands in pairs(guard.readers or {}) do
    for _, operand in ipairs(operands) do
      if type(operand) == "table" and operand.guard == guard then
        if not operand.sparse or operand.keeps_strides then return guard.seconds end
        seconds = seconds + guard.seconds * operand.sparse
      end
    end
  end
  return math.min(seconds, guard.seconds)
end

--- Whether an expression that may still be held reads the guarded memory.
---@param guard offload.Guard
---@return boolean
function leaves.is_read(guard)
  local seconds = seconds_to_copy(guard)
  core.collect_cheaply(seconds)
  file_recent()
  if not (guard.readers and next(guard.readers)) then return false end
  -- Readers that outlive two writes are old, and only a full collection frees them and the memory that they keep.
  core.collect_cheaply(seconds / 8, true)
  return next(guard.readers) ~= nil
end

--- Whether an operand is in a target's block, or in another block over the same bytes.
---@param operand any
---@param target offload.Leaf
---@return boolean
function leaves.shares_memory(operand, target)
  if type(operand) ~= "table" or not operand.array then return false end
  if operand.guard == target.guard then return true end
  return (operand.aliased or target.aliased) and core.overlaps(operand.array, target.array) or false
end

--- The same for any of some operands, now or once a param has changed.
---@param operands any[]
---@param target offload.Leaf
---@return boolean
function leaves.may_share_memory(operands, target)
  for _, operand in ipairs(operands) do
    local follows_param = type(operand) == "table" and operand.array and (operand.param or target.param)
    if follows_param or leaves.shares_memory(operand, target) then return true end
  end
  return false
end

-- ---- Copies ----

---@param leaf offload.Leaf
---@return integer[]
function leaves.strides(leaf)
  leaf.strides = leaf.strides or core.strides(leaf.array)
  return leaf.strides
end

--- An operand that reads `base` through a map.
---@param base offload.Leaf
---@param map offload.AxisMap[]
---@return offload.Leaf
function leaves.mapped(base, map)
  local operand = { base = base, map = map, dense = false, __index = base }
  return setmetatable(operand, operand)
end

--- The guard of a block. Its key may have been another block's.
---@param key lightuserdata
---@param watched boolean
---@param seconds number
---@return offload.Guard
local function renew_guard(key, watched, seconds)
  local guard = guards[key] or {}
  guards[key], guard.watched, guard.seconds = guard, watched, seconds
  return guard
end

local create

---@param array offload.Array
---@param from integer in bytes of its block
---@param to integer
---@return offload.Array bytes
local function copy_bytes(array, from, to)
  local block <close> = core.block_of(array)
  local part <close> = block:slice(from + 1, to)
  return part:clone { kind = "device" }
end

--- Copies leaves of one block: all that they span in one piece, unless that is mostly gaps.
---@param copies table<offload.Leaf, any> has the leaves as keys, and gets their copies as values
local function copy_leaves(copies)
  local from, to, needed, sample = math.maxinteger, 0, 0, nil
  for leaf in pairs(copies) do
    local _, offset, extent = core.place(leaf.array)
    from, to, sample = math.min(from, offset // 16 * 16), math.max(to, offset + extent), leaf.array
    needed = needed + (leaf.keeps_strides and math.huge or leaf.array.nbytes)
  end
  local memory <close> = to - from <= 2 * needed and from < to and copy_bytes(sample, from, to) or nil
  for leaf in pairs(copies) do
    local _, offset = core.place(leaf.array)
    copies[leaf] = create(memory and core.view_like(leaf.array, memory, offset - from)
      or leaf.array:clone { kind = "device" })
    copies[leaf].keeps_strides = leaf.keeps_strides
  end
end

---@param readers table<any[], true>
---@param copies table<offload.Leaf, offload.Leaf>
local function replace(readers, copies)
  for operands in pairs(readers) do
    for i, operand in ipairs(operands) do
      local copy = type(operand) == "table" and copies[operand.base or operand]
      if copy then operands[i] = operand.map and leaves.mapped(copy, operand.map) or copy end
    end
  end
end

--- Gives the readers of the guarded memory copies of their leaves there.
---@param guard offload.Guard
---@param only_sparse? boolean
local function move_readers(guard, only_sparse)
  local copies, readers = {}, guard.readers or {}
  for operands in pairs(readers) do
    for _, operand in ipairs(operands) do
      if type(operand) == "table" and operand.guard == guard and (operand.sparse or not only_sparse) then
        copies[operand.base or operand] = true
      end
    end
  end
  copy_leaves(copies)
  replace(readers, copies)
end

--- Gives a leaf's array the memory of a new one, and the leaf's readers the old memory.
---@param leaf offload.Leaf whose array is the only one that knows its memory
---@param fresh offload.Array given up by the caller
---@param is_read boolean
function leaves.exchange(leaf, fresh, is_read)
  local guard = leaf.guard
  leaf.guard = renew_guard(core.place(fresh), false, guard.seconds)
  core.exchange(leaf.array, fresh)
  if not is_read then return fresh:close() end
  local old = {
    _form = leaf._form, _shape = leaf._shape, _device = leaf._device, _operands = false,
    array = fresh, argument = fresh, dense = true, guard = guard, sparse = leaf.sparse,
  }
  old._operands = { old }
  replace(guard.readers or {}, { [leaf] = old })
end

--- Lets the guarded memory be written.
---@param guard offload.Guard
---@param is_read? boolean if that is known
function leaves.release(guard, is_read)
  if is_read == nil then is_read = leaves.is_read(guard) end
  -- Running out of memory sets off a full collection, after which there may be no readers.
  if is_read and not pcall(move_readers, guard) then
    core.collect()
    local moved, problem = pcall(move_readers, guard)
    if not moved then
      error(type(problem) == "string" and problem:find "out of memory" and problem .. "; that is for a copy which "
        .. "an expression needs before its operand changes, so close the expression if it is not needed" or problem, 0)
    end
  end
  guard.watched, guard.readers = false, nil
end

---@param key lightuserdata of a block
---@return offload.Guard?
function leaves.guard_of(key) return guards[key] end

--- Called before a script closes an array that has been an operand.
---@param array offload.Array
function core.before_close(array)
  local leaf = known[array]
  if leaf and (core.capturing() or leaf.guard.watched and leaves.is_read(leaf.guard)) then
    leaf.array = core.view_like(array, array, (select(2, core.place(array))))
    leaf.argument = leaf.array
  end
  known[array] = nil
end

-- A small expression must not keep a large block alive. Each time that small leaves have come to hold this
-- many more bytes, those that are still to be read are copied.
local MOST_HELD, LARGE_BLOCK = 16 << 20, 64 << 10
local sparse_guards, held = setmetatable({}, WEAK_KEYS), 0

---@param guard offload.Guard
---@param bytes integer of its block
local function note_sparse(guard, bytes)
  if sparse_guards[guard] or core.capturing() then return end
  held = held + bytes
  if held > MOST_HELD then
    held = 0
    core.collect_cheaply(guard.seconds)
    file_recent()
    for other in pairs(sparse_guards) do move_readers(other, true) end
  end
  sparse_guards[guard] = true
end

-- ---- Making leaves ----

---@param array offload.Array
---@return offload.Leaf
function create(array)
  local key, dtype, sizes, device, dense, aliased, bytes, watched = core.describe_operand(array)
  local of, shape = types.all[dtype], shapes.of(sizes)
  local guard = renew_guard(key, watched, 2e-6 + bytes / (programs.tuning[device].gpu and 1e12 or 5e9))
  local leaf = {
    _form = forms.array[of], _shape = shape, _device = device, _operands = false,
    array = array, argument = array, dense = dense, guard = guard,
  }
  leaf._operands, leaf.aliased = { leaf }, aliased or nil
  if bytes >= LARGE_BLOCK and shape.size * of.size * 8 <= bytes then
    leaf.sparse = shape.size * of.size / bytes
    note_sparse(guard, bytes)
  end
  return leaf
end

---@param array offload.Array
---@return offload.Leaf
function leaves.of(array)
  local leaf = known[array] or create(array)
  known[array] = leaf
  return leaf
end

--- A leaf that follows a param from run to run.
---@param param any
---@param array offload.Array its value now
---@return offload.Leaf
function leaves.of_param(param, array)
  local leaf = create(array)
  leaf.param, leaf.argument = param, leaf.dense and core.tie_layout(param) or param
  if leaf.dense then return leaf end
  leaf.span = core.tie_layout(params.view(param, core.span))
  -- A kernel is given the strides as plain numbers.
  local strides, sizes = table.concat(leaves.strides(leaf), " "), leaf._shape.sizes
  local present = {}
  params.held_by(param, present)
  params.watch(present, function(values)
    local now = params.held_by(param, values)
    if getmetatable(now) == "offload.array" and shapes.of(now.shape) == shapes.of(sizes)
      and table.concat(core.strides(now), " ") == strides then return end
    core.fail "this param is a strided operand of a captured expression, so it must keep its shape and strides"
  end)
  return leaf
end

return leaves
