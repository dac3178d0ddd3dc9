-- The small kernels that the GPU benchmarks and their baselines launch.
local gpu = {}

gpu.ITEMS = 1024
gpu.RANGE = { gpu.ITEMS, group = 256 }
gpu.SOURCE = [=[
  kernel void add(global float *y, global const float *x, float a, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
  }
  kernel void subtract(global float *y, global const float *x, float a, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] -= a * x[i];
  }
]=]

return gpu
