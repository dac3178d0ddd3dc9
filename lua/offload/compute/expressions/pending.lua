--- Computing an expression, and where in a capture that is done.
---
--- In a capture any node may come to write an expression's arrays, once a param changes. So an
--- expression that is used after a later node gets a node of its own, back at the point where it was written.
local core = require "offload.core"
local elementwise = require "offload.compute.expressions.elementwise"
local leaves = require "offload.compute.expressions.leaves"
local params = require "offload.compute.params"

---@class offload.Term what an operation can take: a leaf, or an expression not yet computed
---@field _form offload.Form
---@field _shape offload.SharedShape
---@field _device offload.Device
---@field _operands any[]|false leaves, and numbers or params, in the form's order
---@field _scope? offload.Scope|false
---@field _recipe? offload.Recipe|false how it was written, if its form or its numbers depend on params
---@field _read_only? true it is a copy where a script may expect a view
---@field _used_at? integer|false the count of passes when it was first used
---@field _value? offload.Array|false once computed

---@class offload.Scope a stretch of a capture in which no node writes an older array
---@field capture integer
---@field graph offload.Graph
---@field place? integer once it has ended, the number of the node that came after it
---@field unused table<offload.Term, integer> its expressions that nothing has taken in, numbered as written
---@field waiting table<offload.Term, integer> likewise, all of its capture's that are not computed

local capturing, result = core.capturing, core.result

local pending = {}

local WEAK_KEYS = { __mode = "k" }

--- Device scalars: the 0-d arrays that captured reductions give in place of Lua numbers, and expressions
--- of only those and numbers. They promote as numbers do.
---@type table<any, true>
local scalars = setmetatable({}, WEAK_KEYS)
pending.scalars, core.scalars = scalars, scalars

--- The one-element results of reductions, with what each read and the count of nodes after it, if
--- a capture made it. A loop cannot compute such a flag again, so it looks here for one that is out of date.
---@type table<offload.Array, { operands: any[]?, nodes: integer? }>
pending.reduced = setmetatable({}, WEAK_KEYS)

--- For each graph, the latest scope of each of its open captures.
---@type table<offload.Graph, table<integer, offload.Scope>>
local scopes = setmetatable({}, WEAK_KEYS)

---@return offload.Scope|false scope false outside a capture
function pending.scope()
  local capture, graph = capturing()
  if not capture then return false end
  scopes[graph] = scopes[graph] or {}
  local last = scopes[graph][capture]
  if last and not last.place then return last end
  scopes[graph][capture] = {
    capture = capture, graph = graph, unused = setmetatable({}, WEAK_KEYS),
    waiting = last and last.waiting or setmetatable({}, WEAK_KEYS),
  }
  return scopes[graph][capture]
end

--- Whether work returns its node. In a graphed function it returns what it does outside a capture.
---@return boolean
function pending.returns_nodes()
  local capture, graph = capturing()
  return capture ~= nil and graph ~= core.graphed
end

local written = 0

--- Notes an expression that a capture has just written.
---@param term offload.Term
---@param scope offload.Scope
function pending.add(term, scope)
  written = written + 1
  scope.unused[term], scope.waiting[term] = written, written
end

--- Makes an expression one that is never computed for its own sake.
---@param term offload.Term
function pending.forget(term)
  local scope = term._scope
  if scope then scope.unused[term], scope.waiting[term] = nil, nil end
end

-- Open while an expression is computed in a capture: that writes only a new array.
local evaluation = setmetatable({ open = false }, { __close = function(self) self.open = false end })

--- Computes a term into a new array, in the scope where it was written.
---@param term offload.Term
local function compute(term)
  local device, form, shape, scope = term._device, term._form, term._shape, term._scope
  local value = result(device, shape.sizes[2] and shape.sizes or shape.sizes[1] or shape.sizes, form.type.name)
  if scope then
    local first, _ <close> = core.count_nodes(), evaluation
    evaluation.open = true
    elementwise.run(device, form, params.bind(term), shape, value)
    if scope.place then core.move_back(first, scope.place) end
    pending.forget(term)
  else
    elementwise.run(device, form, term._operands --[[@as any[] ]], shape, value)
  end
  if rawget(term, "_read_only") then core.make_read_only(value) end
  term._value, term._operands, term._recipe = value, false, false
  if scalars[term] then scalars[value] = true end
end

--- Computes an expression into a new array, which it stands for from then on.
---@param term offload.Term
---@return offload.Array
function pending.evaluate(term)
  if term._value then return term._value --[[@as offload.Array]] end
  local scope = term._scope or nil
  if capturing() == (scope and scope.capture) then
    compute(term)
  elseif not core.within(scope and scope.capture, scope and scope.graph, compute, term) then
    core.fail "this expression has no value, as the capture in which it was written failed"
  end
  return term._value --[[@as offload.Array]]
end

---@param numbered table<offload.Term, integer>
local function evaluate_in_order(numbered)
  local terms = {}
  for term in pairs(numbered) do terms[#terms + 1] = term end
  table.sort(terms, function(a, b) return numbered[a] < numbered[b] end)
  for _, term in ipairs(terms) do pending.evaluate(term) end
end

--- Ends the present scope.
local function end_scope()
  local scope = pending.scope()
  if not scope then return end
  if next(scope.unused) then evaluate_in_order(scope.unused) end
  scope.place = core.count_nodes()
end

--- Called before a launch, copy or fill is captured.
function core.before_node()
  if not evaluation.open then end_scope() end
end

--- Called before watched memory is written, or with nil before a capture adds what may write anything.
---@param key? lightuserdata
function core.before_write(key)
  if not key then return end_scope() end
  local guard = leaves.guard_of(key)
  if guard then core.within(nil, nil, guard.before_write or leaves.release, guard) end
end

--- Called as a capture ends. The expressions that outlive it get their nodes.
function core.after_capture()
  local capture, graph = capturing()
  local scope = scopes[graph] and scopes[graph][capture]
  if not scope then return end
  end_scope()
  if next(scope.waiting) then core.collect_cheaply(1) end
  if next(scope.waiting) then core.collect() end
  evaluate_in_order(scope.waiting)
  scopes[graph][capture] = nil
end

return pending
