-- offload.mpi, in jobs on this machine.
local harness = require "spec.support.harness"

local built = io.open(harness.build .. "/offload/mpi_core.so")
if not (built and built:close()) or select(2, harness.shell "command -v mpirun") ~= 0 then
  return pending "MPI is not installed"
end

local PROLOGUE = [[
  local offload, mpi = require "offload", require "offload.mpi"
  local dev, rank = mpi.device(), mpi.rank
  local function same(expected, array)
    local got = table.concat(array:clone():reshape(array.size):totable(), " ")
    assert(got == expected, ("rank %d: expected %s, got %s"):format(rank, expected, got))
  end
  local function refused(text, fn, ...)
    local ok, message = pcall(fn, ...)
    assert(not ok and message:find(text, 1, true), ("rank %d: expected %q, got %s"):format(rank, text, message))
  end
]]

-- Open MPI keeps memory until the process ends, which a leak checker would report.
local function launch(ranks, device, command)
  return harness.shell(("OFFLOAD_DEVICE=%s LSAN_OPTIONS=detect_leaks=0 timeout 120 %s %s")
    :format(device, ranks and "mpirun -n " .. ranks or "", command))
end

local function script(source)
  return harness.write(harness.folder() .. "/job.lua", PROLOGUE .. source)
end

local function assert_job(ranks, device, source)
  local output, status = launch(ranks, device, "lua5.4 " .. script(source .. "\nprint 'finished'"))
  assert(status == 0 and select(2, output:gsub("finished", "")) == (ranks or 1), output)
end

harness.each_device("offload.mpi", function(dev)
  it("passes arrays and views between ranks, after the work that writes them", function()
    assert_job(2, dev.id, [[
      local other = 1 - rank
      assert(mpi.size == 2 and mpi.local_size == 2 and mpi.local_rank == rank)
      local grid = dev:array({ { 1, 2 }, { 3, 4 } }, "i32")
      if rank == 0 then
        grid[2]:fill(9)
        mpi.send(grid:transpose(), 1)
      else
        same("1 9 2 9", mpi.receive(dev:empty(4, "i32"), 0))
      end

      local large = dev:full(1 << 20, rank, "i64")
      mpi.exchange(large, other, large, other)
      assert(large[1] == other and large[1 << 20] == other)
      local row = dev:array({ rank + 5, 0 }, "u8")
      mpi.exchange(row:slice(1, 1), rank == 0 and 1 or nil, row:slice(2, 2), rank == 1 and 0 or nil)
      same(rank == 0 and "5 0" or "6 5", row)
      mpi.exchange(dev:empty(0), other, dev:empty(0), other)

      mpi.broadcast(grid:transpose()[1], 1)
      same(rank == 0 and "1 2 3 9" or "1 2 3 4", grid)
      same("2 4 6 13", mpi.all_reduce(grid))
    ]])
  end)

  it("solves Sod's tube to the same bits on two ranks as alone", function()
    local alone, status = launch(nil, dev.id, "lua5.4 examples/shock.lua")
    assert(status == 0, alone)
    local together = launch(2, dev.id, "lua5.4 examples/shock.lua")
    assert.truthy(together:find "2 ranks", together)
    assert.equal(alone:match "steps=%d+ checksum=%x+", (assert(together:match "steps=%d+ checksum=%x+")))
    for x, exact_density in pairs { ["0%.59"] = 0.42632, ["0%.77"] = 0.26557 } do
      local density, velocity, pressure = alone:match("\n" .. x .. " +(%S+) +(%S+) +(%S+)")
      assert.near(exact_density, tonumber(density), 3e-3)
      assert.near(0.92745, tonumber(velocity), 2e-4)
      assert.near(0.30313, tonumber(pressure), 2e-4)
    end
  end)
end)

describe("offload.mpi", function()
  it("reduces every type by every operation, and keeps a NaN from any rank", function()
    assert_job(3, "host", [[
      for dtype in ("i8 u8 i16 u16 i32 u32 i64 u64 f32 f64"):gmatch "%S+" do
        for i, operation in ipairs { "sum", "product", "min", "max" } do
          local expected = ({ 9, 24, 2, 4 })[i]
          assert(mpi.all_reduce(dev:full(3, rank + 2, dtype), operation)[3] == expected, dtype .. operation)
        end
      end
      assert(mpi.all_reduce(dev:array({ rank - 1 }, "i8"), "min")[1] == -1)
      assert(mpi.all_reduce(dev:array({ rank == 1 }, "bool"), "max")[1] == true)
      assert(mpi.all_reduce(rank == 0 and 1 or 0.25) == 1.5)
      for holder = 0, 2 do
        for _, operation in ipairs { "min", "max" } do
          local result = mpi.all_reduce(rank == holder and 0 / 0 or rank, operation)
          assert(result ~= result)
        end
      end
    ]])
  end)

  it("reduces integers of the whole range as expressions do, in every element", function()
    assert_job(2, "host", [[
      local extremes = require "offload".math
      for dtype in ("i8 u8 i16 u16 i32 u32 i64 u64"):gmatch "%S+" do
        local function bits(seed) return dev:random(203, "f64", { seed = seed }):view "i64" * 0x9E3779B97F4A7C15 end
        local a, b = bits(0):astype(dtype):eval(), bits(1):astype(dtype):eval()
        local expected = { sum = a + b, product = a * b, min = extremes.min(a, b), max = extremes.max(a, b) }
        for _, operation in ipairs { "sum", "product", "min", "max" } do
          local result = mpi.all_reduce((rank == 0 and a or b):clone(), operation)
          assert(result:bytes() == expected[operation]:bytes(), dtype .. " " .. operation)
        end
      end
    ]])
  end)

  it("names each mistake, changes no array by it, and works afterwards", function()
    assert_job(2, "host", [[
      local a, other = dev:full(4, 7, "i32"), 1 - rank
      refused("from 0 to 1, got 2", mpi.send, a, 2)
      refused("from 0 to 1, got nil", mpi.receive, a)
      refused("itself", mpi.send, a, rank)
      refused("array", mpi.send, {}, other)
      refused("got mean", mpi.all_reduce, a, "mean")
      refused("f16", mpi.all_reduce, dev:zeros(2, "f16"))
      refused("no order", mpi.all_reduce, dev:zeros(2, "c64"), "max")
      for _, dtype in ipairs { "c64", "c128" } do
        local z = mpi.all_reduce(dev:array({ { 1 + rank, 2 } }, dtype), "product")[1]
        assert(z[1] == -2 and z[2] == 6)
      end
      refused("bool", mpi.all_reduce, dev:zeros(2, "bool"))
      refused("sent 100000 elements of i32", mpi.exchange, dev:zeros(100000, "i32"), other, a, other)
      refused("sent 4 elements of f32", mpi.exchange, dev:zeros(4), other, a, other)
      refused("size", mpi.all_reduce, a:slice(1, 2 + rank))
      refused("type", mpi.broadcast, rank == 0 and dev:zeros(4) or a)
      refused("root", mpi.broadcast, a, rank)
      refused("which collective", function() if rank == 0 then mpi.barrier() else mpi.all_reduce(a) end end)
      same("14 14 14 14", mpi.all_reduce(a))
      a:close()
      refused("closed", mpi.send, a, other)
    ]])
  end)

  it("runs with no launcher, and leaves signal handlers alone", function()
    local output, status = launch(nil, "host", "lua5.4 " .. harness.write(harness.folder() .. "/alone.lua", [[
      local function handled()
        local file <close> = io.open "/proc/self/status"
        return tonumber(file:read "a":match "SigCgt:%s*(%x+)", 16) & 0x7fffffff
      end
      local before = handled()
      local mpi = require "offload.mpi"
      local a = mpi.device():array({ 1, 2, 3 }, "i32")
      mpi.exchange(a:slice(1, 2), 0, a:slice(2, 3), 0)
      print(mpi.rank, mpi.size, table.concat(a:totable()), handled() ~ before)
    ]]))
    assert.same({ "0\t1\t112\t0\n", 0 }, { output, status })
  end)

  it("ends the job when one rank fails while another waits", function()
    local output, status = launch(2, "host", "lua5.4 " .. script [[
      if rank == 0 then error "the first rank gave up" end
      mpi.receive(dev:empty(1), 0)
    ]])
    assert(status == 1 and output:find "the first rank gave up", output)
  end)

  it("joins an application's MPI, keeps clear of its messages, and leaves finalizing to it", function()
    local output, status = launch(2, "host", harness.build .. "/spec/support/mpi/application " .. script [[
      same(tostring(1 - rank), mpi.exchange(dev:full(1, rank, "i8"), 1 - rank, dev:empty(1, "i8"), 1 - rank))
      function afterwards() refused("finalized", mpi.barrier) end
    ]])
    assert(status == 0, output)
    assert(output:find "application 0 heard from 1" and output:find "application 1 heard from 0", output)
  end)

  it("is the only part that links MPI", function()
    assert.truthy(harness.shell(("ldd %s/offload/mpi_core.so"):format(harness.build)):find "libmpi")
    assert.is_nil(harness.shell(("ldd %s/offload/core.so"):format(harness.build)):find "libmpi")
  end)
end)

describe("offload.mpi over TCP, between two network namespaces", function()
  it("solves Sod's tube to the same bits as alone, with one rank on each machine", function()
    local UNSHARE = "unshare --map-root-user --net --uts "
    local refusal, refused = harness.shell(UNSHARE .. "ip link add name one type veth peer name two")
    if refused ~= 0 then return pending("namespaces cannot be joined here: " .. refusal:match "[^\n]*") end
    local job = "lua5.4 -e 'print(\"local_size=\" .. require \"offload.mpi\".local_size)' examples/shock.lua"
    local alone = launch(nil, "host", job)
    local apart, status = launch(nil, "host", UNSHARE .. "spec/support/mpi/two_machines " .. job)
    assert(status == 0 and apart:find "2 ranks" and select(2, apart:gsub("local_size=1", "")) == 2, apart)
    assert.equal(alone:match "steps=%d+ checksum=%x+", (assert(apart:match "steps=%d+ checksum=%x+")))
    local bytes_of_a_cell = 24
    assert.is_true(tonumber(apart:match "received=(%d+)") > bytes_of_a_cell * alone:match "steps=(%d+)", apart)
  end)
end)
