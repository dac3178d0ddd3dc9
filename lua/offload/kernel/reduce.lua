--- dev:reduce. Each work-item combines the results at its share of the points, and a reduction of
--- an array combines the work-items' totals. The shares depend only on the range and the device.
local core = require "offload.core"
local Call = require "offload.kernel.calls"
local check_options = require "offload.compute.options"
local families = require "offload.kernel.families"
local ir = require "offload.kernel.ir"
local nodes = require "offload.kernel.nodes"
local numbers = require "offload.kernel.numbers"
local programs = require "offload.compute.programs"
local types = require "offload.compute.types"
local values = require "offload.kernel.values"

-- The last axis is cut into parts, and neighbouring work-items take neighbouring points of a part.
local LOOPS = [[
  $T total = $start;
  $I lanes = get_global_size(0), part = (columns + get_global_size(1) - 1) / get_global_size(1);
  $I first = get_global_id(1) * part, end = min((long)first + part, columns);
  for (long row = get_global_id(2); row < rows; row += get_global_size(2))
  for ($I at = first; at < end; at += lanes) {
  $I column = at + ($I)get_global_id(0);
  if (column >= end) continue;
$body  }
  totals[(get_global_id(2) * get_global_size(1) + get_global_id(1)) * lanes + get_global_id(0)] = total;
]]

--- As for arrays, a NaN beats every number.
local OPERATIONS = {
  sum = { real = "0", integer = "0", combine = "total += $1;" },
  min = { real = "INFINITY", integer = "LONG_MAX", combine = "if ($1 < total || $1 != $1) total = $1;" },
  max = { real = "-INFINITY", integer = "LONG_MIN", combine = "if ($1 > total || $1 != $1) total = $1;" },
}

---@param name string
---@param member offload.Member
---@return offload.Type
local function total_type(name, member)
  if member.result ~= "real" then return types.all.i64 end
  return name == "sum" and types.widest_float(member.family.device) or member.real
end

---@type table<string, offload.Shell>
local SHELLS = {}
for name, operation in pairs(OPERATIONS) do
  SHELLS[name] = {
    name = name,
    finish = function(t, results)
      local result = numbers.number(t, values.usable(results[1] or values.NIL, "its result"), "reduce")
      t.result = result.kind
      ir.add(t, { op = "result", result })
    end,
    prepare = function(plan) plan.place, plan.result = ", in a reduction", operation.combine end,
    source = function(code, member)
      local of = total_type(name, member)
      local body = programs.fill(LOOPS, {
        T = name == "sum" and of.kind == "i" and "ulong" or of.value, start = operation[member.result or "integer"],
        I = code.offsets, body = code.body,
      })
      return families.kernel_source(code, member, body, "long rows", "long columns",
        ("global %s *totals"):format(of.value))
    end,
  }
end

---@param call offload.Call
---@return integer rows
---@return integer columns
local function rows_and_columns(call)
  local rows = 1
  for axis = 1, #call.sizes - 1 do rows = rows * call.sizes[axis] end
  return rows, call.sizes[#call.sizes] or 1
end

--- How many work-items share a part of a row, how many parts a row has, and how many rows are taken at once.
---@param call offload.Call
---@return integer[]
local function share_out(call)
  local rows, columns = rows_and_columns(call)
  local gpu = programs.tuning[call.device].gpu
  local function within(count, most) return math.max(1, math.min(count, most)) end
  local lanes, items = within(columns, gpu and 256 or 64), gpu and 1 << 18 or 1 << 14
  local parts = within(columns // (lanes * (gpu and 8 or 64)), items // lanes)
  return { lanes, parts, within(rows, items // (lanes * parts)) }
end

---@param device offload.Device
---@param name "sum"|"min"|"max"
---@param range any
---@param fn function
---@param options? table
---@return any
return function(device, name, range, fn, options)
  if not SHELLS[name] then core.fail(('reduce takes "sum", "min" or "max", got %s'):format(name)) end
  local own = values.copy(check_options(options, "out name real checks fast_math"))
  local out = own.out
  own.out = nil
  local family, call = families.find(device, fn, own, SHELLS[name]), Call.new(device, fn, range)
  if call.group[1] then core.fail "a reduction's range has no group" end
  call.coordinates = { "column", "row" }
  local member = families.select(family, call)
  local shares = share_out(call)
  local of = total_type(name, member)
  local totals = device:empty(shares[1] * shares[2] * shares[3], of.name) -- a fault may leave some unwritten
  function call.native_range() return shares end
  function call.extend(self, arguments, now)
    local rows, columns = rows_and_columns(self)
    if name ~= "sum" and rows * columns == 0 then core.fail(("%s of an empty range has no value"):format(name)) end
    if total_type(name, now) ~= of then core.fail "a captured reduction cannot change between integers and floats" end
    table.move({ rows, columns, totals }, 1, 3, #arguments + 1, arguments)
  end
  nodes.launch(family, call)
  local _ <close> = not core.capturing() and totals or nil
  return totals[name](totals, { out = out })
end
