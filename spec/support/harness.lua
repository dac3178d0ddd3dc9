-- What the specs share: a block for each device, a check for leaks, and child processes.
local busted = require "busted"
local assert = require "luassert"
local core = require "offload.core"
local offload = require "offload"
local shell = require "spec.support.shell"

local harness = { quote = shell.quote, python = shell.python, live = require "spec.support.live" }

harness.build = os.getenv "OFFLOAD_BUILD" or "build"

local CRASHES = { [132] = "SIGILL", [134] = "SIGABRT", [135] = "SIGBUS", [136] = "SIGFPE", [139] = "SIGSEGV" }

-- Runs a command, and returns its output and its status. A crash or a time-out raises, so that it also fails a test
-- that looks only at the output.
function harness.shell(command)
  local output, status = shell.run(command)
  local cause = status == 124 and "a time-out" or CRASHES[status]
  if cause then error(("%s ended %s\n%s"):format(cause, command, output), 2) end
  return output, status
end

-- PoCL and the Level Zero test driver are slow compilers in front of this machine's CPU.
local function is_slow(dev)
  return dev.backend == "opencl" and dev:info().type == "cpu" or dev.name:find "^Level Zero test device" ~= nil
end

-- Every device present, or those that OFFLOAD_DEVICE selects. Wide sweeps take the first, so slow ones come last.
function harness.devices()
  local quick, slow = {}, {}
  for _, dev in ipairs(offload.devices(os.getenv "OFFLOAD_DEVICE")) do
    table.insert(is_slow(dev) and slow or quick, dev)
  end
  return table.move(slow, 1, #slow, #quick + 1, quick)
end

-- Mesa's driver in Debian 12, whose faults docs/internals/opencl.md lists.
function harness.is_mesa_22(dev)
  local info = dev:info()
  return info.vendor:find "^Mesa" and info.driver:find "^22%."
end

local kept = 0

-- Makes a value on first use, and keeps it for later tests without counting it as a leak.
function harness.once(make)
  local value
  return function()
    if value == nil then
      value = make()
      kept = kept + 1
    end
    return value
  end
end

-- Fails each test of the block that leaves arrays behind. (Kernels and events may be cached.)
function harness.check_leaks()
  local bytes_before, kept_before, bytes, counts
  busted.before_each(function()
    -- Collecting is slow, and needless if nothing has changed since the last test.
    if counts ~= table.concat({ core.live() }, " ") then bytes = select(2, harness.live()) end
    kept_before, bytes_before = kept, bytes
  end)
  busted.after_each(function()
    bytes = select(2, harness.live())
    counts = table.concat({ core.live() }, " ")
    if kept == kept_before then
      assert(bytes <= bytes_before, ("the test leaked %d bytes of arrays"):format(bytes - bytes_before))
    end
  end)
end

-- Describes `block(dev)` once for each device.
function harness.each_device(title, block)
  local devices = harness.devices()
  assert(#devices > 0, "no device matches OFFLOAD_DEVICE")
  for _, dev in ipairs(devices) do
    busted.describe(("%s on %s"):format(title, dev.id), function()
      harness.check_leaks()
      block(dev)
    end)
  end
end

-- Whether a sample of the cases will do, as a quicker device runs them all.
function harness.takes_sample(dev)
  return is_slow(dev) and not is_slow(harness.devices()[1]) and not os.getenv "OFFLOAD_SPEC_FULL"
end

local function text_of(fn)
  local info, lines = debug.getinfo(fn, "S"), {}
  for line in io.lines(info.source:sub(2)) do lines[#lines + 1] = line end
  return table.concat(lines, "\n", info.linedefined, info.lastlinedefined)
end

-- The choice goes by names, so that a new test moves no other in or out.
local function is_in_sample(dev, name, test)
  local sum = 0
  for _, byte in ipairs { name:byte(1, -1) } do sum = (sum * 31 + byte) % 65521 end
  return sum % 4 == (dev.backend == "opencl" and 0 or 1) or text_of(test):find('"' .. dev.backend .. '"', 1, true)
end

-- As each_device, for code that is the same on all devices. One that takes a sample runs the first
-- test, those that name its back end, and a quarter of the others.
function harness.sample_devices(title, block)
  harness.each_device(title, function(dev)
    if not harness.takes_sample(dev) then return block(dev) end
    busted.pending "beyond a sample: a quicker device runs the rest; OFFLOAD_SPEC_FULL=1 runs it here too"
    local count, is_open = 0, true
    busted.subscribe({ "register", "it" }, function(name, test)
      count = count + 1
      return nil, not is_open or count == 1 or is_in_sample(dev, name, test) and true or false
    end, { priority = 1 })
    busted.teardown(function() is_open = false end)
    block(dev)
  end)
end

-- Asserts that `fn` raises a message that holds each of the plain texts, and returns the message.
function harness.raises(fn, ...)
  local ok, message = pcall(fn)
  assert(not ok, "expected an error")
  for _, text in ipairs { ... } do
    assert(tostring(message):find(text, 1, true), ("expected %q in the error: %s"):format(text, message))
  end
  return message
end

function harness.write(path, bytes)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(bytes))
  return path
end

-- Writes a shell script that can be run.
function harness.write_script(path, text)
  harness.shell("chmod +x " .. harness.quote(harness.write(path, "#!/bin/sh\n" .. text .. "\n")))
  return path
end

function harness.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

-- A new folder, which spec/support/run removes.
function harness.folder()
  local output, status = harness.shell "mktemp -d"
  assert(status == 0, output)
  return (output:gsub("\n$", ""))
end

-- Runs Lua source in a new process with these environment variables; returns as harness.shell does.
function harness.run(source, environment)
  local words = { "timeout 120 env" }
  for name, value in pairs(environment or {}) do
    words[#words + 1] = harness.quote(name .. "=" .. value)
  end
  local path = harness.write(os.tmpname(), source)
  local output, status = harness.shell(table.concat(words, " ") .. " lua5.4 " .. harness.quote(path))
  os.remove(path)
  return output, status
end

-- The path of a file of optional test data, or nil.
function harness.data(name)
  local path = (os.getenv "OFFLOAD_TEST_DATA" or "../shared/data") .. "/" .. name
  local file = io.open(path)
  return file and file:close() and path or nil
end

return harness
