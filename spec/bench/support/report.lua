-- What every benchmark uses: timing, running a peer, and printing a figure beside its baseline.
-- Benchmarks run from the repository's root.
local offload = require "offload"
local shell = require "spec.support.shell"

local report = { quote = shell.quote }

local BUILD = os.getenv "OFFLOAD_BUILD" or "build"
local PEER_SECONDS = 120

---@param values number[]
---@return number
function report.median(values)
  local sorted = table.move(values, 1, #values, 1, {})
  table.sort(sorted)
  return (sorted[(#sorted + 1) // 2] + sorted[#sorted // 2 + 1]) / 2
end

---@generic K
---@param turns table<K, number>[] the same figures, from each turn
---@return table<K, number> medians
function report.medians(turns)
  local medians = {}
  for name in pairs(turns[1]) do
    local samples = {}
    for turn, figures in ipairs(turns) do samples[turn] = figures[name] end
    medians[name] = report.median(samples)
  end
  return medians
end

---@param values number[]
---@return number
function report.geometric_mean(values)
  local sum = 0
  for _, value in ipairs(values) do sum = sum + math.log(value) end
  return math.exp(sum / #values)
end

---Median seconds of `work`, which must wait for the device, after one call to warm up.
---@param work fun()
---@param options? { rounds: integer?, per: number? } `per` operations are done by one call
---@return number seconds
function report.time(work, options)
  options = options or {}
  local samples = {}
  work()
  for round = 1, options.rounds or 9 do
    local start = offload.clock()
    work()
    samples[round] = offload.clock() - start
  end
  return report.median(samples) / (options.per or 1)
end

---The same for several works, which take turns, since a driver's cost drifts from second to second.
---@generic K
---@param works table<K, fun()>
---@param options { rounds: integer, per: number }
---@return table<K, number> seconds
function report.time_in_turns(works, options)
  local turns = {}
  for round = 1, options.rounds do
    turns[round] = {}
    for name, work in pairs(works) do turns[round][name] = report.time(work, { rounds = 1, per = options.per }) end
  end
  return report.medians(turns)
end

---Runs a command that prints lines of `name number`. One that cannot run here gives no
---figures, and its last line of output is shown as the reason.
---@param words (string|number)[] the program and its arguments
---@param environment? table<string, string|number>
---@return table<string, number> figures
function report.command(words, environment)
  local line = { "env" }
  for name, value in pairs(environment or {}) do
    line[#line + 1] = report.quote(name .. "=" .. value)
  end
  line[#line + 1] = "timeout " .. PEER_SECONDS
  for _, word in ipairs(words) do line[#line + 1] = report.quote(word) end
  local pipe = assert(io.popen(table.concat(line, " ") .. " 2>&1"))
  local figures, last = {}, "no output"
  for text in pipe:lines() do
    local name, value = text:match "^(%S+)%s+(%S+)$"
    if name and tonumber(value) then figures[name] = tonumber(value) else last = text end
  end
  if not pipe:close() then
    print(("  (%s: %s)"):format(table.concat(words, " ", 1, math.min(#words, 2)), last))
  end
  return figures
end

---@param name string
---@return string path of what is built from spec/bench/NAME.c
function report.built(name) return ("%s/spec/bench/%s"):format(BUILD, name) end

---Opens the module built from spec/bench/NAME.c with these arguments. Nil if it was not built.
---@param name string
---@param ... any
---@return function?
function report.module(name, ...)
  local open = package.loadlib(report.built(name), "luaopen_baseline")
  return open and open(...)
end

---Figures from the program built from spec/bench/NAME.c.
---@param name string
---@param arguments? (string|number)[]
---@param environment? table<string, string|number>
---@return table<string, number>
function report.c(name, arguments, environment)
  return report.command({ report.built(name), table.unpack(arguments or {}) }, environment)
end

---Figures from spec/bench/NAME.py, run by $PYTHON, or else by the first interpreter that has
---`module`.
---@param name string
---@param module string what the script needs: "scipy"
---@param arguments? (string|number)[]
---@param environment? table<string, string|number>
---@return table<string, number>
function report.python(name, module, arguments, environment)
  local python = shell.python(module)
  if not python then return {} end
  return report.command({ python, ("spec/bench/%s.py"):format(name), table.unpack(arguments or {}) }, environment)
end

---@param title string
function report.section(title)
  print(("\n%s"):format(title))
  io.stdout:flush()
end

---Says that a device or a peer is missing, so that `name` has no figure.
---@param name string
---@param what string
function report.absent(name, what) print(("  %-44s absent: %s"):format(name, what)) end

---The first device that matches, or nil after reporting `name` as absent.
---@param selector string
---@param name string
---@return table?
function report.device(selector, name)
  local device = offload.devices(selector)[1]
  if not device then report.absent(name, "no device matches " .. selector) end
  return device
end

local function show(value, unit)
  if unit then return ("%.4g %s"):format(value, unit) end
  if value >= 1 then return ("%.3g s"):format(value) end
  if value >= 1e-3 then return ("%.4g ms"):format(value * 1e3) end
  return ("%.4g us"):format(value * 1e6)
end

---@class report.Row
---@field name string
---@field ours number seconds, unless there is a `unit`
---@field baseline number? nil when the peer is absent
---@field against string? the baseline's name; without it the figure stands alone
---@field unit string? for figures that are not seconds
---@field rate boolean? more is better, as with GB/s
---@field at_most number? target: ours costs at most this many times the baseline
---@field at_least number? target: ours is at least this many times as fast as the baseline

---Prints one figure.
---@param row report.Row
---@return number? speed how many times as fast as the baseline ours is
function report.row(row)
  local line, speed = ("  %-44s %12s"):format(row.name, show(row.ours, row.unit)), nil
  if row.baseline then
    speed = row.rate and row.ours / row.baseline or row.baseline / row.ours
    line = ("%s  %-16s %12s"):format(line, row.against, show(row.baseline, row.unit))
    local limit = row.at_most or row.at_least
    if row.at_most then
      line = ("%s  %7.2fx the cost"):format(line, 1 / speed)
    else
      line = ("%s  %7.2fx as fast "):format(line, speed)
    end
    if limit then
      local met = speed >= (row.at_most and 1 / limit or limit)
      line = ("%s  target %s %g: %s"):format(line, row.at_most and "<=" or ">=", limit, met and "met" or "MISSED")
    end
  elseif row.against then
    line = ("%s  %-16s %12s"):format(line, row.against, "absent")
  end
  print(line)
  io.stdout:flush()
  return speed
end

return report
