local unicode = require "offload.files.unicode"

describe("the text in array files", function()
  it("is encoded and decoded as Lua's utf8 library does it", function()
    local codes = { 0, 0x7F, 0x80, 0x7FF, 0x800, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x10FFFF }
    for _, code in ipairs(codes) do assert.equal(utf8.char(code), unicode.encode(code)) end
    assert.same(codes, unicode.decode(utf8.char(table.unpack(codes))))
    assert.is_nil(unicode.encode(0x110000))
  end)

  it("is not taken for UTF-8 when it is cut short, too long or out of range", function()
    for _, text in ipairs { "\x80", "a\x80", "\xC3", "\xE2\x82", "\xC3\xA9\xA9", "\xC0\x80", "\xE0\x9F\xBF", "\u{D800}",
      "\u{110000}", "\u{200000}", "\xFF", "caf\xE9s" } do
      assert.is_nil(unicode.decode(text), ("%q"):format(text))
    end
  end)
end)
