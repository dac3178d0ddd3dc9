#include "core/device/drivers.h"

#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static offload_driver drivers[OFFLOAD_MAX_DRIVERS];
static offload_plugin added[OFFLOAD_MAX_DRIVERS];
static atomic_size_t driver_count;
static OFFLOAD_LIST(offload_hardware *) adopted;
static uint32_t adoptions;

/* No driver survives a fork: its threads are gone, and its descriptors are the parent's.
 * The lock is not taken beforehand, since a driver may fork while it starts. */
static void enter_child(void) {
  pthread_mutex_init(&lock, NULL);
  for (size_t i = 0; i < driver_count; i++) {
    drivers[i].inherited = drivers[i].started;
    for (uint32_t j = 0; j < drivers[i].count; j++)
      drivers[i].hardware[j].condition = OFFLOAD_INHERITED;
  }
  for (size_t i = 0; i < adopted.count; i++) adopted.items[i]->condition = OFFLOAD_INHERITED;
}

static void list_backends(void) {
  for (const offload_backend *backend = offload_backends; backend->plugin; backend++)
    drivers[driver_count++].backend = *backend;
  pthread_atfork(NULL, NULL, enter_child);
}

offload_driver *offload_drivers(size_t *count) {
  pthread_once(&once, list_backends);
  *count = driver_count;
  return drivers;
}

bool offload_is_word(const char *text, size_t length, const char *word) {
  if (length != strlen(word)) return false;
  for (size_t i = 0; i < length; i++)
    if ((text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]) != word[i]) return false;
  return true;
}

offload_driver *offload_find_driver(const char *name, size_t length) {
  size_t count;
  offload_drivers(&count);
  for (size_t i = 0; i < count; i++)
    if (offload_is_word(name, length, drivers[i].backend.plugin->name)) return &drivers[i];
  return NULL;
}

static const char *missing_entry(const offload_plugin *plugin) {
#define REQUIRE(entry)                                                                             \
  if (!plugin->entry) return #entry
  REQUIRE(start);
  REQUIRE(describe_device);
  REQUIRE(open_device);
  REQUIRE(acquire_memory);
  REQUIRE(release_memory);
  REQUIRE(load_program);
  REQUIRE(unload_program);
  REQUIRE(find_function);
  REQUIRE(create_queue);
  REQUIRE(destroy_queue);
  REQUIRE(submit);
  REQUIRE(upload);
  REQUIRE(download);
  REQUIRE(create_event);
  REQUIRE(destroy_event);
  REQUIRE(record_event);
  REQUIRE(queue_wait);
  REQUIRE(wait_event);
  REQUIRE(event_interval);
  if (plugin->create_graph) {
    REQUIRE(patch_graph);
    REQUIRE(run_graph);
    REQUIRE(destroy_graph);
  }
#undef REQUIRE
  return NULL;
}

static offload_status append_driver(const offload_plugin *plugin) {
  static char names[OFFLOAD_MAX_DRIVERS][25];
  size_t length = plugin->name ? strlen(plugin->name) : 0;
  if (length == 0 || length >= sizeof names[0] ||
      strspn(plugin->name, "abcdefghijklmnopqrstuvwxyz0123456789_") != length)
    return offload_fail(OFFLOAD_INVALID,
                        "a plugin's name is 1 to 24 small letters, digits and underscores");
  const offload_driver *existing = offload_find_driver(plugin->name, length);
  if (existing && existing->backend.plugin->start == plugin->start) return OFFLOAD_OK;
  if (existing)
    return offload_fail(OFFLOAD_INVALID, "there is a plugin named '%s' already", plugin->name);
  size_t index = driver_count;
  if (index == OFFLOAD_MAX_DRIVERS)
    return offload_fail(OFFLOAD_UNSUPPORTED, "a process can have %d plugins at most",
                        OFFLOAD_MAX_DRIVERS);
  added[index] = *plugin;
  added[index].name = memcpy(names[index], plugin->name, length + 1);
  drivers[index].backend = (offload_backend){.plugin = &added[index], .gpus = true, .cpus = true};
  driver_count++;
  return OFFLOAD_OK;
}

offload_status offload_add_driver(const offload_plugin *plugin) {
  if (plugin->version != OFFLOAD_PLUGIN_VERSION)
    return offload_fail(OFFLOAD_UNSUPPORTED, "the plugin's version is %u; this library takes %d",
                        plugin->version, OFFLOAD_PLUGIN_VERSION);
  const char *missing = missing_entry(plugin);
  if (missing) return offload_fail(OFFLOAD_INVALID, "the plugin lacks the entry '%s'", missing);
  pthread_mutex_lock(&lock);
  offload_status status = append_driver(plugin);
  pthread_mutex_unlock(&lock);
  return status;
}

/* A feature counts only if the table has the entries behind it. */
static void settle_description(offload_hardware *hardware) {
  const offload_plugin *plugin = hardware->plugin;
  offload_device_info *info = &hardware->info;
  if (!plugin->create_graph)
    info->features &= ~(uint32_t)(OFFLOAD_FEATURE_NATIVE_GRAPHS | OFFLOAD_FEATURE_GRAPH_CONTROL);
  if (!plugin->find_global) info->features &= ~(uint32_t)OFFLOAD_FEATURE_GLOBALS;
  if (!plugin->export_memory || !plugin->import_memory)
    info->features &= ~(uint32_t)OFFLOAD_FEATURE_IPC_MEMORY;
  if (!plugin->export_event || !plugin->import_event)
    info->features &= ~(uint32_t)OFFLOAD_FEATURE_IPC_EVENTS;
  if (!info->memory) info->memory = UINT64_MAX;
  if (!info->max_allocation) info->max_allocation = info->memory;
  if (!info->max_group) info->max_group = 1;
  for (int i = 0; i < 3; i++)
    if (!info->max_group_sizes[i]) info->max_group_sizes[i] = info->max_group;
  if (!info->depth) {
    info->depth = 1;
    info->path[0] = hardware->index;
  }
  int length = snprintf(hardware->id, sizeof hardware->id, "%s:%u", plugin->name, info->path[0]);
  for (uint32_t i = 1; i < info->depth && i < 3 && length < (int)sizeof hardware->id; i++)
    length +=
        snprintf(hardware->id + length, sizeof hardware->id - (size_t)length, ".%u", info->path[i]);
}

static offload_status list_hardware(offload_driver *driver) {
  const offload_plugin *plugin = driver->backend.plugin;
  uint32_t count = 0;
  OFFLOAD_TRY(plugin->start(&count));
  if (count == 0) return offload_fail(OFFLOAD_NOT_FOUND, "the driver lists no device");
  driver->hardware = calloc(count, sizeof *driver->hardware);
  if (!driver->hardware) return offload_out_of_memory();
  offload_status status = OFFLOAD_OK;
  for (uint32_t i = 0; i < count; i++) {
    offload_hardware *hardware = &driver->hardware[driver->count];
    *hardware = (offload_hardware){.plugin = plugin, .index = i, .own = driver->backend.own};
    status = plugin->describe_device(i, &hardware->info);
    if (status != OFFLOAD_OK) continue; /* one broken device does not hide the others */
    settle_description(hardware);
    driver->count++;
  }
  return driver->count ? OFFLOAD_OK : status;
}

offload_status offload_driver_start(offload_driver *driver) {
  if (driver->inherited)
    return offload_fail(OFFLOAD_UNSUPPORTED, "it was started before this process forked");
  pthread_mutex_lock(&lock);
  if (!driver->started) {
    driver->started = true;
    if (list_hardware(driver) != OFFLOAD_OK)
      snprintf(driver->absence, sizeof driver->absence, "%s", offload_error_message());
  }
  pthread_mutex_unlock(&lock);
  return driver->count ? OFFLOAD_OK : offload_fail(OFFLOAD_NOT_FOUND, "%s", driver->absence);
}

offload_status offload_hardware_open(offload_hardware *hardware) {
  offload_status status = OFFLOAD_OK;
  pthread_mutex_lock(&lock);
  if (!hardware->opened) status = hardware->plugin->open_device(hardware->index, &hardware->handle);
  if (status == OFFLOAD_OK) hardware->opened = true;
  pthread_mutex_unlock(&lock);
  return status;
}

static offload_status adopt(const offload_native *native, offload_hardware *hardware) {
  OFFLOAD_TRY(OFFLOAD_RESERVE(&adopted, 1));
  OFFLOAD_TRY(hardware->plugin->adopt_device(native, &hardware->handle, &hardware->info));
  settle_description(hardware);
  snprintf(hardware->id, sizeof hardware->id, "%s:adopted%u", hardware->plugin->name, adoptions++);
  adopted.items[adopted.count++] = hardware;
  return OFFLOAD_OK;
}

offload_status offload_hardware_adopt(offload_driver *driver, const offload_native *native,
                                      offload_hardware **hardware) {
  const offload_plugin *plugin = driver->backend.plugin;
  if (!plugin->adopt_device || (native->queue && !plugin->adopt_queue))
    return offload_fail(OFFLOAD_UNSUPPORTED, "the back end '%s' has no contexts to adopt",
                        plugin->name);
  OFFLOAD_TRY(offload_driver_start(driver));
  offload_hardware *made = malloc(sizeof *made);
  if (!made) return offload_out_of_memory();
  *made = (offload_hardware){.plugin = plugin, .adopted = true, .opened = true};
  pthread_mutex_lock(&lock);
  offload_status status = adopt(native, made);
  pthread_mutex_unlock(&lock);
  if (status == OFFLOAD_OK)
    *hardware = made;
  else
    free(made);
  return status;
}

void offload_hardware_disown(offload_hardware *hardware) {
  pthread_mutex_lock(&lock);
  for (size_t i = 0; i < adopted.count; i++)
    if (adopted.items[i] == hardware) adopted.items[i] = adopted.items[--adopted.count];
  pthread_mutex_unlock(&lock);
  if (hardware->condition != OFFLOAD_INHERITED && hardware->plugin->close_device)
    hardware->plugin->close_device(hardware->handle);
  free(hardware);
}
