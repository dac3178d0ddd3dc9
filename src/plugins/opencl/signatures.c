/* Signatures from the driver, for when there is no offload-cc. OpenCL names each
 * parameter's type as it was written, so a probe kernel resolves the other names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "language/interface.h"
#include "plugins/opencl/program.h"

enum { NAME_BYTES = 256 };

/* Built-in types are numbered from 1, by scalar and then by width. */
static const char *const widths[] = {"", "2", "3", "4", "8", "16"};
enum { WIDTHS = OFFLOAD_LENGTH(widths), SCALARS = OFFLOAD_F64 + 1 };

/* What the probe tells of a type. */
enum { NUMBER, SIZE, ALIGNMENT, ANSWERS };

typedef struct listed_parameter {
  char name[NAME_BYTES], written[NAME_BYTES + 32];
  char element[NAME_BYTES]; /* the type of the value or the pointee */
} listed_parameter;

typedef struct listed_kernel {
  offload_signature signature;
  offload_parameter *parameters;
  listed_parameter *texts;
} listed_kernel;

static void spell_built_in(size_t number, char name[16]) {
  snprintf(name, 16, "%s%s", offload_scalar_name((offload_type)((number - 1) / WIDTHS)),
           widths[(number - 1) % WIDTHS]);
}

/* Leaves the size 0 where only the probe can tell. */
static void resolve_by_name(offload_parameter *parameter, const char *element) {
  parameter->type = OFFLOAD_OPAQUE;
  parameter->lanes = parameter->alignment = 1;
  offload_parse_type(element, strlen(element), parameter);
}

/* ---- Asking the driver ---- */

static offload_status read_parameter(cl_kernel kernel, cl_uint index, offload_parameter *parameter,
                                     listed_parameter *texts) {
  cl_kernel_arg_address_qualifier space = 0;
  cl_kernel_arg_type_qualifier qualifiers = 0;
  const struct {
    cl_kernel_arg_info query;
    void *answer;
    size_t size;
  } questions[] = {{CL_KERNEL_ARG_NAME, texts->name, NAME_BYTES - 1},
                   {CL_KERNEL_ARG_TYPE_NAME, texts->element, NAME_BYTES - 1},
                   {CL_KERNEL_ARG_ADDRESS_QUALIFIER, &space, sizeof space},
                   {CL_KERNEL_ARG_TYPE_QUALIFIER, &qualifiers, sizeof qualifiers}};
  for (size_t i = 0; i < OFFLOAD_LENGTH(questions); i++)
    OFFLOAD_TRY(
        offload_cl_check(offload_cl.GetKernelArgInfo(kernel, index, questions[i].query,
                                                     questions[i].size, questions[i].answer, NULL),
                         "describe a parameter"));
  char *element = texts->element;
  size_t length = strlen(element);
  bool pointer = length && element[length - 1] == '*';
  if ((!pointer && space != CL_KERNEL_ARG_ADDRESS_PRIVATE) || strcmp(element, "sampler_t") == 0 ||
      strcmp(element, "queue_t") == 0)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "parameter '%s' has type %s: images, samplers, pipes and device queues "
                        "are not supported",
                        texts->name, element);
  length -= pointer;
  while (length && element[length - 1] == ' ') length--;
  element[length] = 0;
  parameter->space = !pointer                                  ? OFFLOAD_BY_VALUE
                     : space == CL_KERNEL_ARG_ADDRESS_LOCAL    ? OFFLOAD_LOCAL_POINTER
                     : space == CL_KERNEL_ARG_ADDRESS_CONSTANT ? OFFLOAD_CONSTANT_POINTER
                                                               : OFFLOAD_GLOBAL_POINTER;
  /* `const` can be cast away, so only the constant space is sure to be just read. */
  bool writable = pointer && parameter->space != OFFLOAD_CONSTANT_POINTER;
  parameter->access = writable ? OFFLOAD_READ_WRITE : OFFLOAD_READ;
  snprintf(texts->written, sizeof texts->written, "%s%s%s",
           writable && qualifiers & CL_KERNEL_ARG_TYPE_CONST ? "const " : "", element,
           pointer ? " *" : "");
  parameter->name = texts->name;
  parameter->type_name = texts->written;
  resolve_by_name(parameter, element);
  return OFFLOAD_OK;
}

static offload_status read_kernel(const offload_cl_program *program, cl_kernel kernel,
                                  listed_kernel *listed) {
  cl_uint count = 0;
  size_t group[3] = {0};
  OFFLOAD_TRY(offload_cl_check(
      offload_cl.GetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL),
      "count the parameters"));
  offload_cl.GetKernelWorkGroupInfo(kernel, program->device->id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                    sizeof group, group, NULL);
  for (int axis = 0; axis < 3; axis++)
    listed->signature.required_group[axis] = (uint32_t)group[axis];
  listed->signature.uses =
      program->possible_uses | (offload_cl_has_variables(program) ? OFFLOAD_USES_GLOBALS : 0);
  listed->signature.parameters = listed->parameters = calloc(count + 1, sizeof(offload_parameter));
  listed->texts = calloc(count + 1, sizeof(listed_parameter));
  if (!listed->parameters || !listed->texts) return offload_out_of_memory();
  listed->signature.parameter_count = count;
  for (cl_uint i = 0; i < count; i++)
    OFFLOAD_TRY(read_parameter(kernel, i, &listed->parameters[i], &listed->texts[i]));
  return OFFLOAD_OK;
}

static offload_status list_kernel(const offload_cl_program *program, listed_kernel *listed) {
  cl_int code = CL_SUCCESS;
  cl_kernel kernel = offload_cl.CreateKernel(program->handle, listed->signature.name, &code);
  size_t prefix = strlen(OFFLOAD_CL_RENAMED);
  if (strncmp(listed->signature.name, OFFLOAD_CL_RENAMED, prefix) == 0)
    listed->signature.name += prefix;
  offload_status status = offload_cl_check(code, "create it");
  if (status == OFFLOAD_OK) {
    status = read_kernel(program, kernel, listed);
    offload_cl.ReleaseKernel(kernel);
  }
  if (status == OFFLOAD_OK) return status;
  return offload_fail(status, "kernel '%s': %s", listed->signature.name, offload_error_message());
}

/* ---- The probe ---- */

/* Defines OFFLOAD_NUMBER(T), a built-in type's number or 0. */
static void add_numbering(offload_buffer *text) {
  offload_buffer_print(text, "#line 1 \"type probe\"\n");
  for (size_t scalar = 0; scalar < SCALARS; scalar++) {
    const char *extension = scalar == OFFLOAD_F16   ? "cl_khr_fp16"
                            : scalar == OFFLOAD_F64 ? "cl_khr_fp64"
                                                    : NULL;
    if (extension)
      offload_buffer_print(text,
                           "#ifndef %s\n#define OFFLOAD_NUMBER_%zu(T) 0\n#else\n"
                           "#pragma OPENCL EXTENSION %s : enable\n",
                           extension, scalar, extension);
    offload_buffer_print(text, "#define OFFLOAD_NUMBER_%zu(T) 0", scalar);
    for (size_t number = scalar * WIDTHS + 1; number <= (scalar + 1) * WIDTHS; number++) {
      char name[16];
      spell_built_in(number, name);
      offload_buffer_print(text, " + %zu * __builtin_types_compatible_p(T, %s)", number, name);
    }
    offload_buffer_print(text, "\n%s", extension ? "#endif\n" : "");
  }
  offload_buffer_print(text, "#define OFFLOAD_NUMBER(T) %d * __builtin_types_compatible_p(T, %s)",
                       OFFLOAD_I8 * WIDTHS + 1, "signed char");
  for (size_t scalar = 0; scalar < SCALARS; scalar++)
    offload_buffer_print(text, " + OFFLOAD_NUMBER_%zu(T)", scalar);
  offload_buffer_print(text, "\n");
}

/* Returns how many answers the probe gives. */
static size_t write_probe(const listed_kernel *kernels, size_t count, offload_buffer *text) {
  size_t asked = 0;
  add_numbering(text);
  offload_buffer_print(text, "__kernel void offload_probe(__global ulong *offload_answers) {\n");
  for (const listed_kernel *kernel = kernels; kernel < kernels + count; kernel++) {
    for (uint32_t i = 0; i < kernel->signature.parameter_count; i++) {
      if (kernel->parameters[i].size) continue;
      static const char *const questions[ANSWERS] = {"OFFLOAD_NUMBER", "sizeof", "__alignof__"};
      for (int question = 0; question < ANSWERS; question++)
        offload_buffer_print(text, "  offload_answers[%zu] = %s(%s);\n", asked++,
                             questions[question], kernel->texts[i].element);
    }
  }
  offload_buffer_print(text, "}\n");
  return asked;
}

static void take_answers(const listed_kernel *kernels, size_t count, const uint64_t *answers) {
  for (const listed_kernel *kernel = kernels; kernel < kernels + count; kernel++) {
    for (uint32_t i = 0; i < kernel->signature.parameter_count; i++) {
      offload_parameter *parameter = &kernel->parameters[i];
      if (parameter->size) continue;
      parameter->size = (uint32_t)answers[SIZE];
      parameter->alignment = (uint32_t)answers[ALIGNMENT];
      if (answers[NUMBER] && answers[NUMBER] <= (uint64_t)SCALARS * WIDTHS) {
        char name[16];
        spell_built_in(answers[NUMBER], name);
        resolve_by_name(parameter, name);
      }
      answers += ANSWERS;
    }
  }
}

static offload_status run_probe(const offload_cl_program *program, const listed_kernel *kernels,
                                size_t count) {
  offload_buffer text = {0};
  size_t asked = write_probe(kernels, count, &text);
  uint64_t *answers = calloc(asked + 1, sizeof *answers);
  cl_program probe = NULL;
  offload_status status = answers ? OFFLOAD_OK : offload_out_of_memory();
  if (status == OFFLOAD_OK && asked) status = offload_cl_build_extended(program, &text, &probe);
  if (probe) {
    status = offload_cl_ask_kernel(program->device, probe, "offload_probe", answers, asked);
    offload_cl.ReleaseProgram(probe);
    if (status == OFFLOAD_OK) take_answers(kernels, count, answers);
  }
  free(answers);
  offload_buffer_free(&text);
  if (status != OFFLOAD_COMPILE_FAILED) return status;
  return offload_fail(status, "without offload-cc, a parameter's type cannot be resolved: %s",
                      offload_error_message());
}

/* ---- Listing ---- */

/* `names` is a list separated by semicolons, and `kernels` has room for all. */
static offload_status list_named(const offload_cl_program *program, char *names,
                                 listed_kernel *kernels, offload_receive_signature *receive,
                                 void *context) {
  size_t count = 0;
  char *rest = NULL;
  for (char *name = strtok_r(names, ";", &rest); name; name = strtok_r(NULL, ";", &rest)) {
    kernels[count].signature.name = name;
    OFFLOAD_TRY(list_kernel(program, &kernels[count++]));
  }
  OFFLOAD_TRY(run_probe(program, kernels, count));
  for (size_t i = 0; i < count; i++) OFFLOAD_TRY(receive(context, &kernels[i].signature));
  return OFFLOAD_OK;
}

offload_status offload_cl_list_kernels(void *device, void *program,
                                       offload_receive_signature *receive, void *context) {
  (void)device;
  const offload_cl_program *self = program;
  if (!self->source.size)
    return offload_fail(OFFLOAD_UNSUPPORTED, "OpenCL describes only kernels built from source");
  size_t size = 0, most = 1;
  OFFLOAD_TRY(offload_cl_check(
      offload_cl.GetProgramInfo(self->handle, CL_PROGRAM_KERNEL_NAMES, 0, NULL, &size),
      "list the kernels"));
  char *names = calloc(1, size + 1);
  if (!names) return offload_out_of_memory();
  if (size) offload_cl.GetProgramInfo(self->handle, CL_PROGRAM_KERNEL_NAMES, size, names, NULL);
  for (const char *c = names; *c; c++) most += *c == ';';
  listed_kernel *kernels = calloc(most, sizeof *kernels);
  offload_status status =
      kernels ? list_named(self, names, kernels, receive, context) : offload_out_of_memory();
  for (size_t i = 0; kernels && i < most; i++) {
    free(kernels[i].parameters);
    free(kernels[i].texts);
  }
  free(kernels);
  free(names);
  return status;
}
