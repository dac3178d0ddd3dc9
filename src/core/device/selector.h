/* Choosing devices with ONEAPI_DEVICE_SELECTOR's grammar. */
#ifndef OFFLOAD_CORE_DEVICE_SELECTOR_H
#define OFFLOAD_CORE_DEVICE_SELECTOR_H

#include "core/device/device.h"

enum { OFFLOAD_MAX_SELECTOR_TERMS = 64, OFFLOAD_ANY = -1 };

typedef struct offload_selector_term {
  bool discards;
  const char *backend; /* NULL for any */
  int type;            /* an offload_device_type, or OFFLOAD_ANY */
  uint32_t depth;
  int64_t path[3]; /* indices, or OFFLOAD_ANY */
} offload_selector_term;

typedef struct offload_selector {
  size_t count;
  offload_selector_term terms[OFFLOAD_MAX_SELECTOR_TERMS];
} offload_selector;

/* NULL and empty text select every root device. Starts no plugin. */
offload_status offload_parse_selector(const char *text, offload_selector *selector);

typedef struct offload_device_list {
  size_t count;
  offload_device *items[256];
} offload_device_list;

/* Every match, in order of preference. The devices are borrowed. */
offload_status offload_select_all(offload_runtime *runtime, const char *text,
                                  offload_device_list *devices);

/* The first match; NULL text means OFFLOAD_DEVICE. With none, the error says why. */
offload_status offload_select_first(offload_runtime *runtime, const char *text,
                                    offload_device **device);

#endif
