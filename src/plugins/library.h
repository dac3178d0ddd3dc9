/* Vendor libraries, which stand in for kernels.
 *
 * A library call is the launch of an ordinary kernel, in a program that has `checks = false` and a
 * line such as
 *
 *     //! library gemm
 *
 * That names a routine: a fixed meaning for the kernel's range and parameters. If the device's back
 * end has a library for the routine, the core takes the library's function in place of the kernel's
 * code. Edges, params, patches and profiles follow the kernel's signature, as they always do. A
 * recording holds the source, so where there is no library it replays as the kernel itself. That
 * kernel must therefore be right on every device, though it need not be fast.
 *
 * To add a library:
 * 1. Describe its routine in a header beside this one, as gemm.h does. Each parameter is a global
 *    pointer or a scalar of 8 bytes. Recordings store the name, so a new meaning needs a new name.
 * 2. Define an offload_library as cuda/library.h or host/library.h says, and list it in plugins.c.
 * 3. In Lua, call the marked kernel where `core.library(device, routine)` finds the library. The
 *    library trusts its arguments, so Lua checks them. */
#ifndef OFFLOAD_PLUGINS_LIBRARY_H
#define OFFLOAD_PLUGINS_LIBRARY_H

#include <offload_plugin.h>

#define OFFLOAD_LIBRARY_MARK "\n//! library "

enum { OFFLOAD_MAX_ROUTINE_PARAMETERS = 32 };

typedef struct offload_library {
  const char *name, *routine;
  /* Loads the library, once for the process. Gives its version, or NULL if it is absent. */
  const char *(*load)(void);
  /* Makes a function for a launch's command. OFFLOAD_UNSUPPORTED has the kernel's own code run. The
   * function belongs to one Lua state, and is closed when no command uses it any more. */
  offload_status (*open)(void *device, const offload_signature *kernel, void **function);
  void (*close)(void *device, void *function);
} offload_library;

#endif
