/* Handles, the lock, refusals, settings and counts. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "driver.h"

#define MAGIC UINT64_C(0x7a652d6f626a6563)

/* Freed objects wait here, so that their handles are not those of new ones at once. */
enum { QUARANTINE = 4096 };

pthread_mutex_t offload_driver_lock = PTHREAD_MUTEX_INITIALIZER;
uint64_t offload_driver_counts[COUNTERS];

static _Thread_local const char *current_call;
static bool started, forked;
static uint64_t live[KERNEL + 1];

void offload_driver_refuse(const char *format, ...) {
  char message[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fprintf(stderr, "\nLevel Zero test driver: %s: %s\n",
          current_call ? current_call : "while running a command", message);
  if (getenv("ZE_TEST_ABORT")) abort();
  _exit(OFFLOAD_DRIVER_MISUSE);
}

void *offload_driver_allocate(size_t size) {
  void *bytes = calloc(1, size ? size : 1);
  REQUIRE(bytes, "out of host memory");
  return bytes;
}

/* ---- Objects ---- */

const char *offload_driver_kind_name(object_kind kind) {
  static const char *const names[] = {"driver", "device", "context", "allocation",
                                      "queue",  "fence",  "list",    "pool",
                                      "event",  "module", "log",     "kernel"};
  return names[kind];
}

void *offload_driver_create(size_t size, object_kind kind, object *parent) {
  object *created = offload_driver_allocate(size);
  *created = (object){.magic = MAGIC, .kind = kind, .alive = true, .references = 1};
  created->parent = parent;
  created->context = parent ? parent->context : kind == CONTEXT ? created : NULL;
  if (parent) parent->children++;
  live[kind]++;
  return created;
}

void *offload_driver_get(const void *handle, object_kind kind) {
  object *found = (object *)handle;
  const char *name = offload_driver_kind_name(kind);
  REQUIRE(found && found->magic == MAGIC && found->kind == kind, "the handle is of no %s", name);
  REQUIRE(found->alive, "the %s was destroyed", name);
  return found;
}

void offload_driver_require_idle(const object *checked) {
  REQUIRE(!checked->uses || offload_driver_lost, "the device still uses the %s",
          offload_driver_kind_name(checked->kind));
  /* Commands drain from a lost device, but not at once. */
  while (checked->uses) offload_driver_sleep(UINT64_MAX, true);
}

void offload_driver_destroy(object *destroyed) {
  offload_driver_require_idle(destroyed);
  REQUIRE(!destroyed->children, "%u objects made from the %s are still alive", destroyed->children,
          offload_driver_kind_name(destroyed->kind));
  destroyed->alive = false;
  offload_buffer_free(&destroyed->printed);
  if (destroyed->parent) destroyed->parent->children--;
  live[destroyed->kind]--;
  offload_driver_release(destroyed);
}

void offload_driver_hold(object *held) { held->references++; }

void offload_driver_release(object *released) {
  static object *quarantine[QUARANTINE];
  static size_t next;
  if (--released->references) return;
  object **place = &quarantine[next++ % QUARANTINE];
  free(*place);
  *place = released;
}

/* ---- Calls ---- */

void *offload_driver_enter(const char *call, void *exclusive) {
  current_call = call;
  REQUIRE(started, "the driver was not initialised");
  REQUIRE(!forked, "the driver was initialised before a fork");
  object *alone = exclusive;
  if (alone) {
    REQUIRE(alone->magic == MAGIC, "the handle is not the driver's");
    REQUIRE(!atomic_exchange(&alone->entered, true), "two threads use the %s at once",
            offload_driver_kind_name(alone->kind));
  }
  pthread_mutex_lock(&offload_driver_lock);
  return alone;
}

void offload_driver_leave(void *const *exclusive) {
  object *alone = *exclusive;
  if (alone) alone->entered = false;
  pthread_mutex_unlock(&offload_driver_lock);
}

void *offload_driver_find_link(const void *chain, uint32_t type, const uint32_t *allowed) {
  void *found = NULL;
  while (chain) {
    ze_base_desc_t link;
    memcpy(&link, chain, sizeof link);
    const uint32_t *known = allowed;
    while (*known && *known != (uint32_t)link.stype) known++;
    REQUIRE(*known, "a structure of stype 0x%x does not belong in this chain", link.stype);
    if (*known == type) found = (void *)chain;
    chain = link.pNext;
  }
  return found;
}

uint32_t offload_driver_listing(uint32_t *count, const void *items, uint32_t total) {
  REQUIRE(count, "the count is null");
  bool asks_length = *count == 0;
  if (asks_length || *count > total) *count = total;
  return items && !asks_length ? *count : 0;
}

void offload_driver_set_entry(void *table, size_t index, uint32_t version, uint32_t since_minor,
                              void (*function)(void)) {
  if (version >= (uint32_t)ZE_MAKE_VERSION(1, since_minor) &&
      offload_driver_settings()->minor_version >= since_minor)
    memcpy((char *)table + index * sizeof function, &function, sizeof function);
}

/* ---- Settings and counts ---- */

static driver_settings settings;

static uint32_t read_setting(const char *name, uint32_t usual) {
  const char *text = getenv(name);
  return text && *text ? (uint32_t)strtoul(text, NULL, 10) : usual;
}

static void read_settings(void) {
  settings = (driver_settings){.devices = read_setting("ZE_TEST_DEVICES", 1),
                               .sub_devices = read_setting("ZE_TEST_SUB_DEVICES", 0),
                               .minor_version = read_setting("ZE_TEST_MINOR_VERSION", 14),
                               .mutability = read_setting("ZE_TEST_MUTABLE", 2),
                               .peers = read_setting("ZE_TEST_PEERS", 1),
                               .integrated = read_setting("ZE_TEST_INTEGRATED", 0),
                               .fatal_kernel = getenv("ZE_TEST_FATAL_KERNEL"),
                               .immutable_kernel = getenv("ZE_TEST_IMMUTABLE_KERNEL")};
  if (settings.minor_version < 10 && settings.mutability > 1) settings.mutability = 1;
  if (settings.minor_version < 9) settings.mutability = 0;
}

const driver_settings *offload_driver_settings(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_settings);
  return &settings;
}

static void note_fork(void) { forked = true; }

void offload_driver_start(void) {
  started = true;
  pthread_atfork(NULL, NULL, note_fork);
}

__attribute__((destructor)) static void write_report(void) {
  static const char *const names[COUNTERS] = {
      "launches",       "peer_copies", "pinnings",  "builds",  "native_loads",  "exact_modules",
      "in_order_lists", "recordings",  "list_runs", "changes", "kernel_changes"};
  const char *path = getenv("ZE_TEST_REPORT");
  FILE *file = path && started && !forked ? fopen(path, "we") : NULL;
  if (!file) return;
  pthread_mutex_lock(&offload_driver_lock);
  for (int i = 0; i < COUNTERS; i++)
    fprintf(file, "%s %" PRIu64 "\n", names[i], offload_driver_counts[i]);
  for (object_kind kind = CONTEXT; kind <= KERNEL; kind++)
    fprintf(file, "live_%ss %" PRIu64 "\n", offload_driver_kind_name(kind), live[kind]);
  pthread_mutex_unlock(&offload_driver_lock);
  fclose(file);
}
