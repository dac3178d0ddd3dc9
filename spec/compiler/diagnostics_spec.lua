-- What the compiler refuses, what it warns of, and when its proofs count.
local harness = require "spec.support.harness"

harness.each_device("the compiler", function(dev)
  it("refuses a read of an uninitialised variable", function()
    harness.raises(function()
      dev:program "kernel void k(global float *x) { float s; for (int j = 0; j < 4; j++) s += x[j]; x[0] = s; }"
    end, "source:1:", "'s' is uninitialized")
  end)

  it("accepts a variable that only some paths leave uninitialised", function()
    local x = dev:zeros(1)
    dev:kernel "kernel void k(global float *x, int n) { float s; if (n) s = 2; x[0] = s; }"(1, x, 1)
    assert.equal(2, x[1])
  end)

  it("refuses a missing return", function()
    harness.raises(function()
      dev:program "int f(int a) { if (a) return 1; }\nkernel void k(global int *x) { x[0] = f(x[1]); }"
    end, "source:1:", "does not return a value")
  end)

  it("allows both of those after a pragma", function()
    local x = dev:ones(1)
    dev:kernel [[
      #pragma clang diagnostic ignored "-Wuninitialized"
      #pragma clang diagnostic ignored "-Wreturn-type"
      float twice(float unused, float a) { return 2 * a; }
      float store(global float *x, float a) { x[0] = a; }
      kernel void k(global float *x) { float r; r = twice(r, x[0]); store(x, r); }]](1, x)
    assert.equal(2, x[1])
  end)

  for _, condition in ipairs { "defined(cl_khr_spir)", "!defined(__OFFLOAD_CC__)", "ON_X86", "GLUE(__x86, _64__)" } do
    it("orders a store under #if " .. condition, function()
      local k = dev:kernel(([[
        #define GLUE(a, b) a##b
        #define ON_X86 __x86_64__
        kernel void k(global float *x) {
        #if %s
          x[0] = 100;
        #endif
        }]]):format(condition))
      local x = dev:array { 1 }
      local doubled = x * 2
      k(1, x)
      assert.equal(2, doubled[1])
      assert.is_true(x[1] == 1 or k.params[1].access == "read_write")
    end)
  end

  it("gives a parameter the type that the device's compiler sees", function()
    local k = dev:kernel [[
      #ifdef __OFFLOAD_CC__
      typedef int number;
      #else
      typedef float number;
      #endif
      kernel void k(global number *x, number value) { x[0] = value; }]]
    local x = dev:zeros(1, dev.id:find "^opencl" and "f32" or "i32")
    k(1, x, 3)
    assert.equal(3, x[1])
  end)

  it("keeps its proofs under the program's own conditions", function()
    local k = dev:kernel([[
      #ifdef cl_khr_int64_base_atomics
      #pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
      #endif
      #ifndef __SCALE_H__
      #define __SCALE_H__
      #if N > 2 && defined(cl_khr_fp64) || !defined(SCALE)
      #define SCALE 2
      #endif
      #endif
      kernel void k(global float *x, global float *y) { y[0] = SCALE * x[0]; }]], { defines = { N = 3 } })
    assert.same({ "read", "read_write" }, { k.params[1].access, k.params[2].access })
  end)
end)

describe("the offload command", function()
  local function run(source)
    local script = harness.write(harness.folder() .. "/script.lua", source)
    return (harness.shell(harness.quote(harness.build .. "/bin/offload") .. " --device host " .. harness.quote(script)))
  end

  it("shows a kernel's warnings, from the cache too", function()
    local source = 'require("offload").device():kernel "kernel void k(global int *x) { if (x[0] = 1) x[1] = 2; }"'
    for _ = 1, 2 do
      assert.matches("source:1:%d+: warning: using the result of an assignment", run(source))
    end
  end)

  it("shows none for generated kernels", function()
    assert.equal("", run [[
      local x = require("offload").device():array({ 3, 1, 2 }, "u8")
      assert((x:gt(1) * x // 2 + 1):sum() == 5 and x:max() == 3)]])
  end)
end)
