-- Fourier transforms. OFFLOAD_SPEC_FULL=1 tries many more lengths, in both types, on every device.
local offload = require "offload"
local against_numpy = require "spec.support.against_numpy"
local core = require "offload.core"
local harness = require "spec.support.harness"
local fft, M, raises = offload.fft, offload.math, harness.raises

local FULL, python = os.getenv "OFFLOAD_SPEC_FULL" == "1", harness.python "numpy"
local host = offload.device "host"
local MANY = { "fftn", "ifftn", "rfftn", "irfftn" }

local function random(dev, shape, dtype)
  local size = dtype:find "c" and 2 or 1
  for _, length in ipairs(shape) do size = size * length end
  local parts = host:random(size, ({ c64 = "f32", c128 = "f64" })[dtype] or dtype, { seed = size, dist = "normal" })
  return parts:view(dtype):reshape(shape):to(dev)
end

local function to_python(value, is_axis)
  if type(value) == "string" then return ("%q"):format(value) end
  if type(value) == "number" then return is_axis and value > 0 and value - 1 or value end
  local items = {}
  for i, item in ipairs(value) do items[i] = to_python(item, is_axis) end
  return "[" .. table.concat(items, ", ") .. "]"
end

-- Gives a function that calls a transform, and notes what NumPy should give for it.
local function comparer(check)
  return function(name, x, options, result)
    local source = ("np.fft.%s(%s"):format(name, check:input(x))
    for key, value in pairs(options or {}) do
      source = ("%s, %s=%s"):format(source, key, to_python(value, key:find "^ax"))
    end
    result = result or fft[name](x, options)
    local is_wide = x.dtype == "f64" or x.dtype == "c128"
    assert.equal(is_wide, result.dtype == "f64" or result.dtype == "c128")
    check:expect(result, source .. ")", is_wide and 5e-15 or 2e-6, true)
  end
end

harness.each_device("a Fourier transform", function(dev)
  local thorough = FULL or dev.backend == "host" or dev.backend == "cuda"
  local function against(title, block)
    it(title, function()
      if not python then return pending "NumPy is not installed" end
      local check = against_numpy(python)
      block(comparer(check), check)
      dev:trim()
      check:finish()
    end)
  end

  against("is NumPy's at any length", function(compare)
    local lengths = thorough and { 1, 2, 3, 8, 12, 14, 45, 53, 106, 143, 512, 1009, 65536 }
      or { 15 }
    for length = 1, FULL and 130 or 0 do lengths[#lengths + 1] = length end
    for _, dtype in ipairs(FULL and dev:has "f64" and { "c64", "c128" } or { "c64" }) do
      for _, length in ipairs(lengths) do
        local z = random(dev, { 2, length }, dtype)
        compare("fft", z)
        compare("ifft", z)
        compare("rfft", random(dev, { 2, length }, dtype == "c64" and "f32" or "f64"))
        compare("irfft", random(dev, { 2, length // 2 + 1 }, dtype), { n = length })
      end
    end
  end)

  if not thorough then return end

  against("is NumPy's along any axes, with any lengths and norm", function(compare)
    local z, x = random(dev, { 6, 53, 8 }, "c64"), random(dev, { 6, 53, 8 }, "f32")
    for i, norm in ipairs { "backward", "ortho", "forward" } do
      for _, name in ipairs { "fft", "ifft", "rfft", "irfft", "hfft", "ihfft" } do
        compare(name, (name == "rfft" or name == "ihfft") and x or z, { axis = i, norm = norm })
      end
    end
    for _, options in ipairs {
      {}, { axes = { 3, 1 }, norm = "ortho" }, { axes = { -2, -1 }, norm = "forward" },
      { s = { 4, 64, 5 }, axes = { 1, 2, 3 } },
    } do
      for _, name in ipairs(MANY) do compare(name, name == "rfftn" and x or z, options) end
    end
    compare("fftn", random(dev, { 2, 3, 1, 4, 2, 3 }, "c64"))
    compare("fftn", random(dev, { 3, 2, 4, 2 }, "f32"))
    compare("hfft", z, { n = 11 })
    if dev:has "f64" then
      compare("rfftn", random(dev, { 16, 32 }, "f64"))
      compare("ifft", random(dev, { 127 }, "c128"))
    end
  end)

  against("is the same where the host takes a large array in parts", function(compare)
    local lines = dev.backend == "host" and 135 * math.max(dev:info().compute_units, 2) + 1 or 3
    compare("ifft", random(dev, { 2, 1021, lines // 2 }, "c64"), { axis = 2 })
    compare("irfft", random(dev, { lines, 1022 }, "c64"))
    local z, out = random(dev, { 4 * lines, 512 }, "c64"), dev:zeros({ 4 * lines, 512 }, "c64")
    local graph <close> = dev:graph(function() fft.fft(z, { out = out }) end)
    graph:run()
    compare("fft", z, nil, out)
  end)

  against("takes views, expressions and empty arrays", function(compare)
    local z, x = random(dev, { 12, 16 }, "c64"), random(dev, { 33 }, "f32")
    compare("fft", z:transpose())
    compare("ifftn", z[{ { 2, -1, 2 }, { 1, -1, 2 } }])
    compare("fft", z * 2)
    compare("rfft", x:slice(2, 33))
    compare("fft", dev:zeros({ 0, 4 }, "c64"))
    compare("rfft", dev:zeros { 3, 0 }, { n = 4 })
    compare("fftshift", z[{ { 1, 5 } }])
    compare("ifftshift", z[{ { 1, 5 } }], { axes = 1 })
    assert.equal(dev:has "f64" and "c128" or "c64", fft.fft(dev:zeros(1, "i16")).dtype)
    assert.same({ 0, 0.5, 1, -1, -0.5 }, fft.fftfreq(5, { d = 0.4, device = dev }):totable())
    assert.same({ 0, 0.25, -0.5, -0.25 }, fft.fftfreq(4, { device = dev }):totable())
    assert.same({ 0, 0.25, 0.5 }, fft.rfftfreq(4, { device = dev }):totable())
  end)

  against("stores into an array that may overlap its input", function(compare)
    local z = random(dev, { 3, 256 }, "c64")
    local flat, copy = z:reshape(-1), z:clone()
    compare("fft", z, nil, fft.fft(copy, { out = copy }))
    compare("fft", z, nil, fft.fft(z, { out = dev:zeros({ 256, 3 }, "c64"):transpose() }))
    compare("irfft", z, nil, fft.irfft(z, { out = dev:zeros { 3, 510 } }))
    local before = flat:slice(1, 512):clone()
    compare("ifft", before, nil, fft.ifft(flat:slice(1, 512), { out = flat:slice(101, 612) }))
  end)

  against("follows a param in a graph, runs in a loop, and is graphed", function(compare, check)
    local first, second, out = random(dev, { 4, 106 }, "f32"), random(dev, { 106, 4 }, "f32"):reshape { 4, 106 } + 1,
      dev:zeros({ 4, 54 }, "c64")
    local input = offload.param(first)
    local graph <close> = dev:graph(function() fft.rfftn(input, { out = out }) end)
    dev:trim()
    collectgarbage()
    graph:run()
    compare("rfftn", first, nil, out)
    input:set(second:eval())
    graph:run()
    compare("rfftn", second, nil, out)

    local z = random(dev, { 48 }, "c64")
    local turned, always = z:clone(), dev:full(1, 1, "i32")
    local loop <close> = dev:graph(function(g)
      g:loop(always, function() fft.fft(turned, { norm = "ortho", out = turned }) end, 4)
    end)
    loop:run()
    check:expect(turned, check:input(z), 2e-6, true)

    local smooth = dev:graphed(function(u, rate) return fft.irfft(fft.rfft(u) * M.complex(0, rate)) end)
    for rate, u in ipairs { first, second:eval() } do
      local source = ("np.fft.irfft(np.fft.rfft(%s) * %sj)"):format(check:input(u), rate + 0.5)
      check:expect(smooth(u, rate + 0.5), source, 2e-6, true)
    end
    assert.equal(1, smooth:stats().captures)
  end)

  -- Where no library takes the calls, their own kernel runs, as it does in a replay.
  against("is the same when it is planned as calls of a library", function(compare)
    local real = core.library
    local _ <close> = setmetatable({}, { __close = function() core.library = real end })
    core.library = function() return "any" end
    local x, z = random(dev, { 2, 3, 4, 5 }, "f32"), random(dev, { 2, 3, 4, 5 }, "c64")
    for _, options in ipairs {
      {}, { axes = { 1 }, norm = "ortho" }, { axes = { 2, 4 } }, { axes = { 4, 3 }, s = { 1, 3 } },
    } do
      for _, name in ipairs(MANY) do compare(name, name == "rfftn" and x or z, options) end
    end
  end)

  it("is recorded, and replays on the host", function()
    local path, z = harness.folder() .. "/fft.recording", random(dev, { 4, 6 }, "c64")
    offload.record(path, function()
      assert.is_true(core.is_recording())
      fft.fftn(z)
    end)
    assert.is_false(core.is_recording())
    dev:trim()
    local output, status = harness.shell(("%s/bin/offload replay %s --device host"):format(harness.build,
      harness.quote(path)))
    assert(status == 0, output)
  end)

  it("takes a less aligned view in a graphed function", function()
    if dev ~= host and dev.backend ~= "cuda" then return pending "it is the same on every device" end
    local transform <close> = dev:graphed(function(x) return fft.rfft(x) end)
    local x = dev:ones(17)
    assert.same({ 16, 16 }, { transform(x:slice(1, 16))[1][1], transform(x:slice(2, 17))[1][1] })
    dev:trim()
  end)

  it("gives its tables back at a trim", function()
    local z = dev:ones(37 * 16, "c64")
    dev:trim()
    collectgarbage()
    local before = dev:memory().used
    fft.fft(z):close()
    dev:trim()
    assert.equal(before, dev:memory().used)
    assert.near(#z, fft.fft(z)[1][1], 1e-2)
    dev:trim()
  end)

  it("is packed for every length", function()
    if not FULL then return pending "OFFLOAD_SPEC_FULL=1 builds all the kernels" end
    if dev.backend ~= "host" and dev.backend ~= "cuda" then return pending "the device's code is not packed" end
    local folder = harness.folder()
    harness.write(folder .. "/run.lua", [[
      local offload, n = require "offload", tonumber((...))
      local x = offload.device():full({ 3, n }, 2)
      io.write(("%.0f"):format(offload.fft.irfftn(offload.fft.rfftn(x), { s = { 3, n } })[3][n]))
    ]])
    local command = ("%s/bin/offload --device %s "):format(harness.build, dev.id)
    assert.equal(0, select(2, harness.shell(("%s --pack %s/all.pack %s/run.lua 8"):format(command, folder, folder))))
    for _, length in ipairs { 1, 45, 1009, 65536 } do
      assert.same({ "2", 0 }, { harness.shell(("OFFLOAD_CC=/none OFFLOAD_CACHE_SIZE=0 OFFLOAD_PACK=%s/all.pack %s")
        :format(folder, ("%s %s/run.lua %d"):format(command, folder, length))) })
    end
  end)

  it("refuses what has no meaning", function()
    local x = dev:zeros { 2, 4 }
    raises(function() fft.fft { 1, 2 } end, "fft takes an array")
    raises(function() fft.fft(dev:zeros(0)) end, "at least one point", "[0]")
    raises(function() fft.irfft(dev:zeros(1, "c64")) end, "at least one point")
    raises(function() fft.fft(x, { n = 0 }) end, "n must be an integer of 1 or more")
    raises(function() fft.fft(x, { axis = 0 }) end, "axes start at 1")
    raises(function() fft.fft(x, { norm = "unit" }) end, "unknown norm 'unit'")
    raises(function() fft.fftn(x, { axes = { 1, -2 } }) end, "named twice")
    raises(function() fft.fftn(x, { axes = { 1 }, s = { 2, 2 } }) end, "for each of its 1 axes")
    raises(function() fft.rfft(dev:zeros(2, "c64")) end, "rfft takes real numbers")
    raises(function() fft.fft(x, { out = x }) end, "c64[2, 4]", "f32[2, 4]")
    raises(function() fft.fftfreq(4, { dtype = "i32" }) end, "floats")
    raises(function() fft.fftfreq(4, { d = 0 }) end, "spacing")
  end)

  if dev.backend == "cuda" and os.getenv "OFFLOAD_LIBRARIES" ~= "0" then
    it("is the same with no library", function()
      local output, status = harness.shell(("OFFLOAD_LIBRARIES=0 OFFLOAD_DEVICE=%s spec/support/run %s"):format(dev.id,
        "spec/lua/compute/fft_spec.lua"))
      assert(status == 0, output)
    end)
  end
end)
