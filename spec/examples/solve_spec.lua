local harness = require "spec.support.harness"
local matrix = require "examples.sparse.matrix"
local matrix_market = require "examples.sparse.matrix_market"
local Solver = require "examples.sparse.solver"

local GENERAL <const> = "%%MatrixMarket matrix coordinate real general\n"

local function solve(dev, ...)
  local words = { harness.build .. "/bin/offload", "--device", dev.id, "examples/solve.lua", ... }
  for index, word in ipairs(words) do words[index] = harness.quote(word) end
  local output, status = harness.shell("timeout 300 " .. table.concat(words, " "))
  local iterations, residual = output:match "\niterations=(%d+) residual=(%S+) seconds=[%d.]+\n$"
  return output, status, tonumber(iterations), tonumber(residual)
end

harness.each_device("the sparse solver", function(dev)
  if not dev:has "f64" then return pending "the device has no double precision" end
  local folder = harness.folder()
  local function file(name, text) return harness.write(folder .. "/" .. name, text) end

  it("gives the same bits however it is paused, and the same answer with either product", function()
    -- Enough rows for several groups on any device, the last of them part full.
    local a = matrix.poisson(61)
    local b, solver = matrix.row_sums(a), Solver.new(dev, a)
    solver:start(b, 1e-10)
    local iterations, residual = solver:advance(1000)
    local x = solver:solution()
    assert.is_true(residual <= 1e-10 and matrix.residual(a, x, b) <= 1.01e-10)

    solver:start(b, 1e-10)
    for _, pause in ipairs { 1, 8, 8, 21 } do assert.equal(pause, (solver:advance(pause))) end
    assert.same({ iterations, residual }, { solver:advance(1000) })
    assert.same(x, solver:solution())

    solver:start(b, 1e-10)
    solver.product:select "group per row"
    solver:advance(12)
    solver.product:select "item per row"
    assert.near(iterations, solver:advance(1000), 2)
    for _, value in ipairs(solver:solution()) do assert.near(1, value, 1e-8) end
    assert.equal(1, solver.graph:stats().builds)
  end)

  it("solves for a right-hand side of any magnitude, and writes x", function()
    local a = file("a.mtx", GENERAL .. "2 2 4\n1 1 4\n1 2 1\n2 1 1\n2 2 3\n")
    for _, scale in ipairs { 1e-200, 1e200, 0 } do
      assert(matrix_market.write_vector(folder .. "/b.mtx", { 6 * scale, 7 * scale }))
      local output, status = solve(dev, a, "--rhs", folder .. "/b.mtx", "--out=" .. folder .. "/x.mtx")
      assert.equal(0, status, output)
      local x = assert(matrix_market.read_vector(folder .. "/x.mtx", 2))
      assert.near(scale, x[1], 1e-12 * scale)
      assert.near(2 * scale, x[2], 1e-12 * scale)
    end
  end)

  it("fails without convergence, and leaves the output alone", function()
    local out = file("kept.mtx", "kept")
    local a = file("a.mtx", GENERAL .. "3 3 6\n1 1 1\n2 2 1\n3 3 1\n1 2 9\n2 3 -5\n3 1 2\n")
    local output, status, iterations = solve(dev, a, "--out", out)
    assert.equal(1, status, output)
    assert.matches("did not converge: the matrix is not symmetric", output)
    assert.is_number(iterations)
    assert.equal("kept", harness.read(out))
  end)

  -- The counts are SciPy's.
  local counts = { ["1138_bus.mtx"] = 936, ["bcsstk13.mtx"] = 1360 }
  if dev == harness.devices()[1] or os.getenv "OFFLOAD_SPEC_FULL" then counts[""] = 454 end
  for name, expected in pairs(counts) do
    it("solves " .. (name == "" and "the Poisson problem" or name), function()
      local path = name ~= "" and harness.data(name) or nil
      if name ~= "" and not path then return pending(name .. " is not in OFFLOAD_TEST_DATA") end
      local output, status, iterations, residual = solve(dev, path)
      assert.equal(0, status, output)
      assert.near(expected, iterations, expected / 10)
      assert.is_true(residual <= 1e-8)
      assert.matches("device  " .. dev.id, output, 1, true)
      for _, product in ipairs(Solver.PRODUCTS) do assert.matches("residual %S+  " .. product, output) end
      assert.matches("builds=1 ", output)
    end)
  end
end)

describe("examples/solve.lua", function()
  local dev = harness.devices()[1]

  it("explains bad input", function()
    local path = harness.folder() .. "/a.mtx"
    for text, expected in pairs {
      ["2 2 1\n\n1 x 1\n"] = ":4: the column 'x' is not a whole number",
      ["2 3 1\n1 1 1\n"] = ": the matrix is 2 by 3, not square",
    } do
      harness.write(path, GENERAL .. text)
      assert.same({ "solve.lua: " .. path .. expected .. "\n", 1 }, { solve(dev, path) })
    end
  end)

  it("explains its arguments", function()
    for word, expected in pairs { ["--help"] = 0, ["--rhs"] = 2, ["--fast"] = 2 } do
      local output, status = solve(dev, word)
      assert.equal(expected, status)
      assert.matches("Usage: solve.lua", output)
    end
  end)
end)
