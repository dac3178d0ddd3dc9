#include "plugins/opencl/program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "language/scan.h"
#include "plugins/opencl/log.h"
#include "plugins/opencl/memory.h"
#include "plugins/opencl/twin.h"

enum { SAVED_VERSION = 1, SAVED_EXACT_RANGE = 1 << 0, SAVED_TWINS = 1 << 1 };
enum { PREFERRED_GROUP = 256 };

/* ---- Building ---- */

static offload_status fail_with_log(const offload_cl_program *program, cl_program handle,
                                    cl_int code) {
  cl_device_id id = program->device->id;
  size_t size = 0;
  offload_cl.GetProgramBuildInfo(handle, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = calloc(1, size + 1);
  if (!log) return offload_out_of_memory();
  offload_cl.GetProgramBuildInfo(handle, id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  offload_buffer message = {0};
  offload_cl_translate_log(log, program->source.size ? program->source.bytes : "", &message);
  while (message.size && (unsigned char)message.bytes[message.size - 1] <= ' ') message.size--;
  if (message.size)
    offload_fail(OFFLOAD_COMPILE_FAILED, "%.*s", (int)message.size, message.bytes);
  else
    offload_cl_fail(code, "build the program");
  offload_buffer_free(&message);
  free(log);
  return code == CL_OUT_OF_HOST_MEMORY ? OFFLOAD_NO_MEMORY : OFFLOAD_COMPILE_FAILED;
}

/* Takes the outcome of creating `handle`, and releases it if the build fails. */
static offload_status build(const offload_cl_program *program, cl_program handle, cl_int created,
                            const char *options, cl_program *built) {
  OFFLOAD_TRY(offload_cl_check(created, "take the program"));
  cl_int code = offload_cl.BuildProgram(handle, 1, &program->device->id, options, NULL, NULL);
  if (code == CL_SUCCESS) {
    *built = handle;
    return OFFLOAD_OK;
  }
  offload_status status = fail_with_log(program, handle, code);
  offload_cl.ReleaseProgram(handle);
  return status;
}

static offload_status check_file_limit(size_t source_bytes) {
  enum { BUILT_IN_BYTES = 1280 << 10 }; /* PoCL's own headers take just over 1 MiB */
  struct rlimit limit;
  size_t needed = BUILT_IN_BYTES + source_bytes;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= needed) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_FAILED,
                      "to compile, the driver writes a file of up to %zu bytes, which is too large "
                      "for this process's limit (ulimit -f)",
                      needed);
}

/* Ends the macros that the source defines, which could change the meaning of what follows it. */
static offload_status undefine_macros(const char *source, offload_buffer *text) {
  offload_tokens tokens = {0};
  offload_status status = offload_tokenise(source, &tokens);
  for (size_t i = 0; i + 2 < tokens.count; i++) {
    const offload_token *mark = &tokens.items[i], *name = mark + 2;
    if (mark->starts_directive && offload_token_is(mark + 1, "define") &&
        offload_identifier_length(name->text))
      offload_buffer_print(text, "#undef %.*s\n", (int)name->size, name->text);
  }
  free(tokens.items);
  return status;
}

offload_status offload_cl_build_extended(const offload_cl_program *program,
                                         const offload_buffer *extension, cl_program *built) {
  OFFLOAD_TRY(offload_buffer_status(extension));
  offload_buffer rest = {0};
  offload_status status = OFFLOAD_OK;
  if (extension->size) {
    status = undefine_macros(program->source.bytes, &rest);
    offload_buffer_add(&rest, extension->bytes, extension->size);
  }
  if (status == OFFLOAD_OK) status = offload_buffer_status(&rest);
  if (status == OFFLOAD_OK && program->device->habits.saves_source)
    status = check_file_limit(program->source.size + rest.size);
  if (status == OFFLOAD_OK) {
    const char *texts[] = {program->source.bytes, rest.bytes};
    cl_int code = CL_SUCCESS;
    cl_program handle = offload_cl.CreateProgramWithSource(program->device->context,
                                                           rest.size ? 2 : 1, texts, NULL, &code);
    status = build(program, handle, code, program->options.bytes, built);
  }
  offload_buffer_free(&rest);
  return status;
}

static bool any_kernel(const offload_image *image, uint32_t mask, uint32_t uses) {
  for (uint32_t i = 0; i < image->signature_count; i++)
    if ((image->signatures[i].uses & mask) == uses) return true;
  return false;
}

static bool declares_variables(const offload_image *image) {
  return image->variable_count || any_kernel(image, OFFLOAD_USES_GLOBALS, OFFLOAD_USES_GLOBALS);
}

/* What follows "-cl-std=", or NULL for the driver's default. */
static const char *choose_standard(const offload_cl_device *device, const offload_image *image) {
  static const char prefix[] = "-cl-std=";
  const char *standard = declares_variables(image) ? "CL2.0" : NULL;
  for (uint32_t i = 0; i < image->option_count; i++)
    if (strncmp(image->options[i], prefix, sizeof prefix - 1) == 0)
      standard = image->options[i] + sizeof prefix - 1;
  bool renamed = standard && device->habits.refuses_version_2 && strcmp(standard, "CL2.0") == 0;
  return renamed ? "CL3.0" : standard;
}

/* Drivers split options at blanks, and agree on no quoting. So a folder goes by the name
 * of a descriptor, which also stays right for later builds if the working folder changes. */
static offload_status add_folder(offload_cl_program *program, const char *folder) {
  OFFLOAD_TRY(OFFLOAD_RESERVE(&program->folders, 1));
  int descriptor = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0)
    return errno == EMFILE ? offload_fail_errno("cannot search '%s' for headers", folder)
                           : OFFLOAD_OK;
  program->folders.items[program->folders.count++] = descriptor;
  offload_buffer_print(&program->options, " -I /proc/thread-self/fd/%d", descriptor);
  return OFFLOAD_OK;
}

static offload_status write_options(offload_cl_program *program, const offload_image *image,
                                    const char *standard) {
  offload_buffer *options = &program->options;
  /* Some compilers count their warnings on standard error. */
  offload_buffer_print(options, "-w");
  /* Only when needed: with it, NVIDIA's compiler fails on a kernel that has no parameters. */
  if (!image->signature_count) offload_buffer_print(options, " -cl-kernel-arg-info");
  if (standard) offload_buffer_print(options, " -cl-std=%s", standard);
  if (image->fast_math)
    offload_buffer_print(options, " -cl-fast-relaxed-math");
  else if (program->device->divides_exactly && (!standard || strcmp(standard, "CL1.2") >= 0))
    offload_buffer_print(options, " -cl-fp32-correctly-rounded-divide-sqrt");
  /* The core writes definitions into the text, and headers too where it can. */
  for (uint32_t i = 0; i < image->option_count; i++)
    if (strncmp(image->options[i], "-I", 2) == 0)
      OFFLOAD_TRY(add_folder(program, image->options[i] + 2));
  return offload_buffer_status(options);
}

static bool mentions_any(const char *text, const char *const *fragments) {
  for (; *fragments; fragments++)
    if (strstr(text, *fragments)) return true;
  return false;
}

/* What any kernel of the text may use, going by its words alone. */
static uint32_t possible_uses(const char *text) {
  static const char *const hidden[] = {"##", "include", "\\\n", NULL};
  static const char *const groups[] = {"local", "group", "barrier", NULL};
  static const char *const sizes[] = {"get_global_size", "get_global_offset",
                                      "get_global_linear_id", NULL};
  bool unknown = mentions_any(text, hidden);
  return (unknown || mentions_any(text, groups) ? OFFLOAD_USES_GROUPS : 0) |
         (unknown || mentions_any(text, sizes) ? OFFLOAD_USES_GLOBAL_SIZE : 0);
}

static offload_status write_source(offload_cl_program *program, const offload_image *image) {
  const char *standard = choose_standard(program->device, image);
  OFFLOAD_TRY(write_options(program, image, standard));
  program->possible_uses = possible_uses(image->bytes);
  bool wanted = image->signature_count
                    ? any_kernel(image, OFFLOAD_USES_GROUPS | OFFLOAD_USES_GLOBAL_SIZE,
                                 OFFLOAD_USES_GLOBAL_SIZE)
                    : program->possible_uses == OFFLOAD_USES_GLOBAL_SIZE;
  bool has_static_functions = !standard || strcmp(standard, "CL1.2") >= 0;
  program->exact_range =
      wanted && has_static_functions && !program->device->habits.reports_work_items;
  if (program->exact_range)
    offload_buffer_print(&program->source, "%s#line 1\n", offload_cl_exact_range);
  offload_buffer_add(&program->source, image->bytes, image->size);
  /* More text may follow, and the last line may end in a backslash. */
  offload_buffer_print(&program->source, "\n\n");
  return offload_buffer_status(&program->source);
}

static offload_status build_source(offload_cl_program *program, const offload_image *image) {
  offload_buffer extension = {0};
  for (uint32_t i = 0; i < image->signature_count; i++) {
    const offload_signature *signature = &image->signatures[i];
    if (program->has_twins ||
        (program->has_guarded_twins && offload_cl_twin_is_guarded(program->device, signature)))
      offload_cl_add_twin(program->device, signature, &extension);
  }
  if (program->device->info.features & OFFLOAD_FEATURE_GLOBALS)
    for (uint32_t i = 0; i < image->variable_count; i++)
      offload_cl_add_locator(&extension, image->variables[i]);
  offload_status status = offload_cl_build_extended(program, &extension, &program->handle);
  offload_buffer_free(&extension);
  return status;
}

static offload_status load_source(offload_cl_program *program, const offload_image *image) {
  OFFLOAD_TRY(write_source(program, image));
  /* A later build would have variables of its own, so all that may need them is built now. */
  program->has_twins = declares_variables(image) && image->signature_count;
  program->has_guarded_twins = offload_cl_shares_groups(program->device) && image->signature_count;
  offload_status status = build_source(program, image);
  if (status != OFFLOAD_COMPILE_FAILED || program->has_twins || !program->has_guarded_twins)
    return status;
  /* The source's declarations can break a twin, and padding only saves time. */
  program->has_guarded_twins = false;
  return build_source(program, image);
}

static offload_status load_spirv(offload_cl_program *program, const offload_image *image) {
  program->possible_uses = OFFLOAD_USES_GROUPS | OFFLOAD_USES_GLOBAL_SIZE;
  cl_int code = CL_SUCCESS;
  cl_program handle =
      offload_cl.CreateProgramWithIL(program->device->context, image->bytes, image->size, &code);
  return build(program, handle, code, image->fast_math ? "-cl-fast-relaxed-math" : "",
               &program->handle);
}

/* ---- Saved programs. The source goes along, for the twins. ---- */

static offload_status load_saved(offload_cl_program *program, const offload_image *image) {
  offload_reader reader = {.next = image->bytes, .left = image->size};
  uint32_t version = offload_read_u32(&reader), flags = offload_read_u32(&reader);
  program->possible_uses = offload_read_u32(&reader);
  program->exact_range = flags & SAVED_EXACT_RANGE;
  program->has_twins = flags & SAVED_TWINS;
  offload_buffer_print(&program->source, "%s", offload_read_string(&reader));
  offload_buffer_print(&program->options, "%s", offload_read_string(&reader));
  size_t size = 0;
  const unsigned char *binary = (const unsigned char *)offload_read_block(&reader, &size);
  if (reader.failed || version != SAVED_VERSION)
    return offload_fail(OFFLOAD_INVALID, "the saved program is damaged, or of another version");
  OFFLOAD_TRY(offload_buffer_status(&program->source));
  OFFLOAD_TRY(offload_buffer_status(&program->options));
  cl_int code = CL_SUCCESS;
  cl_program handle = offload_cl.CreateProgramWithBinary(
      program->device->context, 1, &program->device->id, &size, &binary, NULL, &code);
  return build(program, handle, code, program->options.bytes, &program->handle);
}

/* OpenCL gives a binary for each device of the context, of which only ours was built. */
static offload_status add_binary(const offload_cl_program *program, offload_buffer *saved) {
  enum { MAX_DEVICES = 64 };
  cl_device_id ids[MAX_DEVICES];
  size_t sizes[MAX_DEVICES] = {0}, listed = 0, own = 0;
  cl_int code =
      offload_cl.GetProgramInfo(program->handle, CL_PROGRAM_DEVICES, sizeof ids, ids, &listed);
  size_t count = listed / sizeof(cl_device_id);
  if (code == CL_SUCCESS)
    code = offload_cl.GetProgramInfo(program->handle, CL_PROGRAM_BINARY_SIZES,
                                     count * sizeof(size_t), sizes, NULL);
  OFFLOAD_TRY(offload_cl_check(code, "measure the program's binary"));
  while (own < count && ids[own] != program->device->id) own++;
  if (own == count || sizes[own] == 0)
    return offload_fail(OFFLOAD_UNSUPPORTED, "the OpenCL driver gives no binary");
  unsigned char *binaries[MAX_DEVICES] = {0};
  binaries[own] = malloc(sizes[own]);
  if (!binaries[own]) return offload_out_of_memory();
  code = offload_cl.GetProgramInfo(program->handle, CL_PROGRAM_BINARIES, count * sizeof binaries[0],
                                   binaries, NULL);
  if (code == CL_SUCCESS) offload_buffer_add_block(saved, binaries[own], sizes[own]);
  free(binaries[own]);
  OFFLOAD_TRY(offload_cl_check(code, "read the program's binary"));
  return offload_buffer_status(saved);
}

offload_status offload_cl_save_program(void *device, void *program, offload_receive_bytes *receive,
                                       void *context) {
  const offload_cl_program *self = program;
  if (((const offload_cl_device *)device)->habits.compiles_lazily)
    return offload_fail(OFFLOAD_UNSUPPORTED, "this OpenCL driver's own cache serves better");
  if (self->folders.count)
    return offload_fail(OFFLOAD_UNSUPPORTED, "a program that reads headers itself is not saved");
  offload_buffer saved = {0};
  offload_buffer_add_u32(&saved, SAVED_VERSION);
  offload_buffer_add_u32(&saved, (self->exact_range ? SAVED_EXACT_RANGE : 0) |
                                     (self->has_twins ? SAVED_TWINS : 0));
  offload_buffer_add_u32(&saved, self->possible_uses);
  offload_buffer_add_string(&saved, self->source.bytes);
  offload_buffer_add_string(&saved, self->options.bytes);
  offload_status status = add_binary(self, &saved);
  if (status == OFFLOAD_OK) status = receive(context, saved.bytes, saved.size);
  offload_buffer_free(&saved);
  return status;
}

/* ---- Loading and unloading ---- */

offload_status offload_cl_load_program(void *device, const offload_image *image, void **program) {
  offload_cl_program *self = calloc(1, sizeof *self);
  if (!self) return offload_out_of_memory();
  self->device = device;
  self->described = image->signature_count > 0;
  offload_status status;
  if (!(self->device->info.formats & 1U << image->format))
    status = offload_fail(OFFLOAD_UNSUPPORTED, "%s cannot load this kind of program",
                          self->device->info.name);
  else if (image->format == OFFLOAD_SPIRV)
    status = load_spirv(self, image);
  else
    status = image->format == OFFLOAD_SAVED ? load_saved(self, image) : load_source(self, image);
  if (status == OFFLOAD_OK)
    *program = self;
  else
    offload_cl_unload_program(device, self);
  return status;
}

static void free_function(offload_cl_function *function) {
  if (function->plain.handle) offload_cl.ReleaseKernel(function->plain.handle);
  if (function->twin.handle) offload_cl.ReleaseKernel(function->twin.handle);
  free(function->plain.held);
  free(function->twin.held);
  free(function);
}

offload_status offload_cl_unload_program(void *device, void *program) {
  offload_cl_program *self = program;
  while (self->functions) {
    offload_cl_function *function = self->functions;
    self->functions = function->next;
    free_function(function);
  }
  while (self->variables) {
    offload_cl_variable *variable = self->variables;
    self->variables = variable->next;
    offload_cl_release_memory(device, &variable->memory);
    free(variable);
  }
  if (self->handle) offload_cl.ReleaseProgram(self->handle);
  for (size_t i = 0; i < self->folders.count; i++) close(self->folders.items[i]);
  free(self->folders.items);
  offload_buffer_free(&self->source);
  offload_buffer_free(&self->options);
  free(self);
  return OFFLOAD_OK;
}

bool offload_cl_has_variables(const offload_cl_program *program) {
  size_t size = 0;
  return program->device->has_variables && !program->described &&
         offload_cl.GetProgramBuildInfo(program->handle, program->device->id,
                                        CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, sizeof size,
                                        &size, NULL) == CL_SUCCESS &&
         size > 0;
}

/* ---- Kernels ---- */

offload_status offload_cl_create_kernel(cl_program program, const char *name,
                                        const offload_signature *signature,
                                        offload_cl_kernel *kernel) {
  unsigned char *held = calloc(1, signature->argument_bytes + 1);
  if (!held) return offload_out_of_memory();
  cl_int code = CL_SUCCESS;
  cl_kernel handle = offload_cl.CreateKernel(program, name, &code);
  char renamed[64];
  if (code == CL_INVALID_KERNEL_NAME &&
      snprintf(renamed, sizeof renamed, OFFLOAD_CL_RENAMED "%s", name) < (int)sizeof renamed)
    handle = offload_cl.CreateKernel(program, renamed, &code);
  if (code != CL_SUCCESS) {
    free(held);
    offload_status status = offload_cl_fail(code, "create it");
    return offload_fail(status, "kernel '%s': %s", signature->name, offload_error_message());
  }
  *kernel = (offload_cl_kernel){.handle = handle, .held = held};
  return OFFLOAD_OK;
}

offload_status offload_cl_renew_kernel(offload_cl_kernel *kernel) {
  cl_program program = NULL;
  size_t size = 0;
  cl_int code = offload_cl.GetKernelInfo(kernel->handle, CL_KERNEL_PROGRAM, sizeof(cl_program),
                                         &program, NULL);
  if (code == CL_SUCCESS)
    code = offload_cl.GetKernelInfo(kernel->handle, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size);
  char *name = calloc(1, size + 1);
  if (!name) return offload_out_of_memory();
  if (code == CL_SUCCESS)
    code = offload_cl.GetKernelInfo(kernel->handle, CL_KERNEL_FUNCTION_NAME, size, name, NULL);
  cl_kernel fresh = code == CL_SUCCESS ? offload_cl.CreateKernel(program, name, &code) : NULL;
  free(name);
  OFFLOAD_TRY(offload_cl_check(code, "create a kernel again"));
  offload_cl.ReleaseKernel(kernel->handle);
  *kernel = (offload_cl_kernel){.handle = fresh, .held = kernel->held};
  return OFFLOAD_OK;
}

static offload_cl_cutting choose_cutting(const offload_cl_program *program,
                                         const offload_signature *signature) {
  if (offload_cl_sees_groups(signature)) return OFFLOAD_CL_WHOLE;
  if (program->exact_range) return OFFLOAD_CL_BY_EXACT_RANGE;
  return signature->uses & OFFLOAD_USES_GLOBAL_SIZE ? OFFLOAD_CL_WHOLE : OFFLOAD_CL_BY_OFFSET;
}

static offload_status describe_function(const offload_cl_function *function,
                                        offload_function_info *info) {
  const offload_cl_device *device = function->program->device;
  const offload_signature *signature = function->signature;
  cl_kernel kernel = function->plain.handle;
  cl_uint count = 0;
  size_t max_group = 0;
  cl_ulong local_bytes = 0;
  cl_int code = offload_cl.GetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
  if (code == CL_SUCCESS)
    code = offload_cl.GetKernelWorkGroupInfo(kernel, device->id, CL_KERNEL_WORK_GROUP_SIZE,
                                             sizeof max_group, &max_group, NULL);
  if (code == CL_SUCCESS)
    code = offload_cl.GetKernelWorkGroupInfo(kernel, device->id, CL_KERNEL_LOCAL_MEM_SIZE,
                                             sizeof local_bytes, &local_bytes, NULL);
  OFFLOAD_TRY(offload_cl_check(code, "describe a kernel"));
  if (count != signature->parameter_count)
    return offload_fail(OFFLOAD_INVALID, "kernel '%s' has %u parameters on this device, not %u",
                        signature->name, count, signature->parameter_count);
  *info = (offload_function_info){
      .max_group = device->habits.understates_group ? device->info.max_group : (uint32_t)max_group,
      .preferred_group = max_group < PREFERRED_GROUP ? (uint32_t)max_group : PREFERRED_GROUP,
      .local_bytes = local_bytes,
      .uneven_groups = function->cutting != OFFLOAD_CL_WHOLE};
  return OFFLOAD_OK;
}

offload_status offload_cl_find_function(void *device, void *program,
                                        const offload_signature *signature, void **function,
                                        offload_function_info *info) {
  (void)device;
  offload_cl_program *owner = program;
  offload_cl_function *self = calloc(1, sizeof *self);
  if (!self) return offload_out_of_memory();
  self->program = owner;
  self->signature = signature;
  self->cutting = choose_cutting(owner, signature);
  self->can_pad = owner->has_guarded_twins && self->cutting != OFFLOAD_CL_WHOLE;
  offload_status status =
      offload_cl_create_kernel(owner->handle, signature->name, signature, &self->plain);
  if (status == OFFLOAD_OK) status = describe_function(self, info);
  if (status != OFFLOAD_OK) {
    free_function(self);
    return status;
  }
  self->next = owner->functions;
  owner->functions = self;
  *function = self;
  return OFFLOAD_OK;
}

offload_status offload_cl_ask_kernel(const offload_cl_device *device, cl_program program,
                                     const char *name, uint64_t *answers, size_t count) {
  cl_int code = CL_SUCCESS;
  cl_kernel kernel = offload_cl.CreateKernel(program, name, &code);
  OFFLOAD_TRY(offload_cl_check(code, "create a probe kernel"));
  size_t size = count * sizeof *answers, one = 1;
  cl_mem buffer = offload_cl.CreateBuffer(device->context, CL_MEM_WRITE_ONLY, size, NULL, &code);
  if (code == CL_SUCCESS) code = offload_cl.SetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
  if (code == CL_SUCCESS)
    code = offload_cl.EnqueueNDRangeKernel(device->service, kernel, 1, NULL, &one, &one, 0, NULL,
                                           NULL);
  if (code == CL_SUCCESS)
    code = offload_cl.EnqueueReadBuffer(device->service, buffer, CL_TRUE, 0, size, answers, 0, NULL,
                                        NULL);
  if (buffer) offload_cl.ReleaseMemObject(buffer);
  offload_cl.ReleaseKernel(kernel);
  return offload_cl_check(code, "run a probe kernel");
}
