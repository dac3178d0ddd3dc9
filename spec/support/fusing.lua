-- What the specs of fusion share: the devices that fuse, and kernels that do or only seem to.
local busted = require "busted"
local harness = require "spec.support.harness"

local fusing = {}

fusing.PLAIN = [=[
  #define I get_global_id(0)
  kernel void axpy(global float *y, global const float *x, float a) { y[I] += a * x[I]; }
  kernel void guarded(global float *y, global const float *x, int n) {
    int i = I;
    if (i >= n) return;
    y[i] = y[i] * 0.75f - x[i];
  }
  kernel void product(global float *restrict y, global const float *x, float a) { y[I] = x[I] * a; }
  kernel void leave(global float *y, global const float *x, float a) {
    if (x[I] < a) return;
    y[I] = sqrt(fabs(y[I])) + x[I];
  }
]=]

fusing.TRICKY = [=[
  #define I get_global_id(0)
  #define N get_global_size(0)
  kernel void flip_bits(global void *y, global const float *x, float a) { ((global uint *)y)[I] ^= a > 0.5f; }
  kernel void mirror(global float *y, global const float *x, float a) { y[I] = x[N - 1 - I] - a; }
  kernel void smooth(global float *y, global const float *x, float a) {
    y[I] = I && I < N - 1 ? a * (x[I - 1] + x[I + 1]) : x[I];
  }
  kernel void gather(global float *y, global const float *x, float a) { y[I] = x[as_uint(y[I]) % N] * a; }
  kernel void first(global float *y, global const float *x, float a) { y[I] = y[I] * a + x[0]; }
  kernel void count(global void *y, global const float *x, float a) {
    if (x[I] > a) atomic_xor((global uint *)y + as_uint(x[I]) % 4, 1u << I % 8);
  }
  kernel void by_group(global float *y, global const float *x, float a) {
    size_t i = get_group_id(0) * get_local_size(0) + get_local_id(0);
    y[i] += x[i] * a + get_local_id(0);
  }
]=]

-- Like harness.each_device, for those that fuse.
function fusing.each_device(title, block)
  harness.each_device(title, function(dev)
    if dev.backend == "host" or dev.backend == "cuda" then return block(dev) end
    busted.it("is not done where a driver compiles the kernels", function()
      local x = dev:full(8, 1)
      local program = dev:program(fusing.PLAIN)
      local graph <close> = dev:graph(function() for _ = 1, 2 do program.axpy(8, x, x, 1) end end)
      graph:optimize():run(2)
      assert(graph:stats().kernels == 2 and x[8] == 16)
    end)
  end)
end

function fusing.bits(array) return array:view "u32":totable() end

return fusing
