--- What the kernels of products share: the type that sums are kept in, and the way to and from it.
local core = require "offload.core"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

local sums = { built = {} }

--- Integers wrap, so theirs are unsigned. Booleans count their true products.
---@param of offload.Type
---@return offload.Type
function sums.type(of)
  if of.kind == "f" or of.part then return of.size < 4 and types.all.f32 or of end
  return types.all[of.size < 8 and "u32" or "u64"]
end

local DEFINITIONS = [[
#pragma OPENCL FP_CONTRACT ON
#define LOAD_A(p, i) ($load_a)
#define LOAD_B(p, i) ($load_b)
#define TIMES(x, y) $times
#define STORE(p, i, x) $store
]]

local COMPLEX_TIMES = "((%s)(x.s0 * y.s0 - x.s1 * y.s1, x.s0 * y.s1 + x.s1 * y.s0))"

---@param from offload.Type
---@param to offload.Type
---@return string
local function read(from, to) return types.convert(types.load(from, "(p)", "i"), from, to) end

--- Builds a template once for each set of types and settings. In it `$A`, `$B` and `$C` are the stored types, and
--- `$T` that of sums. LOAD_A, LOAD_B and STORE convert between them. TIMES also serves complex numbers.
---@param device offload.Device
---@param template string
---@param of { a: offload.Type, b: offload.Type, c: offload.Type }
---@param settings table<string, string|integer>
---@return offload.Program
function sums.build(device, template, of, settings)
  local words = {}
  for name, value in pairs(settings) do words[#words + 1] = name .. "=" .. value end
  table.sort(words)
  local key = table.concat({ of.a.name, of.b.name, of.c.name, table.concat(words, " "), template }, " ")
  return programs.cached(sums, device, key, function()
    local result = of.c.kind == "b" and "(x) != 0" or ("(%s)(x)"):format(of.c.value)
    local values = setmetatable({
      A = of.a.stored, B = of.b.stored, C = of.c.stored, T = sums.type(of.c).value,
      load_a = read(of.a, sums.type(of.c)), load_b = read(of.b, sums.type(of.c)),
      times = of.c.part and COMPLEX_TIMES:format(of.c.value) or "(x * y)",
      store = types.store(of.c, "(p)", "i", result):sub(1, -2),
    }, { __index = settings })
    return programs.build(device, programs.fill(DEFINITIONS .. template, values))
  end)
end

---@param plan offload.ProductPlan
---@return { a: offload.Type, b: offload.Type, c: offload.Type }
function sums.types_of(plan) return { a = plan.a.type, b = plan.b.type, c = plan.type } end

--- The steps from a factor's element to the next row, and to the next column.
---@param factor offload.Factor
---@return integer down
---@return integer across
function sums.strides(factor)
  if factor.transposed then return 1, factor.pitch end
  return factor.pitch, 1
end

--- Source that reads neighbouring elements, at an address that need not be aligned for them all.
---@param of offload.Type
---@param lanes integer
---@param address string
---@return string
function sums.load_run(of, lanes, address)
  local text = ("vload%s%d(0, %s)"):format(of.name == "f16" and "_half" or "", lanes, address)
  return of.kind == "b" and ("min(%s, (uchar)1)"):format(text) or text
end

--- The bytes in a CPU's vector register. A pack assumes the usual size, as it may serve several processors.
---@type table<offload.Device, integer>
sums.vector_bytes = setmetatable({}, {
  __index = function(known, device)
    known[device] = device:info().target == "host:x86-64-v4" and not core.uses_packs() and 64 or 32
    return known[device]
  end,
})

return sums
