-- Usage: lua embed.lua FILE...
-- Prints a C initialiser of offload_lua_source for each file, which is under lua/offload/.
-- It holds bytecode, as parsing would be most of the time that a state takes to open the module.
local escapes = { ["\\"] = "\\\\", ['"'] = '\\"', ["?"] = "\\?", ["\n"] = '\\n"\n"' }

---@param text string
---@return string
local function literal(text)
  local escaped = text:gsub('[\0-\31\\"?\127-\255]', function(byte)
    return escapes[byte] or ("\\%03o"):format(byte:byte())
  end)
  return '"' .. escaped .. '"'
end

-- The application may have opened no `package`, so each module is handed a `require` of its
-- own. This shares the first line, to keep the line numbers.
local PROLOGUE = "local _, _, require = ... "

for _, path in ipairs(arg) do
  local file <close> = assert(io.open(path, "rb"))
  local relative = assert(path:match "lua/offload/(.*)$", path)
  local module = ("offload/" .. relative):gsub("%.lua$", ""):gsub("/init$", ""):gsub("/", ".")
  local name = "@[offload]/" .. relative
  local code = string.dump(assert(load(PROLOGUE .. file:read "a", name)))
  print(("{%s, %s,\n%s,\n%d},"):format(literal(module), literal(name), literal(code), #code))
end
