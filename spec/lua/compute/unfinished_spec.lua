-- A result whose work was cut short shows nothing of the closed arrays whose memory it got.
local offload = require "offload"
local harness = require "spec.support.harness"

local SIZE, OLD = 1 << 14, 77

harness.each_device("an unfinished result", function(dev)
  --- Leaves blocks of every size in the pool, full of old bytes.
  local function leave_old_bytes()
    local arrays = {}
    for bits = 1, 16 do
      for quarters = 4, 7 do
        for _ = 1, 2 do arrays[#arrays + 1] = dev:full(quarters << bits, OLD, "u8") end
      end
    end
    for _, array in ipairs(arrays) do array:close() end
    dev:sync()
  end

  local function only_where_work_stops()
    return dev.backend ~= "host" and dev.backend ~= "cuda" and (pending "the device cannot stop a kernel" or true)
  end

  it("is all zeros after a cancel, however many launches write it", function()
    if only_where_work_stops() then return end
    local spin = dev:parfor("uint *a, ulong n", "uint x = *a; while (n--) x = x * 3 + (x >> 7); *a = x")
    local x, seed = dev:ones(SIZE), dev:ones(1, "u32")
    for name, compute in pairs {
      sorted = function() return x:sorted() end,
      cumsum = function() return x:slice(2, -1):cumsum { include_initial = true } end,
      product = function() return x:slice(2, -1):cumulative_prod { include_initial = true } end,
      fft = function() return offload.fft.irfft(x:slice(1, 257)) end,
    } do
      compute():close()
      leave_old_bytes()
      spin(1, seed, 1 << 34)
      local dropped = compute()
      dev:cancel()
      assert.is_nil(dropped:bytes():find "[^\0]", name)
    end
    dev:trim() -- the transform's tables
  end)

  it("has no old bytes after a fault", function()
    if only_where_work_stops() then return end
    local x, nowhere = dev:ones(8 * SIZE), dev:full(8 * SIZE, -1, "i32")
    local sum = dev:reduction { params = "float *x, int *at", map = "x[at[i]]", reduce = "a + b", init = 0 }
    local graphed = dev:graphed(function() return sum(SIZE, x, nowhere) end)
    for name, compute in pairs {
      sum = function() return x[nowhere]:sum { keepdims = true } end,
      cumsum = function() return x[nowhere:slice(1, SIZE)]:cumsum() end,
      reduction = function() return sum:into(dev:zeros(1, "f64"), #x, x, nowhere) end,
      graphed = graphed,
      reduce = function()
        return dev:reduce("sum", #x, function(i) return x[nowhere[i]] end, { out = dev:zeros(1, "f64") })
      end,
    } do
      leave_old_bytes()
      local result
      harness.raises(function()
        result = compute()
        dev:sync()
      end, "out of bounds")
      -- Now and then the queue paces itself in the midst of the work, and that wait raises first.
      assert.is_nil(result and result:bytes():find "[^\0]", name)
    end
  end)
end)
