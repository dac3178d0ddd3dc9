-- No output option replaces a script or a source.
local harness = require "spec.support.harness"

local FILES = {
  ["sim.lua"] = "print 'ran'\n", sim = "print 'ran'\n", ["k.h"] = "#define ONE 1\n",
  ["k.cl"] = '#include "k.h"\nkernel void f(global int *x) { *x = ONE; }\n',
}

describe("an output option", function()
  local folder, programs = harness.folder(), harness.shell("realpath " .. harness.build .. "/bin"):match "[^\n]*"
  local function run(command)
    return harness.shell(("cd %s && PATH=%s:$PATH OFFLOAD_DEVICE=host timeout 60 %s")
      :format(folder, harness.quote(programs), command))
  end
  for name, text in pairs(FILES) do harness.write(folder .. "/" .. name, text) end
  run "ln -s sim.lua soft.json; ln sim.lua hard.json; ln -s k.cl soft.bundle; ln k.cl hard.bundle; ln k.cl hard.bin"
  run "ln -s . here"

  for _, command in ipairs {
    "offload --profile sim.lua </dev/null", "offload --profile=sim data", "offload --profile here/sim.lua sim.lua",
    "offload --profile soft.json -e ''", "offload --profile hard.json sim.lua", "offload --profile hard.json <sim.lua",
    "offload --check --profile k.cl sim.lua",
    "offload compile k.cl -o ./k.cl", "offload compile k.cl -osoft.bundle", "offload compile k.cl --output=hard.bundle",
    "offload compile k.cl -o k.h", "offload compile k.cl -o sim.lua",
    "offload-cc k.cl -o k.cl", "offload-cc k.cl -o=here/k.h", "offload-cc - -I. -o hard.bin <k.cl",
  } do
    it("is refused in " .. command, function()
      local output, status = run(command)
      assert.matches("would replace", output)
      assert.is_true(status == 1 or status == 2)
      for name, text in pairs(FILES) do assert.equal(text, harness.read(folder .. "/" .. name)) end
    end)
  end

  it("replaces an earlier output, whatever its name", function()
    for _, command in ipairs {
      "offload --profile timeline sim.lua", "offload compile k.cl -o kernels", "offload-cc k.cl -o image",
      "offload-cc k.cl --target sm_80 -o image",
    } do
      for _ = 1, 2 do assert.equal(0, select(2, run(command)), command) end
    end
  end)
end)
