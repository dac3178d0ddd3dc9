-- What is particular to OpenCL: views without pointers, cut ranges, and each driver's habits.
local harness = require "spec.support.harness"
local offload = require "offload"

local FULL = os.getenv "OFFLOAD_SPEC_FULL" == "1"

local SOURCE = [=[
  typedef float real;
  typedef real pair __attribute__((ext_vector_type(2)));
  typedef unsigned long wide;
  typedef struct { int count; float scale; } settings;

  // Named like a built-in, which PoCL renames.
  kernel void step(global const int *from, global int *to, constant int *by) {
    for (int i = 0; i < 4; i++) to[i] = from[i] + *by;
  }
  kernel void reverse(global int *values, local int *spare, settings s) {
    local int own[4];
    size_t i = get_local_id(0);
    own[i] = values[i];
    spare[i] = s.count;
    barrier(CLK_LOCAL_MEM_FENCE);
    values[i] = own[3 - i] + spare[3 - i];
  }
  kernel void convert(global real *out, real x, pair p, wide w, global const int *maybe) {
    out[0] = x; out[1] = p.y; out[2] = w >> 40; out[3] = maybe ? *maybe : -1;
  }
]=]

local RANGES = [=[
  size_t flat(void) {
    return get_global_id(0) + get_global_size(0) * (get_global_id(1) + get_global_size(1) * get_global_id(2));
  }
  kernel void number(global int *out) {
    out[flat()] += flat() + get_global_size(0) * get_global_size(1) * get_global_size(2) + get_global_offset(0);
  }
  kernel void count(global int *out) { out[get_global_id(0)] += get_global_id(0); }
]=]

local devices = {}
for _, dev in ipairs(harness.devices()) do
  if dev.backend == "opencl" then devices[#devices + 1] = dev end
end
if #devices == 0 then return pending "there is no OpenCL device" end

local function assert_counts_from(first, array)
  for i, value in ipairs(array:totable()) do
    if value ~= first + i - 1 then assert.equal(first + i - 1, value, "element " .. i) end
  end
end

for _, dev in ipairs(devices) do
  describe("OpenCL kernels #portable on " .. dev.id, function()
    harness.check_leaks()
    local program = harness.once(function() return dev:program(SOURCE) end)
    local ranges = harness.once(function() return dev:program(RANGES) end)
    local kinds = { "device", "host", dev:has "shared_memory" and "shared" or nil }

    it("keep the aliasing of overlapping views, in each kind of memory", function()
      for _, kind in ipairs(kinds) do
        local a = dev:array({ 9, 100, 0, 0, 0, 0, 7, 3 }, "i32", { kind = kind })
        program().step(1, a:slice(2, 5), a:slice(3, 6), a:slice(8, 8))
        assert.same({ 9, 100, 103, 106, 109, 112, 7, 3 }, a:totable(), kind)
      end
    end)

    it("take a view beside local variables, local memory and a struct", function()
      local a = dev:arange(7, "i32")
      program().reverse({ 4, group = 4 }, a:slice(2, 5), offload.scratch(16), string.pack("i4f", 10, 0))
      assert.same({ 0, 14, 13, 12, 11, 5, 6 }, a:totable())
    end)

    it("take a constant view of a large array, or name the limit", function()
      local a, large = dev:zeros(4, "i32"), dev:full(20000, 2, "i32")
      local ran, message = pcall(program().step, 1, a, a, large:slice(3, 3))
      if ran then return assert.equal(2, a[4]) end
      assert.matches("argument 3: constant memory is limited to %d+ bytes.*clone", message)
    end)

    it("convert by the types behind typedefs", function()
      local out = dev:zeros(4)
      program().convert(1, out, 5, { 1, 2.5 }, 3 << 40, offload.null)
      assert.same({ 5, 2.5, 3, -1 }, out:totable())
      harness.raises(function() program().convert(1, dev:zeros(4, "i32"), 5, { 1, 2 }, 3, offload.null) end, "f32")
      harness.raises(function() program().reverse(4, dev:zeros(4, "i32"), offload.scratch(16), "short") end, "8")
    end)

    it("notice each changed argument, even new memory under an old handle", function()
      local out = dev:zeros(8)
      for round = 1, 6 do
        local input <close> = dev:full(2, round, "i32")
        local view = out:slice(1 + round % 3, 4 + round % 3)
        program().convert(1, view, round // 2, { 0, round // 3 }, 0, input)
        assert.same({ round // 2, round // 3, 0, round }, view:totable())
        input:close()
        dev:trim()
      end
    end)

    it("take each kind of memory, and null, after each other", function()
      local out = dev:zeros(4)
      for _, first in ipairs(kinds) do
        for value, second in ipairs(kinds) do
          program().convert(1, out, 0, { 0, 0 }, 0, dev:zeros(1, "i32", { kind = first }))
          program().convert(1, out, 0, { 0, 0 }, 0, dev:full(1, value, "i32", { kind = second }))
          assert.equal(value, out[4], second .. " after " .. first)
        end
        program().convert(1, out, 0, { 0, 0 }, 0, offload.null)
        assert.equal(-1, out[4])
      end
    end)

    it("copy and fill at odd offsets between all kinds of memory", function()
      for _, from in ipairs(kinds) do
        for _, to in ipairs(kinds) do
          local source, target = dev:array({ 1, 2, 3, 4 }, "u8", { kind = from }), dev:zeros(6, "u8", { kind = to })
          target:slice(2, 4):copy(source:slice(2, 4))
          target:slice(4, 5):fill(9)
          assert.same({ 0, 2, 3, 9, 9, 0 }, target:totable(), from .. " to " .. to)
        end
      end
    end)

    it("run each work-item of an uneven range once, with the exact global size", function()
      for _, range in ipairs { { 1 }, { 37 }, { 257 }, { 1031 }, { 257 }, { 263, 5 }, { 3, 131, 7 } } do
        local size = range[1] * (range[2] or 1) * (range[3] or 1)
        local out = dev:zeros(size + 1, "i32")
        ranges().number(range, out)
        assert_counts_from(size, out:slice(1, size))
        assert.equal(0, out[size + 1])
      end
      local out = dev:zeros(1031, "i32")
      ranges().count(1031, out)
      assert_counts_from(0, out)
    end)

    it("report a compile error at the user's line", function()
      local source = "kernel void k(global int *a) {\n  a[0] = get_global_size(0);\n  a[1] = undeclared;\n}\n"
      local path = harness.write(harness.folder() .. "/broken.cl", source)
      harness.raises(function() dev:program_file(path) end, "broken.cl:3:", "undeclared")
    end)
  end)

  describe("OpenCL on " .. dev.id, function()
    harness.check_leaks()

    it("runs a kernel with no parameters", function()
      local before = dev:counters().launches
      dev:kernel "kernel void nothing(void) {}"(1)
      dev:sync()
      assert.equal(before + 1, dev:counters().launches)
    end)

    it("runs no work-item beyond a range, whatever its size and the source's macros", function()
      local source = "kernel void k(global int *out) { out[get_global_id(0)] += 1; }\n"
      for _, macros in ipairs { "", "#define ulong4 +\n#undef min\n#define min(a, b) a < b ? a : b",
        "#define get_local_size(axis) 4096\n  #  define k other\nkernel void k(global int *out) { out[0] = 5; }",
        "void offload_shifted_k(void) {}" } do
        local k, out = dev:program(source .. macros).k, dev:zeros((1 << 18) + 300, "i32")
        for _, size in ipairs { 33, 1021, 1024, 3, (1 << 18) + 1, 1021 } do
          k(size, out:fill(0))
          assert.same({ 1, 1, 0 }, { out[1], out[size], out[size + 1] })
        end
      end
    end)

    it("reduces a view that starts inside a buffer", function()
      local output = harness.shell(("OFFLOAD_OPENCL_SVM=0 lua5.4 -l offload -e %s"):format(harness.quote(([[
        local x = offload.device(%q):ones(200, "i32")
        print(x:sum(), x:slice(3, 52):sum(), x:slice(3, 52):max())
      ]]):format(dev.id))))
      assert.equal("200\t50\t1\n", output)
    end)

    it("times work on a queue that began without profiling", function()
      if harness.is_mesa_22(dev) then return pending "the driver gives every time as zero" end
      local a, queue = dev:zeros(1031, "i32"), dev:queue()
      local count = dev:program(RANGES).count
      queue:launch(count, #a, a)
      local before = queue:record()
      queue:launch(count, #a, a)
      local seconds = queue:record():since(before)
      assert.is_true(seconds > 0 and seconds < 60, seconds)
      assert.equal(2 * 1030, a[1031])
    end)

    it("reaches program-scope variables, from a view's launch too", function()
      if not dev:has "globals" then return pending "the driver has no program-scope variables" end
      local prog = dev:program([=[
        global int totals[2] = { 5, 6 };
        kernel void add(global int *x) { totals[1] += *x; }
      ]=], { std = "CL2.0" })
      local x, totals = dev:array({ 1, 10 }, "i32"), prog:global "totals"
      prog.add(1, x)
      prog.add(1, x:slice(2, 2))
      assert.same({ 5, 17 }, totals:totable())
      totals:fill(2)
      prog.add(1, totals)
      assert.same({ 2, 4 }, totals:totable())
    end)

    it("works in place on mapped host memory, at any offset", function()
      if dev:zero_copy() ~= "auto" then return pending "the device does not share the host's memory" end
      local host = offload.device "host":array({ 9, 100, 0, 0, 0, 0, 3 }, "i32")
      finally(function()
        collectgarbage()
        dev:trim()
      end)
      local mapped <close> = dev:map(host:slice(2, 7), "alloc")
      dev:program(SOURCE).step(1, mapped:slice(1, 4), mapped:slice(2, 5), mapped:slice(6, 6))
      mapped:slice(6, 6):fill(1)
      assert.same({ 9, 100, 103, 106, 109, 112, 1 }, host:totable())
    end)

    it("sees an edited header through the driver's cache, even one that a macro names", function()
      local folder = harness.folder() .. "/with space"
      harness.shell("mkdir " .. harness.quote(folder))
      local source = '#define HEADER "value.h"\n#include HEADER\nkernel void k(global int *a) { *a = VALUE; }'
      for value = 1, 2 do
        harness.write(folder .. "/value.h", "#define VALUE " .. value)
        local a = dev:zeros(1, "i32")
        dev:kernel(source, { include = { folder } })(1, a)
        assert.equal(value, a[1])
      end
    end)

    it("exits with the script's status while the driver may still be compiling a launch", function()
      local script = [[
        local offload = require "offload"
        local dev = offload.device(%q)
        dev:kernel "kernel void k(global float *a) { a[get_global_id(0)] = %d; }"(4, dev:empty(4))
        local began = offload.clock()
        while offload.clock() - began < %g do end
        os.exit(3)
      ]]
      for attempt, delay in ipairs(FULL and { 0.001, 0.01 } or { 0.001 }) do
        assert.same({ "", 3 }, { harness.run(script:format(dev.id, os.time() * 2 + attempt, delay)) })
      end
    end)
  end)
end

describe("OpenCL's other routes", function()
  -- Runs the portable specs above in a process of their own, and returns what that printed.
  local function rerun(prefix)
    local output, status = harness.shell(("timeout 300 env OFFLOAD_DEVICE=%s %s lua5.4 spec/support/busted.lua "
      .. "--no-auto-insulate -o TAP --tags portable spec/plugins/opencl_spec.lua"):format(devices[1].id, prefix))
    assert(status == 0 and output:find "\nok 9 ", output)
    return output
  end

  it("work on buffers alone, with signatures from the driver", function()
    if not FULL then return pending "Oclgrind covers both quickly; set OFFLOAD_SPEC_FULL=1 for this device too" end
    rerun(("OFFLOAD_OPENCL_SVM=0 OFFLOAD_CC=/nonexistent OFFLOAD_CACHE_DIR=%s"):format(harness.folder()))
  end)

  it("work with no fault under Oclgrind: from source, from saved binaries, and with no offload-cc", function()
    if select(2, harness.shell "command -v oclgrind") ~= 0 then return pending "Oclgrind is not installed" end
    if os.getenv "LD_PRELOAD" then return pending "Oclgrind and a sanitizer cannot both be preloaded" end
    local prefix = ("OFFLOAD_DEVICE=opencl:0 OFFLOAD_CACHE_DIR=%s oclgrind --data-races"):format(harness.folder())
    for _, compiler in ipairs { "", "", "OFFLOAD_CC=/nonexistent " } do
      local output = rerun(compiler .. prefix)
      assert.is_nil(output:find "Kernel:", output)
    end
  end)

  it("serve an application's context, queue and cl_mem, and start work unprompted", function()
    local output, status = harness.shell(("timeout 300 %s/spec/support/opencl/application"):format(harness.build))
    assert.same({ "", 0 }, { output, status })
  end)

  it("leave the loader's list of drivers whole, for child processes", function()
    local output = harness.run([[require "offload".devices "opencl"; os.execute "echo $OCL_ICD_FILENAMES"]],
      { OCL_ICD_VENDORS = harness.folder(), OCL_ICD_FILENAMES = "absent.so:missing.so" })
    assert.equal("absent.so:missing.so\n", output)
  end)

  it("leave PoCL alone where there is no /sys, as it would abort the process", function()
    local pocl = "/etc/OpenCL/vendors/pocl.icd"
    local function without_sys(command)
      return harness.shell("unshare --map-root-user --mount sh -c "
        .. harness.quote("mount -t tmpfs none /sys && " .. command))
    end
    local refusal, refused = without_sys("ls " .. pocl)
    if refused ~= 0 then return pending("PoCL cannot be parted from /sys here: " .. refusal:match "[^\n]*") end
    local output, status = without_sys(("OCL_ICD_VENDORS=%s OCL_ICD_FILENAMES= OFFLOAD_DEVICE= lua5.4 -e %s")
      :format(pocl, harness.quote [[print(pcall(require "offload".device, "opencl"))]]))
    assert.equal(0, status, output)
    assert.matches("PoCL needs /sys", output)
  end)

  it("say why there is no device", function()
    local output = harness.run([[print(pcall(require "offload".device, "opencl"))]],
      { OCL_ICD_VENDORS = harness.folder(), OCL_ICD_FILENAMES = "" })
    assert.truthy(output:find("found no driver", 1, true), output)
  end)
end)
