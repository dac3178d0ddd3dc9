--- Expressions that are not computed yet, and the arrays that they wait to read.
---
--- An expression must give the value that it had when written. So the memory under each of its
--- leaves is watched, and before a write there it is computed. One that was used inside another
--- is not: it is marked as changed, so that a temporary never costs an array.
---
--- In a capture any node may come to write those arrays, once a param changes. So an expression that
--- is used again after a node gets a node of its own, back at the point where it was written.
local core = require "offload.core"
local elementwise = require "offload.compute.expressions.elementwise"
local forms = require "offload.compute.expressions.forms"
local params = require "offload.compute.params"
local shapes = require "offload.compute.shapes"
local types = require "offload.compute.types"

---@class offload.Term what an operation can take: a leaf, or an expression not yet computed
---@field _form offload.Form
---@field _shape offload.SharedShape
---@field _device offload.Device
---@field _operands any[]|false leaves, and numbers or params, in the form's order
---@field _scope? table|false
---@field _recipe? offload.Recipe|false how it was written, if its form or its numbers depend on params
---@field _failure? string why its kernel could not be built while it still had its inputs
---@field _value? offload.Array|false once computed
---@field _plain boolean its arrays are distinct, watched, and laid out like it, on a device with f64

---@class offload.Leaf: offload.Term
---@field array offload.Array
---@field argument any the array, or in a capture the param that holds it
---@field param? offload.Param the one that it follows
---@field span? offload.Param for a strided one that follows a param: all the memory that it spans
---@field dense boolean
---@field guard { changed: boolean, readers: table<offload.Term, true>? }
---@field unwatched? "aliased"|"external" others may write its memory unseen

local result = core.result

local pending = {}

--- Expressions that nothing has used, each with its place in the order of writing.
---@type table<offload.Term, integer>
local roots = setmetatable({}, { __mode = "k" })
pending.roots, pending.order = roots, { last = 0 }

--- Roots that have outlived a write to other memory. Each is among the `readers` of its guards,
--- so that a write does not cost more with every expression that a script keeps.
---@type table<offload.Term, integer>
local parked = setmetatable({}, { __mode = "k" })

local WEAK_KEYS = { __mode = "k" }

---@type table<any, offload.Leaf>
local leaves = setmetatable({}, { __mode = "k" })
pending.leaves = leaves

--- Device scalars: the 0-d arrays that captured reductions give in place of Lua numbers, and expressions
--- of only those and numbers. They promote as numbers do.
---@type table<any, true>
local scalars = setmetatable({}, WEAK_KEYS)
pending.scalars = scalars

--- The one-element results of reductions, with what each read and the count of nodes after it, if
--- a capture made it. A loop cannot compute such a flag again, so it looks here for one that is out of date.
---@type table<offload.Array, { operands: any[]?, nodes: integer? }>
pending.reduced = setmetatable({}, WEAK_KEYS)

local guards = setmetatable({}, { __mode = "v" })

---@param array offload.Array
---@return offload.Leaf
local function create_leaf(array)
  local key, dtype, sizes, device, dense, unwatched = core.watch(array)
  local guard = guards[key]
  if not guard or guard.changed then guard = { changed = false } end
  guards[key] = guard
  local leaf = {
    _form = forms.array[types.all[dtype]], _shape = shapes.of(sizes), _device = device, _operands = false,
    array = array, argument = array, dense = dense, guard = guard, unwatched = unwatched,
    _plain = dense and not unwatched and not scalars[array] and types.widest_float(device).size == 8,
  }
  leaf._operands = { leaf }
  return leaf
end

---@param array offload.Array
---@return offload.Leaf
function pending.leaf(array)
  local leaf = leaves[array]
  if leaf and not leaf.guard.changed then return leaf end
  leaf = create_leaf(array)
  leaves[array] = leaf
  return leaf
end

--- A leaf that follows a param from run to run.
---@param param any
---@param array offload.Array its value now
---@return offload.Leaf
function pending.param_leaf(param, array)
  local leaf = create_leaf(array)
  leaf.param, leaf.argument = param, leaf.dense and core.tie_layout(param) or param
  if leaf.dense then return leaf end
  leaf.span = core.tie_layout(params.view(param, core.span))
  -- A kernel is given the strides as plain numbers.
  local strides, sizes = table.concat(core.strides(array), " "), leaf._shape.sizes
  local present = {}
  params.held_by(param, present)
  params.watch(present, function(values)
    local held = params.held_by(param, values)
    if getmetatable(held) == "offload.array" and shapes.of(held.shape) == shapes.of(sizes)
      and table.concat(core.strides(held), " ") == strides then return end
    core.fail "this param is a strided operand of a captured expression, so it must keep its shape and strides"
  end)
  return leaf
end

--- For each graph, the present stretch of its capture: one in which no node writes an older array.
--- A stretch that has ended has a `place`, which is the number of the node that came after it.
local scopes = setmetatable({}, WEAK_KEYS)

---@return table|false scope false outside a capture
function pending.scope()
  local capture, graph = core.capturing()
  if not capture then return false end
  local scope = scopes[graph]
  if scope and scope.capture == capture and not scope.place then return scope end
  scope = { capture = capture }
  scopes[graph] = scope
  return scope
end

--- Whether work returns its node. In a graphed function it returns what it does outside a capture.
---@return boolean
function pending.returns_nodes()
  local capture, graph = core.capturing()
  return capture ~= nil and graph ~= core.graphed
end

--- Where the term was written, if that was in an earlier stretch of the present capture.
---@param term offload.Term
---@param now table
---@return integer?
function pending.place_of(term, now)
  local own = term._scope
  return own and own.capture == now.capture and own.place or nil
end

--- Takes a term for use inside other work. Raises if it can no longer give its value.
---@param term offload.Term
---@param now table|false the present scope
function pending.use(term, now)
  local operands = term._operands --[[@as any[] ]]
  if roots[term] or parked[term] then
    roots[term], parked[term] = nil, nil
    if term._scope == now then return end
  end
  local changed = term._scope ~= nil and term._scope ~= now
  for i = 1, #operands do
    changed = changed or type(operands[i]) == "table" and operands[i].guard.changed
  end
  if changed then
    if rawget(term, "_failure") then error(term._failure, 0) end
    core.fail("this expression was used inside another (or in assign or a reduction), "
      .. "and its inputs may have changed since; call :eval() on it where it is written to keep its value")
  end
end

-- Open while an expression is computed in a capture: that writes only a new array.
local evaluation = setmetatable({ open = false }, { __close = function(self) self.open = false end })

--- Adds the nodes that compute a term into a new array: at `place`, or else at the end.
---@param term offload.Term
---@param value offload.Array
---@param place? integer
local function capture(term, value, place)
  for _, operand in ipairs(term._operands --[[@as any[] ]]) do
    if type(operand) == "table" then core.strides(operand.array) end -- raises if it was closed since
  end
  local first, _ <close> = core.count_nodes(), evaluation
  evaluation.open = true
  elementwise.run(term._device, term._form, params.bind(term), term._shape, value)
  if place then core.move_back(first, place) end
end

--- Computes an expression into a new array, which it stands for from then on.
---@param term offload.Term
---@return offload.Array
function pending.evaluate(term)
  local value = term._value
  if value then return value end
  local device, form, shape, operands = term._device, term._form, term._shape, term._operands --[[@as any[] ]]
  -- It stays a root until it has its value, so a failure here loses nothing.
  local plain = term._plain and roots[term] and not core.capturing()
  local now = not plain and pending.scope()
  local place = now and pending.place_of(term, now) or nil
  if not (plain or place or (roots[term] or parked[term]) and term._scope == now) then pending.use(term, now) end
  value = result(device, shape.sizes[2] and shape.sizes or shape.sizes[1] or shape.sizes, form.type.name)
  if plain then
    elementwise.run_plain(device, form, operands, shape, value)
  elseif now then
    capture(term, value, place)
  else
    elementwise.run(device, form, operands, shape, value)
  end
  term._value, term._operands, roots[term] = value, false, nil
  if not plain then
    parked[term], scalars[value] = nil, scalars[term]
    rawset(term, "_recipe", false)
  end
  return value
end

---@param term offload.Term
---@param guard table
---@return boolean
local function reads(term, guard)
  for _, operand in ipairs(term._operands --[[@as any[] ]]) do
    if type(operand) == "table" and operand.guard == guard then return true end
  end
  return false
end

local function in_order(a, b) return (roots[a] or parked[a]) < (roots[b] or parked[b]) end

---@param term offload.Term
local function park(term)
  parked[term], roots[term] = roots[term], nil
  for _, operand in ipairs(term._operands --[[@as any[] ]]) do
    if type(operand) == "table" then
      operand.guard.readers = operand.guard.readers or setmetatable({}, WEAK_KEYS)
      operand.guard.readers[term] = true
    end
  end
end

--- Makes an expression one that is never computed for its own sake.
---@param term offload.Term
function pending.forget(term) roots[term], parked[term] = nil, nil end

---@param problem any
---@return boolean
local function lacks_memory(problem) return type(problem) == "string" and problem:find "out of memory" ~= nil end

--- Computes a root whose inputs are about to change. One whose kernel cannot be built must not stand
--- in the way of every write, so it keeps the error for whoever reads it.
---@param term offload.Term
local function save(term)
  local computed, problem = pcall(pending.evaluate, term)
  if computed then return end
  local text = type(problem) == "string" and problem or ""
  local lasting = text:find "building a program is not allowed" or text:find "cannot compile"
  if not lasting or text:find "interrupted" or lacks_memory(text) then error(problem, 0) end
  pending.forget(term)
  rawset(term, "_failure", problem)
end

---@param now table|false
---@param guard? table
---@param waiting? table<offload.Term, any>|false parked roots
local function evaluate_due(now, guard, waiting)
  local due = {}
  for term in pairs(waiting or {}) do
    if parked[term] then due[#due + 1] = term end
  end
  for term in pairs(roots) do
    if term._scope == now and (not guard or reads(term, guard)) then
      due[#due + 1] = term
    elseif not (now or term._scope) then
      park(term)
    end
  end
  table.sort(due, in_order)
  for _, term in ipairs(due) do save(term) end
end

--- Computes the roots of a scope that read the guarded memory, or with no guard all of them.
---@param now table|false
---@param guard? table
local function settle(now, guard)
  local waiting = not now and (not guard and parked or guard and guard.readers)
  if not (waiting or next(roots)) then return end
  local computed, problem = pcall(evaluate_due, now, guard, waiting)
  if not computed and lacks_memory(problem) then
    -- The script may have dropped the expression, which only the attempt itself kept alive.
    collectgarbage()
    computed, problem = pcall(evaluate_due, now, guard, waiting)
  end
  if computed then return end
  error(lacks_memory(problem) and problem .. "; that is for an expression which must be computed before its operand "
    .. "changes, so close it if it is not needed" or problem, 0)
end

--- Called before a launch, copy or fill is captured.
function core.before_node()
  if evaluation.open then return end
  core.before_write(nil)
end

--- Called before watched memory is written, or with nil where anything may be.
---@param key? lightuserdata
function core.before_write(key)
  local guard, now = key and guards[key], pending.scope()
  if key and not guard then return end
  settle(now, guard)
  if key and guard then
    guard.changed, guards[key] = true, nil
  elseif now then
    now.place = core.count_nodes()
  end
end

return pending
