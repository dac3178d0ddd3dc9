/* Vendor libraries on the host; see plugins/library.h.
 *
 * A library's function is an offload_host_function with a `divide`, and a C function as its entry.
 * The entry makes a single-threaded call for each of its groups. So the library runs on our own
 * workers, and a cancel takes effect between two groups. */
#ifndef OFFLOAD_HOST_LIBRARY_H
#define OFFLOAD_HOST_LIBRARY_H

#include "plugins/library.h"

extern const offload_library offload_openblas;

#endif
