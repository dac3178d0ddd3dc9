-- Usage: lua help_topics.lua [--arities] FILE...
-- Gathers the LuaCATS comments of the public functions and classes, and prints the bytes of a
-- Lua chunk that returns them, as a C initialiser. See offload.help.Topic for their form.
-- With --arities it prints each function's owner, name and count of arguments instead.
local topics, arities = {}, {}
local wants_arities = arg[1] == "--arities" and table.remove(arg, 1)

local MODULES = {
  offload = true, ["offload.Math"] = true, ["offload.Fft"] = true, ["offload.Atomic"] = true, ["offload.Group"] = true,
  ["offload.Subgroup"] = true,
}

---"offload" for the module, "device" for offload.Device, or nil for what is private.
---@param class string
---@return string?
local function owner_of_class(class)
  if MODULES[class] then return class:lower() end
  if class == "offload.LuaKernel" then return "kernel" end
  local name = class:match "^offload%.(%u%w*)$"
  return name and name:lower()
end

---@param expression string such as "core.methods.array"
---@param owners table<string, string> of the file's local variables
---@return string?
local function owner_of(expression, owners)
  expression = expression:gsub("^core%.", "")
  if expression == "api" then return "offload" end
  return owners[expression] or expression:match "^methods%.([%w_]+)$"
end

---@param comment string[]
---@return string text
---@return string details one tag on each line
local function split(comment)
  local text, details = {}, {}
  for _, line in ipairs(comment) do
    local tag, rest = line:match "^@(%a+)%s*(.*)"
    if not tag and #details == 0 then
      text[#text + 1] = line:match "^%s*(.*)"
    elseif tag == "class" and rest:find "^[%w_.]+: offload%." then
      local class, parent = rest:match "^([%w_.]+): (offload%.%w+)"
      parent = owner_of_class(parent)
      details[#details + 1] = parent ~= owner_of_class(class) and parent and "parent " .. parent or nil
    elseif tag == "param" or tag == "return" or tag == "field" and not rest:find "^p%a+ _" then
      details[#details + 1] = tag .. " " .. rest
    end
  end
  return table.concat(text, " "), table.concat(details, "\n")
end

local function add(owner, name, parameters, comment)
  local text, details = split(comment)
  if text == "" and details == "" then return end
  topics[#topics + 1] = ("{owner=%q,name=%q,parameters=%q,text=%q,details=%q},")
    :format(owner, name, parameters, text, details)
end

---Adds the topic of a module's function that is declared on one line, as a field.
---@param remark string
---@param class string?
---@return boolean
local function add_field(remark, class)
  local name, parameters, result = remark:match "^@field ([%w_]+) fun%((.-)%): %S+ (.+)"
  if not (name and MODULES[class]) then return false end
  add(owner_of_class(class --[[@as string]]), name, parameters:gsub(": [^,]*", ""), { "Gives " .. result .. "." })
  return true
end

---@param path string
local function read(path)
  local comment, owners, class = {}, {}, nil
  for line in io.lines(path) do
    local remark = line:match "^%-%-%-(.*)"
    if remark then
      if not add_field(remark, class) then comment[#comment + 1] = remark end
      class = remark:match "^@class%s+([%w_.]+)" or class
      local alias, meaning = remark:match "^@alias%s+offload%.(%u%w*)%s+(.+)"
      if alias then add(alias:lower(), nil, nil, { meaning }) end
    else
      local variable, value = line:match "^local ([%w_]+) = ([%w_.]*)"
      local owner = class and owner_of_class(class)
      if owner then add(owner, nil, nil, comment) end
      if variable then owners[variable] = owner or owner_of(value, owners) end

      local holder, separator, name, parameters = line:match "^function ([%w_.]+)([.:])([%w_]+)%((.-)%)"
      owner = holder and owner_of(holder, owners)
      if owner then
        if separator == "." and not owner:find "^offload" then parameters = parameters:gsub("^[^,]*,? *", "") end
        add(owner, name, parameters, comment)
        local count = select(2, parameters:gsub("[^,]+", "")) + (owner:find "^offload" and 0 or 1)
        arities[#arities + 1] = ("{%q, %q, %d},"):format(owner, name, parameters:find "%.%.%." and -1 or count)
      end
      comment, class = {}, nil
    end
  end
end

for _, path in ipairs(arg) do read(path) end
if wants_arities then return print(table.concat(arities, "\n")) end
local chunk = "return{" .. table.concat(topics, "\n") .. "}"
print((chunk:gsub(".", function(byte) return byte:byte() .. (byte == "\n" and ",\n" or ",") end)))
