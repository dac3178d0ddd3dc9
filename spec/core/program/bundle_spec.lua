local harness = require "spec.support.harness"
local programs = require "spec.support.programs"
local offload = require "offload"
local raises, quote = harness.raises, harness.quote

local SOURCE = programs.fixtures .. "scale.cl"
local FIXTURE = programs.fixtures .. "scale.bundle"

local function command(arguments)
  return harness.shell(quote(harness.build .. "/bin/offload") .. " " .. arguments)
end

local function bundle(targets)
  local path = os.tmpname()
  assert.same({ "", 0 }, { command(("compile %s -DOFFSET=1 --target %s -o %s"):format(SOURCE, targets, path)) })
  return path
end

local function scaled(prog)
  local dev = prog.scale.device
  local y = dev:zeros(3)
  prog.scale(3, dev:array { 1, 2, 3 }, y, 10)
  return y:totable()
end

local function run_without_compiler(dev, path)
  return (harness.run(([[
    local dev = require("offload").device %q
    local scale, y = dev:program_file(%q).scale, dev:zeros(2)
    scale(2, dev:array { 1, 2 }, y, 10)
    print(y[1], y[2], scale.params[1].access)]]):format(dev.id, path),
    { OFFLOAD_CC = "/no/such", OFFLOAD_CACHE_SIZE = 0 }))
end

harness.each_device("a bundle", function(dev)
  it("of the first version still runs", function()
    assert.same({ 11, 21, 31 }, scaled(dev:program_file(FIXTURE)))
    assert.matches("11.0\t21.0\tread\n$", run_without_compiler(dev, FIXTURE))
  end)

  it("made for the default device runs with no compiler", function()
    local folder = harness.folder()
    harness.write(folder .. "/my k.cl", '#include "offset.h"\n' .. harness.read(SOURCE))
    harness.write(folder .. "/offset.h", "#define OFFSET 2")
    assert.same({ "", 0 }, { command(("--device %s compile %s"):format(dev.id, quote(folder .. "/my k.cl"))) })
    os.remove(folder .. "/my k.cl")
    os.remove(folder .. "/offset.h")
    assert.matches("12.0\t22.0\tread\n$", run_without_compiler(dev, folder .. "/my k.bundle"))
  end)

  it("with no image for the device is refused, naming the targets", function()
    local other = dev.backend == "host" and "sm_80" or "host:x86-64"
    raises(function() dev:program_file(bundle(other)) end, "no image that " .. dev.id .. " can run", "it has " .. other)
  end)
end)

describe("a bundle", function()
  local host = offload.device "host"
  local on_x86 = host:info().target:find "x86"

  it("gives the host an image of its own architecture, at a level that it has", function()
    local own, foreign = "host:x86-64,host:x86-64-v4", "host:aarch64"
    if not on_x86 then own, foreign = foreign, own end
    assert.matches("11.0\t21.0\tread\n", run_without_compiler(host, bundle(foreign .. "," .. own)))
    raises(function() host:program_file(bundle(foreign)) end, "no image")
  end)

  it("falls back on its source", function()
    local path = bundle "source"
    assert.same({ 11, 21, 31 }, scaled(host:program_file(path)))
    assert.matches("no offload%-cc", run_without_compiler(host, path))
  end)

  it("falls back on its SPIR-V", function()
    if not programs.compile(programs.fixtures .. "language.cl", "spirv") then return pending "no llvm-spirv" end
    assert.same({ 11, 21, 31 }, scaled(host:program_file(bundle "spirv")))
  end)

  it("refuses defines, which could have no effect", function()
    raises(function() host:program_file(FIXTURE, { defines = { OFFSET = 5 } }) end, "compiled already", "defines")
  end)

  it("is refused when cut, damaged, or of another version", function()
    local whole = harness.read(FIXTURE)
    for at = 13, #whole, 97 do
      local flipped = whole:sub(1, at - 1) .. string.char(whole:byte(at) ~ 4) .. whole:sub(at + 1)
      raises(function() host:program(flipped, { name = "k.bundle" }) end, "k.bundle", "damaged")
      raises(function() host:program(whole:sub(1, at - 5)) end, "truncated")
    end
    raises(function() host:program(whole:sub(1, 8) .. "\9" .. whole:sub(10)) end, "version 9", "reads versions 1 to")
  end)
end)

describe("offload compile", function()
  it("explains itself, and its misuse", function()
    assert.matches("^Usage: offload compile", (command "compile --help"))
    for arguments, expected in pairs {
      [""] = "expected one file",
      ["a.cl b.cl"] = "expected one file",
      ["a.cl --wrong"] = "unknown option '--wrong'",
      ["a.cl -o"] = "-o needs a value",
      ["a.bundle"] = "would replace",
    } do
      local output, status = command("compile " .. arguments)
      assert.matches(expected, output, 1, true)
      assert.equal(2, status)
    end
  end)

  it("keeps the old bundle when it fails", function()
    local path = harness.write(os.tmpname(), "old")
    for arguments, expected in pairs {
      ["--target host"] = "scale.cl:3:",
      ["-D OFFSET=1 --target=host,z80"] = "unknown target 'z80'",
    } do
      local output, status = command(("compile %s %s -o %s"):format(SOURCE, arguments, path))
      assert.matches(expected, output, 1, true)
      assert.same({ 1, "old" }, { status, harness.read(path) })
    end
    assert.matches("No space left", (command(("compile %s -DOFFSET --target source -o /dev/full"):format(SOURCE))))
  end)
end)
