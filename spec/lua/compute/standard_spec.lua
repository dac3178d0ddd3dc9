-- The manual's table from the names of the Python Array API standard (2025.12) to ours.
local offload = require "offload"
local harness = require "spec.support.harness"

local STANDARD = [[
  matmul tensordot vecdot
  arange asarray empty empty_like eye from_dlpack full full_like linspace meshgrid ones ones_like tril triu zeros
  zeros_like astype can_cast finfo iinfo isdtype result_type abs acos acosh add asin asinh atan atan2 atanh bitwise_and
  bitwise_left_shift bitwise_invert bitwise_or bitwise_right_shift bitwise_xor ceil clip copysign cos cosh divide equal
  exp expm1 floor floor_divide greater greater_equal hypot isfinite isinf isnan less less_equal log log1p log2 log10
  logaddexp logical_and logical_not logical_or logical_xor maximum minimum multiply negative nextafter not_equal
  positive pow reciprocal remainder round sign signbit sin sinh square sqrt subtract tan tanh trunc take take_along_axis
  matrix_transpose broadcast_arrays broadcast_shapes broadcast_to concat expand_dims flip moveaxis permute_dims repeat
  reshape roll squeeze stack tile unstack argmax argmin nonzero where max mean min sum all any diff prod std var
  count_nonzero cumulative_sum cumulative_prod sort argsort searchsorted isin unique_all unique_counts unique_inverse
  unique_values
  real imag conj fft ifft fftn ifftn rfft irfft rfftn irfftn hfft ihfft fftfreq rfftfreq fftshift ifftshift
]]

local function code_in(cell)
  local pieces = {}
  for piece in cell:gmatch "`(.-)`" do pieces[#pieces + 1] = piece end
  return pieces
end

-- Our spelling of each name in the table. One spelling with NAME in it serves a whole row.
local function read_table()
  local ours = {}
  local section = harness.read "docs/arrays.md":match "| The standard's.-\n\n":gsub("\\|", "\0")
  for left, right in section:gmatch "| ([^|\n]*) | ([^|\n]*) |\n" do
    local spellings = code_in(right)
    for i, name in ipairs(code_in(left)) do
      assert.is_nil(ours[name], name)
      ours[name] = (spellings[1]:find "NAME" and spellings[1] or spellings[i]):gsub("NAME", name):gsub("\0", "|")
    end
  end
  return ours
end

describe("the manual's table of the Array API standard", function()
  it("has each of its names, and no other", function()
    local ours, missing = read_table(), {}
    for name in STANDARD:gmatch "%S+" do
      missing[#missing + 1], ours[name] = not ours[name] and name or nil, nil
    end
    assert.same({ {}, {} }, { missing, ours })
  end)

  it("gives for each something that exists", function()
    local dev = harness.devices()[1]
    local names = { offload = offload, M = offload.math, dev = dev, x = dev:zeros(1, "i32"), y = 1 }
    for name, spelling in pairs(read_table()) do
      if spelling:find "^offload_" then
        assert.matches(spelling .. "(", harness.read "include/offload.h", 1, true)
      else
        local found = assert(load("return " .. spelling:gsub(":", "."), name, "t", names))()
        assert(type(found) == "function" or getmetatable(found) == "offload.expression", name)
      end
    end
  end)
end)
