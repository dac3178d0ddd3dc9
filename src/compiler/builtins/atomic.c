/* Atomics: atomic_NAME and atom_NAME, offload_atomic_add, and those of OpenCL C 2.0. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "builtins.h"

/* The values of OpenCL C's memory_scope. */
enum { DEVICE_SCOPE = 2, SYSTEM_SCOPE = 3 };

/* The first architecture with atomics of system scope. */
enum { SCOPED_ARCHITECTURE = 60 };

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

/* NVPTX has only relaxed atomics, so there the order comes from fences around them. */
static LLVMAtomicOrdering ordering(const offload_cc_builtin *builtin) {
  return builtin->cuda ? LLVMAtomicOrderingMonotonic : LLVMAtomicOrderingSequentiallyConsistent;
}

static bool is_local(const offload_cc_builtin *builtin) {
  return offload_cc_space_of(builtin->arguments[0]) == OFFLOAD_CC_LOCAL;
}

/* On the host, one thread runs a whole group. */
static bool is_single_threaded(const offload_cc_builtin *builtin) {
  return !builtin->cuda && is_local(builtin);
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

static LLVMValueRef word(const offload_cc_builtin *builtin, uint64_t value) {
  return offload_cc_integer(offload_cc_type(builtin, OFFLOAD_I32, 1), value);
}

static LLVMBasicBlockRef new_block(const offload_cc_builtin *builtin) {
  LLVMValueRef function = LLVMGetBasicBlockParent(LLVMGetInsertBlock(builtin->builder));
  return LLVMAppendBasicBlockInContext(builtin->unit->context, function, "");
}

/* Ends the builder's block, and `other`, in a block that has the value of whichever ran. */
static LLVMValueRef join(const offload_cc_builtin *builtin, LLVMValueRef value,
                         LLVMBasicBlockRef other, LLVMValueRef other_value) {
  LLVMBuilderRef builder = builtin->builder;
  LLVMBasicBlockRef from[] = {LLVMGetInsertBlock(builder), other}, after = new_block(builtin);
  for (size_t i = 0; i < OFFLOAD_LENGTH(from); i++) {
    LLVMPositionBuilderAtEnd(builder, from[i]);
    LLVMBuildBr(builder, after);
  }
  LLVMPositionBuilderAtEnd(builder, after);
  LLVMValueRef phi = LLVMBuildPhi(builder, LLVMTypeOf(value), "");
  LLVMAddIncoming(phi, (LLVMValueRef[]){value, other_value}, from, OFFLOAD_LENGTH(from));
  return phi;
}

/* LLVM's atomics have device scope on NVPTX, so these are in assembly. `operation` is PTX's,
 * without the width. The operands are integers, and `second` is NULL but for "cas.b". */
static LLVMValueRef system_atomic(const offload_cc_builtin *builtin, const char *operation,
                                  LLVMValueRef first, LLVMValueRef second) {
  LLVMValueRef pointer = builtin->arguments[0], operands[] = {pointer, first, second};
  LLVMTypeRef bits = LLVMTypeOf(first);
  unsigned width = LLVMGetIntTypeWidth(bits), count = second ? 3 : 2;
  bool global = offload_cc_space_of(pointer) == OFFLOAD_CC_GLOBAL;
  offload_buffer text = {0}, constraints = {0};
  offload_buffer_print(&text, "atom.sys%s.%s%u $0, [$1], $2%s;", global ? ".global" : "", operation,
                       width, second ? ", $3" : "");
  const char *kind = width == 32 ? "r" : "l";
  offload_buffer_print(&constraints, "=%s,l,%s,%s%s~{memory}", kind, kind, second ? kind : "",
                       second ? "," : "");
  if (text.failed || constraints.failed) offload_cc_run_out_of_memory();
  return offload_cc_call_ptx(builtin->builder, text.bytes, constraints.bytes, true, bits, operands,
                             count);
}

/* Gives the old bits. */
static LLVMValueRef compare_exchange(const offload_cc_builtin *builtin, LLVMValueRef expected,
                                     LLVMValueRef desired) {
  expected = as_bits(builtin, expected);
  desired = as_bits(builtin, desired);
  if (builtin->system_scope) return system_atomic(builtin, "cas.b", expected, desired);
  LLVMValueRef pair =
      LLVMBuildAtomicCmpXchg(builtin->builder, builtin->arguments[0], expected, desired,
                             ordering(builtin), ordering(builtin), is_single_threaded(builtin));
  return LLVMBuildExtractValue(builtin->builder, pair, 0, "");
}

/* On NVPTX this is a volatile load, whose scope is the system. */
static LLVMValueRef load_bits(const offload_cc_builtin *builtin) {
  LLVMValueRef load = LLVMBuildLoad2(builtin->builder, offload_cc_bits_type(object_type(builtin)),
                                     builtin->arguments[0], "");
  LLVMSetOrdering(load, ordering(builtin));
  return load;
}

static LLVMValueRef combine_reals(const offload_cc_builtin *builtin, LLVMAtomicRMWBinOp operation,
                                  LLVMValueRef old, LLVMValueRef value) {
  if (operation == LLVMAtomicRMWBinOpFAdd) return LLVMBuildFAdd(builtin->builder, old, value, "");
  offload_cc_operand real = {.type = builtin->overload.operands[0].type, .lanes = 1};
  offload_cc_overload overload = {.count = 2, .operands = {real, real}};
  snprintf(overload.name, sizeof overload.name, "%s",
           operation == LLVMAtomicRMWBinOpFMin ? "fmin" : "fmax");
  LLVMValueRef function = offload_cc_find_overload(builtin->library, &overload);
  return offload_cc_call_library(builtin, offload_cc_name(function), (LLVMValueRef[]){old, value});
}

/* An update that changes nothing, such as adding 0, is only a load. */
static LLVMValueRef update_in_loop(const offload_cc_builtin *builtin, LLVMAtomicRMWBinOp operation,
                                   LLVMValueRef value) {
  LLVMBuilderRef builder = builtin->builder;
  LLVMValueRef first = load_bits(builtin);
  LLVMBasicBlockRef before = LLVMGetInsertBlock(builder), loop = new_block(builtin);
  LLVMBasicBlockRef attempt = new_block(builtin), after = new_block(builtin);
  LLVMBuildBr(builder, loop);
  LLVMPositionBuilderAtEnd(builder, loop);
  LLVMValueRef seen = LLVMBuildPhi(builder, LLVMTypeOf(first), "");
  LLVMValueRef desired =
      as_bits(builtin, combine_reals(builtin, operation, as_object(builtin, seen), value));
  LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntEQ, desired, seen, ""), after, attempt);
  LLVMPositionBuilderAtEnd(builder, attempt);
  LLVMValueRef found = compare_exchange(builtin, seen, desired);
  LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntEQ, found, seen, ""), after, loop);
  LLVMAddIncoming(seen, (LLVMValueRef[]){first, found}, (LLVMBasicBlockRef[]){before, attempt}, 2);
  LLVMPositionBuilderAtEnd(builder, after);
  return as_object(builtin, seen);
}

static LLVMValueRef update(const offload_cc_builtin *builtin, LLVMAtomicRMWBinOp operation,
                           LLVMValueRef value) {
  static const char *const operations[] = {
      [LLVMAtomicRMWBinOpXchg] = "exch.b", [LLVMAtomicRMWBinOpAdd] = "add.u",
      [LLVMAtomicRMWBinOpSub] = "add.u",   [LLVMAtomicRMWBinOpAnd] = "and.b",
      [LLVMAtomicRMWBinOpOr] = "or.b",     [LLVMAtomicRMWBinOpXor] = "xor.b",
      [LLVMAtomicRMWBinOpMax] = "max.s",   [LLVMAtomicRMWBinOpMin] = "min.s",
      [LLVMAtomicRMWBinOpUMax] = "max.u",  [LLVMAtomicRMWBinOpUMin] = "min.u",
      [LLVMAtomicRMWBinOpFAdd] = "add.f",  [LLVMAtomicRMWBinOpFMin] = NULL,
      [LLVMAtomicRMWBinOpFMax] = NULL};
  if (!builtin->system_scope)
    return LLVMBuildAtomicRMW(builtin->builder, operation, builtin->arguments[0], value,
                              ordering(builtin), is_single_threaded(builtin));
  if (!operations[operation]) return update_in_loop(builtin, operation, value);
  if (operation == LLVMAtomicRMWBinOpSub) value = LLVMBuildNeg(builtin->builder, value, "");
  LLVMValueRef old = system_atomic(builtin, operations[operation], as_bits(builtin, value), NULL);
  return LLVMBuildBitCast(builtin->builder, old, LLVMTypeOf(value), "");
}

/* NVIDIA's addition in global memory takes subnormal floats for zero. From 2^-100 up, an addend
 * absorbs a subnormal number, and gives no subnormal sum. */
static LLVMValueRef add_real(const offload_cc_builtin *builtin, LLVMValueRef value) {
  if (!builtin->cuda || builtin->overload.operands[0].type != OFFLOAD_F32 || is_local(builtin))
    return update(builtin, LLVMAtomicRMWBinOpFAdd, value);
  LLVMBuilderRef builder = builtin->builder;
  LLVMValueRef size = LLVMBuildAnd(builder, as_bits(builtin, value), word(builtin, INT32_MAX), "");
  LLVMBasicBlockRef tiny = new_block(builtin), usual = new_block(builtin);
  LLVMBuildCondBr(builder,
                  LLVMBuildICmp(builder, LLVMIntULT, size, word(builtin, (127 - 100) << 23), ""),
                  tiny, usual);
  LLVMPositionBuilderAtEnd(builder, usual);
  LLVMValueRef old = update(builtin, LLVMAtomicRMWBinOpFAdd, value);
  LLVMPositionBuilderAtEnd(builder, tiny);
  return join(builtin, update_in_loop(builtin, LLVMAtomicRMWBinOpFAdd, value), usual, old);
}

static LLVMValueRef exchange(const offload_cc_builtin *builtin, LLVMValueRef value) {
  return as_object(builtin, update(builtin, LLVMAtomicRMWBinOpXchg, as_bits(builtin, value)));
}

static LLVMValueRef generate_real_update(const offload_cc_builtin *builtin, const char *name) {
  LLVMValueRef value = builtin->arguments[1];
  if (strcmp(name, "xchg") == 0) return exchange(builtin, value);
  if (strcmp(name, "add") == 0) return add_real(builtin, value);
  if (strcmp(name, "sub") == 0)
    return add_real(builtin, LLVMBuildFNeg(builtin->builder, value, ""));
  if (strcmp(name, "min") == 0) return update(builtin, LLVMAtomicRMWBinOpFMin, value);
  return strcmp(name, "max") == 0 ? update(builtin, LLVMAtomicRMWBinOpFMax, value) : NULL;
}

static LLVMValueRef generate_update(const offload_cc_builtin *builtin, const char *name,
                                    unsigned count) {
  offload_type type = builtin->overload.operands[0].type;
  if (offload_cc_is_real(type))
    return count == 2 && type != OFFLOAD_F16 ? generate_real_update(builtin, name) : NULL;
  if (count == 3 && strcmp(name, "cmpxchg") == 0)
    return compare_exchange(builtin, builtin->arguments[1], builtin->arguments[2]);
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
  LLVMValueRef expected = LLVMBuildLoad2(builder, object_type(builtin), builtin->arguments[1], "");
  LLVMValueRef found = compare_exchange(builtin, expected, builtin->arguments[2]);
  LLVMBuildStore(builder, as_object(builtin, found), builtin->arguments[1]);
  return LLVMBuildICmp(builder, LLVMIntEQ, found, as_bits(builtin, expected), "");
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
  if (count == 1 && strcmp(name, "load") == 0) return as_object(builtin, load_bits(builtin));
  if (count == 1 && strcmp(name, "flag_test_and_set") == 0)
    return LLVMBuildIsNotNull(builder, exchange(builtin, offload_cc_integer(bits, 1)), "");
  if (count == 1 && strcmp(name, "flag_clear") == 0) return exchange(builtin, LLVMConstNull(bits));
  return NULL;
}

/* The body, which gave `result`, has device scope. This adds one of system scope, and the choice
 * between them, which the optimiser makes if the scope is a constant. */
static LLVMValueRef add_system_scope(const offload_cc_builtin *builtin, const char *name,
                                     unsigned count, LLVMValueRef scope, LLVMValueRef result) {
  LLVMBuilderRef builder = builtin->builder;
  LLVMBasicBlockRef last = LLVMGetInsertBlock(builder), system = new_block(builtin);
  LLVMBasicBlockRef first = LLVMGetFirstBasicBlock(LLVMGetBasicBlockParent(last));
  LLVMPositionBuilderAtEnd(builder,
                           LLVMInsertBasicBlockInContext(builtin->unit->context, first, ""));
  LLVMBuildCondBr(builder,
                  LLVMBuildICmp(builder, LLVMIntEQ, scope, word(builtin, SYSTEM_SCOPE), ""), system,
                  first);
  LLVMPositionBuilderAtEnd(builder, system);
  offload_cc_builtin wider = *builtin;
  wider.system_scope = true;
  return join(builtin, generate_ordered(&wider, name, count), last, result);
}

/* Gives the function's body its scope, and a fence on each side unless its order is relaxed. */
static LLVMValueRef order_on_cuda(const offload_cc_builtin *builtin, const char *name,
                                  unsigned count, LLVMValueRef result) {
  LLVMBuilderRef builder = builtin->builder;
  unsigned given = builtin->overload.count, orders = strstr(name, "compare_exchange") ? 2 : 1;
  bool scoped = given > count + orders;
  LLVMValueRef fence[] = {given > count ? builtin->arguments[count]
                                        : word(builtin, __ATOMIC_SEQ_CST),
                          scoped ? builtin->arguments[given - 1] : word(builtin, DEVICE_SCOPE)};
  long architecture = strtol(builtin->unit->target + strlen("sm_"), NULL, 10);
  if (scoped && !is_local(builtin) && architecture >= SCOPED_ARCHITECTURE)
    result = add_system_scope(builtin, name, count, fence[1], result);
  offload_cc_call_library(builtin, "__offload_order", fence);
  LLVMBasicBlockRef last = LLVMGetInsertBlock(builder);
  LLVMBasicBlockRef first = LLVMGetFirstBasicBlock(LLVMGetBasicBlockParent(last));
  LLVMPositionBuilderBefore(builder, LLVMGetFirstInstruction(first));
  offload_cc_call_library(builtin, "__offload_order", fence);
  LLVMPositionBuilderAtEnd(builder, last);
  return result;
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
  bool fenced = result && builtin->cuda && strcmp(name, "init") != 0;
  return fenced ? order_on_cuda(builtin, name, count, result) : result;
}
