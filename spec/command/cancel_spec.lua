local harness = require "spec.support.harness"
local terminal = require "spec.support.terminal.session"

local COMMAND <const> = harness.quote(harness.build .. "/bin/offload")
local CONTROL_C <const>, CONTROL_D <const> = "\3", "\4"

-- Closing the session ends a kernel that was not stopped.
local SPIN <const> = "spin = dev:kernel 'kernel void spin(global volatile int *a) { while (a[0]) {} }'"

harness.each_device("endless work at the prompt", function(dev)
  if dev.backend ~= "host" and dev.backend ~= "cuda" then return end

  local function open()
    local session = terminal.start(COMMAND .. " --device " .. dev.id)
    session:ready()
    session:enter "local dev = offload.device()"
    session:enter "local flag, kept = dev:full(1, 1, 'i32'), dev:arange(10)"
    session:enter(SPIN)
    return session
  end

  local function interrupt(session, code)
    session:type(code .. " print('wai' .. 'ting') dev:sync()\r")
    session:expect "waiting\n"
    session:type(CONTROL_C)
    assert.matches("interrupted\n", session:ready())
    assert.equal("45.0", session:enter "dev:sync() return kept:sum()")
  end

  it("is stopped by Ctrl-C, and the variables go on working", function()
    local session <close> = open()
    interrupt(session, "spin(4096, flag)")
    interrupt(session, "g = dev:graph() g:loop(flag, function() flag:fill(1) end) g:run()")

    session:enter "spin(1, flag)"
    session:type(CONTROL_C)
    assert.matches("cancelled", session:ready())
    assert.equal("1", session:enter "flag[1]")
  end)

  it("does not keep the user from leaving", function()
    local session <close> = open()
    session:enter "spin(1, flag)"
    session:type(CONTROL_D)
    assert.equal(0, session:status())
  end)
end)
