-- The examples that need double precision, where the default device lacks it.
local harness = require "spec.support.harness"
local offload = require "offload"

local WITHOUT_DOUBLES = [[
  local methods, default = require "offload.core".methods.device, offload.device()
  local has = methods.has
  function methods.has(device, feature) return has(device, feature) and not (device == default and feature == "f64") end
]]

describe("an example that needs doubles", function()
  local matrix = harness.write(harness.folder() .. "/a.mtx",
    "%%MatrixMarket matrix coordinate unsigned-integer symmetric\n2 2 3\n1 1 4\n2 1 1\n2 2 3\n")
  local function run(selector, words)
    return harness.shell(("timeout 300 %s/bin/offload -d %s -e %s examples/%s")
      :format(harness.build, harness.quote(selector), harness.quote(WITHOUT_DOUBLES), words))
  end

  it("takes the best device that has them, and says so", function()
    local first = offload.devices()[1]
    if first.backend == "host" then return pending "there is only one device" end
    local output, status = run(first.id .. ";host", "solve.lua " .. matrix)
    assert.equal(0, status, output)
    assert.matches(first.id .. " .* has no double precision, so this runs on host:0\n.*device  host:0", output)
  end)

  it("stays within the devices that the user chose", function()
    local output, status = run("host", "solve.lua " .. matrix)
    assert.equal(1, status)
    assert.matches("has no double precision; set OFFLOAD_DEVICE", output)
  end)
end)
