/* Lowers each call of printf to code that writes a record of language/channel_layout.h. */
#include <string.h>

#include "builtins.h"
#include "language/channel_layout.h"

static LLVMValueRef word(const offload_cc_builtin *builtin, uint64_t value) {
  return offload_cc_integer(offload_cc_type(builtin, OFFLOAD_U64, 1), value);
}

const char *offload_cc_literal_text(LLVMValueRef format) {
  /* A typed pointer to a literal is the address of its element 0. */
  if (LLVMIsAConstantExpr(format) && LLVMGetNumOperands(format) == 3 &&
      LLVMIsNull(LLVMGetOperand(format, 1)) && LLVMIsNull(LLVMGetOperand(format, 2)))
    format = LLVMGetOperand(format, 0);
  if (!LLVMIsAGlobalVariable(format) || LLVMIsDeclaration(format)) return NULL;
  LLVMValueRef text = LLVMGetInitializer(format);
  if (!LLVMIsAConstantDataSequential(text) || !LLVMIsConstantString(text)) return NULL;
  size_t size;
  const char *bytes = LLVMGetAsString(text, &size);
  return memchr(bytes, '\0', size) ? bytes : NULL;
}

/* The letter of the conversion that takes argument `index`, from 1, or NUL. */
static char conversion_letter(const char *format, unsigned index) {
  while ((format = strchr(format, '%'))) {
    format += 1 + strcspn(format + 1, "%aAcdeEfFgGiopsuxX");
    if (!*format || (*format != '%' && --index == 0)) return *format;
    format++;
  }
  return '\0';
}

bool offload_cc_prints_text(LLVMValueRef call, unsigned index) {
  LLVMTypeRef type = LLVMTypeOf(LLVMGetOperand(call, index));
  if (LLVMGetTypeKind(type) != LLVMPointerTypeKind) return false;
  if (LLVMGetPointerAddressSpace(type) != OFFLOAD_CC_CONSTANT) return false;
  const char *format = offload_cc_literal_text(LLVMGetOperand(call, 0));
  return index == 0 || !format || conversion_letter(format, index) == 's';
}

static LLVMValueRef write_word(const offload_cc_builtin *builtin, LLVMValueRef place,
                               LLVMValueRef value) {
  return offload_cc_call_library(builtin, "__offload_print_word", (LLVMValueRef[]){place, value});
}

static LLVMValueRef write_number(const offload_cc_builtin *builtin, LLVMValueRef place,
                                 LLVMValueRef value) {
  LLVMBuilderRef builder = builtin->builder;
  LLVMTypeRef words = offload_cc_type(builtin, OFFLOAD_U64, 1);
  if (offload_cc_is_pointer(value)) value = LLVMBuildPtrToInt(builder, value, words, "");
  LLVMTypeRef type = offload_cc_lane_type(LLVMTypeOf(value));
  bool real = LLVMGetTypeKind(type) != LLVMIntegerTypeKind;
  unsigned count = offload_cc_lane_count(LLVMTypeOf(value));
  uint64_t tag = real ? OFFLOAD_ITEM_TAG(OFFLOAD_ITEM_REAL, 64, count)
                      : OFFLOAD_ITEM_TAG(OFFLOAD_ITEM_INTEGER, LLVMGetIntTypeWidth(type), count);
  place = write_word(builtin, place, word(builtin, tag));
  for (unsigned i = 0; i < count; i++) {
    LLVMValueRef lane = offload_cc_get_lane(builtin, value, i);
    if (real) lane = LLVMBuildFPCast(builder, lane, offload_cc_type(builtin, OFFLOAD_F64, 1), "");
    place = write_word(builtin, place, LLVMBuildZExtOrBitCast(builder, lane, words, ""));
  }
  return place;
}

static LLVMValueRef lower_call(const offload_cc_builtin *builtin, LLVMValueRef call) {
  unsigned count = LLVMGetNumArgOperands(call);
  LLVMValueRef size = word(builtin, 1 + count);
  for (unsigned i = 0; i < count; i++) {
    LLVMValueRef value = LLVMGetOperand(call, i);
    LLVMValueRef words = offload_cc_prints_text(call, i)
                             ? offload_cc_call_library(builtin, "__offload_text_words", &value)
                             : word(builtin, offload_cc_lane_count(LLVMTypeOf(value)));
    size = LLVMBuildAdd(builtin->builder, size, words, "");
  }
  LLVMValueRef place = offload_cc_call_library(builtin, "__offload_print_begin", &size);
  for (unsigned i = 0; i < count; i++) {
    LLVMValueRef value = LLVMGetOperand(call, i);
    place = offload_cc_prints_text(call, i)
                ? offload_cc_call_library(builtin, "__offload_print_text",
                                          (LLVMValueRef[]){place, value})
                : write_number(builtin, place, value);
  }
  return offload_cc_call_library(builtin, "__offload_print_end", (LLVMValueRef[]){place, size});
}

offload_status offload_cc_lower_printf(offload_cc_builtin *builtin) {
  LLVMValueRef function = LLVMGetNamedFunction(builtin->unit->module, "printf");
  if (!function || !LLVMIsDeclaration(function)) return OFFLOAD_OK;
  for (LLVMUseRef use; (use = LLVMGetFirstUse(function));) {
    LLVMValueRef call = LLVMIsACallInst(LLVMGetUser(use));
    if (!call || LLVMGetNumArgOperands(call) == 0 || !offload_cc_prints_text(call, 0))
      return offload_fail(OFFLOAD_COMPILE_FAILED, "%s: printf needs a format in constant memory",
                          builtin->unit->name);
    LLVMPositionBuilderBefore(builtin->builder, call);
    offload_cc_replace(call, lower_call(builtin, call));
  }
  LLVMDeleteFunction(function);
  return OFFLOAD_OK;
}
