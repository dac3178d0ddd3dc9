--- The source with which a generated kernel reaches an expression's operands, for a key of access.lua.
local forms = require "offload.compute.expressions.forms"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

local addressing = {}

--- What a key calls each operand, in bytes that it uses for nothing else.
addressing.LETTERS = setmetatable({}, { __index = function(_, i) return string.char(128 + i) end })

---@class offload.AccessSource
---@field definitions string `element`, and the macro FETCH(x, i), which sets `x` to element `i`
---@field parameters string
---@field value string the element at `i`, or when strided at the coordinates `at0`, `at1`, ... from the innermost
---@field wide boolean whether there are also ALIGNED and FETCH4(x, i), for the `i`th four elements
---@field index? string when strided: the type of coordinates
---@field rank? integer when strided
---@field locate? string when strided: sets the coordinates but `at0` from `row`
---@field target? string when strided: the element's offset in `out`

local WIDE = [[
#define ALIGNED ($aligned)
#define FETCH4(x, i) { $loads x = ($T4)($values); }
]]

--- The source of each kind of step in maps.lua, over the coordinate `$0` and the step's numbers.
local STEPS = {
  shift = "$0 + $1", reverse = "$1 - $0", wrap = "wrap($0, $1, $2)", ["repeat"] = "($I)(($U)$0 / ($U)$1)",
  cycle = "($I)(($U)$0 % ($U)$1)",
}

-- The host's compiler sees that a choice between two indices which step evenly mostly does so too.
local WRAP = [[
static inline $I wrap($I at, $I by, $I length) {
  $I on = at + by, round = on - length;
  return round < 0 ? on : round;
}
]]

--- Source of an operand's offset.
---@param word string of the key
---@param rank integer
---@param index string
---@param declare fun(): string adds a parameter for the next number
---@return string
local function offset_of(word, rank, index, declare)
  local terms = {}
  local function add(text, class)
    terms[#terms + 1] = class == "1" and text or class == "-" and "-" .. text
      or class ~= "0" and text .. " * " .. (class == "n" and declare() or class) or nil
  end
  add("at0", word:sub(1, 1))
  for axis = 1, rank - 1 do add("at" .. axis, "n") end
  if word:sub(2, 2) == "+" then add(declare(), "1") end
  for axis, class, kinds in word:gmatch "%((%d+),(.),(.-)%)" do
    local text = "at" .. axis
    for kind in kinds:gmatch "%a+" do
      local values = { ["0"] = text, ["1"] = declare(), I = index, U = "u" .. index }
      values["2"] = STEPS[kind]:find "%$2" and declare()
      text = "(" .. programs.fill(STEPS[kind], values) .. ")"
    end
    add(text, class)
  end
  return "(" .. (terms[1] and table.concat(terms, " + ") or "0") .. ")"
end

--- The quotient of `$N` by the size of axis `#`. With indices of 32 bits, a multiplier and a shift stand for the size.
addressing.QUOTIENTS = { int = "(mul_hi((uint)$N, by#) + (uint)$N) >> shift#", long = "$N / size#" }

--- A statement that takes an axis's coordinate out of a number, and leaves the quotient in `rest` and the axis.
---@param index string
---@param axis integer
---@param number string
---@param quotient string
---@return string
function addressing.take_coordinate(index, axis, number, quotient)
  local template = ("$I rest# = " .. quotient .. ", at# = $N - rest# * size#; "):gsub("#", axis)
  return programs.fill(template, { I = index, N = number })
end

--- Statements that set the coordinates from axis `first` on, from their row-major number.
---@param source offload.AccessSource
---@param first integer
---@param number string
---@return string
function addressing.coordinates(source, first, number)
  local index, text = source.index --[[@as string]], ""
  for axis = first, source.rank - 2 do
    text = text .. addressing.take_coordinate(index, axis, ("(%s)(%s)"):format(index, number),
      addressing.QUOTIENTS[index])
    number = "rest" .. axis
  end
  return first < source.rank and ("%s%s at%d = %s; "):format(text, index, source.rank - 1, number) or ""
end

--- Source for operands whose arrays are all laid out like the result.
---@param form offload.Form
---@param key string
---@param wide boolean
---@return offload.AccessSource
local function dense_source(form, key, wide)
  local definitions, operands, last = forms.source(form)
  local parameters, values, vectors, loads, aligned = {}, {}, {}, {}, { "true" }
  for i, operand in ipairs(operands) do
    local same, of, name = key:byte(i) - 128, operand.type, operand.role .. i
    wide = wide and not (of.part or form.type.part) -- complex numbers are vectors already
    if same > 0 then
      values[i], vectors[i] = values[same], vectors[same]
    elseif operand.role == "number" then
      parameters[#parameters + 1], values[i], vectors[i] = of.value .. " " .. name, name, name
    else
      parameters[#parameters + 1] = ("global const %s *%s"):format(of.stored, name)
      values[i], vectors[i] = types.load(of, name, "(i)"), "four" .. i .. ".s#"
      loads[#loads + 1] = ("%s4 four%d = %s;"):format(of.value, i, types.load(of, name, "(i)", 4))
      aligned[#aligned + 1] = ("(size_t)%s %% %d == 0"):format(name, 4 * of.size)
    end
  end
  local value = "element(" .. table.concat(values, ", ") .. last
  definitions = ("%s#define FETCH(x, i) { x = %s; }\n"):format(definitions, value)
  if wide then
    local call, lanes = "element(" .. table.concat(vectors, ", ") .. last, {}
    for lane = 0, 3 do lanes[lane + 1] = call:gsub("#", lane) end
    definitions = definitions .. programs.fill(WIDE, {
      aligned = table.concat(aligned, " && "), loads = table.concat(loads, " "),
      T4 = form.type.value .. "4", values = table.concat(lanes, ", "),
    })
  end
  return { definitions = definitions, parameters = table.concat(parameters, ", "), value = value, wide = wide }
end

---@param form offload.Form
---@param key string
---@param flat? boolean the kernel has `i`, which counts over all the coordinates
---@return offload.AccessSource
function addressing.strided_source(form, key, flat)
  local definitions, operands, last = forms.source(form)
  local words, rank, index = key:match "^(.*) /(%d+) (%a+)$"
  local source = { wide = false, rank = math.tointeger(tonumber(rank)), index = index }
  local parameters, numbers, names, offsets, values, i = {}, {}, {}, {}, {}, 0
  for axis = 0, source.rank - 1 do
    local divides = index == "int" and axis < source.rank - 1
    numbers[#numbers + 1] = (index .. (divides and " size#, uint by#, int shift#" or " size#")):gsub("#", axis)
  end
  local function declare()
    numbers[#numbers + 1] = ("%s step%d"):format(index, #numbers)
    return "step" .. #numbers - 1
  end
  for word in words:gmatch "[^ ]+" do
    i = i + 1
    local operand, same = operands[i] or { role = "target", type = form.type }, word:byte() - 128
    local role, of = operand.role, operand.type
    names[i] = operands[i] and role .. i or "out"
    if role == "number" then
      parameters[#parameters + 1] = of.value .. " " .. names[i]
    elseif same > 0 then
      names[i], offsets[i] = names[same], offsets[same]
    else
      offsets[i] = word:sub(1, 1) == "=" and offsets[word:byte(2) - 128] or offset_of(word, source.rank, index, declare)
      if flat and word:find "!" then offsets[i] = "i" end
      parameters[#parameters + 1] = role ~= "position"
        and ("global %s%s *%s"):format(role == "target" and "" or "const ", of.stored, names[i]) or nil
    end
    values[i] = role == "number" and names[i] or role == "position" and offsets[i]
      or role == "array" and types.load(of, names[i], offsets[i]) or names[i] .. ", " .. offsets[i]
  end
  source.target, source.locate = offsets[#operands + 1], addressing.coordinates(source, 1, "row")
  source.value = "element(" .. table.concat(values, ", ", 1, #operands) .. last
  source.parameters = table.concat(table.move(numbers, 1, #numbers, #parameters + 1, parameters), ", ")
  source.definitions = ("%s%s#define FETCH(x, i) { %sx = %s; }\n"):format(definitions,
    key:find "wrap" and programs.fill(WRAP, { I = index }) or "", addressing.coordinates(source, 0, "i"), source.value)
  return source
end

---@param form offload.Form
---@param key string
---@param wide boolean whether to offer vector loads
---@return offload.AccessSource
function addressing.source(form, key, wide)
  return key:find "/" and addressing.strided_source(form, key) or dense_source(form, key, wide)
end

return addressing
