--- Choosing a walk for a layout, the shape of its groups, and how many pieces the length is cut into.
--- A plan depends only on the sizes and the kind of device, so a float result has the same bits on every run.
local programs = require "offload.compute.programs"
local walks = require "offload.compute.reductions.walks"

local max, min, bits_for, cover = math.max, math.min, programs.bits_for, programs.cover

local plans = {}

---@class offload.WalkPlan
---@field walk "along"|"across"|"slabs"|"tiles"|"long"
---@field range table
---@field pieces integer
---@field share integer the elements of a piece
---@field [integer] integer the kernel's last arguments

-- No total takes more elements one by one, which bounds the error of a sum.
local LONGEST_RUN = 4096

--- Cuts the length into about `wanted` pieces, of whole steps, unless the plan has its share already.
---@param plan table
---@param length integer
---@param wanted integer
---@param step integer
---@return offload.WalkPlan
local function cut(plan, length, wanted, step)
  plan.share = plan.share or max(1, cover(cover(length, max(1, wanted)), step)) * step
  plan.pieces = max(1, cover(length, plan.share))
  plan.range[2] = plan.pieces
  return plan
end

--- On a GPU the length must be below 32.
---@param device offload.Device
---@param group integer
---@param seen offload.ReductionLayout
---@param share? integer
---@return offload.WalkPlan
function plans.across(device, group, seen, share)
  local blocks, length = seen.outer * seen.folds, seen.length
  if programs.tuning[device].gpu then
    local groups = cover(blocks * seen.inner, group * walks.GPU_RESULTS)
    return { walk = "across", range = { groups * group, group = group }, pieces = 1, share = length }
  end
  local lanes, width, depth = group, seen.inner, blocks
  if seen.rows then lanes, width, depth = 1, blocks, 1 end
  -- Where the length may not be cut, only narrower groups keep the processors busy.
  local most = seen.rows and max(1, 4096 // max(length, 1)) or share == length and 16 or walks.CPU_RESULTS
  most = max(1, min(most, programs.tuning[device].most_trips // max(1, share or min(length, LONGEST_RUN))))
  local groups = cover(width, lanes * most)
  local each = cover(width, lanes * groups)
  local plan = { walk = "across", range = { groups * lanes, 1, depth, group = { lanes, 1, 1 } }, share = share, each }
  local busy = min(64 // (groups * depth), length * min(width, lanes * each) // 16384, length // 64)
  cut(plan, length, max(busy, cover(length, LONGEST_RUN)), 1)
  plan[2] = (seen.rows or each == 1) and 1 or cover(plan.share, 8)
  return plan
end

---@param group integer
---@param seen offload.ReductionLayout
---@param share? integer
---@return offload.WalkPlan
local function along_on_gpu(group, seen, share)
  local all, blocks, length = bits_for(group), seen.outer * seen.folds, seen.length
  local wanted = bits_for(seen.inner)
  -- Starting costs a work-item as much as many elements do, so it gets 64 unless that leaves the device idle.
  local small = blocks * seen.inner * length < 1 << 22
  local each, widest = small and 4 or 6, small and 3 or 6
  -- At least eight work-items read side by side.
  local y_bits = min(max(3 - wanted, bits_for((share or length) + 1) - 1 - each, 0), all - min(wanted, widest, all))
  local x_bits = min(wanted, all - y_bits)
  local columns, depth = cover(seen.inner, 1 << x_bits), cover(blocks, group >> x_bits + y_bits)
  local range = { columns * group, 1, depth, group = { group, 1, 1 } }
  local busy = min(1024 // (columns * depth), length >> y_bits + 6)
  return cut({ walk = "along", range = range, share = share, x_bits, y_bits }, length,
    max(busy, cover(length, LONGEST_RUN << y_bits)), 16 << y_bits)
end

---@param device offload.Device
---@param group integer
---@param seen offload.ReductionLayout
---@param share? integer
---@return offload.WalkPlan
local function on_gpu(device, group, seen, share)
  local length, inner = seen.length, seen.inner
  if share or seen.whole or seen.outer * seen.folds * inner == 1 then return along_on_gpu(group, seen, share) end
  if length < 8 or length < 32 and inner >= 8 then return plans.across(device, group, seen) end
  -- Work-items that shared a short row would waste most of each load.
  local slabs = walks.SLAB_SHARE * group // (length * inner)
  if seen.in_order and inner < 8 and length < 128 and slabs > 0 then
    local range = { cover(seen.outer, slabs) * group, group = group }
    return { walk = "slabs", range = range, pieces = 1, share = length, slabs }
  end
  return along_on_gpu(group, seen)
end

---@param device offload.Device
---@param group integer
---@param seen offload.ReductionLayout
---@param share? integer the elements of a piece, if the caller needs a certain number
---@param positions? boolean a total has a position, which makes a CPU's lanes slow to combine at the end of a row
---@return offload.WalkPlan
function plans.choose(device, group, seen, share, positions)
  if programs.tuning[device].gpu then return on_gpu(device, group, seen, share) end
  local blocks, length = seen.outer * seen.folds, seen.length
  local is_short = length < (positions and 256 or 32) and blocks > 1 and not seen.whole
  if not seen.rows or is_short then return plans.across(device, group, seen, share) end
  local range = { group, 1, blocks, group = { group, 1, 1 } }
  return cut({ walk = "along", range = range, share = share, 0, 0 }, length,
    max(min(256 // blocks, length // 16384), cover(length, LONGEST_RUN * group)), 4 * group)
end

return plans
