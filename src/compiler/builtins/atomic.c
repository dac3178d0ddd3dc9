/* Atomics: atomic_NAME and atom_NAME, offload_atomic_add, and those of OpenCL C 2.0. */
#include <string.h>

#include "builtins.h"

static const struct {
  const char *name;
  LLVMAtomicRMWBinOp if_signed, if_unsigned;
  bool by_one;
} UPDATES[] = {
    {"add", LLVMAtomicRMWBinOpAdd, LLVMAtomicRMWBinOpAdd, false},
    {"sub", LLVMAtomicRMWBinOpSub, LLVMAtomicRMWBinOpSub, false},
    {"inc", LLVMAtomicRMWBinOpAdd, LLVMAtomicRMWBinOpAdd, true},
    {"dec", LLVMAtomicRMWBinOpSub, LLVMAtomicRMWBinOpSub, true},
    {"min", LLVMAtomicRMWBinOpMin, LLVMAtomicRMWBinOpUMin, false},
    {"max", LLVMAtomicRMWBinOpMax, LLVMAtomicRMWBinOpUMax, false},
    {"and", LLVMAtomicRMWBinOpAnd, LLVMAtomicRMWBinOpAnd, false},
    {"or", LLVMAtomicRMWBinOpOr, LLVMAtomicRMWBinOpOr, false},
    {"xor", LLVMAtomicRMWBinOpXor, LLVMAtomicRMWBinOpXor, false},
    {"xchg", LLVMAtomicRMWBinOpXchg, LLVMAtomicRMWBinOpXchg, false},
};

static const struct {
  const char *name;
  LLVMAtomicRMWBinOp operation;
} REAL_UPDATES[] = {{"add", LLVMAtomicRMWBinOpFAdd},
                    {"sub", LLVMAtomicRMWBinOpFSub},
                    {"min", LLVMAtomicRMWBinOpFMin},
                    {"max", LLVMAtomicRMWBinOpFMax}};

/* NVPTX has only relaxed atomics, so there the order comes from fences around them. */
static LLVMAtomicOrdering ordering(const offload_cc_builtin *builtin) {
  return builtin->cuda ? LLVMAtomicOrderingMonotonic : LLVMAtomicOrderingSequentiallyConsistent;
}

/* On the host, one thread runs a whole group. */
static bool is_single_threaded(const offload_cc_builtin *builtin) {
  return !builtin->cuda &&
         LLVMGetPointerAddressSpace(LLVMTypeOf(builtin->arguments[0])) == OFFLOAD_CC_LOCAL;
}

static LLVMTypeRef object_type(const offload_cc_builtin *builtin) {
  return offload_cc_type(builtin, builtin->overload.operands[0].type, 1);
}

static LLVMValueRef as_bits(const offload_cc_builtin *builtin, LLVMValueRef value) {
  return LLVMBuildBitCast(builtin->builder, value, offload_cc_bits_type(LLVMTypeOf(value)), "");
}

static LLVMValueRef as_object(const offload_cc_builtin *builtin, LLVMValueRef bits) {
  return LLVMBuildBitCast(builtin->builder, bits, object_type(builtin), "");
}

static LLVMValueRef update(const offload_cc_builtin *builtin, LLVMAtomicRMWBinOp operation,
                           LLVMValueRef value) {
  return LLVMBuildAtomicRMW(builtin->builder, operation, builtin->arguments[0], value,
                            ordering(builtin), is_single_threaded(builtin));
}

static LLVMValueRef exchange(const offload_cc_builtin *builtin, LLVMValueRef value) {
  return as_object(builtin, update(builtin, LLVMAtomicRMWBinOpXchg, as_bits(builtin, value)));
}

/* Gives the old bits, and whether they were replaced. */
static LLVMValueRef compare_exchange(const offload_cc_builtin *builtin, LLVMValueRef expected) {
  return LLVMBuildAtomicCmpXchg(builtin->builder, builtin->arguments[0], as_bits(builtin, expected),
                                as_bits(builtin, builtin->arguments[2]), ordering(builtin),
                                ordering(builtin), is_single_threaded(builtin));
}

static LLVMValueRef generate_update(const offload_cc_builtin *builtin, const char *name,
                                    unsigned count) {
  offload_type type = builtin->overload.operands[0].type;
  if (offload_cc_is_real(type)) {
    if (count != 2 || type == OFFLOAD_F16) return NULL;
    if (strcmp(name, "xchg") == 0) return exchange(builtin, builtin->arguments[1]);
    for (size_t i = 0; i < OFFLOAD_LENGTH(REAL_UPDATES); i++)
      if (strcmp(name, REAL_UPDATES[i].name) == 0)
        return update(builtin, REAL_UPDATES[i].operation, builtin->arguments[1]);
    return NULL;
  }
  if (count == 3 && strcmp(name, "cmpxchg") == 0)
    return LLVMBuildExtractValue(builtin->builder, compare_exchange(builtin, builtin->arguments[1]),
                                 0, "");
  for (size_t i = 0; i < OFFLOAD_LENGTH(UPDATES); i++) {
    if (strcmp(name, UPDATES[i].name) != 0 || count != (UPDATES[i].by_one ? 1 : 2)) continue;
    return update(
        builtin, offload_cc_is_signed(type) ? UPDATES[i].if_signed : UPDATES[i].if_unsigned,
        UPDATES[i].by_one ? offload_cc_integer(object_type(builtin), 1) : builtin->arguments[1]);
  }
  return NULL;
}

static LLVMValueRef generate_compare_exchange(const offload_cc_builtin *builtin) {
  LLVMBuilderRef builder = builtin->builder;
  LLVMValueRef expected = builtin->arguments[1];
  LLVMValueRef pair =
      compare_exchange(builtin, LLVMBuildLoad2(builder, object_type(builtin), expected, ""));
  LLVMBuildStore(builder, as_object(builtin, LLVMBuildExtractValue(builder, pair, 0, "")),
                 expected);
  return LLVMBuildExtractValue(builder, pair, 1, "");
}

/* `count` leaves out the orders and the scope. */
static LLVMValueRef generate_ordered(const offload_cc_builtin *builtin, const char *name,
                                     unsigned count) {
  LLVMBuilderRef builder = builtin->builder;
  LLVMTypeRef bits = offload_cc_bits_type(object_type(builtin));
  if (offload_cc_skip(&name, "fetch_")) return generate_update(builtin, name, count);
  if (count == 3 && offload_cc_skip(&name, "compare_exchange_"))
    return generate_compare_exchange(builtin);
  if (count == 2 && (strcmp(name, "exchange") == 0 || strcmp(name, "store") == 0))
    return exchange(builtin, builtin->arguments[1]);
  if (count == 2 && strcmp(name, "init") == 0)
    return LLVMBuildStore(builder, builtin->arguments[1], builtin->arguments[0]);
  if (count == 1 && strcmp(name, "load") == 0) {
    LLVMValueRef load = LLVMBuildLoad2(builder, bits, builtin->arguments[0], "");
    LLVMSetOrdering(load, ordering(builtin));
    return as_object(builtin, load);
  }
  if (count == 1 && strcmp(name, "flag_test_and_set") == 0)
    return LLVMBuildIsNotNull(builder, exchange(builtin, offload_cc_integer(bits, 1)), "");
  if (count == 1 && strcmp(name, "flag_clear") == 0) return exchange(builtin, LLVMConstNull(bits));
  return NULL;
}

/* Puts a fence on each side of the function's body, unless every order is relaxed. */
static void add_fences(const offload_cc_builtin *builtin, const char *name, unsigned count) {
  LLVMBuilderRef builder = builtin->builder;
  LLVMValueRef order =
      count < builtin->overload.count
          ? builtin->arguments[count]
          : offload_cc_integer(offload_cc_type(builtin, OFFLOAD_I32, 1), __ATOMIC_SEQ_CST);
  if (strcmp(name, "init") == 0) return;
  LLVMBasicBlockRef block = LLVMGetInsertBlock(builder);
  LLVMPositionBuilderBefore(builder, LLVMGetFirstInstruction(block));
  offload_cc_call_library(builtin, "__offload_order", &order);
  LLVMPositionBuilderAtEnd(builder, block);
  offload_cc_call_library(builtin, "__offload_order", &order);
}

LLVMValueRef offload_cc_generate_atomic(offload_cc_builtin *builtin) {
  offload_cc_overload overload = builtin->overload;
  const char *name = overload.name;
  if (!overload.operands[0].pointer || overload.operands[0].lanes != 1) return NULL;
  offload_cc_skip(&name, "offload_");
  if (!offload_cc_skip(&name, "atomic_") && !offload_cc_skip(&name, "atom_")) return NULL;
  LLVMValueRef result = generate_update(builtin, name, overload.count);
  if (result) return result;

  char *suffix = strstr(overload.name, "_explicit");
  if (suffix) *suffix = '\0';
  unsigned count = 1;
  while (count < overload.count && overload.operands[count].type != OFFLOAD_OPAQUE) count++;
  result = generate_ordered(builtin, name, count);
  if (result && builtin->cuda) add_fences(builtin, name, count);
  return result;
}
