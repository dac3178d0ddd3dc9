local harness = require "spec.support.harness"
local matrix = require "examples.sparse.matrix"
local matrix_market = require "examples.sparse.matrix_market"

local GENERAL <const> = "%%MatrixMarket matrix coordinate real general\n"
local SYMMETRIC <const> = "%%MatrixMarket matrix coordinate real symmetric\n"
local CLEAN <const> = SYMMETRIC .. "% a comment\n2 2 3\n1 1 4\n2 1 -1\n2 2 3\n"

describe("the Matrix Market reader", function()
  local path = harness.folder() .. "/a.mtx"

  local function dense(text)
    local entries, rows = assert(matrix_market.read(harness.write(path, text))), {}
    for row = 1, entries.height do
      rows[row] = {}
      for column = 1, entries.width do rows[row][column] = 0 end
    end
    for k, value in ipairs(entries.values) do
      local row, column = entries.rows[k], entries.columns[k]
      rows[row][column] = rows[row][column] + value
    end
    return rows
  end

  for name, text in pairs {
    ["a clean file"] = CLEAN,
    ["CRLF and a byte order mark"] = "\239\187\191" .. CLEAN:gsub("\n", "\r\n"),
    ["CR alone"] = CLEAN:gsub("\n", "\r"),
    ["UTF-16"] = "\255\254" .. CLEAN:gsub(".", "%0\0"),
    ["capitals"] = CLEAN:upper(),
    ["blank lines, and no last line end"] = "\n" .. CLEAN:gsub("\n", "\n \n"):gsub("%s*$", ""),
    ["tabs and padding"] = CLEAN:gsub(" ", " \t"):gsub("\n", " \n  "),
    ["integers"] = CLEAN:gsub("real", "integer"),
    ["the upper triangle"] = CLEAN:gsub("2 1 ", "1 2 "),
    ["comments among the entries"] = CLEAN:gsub("1 1 4\n", "1 1 4 %% first\n%% more\n"),
    ["Fortran's exponents"] = SYMMETRIC .. "2 2 3\n1 1 0.4D+01\n2 1 -.1d1\n2 2 +3.\n",
    ["both triangles, and repeats"] = GENERAL .. "2 2 5\n2 2 3\n1 2 -1\n1 1 1.5\n2 1 -1\n1 1 2.5\n",
    ["a dense array"] = "%%MatrixMarket matrix array real general\n2 2\n4\n-1\n-1\n3\n",
    ["a dense triangle"] = "%%MatrixMarket matrix array real symmetric\n2 2\n4\n-1\n3\n",
  } do
    it("reads " .. name, function() assert.same({ { 4, -1 }, { -1, 3 } }, dense(text)) end)
  end

  it("reads an array by columns, and mirrors a skew-symmetric matrix", function()
    assert.same({ { 1, 3, 5 }, { 2, 4, 6 } }, dense "%%MatrixMarket matrix array real general\n2 3\n1\n2\n3\n4\n5\n6")
    assert.same({ { 0, -7 }, { 7, 0 } }, dense(SYMMETRIC:gsub("symm", "skew-symm") .. "2 2 1\n2 1 7"))
  end)

  it("names the line of a fault", function()
    for text, expected in pairs {
      [""] = ":1: expected a first line .* an empty file",
      ["\31\139\8"] = ":1: the file is compressed",
      ["\27[2J\255"] = ":1: .* got ' %[2J%?'$",
      [GENERAL:gsub("real", "complex")] = ":1: .*not 'complex'",
      [GENERAL:gsub("real", "pattern")] = ":1: .*not 'pattern'",
      [GENERAL] = ":1: the file ends before the line of sizes",
      [GENERAL .. "2 2\n"] = ":2: expected the numbers of rows, columns and entries",
      [GENERAL .. "99999999999 2 1\n"] = ":2: the number of rows '99999999999' is outside 1 to",
      [SYMMETRIC .. "2 3 0\n"] = ":2: a symmetric matrix must be square",
      [GENERAL .. "2 2 2\n1 1 1\n"] = ":3: the file ends after 1 of its 2 entries",
      [GENERAL .. "2 2 1\n1 1 1\n\n2 2 1\n"] = ":5: there are more entries",
      [GENERAL .. "2 2 1\r\n\r\n0 1 1\r\n"] = ":4: the row '0' is outside 1 to 2",
      [GENERAL .. "2 2 1\n1 1.5 1\n"] = ":3: the column '1.5' is not a whole number",
      [GENERAL .. "2 2 1\n1 1\n"] = ":3: expected a row, a column and a value",
      [GENERAL .. "2 2 1\n1 1 1,5\n"] = ":3: '1,5' has a comma",
      [GENERAL .. "2 2 1\n1 1 nan\n"] = ":3: 'nan' is not a finite number",
      [GENERAL .. "2 2 1\n1 1 1e999\n"] = ":3: '1e999' is not a finite number",
      [SYMMETRIC .. "2 2 2\n2 1 1\n1 2 1\n"] = ":4: both %(2, 1%) and %(1, 2%) are given",
    } do
      local entries, problem = matrix_market.read(harness.write(path, text))
      assert.is_nil(entries)
      assert.matches("a%.mtx" .. expected, problem)
    end
    assert.matches("absent.mtx: No such file", select(2, matrix_market.read "absent.mtx"))
    assert.matches("spec: Is a directory", select(2, matrix_market.read "spec"))
  end)

  it("writes a vector that reads back exactly", function()
    local vector = { 1 / 3, 0, -1e-300, 2 ^ 70 }
    assert(matrix_market.write_vector(path, vector))
    assert.same(vector, matrix_market.read_vector(path, 4))
    assert.matches("expected a vector of 5 values, got 4 by 1", select(2, matrix_market.read_vector(path, 5)))
    assert.same({ 0, 8, 0 }, matrix_market.read_vector(harness.write(path, GENERAL .. "1 3 1\n1 2 8"), 3))
    assert.matches("/dev/full: No space", select(2, matrix_market.write_vector("/dev/full", vector)))
  end)

  it("refuses a huge matrix with few entries at once", function()
    local entries = assert(matrix_market.read(harness.write(path, GENERAL .. "1000000000 1000000000 1\n1 1 1")))
    assert.matches("row 2 has a zero on the diagonal", select(2, matrix.compress(entries)))
  end)
end)
