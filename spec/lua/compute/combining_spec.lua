-- Reductions, running totals, sorting, searching and sets. OFFLOAD_SPEC_FULL=1 tries many more calls.
local offload = require "offload"
local combining = require "spec.support.combining"
local harness = require "spec.support.harness"
local raises = harness.raises

local FULL, NAN = os.getenv "OFFLOAD_SPEC_FULL" == "1", 0 / 0
local python = harness.python "numpy"

harness.each_device("combining elements", function(dev)
  local thorough = dev.backend == "host" or dev.backend == "cuda"

  it("gives what NumPy gives, on any view and type, plain and captured", function()
    if not python then return pending "NumPy is not installed" end
    if FULL or thorough then
      assert.same({}, combining.check(dev, python, 1, (FULL and 12 or 1) * combining.FUNCTIONS))
    else
      assert.same({}, combining.check(dev, python, 3, 3, { "argmax", "cumulative_sum", "argsort" }))
    end
  end)

  it("raises for a bad index, and adds the other values", function()
    local x = dev:zeros(3, "i32")
    for _, bad in ipairs { 0, 4, -1 } do
      raises(function() x:scatter_add(dev:array({ 2, bad }, "i64"), 5):totable() end,
        ("index %d is out of bounds"):format(bad))
    end
    assert.same({ 0, 15, 0 }, x:totable())
  end)

  if not (FULL or thorough) then return end

  it("finds a variance that is small beside the mean", function()
    local x = (dev:arange(100000, "i32") % 2 + 8000000):astype "f32":eval()
    assert.near(0.25, x:var(), 1e-9)
    if not dev:has "f64" then return end
    local y = (x:astype "f64" + 1e15):eval()
    assert.near(0.5, y:std(), 1e-12)
  end)

  it("goes over a transposed array in the order of its memory, but counts positions in its own", function()
    local x = (dev:arange(7000, "i32") % 6999):eval():reshape { 70, 100 }:transpose()
    assert.same({ 6998 * 6999 // 2, 6930 }, { x:sum(), x:argmax() })
  end)

  it("takes zeros of both signs as equal, and each NaN as distinct", function()
    local x = dev:array { NAN, 0.0, -0.0, -NAN, 0.0, -1 }
    assert.same({ { 6, 2, 3, 5, 1, 4 }, { 1, 4, 2, 3, 5, 6 } },
      { x:argsort():totable(), x:argsort { descending = true }:totable() })
    assert.same({ 1, 3, 1, 1 }, select(2, x:unique_counts()):totable())
  end)

  it("searches for Lua numbers by value", function()
    local bytes = dev:array({ 1, 3, 3, 200 }, "u8")
    assert.same({ 2, 4, 1, 5 }, { bytes:searchsorted(3), bytes:searchsorted(3, { side = "right" }),
      bytes:searchsorted(-1), bytes:searchsorted(456) })
    assert.same({ false, false, false, false }, bytes:isin(259):totable())
    local x = dev:array { 30, 10, 20 }
    assert.equal(3, x:searchsorted(25, { sorter = x:argsort() }))
  end)

  it("counts from 1 up to the greatest index, and adds an array to itself", function()
    local x = dev:array({ 3, 1, 3 }, "i64")
    assert.same({ { 1, 0, 2 }, {} }, { offload.bincount(x):totable(), offload.bincount(dev:empty(0, "i64")):totable() })
    assert.same({ 4, 1, 9 }, x:scatter_add(x, x):totable())
  end)

  it("starts the running totals of an axis of one element", function()
    local x = dev:array { { { 1, 2 } }, { { 3, 4 } } }
    assert.same({ { { 0, 0 }, { 1, 2 } }, { { 0, 0 }, { 3, 4 } } },
      x:cumsum { axis = 2, include_initial = true }:totable())
    local options = { axis = 2, include_initial = true, dtype = "i32", out = dev:zeros { 1, 2 } }
    assert.same({ { 0, 1 } }, dev:array { { 1.5 } }:cumsum(options):totable())
  end)

  it("works in a graphed function, on each call's own arrays", function()
    local step = dev:graphed(function(x, counts)
      counts:scatter_add(x:argsort():slice(1, 1), 1)
      return x:sorted():cumulative_prod() / x:std()
    end)
    local counts = dev:zeros(2, "i32")
    assert.same({ 1, 3 }, step(dev:array { 3, 1 }, counts):totable())
    assert.same({ 1, 6 }, step(dev:array { 2, 6 }, counts):totable())
    assert.same({ { 1, 1 }, 1 }, { counts:totable(), step:stats().captures })
  end)

  it("takes an array with no axes", function()
    local x = dev:full({}, 3)
    assert.same({ 3, {}, 3, { 3 } }, { x:sum(), x:sum { keepdims = true }.shape, x:sorted():item(),
      x:cumsum():totable() })
  end)

  it("names what is wrong with a call", function()
    local x, indices = dev:zeros { 2, 3 }, dev:full(2, 1, "i32")
    raises(function() x:sum { axis = { 2, -1 } } end, "axis 2 is given twice")
    raises(function() x:sum { axis = -3 } end, "no axis -3")
    raises(function() x:sum { axis = 1.5 } end, "no axis 1.5")
    raises(function() x:argmax { axis = { 1, 2 } } end, "one axis")
    raises(function() x:mean { keepdims = 1 } end, "keepdims must be true or false")
    raises(function() x:var { correction = -1 } end, "correction")
    raises(function() x:searchsorted(1) end, "1-D")
    raises(function() x[1]:searchsorted(1, { side = "up" }) end, "side")
    raises(function() x:scatter_add(x, 1) end, "integer type")
    raises(function() x:scatter_add(indices, dev:zeros(2)) end, "broadcast to [2, 3]")
    raises(function() offload.bincount(indices, { weights = x }) end, "weights of the shape [2]")
    for _, sized in ipairs { x.nonzero, x.unique_values, x.unique_all, offload.bincount } do
      raises(function() dev:graph(function() sized(indices) end) end, "reads the size of its result")
    end
  end)
end)

describe("the kernels for a GPU, run on the host", function()
  for _, linked in ipairs(FULL and { true, false } or { true }) do
    it(("give what NumPy gives and no warning, with tiles %slinked"):format(linked and "" or "not "), function()
      if not python then return pending "NumPy is not installed" end
      local script = harness.write(harness.folder() .. "/check.lua", ([[
        local dev = require "offload".device "host"
        require "offload.compute.programs".tuning[dev] = { gpu = true, group = 32 }
        require "offload.compute.reductions.tiles".are_linked = function() return %s end
        print(table.unpack(require "spec.support.combining".check(dev, %q, 2, %s)))
      ]]):format(linked, python, FULL and "25" or '4, { "argmin", "var", "cumulative_sum", "argsort" }'))
      -- The command prints the compiler's warnings.
      assert.same({ "\n", 0 }, { harness.shell(("%s/bin/offload %s"):format(harness.build, script)) })
    end)
  end
end)
