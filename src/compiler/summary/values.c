#include "compiler/builtins/builtins.h"
#include "compiler/front_end.h"
#include "compiler/summary/analysis.h"

/* 0 for a type that terms cannot hold. */
static unsigned width_of(LLVMValueRef value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  if (offload_cc_is_pointer(value)) return 64;
  unsigned width = LLVMGetTypeKind(type) == LLVMIntegerTypeKind ? LLVMGetIntTypeWidth(type) : 0;
  return width <= 64 ? width : 0;
}

static term_id operand(analysis *self, LLVMValueRef user, unsigned index) {
  return offload_cc_value(self, LLVMGetOperand(user, index));
}

/* ---- Objects ---- */

/* Follows every way by which the pointer may have come, and fails if they lead to two objects. */
static bool trace(analysis *self, offload_table *seen, LLVMValueRef pointer, LLVMValueRef *object) {
  if (offload_cc_get(seen, pointer)) return true;
  offload_cc_put(seen, pointer, pointer);
  LLVMValueRef found = offload_cc_get(&self->objects, pointer);
  if (LLVMIsAArgument(pointer) || LLVMIsAGlobalVariable(pointer) || LLVMIsAAllocaInst(pointer))
    found = pointer;
  if (found) {
    if (!*object) *object = found;
    return *object == found;
  }
  LLVMOpcode opcode = offload_cc_opcode_of(pointer);
  bool moves = opcode == LLVMGetElementPtr || opcode == LLVMBitCast || opcode == LLVMAddrSpaceCast;
  if ((!moves && opcode != LLVMPHI && opcode != LLVMSelect) || is_exhausted(self)) return false;
  bool traced = true;
  self->depth++;
  for (int i = opcode == LLVMSelect; traced && i < (moves ? 1 : LLVMGetNumOperands(pointer)); i++)
    traced = trace(self, seen, LLVMGetOperand(pointer, i), object);
  self->depth--;
  return traced;
}

LLVMValueRef offload_cc_object_of(analysis *self, LLVMValueRef pointer) {
  offload_table seen = {0};
  LLVMValueRef object = NULL;
  if (!trace(self, &seen, pointer, &object)) object = NULL;
  if (object) offload_cc_put(&self->objects, pointer, object);
  offload_table_free(&seen);
  return object;
}

static const offload_parameter *parameter_of(const analysis *self, LLVMValueRef value) {
  return value && LLVMIsAArgument(value)
             ? &self->signature->parameters[offload_cc_parameter_number(value)]
             : NULL;
}

static term_id offset_of(analysis *self, LLVMValueRef address) {
  LLVMTypeRef type = LLVMGetGEPSourceElementType(address);
  term_id sum = operand(self, address, 0);
  for (int i = 1; i < LLVMGetNumOperands(address); i++) {
    term_id bytes;
    if (i > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind) {
      unsigned field = (unsigned)LLVMConstIntGetZExtValue(LLVMGetOperand(address, i));
      bytes = CONSTANT((int64_t)LLVMOffsetOfElement(self->layout, type, field));
      type = LLVMStructGetTypeAtIndex(type, field);
    } else {
      if (i > 1) type = LLVMGetElementType(type);
      if (width_of(LLVMGetOperand(address, i)) < 2) return TERM_UNDEFINED;
      term_id size = CONSTANT((int64_t)LLVMABISizeOfType(self->layout, type));
      bytes = TERM(MULTIPLY, 64, operand(self, address, i), size, .detail = 1);
    }
    sum = TERM(ADD, 64, sum, bytes, .detail = 1);
  }
  return sum;
}

/* ---- Leaves ---- */

static term_id unknown(analysis *self, LLVMValueRef value) {
  if (!LLVMIsAInstruction(value) || offload_cc_is_pointer(value)) return TERM_UNDEFINED;
  offload_term term = {OFFLOAD_TERM_UNKNOWN, (uint8_t)width_of(value), .detail = (intptr_t)value};
  return offload_cc_leaf(self, term, offload_cc_block_of(self->flow, value));
}

/* An integer at a constant place in a parameter that is passed by value. */
static term_id part_of(analysis *self, LLVMValueRef value, const offload_parameter *parameter,
                       term_id offset) {
  const offload_interval *place = &self->values[offset];
  unsigned bytes = width_of(value) / 8;
  if (place->stride || offload_cc_is_pointer(value) || width_of(value) % 8 || bytes & (bytes - 1) ||
      offload_size_needed(place, bytes) > parameter->size || place->low % bytes)
    return unknown(self, value);
  return TERM(ARGUMENT, 8 * bytes, .detail = parameter->offset + place->low);
}

static term_id loaded(analysis *self, LLVMValueRef load) {
  LLVMValueRef object = offload_cc_object_of(self, LLVMGetOperand(load, 0));
  const offload_parameter *parameter = parameter_of(self, object);
  if (!parameter || parameter->space != OFFLOAD_BY_VALUE || offload_cc_may_write(object))
    return unknown(self, load);
  return part_of(self, load, parameter, operand(self, load, 0));
}

/* Vectors are not followed, except to where they were built, passed or loaded. */
static term_id lane_of(analysis *self, LLVMValueRef extraction) {
  LLVMValueRef vector = LLVMGetOperand(extraction, 0);
  term_id lane = operand(self, extraction, 1);
  if (self->values[lane].stride) return TERM_UNDEFINED;
  for (; LLVMIsAInsertElementInst(vector); vector = LLVMGetOperand(vector, 0)) {
    term_id set = operand(self, vector, 2);
    if (set == lane) return operand(self, vector, 1);
    if (self->values[set].stride) return TERM_UNDEFINED;
  }
  if (LLVMIsALoadInst(vector)) return unknown(self, extraction);
  if (!LLVMIsAArgument(vector)) return TERM_UNDEFINED;
  return part_of(self, extraction, parameter_of(self, vector),
                 TERM(MULTIPLY, 64, lane, CONSTANT(width_of(extraction) / 8), .detail = 1));
}

/* ---- Built-ins ---- */

static term_id of_range(analysis *self, LLVMValueRef call, const char *name) {
  const offload_interval *axis = &self->values[operand(self, call, 0)];
  if (axis->stride || axis->low < 0 || axis->low > 2 || width_of(call) != 64)
    return unknown(self, call);
  offload_term term = {.width = 64, .detail = axis->low};
  static const char *const names[] = {"global_id", "group_id", "local_id", "global_size",
                                      "local_size"};
  offload_cc_skip(&name, "enqueued_");
  for (size_t i = 0; i < OFFLOAD_LENGTH(names); i++) {
    term.operation = (uint8_t)(OFFLOAD_TERM_GLOBAL_ID + i);
    if (strcmp(name, names[i]) == 0) return offload_cc_term(self, term);
  }
  if (strcmp(name, "global_offset") == 0) return TERM_ZERO;
  if (strcmp(name, "num_groups") != 0) return unknown(self, call);
  term_id size = TERM(GLOBAL_SIZE, 64, .detail = term.detail);
  return TERM(DIVIDE, 64, size, TERM(LOCAL_SIZE, 64, .detail = term.detail), .detail = 0);
}

static term_id called(analysis *self, LLVMValueRef call) {
  LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(call));
  offload_cc_overload overload;
  if (!callee || !LLVMIsDeclaration(callee) ||
      !offload_cc_demangle(offload_cc_name(callee), &overload))
    return TERM_UNDEFINED;
  const char *name = overload.name;
  unsigned count = LLVMGetNumArgOperands(call), width = width_of(call);
  if (count == 1 && offload_cc_skip(&name, "get_")) return of_range(self, call, name);
  if (!count || count > 3 || count != overload.count) return unknown(self, call);
  term_id x[3];
  for (unsigned i = 0; i < count; i++) {
    if (LLVMTypeOf(LLVMGetOperand(call, i)) != LLVMTypeOf(call)) return unknown(self, call);
    x[i] = operand(self, call, i);
  }
  int64_t sign = overload.operands[0].type & 1 ? OFFLOAD_AS_UNSIGNED : 0;
  if (count == 1 && strcmp(name, "abs") == 0)
    return sign ? x[0]
                : TERM(MAX, width, x[0], TERM(SUBTRACT, width, 0, x[0], .detail = 0), .detail = 0);
  if (count == 2 && strcmp(name, "min") == 0) return TERM(MIN, width, x[0], x[1], .detail = sign);
  if (count == 2 && strcmp(name, "max") == 0) return TERM(MAX, width, x[0], x[1], .detail = sign);
  if (count == 3 && strcmp(name, "clamp") == 0)
    return TERM(MIN, width, TERM(MAX, width, x[0], x[1], .detail = sign), x[2], .detail = sign);
  if (strcmp(name, count == 2 ? "mul24" : "mad24") != 0 || count == 1) return TERM_UNDEFINED;
  for (unsigned i = 0; i < 2; i++)
    x[i] =
        TERM(TRUNCATE, 24, sign ? TERM(ZERO_EXTEND, 64, x[i], .detail = width) : x[i], .detail = 1);
  term_id product = TERM(MULTIPLY, width, x[0], x[1], .detail = 0);
  return count == 2 ? product : TERM(ADD, width, product, x[2], .detail = 0);
}

/* ---- Instructions ---- */

/* An array with no bytes may or may not have an address. */
static term_id is_null(analysis *self, LLVMValueRef test, LLVMValueRef pointer) {
  const offload_parameter *parameter = parameter_of(self, pointer);
  if (!parameter || parameter->space == OFFLOAD_BY_VALUE ||
      parameter->space == OFFLOAD_LOCAL_POINTER)
    return unknown(self, test);
  int64_t span = parameter->offset;
  term_id memory = TERM(ARGUMENT, 64, .detail = span + (int64_t)offsetof(offload_span, memory));
  term_id size = TERM(ARGUMENT, 64, .detail = span + (int64_t)offsetof(offload_span, size));
  term_id empty = BOTH(COMPARE(size, OFFLOAD_IS_EQUAL, TERM_ZERO), unknown(self, test));
  return EITHER(COMPARE(memory, OFFLOAD_IS_EQUAL, TERM_ZERO), empty);
}

static term_id compared(analysis *self, LLVMValueRef test) {
  enum { L = OFFLOAD_IS_LESS, E = OFFLOAD_IS_EQUAL, G = OFFLOAD_IS_GREATER };
  enum { U = OFFLOAD_AS_UNSIGNED };
  /* In the order of LLVMIntPredicate. */
  static const uint8_t relations[] = {E,         L | G, U | G, U | G | E, U | L,
                                      U | L | E, G,     G | E, L,         L | E};
  int64_t relation = relations[LLVMGetICmpPredicate(test) - LLVMIntEQ];
  LLVMValueRef left = LLVMGetOperand(test, 0), right = LLVMGetOperand(test, 1);
  if (offload_cc_is_pointer(left) && LLVMIsNull(right) && (relation == E || relation == (L | G))) {
    term_id null = is_null(self, test, left);
    return relation == E ? null : NOT(null);
  }
  if (offload_cc_is_pointer(left) || width_of(left) < 2) return unknown(self, test);
  term_id a = operand(self, test, 0);
  return COMPARE(a, relation, operand(self, test, 1));
}

/* Knows `a < b ? a : b` for what it is. */
static term_id choice(analysis *self, unsigned width, term_id truth, term_id taken, term_id other) {
  offload_term test = self->terms[truth];
  bool less = test.detail & OFFLOAD_IS_LESS, greater = test.detail & OFFLOAD_IS_GREATER;
  bool same = taken == test.a && other == test.b, swapped = taken == test.b && other == test.a;
  if (test.operation != OFFLOAD_TERM_COMPARE || less == greater || !(same || swapped))
    return TERM(SELECT, width, truth, taken, .c = other);
  int64_t sign = test.detail & OFFLOAD_AS_UNSIGNED;
  return same == less ? TERM(MIN, width, test.a, test.b, .detail = sign)
                      : TERM(MAX, width, test.a, test.b, .detail = sign);
}

static term_id merged(analysis *self, LLVMValueRef phi) {
  const offload_cc_block *block = offload_cc_block_of(self->flow, phi);
  uint8_t width = (uint8_t)width_of(phi);
  if (block->loop == block)
    return width == 1 ? unknown(self, phi)
                      : offload_cc_leaf(
                            self, (offload_term){TERM_PHI, width, .detail = (intptr_t)phi}, block);
  term_id result = TERM_UNDEFINED;
  bool first = true;
  for (unsigned i = LLVMCountIncoming(phi); i--;) {
    const offload_cc_block *from =
        offload_cc_get(&self->flow->block_of, LLVMGetIncomingBlock(phi, i));
    if (!from) continue;
    term_id value = offload_cc_value(self, LLVMGetIncomingValue(phi, i));
    if (offload_cc_has_one_exit(self, from) && !offload_cc_is_in_loop(block, from))
      value = offload_cc_leaf(self, (offload_term){TERM_AFTER_LOOP, width, .a = value}, block);
    result =
        first ? value : choice(self, width, offload_cc_arrival(self, from, block), value, result);
    first = false;
  }
  return result;
}

static term_id logic(analysis *self, LLVMValueRef value, LLVMOpcode opcode) {
  term_id a = operand(self, value, 0), b = operand(self, value, 1);
  if (opcode == LLVMXor) return TERM(SELECT, 1, b, NOT(a), .c = a);
  return opcode == LLVMAnd ? BOTH(a, b) : opcode == LLVMOr ? EITHER(a, b) : TERM_UNDEFINED;
}

static term_id arithmetic(analysis *self, LLVMValueRef value, LLVMOpcode opcode) {
  static const struct {
    LLVMOpcode opcode;
    uint8_t operation, detail;
    bool may_overflow;
  } operations[] = {
      {LLVMAdd, OFFLOAD_TERM_ADD, 0, true},
      {LLVMSub, OFFLOAD_TERM_SUBTRACT, 0, true},
      {LLVMMul, OFFLOAD_TERM_MULTIPLY, 0, true},
      {LLVMShl, OFFLOAD_TERM_SHIFT_LEFT, 0, true},
      {LLVMSDiv, OFFLOAD_TERM_DIVIDE, 0, false},
      {LLVMUDiv, OFFLOAD_TERM_DIVIDE, OFFLOAD_AS_UNSIGNED, false},
      {LLVMSRem, OFFLOAD_TERM_REMAINDER, 0, false},
      {LLVMURem, OFFLOAD_TERM_REMAINDER, OFFLOAD_AS_UNSIGNED, false},
      {LLVMAShr, OFFLOAD_TERM_SHIFT_RIGHT, 0, false},
      {LLVMLShr, OFFLOAD_TERM_SHIFT_RIGHT, OFFLOAD_AS_UNSIGNED, false},
      {LLVMAnd, OFFLOAD_TERM_AND, 0, false},
      {LLVMOr, OFFLOAD_TERM_OR, 0, false},
      {LLVMXor, OFFLOAD_TERM_XOR, 0, false},
  };
  for (size_t i = 0; i < OFFLOAD_LENGTH(operations) && LLVMIsAInstruction(value); i++) {
    if (operations[i].opcode != opcode) continue;
    if (width_of(value) == 1) return logic(self, value, opcode);
    offload_term term = {operations[i].operation, (uint8_t)width_of(value),
                         .a = operand(self, value, 0), .detail = operations[i].detail};
    term.b = operand(self, value, 1);
    if (operations[i].may_overflow) term.detail = offload_cc_has_flag(value, "nsw");
    return offload_cc_term(self, term);
  }
  return TERM_UNDEFINED;
}

static term_id converted(analysis *self, LLVMValueRef value, LLVMOpcode opcode) {
  unsigned from = width_of(LLVMGetOperand(value, 0)), to = width_of(value);
  term_id x = operand(self, value, 0);
  if (opcode == LLVMSExt) return from == 1 ? TERM(SELECT, to, x, CONSTANT(-1), .c = TERM_ZERO) : x;
  if (opcode == LLVMZExt)
    return from == 1 ? TERM(SELECT, to, x, TERM_ONE, .c = TERM_ZERO)
                     : TERM(ZERO_EXTEND, from + 1, x, .detail = from);
  if (to > 1) return TERM(TRUNCATE, to, x, .detail = 0);
  if (self->terms[x].width == 1) return x;
  return COMPARE(TERM(AND, 64, x, TERM_ONE, .detail = 0), OFFLOAD_IS_EQUAL, TERM_ONE);
}

static term_id translate(analysis *self, LLVMValueRef value) {
  unsigned width = width_of(value);
  if (!width) return TERM_UNDEFINED;
  if (LLVMIsAConstantInt(value))
    return CONSTANT(width == 1 ? !LLVMIsNull(value) : LLVMConstIntGetSExtValue(value));
  if (LLVMIsAArgument(value) && !offload_cc_is_pointer(value))
    return part_of(self, value, parameter_of(self, value), TERM_ZERO);
  if (LLVMIsAArgument(value) || LLVMIsAGlobalVariable(value) || LLVMIsAAllocaInst(value))
    return TERM_ZERO;
  LLVMOpcode opcode = offload_cc_opcode_of(value);
  switch (opcode) {
  case LLVMGetElementPtr: return offset_of(self, value);
  case LLVMBitCast:
  case LLVMAddrSpaceCast:
    return offload_cc_is_pointer(value) ? operand(self, value, 0) : unknown(self, value);
  case LLVMLoad: return loaded(self, value);
  case LLVMExtractElement: return lane_of(self, value);
  case LLVMCall: return offload_cc_is_pointer(value) ? TERM_UNDEFINED : called(self, value);
  case LLVMICmp: return compared(self, value);
  case LLVMPHI: return merged(self, value);
  case LLVMSExt:
  case LLVMZExt:
  case LLVMTrunc: return converted(self, value, opcode);
  case LLVMFCmp:
  case LLVMFPToSI:
  case LLVMFPToUI: return unknown(self, value);
  case LLVMSelect: {
    term_id test = operand(self, value, 0), taken = operand(self, value, 1);
    return choice(self, width, test, taken, operand(self, value, 2));
  }
  default: return arithmetic(self, value, opcode);
  }
}

term_id offload_cc_value(analysis *self, LLVMValueRef value) {
  term_id term;
  if (recall(&self->by_value, (uintptr_t)value, &term)) return term;
  if (is_exhausted(self)) return TERM_UNDEFINED;
  self->depth++;
  term = translate(self, value);
  self->depth--;
  return remember(&self->by_value, (uintptr_t)value, term);
}
