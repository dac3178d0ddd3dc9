-- What the specs share: a block for each device, a check for leaks, and child processes.
local busted = require "busted"
local assert = require "luassert"
local offload = require "offload"
local shell = require "spec.support.shell"

local harness = { quote = shell.quote, shell = shell.run, python = shell.python, live = require "spec.support.live" }

harness.build = os.getenv "OFFLOAD_BUILD" or "build"

-- Every device present, or those that OFFLOAD_DEVICE selects.
function harness.devices()
  return offload.devices(os.getenv "OFFLOAD_DEVICE")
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
  local bytes_before, kept_before
  busted.before_each(function()
    kept_before, bytes_before = kept, select(2, harness.live())
  end)
  busted.after_each(function()
    local _, bytes = harness.live()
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
