-- offload.profile, `offload --profile` and `offload --check`.
local harness = require "spec.support.harness"
local json = require "dkjson"
local offload = require "offload"
local slow = require "spec.support.slow"

local COMMAND = "timeout 120 " .. harness.build .. "/bin/offload"

-- Returns the trace's slices, each with the names of its device and track.
local function read_trace(path)
  local trace, _, problem = json.decode(harness.read(path))
  assert(trace, problem)
  local names, slices = {}, {}
  for _, event in ipairs(trace.traceEvents) do
    local track = event.pid .. ":" .. event.tid
    if event.ph == "M" then
      names[event.name .. track] = event.args.name
    else
      event.device, event.track = names["process_name" .. track], names["thread_name" .. track]
      slices[#slices + 1] = event
    end
  end
  return slices
end

-- Profiles `fn`; returns the slices, what was printed, and what pcall gave.
local function profiled(fn, ...)
  local path, print, printed = harness.folder() .. "/trace.json", _G.print, ""
  _G.print = function(text) printed = printed .. text end
  local results = { pcall(offload.profile, path, fn, ...) }
  _G.print = print
  return read_trace(path), printed, results
end

local function named(slices, name)
  local found = {}
  for _, slice in ipairs(slices) do
    if slice.name == name then found[#found + 1] = slice end
  end
  return found
end

local function next_line() return "spec/core/profile/profile_spec.lua:" .. debug.getinfo(2, "l").currentline + 1 end

harness.each_device("a profile", function(dev)
  local program = slow.program(dev)

  it("has device times, a track for each queue, and the Lua line of each command", function()
    local a, b, queue = dev:zeros(6, "i32"), dev:zeros(6, "i32"), dev:queue()
    program().add({ 6, group = 3 }, a, 1)
    program().copy_late(1, b, a, 1)
    local lines, began = {}, offload.clock()
    local slices, printed, results = profiled(function(amount)
      lines.add = next_line()
      program().add({ 6, group = 3 }, a, amount)
      lines.copy_late = next_line()
      queue:launch(program().copy_late, 1, b, a, slow.rounds)
      lines.fill = next_line()
      coroutine.wrap(function() b:slice(2, 6):fill(1) end)()
      return b:bytes():byte()
    end, 4)
    local elapsed = (offload.clock() - began) * 1e6
    assert.same({ true, 5 }, results)
    for name, line in pairs(lines) do assert.equal(line, named(slices, name)[1].args.line) end
    local add, late, download = named(slices, "add")[1], named(slices, "copy_late")[1], named(slices, "download")[1]
    assert.same({ "queue 0", { 6 }, { 3 } }, { add.track, add.args.range, add.args.group })
    assert.same({ "transfers", 24 }, { download.track, download.args.bytes })
    assert.matches("^queue [1-9]", late.track)
    assert.truthy(late.device:find(dev.id, 1, true))
    -- Ten million dependent steps take any device more than a millisecond, though submitting them does not.
    assert.is_true(late.dur > 1000 and late.dur <= elapsed, late.dur)
    assert.matches("^kernel +device +launches[^\n]*\n[%w_]+ +[%w_:]+ +1 .*%%$", printed)
    assert.truthy(printed:find "\ncopy_late " and printed:find "\nadd ", printed)
  end)

  it("shows every launch of a graph, in order, however many", function()
    local a = dev:zeros(1, "i32")
    local graph = dev:graph(function() program().add(1, a, 1) end)
    local slices, printed = profiled(function() graph:run(600) end)
    assert.same({ 600, 600 }, { #slices, a[1] })
    for i = 2, #slices do assert.is_true(slices[i].ts >= slices[i - 1].ts) end
    assert.matches("\nadd +%S+ +600 ", printed)
  end)
end)

describe("a long profile", function()
  it("keeps its precision on a device whose long intervals are coarse", function()
    local command = "OFFLOAD_DEVICE=host timeout 120 " .. harness.build .. "/spec/c/profile/long"
    assert.same({ "", 0 }, { harness.shell(command) })
  end)
end)

describe("a profile", function()
  local host = offload.device "host"
  harness.check_leaks()

  it("is written when the function fails, whose error goes on", function()
    local problem = {}
    local slices, _, results = profiled(function()
      host:zeros(4)
      error(problem)
    end)
    assert.same({ "fill", false, true }, { slices[1].name, results[1], results[2] == problem })
  end)

  it("keeps any file name as text, and follows coroutines to it", function()
    local chunk = load("local host = ...; host:zeros(4)", '=a"b\\c\n\xff\u{e9}')
    local slices = profiled(function() assert(coroutine.resume(coroutine.create(chunk), host)) end)
    assert.equal('a"b\\c\n\u{fffd}\u{e9}:1', slices[1].args.line)
  end)

  it("says when the file cannot be written", function()
    harness.raises(function() offload.profile("/nonexistent/trace", error) end, "/nonexistent/trace")
    harness.raises(function() offload.profile("/dev/full", function() end) end, "/dev/full", "space")
    harness.raises(function() offload.profile(harness.folder() .. "/trace") end, "function")
  end)

  it("comes from the command, however the script ends", function()
    for ending, expected in pairs { [""] = 0, ["os.exit(3)"] = 3, ["error 'stop'"] = 1 } do
      local folder = harness.folder()
      harness.write(folder .. "/s.lua", [[
        local dev = require "offload".device "host"
        dev:kernel "kernel void k(global int *a) { *a += 1; }"(1, dev:zeros(1, "i32"))
      ]] .. ending)
      local output, status = harness.shell(("%s --profile %s/trace.json %s/s.lua"):format(COMMAND, folder, folder))
      assert.equal(expected, status, output)
      assert.matches("\nk +host:0 +1 ", output)
      assert.matches("s%.lua:2$", named(read_trace(folder .. "/trace.json"), "k")[1].args.line)
    end
  end)
end)

describe("offload --check", function()
  if select(2, harness.shell "command -v oclgrind") ~= 0 then return pending "Oclgrind is not installed" end
  if os.getenv "LD_PRELOAD" then return pending "Oclgrind and a sanitizer cannot both be preloaded" end

  local function check(launches, arguments)
    local path = harness.write(harness.folder() .. "/it's.lua", [[
      local dev = require "offload".device "*:gpu"
      local a, prog = dev:zeros(9, "i32"), dev:program [=[
        kernel void overrun(global int *a) {
          a[a[0] + get_global_id(0) + 1] = 1;
        }
        kernel void race(global int *a) {
          local int shared[4];
          shared[get_local_id(0)] = a[get_local_id(0)];
          a[4 + get_local_id(0)] = shared[3 - get_local_id(0)];
        }
      ]=]
    ]] .. launches)
    return harness.shell(("%s --check %s %s"):format(COMMAND, harness.quote(path), arguments or ""))
  end

  it("passes a sound script, with its arguments, output and status", function()
    local output, status = check("prog.overrun(8, a); print(a[9], ...)", "'a b' '$HOME'")
    assert.same({ "1\ta b\t$HOME\noffload --check: found no bad access or race\n", 0 }, { output, status })
    assert.equal(7, select(2, check "prog.overrun(8, a); os.exit(7)"))
  end)

  it("reports a race by its kernel lines, also through a view", function()
    local output, status = check "prog.race({ 4, group = 4 }, a:slice(2, 9))"
    assert.equal(1, status)
    assert.matches("kernel 'race', lines 6 and 7: read%-write data race in local memory", output)
  end)

  it("reports a write just past an array's end", function()
    local output, status = check "prog.overrun(9, a)"
    assert.equal(1, status)
    assert.truthy(output:find("kernel 'overrun', line 2: invalid write of size 4 in global memory "
      .. "(1 time, first by work-item (8,0,0))", 1, true), output)
  end)

  it("names the true work-item in a range that no group divides", function()
    local output = check 'dev:parfor("float *x", "x[(int)x[0] + i] = 0")(1001, dev:zeros(1000))'
    assert.matches("first by work%-item %(1000,0,0%)", output)
  end)

  it("does not pass a script whose launch was refused", function()
    local output, status = check 'dev:parfor("float *x", "x[i] = 1")(1001, dev:zeros(1000))'
    assert.equal(1, status)
    assert.matches("out of bounds.*offload %-%-check: the script failed", output)
  end)

  it("says when no kernel ran", function()
    assert.matches("nothing was checked", (check ""))
  end)
end)
