-- Each order in which an elementwise kernel goes over its result, at sizes that fill no tile or strip evenly.
-- The host also runs a GPU's orders, so that they are tested everywhere.
local offload = require "offload"
local harness = require "spec.support.harness"
local maps = require "offload.compute.expressions.maps"
local programs = require "offload.compute.programs"

local SHAPES = { { 2, 1031, 3 }, { 3, 2, 700 }, { 2, 700, 2 }, { 3, 45, 67 }, { 2, 130, 5 }, { 2, 9, 257 },
  { 2, 11003, 3 }, { 2, 7, 30 } }

local function check(dev, weight)
  for _, shape in ipairs(SHAPES) do
    local blocks, rows, columns = table.unpack(shape)
    local x = dev:arange(blocks * rows * columns, "i32"):reshape(shape)
    local memory = dev:zeros({ blocks, columns + 1, rows }, "i64")
    local block = maps.position(dev, { blocks, 1, 1 }, { weight, 0, 0 })
    memory[{ {}, { 2, -1 } }] = x:matrix_transpose():roll(1, { axis = 1 }) + block
    for b, matrix in ipairs(memory:totable()) do
      for c, line in ipairs(matrix) do
        for r, value in ipairs(line) do
          local wanted = c > 1 and ((b - 2) % blocks * rows + r - 1) * columns + c - 2 + (b - 1) * weight or 0
          if value ~= wanted then error(("[%d][%d][%d] of %s"):format(b, c, r, table.concat(shape, " x "))) end
        end
      end
    end
  end
end

harness.each_device("an elementwise kernel", function(dev)
  it("reaches each element once", function() check(dev, 1) end)
end)

describe("an elementwise kernel", function()
  local host = offload.device "host"

  it("reaches each element once with indices of 64 bits", function() check(host, 1 << 40) end)

  it("reaches each element once in a GPU's orders", function()
    finally(function() programs.tuning[host].gpu = false end)
    programs.tuning[host].gpu = true
    check(host, 1)
    check(host, 1 << 40)
    local x = host:arange(6):reshape { 3, 2 }
    assert.same({ { 4, 5 }, { 0, 1 } }, x[host:array({ 3, 1 }, "i64")]:totable())
    harness.raises(function() x[host:array({ 3, 4 }, "i64")]:totable() end, "index 4 is out of bounds for an axis of 3")
  end)
end)
