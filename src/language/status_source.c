#include "language/status_source.h"

#include "language/prelude/embed.h"

OFFLOAD_EMBED(offload_status_layout, "src/language/status_layout.h");
OFFLOAD_EMBED(offload_status_functions, "src/language/status.cl");

const char *offload_status_layout_source(void) { return offload_status_layout; }

const char *offload_status_functions_source(void) { return offload_status_functions; }
