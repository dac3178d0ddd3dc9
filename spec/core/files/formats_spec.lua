-- The corners of .npy, .npz and .png: spellings, names, scales, and files that unpack to a great deal.
local harness = require "spec.support.harness"
local offload = require "offload"

local raises, folder, host = harness.raises, harness.folder(), offload.device "host"

local function python(source)
  local path = harness.write(folder .. "/script.py", "import numpy as np, struct, zlib\n" .. source)
  local output, status = harness.shell(("cd %s && %s %s"):format(folder, harness.python "numpy", path))
  assert(status == 0, output)
  return output
end

describe("an .npy descriptor", function()
  it("is read as NumPy reads it, in every spelling", function()
    if not harness.python "numpy" then return pending "NumPy is not installed" end
    local listing = python [=[
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
names = [name for name in np.sctypeDict if isinstance(name, str)]
for descr in names + [order + code for order in "<>=|" for code in list("?bBhHiIlLqQpPefdgFDGSO") + ["f4", "b1"]]:
    of = np.dtype(descr)
    known = of.kind in "biuf" and of.itemsize <= 8 or of.kind == "c" and of.itemsize <= 16
    print(descr, "refused" if not known else "bool" if of.kind == "b" else f"{of.kind}{of.itemsize * 8}", of.isnative)
]=]
    assert.matches("\n>f4 f32 %a+\n", listing)
    for descr, dtype, native in listing:gmatch "(%S+) (%S+) (%S+)\n" do
      local header = ("{'descr': '%s', 'fortran_order': False, 'shape': (1,)}"):format(descr)
      local data = "\1" .. ("\0"):rep(31)
      local path = harness.write(folder .. "/a.npy", "\x93NUMPY\1\0" .. ("<s2"):pack(header) .. data)
      if dtype == "refused" then
        raises(function() host:load(path) end, "no dtype is like that")
      else
        local array = host:load(path)
        assert.equal(dtype, array.dtype, descr)
        local bytes = array:bytes()
        assert.equal(1, bytes:byte(native == "True" and 1 or #bytes // (dtype:find "^c" and 2 or 1)), descr)
      end
    end
  end)
end)

describe("the names in an .npz", function()
  local path = folder .. "/names.npz"

  it("come back the same and in order, here and in NumPy", function()
    local names, arrays = { "", "a.npy" }, {}
    for i = 0, 11 do names[#names + 1] = "arr_" .. i end
    table.move({ "layer1/", "layer1/w", "\u{e9}" }, 1, 3, #names + 1, names)
    for i, name in ipairs(names) do arrays[name:find "^arr" and i - 2 or name] = host:full(1, i, "u8") end
    offload.save(path, arrays)
    local loaded, listing = host:load(path), {}
    for i, name in ipairs(names) do
      assert.equal(i, loaded[name][1])
      listing[i] = ("%s %d\n"):format(name, i)
    end
    if not harness.python "numpy" then return pending "NumPy is not installed" end
    assert.equal(table.concat(listing), python 'for name, x in np.load("names.npz").items(): print(name, x[0])')
  end)

  it("are refused if they would not", function()
    local x, many = host:zeros(1), {}
    raises(function() offload.save(path, { ["caf\xe9"] = x }) end, "not UTF-8")
    raises(function() offload.save(path, { a = x, ["a.npy"] = x }) end, "NumPy would read 'a'")
    raises(function() offload.save(path, { ["__MACOSX/a"] = x }) end, "cannot name an array")
    for i = 1, 16000 do many[("%099d"):format(i):rep(10)] = x end
    raises(function() offload.save(path, many) end, "directory", "16777216")
  end)
end)

harness.each_device("a saved picture", function(dev)
  local path = folder .. "/picture.png"
  local function saved(values, dtype, options)
    offload.save(path, dev:array(values, dtype), options)
    return dev:load(path):bytes()
  end

  it("is refused when most of its samples would be clipped", function()
    local dark = { { { 0, 0, 0 }, { 0, 0, 0 }, { 51, 102, 255 } } }
    raises(function() saved(dark, "f32") end, "max = 255")
    raises(function() saved({ { { 300, 4000, 5 } } }, "i32") end, "max = 65535")
    raises(function() saved({ { { -1, -0.5, 1 } } }, "f32") end, "below 0", "min")
    assert.equal("\0\0\0\0\0\0\51\102\255", saved(dark, "f32", { max = 255 }))
    assert.equal("\0\0\0\0\0\0\255\255\255", saved(dark, "f32", { max = 1 }))
    assert.equal("\255\255\255", saved({ { { 1.0001, 1.0001, 1.0001 } } }, "f32"))
    assert.equal("\0\128\255", saved({ { { 0, 32896, 65535 } } }, "u16", { min = 0 }))
  end)

  it("has 0 in the middle of the diverging map, unless an end is given", function()
    local function colour(values, options) return saved({ values }, "f32", options):sub(1, 3) end
    local middle = colour({ 0 }, { colormap = "diverging", min = -1, max = 1 })
    for _, values in ipairs { { 0, -1, 8 }, { 0, 4 }, { 0, -4 }, { 0 } } do
      assert.equal(middle, colour(values, { colormap = "diverging" }))
    end
    assert.equal("\x20\x40\x9a", colour({ 0, 4 }, { colormap = "diverging", min = 0 }))
  end)
end)

describe("a small file that unpacks to a great deal", function()
  it("is refused from its header, and its text is skipped", function()
    if not harness.python "numpy" then return pending "NumPy is not installed" end
    python [[
def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
def png(path, side, extra):
    open(path, "wb").write(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 3, 0, 0, 0))
        + chunk(b"PLTE", bytes([1, 2, 3])) + extra
        + chunk(b"IDAT", zlib.compress(bytes(side * ((side + 7) // 8 + 1)))) + chunk(b"IEND", b""))
png("wide.png", 16000, b"")
png("wordy.png", 1, chunk(b"zTXt", b"key\0\0" + zlib.compress(b"a" * 7000000)) * 100)
]]
    local output = harness.run(([[
      local offload = require "offload"
      local host = offload.device "host"
      offload.limit { memory = 10000000 }
      print(select(2, pcall(host.load, host, "FOLDER/wide.png")))
      print(host:load "FOLDER/wordy.png":bytes():byte(1, -1))
      print(io.open "/proc/self/status":read "a":match "VmHWM:%s*(%d+)")
    ]]):gsub("FOLDER", folder), nil)
    local peak = output:match "memory limit of 10000000\n1\t2\t3\n(%d+)\n$"
    assert.is_true(peak and tonumber(peak) < 300000, output)
  end)
end)

harness.each_device("a header past the limit", function(dev)
  it("is refused where it is included, and not in a skipped branch", function()
    local file <close> = assert(io.open(folder .. "/large.h", "wb"))
    assert(file:seek("set", 64 << 20) and file:write "\n" and file:flush())
    local source, options = '#ifdef LARGE\n#include "large.h"\n#endif\nkernel void f(void) {}', { include = { folder } }
    dev:program(source, options)
    raises(function() dev:program("#define LARGE\n" .. source, options) end, "large.h", "16777216")
    raises(function() dev:program('#if __has_include("large.h")\n#include "large.h"\n#endif', options) end, "16777216")
  end)
end)
