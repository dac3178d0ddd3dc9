#include "core/device/device.h"

#include <stdio.h>

#include "core/device/drivers.h"
#include "core/device/queue.h"

const char *offload_device_type_name(offload_device_type type) {
  return type == OFFLOAD_CPU ? "cpu" : type == OFFLOAD_GPU ? "gpu" : "accelerator";
}

offload_status offload_device_get(offload_runtime *runtime, offload_hardware *hardware,
                                  offload_device **device) {
  for (size_t i = 0; i < runtime->devices.count; i++) {
    if (runtime->devices.items[i]->hardware != hardware) continue;
    *device = runtime->devices.items[i];
    return OFFLOAD_OK;
  }
  OFFLOAD_TRY(OFFLOAD_RESERVE(&runtime->devices, 1));
  offload_device *made = offload_new(sizeof *made, NULL);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->runtime = runtime;
  made->hardware = hardware;
  made->plugin = hardware->plugin;
  made->backend = &offload_find_driver(made->plugin->name, strlen(made->plugin->name))->backend;
  made->info = &hardware->info;
  made->id = hardware->id;
  *device = runtime->devices.items[runtime->devices.count++] = made;
  return OFFLOAD_OK;
}

offload_status offload_device_adopt(offload_runtime *runtime, const char *backend,
                                    const offload_native *native, offload_device **device) {
  offload_driver *driver = offload_find_driver(backend, strlen(backend));
  if (!driver) return offload_fail(OFFLOAD_NOT_FOUND, "unknown back end '%s'", backend);
  offload_hardware *hardware;
  OFFLOAD_TRY(offload_hardware_adopt(driver, native, &hardware));
  offload_device *made;
  offload_status status = offload_device_get(runtime, hardware, &made);
  if (status != OFFLOAD_OK) {
    offload_hardware_disown(hardware);
    return status;
  }
  made->handle = hardware->handle;
  status = offload_queue_create(made, native->queue ? native->queue : driver->backend.null_queue,
                                &made->queue);
  if (status == OFFLOAD_OK) {
    *device = made;
  } else {
    runtime->devices.count--;
    offload_device_free(made);
  }
  return status;
}

offload_status offload_device_prepare(offload_device *device) {
  switch (atomic_load(&device->hardware->condition)) {
  case OFFLOAD_LOST:
    return offload_fail(OFFLOAD_DEVICE_LOST, "device %s is lost%s%s", device->id,
                        device->loss[0] ? ": " : "", device->loss);
  case OFFLOAD_INHERITED:
    return offload_fail(
        OFFLOAD_DEVICE_LOST,
        "device %s was in use before this process forked, and works only in the parent",
        device->id);
  default: break;
  }
  if (device->queue) return OFFLOAD_OK;
  offload_status status = offload_hardware_open(device->hardware);
  if (status != OFFLOAD_OK) return offload_device_failed(device, status);
  device->handle = device->hardware->handle;
  return offload_queue_create(device, NULL, &device->queue);
}

offload_status offload_device_failed(offload_device *device, offload_status status) {
  if (status != OFFLOAD_DEVICE_LOST || device->hardware->condition != OFFLOAD_WORKING)
    return status;
  for (size_t i = 0; i < device->queues.count; i++)
    offload_queue_blame(device->queues.items[i], status);
  snprintf(device->loss, sizeof device->loss, "%s", offload_error_message());
  device->hardware->condition = OFFLOAD_LOST;
  return offload_device_prepare(device);
}

bool offload_device_reaches(offload_device *device, offload_device *other) {
  if (device == other) return true;
  if (device->plugin != other->plugin || !device->plugin->enable_peer) return false;
  for (size_t i = 0; i < device->peers.count; i++)
    if (device->peers.items[i].device == other) return device->peers.items[i].reached;
  if (offload_device_ready(device) || offload_device_ready(other) ||
      OFFLOAD_RESERVE(&device->peers, 1))
    return false;
  bool reached = device->plugin->enable_peer(device->handle, other->handle) == OFFLOAD_OK;
  device->peers.items[device->peers.count++] = (offload_peer){other, reached};
  return reached;
}

offload_status offload_device_sync(offload_device *device) {
  for (size_t i = 0; i < device->queues.count; i++)
    OFFLOAD_TRY(offload_queue_sync(device->queues.items[i]));
  return OFFLOAD_OK;
}

void offload_device_free(offload_device *device) {
  for (size_t i = 0; i < device->queues.count; i++) offload_queue_free(device->queues.items[i]);
  if (device->hardware->condition != OFFLOAD_INHERITED) {
    if (device->side.event) device->plugin->destroy_event(device->handle, device->side.event);
    if (device->side.queue) device->plugin->destroy_queue(device->handle, device->side.queue);
  }
  if (device->hardware->adopted) offload_hardware_disown(device->hardware);
  free(device->queues.items);
  free(device->peers.items);
  free(device->pool);
  free(device);
}
