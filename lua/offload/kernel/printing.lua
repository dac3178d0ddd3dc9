--- `print` as calls of printf, which show values as Lua does.
---
--- A format must be a literal, so a value that can show in several ways gets a branch for each.
local expressions = require "offload.kernel.expressions"

local printing = {}

-- With more branches than this a line is printed in parts, between which another work-item may print.
local MOST_BRANCHES = 16

--- One way in which a line may show.
---@alias offload.Rendering { conditions: string[], format: string, arguments: string[] }

---@param text string
---@return string
local function escaped(text)
  return (text:gsub("%%", "%%%%"):gsub("%z", ""):gsub("[^%w %%.,:=()+*<>-]", function(byte)
    return byte == "\n" and "\\n" or byte == "\t" and "\\t" or ("\\%03o"):format(byte:byte())
  end))
end

---@param first offload.Rendering[]
---@param second offload.Rendering[]
---@return offload.Rendering[]
local function product(first, second)
  local function joined(a, b) return table.move(b, 1, #b, #a + 1, { table.unpack(a) }) end
  local all = {}
  for _, a in ipairs(first) do
    for _, b in ipairs(second) do
      all[#all + 1] = {
        conditions = joined(a.conditions, b.conditions), format = a.format .. b.format,
        arguments = joined(a.arguments, b.arguments),
      }
    end
  end
  return all
end

---@param format string
---@param condition? string
---@param argument? string
---@return offload.Rendering
local function rendering(format, condition, argument)
  return { conditions = { condition }, format = format, arguments = { argument } }
end

--- The first rendering whose conditions hold is the one to use.
---@param e offload.Emitter
---@param statement offload.Statement
---@param piece string|table
---@return offload.Rendering[]
local function renderings(e, statement, piece)
  if type(piece) == "string" then return { rendering(escaped(piece)) } end
  if piece.kind == "list" then
    local all = { rendering "" }
    for _, part in ipairs(piece) do all = product(all, renderings(e, statement, part)) end
    return all
  end
  local x = expressions.operand(e, statement[(piece.tag or piece).operand])
  if piece.kind == "integer" then return { rendering("%ld", nil, "(long)" .. x) } end
  if piece.kind == "boolean" then return { rendering("true", x), rendering "false" } end
  if piece.kind == "text" then
    local all = {}
    for i, text in ipairs(piece.strings) do
      all[i] = rendering(escaped(text), piece.strings[i + 1] and ("%s == %d"):format(x, i))
    end
    return all
  end
  if piece.kind == "real" then
    local digits = e.plan.real.size == 4 and 7 or 14
    local whole = ("%s == floor(%s) && fabs(%s) < 1e%df"):format(x, x, x, digits)
    return { rendering("%.1f", whole, x), rendering("%." .. digits .. "g", nil, x) }
  end
  local all = { rendering("nil", x .. " == 0"), rendering("false", x .. " == 1"), rendering("true", x .. " == 2") }
  local inner = renderings(e, statement, piece.inner)
  return table.move(inner, 1, #inner, #all + 1, all)
end

---@param e offload.Emitter
---@param all offload.Rendering[]
local function write_branches(e, all)
  for i, each in ipairs(all) do
    local test = each.conditions[1] and ("if (%s) "):format(table.concat(each.conditions, " && ")) or ""
    e:line("%s%sprintf(%s);", i > 1 and "else " or "", test,
      table.concat({ '"' .. each.format .. '"', table.unpack(each.arguments) }, ", "))
  end
end

---@param e offload.Emitter
---@param statement offload.Statement
function printing.write(e, statement)
  local all = { rendering "" }
  for _, piece in ipairs(statement.pieces) do
    local own = renderings(e, statement, piece)
    if #all > 1 and #all * #own > MOST_BRANCHES then
      write_branches(e, all)
      all = { rendering "" }
    end
    all = product(all, own)
  end
  write_branches(e, all)
end

return printing
