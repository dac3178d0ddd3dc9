-- Recording launches, and replaying them.
local harness = require "spec.support.harness"
local offload = require "offload"

local COMMAND = harness.shell("realpath " .. harness.build):gsub("\n", "") .. "/bin/offload"
local FIXTURE = "spec/fixtures/version1.recording"

local SOURCE = [=[
  #include "offset.h"
  // In place, through two views that overlap.
  kernel void carry(global const int *from, global int *to, local int *spare, int2 by, global int *none) {
    spare[get_local_id(0)] = by.y;
    if (get_global_id(0) == 0 && !none)
      for (int i = 0; i < 4; i++) to[i] = from[i] + spare[0] * SCALE + OFFSET;
  }
  kernel void wave(global float *x) { x[get_global_id(0)] = sin(x[get_global_id(0)]) * 3; }
  kernel void own_group(global int *out) { out[get_global_id(0)] = get_local_size(0); }
]=]

local function scratch_path() return harness.folder() .. "/saved run" end

local function command(words)
  return harness.shell(("cd %s && timeout 120 %s %s"):format(harness.folder(), COMMAND, words))
end

-- The sources are gone by the time that this returns.
local function build(dev)
  local folder = harness.folder()
  harness.write(folder .. "/offset.h", "#define OFFSET 1")
  local program = dev:program_file(harness.write(folder .. "/k.cl", SOURCE), { defines = { SCALE = 2 } })
  harness.shell("rm -r " .. folder)
  return program
end

harness.each_device("a recording made", function(dev)
  local program = harness.once(function() return build(dev) end)
  local recorded = harness.once(function()
    local path = scratch_path()
    local a, x = dev:array({ 9, 100, 0, 0, 0, 0, 7 }, "i32"), dev:arange(1031)
    local graph = dev:graph(function() program().wave(#x, x) end)
    offload.record(path, function()
      program().carry(2, a:slice(2, 5), a:slice(3, 6), offload.scratch(8), { 0, 5 }, offload.null)
      graph:run(2)
      dev:queue():launch(program().own_group, { 8, group = 4 }, dev:zeros(8, "i32"))
    end)
    assert.same({ 9, 100, 111, 122, 133, 144, 7 }, a:totable())
    return path
  end)

  it("replays to the same bits in a fresh process, with no sources and no cache", function()
    local output, status = harness.shell(("cd / && env -u OFFLOAD_DEVICE OFFLOAD_CACHE_DIR=%s %s replay %s -t 0")
      :format(harness.folder(), COMMAND, harness.quote(recorded())))
    assert.same({ ("4 launches on %s: all match exactly\n"):format(dev.id), 0 }, { output, status })
  end)

  it("holds the headers that only a preprocessor can find", function()
    local folder = harness.folder()
    harness.write(folder .. "/seven.h", "#pragma once\n#define VALUE (7 * SCALE)\n")
    local put = dev:kernel([[
      #define TEXT(name) #name
      #define HEADER(name) TEXT(name.h)
      #if __has_include("seven.h")
      #include HEADER(seven)
      #endif
      kernel void put(global int *x) { *x = VALUE; }
    ]], { include = folder, defines = { SCALE = 2 } })
    offload.record(folder .. "/run", function() put(1, dev:zeros(1, "i32")) end)
    os.remove(folder .. "/seven.h")
    assert.is_true(offload.replay(folder .. "/run", { device = dev }).ok)
  end)

  it("verifies on every other device, within the tolerance", function()
    for _, other in ipairs { offload.device "host", table.unpack(harness.devices()) } do
      local report = offload.replay(recorded(), { device = other })
      assert.same({ true, 4, other.id, other == dev }, { report.ok, report.launches, report.device, report.exact })
      assert.is_true(report.max_error < 1e-5)
    end
  end)

  it("runs one kernel with another group, and shows the first difference", function()
    local report = offload.replay(recorded(), { device = dev.id, kernel = "own_group", group = 2 })
    assert.same({ false, 1, 1 }, { report.ok, report.launches, report.differing })
    assert.same({ launch = 4, kernel = "own_group", place = "argument 1 (out)", index = 1, expected = 4, got = 2 },
      report.difference)
  end)

  it("times each kernel's launches, each from its own memory", function()
    local report = offload.replay(recorded(), { device = dev, kernel = "wave", times = 2 })
    local timing = report.timings[1]
    assert.same({ true, 1, "wave", 2 }, { report.ok, #report.timings, timing.kernel, timing.launches })
    assert.is_true(timing.seconds > 0)
  end)

  it("holds a program's variables, also one that is an argument", function()
    if not dev:has "globals" then return pending "the device has no program-scope variables" end
    local prog = dev:program([=[
      global int totals[3];
      kernel void add(global int *alias) { totals[1] += 5; totals[2] = alias[0]; }
    ]=], { std = "CL2.0" })
    local path, totals = scratch_path(), prog:global "totals"
    totals:write { 1, 20, 0 }
    offload.record(path, function() prog.add(1, totals:slice(2, 2)) end)
    assert.same({ 1, 25, 25 }, totals:totable())
    assert.is_true(offload.replay(path, { device = dev }).ok)
  end)

  it("holds the host's answers", function()
    if not dev:has "host_calls" then return pending "kernels on this device cannot call the host" end
    local prog = dev:program [=[
      kernel void ask(global long *out) {
        long i = get_global_id(0), first = offload_call(1, i);
        out[i] = first * 1000 + offload_call(1, i);
      }
    ]=]
    local asked, path = 0, scratch_path()
    prog:serve(1, function()
      asked = asked + 1
      return asked
    end)
    offload.record(path, function() prog.ask(5, dev:zeros(5, "i64")) end)
    assert.is_true(offload.replay(path, { device = dev, times = 1 }).ok)
    assert.equal(10, asked)
  end)

  it("by version 1 still replays", function()
    local report = offload.replay(FIXTURE, { device = dev })
    assert.same({ true, 3 }, { report.ok, report.launches })
  end)
end)

describe("recording", function()
  local host = offload.device "host"
  harness.check_leaks()
  local program = harness.once(function() return build(host) end)

  local function record_wave(values)
    local path = scratch_path()
    offload.record(path, function() program().wave(#values, host:array(values)) end)
    return path
  end

  local function edited(body)
    return harness.write(harness.folder() .. "/edited.cl",
      ("kernel void wave(global float *x) { size_t i = get_global_id(0); %s }"):format(body))
  end

  it("passes arguments and results through, and saves equal memory once", function()
    local path, a = scratch_path(), host:zeros(1 << 16)
    assert.same({ 3, "b" }, { offload.record(path, function(times)
      for _ = 1, times do program().wave(#a, a) end
      return times, "b"
    end, 3) })
    assert.is_true(#harness.read(path) < 1.1 * a.nbytes)
    program().wave(#a, a)
    assert.equal(3, offload.replay(path).launches)
  end)

  it("keeps the old file, and no other, when the function fails", function()
    local path = harness.write(scratch_path(), "old")
    local problem = {}
    assert.same({ false, problem }, { pcall(offload.record, path, function()
      program().wave(1, host:zeros(1))
      error(problem)
    end) })
    assert.equal("old", harness.read(path))
    assert.equal("saved run\n", (harness.shell("ls -A " .. path:match "^(.*)/")))
  end)

  it("keeps the old file when the process is killed", function()
    local path = harness.write(scratch_path(), "old")
    local script = ([[
      local offload = require "offload"
      offload.record(%q, function()
        offload.device "host":arange(4):sum()
        os.execute "kill -KILL $PPID"
      end)
    ]]):format(path)
    assert.matches("137\n$", (harness.shell(("lua5.4 -e %s; echo $?"):format(harness.quote(script)))))
    assert.equal("old", harness.read(path))
  end)

  it("says when the file cannot be written", function()
    harness.raises(function() offload.record("/nonexistent/run", error) end, "/nonexistent/run")
    harness.raises(function() offload.record("/dev/full", error) end, "/dev/full", "space")
    harness.raises(function() offload.record(scratch_path(), 7) end, "function")
  end)

  it("follows OFFLOAD_RECORD however the script ends, and spares the file if nothing is launched", function()
    local script = [[
      local dev = require "offload".device "host"
      dev:kernel "kernel void k(global int *a) { *a += 1; }"(1, dev:zeros(1, "i32"))
    ]]
    for _, ending in ipairs { "", "os.exit(0)", "error 'stop'" } do
      local path = scratch_path()
      harness.run(script .. ending, { OFFLOAD_RECORD = path })
      local replay = ("io.write(require 'offload'.replay(%q).launches)"):format(path)
      assert.same({ "1", 0 }, { harness.run(replay, { OFFLOAD_RECORD = path }) })
      assert.equal(1, offload.replay(path).launches, ending)
    end
    local folder = harness.folder()
    harness.run(script, { OFFLOAD_RECORD = folder .. "/run.%p" })
    assert.matches("^run%.%d+\n$", (harness.shell("ls " .. folder)))
    assert.matches("cannot record to /nonexistent/run", (harness.run(script, { OFFLOAD_RECORD = "/nonexistent/run" })))
    local source = harness.write(folder .. "/sim.lua", script)
    assert.matches("would replace", (harness.run(script, { OFFLOAD_RECORD = source })))
    assert.equal(script, harness.read(source))
  end)

  it("replays edited source with the recorded definitions, exactly or within a tolerance", function()
    local path = record_wave { 0, 1, 0 / 0 }
    assert.is_true(offload.replay(path, { source = edited "x[i] = sin(x[i]) * (SCALE + 1);" }).ok)
    local near = edited "x[i] = sin(x[i]) * 3.003f;"
    local report = offload.replay(path, { source = near })
    assert.same({ false, 2 }, { report.ok, report.difference.index })
    assert.near(1e-3, report.max_error, 1e-6)
    assert.is_true(offload.replay(path, { source = near, tolerance = 2e-3 }).ok)
    assert.is_false(offload.replay(path, { source = near, tolerance = 5e-4 }).ok)
    assert.is_false(offload.replay(path, { source = edited "x[i] = i == 2 ? 0 : sin(x[i]) * 3;", tolerance = 1e9 }).ok)
  end)

  it("judges small values by their own size", function()
    local path = record_wave { 1e-20, 2e-20 }
    assert.is_false(offload.replay(path, { source = edited "x[i] *= 4;", tolerance = 1e-3 }).ok)
  end)

  it("refuses an option that is wrong or would change nothing", function()
    local path = record_wave { 1, 2 }
    local function refused(options, ...) harness.raises(function() offload.replay(path, options) end, ...) end
    local function file(text) return harness.write(harness.folder() .. "/other.cl", text) end
    refused({ kernel = "absent" }, "no launch of kernel 'absent'")
    refused({ group = { 1, 1 } }, "2 dimensions")
    refused({ group = 3 }, "launch 1 of 'wave'", "does not divide")
    refused({ source = file "kernel void waves(void) {}" }, "defines no kernel")
    refused({ source = file "kernel void wave(global int *x) {}" }, "parameter 1", "another type")
    refused({ source = file "\nkernel void wave(global float *x) { oops; }" }, "other.cl:2")
    refused({ tolerance = -1 }, "tolerance")
    refused({ times = 1.5 }, "times")
    refused({ devices = "host" }, "devices")
    refused({ device = "nonsense" }, "nonsense")
  end)

  it("names a file that is cut short or changed anywhere", function()
    local bytes, path = harness.read(FIXTURE), scratch_path()
    local function refused(damaged, ...)
      harness.write(path, damaged)
      harness.raises(function() offload.replay(path) end, path, ...)
    end
    for at = 1, #bytes do
      refused(bytes:sub(1, at - 1), "cut short")
      refused(bytes:sub(1, at - 1) .. string.char(bytes:byte(at) ~ 16) .. bytes:sub(at + 1))
    end
    refused(bytes .. "\0", "follow its end")
    refused(bytes:sub(1, 8) .. "\2" .. bytes:sub(10), "version 2")
    harness.raises(function() offload.replay(harness.folder()) end, "not a regular file")
    harness.raises(function() offload.replay "/nonexistent/run" end, "/nonexistent/run")
  end)

  it("has a command that exits with 1 on a difference, and with 2 on wrong usage", function()
    local path = harness.quote(record_wave { 0, 1 })
    local output, status = command(("replay %s --source %s --repeat=2"):format(path, edited "x[i] = i;"))
    assert.equal(1, status)
    assert.matches("\nwave +1 +[%d.]+ +[%d.]+\n", output)
    assert.matches("launch 1 of 'wave', argument 1 %(x%), element 2: recorded 2%.524%d+, got 1\n", output)
    for _, words in ipairs { "", path .. " --group 4,x", path .. " --repeat", path .. " --fast" } do
      assert.equal(2, select(2, command("replay " .. words)), words)
    end
    assert.matches("^Usage", (command "replay --help"))
    output, status = command "replay missing"
    assert.same({ 1, true }, { status, output:find "^offload replay: cannot read missing" ~= nil }, output)
  end)
end)
