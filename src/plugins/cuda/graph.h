/* Native graphs.
 *
 * A library call is a child graph, and every other command is a kernel node, so a patch is one
 * driver call for each copy of the node. A loop or branch is a conditional node, after a kernel
 * that decides it; a loop's body ends in another.
 *
 * Two things make chains of small kernels faster. A programmatic edge lets a kernel start while
 * the one before it runs, and wait in its prologue. And since a trip of a conditional node costs
 * as much as several kernels, a short body is repeated, with each copy behind a gate (abi.h). */
#ifndef OFFLOAD_CUDA_GRAPH_H
#define OFFLOAD_CUDA_GRAPH_H

#include "plugins/cuda/call.h"
#include "plugins/cuda/library.h"

enum { OFFLOAD_CUDA_MAX_COPIES = 16 };

/* The command that starts a repeated body and makes the loop's test, kept for when the test
 * changes. */
typedef struct offload_cuda_head {
  offload_cuda_call call;
  unsigned char arguments[OFFLOAD_CUDA_MAX_PARAMETER_BYTES];
  struct {
    uint64_t start, end;
  } written[OFFLOAD_CUDA_MAX_PARAMETERS];
  uint32_t written_count;
} offload_cuda_head;

typedef struct offload_cuda_control {
  offload_command_kind kind;
  uint64_t flag, mask, limit, trips;
  uint64_t status; /* the status block that can end a loop; 0 for a branch */
  CUgraphConditionalHandle condition;
  CUdeviceptr gates;
  uint32_t copies;
  CUgraphNode before, last; /* the deciding kernels; `last` ends a loop's body */
  /* The test that opens each copy but the first: the head's, or else a node of its own. */
  offload_cuda_head *head;
  CUgraphNode tests[OFFLOAD_CUDA_MAX_COPIES];
  struct offload_cuda_control *next_stale; /* in the list of loops whose tests have changed */
  bool stale;
} offload_cuda_control;

/* What became of one of the core's nodes. */
typedef struct offload_cuda_node {
  CUgraphNode node;
  offload_cuda_control *control; /* of a loop or branch */
  offload_cuda_control *loop;    /* the loop that repeats this node, or NULL */
  CUgraphNode *repeats;          /* its other copies, from index 1 */
  uint32_t gate_mode;            /* for those */
  bool must_chain;               /* it is gated, or at the end of a programmatic edge */
  bool uses_workspace;           /* it is a library call, or has one inside it */
} offload_cuda_node;

typedef struct offload_cuda_graph {
  const offload_cuda_device *device;
  CUgraph source; /* patches name its nodes */
  CUgraphExec executable;
  CUdeviceptr gates; /* of all loops */
  uint64_t status;   /* the block that they watch, which is that of the latest run's queue */
  offload_cuda_workspace workspace; /* its library calls take turns with it */
  offload_cuda_control *stale;
  uint32_t count;
  offload_cuda_node nodes[];
} offload_cuda_graph;

offload_status offload_cuda_create_graph(void *device, const offload_graph_node *nodes,
                                         uint32_t count, void **result);
offload_status offload_cuda_patch_graph(void *handle, uint32_t index,
                                        const offload_command *command);
offload_status offload_cuda_run_graph(void *queue, void *handle);
offload_status offload_cuda_destroy_graph(void *device, void *handle);

/* ---- Shared by building and patching ---- */

/* Takes the flag, limit and trips from `command`. */
offload_status offload_cuda_set_test(offload_cuda_control *control, const offload_command *command);

/* For the kernel before the conditional node, or the one that ends a loop's body. */
void offload_cuda_prepare_decision(offload_cuda_call *call, const offload_cuda_device *device,
                                   const offload_cuda_control *control, bool ends_body);

/* Puts `call` behind the gate of `copy`. The first copy has none. */
void offload_cuda_set_gate(offload_cuda_call *call, const offload_cuda_control *loop, uint32_t copy,
                           uint32_t gate_mode);

/* Keeps `command` as the loop's head. OFFLOAD_UNSUPPORTED if it may write the flag. */
offload_status offload_cuda_set_head(offload_cuda_control *loop, const offload_cuda_device *device,
                                     const offload_command *command);

/* OFFLOAD_UNSUPPORTED if the head may write the loop's flag. */
offload_status offload_cuda_check_head(const offload_cuda_control *loop);

/* Turns a driver's refusal into OFFLOAD_UNSUPPORTED, for the core to take another way. */
offload_status offload_cuda_refusal(offload_status status);

#endif
