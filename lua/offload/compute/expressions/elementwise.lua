--- The one kernel that computes a whole expression into an array.
local core = require "offload.core"
local access = require "offload.compute.expressions.access"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"

local cached, tuning, math_type, unpack = programs.cached, programs.tuning, math.type, table.unpack

local elementwise = {}

-- From this size a GPU's work-item takes four elements, with vector loads.
local WIDE_SIZE = 1 << 16

local DENSE = [[
kernel void elementwise($parameters, global $stored *out) {
  long i = get_global_id(0);
  $T x;
  FETCH(x, i)
  $store
}
]]

-- Alignment is tested here, since a param may come to hold any view.
local WIDE = [[
kernel void elementwise_wide($parameters, global $stored *out, long size) {
  long quad = get_global_id(0);
  if (quad < size / 4 && ALIGNED && (size_t)out % $bytes == 0) {
    $T4 x;
    FETCH4(x, quad)
    $store4
    return;
  }
  for (long i = 4 * quad; i < min(4 * quad + 4, size); i++) {
    $T x;
    FETCH(x, i)
    $store
  }
}
]]

local STRIDED = [[
kernel void elementwise($parameters$out) {
  long at0 = get_global_id(0), row = get_global_id(1), i = row * size0 + at0;
  $locate
  $store
}
]]

---@param device offload.Device
---@param form offload.Form
---@param key string
---@return { plain: offload.Kernel, wide: offload.Kernel? }
local function build(device, form, key)
  local source, of = access.source(form, key, tuning[device].gpu), form.type
  local values = {
    parameters = source.parameters, stored = of.stored, T = of.value, T4 = of.value .. "4", bytes = 4 * of.size,
    store = types.store(of, "out", source.target or "i", source.locate and source.value or "x"),
    store4 = types.store(of, "out", "quad", "x", 4),
    locate = source.locate, out = source.target and "" or (", global %s *out"):format(of.stored),
  }
  local template = source.locate and STRIDED or source.wide and DENSE .. WIDE or DENSE
  local program <close> = programs.build(device, source.definitions .. programs.fill(template, values))
  return { plain = program.elementwise, wide = source.wide and program.elementwise_wide or nil }
end

--- Computes the form over its operands into an array of its type and of this shape.
---@param device offload.Device
---@param form offload.Form
---@param operands table a list, with `launch` if it comes from params.bind
---@param shape offload.SharedShape
---@param out any a contiguous array or a param, unless there is `target`
---@param target? offload.Leaf a strided array
---@return any node in a capture
function elementwise.run(device, form, operands, shape, out, target)
  local size = shape.size
  if size == 0 and not core.capturing() then return nil end -- a graph's shape does not depend on sizes
  local key, arguments, inner = access.bind(operands, shape, target)
  if target and key == "" then
    local dense <close> = core.result(device, shape.sizes, form.type.name)
    elementwise.run(device, form, operands, shape, dense)
    return target.argument:copy(dense)
  end
  local wide = not inner and size >= WIDE_SIZE and tuning[device].gpu
  local variant = wide and "wide" or "plain"
  local kernel, launch = cached(form, device, key, build, form, key)[variant], operands.launch
  if launch then
    function launch.kernel_for(other) return cached(other, device, key, build, other, key)[variant] end
  end
  if not target then arguments[#arguments + 1] = out end
  if inner then return kernel({ inner, size // math.max(inner, 1) }, unpack(arguments)) end
  if not wide then return kernel(size, unpack(arguments)) end
  arguments[#arguments + 1] = size
  return kernel((size + 3) // 4, unpack(arguments))
end

local PLAIN_KEYS = setmetatable({}, { __index = function(keys, count)
  keys[count] = ("."):rep(count)
  return keys[count]
end })

--- The same, and quicker, where the operands are distinct and laid out like the result.
---@param device offload.Device
---@param form offload.Form
---@param operands any[]
---@param shape offload.SharedShape
---@param out offload.Array
function elementwise.run_plain(device, form, operands, shape, out)
  local size, count = shape.size, #operands
  if size == 0 or size >= WIDE_SIZE then return elementwise.run(device, form, operands, shape, out) end
  local key, built = PLAIN_KEYS[count], form.built[device]
  local kernel = (built and built[key] or cached(form, device, key, build, form, key)).plain
  -- The shortest expressions are the most common, and a table would be a good part of their cost.
  if count == 2 or count == 3 then
    local a, b, c = operands[1], operands[2], operands[3]
    a, b = math_type(a) and a or a.argument, math_type(b) and b or b.argument
    if count == 2 then return kernel(size, a, b, out) end
    return kernel(size, a, b, math_type(c) and c or c.argument, out)
  end
  local arguments = {}
  for i = 1, count do
    local operand = operands[i]
    arguments[i] = math_type(operand) and operand or operand.argument
  end
  arguments[count + 1] = out
  kernel(size, unpack(arguments))
end

return elementwise
