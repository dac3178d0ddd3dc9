local harness = require "spec.support.harness"

local COMMAND = harness.shell("realpath " .. harness.build):gsub("\n$", "") .. "/bin/offload"

local SCRIPT = [=[
  local offload = require "offload"
  local dev, n = offload.device(), tonumber((...))
  local gather = dev:kernel "kernel void gather(global float *x, int n) { x[get_global_id(0)] = n + x[n]; }"
  local x, m = dev:arange(n, "f32"), dev:arange(n * 6, "i32"):reshape { n, 6 }
  local rate = 2
  dev:each(n - 1, function(i) x[i + 1] = rate * (i % 5) end)
  local y = (x * 2 + 1):eval()
  print(y:sum(), m:transpose():clone()[2][n])
  if os.getenv "OFFLOAD_SPEC_FULL" then print(m:sum { axis = 1 }[6], y:sorted()[n], y:cumsum()[n]) end
  print(select(2, pcall(function() gather(1, x, n); dev:sync() end)):match "out of bounds")
  print(select(2, pcall(dev.program, dev, "kernel void wrong() { x; }")):match "undeclared")
]=]

local function run(folder, environment, arguments)
  return harness.shell(("cd %s && %s timeout 300 %s %s"):format(folder, environment, COMMAND, arguments))
end

local function passes(...)
  local output, status = run(...)
  assert.equal(0, status, output)
  return output
end

local WITHOUT_COMPILER = "OFFLOAD_CC=/none OFFLOAD_CACHE_SIZE=0 OFFLOAD_PACK="

harness.each_device("a pack", function(dev)
  if dev.backend ~= "host" and dev.backend ~= "cuda" then return pending "the device's code is not packed" end
  local folder, on = harness.folder(), "--device " .. dev.id
  harness.write(folder .. "/sim.lua", SCRIPT)
  local packed = harness.once(function()
    passes(folder, "", on .. " --pack sim.pack sim.lua 40")
    return WITHOUT_COMPILER .. folder .. "/sim.pack"
  end)

  it("serves its script at other sizes and from another folder, with no compiler", function()
    for _, size in ipairs { 3, 300000 } do
      assert.equal(passes(folder, "", on .. " sim.lua " .. size),
        passes("/", packed(), ("%s %s/sim.lua %d"):format(on, folder, size)))
    end
  end)

  it("serves products and sums of views at other sizes, with or without the vendors' libraries", function()
    harness.write(folder .. "/products.lua", [=[
      local dev, n = require "offload".device(), tonumber((...))
      local a = dev:zeros { n, n }:fill(2)
      print((a:transpose() + 0):matmul(a)[2][2], a:matmul(a)[2][2],
        a[1]:matmul(a)[2], a:transpose()[{ { 2, n } }]:sum())
    ]=])
    passes(folder, "", on .. " --pack products.pack products.lua 5")
    for size, libraries in pairs { [3] = "", [12] = "", [300] = "", [301] = " OFFLOAD_LIBRARIES=0" } do
      assert.equal(("%.1f\t%.1f\t%.1f\t%.1f\n"):format(4 * size, 4 * size, 4 * size, 2 * size * (size - 1)),
        passes(folder, WITHOUT_COMPILER .. "products.pack" .. libraries, on .. " products.lua " .. size))
    end
  end)

  it("names a kernel that it lacks, and takes it in as the error says", function()
    harness.write(folder .. "/more.lua",
      'require "offload".device():kernel "/* kernel void old(); */ kernel void more(global int *x) {}"; os.exit(true)')
    local output, status = run(folder, packed(), on .. " more.lua")
    assert.equal(1, status)
    assert.matches("kernel 'more'.*no pack has it.*OFFLOAD_PACK=FILE offload %-%-pack FILE", output)
    passes(folder, "OFFLOAD_PACK=sim.pack", on .. " --pack both.pack more.lua")
    passes(folder, WITHOUT_COMPILER .. "both.pack", on .. " more.lua")
    passes(folder, WITHOUT_COMPILER .. "both.pack", on .. " sim.lua 40")
  end)

  it("serves its script beside a compiler that lacks its libraries", function()
    harness.write_script(folder .. "/broken-cc", "echo 'libLLVM.so is missing' >&2; exit 127")
    local beside = packed() .. " OFFLOAD_CC=./broken-cc"
    assert.equal(passes(folder, "", on .. " sim.lua 300"), passes(folder, beside, on .. " sim.lua 300"))
    local other = [[ -e 'offload.device():kernel "kernel void other(global int *x) {}"']]
    assert.matches("kernel 'other'.*no pack has it.*libLLVM", (run(folder, beside, on .. other)))
    assert.matches("cannot start.*libLLVM", (run(folder, "OFFLOAD_CC=./broken-cc OFFLOAD_CACHE_SIZE=0", on .. other)))
  end)

  it("serves a restricted script, which gets checked code and nothing else", function()
    packed()
    local output, status = harness.run(([[
      local offload, application = require "offload", require "application"
      local dev, sim = offload.device %q, assert(loadfile %q)
      application.register_pack(io.open(%q):read "a")
      application.restrict()
      assert(not require "offload.core".library(dev, "gemm"))
      sim(40)
      local function try(fn) print(select(2, pcall(fn))) end
      local source = "kernel void gather(global float *x, int n) { x[get_global_id(0)] = n + x[n]; }"
      try(function() dev:kernel(source, { checks = false })(1 << 20, dev:zeros(4), 0); dev:sync() end)
      try(function() dev:kernel "kernel void other(global int *x) {}" end)
      try(function() dev:kernel ".version 8.0" end)
      try(function() offload.preload "sim.pack" end)
    ]]):format(dev.id, folder .. "/sim.lua", folder .. "/sim.pack"), { OFFLOAD_DEVICE = dev.id })
    assert.equal(0, status, output)
    local results, refusals = output:match "^(.-undeclared\n)(.*)$"
    assert.equal(passes(folder, "", on .. " sim.lua 40"), results)
    assert.matches("^[^\n]*out of bounds[^\n]*\n" .. ("[^\n]*restricted[^\n]*\n"):rep(3) .. "$", refusals)
  end)

  if dev.backend == "cuda" then
    it("may be written on the host", function()
      passes(folder, "", "--device host --pack host.pack --target sm_75 sim.lua 40")
      for _, size in ipairs { 40, 300000 } do
        assert.equal(passes(folder, "", on .. " sim.lua " .. size),
          passes(folder, WITHOUT_COMPILER .. "host.pack", on .. " sim.lua " .. size))
      end
    end)
  end

  it("of version 1 still serves its script", function()
    local environment = WITHOUT_COMPILER .. "spec/fixtures/version1.pack"
    assert.equal("3\t6\n", passes(".", environment, on .. " spec/fixtures/packed.lua"))
  end)
end)

describe("a pack", function()
  local folder = harness.folder()

  it("is refused if it is damaged or is something else", function()
    local bytes = harness.read "spec/fixtures/version1.pack"
    for contents, cause in pairs { [bytes:sub(1, -2)] = "damaged", [""] = "not a pack", ["print(1)"] = "not a pack" } do
      local path = harness.write(folder .. "/bad.pack", contents)
      harness.raises(function() require "offload".preload(path) end, "bad.pack", cause)
    end
    assert.is_false(require "offload.core".uses_packs())
  end)

  it("replaces no script, and is not written after a failure or for an unknown target", function()
    harness.write(folder .. "/fails.lua", "error 'no'")
    assert.matches("takes the pack's name first", (run(folder, "", "--pack fails.lua other.lua")))
    assert.matches("not 'spirv'", (run(folder, "", "--pack a.pack --target spirv fails.lua")))
    assert.equal(1, select(2, run(folder, "", "--pack a.pack fails.lua")))
    assert.same({ "error 'no'" }, { harness.read(folder .. "/fails.lua"), (io.open(folder .. "/a.pack")) })
  end)

  it("is written by the CMake project of the embedded example, which then needs no compiler", function()
    if select(2, harness.shell "command -v cmake") ~= 0 then return pending "CMake is not installed" end
    if os.getenv "OFFLOAD_SANITIZER" or not harness.read(harness.build .. "/settings"):find "^cc " then
      return pending "CMake would use another compiler or other flags than the build did"
    end
    local output, status = harness.shell(("cmake -S examples/embed -B %s -Dlua-offload_DIR=%s && cmake --build %s && "
      .. "OFFLOAD_DEVICE=host %s %s/particles examples/embed/particles.lua 400 %s/particles.pack")
      :format(folder, COMMAND:match "^(.*)/bin/", folder, WITHOUT_COMPILER, folder, folder))
    assert.equal(0, status, output)
    assert.not_matches("not packed", output)
    assert.matches("scene=fall height=%-0.[789]", output)
  end)
end)
