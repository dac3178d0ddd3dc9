#include "plugins/opencl/device.h"

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"
#include "plugins/opencl/slab.h"

enum { MAX_PLATFORMS = 32, MAX_DEVICES = 256, NO_PLATFORM = -1001 };

static cl_device_id listed[MAX_DEVICES];
static uint32_t listed_count;

/* ---- Keeping the application's state while a driver starts ---- */

typedef struct application_state {
  offload_signals handlers;
  sigset_t mask;
  fenv_t arithmetic;
} application_state;

/* One at a time, or a second thread would save the driver's handlers as the application's. */
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
/* PoCL makes integer division by zero harmless with a handler, so that one stays. */
static int driver_signal;

static void enter_driver(application_state *state) {
  pthread_mutex_lock(&starting);
  offload_save_signals(&state->handlers);
  fegetenv(&state->arithmetic);
  /* The driver's threads inherit this mask, and so take none of the application's signals. */
  offload_block_signals(&state->mask);
}

static void leave_driver(const application_state *state) {
  offload_restore_signals(&state->handlers, driver_signal);
  fesetenv(&state->arithmetic);
  pthread_sigmask(SIG_SETMASK, &state->mask, NULL);
  pthread_mutex_unlock(&starting);
}

/* ---- Queries. One that the driver does not know gives zero or the empty string. ---- */

/* The low bytes hold an answer of any integer type, on a little-endian host. */
static uint64_t device_number(cl_device_id id, cl_device_info query) {
  uint64_t value = 0;
  return offload_cl.GetDeviceInfo(id, query, sizeof value, &value, NULL) == CL_SUCCESS ? value : 0;
}

static void device_text(cl_device_id id, cl_device_info query, char *text, size_t capacity) {
  char whole[1024] = "";
  if (offload_cl.GetDeviceInfo(id, query, sizeof whole - 1, whole, NULL) != CL_SUCCESS)
    whole[0] = 0;
  const char *first = whole + strspn(whole, " ");
  size_t length = strlen(first);
  while (length && first[length - 1] == ' ') length--;
  snprintf(text, capacity, "%.*s", (int)length, first);
}

static bool has_extension(cl_device_id id, const char *name) {
  size_t size = 0;
  if (offload_cl.GetDeviceInfo(id, CL_DEVICE_EXTENSIONS, 0, NULL, &size) != CL_SUCCESS)
    return false;
  char *list = calloc(1, size + 1);
  bool found = list &&
               offload_cl.GetDeviceInfo(id, CL_DEVICE_EXTENSIONS, size, list, NULL) == CL_SUCCESS &&
               strstr(list, name);
  free(list);
  return found;
}

static bool platform_is(cl_platform_id platform, const char *name) {
  char text[256] = "";
  offload_cl.GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof text - 1, text, NULL);
  return strstr(text, name) != NULL;
}

static bool is_pocl(cl_platform_id platform) {
  return platform_is(platform, "Portable Computing Language");
}

/* Such a driver's table lacks functions that the loader would call all the same. */
static bool is_too_old(cl_platform_id platform) {
  char version[256] = "";
  offload_cl.GetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof version - 1, version, NULL);
  return strncmp(version, "OpenCL 1.0", 10) == 0 || strncmp(version, "OpenCL 1.1", 10) == 0;
}

static bool lists_version_2(cl_device_id id) {
  cl_name_version versions[16] = {0};
  offload_cl.GetDeviceInfo(id, CL_DEVICE_OPENCL_C_ALL_VERSIONS, sizeof versions, versions, NULL);
  for (size_t i = 0; i < OFFLOAD_LENGTH(versions); i++)
    if (CL_VERSION_MAJOR(versions[i].version) == 2) return true;
  return false;
}

/* ---- Describing ---- */

static void describe_identity(offload_cl_device *device) {
  offload_device_info *info = &device->info;
  device_text(device->id, CL_DEVICE_NAME, info->name, sizeof info->name);
  device_text(device->id, CL_DEVICE_VENDOR, info->vendor, sizeof info->vendor);
  char release[40], version[80];
  device_text(device->id, CL_DRIVER_VERSION, release, sizeof release);
  device_text(device->id, CL_DEVICE_VERSION, version, sizeof version);
  snprintf(info->driver, sizeof info->driver, "%s, %s", release, version);
  const char *number = strchr(version, ' ');
  device->version = number ? (int)strtol(number, NULL, 10) : 1;
  /* A simulator claims every type, and runs on the processor. */
  uint64_t type = device_number(device->id, CL_DEVICE_TYPE);
  info->type = type & CL_DEVICE_TYPE_CPU   ? OFFLOAD_CPU
               : type & CL_DEVICE_TYPE_GPU ? OFFLOAD_GPU
                                           : OFFLOAD_ACCELERATOR;
}

static void describe_limits(offload_cl_device *device) {
  offload_device_info *info = &device->info;
  info->compute_units = (uint32_t)device_number(device->id, CL_DEVICE_MAX_COMPUTE_UNITS);
  info->max_group = (uint32_t)device_number(device->id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  size_t sizes[16] = {1, 1, 1};
  offload_cl.GetDeviceInfo(device->id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sizes, sizes, NULL);
  for (int axis = 0; axis < 3; axis++)
    info->max_group_sizes[axis] =
        sizes[axis] < info->max_group ? (uint32_t)sizes[axis] : info->max_group;
  info->memory = device_number(device->id, CL_DEVICE_GLOBAL_MEM_SIZE);
  info->max_allocation = device_number(device->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  info->local_memory = device_number(device->id, CL_DEVICE_LOCAL_MEM_SIZE);
  device->max_constant_bytes = device_number(device->id, CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE);
  info->max_argument_bytes = device_number(device->id, CL_DEVICE_MAX_PARAMETER_SIZE);
}

static void describe_memory(offload_cl_device *device) {
  const char *setting = getenv("OFFLOAD_OPENCL_SVM");
  bool forbidden = setting && strcmp(setting, "0") == 0;
  bool demanded = setting && strcmp(setting, "1") == 0;
  if (device->version >= 2 && offload_cl.SVMAlloc && !forbidden)
    device->svm = device_number(device->id, CL_DEVICE_SVM_CAPABILITIES);
  /* Where SVM is only coarse, it may be paged on demand and oversubscribed, so plain
   * buffers serve better, unless there is SPIR-V, whose views need pointers. */
  device->device_memory_is_svm =
      device->svm && (demanded || device->svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER ||
                      device->info.formats & 1U << OFFLOAD_SPIRV);
  bool simulated = platform_is(device->platform, "Oclgrind");
  device->uses_host_memory =
      device->info.type == OFFLOAD_CPU &&
      (simulated || device_number(device->id, CL_DEVICE_HOST_UNIFIED_MEMORY));
  /* Other drivers would silently work on an aligned copy. */
  uint32_t bytes = (uint32_t)device_number(device->id, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
  device->host_alignment = simulated || is_pocl(device->platform) || !bytes ? 1 : bytes;
}

static void describe(cl_device_id id, offload_cl_device *device) {
  *device = (offload_cl_device){.id = id};
  offload_cl.GetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &device->platform, NULL);
  describe_identity(device);
  describe_limits(device);
  bool pocl = is_pocl(device->platform), nvidia = platform_is(device->platform, "NVIDIA");
  bool variables = device->version >= 2 && device_number(id, CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE);
  device->habits = (offload_cl_habits){
      .starts_unflushed = nvidia || (pocl && device->info.type == OFFLOAD_CPU),
      .compiles_lazily = pocl,
      .saves_source = pocl,
      .miscompiles_calls = pocl,
      .understates_group = nvidia,
      .remembers_pointers = nvidia,
      .finds_locals_by_name = platform_is(device->platform, "Oclgrind"),
      .reports_work_items = platform_is(device->platform, "Oclgrind"),
      .refuses_version_2 = variables && device->version >= 3 && (pocl || !lists_version_2(id))};
  device->has_variables = variables;
  device->divides_exactly =
      device_number(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;

  offload_device_info *info = &device->info;
  char languages[64] = "";
  if (device->version >= 2 && offload_cl.CreateProgramWithIL)
    device_text(id, CL_DEVICE_IL_VERSION, languages, sizeof languages);
  info->formats = 1U << OFFLOAD_OPENCL_C;
  if (strstr(languages, "SPIR-V")) info->formats |= 1U << OFFLOAD_SPIRV;
  if (!device->habits.compiles_lazily) info->formats |= 1U << OFFLOAD_SAVED;

  describe_memory(device);
  if (device_number(id, CL_DEVICE_DOUBLE_FP_CONFIG)) info->features |= OFFLOAD_FEATURE_F64;
  if (has_extension(id, "cl_khr_fp16")) info->features |= OFFLOAD_FEATURE_F16;
  if (has_extension(id, "cl_khr_int64_base_atomics")) info->features |= OFFLOAD_FEATURE_ATOMICS_64;
  if (device->svm || device->uses_host_memory) info->features |= OFFLOAD_FEATURE_SHARED_MEMORY;
  /* A driver that wants more than an array's alignment could map only some arrays in place. */
  if (device->uses_host_memory && device->host_alignment <= OFFLOAD_CL_ALIGNMENT)
    info->features |= OFFLOAD_FEATURE_SUITS_ZERO_COPY;
  if (device->uses_host_memory && variables) info->features |= OFFLOAD_FEATURE_GLOBALS;
}

offload_status offload_cl_describe_device(uint32_t index, offload_device_info *info) {
  offload_cl_device device;
  describe(listed[index], &device);
  *info = device.info;
  info->path[0] = index;
  info->depth = 1;
  return OFFLOAD_OK;
}

/* ---- Listing and opening ---- */

/* Some of Khronos's loaders split the list of drivers where it lies, in the environment, so that a
 * child process would find only the first. */
static cl_int list_platforms(cl_platform_id platforms[MAX_PLATFORMS], cl_uint *count) {
  char *drivers = getenv("OCL_ICD_FILENAMES");
  size_t length = drivers ? strlen(drivers) : 0;
  cl_int code = offload_cl.GetPlatformIDs(MAX_PLATFORMS, platforms, count);
  for (size_t i = 0; i < length; i++)
    if (!drivers[i]) drivers[i] = ':';
  return code;
}

static offload_status list_devices(void) {
  OFFLOAD_TRY(offload_cl_load_driver());
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_uint platform_count = 0;
  cl_int code = list_platforms(platforms, &platform_count);
  if (code == NO_PLATFORM || (code == CL_SUCCESS && platform_count == 0))
    return offload_fail(OFFLOAD_NOT_FOUND, "the OpenCL loader found no driver");
  OFFLOAD_TRY(offload_cl_check(code, "list its platforms"));
  const char *why_none = "no driver of OpenCL 1.2 or later has a device";
  for (cl_uint i = 0; i < platform_count && i < MAX_PLATFORMS; i++) {
    cl_uint count = 0, room = MAX_DEVICES - listed_count;
    if (is_too_old(platforms[i])) continue;
    if (is_pocl(platforms[i])) {
      /* Without this folder it finds no memory, and aborts the process. */
      if (access("/sys/devices/system/cpu", R_OK) != 0) {
        why_none = "PoCL needs /sys to be mounted, and no other driver has a device";
        continue;
      }
      driver_signal = SIGFPE;
    }
    /* One broken driver must not hide the others. */
    if (offload_cl.GetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, room, listed + listed_count,
                                &count) == CL_SUCCESS)
      listed_count += count < room ? count : room;
  }
  return listed_count ? OFFLOAD_OK : offload_fail(OFFLOAD_NOT_FOUND, "%s", why_none);
}

offload_status offload_cl_start(uint32_t *count) {
  application_state state;
  enter_driver(&state);
  offload_status status = list_devices();
  leave_driver(&state);
  *count = listed_count;
  return status;
}

offload_status offload_cl_close_device(void *device) {
  offload_cl_device *self = device;
  if (self->service) offload_cl.ReleaseCommandQueue(self->service);
  if (self->context) offload_cl.ReleaseContext(self->context);
  pthread_mutex_destroy(&self->lock);
  free(self);
  return OFFLOAD_OK;
}

static offload_status connect_device(offload_cl_device *device, cl_context adopted) {
  cl_int code = CL_SUCCESS;
  if (adopted) {
    OFFLOAD_TRY(offload_cl_check(offload_cl.RetainContext(adopted), "adopt the context"));
    device->context = adopted;
  } else {
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                          (cl_context_properties)device->platform, 0};
    device->context = offload_cl.CreateContext(properties, 1, &device->id, NULL, NULL, &code);
    OFFLOAD_TRY(offload_cl_check(code, "create a context"));
  }
  device->service = offload_cl.CreateCommandQueue(device->context, device->id, 0, &code);
  return offload_cl_check(code, "create a queue on the device");
}

static offload_status create_device(cl_device_id id, cl_context adopted, void **device) {
  offload_cl_device *self = malloc(sizeof *self);
  if (!self) return offload_out_of_memory();
  describe(id, self);
  pthread_mutex_init(&self->lock, NULL);
  application_state state;
  enter_driver(&state);
  offload_status status = connect_device(self, adopted);
  leave_driver(&state);
  if (status != OFFLOAD_OK) {
    offload_cl_close_device(self);
    return status;
  }
  *device = self;
  return OFFLOAD_OK;
}

offload_status offload_cl_open_device(uint32_t index, void **device) {
  return create_device(listed[index], NULL, device);
}

offload_status offload_cl_adopt_device(const offload_native *native, void **device,
                                       offload_device_info *info) {
  if (!native->context) return offload_fail(OFFLOAD_INVALID, "adopting needs a cl_context");
  cl_device_id members[MAX_DEVICES];
  size_t size = 0;
  OFFLOAD_TRY(offload_cl_check(offload_cl.GetContextInfo(native->context, CL_CONTEXT_DEVICES,
                                                         sizeof members, members, &size),
                               "list the context's devices"));
  size_t member = 0, count = size / sizeof(cl_device_id);
  while (member < count && native->device && members[member] != native->device) member++;
  if (member == count)
    return offload_fail(OFFLOAD_INVALID, "the cl_device_id is not in the cl_context");
  OFFLOAD_TRY(create_device(members[member], native->context, device));
  *info = ((offload_cl_device *)*device)->info;
  info->depth = 1;
  for (uint32_t index = 0; index < listed_count; index++)
    if (listed[index] == members[member]) info->path[0] = index;
  return OFFLOAD_OK;
}
