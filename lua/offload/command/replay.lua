-- `offload replay`: runs a recording again, and compares the results.
local offload = require "offload"
local parse = require "offload.arguments"

local DIFFERS = 1

local HELP = [=[
Usage: offload replay FILE [OPTIONS]

Runs each recorded launch from its recorded memory, and compares what it leaves.
The exit status is 1 if anything differs.

Options:
  -d, --device SELECTOR    the default is the recorded device, if this machine has it
  -k, --kernel NAME        only the launches of this kernel
  -g, --group X[,Y[,Z]]    another group size, for launches of as many dimensions
  -s, --source FILE        take the kernels that this file defines from it
  -r, --repeat N           time N more runs of each launch
  -t, --tolerance LIMIT    the relative error allowed in floats; 0 asks for the same bits
  -h, --help               show this text]=]

---@param text string
---@return integer[]?
local function to_group(text)
  local sizes = {}
  for size in (text .. ","):gmatch "([^,x]*)[,x]" do
    if not size:find "^%d+$" then return nil end
    sizes[#sizes + 1] = tonumber(size)
  end
  return #sizes <= 3 and sizes or nil
end

---@param text string
---@return number?
local function to_amount(text)
  local number = tonumber(text)
  return number and number >= 0 and number or nil
end

---With every digit, since the two may differ in the last.
---@param number number
---@return string
local function digits(number)
  return (math.type(number) == "float" and "%.17g" or "%d"):format(number)
end

---@param report offload.ReplayReport
local function print_report(report)
  for i, timing in ipairs(report.timings) do
    if i == 1 then print(("%-24s %9s %13s %13s"):format("kernel", "launches", "total ms", "mean us")) end
    print(("%-24s %9d %13.3f %13.3f")
      :format(timing.kernel, timing.launches, timing.seconds * 1e3, timing.seconds * 1e6 / timing.launches))
  end
  local first = report.difference
  if first then
    print(("launch %d of '%s', %s, element %d: recorded %s, got %s")
      :format(first.launch, first.kernel, first.place, first.index, digits(first.expected), digits(first.got)))
  end
  local verdict = first and ("%d differ"):format(report.differing)
    or report.max_error == 0 and "all match exactly" or "all match within the tolerance"
  print(("%d launch%s%s: %s%s"):format(report.launches, report.launches == 1 and "" or "es",
    report.device and " on " .. report.device or "", verdict,
    report.max_error > 0 and ("; the largest relative error is %.3g"):format(report.max_error) or ""))
end

---@param arguments string[]
---@return integer status
return function(arguments)
  local given, misused = parse(HELP, arguments)
  if #given ~= 1 then misused "expected one recording" end
  local function read(name, convert)
    return given[name] and (convert(given[name]) or misused(("--%s cannot be '%s'"):format(name, given[name])))
  end
  local report = offload.replay(given[1], {
    device = given.device, kernel = given.kernel, source = given.source, group = read("group", to_group),
    times = read("repeat", function(text) return math.tointeger(to_amount(text)) end),
    tolerance = read("tolerance", to_amount),
  })
  print_report(report)
  return report.ok and 0 or DIFFERS
end
