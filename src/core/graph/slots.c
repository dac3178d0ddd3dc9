/* Giving the arguments of a chain's steps their slots, and judging how those share memory. */
#include "core/graph/chain.h"

__extension__ typedef __int128 wide;

/* ---- Memory ---- */

static const offload_span *span_of(const offload_chain *chain, const offload_slot *slot) {
  return offload_argument_span(&slot->parameter, (const unsigned char *)chain->arguments.items);
}

static offload_byte_access bytes_of(const offload_chain *chain, const offload_slot *slot) {
  const offload_span *span = span_of(chain, slot);
  if (!span || !span->memory) return (offload_byte_access){0};
  return offload_access_bytes(&(offload_work_access){&offload_block_of(span->memory)->resource,
                                                     span->offset, span->size, .is_block = true,
                                                     .writes = slot->writes});
}

/* Widens a pattern by another, whose array starts `distance` bytes later. */
static bool join_patterns(offload_pattern *whole, offload_pattern more, int64_t distance) {
  if (!more.access) return true;
  if (__builtin_add_overflow(more.begin, distance, &more.begin) ||
      __builtin_add_overflow(more.end, distance, &more.end))
    return false;
  if (!whole->access) *whole = more;
  if (more.begin < whole->begin) whole->begin = more.begin;
  if (more.end > whole->end) whole->end = more.end;
  for (int axis = 0; axis < 3; axis++)
    if (more.items[axis] > whole->items[axis]) whole->items[axis] = more.items[axis];
  return memcmp(whole->step, more.step, sizeof more.step) == 0;
}

/* Whether no two work-items touch the same byte: each axis steps over all that the finer ones
 * cover.
 */
static bool is_divided(const offload_pattern *pattern) {
  wide covered = (wide)pattern->end - pattern->begin;
  for (unsigned done = 0; pattern->access;) {
    int next = -1;
    for (int axis = 0; axis < 3; axis++)
      if (pattern->items[axis] > 1 && !(done >> axis & 1) &&
          (next < 0 || llabs(pattern->step[axis]) < llabs(pattern->step[next])))
        next = axis;
    if (next < 0) break;
    if (llabs(pattern->step[next]) < covered) return false;
    covered += (wide)llabs(pattern->step[next]) * (pattern->items[next] - 1);
    done |= 1U << next;
  }
  return true;
}

bool offload_slots_clash(const offload_chain *chain, const offload_slot *a, const offload_slot *b) {
  offload_byte_access first = bytes_of(chain, a), second = bytes_of(chain, b);
  if (!offload_accesses_conflict(first, second)) return false;
  if (a->first == a->last && b->first == b->last && a->first == b->first) return false;
  /* Code takes constant memory to stay as it is. */
  if (a->parameter.space != b->parameter.space) return true;
  if (offload_count_items(&chain->range) == 1) return false;
  bool comparable = a == b || (first.end != UINT64_MAX && second.end != UINT64_MAX);
  offload_pattern both = a->pattern;
  return !comparable || !a->is_known || !b->is_known ||
         !join_patterns(&both, b->pattern, (int64_t)(second.begin - first.begin)) ||
         !is_divided(&both);
}

bool offload_slot_has_alias(const offload_chain *chain, const offload_slot *slot) {
  offload_byte_access bytes = bytes_of(chain, slot);
  for (size_t i = 0; bytes.uses && i < chain->slots.count; i++) {
    const offload_slot *other = &chain->slots.items[i];
    if (other != slot && offload_accesses_conflict(bytes, bytes_of(chain, other))) return true;
  }
  return false;
}

/* `restrict` lets LLVM move an access past a fence or a barrier, where others may look at it. */
bool offload_slot_may_restrict(const offload_chain *chain, const offload_slot *slot) {
  return span_of(chain, slot) && !offload_slot_has_alias(chain, slot) &&
         (!slot->writes || (slot->is_known && is_divided(&slot->pattern)));
}

static bool find_pattern(const offload_chain *chain, const offload_step *step, uint32_t parameter,
                         offload_pattern *pattern) {
  const uint64_t *sizes = chain->range.global;
  if (!step->kernel)
    *pattern = (offload_pattern){
        {step->width}, .end = step->width, .access = step->parameters[parameter].access};
  else if (!offload_find_pattern(step->kernel, &step->range, step->arguments, parameter, pattern))
    return false;
  if (step->kernel && offload_same_sizes(&step->range, &chain->range)) return true;
  memcpy(pattern->items, sizes, sizeof pattern->items);
  int64_t *steps = pattern->step, each = steps[0];
  if (sizes[0] == 1) steps[0] = 0;
  return !__builtin_mul_overflow(each, sizes[1] > 1 ? sizes[0] : 0, &steps[1]) &&
         !__builtin_mul_overflow(each, sizes[2] > 1 ? sizes[0] * sizes[1] : 0, &steps[2]);
}

/* ---- Slots ---- */

/* Sharing a slot makes the code depend on two values staying equal. That is certain of one param's
 * uses. It is likely of sizes and strides, and lets the steps share their indices and guards. */
static const char equal_values;

static const void *source_of(const offload_node *node, uint32_t parameter, bool steering) {
  const offload_operation *operation = offload_choice_active(node->choice);
  bool is_operand = operation->kernel && parameter + 1 < operation->operand_count;
  if (is_operand && operation->operands[parameter + 1].param)
    return operation->operands[parameter + 1].param;
  return steering ? &equal_values : NULL;
}

static bool can_share(const offload_slot *slot, const offload_parameter *parameter) {
  const offload_parameter *own = &slot->parameter;
  if (own->space != OFFLOAD_BY_VALUE || parameter->space != OFFLOAD_BY_VALUE)
    return own->space == parameter->space;
  return own->type == parameter->type && own->lanes == parameter->lanes &&
         own->type != OFFLOAD_OPAQUE;
}

/* Sets the rest of the use, whose `from` and `size` are given. */
static offload_status take_slot(offload_chain *chain, const offload_parameter *parameter,
                                const void *source, const unsigned char *value,
                                offload_slot_use *use) {
  use->is_first = false;
  for (use->slot = 0; use->slot < chain->slots.count; use->slot++) {
    const offload_slot *slot = &chain->slots.items[use->slot];
    use->to = slot->parameter.offset;
    if (source && slot->source == source && can_share(slot, parameter) &&
        memcmp((char *)chain->arguments.items + use->to, value, use->size) == 0)
      return OFFLOAD_OK;
  }
  use->is_first = true;
  use->to = (uint32_t)(8 * chain->arguments.count);
  chain->pointer_count += use->is_pointer;
  size_t words = (use->size + 7) / 8;
  OFFLOAD_TRY(
      OFFLOAD_RESERVE(&chain->arguments, words + OFFLOAD_HIDDEN_WORDS + chain->pointer_count));
  memset(chain->arguments.items + chain->arguments.count, 0, 8 * words);
  memcpy(chain->arguments.items + chain->arguments.count, value, use->size);
  chain->arguments.count += words;
  offload_slot slot = {*parameter, source, .first = (uint32_t)chain->members.count,
                       .is_known = true};
  slot.parameter.name = slot.parameter.type_name = NULL;
  slot.parameter.offset = use->to;
  return OFFLOAD_APPEND(&chain->slots, slot);
}

/* The uses of the latest member whose patterns must be those of the step, or NULL. Long chains
 * repeat a few kernels, and a pattern is slow to find. */
static const offload_slot_use *find_twin(const offload_chain *chain, const offload_step *step) {
  for (size_t i = chain->members.count; step->kernel && i--;) {
    const offload_chain_member *member = &chain->members.items[i];
    const offload_slot_use *uses = chain->uses.items + member->first_use;
    bool same = member->step.variant == step->variant &&
                memcmp(&member->step.range, &step->range, sizeof step->range) == 0;
    for (uint32_t p = 0; same && p < step->parameter_count; p++)
      same = !uses[p].steers || memcmp(member->step.arguments + uses[p].from,
                                       step->arguments + uses[p].from, uses[p].size) == 0;
    if (same) return uses;
  }
  return NULL;
}

static offload_slot_use study_use(const offload_chain *chain, const offload_step *step,
                                  uint32_t index) {
  const offload_parameter *parameter = &step->parameters[index];
  offload_slot_use use = {.from = parameter->offset,
                          .is_pointer = parameter->space != OFFLOAD_BY_VALUE};
  use.size = use.is_pointer ? sizeof(offload_span) : parameter->size;
  use.steers = step->kernel && offload_steers_patterns(step->kernel, use.from, use.size);
  use.is_known = use.is_pointer && find_pattern(chain, step, index, &use.pattern);
  return use;
}

offload_status offload_chain_add_uses(offload_chain *chain, const offload_node *node,
                                      const offload_step *step) {
  OFFLOAD_TRY(OFFLOAD_RESERVE(&chain->uses, step->parameter_count));
  OFFLOAD_TRY(OFFLOAD_RESERVE(&chain->arguments, OFFLOAD_HIDDEN_WORDS));
  const offload_slot_use *twin = find_twin(chain, step);
  for (uint32_t i = 0; i < step->parameter_count; i++) {
    offload_slot_use use = twin ? twin[i] : study_use(chain, step, i);
    const void *source = use.is_pointer ? &equal_values : source_of(node, i, use.steers);
    OFFLOAD_TRY(take_slot(chain, &step->parameters[i], source, step->arguments + use.from, &use));
    chain->uses.items[chain->uses.count++] = use;
    offload_slot *slot = &chain->slots.items[use.slot];
    slot->steers |= use.steers;
    if (!use.is_pointer) continue;
    slot->last = (uint32_t)chain->members.count;
    slot->writes |= step->parameters[i].access & OFFLOAD_WRITE;
    slot->is_known &= use.is_known && join_patterns(&slot->pattern, use.pattern, 0);
  }
  return OFFLOAD_OK;
}
