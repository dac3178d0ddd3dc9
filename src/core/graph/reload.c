/* Giving every operation a program's new code, or refusing that code. */
#include "core/graph/operation.h"

/* A program's variables move when it is reloaded. */
static bool is_concerned(const offload_operation *operation, const offload_program *program) {
  if (operation->kernel && operation->kernel->program == program) return true;
  const offload_work *work = operation->work;
  for (uint32_t i = 0; i < work->footstep_count; i++)
    if (work->footsteps[i].is_block &&
        ((offload_block *)work->footsteps[i].resource)->memory.origin == OFFLOAD_GLOBAL)
      return true;
  return false;
}

static offload_status check(offload_reload_watcher *watcher, offload_program *program) {
  offload_registry *registry = OFFLOAD_CONTAINER(watcher, offload_registry, watcher);
  for (offload_link *link = registry->operations; link; link = link->next) {
    offload_operation *operation = OFFLOAD_CONTAINER(link, offload_operation, link);
    if (!is_concerned(operation, program)) continue;
    offload_status status = offload_change_stage(&registry->staged, operation);
    if (status == OFFLOAD_OK) continue;
    offload_change_abandon(&registry->staged);
    return offload_fail(status, "the new code does not fit a node of a graph or a choice: %s",
                        offload_error_message());
  }
  return OFFLOAD_OK;
}

/* The registry is its runtime's last watcher, so this follows each check that passes. */
static void commit(offload_reload_watcher *watcher, offload_program *program) {
  (void)program;
  offload_change_commit(&OFFLOAD_CONTAINER(watcher, offload_registry, watcher)->staged, true);
}

static void destroy_registry(void *object) {
  offload_registry *registry = object;
  *registry->watcher.previous = NULL;
  registry->runtime->graph_registry = NULL;
  free(registry);
}

offload_status offload_registry_get(offload_runtime *runtime, offload_registry **registry) {
  if (runtime->graph_registry) {
    *registry = offload_retain(runtime->graph_registry);
    return OFFLOAD_OK;
  }
  offload_registry *made = offload_new(sizeof *made, destroy_registry);
  if (!made) return OFFLOAD_NO_MEMORY;
  offload_reload_watcher **end = &runtime->reload_watchers;
  while (*end) end = &(*end)->next;
  made->runtime = runtime;
  made->watcher = (offload_reload_watcher){check, commit, NULL, end};
  *end = &made->watcher;
  *registry = runtime->graph_registry = made;
  return OFFLOAD_OK;
}
