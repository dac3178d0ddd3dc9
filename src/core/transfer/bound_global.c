#include "core/transfer/bound_global.h"

#include <stdio.h>

#include "core/transfer/transfer.h"

struct offload_bound_global {
  offload_reload_watcher watcher;
  offload_program *program;
  offload_mapping *mapping;
  /* Under "usm": the host's array, which kernels need, and the device's name for it. */
  offload_array *host, *in_place;
  /* Otherwise the variable holds results, so the program is kept until it is closed. */
  bool holds_program;
  char name[];
};

const char *offload_bound_global_name(const offload_bound_global *bound) { return bound->name; }

static offload_status check_reload(offload_reload_watcher *watcher, offload_program *program);

/* The program's binding after `previous`, or with NULL its first. */
static offload_bound_global *next_binding(const offload_program *program,
                                          const offload_bound_global *previous) {
  offload_reload_watcher *watcher =
      previous ? previous->watcher.next : program->device->runtime->reload_watchers;
  for (; watcher; watcher = watcher->next)
    if (watcher->check == check_reload && ((offload_bound_global *)watcher)->program == program)
      break;
  return (offload_bound_global *)watcher;
}

static offload_bound_global *find_binding(const offload_program *program, const char *name) {
  offload_bound_global *bound = program->unbind ? next_binding(program, NULL) : NULL;
  while (bound && strcmp(bound->name, name) != 0) bound = next_binding(program, bound);
  return bound;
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

static bool is_area_bound(const offload_program *program, const offload_area *area) {
  for (const offload_bound_global *bound = NULL; (bound = next_binding(program, bound));)
    if (bound->in_place && bound->host->block->area == area) return true;
  return false;
}

static void unbind(offload_bound_global *bound) {
  *bound->watcher.previous = bound->watcher.next;
  if (bound->watcher.next) bound->watcher.next->previous = bound->watcher.previous;
  offload_area *area = bound->mapping->host.array->block->area;
  if (bound->in_place && !is_area_bound(bound->program, area)) offload_area_borrow_uses(area, NULL);
  offload_remove_mapping(bound->mapping);
  offload_release(bound->in_place);
  offload_release(bound->host);
  if (bound->holds_program) offload_release(bound->program);
  free(bound);
}

void offload_release_bound_program(offload_program *program) {
  for (offload_bound_global *bound = NULL;
       program->unbind && (bound = next_binding(program, bound));) {
    if (bound->holds_program) offload_release(program);
    bound->holds_program = false;
  }
}

/* A program calls this before it lets go of its code. */
static void unbind_program(offload_program *program) {
  for (offload_bound_global *bound; (bound = next_binding(program, NULL));) unbind(bound);
}

/* The host's memory is revoked, or nothing can name it any more. The variable keeps its value. */
static void end_binding(offload_attachment *attachment) {
  unbind(OFFLOAD_CONTAINER(attachment, offload_mapping, host)->global);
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
  const offload_array *host = bound->mapping->host.array;
  OFFLOAD_TRY(check_fits(program, bound->name, host));
  if (!bound->in_place) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_uses_wait(host->block->uses, OFFLOAD_WRITE));
  return aim_pointer(program, bound->name, bound->in_place);
}

static void commit_reload(offload_reload_watcher *watcher, offload_program *program) {
  const offload_bound_global *bound = (offload_bound_global *)watcher;
  if (bound->program == program && bound->in_place)
    offload_area_borrow_uses(bound->host->block->area, &program->code->resource.uses);
}

static offload_status bind_in_place(offload_program *program, const char *name,
                                    const offload_array *host, offload_array **in_place) {
  offload_block *block = host->block;
  if (block->wrapping)
    return offload_fail(
        OFFLOAD_UNSUPPORTED,
        "variable '%s' cannot be bound in place to memory that the application may revoke", name);
  const offload_uses *borrowed = offload_area_borrowed_uses(block->area);
  if (block->memory.origin == OFFLOAD_GLOBAL ||
      (borrowed && borrowed != &program->code->resource.uses))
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
  offload_status status = offload_array_like(host, global->block, global->offset, &target);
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
  if (existing) return earlier->in_place ? OFFLOAD_OK : seed(program, name, host);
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
  bound->holds_program = !bound->in_place;
  if (bound->holds_program)
    offload_retain(program);
  else
    bound->host = offload_retain(host);
  bound->mapping->global = bound;
  bound->mapping->host.end = end_binding;
  offload_reload_watcher **head = &device->runtime->reload_watchers;
  bound->watcher = (offload_reload_watcher){check_reload, commit_reload, *head, head};
  if (*head) (*head)->previous = &bound->watcher.next;
  *head = &bound->watcher;
  if (earlier) unbind(earlier);
  commit_reload(&bound->watcher, program);
  return OFFLOAD_OK;
}
