#include "core/graph/fusion.h"

#include <stdio.h>

#include "core/launch/fault.h"
#include "language/fusion.h"

enum {
  MOST_CODES = 256, /* of one graph */
  /* While changes keep coming that fuse nothing new, the runs between searches double up to this.
   */
  LONGEST_PAUSE = 1024,
  /* A node that breaks its chain this often is left out, until it has been calm for so many runs.
   */
  MOST_BREAKS = 3,
  CALM_RUNS = 256
};

static bool same_key(offload_hash a, offload_hash b) { return memcmp(&a, &b, sizeof a) == 0; }

static bool is_fused(const offload_chain *chain) { return chain->plan.count; }

static void free_chains(offload_chains *chains) {
  for (size_t i = 0; i < chains->count; i++) offload_chain_free(&chains->items[i]);
  free(chains->items);
  *chains = (offload_chains){0};
}

static void drop_chains(offload_graph *graph) {
  offload_fusion *fusion = &graph->fusion;
  for (size_t i = 0; fusion->chains.count && i < graph->nodes.count; i++)
    graph->nodes.items[i]->chain = NULL;
  for (size_t i = 0; i < fusion->chains.count; i++)
    fusion->reshaped |= is_fused(&fusion->chains.items[i]);
  free_chains(&fusion->chains);
  fusion->building = false;
}

/* ---- Code ---- */

/* Drops the builds that no chain waits for, and with `all` the code that none uses. Failures stay,
 * so that no search tries them again. */
static void prune_codes(offload_fusion *fusion, bool all) {
  size_t kept = 0;
  for (size_t i = 0; i < fusion->codes.count; i++) {
    offload_fused *code = fusion->codes.items[i];
    if (code->resource.object.references == 1 && (code->job || (all && code->kernel)))
      offload_release(code);
    else
      fusion->codes.items[kept++] = code;
  }
  fusion->codes.count = kept;
}

/* Leaves the chain without code if the graph has too much. */
static offload_status provide_code(offload_graph *graph, offload_chain *chain) {
  offload_fusion *fusion = &graph->fusion;
  for (size_t i = 0; i < fusion->codes.count && !chain->fused; i++)
    if (same_key(fusion->codes.items[i]->key, chain->key))
      chain->fused = offload_retain(fusion->codes.items[i]);
  if (chain->fused || fusion->codes.count == MOST_CODES) return OFFLOAD_OK;
  OFFLOAD_TRY(OFFLOAD_RESERVE(&fusion->codes, 1));
  OFFLOAD_TRY(offload_chain_build(chain, graph->device, &chain->fused));
  fusion->codes.items[fusion->codes.count++] = offload_retain(chain->fused);
  return OFFLOAD_OK;
}

/* Leaves the chain unfused if its kernel refuses the range. */
static void make_launch(offload_chain *chain, offload_kernel *kernel) {
  offload_value sizes = {OFFLOAD_VALUE_LIST, .list = {.count = chain->range.dimensions}};
  sizes.list.group_count = chain->keeps_group ? sizes.list.count : 0;
  for (int axis = 0; axis < 3; axis++) {
    sizes.list.items[axis].integer = (int64_t)chain->range.global[axis];
    sizes.list.group[axis].integer = chain->range.group[axis];
  }
  offload_range range = chain->range;
  bool as_given =
      chain->keeps_group &&
      kernel->info.max_group >= (uint64_t)range.group[0] * range.group[1] * range.group[2];
  chain->plan.kernels[0] = kernel;
  chain->plan.count = kernel->signature->parameter_count == chain->slots.count &&
                      (as_given || offload_set_range(kernel, &sizes, &range) == OFFLOAD_OK) &&
                      offload_make_launch(kernel, &range, (unsigned char *)chain->arguments.items,
                                          chain->plan.commands) == OFFLOAD_OK;
  chain->stale = true;
}

/* ---- Searching ---- */

static bool has_kernel(const offload_chain *chain) {
  for (size_t i = 0; i < chain->members.count; i++)
    if (chain->members.items[i].step.kernel) return true;
  return false;
}

/* Leaves the chain without code if it is not to be fused. What the compiler refuses whole, it may
 * accept in halves. */
static offload_status find_chain(offload_graph *graph, uint32_t begin, const bool *taken,
                                 offload_chain *chain, offload_chain_end *end) {
  OFFLOAD_TRY(offload_chain_find(graph, begin, OFFLOAD_MAX_FUSED_STEPS, taken, chain, end));
  while (chain->members.count > 1) {
    uint32_t half = (uint32_t)(chain->members.count + 1) / 2;
    const char *why = "copies and fills are fused only with a kernel";
    if (has_kernel(chain)) {
      OFFLOAD_TRY(provide_code(graph, chain));
      if (chain->fused && chain->fused->status == OFFLOAD_OK) break;
      why = !chain->fused           ? "the graph has too many different fused kernels"
            : chain->fused->message ? chain->fused->message
                                    : "out of memory";
    }
    bool halves = chain->fused && chain->fused->status != OFFLOAD_UNSUPPORTED;
    end->next = offload_chain_node(graph, chain, halves ? half : 1);
    snprintf(end->why.text, sizeof end->why.text, "%.*s", (int)strcspn(why, "\n"), why);
    offload_chain_free(chain);
    if (halves)
      OFFLOAD_TRY(offload_chain_find(graph, begin, half, taken, chain, &(offload_chain_end){0}));
  }
  return OFFLOAD_OK;
}

static void explain(const offload_node *first, const offload_chain *chain,
                    const offload_chain_end *end, offload_buffer *log) {
  const offload_node *last = first;
  if (chain->fused) {
    last = offload_chain_node(first->graph, chain, chain->members.count - 1);
    offload_buffer_print(log, "fusing %zu nodes, from %u (%s) to %u (%s)\n", chain->members.count,
                         first->number + 1, offload_node_name(first), last->number + 1,
                         offload_node_name(last));
  }
  if (end->next)
    offload_buffer_print(log, "nodes %u (%s) and %u (%s) are not fused: %s\n", last->number + 1,
                         offload_node_name(last), end->next->number + 1,
                         offload_node_name(end->next), end->why.text);
}

static offload_status list_chains(offload_graph *graph, bool *taken, offload_chains *chains,
                                  offload_buffer *log) {
  for (uint32_t at = 0; at < graph->nodes.count; at++) {
    if (taken[at]) continue;
    OFFLOAD_TRY(OFFLOAD_RESERVE(chains, 1));
    offload_chain chain = {0};
    offload_chain_end end;
    offload_status status = find_chain(graph, at, taken, &chain, &end);
    if (status == OFFLOAD_OK && log) explain(graph->nodes.items[at], &chain, &end, log);
    if (status != OFFLOAD_OK || !chain.fused) offload_chain_free(&chain);
    OFFLOAD_TRY(status);
    for (size_t i = 0; i < chain.members.count; i++) taken[chain.members.items[i].position] = true;
    if (chain.fused) chains->items[chains->count++] = chain;
  }
  return OFFLOAD_OK;
}

/* A search that finds what the last one did says nothing. */
static void write_log(offload_graph *graph, const offload_buffer *log) {
  offload_hash hash = offload_hash_bytes(log->bytes, log->size);
  if (!log->size || log->failed || same_key(hash, graph->fusion.logged)) return;
  graph->fusion.logged = hash;
  for (const char *line = log->bytes; *line; line += strcspn(line, "\n") + 1)
    offload_log(graph->device->runtime, OFFLOAD_LOG_FUSION, "%s: %.*s", graph->device->id,
                (int)strcspn(line, "\n"), line);
}

static bool same_chains(const offload_chains *a, const offload_chains *b) {
  bool same = a->count == b->count;
  for (size_t i = 0; same && i < a->count; i++) {
    const offload_chain *x = &a->items[i], *y = &b->items[i];
    same = x->fused == y->fused;
    for (size_t j = 0; same && j < x->members.count; j++)
      same = x->members.items[j].position == y->members.items[j].position;
  }
  return same;
}

/* Fuses the chains whose code is ready. */
static void adopt_code(offload_fusion *fusion) {
  for (size_t i = 0; i < fusion->chains.count; i++) {
    offload_chain *chain = &fusion->chains.items[i];
    if (is_fused(chain) || !chain->fused->kernel) continue;
    make_launch(chain, chain->fused->kernel);
    fusion->reshaped |= is_fused(chain);
  }
}

static void install(offload_graph *graph, offload_chains chains) {
  offload_fusion *fusion = &graph->fusion;
  drop_chains(graph);
  fusion->chains = chains;
  for (offload_chain *chain = chains.items; chain && chain < chains.items + chains.count; chain++) {
    for (size_t i = 0; i < chain->members.count; i++)
      offload_chain_node(graph, chain, i)->chain = chain;
    fusion->building |= chain->fused->job != NULL;
  }
  adopt_code(fusion);
  prune_codes(fusion, fusion->codes.count > MOST_CODES / 2 + chains.count);
}

static void ask_for_search(offload_fusion *fusion) {
  if (!fusion->next_search && fusion->pause) fusion->next_search = fusion->searched + fusion->pause;
}

static offload_status search(offload_graph *graph) {
  offload_fusion *fusion = &graph->fusion;
  bool any_restless = false;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    offload_node *node = graph->nodes.items[i];
    if (fusion->runs >= node->calm_from) node->breaks = 0;
    node->restless = node->breaks >= MOST_BREAKS;
    any_restless |= node->restless;
    node->digest = offload_step_digest(node);
  }
  offload_chains chains = {0};
  offload_buffer log = {0};
  bool logs = graph->device->runtime->log_topics & OFFLOAD_LOG_FUSION;
  bool *taken = calloc(graph->nodes.count + 1, sizeof *taken);
  if (!taken) return offload_out_of_memory();
  offload_status status = list_chains(graph, taken, &chains, logs ? &log : NULL);
  free(taken);
  if (logs) write_log(graph, &log);
  offload_buffer_free(&log);
  fusion->next_search = 0;
  fusion->searched = fusion->runs;
  if (status != OFFLOAD_OK || (fusion->pause && same_chains(&chains, &fusion->chains))) {
    free_chains(&chains);
    prune_codes(fusion, false);
    if (fusion->pause < LONGEST_PAUSE) fusion->pause *= 2;
  } else {
    install(graph, chains);
    fusion->pause = 1;
  }
  if (any_restless) ask_for_search(fusion);
  return status;
}

/* ---- Changes ---- */

/* The blame goes to the nodes that run other code, or if there are none to all that have changed.
 */
static void count_break(offload_graph *graph, const offload_chain *chain) {
  bool other_code = false;
  for (uint32_t i = 0; i < chain->members.count; i++)
    other_code |= !offload_chain_keeps_step(graph, chain, i);
  for (uint32_t i = 0; i < chain->members.count; i++) {
    offload_node *node = offload_chain_node(graph, chain, i);
    if (other_code ? offload_chain_keeps_step(graph, chain, i) : !node->stale) continue;
    if (graph->fusion.runs >= node->calm_from) node->breaks = 0;
    node->breaks += node->breaks < MOST_BREAKS;
    node->calm_from = graph->fusion.runs + CALM_RUNS;
  }
}

/* Gives the chain its nodes' new arguments, unless it is `broken` and would need other code. */
static offload_status check_chain(offload_graph *graph, offload_chain *chain, bool *broken) {
  chain->changed = false;
  if (!offload_chain_refresh(graph, chain, graph->fusion.moved)) {
    offload_chain again = {0};
    offload_status status = offload_chain_find_again(graph, chain, &again);
    if (status != OFFLOAD_OK || !same_key(again.key, chain->key)) {
      offload_chain_free(&again);
      count_break(graph, chain);
      *broken = true;
      return status;
    }
    ask_for_search(&graph->fusion);
    again.fused = offload_retain(chain->fused);
    again.plan = chain->plan;
    offload_chain_free(chain);
    *chain = again;
  }
  if (!is_fused(chain)) return OFFLOAD_OK;
  make_launch(chain, chain->plan.kernels[0]);
  graph->fusion.reshaped |= !is_fused(chain);
  return OFFLOAD_OK;
}

static offload_status check_changes(offload_graph *graph, bool *broken) {
  offload_fusion *fusion = &graph->fusion;
  for (offload_node *node = graph->changed; node; node = node->next_changed) {
    if (node->restless && node->stale) node->calm_from = fusion->runs + CALM_RUNS;
    if (node->chain) node->chain->changed = true;
    /* The core runs such a node itself, so no chain can pass over it. */
    fusion->rewired |= !node->chain && node->choice &&
                       offload_is_refused(offload_node_active_work(node)->plan.commands);
    /* The change may let the node join a neighbour. */
    if (!fusion->next_search &&
        (fusion->moved || (!node->chain && node->digest != offload_step_digest(node))))
      ask_for_search(fusion);
  }
  for (offload_node *node = graph->changed; node; node = node->next_changed)
    if (node->chain && node->chain->changed) OFFLOAD_TRY(check_chain(graph, node->chain, broken));
  fusion->moved = false;
  return OFFLOAD_OK;
}

/* The plugin's graph is built again only once, when the last build has ended. Returns whether one
 * has failed. */
static bool take_builds(offload_fusion *fusion) {
  bool failed = false;
  for (size_t i = 0; i < fusion->codes.count; i++)
    if (!offload_fused_poll(fusion->codes.items[i])) return false;
  for (size_t i = 0; i < fusion->chains.count; i++)
    failed |= !fusion->chains.items[i].fused->kernel;
  fusion->building = false;
  adopt_code(fusion);
  return failed;
}

static offload_status catch_up(offload_graph *graph) {
  offload_fusion *fusion = &graph->fusion;
  bool again = false;
  if (fusion->pause) OFFLOAD_TRY(check_changes(graph, &again));
  if (!again && fusion->building) again = take_builds(fusion);
  if (again) drop_chains(graph);
  again |= fusion->rewired && fusion->chains.count;
  fusion->rewired = false;
  bool due = fusion->next_search && fusion->runs >= fusion->next_search;
  return again || due ? search(graph) : OFFLOAD_OK;
}

offload_status offload_fusion_catch_up(offload_graph *graph) {
  offload_status status = catch_up(graph);
  if (status != OFFLOAD_OK) offload_fusion_forget(graph);
  return status;
}

static bool can_fuse(const offload_graph *graph) {
  offload_device *device = graph->device;
  return device->runtime->fuses && device->info->target[0] &&
         offload_device_has(device, OFFLOAD_FEATURE_NATIVE_GRAPHS);
}

void offload_fusion_count_run(offload_graph *graph) {
  offload_fusion *fusion = &graph->fusion;
  fusion->runs++;
  if (!fusion->pause && !fusion->next_search && can_fuse(graph))
    fusion->next_search = fusion->runs + 1;
}

offload_status offload_fusion_finish(offload_graph *graph) {
  offload_fusion *fusion = &graph->fusion;
  if (!can_fuse(graph)) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_fusion_catch_up(graph));
  for (size_t i = 0; i < graph->nodes.count; i++) graph->nodes.items[i]->breaks = 0;
  OFFLOAD_TRY(search(graph));
  while (fusion->building) {
    bool done;
    for (size_t i = 0; i < fusion->codes.count; i++)
      if (fusion->codes.items[i]->job)
        OFFLOAD_TRY(offload_job_wait(fusion->codes.items[i]->job, OFFLOAD_FOREVER, &done));
    OFFLOAD_TRY(offload_fusion_catch_up(graph));
  }
  return OFFLOAD_OK;
}

void offload_fusion_forget(offload_graph *graph) {
  drop_chains(graph);
  prune_codes(&graph->fusion, false);
  graph->fusion.pause = graph->fusion.next_search = 0;
}

void offload_fusion_free(offload_graph *graph) {
  for (size_t i = 0; i < graph->fusion.codes.count; i++)
    offload_release(graph->fusion.codes.items[i]);
  free(graph->fusion.codes.items);
}
