local offload = require "offload"
local harness = require "spec.support.harness"
local raises = harness.raises

local folder = harness.folder()
local host = offload.device "host"

local function load(text, options, name)
  local array, names = host:load(harness.write(folder .. "/" .. (name or "t.csv"), text), options)
  return array:totable(), names
end

local function utf16(text, unit)
  return (("\u{FEFF}" .. text):gsub(utf8.charpattern, function(letter) return unit:pack(utf8.codepoint(letter)) end))
end

describe("a table", function()
  local CLEAN = "time,höhe\n0.5,1234.25\n-1.5,6000\n"
  local NUMBERS, NAMES = { { 0.5, 1234.25 }, { -1.5, 6000 } }, { "time", "höhe" }

  for form, text in pairs {
    clean = CLEAN,
    ["Windows line ends and a byte order mark"] = "\u{FEFF}" .. CLEAN:gsub("\n", "\r\n"),
    ["old Mac line ends"] = CLEAN:gsub("\n", "\r"),
    ["no last line end"] = CLEAN:sub(1, -2),
    ["UTF-16 and tabs"] = utf16(CLEAN:gsub(",", "\t"), "<I2"),
    ["big-endian UTF-16"] = utf16(CLEAN, ">I2"),
    ["semicolons and decimal commas"] = "time;höhe\n0,5;1.234,25\n-1,5;6.000\n",
    ["quoted decimal commas"] = '"time","höhe"\n"0,5","1\u{A0}234,25"\n"\u{2212}1,5","6 000"\n',
    ["commas between thousands"] = 'time, höhe \n.5, "1,234.25"\n-15E-1, "6,000"\n',
    ["a title and notes"] = "Flight 7\nRows,2\n\n" .. CLEAN,
    ["a padded title, units and empty rows"] =
      ",,,\nFlight,,,\n,time,höhe,\n,s,[m],\n,0.5,1234.25,\n,,,\n \n,-1.5,6000,\n",
    ["Excel's first line"] = "sep=|\n" .. CLEAN:gsub(",", "|"),
    ["NumPy's header and spaces"] = "# time höhe\n5.0e-01 1.23425e+03\n-1.5e+00   6.0e+03\n",
    ["Fortran's exponents"] = "  time  höhe\n  0.5000D+00  0.123425D+04\n -0.1500D+01  0.600000D+04\n",
    ["comments above"] = "# made by a program\n# 1,2\n# " .. CLEAN,
  } do
    it("is read with " .. form, function() assert.same({ NUMBERS, NAMES }, { load(text) }) end)
  end

  it("needs no header, and may have no numbers", function()
    assert.same({ { { 1, 2 }, { 3, 4 } } }, { load "1,2\n3,4" })
    assert.same({ { { 1, 2 }, { 3, 4 } } }, { load "A title\n\n1;2;\n3;4;" })
    assert.same({ { { 7 } } }, { load "7" })
    assert.same({ {}, { "a", "b" } }, { load "a,b\n" })
    assert.same({ { { 0, 5, 6 } }, { "", "0", "1" } }, { load ",0,1\n0,5,6" })
    assert.same({ { { 0.5 }, { 1.25 } } }, { load("0,5\n1,25", nil, "t.tsv") })
  end)

  it("has NaN for what is missing", function()
    local rows = load 'a,b,c\n,NA,nan\n1,"",-Inf\n'
    assert.same({ true, true, true, true }, { rows[1][1] ~= rows[1][1], rows[1][2] ~= rows[1][2],
      rows[1][3] ~= rows[1][3], rows[2][2] ~= rows[2][2] })
    assert.equal(-math.huge, rows[2][3])
    assert.equal(3, #load 'a\n1\n""\n3\n')
  end)

  it("gives the columns that are asked for, beside any text", function()
    local text = 'city,2020,2021,note\n"Bonn, DE",1.5,2,"said ""hi""\nand left"\nRome,3,4,\n'
    assert.same({ { { 2, 1.5 }, { 4, 3 } }, { "2021", "2020" } },
      { load(text, { header = 1, columns = { "2021", 2 } }) })
    assert.same({ { { 2 } }, { "2021" } }, { load("city,2020,2021\nBonn,1,2", { columns = { -1 } }) })
    assert.same({ { { 2 } }, { "Mass" } }, { load("id,Mass\nx,2", { columns = { "mass" } }) })
  end)

  it("follows the options that settle a doubt", function()
    assert.same({ { 1234 } }, (load("a;b\n1.234;2", { decimal = ",", columns = { 1 } })))
    assert.same({ { 1.5 } }, (load("a\n1,5", { separator = ";" })))
    assert.same({ { { 3, 4 } }, { "a", "b" } }, { load("a,b\nx,y\n3,4", { header = 1, first_row = 3 }) })
    assert.same({ { { 3, 4 } }, { "1", "2" } }, { load("1,2\n3,4", { header = 1 }) })
    assert.same({ { { 3, 4 } } }, { load("1,2\n3,4", { header = false, first_row = 2 }) })
  end)

  it("is refused with the row, the column and the cause", function()
    for _, case in ipairs {
      { "a,b\n1,2\n\n3,x\n", "row 4, column 2 ('x'): it is not a number" },
      { "a,b\nabout 1,2\n3,4\n5,6", "row 2, column 1 ('about 1'): it is not a number" },
      { "n/a,2\n3,4\n5,6", "row 1, column 1 ('n/a')", "header = 1" },
      { "a\nn/a\n1\n", "row 2, column 1 ('n/a')" },
      { "a,b\n#DIV/0!,#DIV/0!\n1,2", "row 2, column 1 ('#DIV/0!')" },
      { "a,b\n$1,$2\n$3,$4", "row 2, column 1 ('$1')" },
      { "a,b\n1,2\na,b\n3,4", "row 3, column 1 ('a')" },
      { "a;b\n1.234;2\n", "row 2, column 1 ('1.234')", "decimal =" },
      { 'a,b\n"1,234",2\n', "row 2, column 1 ('1,234')", "decimal =" },
      { "a;b\n0,5;2\n0.5;2", "row 3, column 1 ('0.5'): it has a decimal point" },
      { "a\n0,5\n1,25\n", "one number or several", "separator =" },
      { "a,b\n1,2\n3\n", "row 3, column 2: the row ends before it" },
      { "1,2\n3\n", "one number or several" },
      { "a,b\n1,2\n3,4,5\n", "row 3, column 3 ('5'): it is past the table's last column" },
      { 'a,b\n1,2\n3,"4\n', "row 3, column 2: its quote is never closed" },
      { 'a,b\n1,2\n3,"' .. ("4"):rep(40 << 20), "row 3 is above the limit" },
      { "a,b\n1,2.5", "row 2, column 2 ('2.5'): 2.5 is not an integer", dtype = "i32" },
      { "a,b\n1,", "row 2, column 2 (''): only a float type", dtype = "i32" },
      { "a\n-9223372036854775809", "out of range for i64", dtype = "i64" },
      { "a\n-9223372036854775809.0", "out of range for i64", dtype = "i64" },
      { "a,b\n1,2\n3,4D5", "row 3, column 2 ('4D5'): it is not a number" },
      { "a,b\n1,2", "no column 'c'; its header has a, b", columns = { "c" } },
      { "a,a\n1,2", "both named 'a'", columns = { "a" } },
      { "1,2", "no column 3", columns = { 3 } },
      { "Ann,,\nBob,3,4", "row 1, column 1 ('Ann')", "numbers are missing", columns = { 2, 3 } },
      { "Ann,x,\nBob,y,4", "row 1, column 1 ('Ann')", "numbers are missing", columns = { 3 } },
      { "day;v\n31.12;1,500", "row 2, column 2 ('1,500')", "decimal = ", columns = { "v" } },
      { "", "it is empty" },
      { "PK\3\4\0\0", "it is not text" },
    } do
      raises(function() load(case[1], { dtype = case.dtype, columns = case.columns }) end,
        "t.csv", table.unpack(case, 2))
    end
  end)

  it("is read across the pieces that it streams in", function()
    local lines = { "n,note" }
    for i = 1, 60000 do lines[i + 1] = i .. ',"é\r\n' .. ("x"):rep(i % 7) .. '"' end
    local text = table.concat(lines, "\r\n")
    for _, bytes in ipairs { text, utf16(text, "<I2") } do
      local rows, wrong = load(bytes, { columns = { "n" } }), 0
      for i, row in ipairs(rows) do wrong = wrong + (row[1] == i and 0 or 1) end
      assert.same({ 60000, 0 }, { #rows, wrong })
    end
    raises(function() load(text .. "\r\nx,", { columns = { 1 } }) end, "row 60002")
  end)

  it("rounds every number as Lua does", function()
    math.randomseed(7)
    local lines = { "0." .. ("0"):rep(30) .. "1e31", "9007199254740993", "1e-400", "4.9e-324" }
    for i = #lines + 1, 5000 do
      lines[i] = ("%." .. math.random(0, 20) .. (i % 2 == 0 and "e" or "f")):format(10 ^ (math.random() * 60 - 30))
    end
    for i, row in ipairs((load(table.concat(lines, "\n")))) do assert.equal(tonumber(lines[i]) + 0.0, row[1]) end
    assert.same({ { 2 ^ 53 + 2 } }, (load("9007199254740993." .. ("0"):rep(1000) .. "1")))
  end)

  it("keeps all the bits of an integer, however it is spelt", function()
    assert.same({ { 1234567890123456780, 5234567890123456789, 9007199254740993, math.mininteger, 0 } },
      (load("123456789012345678e1,5234567890123456789.0,9.007199254740993000000e15,-9223372036854775808.00,0e99",
        { dtype = "i64" })))
  end)

  it("keeps its names as text in a spreadsheet, and reads them back", function()
    local names = { "=1+1", "-x", "@a", "+b", "2020", "nan", "'=c", "it's", 'a "b", c;\nd', " e", "# f", "é", "sep=;" }
    local path = folder .. "/names.csv"
    offload.save(path, host:zeros { 2, #names }, { names = names })
    assert.matches("^\u{FEFF}'=1%+1,'%-x,'@a,'%+b,'2020,'nan,''=c,it's,", harness.read(path))
    assert.same(names, select(2, host:load(path)))
    raises(function() offload.save(path, host:zeros { 2, 2 }, { names = { "a" } }) end, "2 strings")
    raises(function() offload.save(path, host:zeros { 2, 2, 2 }) end, "one or two dimensions")
  end)
end)

harness.each_device("a table", function(dev)
  it("gives back every value that was saved", function()
    math.randomseed(3)
    local words = {}
    for i = 1, 600 do words[i] = ("<i8"):pack(math.random(0)) end
    for _, dtype in ipairs { "f64", "f32", "f16", "i64", "u64", "i8", "u32" } do
      local all = dev:empty(600, "u64"):write(table.concat(words)):view(dtype)
      local array = dtype == "f64" and dev:array({ { 0.1, -0.0, 1e308 }, { 5e-324, math.huge, 1.234 } }, dtype)
        or dtype:find "f" and dev:array({ { 0.1, -0.0, 65504 }, { 1e-7, -math.huge, 1.234 } }, dtype)
        or all:reshape { 3, all.size // 3 }:transpose()
      for _, name in ipairs { "/saved.csv", "/saved.tsv" } do
        offload.save(folder .. name, array)
        assert.equal(array:bytes(), dev:load(folder .. name, { dtype = dtype }):bytes())
        if dtype:find "f" then assert.same(array:totable(), dev:load(folder .. name):totable()) end
      end
    end
  end)
end)
