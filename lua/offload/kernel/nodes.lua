--- Lua kernels in graphs and choices.
---
--- A node holds one compiled variant and its arguments. Its range is a param of its own, the anchor,
--- through which the node is found again. When a param that the call read changes in a way that the
--- variant may not allow, or the kernel is reloaded, the call is lowered anew and replaces the old.
local core = require "offload.core"
local bytecode = require "offload.kernel.bytecode"
local Call = require "offload.kernel.calls"
local families = require "offload.kernel.families"
local subscribe = require("offload.compute.params").subscribe

--- A compiled kernel, the anchor, and then the kernel's arguments.
---@class offload.Lowered
---@field [integer] any
---@field kept table<integer, integer> for positions in the list, the old operands that stay there
---@field range table the anchor's new value
---@field commit fun() is called once it has taken effect

--- A number that may change with no new variant, so long as it stays an integer or a float.
---@alias offload.FreeNumber { source: any, kind: string, own: offload.Param? }

---@class offload.LuaNode
---@field kernel offload.KernelState
---@field call offload.Call
---@field anchor offload.Param
---@field operands table<offload.Reading, integer> which operand has each array that is no param's
---@field numbers offload.FreeNumber[]
---@field follow_all fun(values: offload.Values, changes: table) a rule, as in params.lua
---@field follow_numbers fun(values: offload.Values, changes: table) a quicker one, for `numbers`

local nodes = {}

local WEAK_KEYS = { __mode = "k" }

--- The graphs and choices that have a node hold its anchor.
---@type table<offload.Param, offload.LuaNode>
local by_anchor = setmetatable({}, WEAK_KEYS)

--- The anchors that an update put in a choice, which cannot be reached from its node to hold them.
---@type table<offload.Param, true>
local held = {}

---@param node offload.LuaNode
---@param call offload.Call just matched with the member
---@param member offload.Member
---@param own table<integer, offload.Param> the params that stand for formulas, by slot
---@return fun() commit makes the node follow what the call read
local function plan_following(node, call, member, own)
  local numbers, free, others = {}, {}, call.range_params
  for slot = 1, #member.steps do
    local reading = call.slots[slot]
    local source, kind = reading.source, math.type(reading.held)
    if Call.can_change(source) then
      local is_free = kind and not member.is_measured[slot]
      numbers[#numbers + 1] = is_free and { source = source, kind = kind, own = own[slot] } or nil
      Call.find_params(source, is_free and free or others)
      -- The node has a strided array as its span, which does not follow the param by itself.
      if reading.layout and reading.layout.alignment == 0 then core.watch_arrays(source) end
    end
  end
  return function()
    node.call, node.numbers = call, numbers
    subscribe(free, node.follow_numbers)
    subscribe(others, node.follow_all)
  end
end

---@param node offload.LuaNode
---@param call offload.Call whose range has been read
---@return offload.Lowered
local function lower(node, call)
  local member, variant = families.select(node.kernel.family, call)
  local list, operands, own = { member:build(variant), node.anchor, kept = {}, range = call:native_range() }, {}, {}
  for i, input in ipairs(variant.inputs) do
    local reading, argument = input.source == "value" and call.slots[input.slot], false ---@type any, any
    local kind = reading and getmetatable(reading.source)
    if kind == "offload.param" and (math.type(reading.held) or reading.layout and reading.layout.alignment > 0) then
      argument = reading.source
    elseif kind == "offload.formula" then
      own[input.slot] = own[input.slot] or core.api.param(reading.held)
      argument = own[input.slot]
    elseif not node.operands[reading] then
      argument = families.argument(call, input)
    end
    list[2 + i], list.kept[2 + i] = argument, node.operands[reading]
    if reading and reading.layout and kind ~= "offload.param" then operands[reading] = i end
  end
  if call.extend then call:extend(list, member) end
  local follow = plan_following(node, call, member, own)
  call:finish()
  function list.commit()
    node.operands = operands
    follow()
  end
  return list
end

---@param kernel offload.KernelState
---@param call offload.Call
---@param operands table<offload.Reading, integer> of the node that it replaces
---@return offload.Lowered
local function create(kernel, call, operands)
  local node = { kernel = kernel, anchor = core.api.param(call:native_range()), operands = operands }
  function node.follow_all(values, changes)
    if not core.is_operand(node.anchor) then return end
    changes.launches = changes.launches or {}
    changes.launches[node] = lower(node, node.call:copy():begin(values))
  end
  function node.follow_numbers(values, changes)
    for _, number in ipairs(node.numbers) do
      local now = Call.resolve_with(number.source, values)
      if math.type(now) ~= number.kind then return node.follow_all(values, changes) end
      if number.own then table.move({ number.own, now, false }, 1, 3, #changes + 1, changes) end
    end
  end
  local list = lower(node, call)
  list.commit()
  core.note_anchor(node.anchor)
  by_anchor[node.anchor], kernel.nodes[node] = node, true
  return list
end

--- A call as a launch of a compiled kernel.
---@param kernel offload.KernelState
---@param call offload.Call
---@param as_node boolean
---@return any ... the kernel, its range or for a node its anchor, and its arguments
function nodes.lower(kernel, call, as_node)
  if as_node then return table.unpack(create(kernel, call, {})) end
  local member, variant = families.select(kernel.family, call)
  local list = { member:build(variant), call:native_range() }
  for i, input in ipairs(variant.inputs) do list[2 + i] = families.argument(call, input) end
  if call.extend then call:extend(list, member) end
  return table.unpack(list)
end

--- Launches a call that has no kernel of the user's, or in a capture adds its node.
---@param family offload.Family
---@param call offload.Call
function nodes.launch(family, call)
  local function launch(compiled, ...) compiled(...) end
  launch(nodes.lower({ fn = call.fn, family = family, nodes = {} }, call, core.capturing() ~= nil))
end

---@param call offload.Call
---@param kernel offload.KernelState
---@param key any
---@return integer
local function find_argument(call, kernel, key)
  local label, prototype = kernel.family.label, kernel.family.prototype
  for position = 1, type(key) == "string" and prototype and call.count or 0 do
    if bytecode.local_name(prototype, #call.sizes + position - 1, 1) == key then return position end
  end
  if type(key) == "string" then core.fail(("'%s' has no argument named '%s'"):format(label, key)) end
  local position = math.type(key) and math.tointeger(key)
  if not position or position < 1 or position > call.count then
    core.fail(("'%s' has no argument %s; it takes %d"):format(label, key, call.count))
  end
  return position --[[@as integer]]
end

--- What takes a node's place in node:update.
---@param anchor? offload.Param if the node has a Lua kernel
---@param kernel? offload.KernelState
---@param range any
---@param arguments? table
---@param is_in_choice boolean
---@return offload.Lowered
function nodes.update(anchor, kernel, range, arguments, is_in_choice)
  local old = by_anchor[anchor]
  local new_fn = kernel and kernel.fn
  kernel = kernel or old.kernel
  local call = old and old.call:copy() or Call.new(kernel.family.device, kernel.fn, range)
  if new_fn then call:use(new_fn) end
  call.range = range == nil and call.range or range
  call.device = kernel.family.device
  call:begin {}
  local count = 0
  for _ in pairs(arguments or {}) do count = count + 1 end
  if arguments and count == #arguments then call.count = count end
  for key, value in pairs(arguments or {}) do call:give(find_argument(call, kernel, key), value) end
  local list = create(kernel, call, old and old.operands or {})
  for each in pairs(held) do held[each] = core.is_operand(each) or nil end
  held[list[2]] = is_in_choice or nil
  return list
end

--- Gives every node of a kernel its present function, or none of them.
---@param kernel offload.KernelState
function nodes.reload(kernel)
  local launches = {}
  for node in pairs(kernel.nodes) do
    if core.is_operand(node.anchor) then
      local call = node.call:copy()
      call:use(kernel.fn)
      launches[node] = lower(node, call:begin {})
    end
  end
  core.replace_launches { launches = launches }
end

return nodes
