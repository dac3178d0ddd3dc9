local harness = require "spec.support.harness"
local raises = harness.raises

local function flatten(value, list)
  if type(value) ~= "table" then list[#list + 1] = value end
  for _, item in ipairs(type(value) == "table" and value or {}) do flatten(item, list) end
  return list
end

-- A chain of slices and transposes, with the positions in the base that it stands for.
local function random_view(base, shape)
  local view = base:reshape { 4, 5, 6 }
  local strides, first = { 30, 6, 1 }, 1
  local order = { 1, 2, 3 }
  for i = 3, 2, -1 do
    local j = math.random(i)
    order[i], order[j] = order[j], order[i]
  end
  view = view:transpose(order)
  for axis = 1, 3 do
    local start = math.random(view.shape[axis] - shape[axis] + 1)
    view = view:slice(start, start + shape[axis] - 1, axis)
    first = first + (start - 1) * strides[order[axis]]
  end
  local positions = {}
  for i = 0, shape[1] - 1 do
    for j = 0, shape[2] - 1 do
      for k = 0, shape[3] - 1 do
        positions[#positions + 1] = first + i * strides[order[1]] + j * strides[order[2]] + k * strides[order[3]]
      end
    end
  end
  return view, positions
end

harness.each_device("a view", function(dev)
  it("changes only what it shows, at any offset", function()
    local a = dev:arange(6, "u8")
    local inner = a:slice(2, 6):slice(2, 4)
    inner:fill(9)
    assert.same({ 0, 1, 9, 9, 9, 5 }, a:totable())
    inner:copy(a:slice(1, 3))
    assert.same({ 0, 1, 0, 1, 9, 5 }, a:totable())
  end)

  it("is all that a reduction reads and a graph's node writes", function()
    local a = dev:arange(6, "i32")
    local inner = a:slice(2, 6):slice(2, 4)
    local add = dev:kernel "kernel void add(global int *x) { x[get_global_id(0)] += 10; }"
    dev:graph(function() add(#inner, inner) end):run()
    assert.same({ 0, 1, 12, 13, 14, 5 }, a:totable())
    assert.equal(39, inner:sum())
  end)

  it("reshapes and retypes without copying, or names clone", function()
    local a = dev:arange(24, "i32"):reshape { 4, 6 }
    local columns = a:slice(1, 4, 2)
    assert.same({ { 0, 1 }, { 2, 3 } }, columns:reshape { 4, 2, 2 }[1]:totable())
    assert.same({ 18, 19, 20, 21 }, columns:reshape { 2, 2, 1, 4 }[2][2][1]:totable())
    raises(function() columns:reshape(16) end, "clone")
    raises(function() a:reshape { 5, 5 } end, "24 elements, not 25")
    assert.same({ 6 | 7 << 32, 8 | 9 << 32 }, columns:view "i64"[2]:totable())
    a:view "u8"[1][6] = 1
    assert.equal(257, a[1][2])
    raises(function() a:transpose():view "u8" end, "clone")
    raises(function() a[1]:slice(2, 3):view "i64" end, "misaligned")
    raises(function() a[1]:slice(1, 3):view "i64" end, "whole number")
  end)

  it("refuses bad axes and bounds", function()
    local a = dev:zeros { 2, 3 }
    raises(function() a:slice(1, 1, 0) end, "axes start at 1")
    raises(function() a:slice(1, 1, 3) end, "no axis 3")
    raises(function() a:slice(0, 1) end, "start at 1")
    raises(function() a:slice(2, 4, 2) end, "out of range")
    raises(function() a:transpose { 1, 1 } end, "twice")
    raises(function() a:transpose { 1 } end, "2 axes")
  end)

  it("agrees with a model through random fills, writes and overlapping copies", function()
    math.randomseed(7)
    local base = dev:arange(120, "i32")
    local model = base:totable()
    for step = 1, 90 do
      local shape = { math.random(4), math.random(4), math.random(4) }
      local to, targets = random_view(base, shape)
      local from, sources = random_view(base, shape)
      local values = {}
      for i, position in ipairs(sources) do values[i] = step % 3 == 0 and -step or model[position] end
      if step % 3 == 0 then
        to:fill(-step)
      elseif step % 3 == 1 then
        to:copy(from)
      else
        assert.same(values, flatten(from:totable(), {}))
        to:write(values)
      end
      for i, position in ipairs(targets) do model[position] = values[i] end
      assert.same(model, base:totable(), "step " .. step)
    end
  end)

  it("reads a sparse view of a large array, and one of many dimensions", function()
    local column = dev:arange(1 << 20, "i32"):reshape { 1024, 1024 }:slice(3, 3, 2):totable()
    assert.same({ { 2 }, { 1026 }, { 1047554 } }, { column[1], column[2], column[1024] })
    local reversed = dev:arange(128, "i32"):reshape { 2, 2, 2, 2, 2, 2, 2 }:transpose():clone():reshape(128)
    assert.same({ 0, 64, 32, 96, 16 }, reversed:slice(1, 5):totable())
  end)
end)

describe("strided views on the host", function()
  it("work with no compiler", function()
    local output, status = harness.run([[
      local a = require("offload").device "host":arange(6, "i16"):reshape { 2, 3 }
      assert(select(2, pcall(a.device.kernel, a.device, "kernel void k() {}")):find "no offload%-cc")
      a:slice(1, 1, 2):fill(9)
      a:slice(2, 3, 2):copy(a:slice(1, 2, 2))
      io.write(table.concat(a:transpose():clone():reshape(6):totable(), " "))
    ]], { OFFLOAD_CC = "/nonexistent", OFFLOAD_CACHE_DIR = harness.folder() })
    assert.same({ "9 9 9 9 1 4", 0 }, { output, status })
  end)
end)
