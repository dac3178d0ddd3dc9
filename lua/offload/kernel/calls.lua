--- One call of a Lua kernel: its range, its arguments, and what its function captures.
---
--- Each value is read once and remembered, so a node of a graph can be worked out again later, when
--- only its params have changed.
local core = require "offload.core"
local copy_of = require("offload.kernel.values").copy
local params = require "offload.compute.params"

--- A value as it was read.
---@class offload.Reading
---@field source any before it was resolved: a param, say
---@field held any
---@field class integer
---@field identity any
---@field layout? { size: integer[], stride: integer[], alignment: integer, dtype: string, device: offload.Device }

---@class offload.Call
---@field device offload.Device
---@field fn function
---@field range any as it was given
---@field given any[] the arguments
---@field count integer of those
---@field sizes integer[] of the range
---@field group integer[] empty unless it was given
---@field values offload.Values of the params that it has looked at
---@field range_params table<offload.Param, true>
---@field slots offload.Reading[] by the steps of the translation that it was last matched with
---@field remembered table<any, table<any, offload.Reading>> by what they were read from, and their key
---@field coordinates? string[] OpenCL C for a point's position, where that is not the work-item's
---@field extend? fun(call: offload.Call, launch: any[], member: offload.Member) appends the shell's arguments
---@field elementwise? fun(t: offload.Translation, arguments: offload.Value[]): offload.Value[]
local Call = {}
Call.__index = Call

local RANGE = "a range is a number, a shape or an array, got %s"
local LENGTH, NO_PARENT, WEAK_KEYS = {}, {}, { __mode = "k" }

---@param value any
---@return boolean
function Call.can_change(value)
  local kind = getmetatable(value)
  return kind == "offload.param" or kind == "offload.formula"
end

--- What a param, a formula or an expression stands for.
---@param value any
---@param values offload.Values
---@return any
function Call.resolve_with(value, values)
  local kind = getmetatable(value)
  if kind == "offload.formula" then return params.value_of(value, values) end
  if kind == "offload.expression" then return value:eval() end
  if kind == "offload.param" then return params.held_by(value, values) end
  return value
end

---@param value any
---@return any
function Call:resolve(value) return Call.resolve_with(value, self.values) end

--- Adds the params that a value depends on to a set.
---@param value any
---@param found table<offload.Param, true>
function Call.find_params(value, found)
  local values = {}
  if Call.can_change(value) then Call.resolve_with(value, values) end
  for source in pairs(values) do found[source] = type(source) == "userdata" or nil end
end

---@param list any
---@param what string
---@param least integer
---@return integer[]
function Call:read_sizes(list, what, least)
  local sizes = {}
  Call.find_params(list, self.range_params)
  list = self:resolve(list)
  for i, item in ipairs(type(list) == "table" and list or { list }) do
    Call.find_params(item, self.range_params)
    local size = self:resolve(item)
    sizes[i] = math.type(size) and math.tointeger(size)
    if not sizes[i] or sizes[i] < least then
      core.fail(("a %s size must be an integer of %d or more, got %s"):format(what, least, size))
    end
  end
  return sizes
end

--- Reads the range, with these values for params that are about to change.
---@param values offload.Values
---@return offload.Call self
function Call:begin(values)
  self.values, self.slots, self.group, self.range_params = values, {}, {}, {}
  Call.find_params(self.range, self.range_params)
  local range = getmetatable(self.range) == "offload.expression" and self.range.shape or self:resolve(self.range)
  if getmetatable(range) == "offload.array" then range = range.shape end
  if not math.type(range) and (type(range) ~= "table" or getmetatable(range)) then
    core.fail(RANGE:format(range == nil and "nil" or "a " .. type(range)))
  end
  self.sizes = self:read_sizes(range, "range's", 0)
  for key in pairs(type(range) == "table" and range or {}) do
    if key ~= "group" and not self.sizes[key] then
      core.fail(RANGE:format(("a table with the key '%s' (a range's only option is 'group')"):format(key)))
    end
  end
  if type(range) == "table" and range.group ~= nil then
    self.group = self:read_sizes(range.group, "group's", 1)
    if #self.group ~= #self.sizes or #self.sizes > 3 then
      core.fail(("the range has %d dimensions, but its group has %d; a group has at most 3"):format(#self.sizes,
        #self.group))
    end
  end
  core.check_shape(self.sizes)
  -- The caller may change its table, or close its array, but a param or a formula is followed.
  if not Call.can_change(self.range) then
    local group = type(range) == "table" and range.group or nil
    self.range = type(range) == "table" and table.move(range, 1, #self.sizes, 1, {}) or { range }
    self.range.group = type(group) == "table" and not getmetatable(group) and { table.unpack(group) } or group
  end
  return self
end

---@param device offload.Device
---@param fn function
---@param range any
---@param ... any
---@return offload.Call
function Call.new(device, fn, range, ...)
  local call = {
    device = device, fn = fn, range = range, given = { ... }, count = select("#", ...),
    remembered = setmetatable({}, WEAK_KEYS),
  }
  return setmetatable(call, Call):begin {}
end

---@param source any
---@return offload.Reading
function Call:describe(source)
  local held = self:resolve(source)
  local reading = { source = source, held = held }
  reading.class, reading.identity = core.classify(held)
  if getmetatable(held) == "offload.array" then
    reading.layout = {
      size = held.shape, stride = core.strides(held), alignment = core.alignment(held), dtype = held.dtype,
      device = held.device,
    }
  end
  return reading
end

--- Fills a slot.
---@param slot integer
---@param step offload.Step
---@return offload.Reading
function Call:read(slot, step)
  local how, parent = step.how, step.parent and self.slots[step.parent].held or NO_PARENT
  local key, known = how == "given" and slot or how == "length" and LENGTH or step.key, self.remembered[parent] or {}
  local reading = known[key]
  if not reading then
    local source = slot == 1 and self.fn or self.given[slot - 1]
    if how == "upvalue" then source = core.upvalue(parent, key) end
    if how == "field" then source = parent[key] end
    reading = self:describe(how == "length" and #parent or source)
  elseif Call.can_change(reading.source) then
    reading = self:describe(reading.source)
  end
  -- A param lets go of its old value, and so must this.
  known[key] = Call.can_change(reading.source) and { source = reading.source } or reading
  self.remembered[parent], self.slots[slot] = known, reading
  return reading
end

--- Lets go of the values of params.
function Call:finish() self.values, self.slots = {}, {} end

--- A call that can be changed while this one stays as it is.
---@return offload.Call
function Call:copy()
  local copy = setmetatable(copy_of(self), Call)
  copy.given, copy.remembered = copy_of(self.given), setmetatable(copy_of(self.remembered), WEAK_KEYS)
  copy.remembered[NO_PARENT] = copy_of(self.remembered[NO_PARENT] or {})
  return copy
end

---@param position integer
---@param value any
function Call:give(position, value)
  self.given[position] = value
  if self.remembered[NO_PARENT] then self.remembered[NO_PARENT][position + 1] = nil end
end

--- Changes the function. What it captures is read afresh.
---@param fn function
function Call:use(fn)
  self.fn, self.remembered = fn, setmetatable({ [NO_PARENT] = self.remembered[NO_PARENT] }, WEAK_KEYS)
  self:give(0, nil)
end

--- Whether the call has what a translation was made for.
---@param steps offload.Step[]
---@return boolean
function Call:matches(steps)
  for slot, step in ipairs(steps) do
    local reading = self:read(slot, step)
    local identity = reading.identity
    if step.exact then identity = reading.held end
    if reading.class ~= step.class or identity ~= step.identity then return false end
    if reading.layout and reading.layout.device ~= self.device then return false end
  end
  return true
end

--- The value of an integer input. A group that was not given has the size 0.
---@param input offload.IrNode
---@return integer
function Call:measure(input)
  local source, axis = input.source, input.axis
  if source == "range" then return self.sizes[axis] end
  if source == "group" then return self.group[axis] or 0 end
  local reading = self.slots[input.slot]
  if source == "value" then return reading.held end
  return source == "alignment" and reading.layout.alignment or reading.layout[source][axis]
end

--- The range as OpenCL C has it: the last axis first, and all before the last two as one.
---@return table
function Call:native_range()
  local rank, range, group = #self.sizes, { 1 }, self.group[1] and {}
  for axis = rank, 1, -1 do
    local dimension = math.min(rank - axis + 1, 3)
    range[dimension] = (range[dimension] or 1) * self.sizes[axis]
    if group then group[dimension] = self.group[axis] end
  end
  range.group = group
  return range
end

return Call
