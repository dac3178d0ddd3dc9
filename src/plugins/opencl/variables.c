/* Program-scope variables. OpenCL has no way to look one up, but on a processor a
 * kernel can report its address, and that is ordinary host memory. */
#include <stdlib.h>
#include <string.h>

#include "plugins/opencl/memory.h"
#include "plugins/opencl/program.h"

enum { ADDRESS, SIZE };

void offload_cl_add_locator(offload_buffer *text, const char *name) {
  /* A function's static variable has a dot in its name, and is out of reach. */
  if (strchr(name, '.')) return;
  offload_buffer_print(text,
                       "__kernel void offload_locate_%s(__global ulong *offload_answers) {\n"
                       "  offload_answers[%d] = (ulong)&%s;\n"
                       "  offload_answers[%d] = sizeof(%s);\n"
                       "}\n",
                       name, ADDRESS, name, SIZE, name);
}

static bool ask_locator(const offload_cl_program *program, const char *name, uint64_t answers[2]) {
  offload_buffer kernel = {0};
  offload_buffer_print(&kernel, "offload_locate_%s", name);
  bool found = !kernel.failed && offload_cl_ask_kernel(program->device, program->handle,
                                                       kernel.bytes, answers, 2) == OFFLOAD_OK;
  offload_buffer_free(&kernel);
  return found;
}

/* Intel's own call, which also serves SPIR-V. */
static bool ask_driver(const offload_cl_program *program, const char *name, uint64_t answers[2]) {
  cl_int (*find)(cl_device_id, cl_program, const char *, size_t *, void **) = NULL;
  void *symbol = offload_cl.GetExtensionFunctionAddressForPlatform(
      program->device->platform, "clGetDeviceGlobalVariablePointerINTEL");
  memcpy(&find, &symbol, sizeof find);
  size_t size = 0;
  void *address = NULL;
  if (!find || find(program->device->id, program->handle, name, &size, &address) != CL_SUCCESS)
    return false;
  answers[ADDRESS] = (uintptr_t)address;
  answers[SIZE] = size;
  return true;
}

static offload_status hold_variable(offload_cl_program *program, const uint64_t answers[2],
                                    offload_memory *memory) {
  void *host = (void *)(uintptr_t)answers[ADDRESS]; // NOLINT(performance-no-int-to-ptr)
  offload_cl_variable *variable = program->variables;
  while (variable && variable->memory.host != host) variable = variable->next;
  if (!variable) {
    variable = calloc(1, sizeof *variable);
    if (!variable) return offload_out_of_memory();
    variable->memory =
        (offload_memory){.origin = OFFLOAD_GLOBAL, .size = answers[SIZE], .host = host};
    offload_status status = offload_cl_acquire_memory(program->device, &variable->memory);
    if (status != OFFLOAD_OK) {
      free(variable);
      return status;
    }
    variable->next = program->variables;
    program->variables = variable;
  }
  *memory = variable->memory;
  return OFFLOAD_OK;
}

offload_status offload_cl_find_global(void *device, void *program, const char *name,
                                      offload_memory *memory) {
  const offload_device_info *info = &((const offload_cl_device *)device)->info;
  if (!(info->features & OFFLOAD_FEATURE_GLOBALS))
    return offload_fail(OFFLOAD_UNSUPPORTED, "%s gives no access to a program's variables",
                        info->name);
  uint64_t answers[2] = {0};
  bool found = ask_locator(program, name, answers) || ask_driver(program, name, answers);
  if (!found || !answers[ADDRESS] || !answers[SIZE])
    return offload_fail(OFFLOAD_NOT_FOUND,
                        "%s cannot reach a variable '%s': it must be in the global address "
                        "space, in a program built from source with offload-cc installed",
                        info->name, name);
  return hold_variable(program, answers, memory);
}
