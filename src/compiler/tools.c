#include <errno.h>
#include <limits.h>
#include <llvm/Config/llvm-config.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/process.h"
#include "compiler/compiler.h"

const char *offload_cc_find_tool(const char *name, int version) {
  char *path = offload_cc_allocate(PATH_MAX, 1), versioned[128], folder[64];
  if (!version) version = LLVM_VERSION_MAJOR;
  snprintf(versioned, sizeof versioned, "%s-%d", name, version);
  snprintf(folder, sizeof folder, "/usr/lib/llvm-%d/bin", version);
  const char *own = version == LLVM_VERSION_MAJOR ? OFFLOAD_LLVM_BINDIR : folder;
  bool found = offload_find_executable_in(own, strlen(own), name, path) ||
               offload_find_executable(versioned, path) ||
               (version == LLVM_VERSION_MAJOR && offload_find_executable(name, path));
  if (!found) free(path);
  return found ? path : NULL;
}

offload_status offload_cc_run_tool(const char *const *arguments, const void *input, size_t size,
                                   offload_buffer *output) {
  offload_process process = {arguments, input, size, output, NULL, 0};
  OFFLOAD_TRY(offload_run_process(&process));
  if (process.wait_status == 0) return OFFLOAD_OK;
  /* It has this process's limits, so its end is told as this one's would be. */
  if (WIFSIGNALED(process.wait_status)) {
    errno = 0;
    raise(WTERMSIG(process.wait_status));
    return offload_fail(OFFLOAD_FAILED, "%s was ended by a signal", arguments[0]);
  }
  return offload_fail(OFFLOAD_COMPILE_FAILED, "%s failed", arguments[0]);
}
