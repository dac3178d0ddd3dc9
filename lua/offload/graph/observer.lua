--- Sees each call that a graphed function makes while it is captured. That shows which code ran, where Lua needed
--- the value of a number, and what the function read that later calls could not watch.
local core = require "offload.core"
local flows = require "offload.graph.flows"
local outer = require "offload.graph.outer"
local params = require "offload.compute.params"

---@class offload.graphed.Observer
---@field search offload.graphed.Search
---@field places table<offload.Param, table<string, true>> where each of the capture's numbers was seen
---@field needed table<offload.Param, true> the numbers whose values a function of Lua's needed
---@field code table<string, offload.graphed.Flows> of the Lua functions that ran, by their dumps
---@field functions table<function, offload.graphed.Flows>
---@field is_inner table<string, true> the signatures of the closures that those make
---@field constants table<number, true> all that they compare with
---@field compares boolean they compare two variables
---@field catches boolean it may have caught the error of an operation that a param does not have
---@field reads_hidden boolean it used a userdata of another library's, whose state cannot be watched
local Observer = {}
Observer.__index = Observer

--- Those of some functions that this state has, with their names.
---@param libraries table<string, string>
---@return table<function, string>
local function standard(libraries)
  local found, tables = {}, { [""] = _G, ["math."] = math, ["string."] = string, ["table."] = table, ["os."] = os,
    ["io."] = io, ["file:"] = io and io.stdin, ["offload."] = core.api }
  for prefix, names in pairs(libraries) do
    for name in names:gmatch "%w+" do
      local fn = tables[prefix] and tables[prefix][name]
      if fn then found[fn] = prefix .. name end
    end
  end
  return found
end

local NEEDS_VALUES = standard {
  [""] = "type tostring tonumber print rawequal rawget rawset next getmetatable",
  ["math."] = "type tointeger", ["string."] = "format",
}
local CHANGING = standard {
  ["math."] = "random", ["os."] = "clock date time", ["io."] = "read", ["file:"] = "read", ["offload."] = "clock",
}
local CATCHES = standard { [""] = "pcall xpcall" }
local STORES = standard { ["table."] = "insert pack" }

---@param search offload.graphed.Search
---@param slots offload.graphed.Slot[]
---@return offload.graphed.Observer
function Observer.new(search, slots)
  local places = {}
  for _, slot in ipairs(slots) do
    if slot.param and type(slot.holder) == "function" then
      places[slot.param] = { [flows.variable(core.upvalue_names(slot.holder)[slot.key]:match "^[%w_]+$")] = true }
    elseif slot.param then
      places[slot.param] = (slot.parent or slot.holder) and { [flows.field(slot.key)] = true } or {}
    end
  end
  return setmetatable({
    search = search, places = places, needed = {}, code = {}, functions = {}, is_inner = {}, constants = {},
    compares = false, catches = false, reads_hidden = false,
  }, Observer)
end

--- The capture's numbers that a value is, or is a formula of.
---@param value any
---@return offload.Param[]
function Observer:numbers_in(value)
  if getmetatable(value) ~= "offload.formula" then return { self.places[value] and value or nil } end
  local used, numbers = {}, {}
  pcall(params.value_of, value, used)
  for part in pairs(used) do numbers[#numbers + 1] = self.places[part] and part or nil end
  return numbers
end

--- A function that the search did not find, and that the capture did not make, is such as a metamethod.
--- Its variables are watched too.
---@param fn function
---@return offload.graphed.Flows
function Observer:meet(fn)
  local dump = string.dump(fn)
  local found = self.code[dump] or flows.find(dump)
  self.code[dump], self.functions[fn], self.compares = found, found, self.compares or found.compares
  if not self.is_inner[found.signature] then outer.extend(self.search, { fn }) end
  for _, child in ipairs(found.children) do self.is_inner[child] = true end
  for constant in pairs(found.constants) do self.constants[constant] = true end
  return found
end

---@param what string
local function refuse(what)
  core.fail(("a graphed function cannot %s, as later calls do not run its Lua code; do that outside, "
    .. "and pass the value as an argument"):format(what))
end

---@param fn function in C
---@param arguments table from table.pack
function Observer:see_c(fn, arguments)
  local first, iterators = arguments[1], self.search.iterators
  if CHANGING[fn] then refuse("call " .. CHANGING[fn]) end
  if iterators[first] or iterators[fn] then refuse "use a coroutine or an iterator from outside" end
  if CATCHES[fn] then self.catches = true end
  if fn == require and package then outer.extend(self.search, { package.loaded[first] }) end
  if type(first) == "userdata" and not outer.is_ours(first) then self.reads_hidden = true end
  for i = 1, (NEEDS_VALUES[fn] or STORES[fn]) and arguments.n or 0 do
    for _, number in ipairs(self:numbers_in(arguments[i])) do
      self.places[number]["[]"], self.needed[number] = true, NEEDS_VALUES[fn] and true or self.needed[number]
      if self.needed[number] then core.fail "Lua needs the value of this number" end
    end
  end
end

---@param fn function
---@param is_c boolean
---@param ... any its arguments
function Observer:see(fn, is_c, ...)
  local arguments = table.pack(...)
  if is_c then return self:see_c(fn, arguments) end
  local found = self.functions[fn] or self:meet(fn)
  for i = 1, arguments.n do
    for _, number in ipairs(self:numbers_in(arguments[i])) do
      self.places[number][found.parameters[i] or "..."] = true
    end
  end
end

--- Calls a function, and sees the calls that it makes.
---@param fn function
---@param ... any
---@return any ...
function Observer:call(fn, ...)
  local was
  local _ <close> = setmetatable({}, { __close = function() core.observe(was) end })
  was = core.observe(function(...) self:see(...) end)
  return fn(...)
end

--- Whether a param may have misled Lua, whatever its value.
---@param number offload.Param
---@return boolean
function Observer:doubts(number)
  return self.catches or self.needed[number] or flows.may_be_tested(self.code, self.places[number])
end

return Observer
