/* A four-argument launch from plain C on the first OpenCL GPU. Usage: gpu_opencl SOURCE */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "support/baseline.h"

enum { ITEMS = 1024, GROUP = 256, LAUNCHES = 5000, MOST_PLATFORMS = 16 };

static cl_command_queue queue;
static cl_kernel add;
static cl_mem x, y;

static void launches(void *failed) {
  cl_int status = CL_SUCCESS, n = ITEMS;
  for (int i = 0; i < LAUNCHES; i++) {
    cl_float a = (float)i;
    status |= clSetKernelArg(add, 0, sizeof(cl_mem), &y);
    status |= clSetKernelArg(add, 1, sizeof(cl_mem), &x);
    status |= clSetKernelArg(add, 2, sizeof a, &a);
    status |= clSetKernelArg(add, 3, sizeof n, &n);
    status |= clEnqueueNDRangeKernel(queue, add, 1, NULL, &(size_t){ITEMS}, &(size_t){GROUP}, 0,
                                     NULL, NULL);
  }
  *(cl_int *)failed |= status | clFinish(queue);
}

int main(int count, char **arguments) {
  cl_platform_id platforms[MOST_PLATFORMS];
  cl_uint found = 0;
  cl_device_id device = NULL;
  clGetPlatformIDs(MOST_PLATFORMS, platforms, &found);
  for (cl_uint i = 0; i < found && i < MOST_PLATFORMS && !device; i++)
    clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_GPU, 1, &device, NULL);
  if (count != 2 || !device) return EXIT_FAILURE;
  /* A failure in any of these makes the launches fail. */
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program =
      clCreateProgramWithSource(context, 1, (const char **)&arguments[1], NULL, NULL);
  cl_int failed = clBuildProgram(program, 1, &device, "", NULL, NULL);
  add = clCreateKernel(program, "add", NULL);
  static float zeros[ITEMS];
  x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
  y = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
  double seconds = baseline_time(launches, &failed);
  if (failed) return EXIT_FAILURE;
  baseline_print("launch", seconds / LAUNCHES);
  return EXIT_SUCCESS;
}
