local harness = require "spec.support.harness"
local offload = require "offload"
local terminal = require "spec.support.terminal.session"

local quote = harness.quote

local function kernel(expression)
  return ([[kernel void filter(global const float *in, global float *out, int channels) {
    size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);
    out[i] = %s;
  }]]):format(expression)
end

harness.each_device("examples/filter.lua", function(dev)
  local folder = harness.folder()
  local from, to = folder .. "/in.png", folder .. "/out.png"
  local command = ("%s --device %s examples/filter.lua %s %s")
    :format(quote(harness.build .. "/bin/offload"), dev.id, quote(from), quote(to))

  it("inks edges, and keeps flat colour and transparency", function()
    local row = { { 255, 9 }, { 255, 255 }, { 204, 0 }, { 204, 7 } }
    offload.save(from, dev:array({ row, row }, "u8"))
    local output, status = harness.shell(command)
    assert.equal(0, status, output)
    -- Beside the step of 0.2, the gradient is 0.8, which leaves 1 - 0.6 * 0.8 of the value.
    local inked = { { 255, 9 }, { 133, 255 }, { 106, 0 }, { 204, 7 } }
    assert.same({ inked, inked }, dev:load(to):totable())
  end)

  if dev ~= harness.devices()[1] and not os.getenv "OFFLOAD_SPEC_FULL" then return end

  it("resizes with a linear sampler", function()
    offload.save(from, dev:array({ { 0, 100 } }, "u8"))
    local path = harness.write(folder .. "/filter.cl", kernel "in[i]")
    local output, status = harness.shell(command .. " --scale 2 --kernel " .. quote(path))
    assert.equal(0, status, output)
    assert.same({ { 0, 25, 75, 100 }, { 0, 25, 75, 100 } }, dev:load(to):totable())
  end)

  it("takes new code while it watches, and outlives a slip", function()
    offload.save(from, dev:array({ { 0, 100, 255 } }, "u8"))
    local path = harness.write(folder .. "/filter.cl", kernel "1 - in[i]")
    local function edit(text) assert(os.rename(harness.write(path .. "~", text), path)) end
    local session <close> = terminal.start(command .. " --watch --kernel " .. quote(path))
    session:expect "wrote"
    assert.same({ { 255, 155, 0 } }, dev:load(to):totable())
    edit(kernel "oops")
    session:expect "filter.cl:3:.-oops"
    edit(kernel "3 * in[i] - 1")
    session:expect "wrote"
    assert.same({ { 0, 45, 255 } }, dev:load(to):totable())
  end)
end)

describe("examples/filter.lua", function()
  it("explains its arguments", function()
    local output, status = harness.shell "lua5.4 examples/filter.lua only.png"
    assert.equal(2, status)
    assert.matches("Usage: filter.lua", output)
  end)
end)
