/* A four-argument launch from plain C, as a Lua module, so that both sides of the comparison take
 * turns on one thread. It is opened with a device, counted over all platforms, and the largest
 * range. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <lauxlib.h>
#include <stdbool.h>
#include <stdlib.h>

static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem buffers[2];
static size_t items;

static void check(cl_int code) {
  if (code == CL_SUCCESS) return;
  fprintf(stderr, "an OpenCL call failed with %d\n", code);
  exit(1);
}

static cl_device_id find_device(cl_uint index) {
  cl_platform_id platforms[32];
  cl_device_id devices[256];
  cl_uint platform_count = 0, total = 0;
  check(clGetPlatformIDs(32, platforms, &platform_count));
  for (cl_uint i = 0, count = 0; i < platform_count && i < 32 && total < 256; i++)
    if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 256 - total, devices + total, &count) == 0)
      total += count;
  if (index >= total || index >= 256) exit(1);
  return devices[index];
}

static void set_arguments(long turn) {
  cl_float a = (cl_float)(turn & 1);
  cl_int n = (cl_int)items - (cl_int)(turn & 1);
  check(clSetKernelArg(kernel, 0, sizeof a, &a));
  check(clSetKernelArg(kernel, 1, sizeof(cl_mem), &buffers[turn & 1]));
  check(clSetKernelArg(kernel, 2, sizeof(cl_mem), &buffers[~turn & 1]));
  check(clSetKernelArg(kernel, 3, sizeof n, &n));
}

/* Makes so many launches of a range, padded to whole groups, and waits. It sets all four arguments
 * for each, or else only once. */
static int launch_all(lua_State *L) {
  long launches = (long)luaL_checkinteger(L, 1);
  bool changing = lua_toboolean(L, 2);
  items = (size_t)luaL_checkinteger(L, 3);
  size_t group = 256, padded = (items + group - 1) / group * group;
  for (long turn = 0; turn < launches; turn++) {
    if (changing || turn == 0) set_arguments(turn);
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &padded, &group, 0, NULL, NULL));
  }
  check(clFinish(queue));
  return 0;
}

int luaopen_baseline(lua_State *L) {
  cl_device_id device = find_device((cl_uint)luaL_checkinteger(L, 1));
  items = (size_t)luaL_checkinteger(L, 2);
  const char *source = "kernel void axpy(float a, global const float *x, global float *y, int n) {"
                       "  int i = get_global_id(0);"
                       "  if (i < n) y[i] = a * x[i] + y[i];"
                       "}";
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  check(clBuildProgram(program, 1, &device, "", NULL, NULL));
  kernel = clCreateKernel(program, "axpy", NULL);
  for (int i = 0; i < 2; i++) {
    buffers[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, items * sizeof(float), NULL, NULL);
    check(clEnqueueFillBuffer(queue, buffers[i], &(float){0}, sizeof(float), 0,
                              items * sizeof(float), 0, NULL, NULL));
  }
  lua_pushcfunction(L, launch_all);
  return 1;
}
