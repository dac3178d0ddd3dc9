/* All that one Lua state owns: its devices, limits and hooks. */
#ifndef OFFLOAD_CORE_DEVICE_RUNTIME_H
#define OFFLOAD_CORE_DEVICE_RUNTIME_H

#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "core/device/object.h"
#include "language/status_layout.h"

/* Topics of the log, as bits. */
enum {
  OFFLOAD_LOG_LAUNCHES = 1 << 0,
  OFFLOAD_LOG_TRANSFERS = 1 << 1,
  OFFLOAD_LOG_MAPPINGS = 1 << 2,
  OFFLOAD_LOG_COMPILES = 1 << 3,
  OFFLOAD_LOG_FUSION = 1 << 4,
  OFFLOAD_LOG_ALL = (1 << 5) - 1
};

typedef struct offload_text_hook {
  void (*write)(void *context, const char *text, size_t size);
  void *context;
} offload_text_hook;

/* Sees each command as it is submitted. While a runtime has observers, graphs
 * are replayed command by command. Work that a hook submits is not observed. */
typedef struct offload_observer {
  /* Any may be NULL. `kernel` is NULL but for a launch. `after` follows each
   * `before` that succeeded, and is told how the submission went. */
  offload_status (*before)(struct offload_observer *observer, offload_queue *queue,
                           const offload_command *command, offload_kernel *kernel);
  offload_status (*after)(struct offload_observer *observer, offload_queue *queue,
                          const offload_command *command, offload_kernel *kernel,
                          offload_status submitted);
  /* Bytes moved between the host and a device, from `began` (offload_nanoseconds) until now. */
  void (*transferred)(struct offload_observer *observer, offload_device *device, bool upload,
                      uint64_t bytes, uint64_t began);
  struct offload_observer *next;
} offload_observer;

typedef enum offload_requirement {
  OFFLOAD_UNDECLARED,
  OFFLOAD_REQUIRES_NOTHING,
  OFFLOAD_REQUIRES_SHARED_MEMORY
} offload_requirement;

struct offload_runtime {
  OFFLOAD_LIST(offload_device *) devices;
  offload_resource *retired;
  bool sweeping;
  /* Counts revocations and changes of a block's `uses`, for those who remember either. */
  uint64_t block_changes;
  void *areas; /* a tsearch tree; see area.h */
  /* Non-zero while even memory that is about to be overwritten must lose its leftovers first: for a
   * restricted script, and for each recorder, which saves what a launch finds. */
  uint32_t always_erases;
  bool restricted; /* launches of registered kernels must be checked or proved */
  /* See loan.h. The count is of those not yet collected. */
  size_t loan_count, loans_out;
  struct offload_loan *returned_loans;
  void (*finish_closing)(offload_runtime *runtime);
  void *graph_operations; /* what the runtime's graphs share */
  offload_observer *observers;
  const char *captured_line; /* for them: where the command being submitted was captured, or NULL */
  struct offload_channel *channels; /* of programs that print; see channel.h */
  /* Called after waits, to pass on what kernels have printed. NULL until a program prints. */
  void (*drain_output)(offload_runtime *runtime);
  struct offload_reload_watcher *reload_watchers; /* see program.h */

  struct offload_monitor *monitors; /* see monitor.h */
  pthread_mutex_t monitors_lock;    /* for changing that list, and for the side queues */
  /* The latest fault of a kernel, and what puts one into words. */
  struct {
    char text[1024];
    bool has_place; /* the text starts with a line of a script */
    bool pending;   /* the next wait reports it */
  } fault;
  void (*describe_fault)(offload_runtime *runtime, const offload_fault_record *fault);
  uint32_t holds_faults; /* non-zero during waits whose failure no script would see */
  /* The variants that take a status block, and the number that the latest was given. */
  LIST_HEAD(, offload_variant) numbered_variants;
  uint32_t variant_number;

  /* See cancel.h. */
  struct {
    uint64_t time_limit;   /* on a wait, in nanoseconds, or OFFLOAD_FOREVER */
    uint64_t time_ceiling; /* the application's limit, which scripts cannot raise */
    atomic_bool requested; /* by another thread, and not yet answered */
    bool affected;         /* work has ended since then, and maybe not of itself */
    const void *owner;
    LIST_ENTRY(offload_runtime) link;
  } stopping;

  uint64_t memory_limit; /* on `memory_used`; UINT64_MAX for none */
  uint64_t memory_used;  /* by arrays, on all devices */
  offload_requirement requirement;
  bool prefault, lock_mapped;
  bool fuses;                    /* graphs' nodes */
  char *compiler;                /* the application's path for offload-cc, or NULL */
  struct offload_server *server; /* the warm offload-cc; see server.h */
  struct offload_packs *packs;   /* NULL until one is loaded or written; see pack.h */
  atomic_uint stalled_loads;     /* jobs that wait for running work; see job.h */
  size_t code_count;             /* versions of programs that have not been released */
  bool defers_builds;            /* a graph is being captured, so no launch needs its kernel yet */

  uint32_t log_topics;
  offload_text_hook log;    /* whole lines; by default to stderr */
  offload_text_hook output; /* what kernels print; by default to stdout */
  /* Asked during long waits, which fail with OFFLOAD_INTERRUPTED on true. May be NULL. */
  bool (*interrupted)(void *context);
  void *interrupt_context;
};

offload_text_hook offload_standard_output(void);

offload_status offload_runtime_open(offload_runtime **runtime);

/* Disposes of the retired resources whose work has ended. Keeps the error message. */
void offload_runtime_sweep(offload_runtime *runtime);

/* The same, but it waits for their work. */
offload_status offload_runtime_settle(offload_runtime *runtime);

/* Fails with OFFLOAD_INTERRUPTED if the user has asked to stop. */
offload_status offload_runtime_check_interrupt(offload_runtime *runtime);

void offload_observe(offload_runtime *runtime, offload_observer *observer);
void offload_stop_observing(offload_runtime *runtime, offload_observer *observer);

/* The topics that a value of OFFLOAD_INFO, which may be NULL, turns on. */
uint32_t offload_parse_log_topics(const char *text);

/* Writes one line if the topic is on. */
void offload_log(offload_runtime *runtime, uint32_t topic, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
