-- What Tab does at the prompt. It reads fields but calls nothing that the user wrote.
local chunk = require "offload.command.chunk"
local core = require "offload.core"

local MOST_SHOWN <const> = 200

---@param value any
---@param key string
---@return any
local function field(value, key)
  if core.type_of(value) then return value[key] end
  for _ = 1, 8 do
    local own = type(value) == "table" and rawget(value, key)
    if own then return own end
    value = rawget(debug.getmetatable(value) or {}, "__index")
  end
end

---@param kind string
---@return string[] the documented fields of one of offload's types
local function fields_of(kind)
  local names = {}
  for _, topic in ipairs(core.help_topics()) do
    if topic.owner == kind and not topic.name then
      for name in topic.details:gmatch "field ([%w_]+)" do names[#names + 1] = name end
    end
  end
  return names
end

---@param value any
---@param separator string "." or ":"
---@return table<string, any> members
local function members(value, separator)
  local found, kind = {}, core.type_of(value)
  if kind and separator == "." then
    for _, name in ipairs(fields_of(kind)) do found[name] = true end
    for _, kernel in ipairs(kind == "program" and value:kernels() or {}) do found[kernel] = true end
  end
  value = kind and core.methods[kind] or value
  for _ = 1, 8 do
    for name, member in next, type(value) == "table" and value or {} do
      if separator == "." or type(member) == "function" then found[name] = found[name] or member end
    end
    value = rawget(debug.getmetatable(value) or {}, "__index")
  end
  return found
end

---@param path string such as "offload.math.", or "" for a bare name
---@param locals offload.command.Locals
---@return table<string, any>
local function candidates(path, locals)
  if path == "" then
    local found = members(_G, ".")
    for name, cell in pairs(locals) do found[name] = cell() or true end
    for word in pairs(chunk.KEYWORDS) do found[word] = true end
    return found
  end
  local first, rest = path:match "^([%w_]*)(.*)"
  local value = rawget(_G, first)
  if locals[first] then value = locals[first]() end
  for key in rest:gmatch "[%w_]+" do value = field(value, key) end
  return members(value, path:sub(-1))
end

---@param names string[]
---@return string
local function in_columns(names)
  local shown, width = math.min(#names, MOST_SHOWN), 0
  for index = 1, shown do width = math.max(width, #names[index] + 2) end
  local per_line, parts = math.max(1, ((core.terminal() or 80) - 1) // width), {}
  for index = 1, shown do
    local gap = index == shown and "" or index % per_line == 0 and "\n" or (" "):rep(width - #names[index])
    parts[index] = names[index] .. gap
  end
  return table.concat(parts) .. (shown < #names and ("\n... and %d more"):format(#names - shown) or "")
end

---@param text string the line, up to the cursor
---@param locals offload.command.Locals
---@return string? insertion
---@return string? listing
return function(text, locals)
  -- Pasted code is indented with tabs.
  if text == "" or text:find "%s$" then return "  " end
  local path, stem = text:match "[%w_.:]*$":gsub("^.*%.%.", ""):match "^(.-)([%w_]*)$"
  local found, names = candidates(path, locals), {}
  for name in pairs(found) do
    if type(name) == "string" and name:find(stem == "" and "^%a[%w_]*$" or "^" .. stem .. "[%w_]*$") then
      names[#names + 1] = name
    end
  end
  table.sort(names)
  if #names == 0 then return end
  if #names == 1 then return names[1]:sub(#stem + 1) end

  local shared = #stem
  while shared < #names[1] and names[1]:byte(shared + 1) == names[#names]:byte(shared + 1) do shared = shared + 1 end
  if shared > #stem then return names[1]:sub(#stem + 1, shared) end
  return nil, in_columns(names)
end
