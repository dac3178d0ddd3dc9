-- Inline PTX, and kernels that a device cannot run.
local cuda = require "spec.support.cuda"
local harness = require "spec.support.harness"

local raises = harness.raises

local SOURCE = [[
kernel void add(global float *sum, global uint *lanes, float step) {
  float old;
  double wide;
  uint lane;
  asm volatile("atom.global.add.f32 %0, [%1], %2;" : "=f"(old) : "l"(sum), "f"(step) : "memory");
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  __asm__("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(step));
  asm("add.u32 %0, %0, %1;" : "+r"(lane) : "n"(100));
  lanes[get_global_id(0)] = lane + (uint)wide;
}
kernel void tell(global int *x) {
#ifdef __OFFLOAD_CUDA__
  *x = 1;
#else
  *x = 2;
#endif
}]]

harness.each_device("a kernel that may not run", function(dev)
  if not dev:info().target then return end
  local on_cuda = dev.id:find "^cuda"

  it(on_cuda and "has inline PTX" or "is refused alone if it has inline PTX", function()
    local program, x = dev:program(SOURCE), dev:zeros(1, "i32")
    program.tell(1, x)
    assert.equal(on_cuda and 1 or 2, x[1])
    assert.equal("all", program.tell.checks)
    if not on_cuda then return raises(function() return program.add end, "kernel 'add'", "only on CUDA") end
    local sum, lanes = dev:zeros(1), dev:zeros(3, "u32")
    program.add(3, sum, lanes, 2)
    assert.same({ 6, { 102, 103, 104 }, "launch" }, { sum[1], lanes:totable(), program.add.checks })
  end)

  it("is refused alone for a parameter, from the cache too", function()
    for _ = 1, 2 do
      local program = dev:program([[
        kernel void drain(read_only pipe int from) {}
        kernel void mark(global int *x) { int asm = 7; *x = asm; }]], { std = "CL2.0" })
      local x = dev:zeros(1, "i32")
      program.mark(1, x)
      assert.same({ 7, { "mark" } }, { x[1], program:kernels() })
      raises(function() return program.drain end, "kernel 'drain', parameter 1", "pipes are not supported")
    end
  end)

  if dev:info().target == "spirv" then return end

  it("is refused alone in SPIR-V", function()
    local folder = harness.folder()
    harness.write(folder .. "/k.cl", "kernel void look(image2d_t in) {} kernel void mark(global int *x) { *x = 7; }")
    local _, status = harness.shell(("cd %s && clang-15 -c -emit-llvm --target=spir64 -Xclang -no-opaque-pointers k.cl"
      .. " && llvm-spirv-15 k.bc"):format(folder))
    if status ~= 0 then return pending "clang-15 or llvm-spirv-15 is not installed" end
    local program, x = dev:program_file(folder .. "/k.spv"), dev:zeros(1, "i32")
    program.mark(1, x)
    assert.equal(7, x[1])
    raises(function() return program.look end, "kernel 'look', parameter 1", "compiled elsewhere")
  end)

  it("is refused alone for a built-in", function()
    local program = dev:program [[
      int __attribute__((overloadable)) work_group_vote(int);
      kernel void poll(global int *x) { *x = work_group_vote(1); }
      kernel void mark(global int *x) { *x = 7; }]]
    assert.same({ "mark" }, program:kernels())
    raises(function() return program.poll end, "kernel 'poll'", "'work_group_vote' is not supported")
  end)
end)

describe("inline PTX", function()
  it("gets registers of its operands' types", function()
    local path = harness.write(harness.folder() .. "/k.cl", SOURCE)
    local ptx, status = harness.shell(harness.build .. "/bin/offload-cc --target sm_75 --variant checked " .. path)
    assert.equal(0, status, ptx)
    assert.matches("atom.global.add.f32 %%f%d+, %[%%rd%d+%], %%f%d+;", ptx)
    assert.matches("cvt.f64.f32 %%fd%d+, %%f%d+;", ptx)
    if cuda.has_ptxas then cuda.assemble(ptx, "sm_75") end
  end)
end)
