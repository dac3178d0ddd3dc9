--- Lets a param stand for the array that it holds: its fields, its methods, and its elements and rows.
local core = require "offload.core"
local params = require "offload.compute.params"

local array_methods = core.methods.array

local FIELDS = { shape = true, dtype = true, size = true, nbytes = true, device = true, range = true }
local VIEWS = { slice = true, reshape = true, transpose = true, view = true }

--- A view is taken again at each change, by when the caller may have changed its lists.
---@param value any
---@return any
local function copy_lists(value)
  if type(value) ~= "table" or getmetatable(value) then return value end
  local copy = {}
  for key, item in next, value do copy[key] = type(item) == "table" and table.move(item, 1, #item, 1, {}) or item end
  return copy
end

---@param name string of an array's method that params do not have
---@return function
local function through_param(name)
  return function(param, ...)
    if getmetatable(param) ~= "offload.param" then core.fail "expected a param (methods are called with ':')" end
    local method = array_methods[name]
    if not core.capturing() then return method(param:get(), ...) end
    if name == "clone" then return method(param, ...) end
    if not VIEWS[name] then
      core.fail(("%s of a param cannot be captured, as its result would not follow the param"):format(name))
    end
    local arguments = copy_lists(table.pack(...))
    return params.view(param, function(array) return method(array, table.unpack(arguments, 1, arguments.n)) end)
  end
end

for name in pairs(VIEWS) do core.methods.param[name] = through_param(name) end

---@param param offload.Param
---@return any
local function indexable(param)
  local held = param:get()
  if type(held) == "number" or type(held) == "boolean" then core.fail "this param holds nothing to index" end
  return held
end

---@param held any
---@param key string
---@return any
local function read_field(held, key) return getmetatable(held) == "offload.array" and held[key] or nil end

---@param held any
---@return integer
local function read_length(held)
  if getmetatable(held) ~= "offload.array" and type(held) ~= "table" and type(held) ~= "string" then
    core.fail "this param holds nothing that has a length"
  end
  return #held
end

--- A param shows the shape of the array that it holds, and its rows. Outside a capture it shows its elements too.
local index_param = core.metatables.param.__index
function core.metatables.param.__index(param, key)
  if type(key) ~= "string" then
    if not core.capturing() then return indexable(param)[key] end
    if type(key) ~= "number" then return core.index(param, key) end
    return params.view(param, function(array)
      local row = array[key]
      if getmetatable(row) == "offload.array" then return row end
      return core.fail "a capture took a row of this param, so it must keep two dimensions or more"
    end)
  end
  local found = index_param(param, key) or key ~= "close" and array_methods[key] and through_param(key) or nil
  if found ~= nil or not FIELDS[key] then return found end
  return params.read(param, key, read_field)
end

function core.metatables.param.__newindex(param, key, value)
  if core.capturing() and type(key) ~= "string" then
    if type(key) ~= "number" then return core.assign_index(param, key, value) end
    local is_element = not param.shape[2]
    ;(is_element and param:slice(key, key) or param[key]):assign(value)
    return
  end
  local held = param:get()
  if getmetatable(held) ~= "offload.array" then core.fail "this param holds no array; change it with :set" end
  held[key] = value
end

function core.metatables.param.__pairs(param) return pairs(indexable(param)) end

function core.metatables.param.__len(param) return params.read(param, "length", read_length) end
