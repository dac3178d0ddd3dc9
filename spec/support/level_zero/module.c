/* Modules, their native binaries, and their build logs. */
#include <elf.h>
#include <spirv/unified1/spirv.h>

#include "driver.h"
#include "plugins/host/program.h"

enum { INTEL_GRAPHICS = 205, BINARY_VERSION = 1 };

/* A native binary is this, then offload-cc's reply. */
typedef struct binary_header {
  Elf64_Ehdr elf;
  uint64_t flags, hash;
} binary_header;

typedef struct build_log {
  object base;
  offload_buffer text;
} build_log;

/* Gives bit `i` for `known[i]`. The second and third are Intel's own; the others are specified. */
static uint64_t read_flags(const char *flags) {
  static const char *const known[] = {"-ze-opt-greater-than-4GB-buffer-required",
                                      "-ze-take-global-address",
                                      "-ze-fp32-correctly-rounded-divide-sqrt",
                                      "-ze-opt-disable",
                                      "-ze-opt-large-register-file",
                                      "-ze-opt-has-buffer-offset-arg",
                                      "-g"};
  uint64_t bits = 0;
  while (flags && *(flags += strspn(flags, " "))) {
    size_t length = strcspn(flags, " "), i = 0;
    while (i < OFFLOAD_LENGTH(known) &&
           (strlen(known[i]) != length || strncmp(known[i], flags, length) != 0))
      i++;
    REQUIRE(i < OFFLOAD_LENGTH(known), "there is no build flag '%s'", flags);
    bits |= (uint64_t)1 << i;
    flags += length;
  }
  return bits;
}

static ze_result_t build(const ze_module_desc_t *description, offload_buffer *binary,
                         offload_buffer *log) {
  binary_header header = {.elf = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                                  .e_machine = INTEL_GRAPHICS,
                                  .e_version = BINARY_VERSION},
                          .flags = read_flags(description->pBuildFlags)};
  uint32_t magic = 0;
  if (description->inputSize >= sizeof magic)
    memcpy(&magic, description->pInputModule, sizeof magic);
  REQUIRE(magic == SpvMagicNumber, "the input is not SPIR-V in the host's byte order");
  offload_buffer reply = {0};
  pthread_mutex_unlock(&offload_driver_lock);
  bool built =
      offload_driver_compile(description->pInputModule, description->inputSize, &reply, log);
  pthread_mutex_lock(&offload_driver_lock);
  header.hash = offload_driver_hash(reply.bytes, reply.size);
  offload_buffer_add(binary, &header, sizeof header);
  if (built) offload_buffer_add(binary, reply.bytes, reply.size);
  offload_buffer_free(&reply);
  return built ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
}

static ze_result_t load(module *loaded, offload_buffer *log) {
  offload_reader reader = {.next = loaded->binary.bytes, .left = loaded->binary.size};
  binary_header header;
  const char *start = offload_read_bytes(&reader, sizeof header);
  if (!start) return ZE_RESULT_ERROR_INVALID_NATIVE_BINARY;
  memcpy(&header, start, sizeof header);
  if (header.elf.e_version != BINARY_VERSION ||
      header.hash != offload_driver_hash(reader.next, reader.left))
    return ZE_RESULT_ERROR_INVALID_NATIVE_BINARY;
  offload_driver_counts[EXACT_MODULES] += (header.flags & 4) != 0;
  loaded->long_reach = header.flags & 1;
  loaded->shows_variables = header.flags & 2;
  offload_read_u64(&reader); /* the reply's version and status */
  offload_status status = offload_interface_read(&loaded->interface, &reader);
  offload_image image = {.format = OFFLOAD_COMPILED};
  image.bytes = offload_read_block(&reader, &image.size);
  if (status || offload_host_load_program(NULL, &image, &loaded->program)) {
    offload_buffer_print(log, "%s", offload_error_message());
    return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
  }
  loaded->variables = offload_driver_allocate(loaded->interface.variable_count * sizeof(void *));
  return ZE_RESULT_SUCCESS;
}

static void end_module(module *ended) {
  offload_driver_destroy(&ended->base);
  for (uint32_t i = 0; ended->variables && i < ended->interface.variable_count; i++)
    if (ended->variables[i]) offload_driver_remove_allocation(ended->variables[i]);
  if (ended->program) offload_host_unload_program(NULL, ended->program);
  offload_interface_free(&ended->interface);
  offload_buffer_free(&ended->binary);
  free(ended->variables);
}

static ze_result_t create_module(ze_context_handle_t context, ze_device_handle_t target,
                                 const ze_module_desc_t *description, ze_module_handle_t *handle,
                                 ze_module_build_log_handle_t *log_handle) {
  CALL();
  REQUIRE_TYPE(description, ZE_STRUCTURE_TYPE_MODULE_DESC);
  REQUIRE(description->pInputModule && description->inputSize, "the input is empty");
  bool native = description->format == ZE_MODULE_FORMAT_NATIVE;
  REQUIRE(native || description->format == ZE_MODULE_FORMAT_IL_SPIRV, "the format is unknown");
  module *created =
      offload_driver_create(sizeof *created, MODULE, offload_driver_get(context, CONTEXT));
  created->device = offload_driver_get(target, DEVICE);
  offload_driver_counts[native ? NATIVE_LOADS : BUILDS]++;
  offload_buffer text = {0};
  ze_result_t result = ZE_RESULT_SUCCESS;
  if (native)
    offload_buffer_add(&created->binary, description->pInputModule, description->inputSize);
  else
    result = build(description, &created->binary, &text);
  if (!result) result = load(created, &text);
  if (result)
    end_module(created);
  else
    *handle = (ze_module_handle_t)created;
  if (log_handle) {
    build_log *log = offload_driver_create(sizeof *log, BUILD_LOG, NULL);
    log->text = text;
    *log_handle = (ze_module_build_log_handle_t)log;
  } else {
    offload_buffer_free(&text);
  }
  return result;
}

static ze_result_t destroy_module(ze_module_handle_t handle) {
  CALL_ALONE_ON(handle);
  end_module(offload_driver_get(handle, MODULE));
  return ZE_RESULT_SUCCESS;
}

static ze_result_t copy_out(const void *bytes, size_t total, size_t *size, void *to) {
  REQUIRE(!to || *size >= total, "there is room for %zu bytes of %zu", *size, total);
  if (to) memcpy(to, bytes, total);
  *size = total;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_binary(ze_module_handle_t handle, size_t *size, uint8_t *bytes) {
  CALL();
  const module *asked = offload_driver_get(handle, MODULE);
  return copy_out(asked->binary.bytes, asked->binary.size, size, bytes);
}

static ze_result_t get_variable(ze_module_handle_t handle, const char *name, size_t *size,
                                void **address) {
  CALL();
  module *asked = offload_driver_get(handle, MODULE);
  if (!asked->shows_variables) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  const offload_variable *variable = offload_interface_variable(&asked->interface, name);
  offload_memory bytes;
  if (!variable || offload_host_find_global(NULL, asked->program, name, &bytes))
    return ZE_RESULT_ERROR_INVALID_GLOBAL_NAME;
  allocation **found = &asked->variables[variable - asked->interface.variables];
  if (!*found)
    *found =
        offload_driver_add_variable(asked->base.context, asked->device, bytes.host, bytes.size);
  if (size) *size = bytes.size;
  if (address) memcpy(address, &(*found)->memory.address, sizeof *address);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t get_log(ze_module_build_log_handle_t handle, size_t *size, char *text) {
  CALL();
  const build_log *log = offload_driver_get(handle, BUILD_LOG);
  return copy_out(log->text.size ? log->text.bytes : "", log->text.size + 1, size, text);
}

static ze_result_t destroy_log(ze_module_build_log_handle_t handle) {
  CALL_ALONE_ON(handle);
  build_log *log = offload_driver_get(handle, BUILD_LOG);
  offload_buffer_free(&log->text);
  offload_driver_destroy(&log->base);
  return ZE_RESULT_SUCCESS;
}

TABLE(zeGetModuleProcAddrTable, ze_module_dditable_t) {
  pDdiTable->pfnCreate = create_module;
  pDdiTable->pfnDestroy = destroy_module;
  pDdiTable->pfnGetNativeBinary = get_binary;
  pDdiTable->pfnGetGlobalPointer = get_variable;
  return ZE_RESULT_SUCCESS;
}

TABLE(zeGetModuleBuildLogProcAddrTable, ze_module_build_log_dditable_t) {
  pDdiTable->pfnGetString = get_log;
  pDdiTable->pfnDestroy = destroy_log;
  return ZE_RESULT_SUCCESS;
}
