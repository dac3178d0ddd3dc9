#include "core/program/spirv.h"

#include <stdio.h>

/* Numbers from the SPIR-V specification. */
enum { MAGIC = 0x07230203, HEADER_WORDS = 5, MAX_BOUND = 4194303 };
enum {
  OP_NAME = 5,
  OP_STRING = 7,
  OP_LINE = 8,
  OP_EXTENDED = 12,
  OP_MEMORY_MODEL = 14,
  OP_ENTRY_POINT = 15,
  OP_EXECUTION_MODE = 16,
  OP_VOID = 19,
  OP_BOOL = 20,
  OP_INTEGER = 21,
  OP_FLOAT = 22,
  OP_VECTOR = 23,
  OP_IMAGE = 25,
  OP_SAMPLER = 26,
  OP_SAMPLED_IMAGE = 27,
  OP_ARRAY = 28,
  OP_STRUCT = 30,
  OP_POINTER = 32,
  OP_PIPE = 38,
  OP_FORWARD_POINTER = 39,
  OP_CONSTANT = 43,
  OP_SPECIAL_CONSTANT = 50,
  OP_FUNCTION = 54,
  OP_PARAMETER = 55,
  OP_FUNCTION_END = 56,
  OP_CALL = 57,
  OP_VARIABLE = 59,
  OP_DECORATE = 71,
  OP_GROUP_DECORATE = 74,
  OP_CONTROL_BARRIER = 224,
  OP_FIRST_GROUP = 259,
  OP_LAST_GROUP = 271,
  OP_NO_LINE = 317,
  OP_FIRST_SUBGROUP = 333,
  OP_LAST_SUBGROUP = 366
};
enum { UNIFORM_CONSTANT = 0, WORKGROUP = 4, CROSS_WORKGROUP = 5, FUNCTION = 7, GENERIC = 8 };
enum {
  PACKED = 10,
  BUILT_IN = 11,
  CONSTANT = 22,
  PARAMETER_ATTRIBUTE = 38,
  LINKAGE = 41,
  ALIGNMENT = 44
};
enum { ZERO_EXTENDED, SIGN_EXTENDED, BY_VALUE };
enum { PHYSICAL_64 = 2, OPENCL_MEMORY = 2, KERNEL_MODEL = 6, LOCAL_SIZE = 17, PRINTF = 184 };
enum {
  GLOBAL_ID = 28,
  WORK_DIMENSIONS = 30,
  GLOBAL_SIZE = 31,
  GLOBAL_OFFSET = 33,
  GLOBAL_LINEAR_ID = 34
};

enum { IS_PACKED = 1 << 3, IS_CONSTANT = 1 << 4, IS_CALLED = 1 << 5, IS_EXPORTED = 1 << 6 };

/* What is known of one id. Positions count words, and 0 is none. */
typedef struct definition {
  uint32_t at, name, local_size;
  uint32_t flags;           /* the first three bits are the parameter attributes */
  uint32_t size, alignment; /* of a type; a size of 0 is unknown or past 4 GiB */
} definition;

typedef struct spirv_module {
  const uint32_t *words;
  uint32_t count, bound;
  definition *ids;
  OFFLOAD_LIST(uint32_t) entries, variables, type_lists;
  uint32_t uses;
  bool has_memory_model, in_function;
} spirv_module;

static uint32_t opcode(const spirv_module *module, uint32_t at) {
  return at ? module->words[at] & 0xFFFF : 0;
}

static uint32_t length(const spirv_module *module, uint32_t at) {
  return at ? module->words[at] >> 16 : 0;
}

/* 0 past the instruction's end, and 0 is no id. */
static uint32_t operand(const spirv_module *module, uint32_t at, uint32_t index) {
  return index < length(module, at) ? module->words[at + index] : 0;
}

/* Ids out of range share the slot of id 0, which is wiped after each instruction. */
static definition *find(const spirv_module *module, uint32_t id) {
  return &module->ids[id < module->bound ? id : 0];
}

static definition *find_operand(const spirv_module *module, uint32_t at, uint32_t index) {
  return find(module, operand(module, at, index));
}

/* The position of a string that ends within its instruction, else 0. */
static uint32_t string_at(const spirv_module *module, uint32_t at, uint32_t index) {
  uint32_t words = length(module, at);
  bool ends = index < words && memchr(&module->words[at + index], 0, 4 * (size_t)(words - index));
  return ends ? at + index : 0;
}

static const char *text(const spirv_module *module, uint32_t position) {
  return position ? (const char *)&module->words[position] : "";
}

static uint64_t constant_value(const spirv_module *module, const definition *constant) {
  uint32_t op = opcode(module, constant->at);
  if (op != OP_CONSTANT && op != OP_SPECIAL_CONSTANT) return 0;
  return operand(module, constant->at, 3) | (uint64_t)operand(module, constant->at, 4) << 32;
}

static uint64_t round_up(uint64_t size, uint32_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

static uint64_t lay_out_struct(const spirv_module *module, uint32_t at, bool packed,
                               uint32_t *alignment) {
  uint64_t size = 0;
  for (uint32_t i = 2; i < length(module, at); i++) {
    const definition *member = find_operand(module, at, i);
    if (!member->size) return 0;
    uint32_t step = packed ? 1 : member->alignment;
    size = round_up(size, step) + member->size;
    if (step > *alignment) *alignment = step;
  }
  return round_up(size, *alignment);
}

static uint64_t element_count(const spirv_module *module, uint32_t at) {
  if (opcode(module, at) == OP_ARRAY) return constant_value(module, find_operand(module, at, 3));
  uint32_t lanes = operand(module, at, 3);
  return lanes == 3 ? 4 : lanes;
}

/* A type's parts are defined before it, so nothing here recurses. */
static void define_type(const spirv_module *module, uint32_t at) {
  definition *type = find_operand(module, at, 1);
  const definition *element = find_operand(module, at, 2);
  uint64_t size = 0;
  uint32_t alignment = 1, op = opcode(module, at);
  if (op == OP_BOOL) size = 1;
  if (op == OP_INTEGER || op == OP_FLOAT) size = operand(module, at, 2) / 8;
  if (op == OP_POINTER || op == OP_FORWARD_POINTER) size = 8;
  if ((op == OP_VECTOR || op == OP_ARRAY) && element_count(module, at) <= UINT32_MAX)
    size = element->size * element_count(module, at);
  if (op == OP_STRUCT)
    size = lay_out_struct(module, at, type->flags & IS_PACKED, &alignment);
  else
    alignment = op == OP_ARRAY ? element->alignment : (uint32_t)size;
  type->at = at;
  type->size = size <= UINT32_MAX ? (uint32_t)size : 0;
  type->alignment = alignment ? alignment : 1;
}

static void decorate(spirv_module *module, uint32_t at) {
  definition *target = find_operand(module, at, 1);
  uint32_t value = operand(module, at, 3);
  switch (operand(module, at, 2)) {
  case PACKED: target->flags |= IS_PACKED; break;
  case CONSTANT: target->flags |= IS_CONSTANT; break;
  case ALIGNMENT: target->alignment = value; break;
  case PARAMETER_ATTRIBUTE: target->flags |= value <= BY_VALUE ? 1U << value : 0; break;
  case LINKAGE:
    target->name = string_at(module, at, 3);
    if (operand(module, at, length(module, at) - 1) == 0) target->flags |= IS_EXPORTED;
    break;
  case BUILT_IN:
    if (value == GLOBAL_SIZE || value == GLOBAL_OFFSET || value == GLOBAL_LINEAR_ID)
      module->uses |= OFFLOAD_USES_GLOBAL_SIZE;
    else if (value != GLOBAL_ID && value != WORK_DIMENSIONS)
      module->uses |= OFFLOAD_USES_GROUPS;
    break;
  default: break;
  }
}

static offload_status define_variable(spirv_module *module, uint32_t at) {
  uint32_t storage = operand(module, at, 3);
  if (storage == WORKGROUP) module->uses |= OFFLOAD_USES_GROUPS;
  if (storage != CROSS_WORKGROUP && storage != UNIFORM_CONSTANT) return OFFLOAD_OK;
  const definition *variable = find_operand(module, at, 2);
  if (storage == CROSS_WORKGROUP && !(variable->flags & IS_CONSTANT))
    module->uses |= OFFLOAD_USES_GLOBALS;
  return variable->flags & IS_EXPORTED ? OFFLOAD_APPEND(&module->variables, at) : OFFLOAD_OK;
}

static const char type_list_prefix[] = "kernel_arg_type.";

static offload_status scan_instruction(spirv_module *module, uint32_t at) {
  uint32_t op = opcode(module, at);
  switch (op) {
  case OP_NAME: find_operand(module, at, 1)->name = string_at(module, at, 2); break;
  case OP_STRING: {
    uint32_t string = string_at(module, at, 2);
    if (strncmp(text(module, string), type_list_prefix, sizeof type_list_prefix - 1) == 0 &&
        module->type_lists.count < OFFLOAD_MAX_KERNELS)
      return OFFLOAD_APPEND(&module->type_lists, string);
    break;
  }
  case OP_MEMORY_MODEL:
    module->has_memory_model = true;
    if (operand(module, at, 2) != OPENCL_MEMORY)
      return offload_fail(OFFLOAD_UNSUPPORTED, "it is a shader; only OpenCL kernels are supported");
    if (operand(module, at, 1) != PHYSICAL_64)
      return offload_fail(OFFLOAD_UNSUPPORTED, "it does not use 64-bit addresses");
    break;
  case OP_ENTRY_POINT:
    if (operand(module, at, 1) == KERNEL_MODEL) return OFFLOAD_APPEND(&module->entries, at);
    break;
  case OP_EXECUTION_MODE:
    if (operand(module, at, 2) == LOCAL_SIZE) find_operand(module, at, 1)->local_size = at;
    break;
  case OP_DECORATE: decorate(module, at); break;
  case OP_GROUP_DECORATE:
    for (uint32_t i = 2; i < length(module, at); i++)
      find_operand(module, at, i)->flags |= find_operand(module, at, 1)->flags;
    break;
  case OP_FUNCTION: module->in_function = true; __attribute__((fallthrough));
  case OP_CONSTANT:
  case OP_SPECIAL_CONSTANT: find_operand(module, at, 2)->at = at; break;
  case OP_FUNCTION_END: module->in_function = false; break;
  case OP_CALL: find_operand(module, at, 3)->flags |= IS_CALLED; break;
  case OP_VARIABLE: return define_variable(module, at);
  case OP_EXTENDED:
    if (operand(module, at, 4) == PRINTF) module->uses |= OFFLOAD_USES_PRINTF;
    break;
  default:
    if (op >= OP_VOID && op <= OP_FORWARD_POINTER) define_type(module, at);
    if (op == OP_CONTROL_BARRIER || (op >= OP_FIRST_GROUP && op <= OP_LAST_GROUP) ||
        (op >= OP_FIRST_SUBGROUP && op <= OP_LAST_SUBGROUP))
      module->uses |= OFFLOAD_USES_GROUPS;
  }
  return OFFLOAD_OK;
}

static offload_status damaged(void) {
  return offload_fail(OFFLOAD_INVALID, "the module is truncated or damaged");
}

static offload_status scan(spirv_module *module) {
  for (uint32_t at = HEADER_WORDS; at < module->count; at += length(module, at)) {
    if (!length(module, at) || length(module, at) > module->count - at) return damaged();
    OFFLOAD_TRY(scan_instruction(module, at));
    module->ids[0] = (definition){0};
  }
  if (!module->has_memory_model || module->in_function) return damaged();
  for (uint32_t id = 1; id < module->bound; id++)
    if (module->ids[id].flags & IS_CALLED && opcode(module, module->ids[id].at) != OP_FUNCTION)
      return damaged();
  return OFFLOAD_OK;
}

static offload_type scalar_type(const spirv_module *module, const definition *type) {
  bool real = opcode(module, type->at) == OP_FLOAT;
  if (!real && opcode(module, type->at) != OP_INTEGER) return OFFLOAD_OPAQUE;
  for (offload_type found = real ? OFFLOAD_F16 : OFFLOAD_I8;
       found <= (real ? OFFLOAD_F64 : OFFLOAD_I64); found++)
    if (offload_scalar_size(found) == type->size) return found;
  return OFFLOAD_OPAQUE;
}

static void set_type(const spirv_module *module, const definition *type,
                     offload_parameter *parameter) {
  bool vector = opcode(module, type->at) == OP_VECTOR;
  parameter->type = scalar_type(module, vector ? find_operand(module, type->at, 2) : type);
  parameter->lanes = vector ? operand(module, type->at, 3) : 1;
  parameter->size = type->size ? type->size : 1;
  parameter->alignment = type->alignment;
}

typedef struct spelling {
  char text[64];
} spelling;

/* The module's integers have no sign, and `void *` is a pointer to bytes. llvm-spirv can
 * record each type as it was written, which settles both unless it was a typedef. */
static void spell(offload_parameter *parameter, uint32_t flags, const char *written,
                  spelling *name) {
  size_t stem = strcspn(written, "*,");
  bool pointer = parameter->space != OFFLOAD_BY_VALUE, integer = parameter->type <= OFFLOAD_U64;
  offload_parameter named = *parameter;
  bool known = offload_parse_type(written, stem, &named) && named.size == parameter->size &&
               named.lanes == parameter->lanes;
  if (known && (pointer || named.type < OFFLOAD_BOOL))
    parameter->type = named.type;
  else if (integer && flags & 1U << ZERO_EXTENDED)
    parameter->type++;
  else if (pointer && parameter->type == OFFLOAD_I8 && parameter->lanes == 1)
    parameter->type = OFFLOAD_OPAQUE;
  else
    parameter->either_sign = integer && !(flags & 1U << SIGN_EXTENDED);
  bool is_struct = parameter->type == OFFLOAD_OPAQUE && (!pointer || parameter->size > 1);
  if (stem && stem < sizeof name->text - 3)
    snprintf(name->text, sizeof name->text, "%.*s%s", (int)stem, written, pointer ? " *" : "");
  else
    snprintf(name->text, sizeof name->text, "%s%.0u%s",
             is_struct ? "struct" : offload_scalar_name(parameter->type),
             parameter->lanes > 1 ? parameter->lanes : 0, pointer ? " *" : "");
  parameter->type_name = name->text;
}

static offload_status read_parameter(const spirv_module *module, uint32_t at,
                                     offload_parameter *parameter) {
  const definition *type = find_operand(module, at, 1), *value = find_operand(module, at, 2);
  uint32_t op = opcode(module, type->at), storage = operand(module, type->at, 2);
  parameter->name = text(module, value->name);
  if (op == OP_IMAGE || op == OP_SAMPLER || op == OP_SAMPLED_IMAGE)
    return offload_fail(OFFLOAD_UNSUPPORTED, "images and samplers are not supported");
  if (op == OP_PIPE) return offload_fail(OFFLOAD_UNSUPPORTED, "pipes are not supported");
  if (op == OP_POINTER) {
    if (storage == CROSS_WORKGROUP)
      parameter->space = OFFLOAD_GLOBAL_POINTER;
    else if (storage == UNIFORM_CONSTANT)
      parameter->space = OFFLOAD_CONSTANT_POINTER;
    else if (storage == WORKGROUP)
      parameter->space = OFFLOAD_LOCAL_POINTER;
    else if (storage != FUNCTION || !(value->flags & 1U << BY_VALUE))
      return offload_fail(
          OFFLOAD_INVALID,
          "a pointer must be in the global, constant or local address space, not %s",
          storage == FUNCTION  ? "Function"
          : storage == GENERIC ? "Generic"
                               : "another");
    type = find_operand(module, type->at, 3);
  }
  if (!parameter->space && (!type->size || opcode(module, type->at) == OP_FORWARD_POINTER))
    return offload_fail(OFFLOAD_UNSUPPORTED, "its type is not supported");
  set_type(module, type, parameter);
  if (op == OP_POINTER && value->alignment) parameter->alignment = value->alignment;
  bool reads = !parameter->space || parameter->space == OFFLOAD_CONSTANT_POINTER;
  parameter->access = reads ? OFFLOAD_READ : OFFLOAD_READ_WRITE;
  return OFFLOAD_OK;
}

/* The list in "kernel_arg_type.NAME.float*,int,". */
static const char *written_types(const spirv_module *module, const char *kernel) {
  size_t size = strlen(kernel);
  for (size_t i = 0; i < module->type_lists.count; i++) {
    const char *list = text(module, module->type_lists.items[i]) + sizeof type_list_prefix - 1;
    if (strncmp(list, kernel, size) == 0 && list[size] == '.') return list + size + 1;
  }
  return "";
}

typedef struct kernel_room {
  offload_parameter parameters[OFFLOAD_MAX_PARAMETERS];
  spelling names[OFFLOAD_MAX_PARAMETERS];
} kernel_room;

static offload_status read_kernel(const spirv_module *module, uint32_t entry, kernel_room *room,
                                  offload_interface *interface) {
  const definition *function = find_operand(module, entry, 2);
  offload_signature kernel = {.name = text(module, string_at(module, entry, 3)),
                              .parameters = room->parameters,
                              .uses = module->uses};
  if (!kernel.name[0] || opcode(module, function->at) != OP_FUNCTION) return damaged();
  for (uint32_t axis = 0; axis < 3; axis++)
    kernel.required_group[axis] = operand(module, function->local_size, 3 + axis);
  const char *written = written_types(module, kernel.name);
  /* The scan found the function's end, so this stays inside the module. */
  uint32_t at = function->at + length(module, function->at);
  for (uint32_t seen = 0;; at += length(module, at)) {
    uint32_t op = opcode(module, at), index = kernel.parameter_count;
    if (op != OP_PARAMETER && op != OP_LINE && op != OP_NO_LINE) break;
    if (++seen > 2 * OFFLOAD_MAX_PARAMETERS ||
        (op == OP_PARAMETER && index == OFFLOAD_MAX_PARAMETERS))
      return offload_fail(OFFLOAD_INVALID, "kernel '%s' has too many parameters", kernel.name);
    if (op != OP_PARAMETER) continue;
    offload_parameter *parameter = &room->parameters[kernel.parameter_count++];
    *parameter = (offload_parameter){0};
    offload_status status = read_parameter(module, at, parameter);
    if (status != OFFLOAD_OK)
      return offload_fail(status, "kernel '%s', parameter %u%s%s%s: %s", kernel.name, index + 1,
                          parameter->name[0] ? " (" : "", parameter->name,
                          parameter->name[0] ? ")" : "", offload_error_message());
    spell(parameter, find_operand(module, at, 2)->flags, written, &room->names[index]);
    written += strcspn(written, ",");
    written += *written != 0;
    if (parameter->space == OFFLOAD_LOCAL_POINTER) kernel.uses |= OFFLOAD_USES_GROUPS;
  }
  return offload_interface_add_kernel(interface, &kernel);
}

static offload_status read_variable(const spirv_module *module, uint32_t at,
                                    offload_interface *interface) {
  const definition *value = find_operand(module, at, 2);
  const definition *type = find_operand(module, find_operand(module, at, 1)->at, 3);
  offload_variable variable = {.name = text(module, value->name),
                               .constant = operand(module, at, 3) == UNIFORM_CONSTANT ||
                                           value->flags & IS_CONSTANT,
                               .size = type->size};
  if (!variable.size) return OFFLOAD_OK;
  while ((opcode(module, type->at) == OP_ARRAY || opcode(module, type->at) == OP_VECTOR) &&
         variable.rank < OFFLOAD_MAX_VARIABLE_RANK) {
    variable.shape[variable.rank++] = element_count(module, type->at);
    type = find_operand(module, type->at, 2);
  }
  variable.type = scalar_type(module, type);
  offload_finish_variable(&variable);
  return offload_interface_add_variable(interface, &variable);
}

static offload_status describe(spirv_module *module, offload_interface *interface) {
  OFFLOAD_TRY(scan(module));
  kernel_room *room = malloc(sizeof *room);
  if (!room) return offload_out_of_memory();
  offload_status status = OFFLOAD_OK;
  for (size_t i = 0; i < module->entries.count && status == OFFLOAD_OK; i++)
    status = read_kernel(module, module->entries.items[i], room, interface);
  free(room);
  for (size_t i = 0; i < module->variables.count && status == OFFLOAD_OK; i++)
    status = read_variable(module, module->variables.items[i], interface);
  return status;
}

offload_status offload_spirv_describe(const char *name, const void *bytes, size_t size,
                                      offload_interface *interface) {
  spirv_module module = {.words = bytes, .count = (uint32_t)(size / 4)};
  offload_status status;
  if (size % 4 || size / 4 > UINT32_MAX || module.count < HEADER_WORDS ||
      module.words[0] != MAGIC) {
    status = damaged();
  } else if (module.words[3] > MAX_BOUND) {
    status = offload_fail(OFFLOAD_INVALID, "the module has more than %d ids", MAX_BOUND);
  } else {
    module.bound = module.words[3];
    module.ids = calloc(module.bound + 1, sizeof *module.ids);
    status = module.ids ? describe(&module, interface) : offload_out_of_memory();
  }
  free(module.ids);
  free(module.entries.items);
  free(module.variables.items);
  free(module.type_lists.items);
  if (status == OFFLOAD_OK) return status;
  return offload_fail(status, "cannot load %s as SPIR-V: %s", name, offload_error_message());
}

offload_status offload_spirv_retype(const offload_recipe *recipe, offload_interface *interface) {
  offload_interface own = {0};
  offload_status status =
      offload_spirv_describe(recipe->name, recipe->bytes.bytes, recipe->bytes.size, &own);
  for (uint32_t k = 0; k < own.kernel_count; k++) {
    offload_signature *kernel = &own.kernels[k];
    const offload_signature *analysed = offload_interface_kernel(interface, kernel->name);
    if (!analysed || analysed->parameter_count != kernel->parameter_count) continue;
    kernel->uses = analysed->uses;
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
      ((offload_parameter *)kernel->parameters)[i].access = analysed->parameters[i].access;
  }
  offload_interface_free(interface);
  *interface = own;
  return status;
}
