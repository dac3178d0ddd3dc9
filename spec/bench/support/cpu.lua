-- What the CPU benchmarks share: the other OpenCL runtimes, and running a case here or on one.
local offload = require "offload"
local report = require "spec.bench.support.report"

local cpu = {}

---@class cpu.Peer
---@field name string
---@field vendors string? its entry for the OpenCL loader; nil when it is not installed

---A launch. Each argument is a word, as cpu_opencl.c describes.
---@class cpu.Case
---@field name string one word
---@field kernel string
---@field range table
---@field arguments string[]
---@field repeats integer launches in each timing

---@param path string
---@return string?
function cpu.read(path)
  local file <close> = io.open(path, "rb")
  return file and file:read "a"
end

---@return cpu.Peer
local function peer(name, prefix, file)
  local path = prefix and ("%s/etc/OpenCL/vendors/%s"):format(prefix, file)
  return { name = name, vendors = path and cpu.read(path) and path or nil }
end

-- Each variable names the prefix of an installation, such as a conda environment.
cpu.pocl = peer("system PoCL", os.getenv "BENCH_POCL" or "", "pocl.icd")
cpu.pocl7 = peer("PoCL 7", os.getenv "BENCH_POCL7", "pocl.icd")
cpu.intel = peer("Intel's runtime", os.getenv "BENCH_INTEL_OPENCL", "intel-ocl-cpu.icd")

cpu.device = offload.device "host"
cpu.threads = cpu.device:info().compute_units

---Runs `work` with a new folder, which is removed afterwards.
---@generic T
---@param work fun(folder: string): T
---@return T
function cpu.with_folder(work)
  local pipe <close> = assert(io.popen "mktemp -d")
  local folder = assert(pipe:read "l")
  local result = work(folder)
  os.execute("rm -rf " .. report.quote(folder))
  return result
end

---Shows a process only this runtime, with as many threads as the host device has.
---@param runtime cpu.Peer
---@return table<string, string|integer>
function cpu.environment(runtime)
  return {
    OCL_ICD_VENDORS = runtime.vendors,
    POCL_MAX_PTHREAD_COUNT = cpu.threads,
    POCL_CPU_MAX_CU_COUNT = cpu.threads,
    DPCPP_CPU_NUM_CUS = cpu.threads,
  }
end

---@param runtime cpu.Peer
---@param source string
---@param cases cpu.Case[]
---@param cache string? a folder for PoCL's cache
---@return table<string, number> figures
function cpu.run_peer(runtime, source, cases, cache)
  if not runtime.vendors then return {} end
  local words, environment = { source }, cpu.environment(runtime)
  for _, case in ipairs(cases) do
    local range, group = case.range, case.range.group or {}
    words[#words + 1] = table.concat({
      case.name, case.kernel, case.repeats, range[1], range[2] or 0, group[1] or 0, group[2] or 0,
      table.unpack(case.arguments),
    }, " ")
  end
  environment.POCL_CACHE_DIR = cache
  return report.c("cpu_opencl", words, environment)
end

local helpers = cpu.device:program [=[
  kernel void pattern(global float *x) { x[get_global_id(0)] = get_global_id(0) % 1021 / 256.0f; }
  kernel void total(global const float *x, long n, global double *sum) {
    for (long i = 0; i < n; i++) *sum += fabs(x[i]);
  }
]=]

---The case's arguments, with the same values as a peer's.
---@param case cpu.Case
---@return any[] arguments
---@return offload.Array output
function cpu.arguments(case)
  local arguments, output = {}, nil
  for index, word in ipairs(case.arguments) do
    local kind, value = word:sub(1, 1), tonumber(word:sub(2))
    arguments[index] = value
    if kind == "a" or kind == "o" then
      arguments[index] = cpu.device:empty(value)
      helpers.pattern(value, arguments[index])
    end
    if kind == "o" then output = arguments[index] end
  end
  return arguments, output
end

---@param program offload.Program
---@param case cpu.Case
---@return number seconds of a launch and its wait
---@return number sum of the output's magnitudes
function cpu.run(program, case)
  local kernel, arguments, output = program:kernel(case.kernel), cpu.arguments(case)
  local seconds = report.time(function()
    for _ = 1, case.repeats do
      kernel(case.range, table.unpack(arguments))
      cpu.device:sync()
    end
  end, { per = case.repeats })
  local sum = cpu.device:zeros(1, "f64")
  helpers.total(1, output, output.size, sum)
  return seconds, sum[1]
end

return cpu
