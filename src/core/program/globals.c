#include "core/program/globals.h"

#include "core/memory/array.h"
#include "language/protocol.h"

/* The owner of a variable's block. */
typedef struct offload_global {
  offload_object object;
  offload_program *program;
  offload_code *code;
  offload_block *block; /* borrowed */
  char *name;
  /* Between the two steps of a reload: its memory in the new code, if it has any. */
  offload_memory next;
} offload_global;

static void destroy_global(void *object) {
  offload_global *global = object;
  offload_program *program = global->program;
  for (size_t i = 0; i < program->globals.count; i++)
    if (program->globals.items[i] == global)
      program->globals.items[i] = program->globals.items[--program->globals.count];
  offload_release(global->code);
  offload_release(program);
  free(global->name);
  free(global);
}

/* One that is retired, or that a reload left behind, no longer stands for the variable. */
static offload_global *find_live(const offload_program *program, const char *name) {
  for (size_t i = 0; i < program->globals.count; i++) {
    offload_global *global = program->globals.items[i];
    if (global->code == program->code && global->block->resource.object.references &&
        strcmp(global->name, name) == 0)
      return global;
  }
  return NULL;
}

static offload_status find_memory(offload_code *code, const char *name, offload_memory *memory) {
  offload_device *device = code->resource.device;
  *memory = (offload_memory){0};
  OFFLOAD_TRY(offload_device_check(
      device, device->plugin->find_global(device->handle, code->handle, name, memory)));
  const offload_variable *variable = offload_interface_variable(&code->interface, name);
  if (variable && variable->size > memory->size)
    return offload_fail(OFFLOAD_FAILED, "variable '%s' is smaller than its type", name);
  if (variable) return OFFLOAD_OK;
  offload_variable bytes = {.name = name, .type = OFFLOAD_OPAQUE, .size = memory->size};
  offload_finish_variable(&bytes);
  return offload_interface_add_variable(&code->interface, &bytes);
}

static offload_status open_block(offload_program *program, const char *name,
                                 offload_block **block) {
  offload_global *global = find_live(program, name);
  if (global) {
    *block = offload_retain(global->block);
    return OFFLOAD_OK;
  }
  offload_code *code = program->code;
  offload_memory memory;
  OFFLOAD_TRY(find_memory(code, name, &memory));
  OFFLOAD_TRY(OFFLOAD_RESERVE(&program->globals, 1));
  global = offload_new(sizeof *global, destroy_global);
  if (!global) return OFFLOAD_NO_MEMORY;
  global->program = offload_retain(program);
  global->code = offload_retain(code);
  global->name = strdup(name);
  offload_status status = global->name ? offload_block_adopt(program->device, &memory, global,
                                                             &code->resource.uses, &global->block)
                                       : offload_out_of_memory();
  if (status == OFFLOAD_OK) {
    program->globals.items[program->globals.count++] = global;
    *block = global->block;
  }
  offload_release(global);
  return status;
}

static bool has_globals(const offload_device *device) {
  return offload_device_has(device, OFFLOAD_FEATURE_GLOBALS) && device->plugin->find_global;
}

static bool is_pointer(const char *name) {
  return strncmp(name, OFFLOAD_POINTER_PREFIX, sizeof OFFLOAD_POINTER_PREFIX - 1) == 0;
}

static offload_status refuse_name(const offload_program *program, const char *name) {
  const offload_interface *interface = &program->code->interface;
  offload_buffer names = {0};
  for (uint32_t i = 0; i < interface->variable_count; i++)
    if (!interface->variables[i].constant && !is_pointer(interface->variables[i].name))
      offload_buffer_print(&names, "%s%s", names.size ? ", " : "", interface->variables[i].name);
  offload_fail(OFFLOAD_NOT_FOUND, "%s has no global variable '%s'; it has %s",
               offload_program_name(program), name, names.size ? names.bytes : "none");
  offload_buffer_free(&names);
  return OFFLOAD_NOT_FOUND;
}

offload_status offload_program_global(offload_program *program, const char *name,
                                      offload_array **array) {
  OFFLOAD_TRY(offload_device_ready(program->device));
  if (!has_globals(program->device))
    return offload_fail(OFFLOAD_UNSUPPORTED, "%s cannot reach a program's globals",
                        program->device->id);
  const offload_interface *interface = &program->code->interface;
  const offload_variable *variable = offload_interface_variable(interface, name);
  if (!variable && program->code->lists_variables) return refuse_name(program, name);
  if (variable && variable->constant)
    return offload_fail(OFFLOAD_INVALID,
                        "variable '%s' is constant, so it is compiled into the kernels; declare it "
                        "global to reach it",
                        name);
  offload_block *block = NULL;
  OFFLOAD_TRY(open_block(program, name, &block));
  variable = offload_interface_variable(interface, name);
  offload_shape shape = {.rank = variable->rank};
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    shape.sizes[axis] = (int64_t)variable->shape[axis];
  offload_status status = offload_array_over(block, 0, variable->type, &shape, array);
  offload_release(block);
  return status;
}

offload_status offload_globals_share(offload_code *code, void *module, offload_memory lists[2]) {
  offload_device *device = code->resource.device;
  void *const modules[] = {module, code->handle};
  for (size_t i = 0; i < OFFLOAD_LENGTH(modules); i++)
    OFFLOAD_TRY(offload_device_check(device, device->plugin->find_global(device->handle, modules[i],
                                                                         OFFLOAD_ADDRESSES_VARIABLE,
                                                                         &lists[i])));
  offload_command copy = {.kind = OFFLOAD_COPY,
                          .copy = {{&lists[0], 0, lists[0].size}, {&lists[1], 0, lists[0].size}}};
  OFFLOAD_TRY(offload_queue_begin(device->queue));
  OFFLOAD_TRY(offload_queue_use(device->queue, &code->resource.uses, OFFLOAD_WRITE));
  return offload_device_check(device, device->plugin->submit(device->queue->handle, &copy));
}

static bool is_kept(const offload_variable *old, const offload_variable *fresh) {
  return fresh && !old->constant && !fresh->constant && old->type == fresh->type &&
         old->rank == fresh->rank &&
         memcmp(old->shape, fresh->shape, old->rank * sizeof *old->shape) == 0;
}

static offload_status copy_variable(offload_program *program, offload_code *code, const char *name,
                                    const offload_memory *memory) {
  offload_array *from = NULL;
  offload_block *block = NULL;
  offload_status status = offload_program_global(program, name, &from);
  if (!from) return status;
  status = offload_block_adopt(program->device, memory, code, &code->resource.uses, &block);
  if (status == OFFLOAD_OK && from->extent) {
    offload_command copy = {
        .kind = OFFLOAD_COPY,
        .copy = {.to = {&block->memory, 0, from->extent}, .from = offload_array_span(from)}};
    status = offload_submit_transfer(program->device->queue, &copy);
  }
  offload_release(block);
  offload_release(from);
  return status;
}

offload_status offload_globals_copy(offload_program *program, offload_code *code) {
  const offload_interface *old = &program->code->interface;
  for (size_t i = 0; i < program->globals.count; i++) program->globals.items[i]->next.size = 0;
  if (!has_globals(program->device)) return OFFLOAD_OK;
  bool copied = false;
  for (uint32_t i = 0; i < old->variable_count; i++) {
    const offload_variable *variable = &old->variables[i];
    const char *name = variable->name;
    if (code->lists_variables &&
        !is_kept(variable, offload_interface_variable(&code->interface, name)))
      continue;
    if (is_pointer(name)) continue; /* a binding aims its own again */
    offload_memory memory;
    offload_status status = find_memory(code, name, &memory);
    if (status == OFFLOAD_NOT_FOUND) continue;
    OFFLOAD_TRY(status);
    if (!is_kept(variable, offload_interface_variable(&code->interface, name))) continue;
    OFFLOAD_TRY(copy_variable(program, code, name, &memory));
    copied = true;
    offload_global *global = find_live(program, name);
    if (global) global->next = memory;
  }
  /* No command may be using a block as it moves. */
  return copied ? offload_uses_wait(&program->code->resource.uses, OFFLOAD_WRITE) : OFFLOAD_OK;
}

void offload_globals_move(offload_program *program, offload_code *code) {
  for (size_t i = 0; i < program->globals.count; i++) {
    offload_global *global = program->globals.items[i];
    if (!global->next.size) continue;
    global->block->memory = global->next;
    global->block->uses = &code->resource.uses;
    offload_release(global->code);
    global->code = offload_retain(code);
  }
}
