#include "core/program/spirv.h"

#include <spirv/unified1/OpenCL.std.h>
#include <stdio.h>

#include "language/spirv.h"

enum {
  IS_ZERO_EXTENDED = 1 << SpvFunctionParameterAttributeZext,
  IS_SIGN_EXTENDED = 1 << SpvFunctionParameterAttributeSext,
  IS_BY_VALUE = 1 << SpvFunctionParameterAttributeByVal,
  IS_PACKED = 1 << 3,
  IS_CONSTANT = 1 << 4,
  IS_CALLED = 1 << 5,
  IS_EXPORTED = 1 << 6
};

/* What is known of one id. */
typedef struct definition {
  const uint32_t *at, *local_size; /* instructions */
  const char *name;
  uint32_t flags;
  uint32_t size, alignment; /* of a type; a size of 0 is unknown or past 4 GiB */
} definition;

typedef struct spirv_module {
  offload_spirv code;
  definition *ids;
  OFFLOAD_LIST(const uint32_t *) entries, variables;
  OFFLOAD_LIST(const char *) type_lists;
  uint32_t uses;
  bool has_memory_model, in_function;
} spirv_module;

/* Ids out of range share the slot of id 0, which is wiped after each instruction. */
static definition *find_operand(const spirv_module *module, const uint32_t *at, uint32_t index) {
  uint32_t id = spirv_operand(at, index);
  return &module->ids[id < module->code.bound ? id : 0];
}

static const char *name_of(const definition *value) { return value->name ? value->name : ""; }

static uint64_t constant_value(const definition *constant) {
  uint32_t op = spirv_opcode(constant->at);
  if (op != SpvOpConstant && op != SpvOpSpecConstant) return 0;
  return spirv_operand(constant->at, 3) | (uint64_t)spirv_operand(constant->at, 4) << 32;
}

static uint64_t round_up(uint64_t size, uint32_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

static uint64_t lay_out_struct(const spirv_module *module, const uint32_t *at, bool packed,
                               uint32_t *alignment) {
  uint64_t size = 0;
  for (uint32_t i = 2; i < spirv_length(at); i++) {
    const definition *member = find_operand(module, at, i);
    if (!member->size) return 0;
    uint32_t step = packed ? 1 : member->alignment;
    size = round_up(size, step) + member->size;
    if (step > *alignment) *alignment = step;
  }
  return round_up(size, *alignment);
}

static uint64_t element_count(const spirv_module *module, const uint32_t *at) {
  if (spirv_opcode(at) == SpvOpTypeArray) return constant_value(find_operand(module, at, 3));
  uint32_t lanes = spirv_operand(at, 3);
  return lanes == 3 ? 4 : lanes;
}

/* A type's parts are defined before it, so nothing here recurses. */
static void define_type(const spirv_module *module, const uint32_t *at) {
  definition *type = find_operand(module, at, 1);
  const definition *element = find_operand(module, at, 2);
  uint64_t size = 0;
  uint32_t alignment = 1, op = spirv_opcode(at);
  if (op == SpvOpTypeBool) size = 1;
  if (op == SpvOpTypeInt || op == SpvOpTypeFloat) size = spirv_operand(at, 2) / 8;
  if (op == SpvOpTypePointer || op == SpvOpTypeForwardPointer) size = 8;
  if ((op == SpvOpTypeVector || op == SpvOpTypeArray) && element_count(module, at) <= UINT32_MAX)
    size = element->size * element_count(module, at);
  if (op == SpvOpTypeStruct)
    size = lay_out_struct(module, at, type->flags & IS_PACKED, &alignment);
  else
    alignment = op == SpvOpTypeArray ? element->alignment : (uint32_t)size;
  type->at = at;
  type->size = size <= UINT32_MAX ? (uint32_t)size : 0;
  type->alignment = alignment ? alignment : 1;
}

static void decorate(spirv_module *module, const uint32_t *at) {
  definition *target = find_operand(module, at, 1);
  uint32_t value = spirv_operand(at, 3);
  switch (spirv_operand(at, 2)) {
  case SpvDecorationCPacked: target->flags |= IS_PACKED; break;
  case SpvDecorationConstant: target->flags |= IS_CONSTANT; break;
  case SpvDecorationAlignment: target->alignment = value; break;
  case SpvDecorationFuncParamAttr:
    target->flags |= value <= SpvFunctionParameterAttributeByVal ? 1U << value : 0;
    break;
  case SpvDecorationLinkageAttributes:
    target->name = spirv_string(at, 3);
    if (spirv_operand(at, spirv_length(at) - 1) == SpvLinkageTypeExport)
      target->flags |= IS_EXPORTED;
    break;
  case SpvDecorationBuiltIn:
    if (value == SpvBuiltInGlobalSize || value == SpvBuiltInGlobalOffset ||
        value == SpvBuiltInGlobalLinearId)
      module->uses |= OFFLOAD_USES_GLOBAL_SIZE;
    else if (value != SpvBuiltInGlobalInvocationId && value != SpvBuiltInWorkDim)
      module->uses |= OFFLOAD_USES_GROUPS;
    break;
  default: break;
  }
}

static offload_status define_variable(spirv_module *module, const uint32_t *at) {
  uint32_t storage = spirv_operand(at, 3);
  if (storage == SpvStorageClassWorkgroup) module->uses |= OFFLOAD_USES_GROUPS;
  if (storage != SpvStorageClassCrossWorkgroup && storage != SpvStorageClassUniformConstant)
    return OFFLOAD_OK;
  const definition *variable = find_operand(module, at, 2);
  if (storage == SpvStorageClassCrossWorkgroup && !(variable->flags & IS_CONSTANT))
    module->uses |= OFFLOAD_USES_GLOBALS;
  return variable->flags & IS_EXPORTED ? OFFLOAD_APPEND(&module->variables, at) : OFFLOAD_OK;
}

static const char type_list_prefix[] = "kernel_arg_type.";

static offload_status scan_instruction(spirv_module *module, const uint32_t *at) {
  uint32_t op = spirv_opcode(at);
  switch (op) {
  case SpvOpName: find_operand(module, at, 1)->name = spirv_string(at, 2); break;
  case SpvOpString: {
    const char *string = spirv_string(at, 2);
    if (strncmp(string, type_list_prefix, sizeof type_list_prefix - 1) == 0 &&
        module->type_lists.count < OFFLOAD_MAX_KERNELS)
      return OFFLOAD_APPEND(&module->type_lists, string);
    break;
  }
  case SpvOpMemoryModel:
    module->has_memory_model = true;
    if (spirv_operand(at, 2) != SpvMemoryModelOpenCL)
      return offload_fail(OFFLOAD_UNSUPPORTED, "it is a shader; only OpenCL kernels are supported");
    if (spirv_operand(at, 1) != SpvAddressingModelPhysical64)
      return offload_fail(OFFLOAD_UNSUPPORTED, "it does not use 64-bit addresses");
    break;
  case SpvOpEntryPoint:
    if (spirv_operand(at, 1) == SpvExecutionModelKernel)
      return OFFLOAD_APPEND(&module->entries, at);
    break;
  case SpvOpExecutionMode:
    if (spirv_operand(at, 2) == SpvExecutionModeLocalSize)
      find_operand(module, at, 1)->local_size = at;
    break;
  case SpvOpDecorate: decorate(module, at); break;
  case SpvOpGroupDecorate:
    for (uint32_t i = 2; i < spirv_length(at); i++)
      find_operand(module, at, i)->flags |= find_operand(module, at, 1)->flags;
    break;
  case SpvOpFunction: module->in_function = true; __attribute__((fallthrough));
  case SpvOpConstant:
  case SpvOpSpecConstant: find_operand(module, at, 2)->at = at; break;
  case SpvOpFunctionEnd: module->in_function = false; break;
  case SpvOpFunctionCall: find_operand(module, at, 3)->flags |= IS_CALLED; break;
  case SpvOpVariable: return define_variable(module, at);
  case SpvOpExtInst:
    if (spirv_operand(at, 4) == OpenCLstd_Printf) module->uses |= OFFLOAD_USES_PRINTF;
    break;
  default:
    if (op >= SpvOpTypeVoid && op <= SpvOpTypeForwardPointer) define_type(module, at);
    if (op == SpvOpControlBarrier || (op >= SpvOpGroupAsyncCopy && op <= SpvOpGroupSMax) ||
        (op >= SpvOpGroupNonUniformElect && op <= SpvOpGroupNonUniformQuadSwap))
      module->uses |= OFFLOAD_USES_GROUPS;
  }
  return OFFLOAD_OK;
}

static offload_status scan(spirv_module *module) {
  OFFLOAD_SPIRV_EACH (at, module->code.first, module->code.end) {
    OFFLOAD_TRY(scan_instruction(module, at));
    module->ids[0] = (definition){0};
  }
  if (!module->has_memory_model || module->in_function) return offload_spirv_damaged();
  for (uint32_t id = 1; id < module->code.bound; id++)
    if (module->ids[id].flags & IS_CALLED && spirv_opcode(module->ids[id].at) != SpvOpFunction)
      return offload_spirv_damaged();
  return OFFLOAD_OK;
}

static offload_type scalar_type(const definition *type) {
  bool real = spirv_opcode(type->at) == SpvOpTypeFloat;
  if (!real && spirv_opcode(type->at) != SpvOpTypeInt) return OFFLOAD_OPAQUE;
  for (offload_type found = real ? OFFLOAD_F16 : OFFLOAD_I8;
       found <= (real ? OFFLOAD_F64 : OFFLOAD_I64); found++)
    if (offload_scalar_size(found) == type->size) return found;
  return OFFLOAD_OPAQUE;
}

static void set_type(const spirv_module *module, const definition *type,
                     offload_parameter *parameter) {
  bool vector = spirv_opcode(type->at) == SpvOpTypeVector;
  parameter->type = scalar_type(vector ? find_operand(module, type->at, 2) : type);
  parameter->lanes = vector ? spirv_operand(type->at, 3) : 1;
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
  else if (integer && flags & IS_ZERO_EXTENDED)
    parameter->type++;
  else if (pointer && parameter->type == OFFLOAD_I8 && parameter->lanes == 1)
    parameter->type = OFFLOAD_OPAQUE;
  else
    parameter->either_sign = integer && !(flags & IS_SIGN_EXTENDED);
  bool is_struct = parameter->type == OFFLOAD_OPAQUE && (!pointer || parameter->size > 1);
  if (stem && stem < sizeof name->text - 3)
    snprintf(name->text, sizeof name->text, "%.*s%s", (int)stem, written, pointer ? " *" : "");
  else
    snprintf(name->text, sizeof name->text, "%s%.0u%s",
             is_struct ? "struct" : offload_scalar_name(parameter->type),
             parameter->lanes > 1 ? parameter->lanes : 0, pointer ? " *" : "");
  parameter->type_name = name->text;
}

static offload_status read_parameter(const spirv_module *module, const uint32_t *at,
                                     offload_parameter *parameter) {
  const definition *type = find_operand(module, at, 1), *value = find_operand(module, at, 2);
  uint32_t op = spirv_opcode(type->at), storage = spirv_operand(type->at, 2);
  parameter->name = name_of(value);
  if (op == SpvOpTypeImage || op == SpvOpTypeSampler || op == SpvOpTypeSampledImage)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "images and samplers that were compiled elsewhere are not supported");
  if (op == SpvOpTypePipe) return offload_fail(OFFLOAD_UNSUPPORTED, "pipes are not supported");
  if (op == SpvOpTypePointer) {
    if (storage == SpvStorageClassCrossWorkgroup)
      parameter->space = OFFLOAD_GLOBAL_POINTER;
    else if (storage == SpvStorageClassUniformConstant)
      parameter->space = OFFLOAD_CONSTANT_POINTER;
    else if (storage == SpvStorageClassWorkgroup)
      parameter->space = OFFLOAD_LOCAL_POINTER;
    else if (storage != SpvStorageClassFunction || !(value->flags & IS_BY_VALUE))
      return offload_fail(
          OFFLOAD_INVALID,
          "a pointer must be in the global, constant or local address space, not %s",
          storage == SpvStorageClassFunction  ? "Function"
          : storage == SpvStorageClassGeneric ? "Generic"
                                              : "another");
    type = find_operand(module, type->at, 3);
  }
  if (!parameter->space && (!type->size || spirv_opcode(type->at) == SpvOpTypeForwardPointer))
    return offload_fail(OFFLOAD_UNSUPPORTED, "its type is not supported");
  set_type(module, type, parameter);
  if (op == SpvOpTypePointer && value->alignment) parameter->alignment = value->alignment;
  bool reads = !parameter->space || parameter->space == OFFLOAD_CONSTANT_POINTER;
  parameter->access = reads ? OFFLOAD_READ : OFFLOAD_READ_WRITE;
  return OFFLOAD_OK;
}

/* The list in "kernel_arg_type.NAME.float*,int,". */
static const char *written_types(const spirv_module *module, const char *kernel) {
  size_t size = strlen(kernel);
  for (size_t i = 0; i < module->type_lists.count; i++) {
    const char *list = module->type_lists.items[i] + sizeof type_list_prefix - 1;
    if (strncmp(list, kernel, size) == 0 && list[size] == '.') return list + size + 1;
  }
  return "";
}

typedef struct kernel_room {
  offload_parameter parameters[OFFLOAD_MAX_PARAMETERS];
  spelling names[OFFLOAD_MAX_PARAMETERS];
} kernel_room;

static offload_status read_kernel(const spirv_module *module, const uint32_t *entry,
                                  kernel_room *room, offload_interface *interface) {
  const definition *function = find_operand(module, entry, 2);
  offload_signature kernel = {
      .name = spirv_string(entry, 3), .parameters = room->parameters, .uses = module->uses};
  if (!kernel.name[0] || spirv_opcode(function->at) != SpvOpFunction)
    return offload_spirv_damaged();
  for (uint32_t axis = 0; axis < 3; axis++)
    kernel.required_group[axis] = spirv_operand(function->local_size, 3 + axis);
  const char *written = written_types(module, kernel.name);
  uint32_t seen = 0;
  OFFLOAD_SPIRV_EACH (at, function->at + spirv_length(function->at), module->code.end) {
    uint32_t op = spirv_opcode(at), index = kernel.parameter_count;
    if (op != SpvOpFunctionParameter && op != SpvOpLine && op != SpvOpNoLine) break;
    if (++seen > 2 * OFFLOAD_MAX_PARAMETERS ||
        (op == SpvOpFunctionParameter && index == OFFLOAD_MAX_PARAMETERS))
      return offload_fail(OFFLOAD_INVALID, "kernel '%s' has too many parameters", kernel.name);
    if (op != SpvOpFunctionParameter) continue;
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

static offload_status read_variable(const spirv_module *module, const uint32_t *at,
                                    offload_interface *interface) {
  const definition *value = find_operand(module, at, 2);
  const definition *type = find_operand(module, find_operand(module, at, 1)->at, 3);
  offload_variable variable = {.name = name_of(value),
                               .constant = spirv_operand(at, 3) == SpvStorageClassUniformConstant ||
                                           value->flags & IS_CONSTANT,
                               .size = type->size};
  if (!variable.size) return OFFLOAD_OK;
  while ((spirv_opcode(type->at) == SpvOpTypeArray || spirv_opcode(type->at) == SpvOpTypeVector) &&
         variable.rank < OFFLOAD_MAX_VARIABLE_RANK) {
    variable.shape[variable.rank++] = element_count(module, type->at);
    type = find_operand(module, type->at, 2);
  }
  variable.type = scalar_type(type);
  offload_finish_variable(&variable);
  return offload_interface_add_variable(interface, &variable);
}

static offload_status describe(spirv_module *module, offload_interface *interface) {
  module->ids = calloc(module->code.bound + 1, sizeof *module->ids);
  if (!module->ids) return offload_out_of_memory();
  OFFLOAD_TRY(scan(module));
  kernel_room *room = malloc(sizeof *room);
  if (!room) return offload_out_of_memory();
  offload_status status = OFFLOAD_OK;
  for (size_t i = 0; i < module->entries.count && status == OFFLOAD_OK; i++) {
    const uint32_t *entry = module->entries.items[i];
    status = read_kernel(module, entry, room, interface);
    if (status == OFFLOAD_UNSUPPORTED)
      status = offload_interface_refuse(interface, spirv_string(entry, 3), offload_error_message());
  }
  free(room);
  if (status == OFFLOAD_OK && interface->refusals.count && !interface->kernel_count)
    return offload_fail(OFFLOAD_UNSUPPORTED, "%s", interface->refusals.items[0].reason);
  for (size_t i = 0; i < module->variables.count && status == OFFLOAD_OK; i++)
    status = read_variable(module, module->variables.items[i], interface);
  return status;
}

offload_status offload_spirv_describe(const char *name, const void *bytes, size_t size,
                                      offload_interface *interface) {
  spirv_module module = {0};
  offload_status status = offload_spirv_open(bytes, size, &module.code);
  if (status == OFFLOAD_OK) status = describe(&module, interface);
  free(module.ids);
  free(module.entries.items);
  free(module.variables.items);
  free(module.type_lists.items);
  if (status == OFFLOAD_OK) return status;
  return offload_fail(status, "cannot load %s as SPIR-V: %s", name, offload_error_message());
}

offload_status offload_spirv_match_hidden(offload_interface *interface, uint32_t kernel,
                                          const offload_signature *compiled) {
  uint32_t hidden = compiled->parameter_count - offload_own_parameter_count(compiled);
  return hidden ? offload_interface_add_hidden(interface, kernel, hidden > 2) : OFFLOAD_OK;
}

offload_status offload_spirv_retype(const offload_recipe *recipe, offload_interface *interface) {
  offload_interface own = {0};
  offload_status status =
      offload_spirv_describe(recipe->name, recipe->bytes.bytes, recipe->bytes.size, &own);
  for (size_t i = 0; i < interface->refusals.count && status == OFFLOAD_OK; i++) {
    const offload_refusal *refusal = &interface->refusals.items[i];
    const offload_signature *kernel = offload_interface_kernel(&own, refusal->kernel);
    if (!kernel) continue;
    offload_interface_remove_kernel(&own, (uint32_t)(kernel - own.kernels));
    status = offload_interface_refuse(&own, refusal->kernel, refusal->reason);
  }
  for (uint32_t k = 0; k < own.kernel_count && status == OFFLOAD_OK; k++) {
    offload_signature *kernel = &own.kernels[k];
    const offload_signature *analysed = offload_interface_kernel(interface, kernel->name);
    if (!analysed || offload_own_parameter_count(analysed) != offload_own_parameter_count(kernel))
      continue;
    kernel->uses = analysed->uses;
    for (uint32_t i = 0; i < offload_own_parameter_count(kernel); i++)
      ((offload_parameter *)kernel->parameters)[i].access = analysed->parameters[i].access;
    status = offload_checks_copy(&own.checks[k], &interface->checks[analysed - interface->kernels]);
    if (status == OFFLOAD_OK) status = offload_spirv_match_hidden(&own, k, analysed);
  }
  offload_interface_free(interface);
  *interface = own;
  return status;
}
