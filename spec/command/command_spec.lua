local harness = require "spec.support.harness"
local offload = require "offload"

local quote = harness.quote

describe("the command", function()
  local folder = harness.folder()
  local program = quote(harness.shell("realpath " .. quote(harness.build .. "/bin/offload")):match "[^\n]*")

  -- In another folder and with no search path, so that only what is built in can be found.
  local function run(arguments, before)
    return harness.shell(("cd %s && %s env LUA_PATH= LUA_CPATH= timeout 60 %s %s")
      :format(quote(folder), before or "", program, arguments))
  end

  local function script(name, source) return quote(harness.write(folder .. "/" .. name, source):match "[^/]*$") end

  it("gives a script its arguments, which may look like options", function()
    local name = script("arguments.lua", [[print(arg[0], #arg, arg[-1], ...)]])
    assert.same({ "arguments.lua\t3\thost\ta b\t--help\t\n", 0 }, { run("-d host " .. name .. " 'a b' --help ''") })
  end)

  it("runs a script with a byte order mark, a #! line and CRLF", function()
    local name = script("saved.lua", "\239\187\191#!/usr/bin/env offload\r\nprint 'read'\r\n")
    assert.same({ "read\n", 0 }, { run(name) })
  end)

  it("runs standard input, and code from the command line first", function()
    assert.same({ "7\n", 0 }, { run("", "echo 'print(7)' |") })
    assert.same({ "3\tx\n", 0 }, { run("-e 'n = 1' --execute='n = n + 2' - x", "echo 'print(n, ...)' |") })
  end)

  it("runs a script that has a command's name after --", function()
    assert.same({ "mine\n", 0 }, { run("-- " .. script("info", "print 'mine'")) })
  end)

  it("uses each device that --device names", function()
    for _, dev in ipairs(harness.devices()) do
      local code = quote "local dev = offload.device() print(dev.id, dev:full(3, 2, 'i32')[3])"
      assert.same({ dev.id .. "\t2\n", 0 }, { run(("--device %s -e %s"):format(dev.id, code)) })
    end
  end)

  it("finds a built-in module that a script requires before offload itself", function()
    assert.same({ "table\n", 0 }, { run(script("first.lua", "print(type(require 'offload.files.npy'))")) })
  end)

  it("has --help and --version", function()
    local output, status = run "--help"
    assert.equal(0, status)
    for _, word in ipairs { "Usage:", "--device", "info", "compile" } do assert.matches(word, output, 1, true) end
    assert.same({ ("offload %s (%s)\n"):format(offload.version, _VERSION), 0 }, { run "--version" })
  end)

  it("hands a command its own arguments", function()
    for _, name in ipairs { "info", "compile", "replay" } do
      local output, status = run(name .. " --help")
      assert.equal(0, status, output)
      assert.matches("offload " .. name, output)
    end
  end)

  it("exits with 2 on wrong usage", function()
    for arguments, message in pairs {
      ["--frobnicate"] = "unknown option '--frobnicate'",
      ["--device"] = "--device needs a SELECTOR",
      ["--version=2"] = "--version takes no value",
      ["info a b"] = "unexpected argument 'b'",
    } do
      local output, status = run(arguments)
      assert.equal(2, status)
      assert.matches(message, output, 1, true)
    end
  end)

  it("exits with 1 on an error, showing the script's lines alone", function()
    local name = script("bad.lua", "local function go() require('offload').device('bogus') end\n\ngo()\n")
    local output, status = run(name)
    assert.equal(1, status)
    assert.matches("^offload: bad.lua:1: [^\n]*bogus", output)
    assert.matches("bad.lua:3: in main chunk", output)
    assert.no.matches("%[offload%]", output)
    assert.same({ "offload: cannot open absent.lua: No such file or directory\n", 1 }, { run "absent.lua" })
    assert.matches("^offload: %(the error is a table", (run "-e 'error {}'"))
  end)

  it("blames the script's line for an error from the Lua layer", function()
    local name = script("layer.lua", "\nrequire('offload').show(5)\nprint 'after'")
    assert.same({ "offload: layer.lua:2: show needs an array, got number\n", 1 }, { run(name) })
  end)

  it("keeps a script's own exit status, and fails if its output is lost", function()
    assert.same({ "", 7 }, { run "-e 'os.exit(7)'" })
    assert.same({ "offload: could not write to standard output\n", 1 }, { run "-e 'print(1)' >/dev/full" })
  end)

  it("lists the devices, marks the default, and explains an empty back end", function()
    local output, status = run "info"
    assert.equal(0, status, output)
    for _, dev in ipairs(harness.devices()) do assert.matches(dev.id .. "  " .. dev.name, output, 1, true) end
    assert.equal(1, select(2, output:gsub("%(default%)", "")))
    assert.matches("opencl  none: %S", (run("info", "ONEAPI_DEVICE_SELECTOR='level_zero:*'")))
    output, status = run "info host:9"
    assert.equal(1, status)
    assert.matches("host:9", output)
  end)

  it("loads no driver to run a script", function()
    local maps = run(("-e %s"):format(quote "print(io.open('/proc/self/maps'):read 'a')"))
    assert.matches("libc%.so", maps)
    for _, library in ipairs { "libOpenCL", "libcuda", "libze_", "libLLVM" } do
      assert.no.matches(library, maps)
    end
  end)
end)

describe("the libraries", function()
  local function symbols(options, file)
    local output, status = harness.shell(("nm -P %s %s"):format(options, quote(harness.build .. "/" .. file)))
    assert.equal(0, status, output)
    return output
  end

  it("define only prefixed symbols", function()
    for _, file in ipairs { "liblua-offload.a", "liblua-offload.so", "offload/core.so" } do
      local defined = symbols((file:find "%.a$" and "-g" or "-D") .. " --defined-only", file)
      assert.matches("luaopen_offload%S* %a %x", defined)
      for symbol in defined:gmatch "(%S+) %a %x" do
        -- AddressSanitizer adds a marker for each global.
        local name = symbol:gsub("^__odr_asan%.", "")
        assert(name:find "^offload_" or name:find "^luaopen_offload", file .. " defines " .. name)
      end
    end
  end)

  it("link no Lua of their own", function()
    for _, file in ipairs { "liblua-offload.so", "offload/core.so" } do
      assert.matches("lua_pushstring U", symbols("-D", file))
      assert.no.matches("NEEDED[^\n]*lua", (harness.shell("readelf -d " .. quote(harness.build .. "/" .. file))))
    end
  end)
end)
