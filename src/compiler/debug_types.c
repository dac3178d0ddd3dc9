/* Types from debug information. The C API has no accessors for these nodes, so
 * their operands are read by position, which bitcode compatibility keeps fixed. */
#include <llvm-c/DebugInfo.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/front_end.h"

enum { BASE_TYPE = 3, ELEMENTS = 4, VARIABLE_TYPE = 3, SUBPROGRAM_TYPE = 4, TYPE_LIST = 3 };
enum { MAX_NESTING = 1000 };

static LLVMValueRef operand(LLVMValueRef node, unsigned index) {
  if (!node || !LLVMIsAMDNode(node) || index >= LLVMGetMDNodeNumOperands(node)) return NULL;
  return LLVMGetOperand(node, index);
}

static bool is_kind(LLVMValueRef node, LLVMMetadataKind kind) {
  return node && LLVMGetMetadataKind(LLVMValueAsMetadata(node)) == kind;
}

static uint64_t size_of(LLVMValueRef type) {
  return LLVMDITypeGetSizeInBits(LLVMValueAsMetadata(type)) / 8;
}

/* Typedefs and qualifiers are derived types with no size; a pointer has one. */
static LLVMValueRef resolve(LLVMValueRef type) {
  for (int depth = 0; depth < MAX_NESTING; depth++) {
    if (!is_kind(type, LLVMDIDerivedTypeMetadataKind) || size_of(type)) return type;
    type = operand(type, BASE_TYPE);
  }
  return NULL;
}

static LLVMValueRef as_value(LLVMValueRef owner, LLVMMetadataRef node) {
  return node ? LLVMMetadataAsValue(LLVMGetTypeContext(LLVMTypeOf(owner)), node) : NULL;
}

static LLVMValueRef parameter_type(LLVMValueRef kernel, unsigned index) {
  LLVMValueRef subprogram = as_value(kernel, LLVMGetSubprogram(kernel));
  LLVMValueRef types = operand(operand(subprogram, SUBPROGRAM_TYPE), TYPE_LIST);
  return resolve(operand(types, index + 1));
}

void offload_cc_debug_pointee_size(LLVMValueRef kernel, unsigned index, uint32_t *size) {
  LLVMValueRef pointee = resolve(operand(parameter_type(kernel, index), BASE_TYPE));
  if (pointee && size_of(pointee) && size_of(pointee) <= UINT32_MAX)
    *size = (uint32_t)size_of(pointee);
}

static bool read_scalar(LLVMValueRef type, offload_type *scalar) {
  size_t length = 0;
  const char *name = LLVMDITypeGetName(LLVMValueAsMetadata(type), &length);
  bool is_unsigned = length > 9 && strncmp(name, "unsigned ", 9) == 0;
  offload_parameter parsed;
  if (!offload_parse_type(name + (is_unsigned ? 9 : 0), length - (is_unsigned ? 9 : 0), &parsed))
    return false;
  *scalar = (offload_type)(parsed.type + is_unsigned);
  return true;
}

static bool add_field(offload_fields *fields, offload_field field) {
  return fields->count < OFFLOAD_MAX_FIELDS && offload_fields_add(fields, &field) == OFFLOAD_OK;
}

static bool add_type(offload_fields *fields, LLVMValueRef type, offload_field field, int depth);

/* Each dimension is an array of the next. `field` has the size of the whole. */
static bool add_array(offload_fields *fields, LLVMValueRef array, offload_field field, int depth) {
  LLVMValueRef range;
  for (unsigned i = 0; (range = operand(operand(array, ELEMENTS), i)); i++, depth++) {
    LLVMValueRef count = operand(range, 0);
    field.kind = OFFLOAD_ARRAY_FIELD;
    field.count = field.size && count && LLVMIsAConstantInt(count)
                      ? (uint32_t)LLVMConstIntGetZExtValue(count)
                      : 0;
    if (!add_field(fields, field)) return false;
    field = (offload_field){.size = field.count ? field.size / field.count : 0};
  }
  return add_type(fields, operand(array, BASE_TYPE), field, depth);
}

static uint32_t offset_of(LLVMValueRef member) {
  return (uint32_t)(LLVMDITypeGetOffsetInBits(LLVMValueAsMetadata(member)) / 8);
}

static bool add_struct(offload_fields *fields, LLVMValueRef type, offload_field field, int depth) {
  size_t index = fields->count;
  field.kind = OFFLOAD_STRUCT_FIELD;
  if (!add_field(fields, field)) return false;
  uint32_t first_byte_users = 0;
  LLVMValueRef member;
  for (unsigned i = 0; (member = operand(operand(type, ELEMENTS), i)); i++) {
    if (!is_kind(member, LLVMDIDerivedTypeMetadataKind)) continue; /* a type declared inside */
    size_t length = 0;
    const char *name = LLVMDITypeGetName(LLVMValueAsMetadata(member), &length);
    offload_field part = {.name = length ? (char *)name : NULL, .offset = offset_of(member)};
    if (!add_type(fields, operand(member, BASE_TYPE), part, depth + 1)) return false;
    fields->items[index].count++;
    first_byte_users += !part.offset && size_of(member);
  }
  /* The C API does not give a type's tag. */
  if (first_byte_users > 1) fields->items[index].kind = OFFLOAD_UNION_FIELD;
  return true;
}

/* `field` has its name and offset. */
static bool add_type(offload_fields *fields, LLVMValueRef type, offload_field field, int depth) {
  type = resolve(type);
  bool composite = is_kind(type, LLVMDICompositeTypeMetadataKind),
       basic = is_kind(type, LLVMDIBasicTypeMetadataKind);
  if (!(composite || basic || is_kind(type, LLVMDIDerivedTypeMetadataKind))) return false;
  if (depth > OFFLOAD_MAX_FIELD_DEPTH || size_of(type) > UINT32_MAX) return false;
  field.size = (uint32_t)size_of(type);
  if (!composite) {
    if (!basic || !read_scalar(type, &field.type)) field.type = OFFLOAD_OPAQUE;
    return add_field(fields, field);
  }
  if (is_kind(operand(operand(type, ELEMENTS), 0), LLVMDISubrangeMetadataKind))
    return add_array(fields, type, field, depth);
  LLVMValueRef enumerated = operand(type, BASE_TYPE);
  return enumerated ? add_type(fields, enumerated, field, depth + 1)
                    : add_struct(fields, type, field, depth);
}

void offload_cc_debug_fields(LLVMValueRef kernel, unsigned index,
                             const offload_parameter *parameter, offload_fields *fields) {
  LLVMValueRef type = parameter_type(kernel, index);
  if (parameter->space != OFFLOAD_BY_VALUE) type = operand(type, BASE_TYPE);
  if (!add_type(fields, type, (offload_field){0}, 0) ||
      !offload_fields_finish(fields, parameter->size))
    offload_fields_free(fields);
}

static bool add_dimensions(LLVMValueRef array, offload_variable *variable) {
  bool vector = LLVMDITypeGetFlags(LLVMValueAsMetadata(array)) & LLVMDIFlagVector;
  LLVMValueRef range;
  for (unsigned i = 0; (range = operand(operand(array, ELEMENTS), i)); i++) {
    if (!is_kind(range, LLVMDISubrangeMetadataKind)) break; /* an enumeration */
    LLVMValueRef count = operand(range, 0);
    if (!count || !LLVMIsAConstantInt(count) || variable->rank == OFFLOAD_MAX_VARIABLE_RANK)
      return false;
    uint64_t length = LLVMConstIntGetZExtValue(count);
    variable->shape[variable->rank++] = vector && length == 3 ? 4 : length;
  }
  return true;
}

void offload_cc_debug_variable(LLVMValueRef global, offload_variable *variable) {
  size_t count;
  LLVMValueMetadataEntry *entries = LLVMGlobalCopyAllMetadata(global, &count);
  LLVMValueRef type = NULL;
  for (unsigned i = 0; i < count; i++) {
    LLVMMetadataRef node = LLVMValueMetadataEntriesGetMetadata(entries, i);
    if (LLVMGetMetadataKind(node) != LLVMDIGlobalVariableExpressionMetadataKind) continue;
    node = LLVMDIGlobalVariableExpressionGetVariable(node);
    type = resolve(operand(as_value(global, node), VARIABLE_TYPE));
  }
  LLVMDisposeValueMetadataEntries(entries);
  offload_variable found = *variable;
  found.rank = 0;
  for (int depth = 0; depth < MAX_NESTING && is_kind(type, LLVMDICompositeTypeMetadataKind);
       depth++) {
    if (!add_dimensions(type, &found)) return;
    type = resolve(operand(type, BASE_TYPE));
  }
  if (!is_kind(type, LLVMDIBasicTypeMetadataKind) || !read_scalar(type, &found.type)) return;
  if (!found.rank) found.shape[found.rank++] = 1;
  *variable = found;
}
