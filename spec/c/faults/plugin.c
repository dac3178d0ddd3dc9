/* A plugin that passes each call on to another, unless it is that call's turn to fail. */
#include <offload.h>
#include <string.h>

#include "base/list.h"
#include "faults.h"

enum { DEVICES = 1024, MOST_QUEUES = 256 };

static const offload_plugin *inner;
static void *device;
static void *queues[MOST_QUEUES];
static size_t queue_count;
static _Atomic int64_t objects;
static _Thread_local bool lost, doomed;
static const char *late_call;

int64_t offload_fault_objects(void) { return objects; }

const char *offload_fault_recover(void) {
  const char *call = late_call;
  lost = false;
  late_call = NULL;
  return call;
}

/* A lost device touches no memory any more. */
static void finish_all_work(void) {
  for (size_t i = 0; i < queue_count; i++) {
    void *event;
    bool done;
    if (inner->create_event(device, 0, &event) || inner->record_event(queues[i], event, 1) ||
        inner->wait_event(event, 1, OFFLOAD_FOREVER, &done) || inner->destroy_event(device, event))
      abort();
  }
}

static offload_status strike(const char *call) {
  if (fault_strikes(CALL_FAILS)) return offload_fail(OFFLOAD_FAILED, "injected in %s", call);
  if (fault_strikes(CALL_LACKS_MEMORY))
    return offload_fail(OFFLOAD_NO_MEMORY, "injected in %s", call);
  if (lost && !late_call) late_call = call;
  if (!lost && !fault_strikes(DEVICE_LOST)) return OFFLOAD_OK;
  finish_all_work();
  lost = true;
  return offload_fail(OFFLOAD_DEVICE_LOST, "injected in %s", call);
}

static bool enter(void) {
  bool counted = offload_fault_counts_blocks;
  offload_fault_counts_blocks = false; /* what the inner plugin keeps is its own affair */
  return counted;
}

static offload_status leave(bool counted, offload_status status, int change) {
  offload_fault_counts_blocks = counted;
  if (!status) objects += change;
  return status;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists in parentheses */
#define PASS(name, made, parameters, arguments)                                                    \
  static offload_status name parameters {                                                          \
    bool counted = enter();                                                                        \
    offload_status status = strike(#name);                                                         \
    return leave(counted, status ? status : inner->name arguments, made);                          \
  }

/* Nothing can be done about a release that fails, so this one releases all the same. */
#define RELEASE(name, type)                                                                        \
  static offload_status name(void *owner, type object) {                                           \
    bool counted = enter();                                                                        \
    OFFLOAD_TRY(leave(counted, inner->name(owner, object), -1));                                   \
    return fault_strikes(CALL_FAILS) ? offload_fail(OFFLOAD_FAILED, "injected in " #name)          \
                                     : OFFLOAD_OK;                                                 \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
PASS(acquire_memory, 1, (void *d, offload_memory *memory), (d, memory))
PASS(load_program, 1, (void *d, const offload_image *image, void **program), (d, image, program))
PASS(find_function, 0, (void *d, void *program, const offload_signature *signature,
                        void **function, offload_function_info *info),
     (d, program, signature, function, info))
PASS(find_global, 0, (void *d, void *program, const char *name, offload_memory *memory),
     (d, program, name, memory))
PASS(create_queue, 1, (void *d, void **queue), (d, queue))
PASS(submit, 0, (void *queue, const offload_command *command), (queue, command))
PASS(upload, 0, (void *queue, offload_span to, const void *from), (queue, to, from))
PASS(download, 0, (void *queue, void *to, offload_span from), (queue, to, from))
PASS(create_event, 1, (void *d, uint32_t flags, void **event), (d, flags, event))
PASS(record_event, 0, (void *queue, void *event, uint64_t count), (queue, event, count))
PASS(queue_wait, 0, (void *queue, void *event, uint64_t count), (queue, event, count))
PASS(wait_event, 0, (void *event, uint64_t count, uint64_t nanoseconds, bool *done),
     (event, count, nanoseconds, done))
PASS(event_interval, 0, (void *earlier, void *later, double *seconds), (earlier, later, seconds))
PASS(create_graph, 1, (void *d, const offload_graph_node *nodes, uint32_t count, void **graph),
     (d, nodes, count, graph))
PASS(patch_graph, 0, (void *graph, uint32_t node, const offload_command *command),
     (graph, node, command))
PASS(run_graph, 0, (void *queue, void *graph), (queue, graph))
PASS(export_memory, 0, (void *d, offload_memory *memory, offload_ipc_handle *handle),
     (d, memory, handle))
PASS(export_event, 0, (void *d, void *event, offload_ipc_handle *handle), (d, event, handle))
RELEASE(release_memory, offload_memory *)
RELEASE(unload_program, void *)
RELEASE(destroy_queue, void *)
RELEASE(destroy_event, void *)
RELEASE(destroy_graph, void *)
/* clang-format on */

static offload_status create_listed_queue(void *owner, void **queue) {
  if (queue_count == MOST_QUEUES) abort();
  OFFLOAD_TRY(create_queue(owner, queue));
  queues[queue_count++] = *queue;
  return OFFLOAD_OK;
}

static offload_status destroy_listed_queue(void *owner, void *queue) {
  for (size_t i = 0; i < queue_count; i++)
    if (queues[i] == queue) queues[i] = queues[--queue_count];
  return destroy_queue(owner, queue);
}

static offload_status submit_or_doom(void *queue, const offload_command *command) {
  if (command->kind != OFFLOAD_LAUNCH || strcmp(command->launch.signature->name, "doomed") != 0)
    return submit(queue, command);
  doomed = true;
  return OFFLOAD_OK;
}

static offload_status wait_and_report(void *event, uint64_t count, uint64_t nanoseconds,
                                      bool *done) {
  OFFLOAD_TRY(wait_event(event, count, nanoseconds, done));
  if (!*done || !doomed) return OFFLOAD_OK;
  doomed = false;
  return offload_fail(OFFLOAD_FAILED, "injected in a running kernel");
}

static offload_status start(uint32_t *count) {
  OFFLOAD_TRY(inner->start(count));
  *count = DEVICES;
  return inner->open_device(0, &device);
}

/* Even devices are what the inner one is. Odd ones copy, and the core replays their graphs. */
static offload_status describe_device(uint32_t index, offload_device_info *info) {
  OFFLOAD_TRY(inner->describe_device(0, info));
  info->depth = 1;
  info->path[0] = index;
  if (index % 2)
    info->features &= ~(uint32_t)(OFFLOAD_FEATURE_SUITS_ZERO_COPY | OFFLOAD_FEATURE_NATIVE_GRAPHS |
                                  OFFLOAD_FEATURE_GRAPH_CONTROL);
  return OFFLOAD_OK;
}

static offload_status open_device(uint32_t index, void **opened) {
  (void)index;
  *opened = device;
  return strike("open_device");
}

offload_status offload_fault_register(const offload_plugin *wrapped) {
  inner = wrapped;
  return offload_register_plugin(&(offload_plugin){.version = OFFLOAD_PLUGIN_VERSION,
                                                   .name = "faulty",
                                                   .start = start,
                                                   .describe_device = describe_device,
                                                   .open_device = open_device,
                                                   .acquire_memory = acquire_memory,
                                                   .release_memory = release_memory,
                                                   .load_program = load_program,
                                                   .unload_program = unload_program,
                                                   .find_function = find_function,
                                                   .find_global = find_global,
                                                   .create_queue = create_listed_queue,
                                                   .destroy_queue = destroy_listed_queue,
                                                   .submit = submit_or_doom,
                                                   .upload = upload,
                                                   .download = download,
                                                   .create_event = create_event,
                                                   .destroy_event = destroy_event,
                                                   .record_event = record_event,
                                                   .queue_wait = queue_wait,
                                                   .wait_event = wait_and_report,
                                                   .event_interval = event_interval,
                                                   .create_graph = create_graph,
                                                   .patch_graph = patch_graph,
                                                   .run_graph = run_graph,
                                                   .destroy_graph = destroy_graph,
                                                   .export_memory = export_memory,
                                                   .export_event = export_event,
                                                   .import_memory = inner->import_memory,
                                                   .import_event = inner->import_event,
                                                   .share_event = inner->share_event});
}
