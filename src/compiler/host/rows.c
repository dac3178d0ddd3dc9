/* The loops that run one phase for a group: over its rows, and along each by vectors or by
 * work-items. */
#include <string.h>

#include "compiler/host/entry.h"
#include "compiler/host/widen.h"
#include "compiler/polls/loops.h"

enum { FEWEST_LANES = 4 }; /* in a row that is worth a vector */

counted_loop offload_cpu_begin_loop(const entry_maker *maker, LLVMValueRef start, LLVMValueRef end,
                                    bool may_be_empty) {
  LLVMBuilderRef builder = maker->builder;
  LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
  counted_loop loop = {.end = end, .body = offload_cc_new_block(builder)};
  loop.after = offload_cc_new_block(builder);
  if (may_be_empty)
    LLVMBuildCondBr(builder, below(maker, start, end), loop.body, loop.after);
  else
    LLVMBuildBr(builder, loop.body);
  LLVMPositionBuilderAtEnd(builder, loop.body);
  loop.counter = LLVMBuildPhi(builder, LLVMTypeOf(start), "");
  offload_cc_add_incoming(loop.counter, start, before);
  return loop;
}

void offload_cpu_end_loop(const entry_maker *maker, counted_loop loop, LLVMValueRef step) {
  LLVMValueRef next = add(maker, loop.counter, step);
  offload_cc_add_incoming(loop.counter, next, LLVMGetInsertBlock(maker->builder));
  /* A group is small, and the plugin runs a few at a time. */
  offload_cc_mark_few_trips(
      LLVMBuildCondBr(maker->builder, below(maker, next, loop.end), loop.body, loop.after));
  LLVMPositionBuilderAtEnd(maker->builder, loop.after);
}

static void set_id(const entry_maker *maker, unsigned axis, LLVMValueRef id) {
  maker->values[OFFLOAD_CPU_LOCAL_ID + axis] = id;
  maker->values[OFFLOAD_CPU_GLOBAL_ID + axis] = add(maker, maker->corner[axis], id);
}

/* A vector that can tell starts at its sub-group's first lane, and a full one is all of it. */
static void set_sub_group(const entry_maker *maker, LLVMValueRef item, LLVMValueRef mask) {
  LLVMBuilderRef builder = maker->builder;
  LLVMValueRef *values = maker->values, x = values[OFFLOAD_CPU_LOCAL_ID];
  LLVMValueRef largest = values[OFFLOAD_CPU_LARGEST_SUB_GROUP];
  LLVMTypeRef size = maker->lowering->size;
  LLVMValueRef lane =
      mask ? number(maker, 0)
           : LLVMBuildAnd(builder, x, LLVMBuildSub(builder, largest, number(maker, 1), ""), "");
  LLVMValueRef left =
      LLVMBuildSub(builder, add(maker, values[OFFLOAD_CPU_LOCAL_SIZE], lane), x, "");
  LLVMValueRef shift =
      offload_cc_intrinsic(builder, "llvm.cttz", &size, 1,
                           (LLVMValueRef[]){largest, LLVMConstAllOnes(maker->lowering->bit)});
  values[OFFLOAD_CPU_SUB_GROUP_ID] = LLVMBuildLShr(builder, item, shift, "");
  values[OFFLOAD_CPU_SUB_GROUP_LANE] = lane;
  values[OFFLOAD_CPU_SUB_GROUP_SIZE] = mask && mask == LLVMConstAllOnes(LLVMTypeOf(mask))
                                           ? number(maker, LLVMGetVectorSize(LLVMTypeOf(mask)))
                                           : least(maker, largest, left);
}

/* Without barriers, each work-item is done with its storage before the next needs it. */
static void call_phase(const entry_maker *maker, LLVMValueRef function, LLVMValueRef x,
                       LLVMValueRef mask) {
  LLVMValueRef *values = maker->values, item = number(maker, 0);
  set_id(maker, 0, x);
  for (unsigned axis = 3; axis-- > 0;)
    item = add(maker, multiply(maker, item, values[OFFLOAD_CPU_LOCAL_SIZE + axis]),
               values[OFFLOAD_CPU_LOCAL_ID + axis]);
  set_sub_group(maker, item, mask);
  if (maker->kernel->phase_count == 1) item = number(maker, 0);
  values[OFFLOAD_CPU_ITEM] = item;
  values[OFFLOAD_CPU_PRIVATE_MEMORY] =
      offload_cc_offset(maker->builder, values[OFFLOAD_CPU_STORAGE],
                        multiply(maker, item, number(maker, maker->kernel->private_bytes)));
  values[maker->value_count] = mask;
  LLVMSetLinkage(function, LLVMPrivateLinkage);
  offload_cc_set_attribute(function, LLVMAttributeFunctionIndex, "alwaysinline", true);
  offload_cc_call(maker->builder, function, values);
}

static LLVMValueRef first_lanes(const entry_maker *maker, LLVMValueRef count, unsigned lanes) {
  const offload_cpu_lowering *lowering = maker->lowering;
  LLVMBuilderRef builder = maker->builder;
  if (!lowering->target->has_masks) {
    offload_cpu_widener vectors = {.lowering = lowering, .builder = builder, .lanes = lanes};
    LLVMValueRef numbers = offload_cpu_ramp(&vectors, LLVMConstNull(lowering->word), 1);
    LLVMValueRef limit = LLVMBuildTrunc(builder, count, lowering->word, "");
    return LLVMBuildICmp(builder, LLVMIntSLT, numbers, offload_cpu_splat(&vectors, limit), "");
  }
  LLVMValueRef bits =
      LLVMBuildNot(builder, LLVMBuildShl(builder, LLVMConstAllOnes(lowering->size), count, ""), "");
  bits = LLVMBuildTrunc(builder, bits, LLVMIntTypeInContext(lowering->unit->context, lanes), "");
  return LLVMBuildBitCast(builder, bits, LLVMVectorType(lowering->bit, lanes), "");
}

static void run_items(const entry_maker *maker, const offload_cpu_phase *phase) {
  counted_loop items =
      offload_cpu_begin_loop(maker, number(maker, 0), maker->values[OFFLOAD_CPU_LOCAL_SIZE], false);
  call_phase(maker, phase->scalar, items.counter, NULL);
  offload_cpu_end_loop(maker, items, number(maker, 1));
}

/* Kernels keep their ids in an int. When the loop counts in one too, it steps every address. */
static void run_int_ids(const entry_maker *maker, const offload_cpu_phase *phase) {
  LLVMBuilderRef builder = maker->builder;
  const offload_cpu_lowering *lowering = maker->lowering;
  counted_loop ids = offload_cpu_begin_loop(
      maker, LLVMBuildTrunc(builder, maker->values[OFFLOAD_CPU_INNER_FIRST], lowering->word, ""),
      LLVMBuildTrunc(builder, maker->values[OFFLOAD_CPU_INNER_LAST], lowering->word, ""), false);
  LLVMValueRef id = LLVMBuildSExt(builder, ids.counter, lowering->size, "");
  call_phase(maker, phase->inner, LLVMBuildSub(builder, id, maker->corner[0], ""),
             LLVMConstAllOnes(LLVMVectorType(lowering->bit, phase->lanes)));
  offload_cpu_end_loop(maker, ids, offload_cc_constant(lowering->word, phase->lanes));
}

/* After the first whole vector of a row, runs all but the last of the others as the inner part, if
 * it can. Returns the step to the next vector. */
static LLVMValueRef run_inner(const entry_maker *maker, const offload_cpu_phase *phase,
                              counted_loop row) {
  LLVMBuilderRef builder = maker->builder;
  LLVMValueRef lanes = number(maker, phase->lanes), *values = maker->values;
  if (!phase->inner) return lanes;
  LLVMValueRef end = LLVMBuildSub(builder, row.end, lanes, "");
  LLVMValueRef group_ids[] = {values[OFFLOAD_CPU_INNER_FIRST], values[OFFLOAD_CPU_INNER_LAST]};
  values[OFFLOAD_CPU_INNER_FIRST] = add(maker, maker->corner[0], lanes);
  values[OFFLOAD_CPU_INNER_LAST] =
      add(maker, maker->corner[0], LLVMBuildSub(builder, end, number(maker, 1), ""));
  LLVMValueRef steady = LLVMBuildAnd(builder, offload_cc_call(builder, phase->steady, values),
                                     below(maker, lanes, end), "");
  steady = LLVMBuildAnd(builder, steady,
                        below(maker, values[OFFLOAD_CPU_INNER_LAST], number(maker, INT32_MAX)), "");
  LLVMValueRef enters =
      LLVMBuildAnd(builder, steady, LLVMBuildIsNull(builder, row.counter, ""), "");
  LLVMBasicBlockRef inside = offload_cc_new_block(builder), after = offload_cc_new_block(builder);
  LLVMBuildCondBr(builder, enters, inside, after);
  LLVMPositionBuilderAtEnd(builder, inside);
  run_int_ids(maker, phase);
  LLVMBuildBr(builder, after);
  LLVMPositionBuilderAtEnd(builder, after);
  memcpy(values + OFFLOAD_CPU_INNER_FIRST, group_ids, sizeof group_ids);
  return LLVMBuildSelect(builder, enters, end, lanes, "");
}

static void run_vectors(const entry_maker *maker, const offload_cpu_phase *phase) {
  LLVMBuilderRef builder = maker->builder;
  LLVMValueRef width = maker->values[OFFLOAD_CPU_LOCAL_SIZE], start = number(maker, 0);
  LLVMValueRef lanes = number(maker, phase->lanes);
  LLVMValueRef most = phase->by_sub_groups
                          ? maker->values[OFFLOAD_CPU_LARGEST_SUB_GROUP]
                          : LLVMBuildSelect(builder, maker->one_lane, number(maker, 1), lanes, "");
  if (phase->whole) {
    LLVMValueRef whole = LLVMBuildAnd(builder, width, number(maker, -(uint64_t)phase->lanes), "");
    whole = LLVMBuildSelect(builder, below(maker, most, lanes), start, whole, "");
    counted_loop full = offload_cpu_begin_loop(maker, start, whole, true);
    call_phase(maker, phase->whole, full.counter,
               LLVMConstAllOnes(LLVMVectorType(maker->lowering->bit, phase->lanes)));
    offload_cpu_end_loop(maker, full, run_inner(maker, phase, full));
    start = whole;
  }
  unsigned narrow = LLVMGetVectorSize(LLVMTypeOf(LLVMGetLastParam(phase->masked)));
  LLVMValueRef step = least(maker, most, number(maker, narrow));
  counted_loop rest = offload_cpu_begin_loop(maker, start, width, phase->whole != NULL);
  LLVMValueRef count = least(maker, step, LLVMBuildSub(builder, width, rest.counter, ""));
  call_phase(maker, phase->masked, rest.counter, first_lanes(maker, count, narrow));
  offload_cpu_end_loop(maker, rest, step);
}

static LLVMValueRef prefers_items(const entry_maker *maker, const offload_cpu_phase *phase) {
  LLVMValueRef prefers =
      below(maker, maker->values[OFFLOAD_CPU_LOCAL_SIZE], number(maker, FEWEST_LANES));
  for (uint64_t steps = phase->unit_steps; steps; steps &= steps - 1) {
    LLVMValueRef step = maker->values[__builtin_ctzll(steps)];
    LLVMValueRef other = LLVMBuildICmp(maker->builder, LLVMIntNE, step,
                                       offload_cc_constant(LLVMTypeOf(step), 1), "");
    prefers = LLVMBuildOr(maker->builder, prefers, other, "");
  }
  return prefers;
}

static void run_row(const entry_maker *maker, const offload_cpu_phase *phase) {
  if (!phase->masked || !phase->scalar) {
    (phase->masked ? run_vectors : run_items)(maker, phase);
    return;
  }
  LLVMBuilderRef builder = maker->builder;
  LLVMBasicBlockRef few = offload_cc_new_block(builder), many = offload_cc_new_block(builder);
  LLVMBasicBlockRef after = offload_cc_new_block(builder);
  LLVMBuildCondBr(builder, prefers_items(maker, phase), few, many);
  LLVMPositionBuilderAtEnd(builder, few);
  run_items(maker, phase);
  LLVMBuildBr(builder, after);
  LLVMPositionBuilderAtEnd(builder, many);
  run_vectors(maker, phase);
  LLVMBuildBr(builder, after);
  LLVMPositionBuilderAtEnd(builder, after);
}

void offload_cpu_run_phase(const entry_maker *maker, const offload_cpu_phase *phase) {
  counted_loop loops[3];
  for (unsigned axis = 2; axis > 0; axis--) {
    LLVMValueRef size = maker->values[OFFLOAD_CPU_LOCAL_SIZE + axis];
    loops[axis].counter = number(maker, 0);
    if (size != number(maker, 1))
      loops[axis] = offload_cpu_begin_loop(maker, number(maker, 0), size, false);
    set_id(maker, axis, loops[axis].counter);
  }
  run_row(maker, phase);
  for (unsigned axis = 1; axis < 3; axis++)
    if (!LLVMIsConstant(loops[axis].counter))
      offload_cpu_end_loop(maker, loops[axis], number(maker, 1));
}
