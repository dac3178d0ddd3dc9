#include "plugins/cuda/program.h"

#include <stdlib.h>
#include <string.h>

#include "plugins/cuda/abi.h"
#include "plugins/cuda/function.h"
#include "plugins/cuda/garbage.h"
#include "plugins/cuda/image.h"
#include "plugins/cuda/nvrtc.h"

enum { LOG_BYTES = 8192, LOG_OPTIONS = 2 };

typedef struct compiler_log {
  CUjit_option options[LOG_OPTIONS];
  void *values[LOG_OPTIONS];
  char text[LOG_BYTES];
} compiler_log;

static void open_log(compiler_log *log) {
  log->options[0] = CU_JIT_ERROR_LOG_BUFFER;
  log->values[0] = log->text;
  log->options[1] = CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
  log->values[1] = (void *)(uintptr_t)(LOG_BYTES - 1); // NOLINT(performance-no-int-to-ptr)
  memset(log->text, 0, sizeof log->text);
}

static offload_status check_with_log(CUresult result, const char *action, const compiler_log *log) {
  offload_status status = offload_cuda_check(result, action);
  if (status == OFFLOAD_OK || status == OFFLOAD_DEVICE_LOST || status == OFFLOAD_NO_MEMORY)
    return status;
  return offload_fail(OFFLOAD_COMPILE_FAILED, "%s%s%s", offload_error_message(),
                      *log->text ? "\n" : "", log->text);
}

static offload_status keep_binary(offload_cuda_program *program, const void *bytes, size_t size) {
  program->binary = malloc(size);
  if (!program->binary) return offload_out_of_memory();
  memcpy(program->binary, bytes, size);
  program->size = size;
  return OFFLOAD_OK;
}

/* Goes through the driver's linker, since that hands the cubin back. Linked code lacks the wide
 * loads of shared arrays that are not declared aligned, as offload-cc's are, so other PTX is
 * loaded as it is, and left to the driver's own cache. */
static offload_status assemble(offload_cuda_program *program, const char *text, const char *name) {
  compiler_log log;
  open_log(&log);
  CUlinkState linker;
  CUDA_TRY("compile PTX", cuLinkCreate(LOG_OPTIONS, log.options, log.values, &linker));
  void *cubin = NULL;
  size_t size = 0;
  CUresult result = offload_cuda.cuLinkAddData(linker, CU_JIT_INPUT_PTX, (void *)text,
                                               strlen(text) + 1, name, 0, NULL, NULL);
  if (result == CUDA_SUCCESS) result = offload_cuda.cuLinkComplete(linker, &cubin, &size);
  offload_status status = result == CUDA_SUCCESS ? keep_binary(program, cubin, size)
                                                 : check_with_log(result, "compile PTX", &log);
  offload_cuda.cuLinkDestroy(linker);
  return status;
}

static bool has_variable(const offload_cuda_program *program, const char *name) {
  CUdeviceptr address;
  return offload_cuda.cuModuleGetGlobal(&address, NULL, program->module, name) == CUDA_SUCCESS;
}

static offload_status load_code(CUcontext context, offload_cuda_program *program, const void *bytes,
                                size_t size, const char *name) {
  const char *text = offload_cuda_ptx_text(bytes, size);
  if (text && strstr(text, OFFLOAD_CUDA_MARKER)) {
    OFFLOAD_TRY(assemble(program, text, name));
  } else if (text) {
    OFFLOAD_TRY(keep_binary(program, text, strlen(text) + 1));
  } else {
    OFFLOAD_TRY(offload_cuda_check_binary(bytes, size));
    OFFLOAD_TRY(keep_binary(program, bytes, size));
  }
  compiler_log log;
  open_log(&log);
  OFFLOAD_TRY(offload_cuda_begin_load(context));
  CUresult result = offload_cuda.cuModuleLoadDataEx(&program->module, program->binary, LOG_OPTIONS,
                                                    log.options, log.values);
  program->has_prologue = result == CUDA_SUCCESS && has_variable(program, OFFLOAD_CUDA_MARKER);
  program->waits = result == CUDA_SUCCESS && has_variable(program, OFFLOAD_CUDA_WAIT_MARKER);
  offload_cuda_end_load();
  return check_with_log(result, "load the program", &log);
}

static offload_status load(const offload_cuda_device *device, offload_cuda_program *program,
                           const offload_image *image) {
  CUDA_ENTER(device->context);
  if (image->format != OFFLOAD_CUDA_C)
    return load_code(device->context, program, image->bytes, image->size, image->name);
  char *code;
  size_t size;
  OFFLOAD_TRY(offload_cuda_compile(image, device->architecture, &code, &size));
  offload_status status = load_code(device->context, program, code, size, image->name);
  free(code);
  return status;
}

offload_status offload_cuda_load_program(void *handle, const offload_image *image, void **result) {
  offload_cuda_program *program = calloc(1, sizeof *program);
  if (!program) return offload_out_of_memory();
  offload_status status = load(handle, program, image);
  if (status == OFFLOAD_OK && image->format == OFFLOAD_COMPILED && !program->has_prologue) {
    offload_cuda_unload_program(handle, program);
    return offload_fail(OFFLOAD_UNSUPPORTED, "the code is from another version of offload-cc");
  }
  if (status == OFFLOAD_OK) {
    *result = program;
  } else {
    free(program->binary);
    free(program);
  }
  return status;
}

offload_status offload_cuda_unload_program(void *handle, void *program_handle) {
  const offload_cuda_device *device = handle;
  offload_cuda_program *program = program_handle;
  CUmodule module = program->module;
  while (program->functions) {
    offload_cuda_function *function = program->functions;
    program->functions = function->next;
    free(function);
  }
  free(program->binary);
  free(program);
  CUDA_ENTER(device->context);
  return offload_cuda_discard((offload_cuda_garbage){device->context, .module = module});
}

offload_status offload_cuda_save_program(void *handle, void *program_handle,
                                         offload_receive_bytes *receive, void *context) {
  (void)handle;
  const offload_cuda_program *program = program_handle;
  return receive(context, program->binary, program->size);
}

offload_status offload_cuda_find_global(void *handle, void *program_handle, const char *name,
                                        offload_memory *memory) {
  const offload_cuda_device *device = handle;
  const offload_cuda_program *program = program_handle;
  CUDA_ENTER(device->context);
  CUdeviceptr address;
  size_t size;
  CUresult result = offload_cuda.cuModuleGetGlobal(&address, &size, program->module, name);
  if (result == CUDA_ERROR_NOT_FOUND)
    return offload_fail(OFFLOAD_NOT_FOUND, "the program has no variable '%s'", name);
  OFFLOAD_TRY(offload_cuda_check(result, "find a variable"));
  *memory = (offload_memory){
      .kind = OFFLOAD_DEVICE_MEMORY, .origin = OFFLOAD_GLOBAL, .size = size, .address = address};
  return OFFLOAD_OK;
}
