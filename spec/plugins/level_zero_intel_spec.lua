-- Intel's own driver, in its mode for no hardware: it compiles modules and checks calls, but computes nothing.
local harness = require "spec.support.harness"
local level_zero = require "spec.support.level_zero.init"

-- `make test-intel` sets this, and then the driver must be there.
local root = os.getenv "OFFLOAD_INTEL_ROOT"

-- The calls that the back end cannot make on Debian 12's driver, 22.43, in this mode.
local OUT_OF_REACH = {
  zeMemOpenIpcHandle = "an import needs the kernel's driver",
  zeMemCloseIpcHandle = "an import needs the kernel's driver",
  zeEventPoolGetIpcHandle = "it shares no events",
  zeEventPoolOpenIpcHandle = "it shares no events",
  zeEventPoolCloseIpcHandle = "it shares no events",
  zeEventHostSignal = "it shares no events",
  zeDriverGetExtensionFunctionAddress = "it has none of the extensions that need this",
}

describe("Intel's Level Zero driver, with no hardware,", function()
  local folder = harness.folder()
  local environment = {
    ZE_ENABLE_ALT_DRIVERS = "libze_intel_gpu.so.1",
    ZE_ENABLE_VALIDATION_LAYER = 1,
    ZE_ENABLE_PARAMETER_VALIDATION = 1,
    ZE_CENSUS = folder .. "/census",
    NEOReadDebugKeys = 1,
    SetCommandStreamReceiver = 1,
    ProductFamilyOverride = "tgllp",
    AUBDumpCaptureFileName = "/dev/null", -- else it writes gigabytes of what it would have sent to the GPU
    OFFLOAD_DEVICE = "level_zero",
    OFFLOAD_CACHE_DIR = folder,
    OFFLOAD_CC = level_zero.folder .. "/../bin/offload-cc",
    LD_LIBRARY_PATH = root and root .. "/usr/lib/x86_64-linux-gnu:" .. (os.getenv "LD_LIBRARY_PATH" or "/usr/lib"),
    PATH = root and root .. "/usr/bin:" .. os.getenv "PATH",
  }

  local function run(source, settings)
    local words = {}
    for name, value in pairs(environment) do
      words[#words + 1] = harness.quote(name .. "=" .. value)
    end
    harness.write(folder .. "/main.lua", source)
    return harness.shell(("cd %s && env %s %s timeout 120 %s main.lua"):format(
      harness.quote(folder), table.concat(words, " "), settings or "", harness.quote(level_zero.folder .. "/census")))
  end

  if os.getenv "OFFLOAD_SANITIZER" then return pending "its compiler cannot be loaded under a sanitizer" end
  local absence = level_zero.absence or not run("print(dev.name)"):find "^Intel"
    and "it is not installed (intel-opencl-icd on Debian), or does not start in that mode"
  if absence and not root then return pending(absence) end
  assert(not absence, absence)

  it("accepts every kind of call that the back end makes", function()
    local TOUR = 'local tour = require "spec.support.level_zero.tour"; '
    assert.same({ "", 0 }, { run(TOUR .. "tour.take(nil, true)") })
    -- This time the program is the driver's own binary, from the cache.
    assert.same({ "", 0 }, { run(TOUR .. 'tour.take({ "memory", "ranges" }, true)') })
    assert.same({ "", 0 }, { run([=[
      for _, dtype in ipairs { "i16", "i32", "i64" } do dev:full(300, 0x0102, dtype) end
      local say = dev:kernel [[kernel void say(int n) { printf("%d", n); }]]
      say(1, 1)
      dev:graph(function() say(1, 2) end):run()
      local x = dev:zeros(4, "i32", { ipc = true })
      x:export()
      dev:sync()
      local adopted, wrapped = adopt(x)
      wrapped:fill(0x0102)
      adopted:sync()
      wrapped:close()
    ]=]) })
    assert.same({ "", 0 }, { run([[
      local part, other = offload.device "level_zero:0.0", offload.device "level_zero:0.1"
      part:zeros(4):to(other)
      other:sync()
    ]], "CreateMultipleSubDevices=2") })
    -- A build's log is read only after a failure.
    assert.matches("zeModuleCreate", (run [[
      local binary = "\127ELF\2\1\1" .. ("\0"):rep(9) .. ("<I2I2"):pack(0xff12, 205) .. ("\0"):rep(44)
      io.open("damaged.bin", "wb"):write(binary):close()
      print(select(2, pcall(function() return dev:program_file("damaged.bin", { signatures = { "f()" } }).f end)))
    ]]))

    local verdicts = { listed = {}, accepted = {}, refused = {} }
    for name, verdict in harness.read(environment.ZE_CENSUS):gmatch "(%S+) (%S+)" do
      verdicts[verdict][name] = true
    end
    assert.same({ zeModuleCreate = true }, verdicts.refused)
    for name in pairs(verdicts.listed) do
      assert(verdicts.accepted[name] or OUT_OF_REACH[name], "the driver never met " .. name)
    end
  end)

  it("loads what ocloc makes of our SPIR-V", function()
    local spirv = level_zero.spirv "kernel void add(global int *x, int step) { x[get_global_id(0)] += step; }"
    local output, status = run(([[
      assert(os.execute "ocloc compile -q -spirv_input -device tgllp -output add -output_no_suffix -file %s")
      local file = io.open "add.bin" and "add.bin" or "add"
      local x = dev:zeros(1009, "i32")
      dev:program_file(file, { signatures = { "add(global int *x, int step)" } }).add(1009, x, 1)
      dev:sync()
      print(select(2, pcall(function()
        return dev:program_file(file, { signatures = { "add(global int *x)" } }).add
      end)))
    ]]):format(spirv))
    assert.matches("kernel 'add' has 2 parameters, but its signature has 1", output, 1, true)
    assert.equal(0, status)
  end)
end)
