/* What a recording says computed a launch. A replay expects the same bits only from the same. */
#ifndef OFFLOAD_CORE_RECORD_DRIVER_H
#define OFFLOAD_CORE_RECORD_DRIVER_H

#include <stdio.h>

#include "core/launch/launch.h"
#include "core/program/library.h"

typedef struct offload_driver_text {
  char text[sizeof((offload_device_info *)0)->driver + 128];
} offload_driver_text;

/* The device's driver, and the vendor library that stands in for the kernel, if there is one. */
static inline offload_driver_text offload_driver_text_of(const offload_kernel *kernel) {
  const char *driver = kernel->device->info->driver;
  const offload_library *library = offload_library_of(kernel->device, kernel->code->recipe);
  offload_driver_text made;
  if (library)
    snprintf(made.text, sizeof made.text, "%s with %s %s", driver, library->name, library->load());
  else
    snprintf(made.text, sizeof made.text, "%s", driver);
  return made;
}

#endif
