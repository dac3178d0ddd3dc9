#include "plugins/cuda/nvrtc.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/cuda/library.h"

enum { MAX_ARCHITECTURES = 128, INCLUDE_OPTIONS = 4, OWN_OPTIONS = 2 + INCLUDE_OPTIONS };

typedef struct nvrtc_table {
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator cannot take them
#define DECLARE(name, suffix, optional, parameters) nvrtcResult(*name) parameters;
  OFFLOAD_NVRTC_CALLS(DECLARE)
} nvrtc_table;

static nvrtc_table nvrtc;
static bool present;
static char version[32] = "absent", include_options[INCLUDE_OPTIONS][PATH_MAX];
static pthread_once_t load_once = PTHREAD_ONCE_INIT;

/* From CUDA 13, the headers of libcu++, CUB and Thrust have a folder of their own. */
static void set_includes(char (*options)[PATH_MAX], const char *prefix, int length,
                         const char *up) {
  snprintf(options[0], PATH_MAX, "-I%.*s%s/include", length, prefix, up);
  snprintf(options[1], PATH_MAX, "-I%.*s%s/include/cccl", length, prefix, up);
}

/* NVRTC opens its built-ins by name, which in NVIDIA's wheels finds them only if they are loaded
 * already. The headers that lie with the library are of its version, so they come first. */
static void use_files_beside_library(void) {
  Dl_info library;
  char folder[PATH_MAX], path[2 * PATH_MAX];
  void *address;
  memcpy(&address, &nvrtc.nvrtcVersion, sizeof address);
  if (!dladdr(address, &library) || !realpath(library.dli_fname, folder)) return;
  int length = (int)(strrchr(folder, '/') - folder);
  snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%s", length, folder, version);
  dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  set_includes(include_options, folder, length, "/..");
}

static void load(void) {
  static const offload_symbol symbols[] = {
#define SYMBOL(name, suffix, optional, parameters) {#name, offsetof(nvrtc_table, name), optional},
      OFFLOAD_NVRTC_CALLS(SYMBOL)};
  const char *toolkit = offload_cuda_toolkit();
  set_includes(include_options + 2, toolkit, (int)strlen(toolkit), "");
  present = offload_cuda_load_library("nvrtc", 0, symbols, OFFLOAD_LENGTH(symbols), &nvrtc);
  int major = 0, minor = 0;
  if (!present || nvrtc.nvrtcVersion(&major, &minor) != NVRTC_SUCCESS) return;
  snprintf(version, sizeof version, "%d.%d", major, minor);
  use_files_beside_library();
}

const char *offload_cuda_nvrtc_version(void) {
  pthread_once(&load_once, load);
  return version;
}

/* The newest architecture up to `wanted` that NVRTC knows; failing that `wanted`, for NVRTC to
 * refuse in its own words. */
static int known_architecture(int wanted) {
  int count = 0, known[MAX_ARCHITECTURES], best = 0;
  if (nvrtc.nvrtcGetNumSupportedArchs(&count) || count > MAX_ARCHITECTURES ||
      nvrtc.nvrtcGetSupportedArchs(known))
    return wanted;
  for (int i = 0; i < count; i++)
    if (known[i] <= wanted && known[i] > best) best = known[i];
  return best ? best : wanted;
}

static offload_status fail_with_log(nvrtcProgram program) {
  size_t size = 0;
  nvrtc.nvrtcGetProgramLogSize(program, &size);
  char *log = calloc(1, size + 1);
  if (!log) return offload_out_of_memory();
  nvrtc.nvrtcGetProgramLog(program, log);
  offload_fail(OFFLOAD_COMPILE_FAILED, "%s", *log ? log : "NVRTC failed, and gave no reason");
  free(log);
  return OFFLOAD_COMPILE_FAILED;
}

static offload_status build(nvrtcProgram program, const offload_image *image, const char *target) {
  const char **options = calloc(image->option_count + OWN_OPTIONS, sizeof *options);
  if (!options) return offload_out_of_memory();
  int count = 0;
  options[count++] = target;
  if (image->fast_math) options[count++] = "--use_fast_math";
  for (uint32_t i = 0; i < image->option_count; i++) options[count++] = image->options[i];
  for (int i = 0; i < INCLUDE_OPTIONS; i++)
    if (include_options[i][0]) options[count++] = include_options[i];
  nvrtcResult result = nvrtc.nvrtcCompileProgram(program, count, options);
  free(options);
  if (result == NVRTC_ERROR_OUT_OF_MEMORY) return offload_out_of_memory();
  return result == NVRTC_SUCCESS ? OFFLOAD_OK : fail_with_log(program);
}

static offload_status take_code(nvrtcProgram program, bool native, char **code, size_t *size) {
  *size = 0;
  (native ? nvrtc.nvrtcGetCUBINSize : nvrtc.nvrtcGetPTXSize)(program, size);
  *code = calloc(1, *size + 1);
  if (!*code) return offload_out_of_memory();
  (native ? nvrtc.nvrtcGetCUBIN : nvrtc.nvrtcGetPTX)(program, *code);
  return OFFLOAD_OK;
}

offload_status offload_cuda_compile(const offload_image *image, int architecture, char **code,
                                    size_t *size) {
  pthread_once(&load_once, load);
  if (!present)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "CUDA C needs libnvrtc.so.%d: install the CUDA toolkit, or set CUDA_HOME",
                        offload_cuda.version / 1000);
  int known = known_architecture(architecture);
  bool native = known == architecture;
  char target[48];
  snprintf(target, sizeof target, "--gpu-architecture=%s_%d", native ? "sm" : "compute", known);
  nvrtcProgram program;
  if (nvrtc.nvrtcCreateProgram(&program, image->bytes, image->name, 0, NULL, NULL))
    return offload_out_of_memory();
  offload_status status = build(program, image, target);
  if (status == OFFLOAD_OK) status = take_code(program, native, code, size);
  nvrtc.nvrtcDestroyProgram(&program);
  return status;
}
