-- Runs many expressions in few kernels, on a device and on PoCL, and lists where they differ.
--
-- A case has:
--   code       an expression of x, y and z, in which $ stands for the vector width
--   arguments  a pool for each of those (see types.values)
--   result     the expression's type
--   declare    declarations to put before it
--   stored     the type that holds the result's bits, if not `result`
--   ulps       the error allowed; by default none
--   where      a function of the arguments, false where the result is unspecified
--   any_zero   true if the sign of a zero is unspecified
--   widths     those that exist, if not all
--   reference  fields that differ on PoCL; `wide` there turns real arguments into doubles
--   exact      a function of the arguments and PoCL's result that gives the right one instead
--   whole      true if lanes affect each other, so that PoCL must use the same width
local harness = require "spec.support.harness"
local offload = require "offload"
local types = require "spec.support.builtins.types"

local differential = {}

differential.full = os.getenv "OFFLOAD_SPEC_FULL" ~= nil

-- A kernel of many wide vectors takes long to compile.
local CASES_IN_KERNEL = differential.full and 6 or 48
local COUNT, CASES_IN_PROGRAM, SHOWN = types.COUNT, 480, 3
local SLOT = 8 * COUNT
local ALL_WIDTHS = { 1, 2, 3, 4, 8, 16 }

-- PoCL's device, whichever OFFLOAD_DEVICE selects. Its devices are named after their drivers.
differential.pocl = harness.once(function()
  for _, dev in ipairs(offload.devices "opencl") do
    if dev.name:match "^pthread%-" or dev.name:match "^cpu%-" then return dev end
  end
  return false
end)

-- Describes `block(dev, pocl)` for each device whose built-ins are ours; in a full run, for all.
function differential.each_device(title, block)
  harness.each_device(title, function(dev)
    local pocl = differential.pocl()
    if not pocl then
      require("busted").pending "PoCL, the reference, is not installed"
    elseif dev ~= pocl and (differential.full or dev.backend == "host" or dev.backend == "cuda") then
      block(dev, pocl)
    end
  end)
end

local function statement(job, index, input_slot)
  local suffix = job.width == 1 and "" or tostring(job.width)
  local parts = { ("  if (i < %d) {"):format(COUNT // job.width) }
  for position, pool in ipairs(job.arguments) do
    local name, slot = input_slot(pool, position, job.wide)
    local pointer = ("(global const %s *)(in + %d)"):format(name, slot * SLOT)
    local load = job.width == 1 and "(%s)[i]" or "vload$(i, %s)"
    parts[#parts + 1] = ("%s$ %s = " .. load .. ";"):format(name, ("xyz"):sub(position, position), pointer)
  end
  local type = job.stored or job.result
  local pointer = ("(global %s *)(out + %d)"):format(type, (index - 1) * SLOT)
  parts[#parts + 1] = ("%s %s$ r = %s;"):format(job.declare or "", type, job.code)
  parts[#parts + 1] = (job.width == 1 and "(%s)[i] = r; }" or "vstore$(r, i, %s); }"):format(pointer)
  return (table.concat(parts, " "):gsub("%$", suffix))
end

local function compose(jobs)
  local inputs, slots = {}, {}
  local function input_slot(pool, position, wide)
    local values, type = types.values(pool, position)
    type = wide and type.digits and types.double or type
    local key = pool .. position .. type.name
    if not slots[key] then
      local bytes = types.pack(type, values)
      slots[key], inputs[#inputs + 1] = #inputs, bytes .. ("\0"):rep(SLOT - #bytes)
    end
    return type.name, slots[key]
  end
  local lines = { "#ifdef cl_khr_fp16\n#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#endif" }
  for first = 1, #jobs, CASES_IN_KERNEL do
    lines[#lines + 1] = ("kernel void from%d(global const uchar *in, global uchar *out) {"):format(first)
    lines[#lines + 1] = "  size_t i = get_global_id(0);"
    for index = first, math.min(first + CASES_IN_KERNEL - 1, #jobs) do
      lines[#lines + 1] = statement(jobs[index], index, input_slot)
    end
    lines[#lines + 1] = "}"
  end
  return table.concat(lines, "\n"), table.concat(inputs)
end

-- PoCL's one program for the maths serves every type.
local latest = {}

-- Sets each job's `bytes`.
local function run(dev, all, build)
  for start = 1, #all, CASES_IN_PROGRAM do
    local jobs = table.move(all, start, start + CASES_IN_PROGRAM - 1, 1, {})
    local source, input = compose(jobs)
    if not latest[dev] or latest[dev].source ~= source or latest[dev].build ~= build then
      latest[dev] = { source = source, build = build, program = (build or dev.program)(dev, source) }
    end
    local inputs <close> = dev:array(input, "u8")
    local outputs <close> = dev:zeros(#jobs * SLOT, "u8")
    for first = 1, #jobs, CASES_IN_KERNEL do
      -- With groups of one, PoCL compiles several times faster.
      latest[dev].program["from" .. first]({ COUNT, group = dev == differential.pocl() and 1 or 48 }, inputs, outputs)
    end
    local bytes = outputs:bytes()
    for index, job in ipairs(jobs) do
      job.bytes = bytes:sub((index - 1) * SLOT + 1, (index - 1) * SLOT + COUNT * types[job.result].bits // 8)
    end
  end
end

-- In units in the last place; infinite where no rounding could explain it.
local function error_of(type, got, expected, any_zero)
  if got == expected then
    return (got ~= 0 or any_zero or 1 / got == 1 / expected) and 0 or math.huge
  elseif not type.digits or got ~= got or expected ~= expected then
    return got ~= got and expected ~= expected and 0 or math.huge
  end
  -- Halved, so that the first value beyond the type's range is a number.
  local beyond = 2.0 ^ type.top
  if math.abs(got) == math.huge then
    return math.max(0, beyond - (got > 0 and expected or -expected) / 2) / types.ulp(type, got) * 2
  end
  return math.abs(got - expected) / types.ulp(type, expected)
end

local function show(value)
  return math.type(value) == "float" and ("%.17g"):format(value) or tostring(value)
end

local function judge(job, reference, failures)
  if job.bytes == reference.bytes and not job.exact then return end
  local type, columns = types[job.result], {}
  local got, theirs = types.unpack(type, job.bytes), types.unpack(types[reference.result], reference.bytes)
  for position = 1, 3 do
    columns[position] = job.arguments[position] and types.values(job.arguments[position], position) or {}
  end
  local wrong, worst, examples = 0, 0, {}
  for i = 1, COUNT do
    local x, y, z, expected = columns[1][i], columns[2][i], columns[3][i], theirs[i]
    if job.exact then expected = job.exact(x, y, z, expected) or expected end
    local size = error_of(type, got[i], expected, job.any_zero)
    if size > (job.ulps or 0) and (not job.where or job.where(x, y, z)) then
      wrong, worst = wrong + 1, math.max(worst, size)
      if wrong <= SHOWN then
        local arguments = table.concat({ show(x), y and show(y), z and show(z) }, ", ")
        examples[wrong] = ("\n    at (%s): %s, expected %s"):format(arguments, show(got[i]), show(expected))
      end
    end
  end
  if wrong == 0 then return end
  failures[#failures + 1] = ("%s of %s, width %d: %d wrong, by up to %.3g ulps%s"):format(
    job.code, table.concat(job.arguments, ", "), job.width, wrong, worst, table.concat(examples))
end

-- A short run tries each case at its narrowest width, and every `stride`th at one more.
local function widths_of(case, index, stride)
  local widths = case.widths or ALL_WIDTHS
  if differential.full or #widths == 1 then return widths end
  local other = widths[2 + index // stride % (#widths - 1)]
  return { widths[1], index % stride == 0 and other or nil }
end

local function variant(case, width, changes)
  local job = setmetatable({ width = width }, { __index = case })
  for key, value in pairs(changes or {}) do
    job[key] = value
  end
  return job
end

-- Raises one error that lists every case that fails. `build(dev, source)` stands in for dev:program.
function differential.check(dev, cases, stride, build)
  local jobs, references = {}, {}
  for index, case in ipairs(cases) do
    for position, width in ipairs(widths_of(case, index, stride or 1)) do
      if position == 1 or case.whole then
        references[#references + 1] = variant(case, case.whole and width or 1, case.reference)
      end
      jobs[#jobs + 1] = variant(case, width, { against = references[#references] })
    end
  end
  run(differential.pocl(), references)
  run(dev, jobs, build)
  local failures = {}
  for _, job in ipairs(jobs) do
    judge(job, job.against, failures)
  end
  if #failures > 0 then
    error(("%d of %d cases differ:\n%s"):format(#failures, #jobs, table.concat(failures, "\n")), 0)
  end
end

return differential
