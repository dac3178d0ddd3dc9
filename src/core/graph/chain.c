#include "core/graph/chain.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/launch/fault.h"
#include "language/fusion.h"

enum {
  SHORTEST_ROW = 32,      /* on a CPU, a flat step over shorter rows would lose its lanes */
  FILLS_DEVICE = 1 << 18, /* work-items that leave no room for another kernel to run beside */
  FEW_ITEMS = 1024,       /* which take less time than a launch */
  CPU_LANES = 16,
  GPU_LANES = 32,
  LONGEST_GAP = 16 /* in nodes, between two members */
};

/* ---- Growing a chain ---- */

__attribute__((format(printf, 2, 3))) static bool refuse(offload_text *why, const char *format,
                                                         ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(why->text, sizeof why->text, format, arguments);
  va_end(arguments);
  return false;
}

static bool has_long_rows(const offload_range *range, const offload_node *node) {
  return range->global[0] >= SHORTEST_ROW || node->graph->device->info->type != OFFLOAD_CPU;
}

static bool fits_range(const offload_chain *chain, const offload_node *node,
                       const offload_step *step) {
  if (offload_same_sizes(&step->range, &chain->range)) return true;
  return offload_is_one_row(&step->range) &&
         offload_count_items(&step->range) == offload_count_items(&chain->range) &&
         has_long_rows(&chain->range, node) && !offload_step_uses_groups(step);
}

typedef struct candidates {
  const offload_node *items[OFFLOAD_MAX_FUSED_STEPS];
  uint32_t count;
} candidates;

/* The range is that of the first step with several rows, if those before can be laid over it. */
static void choose_range(const candidates *nodes, offload_chain *chain) {
  offload_step step;
  for (uint32_t i = 0; i < nodes->count && offload_read_step(nodes->items[i], &step); i++) {
    bool has_rows = !offload_is_one_row(&step.range);
    if (i == 0 || (has_rows && has_long_rows(&step.range, nodes->items[i])))
      chain->range = step.range;
    if (has_rows || offload_step_uses_groups(&step)) return;
  }
}

/* A kernel with loops or checks may take long, and the device could run two such side by side. */
static bool may_run_beside(const offload_chain *chain, const offload_node *node,
                           const offload_step *step) {
  if (!step->kernel || !step->variant->number || offload_count_items(&step->range) >= FILLS_DEVICE)
    return false;
  for (size_t i = 0; i < node->after.count; i++)
    if (node->after.items[i] >= chain->begin) return false;
  for (size_t i = 0; i < chain->members.count; i++)
    if (chain->members.items[i].step.kernel && chain->members.items[i].step.variant->number)
      return true;
  return false;
}

/* A step that asks about its group makes all run in such groups, which may leave lanes idle. */
static bool would_narrow(const offload_chain *chain, const offload_node *node,
                         const offload_step *step) {
  if (!chain->members.count || offload_step_uses_groups(step) == chain->keeps_group ||
      offload_count_items(&step->range) <= FEW_ITEMS)
    return false;
  const uint32_t *group = chain->keeps_group ? chain->range.group : step->range.group;
  if (node->graph->device->info->type == OFFLOAD_CPU) return group[0] < CPU_LANES;
  return group[0] * group[1] * group[2] < GPU_LANES;
}

static bool is_fusable(const offload_node *node, offload_step *step, offload_text *why) {
  const char *obstacle = !offload_read_step(node, step) ? "is not one launch, copy or fill"
                         : node->restless               ? "changes too often"
                                                        : offload_step_obstacle(step);
  return !obstacle || refuse(why, "'%.40s' %s",
                             offload_operation_name(offload_choice_active(node->choice)), obstacle);
}

/* All that can be told without looking at the arguments. */
static bool may_join(const offload_chain *chain, const offload_node *node, offload_step *step,
                     offload_text *why) {
  if (!is_fusable(node, step, why)) return false;
  if (!fits_range(chain, node, step)) return refuse(why, "their ranges differ");
  if (offload_step_uses_groups(step) && chain->keeps_group &&
      memcmp(step->range.group, chain->range.group, sizeof step->range.group) != 0)
    return refuse(why, "their groups differ");
  /* Such an edge may stand for something that the arguments do not show. */
  for (size_t i = 0; i < node->explicit_edges.count; i++)
    if (node->explicit_edges.items[i].from->position >= chain->begin)
      return refuse(why, "they are ordered by 'after'");
  if (would_narrow(chain, node, step))
    return refuse(why, "the groups of one are too small for the other");
  if (may_run_beside(chain, node, step)) return refuse(why, "they can run side by side");
  return true;
}

/* Judges the step whose uses were added last. */
static bool suits(const offload_chain *chain, const offload_device *device,
                  const offload_step *step, offload_text *why) {
  uint64_t room = device->info->max_argument_bytes,
           bytes = 8 * (chain->arguments.count + OFFLOAD_HIDDEN_WORDS);
  for (size_t i = 0; i < chain->slots.count; i++)
    if (chain->slots.items[i].parameter.alignment > 8)
      bytes += chain->slots.items[i].parameter.alignment;
  if (bytes >
      (room && room < OFFLOAD_MAX_OWN_ARGUMENT_BYTES ? room : OFFLOAD_MAX_OWN_ARGUMENT_BYTES))
    return refuse(why, "the fused kernel would have too many arguments");
  const offload_slot_use *uses = chain->uses.items + chain->uses.count - step->parameter_count;
  for (uint32_t i = 0; i < step->parameter_count; i++)
    for (size_t other = 0; uses[i].is_pointer && other < chain->slots.count; other++)
      if (chain->slots.items[other].parameter.space != OFFLOAD_BY_VALUE &&
          offload_slots_clash(chain, &chain->slots.items[uses[i].slot], &chain->slots.items[other]))
        return refuse(why, "a work-item may reach another's part of %s%.40s%s",
                      step->kernel ? "'" : "", step->parameters[i].name, step->kernel ? "'" : "");
  return true;
}

static bool same_part(const offload_chain *chain, const offload_step *a, const offload_step *b) {
  return a->kind == b->kind && a->variant == b->variant && a->width == b->width &&
         a->range.dimensions == b->range.dimensions &&
         offload_same_sizes(&a->range, &chain->range) ==
             offload_same_sizes(&b->range, &chain->range);
}

static offload_status add_member(offload_chain *chain, const offload_node *node,
                                 const offload_step *step) {
  OFFLOAD_TRY(OFFLOAD_RESERVE(&chain->members, 1));
  offload_chain_member member = {
      node->position, *step, step->kernel ? offload_retain(step->kernel->code) : NULL,
      chain->part_count, (uint32_t)chain->uses.count - step->parameter_count};
  for (size_t i = chain->members.count; i-- && member.part == chain->part_count;)
    if (same_part(chain, &chain->members.items[i].step, step))
      member.part = chain->members.items[i].part;
  chain->part_count += member.part == chain->part_count;
  chain->members.items[chain->members.count++] = member;
  if (offload_step_uses_groups(step)) chain->range = step->range;
  chain->keeps_group |= offload_step_uses_groups(step);
  return OFFLOAD_OK;
}

/* A step that is refused may leave its uses behind. */
static offload_status grow(const candidates *nodes, offload_chain *chain, offload_text *why) {
  choose_range(nodes, chain);
  for (uint32_t n = 0; n < nodes->count; n++) {
    const offload_node *node = nodes->items[n];
    if (n == 0) chain->begin = node->position;
    offload_step step;
    if (!may_join(chain, node, &step, why)) break;
    OFFLOAD_TRY(offload_chain_add_uses(chain, node, &step));
    if (!suits(chain, node->graph->device, &step, why)) break;
    OFFLOAD_TRY(add_member(chain, node, &step));
  }
  return OFFLOAD_OK;
}

/* ---- Candidates ---- */

/* Whether the two are sure to be in one graph of the plugin's, if all between them are. */
static bool are_neighbours(const offload_node *a, const offload_node *b) {
  return b->kind == OFFLOAD_WORK_NODE && !offload_node_has_task(b) &&
         !offload_is_refused(offload_node_active_work(b)->plan.commands) &&
         a->scope.parent == b->scope.parent && a->scope.false_arm == b->scope.false_arm;
}

static bool can_move_up(const candidates *nodes, const offload_node *node) {
  for (size_t i = 0; i < node->after.count; i++) {
    uint32_t position = node->after.items[i], n = nodes->count;
    while (n && nodes->items[n - 1]->position > position) n--;
    if (n && nodes->items[n - 1]->position != position) return false;
  }
  return true;
}

/* Lists the first node, and the later ones with as many work-items that could run in its place. */
static void list_candidates(const offload_node *first, uint32_t most, const bool *taken,
                            candidates *nodes, offload_chain_end *end) {
  const offload_graph *graph = first->graph;
  offload_step own, step;
  offload_text why;
  nodes->items[0] = first;
  nodes->count = 1;
  end->next = NULL;
  bool fusable = are_neighbours(first, first) && is_fusable(first, &own, &why);
  for (uint32_t at = first->position + 1, gap = 0;
       at < graph->nodes.count && nodes->count < most && gap <= LONGEST_GAP; at++) {
    const offload_node *node = graph->nodes.items[at];
    if (!are_neighbours(first, first) || !are_neighbours(first, node)) return;
    if (fusable && !taken[at] && is_fusable(node, &step, &why) &&
        (offload_count_items(&step.range) == offload_count_items(&own.range) ||
         refuse(&why, "their ranges differ")) &&
        can_move_up(nodes, node)) {
      nodes->items[nodes->count++] = node;
      end->next = NULL;
      gap = 0;
    } else if (!gap++ && !taken[at] && can_move_up(nodes, node)) {
      *end = (offload_chain_end){node, why};
    }
    if (!fusable) return;
  }
}

/* ---- Describing a chain to the compiler ---- */

typedef struct programs {
  const offload_saved_program *items[OFFLOAD_MAX_FUSED_STEPS];
  uint32_t count;
} programs;

static void write_part(const offload_chain *chain, const offload_step *step, programs *listed,
                       offload_buffer *text) {
  offload_buffer_add_u32(text, step->kind);
  if (!step->kernel) {
    offload_buffer_add_u32(text, step->width);
    return;
  }
  uint32_t index = 0;
  while (index < listed->count && listed->items[index] != step->kernel->code->saved) index++;
  if (index == listed->count) listed->items[listed->count++] = step->kernel->code->saved;
  offload_buffer_add_u32(text, index);
  offload_buffer_add_string(text, step->kernel->signature->name);
  offload_buffer_add_string(text, step->variant->key);
  offload_buffer_add_u32(text, step->range.dimensions);
  offload_buffer_add_u32(text, !offload_same_sizes(&step->range, &chain->range));
}

/* Writes all but the programs, which it lists. */
static void write_steps(const offload_chain *chain, programs *listed, offload_buffer *text) {
  const offload_chain_member *members = chain->members.items;
  offload_buffer_add_u32(text, offload_count_items(&chain->range) <= INT32_MAX);
  offload_buffer_add_u32(text, chain->part_count);
  for (uint32_t i = 0, next = 0; i < chain->members.count; i++) {
    if (members[i].part != next) continue;
    write_part(chain, &members[i].step, listed, text);
    next++;
  }
  offload_buffer_add_u32(text, (uint32_t)chain->slots.count);
  for (size_t i = 0; i < chain->slots.count; i++)
    offload_buffer_add_u32(text, offload_slot_may_restrict(chain, &chain->slots.items[i]));
  offload_buffer_add_u32(text, (uint32_t)chain->members.count);
  const offload_slot_use *use = chain->uses.items;
  for (size_t i = 0; i < chain->members.count; i++) {
    offload_buffer_add_u32(text, members[i].part);
    for (uint32_t p = 0; p < members[i].step.parameter_count; p++)
      offload_buffer_add_u32(text, use++->slot);
  }
}

static offload_status identify(offload_chain *chain) {
  programs listed = {0};
  offload_buffer text = {0};
  write_steps(chain, &listed, &text);
  for (uint32_t i = 0; i < listed.count; i++)
    offload_buffer_add(&text, &listed.items[i]->hash, sizeof(offload_hash));
  chain->key = offload_hash_bytes(text.bytes, text.size);
  offload_status status = offload_buffer_status(&text);
  offload_buffer_free(&text);
  return status;
}

offload_status offload_chain_build(const offload_chain *chain, offload_device *device,
                                   offload_fused **fused) {
  programs listed = {0};
  offload_buffer steps = {0}, fusion = {0};
  write_steps(chain, &listed, &steps);
  offload_buffer_add_u32(&fusion, listed.count);
  for (uint32_t i = 0; i < listed.count; i++) {
    const offload_buffer *bytes = &listed.items[i]->bytes;
    offload_buffer_add_block(&fusion, bytes->bytes, bytes->size);
  }
  offload_buffer_add(&fusion, steps.bytes, steps.size);
  offload_fused *made = NULL;
  offload_status status = offload_buffer_status(&steps);
  if (status == OFFLOAD_OK) status = offload_fused_start(device, chain->key, &fusion, &made);
  for (size_t i = 0; status == OFFLOAD_OK && i < chain->members.count; i++)
    if (chain->members.items[i].part == made->parts.count)
      status = offload_fused_add_part(made, chain->members.items[i].step.kernel);
  offload_buffer_free(&steps);
  offload_buffer_free(&fusion);
  if (status == OFFLOAD_OK)
    *fused = made;
  else
    offload_release(made);
  return status;
}

/* ---- Finding and keeping ---- */

void offload_chain_free(offload_chain *chain) {
  for (size_t i = 0; i < chain->members.count; i++) offload_release(chain->members.items[i].code);
  free(chain->members.items);
  free(chain->uses.items);
  free(chain->slots.items);
  free(chain->arguments.items);
  offload_release(chain->fused);
  *chain = (offload_chain){0};
}

/* Makes the chain of as many of the first candidates as fit. */
static offload_status settle(candidates *nodes, offload_chain *chain, offload_chain_end *end) {
  for (;;) {
    offload_text why;
    OFFLOAD_TRY(grow(nodes, chain, &why));
    uint32_t count = (uint32_t)chain->members.count;
    if (count >= nodes->count) return count > 1 ? identify(chain) : OFFLOAD_OK;
    if (nodes->count > 1) *end = (offload_chain_end){nodes->items[count ? count : 1], why};
    if (count < 2) return OFFLOAD_OK;
    nodes->count = count;
    offload_chain_free(chain);
  }
}

/* Trying two nodes first keeps the search quick where nothing can be fused. */
offload_status offload_chain_find(const offload_graph *graph, uint32_t begin, uint32_t most,
                                  const bool *taken, offload_chain *chain, offload_chain_end *end) {
  candidates nodes;
  list_candidates(graph->nodes.items[begin], most < 2 ? most : 2, taken, &nodes, end);
  if (nodes.count == 2) OFFLOAD_TRY(settle(&nodes, chain, end));
  if (chain->members.count < 2) return OFFLOAD_OK;
  offload_chain_free(chain);
  list_candidates(graph->nodes.items[begin], most, taken, &nodes, end);
  return settle(&nodes, chain, end);
}

offload_status offload_chain_find_again(const offload_graph *graph, const offload_chain *old,
                                        offload_chain *chain) {
  candidates nodes;
  for (nodes.count = 0; nodes.count < old->members.count; nodes.count++)
    nodes.items[nodes.count] = offload_chain_node(graph, old, nodes.count);
  return settle(&nodes, chain, &(offload_chain_end){0});
}

static bool keeps_step(const offload_step *was, const offload_step *now) {
  return was->kind == now->kind && was->variant == now->variant && was->width == now->width &&
         memcmp(&was->range, &now->range, sizeof now->range) == 0;
}

bool offload_chain_keeps_step(const offload_graph *graph, const offload_chain *chain,
                              uint32_t index) {
  offload_step step;
  return offload_read_step(offload_chain_node(graph, chain, index), &step) &&
         keeps_step(&chain->members.items[index].step, &step);
}

/* The usual sizes are compared in line. */
static bool same_bytes(const void *a, const void *b, uint32_t size) {
  if (size == sizeof(offload_span)) return memcmp(a, b, sizeof(offload_span)) == 0;
  return size == 4 ? memcmp(a, b, 4) == 0 : memcmp(a, b, size) == 0;
}

bool offload_chain_refresh(const offload_graph *graph, offload_chain *chain, bool moved) {
  const offload_slot_use *use = chain->uses.items;
  for (size_t i = 0; i < chain->members.count; i++) {
    offload_step step;
    if (!offload_read_step(offload_chain_node(graph, chain, i), &step) ||
        !keeps_step(&chain->members.items[i].step, &step))
      return false;
    for (const offload_slot_use *end = use + step.parameter_count; use < end; use++) {
      void *held = (char *)chain->arguments.items + use->to;
      if (same_bytes(held, step.arguments + use->from, use->size)) continue;
      if (!use->is_first || chain->slots.items[use->slot].steers) return false;
      memcpy(held, step.arguments + use->from, use->size);
    }
  }
  for (size_t i = 0; moved && i < chain->slots.count; i++)
    if (chain->slots.items[i].writes && offload_slot_has_alias(chain, &chain->slots.items[i]))
      return false;
  return true;
}
