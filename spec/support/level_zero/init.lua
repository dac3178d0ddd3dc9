-- Running things on the Level Zero test driver, set up in other ways than the suite's own.
local assert = require "luassert"
local harness = require "spec.support.harness"

local level_zero = {}

level_zero.folder = harness.shell("realpath -m " .. harness.quote(harness.build .. "/level_zero")):gsub("\n$", "")
level_zero.driver = level_zero.folder .. "/libze_test_driver.so"

local function exists(path)
  local file <close> = io.open(path)
  return file ~= nil
end

-- Why the specs of the test driver cannot run, or nil.
level_zero.absence = not exists(level_zero.driver) and "the test driver needs libze-dev and LLVM"
  or not harness.shell "PATH=$PATH:/sbin ldconfig -p":find "libze_loader" and "Level Zero's loader is not installed"
  or nil

-- Every setting of the driver, so that none is inherited, with `settings` over them.
function level_zero.environment(settings)
  local environment = {
    ZE_ENABLE_ALT_DRIVERS = level_zero.driver,
    ZE_TEST_DEVICES = "",
    ZE_TEST_SUB_DEVICES = "",
    ZE_TEST_PEERS = "",
    ZE_TEST_INTEGRATED = "",
    ZE_TEST_MINOR_VERSION = "",
    ZE_TEST_MUTABLE = "",
    ZE_TEST_IMMUTABLE_KERNEL = "",
    OFFLOAD_DEVICE = "level_zero",
  }
  for name, value in pairs(settings or {}) do
    environment[name] = value
  end
  return environment
end

-- Runs Lua source, which must succeed, with `offload` at hand. Returns the driver's counts and the output.
function level_zero.run(source, settings)
  local environment = level_zero.environment(settings)
  environment.ZE_TEST_REPORT = os.tmpname()
  local output, status = harness.run('local offload = require "offload"; ' .. source, environment)
  assert(status == 0, output)
  local counts = {}
  for name, count in harness.read(environment.ZE_TEST_REPORT):gmatch "(%S+) (%d+)" do
    counts[name] = tonumber(count)
  end
  os.remove(environment.ZE_TEST_REPORT)
  return counts, output
end

-- Compiles OpenCL C to a SPIR-V file, and returns its path.
function level_zero.spirv(source)
  local path = harness.write(harness.folder() .. "/kernels.cl", source)
  local compiler = harness.quote(harness.build .. "/bin/offload-cc")
  local output, status = harness.shell(("%s --target spirv %s -o %s.spv"):format(compiler, path, path))
  assert(status == 0, output)
  return path .. ".spv"
end

return level_zero
