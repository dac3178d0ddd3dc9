local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

local folder = harness.folder()
local host = offload.device "host"

local function python(source)
  local path = harness.write(folder .. "/script.py", "import numpy as np\n" .. source)
  local output, status = harness.shell(("cd %s && %s %s"):format(folder, harness.python "numpy", path))
  assert(status == 0, output)
  return output
end

local function npy(header, data)
  return harness.write(folder .. "/made.npy", "\x93NUMPY\1\0" .. ("<s2"):pack(header) .. (data or ""))
end

local SAMPLE = { { 0, 1, 2 }, { 3, 4, 5 } }

harness.each_device("files", function(dev)
  it("give only the arrays that are named", function()
    local path = harness.folder() .. "/two.npz"
    offload.save(path, { a = 1, b = 2 })
    local loaded = dev:load(path, { only = "b" })
    assert.same({ nil, 2 }, { loaded.a, loaded.b:item() })
    raises(function() dev:load(path, { only = false }) end, "only must be a name or a list of names")
  end)

  it("of NumPy's are read as NumPy reads them, or refused by name", function()
    if not harness.data "npy/expected.tsv" then return pending "the sample files are absent" end
    local refused = {
      bad_missing_key = "lacks the key 'fortran_order'", bad_shape_not_tuple = "not a tuple", bad_zero_bytes = "empty",
      bad_shape_overflow = "truncated", bad_truncated = "truncated", ["py3-objarr"] = "Python objects",
      structured = "structured", unicode = "text",
    }
    local words = { True = true, False = false, inf = math.huge, ["-inf"] = -math.huge, nan = "nan" }
    local seen = 0
    for name, extension, says in harness.read(harness.data "npy/expected.tsv"):gmatch "\n([%w_-]+)%.(np.)\t([^\n]*)" do
      local path, array = harness.data("npy/" .. name .. "." .. extension), nil
      if extension == "npz" then
        assert.equal("string", type(dev:load(path).foo))
        array = dev:load(path, { only = { "x" } }).x
      elseif refused[name] then
        raises(function() dev:load(path) end, name, refused[name])
      else
        array = dev:load(path)
      end
      if array then
        local kind, size, shape, listed = says:match "(%a)(%d) shape=%((.-)%) C%-order values=%[(.-)%]"
        assert.equal(kind == "b" and "bool" or kind .. tonumber(size) * 8, array.dtype)
        assert.equal(shape:gsub(",$", ""), table.concat(array.shape, ", "))
        local expected, values = {}, array:reshape(array.size):totable()
        if kind == "c" then -- the sample's imaginary parts are 0
          listed, values = listed:gsub("%+0j%)", ""):gsub("[(j]", ""), offload.math.real(array):reshape(-1):totable()
        end
        for word in listed:gmatch "[^, ]+" do expected[#expected + 1] = words[word] == nil and tonumber(word)
          or words[word] end
        for i, value in ipairs(values) do values[i] = value ~= value and "nan" or value end
        assert.same(expected, values, name)
      end
      seen = seen + 1
    end
    assert.is_true(seen >= 29)
  end)

  it("of long doubles are refused by name", function()
    local path = npy("{'descr': '<f16', 'fortran_order': False, 'shape': (1,)}", ("\0"):rep(16))
    raises(function() dev:load(path) end, "long doubles")
  end)

  it("that we save are read by NumPy, and the reverse", function()
    if not harness.python "numpy" then return pending "NumPy is not installed" end
    local m = dev:array(SAMPLE, "i16")
    local arrays = { scalar = dev:full({}, 2.5, "f64"), empty = dev:empty { 0, 3 }, row = m[2],
      ["v iew\u{e9}"] = m:transpose(), dev:array { true } }
    offload.save(folder .. "/plain.npz", arrays)
    offload.save(folder .. "/small.NPZ", arrays, { compress = true })
    offload.save(folder .. "/view.npy", m:slice(2, 3, 2))
    local listing = "arr_0 bool (1,) [True]\nempty float32 (0, 3) []\nrow int16 (3,) [3, 4, 5]\nscalar float64 () 2.5\n"
      .. "v iew\u{e9} int16 (3, 2) [[0, 3], [1, 4], [2, 5]]\n"
    assert.equal(listing:rep(2) .. "[[1, 2], [4, 5]]\n", python [[
for path in "plain.npz", "small.NPZ":
    for name, x in sorted(np.load(path).items()):
        print(name, x.dtype, x.shape, x.tolist())
print(np.load("view.npy").tolist())
x = np.arange(300000).reshape(100, 50, 60)
np.savez_compressed("theirs.npz", fortran=np.asfortranarray(x.astype(">i4")))
np.lib.format.write_array(open("three.npy", "wb"), np.arange(3, dtype=">f2"), version=(3, 0))
]])
    assert.is_true(dev:load(folder .. "/theirs.npz").fortran:bytes() == host:arange(300000, "i32"):bytes())
    assert.same({ 0, 1, 2 }, dev:load(folder .. "/three.npy"):totable())
    assert.same(m:transpose():totable(), dev:load(folder .. "/small.NPZ")["v iew\u{e9}"]:totable())
  end)

  it("stream large arrays and views", function()
    local x = dev:arange(5 << 20, "i32"):reshape { 1 << 10, 5 << 10 }
    for _, view in ipairs { x, x:slice(2, 5 << 10, 2) } do
      offload.save(folder .. "/large.npy", view)
      assert.is_true(dev:load(folder .. "/large.npy"):bytes() == view:bytes())
    end
  end)

  it("keep a picture's pixels", function()
    for _, case in ipairs { { { 4, 6 }, "u8" }, { { 2, 4, 3 }, "u8" }, { { 3, 2, 4 }, "u16" },
      { { 3, 4, 2 }, "u8" } } do
      local picture = dev:arange(24, case[2]):reshape(case[1])
      offload.save(folder .. "/picture.png", picture)
      local loaded = dev:load(folder .. "/picture.png")
      assert.same({ picture.dtype, picture:totable() }, { loaded.dtype, loaded:totable() })
    end
  end)
end)

describe("files", function()
  harness.check_leaks()

  it("colour a field, and scale floats from 0 to 1", function()
    local path = folder .. "/field.png"
    offload.save(path, host:array { { -1, 3 }, { 0 / 0, math.huge } })
    assert.same({ { { 68, 1, 84 }, { 253, 231, 37 } }, { { 128, 128, 128 }, { 253, 231, 37 } } },
      host:load(path):totable())
    offload.save(path, host:array { { 0 }, { 5 } }, { colormap = "gray", max = 10, scale = 2, flip = true })
    assert.equal(("\128"):rep(12) .. ("\0"):rep(12), host:load(path):bytes())
    offload.save(path, host:array { { { 0.5, 2, -1 } } })
    assert.equal("\128\255\0", host:load(path):bytes())
    raises(function() offload.save(path, host:zeros(3)) end, "{ height, width }", "f32[3]")
    raises(function() offload.save(path, host:zeros { 1, 1 }, { colormap = "jet" }) end, "unknown colormap")
  end)

  it("keep the strings and lists of strings that they load", function()
    local path = folder .. "/labels.npz"
    local labels = { one = "\u{E9}", grid = { { "", "\u{1F600}" }, { "a\0b", "c" } }, bytes = { "\xFF", "ab" },
      raw = { "a\0", "bc" }, none = {} }
    offload.save(path, labels)
    local cycle = {}
    cycle[1] = cycle
    for _, wrong in ipairs { { 1, 2 }, { "a", { "b" } }, { { "a" }, { "b", "c" } }, { x = "a" }, cycle } do
      raises(function() offload.save(path, { x = wrong }) end, "array 'x'", "expected an array, or lists of strings")
    end
    raises(function() offload.save(path, { x = { "a\0", "b" } }) end, "ends in a zero byte")
    assert.same(labels, host:load(path))
    if not harness.python "numpy" then return pending "NumPy is not installed" end
    assert.equal("[['', '\\U0001f600'], ['a\\x00b', 'c']] [b'\\xff', b'ab']\n",
      python 'x = np.load("labels.npz"); print(ascii(x["grid"].tolist()), x["bytes"].tolist())')
  end)

  it("hold a slice with a negative step, which is read-only", function()
    local back = host:array(SAMPLE, "u8")[{ { -1, 1, -1 } }]
    for _, name in ipairs { "/back.npy", "/back.csv", "/back.png" } do
      offload.save(folder .. name, back)
      assert.same({ SAMPLE[2], SAMPLE[1] }, host:load(folder .. name):totable())
    end
  end)

  it("expand a palette with transparency", function()
    if not harness.python "numpy" then return pending "Python is not installed" end
    python [[
import struct, zlib
def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
open("palette.png", "wb").write(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", 2, 1, 1, 3, 0, 0, 0))
    + chunk(b"gAMA", struct.pack(">I", 100000)) + chunk(b"PLTE", bytes([1, 2, 3, 4, 5, 6])) + chunk(b"tRNS", b"\7")
    + chunk(b"IDAT", zlib.compress(b"\0\x40")) + chunk(b"IEND", b""))
]]
    assert.same({ { { 1, 2, 3, 7 }, { 4, 5, 6, 255 } } }, host:load(folder .. "/palette.png"):totable())
  end)

  it("never run a header, and refuse a bad one at once", function()
    for header, cause in pairs {
      ["{'descr': __import__('os'), 'fortran_order': False, 'shape': ()}"] = "malformed",
      ["{'descr': '<f4', 'fortran_order': False, 'shape': (os.exit(1),)}"] = "malformed",
      ["{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"] = "other than sizes",
      ["{'descr': '<f16', 'fortran_order': False, 'shape': ()}"] = "'<f16'",
      ["{'descr': '<M8[s]', 'fortran_order': False, 'shape': ()}"] = "dates",
      ["{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999999999999999,)}"] = "truncated",
      ["{'descr': '<f4', 'fortran_order': False, 'shape': (0, 4611686018427387904)}"] = "too large",
      [("("):rep(60000)] = "malformed",
    } do
      raises(function() host:load(npy(header)) end, "made.npy", cause)
    end
    harness.write(folder .. "/long.npy", "\x93NUMPY\2\0\255\255\255\255")
    raises(function() host:load(folder .. "/long.npy") end, "limit")
    raises(function() host:load(folder .. "/absent.npy") end, "absent.npy", "No such file")
    raises(function() host:load "data.xlsx" end, ".npy, .npz, .csv")
  end)

  it("that are damaged at random give an error that names them, or an array", function()
    math.randomseed(11)
    local x = host:array(SAMPLE, "u8")
    for name, value in pairs { ["a.npy"] = x, ["a.npz"] = { x = x, y = x }, ["b.npz"] = { x = x }, ["a.png"] = x } do
      local path = folder .. "/" .. name
      offload.save(path, value, name == "b.npz" and { compress = true } or nil)
      local whole = harness.read(path)
      for round = 1, tonumber(os.getenv "OFFLOAD_SPEC_FULL" and 50000 or 700) do
        local at = math.random(#whole)
        local rest = round % 8 == 0 and "" or string.char(math.random(0, 255)) .. whole:sub(at + 1)
        local loaded, result = pcall(host.load, host, harness.write(path, whole:sub(1, at - 1) .. rest))
        assert(loaded or result:find("cannot load '" .. path, 1, true), result)
        if loaded and name:find "npz" and result.x then assert.same(SAMPLE, result.x:totable()) end
      end
    end
  end)

  it("leave the old file when a write fails", function()
    local path = folder .. "/kept.npy"
    offload.save(path, host:arange(2))
    local script = harness.write(folder .. "/big.lua",
      ("local o = require 'offload'; o.save(%q, o.device 'host':zeros(1 << 16))"):format(path))
    local output, status = harness.shell("trap '' XFSZ; ulimit -f 64; lua5.4 " .. script)
    assert.is_true(status == 1 and output:find "cannot save .*too large" ~= nil, output)
    assert.same({ 0, 1 }, host:load(path):totable())
    raises(function() offload.save(folder .. "/x.npz", { a = print }) end, "array 'a'")
  end)

  it("are named once, with the cause, when they cannot be written", function()
    harness.shell("ln -s /dev/full " .. folder .. "/full.npy")
    for name, cause in pairs { ["full.npy"] = "No space left", ["absent/a.npy"] = "No such file" } do
      local path = folder .. "/" .. name
      raises(function() offload.save(path, host:arange(2)) end,
        ("cannot save '%s': cannot write it: %s"):format(path, cause))
    end
  end)
end)

describe("printing", function()
  it("lays elements out as NumPy does", function()
    if not harness.python "numpy" then return pending "NumPy is not installed" end
    python [[
rng = np.random.default_rng(5)
cases = [np.arange(40), np.arange(24, dtype="f4").reshape(2, 3, 4) / 8,
  np.arange(5000, dtype="i2").reshape(50, 100) - 9,
    rng.normal(size=23), rng.random((3, 9), "f4"), rng.random(2000).astype("f2"), np.array([1e-9, 2.5, -3e20]),
    np.array([np.nan, -np.inf, 1.5], "f4"), np.array([2**64 - 1, 3], "u8"), np.zeros((0, 2)),
      np.arange(4000.).reshape(10, 20, 20)]
for i, x in enumerate(cases):
    np.save(f"print{i}.npy", x)
    open(f"print{i}.txt", "w").write(str(x))
]]
    for i = 0, 10 do
      local path = folder .. "/print" .. i
      assert.equal(harness.read(path .. ".txt"), tostring(host:load(path .. ".npy")):match "\n(.*)")
    end
  end)
end)

harness.each_device("printing", function(dev)
  it("fetches only what it shows", function()
    local x = dev:zeros({ 2000, 2000 }, "u8")
    local before = dev:counters().downloaded_bytes
    assert.matches("^u8%[2000, 2000%] on " .. dev.id .. "\n%[%[0 0 0 %.%.%. 0 0 0%]\n", tostring(x))
    assert.equal(36, dev:counters().downloaded_bytes - before)
    assert.matches("[ true false]", tostring(dev:array { true, false }), 1, true)
    dev:graph(function() assert.equal("u8[2000, 2000] on " .. dev.id, tostring(x)) end)
  end)

  it("raises the fault that its wait finds, and shows no elements before their graph has run", function()
    local x, later = dev:zeros(2), nil
    dev:each(2, function(i) x[i + 1] = 1 end)
    harness.raises(function() return tostring(x) end, "out of bounds")
    local _ <close> = dev:graph(function() later = (x * 2):eval() end)
    assert.equal("f32[2] on " .. dev.id, tostring(later))
  end)
end)
