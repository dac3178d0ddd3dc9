-- Compiles what is typed at the prompt, so that its locals last.
--
-- A local lives on as an upvalue of a small closure, its cell. Later entries are joined to that
-- same upvalue, so they and the functions defined earlier all see one variable.
local chunk = {}

local NAME <const> = "=prompt"

chunk.KEYWORDS = {}
for word in ([[and break do else elseif end false for function goto if in local nil not or repeat
  return then true until while]]):gmatch "%a+" do
  chunk.KEYWORDS[word] = true
end

---@alias offload.command.Locals table<string, fun(): any> the cell of each local

---Every word that could be a variable. Those in strings and comments do no harm.
---@param text string
---@return string[]
local function words_in(text)
  local words, seen = {}, { _ENV = true }
  for word in text:gmatch "%f[%w_][A-Za-z_][A-Za-z0-9_]*" do
    if not seen[word] and not chunk.KEYWORDS[word] then words[#words + 1] = word end
    seen[word] = true
  end
  return words
end

---@param source string valid Lua
---@param locals offload.command.Locals
---@return function?
local function load_with_locals(source, locals)
  local known = {}
  for _, word in ipairs(words_in(source)) do
    if locals[word] then known[#known + 1] = word end
  end
  local declarations = #known > 0 and "local " .. table.concat(known, ",") or ""
  local outer = load(("%s return function(...) %s\nend"):format(declarations, source), NAME, "t")
  if not outer then return nil end
  local body = outer()
  for index = 1, debug.getinfo(body, "u").nups do
    local cell = locals[debug.getupvalue(body, index)]
    if cell then debug.upvaluejoin(body, index, cell, 1) end
  end
  return body
end

---@param locals offload.command.Locals
---@param name string
---@param probe fun(): any returns whatever `name` meant at the end of the entry
local function keep(locals, name, probe)
  local upvalue = debug.getupvalue(probe, 1)
  if upvalue == name then
    locals[name] = probe
  elseif not upvalue then -- a constant that the compiler folded
    local value = probe()
    locals[name] = function() return value end
  end
end

---@param text string statements
---@param locals offload.command.Locals
---@return function?
local function load_statements(text, locals)
  local probes = {}
  for index, word in ipairs(words_in(text)) do probes[index] = ("%s=function() return %s end"):format(word, word) end
  -- The chunk's `...` is a marker, which tells reaching the end from a `return` on the way.
  local body = load_with_locals(("%s\n;return ..., {%s}"):format(text, table.concat(probes, ",")), locals)
  if not body then return load_with_locals(text, locals) end

  local marker = {}
  local function finish(...)
    local first, reached = ...
    if not rawequal(first, marker) then return ... end
    for name, probe in pairs(reached) do keep(locals, name, probe) end
  end
  return function() return finish(body(marker)) end
end

---@param text string an expression, or statements
---@param locals offload.command.Locals gains the entry's locals when it has run
---@return function? body
---@return string? problem
---@return boolean? unfinished more lines may mend it
function chunk.compile(text, locals)
  -- Such a variable would be closed as soon as it was typed.
  text = text:gsub("^(%s*local%s+[%w_]+)%s*<%s*close%s*>", "%1 ")
  local expression, expression_problem = load("return " .. text, NAME, "t")
  if expression then return load_with_locals("return " .. text, locals) or expression end
  local statements, problem = load(text, NAME, "t")
  if statements then return load_statements(text, locals) or statements end
  local function at_end(message) return message:sub(-5) == "<eof>" end
  return nil, problem, at_end(problem) or at_end(expression_problem)
end

return chunk
