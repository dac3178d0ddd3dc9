/* Giving every operation a program's new code, or refusing that code. */
#include "core/graph/operation.h"

/* A program's variables move when it is reloaded. */
static bool is_concerned(const offload_operation *operation, const offload_program *program) {
  if (operation->kernel && operation->kernel->program == program) return true;
  const offload_work *work = operation->work;
  for (uint32_t i = 0; i < work->access_count; i++)
    if (work->accesses[i].is_block &&
        ((offload_block *)work->accesses[i].resource)->memory.origin == OFFLOAD_GLOBAL)
      return true;
  return false;
}

static offload_status check(offload_reload_watcher *watcher, offload_program *program) {
  offload_operation_list *list = OFFLOAD_CONTAINER(watcher, offload_operation_list, watcher);
  for (offload_link *link = list->first; link; link = link->next) {
    offload_operation *operation = OFFLOAD_CONTAINER(link, offload_operation, link);
    if (!is_concerned(operation, program)) continue;
    offload_status status = offload_change_stage(&list->staged, operation);
    if (status == OFFLOAD_OK) continue;
    offload_change_abandon(&list->staged);
    return offload_fail(status, "the new code does not fit a node of a graph or a choice: %s",
                        offload_error_message());
  }
  return OFFLOAD_OK;
}

/* The list is its runtime's last watcher, so this follows each check that passes. */
static void commit(offload_reload_watcher *watcher, offload_program *program) {
  (void)program;
  offload_change_commit(&OFFLOAD_CONTAINER(watcher, offload_operation_list, watcher)->staged, true);
}

static void destroy_list(void *object) {
  offload_operation_list *list = object;
  *list->watcher.previous = NULL;
  list->runtime->graph_operations = NULL;
  free(list);
}

offload_status offload_operation_list_get(offload_runtime *runtime, offload_operation_list **list) {
  if (runtime->graph_operations) {
    *list = offload_retain(runtime->graph_operations);
    return OFFLOAD_OK;
  }
  offload_operation_list *made = offload_new(sizeof *made, destroy_list);
  if (!made) return OFFLOAD_NO_MEMORY;
  offload_reload_watcher **end = &runtime->reload_watchers;
  while (*end) end = &(*end)->next;
  made->runtime = runtime;
  made->watcher = (offload_reload_watcher){check, commit, NULL, end};
  *end = &made->watcher;
  *list = runtime->graph_operations = made;
  return OFFLOAD_OK;
}
