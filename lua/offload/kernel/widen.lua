--- Finds the floats of an f32 kernel that stand for integers, and has them computed as doubles.
---
--- Lua's `/` and `^` give floats, so `math.floor(i / width)` and `seed % 2^31` pass through one, and an f32 would
--- round it above 2^24. A float is widened if it is *exact*, which means that it is plain arithmetic on integers and
--- Lua's numbers, and if it is rounded to a whole number, has a remainder taken, or is tested for equality or
--- against an integer that varies.
--- A loop that multiplies fractions together, as a fractal or a ray does, is not exact in any type, and stays in f32.
local ir = require "offload.kernel.ir"

local ARITHMETIC = {
  floor = true, ceil = true, trunc = true, fabs = true, fmod = true,
  lua_float_mod = true, lua_binary_mod = true, lua_pow = true, lua_log = true,
}

--- These are exact only when applied directly to a number, which leaves the lengths of vectors in f32.
local OF_NUMBERS = { sqrt = true, log = true, lua_uniform = true }

local ROUNDS = { floor = true, ceil = true, trunc = true }

local REMAINDERS = { fmod = true, lua_float_mod = true, lua_binary_mod = true }

local IS_PRODUCT, IS_SUM = { ["$1 * $2"] = true, ["$1 * $1"] = true }, { ["$1 + $2"] = true, ["$1 - $2"] = true }

local IS_NUMBER = { constant = true, input = true, convert = true }

--- A place that holds a float, and the node or statement that takes the float from there.
---@alias offload.Use { holder: table, key: integer|string, user: table }

--- Whether a float is exact if its operands are.
---@param node offload.IrNode
---@return boolean
local function keeps_exact(node)
  if node.is_element then return false end
  if node.op ~= "c" then return IS_NUMBER[node.op] or node.op == "variable" or node.op == "select" end
  local is_direct = true
  for _, operand in ipairs(node) do is_direct = is_direct and (operand.kind ~= "real" or IS_NUMBER[operand.op]) end
  for name in node.template:gmatch "([%w_]+)%(" do
    if not (ARITHMETIC[name] or is_direct and OF_NUMBERS[name]) then return false end
  end
  return true
end

--- The function whose result a node is, if any.
---@param node table
---@return string?
local function called_by(node) return (node.template or ""):match "^([%l_]+)%(" end

--- Whether a node that takes floats would give another answer if they were rounded.
---@param node table
---@return boolean
local function needs_exact(node)
  if ROUNDS[called_by(node)] or REMAINDERS[called_by(node)] then return true end
  if node.op ~= "<" and node.op ~= "<=" then
    return node.kind == "integer" or node.kind == "double" or node.op == "==" or node.tests_integer
  end
  local integer = node[1].kind == "integer" and node[1] or node[2]
  return integer.kind == "integer" and not ir.is_uniform(integer)
end

--- Lists every use of a float.
---@param block offload.Block
---@param uses offload.Use[]
---@param seen table<table, true>
---@return offload.Use[] uses
local function find_float_uses(block, uses, seen)
  local function visit(holder, key, user)
    local node = holder[key]
    if user and node.kind == "real" then uses[#uses + 1] = { holder = holder, key = key, user = user } end
    if seen[node] then return end
    seen[node] = true
    for i = 1, #node do visit(node, i, node) end
  end
  for i, item in ipairs(block) do
    visit(block, i)
    if item.counter then visit(item, "counter") end
    for _, move in ipairs(item.moves or {}) do visit(move, "from", move.to) end
    if item.body then find_float_uses(item.body, uses, seen) end
  end
  return uses
end

--- Adds to a list all that its items lead to.
---@param list table[]
---@param links table<table, table[]>
---@return table<table, true> reached
local function reach(list, links)
  local reached = {}
  for _, item in ipairs(list) do
    if not reached[item] and links[item] then table.move(links[item], 1, #links[item], #list + 1, list) end
    reached[item] = true
  end
  return reached
end

---@param links table<table, table[]>
---@param from table
---@param to table
local function link(links, from, to)
  links[from] = links[from] or {}
  table.insert(links[from], to)
end

--- A constant or an input has a node of each kind, and so is never changed.
---@param node offload.IrNode
---@return boolean
local function is_given(node) return node.op == "constant" or node.op == "input" end

--- The products of two computed floats, of which one comes from a fraction that a loop carries.
---@param uses offload.Use[]
---@return offload.IrNode[]
local function find_iterated_products(uses)
  local fractions, users, carried, products = {}, {}, {}, {}
  for _, use in ipairs(uses) do
    local node = use.holder[use.key]
    if node.template == "$1 / $2" or node.value and node.value % 1 ~= 0 then fractions[#fractions + 1] = node end
    if not ROUNDS[called_by(use.user)] then link(users, node, use.user) end
  end
  for node in pairs(reach(fractions, users)) do carried[#carried + 1] = node.carried and node or nil end
  for node in pairs(reach(carried, users)) do
    local is_computed = IS_PRODUCT[node.template] and not IS_NUMBER[node[1].op] and not IS_NUMBER[node[#node].op]
    products[#products + 1] = is_computed and node or nil
  end
  return products
end

---@param body offload.Block
---@return boolean adds_products a widened product is added, which a fused multiply-add would round unlike Lua
return function(body)
  local uses = find_float_uses(body, {}, {})
  local users, operands, rounded, needy = {}, {}, find_iterated_products(uses), {}
  for _, use in ipairs(uses) do
    local node = use.holder[use.key]
    link(users, node, use.user)
    if not is_given(node) then link(operands, use.user, node) end
    if not keeps_exact(node) then rounded[#rounded + 1] = node end
  end
  local is_rounded = reach(rounded, users)
  for _, use in ipairs(uses) do
    if needs_exact(use.user) and not is_rounded[use.user] then needy[#needy + 1] = use.user end
  end
  local is_wide = reach(needy, operands)
  for node in pairs(is_wide) do node.is_wide, node.kind = true, node.kind == "real" and "double" or node.kind end
  local adds_products = false
  for _, use in ipairs(uses) do
    local node = use.holder[use.key]
    adds_products = adds_products or is_wide[use.user] and IS_PRODUCT[node.template] and IS_SUM[use.user.template]
    use.holder[use.key] = ir.to_float(node, is_wide[use.user] and "double" or "real")
  end
  return adds_products or false
end
