/* Alternatives for a node. */
#include "core/graph/graph.h"

static void destroy_choice(void *object) {
  offload_choice *choice = object;
  for (size_t i = 0; i < choice->alternatives.count; i++) {
    offload_alternative *alternative = &choice->alternatives.items[i];
    alternative->operation->choice = NULL;
    offload_release(alternative->operation);
    free(alternative->name);
  }
  free(choice->alternatives.items);
  free(choice);
}

offload_status offload_choice_create(offload_choice **choice) {
  offload_choice *made = offload_new(sizeof *made, destroy_choice);
  if (!made) return OFFLOAD_NO_MEMORY;
  *choice = made;
  return OFFLOAD_OK;
}

offload_status offload_choice_add(offload_choice *choice, offload_operation *operation,
                                  const char *name) {
  offload_device *device = offload_operation_device(operation);
  if (device && choice->device && device != choice->device)
    return offload_fail(OFFLOAD_INVALID, "kernel '%s' is on device %s, but the choice is on %s",
                        offload_operation_name(operation), device->id, choice->device->id);
  for (size_t i = 0; name && i < choice->alternatives.count; i++) {
    const char *other = choice->alternatives.items[i].name;
    if (other && strcmp(other, name) == 0)
      return offload_fail(OFFLOAD_INVALID, "alternative %zu is already named '%s'", i + 1, name);
  }
  OFFLOAD_TRY(OFFLOAD_RESERVE(&choice->alternatives, 1));
  char *copy = name ? strdup(name) : NULL;
  if (name && !copy) return offload_out_of_memory();
  choice->alternatives.items[choice->alternatives.count++] =
      (offload_alternative){offload_retain(operation), copy};
  operation->choice = choice;
  if (device)
    choice->device = device;
  else
    choice->has_task = true;
  return OFFLOAD_OK;
}

offload_status offload_choice_plain(offload_operation *operation, offload_choice **choice) {
  offload_choice *made = NULL;
  OFFLOAD_TRY(offload_choice_create(&made));
  made->plain = true;
  offload_status status = offload_choice_add(made, operation, NULL);
  if (status == OFFLOAD_OK)
    *choice = made;
  else
    offload_release(made);
  return status;
}

const char *offload_choice_name(const offload_choice *choice, size_t index) {
  const offload_alternative *alternative = &choice->alternatives.items[index];
  return alternative->name ? alternative->name : offload_operation_name(alternative->operation);
}

void offload_choice_changed(offload_choice *choice, bool moved, bool stale) {
  if (!moved && !stale) return;
  for (offload_link *link = choice->nodes; link; link = link->next)
    offload_node_changed(OFFLOAD_CONTAINER(link, offload_node, link), moved, stale);
}

void offload_choice_select(offload_choice *choice, size_t index) {
  offload_choice_changed(choice, false, index != choice->active);
  choice->active = index;
}
