/* The table of functions that a back end gives to offload.
 *
 * A plugin is mechanism only. The core checks every argument, orders work
 * between queues, pools memory, and keeps all that a command uses alive until
 * the command has ended.
 *
 * Failure. An entry that fails returns offload_fail(...), and leaves nothing
 * allocated. It never prints, exits or aborts. After OFFLOAD_DEVICE_LOST the
 * core calls only the entries that release things.
 *
 * Threads. Any entry may be called from any thread. A device is used by many
 * threads at once. A queue, program, function, event or graph belongs to one
 * Lua state, so to one thread at a time, except that wait_event may also be
 * called from a second thread while the event is not recorded again.
 *
 * Growth. Structures only grow at their end, and zero is every field's default.
 * Those that come in arrays, or inside other structures, never grow.
 */
#ifndef OFFLOAD_PLUGIN_H
#define OFFLOAD_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OFFLOAD_API __attribute__((visibility("default")))
#define OFFLOAD_PLUGIN_VERSION 1
#define OFFLOAD_FOREVER UINT64_MAX
#define OFFLOAD_NO_NODE UINT32_MAX

/* ---- Failure ---- */

typedef enum offload_status {
  OFFLOAD_OK,
  OFFLOAD_INVALID,     /* the request is wrong */
  OFFLOAD_NO_MEMORY,   /* the core frees what it can, and may try again */
  OFFLOAD_UNSUPPORTED, /* the request is right, but beyond this device */
  OFFLOAD_NOT_FOUND,
  OFFLOAD_COMPILE_FAILED, /* the message holds the compiler's log */
  OFFLOAD_DEVICE_LOST,
  OFFLOAD_INTERRUPTED,
  OFFLOAD_FAILED
} offload_status;

/* Sets this thread's error message, and returns `status`. The arguments may
 * include offload_error_message(), to add context to a failure. */
OFFLOAD_API offload_status offload_fail(offload_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* This thread's latest message, valid until its next failure. */
OFFLOAD_API const char *offload_error_message(void);

/* ---- Devices ---- */

typedef enum offload_device_type {
  OFFLOAD_CPU,
  OFFLOAD_GPU,
  OFFLOAD_ACCELERATOR
} offload_device_type;

enum {
  OFFLOAD_FEATURE_F64 = 1 << 0,
  OFFLOAD_FEATURE_F16 = 1 << 1,           /* arithmetic on half, not only storage */
  OFFLOAD_FEATURE_SHARED_MEMORY = 1 << 2, /* allocates OFFLOAD_SHARED_MEMORY */
  OFFLOAD_FEATURE_IPC_MEMORY = 1 << 3,
  OFFLOAD_FEATURE_IPC_EVENTS = 1 << 4,
  OFFLOAD_FEATURE_GLOBALS = 1 << 5, /* find_global works */
  /* The host sees a running kernel's stores to OFFLOAD_HOST_MEMORY, and the reverse. */
  OFFLOAD_FEATURE_HOST_CALLS = 1 << 6,
  OFFLOAD_FEATURE_NATIVE_GRAPHS = 1 << 7,
  OFFLOAD_FEATURE_GRAPH_CONTROL = 1 << 8, /* create_graph takes loops and branches */
  /* Kernels reach pinned host memory as fast as the device's own. */
  OFFLOAD_FEATURE_SUITS_ZERO_COPY = 1 << 9,
  OFFLOAD_FEATURE_ATOMICS_64 = 1 << 10
};

typedef enum offload_format {
  OFFLOAD_OPENCL_C,
  OFFLOAD_CUDA_C,
  OFFLOAD_SPIRV,
  OFFLOAD_COMPILED, /* what offload-cc makes for the device's `target` */
  OFFLOAD_BINARY,   /* a user's file that `recognise` accepted: PTX, cubin, … */
  OFFLOAD_SAVED     /* what save_program gave, for this device and driver */
} offload_format;

typedef struct offload_device_info {
  char name[128], vendor[64];
  char driver[128]; /* names every version that a saved program depends on */
  /* offload-cc's --target for this device, or empty when the driver compiles OpenCL C. */
  char target[64];
  offload_device_type type;
  uint32_t features;
  uint32_t formats; /* bit 1 << format for each that load_program takes */
  /* Position in the plugin's tree: {2} at depth 1 is root 2, {2, 0} at depth 2 its first part. */
  uint32_t path[3], depth;
  uint32_t compute_units;
  uint32_t max_group, max_group_sizes[3];
  uint64_t max_groups[3]; /* groups in one launch; 0 for no limit */
  uint64_t memory, max_allocation, local_memory;
  uint64_t max_argument_bytes; /* 0 for no limit */
} offload_device_info;

/* A driver's own objects: CUcontext, CUdevice and CUstream; cl_context,
 * cl_device_id and cl_command_queue; or Level Zero's context, device and
 * immediate command list. */
typedef struct offload_native {
  void *context, *device, *queue;
} offload_native;

/* ---- Memory ---- */

typedef enum offload_memory_kind {
  OFFLOAD_DEVICE_MEMORY,
  OFFLOAD_HOST_MEMORY,  /* page-locked where that helps; kernels can reach it */
  OFFLOAD_SHARED_MEMORY /* migrates between host and device */
} offload_memory_kind;

typedef enum offload_memory_origin {
  OFFLOAD_ALLOCATED,
  OFFLOAD_EXPORTABLE, /* allocated alone, so that exporting it shows no other memory */
  OFFLOAD_PINNED,     /* the host's memory at `host`, made reachable by kernels */
  OFFLOAD_WRAPPED,    /* someone else's `address` or `handle`, not to be freed */
  OFFLOAD_IMPORTED,
  OFFLOAD_GLOBAL /* a program's variable; never passed to release_memory */
} offload_memory_origin;

/* The core owns this, and keeps it at one address from acquire to release. */
typedef struct offload_memory {
  offload_memory_kind kind;
  offload_memory_origin origin;
  uint64_t size;    /* never 0; fresh memory is aligned to 128 bytes or more */
  uint64_t address; /* as kernels see it; 0 when the memory has only a handle */
  /* Where the host may read and write while no command uses the memory, else NULL. */
  void *host;
  void *handle; /* the driver's object where there is one: a cl_mem */
  void *state;  /* the plugin's own */
} offload_memory;

/* `size` bytes at any `offset`. A NULL `memory` is the null pointer. */
typedef struct offload_span {
  offload_memory *memory;
  uint64_t offset, size;
} offload_span;

/* Memory or an event, on its way to another process. The core carries the bytes,
 * and gives the importer its own copy of the descriptor. After export_* the
 * descriptor stays the plugin's; after import_* the core closes its copy. */
typedef struct offload_ipc_handle {
  unsigned char bytes[128];
  uint32_t size;
  int descriptor; /* -1 for none */
} offload_ipc_handle;

/* ---- Programs ---- */

typedef enum offload_type {
  OFFLOAD_I8,
  OFFLOAD_U8,
  OFFLOAD_I16,
  OFFLOAD_U16,
  OFFLOAD_I32,
  OFFLOAD_U32,
  OFFLOAD_I64,
  OFFLOAD_U64,
  OFFLOAD_F16,
  OFFLOAD_F32,
  OFFLOAD_F64,
  OFFLOAD_BOOL,
  OFFLOAD_OPAQUE, /* void, a struct or a union */
  /* Only arrays have these. To a kernel an element is two lanes: the real and imaginary parts. */
  OFFLOAD_C64,
  OFFLOAD_C128
} offload_type;

typedef enum offload_space {
  OFFLOAD_BY_VALUE,
  OFFLOAD_GLOBAL_POINTER,
  OFFLOAD_CONSTANT_POINTER,
  OFFLOAD_LOCAL_POINTER
} offload_space;

typedef enum offload_access {
  OFFLOAD_READ = 1,
  OFFLOAD_WRITE = 2,
  OFFLOAD_READ_WRITE = 3
} offload_access;

/* A launch's arguments are one block of bytes. At `offset` in it stands an
 * offload_span for a global or constant pointer, a uint64_t count of bytes for a
 * local pointer, and `size` bytes for a value. Offsets are multiples of 8. */
typedef struct offload_parameter {
  const char *name;
  const char *type_name; /* as written, without address space: "const float4 *" */
  offload_space space;
  offload_access access;
  offload_type type;        /* of the value or the pointee, or of their lanes */
  uint32_t lanes;           /* 1 unless a vector */
  uint32_t size, alignment; /* of the value or the pointee; 1 for void */
  uint32_t offset;
  bool either_sign; /* `type` is a signed integer, but the code does not say so: SPIR-V */
} offload_parameter;

enum {
  /* A barrier, local memory, a collective, or a query of local id, local size or group. */
  OFFLOAD_USES_GROUPS = 1 << 0,
  OFFLOAD_USES_GLOBAL_SIZE = 1 << 1, /* get_global_size or get_global_offset */
  OFFLOAD_USES_GLOBALS = 1 << 2,     /* a program-scope variable that can change */
  OFFLOAD_USES_PRINTF = 1 << 3,
  OFFLOAD_USES_HOST_CALLS = 1 << 4
};

typedef struct offload_signature {
  const char *name;
  const offload_parameter *parameters;
  uint32_t parameter_count;
  uint32_t argument_bytes;    /* of the whole block */
  uint32_t uses;              /* with GROUPS and GLOBAL_SIZE set when nothing is known */
  uint32_t required_group[3]; /* reqd_work_group_size, or zeros */
} offload_signature;

/* Borrowed for the call. `bytes` has a NUL after its `size` bytes. */
typedef struct offload_image {
  offload_format format;
  const void *bytes;
  size_t size;
  const char *name;           /* of the source, for messages */
  const char *const *options; /* for source: "-DN=4", "-Ifolder", "-cl-std=CL2.0" */
  uint32_t option_count;
  bool fast_math;
  /* The kernels, where the core knows them already. */
  const offload_signature *signatures;
  uint32_t signature_count;
  /* Likewise the names of the program-scope variables that can change. */
  const char *const *variables;
  uint32_t variable_count;
} offload_image;

typedef struct offload_function_info {
  uint32_t max_group;
  uint32_t preferred_group; /* work-items in a group when the script names none */
  uint64_t local_bytes;     /* taken by the kernel's own local variables */
  /* The group need not divide the range: the plugin runs exactly the range's
   * work-items, at full speed, and get_global_size gives the range. */
  bool uneven_groups;
} offload_function_info;

/* Receives bytes that are valid only during the call. */
typedef offload_status offload_receive_bytes(void *context, const void *bytes, size_t size);

/* Receives a signature that is valid only during the call; the core sets its offsets. */
typedef offload_status offload_receive_signature(void *context, const offload_signature *signature);

/* ---- Commands ---- */

/* Unused dimensions hold 1 in `global` and in `group`. */
typedef struct offload_range {
  uint64_t global[3];
  uint32_t group[3];
  uint32_t dimensions;
} offload_range;

typedef struct offload_launch {
  void *function;
  const offload_signature *signature;
  offload_range range;
  const unsigned char *arguments;
} offload_launch;

/* Spans of equal size that do not overlap. `from` is on another device of this
 * plugin only after enable_peer has succeeded. */
typedef struct offload_copy {
  offload_span to, from;
} offload_copy;

/* The pattern's size is 1, 2, 4 or 8, and divides the span's offset and size. */
typedef struct offload_fill {
  offload_span to;
  unsigned char pattern[8];
  uint32_t pattern_size;
} offload_fill;

/* The flag is true when any bit of it that `mask` keeps is set (-0.0 is false).
 * A loop tests it before each trip, makes at most `max_trips`, and leaves their
 * count in the int64_t `trips`. */
typedef struct offload_control {
  offload_span flag; /* 1, 2, 4 or 8 bytes */
  uint64_t mask;
  offload_span trips;
  uint64_t max_trips;
} offload_control;

typedef enum offload_command_kind {
  OFFLOAD_NOTHING, /* only in graphs: also stands for work of size zero */
  OFFLOAD_LAUNCH,
  OFFLOAD_COPY,
  OFFLOAD_FILL,
  OFFLOAD_LOOP,  /* only in graphs */
  OFFLOAD_BRANCH /* only in graphs */
} offload_command_kind;

/* Borrowed for the call: a plugin copies what it needs later. No size is zero. */
typedef struct offload_command {
  offload_command_kind kind;
  union {
    offload_launch launch;
    offload_copy copy;
    offload_fill fill;
    offload_control control;
  };
} offload_command;

/* Nodes come in an order in which they can run one by one. A loop or branch is
 * followed at once by all the nodes inside it, a branch's true arm first. */
typedef struct offload_graph_node {
  offload_command command;
  uint32_t parent; /* the enclosing loop or branch, or OFFLOAD_NO_NODE */
  bool false_arm;
  const uint32_t *after; /* distinct earlier nodes with the same parent and arm */
  uint32_t after_count;
  /* Other functions that a patch is likely to name, for drivers that must know. */
  void *const *alternatives;
  uint32_t alternative_count;
} offload_graph_node;

enum { OFFLOAD_EVENT_TIMED = 1 << 0, OFFLOAD_EVENT_EXPORTABLE = 1 << 1 };

enum { OFFLOAD_EVENT_WORDS = 4 };

/* What the core keeps for an event that processes share. It lasts as long as the event. */
typedef struct offload_event_commons {
  /* OFFLOAD_EVENT_WORDS for the plugin, zero at first, in memory that all those processes map.
   * In the exporter it stays mapped for good. */
  uint64_t *words;
  /* Whether the record will never end, if it has not yet, as its process has gone. Any thread may
   * ask. That process's work may run on briefly, so this is false for a second after it is missed.
   */
  bool (*is_orphan)(void *context, uint64_t count);
  void *context;
} offload_event_commons;

/* ---- The table ---- */

typedef struct offload_plugin {
  uint32_t version; /* OFFLOAD_PLUGIN_VERSION */
  const char *name; /* the back end, as selectors spell it */

  /* Loads the driver and counts devices, sub-devices included. Called at most
   * once in a process; the message of a failure tells users why there are none. */
  offload_status (*start)(uint32_t *count);
  offload_status (*describe_device)(uint32_t index, offload_device_info *info);
  /* Called once for each index that is used; the device lasts as long as the process. */
  offload_status (*open_device)(uint32_t index, void **device);

  /* Given kind, origin and size, fills in the rest. OFFLOAD_PINNED also comes with
   * `host`, and OFFLOAD_WRAPPED with `address` or `handle`; either may be refused
   * with OFFLOAD_UNSUPPORTED. */
  offload_status (*acquire_memory)(void *device, offload_memory *memory);
  /* No command uses the memory any more. */
  offload_status (*release_memory)(void *device, offload_memory *memory);

  offload_status (*load_program)(void *device, const offload_image *image, void **program);
  /* Releases its functions too. No command uses them any more. */
  offload_status (*unload_program)(void *device, void *program);
  /* The signature outlives the program. Fails if the code plainly contradicts it. */
  offload_status (*find_function)(void *device, void *program, const offload_signature *signature,
                                  void **function, offload_function_info *info);

  /* A queue runs its commands in order, and needs no further call to start them. */
  offload_status (*create_queue)(void *device, void **queue);
  offload_status (*destroy_queue)(void *device, void *queue); /* it is idle */
  offload_status (*submit)(void *queue, const offload_command *command);
  /* The host's bytes stay valid and untouched until the transfer has ended. */
  offload_status (*upload)(void *queue, offload_span to, const void *from);
  offload_status (*download)(void *queue, void *to, offload_span from);

  /* An event marks a point in a queue, and is recorded again and again, also
   * while an earlier record is pending or awaited. `count` numbers the records
   * from 1, over all processes. A wait names a record already made, and may last
   * until any later one that was made before the wait. A pending event may be
   * destroyed. */
  offload_status (*create_event)(void *device, uint32_t flags, void **event);
  offload_status (*destroy_event)(void *device, void *event);
  offload_status (*record_event)(void *queue, void *event, uint64_t count);
  /* Orders the queue after the record. The event is of the same device, or of a peer. */
  offload_status (*queue_wait)(void *queue, void *event, uint64_t count);
  /* Blocks for at most `nanoseconds`; 0 polls. Reports the failure of earlier work. */
  offload_status (*wait_event)(void *event, uint64_t count, uint64_t nanoseconds, bool *done);
  /* Device time between the latest records of two timed events, both done. */
  offload_status (*event_interval)(void *earlier, void *later, double *seconds);

  /* The entries below are optional. NULL means that the device cannot. */

  /* Whether load_program takes these bytes as OFFLOAD_BINARY. */
  bool (*recognise)(const void *bytes, size_t size);
  /* Gives an OFFLOAD_SAVED image, which loads faster than the first did. */
  offload_status (*save_program)(void *device, void *program, offload_receive_bytes *receive,
                                 void *context);
  /* Lists the kernels of a program that was loaded with no signatures. Where the
   * code carries no types, parameters have a NULL type_name and only their size. */
  offload_status (*list_kernels)(void *device, void *program, offload_receive_signature *receive,
                                 void *context);
  /* Fills in all of `memory`, with origin OFFLOAD_GLOBAL. */
  offload_status (*find_global)(void *device, void *program, const char *name,
                                offload_memory *memory);

  /* Without these the core replays graphs through `submit`. The nodes are borrowed
   * for the call. OFFLOAD_UNSUPPORTED from create_graph makes the core replay this
   * graph; from patch_graph, create it again. A patch may change all of a command
   * but a loop or branch's kind, and never affects a run already submitted. Runs of
   * one graph are ordered by the core, and have ended before destroy_graph. */
  offload_status (*create_graph)(void *device, const offload_graph_node *nodes, uint32_t count,
                                 void **graph);
  offload_status (*patch_graph)(void *graph, uint32_t node, const offload_command *command);
  offload_status (*run_graph)(void *queue, void *graph);
  offload_status (*destroy_graph)(void *device, void *graph);

  /* import_memory is given kind and size. An import never comes from this process. */
  offload_status (*export_memory)(void *device, offload_memory *memory, offload_ipc_handle *handle);
  offload_status (*import_memory)(void *device, const offload_ipc_handle *handle,
                                  offload_memory *memory);
  offload_status (*export_event)(void *device, void *event, offload_ipc_handle *handle);
  offload_status (*import_event)(void *device, const offload_ipc_handle *handle, void **event);
  /* Follows each of those two, for a plugin that wants `commons`, which it copies. `queue` is that
   * of an exported event's latest record, if any, and may be given commands. */
  offload_status (*share_event)(void *event, const offload_event_commons *commons, void *queue);

  /* Lets `device`'s queues copy from `peer`'s memory and wait on its events. */
  offload_status (*enable_peer)(void *device, void *peer);
  /* Makes pinned memory resident before a kernel first touches it. */
  offload_status (*prefault)(void *queue, offload_span span);

  /* Makes a device over the application's context; `start` has been called. */
  offload_status (*adopt_device)(const offload_native *native, void **device,
                                 offload_device_info *info);
  offload_status (*close_device)(void *device); /* only adopted ones */
  /* Wraps the application's in-order queue, which destroy_queue leaves alive. */
  offload_status (*adopt_queue)(void *device, void *native_queue, void **queue);
  offload_status (*get_native)(void *device, void *queue, offload_native *native);
} offload_plugin;

#ifdef __cplusplus
}
#endif
#endif
