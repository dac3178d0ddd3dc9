/* The process's plugins and their hardware. Any thread may call these. */
#ifndef OFFLOAD_CORE_DEVICE_DRIVERS_H
#define OFFLOAD_CORE_DEVICE_DRIVERS_H

#include "core/device/device.h"
#include "plugins/plugins.h"

#define OFFLOAD_MAX_DRIVERS 16

typedef struct offload_driver {
  offload_backend backend;
  /* The rest is fixed once offload_driver_start has returned. */
  bool started, inherited;
  char absence[256]; /* why it has no devices */
  offload_hardware *hardware;
  uint32_t count;
} offload_driver;

/* In order of preference, with applications' plugins last. Starts none. */
offload_driver *offload_drivers(size_t *count);

/* Compares with a word in small letters, ignoring case as the C locale does. */
bool offload_is_word(const char *text, size_t length, const char *word);

/* By name, in any letter case, or NULL. */
offload_driver *offload_find_driver(const char *name, size_t length);

/* Copies the table. Registering the same name with the same `start` again does nothing. */
offload_status offload_add_driver(const offload_plugin *plugin);

/* Fails, saying why, when the driver has no devices. */
offload_status offload_driver_start(offload_driver *driver);

/* Gives the hardware its handle, if it has none. */
offload_status offload_hardware_open(offload_hardware *hardware);

offload_status offload_hardware_adopt(offload_driver *driver, const offload_native *native,
                                      offload_hardware **hardware);

/* Closes and frees adopted hardware. */
void offload_hardware_disown(offload_hardware *hardware);

#endif
