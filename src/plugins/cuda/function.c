#include "plugins/cuda/function.h"
#include "plugins/cuda/garbage.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/cuda/call.h"
#include "plugins/cuda/program.h"

enum { PREFERRED_GROUP = 256 };

typedef struct kernel_name {
  const char *symbol;
  char *plain; /* "scale" for _Z5scalePff; NULL when the symbol itself has to serve */
} kernel_name;

typedef struct kernel_names {
  kernel_name *items;
  unsigned count;
} kernel_names;

static void free_names(kernel_names *names) {
  for (unsigned i = 0; i < names->count; i++) free(names->items[i].plain);
  free(names->items);
}

/* The "5scale" of _Z5scalePff: its length, or 0 if the symbol is of another form. */
static size_t mangled_name_length(const char *symbol) {
  if (strncmp(symbol, "_Z", 2) != 0 || symbol[2] < '1' || symbol[2] > '9') return 0;
  char *name;
  size_t length = strtoul(symbol + 2, &name, 10);
  return length <= strlen(name) ? (size_t)(name - symbol) - 2 + length : 0;
}

/* A C++ kernel goes by its plain name unless that is overloaded. */
static offload_status set_plain_name(const kernel_names *names, kernel_name *name) {
  size_t length = mangled_name_length(name->symbol);
  if (!length) return OFFLOAD_OK;
  size_t digits = strspn(name->symbol + 2, "0123456789");
  char *plain = strndup(name->symbol + 2 + digits, length - digits);
  if (!plain) return offload_out_of_memory();
  for (const kernel_name *other = names->items; other < names->items + names->count; other++)
    if (other != name && (strncmp(other->symbol, name->symbol, 2 + length) == 0 ||
                          strcmp(other->symbol, plain) == 0)) {
      free(plain);
      return OFFLOAD_OK;
    }
  name->plain = plain;
  return OFFLOAD_OK;
}

/* `names` is to be freed whatever the outcome. */
static offload_status list_names(CUmodule module, kernel_names *names) {
  if (!offload_cuda.cuModuleEnumerateFunctions)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "drivers before CUDA 12.4 cannot list kernels: give 'signatures', and "
                        "declare the kernels extern \"C\"");
  unsigned count = 0;
  CUDA_TRY("list kernels", cuModuleGetFunctionCount(&count, module));
  if (!count) return OFFLOAD_OK;
  names->items = calloc(count, sizeof *names->items);
  CUfunction *functions = calloc(count, sizeof(CUfunction));
  if (!names->items || !functions) {
    free(functions);
    return offload_out_of_memory();
  }
  CUresult result = offload_cuda.cuModuleEnumerateFunctions(functions, count, module);
  for (unsigned i = 0; result == CUDA_SUCCESS && i < count; i++)
    result = offload_cuda.cuFuncGetName(&names->items[i].symbol, functions[i]);
  free(functions);
  OFFLOAD_TRY(offload_cuda_check(result, "list kernels"));
  names->count = count;
  for (unsigned i = 0; i < count; i++) OFFLOAD_TRY(set_plain_name(names, &names->items[i]));
  return OFFLOAD_OK;
}

static offload_status look_up(CUmodule module, const char *name, CUfunction *function) {
  CUresult result = offload_cuda.cuModuleGetFunction(function, module, name);
  if (result == CUDA_ERROR_NOT_FOUND) {
    kernel_names names = {0};
    offload_status status = list_names(module, &names);
    for (unsigned i = 0; i < names.count; i++)
      if (names.items[i].plain && strcmp(names.items[i].plain, name) == 0)
        result = offload_cuda.cuModuleGetFunction(function, module, names.items[i].symbol);
    free_names(&names);
    OFFLOAD_TRY(status);
  }
  if (result == CUDA_ERROR_NOT_FOUND)
    return offload_fail(OFFLOAD_NOT_FOUND, "the program has no kernel '%s'", name);
  return offload_cuda_check(result, "load the kernel");
}

/* 0 past the last parameter. */
static size_t parameter_size(CUfunction function, size_t index) {
  size_t offset, size;
  return offload_cuda.cuFuncGetParamInfo(function, index, &offset, &size) ? 0 : size;
}

static size_t parameter_count(CUfunction function) {
  size_t count = 0;
  while (parameter_size(function, count)) count++;
  return count;
}

/* The driver reads as many arguments, of such sizes, as the code declares. */
static offload_status check_signature(const offload_cuda_function *function,
                                      const offload_signature *signature) {
  if (signature->parameter_count > OFFLOAD_CUDA_MAX_PARAMETERS)
    return offload_fail(OFFLOAD_UNSUPPORTED, "kernel '%s' has more than %d parameters",
                        signature->name, OFFLOAD_CUDA_MAX_PARAMETERS);
  if (!offload_cuda.cuFuncGetParamInfo) return OFFLOAD_OK;
  size_t passed = 0, declared = parameter_count(function->function) - function->has_prologue;
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    bool local = parameter->space == OFFLOAD_LOCAL_POINTER;
    if (local && !function->has_prologue) continue;
    size_t given = local ? sizeof(uint32_t) : sizeof(CUdeviceptr);
    if (parameter->space == OFFLOAD_BY_VALUE) given = parameter->size;
    size_t taken = passed < declared ? parameter_size(function->function, passed) : given;
    if (taken != given)
      return offload_fail(OFFLOAD_INVALID,
                          "kernel '%s', parameter %" PRIu32
                          ": the signature gives %zu bytes, but the code takes %zu",
                          signature->name, i + 1, given, taken);
    passed++;
  }
  if (passed == declared) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID,
                      "kernel '%s': the signature has %zu parameters, but the code takes %zu",
                      signature->name, passed, declared);
}

static bool takes_scratch(const offload_signature *signature) {
  for (uint32_t i = 0; i < signature->parameter_count; i++)
    if (signature->parameters[i].space == OFFLOAD_LOCAL_POINTER) return true;
  return false;
}

static offload_status look_up_quads(CUmodule module, const char *name, CUfunction *function) {
  char *symbol = NULL;
  if (asprintf(&symbol, OFFLOAD_CUDA_QUAD_PREFIX "%s", name) < 0) return offload_out_of_memory();
  CUresult result = offload_cuda.cuModuleGetFunction(function, module, symbol);
  free(symbol);
  if (result != CUDA_ERROR_NOT_FOUND) return offload_cuda_check(result, "load the kernel");
  *function = NULL;
  return OFFLOAD_OK;
}

static offload_status load_function(const offload_cuda_device *device,
                                    offload_cuda_program *program,
                                    const offload_signature *signature, void **result,
                                    offload_function_info *info) {
  offload_cuda_function found = {.next = program->functions, .has_prologue = program->has_prologue};
  found.chains = program->has_prologue &&
                 (program->waits || device->architecture < OFFLOAD_CUDA_EARLY_START_ARCHITECTURE);
  OFFLOAD_TRY(look_up(program->module, signature->name, &found.function));
  OFFLOAD_TRY(check_signature(&found, signature));
  if (found.has_prologue)
    OFFLOAD_TRY(look_up_quads(program->module, signature->name, &found.quads));
  int max_group = 0, shared = 0;
  CUDA_TRY("describe the kernel",
           cuFuncGetAttribute(&max_group, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, found.function));
  CUDA_TRY("describe the kernel",
           cuFuncGetAttribute(&shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, found.function));
  found.free_shared_bytes = device->shared_bytes - (uint32_t)shared;
  /* Over 48 KiB has to be asked for. */
  if (takes_scratch(signature))
    CUDA_TRY("reserve local memory",
             cuFuncSetAttribute(found.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                (int)found.free_shared_bytes));
  offload_cuda_function *function = malloc(sizeof *function);
  if (!function) return offload_out_of_memory();
  *function = found;
  *result = program->functions = function;
  *info = (offload_function_info){
      .max_group = (uint32_t)max_group,
      .preferred_group = max_group < PREFERRED_GROUP ? (uint32_t)max_group : PREFERRED_GROUP,
      .local_bytes = (uint64_t)shared,
      .uneven_groups = found.has_prologue && !(signature->uses & OFFLOAD_USES_GROUPS)};
  return OFFLOAD_OK;
}

/* The driver loads a kernel when it is first asked for. */
offload_status offload_cuda_find_function(void *handle, void *program_handle,
                                          const offload_signature *signature, void **result,
                                          offload_function_info *info) {
  const offload_cuda_device *device = handle;
  CUDA_ENTER(device->context);
  OFFLOAD_TRY(offload_cuda_begin_load(device->context));
  offload_status status = load_function(device, program_handle, signature, result, info);
  offload_cuda_end_load();
  return status;
}

static offload_status list_kernel(const offload_cuda_program *program, const kernel_name *name,
                                  offload_receive_signature *receive, void *context) {
  CUfunction function;
  CUDA_TRY("load the kernel", cuModuleGetFunction(&function, program->module, name->symbol));
  size_t count = parameter_count(function);
  if (count && program->has_prologue) count--;
  offload_parameter *parameters = calloc(count + 1, sizeof *parameters);
  if (!parameters) return offload_out_of_memory();
  for (size_t i = 0; i < count; i++)
    parameters[i] = (offload_parameter){.name = "",
                                        .access = OFFLOAD_READ_WRITE,
                                        .type = OFFLOAD_OPAQUE,
                                        .lanes = 1,
                                        .size = (uint32_t)parameter_size(function, i),
                                        .alignment = 1};
  offload_signature signature = {.name = name->plain ? name->plain : name->symbol,
                                 .parameters = parameters,
                                 .parameter_count = (uint32_t)count,
                                 .uses = OFFLOAD_USES_GROUPS | OFFLOAD_USES_GLOBAL_SIZE |
                                         OFFLOAD_USES_GLOBALS};
  offload_status status = receive(context, &signature);
  free(parameters);
  return status;
}

offload_status offload_cuda_list_kernels(void *handle, void *program_handle,
                                         offload_receive_signature *receive, void *context) {
  const offload_cuda_device *device = handle;
  const offload_cuda_program *program = program_handle;
  CUDA_ENTER(device->context);
  kernel_names names = {0};
  offload_status status = list_names(program->module, &names);
  for (unsigned i = 0; status == OFFLOAD_OK && i < names.count; i++)
    if (strncmp(names.items[i].symbol, OFFLOAD_CUDA_QUAD_PREFIX,
                strlen(OFFLOAD_CUDA_QUAD_PREFIX)) != 0)
      status = list_kernel(program, &names.items[i], receive, context);
  free_names(&names);
  return status;
}
