/* Runs kernels from plain C on the first OpenCL CPU device.
 *
 * Usage: cpu_opencl SOURCE CASE...
 * A case is one word, "NAME KERNEL REPEATS NX NY GX GY ARGUMENT...", where NY is 0 for one
 * dimension and GX is 0 for no group size. An argument is iINTEGER, fFLOAT, or a count of
 * floats after `a` for an input or `o` for the output. The figures are NAME, the time of a
 * launch and its wait; NAME.sum, the sum of the output; and `first`, the time to build the
 * program and launch each case once. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <string.h>

#include "support/baseline.h"

enum { MOST_ARGUMENTS = 8, MOST_PLATFORMS = 16 };

typedef struct bench_case {
  cl_command_queue queue;
  cl_kernel kernel;
  size_t repeats, global[2], group[2], output_count;
  cl_mem arrays[MOST_ARGUMENTS], output;
} bench_case;

static void check(cl_int status, const char *what) {
  if (status == CL_SUCCESS) return;
  printf("cannot %s: OpenCL error %d\n", what, status);
  exit(EXIT_FAILURE);
}

static cl_device_id find_device(void) {
  cl_platform_id platforms[MOST_PLATFORMS];
  cl_uint count = 0;
  cl_device_id device = NULL;
  check(clGetPlatformIDs(MOST_PLATFORMS, platforms, &count), "list platforms");
  for (cl_uint i = 0; i < count && i < MOST_PLATFORMS && !device; i++)
    clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, NULL);
  check(device ? CL_SUCCESS : CL_DEVICE_NOT_FOUND, "find a CPU");
  return device;
}

static cl_mem make_array(cl_context context, size_t count) {
  float *values = calloc(count, sizeof *values);
  if (!values) exit(EXIT_FAILURE);
  for (size_t i = 0; i < count; i++) values[i] = (float)(i % 1021) / 256;
  cl_int status;
  cl_mem array =
      clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, count * sizeof *values, values, &status);
  free(values);
  check(status, "make an array");
  return array;
}

static void set_arguments(cl_context context, bench_case *work, char *words) {
  for (cl_uint i = 0; words && i < MOST_ARGUMENTS; i++) {
    const char *word = strsep(&words, " ");
    cl_int integer = (cl_int)strtol(word + 1, NULL, 10);
    cl_float real = strtof(word + 1, NULL);
    if (*word == 'i' || *word == 'f') {
      check(clSetKernelArg(work->kernel, i, 4, *word == 'i' ? (void *)&integer : (void *)&real),
            "set a value");
      continue;
    }
    work->arrays[i] = make_array(context, (size_t)integer);
    check(clSetKernelArg(work->kernel, i, sizeof(cl_mem), &work->arrays[i]), "set an array");
    if (*word != 'o') continue;
    work->output = work->arrays[i];
    work->output_count = (size_t)integer;
  }
}

static void launch(const bench_case *work) {
  check(clEnqueueNDRangeKernel(work->queue, work->kernel, work->global[1] ? 2 : 1, NULL,
                               work->global, work->group[0] ? work->group : NULL, 0, NULL, NULL),
        "launch");
  check(clFinish(work->queue), "wait");
}

static void repeat(void *context) {
  const bench_case *work = context;
  for (size_t i = 0; i < work->repeats; i++) launch(work);
}

static double output_sum(const bench_case *work) {
  cl_int status;
  float *values = clEnqueueMapBuffer(work->queue, work->output, CL_TRUE, CL_MAP_READ, 0,
                                     work->output_count * sizeof(float), 0, NULL, NULL, &status);
  check(status, "read the output");
  double sum = 0;
  for (size_t i = 0; i < work->output_count; i++) sum += values[i] < 0 ? -values[i] : values[i];
  clEnqueueUnmapMemObject(work->queue, work->output, values, 0, NULL, NULL);
  clFinish(work->queue);
  return sum;
}

/* Returns the time of the first launch, in which some runtimes compile. */
static double run_case(cl_context context, cl_command_queue queue, cl_program program,
                       char *words) {
  const char *name = strsep(&words, " ");
  cl_int status;
  bench_case work = {.queue = queue,
                     .kernel = clCreateKernel(program, strsep(&words, " "), &status)};
  check(status, "find a kernel");
  size_t *numbers[] = {&work.repeats, work.global, work.global + 1, work.group, work.group + 1};
  for (size_t i = 0; i < 5 && words; i++) *numbers[i] = strtoull(strsep(&words, " "), NULL, 10);
  set_arguments(context, &work, words);
  double start = baseline_clock();
  launch(&work);
  double first = baseline_clock() - start;
  baseline_print(name, baseline_time(repeat, &work) / (double)work.repeats);
  printf("%s.sum %.9g\n", name, output_sum(&work));
  for (size_t i = 0; i < MOST_ARGUMENTS; i++)
    if (work.arrays[i]) clReleaseMemObject(work.arrays[i]);
  clReleaseKernel(work.kernel);
  return first;
}

int main(int count, char **arguments) {
  if (count < 2) return EXIT_FAILURE;
  cl_int status;
  cl_device_id device = find_device();
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  check(status, "make a context");
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
  check(status, "make a queue");
  double start = baseline_clock();
  const char *source = arguments[1];
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  check(clBuildProgram(program, 1, &device, "", NULL, NULL), "build");
  double first = baseline_clock() - start;
  for (int i = 2; i < count; i++) first += run_case(context, queue, program, arguments[i]);
  baseline_print("first", first);
  return EXIT_SUCCESS;
}
