-- Seeded random calls of reductions, running totals, sorting, searching and sets, checked against NumPy.
local offload = require "offload"
local shell = require "spec.support.shell"

local combining = {}

local host = offload.device "host"
local TYPES = { "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "f32", "f64", "bool" }
local SPECIAL = { 0.0, -0.0, 1 / 0, -1 / 0, 0 / 0, -(0 / 0) }
local TOLERANCE = { f16 = 2e-3, f32 = 4e-6, f64 = 1e-11 }

-- Between them these reach each kernel, with and without pieces, and with tiles that are not full.
local SHAPES = {
  { 1 }, { 16 }, { 77 }, { 4097 }, { 150001 }, { 0 }, { 0, 3 }, { 4, 0, 2 }, { 1, 1 }, { 2, 20001 }, { 9001, 2 },
  { 3001, 4 }, { 300, 257 }, { 33, 1024 }, { 1100, 40 }, { 400, 25 }, { 3, 9000 },
  { 5, 70, 3 }, { 70, 5, 66 }, { 3, 4, 5, 6 }, { 7, 1, 130 },
}

local function pick(list) return list[math.random(#list)] end

local function size_of(shape)
  local size = 1
  for _, length in ipairs(shape) do size = size * length end
  return size
end

-- Eighths add up exactly, and repeat, so there are ties. Factors keep a product in range.
local function random_array(shape, dtype, style)
  local values, size = {}, size_of(shape)
  local rare = dtype:find "f" and math.random(3) == 1 and math.max(4, size // 6)
  for i = 1, size do
    if style == "indices" then
      values[i] = math.random(shape.most)
    elseif dtype == "bool" then
      values[i] = math.random(style == "factors" and size or 2) > 1
    elseif rare and math.random(rare) == 1 then
      values[i] = pick(SPECIAL)
    elseif style == "factors" then
      values[i] = math.random(size) < 5 and 3 or (dtype:find "u" or math.random(2) == 1) and 1 or -1
    elseif style == "spread" and math.random(2) == 1 then
      local bits = tonumber(dtype:sub(2))
      values[i] = dtype:find "f" and (math.random() - 0.5) * 1000 or math.random(0) >> 64 - bits
      if dtype:find "i" and bits < 64 then values[i] = values[i] - (1 << bits - 1) end
    else
      values[i] = dtype:find "f" and math.random(-80, 80) / 8 or math.random(dtype:find "u" and 0 or -100, 100)
    end
  end
  return host:array(values, dtype):reshape { table.unpack(shape) }
end

local function random_axis(rank) return math.random(rank) - (math.random(3) == 1 and rank + 1 or 0) end

local function maybe(value) return math.random(2) == 1 and value or nil end

local function several_axes(case)
  local rank, axis = #case.shape, nil
  if math.random(3) == 1 then
    axis = {}
    for k = 1, rank do table.insert(axis, math.random(#axis + 1), k - (maybe(rank + 1) or 0)) end
    for _ = 1, math.random(0, rank - 1) do table.remove(axis) end
  elseif math.random(4) > 1 then
    axis = random_axis(rank)
  end
  return { axis = axis, keepdims = maybe(true) }
end

local function one_axis(case) return { axis = math.random(4) > 1 and random_axis(#case.shape) or nil } end

-- How to call each function: its options and further arrays. combining.py has what it should give.
local FUNCTIONS = {}
local function define(names, traits)
  for name in names:gmatch "%S+" do FUNCTIONS[#FUNCTIONS + 1] = setmetatable({ name = name }, { __index = traits }) end
end

local function typed(choose)
  return function(case)
    local options = choose(case)
    options.dtype = math.random(5) == 1 and (case.dtype:find "f" and "f32" or "i16") or nil
    return options
  end
end

local function running(case)
  local options = one_axis(case)
  options.include_initial = maybe(true)
  return options
end

define("sum", { options = typed(several_axes) })
define("prod", { options = typed(several_axes), style = "factors" })
define("mean", { options = several_axes })
define("any all count_nonzero", { options = several_axes, style = "factors" })
define("min max", { options = several_axes, needs_elements = true, style = "spread" })
define("argmin argmax", { needs_elements = true, options = function(case)
  return { axis = one_axis(case).axis, keepdims = maybe(true) }
end })
define("var std", { options = function(case)
  local options = several_axes(case)
  options.correction = pick { 0, 1, 0.5 }
  return options
end })
define("cumulative_sum", { options = typed(running) })
define("cumulative_prod", { options = typed(running), style = "factors" })
define("sorted argsort", { style = "spread", options = function(case)
  return { axis = one_axis(case).axis, descending = maybe(true) }
end })
define("nonzero unique_values unique_counts unique_inverse unique_all", { plain = true })
define("isin", { options = function(case)
  case.arrays[2] = random_array(pick { { 0 }, { 5, 8 }, { 1 } }, maybe(case.dtype) or pick(case.types))
  return { invert = maybe(true) }
end })
define("searchsorted", {
  options = function(case)
    case.arrays[2] = random_array({ math.random(0, 90) }, maybe(case.dtype) or pick(case.types))
    return { side = pick { "left", "right" } }
  end,
  call = function(x, list, options) return list:sorted():searchsorted(x, options) end,
})
define("scatter_add", {
  needs_elements = true,
  options = function(case)
    local count = math.min(pick { 0, 7, 40000 }, 100000 * case.shape[1] // size_of(case.shape))
    case.arrays[2] = random_array({ count, most = math.min(case.shape[1], 127) }, pick { "i64", "i32", "u8" },
      "indices")
    local shape = maybe { count, table.unpack(case.shape, 2) } or { case.shape[2] and case.shape[#case.shape] or 1 }
    case.arrays[3] = random_array(shape, case.dtype)
  end,
  call = function(x, indices, values)
    local target = x.device:empty(x.shape, x.dtype)
    target:assign(x)
    target:scatter_add(indices, values)
    return target
  end,
})
define("bincount", {
  options = function(case)
    case.arrays[2] = random_array({ most = 90, table.unpack(case.shape) }, pick { "i64", "u16" }, "indices")
    return { length = 100, weighted = maybe(true) }
  end,
  call = function(x, indices, options)
    return offload.bincount(indices, { length = options.length, weights = options.weighted and x or nil })
  end,
})

combining.FUNCTIONS = #FUNCTIONS

local VIEWS = { "whole", "whole", "offset", "padded", "transposed", "expression", "rolled" }

-- The same elements on the device, laid out in another way.
local function place(dev, array, view)
  local shape, rank = array.shape, #array.shape
  if view == "whole" or array.size == 0 then return dev:array(array) end
  if view == "expression" then
    return offload.where(dev:full(shape[rank], true), dev:array(array), dev:zeros({}, array.dtype))
  end
  if view == "rolled" then return dev:array(array:roll(-1, { axis = rank })):roll(1, { axis = rank }) end
  local made
  if view == "offset" then
    made = dev:zeros(array.size + 1, array.dtype):slice(2, array.size + 1):reshape(shape)
  elseif view == "padded" then
    shape[rank] = shape[rank] + 2
    made = dev:zeros(shape, array.dtype):slice(2, shape[rank] - 1, rank)
  else
    made = dev:zeros(array:transpose().shape, array.dtype):transpose()
  end
  return made:copy(dev:array(array))
end

local function python_value(value)
  if type(value) ~= "table" then
    return type(value) == "string" and ("%q"):format(value) or value == true and "True" or tostring(value)
  end
  return ("(%s,)"):format(table.concat(value, ", "))
end

local function random_case(dev, index, which, empty)
  local case = { index = index, fn = which, types = {}, view = pick(VIEWS) }
  for _, dtype in ipairs(TYPES) do
    if dtype ~= "f64" or dev:has "f64" then case.types[#case.types + 1] = dtype end
  end
  repeat case.shape = pick(SHAPES) until (size_of(case.shape) == 0) == empty
  -- The types take turns, so each function meets each of them in time. Empty arrays share their kernels.
  case.dtype = empty and "i32" or case.types[index % #case.types + 1]
  case.arrays = { random_array(case.shape, case.dtype, which.style) }
  case.options = which.options and which.options(case)
  local keywords = {}
  for key, value in pairs(case.options or {}) do keywords[#keywords + 1] = key .. "=" .. python_value(value) end
  case.python = ("%d, %q, dict(%s)"):format(index, which.name, table.concat(keywords, ", "))
  return case
end

-- A capture takes the first array as a param, which gets the real one only afterwards.
local function call(dev, case, captured)
  local arguments, results = {}, nil
  for i, array in ipairs(case.arrays) do arguments[i] = i == 1 and place(dev, array, case.view) or dev:array(array) end
  arguments[#arguments + 1] = case.options
  local function run() results = { (case.fn.call or arguments[1][case.fn.name])(table.unpack(arguments)) } end
  if not captured then
    run()
    return results
  end
  local real, follows = arguments[1], getmetatable(arguments[1]) == "offload.array"
  if follows then arguments[1] = offload.param(place(dev, host:zeros(case.shape, case.dtype), case.view)) end
  local graph <close> = dev:graph(run)
  if follows then arguments[1]:set(real) end
  graph:run(2)
  return results
end

local function difference(got, expected, tolerance, whole)
  local is_array = getmetatable(got) == "offload.array"
  if is_array and table.concat(got.shape, " ") ~= table.concat(expected.shape, " ") then
    return ("the shape is [%s], not [%s]"):format(table.concat(got.shape, ", "), table.concat(expected.shape, ", "))
  end
  if is_array and not whole and got.dtype ~= expected.dtype then
    return ("the type is %s, not %s"):format(got.dtype, expected.dtype)
  end
  if is_array and got.dtype == expected.dtype and got:bytes() == expected:bytes() then return nil end
  local ours, theirs = is_array and got:reshape(got.size):totable() or { got },
    expected:reshape(expected.size):totable()
  for i, b in ipairs(theirs) do
    local a = ours[i]
    local is_near = tolerance and math.abs(a - b) <= tolerance * math.min(math.abs(b), 1e300)
    if not (a == b or a ~= a and b ~= b or is_near) then
      return ("element %d is %s, not %s"):format(i, a, b)
    end
  end
end

local function find_problem(dev, case, captured, expected)
  local ran, results = pcall(call, dev, case, captured)
  local problem, k = not ran and results or nil, 1
  while not problem and expected[("%d_%d"):format(case.index, k)] do
    local right = expected[("%d_%d"):format(case.index, k)]
    -- A result over the whole array is a Lua value, or in a capture a device scalar, of the widest type.
    local whole = #right.shape == 0 and not (case.options or {}).axis
    local tolerance = TOLERANCE[right.dtype] and (dev:has "f64" and TOLERANCE[right.dtype] or 2e-3)
    problem, k = difference(results[k], right, tolerance, whole), k + 1
  end
  return problem and ("%s of %s %s[%s]%s: %s"):format(case.python, case.view, case.dtype,
    table.concat(case.shape, ", "), captured and ", captured" or "", problem)
end

-- Makes `count` calls, plain and captured: of those named in turn, or else of all, and then of each with no elements.
-- Gives a line for each wrong result.
function combining.check(dev, python, seed, count, names)
  math.randomseed(seed)
  local wanted = names and " " .. table.concat(names, " ") .. " "
  local folder, cases, inputs, lines, turn = shell.run("mktemp -d"):match "%S+", {}, {}, {}, 0
  while #cases < count do
    turn = turn % #FUNCTIONS + 1
    if not wanted or wanted:find(" " .. FUNCTIONS[turn].name .. " ") then
      cases[#cases + 1] = random_case(dev, #cases + 1, FUNCTIONS[turn], false)
    end
  end
  for _, which in ipairs(names and {} or FUNCTIONS) do
    if not which.needs_elements then cases[#cases + 1] = random_case(dev, #cases + 1, which, true) end
  end
  for index, case in ipairs(cases) do
    for k, array in ipairs(case.arrays) do inputs[("%d_%d"):format(index, k)] = array end
    lines[index] = shell.quote(case.python)
  end
  offload.save(folder .. "/inputs.npz", inputs)
  local output, status = shell.run(("%s spec/support/combining.py %s %s"):format(shell.quote(python),
    shell.quote(folder), table.concat(lines, " ")))
  assert(status == 0, output)
  local expected, wrong = host:load(folder .. "/results.npz"), {}
  shell.run("rm -r " .. shell.quote(folder))
  for _, case in ipairs(cases) do
    wrong[#wrong + 1] = find_problem(dev, case, false, expected)
      or not case.fn.plain and find_problem(dev, case, true, expected) or nil
  end
  return wrong
end

return combining
