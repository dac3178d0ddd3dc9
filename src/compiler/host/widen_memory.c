/* Loads and stores for a vector of work-items, and whatever must go one lane at a time. */
#include <stdlib.h>

#include "compiler/host/widen.h"

enum {
  WIDEST_STEP = 4, /* elements from one lane to the next, for a single span */
  LONGEST_SPAN = WIDEST_STEP * OFFLOAD_HOST_MAX_LANES
};

/* One work-item's value; `lane` is an integer. */
static LLVMValueRef lane_value(offload_cpu_widener *widener, LLVMValueRef value,
                               LLVMValueRef lane) {
  const offload_cpu_wide *wide = offload_cpu_find(widener, value);
  if (wide->scalar) return wide->scalar;
  LLVMTypeRef type = LLVMTypeOf(value);
  const offload_cc_shape *shape = offload_cc_shape_of(widener->flow, value);
  if (shape->strided && !shape->checked && type == widener->lowering->size) {
    LLVMValueRef steps =
        LLVMBuildMul(widener->builder, LLVMBuildZExt(widener->builder, lane, type, ""),
                     offload_cc_constant(type, shape->stride), "");
    return LLVMBuildAdd(widener->builder, wide->base, steps, "");
  }
  LLVMValueRef whole = LLVMGetUndef(type);
  for (unsigned i = 0; i < offload_cc_components(type); i++) {
    LLVMValueRef part = LLVMBuildExtractElement(widener->builder, wide->parts[i], lane, "");
    whole = offload_cc_with_component(widener->builder, whole, i, part);
  }
  return whole;
}

static LLVMValueRef active_lanes(const offload_cpu_widener *widener) {
  return LLVMBuildZExt(widener->builder, offload_cpu_mask_bits(widener, widener->mask),
                       widener->lowering->word, "");
}

static LLVMValueRef lowest_lane(const offload_cpu_widener *widener, LLVMValueRef lanes) {
  LLVMTypeRef word = widener->lowering->word;
  return offload_cc_intrinsic(widener->builder, "llvm.cttz", &word, 1,
                              (LLVMValueRef[]){lanes, LLVMConstAllOnes(widener->lowering->bit)});
}

void offload_cpu_widen_as_one_lane(offload_cpu_widener *widener, LLVMValueRef instruction) {
  LLVMValueRef lane = lowest_lane(widener, active_lanes(widener));
  LLVMValueRef copy = LLVMInstructionClone(instruction);
  for (int i = 0; i < LLVMGetNumOperands(instruction); i++)
    LLVMSetOperand(copy, i, lane_value(widener, LLVMGetOperand(instruction, i), lane));
  LLVMInsertIntoBuilder(widener->builder, copy);
}

static unsigned result_components(LLVMValueRef instruction) {
  LLVMTypeRef type = LLVMTypeOf(instruction);
  return LLVMGetTypeKind(type) == LLVMVoidTypeKind ? 0 : offload_cc_components(type);
}

/* Values from other blocks are fetched on first use, which must not be on just one path. */
static void fetch_operands(offload_cpu_widener *widener, LLVMValueRef instruction) {
  for (int i = 0; i < LLVMGetNumOperands(instruction); i++)
    offload_cpu_find(widener, LLVMGetOperand(instruction, i));
}

void offload_cpu_widen_by_lanes(offload_cpu_widener *widener, LLVMValueRef instruction,
                                offload_cpu_wide *result) {
  LLVMBuilderRef builder = widener->builder;
  LLVMTypeRef word = widener->lowering->word;
  unsigned components = result_components(instruction);
  fetch_operands(widener, instruction);
  LLVMValueRef all = active_lanes(widener);
  LLVMBasicBlockRef before = LLVMGetInsertBlock(builder), loop = offload_cc_new_block(builder);
  LLVMBuildBr(builder, loop);
  LLVMPositionBuilderAtEnd(builder, loop);
  LLVMValueRef left = LLVMBuildPhi(builder, word, ""), so_far[OFFLOAD_CPU_MOST_COMPONENTS];
  for (unsigned i = 0; i < components; i++) {
    LLVMTypeRef type = offload_cc_component_type(LLVMTypeOf(instruction));
    so_far[i] = LLVMBuildPhi(builder, LLVMVectorType(type, widener->lanes), "");
  }
  LLVMValueRef lane = lowest_lane(widener, left), copy = LLVMInstructionClone(instruction);
  for (int i = 0; i < LLVMGetNumOperands(instruction); i++)
    LLVMSetOperand(copy, i, lane_value(widener, LLVMGetOperand(instruction, i), lane));
  LLVMInsertIntoBuilder(builder, copy);
  for (unsigned i = 0; i < components; i++) {
    result->parts[i] = LLVMBuildInsertElement(
        builder, so_far[i], offload_cc_component(widener->builder, copy, i), lane, "");
    offload_cc_add_incoming(so_far[i], LLVMConstNull(LLVMTypeOf(so_far[i])), before);
    offload_cc_add_incoming(so_far[i], result->parts[i], loop);
  }
  LLVMValueRef rest =
      LLVMBuildAnd(builder, left, LLVMBuildAdd(builder, left, LLVMConstAllOnes(word), ""), "");
  offload_cc_add_incoming(left, all, before);
  offload_cc_add_incoming(left, rest, loop);
  LLVMBasicBlockRef after = offload_cc_new_block(builder);
  LLVMBuildCondBr(builder, LLVMBuildIsNotNull(builder, rest, ""), loop, after);
  LLVMPositionBuilderAtEnd(builder, after);
}

/* Whether the lanes' vectors fill a span, and are long enough to be worth unpacking in rounds. */
static bool is_packed_span(LLVMTypeRef type, int step) {
  return step >= WIDEST_STEP && (unsigned)step == offload_cc_components(type) &&
         offload_cpu_can_pack(type);
}

offload_cpu_access offload_cpu_access_of(const offload_cpu_lowering *lowering,
                                         const offload_cc_flow *flow, LLVMValueRef instruction,
                                         int *step) {
  const offload_cc_shape *shape =
      offload_cc_shape_of(flow, offload_cc_accessed_address(instruction));
  LLVMTypeRef type = offload_cc_accessed_type(instruction);
  int64_t size = (int64_t)LLVMABISizeOfType(lowering->layout, offload_cc_component_type(type));
  if (!shape->strided) return OFFLOAD_CPU_SCATTERED;
  if (shape->stride == 0) return OFFLOAD_CPU_ONE_PLACE;
  int64_t elements = llabs(shape->stride) / size;
  if (shape->stride == size * offload_cc_components(type) && is_packed_span(type, (int)elements)) {
    *step = (int)elements;
    return OFFLOAD_CPU_ONE_SPAN;
  }
  if (shape->stride % size || elements > WIDEST_STEP || elements < offload_cc_components(type))
    return OFFLOAD_CPU_SCATTERED;
  *step = (int)(shape->stride / size);
  return OFFLOAD_CPU_ONE_SPAN;
}

bool offload_cpu_is_scattered(const offload_cpu_lowering *lowering, const offload_cc_flow *flow,
                              LLVMValueRef instruction) {
  return offload_cc_is_access(instruction) &&
         offload_cpu_access_of(lowering, flow, instruction, &(int){0}) == OFFLOAD_CPU_SCATTERED;
}

typedef struct wide_access {
  offload_cpu_widener *widener;
  LLVMValueRef instruction, address, stored; /* `stored` is NULL in a load */
  LLVMTypeRef element;
  unsigned components;
  LLVMValueRef alignment;
} wide_access;

/* Of work-items that store to one place, any may be the last. */
static void access_one_place(const wide_access *access, offload_cpu_wide *result) {
  offload_cpu_widener *widener = access->widener;
  LLVMValueRef copy = LLVMInstructionClone(access->instruction);
  LLVMSetOperand(copy, access->stored != NULL, offload_cpu_base(widener, access->address));
  if (access->stored)
    LLVMSetOperand(
        copy, 0, lane_value(widener, access->stored, lowest_lane(widener, active_lanes(widener))));
  LLVMInsertIntoBuilder(widener->builder, copy);
  for (unsigned i = 0; !access->stored && i < access->components; i++)
    result->parts[i] = offload_cpu_splat(widener, offload_cc_component(widener->builder, copy, i));
}

static LLVMValueRef shuffle(const offload_cpu_widener *widener, LLVMValueRef first,
                            LLVMValueRef second, const unsigned *picks, unsigned count) {
  LLVMValueRef constants[LONGEST_SPAN];
  for (unsigned i = 0; i < count; i++)
    constants[i] = LLVMConstInt(widener->lowering->word, picks[i], false);
  return LLVMBuildShuffleVector(widener->builder, first, second, LLVMConstVector(constants, count),
                                "");
}

/* Which lane a span's `slot`th stretch belongs to, and equally the reverse. */
static unsigned lane_at(const offload_cpu_widener *widener, int step, unsigned slot) {
  return step > 0 ? slot : widener->lanes - 1 - slot;
}

static LLVMValueRef interleave(const wide_access *access, int step) {
  offload_cpu_widener *widener = access->widener;
  unsigned apart = abs(step), length = apart * widener->lanes, picks[LONGEST_SPAN];
  LLVMValueRef span = NULL;
  for (unsigned component = 0; component < access->components; component++) {
    LLVMValueRef part = offload_cpu_part(widener, access->stored, component);
    for (unsigned i = 0; i < length; i++) picks[i] = lane_at(widener, step, i / apart);
    LLVMValueRef spread = shuffle(widener, part, part, picks, length);
    for (unsigned i = 0; i < length; i++) picks[i] = i % apart == component ? length + i : i;
    span = span ? shuffle(widener, span, spread, picks, length) : spread;
  }
  return span;
}

static void access_one_span(const wide_access *access, int step, offload_cpu_wide *result) {
  offload_cpu_widener *widener = access->widener;
  LLVMBuilderRef builder = widener->builder;
  unsigned apart = abs(step), length = apart * widener->lanes, picks[LONGEST_SPAN];
  LLVMValueRef start = offload_cpu_base(widener, access->address);
  if (step < 0) {
    LLVMValueRef back =
        offload_cc_constant(widener->lowering->size, (int64_t)step * (widener->lanes - 1));
    start = LLVMBuildGEP2(builder, access->element, start, &back, 1, "");
  }
  /* The gaps between lanes may belong to others, or lie past the array's end. */
  for (unsigned i = 0; i < length; i++)
    picks[i] = i % apart < access->components ? lane_at(widener, step, i / apart) : widener->lanes;
  LLVMValueRef mask =
      shuffle(widener, widener->mask, LLVMConstNull(LLVMTypeOf(widener->mask)), picks, length);
  LLVMTypeRef types[] = {LLVMVectorType(access->element, length), LLVMTypeOf(start)};
  if (access->stored) {
    offload_cc_intrinsic(
        builder, "llvm.masked.store", types, 2,
        (LLVMValueRef[]){interleave(access, step), start, access->alignment, mask});
    return;
  }
  LLVMValueRef span = offload_cc_intrinsic(
      builder, "llvm.masked.load", types, 2,
      (LLVMValueRef[]){start, access->alignment, mask, LLVMConstNull(types[0])});
  for (unsigned component = 0; component < access->components; component++) {
    for (unsigned i = 0; i < widener->lanes; i++)
      picks[i] = lane_at(widener, step, i) * apart + component;
    result->parts[component] = shuffle(widener, span, span, picks, widener->lanes);
  }
}

/* All lanes are active. */
static void access_packed_span(const wide_access *access, offload_cpu_wide *result) {
  offload_cpu_widener *widener = access->widener;
  LLVMValueRef start = offload_cpu_base(widener, access->address);
  LLVMTypeRef type = LLVMVectorType(access->element, access->components * widener->lanes);
  LLVMValueRef made =
      access->stored
          ? LLVMBuildStore(widener->builder, offload_cpu_pack(widener, access->stored), start)
          : LLVMBuildLoad2(widener->builder, type, start, "");
  LLVMSetAlignment(made, LLVMConstIntGetZExtValue(access->alignment));
  if (!access->stored) offload_cpu_unpack(widener, made, result);
}

static void access_scattered(const wide_access *access, offload_cpu_wide *result) {
  offload_cpu_widener *widener = access->widener;
  if (offload_cpu_can_pack(offload_cc_accessed_type(access->instruction))) {
    offload_cpu_access_each_vector(widener, access->instruction, result);
    return;
  }
  LLVMBuilderRef builder = widener->builder;
  LLVMValueRef first = offload_cpu_part(widener, access->address, 0);
  LLVMTypeRef types[] = {LLVMVectorType(access->element, widener->lanes), LLVMTypeOf(first)};
  for (unsigned i = 0; i < access->components; i++) {
    LLVMValueRef index = offload_cpu_size(widener->lowering, i);
    LLVMValueRef places = i ? LLVMBuildGEP2(builder, access->element, first, &index, 1, "") : first;
    if (access->stored)
      offload_cc_intrinsic(builder, "llvm.masked.scatter", types, 2,
                           (LLVMValueRef[]){offload_cpu_part(widener, access->stored, i), places,
                                            access->alignment, widener->mask});
    else
      result->parts[i] = offload_cc_intrinsic(
          builder, "llvm.masked.gather", types, 2,
          (LLVMValueRef[]){places, access->alignment, widener->mask, LLVMConstNull(types[0])});
  }
}

/* Two ways to make one access, which meet again. */
typedef struct access_fork {
  LLVMBasicBlockRef paths[2], after;
  offload_cpu_wide results[2];
  LLVMValueRef branch;
} access_fork;

/* Leaves the builder on the path for a true condition. */
static access_fork begin_fork(LLVMBuilderRef builder, LLVMValueRef condition) {
  access_fork fork = {0};
  for (unsigned i = 0; i < 2; i++) fork.paths[i] = offload_cc_new_block(builder);
  fork.after = offload_cc_new_block(builder);
  fork.branch = LLVMBuildCondBr(builder, condition, fork.paths[0], fork.paths[1]);
  LLVMPositionBuilderAtEnd(builder, fork.paths[0]);
  return fork;
}

static void end_path(LLVMBuilderRef builder, access_fork *fork, unsigned path) {
  fork->paths[path] = LLVMGetInsertBlock(builder);
  LLVMBuildBr(builder, fork->after);
  LLVMPositionBuilderAtEnd(builder, path == 0 ? fork->paths[1] : fork->after);
}

static void end_fork(const wide_access *access, access_fork *fork, offload_cpu_wide *result) {
  LLVMBuilderRef builder = access->widener->builder;
  end_path(builder, fork, 1);
  for (unsigned i = 0; !access->stored && i < access->components; i++) {
    LLVMValueRef parts[] = {fork->results[0].parts[i], fork->results[1].parts[i]};
    result->parts[i] = LLVMBuildPhi(builder, LLVMTypeOf(parts[0]), "");
    LLVMAddIncoming(result->parts[i], parts, fork->paths, 2);
  }
}

/* Where gathers would be spelt out lane by lane, a loop keeps a rare path small. */
static void access_rarely(const wide_access *access, offload_cpu_wide *result) {
  const offload_cpu_lowering *lowering = access->widener->lowering;
  if (lowering->target->has_masks && access->components == 1 &&
      LLVMABISizeOfType(lowering->layout, access->element) >= 4)
    access_scattered(access, result);
  else
    offload_cpu_widen_by_lanes(access->widener, access->instruction, result);
}

/* Most masks are full, and a masked store can be slow to make, or to load from soon after. */
static void access_span_unmasked_if_full(const wide_access *access, int step,
                                         offload_cpu_wide *result) {
  offload_cpu_widener *widener = access->widener;
  const offload_cpu_target *target = widener->lowering->target;
  bool can_mask =
      target->has_masks ||
      (target->loads_masked && LLVMABISizeOfType(widener->lowering->layout, access->element) >= 4);
  bool packed = is_packed_span(offload_cc_accessed_type(access->instruction), step);
  if ((unsigned)abs(step) != access->components || (can_mask && !access->stored && !packed)) {
    access_one_span(access, step, result);
    return;
  }
  LLVMValueRef mask = widener->mask, bits = offload_cpu_mask_bits(widener, mask);
  access_fork fork =
      begin_fork(widener->builder, LLVMBuildICmp(widener->builder, LLVMIntEQ, bits,
                                                 LLVMConstAllOnes(LLVMTypeOf(bits)), ""));
  widener->mask = LLVMConstAllOnes(LLVMTypeOf(mask));
  if (packed)
    access_packed_span(access, &fork.results[0]);
  else
    access_one_span(access, step, &fork.results[0]);
  widener->mask = mask;
  end_path(widener->builder, &fork, 0);
  if (step > WIDEST_STEP)
    access_scattered(access, &fork.results[1]);
  else if (can_mask)
    access_one_span(access, step, &fork.results[1]);
  else
    access_rarely(access, &fork.results[1]);
  end_fork(access, &fork, result);
}

static void access_as(const wide_access *access, offload_cpu_access kind, int step,
                      offload_cpu_wide *result) {
  if (kind == OFFLOAD_CPU_ONE_PLACE)
    access_one_place(access, result);
  else if (kind == OFFLOAD_CPU_ONE_SPAN)
    access_span_unmasked_if_full(access, step, result);
  else
    access_scattered(access, result);
}

static void access_if_stride_holds(const wide_access *access, offload_cpu_access kind, int step,
                                   offload_cpu_wide *result) {
  offload_cpu_widener *widener = access->widener;
  access_fork fork = begin_fork(widener->builder, offload_cpu_holds(widener, access->address));
  offload_cc_mark_likely(fork.branch);
  access_as(access, kind, step, &fork.results[0]);
  end_path(widener->builder, &fork, 0);
  access_rarely(access, &fork.results[1]);
  end_fork(access, &fork, result);
}

void offload_cpu_widen_access(offload_cpu_widener *widener, LLVMValueRef instruction,
                              offload_cpu_wide *result) {
  const offload_cpu_lowering *lowering = widener->lowering;
  LLVMTypeRef type = offload_cc_accessed_type(instruction);
  wide_access access = {.widener = widener,
                        .instruction = instruction,
                        .address = offload_cc_accessed_address(instruction),
                        .stored =
                            LLVMIsAStoreInst(instruction) ? LLVMGetOperand(instruction, 0) : NULL,
                        .element = offload_cc_component_type(type),
                        .components = offload_cc_components(type)};
  unsigned natural = LLVMABIAlignmentOfType(lowering->layout, access.element);
  unsigned stated = LLVMGetAlignment(instruction);
  access.alignment = LLVMConstInt(lowering->word, stated < natural ? stated : natural, false);
  fetch_operands(widener, instruction);
  int step = 0;
  offload_cpu_access kind = offload_cpu_access_of(lowering, widener->flow, instruction, &step);
  if (kind != OFFLOAD_CPU_SCATTERED && offload_cc_shape_of(widener->flow, access.address)->checked)
    access_if_stride_holds(&access, kind, step, result);
  else
    access_as(&access, kind, step, result);
}
