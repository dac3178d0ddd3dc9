#include "compiler/host/link.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>

#include "base/process.h"

bool offload_cpu_has_maths(const char *name) {
  void *maths = dlopen("libm.so.6", RTLD_LAZY);
  Dl_info found;
  struct link_map *map = NULL;
  void *function = maths ? dlsym(maths, name) : NULL;
  /* A search of the maths library goes on into the C library. */
  return function && dladdr(function, &found) && dlinfo(maths, RTLD_DI_LINKMAP, &map) == 0 &&
         (uintptr_t)found.dli_fbase == map->l_addr;
}

void *offload_cpu_vector_maths(void) { return dlopen("libmvec.so.1", RTLD_LAZY); }

/* The loader knows where the libraries are, so neither a compiler driver nor development
 * packages are needed. */
static const char *library_path(const char *name) {
  void *library = dlopen(name, RTLD_LAZY);
  struct link_map *map = NULL;
  return library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : NULL;
}

offload_status offload_cpu_link(const char *object, size_t size, bool native,
                                offload_buffer *library) {
  static const char *const needed[] = {"libmvec.so.1", "libm.so.6", "libgcc_s.so.1", "libc.so.6"};
  /* GNU's linker starts several times sooner than LLVM's, but knows one target. It deletes
   * its output when it fails, so it must not be given /dev/stdout. */
  char path[PATH_MAX];
  bool gnu = native && offload_find_executable("ld.bfd", path);
  const char *arguments[16] = {gnu ? path : offload_cc_find_tool("ld.lld", 0),
                               "-shared",
                               "-z",
                               "noexecstack",
                               "/proc/self/fd/0",
                               "-o",
                               gnu ? "/proc/self/fd/1" : "-",
                               "--as-needed"};
  if (!arguments[0])
    return offload_fail(OFFLOAD_NOT_FOUND, "compiling for this CPU needs the linker %s",
                        native ? "ld.bfd or ld.lld" : "ld.lld");
  size_t count = 0;
  while (arguments[count]) count++;
  for (size_t i = 0; native && i < OFFLOAD_LENGTH(needed); i++) {
    arguments[count] = library_path(needed[i]);
    count += arguments[count] != NULL;
  }
  return offload_cc_run_tool(arguments, object, size, library);
}
