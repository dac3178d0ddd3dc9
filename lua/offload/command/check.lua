-- `offload --check`: runs the same command line again under Oclgrind, and sums up its log.
local process = require "offload.command.process"

---Set in the second process, to the selector of Oclgrind's device.
local INSIDE = "OFFLOAD_CHECK_DEVICE"
local SIMULATED_BYTES = 2 << 30
local INTERRUPTED = 130

---@param word string
---@return string
local function shell_word(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

---A script that names another device would escape the check. Only `host` stays itself, since
---its arrays are how a script holds host memory.
---@param run fun(): string
---@param selector string
---@return string outcome
local function run_inside(run, selector)
  process.end_with_parent()
  assert(process.set_variable("OFFLOAD_DEVICE", selector))
  local offload = require "offload"
  local find = offload.device
  rawset(offload, "device", function(wanted)
    return find(type(wanted) == "string" and wanted:lower():find "^host" and wanted or selector)
  end)
  local outcome = run()
  if outcome == "ok" and find(selector):counters().launches == 0 then
    io.stderr:write "offload --check: no kernel ran on Oclgrind's device, so nothing was checked\n"
  end
  return outcome
end

---@class offload.command.Fault
---@field text string
---@field count integer
---@field item string? the first work-item that made it

---One entry of the log as a line, without the addresses that tell equal faults apart.
---@param entry string
---@return string
local function summarise(entry)
  local title = entry:match "[^\n]*":gsub(" at (%a+) memory address 0x%x+", " in %1 memory"):gsub("0x%x+", "...")
  if title:find "^OCLGRIND FATAL ERROR" then title = "Oclgrind failed: " .. (entry:match "\n([^\n]*)" or "") end
  local lines = {}
  for line in entry:gmatch "At line (%d+)" do
    if line ~= lines[1] then lines[#lines + 1] = line end
  end
  table.sort(lines, function(a, b) return tonumber(a) < tonumber(b) end)
  -- A kernel that takes views is entered through a twin, whose name ends in a dot.
  local kernel = entry:match "Kernel: ([%w_]+)"
  return ("%s%s: %s"):format(kernel and ("kernel '%s'"):format(kernel) or "host",
    lines[1] and (lines[2] and ", lines " or ", line ") .. table.concat(lines, " and ") or "",
    title:sub(1, 1):lower() .. title:sub(2))
end

---An entry starts with a line at the margin, after an empty one.
---@param log string
---@return offload.command.Fault[]
local function read_faults(log)
  local faults, known = {}, {}
  for entry in ("\n\n" .. log):gsub("\n\n+(%S)", "\0%1"):gmatch "\0([^\0]*)" do
    if not entry:find "^Oclgrind: %d+ errors generated" then
      local text = summarise(entry)
      if not known[text] then
        known[text] = { text = text, count = 0, item = entry:match "Global(%([%d,]+%))" }
        faults[#faults + 1] = known[text]
      end
      known[text].count = known[text].count + 1
    end
  end
  return faults
end

---The log is descriptor 9.
---@return string
local function command_line()
  local first = 0
  while arg[first - 1] do first = first - 1 end
  local words = { "oclgrind", "--data-races", "--global-mem-size", tostring(SIMULATED_BYTES),
    "--log", "/proc/self/fd/9", process.executable() or arg[first] }
  table.move(arg, first + 1, #arg, #words + 1, words)
  for i, word in ipairs(words) do words[i] = shell_word(word) end
  return table.concat(words, " ")
end

---@return integer status
local function run_outside()
  if not os.execute "command -v oclgrind >/dev/null" then
    io.stderr:write "offload: --check needs Oclgrind; install Debian's package oclgrind\n"
    return 1
  end
  -- An array from the pool has spare bytes, in which an overrun would go unseen.
  for name, value in pairs { [INSIDE] = "opencl:0", OFFLOAD_POOL = "0", ONEAPI_DEVICE_SELECTOR = "opencl:*" } do
    assert(process.set_variable(name, value))
  end
  local log_path = os.tmpname()
  local log <close> = assert(io.open(log_path, "rb"))
  -- The log loses its name first, so that it is not left behind if this process is killed.
  local _, how, status = os.execute(("exec 9>%s; rm %s; exec %s")
    :format(shell_word(log_path), shell_word(log_path), command_line()))
  local faults = read_faults(log:read "a")
  for _, fault in ipairs(faults) do
    io.stderr:write(("%s (%d time%s%s)\n"):format(fault.text, fault.count, fault.count == 1 and "" or "s",
      fault.item and ", first by work-item " .. fault.item or ""))
  end
  local verdict = #faults > 0 and ("found %d fault%s"):format(#faults, #faults == 1 and "" or "s")
    or status == 0 and "found no bad access or race"
    or "the script failed, and no other fault was found"
  io.stderr:write(("offload --check: %s\n"):format(verdict))
  if how == "signal" then return status == 2 and INTERRUPTED or 1 end
  return status == 0 and #faults > 0 and 1 or status --[[@as integer]]
end

---@param run fun(): string runs the script, and gives its outcome
---@return string outcome
return function(run)
  local selector = os.getenv(INSIDE)
  if selector then return run_inside(run, selector) end
  os.exit(run_outside(), true)
end
