local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

local folder = harness.folder()
local host = offload.device "host"

local HEIGHT, WIDTH = 16, 24
local pixels = {}
for y = 1, HEIGHT do
  pixels[y] = {}
  for x = 1, WIDTH do pixels[y][x] = { 60 + 4 * x, 60 + 4 * y, 120 } end
end

local function saved(options)
  offload.save(folder .. "/a.jpg", host:array(pixels, "u8"), options)
  return harness.read(folder .. "/a.jpg")
end

local function load(bytes) return host:load(harness.write(folder .. "/b.JPEG", bytes)) end

describe("a JPEG file", function()
  it("holds nearly the pixels that were saved, in more bytes at a higher quality", function()
    local loaded, worst = load(saved()), 0
    assert.same({ "u8", { HEIGHT, WIDTH, 3 } }, { loaded.dtype, loaded.shape })
    for y, row in ipairs(loaded:totable()) do
      for x, pixel in ipairs(row) do
        for k = 1, 3 do worst = math.max(worst, math.abs(pixel[k] - pixels[y][x][k])) end
      end
    end
    assert.is_true(worst <= 6, worst)
    assert.is_true(#saved { quality = 20 } < #saved { quality = 100 })
    offload.save(folder .. "/grey.jpg", host:full({ 2, 3 }, 65535, "u16"))
    assert.same({ { 255, 255, 255 }, { 255, 255, 255 } }, host:load(folder .. "/grey.jpg"):totable())
  end)

  it("is turned as its orientation tag says, in either byte order", function()
    local bytes = saved()
    local plain = load(bytes):totable()
    -- The corners of the stored picture that come to the top left and the top right.
    local a, b, c, d = plain[1][1], plain[1][WIDTH], plain[HEIGHT][1], plain[HEIGHT][WIDTH]
    for tag, corners in ipairs { { a, b }, { b, a }, { d, c }, { c, d }, { a, c }, { c, a }, { d, b }, { b, d } } do
      local order = tag % 2 == 0 and "<" or ">"
      local exif = "Exif\0\0" .. (order == "<" and "II" or "MM")
        .. (order .. "I2I4I2 I2I2I4I4 I2I2I4I2I2"):pack(42, 8, 2, 0x100, 4, 1, WIDTH, 0x112, 3, 1, tag, 0)
      local turned = load(bytes:sub(1, 2) .. "\xFF\xE1" .. (">I2"):pack(#exif + 2) .. exif .. bytes:sub(3)):totable()
      assert.same({ tag > 4 and WIDTH or HEIGHT, corners }, { #turned, { turned[1][1], turned[1][#turned[1]] } })
    end
  end)

  it("may be a PNG file under the wrong name", function()
    offload.save(folder .. "/a.png", host:array(pixels, "u8"))
    assert.same(pixels, load(harness.read(folder .. "/a.png")):totable())
  end)

  it("is refused if it is damaged, or cannot hold the array", function()
    local bytes = saved()
    raises(function() load(bytes:sub(1, -30)) end, "b.JPEG", "truncated")
    raises(function() load((bytes:gsub("(\xFF\xC0...)....", "%1\xF0\0\xF0\0"))) end, "truncated")
    raises(function() load "GIF89a" end, "not a PNG or JPEG")
    raises(function() offload.save(folder .. "/a.jpg", host:zeros({ 2, 2, 4 }, "u8")) end, "alpha")
    raises(function() saved { quality = 0 } end, "quality")
    assert.equal(bytes, harness.read(folder .. "/a.jpg"))
  end)
end)
