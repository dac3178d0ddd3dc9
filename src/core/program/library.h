/* Finding the vendor library that stands in for a kernel; see plugins/library.h. */
#ifndef OFFLOAD_CORE_PROGRAM_LIBRARY_H
#define OFFLOAD_CORE_PROGRAM_LIBRARY_H

#include "core/program/recipe.h"
#include "plugins/plugins.h"

/* The device's library for a routine, loaded. NULL if it is absent, or libraries are turned off. */
const offload_library *offload_find_library(const offload_device *device, const char *routine,
                                            size_t length);

/* The same for the routine that a program names, if it names one. */
const offload_library *offload_library_of(const offload_device *device,
                                          const offload_recipe *recipe);

/* Gives the function and its limits, or OFFLOAD_UNSUPPORTED if the kernel's own code must run. */
offload_status offload_library_open(const offload_library *library, offload_device *device,
                                    const offload_signature *kernel, void **function,
                                    offload_function_info *info);

#endif
