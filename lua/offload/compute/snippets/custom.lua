--- parfor and reduction: kernels made round a user's few lines of OpenCL C.
local core = require "offload.core"
local check_device = require("offload.compute.manipulation.arguments").check_device
local check_options = require "offload.compute.options"
local overloads = require "offload.compute.snippets.overloads"
local captured_params = require "offload.compute.params"
local pending = require "offload.compute.expressions.pending"
local programs = require "offload.compute.programs"
local reducer = require "offload.compute.reductions.reducer"
local reductions = require "offload.compute.reductions.reductions"
local types = require "offload.compute.types"

local custom = {}

local PROGRAM_OPTIONS = "preamble name defines include std fast_math checks"

--- The user's text on lines of its own, numbered from 1 under its name.
---@param name string
---@param text any
---@return string
local function section(name, text)
  if type(text) ~= "string" then core.fail(("%s must be a string of OpenCL C, got a %s"):format(name, type(text))) end
  return ('\n#line 1 "%s"\n%s\n\n'):format(name, (text:gsub("^\239\187\191", "")))
end

local GENERATED = '#line 1 "generated"\n'

local SPACES = { global = true, constant = true, ["local"] = true }

--- The text with each comment blank, and on the same lines.
---@param text string
---@return string
local function without_comments(text)
  return (text:gsub("/%*.-%*/", function(comment) return (comment:gsub("[^\n]", " ")) end):gsub("//[^\n]*", ""))
end

--- Makes every pointer global that names no address space.
---@param text any
---@return string declarations on the same lines
---@return string[] names
local function read_parameters(text)
  section("params", text)
  local plain = without_comments(text)
  local declarations, names = {}, {}
  for declaration in (plain:find "%S" and plain .. "," or ""):gmatch "([^,]*)," do
    local name = declaration:gsub("%b[]", ""):match "([%a_][%w_]*)[%s)]*$"
    if not name then core.fail(("params: expected a declaration such as 'float *x', got '%s'"):format(declaration)) end
    local spaced = not declaration:find "[*[]"
    for word in declaration:gmatch "[%w_]+" do spaced = spaced or SPACES[word:gsub("^__", "")] end
    declarations[#declarations + 1] = spaced and declaration or declaration:gsub("^%s*", "%0global ")
    names[#names + 1] = name
  end
  return table.concat(declarations, ","), names
end

local INDICES = { "i", "ix", "iy", "iz", "nx", "ny", "nz" }

--- The words of a preamble that are outside its directives, literals and brackets, or in an enum.
---@param preamble any
---@return fun(): string?
local function outer_words(preamble)
  local text = without_comments(section("preamble", preamble or "")):gsub("\\\r?\n", ""):gsub("\n[ \t]*#[^\n]*", "\n")
  text = text:gsub("\\.", ""):gsub("(['\"]).-%1", ""):gsub("%f[%w_]enum[%s%w_]*{(.-)}", " %1 ")
  return text:gsub("%b{}", " "):gsub("%b()", " "):gsub("%f[%w_]struct%s+[%w_]+", ""):gmatch "[%w_]+"
end

-- A header's names are not known here, so the compiler must refuse an index that would hide one of its variables.
local UNHIDDEN = '#pragma clang diagnostic push\n#pragma clang diagnostic error "-Wshadow"\n%s'
  .. "#pragma clang diagnostic pop\n"

--- The indices and sizes, but for names that the user's parameters or preamble have taken.
---@param names string[]
---@param preamble any
---@param form string a declaration of `$name`, which may use its `$value`
---@param values table<string, string>
---@return string
local function declare_indices(names, preamble, form, values)
  local taken, text = {}, ""
  for _, name in ipairs(names) do taken[name] = true end
  for word in outer_words(preamble) do taken[word] = true end
  for _, name in ipairs(INDICES) do
    if not taken[name] then
      text = text .. programs.fill("#ifndef $name\n" .. form .. "\n#endif\n", { name = name, value = values[name] })
    end
  end
  return preamble and preamble:find "#%s*include" and UNHIDDEN:format(text) or text
end

local AS_CONSTANT = "  __attribute__((__unused__)) const long $name = $value;"

---@param device offload.Device
---@param source string
---@param options table
---@return offload.Program
local function build(device, source, options)
  source = section("preamble", options.preamble or "") .. programs.SELF_COMPARISONS .. GENERATED .. source
  source = programs.F64 .. overloads.source(source, options.defines) .. source
  local built, program = pcall(device.program, device, source, {
    name = "generated", defines = options.defines, include = options.include, std = options.std,
    fast_math = options.fast_math, checks = options.checks,
  })
  if not built then error(type(program) == "string" and overloads.hide(program) or program, 0) end
  return program
end

---@param options table
---@param default string
---@return string
local function kernel_name(options, default)
  local name = options.name or default
  if type(name) ~= "string" or not name:find "^[A-Za-z_][A-Za-z0-9_]*$" then
    core.fail(("a kernel's name must be an identifier, got '%s'"):format(name))
  end
  return name
end

local WORK_ITEM = {
  i = "(get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) + get_global_id(0)",
  ix = "get_global_id(0)", iy = "get_global_id(1)", iz = "get_global_id(2)",
  nx = "get_global_size(0)", ny = "get_global_size(1)", nz = "get_global_size(2)",
}

---@param device offload.Device
---@param params string
---@param body string
---@param options? table
---@return offload.Kernel
function custom.parfor(device, params, body, options)
  check_device(device)
  options = check_options(options, PROGRAM_OPTIONS)
  local name, declarations, names = kernel_name(options, "parfor"), read_parameters(params)
  local program <close> = build(device, table.concat {
    "kernel void ", name, "(", section("params", declarations), GENERATED, ") {\n",
    declare_indices(names, options.preamble, AS_CONSTANT, WORK_ITEM),
    "  {", section("body", body):sub(1, -2), "; }\n}\n",
  }, options)
  return program:kernel(name)
end

local POSITION = {
  i = "offload_i", nx = "offload_nx", ny = "offload_ny", nz = "offload_nz",
  ix = "offload_i % offload_nx", iy = "offload_i / offload_nx % offload_ny", iz = "offload_i / offload_nx / offload_ny",
}

--- A start value in an integer type, where an infinity stands for the end of its range.
---@param init number
---@param of offload.Type
---@return integer?
local function whole_start(init, of)
  if init == math.huge then return of.name == "u64" and -1 or of.greatest end
  if init == -math.huge then return of.kind == "u" and 0 or of.least end
  local whole = math.tointeger(init)
  if not whole or whole < of.least or whole > of.greatest then
    return core.fail(("init: %s cannot hold %s; math.huge stands for its greatest value"):format(of.name, init))
  end
  return whole
end

--- Source for a start value, exact and free of the locale.
---@param init any
---@param of offload.Type
---@return string
local function start_text(init, of)
  if of.least and type(init) == "number" then init = whole_start(init, of) end
  if type(init) == "string" then return init end
  if type(init) == "boolean" then return init and "1" or "0" end
  if math.type(init) == "integer" then return ("as_long(0x%xul)"):format(init) end
  if type(init) ~= "number" then core.fail "a reduction needs init: the number, or OpenCL C, that changes no result" end
  local single, double = string.unpack("=I4i8", string.pack("=fd", init, init))
  return ("#ifdef cl_khr_fp64\nas_double(0x%xul)\n#else\nas_float(0x%xu)\n#endif"):format(double, single)
end

--- A reduction that was made from OpenCL C. Call it with a range and its arguments to get a number.
---@class offload.Reduction
---@field package device offload.Device
---@field package type offload.Type
---@field package build fun(out: offload.Type): offload.ReductionKernels
---@field package kernels table<offload.Type, offload.ReductionKernels> by the type that they store
---@field package names string[]
---@overload fun(range: any, ...: any): any
local Reduction = {}

---@param range any
---@return integer[] sizes along three dimensions
local function read_range(range)
  local sizes = core.check_shape(getmetatable(range) == "offload.param" and core.param_value(range) or range)
  if #sizes < 1 or #sizes > 3 then core.fail "a reduction's range is n, or { nx, ny, nz }" end
  return { sizes[1], sizes[2] or 1, sizes[3] or 1 }
end

--- A captured reduction follows a param's range along one dimension.
---@param range any
local function check_changing_range(range)
  if not math.type(range) then core.fail "a param for a reduction's range must hold a number, not a list" end
  read_range(range)
end

---@param reduction offload.Reduction
---@param out any
---@param range any
---@param ... any
---@return any
local function run(reduction, out, range, ...)
  local arguments, names, kernels = table.pack(...), reduction.names, reduction.kernels
  if arguments.n ~= #names then
    core.fail(("this reduction takes a range and %d arguments (%s), got %d"):format(
      #names, table.concat(names, ", "), arguments.n))
  end
  for i, name in ipairs(names) do
    if arguments[i] == nil then core.fail(("this reduction's argument %d (%s) is nil"):format(i, name)) end
  end
  if getmetatable(range) == "offload.formula" then
    local formula = range
    local function compute(values) return captured_params.value_of(formula, values) end
    range = core.capturing() and captured_params.derive(compute) or compute {}
  end
  local sizes = read_range(range)
  local changing = core.capturing() and getmetatable(range) == "offload.param" and range or nil
  if changing then captured_params.read(changing, "range", check_changing_range) end
  table.move({ changing or sizes[1], sizes[2], sizes[3] }, 1, 3, #names + 1, arguments)
  return reductions.deliver("a reduction", reduction.device, out, nil, reduction.type, function(into, of)
    kernels[of] = kernels[of] or reduction.build(of)
    -- A graphed function's new result is not erased first, and a fault would leave it unwritten.
    if out == nil and core.capturing() and not pending.returns_nodes() then into:fill(0) end
    local seen = { outer = 1, length = sizes[1] * sizes[2] * sizes[3], inner = 1, folds = 1, rows = true }
    return reducer.run(kernels[of], seen, arguments, into, nil, changing)
  end)
end

--- Stores the result in a one-element array, with no wait.
---@param out any
---@param range any
---@param ... any
---@return any
function Reduction:into(out, range, ...)
  if getmetatable(self) ~= "offload.reduction" or out == nil then core.fail "expected r:into(out, range, ...)" end
  return run(self, out, range, ...)
end

local reduction_metatable = {
  __name = "offload.reduction",
  __metatable = "offload.reduction",
  __index = Reduction,
  __call = function(self, ...) return run(self, nil, ...) end,
  __tostring = function(self)
    return ("reduction of (%s) to %s on %s"):format(table.concat(self.names, ", "), self.type.name, self.device.id)
  end,
}

local DEFINITIONS = [[
typedef $T offload_total;
static inline offload_total offload_start(void) { return $truth($init); }
static inline offload_total offload_combine(offload_total a, offload_total b) { return $truth($reduce); }
static inline offload_total offload_map($parameters, long offload_i) {
$indices  $give
}
#define offload_add(sum, x, k, origin) offload_combine(sum, x)
#define offload_AT(offload_x, offload_j, offload_o, offload_i) offload_x = offload_map($passed, offload_i);
]]

-- A float saturates as it becomes an integer, as in astype.
local GIVE_INTEGER = [[
__typeof__(+($map)) offload_x = ($map);
  return (__typeof__(offload_x))0.5f != 0 ? $saturated : ($T)offload_x;]]

---@param device offload.Device
---@param options table
---@param of offload.Type
---@param trial? boolean what offload-cc rejects is then not offered to an OpenCL driver
---@return offload.Reduction
local function create_reduction(device, options, of, trial)
  local name, declarations, names = kernel_name(options, "reduction"), read_parameters(options.params or "")
  local values = {
    T = of.value, truth = of.kind == "b" and "!!" or "",
    indices = declare_indices(names, options.preamble, AS_CONSTANT, POSITION),
    saturated = types.convert("offload_x", types.all.f32, of),
    init = section("init", start_text(options.init, of)) .. GENERATED,
    reduce = section("reduce", options.reduce) .. GENERATED, map = section("map", options.map) .. GENERATED,
    parameters = section("params", #names > 0 and declarations .. "," or "") .. GENERATED
      .. "long offload_nx, long offload_ny, long offload_nz",
    passed = table.concat(names, ", ") .. (#names > 0 and ", " or "") .. "offload_nx, offload_ny, offload_nz",
  }
  values.give = programs.fill(of.least and GIVE_INTEGER or "return $truth($map);", values)
  local definitions = (trial and "/* offload: a trial */\n" or "") .. programs.fill(DEFINITIONS, values)
  ---@param out offload.Type
  ---@return offload.ReductionKernels
  local function build_for(out)
    return reducer.build(device, {
      name = name, parameters = values.parameters, rows = true, whole = true, custom = true, index = "long",
      element = of.value, out = out,
      result = types.convert("offload_sum", of, out),
    }, function(passes) return build(device, programs.rounding(passes) .. definitions .. passes, options) end)
  end
  local reduction = { device = device, type = of, names = names, build = build_for, kernels = { [of] = build_for(of) } }
  return setmetatable(reduction, reduction_metatable)
end

--- The type of `map`, read from the signature of a kernel that points to one.
---@param device offload.Device
---@param options table
---@return offload.Type?
local function type_of_map(device, options)
  local declarations, names = read_parameters(options.params or "")
  local program <close> = build(device, table.concat {
    "kernel void offload_probe(", section("params", #names > 0 and declarations .. "," or ""),
    declare_indices(names, options.preamble, "long $name,", POSITION),
    "global __typeof__(+(", section("map", options.map), ")) *offload_x) {}\n",
  }, options)
  local parameters = program:kernel "offload_probe".params
  return types.all[parameters[#parameters].dtype]
end

--- Whether every result is an f32 that it was given, so that a wider type would only be slower.
---@param options table
---@return boolean
local function only_picks(options)
  local name = type(options.reduce) == "string" and options.reduce:match "^%s*f?(m..)%(a, ?b%)%s*$"
  return (name == "min" or name == "max") and type(options.init) == "number"
    and core.round("f32", options.init) == options.init
end

---@param value any
---@return any
local function copy(value)
  if type(value) ~= "table" then return value end
  local made = {}
  for key, item in next, value do made[key] = item end
  return made
end

---@param device offload.Device
---@param options table
---@return offload.Reduction
function custom.reduction(device, options)
  check_device(device)
  -- Kernels for another type of `out` are built later, by when the caller may have changed the tables.
  options = copy(check_options(options, "params map reduce init dtype " .. PROGRAM_OPTIONS))
  options.defines, options.include = copy(options.defines), copy(options.include)
  if options.dtype ~= nil then return create_reduction(device, options, types.check(options.dtype)) end
  -- A fault in the text is reported by the last build.
  local probed, of = pcall(type_of_map, device, options)
  local float = types.widest_float(device)
  if not (probed and of) then return create_reduction(device, options, float) end
  -- Integers may be combined as floats, by `fmax` say, and floats by what takes only an f32.
  local widest, other = types.widest(of, device), of.kind == "f" and of or float
  if other == widest then return create_reduction(device, options, widest) end
  if of.name == "f32" and only_picks(options) then return create_reduction(device, options, of) end
  for _, attempt in ipairs { { widest, true }, { other, true }, { widest, false } } do
    local made, reduction = pcall(create_reduction, device, options, attempt[1], attempt[2])
    if made then return reduction end
    if type(reduction) ~= "string" or reduction:find "interrupted$" then error(reduction, 0) end
  end
  return create_reduction(device, options, other)
end

return custom
