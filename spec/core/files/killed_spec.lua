-- A process that dies as it writes a file leaves the old file, or all of the new one.
local faulty = require "spec.support.faults.init"
local harness = require "spec.support.harness"
local offload = require "offload"

local KILLED = 128 + 9

-- Kills a process at each write, and at each step of publishing a file, that `action` makes.
-- Calls `prepare` before each try and `inspect` after it. The last try is the one that lives,
-- and it leaves no temporary file of the others.
local function kill_at_each_step(folder, action, prepare, inspect)
  local script = ([[
    local folder, dev = %q, offload.device "host"
    local _, returned, message = require "faults".call("killed", tonumber((...)), function() %s end)
    assert(returned, message)
  ]]):format(folder, action)
  for chance = 1, 200 do
    local output, status = faulty.run_source(script, chance, prepare())
    assert(status == 0 or status == KILLED, output)
    inspect(status == 0)
    if status == 0 then
      assert.equal("", (harness.shell(("find %s -name '.offload-*'"):format(folder))))
      return assert.is_true(chance > 4, "too few steps were seen")
    end
  end
  error "the action never ended"
end

describe("a process that is killed", function()
  it("as it writes a cache entry leaves none, or a whole one", function()
    local folder = harness.folder()
    local cache, seen = folder .. "/cache", {}
    local BUILD = 'dev:kernel "kernel void f(global int *x) { *x = 7; }"'
    kill_at_each_step(folder, BUILD, function()
      return ("rm -rf %s; OFFLOAD_CACHE_DIR=%s"):format(cache, cache)
    end, function(lived)
      local entries = harness.shell(("find %s -type f ! -name '.*' 2>/dev/null"):format(cache))
      local has_entry = entries ~= ""
      seen[has_entry] = true
      assert.is_true(has_entry or not lived)
      -- With an entry, any compiling would show in the log.
      local script = 'local dev = offload.device "host"; local x = dev:zeros(1, "i32"); %s(1, x); print(x[1])'
      local output = faulty.run_source(script:format(BUILD), "", "OFFLOAD_INFO=compiles OFFLOAD_CACHE_DIR=" .. cache)
      assert.matches("7\n$", output)
      assert.equal(has_entry, output:find "cache" ~= nil, output)
    end)
    assert.same({ [true] = true, [false] = true }, seen)
  end)

  for extension, value in pairs { npy = "new", npz = "{ a = new, b = new }", png = "new" } do
    it("as it saves a ." .. extension .. " leaves the old file, or the new one", function()
      local host, folder = offload.device "host", harness.folder()
      local path, seen = folder .. "/saved." .. extension, {}
      local old = host:full({ 2, 2 }, 1, "u8")
      local action = ('local new = dev:full({ 300, 300 }, 2, "u8"); offload.save(%q, %s)'):format(path, value)
      kill_at_each_step(folder, action, function()
        offload.save(path, extension == "npz" and { a = old } or old)
      end, function(lived)
        local loaded = host:load(path)
        local bytes = (extension == "npz" and loaded.a or loaded):bytes()
        local is_new = bytes == ("\2"):rep(300 * 300)
        seen[is_new] = true
        assert.is_true(is_new or bytes == old:bytes() and not lived)
      end)
      assert.same({ [true] = true, [false] = true }, seen)
    end)
  end

  it("as it writes a recording leaves the old one, or the new one", function()
    local host, folder = offload.device "host", harness.folder()
    local path, seen = folder .. "/saved.record", {}
    local SOURCE = "kernel void f(global int *x) { ++x[get_global_id(0)]; }"
    local kernel = host:kernel(SOURCE)
    local action = [[
      local kernel, x = dev:kernel(%q), dev:zeros(1000, "i32")
      offload.record(%q, function() kernel(1000, x); kernel(1000, x) end)
    ]]
    kill_at_each_step(folder, action:format(SOURCE, path), function()
      offload.record(path, function() kernel(1, host:zeros(1, "i32")) end)
    end, function(lived)
      local report = offload.replay(path, { device = host })
      local launches = type(report.launches) == "table" and #report.launches or report.launches
      seen[launches] = true
      assert.is_true(report.ok and (launches == 2 or not lived))
    end)
    assert.same({ true, true }, seen)
  end)
end)
