--- Follows a graphed function's Lua code while it is captured. That shows which code ran, and what it read that later
--- calls could not watch.
---
--- It also shows each place where Lua would take a param or a device scalar for a mere object, which is true, equals no
--- number, has no order, and is a key of its own. There a param is replaced by its value, and a device scalar, which
--- has none yet, is refused. The stand-ins for arrays and the copies of tables differ from the arguments in the same
--- places, so there an argument is taken by its identity.
local core = require "offload.core"
local assumptions = require "offload.graph.assumptions"
local bytecode = require "offload.kernel.bytecode"
local outer = require "offload.graph.outer"
local params = require "offload.compute.params"
local scalars = require("offload.compute.expressions.pending").scalars

---@class offload.graphed.Observer
---@field search offload.graphed.Search
---@field numbers table<offload.Param, true> the capture's
---@field originals table<any, any> the array or table for each stand-in and copy
---@field distinct table<any, true> the objects that cannot have a stand-in or a copy, as the code would tell
---@field assumptions offload.graphed.Assumptions
---@field code table<string, offload.Prototype> of the Lua functions that ran, by their dumps
---@field prototypes table<function, offload.Prototype> the same, by the functions
---@field is_inner table<string, true> the signatures of the closures that those make
---@field catches boolean it caught an error, which may be that of an operation that a param does not have
---@field reads_hidden boolean it used a userdata of another library's, whose state cannot be watched
---@field missed? boolean some code ran with no hook
---@field refusal? string the first error that only a capture raises, which the function may have caught
local Observer = {}
Observer.__index = Observer

--- Those of some functions that this state has, with their names.
---@param libraries table<string, string>
---@return table<function, string>
local function standard(libraries)
  local found, tables = {}, { [""] = _G, ["math."] = math, ["string."] = string, ["os."] = os, ["io."] = io,
    ["file:"] = io and io.stdin, ["coroutine."] = coroutine, ["debug."] = debug, ["offload."] = core.api }
  for prefix, names in pairs(libraries) do
    for name in names:gmatch "%w+" do
      local fn = tables[prefix] and tables[prefix][name]
      if fn then found[fn] = prefix .. name end
    end
  end
  return found
end

local NEEDS_VALUES = standard {
  [""] = "tostring tonumber print", ["string."] = "format",
  ["math."] = "abs acos asin atan ceil cos deg exp floor fmod log max min modf rad sin sqrt tan tointeger type ult",
}
local NEEDS_TYPES = standard { [""] = "type getmetatable" }
local TAKES_KEY = standard { [""] = "rawget rawset next" }
local CHANGING = standard {
  ["math."] = "random", ["os."] = "clock date time", ["io."] = "read", ["file:"] = "read", ["offload."] = "clock",
}
local SETS_HOOK = standard { ["debug."] = "sethook" }
local WALKS = standard { [""] = "pairs next" }
local CATCHES = standard { [""] = "pcall xpcall", ["coroutine."] = "resume close" }

---@param search offload.graphed.Search
---@param slots offload.graphed.Slot[]
---@param values any[] of the slots
---@param given any[] what the function gets for each
---@return offload.graphed.Observer
function Observer.new(search, slots, values, given)
  local numbers, originals = {}, {}
  for i, slot in ipairs(slots) do
    if slot.param then numbers[slot.param] = true end
    if slot.kind == "array" or slot.kind == "table" then originals[given[i]] = values[i] end
  end
  return setmetatable({
    search = search, numbers = numbers, originals = originals, distinct = setmetatable({}, { __mode = "k" }),
    assumptions = {}, code = {}, prototypes = {}, is_inner = {}, catches = false, reads_hidden = false,
  }, Observer)
end

--- Whether a value stands for what is a Lua number in a plain call. The formula of a test is a formula there too.
---@param value any
---@return boolean
function Observer:is_number(value)
  return self.numbers[value] or getmetatable(value) == "offload.formula" and not value.operator.test
end

--- What a plain call has in a value's place. A number is fixed for that.
---@param value any
---@return any
function Observer:value_of(value) return self:is_number(value) and assumptions.fix(self.assumptions, value) or value end

---@param message string
function Observer:refuse(message)
  self.refusal = self.refusal or select(2, pcall(core.fail, message))
  error(self.refusal, 0)
end

---@param what string
function Observer:refuse_hidden(what)
  self:refuse(("a graphed function cannot %s, as later calls do not run its Lua code; do that outside, "
    .. "and pass the value as an argument"):format(what))
end

---@param what string
function Observer:refuse_scalar(what)
  self:refuse(("in a graphed function, a reduction or an element is a 0-d array, which %s; "
    .. "use it in array code, such as :gt and offload.where, or return it"):format(what))
end

local TESTED = "Lua cannot test or compare"

--- Whether a value is a device scalar that could turn out to equal another.
---@param value any
---@param other any
---@return boolean
function Observer:may_equal(value, other)
  if not scalars[value] then return false end
  if scalars[other] then return true end
  if value.dtype == "bool" then return type(other) == "boolean" end
  return type(other) == "number" or self:is_number(other) or getmetatable(other) == core.Complex
end

--- Notes an object that the code could have told from a stand-in or a copy. No argument that has one may be it.
---@param value any
function Observer:distinguish(value)
  local is_object = type(value) == "table" or type(value) == "userdata"
  if is_object and not self.originals[value] then self.distinct[value] = true end
end

--- Tells a function's code from that of others.
---@param prototype offload.Prototype
---@return string
local function signature_of(prototype)
  local parts = { prototype.where }
  for pc, instruction in ipairs(prototype.code) do parts[pc + 1] = instruction.op end
  return table.concat(parts, " ")
end

--- Reads a function that runs. Unless the capture made it, its variables are watched too: the search may not have
--- found it, as with a metamethod.
---@param fn function
---@return offload.Prototype
function Observer:meet(fn)
  if self.prototypes[fn] then return self.prototypes[fn] end
  local dump = string.dump(fn)
  local prototype = self.code[dump] or bytecode.read(dump)
  self.code[dump], self.prototypes[fn] = prototype, prototype
  if not self.is_inner[signature_of(prototype)] then outer.extend(self.search, { fn }) end
  for _, child in ipairs(prototype.children) do self.is_inner[signature_of(child)] = true end
  return prototype
end

--- A Lua value of the type that a plain call has in a device scalar's place.
---@param scalar offload.Array
---@return boolean|number|offload.Complex
local function example_of(scalar)
  return scalar.dtype == "bool" or scalar.dtype:find "^c" and core.api.math.complex(0, 0) or 0
end

-- ---- Events ----

--- Each takes what core.observe reports, and returns the values that are to replace it.
local EVENTS = {}

function EVENTS.truth(observer, value)
  if scalars[value] and value.dtype == "bool" then observer:refuse_scalar(TESTED) end
end

function EVENTS.key(observer, key, holder)
  local search, originals = observer.search, observer.originals
  if type(key) == "string" then
    if not search.seen[key] then outer.walk(search, holder) end
  elseif not outer.is_ours(holder) then
    if scalars[key] then observer:refuse_scalar "cannot be the key of a Lua table" end
    -- A table that the capture made has only keys that come by here.
    local is_older = search.seen[holder] or originals[holder]
    observer:distinguish(is_older and originals[key] or key)
  end
  return observer:value_of(key)
end

function EVENTS.equality(observer, a, b)
  if getmetatable(a) == core.Complex and getmetatable(b) == core.Complex then
    for part = 1, 2 do a[part], b[part] = observer:value_of(a[part]), observer:value_of(b[part]) end
  end
  if observer:may_equal(a, b) or observer:may_equal(b, a) then observer:refuse_scalar(TESTED) end
  if observer.originals[a] then observer:distinguish(b) end
  if observer.originals[b] then observer:distinguish(a) end
  local made, first, second = observer.assumptions, observer:is_number(a), observer:is_number(b)
  if first and second then return observer:value_of(a), observer:value_of(b) end
  if first and type(b) == "number" then return assumptions.compare(made, a, b) end
  if second and type(a) == "number" then return nil, assumptions.compare(made, b, a) end
end

function EVENTS.order(observer, a, b)
  if scalars[a] or scalars[b] then observer:refuse_scalar(TESTED) end
  return observer:value_of(a), observer:value_of(b)
end

function EVENTS.constant(observer, value, fn, index)
  return EVENTS.equality(observer, value, observer:meet(fn).constants[index].value)
end

function EVENTS.lua_call(observer, fn) observer:meet(fn) end

function EVENTS.c_call(observer, fn, ...)
  local first, second = ...
  local iterators = observer.search.iterators
  if CHANGING[fn] then observer:refuse_hidden("call " .. CHANGING[fn]) end
  if SETS_HOOK[fn] then observer:refuse "a graphed function cannot call debug.sethook, as its capture needs a hook" end
  if WALKS[fn] then outer.walk(observer.search, first) end
  if iterators[first] or iterators[fn] then observer:refuse_hidden "use a coroutine or an iterator from outside" end
  if fn == require and package then outer.extend(observer.search, { package.loaded[first] }) end
  if type(first) == "userdata" and not outer.is_ours(first) then observer.reads_hidden = true end
  if fn == rawequal then return EVENTS.equality(observer, first, second) end
  if fn == assert then return EVENTS.truth(observer, first) end
  if NEEDS_TYPES[fn] and observer:is_number(first) then return params.value_of(first, {}) end
  if NEEDS_TYPES[fn] and scalars[first] then return example_of(first) end
  if TAKES_KEY[fn] and second ~= nil then return first, EVENTS.key(observer, second, first) end
  if not NEEDS_VALUES[fn] then return end
  local arguments = table.pack(...)
  for i = 1, arguments.n do
    if scalars[arguments[i]] and fn ~= print then
      observer:refuse_scalar("has no value yet for " .. NEEDS_VALUES[fn])
    end
    arguments[i] = observer:value_of(arguments[i])
  end
  return table.unpack(arguments, 1, arguments.n)
end

function EVENTS.failure(observer, fn, problem)
  if not CATCHES[fn] then return end
  observer.catches = true
  if type(problem) == "string" and problem:find "while a graph is captured" then
    observer.refusal = observer.refusal or problem
  end
end

--- Calls a function, and follows it.
---@param fn function
---@param ... any
---@return table results from table.pack
function Observer:call(fn, ...)
  local was
  local _ <close> = setmetatable({}, { __close = function() core.observe(was) end })
  was = core.observe(function(event, ...) return EVENTS[event](self, ...) end)
  local results = table.pack(fn(...))
  if self.refusal then error(self.refusal, 0) end
  self.missed = not select(2, core.observe(was))
  if self.missed then
    core.fail "a graphed function cannot be captured in a finalizer or a debug hook, or after it has caught Ctrl-C"
  end
  return results
end

return Observer
