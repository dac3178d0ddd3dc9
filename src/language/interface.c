#include "language/interface.h"

#include <stdlib.h>
#include <string.h>

#include "language/implicit.h"
#include "language/status_layout.h"

enum { MAX_ALIGNMENT = 1 << 20 };

/* In place of a stored kernel's uses, this says that only a reason follows. */
static const uint32_t REFUSED = UINT32_MAX;

static const struct {
  const char *name;
  uint32_t size;
} scalars[] = {
    [OFFLOAD_I8] = {"char", 1},     [OFFLOAD_U8] = {"uchar", 1},   [OFFLOAD_I16] = {"short", 2},
    [OFFLOAD_U16] = {"ushort", 2},  [OFFLOAD_I32] = {"int", 4},    [OFFLOAD_U32] = {"uint", 4},
    [OFFLOAD_I64] = {"long", 8},    [OFFLOAD_U64] = {"ulong", 8},  [OFFLOAD_F16] = {"half", 2},
    [OFFLOAD_F32] = {"float", 4},   [OFFLOAD_F64] = {"double", 8}, [OFFLOAD_BOOL] = {"bool", 1},
    [OFFLOAD_OPAQUE] = {"void", 1},
};

uint32_t offload_scalar_size(offload_type type) { return scalars[type].size; }

const char *offload_scalar_name(offload_type type) { return scalars[type].name; }

bool offload_parse_type(const char *name, size_t length, offload_parameter *parameter) {
  static const char *const suffixes[] = {"", "2", "3", "4", "8", "16"};
  static const uint32_t lanes[] = {1, 2, 3, 4, 8, 16};
  for (size_t type = 0; type < OFFLOAD_LENGTH(scalars); type++) {
    size_t stem = strlen(scalars[type].name);
    if (stem > length || memcmp(name, scalars[type].name, stem) != 0) continue;
    for (size_t i = 0; i < (type < OFFLOAD_BOOL ? OFFLOAD_LENGTH(lanes) : 1); i++) {
      if (strlen(suffixes[i]) != length - stem) continue;
      if (memcmp(name + stem, suffixes[i], length - stem) != 0) continue;
      parameter->type = (offload_type)type;
      parameter->lanes = lanes[i];
      parameter->size = parameter->alignment = scalars[type].size * (lanes[i] == 3 ? 4 : lanes[i]);
      return true;
    }
  }
  return false;
}

static bool parameter_is_sound(const offload_parameter *parameter) {
  if ((uint32_t)parameter->space > OFFLOAD_LOCAL_POINTER) return false;
  if ((uint32_t)parameter->type > OFFLOAD_OPAQUE) return false;
  if (parameter->access < OFFLOAD_READ || parameter->access > OFFLOAD_READ_WRITE) return false;
  uint32_t alignment = parameter->alignment;
  if (!alignment || alignment > MAX_ALIGNMENT || (alignment & (alignment - 1))) return false;
  if (parameter->lanes < 1 || parameter->lanes > 16) return false;
  if (parameter->type == OFFLOAD_OPAQUE) return parameter->lanes == 1;
  return parameter->size >= parameter->lanes * scalars[parameter->type].size;
}

static uint32_t slot_size(const offload_parameter *parameter) {
  if (parameter->space == OFFLOAD_BY_VALUE) return (parameter->size + 7) & ~7U;
  return parameter->space == OFFLOAD_LOCAL_POINTER ? sizeof(uint64_t) : sizeof(offload_span);
}

static size_t text_size(const char *text) { return text ? strlen(text) + 1 : 1; }

static const char *place_text(char **room, const char *text) {
  char *placed = *room;
  *room += text_size(text);
  memcpy(placed, text ? text : "", text_size(text));
  return placed;
}

/* Arrays double whenever their count reaches a power of two. */
static void *with_room(void *items, uint32_t count, size_t size) {
  return count & (count - 1) ? items : realloc(items, (count ? 2 * (size_t)count : 1) * size);
}

/* A kernel's parameters and all its names are one allocation, at `parameters`. */
offload_status offload_interface_add_kernel(offload_interface *interface,
                                            const offload_signature *signature) {
  uint32_t count = signature->parameter_count;
  if (interface->kernel_count >= OFFLOAD_MAX_KERNELS)
    return offload_fail(OFFLOAD_INVALID, "a program may have at most %d kernels",
                        OFFLOAD_MAX_KERNELS);
  if (count > OFFLOAD_MAX_PARAMETERS &&
      offload_own_parameter_count(signature) > OFFLOAD_MAX_PARAMETERS)
    return offload_fail(OFFLOAD_INVALID, "kernel '%s' has more than %d parameters", signature->name,
                        OFFLOAD_MAX_PARAMETERS);
  size_t size = count * sizeof(offload_parameter) + text_size(signature->name);
  for (uint32_t i = 0; i < count; i++)
    size +=
        text_size(signature->parameters[i].name) + text_size(signature->parameters[i].type_name);
  offload_signature *kernels =
      with_room(interface->kernels, interface->kernel_count, sizeof *kernels);
  if (!kernels) return offload_out_of_memory();
  interface->kernels = kernels;
  offload_fields **fields = with_room(interface->fields, interface->kernel_count, sizeof *fields);
  if (!fields) return offload_out_of_memory();
  interface->fields = fields;
  fields[interface->kernel_count] = NULL;
  offload_checks *checks = with_room(interface->checks, interface->kernel_count, sizeof *checks);
  if (!checks) return offload_out_of_memory();
  interface->checks = checks;
  checks[interface->kernel_count] = (offload_checks){0};
  offload_parameter *parameters = malloc(size);
  if (!parameters) return offload_out_of_memory();
  char *room = (char *)(parameters + count);
  offload_signature copy = *signature;
  copy.name = place_text(&room, signature->name);
  copy.parameters = parameters;
  copy.argument_bytes = 0;
  for (uint32_t i = 0; i < count; i++) {
    offload_parameter *parameter = &parameters[i];
    *parameter = signature->parameters[i];
    parameter->name = place_text(&room, parameter->name);
    if (parameter->type_name) parameter->type_name = place_text(&room, parameter->type_name);
    offload_restore_declaration(parameter);
    if (!parameter->lanes) parameter->lanes = 1;
    if (!parameter->alignment) parameter->alignment = 1;
    if (!parameter->access) parameter->access = OFFLOAD_READ_WRITE;
    bool large = parameter->space == OFFLOAD_BY_VALUE && parameter->size > OFFLOAD_MAX_VALUE_BYTES;
    if (large || !parameter_is_sound(parameter)) {
      free(parameters);
      return offload_fail(OFFLOAD_INVALID, "kernel '%s', parameter %u: %s", signature->name, i + 1,
                          large ? "a value may have at most 65536 bytes" : "its type is invalid");
    }
    parameter->offset = copy.argument_bytes;
    copy.argument_bytes += slot_size(parameter);
  }
  kernels[interface->kernel_count++] = copy;
  return OFFLOAD_OK;
}

offload_status offload_interface_refuse(offload_interface *interface, const char *kernel,
                                        const char *reason) {
  OFFLOAD_TRY(OFFLOAD_RESERVE(&interface->refusals, 1));
  char *room = malloc(text_size(kernel) + text_size(reason));
  if (!room) return offload_out_of_memory();
  offload_refusal *refusal = &interface->refusals.items[interface->refusals.count++];
  refusal->kernel = (char *)place_text(&room, kernel);
  refusal->reason = place_text(&room, reason);
  return OFFLOAD_OK;
}

static void free_kernel(offload_interface *interface, uint32_t i) {
  for (uint32_t p = 0; interface->fields[i] && p < interface->kernels[i].parameter_count; p++)
    offload_fields_free(&interface->fields[i][p]);
  free(interface->fields[i]);
  offload_checks_free(&interface->checks[i]);
  free((void *)interface->kernels[i].parameters);
}

void offload_interface_remove_kernel(offload_interface *interface, uint32_t kernel) {
  free_kernel(interface, kernel);
  interface->kernel_count--;
  for (uint32_t i = kernel; i < interface->kernel_count; i++) {
    interface->kernels[i] = interface->kernels[i + 1];
    interface->fields[i] = interface->fields[i + 1];
    interface->checks[i] = interface->checks[i + 1];
  }
}

/* Replaces a kernel's signature by one that has more parameters. */
static offload_status lengthen(offload_interface *interface, uint32_t kernel,
                               const offload_signature *longer) {
  offload_signature *signature = &interface->kernels[kernel];
  offload_fields *fields = interface->fields[kernel];
  if (fields) {
    fields = reallocarray(fields, longer->parameter_count, sizeof *fields);
    if (!fields) return offload_out_of_memory();
    for (uint32_t i = signature->parameter_count; i < longer->parameter_count; i++)
      fields[i] = (offload_fields){0};
    interface->fields[kernel] = fields;
  }
  offload_interface copy = {0};
  offload_status status = offload_interface_add_kernel(&copy, longer);
  if (copy.kernel_count) {
    offload_signature old = *signature;
    *signature = copy.kernels[0];
    copy.kernels[0] = old;
  }
  offload_interface_free(&copy);
  return status;
}

offload_status offload_interface_add_hidden(offload_interface *interface, uint32_t kernel,
                                            bool with_sizes) {
  offload_signature longer = interface->kernels[kernel];
  uint32_t own = offload_own_parameter_count(&longer), count = own + 2;
  for (uint32_t i = 0; with_sizes && i < own; i++)
    count += longer.parameters[i].space != OFFLOAD_BY_VALUE;
  if (count <= longer.parameter_count) return OFFLOAD_OK;
  offload_parameter *parameters = calloc(count, sizeof *parameters);
  if (!parameters) return offload_out_of_memory();
  for (uint32_t i = own; i < count; i++) {
    parameters[i] = (offload_parameter){.name = OFFLOAD_SIZE_PARAMETER, .type_name = "ulong"};
    offload_parse_type("ulong", strlen("ulong"), &parameters[i]);
  }
  parameters[own].name = OFFLOAD_STATUS_PARAMETER;
  parameters[own].type_name = "ulong *";
  parameters[own].space = OFFLOAD_GLOBAL_POINTER;
  parameters[own + 1].name = OFFLOAD_LAUNCH_PARAMETER;
  /* Generated source may declare the first two itself. */
  memcpy(parameters, longer.parameters, longer.parameter_count * sizeof *parameters);
  longer.parameters = parameters;
  longer.parameter_count = count;
  offload_status status = lengthen(interface, kernel, &longer);
  free(parameters);
  return status;
}

offload_status offload_fields_add(offload_fields *fields, const offload_field *field) {
  OFFLOAD_TRY(OFFLOAD_RESERVE(fields, 1));
  offload_field copy = *field;
  copy.name = strdup(field->name ? field->name : "");
  if (!copy.name) return offload_out_of_memory();
  fields->items[fields->count++] = copy;
  return OFFLOAD_OK;
}

static bool finish_field(offload_fields *fields, size_t index, uint32_t room, int depth) {
  if (index >= fields->count || depth > OFFLOAD_MAX_FIELD_DEPTH) return false;
  offload_field *field = &fields->items[index];
  if ((uint64_t)field->offset + field->size > room) return false;
  field->span = 1;
  if (field->kind == OFFLOAD_SCALAR_FIELD)
    return field->type == OFFLOAD_OPAQUE || ((uint32_t)field->type < OFFLOAD_OPAQUE &&
                                             field->size == offload_scalar_size(field->type));
  if ((uint32_t)field->kind > OFFLOAD_UNION_FIELD) return false;
  bool array = field->kind == OFFLOAD_ARRAY_FIELD;
  field->type = OFFLOAD_OPAQUE;
  for (uint32_t i = 0; i < (array ? 1 : field->count); i++) {
    uint32_t part_room = array && field->count ? field->size / field->count : field->size;
    if (!finish_field(fields, index + field->span, array && !field->count ? UINT32_MAX : part_room,
                      depth + 1))
      return false;
    const offload_field *part = field + field->span;
    field->type = !i || part->type == field->type ? part->type : OFFLOAD_OPAQUE;
    field->span += part->span;
  }
  return true;
}

bool offload_fields_finish(offload_fields *fields, uint32_t size) {
  return !fields->count ||
         (finish_field(fields, 0, size, 0) && fields->items[0].span == fields->count);
}

void offload_fields_free(offload_fields *fields) {
  for (size_t i = 0; i < fields->count; i++) free(fields->items[i].name);
  free(fields->items);
  *fields = (offload_fields){0};
}

offload_status offload_interface_set_fields(offload_interface *interface, uint32_t kernel,
                                            uint32_t parameter, const offload_fields *fields) {
  if (!fields->count) return OFFLOAD_OK;
  const offload_signature *signature = &interface->kernels[kernel];
  if (!interface->fields[kernel])
    interface->fields[kernel] = calloc(signature->parameter_count, sizeof *fields);
  if (!interface->fields[kernel]) return offload_out_of_memory();
  offload_fields *own = &interface->fields[kernel][parameter];
  for (size_t i = 0; i < fields->count; i++)
    OFFLOAD_TRY(offload_fields_add(own, &fields->items[i]));
  if (offload_fields_finish(own, signature->parameters[parameter].size)) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID, "kernel '%s', parameter %u: its fields are invalid",
                      signature->name, parameter + 1);
}

const offload_field *offload_interface_struct(const offload_interface *interface,
                                              const offload_signature *kernel, uint32_t parameter) {
  const offload_fields *fields = interface->fields[kernel - interface->kernels];
  return fields ? fields[parameter].items : NULL;
}

static bool variable_is_sound(const offload_variable *variable) {
  if ((uint32_t)variable->type >= OFFLOAD_OPAQUE) return false;
  if (variable->rank < 1 || variable->rank > OFFLOAD_MAX_VARIABLE_RANK) return false;
  uint64_t size = scalars[variable->type].size;
  for (uint32_t i = 0; i < variable->rank; i++)
    if (__builtin_mul_overflow(size, variable->shape[i], &size)) return false;
  return size && size == variable->size && size <= INT64_MAX;
}

offload_status offload_interface_add_variable(offload_interface *interface,
                                              const offload_variable *variable) {
  if (interface->variable_count >= OFFLOAD_MAX_VARIABLES)
    return offload_fail(OFFLOAD_INVALID, "a program may have at most %d variables",
                        OFFLOAD_MAX_VARIABLES);
  if (!variable_is_sound(variable))
    return offload_fail(OFFLOAD_INVALID, "variable '%s' has an invalid type", variable->name);
  offload_variable *variables =
      with_room(interface->variables, interface->variable_count, sizeof *variables);
  if (!variables) return offload_out_of_memory();
  interface->variables = variables;
  offload_variable copy = *variable;
  copy.name = strdup(variable->name);
  if (!copy.name) return offload_out_of_memory();
  variables[interface->variable_count++] = copy;
  return OFFLOAD_OK;
}

void offload_finish_variable(offload_variable *variable) {
  if (variable->type == OFFLOAD_OPAQUE) {
    variable->type = OFFLOAD_U8;
    variable->rank = 1;
    variable->shape[0] = variable->size;
  }
  if (!variable->rank) variable->shape[variable->rank++] = 1;
}

offload_status offload_interface_copy(offload_interface *interface, const offload_interface *from) {
  for (uint32_t i = 0; i < from->kernel_count; i++) {
    OFFLOAD_TRY(offload_interface_add_kernel(interface, &from->kernels[i]));
    OFFLOAD_TRY(
        offload_checks_copy(&interface->checks[interface->kernel_count - 1], &from->checks[i]));
    for (uint32_t p = 0; from->fields[i] && p < from->kernels[i].parameter_count; p++)
      OFFLOAD_TRY(offload_interface_set_fields(interface, interface->kernel_count - 1, p,
                                               &from->fields[i][p]));
  }
  for (uint32_t i = 0; i < from->variable_count; i++)
    OFFLOAD_TRY(offload_interface_add_variable(interface, &from->variables[i]));
  for (size_t i = 0; i < from->refusals.count; i++)
    OFFLOAD_TRY(offload_interface_refuse(interface, from->refusals.items[i].kernel,
                                         from->refusals.items[i].reason));
  return OFFLOAD_OK;
}

const offload_signature *offload_interface_kernel(const offload_interface *interface,
                                                  const char *name) {
  for (uint32_t i = 0; i < interface->kernel_count; i++)
    if (strcmp(interface->kernels[i].name, name) == 0) return &interface->kernels[i];
  return NULL;
}

const offload_variable *offload_interface_variable(const offload_interface *interface,
                                                   const char *name) {
  for (uint32_t i = 0; i < interface->variable_count; i++)
    if (strcmp(interface->variables[i].name, name) == 0) return &interface->variables[i];
  return NULL;
}

static void write_kernel(const offload_signature *kernel, offload_buffer *buffer) {
  offload_buffer_add_string(buffer, kernel->name);
  offload_buffer_add_u32(buffer, kernel->uses);
  for (int axis = 0; axis < 3; axis++) offload_buffer_add_u32(buffer, kernel->required_group[axis]);
  offload_buffer_add_u32(buffer, kernel->parameter_count);
  for (uint32_t i = 0; i < kernel->parameter_count; i++) {
    const offload_parameter *parameter = &kernel->parameters[i];
    offload_buffer_add_string(buffer, parameter->name);
    offload_buffer_add_string(buffer, parameter->type_name);
    const uint32_t fields[] = {parameter->space,      parameter->access, parameter->type,
                               parameter->lanes,      parameter->size,   parameter->alignment,
                               parameter->either_sign};
    for (size_t f = 0; f < OFFLOAD_LENGTH(fields); f++) offload_buffer_add_u32(buffer, fields[f]);
  }
}

static void write_fields(const offload_fields *fields, offload_buffer *buffer) {
  offload_buffer_add_u32(buffer, (uint32_t)fields->count);
  for (size_t i = 0; i < fields->count; i++) {
    const offload_field *field = &fields->items[i];
    offload_buffer_add_string(buffer, field->name);
    const uint32_t numbers[] = {field->kind, field->type, field->offset, field->size, field->count};
    for (size_t n = 0; n < OFFLOAD_LENGTH(numbers); n++) offload_buffer_add_u32(buffer, numbers[n]);
  }
}

void offload_interface_write(const offload_interface *interface, offload_buffer *buffer) {
  offload_buffer_add_u32(buffer, interface->kernel_count + (uint32_t)interface->refusals.count);
  for (size_t i = 0; i < interface->refusals.count; i++) {
    offload_buffer_add_string(buffer, interface->refusals.items[i].kernel);
    offload_buffer_add_u32(buffer, REFUSED);
    offload_buffer_add_string(buffer, interface->refusals.items[i].reason);
  }
  for (uint32_t i = 0; i < interface->kernel_count; i++)
    write_kernel(&interface->kernels[i], buffer);
  offload_buffer_add_u32(buffer, interface->variable_count);
  for (uint32_t i = 0; i < interface->variable_count; i++) {
    const offload_variable *variable = &interface->variables[i];
    offload_buffer_add_string(buffer, variable->name);
    offload_buffer_add_u32(buffer, variable->type);
    offload_buffer_add_u32(buffer, variable->constant);
    offload_buffer_add_u64(buffer, variable->size);
    offload_buffer_add_u32(buffer, variable->rank);
    for (uint32_t axis = 0; axis < variable->rank; axis++)
      offload_buffer_add_u64(buffer, variable->shape[axis]);
  }
  for (uint32_t i = 0; i < interface->kernel_count; i++)
    for (uint32_t p = 0; p < interface->kernels[i].parameter_count; p++)
      write_fields(interface->fields[i] ? &interface->fields[i][p] : &(offload_fields){0}, buffer);
  for (uint32_t i = 0; i < interface->kernel_count; i++)
    offload_checks_write(&interface->checks[i], buffer);
}

static offload_status damaged(void) {
  return offload_fail(OFFLOAD_INVALID, "the description of its kernels is damaged");
}

static offload_status read_kernel(offload_interface *interface, offload_reader *reader) {
  offload_signature kernel = {.name = offload_read_string(reader)};
  kernel.uses = offload_read_u32(reader);
  if (kernel.uses == REFUSED)
    return offload_interface_refuse(interface, kernel.name, offload_read_string(reader));
  for (int axis = 0; axis < 3; axis++) kernel.required_group[axis] = offload_read_u32(reader);
  kernel.parameter_count = offload_read_u32(reader);
  if (reader->failed || kernel.parameter_count > 2 * OFFLOAD_MAX_PARAMETERS + 2) return damaged();
  offload_parameter *parameters = calloc(kernel.parameter_count + 1, sizeof *parameters);
  if (!parameters) return offload_out_of_memory();
  for (uint32_t i = 0; i < kernel.parameter_count; i++) {
    offload_parameter *parameter = &parameters[i];
    parameter->name = offload_read_string(reader);
    parameter->type_name = offload_read_string(reader);
    if (!parameter->type_name[0]) parameter->type_name = NULL;
    parameter->space = (offload_space)offload_read_u32(reader);
    parameter->access = (offload_access)offload_read_u32(reader);
    parameter->type = (offload_type)offload_read_u32(reader);
    parameter->lanes = offload_read_u32(reader);
    parameter->size = offload_read_u32(reader);
    parameter->alignment = offload_read_u32(reader);
    parameter->either_sign = offload_read_u32(reader) != 0;
  }
  kernel.parameters = parameters;
  offload_status status =
      reader->failed ? damaged() : offload_interface_add_kernel(interface, &kernel);
  free(parameters);
  return status;
}

static offload_status read_variable(offload_interface *interface, offload_reader *reader) {
  offload_variable variable = {.name = offload_read_string(reader)};
  variable.type = (offload_type)offload_read_u32(reader);
  variable.constant = offload_read_u32(reader) != 0;
  variable.size = offload_read_u64(reader);
  variable.rank = offload_read_u32(reader);
  if (variable.rank > OFFLOAD_MAX_VARIABLE_RANK) return damaged();
  for (uint32_t axis = 0; axis < variable.rank; axis++)
    variable.shape[axis] = offload_read_u64(reader);
  return reader->failed ? damaged() : offload_interface_add_variable(interface, &variable);
}

offload_status offload_interface_read_version_1(offload_interface *interface,
                                                offload_reader *reader) {
  for (uint32_t left = offload_read_u32(reader); left; left--)
    OFFLOAD_TRY(read_kernel(interface, reader));
  for (uint32_t left = offload_read_u32(reader); left; left--)
    OFFLOAD_TRY(read_variable(interface, reader));
  return reader->failed ? damaged() : OFFLOAD_OK;
}

static offload_status read_fields(offload_fields *fields, offload_reader *reader) {
  uint32_t count = offload_read_u32(reader);
  if (count > OFFLOAD_MAX_FIELDS) reader->failed = true;
  for (uint32_t i = 0; i < count && !reader->failed; i++) {
    offload_field field = {.name = (char *)offload_read_string(reader)};
    field.kind = (offload_field_kind)offload_read_u32(reader);
    field.type = (offload_type)offload_read_u32(reader);
    field.offset = offload_read_u32(reader);
    field.size = offload_read_u32(reader);
    field.count = offload_read_u32(reader);
    OFFLOAD_TRY(offload_fields_add(fields, &field));
  }
  return OFFLOAD_OK;
}

static offload_status read_struct(offload_interface *interface, uint32_t kernel, uint32_t parameter,
                                  offload_reader *reader) {
  offload_fields fields = {0};
  offload_status status = read_fields(&fields, reader);
  if (status == OFFLOAD_OK)
    status = reader->failed ? damaged()
                            : offload_interface_set_fields(interface, kernel, parameter, &fields);
  offload_fields_free(&fields);
  return status;
}

offload_status offload_interface_read(offload_interface *interface, offload_reader *reader) {
  uint32_t first = interface->kernel_count;
  OFFLOAD_TRY(offload_interface_read_version_1(interface, reader));
  for (uint32_t i = first; i < interface->kernel_count; i++)
    for (uint32_t p = 0; p < interface->kernels[i].parameter_count; p++)
      OFFLOAD_TRY(read_struct(interface, i, p, reader));
  for (uint32_t i = first; i < interface->kernel_count; i++)
    OFFLOAD_TRY(offload_checks_read(&interface->checks[i], reader));
  return OFFLOAD_OK;
}

void offload_interface_free(offload_interface *interface) {
  for (uint32_t i = 0; i < interface->kernel_count; i++) free_kernel(interface, i);
  for (size_t i = 0; i < interface->refusals.count; i++) free(interface->refusals.items[i].kernel);
  free(interface->refusals.items);
  for (uint32_t i = 0; i < interface->variable_count; i++)
    free((void *)interface->variables[i].name);
  free(interface->kernels);
  free(interface->fields);
  free(interface->checks);
  free(interface->variables);
  *interface = (offload_interface){0};
}
