--- A transform as a list of launches, each of which reads what the one before it wrote.
local core = require "offload.core"

---@class offload.FourierStep its list part has the arguments after `scale`
---@field kernel offload.Kernel|function
---@field range any
---@field size integer the elements that it writes
---@field type offload.Type theirs
---@field scale? number a factor of its results; a library's kernel has no such parameter
---@field buffer? integer which array it writes, where 0 is the result

---@class offload.FourierPlan
---@field device offload.Device
---@field type offload.Type the complex type that it works in
---@field bytes integer of the tables that it holds
---@field part_bytes? integer how much of an array to take through all its passes at a time
---@field [integer] offload.FourierStep

local steps = {}

--- Gives each step an array to write, so that few are needed and those stay in the cache.
---@param plan offload.FourierPlan
function steps.share_buffers(plan)
  local owners = { [0] = plan[#plan] }
  plan[#plan].buffer = 0
  for i = #plan - 1, 1, -1 do
    local step, at = plan[i], 0
    -- A library may destroy its input, so the result is only ever read by our own kernels.
    while owners[at] and (at == plan[i + 1].buffer or owners[at].type ~= step.type or owners[at].size < step.size
      or at == 0 and not plan[i + 1].scale) do
      at = at + 1
    end
    step.buffer, owners[at] = at, owners[at] or step
  end
end

local Buffers = {
  __close = function(buffers)
    for _, buffer in ipairs(buffers) do buffer:close() end
  end,
}

--- The arrays that the steps write, by their `buffer`. Closing the list closes all but the result.
---@param plan offload.FourierPlan
---@param out any
---@return any[]
function steps.allocate(plan, out)
  local buffers = setmetatable({ [0] = out }, Buffers)
  for i = #plan, 1, -1 do
    local step = plan[i]
    buffers[step.buffer] = buffers[step.buffer] or core.workspace(plan.device, step.size, step.type.name)
  end
  return buffers
end

--- Launches the steps. The input and the result are contiguous, and do not overlap.
---@param plan offload.FourierPlan
---@param buffers any[]
---@param input any
---@return any node in a capture
function steps.launch(plan, buffers, input)
  local node
  for i, step in ipairs(plan) do
    local into = buffers[step.buffer]
    if step.scale then
      node = step.kernel(step.range, into, input, step.scale, table.unpack(step))
    else
      -- A cancel may drop the launch before a library's call, but not the call.
      if i > 1 and plan[i - 1].scale then core.erase_if_cancelled(input) end
      node = step.kernel(step.range, into, input, table.unpack(step))
    end
    input = into
  end
  return node
end

---@param plan offload.FourierPlan
---@param out any
---@param input any
---@return any node in a capture
function steps.run(plan, out, input)
  local buffers <close> = steps.allocate(plan, out)
  return steps.launch(plan, buffers, input)
end

return steps
