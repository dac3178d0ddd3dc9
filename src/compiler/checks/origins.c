/* Following a pointer back to the object that it came from.
 *
 * Beside each pointer the code computes its offset in that object and, where there are several
 * candidates, the object's number. The trail leads through integers, and through private arrays of
 * pointers, which get a shadow with the numbers. Where it is lost, an access may go to any object
 * that holds its address. A wrong guess cannot let an access stray: the offset is then the true
 * distance from the object that was guessed. */
#include "compiler/checks/pass.h"

typedef OFFLOAD_LIST(LLVMValueRef) value_list;

/* A private array that only loads and stores reach. */
typedef struct pointer_array {
  value_list stores; /* of pointers */
  LLVMValueRef shadow;
} pointer_array;

typedef struct origin {
  offload_cc_target target;
  bool lost;
} origin;

typedef struct tracer {
  const offload_cc_checker *checker;
  offload_cc_objects objects;
  offload_table object_at; /* by its key */
  offload_table addresses; /* the integers that depend on a pointer */
  offload_table array_of;  /* for each load and store of a pointer in a pointer_array */
  offload_table origins;
} tracer;

/* ---- Integers ---- */

static bool is_address(const tracer *trace, LLVMValueRef integer) {
  if (!LLVMIsAConstantExpr(integer)) return offload_cc_get(&trace->addresses, integer) != NULL;
  bool found = offload_cc_opcode_of(integer) == LLVMPtrToInt;
  for (int i = 0; i < LLVMGetNumOperands(integer); i++)
    found |= is_address(trace, LLVMGetOperand(integer, i));
  return found;
}

static void mark_address(tracer *trace, LLVMValueRef integer) {
  if (LLVMTypeOf(integer) != trace->checker->size || is_address(trace, integer)) return;
  offload_cc_put(&trace->addresses, integer, integer);
  for (LLVMUseRef use = LLVMGetFirstUse(integer); use; use = LLVMGetNextUse(use))
    mark_address(trace, LLVMGetUser(use));
}

static bool takes_address(const tracer *trace, LLVMValueRef instruction) {
  for (int i = 0; i < LLVMGetNumOperands(instruction); i++)
    if (is_address(trace, LLVMGetOperand(instruction, i))) return true;
  return LLVMIsAPtrToIntInst(instruction) != NULL;
}

/* ---- Private arrays of pointers ---- */

static bool list_uses(LLVMValueRef address, value_list *moves) {
  for (LLVMUseRef use = LLVMGetFirstUse(address); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    if (LLVMIsAGetElementPtrInst(user) || LLVMIsABitCastInst(user) ||
        LLVMIsAAddrSpaceCastInst(user)) {
      if (!list_uses(user, moves)) return false;
    } else if (offload_cc_is_access(user)) {
      LLVMValueRef moved = LLVMIsALoadInst(user) ? user : LLVMGetOperand(user, 0);
      if (moved == address) return false;
      if (offload_cc_is_pointer(moved)) OFFLOAD_CC_APPEND(moves, user);
    } else if (!LLVMIsAMemSetInst(user) && !offload_cc_calls(user, "llvm.lifetime")) {
      return false;
    }
  }
  return true;
}

static void find_pointer_array(tracer *trace, LLVMValueRef slot) {
  value_list moves = {0};
  if (list_uses(slot, &moves) && moves.count) {
    pointer_array *array = offload_cc_allocate(1, sizeof *array);
    for (size_t i = 0; i < moves.count; i++) {
      offload_cc_put(&trace->array_of, moves.items[i], array);
      if (LLVMIsAStoreInst(moves.items[i])) OFFLOAD_CC_APPEND(&array->stores, moves.items[i]);
    }
  }
  free(moves.items);
}

/* ---- Candidates ---- */

/* to_global and its kind give their argument, or null. */
static bool is_space_query(LLVMValueRef value) { return offload_cc_calls(value, "__to_"); }

/* The one value from which this one has its object, or NULL. */
static LLVMValueRef parent_of(const tracer *trace, LLVMValueRef value) {
  LLVMOpcode opcode = offload_cc_opcode_of(value);
  switch (opcode) {
  case LLVMGetElementPtr:
  case LLVMAddrSpaceCast:
  case LLVMFreeze:
  case LLVMPtrToInt:
  case LLVMIntToPtr: return LLVMGetOperand(value, 0);
  case LLVMBitCast: return offload_cc_is_pointer(value) ? LLVMGetOperand(value, 0) : NULL;
  case LLVMAdd:
  case LLVMSub:
  case LLVMAnd:
  case LLVMOr: {
    bool left = is_address(trace, LLVMGetOperand(value, 0));
    bool right = is_address(trace, LLVMGetOperand(value, 1));
    return left == right || (right && opcode == LLVMSub) ? NULL : LLVMGetOperand(value, right);
  }
  default: return NULL;
  }
}

static offload_cc_object *object_at(const tracer *trace, LLVMValueRef value) {
  return LLVMIsNull(value) ? trace->objects.items[OFFLOAD_CC_NULL_OBJECT]
                           : offload_cc_get(&trace->object_at, offload_cc_object_key(value));
}

static bool is_candidate(const offload_cc_target *target, const offload_cc_object *object) {
  for (size_t i = 0; i < target->candidates.count; i++)
    if (target->candidates.items[i] == object) return true;
  return false;
}

static void add_candidate(offload_cc_target *target, offload_cc_object *object) {
  if (!is_candidate(target, object)) OFFLOAD_CC_APPEND(&target->candidates, object);
}

static void gather(const tracer *trace, offload_table *seen, LLVMValueRef value, origin *found) {
  if (offload_cc_get(seen, value)) return;
  offload_cc_put(seen, value, value);
  const origin *known = offload_cc_get(&trace->origins, value);
  const pointer_array *array = offload_cc_get(&trace->array_of, value);
  if (known) {
    found->lost |= known->lost;
    for (size_t i = 0; i < known->target.candidates.count; i++)
      add_candidate(&found->target, known->target.candidates.items[i]);
  } else if (object_at(trace, value)) {
    add_candidate(&found->target, object_at(trace, value));
  } else if (parent_of(trace, value)) {
    gather(trace, seen, parent_of(trace, value), found);
  } else if (LLVMIsAPHINode(value) || LLVMIsASelectInst(value)) {
    for (int i = LLVMIsASelectInst(value) != NULL; i < LLVMGetNumOperands(value); i++)
      gather(trace, seen, LLVMGetOperand(value, i), found);
  } else if (array || is_space_query(value)) {
    add_candidate(&found->target, trace->objects.items[OFFLOAD_CC_NULL_OBJECT]);
    if (!array) gather(trace, seen, LLVMGetOperand(value, 0), found);
    for (size_t i = 0; array && i < array->stores.count; i++)
      gather(trace, seen, LLVMGetOperand(array->stores.items[i], 0), found);
  } else {
    found->lost = true;
  }
}

static origin *origin_of(tracer *trace, LLVMValueRef value) {
  origin *found = offload_cc_get(&trace->origins, value);
  if (found) return found;
  found = offload_cc_allocate(1, sizeof *found);
  offload_table seen = {0};
  gather(trace, &seen, value, found);
  offload_table_free(&seen);
  found->lost |= found->target.candidates.count == 0;
  offload_cc_put(&trace->origins, value, found);
  return found;
}

/* ---- Numbers and offsets ---- */

static const offload_cc_target *target_of(tracer *trace, LLVMValueRef value);

/* What is built for a constant goes to the kernel's start, where all may use it. */
static void position_after(const tracer *trace, LLVMValueRef value) {
  LLVMValueRef next =
      LLVMIsAInstruction(value)
          ? LLVMGetNextInstruction(value)
          : LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(trace->checker->hidden.kernel));
  while (LLVMIsAPHINode(next)) next = LLVMGetNextInstruction(next);
  LLVMPositionBuilderBefore(trace->checker->builder, next);
}

/* Sets the offset from the pointer's address, for a target that has its number. */
static void measure(const tracer *trace, LLVMValueRef pointer, offload_cc_target *target) {
  const offload_cc_checker *checker = trace->checker;
  LLVMValueRef start = NULL;
  for (size_t i = 0; i < target->candidates.count; i++)
    start = offload_cc_build_choice(
        checker, target, i,
        offload_cc_build_start(checker, target->candidates.items[i], offload_cc_space_of(pointer)),
        start);
  target->offset = LLVMBuildSub(
      checker->builder, LLVMBuildPtrToInt(checker->builder, pointer, checker->size, ""), start, "");
}

static void trace_phi(tracer *trace, LLVMValueRef phi, offload_cc_target *target) {
  const offload_cc_checker *checker = trace->checker;
  bool chooses = !target->number, has_offset = offload_cc_is_pointer(phi);
  LLVMPositionBuilderBefore(checker->builder, phi);
  if (chooses) target->number = LLVMBuildPhi(checker->builder, checker->word, "");
  if (has_offset) target->offset = LLVMBuildPhi(checker->builder, checker->size, "");
  for (unsigned i = 0; i < LLVMCountIncoming(phi); i++) {
    const offload_cc_target *incoming = target_of(trace, LLVMGetIncomingValue(phi, i));
    LLVMBasicBlockRef block = LLVMGetIncomingBlock(phi, i);
    if (chooses) offload_cc_add_incoming(target->number, incoming->number, block);
    if (has_offset) offload_cc_add_incoming(target->offset, incoming->offset, block);
  }
}

static void trace_select(tracer *trace, LLVMValueRef select, offload_cc_target *target) {
  LLVMBuilderRef builder = trace->checker->builder;
  const offload_cc_target *yes = target_of(trace, LLVMGetOperand(select, 1));
  const offload_cc_target *no = target_of(trace, LLVMGetOperand(select, 2));
  LLVMValueRef condition = LLVMGetOperand(select, 0);
  position_after(trace, select);
  if (!target->number)
    target->number = LLVMBuildSelect(builder, condition, yes->number, no->number, "");
  if (offload_cc_is_pointer(select))
    target->offset = LLVMBuildSelect(builder, condition, yes->offset, no->offset, "");
}

/* The shadow has a word for each pointer, and one more to which stray offsets lead. */
static LLVMValueRef shadow_address(tracer *trace, pointer_array *array, LLVMValueRef move) {
  const offload_cc_checker *checker = trace->checker;
  LLVMBuilderRef builder = checker->builder;
  const offload_cc_target *slot = target_of(trace, offload_cc_accessed_address(move));
  int64_t count = LLVMConstIntGetSExtValue(slot->candidates.items[0]->size) / 8;
  LLVMTypeRef type = LLVMArrayType(checker->word, (unsigned)count + 1);
  if (!array->shadow) {
    offload_cc_position_at_start(builder, LLVMGetEntryBasicBlock(checker->hidden.kernel));
    array->shadow = LLVMBuildAlloca(builder, type, "");
  }
  position_after(trace, move);
  LLVMValueRef last = offload_cc_size(checker, count);
  LLVMValueRef index = LLVMBuildLShr(builder, slot->offset, offload_cc_size(checker, 3), "");
  index = LLVMBuildSelect(builder, LLVMBuildICmp(builder, LLVMIntULT, index, last, ""), index, last,
                          "");
  return LLVMBuildGEP2(builder, type, array->shadow,
                       (LLVMValueRef[]){offload_cc_size(checker, 0), index}, 2, "");
}

/* A place that no pointer was stored in holds any number, which counts as the first candidate's. */
static void trace_load(tracer *trace, LLVMValueRef load, offload_cc_target *target) {
  const offload_cc_checker *checker = trace->checker;
  LLVMBuilderRef builder = checker->builder;
  pointer_array *array = offload_cc_get(&trace->array_of, load);
  bool first = !array->shadow;
  LLVMValueRef address = shadow_address(trace, array, load), number = NULL;
  target->number =
      LLVMBuildFreeze(builder, LLVMBuildLoad2(builder, checker->word, address, ""), "");
  for (size_t i = 0; i < target->candidates.count; i++)
    number =
        offload_cc_build_choice(checker, target, i, target->candidates.items[i]->number, number);
  target->number = number;
  measure(trace, load, target);
  for (size_t i = 0; first && i < array->stores.count; i++) {
    LLVMValueRef store = array->stores.items[i];
    LLVMValueRef stored = target_of(trace, LLVMGetOperand(store, 0))->number;
    LLVMBuildStore(builder, stored, shadow_address(trace, array, store));
  }
}

static void trace_step(tracer *trace, LLVMValueRef value, offload_cc_target *target) {
  const offload_cc_checker *checker = trace->checker;
  LLVMBuilderRef builder = checker->builder;
  const offload_cc_target *parent =
      target_of(trace, is_space_query(value) ? LLVMGetOperand(value, 0) : parent_of(trace, value));
  if (target->offset) return; /* a cycle led back here, and did the work */
  position_after(trace, value);
  target->number = parent->number;
  if (is_space_query(value))
    target->number =
        LLVMBuildSelect(builder, LLVMBuildIsNull(builder, value, ""),
                        trace->objects.items[OFFLOAD_CC_NULL_OBJECT]->number, parent->number, "");
  if (!offload_cc_is_pointer(value)) return;
  if (offload_cc_opcode_of(value) == LLVMIntToPtr) {
    measure(trace, value, target);
  } else if (offload_cc_opcode_of(value) == LLVMGetElementPtr) {
    LLVMValueRef step = offload_cc_build_step(builder, checker->layout, value);
    target->offset =
        LLVMIsNull(parent->offset) ? step : LLVMBuildAdd(builder, parent->offset, step, "");
  } else {
    target->offset = parent->offset;
  }
}

/* For a value whose trail is not lost. An integer gets no offset. */
static const offload_cc_target *target_of(tracer *trace, LLVMValueRef value) {
  offload_cc_target *target = &origin_of(trace, value)->target;
  if (target->number && (target->offset || !offload_cc_is_pointer(value))) return target;
  if (target->candidates.count == 1) target->number = target->candidates.items[0]->number;
  if (object_at(trace, value))
    target->offset = offload_cc_size(trace->checker, 0);
  else if (LLVMIsAPHINode(value))
    trace_phi(trace, value, target);
  else if (LLVMIsASelectInst(value))
    trace_select(trace, value, target);
  else if (LLVMIsALoadInst(value))
    trace_load(trace, value, target);
  else
    trace_step(trace, value, target);
  return target;
}

/* ---- Accesses ---- */

/* Of the objects that hold the access's first byte, takes the one with the most room after it. */
static void search_objects(const tracer *trace, const offload_cc_target *traced,
                           offload_cc_access *access) {
  const offload_cc_checker *checker = trace->checker;
  LLVMBuilderRef builder = checker->builder;
  offload_cc_target *target = &access->target;
  LLVMValueRef pointer = offload_cc_pointer_of(access);
  unsigned space = offload_cc_space_of(pointer);
  add_candidate(target, trace->objects.items[OFFLOAD_CC_WILD_OBJECT]);
  for (size_t i = OFFLOAD_CC_NULL_OBJECT; i < trace->objects.count; i++) {
    offload_cc_object *object = trace->objects.items[i];
    if ((object->exposed || is_candidate(traced, object)) && offload_cc_lies_in(object, space) &&
        !(access->writes && object->read_only))
      add_candidate(target, object);
  }
  LLVMValueRef address = LLVMBuildAdd(
      builder, LLVMBuildPtrToInt(builder, pointer, checker->size, ""), access->skip, "");
  target->number = target->candidates.items[0]->number;
  target->offset = address;
  LLVMValueRef most = offload_cc_size(checker, 0);
  for (size_t i = 1; i < target->candidates.count; i++) {
    const offload_cc_object *object = target->candidates.items[i];
    LLVMValueRef offset =
        LLVMBuildSub(builder, address, offload_cc_build_start(checker, object, space), "");
    LLVMValueRef room = LLVMBuildSub(builder, object->size, offset, "");
    LLVMValueRef better =
        LLVMBuildAnd(builder, LLVMBuildICmp(builder, LLVMIntULT, offset, object->size, ""),
                     LLVMBuildICmp(builder, LLVMIntUGT, room, most, ""), "");
    most = LLVMBuildSelect(builder, better, room, most, "");
    target->number = LLVMBuildSelect(builder, better, object->number, target->number, "");
    target->offset = LLVMBuildSelect(builder, better, offset, target->offset, "");
  }
}

static void trace_access(tracer *trace, offload_cc_access *access) {
  LLVMBuilderRef builder = trace->checker->builder;
  LLVMValueRef pointer = offload_cc_pointer_of(access);
  bool lost = origin_of(trace, pointer)->lost;
  if (!lost) access->target = *target_of(trace, pointer);
  LLVMPositionBuilderBefore(builder, access->instruction);
  if (lost)
    search_objects(trace, &origin_of(trace, pointer)->target, access);
  else if (!LLVMIsNull(access->skip))
    access->target.offset = LLVMBuildAdd(builder, access->target.offset, access->skip, "");
}

void offload_cc_trace_accesses(offload_cc_checker *checker) {
  tracer trace = {.checker = checker, .objects = offload_cc_list_objects(checker)};
  for (size_t i = 0; i < trace.objects.count; i++)
    if (trace.objects.items[i]->pointer)
      offload_cc_put(&trace.object_at, offload_cc_object_key(trace.objects.items[i]->pointer),
                     trace.objects.items[i]);
  LLVMValueRef *instructions = offload_cc_instructions(checker->hidden.kernel);
  for (LLVMValueRef *each = instructions; *each; each++) {
    if (LLVMIsAAllocaInst(*each) && object_at(&trace, *each)) find_pointer_array(&trace, *each);
    if (takes_address(&trace, *each)) mark_address(&trace, *each);
  }
  free(instructions);
  for (size_t i = 0; i < checker->accesses.count; i++)
    trace_access(&trace, &checker->accesses.items[i]);
}
