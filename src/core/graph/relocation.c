#include "core/graph/relocation.h"

static void destroy(void *object) {
  offload_relocation *relocation = object;
  for (size_t i = 0; i < relocation->anchors.count; i++)
    offload_release(relocation->anchors.items[i].array);
  for (size_t i = 0; i < relocation->followers.count; i++)
    offload_release(relocation->followers.items[i].param);
  for (size_t i = 0; i < relocation->others.count; i++)
    offload_release(relocation->others.items[i]);
  offload_table_free(&relocation->leaders);
  free(relocation->anchors.items);
  free(relocation->followers.items);
  free(relocation->others.items);
  free(relocation->changes.items);
  free(relocation);
}

offload_status offload_relocation_create(offload_relocation **relocation) {
  *relocation = offload_new(sizeof **relocation, destroy);
  return *relocation ? OFFLOAD_OK : OFFLOAD_NO_MEMORY;
}

/* The index plus one of the anchor that the array follows, or else 0. */
static size_t find_leader(const offload_relocation *relocation, const offload_array *array) {
  return (uintptr_t)offload_table_get(&relocation->leaders, (uintptr_t)array->block);
}

offload_status offload_relocation_anchor(offload_relocation *relocation, offload_array *array) {
  OFFLOAD_TRY(OFFLOAD_RESERVE(&relocation->anchors, 1));
  if (!find_leader(relocation, array))
    OFFLOAD_TRY(offload_table_put(&relocation->leaders, (uintptr_t)array->block,
                                  (void *)(relocation->anchors.count + 1)));
  relocation->anchors.items[relocation->anchors.count++] =
      (offload_anchor){offload_retain(array), NULL, find_leader(relocation, array) - 1};
  return OFFLOAD_OK;
}

/* Lists the param among the followers or the others. */
static offload_status keep(offload_relocation *relocation, offload_param *param) {
  size_t leader =
      param->value.kind == OFFLOAD_VALUE_ARRAY ? find_leader(relocation, param->value.array) : 0;
  OFFLOAD_TRY(leader
                  ? OFFLOAD_APPEND(&relocation->followers, ((offload_follower){param, leader - 1}))
                  : OFFLOAD_APPEND(&relocation->others, param));
  offload_retain(param);
  return OFFLOAD_OK;
}

/* Lends the param that it lists. */
static offload_status keep_array(offload_relocation *relocation, offload_array *array,
                                 offload_param **param) {
  OFFLOAD_TRY(offload_param_create(&(offload_value){OFFLOAD_VALUE_ARRAY, .array = array}, param));
  offload_status status = keep(relocation, *param);
  offload_release(*param);
  return status;
}

offload_status offload_relocation_follow(offload_relocation *relocation, offload_array *array) {
  offload_param *param = NULL;
  return keep_array(relocation, array, &param);
}

typedef struct attachment {
  offload_relocation *relocation;
  offload_table params; /* by their own addresses, or by those of the arrays that they stand for */
  bool (*is_private)(void *context, const offload_block *);
  void *context;
} attachment;

static offload_status attach_operand(attachment *job, offload_operation *operation,
                                     uint32_t index) {
  offload_operand *operand = &operation->operands[index];
  offload_param *param = operand->param;
  if (param) {
    if (param->value.kind != OFFLOAD_VALUE_ARRAY ||
        offload_table_get(&job->params, (uintptr_t)param))
      return OFFLOAD_OK;
    OFFLOAD_TRY(keep(job->relocation, param));
    return offload_table_put(&job->params, (uintptr_t)param, param);
  }
  if (operand->constant.kind != OFFLOAD_VALUE_ARRAY) return OFFLOAD_OK;
  offload_array *array = operand->constant.array;
  bool follows = find_leader(job->relocation, array);
  if (!follows && job->is_private(job->context, array->block)) return OFFLOAD_OK;
  param = offload_table_get(&job->params, (uintptr_t)array);
  if (!param) {
    OFFLOAD_TRY(keep_array(job->relocation, array, &param));
    OFFLOAD_TRY(offload_table_put(&job->params, (uintptr_t)array, param));
    OFFLOAD_TRY(offload_table_put(&job->params, (uintptr_t)param, param));
  }
  if (!follows) return OFFLOAD_OK;
  offload_held_free(&operand->constant);
  offload_operation_bind(operation, index, param, OFFLOAD_AS_VALUE, 1);
  return OFFLOAD_OK;
}

static offload_status attach_node(attachment *job, const offload_node *node) {
  for (size_t i = 0; i < offload_node_alternatives(node); i++) {
    offload_operation *operation = node->choice->alternatives.items[i].operation;
    for (uint32_t j = 0; j < operation->operand_count; j++)
      OFFLOAD_TRY(attach_operand(job, operation, j));
  }
  return OFFLOAD_OK;
}

offload_status offload_relocation_attach(offload_relocation *relocation, offload_graph *graph,
                                         bool (*is_private)(void *context, const offload_block *),
                                         void *context) {
  attachment job = {relocation, {0}, is_private, context};
  offload_status status = OFFLOAD_OK;
  for (size_t i = 0; i < graph->nodes.count && status == OFFLOAD_OK; i++)
    status = attach_node(&job, graph->nodes.items[i]);
  offload_table_free(&job.params);
  offload_table_free(&relocation->leaders);
  OFFLOAD_TRY(status);
  return OFFLOAD_RESERVE(&relocation->changes, relocation->followers.count);
}

/* ---- Moving ---- */

static bool same_layout(const offload_array *a, const offload_array *b) {
  return offload_arrays_alike(a, b) && memcmp(a->axes, b->axes, a->rank * sizeof *a->axes) == 0 &&
         a->block->memory.kind == b->block->memory.kind;
}

static bool fits(const offload_relocation *relocation, const offload_anchor *anchor) {
  const offload_array *next = anchor->next;
  for (size_t i = 0; i < relocation->others.count; i++) {
    const offload_held *other = &relocation->others.items[i]->value;
    if (other->kind == OFFLOAD_VALUE_ARRAY && offload_arrays_overlap(next, other->array))
      return false;
  }
  const offload_anchor *leader = &relocation->anchors.items[anchor->leader];
  if (next->block != leader->next->block ||
      next->offset - leader->next->offset != anchor->array->offset - leader->array->offset)
    return false;
  if (next == anchor->array) return true;
  for (size_t i = 0; i < relocation->anchors.count; i++) {
    const offload_anchor *other = &relocation->anchors.items[i];
    if (other->leader != anchor->leader && offload_arrays_overlap(next, other->next)) return false;
  }
  return same_layout(next, anchor->array);
}

static offload_status list_changes(offload_relocation *relocation) {
  for (size_t i = 0; i < relocation->followers.count; i++) {
    offload_param *param = relocation->followers.items[i].param;
    const offload_anchor *anchor =
        &relocation->anchors.items[relocation->followers.items[i].anchor];
    const offload_array *from = anchor->array, *to = anchor->next;
    if (param->value.kind != OFFLOAD_VALUE_ARRAY ||
        (from->block == to->block && from->offset == to->offset))
      continue;
    offload_array *view = param->value.array;
    OFFLOAD_TRY(
        offload_array_like(view, to->block, view->offset - from->offset + to->offset, &view));
    relocation->changes.items[relocation->changes.count++] =
        (offload_param_change){param, .value = {OFFLOAD_VALUE_ARRAY, .array = view}};
  }
  return OFFLOAD_OK;
}

offload_status offload_relocation_move(offload_relocation *relocation, bool *fit) {
  bool moves = false;
  *fit = true;
  for (size_t i = 0; i < relocation->anchors.count && *fit; i++) {
    *fit = fits(relocation, &relocation->anchors.items[i]);
    moves |= relocation->anchors.items[i].next != relocation->anchors.items[i].array;
  }
  if (!*fit || !moves) return OFFLOAD_OK;
  offload_status status = list_changes(relocation);
  if (status == OFFLOAD_OK)
    status = offload_params_change(relocation->changes.items, relocation->changes.count);
  while (relocation->changes.count)
    offload_held_free(&relocation->changes.items[--relocation->changes.count].value);
  for (size_t i = 0; i < relocation->anchors.count && status == OFFLOAD_OK; i++) {
    offload_anchor *anchor = &relocation->anchors.items[i];
    offload_retain(anchor->next);
    offload_release(anchor->array);
    anchor->array = anchor->next;
  }
  *fit = status != OFFLOAD_INVALID; /* a kernel may refuse an array that is less aligned */
  return *fit ? status : OFFLOAD_OK;
}
