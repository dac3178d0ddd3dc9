-- Past a limit the refusal names it, and takes little memory and little time.
local harness = require "spec.support.harness"

local RUNNER = [[
  local cases = assert(loadfile "spec/support/past_limits.lua")(...)
  if os.getenv "OFFLOAD_SANITIZER" then cases["bytes of an array that the system refuses"] = nil end
  local refused = 0
  for name, case in pairs(cases) do
    local ok, message = pcall(case[2])
    if not ok and message:find(case[1], 1, true) then
      refused = refused + 1
    else
      print(name .. ": " .. tostring(message):sub(1, 300))
    end
    collectgarbage()
  end
  print(refused .. " refused")
]]

-- The caps are the whole child's. Its time is CPU time, so a busy machine does not count.
local function run_capped(source, mebibytes)
  local folder = harness.folder()
  local caps = ("ulimit -v %d; ulimit -t 30;"):format((mebibytes or 1024) * 1024)
  if os.getenv "OFFLOAD_SANITIZER" then caps = "" end -- shadows take terabytes
  local command = "%s OFFLOAD_THREADS=2 lua5.4 %s %s; status=$?; rm -r %s; exit $status"
  return harness.shell(command:format(caps, harness.write(folder .. "/main.lua", source), folder, folder))
end

describe("under a cap of 1 GiB", function()
  it("input past each limit is refused", function()
    local output, status = run_capped(RUNNER)
    assert.equal(0, status, output)
    assert.is_true((tonumber(output:match "^(%d+) refused\n$") or 0) >= 39, output)
  end)

  it("a chain of expressions has no limit", function()
    assert.same({ "20000.0\n", 0 }, { run_capped [[
      local x = require "offload".device "host":zeros(1)
      for _ = 1, 20000 do x = x + 1 end
      print(x[1])
    ]] })
  end)
end)

describe("a process's exports", function()
  it("are refused past their limit, until one ends", function()
    assert.same({ "", 0 }, { harness.shell(harness.build .. "/spec/c/ledger") })
  end)
end)

describe("a graph that outgrows memory within the limits", function()
  it("is an error, even as the process's first", function()
    if os.getenv "OFFLOAD_SANITIZER" then return pending "a sanitizer cannot run under a cap" end
    local output, status = run_capped([[
      local dev = require "offload".device "host"
      local x = dev:empty(1)
      local graph = dev:graph(function() x:fill(1) end)
      print(pcall(function()
        for _ = 1, 25 do graph = dev:graph(function() graph:run(); graph:run() end) end
      end))
    ]], 48)
    assert.matches("^false\t.*memory", output)
    assert.equal(0, status)
  end)
end)
