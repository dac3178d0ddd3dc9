/* Writing four work-items' code side by side, with no branch.
 *
 * Each access is written for all four before the next, as if they were threads of a warp. Other
 * instructions are put off until an access needs them, so no load waits for an earlier one's use.
 * Both arms of every branch are computed. A block has a predicate for each work-item, which guards
 * its accesses and selects the values of phis. */
#include <stdio.h>

#include "compiler/cuda/quads.h"

enum { QUAD = OFFLOAD_CUDA_QUAD, MOST_OPERANDS = QUAD + 2 };

typedef offload_cc_quad quad;

/* In a probe, whatever depends on a load is NULL. */
typedef struct interleaver {
  LLVMBuilderRef builder;
  LLVMContextRef context;
  const offload_cc_item *item;
  offload_cc_quad_mode mode;
  offload_table quads;   /* of the item's values, and the predicates of its blocks */
  LLVMValueRef can_pack; /* a probe's answer so far */
} interleaver;

static quad same(LLVMValueRef value) { return (quad){{value, value, value, value}}; }

static bool is_same(quad values) {
  return memcmp(&values, same(values.of[0]).of, sizeof values) == 0;
}

static void define(interleaver *self, const void *key, quad values) {
  quad *kept = offload_cc_allocate(1, sizeof *kept);
  *kept = values;
  offload_cc_put(&self->quads, key, kept);
}

/* Writes the code for a value of the item function, unless that has been done. A block stands for
 * its predicate. */
static quad look_up(interleaver *self, LLVMValueRef value);

static LLVMValueRef truth(interleaver *self, bool value) {
  return LLVMConstInt(LLVMInt1TypeInContext(self->context), value, false);
}

/* Logic is written with this, since the values of a work-item that is not active may be poison. */
static LLVMValueRef choose(interleaver *self, LLVMValueRef test, LLVMValueRef yes,
                           LLVMValueRef no) {
  return test && yes && no ? LLVMBuildSelect(self->builder, test, yes, no, "") : NULL;
}

/* ---- Predicates ---- */

static quad predicate_of(interleaver *self, LLVMBasicBlockRef block) {
  return look_up(self, LLVMBasicBlockAsValue(block));
}

static LLVMValueRef takes_edge(interleaver *self, LLVMBasicBlockRef from, LLVMBasicBlockRef to,
                               unsigned member) {
  LLVMValueRef branch = LLVMGetBasicBlockTerminator(from);
  LLVMValueRef there = predicate_of(self, from).of[member];
  if (!LLVMIsConditional(branch) || LLVMGetSuccessor(branch, 0) == LLVMGetSuccessor(branch, 1))
    return there;
  LLVMValueRef test = look_up(self, LLVMGetCondition(branch)).of[member];
  if (test && LLVMGetSuccessor(branch, 0) != to) test = LLVMBuildNot(self->builder, test, "");
  return choose(self, there, test, truth(self, false));
}

static quad find_predicate(interleaver *self, LLVMBasicBlockRef block) {
  const offload_cc_item *item = self->item;
  unsigned index = 0;
  while (item->blocks[index] != block) index++;
  if (item->twins[index] != index) return predicate_of(self, item->blocks[item->twins[index]]);
  quad reaches = same(truth(self, false));
  for (unsigned from = 0; from < index; from++) {
    LLVMValueRef branch = LLVMGetBasicBlockTerminator(item->blocks[from]);
    for (unsigned way = 0; way < LLVMGetNumSuccessors(branch); way++)
      for (unsigned i = 0; i < QUAD && LLVMGetSuccessor(branch, way) == item->blocks[index]; i++)
        reaches.of[i] = choose(self, reaches.of[i], truth(self, true),
                               takes_edge(self, item->blocks[from], item->blocks[index], i));
  }
  return reaches;
}

static quad select_incoming(interleaver *self, LLVMValueRef phi) {
  quad result = look_up(self, LLVMGetIncomingValue(phi, 0));
  for (unsigned way = 1; way < LLVMCountIncoming(phi); way++) {
    quad incoming = look_up(self, LLVMGetIncomingValue(phi, way));
    for (unsigned i = 0; i < QUAD; i++)
      result.of[i] = choose(
          self, takes_edge(self, LLVMGetIncomingBlock(phi, way), LLVMGetInstructionParent(phi), i),
          incoming.of[i], result.of[i]);
  }
  return result;
}

/* ---- Instructions without effects ---- */

static bool may_divide_by_zero(LLVMValueRef instruction) {
  LLVMOpcode code = LLVMGetInstructionOpcode(instruction);
  return (code == LLVMUDiv || code == LLVMSDiv || code == LLVMURem || code == LLVMSRem) &&
         !LLVMIsConstant(LLVMGetOperand(instruction, 1));
}

static LLVMValueRef copy_for(interleaver *self, LLVMValueRef instruction, unsigned member) {
  LLVMValueRef copy = LLVMInstructionClone(instruction);
  for (int i = 0; i < LLVMGetNumOperands(instruction); i++) {
    LLVMValueRef operand = look_up(self, LLVMGetOperand(instruction, i)).of[member];
    if (operand && i == 1 && may_divide_by_zero(instruction))
      operand = choose(self, predicate_of(self, LLVMGetInstructionParent(instruction)).of[member],
                       operand, offload_cc_constant(LLVMTypeOf(operand), 1));
    if (!operand) {
      LLVMDeleteInstruction(copy);
      return NULL;
    }
    LLVMSetOperand(copy, i, operand);
  }
  LLVMInsertIntoBuilder(self->builder, copy);
  return copy;
}

static quad compute(interleaver *self, LLVMValueRef instruction) {
  bool shared = !may_divide_by_zero(instruction);
  for (int i = 0; i < LLVMGetNumOperands(instruction); i++)
    shared &= is_same(look_up(self, LLVMGetOperand(instruction, i)));
  quad result;
  for (unsigned i = 0; i < QUAD; i++)
    result.of[i] = shared && i ? result.of[0] : copy_for(self, instruction, i);
  return result;
}

static quad look_up(interleaver *self, LLVMValueRef value) {
  const quad *found = offload_cc_get(&self->quads, value);
  if (found) return *found;
  if (!LLVMIsAInstruction(value) && !LLVMValueIsBasicBlock(value)) return same(value);
  quad made;
  if (LLVMValueIsBasicBlock(value))
    made = find_predicate(self, LLVMValueAsBasicBlock(value));
  else
    made = LLVMIsAPHINode(value) ? select_incoming(self, value) : compute(self, value);
  define(self, value, made);
  return made;
}

/* ---- Accesses ---- */

/* How an access's elements travel. PTX has no register of one byte. */
typedef struct carrier {
  unsigned bits;
  char constraint;
  LLVMTypeRef element, integer, held;
} carrier;

static carrier carrier_of(interleaver *self, LLVMValueRef access) {
  unsigned bits = 8 * offload_cc_access_bytes(access);
  return (carrier){bits, "hrl"[bits / 32], offload_cc_accessed_type(access),
                   LLVMIntTypeInContext(self->context, bits),
                   LLVMIntTypeInContext(self->context, bits < 16 ? 16 : bits)};
}

/* How PTX spells an access to `count` neighbouring elements, which is 1 or QUAD. */
typedef struct spelling {
  char type[16], registers[24], constraints[16];
} spelling;

/* The elements are the operands from `first` on. Each constraint ends with a comma. */
static spelling spell(carrier way, unsigned count, unsigned first, bool is_output) {
  spelling made = {0};
  snprintf(made.type, sizeof made.type, count == 1 ? "u%u" : "v4.u%u", way.bits);
  snprintf(made.registers, sizeof made.registers, count == 1 ? "$%u" : "{$%u, $%u, $%u, $%u}",
           first, first + 1, first + 2, first + 3);
  char *next = made.constraints;
  for (unsigned i = 0; i < count; i++) {
    if (is_output) *next++ = '=';
    *next++ = way.constraint;
    *next++ = ',';
  }
  return made;
}

static void load(interleaver *self, carrier way, LLVMValueRef active, LLVMValueRef address,
                 LLVMValueRef *values, unsigned count) {
  char text[96], constraints[32];
  spelling parts = spell(way, count, 0, true);
  snprintf(text, sizeof text, "@$%u ld.global.%s %s, [$%u];", count, parts.type, parts.registers,
           count + 1);
  snprintf(constraints, sizeof constraints, "%sb,l,~{memory}", parts.constraints);
  LLVMTypeRef fields[QUAD] = {way.held, way.held, way.held, way.held};
  LLVMTypeRef result =
      count == 1 ? way.held : LLVMStructTypeInContext(self->context, fields, QUAD, false);
  LLVMBuilderRef builder = self->builder;
  LLVMValueRef loaded = offload_cc_call_ptx(builder, text, constraints, true, result,
                                            (LLVMValueRef[]){active, address}, 2);
  for (unsigned i = 0; i < count; i++) {
    LLVMValueRef held = count == 1 ? loaded : LLVMBuildExtractValue(builder, loaded, i, "");
    values[i] =
        LLVMBuildBitCast(builder, LLVMBuildTrunc(builder, held, way.integer, ""), way.element, "");
  }
}

static void store(interleaver *self, carrier way, LLVMValueRef active, LLVMValueRef address,
                  const LLVMValueRef *values, unsigned count) {
  char text[96], constraints[32];
  spelling parts = spell(way, count, 2, false);
  snprintf(text, sizeof text, "@$0 st.global.%s [$1], %s;", parts.type, parts.registers);
  snprintf(constraints, sizeof constraints, "b,l,%s~{memory}", parts.constraints);
  LLVMBuilderRef builder = self->builder;
  LLVMValueRef operands[MOST_OPERANDS] = {active, address};
  for (unsigned i = 0; i < count; i++)
    operands[2 + i] =
        LLVMBuildZExt(builder, LLVMBuildBitCast(builder, values[i], way.integer, ""), way.held, "");
  offload_cc_call_ptx(builder, text, constraints, true, LLVMVoidTypeInContext(self->context),
                      operands, 2 + count);
}

/* Where the aligned quad of elements starts that holds the access's first. */
static LLVMValueRef aligned_start(interleaver *self, LLVMValueRef access, quad addresses) {
  int64_t bytes =
      (int64_t)offload_cc_packing_of(self->item, access).shift * offload_cc_access_bytes(access);
  return offload_cc_offset(self->builder, addresses.of[0],
                           offload_cc_constant(LLVMInt64TypeInContext(self->context), -bytes));
}

/* An access that data decides on is not packed, since it is seldom made by all four. */
static void probe(interleaver *self, LLVMValueRef access, quad active, quad addresses) {
  if (!active.of[0] || !addresses.of[0]) self->can_pack = NULL;
  if (!self->can_pack) return;
  LLVMBuilderRef builder = self->builder;
  LLVMTypeRef word = LLVMInt32TypeInContext(self->context);
  LLVMValueRef start = LLVMBuildPtrToInt(builder, aligned_start(self, access, addresses), word, "");
  LLVMValueRef mask = LLVMConstInt(word, QUAD * offload_cc_access_bytes(access) - 1, false);
  LLVMValueRef fits = LLVMBuildIsNull(builder, LLVMBuildAnd(builder, start, mask, ""), "");
  self->can_pack = LLVMBuildAnd(builder, self->can_pack, fits, "");
  offload_cc_packing packing = offload_cc_packing_of(self->item, access);
  if (!packing.index) return;
  LLVMValueRef first = LLVMBuildTrunc(builder, look_up(self, packing.index).of[0], word, "");
  LLVMValueRef limit =
      LLVMConstInt(word, (packing.is_signed ? INT32_MAX : UINT32_MAX) - (QUAD - 1), false);
  fits = LLVMBuildICmp(builder, packing.is_signed ? LLVMIntSLE : LLVMIntULE, first, limit, "");
  self->can_pack = LLVMBuildAnd(builder, self->can_pack, fits, "");
}

static LLVMValueRef any_of(interleaver *self, quad active, unsigned first, unsigned last) {
  LLVMValueRef any = active.of[first];
  for (unsigned i = first + 1; i < last; i++)
    any = LLVMBuildOr(self->builder, any, active.of[i], "");
  return any;
}

/* Loads the one or two aligned quads that hold the elements. What else they hold is in the same
 * page as an element that is needed, so reading it cannot fault. */
static quad load_packed(interleaver *self, LLVMValueRef access, quad active, quad addresses) {
  carrier way = carrier_of(self, access);
  LLVMValueRef start = aligned_start(self, access, addresses), elements[2 * QUAD];
  unsigned shift = offload_cc_packing_of(self->item, access).shift;
  for (unsigned first = shift, last = QUAD; first < shift + QUAD;
       first = last, last = shift + QUAD) {
    unsigned count = last - first == 1 ? 1 : QUAD, at = first / count * count;
    LLVMValueRef bytes =
        LLVMConstInt(LLVMInt64TypeInContext(self->context), at * way.bits / 8, false);
    load(self, way, any_of(self, active, first - shift, last - shift),
         offload_cc_offset(self->builder, start, bytes), &elements[at], count);
  }
  quad values;
  memcpy(&values, elements + shift, sizeof values);
  return values;
}

/* Makes the store at once if all four are active, and leaves `active` as those that it is left to.
 */
static void store_packed(interleaver *self, carrier way, quad *active, quad *addresses,
                         quad values) {
  LLVMBuilderRef builder = self->builder;
  LLVMValueRef all = active->of[0];
  for (unsigned i = 1; i < QUAD; i++) all = LLVMBuildAnd(builder, all, active->of[i], "");
  store(self, way, all, addresses->of[0], values.of, QUAD);
  for (unsigned i = 0; i < QUAD; i++) {
    LLVMValueRef bytes =
        LLVMConstInt(LLVMInt64TypeInContext(self->context), i * way.bits / 8, false);
    addresses->of[i] = offload_cc_offset(builder, addresses->of[0], bytes);
    active->of[i] = LLVMBuildXor(builder, active->of[i], all, "");
  }
}

static quad access_memory(interleaver *self, LLVMValueRef access, quad active) {
  quad addresses = look_up(self, offload_cc_accessed_address(access)), values = {0};
  bool loads = LLVMIsALoadInst(access), shared = loads && addresses.of[0] && is_same(addresses);
  if (self->mode == OFFLOAD_CC_PROBE) {
    if (!shared) probe(self, access, active, addresses);
    return values;
  }
  carrier way = carrier_of(self, access);
  if (shared) {
    load(self, way, any_of(self, active, 0, QUAD), addresses.of[0], values.of, 1);
    return same(values.of[0]);
  }
  if (!loads) values = look_up(self, LLVMGetOperand(access, 0));
  if (self->mode == OFFLOAD_CC_PACKED) {
    if (loads) return load_packed(self, access, active, addresses);
    store_packed(self, way, &active, &addresses, values);
  }
  for (unsigned i = 0; i < QUAD; i++)
    if (loads)
      load(self, way, active.of[i], addresses.of[i], &values.of[i], 1);
    else
      store(self, way, active.of[i], addresses.of[i], &values.of[i], 1);
  return values;
}

LLVMValueRef offload_cc_interleave(LLVMBuilderRef builder, const offload_cc_item *item,
                                   LLVMValueRef call, quad x, quad active,
                                   offload_cc_quad_mode mode) {
  interleaver self = {builder, LLVMGetTypeContext(LLVMTypeOf(call)), item, .mode = mode};
  self.can_pack = truth(&self, true);
  for (unsigned i = 0; i < LLVMCountParams(item->function); i++) {
    LLVMValueRef parameter = LLVMGetParam(item->function, i);
    define(&self, parameter,
           parameter == offload_cc_item_x(item->function) ? x : same(LLVMGetOperand(call, i)));
  }
  define(&self, LLVMBasicBlockAsValue(item->blocks[0]), active);
  for (unsigned i = 0; i < item->block_count; i++) {
    OFFLOAD_EACH_INSTRUCTION (each, item->blocks[i]) {
      if (offload_cc_is_global_access(each))
        define(&self, each, access_memory(&self, each, predicate_of(&self, item->blocks[i])));
    }
  }
  return self.can_pack;
}
