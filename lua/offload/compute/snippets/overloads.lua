--- `min`, `max` and `clamp` for a user's few lines, whose indices are `long`.
---
--- OpenCL C finds `max(i - 1, 0)` ambiguous. One more overload under a built-in's name would hide all
--- the others from clang, so a whole set is defined under another name, which a macro then calls.
local overloads = {}

local PREFIX = "offload_any_"

local SCALARS = { "char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double", "half" }
local EXTENSIONS = { double = "cl_khr_fp64", half = "cl_khr_fp16" }
local WIDENED = { "long", "int", "uint" }

---@param name string
---@param result string
---@param parameters string[] types
---@param cast string
---@return string
local function define(name, result, parameters, cast)
  local declared, passed = {}, {}
  for i, of in ipairs(parameters) do
    declared[i], passed[i] = ("%s offload_%d"):format(of, i), cast .. "offload_" .. i
  end
  return ("static inline __attribute__((__overloadable__, __unused__)) %s %s%s(%s) { return %s(%s); }\n"):format(
    result, PREFIX, name, table.concat(declared, ", "), name, table.concat(passed, ", "))
end

---@param name string
---@param arity integer
---@return string
local function define_all(name, arity)
  local lines = {}
  for _, scalar in ipairs(SCALARS) do
    local extension = EXTENSIONS[scalar]
    if extension then
      lines[#lines + 1] = ("#ifdef %s\n#pragma OPENCL EXTENSION %s : enable\n"):format(extension, extension)
    end
    for _, lanes in ipairs { "", "2", "3", "4", "8", "16" } do
      local of = scalar .. lanes
      lines[#lines + 1] = define(name, of, { of, of, arity == 3 and of or nil }, "")
      if lanes ~= "" then lines[#lines + 1] = define(name, of, { of, scalar, arity == 3 and scalar or nil }, "") end
    end
    if extension then lines[#lines + 1] = "#endif\n" end
  end
  for mixture = 1, (arity == 3 and 27 or 9) - 1 do
    local parameters = { WIDENED[mixture % 3 + 1], WIDENED[mixture // 3 % 3 + 1] }
    if arity == 3 then parameters[3] = WIDENED[mixture // 9 + 1] end
    if table.concat(parameters):find "long" then lines[#lines + 1] = define(name, "long", parameters, "(long)") end
  end
  local list = arity == 3 and "a, b, c" or "a, b"
  return ("%s#undef %s\n#define %s(%s) %s%s(%s)\n"):format(table.concat(lines), name, name, list, PREFIX, name, list)
end

--- Whether the source calls a function of this name that it does not define itself.
---@param source string
---@param name string
---@return boolean
local function calls_built_in(source, name)
  local word = "%f[%w_]" .. name .. "%f[^%w_]%s*"
  local defined = source:find("define%s+" .. word) or source:find(word .. "%b()%s*{")
  return not defined and source:find(word .. "%(") ~= nil
end

--- Whether a program's `defines` has the name, as a key or in its list.
---@param defines any
---@param name string
---@return boolean
local function is_defined(defines, name)
  for key, value in pairs(type(defines) == "table" and defines or {}) do
    local definition = type(key) == "string" and value and key or value
    if type(definition) == "string" and definition:match "^[%w_]*" == name then return true end
  end
  return false
end

--- What must come before the source.
---@param source string
---@param defines any the program's option
---@return string
function overloads.source(source, defines)
  local text = ""
  for _, name in ipairs { "min", "max", "clamp" } do
    if calls_built_in(source, name) and not is_defined(defines, name) then
      text = text .. define_all(name, name == "clamp" and 3 or 2)
    end
  end
  return text == "" and text or '#line 1 "overloads"\n' .. text
end

--- A compiler's message, with the functions under the names that the user wrote.
---@param message string
---@return string
function overloads.hide(message)
  return (message:gsub("\noverloads:%d+:%d+: note:[^\n]*\n[^\n]*\n[ ~^]*%f[\n\0]", ""):gsub(PREFIX, ""))
end

return overloads
