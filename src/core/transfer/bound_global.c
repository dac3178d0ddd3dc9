#include "core/transfer/bound_global.h"

#include <stdio.h>

#include "core/transfer/transfer.h"

struct offload_bound_global {
  offload_reload_watcher watcher;
  offload_program *program;
  offload_mapping *mapping;
  offload_array *in_place; /* the device's name for the host's array, under "usm" */
  char name[];
};

const char *offload_bound_global_name(const offload_bound_global *bound) { return bound->name; }

static offload_bound_global *find_binding(const offload_program *program, const char *name) {
  for (offload_mapping *mapping = program->device->mappings; mapping; mapping = mapping->next) {
    offload_bound_global *bound = mapping->global;
    if (bound && bound->program == program && strcmp(bound->name, name) == 0) return bound;
  }
  return NULL;
}

offload_status offload_bound_global_storage(const offload_bound_global *bound,
                                            offload_array **array) {
  if (!bound->in_place) return offload_program_global(bound->program, bound->name, array);
  *array = offload_retain(bound->in_place);
  return OFFLOAD_OK;
}

offload_status offload_global_storage(offload_program *program, const char *name,
                                      offload_array **array) {
  const offload_bound_global *bound = find_binding(program, name);
  return bound ? offload_bound_global_storage(bound, array)
               : offload_program_global(program, name, array);
}

static bool is_block_bound(const offload_program *program, const offload_block *host) {
  for (offload_mapping *mapping = program->device->mappings; mapping; mapping = mapping->next)
    if (mapping->global && mapping->global->program == program && mapping->global->in_place &&
        mapping->host->block == host)
      return true;
  return false;
}

static void unbind(offload_bound_global *bound) {
  offload_block *host = offload_retain(bound->mapping->host->block);
  offload_remove_mapping(bound->mapping);
  if (bound->in_place && !is_block_bound(bound->program, host)) offload_share_uses(host, NULL);
  offload_release(host);
  offload_release(bound->in_place);
  *bound->watcher.previous = bound->watcher.next;
  if (bound->watcher.next) bound->watcher.next->previous = bound->watcher.previous;
  free(bound);
}

/* Bindings do not keep a program alive: it calls this before it lets go of its code. */
static void unbind_program(offload_program *program) {
  for (offload_mapping *mapping = program->device->mappings, *next; mapping; mapping = next) {
    next = mapping->next;
    if (mapping->global && mapping->global->program == program) unbind(mapping->global);
  }
}

static offload_status check_fits(offload_program *program, const char *name,
                                 const offload_array *host) {
  offload_array *global;
  OFFLOAD_TRY(offload_program_global(program, name, &global));
  /* A struct shows as bytes, and takes any array of its size. */
  bool fits =
      global->extent == host->extent && (global->type == host->type || global->type == OFFLOAD_U8);
  if (!fits)
    offload_fail(OFFLOAD_INVALID, "variable '%s' is %s, so it cannot be bound to %s", name,
                 offload_array_text(global).text, offload_array_text(host).text);
  offload_release(global);
  return fits ? OFFLOAD_OK : OFFLOAD_INVALID;
}

static offload_status aim_pointer(offload_program *program, const char *name,
                                  const offload_array *target) {
  char pointer_name[512];
  snprintf(pointer_name, sizeof pointer_name, "__offload_at_%s", name);
  offload_array *pointer;
  offload_status status = offload_program_global(program, pointer_name, &pointer);
  if (status == OFFLOAD_NOT_FOUND)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "variable '%s' cannot be the host's array: build the program from source "
                        "after offload.requires, on a device that offload-cc compiles for",
                        name);
  OFFLOAD_TRY(status);
  uint64_t address = target->block->memory.address + target->offset;
  status = offload_array_write(pointer, &address);
  offload_release(pointer);
  return status;
}

static offload_status check_reload(offload_reload_watcher *watcher, offload_program *program) {
  const offload_bound_global *bound = (offload_bound_global *)watcher;
  if (bound->program != program) return OFFLOAD_OK;
  const offload_array *host = bound->mapping->host;
  OFFLOAD_TRY(check_fits(program, bound->name, host));
  if (!bound->in_place) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_uses_wait(host->block->uses, OFFLOAD_WRITE));
  return aim_pointer(program, bound->name, bound->in_place);
}

static void commit_reload(offload_reload_watcher *watcher, offload_program *program) {
  const offload_bound_global *bound = (offload_bound_global *)watcher;
  if (bound->program == program && bound->in_place)
    offload_share_uses(bound->mapping->host->block, &program->code->resource.uses);
}

static offload_status bind_in_place(offload_program *program, const char *name,
                                    const offload_array *host, offload_array **in_place) {
  offload_block *block = host->block;
  if (block->revocable)
    return offload_fail(
        OFFLOAD_UNSUPPORTED,
        "variable '%s' cannot be bound in place to memory that the application may revoke", name);
  if (block->uses != &block->resource.uses && block->uses != &program->code->resource.uses)
    return offload_fail(OFFLOAD_UNSUPPORTED, "%s belongs to a variable of another program",
                        offload_array_text(host).text);
  OFFLOAD_TRY(offload_block_wait(block, OFFLOAD_WRITE));
  OFFLOAD_TRY(offload_map_in_place(program->device, host, in_place));
  return aim_pointer(program, name, *in_place);
}

static offload_status seed(offload_program *program, const char *name, const offload_array *host) {
  offload_array *global;
  OFFLOAD_TRY(offload_program_global(program, name, &global));
  offload_array *target = NULL;
  offload_status status = offload_array_strided(global->block, global->offset, host->type,
                                                host->rank, host->axes, &target);
  if (status == OFFLOAD_OK) status = offload_array_copy(target, host);
  offload_release(target);
  offload_release(global);
  return status;
}

offload_status offload_bind_global(offload_program *program, const char *name,
                                   offload_array *host) {
  offload_device *device = program->device;
  OFFLOAD_TRY(offload_check_host_array(host, "bind"));
  OFFLOAD_TRY(check_fits(program, name, host));
  offload_zero_copy mode = OFFLOAD_COPYING;
  OFFLOAD_TRY(offload_zero_copy_mode(device, &mode));
  offload_mapping *existing;
  OFFLOAD_TRY(offload_find_mapping(device, host, &existing));
  offload_bound_global *earlier = find_binding(program, name);
  if (existing && (!earlier || existing != earlier->mapping))
    return offload_fail(OFFLOAD_INVALID,
                        "%s is mapped on %s already, so it cannot be bound to variable '%s'",
                        offload_array_text(host).text, device->id, name);
  offload_bound_global *bound = calloc(1, sizeof *bound + strlen(name) + 1);
  if (!bound) return offload_out_of_memory();
  offload_status status = offload_add_mapping(device, host, &bound->mapping);
  if (status == OFFLOAD_OK)
    status = mode == OFFLOAD_ZERO_COPY_USM ? bind_in_place(program, name, host, &bound->in_place)
                                           : seed(program, name, host);
  if (status != OFFLOAD_OK) {
    if (bound->mapping) offload_remove_mapping(bound->mapping);
    offload_release(bound->in_place);
    free(bound);
    return status;
  }
  memcpy(bound->name, name, strlen(name) + 1);
  bound->program = program;
  program->unbind = unbind_program;
  bound->mapping->global = bound;
  offload_reload_watcher **head = &device->runtime->reload_watchers;
  bound->watcher = (offload_reload_watcher){check_reload, commit_reload, *head, head};
  if (*head) (*head)->previous = &bound->watcher.next;
  *head = &bound->watcher;
  if (earlier) unbind(earlier);
  commit_reload(&bound->watcher, program);
  return OFFLOAD_OK;
}
