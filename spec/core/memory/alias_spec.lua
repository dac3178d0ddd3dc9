local application = require "application"
local offload = require "offload"
local harness = require "spec.support.harness"
local slow = require "spec.support.slow"
local raises = harness.raises

local host = offload.device "host"

local function edges(graph) return select(2, graph:dot():gsub("%->", "")) end

harness.each_device("arrays that an application wraps", function(dev)
  local program = slow.program(dev)
  local function wrap(array) return application.wrap(array.device, array) end

  -- The memory of every test. It outlives the wraps, and nothing else uses it.
  local memory = harness.once(function() return dev:empty(4096, "i32") end)
  local function counting(count) return memory():slice(1, count):copy(dev:arange(count, "i32")) end

  it("are copied as views are where they overlap", function()
    local expected = table.move(dev:arange(4096, "i32"):totable(), 1, 4095, 2)
    for _, alias in ipairs { wrap, application.through_dlpack } do
      local a = counting(4096)
      alias(a:slice(2, 4096)):copy(alias(a:slice(1, 4095)))
      assert.same(expected, a:totable())
    end
  end)

  it("are ordered between queues, also after one is closed", function()
    local a, out = counting(4), dev:zeros(1, "i32")
    local first, second = wrap(a), dev:queue()
    dev:queue():launch(program().copy_late, 1, first, dev:full(1, 7, "i32"), slow.rounds)
    first:close()
    second:launch(program().copy_late, 1, out, wrap(a), 0)
    assert.equal(7, out[1])
  end)

  it("get an edge in a graph where they overlap, and none where they are apart", function()
    local a = counting(8)
    local function graph_of(x, y)
      return dev:graph(function()
        program().add(#x, x, 1)
        program().add(#y, y, 10)
      end)
    end
    local joined = graph_of(wrap(a:slice(1, 4)), wrap(a:slice(4, 8)))
    joined:run()
    assert.same({ 1, { 1, 2, 3, 14, 14, 15, 16, 17 } }, { edges(joined), a:totable() })
    assert.equal(0, edges(graph_of(wrap(a:slice(1, 4)), wrap(a:slice(5, 8)))))
  end)

  it("keep the value of an expression when another name is written", function()
    local a = counting(3)
    local x, y = wrap(a), wrap(a)
    local twice = x * 2
    y:fill(9)
    assert.same({ 0, 2, 4 }, twice:totable())
    a = counting(4)
    wrap(a:slice(2, 4)):assign(wrap(a:slice(1, 3)) * 2)
    assert.same({ 0, 0, 2, 4 }, a:totable())
  end)

  it("come back through DLPack as memory of the same kind", function()
    if dev.backend ~= "cuda" then return pending "only CUDA has a DLPack device type for each kind" end
    for _, kind in ipairs { "device", "host", "shared" } do
      local a = dev:zeros(2, "i32", { kind = kind })
      local back = application.through_dlpack(a, dev)
      program().add(2, back, 3)
      assert.same({ kind, { 3, 3 } }, { back.kind, a:totable() })
    end
  end)

  it("are revoked though the script has closed them", function()
    harness.live()
    local wrapped, before = wrap(counting(4)), application.releases()
    local view = wrapped:slice(1, 2)
    wrapped:close()
    application.wait(wrapped)
    application.revoke(wrapped)
    assert.equal(before + 1, application.releases())
    raises(function() view:fill(9) end, "revoked")
    application.revoke(wrapped)
    assert.same({ before + 1, 0 }, { application.releases(), memory()[1] })
  end)

  it("are revoked when they are closed and released already", function()
    local wrapped = wrap(counting(4))
    wrapped:close()
    harness.live()
    local before = application.releases()
    application.revoke(wrapped)
    assert.equal(before, application.releases())
  end)

  it("lose their mappings and locks when they are revoked", function()
    local h = host:arange(4, "i32")
    local wrapped = wrap(h)
    local mapped = dev:map(wrapped, "tofrom")
    dev:lock(wrapped)
    application.revoke(wrapped)
    mapped:close()
    assert.same({}, dev:mappings())
    raises(function() dev:unlock(h) end, "not locked")
  end)
end)
