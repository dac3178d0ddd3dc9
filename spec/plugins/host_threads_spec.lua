-- Which processors, priority and limits offload takes for the process's. Each test has a new process.
local harness = require "spec.support.harness"

local PRELUDE = [==[
local offload = require "offload"
local process = require "process_state"
local function read(path) local file <close> = assert(io.open(path)) return file:read "a" end
local function pid() return tonumber(read "/proc/self/stat":match "%d+") end

-- A thread's processors, nice value and scheduling class.
local function scheduling(folder)
  local fields = {}
  for field in read(folder .. "/stat"):match "%) (.*)":gmatch "%S+" do fields[#fields + 1] = field end
  return ("%s %s %s"):format(read(folder .. "/status"):match "Cpus_allowed_list:%s*(%S+)", fields[17], fields[39])
end

local function pin()
  assert(os.execute(("taskset -pc %s %d >/dev/null"):format(scheduling "/proc/self":match "%d+", pid())))
end

local function assert_workers_have(expected)
  local dev = offload.device "host"
  local x = dev:zeros(100000, "i32")
  dev:kernel "kernel void k(global int *x, int n) { for (int i = 0; i < n; i++) x[get_global_id(0)] ^= i * i; }"(
    #x, x, 100)
  dev:sync()
  local names <close> = io.popen(("grep -l offload-worker /proc/%d/task/*/comm"):format(pid()))
  local found = scheduling(assert(names:read "l"):match "(.*)/")
  assert(found == expected, found .. " is not " .. expected)
  return dev:info().compute_units
end
]==]

local function run(source, environment)
  assert.same({ "", 0 }, { harness.run(PRELUDE .. source, environment) })
end

describe("the host device's workers", function()
  it("take neither the processors nor the class of a thread that has changed its own", function()
    local count = harness.run 'print(require "offload".device "host":info().compute_units)'
    run(([[
      local before = scheduling "/proc/self"
      pin()
      assert(os.execute(("chrt --batch --pid 0 %%d"):format(pid())))
      assert(scheduling "/proc/self" ~= before and assert_workers_have(before) == %d)
    ]]):format(count))
  end)

  it("stay where a forked child has put itself", function()
    run [[
      local child = process.fork()
      if child ~= 0 then return assert(process.wait(child) == 0) end
      pin()
      assert_workers_have(scheduling "/proc/self")
    ]]
  end)
end)

describe("a cgroup's limits", function()
  local CASES = {
    ["version 1, in an ancestor"] = { "5:cpuset:/\n4:memory:/slurm/job/step\n3:cpuacct,cpu:/slurm/job/step\n0::/\n", {
      ["memory/slurm/job/step/memory.limit_in_bytes"] = "9223372036854771712",
      ["memory/slurm/job/memory.limit_in_bytes"] = "268435456",
      ["cpu/slurm/job/step/cpu.cfs_quota_us"] = "-1",
      ["cpu/slurm/job/cpu.cfs_quota_us"] = "50000",
      ["cpu/slurm/job/cpu.cfs_period_us"] = "100000",
    } },
    ["version 1, at a container's root"] = { "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n", {
      ["memory/memory.limit_in_bytes"] = "268435456",
      ["cpu/cpu.cfs_quota_us"] = "100000",
      ["cpu/cpu.cfs_period_us"] = "100000",
    } },
    ["version 2"] = { "0::/a:b/c\n", {
      ["a:b/c/memory.max"] = "max", ["a:b/memory.max"] = "268435456", ["a:b/c/cpu.max"] = "100000 100000",
    } },
  }

  for name, case in pairs(CASES) do
    it("count under " .. name, function()
      if select(2, harness.shell "unshare -rm true") ~= 0 then return pending "mount namespaces are not allowed" end
      local folder = harness.folder()
      for path, text in pairs(case[2]) do
        harness.shell("mkdir -p " .. harness.quote(folder .. "/" .. path:match "(.*)/"))
        harness.write(folder .. "/" .. path, text .. "\n")
      end
      harness.write(folder .. "/groups", case[1])
      harness.write(folder .. "/show.lua",
        'local info = require "offload".device "host":info() print(info.compute_units, info.memory)')
      local script = [[mount --bind "$0" /sys/fs/cgroup && mount --bind "$0/groups" /proc/$$/cgroup &&
        exec env -u OFFLOAD_THREADS lua5.4 "$0/show.lua"]]
      assert.equal("1\t268435456\n",
        (harness.shell(("unshare -rm sh -c %s %s"):format(harness.quote(script), harness.quote(folder)))))
    end)
  end
end)

harness.each_device("after the main thread has ended, a script", function(dev)
  it("compiles and runs kernels, and saves files", function()
    local folder = harness.folder()
    harness.write(folder .. "/value.h", "#define VALUE 7")
    run(([[
      process.outlive_main(function()
        local dev, folder = offload.device(%q), %q
        local x = dev:zeros(1, "i32", { ipc = dev:has "ipc" })
        dev:kernel('#if __has_include("value.h")\n#include "value.h"\n#endif\n'
          .. "kernel void k(global int *x) { *x = VALUE; }", { include = { folder } })(1, x)
        if dev:has "ipc" then dev:record(dev:event { ipc = true }):wait() end
        offload.save(folder .. "/x.npy", x)
        assert(dev:load(folder .. "/x.npy")[1] == 7)
      end)
    ]]):format(dev.id, folder))
  end)
end)
