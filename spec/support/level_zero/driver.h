/* A Level Zero driver for tests, which runs SPIR-V on the CPU through offload-cc.
 *
 * It ends the process, with a message and status OFFLOAD_DRIVER_MISUSE, at any use that
 * the specification forbids. Where the specification promises no order, it runs the
 * later command first. docs/internals/testing.md lists its settings.
 *
 * One lock guards everything. Commands run, and modules compile, outside it. */
#ifndef OFFLOAD_TEST_DRIVER_H
#define OFFLOAD_TEST_DRIVER_H

#include <level_zero/ze_ddi.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "language/interface.h"
#include "plugins/level_zero/newer.h"

enum { OFFLOAD_DRIVER_MISUSE = 99 };
enum { MOST_GROUP = 1024, LOCAL_MEMORY = 64 << 10, LONGEST_PATTERN = 16, CLOCK_BITS = 36 };
enum { COPY_ORDINAL, COMPUTE_ORDINAL, ORDINALS };
#define CLOCK_RATE 20000000U
#define DEVICE_MEMORY ((uint64_t)8 << 30)
#define USUAL_ALLOCATION (((uint64_t)4 << 30) - 8192)

/* ---- Objects ---- */

typedef enum object_kind {
  DRIVER,
  DEVICE,
  CONTEXT,
  ALLOCATION,
  QUEUE,
  FENCE,
  LIST,
  POOL,
  EVENT,
  MODULE,
  BUILD_LOG,
  KERNEL
} object_kind;

/* Begins every object. A handle is its address. */
typedef struct object {
  uint64_t magic;
  object_kind kind;
  bool alive;
  atomic_bool entered; /* by a call that no other thread may overlap */
  uint32_t references; /* keep its memory, so that a later use can be told from a valid one */
  uint32_t uses;       /* by commands that are submitted and have not ended */
  uint32_t children;
  struct object *parent, *context;
  offload_buffer printed; /* by kernels: it comes out when the host next waits for this object */
} object;

void *offload_driver_create(size_t size, object_kind kind, object *parent);
/* The live object of that kind. */
void *offload_driver_get(const void *handle, object_kind kind);
void offload_driver_require_idle(const object *checked);
/* It must be idle and childless. Its memory stays readable while the lock is held. */
void offload_driver_destroy(object *destroyed);
void offload_driver_hold(object *held);
void offload_driver_release(object *released);
/* Zeroed, and never NULL. */
void *offload_driver_allocate(size_t size);
const char *offload_driver_kind_name(object_kind kind);

/* ---- Calls ---- */

_Noreturn void offload_driver_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define REQUIRE(condition, ...) ((condition) ? (void)0 : offload_driver_refuse(__VA_ARGS__))
#define REQUIRE_TYPE(structure, type)                                                              \
  REQUIRE((structure) && (uint32_t)(structure)->stype == (uint32_t)(type), "stype is not " #type)

extern pthread_mutex_t offload_driver_lock;
void *offload_driver_enter(const char *call, void *exclusive);
void offload_driver_leave(void *const *exclusive);

/* These open each entry point, and hold the lock until it returns. */
#define CALL_ALONE_ON(handle)                                                                      \
  __attribute__((cleanup(offload_driver_leave), unused)) void *const entered_ =                    \
      offload_driver_enter(__func__, handle)
#define CALL() CALL_ALONE_ON(NULL)

/* The structure of `type` in the chain, or NULL. The chain may hold only the types in
 * `allowed`, which ends with 0. */
void *offload_driver_find_link(const void *chain, uint32_t type, const uint32_t *allowed);

/* The two-step query of a list's length: returns how many of `total` to write. */
uint32_t offload_driver_listing(uint32_t *count, const void *items, uint32_t total);

/* Defines the function by which the loader fills one of its tables. */
#define TABLE(name, type)                                                                          \
  ZE_DLLEXPORT ze_result_t name(__attribute__((unused)) ze_api_version_t version, type *pDdiTable)

/* Sets an entry, counted from 0, that Debian's headers do not know of. */
#define SET_NEWER_ENTRY(index, since_minor, function)                                              \
  offload_driver_set_entry(pDdiTable, index, (uint32_t)version, since_minor,                       \
                           (void (*)(void))(function))
void offload_driver_set_entry(void *table, size_t index, uint32_t version, uint32_t since_minor,
                              void (*function)(void));

/* ---- Settings and counts ---- */

typedef struct driver_settings {
  uint32_t devices, sub_devices, minor_version, mutability;
  bool peers, integrated;
  const char *fatal_kernel, *immutable_kernel;
} driver_settings;

const driver_settings *offload_driver_settings(void);
void offload_driver_start(void);

typedef enum counter {
  LAUNCHES,
  PEER_COPIES,
  PINNINGS,
  BUILDS,
  NATIVE_LOADS,
  EXACT_MODULES,
  IN_ORDER_LISTS,
  RECORDINGS,
  LIST_RUNS,
  CHANGES,
  KERNEL_CHANGES,
  COUNTERS
} counter;

extern uint64_t offload_driver_counts[COUNTERS];

/* ---- Devices and memory ---- */

typedef struct device {
  object base;
  struct device *root; /* itself, unless it is a sub-device */
  uint32_t index;
  uint64_t allocated; /* of a root */
} device;

bool offload_driver_can_reach(const device *from, const device *to);
uint64_t offload_driver_clock(void);

typedef enum allocation_origin { ALLOCATED, MAPPED, IMPORTED, VARIABLE } allocation_origin;

/* The application's address of device memory has no access rights: the bytes lie at
 * `memory.host`, which commands are given instead. */
typedef struct allocation {
  object base;
  offload_memory memory;
  ze_memory_type_t type;
  allocation_origin origin;
  device *owner;
  int descriptor; /* once it can be exported */
  uint32_t exports;
} allocation;

/* NULL for an address that is not the driver's. */
allocation *offload_driver_allocation_at(const void *address);
/* `size` bytes at `address` must lie in it, and be open to that device and context. */
void offload_driver_require_access(const allocation *reached, const void *address, size_t size,
                                   const device *from, const object *context);
allocation *offload_driver_add_variable(object *context, device *owner, void *bytes, size_t size);
void offload_driver_remove_allocation(allocation *removed);

/* Memory that other processes can map by an IPC handle; both give NULL on failure. */
void *offload_driver_create_shared(size_t size, int *descriptor);
void *offload_driver_open_shared(const char *handle, object_kind kind, uint64_t *size);
void offload_driver_unmap(void *start, size_t size);
void offload_driver_write_handle(char *handle, object_kind kind, int descriptor, uint64_t size);

/* ---- Events ---- */

typedef struct pool {
  object base;
  ze_event_pool_flags_t flags;
  uint32_t count;
  atomic_uchar *states;
  bool *taken, imported;
  device *only_device;
  int descriptor;
} pool;

typedef struct event {
  object base;
  pool *pool;
  uint32_t index;
  ze_event_scope_flags_t scope;
} event;

typedef struct fence {
  object base;
  bool signalled;
} fence;

static inline atomic_uchar *event_state(const event *of) { return &of->pool->states[of->index]; }

/* Set when the fatal kernel runs. Nothing runs after that. */
extern bool offload_driver_lost;

/* Sleeps until something is signalled, or at most `nanoseconds`. Another process's
 * signal wakes nobody, so `polls` keeps the sleep short. */
void offload_driver_sleep(uint64_t nanoseconds, bool polls);
void offload_driver_wake(void);
void offload_driver_wake_engines(void);
/* Waits for an event, a fence, or a queue to be idle, and writes out what was printed for it. */
ze_result_t offload_driver_wait(object *awaited, uint64_t nanoseconds);

/* ---- Kernels ---- */

typedef struct module {
  object base;
  device *device;
  offload_interface interface;
  void *program; /* the host back end's */
  offload_buffer binary;
  allocation **variables;
  bool long_reach, shows_variables;
} module;

/* A launch's state. A zero `group[0]` or `count.groupCountX` is one that is not set. */
typedef struct dispatch {
  struct kernel *kernel;
  unsigned char *arguments; /* laid out by the signature, then the state of each */
  uint32_t group[3], offset[3];
  ze_group_count_t count;
} dispatch;

typedef struct kernel {
  object base;
  module *module;
  const offload_signature *signature;
  void *function;
  offload_function_info info;
  /* Copied from the signature, since a list may outlive the module. */
  uint32_t parameter_count, argument_bytes;
  dispatch next;
} kernel;

/* Appends offload-cc's reply for the SPIR-V to `reply`, or returns false with a log. */
bool offload_driver_compile(const void *spirv, size_t size, offload_buffer *reply,
                            offload_buffer *log);
uint64_t offload_driver_hash(const void *bytes, size_t size);

typedef void object_visitor(object *visited);

void offload_driver_begin_dispatch(dispatch *begun, kernel *of);
void offload_driver_copy_dispatch(dispatch *to, const dispatch *from);
void offload_driver_end_dispatch(dispatch *ended);
void offload_driver_visit_dispatch(const dispatch *visited, object_visitor *visit);
ze_result_t offload_driver_set_argument(dispatch *changed, uint32_t index, size_t size,
                                        const void *value);
void offload_driver_set_group(dispatch *changed, const uint32_t group[3]);
/* It must be complete, and able to run on that device. */
void offload_driver_check_dispatch(const dispatch *checked, const device *on);
/* Whether a mutable list takes the kernel. */
bool offload_driver_is_mutable(const kernel *asked);
/* These run outside the lock. A kernel that prints runs between the two others. */
void offload_driver_run_dispatch(const dispatch *run, offload_buffer *printed);
void offload_driver_begin_printing(const module *printer);
void offload_driver_end_printing(offload_buffer *printed);

/* ---- Commands ---- */

typedef enum command_kind {
  LAUNCH,
  COPY,
  FILL,
  TIMESTAMP,
  SIGNAL,
  RESET,
  WAIT,    /* holds back later commands */
  BARRIER, /* also waits for earlier ones */
  END_OF_LIST
} command_kind;

typedef struct command {
  command_kind kind;
  dispatch dispatch;
  char *to;
  const char *from;
  size_t size, pattern_size;
  unsigned char pattern[LONGEST_PATTERN];
  object *operands[2]; /* allocations, the event to reset, or a list and a fence */
  /* Of a launch in a mutable list. */
  uint32_t mutable_parts, candidate_count;
  kernel **candidates;
  event *signal;
  uint32_t wait_count;
  event *waits[];
} command;

void offload_driver_visit_command(const command *visited, object_visitor *visit);
void offload_driver_free_command(command *freed);

/* Runs the commands of a queue or an immediate list, on a thread of its own. */
typedef struct engine {
  object *owner; /* in use while there are jobs */
  struct job *first, *last;
  pthread_cond_t wanted;
  pthread_t thread;
  bool started, stopping, in_order;
} engine;

typedef struct list {
  object base;
  device *device;
  uint32_t ordinal;
  bool immediate, is_mutable, closed, changed;
  uint32_t patterns; /* allocations that fills have left, which last as long as the list */
  engine engine;
  OFFLOAD_LIST(command *) commands;
  command *announced; /* holds what the next launch was said to be able to change */
} list;

/* The engine frees the command when it has run. */
void offload_driver_submit(engine *to, command *submitted);
/* `ended` may be NULL. */
void offload_driver_submit_list(engine *to, list *submitted, fence *ended);
void offload_driver_stop_engine(engine *stopped);
void offload_driver_check_queue(const ze_command_queue_desc_t *description, uint32_t known_flags);

offload_ze_append_lists_call offload_driver_append_lists;
offload_ze_next_id_call offload_driver_next_id;
offload_ze_next_id_with_kernels_call offload_driver_next_id_with_kernels;
offload_ze_change_commands_call offload_driver_change_commands;
offload_ze_change_kernels_call offload_driver_change_kernels;

#endif
