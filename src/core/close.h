/* Closing a runtime, which involves every part of the core. */
#ifndef OFFLOAD_CORE_CLOSE_H
#define OFFLOAD_CORE_CLOSE_H

#include "core/device/runtime.h"

/* Waits for all work. Every object of the runtime has been released. */
void offload_runtime_close(offload_runtime *runtime);

#endif
