-- offload.help: the text for a function, an object or a word, from the sources' doc comments.
local core = require "offload.core"
require "offload.graph.graphed" -- for its methods

---@class offload.help.Topic
---@field owner string "offload", or a type such as "device"
---@field name string? nil for the type itself
---@field parameters string?
---@field text string
---@field details string lines of "param NAME TYPE ...", "return TYPE ...", "field NAME TYPE ..." and "parent OWNER"

local WIDTH <const> = 100
local RECEIVERS = { device = "dev", array = "a", queue = "q", event = "ev", program = "prog", graph = "g" }
local TABLE_KINDS = { ["offload.graphed"] = "graphed", ["offload.ring"] = "ring", ["offload.vec"] = "vector" }

local OVERVIEW <const> = [==[
offload runs kernels in Lua or OpenCL C on GPUs and CPUs. To begin:

  dev = offload.device()
  a = dev:zeros(100)
  dev:each(a, function(i) a[i] = math.sin(i / 8) end)
  offload.show(a)

  help(offload)       the module's functions       show(array)   draw it
  help(dev)           an object's methods          time(fn)      wall and device time
  help(dev.zeros)     one function                 _             the last result
  help "graph"        look up a word

At the `offload` prompt, Tab completes, Ctrl-R searches the history, and Ctrl-C stops a wait.
In plain Lua, write offload.help, offload.show and offload.time.]==]

---@type table<string, table<string, offload.help.Topic>> by owner, then name; a type's own is at ""
local topics = {}
for _, topic in ipairs(core.help_topics()) do
  topics[topic.owner] = topics[topic.owner] or {}
  local earlier = topics[topic.owner][topic.name or ""]
  if earlier and not topic.name then -- a class declared in several files
    earlier.text = earlier.text ~= "" and earlier.text or topic.text
    earlier.details = earlier.details .. "\n" .. topic.details
  elseif not earlier or earlier.text == "" then
    topics[topic.owner][topic.name or ""] = topic
  end
end

---@return table<string, table> the table of functions of each owner
local function owners()
  local found = { offload = core.api }
  for name, methods in pairs(core.methods) do found[name] = methods end
  for name, methods in pairs(core.table_methods) do found[name] = methods end
  for name, value in pairs(core.api) do
    if type(value) == "table" then found["offload." .. name] = value end
  end
  return found
end

---@param map table
---@return string[] its public keys, in order
local function names_in(map)
  local names = {}
  for name in pairs(map) do
    if type(name) == "string" and name:find "^%a" then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

---@param text string
---@param indent integer of the lines after the first, which starts at that column
---@return string
local function wrap(text, indent)
  local column = indent
  return (text:gsub("%s*(%S+)", function(word)
    local gap = column == indent and "" or column + 1 + #word > WIDTH and "\n" .. (" "):rep(indent) or " "
    column = (#gap > 1 and indent or column + #gap) + #word
    return gap .. word
  end))
end

local function row(left, right)
  if right == "" then return "  " .. left end
  return ("  %-32s"):format(left) .. (#left > 32 and "\n" .. (" "):rep(36) or "  ") .. wrap(right, 36)
end

---@return offload.help.Topic
local function topic_of(owner, name)
  local own = topics[owner] or {}
  if own[name] then return own[name] end
  local parent = own[""] and own[""].details:match "%f[%a]parent (%l+)%f[\n\0]"
  if parent then return topic_of(parent, name) end
  local text = name == "close" and "Releases it now. Closing twice is harmless." or ""
  return { owner = owner, parameters = name == "close" and "" or "...", text = text, details = "" }
end

local function signature(owner, name)
  local receiver = owner:find "^offload" and owner .. "." or (RECEIVERS[owner] or owner) .. ":"
  return ("%s%s(%s)"):format(receiver, name, topic_of(owner, name).parameters)
end

local function summary(owner, name)
  local text = topic_of(owner, name).text
  return row(signature(owner, name), text:match "^(.-%.) %u" or text)
end

local function add_details(lines, topic)
  for tag, rest in topic.details:gmatch "(%a+) ([^\n]*)" do
    rest = rest:gsub("offload%.(%u)", "%1"):gsub(" #", "")
    local name, meaning = rest:match "^(%S+)%s*(.*)"
    if tag == "return" then name, meaning = "returns", rest end
    if tag == "parent" then
      add_details(lines, topic_of(name, ""))
    else
      lines[#lines + 1] = row(tag == "field" and name:find "^%a" and "." .. name or name, meaning)
    end
  end
end

local function describe_function(owner, name)
  local topic = topic_of(owner, name)
  local lines = { signature(owner, name), "  " .. wrap(topic.text, 2) }
  add_details(lines, topic)
  -- Spells out the tables of options and the aliases that it mentions.
  local explained = owners()
  for kind in topic.details:gmatch "offload%.(%u%w*)" do
    local definition = not explained[kind:lower()] and (topics[kind:lower()] or {})[""]
    if definition then
      explained[kind:lower()] = {}
      lines[#lines + 1] = kind .. (definition.text == "" and ":" or ": " .. wrap(definition.text, #kind + 2))
      add_details(lines, definition)
    end
  end
  return table.concat(lines, "\n")
end

local function describe_owner(owner, heading)
  local topic, functions = topic_of(owner, ""), owners()[owner]
  local lines = { heading }
  if topic.text ~= "" then lines[#lines + 1] = wrap(topic.text, 0) end
  add_details(lines, topic)
  for _, name in ipairs(names_in(functions)) do
    if type(functions[name]) == "function" then lines[#lines + 1] = summary(owner, name) end
  end
  return table.concat(lines, "\n")
end

---@param kernel offload.Kernel
---@return string
local function describe_kernel(kernel)
  local names, lines = { "range" }, {}
  for index, parameter in ipairs(kernel.params) do
    names[index + 1] = parameter.name
    local form = parameter.space == "private" and parameter.type
      or ("%s %s, %s"):format(parameter.space, parameter.type, parameter.access)
    lines[index] = row(parameter.name, form)
  end
  table.insert(lines, 1, ("%s(%s)"):format(kernel.name, table.concat(names, ", ")))
  return table.concat(lines, "\n")
end

---Gives the texts of all the functions for which `matches` holds.
---@param matches fun(owner: string, name: string, value: function): any
---@param describe fun(owner: string, name: string): string
---@param separator string
---@return string?
local function gather(matches, describe, separator)
  local all, found = owners(), {}
  for _, owner in ipairs(names_in(all)) do
    for _, name in ipairs(names_in(all[owner])) do
      local value = all[owner][name]
      if type(value) == "function" and matches(owner, name, value) then found[#found + 1] = describe(owner, name) end
    end
  end
  return found[1] and table.concat(found, separator)
end

---@param word string
---@return string
local function look_up(word)
  word = word:lower()
  local named = gather(function(owner, name)
    return name == word or signature(owner, name):match "^[^(]*" == word or owner .. ":" .. name == word
  end, describe_function, "\n\n")
  if owners()[word] then return describe_owner(word, word) .. (named and "\n\n" .. named or "") end
  local function mentions(text_of)
    return gather(function(owner, name) return text_of(owner, name):lower():find(word, 1, true) end, summary, "\n")
  end
  return named or mentions(function(owner, name) return name .. " " .. topic_of(owner, name).text end)
    or mentions(describe_function) -- among the parameters and options
    or ("Nothing mentions '%s'. help(offload) and help(dev) list the functions."):format(word)
end

---@param subject any
---@return string
return function(subject)
  if subject == nil then return OVERVIEW end
  if type(subject) == "string" then return look_up(subject) end
  for owner, functions in pairs(owners()) do
    if rawequal(subject, functions) then return describe_owner(owner, owner) end
  end
  local kind = core.type_of(subject) or TABLE_KINDS[getmetatable(subject)]
  if core.lua_kernel_state(subject) then return describe_owner("kernel", tostring(subject)) end
  if kind == "kernel" then return describe_kernel(subject) end
  if owners()[kind] then return describe_owner(kind, tostring(subject):match "[^\n]*") end
  return gather(function(_, _, value) return rawequal(value, subject) end, describe_function, "\n\n")
    or ("This %s is not one of offload's. Try help()."):format(type(subject))
end
