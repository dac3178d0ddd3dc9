/* Runs kernels with PoCL's own images and samplers. The one argument is a file of OpenCL C.
 *
 * Each line of the input is a launch: a kernel, three sizes, and for each parameter one of
 *
 *   image TYPE ORDER DATA_TYPE WIDTH HEIGHT DEPTH FILE
 *   buffer FILE
 *   value FILE
 *   sampler NORMALIZED ADDRESS FILTER
 *
 * The words in capitals, apart from FILE, are OpenCL's numbers. Results replace the files. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NO_POCL = 77, MOST = 64 };

static cl_context context;
static cl_command_queue queue;

static void check(cl_int code, const char *what) {
  if (code == CL_SUCCESS) return;
  fprintf(stderr, "%s: error %d\n", what, code);
  exit(1);
}

typedef struct argument {
  const char *path;
  char *bytes;
  size_t size, region[3];
  cl_mem memory;
  cl_sampler sampler;
} argument;

static void load(argument *self, const char *path) {
  FILE *file = fopen(self->path = path, "rb");
  check(!file || fseek(file, 0, SEEK_END), path);
  self->size = (size_t)ftell(file);
  self->bytes = calloc(self->size + 1, 1);
  check(fseek(file, 0, SEEK_SET) || fread(self->bytes, 1, self->size, file) != self->size, path);
  fclose(file);
}

static const char *word(void) { return strtok(NULL, " \n"); }
static cl_uint number(void) { return (cl_uint)strtoul(word(), NULL, 10); }

static cl_int make_image(argument *self) {
  cl_image_desc shape = {.image_type = number()};
  cl_image_format format = {.image_channel_order = number()};
  format.image_channel_data_type = number();
  shape.image_width = self->region[0] = number();
  shape.image_height = self->region[1] = number();
  shape.image_depth = self->region[2] = number();
  shape.image_array_size = self->region[shape.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? 1 : 2];
  load(self, word());
  cl_int code;
  self->memory = clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &shape, self->bytes, &code);
  return code;
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, const char *kind, argument *self) {
  cl_int code;
  if (strcmp(kind, "sampler") == 0) {
    cl_uint normalized = number(), address = number(), filter = number();
    self->sampler = clCreateSampler(context, normalized, address, filter, &code);
    return code ? code : clSetKernelArg(kernel, index, sizeof(cl_sampler), &self->sampler);
  }
  if (strcmp(kind, "image") == 0) {
    code = make_image(self);
  } else {
    load(self, word());
    if (strcmp(kind, "value") == 0) return clSetKernelArg(kernel, index, self->size, self->bytes);
    self->memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, self->size, self->bytes, &code);
  }
  return code ? code : clSetKernelArg(kernel, index, sizeof(cl_mem), &self->memory);
}

static void finish(argument *self) {
  if (self->memory) {
    check(self->region[0] ? clEnqueueReadImage(queue, self->memory, CL_TRUE, (size_t[3]){0},
                                               self->region, 0, 0, self->bytes, 0, NULL, NULL)
                          : clEnqueueReadBuffer(queue, self->memory, CL_TRUE, 0, self->size,
                                                self->bytes, 0, NULL, NULL),
          "reading");
    FILE *file = fopen(self->path, "wb");
    check(!file || fwrite(self->bytes, 1, self->size, file) != self->size || fclose(file),
          self->path);
    clReleaseMemObject(self->memory);
  }
  if (self->sampler) clReleaseSampler(self->sampler);
  free(self->bytes);
}

static void launch(cl_program program, char *line) {
  cl_int code;
  cl_kernel kernel = clCreateKernel(program, strtok(line, " "), &code);
  check(code, line);
  size_t range[3];
  for (int axis = 0; axis < 3; axis++) range[axis] = number();
  argument arguments[MOST] = {0};
  cl_uint count = 0;
  for (const char *kind; count < MOST && (kind = word()); count++)
    check(set_argument(kernel, count, kind, &arguments[count]), kind);
  /* PoCL compiles a kernel again for each size of group. */
  check(clEnqueueNDRangeKernel(queue, kernel, 3, NULL, range, (size_t[]){1, 1, 1}, 0, NULL, NULL),
        line);
  for (cl_uint i = 0; i < count; i++) finish(&arguments[i]);
  clReleaseKernel(kernel);
}

static cl_device_id find_pocl(void) {
  cl_platform_id platforms[MOST];
  cl_uint count = 0;
  clGetPlatformIDs(MOST, platforms, &count);
  for (cl_uint i = 0; i < count; i++) {
    char name[128] = "";
    cl_device_id device;
    clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL);
    if (strcmp(name, "Portable Computing Language") == 0 &&
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, NULL) == CL_SUCCESS)
      return device;
  }
  exit(NO_POCL);
}

int main(int count, char **arguments) {
  cl_device_id device = find_pocl();
  if (count < 2) return 0;
  cl_int code;
  context = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
  check(code, "the context");
  queue = clCreateCommandQueue(context, device, 0, &code);
  check(code, "the queue");
  static argument source;
  load(&source, arguments[1]);
  cl_program program =
      clCreateProgramWithSource(context, 1, (const char **)&source.bytes, NULL, &code);
  static char text[1 << 16];
  code = clBuildProgram(program, 1, &device, "-w", NULL, NULL);
  clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL);
  check(code, text);
  while (fgets(text, sizeof text, stdin)) launch(program, text);
  return 0;
}
