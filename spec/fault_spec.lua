-- Whatever fails beneath offload, the script gets a clear error, nothing leaks, and work goes on.
local faulty = require "spec.support.faults.init"
local harness = require "spec.support.harness"
local workload = require "spec.support.faults.workload"

local function sweep(backend, kind, steps)
  local arguments = ("%s %s %s"):format(kind, harness.folder(), table.concat(steps, " "))
  local output, status = faulty.run(backend, "spec/support/faults/sweep.lua", arguments)
  assert.equal(0, status, output)
  for _, name in ipairs(steps) do
    assert.is_true(tonumber(output:match("%f[%a]" .. name .. "\t(%d+)")) >= 3, name)
  end
end

-- Each chance costs a Lua state, and these steps have hundreds of mallocs.
local MANY_MALLOCS = os.getenv "OFFLOAD_SPEC_FULL" and {} or { control = true, graphs = true, recordings = true }

local function steps_but(left_out)
  local names = {}
  for name in pairs(workload) do
    if not (left_out or {})[name] then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

describe("a workload that touches every type survives, at each chance in turn,", function()
  for _, case in ipairs {
    { "lua_memory", "a failed allocation of Lua's" },
    { "all_lua_memory", "the end of Lua's memory" },
    { "c_memory", "a failed malloc", MANY_MALLOCS },
    { "call_fails", "a failed call of the plugin" },
    { "call_lacks_memory", "a call of the plugin that lacks memory" },
    -- The faulty plugin lets all work end before it loses a device, which a kernel's call would block.
    { "device_lost", "the loss of its device, while other devices go on", { serving = true } },
  } do
    it(case[2], function() sweep("host", case[1], steps_but(case[3])) end)
  end

  it("a failed malloc in the Level Zero back end", function()
    for _, dev in ipairs(harness.devices()) do
      if dev.name == "Level Zero test device 0" then
        local steps = MANY_MALLOCS.graphs and { "queues", "sharing" } or steps_but { serving = true }
        return sweep("level_zero", "c_memory", steps)
      end
    end
    pending "the Level Zero test driver is absent"
  end)
end)

describe("opening the module", function()
  it("can be tried again after Lua ran out of memory", function()
    local output, status = faulty.run("host", "spec/support/faults/opening.lua")
    assert.equal(0, status, output)
    assert.is_true(tonumber(output) > 100)
  end)
end)

describe("a kernel that fails after its launch has returned", function()
  local function output_of(script)
    local output, status = faulty.run_source([[
      local dev = offload.device "faulty"
      local program = dev:program [=[
        kernel void doomed(global int *x) { *x = 100; }
        kernel void fine(global int *x) { ++*x; }
      ]=]
      local x, queue = dev:zeros(1, "i32"), dev:queue()
      local function try(fn) print(select(2, pcall(fn))) end
      dev:sync()
    ]] .. script)
    assert.equal(0, status, output)
    return output
  end
  local REPORT = "^[^\n]*injected in a running kernel[^\n]*'doomed'[^\n]*\n"

  for name, wait in pairs {
    ["a sync"] = "dev:sync()",
    ["a read"] = "return x[1]",
    ["an event"] = "dev:record():wait()",
  } do
    it("is named by " .. name .. ", once", function()
      local script = "program.doomed(1, x); try(function() %s end); program.fine(1, x); dev:sync(); print(x[1])"
      assert.matches(REPORT .. "1\n$", output_of(script:format(wait)))
    end)
  end

  it("is named by a wait on another queue that depends on it", function()
    assert.matches(REPORT .. "$", output_of [[
      program.doomed(1, x)
      queue:launch(program.fine, 1, x)
      try(function() queue:record():wait() end)
    ]])
  end)

  it("is not lost when a collection sees it first, and raises in no finalizer", function()
    assert.matches(REPORT .. "$", output_of [[
      warn "@on"
      program.doomed(1, dev:zeros(1 << 20, "i32", { ipc = true }))
      for _ = 1, 20 do
        collectgarbage()
        dev:event():close()
      end
      try(function() dev:sync() end)
    ]])
  end)

  it("does not keep the state from closing quietly", function()
    assert.equal("", output_of 'warn "@on"; program.doomed(1, x)')
  end)
end)
