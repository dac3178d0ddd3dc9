--- offload.sweep: a choice among all the combinations of some settings.
local core = require "offload.core"

local MOST_COMBINATIONS = 4096

---@param value any
---@return string
local function text_of(value)
  if type(value) ~= "table" or getmetatable(value) then return tostring(value) end
  local parts = {}
  for i, part in ipairs(value) do parts[i] = tostring(part) end
  return table.concat(parts, "x")
end

---@param space any
---@return string[] keys sorted
---@return integer count of combinations
local function measure(space)
  if type(space) ~= "table" then core.fail(("a sweep takes a table of lists, got a %s"):format(type(space))) end
  local keys, count = {}, 1
  for key, values in pairs(space) do
    if type(key) ~= "string" or type(values) ~= "table" or #values == 0 then
      core.fail(("each setting of a sweep is a name with a list of values, and '%s' is not"):format(key))
    end
    keys[#keys + 1], count = key, count * #values
    if count > MOST_COMBINATIONS then core.fail(("a sweep has at most %d combinations"):format(MOST_COMBINATIONS)) end
  end
  table.sort(keys)
  return keys, count
end

--- Makes one alternative, and has the device check it.
---@param make fun(settings: table): any
---@param settings table
---@param name string
---@return table?
local function alternative_for(make, settings, name)
  local given = make(settings)
  if not given then return nil end
  local alternative = { name = name }
  for key, value in pairs(type(given) == "table" and given or { given }) do alternative[key] = value end
  core.api.choice { alternative }
  return alternative
end

--- Lua's own errors are mistakes in `make`, and Ctrl-C or a cancel must end the sweep.
---@param problem any
---@return boolean
local function is_refusal(problem)
  return type(problem) == "string" and not (problem:find "^[^\n]*attempt to " or problem:find "^[^\n]*bad argument "
    or problem:find "interrupted" or problem:find "cancelled")
end

---@param space table<string, any[]>
---@param make fun(settings: table): any
---@return offload.Choice
---@return table[] settings
return function(space, make)
  local keys, count = measure(space)
  if type(make) ~= "function" then
    core.fail(("a sweep takes a function that makes an alternative, got a %s"):format(type(make)))
  end
  if core.capturing() then core.fail "a sweep is not allowed while a graph is captured; make it first" end
  core.await_faults() -- or a wait in `make` would take the fault of earlier work for a refusal
  local alternatives, kept, first_refusal = {}, {}, nil
  for number = 0, count - 1 do
    local settings, words, rest = {}, {}, number
    for i = #keys, 1, -1 do
      local values = space[keys[i]]
      local value = values[rest % #values + 1]
      settings[keys[i]], words[i], rest = value, keys[i] .. "=" .. text_of(value), rest // #values
    end
    local name = table.concat(words, " ")
    local made, result = pcall(alternative_for, make, settings, name)
    if not made then
      if not is_refusal(result) then error(result, 0) end
      first_refusal = first_refusal or ("; %s gave: %s"):format(name, result)
    elseif result then
      alternatives[#alternatives + 1], kept[#kept + 1] = result, settings
    end
  end
  if #alternatives == 0 then core.fail("no combination of the sweep is left" .. (first_refusal or "")) end
  return core.api.choice(alternatives), kept
end
