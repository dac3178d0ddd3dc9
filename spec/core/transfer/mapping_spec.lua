local application = require "application"
local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

local host = offload.device "host"
local required = os.getenv "OFFLOAD_SPEC_USM" ~= nil
if required then offload.requires { unified_shared_memory = true } end

local ADD = "kernel void add(global int *x, int n) { x[get_global_id(0)] += n; }"
local TABLE = [=[
  global int table[3] = { 1, 2, 3 };
  kernel void bump(int n) { table[get_global_id(0)] += n * STEP; }
]=]

local function moved(dev)
  local counters = dev:counters()
  return counters.uploaded_bytes, counters.downloaded_bytes
end

harness.each_device("mapping", function(dev)
  local possible, mode = pcall(dev.zero_copy, dev)
  if not possible then
    it("refuses a requirement that the device cannot meet", function()
      assert.is_true(required)
      assert.matches("unified_shared_memory is required, but " .. dev.id, mode, 1, true)
      raises(function() dev:map(host:zeros(1), "to") end, "unified_shared_memory")
    end)
    return
  end
  local add = harness.once(function() return dev:kernel(ADD) end)

  it("reports its mode", function()
    local automatic = dev.type == "cpu" and not harness.is_mesa_22(dev)
      and os.getenv "OFFLOAD_ZERO_COPY" ~= "0" and "auto"
    if required or dev.type == "cpu" or dev.backend == "cuda" then
      assert.equal(required and "usm" or automatic, mode)
    else
      assert.is_true(mode == false or mode == "auto")
    end
  end)

  it("gives the host a kernel's results, through views too", function()
    local h = host:arange(6, "i32")
    do
      local d <close> = dev:map(h:slice(2, 5), "tofrom")
      assert.equal(dev, d.device)
      add()(4, d, 10)
    end
    assert.same({ 0, 11, 12, 13, 14, 5 }, h:totable())
    assert.same({}, dev:mappings())
  end)

  it("maps neighbours and empty arrays", function()
    local h, other = host:zeros(4, "i32"), host:zeros(4, "i32")
    local maps = { dev:map(h:slice(1, 2), "tofrom"), dev:map(h:slice(3, 4), "tofrom"), dev:map(other, "tofrom") }
    assert.equal(0, dev:map(h:slice(1, 0), "to").size)
    for i, d in ipairs(maps) do
      add()(#d, d, i)
      d:close()
    end
    assert.same({ { 1, 1, 2, 2 }, 3 }, { h:totable(), other[4] })
  end)

  it("keeps a mapping whose array is collected", function()
    local h = host:zeros(2, "i32")
    add()(2, dev:map(h, "tofrom"), 1)
    local view = dev:map(h, "to"):slice(2, 2)
    local graph = dev:graph(function() add()(1, view, 10) end)
    view = nil
    harness.live()
    graph:run()
    dev:unmap(h, "release")
    dev:unmap(h, "tofrom")
    assert.same({ { 1, 11 }, {} }, { h:totable(), dev:mappings() })
  end)

  it("gives a new wrap no mapping that a dropped wrap of the same memory left", function()
    collectgarbage "stop"
    finally(function() collectgarbage "restart" end)
    for frame = 1, 3 do assert.equal(frame, dev:map(application.frame(host, frame), "to")[1]) end
  end)

  it("frees a mapped or locked array that nothing can reach", function()
    local before = select(2, harness.live())
    dev:map(host:zeros(100), "to")
    dev:lock(host:zeros(100))
    local both = host:zeros(100)
    dev:lock(both:slice(1, 50))
    dev:map(both:slice(51, 100), "tofrom")
    both:close()
    assert.same({ before, {} }, { select(2, harness.live()), dev:mappings() })
  end)

  it("leaves the elements that no kernel wrote as they were, after an error too", function()
    local h = host:array({ 1, 2, 3 }, "i32")
    raises(function()
      local d <close> = dev:map(h, "from")
      d:slice(1, 1):fill(7)
      error "stop"
    end, "stop")
    dev:map(h, "alloc"):slice(2, 2):fill(8)
    dev:unmap(h, "from")
    assert.same({ 7, 8, 3 }, h:totable())
  end)

  it("refuses what is no contiguous host array", function()
    raises(function() dev:map(host:zeros { 2, 2 }:transpose(), "to") end, "contiguous")
    raises(function() dev:map(host:zeros(1), "delete") end, "unknown map kind 'delete'")
    raises(function() dev:unmap(host:zeros(1), "to", { close = true }) end, "unknown option")
    if dev ~= host then raises(function() dev:map(dev:zeros(1), "to") end, "host device", dev.id) end
  end)

  it("counts locks", function()
    local h = host:arange(1000, "i32")
    dev:lock(h:slice(1, 600))
    dev:lock(h:slice(10, 20))
    raises(function() dev:lock(h:slice(500, 700)) end, "partly overlaps")
    local d = h:to(dev)
    h:fill(0)
    add()(1000, d, 1)
    h:copy(d)
    assert.same({ 1, 1000 }, { h[1], h[1000] })
    dev:unlock(h:slice(30, 40))
    dev:unlock(h:slice(1, 600))
    raises(function() dev:unlock(h:slice(1, 600)) end, "not locked")
    dev:sync()
  end)

  if mode then
    it("moves no bytes, allocates nothing, and keeps program order", function()
      offload.map_options { prefault = true }
      finally(function() offload.map_options { prefault = false } end)
      local h = host:zeros(1000, "i32")
      local used, before = dev:memory().used, { moved(dev) }
      local d <close> = dev:map(h, "alloc", { present = true })
      add()(1000, d, 1)
      dev:update(h, "from")
      dev:update(h, "to", { present = true })
      assert.same({ used, before, {} }, { dev:memory().used, { moved(dev) }, dev:mappings() })
      assert.equal(1, h[1000])
      h:fill(5)
      add()(1000, d, 1)
      assert.equal(6, h[1])
    end)

    it("takes `close` as a copy only when shared memory is required", function()
      local h = host:zeros(1, "i32")
      local d <close> = dev:map(h, "to", { close = true })
      add()(1, d, 1)
      assert.same(mode == "usm" and { 0, 1 } or { 1, 0 }, { h[1], #dev:mappings() })
    end)
  else
    it("copies once for nested maps", function()
      local h = host:arange(100, "i32")
      local up, down = moved(dev)
      local outer, inner = dev:map(h, "tofrom"), dev:map(h:slice(11, 20), "tofrom")
      local entry = dev:mappings()[1]
      assert.same({ 2, 400, { 100 } }, { entry.count, entry.nbytes, entry.host.shape })
      add()(10, inner, 1)
      inner:close()
      assert.equal(10, h[11])
      outer:close()
      assert.same({ 9, 11 }, h:slice(10, 11):totable())
      if dev ~= host then assert.same({ up + 400, down + 400 }, { moved(dev) }) end
    end)

    it("copies back by the kind of the unmap, and only the range named", function()
      for kind, expected in pairs { from = 1, tofrom = 1, to = 0, alloc = 0, release = 0, delete = 0 } do
        local h = host:zeros(2, "i32")
        local d = dev:map(h, "to")
        add()(2, d, 1)
        dev:unmap(h:slice(1, 1), kind)
        d:close()
        assert.same({ { expected, 0 }, {} }, { h:totable(), dev:mappings() }, kind)
      end
    end)

    it("copies on `always` and on update, and deletes whatever the count", function()
      local h = host:zeros(2, "i32")
      local d = dev:map(h, "alloc")
      h:fill(3)
      local again = dev:map(h, "to", { always = true })
      add()(2, d, 1)
      dev:unmap(h, "from", { always = true })
      assert.same({ { 4, 4 }, 1 }, { h:totable(), dev:mappings()[1].count })
      h[1] = 9
      dev:update(h:slice(1, 1), "to")
      add()(2, again, 1)
      dev:update(h:slice(2, 2), "from")
      assert.same({ { 9, 5 }, { 10, 5 } }, { h:totable(), d:totable() })
      local third = dev:map(h, "from")
      dev:unmap(h, "delete")
      third:close()
      assert.same({ { 9, 5 }, {} }, { h:totable(), dev:mappings() })
    end)

    it("refuses partial overlap, and absence under `present`", function()
      local h = host:zeros(8, "i32")
      local d <close> = dev:map(h:slice(3, 6), "to")
      raises(function() dev:map(h:slice(5, 8), "to") end, "partly overlaps")
      raises(function() dev:map(h, "to") end, "partly overlaps")
      local absent = h:slice(1, 2)
      dev:unmap(absent, "from")
      dev:update(absent, "to")
      for _, call in ipairs { dev.map, dev.unmap, dev.update } do
        raises(function() call(dev, absent, "to", { present = true }) end, "not present")
      end
      assert.same({ 4, 1 }, { #d, dev:mappings()[1].count })
    end)

    it("undoes the latest map of a range, whether or not its array was collected", function()
      local h = host:zeros(1, "i32")
      local outer = dev:map(h, "tofrom")
      add()(1, dev:map(h, "to"), 1)
      harness.live()
      dev:unmap(h, "release")
      assert.same({ 0, 1 }, { h[1], dev:mappings()[1].count })
      outer:close()
      assert.same({ 1, {} }, { h[1], dev:mappings() })
    end)

    it("pins what it maps on request", function()
      offload.map_options { lock = true }
      finally(function() offload.map_options { lock = false } end)
      local h = host:arange(3, "i32")
      local d = dev:map(h, "tofrom")
      if dev.backend == "cuda" then assert.is_true(dev:mappings()[1].locked) end
      add()(3, d, 1)
      d:close()
      assert.same({ 1, 2, 3 }, h:totable())
      dev:sync()
    end)
  end

  it("keeps a binding whose program is collected", function()
    if not (dev:has "globals" and dev:info().target) then
      return pending "offload-cc does not compile for this device"
    end
    local h = host:array({ 10, 20, 30 }, "i32")
    do
      local program = dev:program(TABLE, { std = "CL2.0", defines = { STEP = 1 } })
      program:bind("table", h)
      program:bind("table", h)
      program.bump(3, 1)
    end
    harness.live()
    dev:update(h, "from")
    assert.same({ 11, 21, 31 }, h:totable())
  end)

  it("binds a global to a host array", function()
    if not (dev:has "globals" and dev:info().target) then
      return pending "offload-cc does not compile for this device"
    end
    local program, h = dev:program(TABLE, { std = "CL2.0", defines = { STEP = 1 } }), host:array({ 10, 20, 30 }, "i32")
    raises(function() program:bind("table", host:zeros(3)) end, "i32[3]", "f32[3]")
    program:bind("table", h)
    program.bump(3, 1)
    assert.same(mode == "usm" and { 11, 21, 31 } or { 10, 20, 30 }, h:totable())
    dev:update(h, "from")
    dev:unmap(h, "delete")
    assert.same({ 11, "table", math.huge }, { h[1], dev:mappings()[1].global, dev:mappings()[1].count })
    h[1] = 0
    assert.equal(mode == "usm" and 0 or 11, program:global "table"[1])
    dev:update(h, "to")
    program:reload(TABLE, { defines = { STEP = 100 } })
    program.bump(3, 1)
    dev:update(h, "from")
    assert.same({ 100, 121, 131 }, h:totable())
    program:close()
    for _ = 1, 3 do
      harness.live()
      dev:sync()
    end
    assert.same({ {}, 100 }, { dev:mappings(), h[1] })
  end)
end)

if required or os.getenv "OFFLOAD_ZERO_COPY" then return end

describe("mapping", function()
  for _, setting in ipairs { "OFFLOAD_ZERO_COPY=0", "OFFLOAD_SPEC_USM=1" } do
    it("passes the same specs with " .. setting, function()
      local command = " lua5.4 spec/support/busted.lua -o TAP spec/core/transfer/mapping_spec.lua"
      local output, status = harness.shell(setting .. command)
      assert.equal(0, status, (output:gsub("\nok[^\n]*", "")))
    end)
  end

  it("records a requirement once, and before any mapping", function()
    local output = harness.run [[
      local offload = require "offload"
      offload.requires { unified_shared_memory = true }
      offload.requires { unified_shared_memory = true }
      print(offload.device "host":zero_copy(), pcall(offload.requires, { unified_shared_memory = false }))
    ]]
    assert.matches("^usm\tfalse\t.*conflicts with the earlier declaration", output)
    host:zero_copy()
    raises(function() offload.requires { unified_shared_memory = true } end, "conflicts", "before mapping")
    raises(function() offload.requires { reverse_offload = true } end, "unknown option")
  end)

  it("logs why the mode was chosen, and what is mapped, moved and launched", function()
    local script = ([[
      local dev = require("offload").device "host"
      local d <close> = dev:map(dev:arange(4, "i32"), "to")
      dev:kernel(%q)(4, d, 1)
    ]]):format(ADD)
    local output = harness.run(script, { OFFLOAD_INFO = "1", OFFLOAD_ZERO_COPY = "0" })
    for _, text in ipairs { "since OFFLOAD_ZERO_COPY is 0", "map i32[4], count 1", "upload 16 bytes",
      "launch 'add' over 4" } do
      assert.matches(text, output, 1, true)
    end
    output = harness.run(script, { OFFLOAD_INFO = "mappings" })
    assert.matches('zero-copy is "auto"', output, 1, true)
    assert.not_matches("launch", output)
  end)
end)

harness.each_device("a mapped array", function(dev)
  it("is unmapped as it closes, even if that raises a kernel's fault", function()
    local data = offload.device "host":zeros(4, "i32")
    local add = dev:kernel(function(i, x, stray) x[i + stray] = x[i] + 1 end)
    local function step(stray)
      local mapped <close> = dev:map(data, "tofrom")
      add(1, mapped, stray)
    end
    harness.raises(function() step(4); dev:sync() end, "out of bounds")
    step(0)
    assert.same({ 1, 0, 0, 0 }, data:totable())
  end)
end)
