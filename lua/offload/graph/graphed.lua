--- dev:graphed: a function that is captured at its first call, and patched and run at the later ones.
local core = require "offload.core"
local assumptions = require "offload.graph.assumptions"
local check_options = require "offload.compute.options"
local inputs = require "offload.graph.inputs"
local outer = require "offload.graph.outer"
local outputs = require "offload.graph.outputs"
local stores = require "offload.graph.stores"

local capturing, match, relocate, unchanged = core.capturing, inputs.match, core.relocate, core.unchanged
local close_array, empty, pack = core.methods.array.close, core.methods.device.empty, table.pack
local run, set_param = core.methods.graph.run, core.methods.param.set

local MOST_KEPT, MOST_TRIALS = 8, 8

---@class offload.graphed.Capture
---@field graph offload.Graph
---@field count integer|false of arguments; false if it suits no further call
---@field slots offload.graphed.Slot[]
---@field numbers integer[] the slots that have params
---@field observer offload.graphed.Observer until it is chosen
---@field stores offload.graphed.Store[] until then: what it stored in outer variables that have no slots
---@field assumptions offload.graphed.Assumptions|false false if there are none
---@field distinct table<any, true>|false the tables and arrays that it cannot take; false if there are none
---@field variables offload.graphed.Variables
---@field relocation any
---@field arrays integer[] the slots with arrays
---@field anchors integer[] those, and then the places after the slots that the fresh blocks have in a call's values
---@field fresh { device: offload.Device, size: integer, options: table?, overwritten: boolean }[] for the results
---@field outputs offload.graphed.Outputs|false false if there are none

---@class offload.graphed.State
---@field device offload.Device
---@field fn function
---@field positions table<integer, true> of the fixed arguments
---@field carried offload.graphed.Store[] the outer variables that have slots
---@field kept offload.graphed.Capture[]|false the last used first; false once closed
---@field captures integer
---@field calls integer

--- Calls `fn` in the present capture, so that calls return what they do outside one.
---@param fn function
---@param ... any
---@return any ...
local function call_inline(fn, ...)
  local was = core.graphed
  local _ <close> = setmetatable({}, { __close = function() core.graphed = was end })
  core.graphed = select(2, capturing())
  return fn(...)
end

-- ---- Capturing ----

--- Makes the blocks that hold results anchors too, so that each call has its own.
---@param capture offload.graphed.Capture
---@param anchors offload.Array[]
---@param made table<lightuserdata, boolean>
local function anchor_results(capture, anchors, made)
  local returned = {}
  for _, array in ipairs(capture.outputs.arrays) do
    local block, _, _, size = core.place(array)
    if made[block] ~= nil and not returned[block] then
      returned[block], anchors[#anchors + 1] = true, core.block_of(array)
      local kind = array.kind
      table.insert(capture.anchors, #capture.slots + #capture.fresh + 1)
      local options = kind ~= "device" and { kind = kind } or nil
      table.insert(capture.fresh, { device = array.device, size = size, options = options, overwritten = made[block] })
    end
  end
end

---@param capture offload.graphed.Capture
local function discard(capture)
  stores.undo(capture.stores)
  capture.graph:close()
  if capture.relocation then capture.relocation:close() end
end

--- The objects for which a copy or a stand-in would not do. Stores to a copy would not show in an outer table, nor the
--- reverse.
---@param capture offload.graphed.Capture
---@return table<any, true>|false
local function find_distinct(capture)
  local observer = capture.observer
  local distinct, takes_table = observer.distinct, false
  for _, slot in ipairs(capture.slots) do takes_table = takes_table or slot.kind == "table" end
  if takes_table and (capture.outputs and capture.outputs.stores[1] or capture.stores[1]) then
    for value in pairs(observer.search.seen) do distinct[value] = type(value) == "table" or nil end
  end
  for _, store in ipairs(capture.stores) do
    if type(store.now) == "table" then observer:distinguish(observer.originals[store.now]) end
  end
  return next(observer.originals) ~= nil and next(distinct) ~= nil and distinct
end

--- Captures the function once, and raises what it raises.
---@param state offload.graphed.State
---@param capture offload.graphed.Capture with its graph and its slots
---@param values any[] of the slots
local function fill(state, capture, values)
  local arrays = {}
  for i, slot in ipairs(capture.arrays) do arrays[i], capture.anchors[i] = values[slot], slot end
  local slots, anchors, made, stands_in = capture.slots, inputs.stand_ins(arrays), {}, {}
  local given, roots = inputs.replace(slots, anchors), { state.fn }
  for _, anchor in ipairs(anchors) do stands_in[core.place(anchor)] = true end
  for _, slot in ipairs(slots) do roots[#roots + 1] = slot.kind == "fixed" and slot.value or slot.metatable end
  local search = outer.find(roots)
  local Observer = require "offload.graph.observer" -- loaded late, like the translator
  local observer = Observer.new(search, slots, values, given)
  local made_outside = core.made
  local _ <close> = setmetatable({}, { __close = function() core.made = made_outside end })
  capture.observer = observer
  local finished, problem = pcall(capture.graph.capture, capture.graph, function()
    local _ <close> = stores.lend(slots, given)
    core.made = made
    local results = observer:call(call_inline, state.fn, table.unpack(given, 1, capture.count))
    capture.outputs = outputs.describe(results, slots, given, function(block)
      return made[block] ~= nil or stands_in[block] ~= nil
    end, search)
  end)
  for i, slot in ipairs(slots) do
    if slot.kind == "table" then inputs.disown(given[i]) end
  end
  capture.assumptions = next(observer.assumptions) ~= nil and observer.assumptions
  capture.stores, capture.variables = stores.find(search, slots)
  capture.distinct = find_distinct(capture)
  if not finished then error(problem, 0) end
  anchor_results(capture, anchors, made)
  capture.relocation = core.relocation(capture.graph, anchors, capture.outputs.arrays, made)
  capture.outputs.arrays = nil
  for _, anchor in ipairs(anchors) do anchor:close() end
end

--- Whether a table or an array among the arguments must be taken by its identity.
---@param capture offload.graphed.Capture
---@param values table
---@param objects? table<any, true> gains each of those
---@return boolean
local function takes_distinct(capture, values, objects)
  local found, distinct = false, capture.distinct --[[@as table]]
  for i, slot in ipairs(capture.slots) do
    if slot.kind ~= "fixed" and distinct[values[i]] then
      found = true
      if objects then objects[values[i]] = true end
    end
  end
  return found
end

--- What no slot or variable describes can be repeated only by calling the function again.
---@param capture offload.graphed.Capture
---@return boolean
local function is_repeatable(capture) return not (capture.stores[1] or capture.observer.reads_hidden) end

--- After a capture has raised, fixes more of its numbers: Lua may need the value of one, as it does for a
--- loop's limit or a shape. Those are mostly integers, so floats are fixed last.
---@param capture offload.graphed.Capture
---@param fixing offload.graphed.Fixing
---@return boolean found
local function fix_more(capture, fixing)
  if fixing.trial then
    fixing.loose[fixing.trial], fixing.trial = nil, nil
    return true
  end
  fixing.loose = {}
  for _, i in ipairs(capture.numbers) do
    if capture.slots[i].kind == "integer" then fixing.integer = true return true end
  end
  fixing.float = true
  return capture.numbers[1] ~= nil
end

---@param state offload.graphed.State
---@param values table from table.pack
---@param fixing offload.graphed.Fixing
---@return offload.graphed.Capture
local function create_capture(state, values, fixing)
  local slots = inputs.describe(values, fixing)
  local capture = {
    graph = state.device:graph(), count = values.n, slots = slots, numbers = {}, arrays = {}, anchors = {}, fresh = {},
    stores = {},
  }
  for i, slot in ipairs(slots) do
    if slot.param then table.insert(capture.numbers, i) end
    if slot.kind == "array" then table.insert(capture.arrays, i) end
  end
  local finished, problem = pcall(fill, state, capture, values)
  local interrupted = type(problem) == "string" and problem:find "interrupted"
    or capture.observer and capture.observer.missed
  local again = finished and capture.observer.catches and capture.numbers[1] ~= nil
  if again then fixing.integer, fixing.float, fixing.loose = true, true, {} end
  again = not interrupted and capture.distinct and takes_distinct(capture, values, fixing.objects) or again
  again = again or finished and stores.carry(capture.stores, state.carried)
  if finished and not again then finished, problem = pcall(stores.check, capture.stores, state.carried) end
  if finished and not again then
    local found = capture.outputs --[[@as offload.graphed.Outputs]]
    capture.outputs = (found.results[1] or found.stores[1]) and found or false
    return capture
  end
  discard(capture)
  if not again and (interrupted or not fix_more(capture, fixing)) then error(problem, 0) end
  return create_capture(state, values, fixing)
end

--- An error does not tell which integer Lua needed. So where all were fixed, each is tried as a param again.
---@param state offload.graphed.State
---@param values table from table.pack
---@param fixing offload.graphed.Fixing
---@return offload.graphed.Capture
local function create_loosest_capture(state, values, fixing)
  local capture, integers = create_capture(state, values, fixing), {}
  if not fixing.integer or fixing.float or not is_repeatable(capture) then return capture end
  for i, slot in ipairs(capture.slots) do
    if math.type(slot.value) == "integer" and not slot.fixed then integers[#integers + 1] = i end
  end
  if #integers == 1 or #integers > MOST_TRIALS then return capture end
  for _, i in ipairs(integers) do
    discard(capture)
    fixing.loose[i], fixing.trial = true, i
    capture, fixing.trial = create_capture(state, values, fixing), nil
  end
  return capture
end

-- ---- Calling ----

--- Moves a capture to a call's arrays, and to new blocks for its results.
---@param capture offload.graphed.Capture
---@param values table
---@return boolean fits
local function relocate_with_results(capture, values)
  if not core.anchors_alike(capture.relocation, values, capture.arrays) then return false end
  local fresh, first = capture.fresh, #capture.slots
  for i = 1, #fresh do
    local block = fresh[i]
    values[first + i] = empty(block.device, block.size, "u8", block.options)
  end
  local fits = relocate(capture.relocation, values, capture.anchors)
  for i = 1, #fresh do
    if fits and fresh[i].overwritten then core.will_overwrite(values[first + i]) end
    close_array(values[first + i])
  end
  return fits
end

--- Patches a capture for a call, and adds the values of its other slots to the arguments.
---@param capture offload.graphed.Capture
---@param values table from table.pack
---@return boolean suits
local function patch(capture, values)
  local slots, variables, numbers = capture.slots, capture.variables, capture.numbers
  if capture.count ~= values.n or not (unchanged(variables, variables.n) and match(slots, values)) then
    return false
  end
  for i = 1, #numbers do
    local slot, value = slots[numbers[i]], values[numbers[i]]
    if value ~= slot.value or value == 0 and not core.identical(value, slot.value) then
      -- A new capture either takes a value that this one refuses, or raises as the function does.
      if not pcall(set_param, slot.param, value) then return false end
      slot.value = value
    end
  end
  if capture.assumptions and not assumptions.hold(capture.assumptions) then return false end
  if capture.distinct and takes_distinct(capture, values) then return false end
  if capture.fresh[1] then return relocate_with_results(capture, values) end
  return relocate(capture.relocation, values, capture.anchors)
end

--- Finds or makes the capture for a call that the last one does not suit, patches it, and puts it first.
---@param state offload.graphed.State
---@param values table from table.pack
local function choose(state, values)
  local kept = state.kept --[[@as offload.graphed.Capture[] ]]
  local first = 2
  if kept[1] and not kept[1].count then first = 1 discard(table.remove(kept, 1)) end
  for i = first, #kept do
    if patch(kept[i], values) then return table.insert(kept, 1, table.remove(kept, i)) end
  end
  local fixing = { positions = state.positions, objects = {}, loose = {}, carried = state.carried }
  local capture = create_loosest_capture(state, values, fixing)
  if not patch(capture, values) then
    -- The function also reaches an argument's memory in another way, so it must see the array itself.
    discard(capture)
    fixing.arrays = true
    capture = create_capture(state, values, fixing)
    if not patch(capture, values) then core.fail "a graphed function's arguments changed while it was captured" end
  end
  if not is_repeatable(capture) then capture.count = false end
  capture.stores, capture.observer, state.captures = {}, nil, state.captures + 1
  table.insert(kept, 1, capture)
  if kept[MOST_KEPT + 1] then discard(table.remove(kept)) end
end

---@type table<offload.Graphed, offload.graphed.State>
local states = setmetatable({}, { __mode = "k" })

---@param graphed any
---@return offload.graphed.State
local function state_of(graphed)
  return states[graphed] or core.fail "expected a graphed function (methods are called with ':')"
end

local methods = {}
core.table_methods.graphed = methods

function methods.stats(graphed)
  local state = state_of(graphed)
  return { captures = state.captures, calls = state.calls }
end

function methods.close(graphed)
  local state = state_of(graphed)
  for _, capture in ipairs(state.kept or {}) do discard(capture) end
  state.kept = false
end

local Graphed = {
  __name = "offload.graphed", __metatable = "offload.graphed", __index = methods, __close = methods.close,
}

function Graphed.__call(graphed, ...)
  local state = states[graphed]
  local kept = state.kept
  if not kept then return core.fail "this graphed function is closed" end
  if capturing() then return call_inline(state.fn, ...) end
  local values = pack(...)
  if not (kept[1] and patch(kept[1], values)) then choose(state, values) end
  local capture = kept[1]
  state.calls = state.calls + 1
  run(capture.graph)
  if capture.outputs then return outputs.deliver(capture.outputs, values, capture.relocation) end
end

function Graphed.__tostring(graphed) return "graphed function on " .. states[graphed].device.id end

---@param device offload.Device
---@param fn function
---@param options? table
---@return offload.Graphed
return function(device, fn, options)
  if getmetatable(device) ~= "offload.device" then core.fail "expected a device (methods are called with ':')" end
  fn = states[fn] and states[fn].fn or fn
  if type(fn) ~= "function" then core.fail(("graphed takes a function, got a %s"):format(type(fn))) end
  local fixed, positions = check_options(options, "fixed").fixed or {}, {}
  for _, position in pairs(type(fixed) == "table" and fixed or { false }) do
    if math.type(position) ~= "integer" or position < 1 then
      core.fail "the option 'fixed' is a list of the positions of arguments, such as { 2 }"
    end
    positions[position --[[@as integer]]] = true
  end
  local graphed = setmetatable({}, Graphed)
  states[graphed] = {
    device = device, fn = fn, positions = positions, carried = {}, kept = {}, captures = 0, calls = 0,
  }
  outer.functions[graphed] = fn
  return graphed
end
