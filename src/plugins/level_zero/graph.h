/* Graphs, as command lists.
 *
 * A list that is running may be neither changed nor run again. So a graph keeps its
 * commands, and a few recordings of them, each brought up to date when its turn comes. */
#ifndef OFFLOAD_LEVEL_ZERO_GRAPH_H
#define OFFLOAD_LEVEL_ZERO_GRAPH_H

#include "plugins/level_zero/command.h"
#include "plugins/level_zero/queue.h"

enum { OFFLOAD_ZE_RECORDINGS = 4 };

typedef struct offload_ze_node {
  offload_command command;
  unsigned char *arguments; /* to which a launch points */
  size_t argument_capacity;
  uint32_t level; /* nodes of one level may overlap; a barrier parts the levels */
  /* The functions that the node may switch to in place, the last used first. */
  offload_ze_function **candidates;
  uint32_t candidate_count, candidate_capacity;
  bool may_print;
  uint8_t outdated; /* a bit for each recording that lists it in `patched` */
} offload_ze_node;

/* A launch in a mutable list. */
typedef struct offload_ze_slot {
  const offload_ze_function *function;
  uint64_t commands[OFFLOAD_ZE_MOST_PIECES];
} offload_ze_slot;

typedef struct offload_ze_recording {
  ze_command_list_handle_t list; /* NULL until it is needed */
  bool current;                  /* but for the nodes in `patched` */
  offload_ze_slot *slots;        /* by node, in a mutable list */
  uint32_t *patched, patched_count;
  offload_ze_signal *ended; /* fires after its latest run, or NULL when it is idle */
  uint64_t run;             /* the number of that run */
  bool overdue;             /* a wait for that run has timed out */
  /* On a bridge: the signals that the list waits for and fires, and its fence. */
  offload_ze_signal *may_start, *finished;
  ze_fence_handle_t fence;
} offload_ze_recording;

typedef struct offload_ze_graph {
  offload_ze_device *device;
  offload_ze_node *nodes;
  uint32_t *order; /* of the nodes, by level */
  uint32_t count;
  bool is_mutable; /* new recordings are, until the driver refuses a kernel in one */
  /* Nodes that may print. Each needs a signal of its own in every run, so no recording takes it. */
  uint32_t printing;
  /* Where an immediate list cannot run another list, this queue does, tied to it by signals. */
  ze_command_queue_handle_t bridge;
  offload_ze_recording recordings[OFFLOAD_ZE_RECORDINGS];
  uint64_t runs;
} offload_ze_graph;

/* Makes the idle recording hold the graph's present commands, and closes it. */
offload_status offload_ze_refresh_recording(offload_ze_graph *graph,
                                            offload_ze_recording *recording);
offload_status offload_ze_run_recording(offload_ze_graph *graph, offload_ze_recording *recording,
                                        offload_ze_queue *queue);
offload_status offload_ze_wait_for_recording(offload_ze_recording *recording, uint64_t nanoseconds,
                                             bool *idle);
/* Leaves it as if it had never been needed. */
void offload_ze_discard_recording(offload_ze_graph *graph, offload_ze_recording *recording);

/* Appends node `index` to a mutable list, noting the ids of its commands. */
offload_status offload_ze_append_mutable(const offload_ze_graph *graph,
                                         offload_ze_recording *recording, uint32_t index);
/* Gives the list the node's present launch, which has as many pieces as the recorded one. */
offload_status offload_ze_mutate(const offload_ze_graph *graph, offload_ze_recording *recording,
                                 uint32_t index);

/* Entries of the plugin's table. */
offload_status offload_ze_create_graph(void *opened, const offload_graph_node *nodes,
                                       uint32_t count, void **created);
offload_status offload_ze_patch_graph(void *created, uint32_t index,
                                      const offload_command *command);
offload_status offload_ze_run_graph(void *runner, void *created);
offload_status offload_ze_destroy_graph(void *opened, void *created);

#endif
