-- Seeded random expressions and reductions, on random shapes and types, against NumPy.
-- OFFLOAD_SPEC_FULL=1 tries many more.
local offload = require "offload"
local harness = require "spec.support.harness"

local COUNT = os.getenv "OFFLOAD_SPEC_FULL" and 400 or 14
local NUMPY_TYPES = {
  i8 = "int8", u8 = "uint8", i16 = "int16", u16 = "uint16", i32 = "int32", u32 = "uint32", i64 = "int64",
  u64 = "uint64", f16 = "float16", f32 = "float32", f64 = "float64", bool = "bool",
}
local TYPES = { "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "f32", "f32", "f64", "bool" }
local SPECIAL = { 0.0, -0.0, 1 / 0, -1 / 0, 0 / 0 }
local TOLERANCE = { f16 = 4e-3, f32 = 4e-6, f64 = 1e-13 }

local function pick(list) return list[math.random(#list)] end

local function random_bytes(dtype, count)
  local values = {}
  for i = 1, count do
    if dtype == "bool" then
      values[i] = math.random(2) == 1
    elseif dtype:find "f" then
      values[i] = math.random(24) == 1 and pick(SPECIAL) or math.random(-80, 80) / 8
    else
      values[i] = math.random(dtype:find "u" and 0 or -12, 12) + (math.random(8) == 1 and 100 or 0)
    end
  end
  return offload.device "host":array(values, dtype):bytes()
end

-- Each part of a case is { source for Lua, source for Python }.
local function random_leaf(case)
  local shape, count = {}, 1
  for axis = math.random(4) == 1 and math.random(#case.shape) or 1, #case.shape do
    shape[#shape + 1] = math.random(6) == 1 and 1 or case.shape[axis]
    count = count * shape[#shape]
  end
  local dtype, flipped = math.random(2) == 1 and case.dtype or pick(TYPES), math.random(4) == 1
  local stored = {}
  for axis, size in ipairs(shape) do stored[flipped and #shape + 1 - axis or axis] = size end
  local bytes, sizes = random_bytes(dtype, count), table.concat(stored, ", ")
  local hex = bytes:gsub(".", function(byte) return ("%02x"):format(byte:byte()) end)
  return {
    ("dev:array(%q, %q):reshape { %s }%s"):format(bytes, dtype, sizes, flipped and ":transpose()" or ""),
    ("np.frombuffer(bytes.fromhex('%s'), '%s').reshape(%s)%s"):format(hex, NUMPY_TYPES[dtype], sizes, flipped and ".T"
      or ""),
  }
end

local function form(lua, python, ...)
  local parts, sides = { ... }, { lua, python or lua }
  for side = 1, 2 do
    sides[side] = "(" .. sides[side]:gsub("%$(%d)", function(i) return parts[tonumber(i)][side] end) .. ")"
  end
  return sides
end

-- Operations whose results are exact, so that any may feed another.
local EXACT = {
  { "$1 + $2" }, { "$1 - $2" }, { "$1 * $2" }, { "$1 // $2" }, { "$1 % $2" }, { "- $1" }, { "$1 & $2" }, { "$1 | $2" },
  { "$1 ~ $2", "$1 ^ $2" }, { "~ $1" }, { "$1 << $2" }, { "$1 >> $2" }, { "3 * $1" }, { "$1 - 1.5" }, { "7 // $1" },
  { "($1):lt($2)", "$1 < $2" }, { "($1):ge(2)", "$1 >= 2" }, { "($1):ne($2)", "$1 != $2" },
  { "offload.where(($1):gt(0), $2, $3)", "np.where($1 > 0, $2, $3)" },
  { "m.abs($1)", "np.abs($1)" }, { "m.max($1, $2)", "np.maximum($1, $2)" }, { "m.isnan($1)", "np.isnan($1)" },
  { "m.round(($1):astype 'f32')", "np.rint($1.astype('f4'))" }, { "($1):astype 'f16'", "$1.astype('f2')" },
  { "($1):astype 'bool'", "$1.astype(bool)" },
}
local LAST = {
  { "$1" }, { "$1" }, { "$1 / 3" }, { "$1 ^ 2", "np.power($1, 2)" }, { "m.sqrt($1)", "np.sqrt($1)" },
    { "m.tanh($1)", "np.tanh($1)" },
  { "($1):sum { axis = 1 }", "wide($1, np.sum, axis=0)" }, { "($1):mean { axis = 1 }", "wide($1, np.mean, axis=0)" },
  { "($1):min { axis = 1 }", "$1.min(axis=0)" }, { "($1):argmax { axis = 1 }", "$1.argmax(axis=0) + 1" },
  { "($1):cumsum()", "wide($1, np.cumsum)" }, { "($1):clone():sort()", "np.sort($1)" },
}

local function random_tree(case, depth)
  if depth == 0 then return random_leaf(case) end
  local operation = pick(EXACT)
  return form(operation[1], operation[2], random_tree(case, depth - 1), random_tree(case, math.random(0, depth - 1)),
    random_leaf(case))
end

-- Our float sums are added up in f64. NumPy's in the narrow type are less exact.
local PYTHON = [[
import numpy as np
np.seterr(all="ignore")
def wide(x, function, **options):
    return function(x.astype("f8"), **options).astype(x.dtype) if x.dtype.kind == "f" else function(x, **options)
def show(work):
    try:
        x = np.asarray(work())
        print(x.dtype.name, ",".join(map(str, x.shape)) + ";", x.tobytes().hex())
    except TypeError:
        print("refused")
]]

local cases = harness.once(function()
  local python = harness.python "numpy"
  if not python then return false end
  math.randomseed(2024)
  local list, script = {}, { PYTHON }
  for i = 1, 3 * COUNT do
    local case, last = { dtype = pick(TYPES), shape = {} }, LAST[i % #LAST + 1]
    for axis = 1, math.random(3) do case.shape[axis] = math.random(7) end
    list[i] = form(last[1], last[2], random_tree(case, math.random(3)))
    script[i + 1] = "show(lambda: " .. list[i][2] .. ")\n"
  end
  local path = harness.write(harness.folder() .. "/cases.py", table.concat(script))
  -- The variable gives NumPy 1.24 the promotion rules of NumPy 2.
  local output, status = harness.shell(("NPY_PROMOTION_STATE=weak %s -W ignore %s"):format(python, path))
  assert(status == 0, output)
  local lines = output:gmatch "[^\n]+"
  for _, case in ipairs(list) do case.expected = lines() end
  return list
end)

local function compare(result, expected, source)
  local dtype, sizes, hex = expected:match "^(%S+) (%S*); (%x*)$"
  assert.same({ dtype, sizes }, { NUMPY_TYPES[result.dtype], table.concat(result.shape, ",") }, source)
  local bytes = hex:gsub("..", function(byte) return string.char(tonumber(byte, 16)) end)
  local theirs = offload.device "host":array(bytes, result.dtype):totable()
  for i, value in ipairs(result:clone():reshape(result.size):totable()) do
    local other, tolerance = theirs[i], TOLERANCE[result.dtype]
    local close = tolerance
      and (value ~= value and other ~= other or math.abs(value - other) <= tolerance * math.abs(other))
    assert(value == other or close, ("element %d is %s, not %s, in %s"):format(i, value, other, source))
  end
end

harness.each_device("generated kernels", function(dev)
  it("agree with NumPy on values, shapes, types and refusals", function()
    if not cases() then return pending "NumPy is not installed" end
    if not dev:has "f64" then return pending "without f64, results have other types than NumPy's" end
    local compared, count = 0, harness.takes_sample(dev) and 4 or COUNT
    for _, case in ipairs(cases()) do
      local work = assert(load("return " .. case[1], "=case", "t", { dev = dev, offload = offload, m = offload.math }))
      local source = case[2]:gsub("bytes.fromhex%b()", "..")
      if case.expected == "refused" then
        harness.raises(work, "is not defined for")
      elseif compared < count then
        compare(work(), case.expected, source)
        compared = compared + 1
      end
    end
    assert.equal(count, compared)
  end)
end)
