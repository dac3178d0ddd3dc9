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

void offload_cc_debug_pointee_size(LLVMValueRef kernel, unsigned index, uint32_t *size) {
  LLVMValueRef subprogram = as_value(kernel, LLVMGetSubprogram(kernel));
  LLVMValueRef types = operand(operand(subprogram, SUBPROGRAM_TYPE), TYPE_LIST);
  LLVMValueRef pointee = resolve(operand(resolve(operand(types, index + 1)), BASE_TYPE));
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
