/* Signatures and variables, from the module and its kernel_arg metadata. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/builtins/builtins.h"
#include "compiler/checks/flatten.h"
#include "compiler/front_end.h"
#include "compiler/images.h"
#include "compiler/ir.h"
#include "compiler/refusals.h"

LLVMValueRef offload_cc_metadata_operand(LLVMValueRef kernel, const char *key, unsigned index) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(kernel));
  unsigned kind = offload_cc_metadata_kind(context, key);
  size_t count;
  LLVMValueMetadataEntry *entries = LLVMGlobalCopyAllMetadata(kernel, &count);
  LLVMValueRef found = NULL;
  for (unsigned i = 0; i < count; i++) {
    if (LLVMValueMetadataEntriesGetKind(entries, i) != kind) continue;
    LLVMValueRef node =
        LLVMMetadataAsValue(context, LLVMValueMetadataEntriesGetMetadata(entries, i));
    if (index < LLVMGetMDNodeNumOperands(node)) found = LLVMGetOperand(node, index);
  }
  LLVMDisposeValueMetadataEntries(entries);
  return found;
}

static const char *metadata_text(LLVMValueRef kernel, const char *key, unsigned index) {
  LLVMValueRef value = offload_cc_metadata_operand(kernel, key, index);
  unsigned length = 0;
  const char *text = value ? LLVMGetMDString(value, &length) : NULL;
  return length ? text : ""; /* LLVM keeps a NUL after each string */
}

/* Reads clang's canonical spellings: "uint*", "float[4]*", "_Atomic(int)*",
 * "float __attribute__((ext_vector_type(4)))". */
static bool parse_base_type(const char *text, offload_parameter *parameter) {
  if (strchr(text, '*') != strrchr(text, '*')) return false;
  while (offload_cc_skip(&text, "const ") || offload_cc_skip(&text, "volatile ") ||
         offload_cc_skip(&text, "_Atomic("))
    continue;
  bool is_unsigned = offload_cc_skip(&text, "unsigned ");
  offload_cc_skip(&text, "signed ");
  const char *vector = strstr(text, "ext_vector_type(");
  char name[32];
  int length =
      snprintf(name, sizeof name, "%s%.*s%.0ld", is_unsigned ? "u" : "", (int)strcspn(text, " *[)"),
               text, vector ? strtol(strchr(vector, '(') + 1, NULL, 10) : 0);
  return length < (int)sizeof name && offload_parse_type(name, (size_t)length, parameter);
}

/* LLVM's integers have no sign. */
static offload_type scalar_type(LLVMTypeRef type) {
  switch (LLVMGetTypeKind(type)) {
  case LLVMHalfTypeKind: return OFFLOAD_F16;
  case LLVMFloatTypeKind: return OFFLOAD_F32;
  case LLVMDoubleTypeKind: return OFFLOAD_F64;
  case LLVMIntegerTypeKind:
    for (offload_type found = OFFLOAD_I8; found <= OFFLOAD_I64; found += 2)
      if (8 * offload_scalar_size(found) == LLVMGetIntTypeWidth(type)) return found;
    return OFFLOAD_OPAQUE;
  default: return OFFLOAD_OPAQUE;
  }
}

static void describe_value(const offload_cc_unit *unit, LLVMTypeRef type, bool named,
                           offload_parameter *parameter) {
  LLVMTargetDataRef layout = LLVMGetModuleDataLayout(unit->module);
  unsigned long long size = LLVMABISizeOfType(layout, type);
  if (named && size == parameter->size) return;
  bool vector = LLVMGetTypeKind(type) == LLVMVectorTypeKind;
  parameter->type = scalar_type(vector ? LLVMGetElementType(type) : type);
  parameter->lanes = vector ? LLVMGetVectorSize(type) : 1;
  parameter->size = size < UINT32_MAX ? (uint32_t)size : UINT32_MAX;
  parameter->alignment = LLVMABIAlignmentOfType(layout, type);
}

static const char *spell_type(LLVMValueRef kernel, unsigned index,
                              const offload_parameter *parameter) {
  const char *written = metadata_text(kernel, "kernel_arg_type", index);
  const char *qualifiers = metadata_text(kernel, "kernel_arg_type_qual", index);
  while (offload_cc_skip(&written, "__global ") || offload_cc_skip(&written, "__constant ") ||
         offload_cc_skip(&written, "__local "))
    continue;
  bool pointer = parameter->space != OFFLOAD_BY_VALUE;
  size_t length = strlen(written);
  bool star = pointer && (!length || written[length - 1] == '*');
  offload_buffer text = {0};
  if (star && parameter->space != OFFLOAD_CONSTANT_POINTER && strstr(qualifiers, "const"))
    offload_buffer_print(&text, "const ");
  if (star && strstr(qualifiers, "volatile")) offload_buffer_print(&text, "volatile ");
  if (length)
    offload_buffer_add(&text, written, length - star);
  else if (!pointer && parameter->type == OFFLOAD_OPAQUE)
    offload_buffer_print(&text, "struct");
  else
    offload_buffer_print(&text, "%s%.0u", offload_scalar_name(parameter->type),
                         parameter->lanes > 1 ? parameter->lanes : 0);
  if (star) offload_buffer_print(&text, " *");
  return text.bytes;
}

static const char *unsupported_kind(LLVMValueRef kernel, unsigned index) {
  const char *type = metadata_text(kernel, "kernel_arg_base_type", index);
  if (strstr(metadata_text(kernel, "kernel_arg_type_qual", index), "pipe")) return "pipes";
  const char *access = metadata_text(kernel, "kernel_arg_access_qual", index);
  if (strstr(type, "_depth_t") || strstr(type, "_msaa_")) return "depth and multi-sample images";
  if ((access[0] && strcmp(access, "none") != 0) || strcmp(type, "sampler_t") == 0)
    return "images and samplers that were compiled elsewhere";
  return strcmp(type, "queue_t") == 0 ? "device queues" : NULL;
}

static offload_status describe_parameter(const offload_cc_unit *unit, LLVMValueRef kernel,
                                         unsigned index, offload_parameter *parameter) {
  LLVMValueRef argument = LLVMGetParam(kernel, index);
  LLVMTypeRef type = LLVMTypeOf(argument);
  *parameter = (offload_parameter){
      .type = OFFLOAD_OPAQUE, .lanes = 1, .size = 1, .alignment = 1, .access = OFFLOAD_READ};
  parameter->name = metadata_text(kernel, "kernel_arg_name", index);
  if (!parameter->name[0]) parameter->name = offload_cc_name(argument);
  const char *unsupported = unsupported_kind(kernel, index);
  if (unsupported)
    return offload_fail(
        OFFLOAD_UNSUPPORTED, "%s: kernel '%s', parameter %u (%s %s): %s are not supported",
        unit->name, offload_cc_name(kernel), index + 1,
        metadata_text(kernel, "kernel_arg_type", index), parameter->name, unsupported);
  bool named = parse_base_type(metadata_text(kernel, "kernel_arg_base_type", index), parameter);
  LLVMAttributeRef by_value = offload_cc_attribute(kernel, index + 1, "byval");
  LLVMAttributeRef alignment = offload_cc_attribute(kernel, index + 1, "align");
  if (by_value || LLVMGetTypeKind(type) != LLVMPointerTypeKind) {
    describe_value(unit, by_value ? LLVMGetTypeAttributeValue(by_value) : type, named, parameter);
  } else {
    unsigned space = LLVMGetPointerAddressSpace(type);
    if (space < OFFLOAD_CC_GLOBAL || space > OFFLOAD_CC_LOCAL)
      return offload_fail(OFFLOAD_INVALID,
                          "%s: kernel '%s', parameter %u (%s): a pointer must be global, "
                          "constant or local",
                          unit->name, offload_cc_name(kernel), index + 1, parameter->name);
    parameter->space = (offload_space)space; /* the two number them alike */
    if (space != OFFLOAD_CC_CONSTANT && offload_cc_may_write(argument))
      parameter->access = OFFLOAD_READ_WRITE;
    if (!named) offload_cc_debug_pointee_size(kernel, index, &parameter->size);
  }
  if (alignment) parameter->alignment = (uint32_t)LLVMGetEnumAttributeValue(alignment);
  parameter->type_name = spell_type(kernel, index, parameter);
  return OFFLOAD_OK;
}

static offload_status describe_structs(offload_cc_unit *unit, LLVMValueRef kernel) {
  uint32_t last = unit->interface.kernel_count - 1;
  const offload_signature *signature = &unit->interface.kernels[last];
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    if (signature->parameters[i].type != OFFLOAD_OPAQUE) continue;
    offload_fields fields = {0};
    offload_cc_debug_fields(kernel, i, &signature->parameters[i], &fields);
    offload_status status = offload_interface_set_fields(&unit->interface, last, i, &fields);
    offload_fields_free(&fields);
    OFFLOAD_TRY(status);
  }
  return OFFLOAD_OK;
}

static offload_status describe_kernel(offload_cc_unit *unit, LLVMValueRef kernel) {
  offload_signature signature = {.name = offload_cc_name(kernel),
                                 .parameter_count = LLVMCountParams(kernel),
                                 .uses = offload_cc_find_uses(kernel)};
  offload_parameter *parameters =
      offload_cc_allocate(signature.parameter_count, sizeof *parameters);
  signature.parameters = parameters;
  offload_status status = OFFLOAD_OK;
  for (unsigned i = 0; i < signature.parameter_count && status == OFFLOAD_OK; i++) {
    status = describe_parameter(unit, kernel, i, &parameters[i]);
    if (parameters[i].space == OFFLOAD_LOCAL_POINTER) signature.uses |= OFFLOAD_USES_GROUPS;
  }
  for (unsigned axis = 0; axis < 3; axis++) {
    LLVMValueRef size = offload_cc_metadata_operand(kernel, "reqd_work_group_size", axis);
    if (size && LLVMIsAConstantInt(size))
      signature.required_group[axis] = (uint32_t)LLVMConstIntGetZExtValue(size);
  }
  if (status == OFFLOAD_OK) status = offload_interface_add_kernel(&unit->interface, &signature);
  free(parameters);
  if (status == OFFLOAD_UNSUPPORTED)
    return offload_interface_refuse(&unit->interface, signature.name, offload_error_message());
  return status == OFFLOAD_OK ? describe_structs(unit, kernel) : status;
}

static void shape_from_type(LLVMTypeRef type, offload_variable *variable) {
  for (LLVMTypeKind kind = LLVMGetTypeKind(type);
       (kind == LLVMArrayTypeKind || kind == LLVMVectorTypeKind) &&
       variable->rank < OFFLOAD_MAX_VARIABLE_RANK;
       kind = LLVMGetTypeKind(type)) {
    bool vector = kind == LLVMVectorTypeKind;
    uint64_t length = vector ? LLVMGetVectorSize(type) : LLVMGetArrayLength(type);
    variable->shape[variable->rank++] = vector && length == 3 ? 4 : length;
    type = LLVMGetElementType(type);
  }
  variable->type = scalar_type(type);
  offload_finish_variable(variable);
}

static offload_status describe_variable(offload_cc_unit *unit, LLVMValueRef global) {
  const char *name = offload_cc_name(global);
  if (strncmp(name, "llvm.", 5) == 0 || strncmp(name, "__spirv_", 8) == 0) return OFFLOAD_OK;
  if (LLVMIsDeclaration(global)) {
    if (!LLVMGetFirstUse(global)) return OFFLOAD_OK;
    return offload_fail(OFFLOAD_COMPILE_FAILED, "%s: variable '%s' is used but not defined",
                        unit->name, name);
  }
  unsigned space = offload_cc_space_of(global);
  LLVMLinkage linkage = LLVMGetLinkage(global);
  if (linkage == LLVMInternalLinkage || linkage == LLVMPrivateLinkage) return OFFLOAD_OK;
  LLVMTypeRef type = LLVMGlobalGetValueType(global);
  offload_variable variable = {
      .name = name,
      .constant = space == OFFLOAD_CC_CONSTANT || LLVMIsGlobalConstant(global),
      .size = LLVMABISizeOfType(LLVMGetModuleDataLayout(unit->module), type)};
  bool shown =
      name[0] && variable.size && (space == OFFLOAD_CC_GLOBAL || space == OFFLOAD_CC_CONSTANT);
  LLVMSetLinkage(global, shown ? LLVMExternalLinkage : LLVMInternalLinkage);
  if (!shown) return OFFLOAD_OK;
  shape_from_type(type, &variable);
  offload_cc_debug_variable(global, &variable);
  return offload_interface_add_variable(&unit->interface, &variable);
}

static bool is_kernel(LLVMValueRef function) {
  return !LLVMIsDeclaration(function) &&
         LLVMGetFunctionCallConv(function) == LLVMSPIRKERNELCallConv;
}

/* Bitcode made at -O0 forbids the optimisation that targets depend on. */
static void prepare_function(LLVMValueRef function) {
  if (LLVMIsDeclaration(function)) return;
  LLVMSetVisibility(function, LLVMDefaultVisibility);
  LLVMSetLinkage(function, is_kernel(function) ? LLVMExternalLinkage : LLVMInternalLinkage);
  if (!offload_cc_attribute(function, LLVMAttributeFunctionIndex, "optnone")) return;
  static const char *const names[] = {"optnone", "noinline"};
  for (size_t i = 0; i < OFFLOAD_LENGTH(names); i++)
    LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                   LLVMGetEnumAttributeKindForName(names[i], strlen(names[i])));
}

offload_status offload_cc_prepare(offload_cc_unit *unit) {
  OFFLOAD_EACH_FUNCTION (function, unit->module) prepare_function(function);
  return offload_cc_promote(unit);
}

offload_status offload_cc_describe(offload_cc_unit *unit) {
  LLVMModuleRef module = unit->module;
  OFFLOAD_TRY(offload_cc_prepare(unit));
  OFFLOAD_TRY(offload_cc_expose_images(unit));
  OFFLOAD_EACH_FUNCTION (function, module)
    if (is_kernel(function)) OFFLOAD_TRY(describe_kernel(unit, function));
  OFFLOAD_TRY(offload_cc_drop_refused(unit));
  for (LLVMValueRef global = LLVMGetFirstGlobal(module); global; global = LLVMGetNextGlobal(global))
    OFFLOAD_TRY(describe_variable(unit, global));
  return offload_cc_keep_only_places(unit);
}
