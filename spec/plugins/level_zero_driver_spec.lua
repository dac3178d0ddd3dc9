-- The suite's word on Level Zero is worth only as much as the test driver is strict.
local harness = require "spec.support.harness"
local level_zero = require "spec.support.level_zero.init"

describe("the Level Zero test driver", function()
  if level_zero.absence then
    return pending(level_zero.absence)
  end

  local module = harness.once(function()
    return level_zero.spirv [[
      kernel void one(global int *x) { *x = 1; }
      kernel void two(global int *x) { *x = 2; }
    ]]
  end)

  -- With the loader's validation off, every verdict is the driver's own.
  local function play(scenario)
    local words = { "timeout 60 env" }
    local settings = { ZE_ENABLE_VALIDATION_LAYER = 0, ZE_TEST_DEVICES = 2, ZE_TEST_PEERS = 0 }
    for name, value in pairs(level_zero.environment(settings)) do
      words[#words + 1] = harness.quote(name .. "=" .. value)
    end
    words[#words + 1] = ("%s %s %s"):format(harness.quote(level_zero.folder .. "/misuse"), scenario, module())
    return harness.shell(table.concat(words, " "))
  end

  for _, case in ipairs {
    { "run_later", "runs SPIR-V after the call has returned" },
    { "reorder", "runs unordered commands last first" },
    { "mutate", "replaces a kernel in a mutable list" },
    { "hide_device_memory", "keeps device memory unreadable from the host" },
  } do
    it(case[2], function()
      assert.same({ "", 0 }, { play(case[1]) })
    end)
  end

  for _, case in ipairs {
    { "free_busy_memory", "the device still uses the allocation" },
    { "free_twice", "no allocation starts at" },
    { "overrun", "past the end of its allocation" },
    { "misalign_fill", "not of whole patterns" },
    { "overlap", "the ranges overlap" },
    { "mix_contexts", "the memory is of another context" },
    { "reach_stranger", "a device that is no peer" },
    { "omit_type", "stype is not" },
    { "allocate_too_much", "the limit was not relaxed" },
    { "reach_too_far", "built to reach only 4 GiB" },
    { "signal_twice", "with no reset between" },
    { "reset_awaited_event", "the device still uses the event" },
    { "use_destroyed_event", "the event was destroyed" },
    { "share_index", "another event has index 0" },
    { "destroy_pool_first", "2 objects made from the pool are still alive" },
    { "export_private_pool", "not created with the IPC flag" },
    { "destroy_busy_list", "the device still uses the list" },
    { "close_immediate_list", "an immediate list is never closed" },
    { "omit_argument", "argument 0 of kernel 'one' is not set" },
    { "pass_host_pointer", "which is in no allocation" },
    { "destroy_module_first", "made from the module are still alive" },
    { "run_busy_list", "the device still uses the list" },
    { "run_freed_argument", "allocation that was destroyed" },
    { "change_busy_list", "the device still uses the list" },
    { "run_unclosed_change", "the list is not closed" },
    { "name_unlisted_kernel", "not among those of its command id" },
    { "keep_old_arguments", "kernel 'two' has no group size" },
    { "share_kernel", "two threads use the kernel at once" },
  } do
    it("ends a process that tries to " .. case[1]:gsub("_", " "), function()
      local output, status = play(case[1])
      assert.matches(case[2], output, 1, true)
      assert.equal(99, status)
    end)
  end
end)
