/* Choosing how a kernel's work-items are put in lanes: along which dimension, and in which phases.
 */
#include "compiler/host/widen.h"

enum {
  /* The most private memory that one vector of work-items should pull through the cache. */
  VECTOR_PRIVATE_BYTES = 1 << 20,
  DEEPEST_INVARIANT = 6
};

/* ---- Steps ---- */

/* Whether the kernel's arguments alone decide the value. */
static bool is_invariant(LLVMValueRef value, unsigned depth) {
  if (LLVMIsAArgument(value)) return offload_cc_parameter_number(value) >= OFFLOAD_CPU_ARGUMENTS;
  if (!LLVMIsAInstruction(value)) return true;
  if (depth == DEEPEST_INVARIANT || LLVMIsAPHINode(value) || LLVMIsACallInst(value)) return false;
  for (int i = 0; i < LLVMGetNumOperands(value); i++)
    if (!is_invariant(LLVMGetOperand(value, i), depth + 1)) return false;
  return true;
}

/* In x[i * n + k], n is the length of a row. In x[i * step + offset], nothing picks a column. */
static bool starts_row(LLVMValueRef value, unsigned depth) {
  for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    bool adds = LLVMGetInstructionOpcode(user) == LLVMAdd || LLVMIsAGetElementPtrInst(user);
    for (int i = 0; adds && i < LLVMGetNumOperands(user); i++)
      if (LLVMGetOperand(user, i) != value && !is_invariant(LLVMGetOperand(user, i), 0))
        return true;
    if ((adds || LLVMIsACastInst(user)) && depth < DEEPEST_INVARIANT && starts_row(user, depth + 1))
      return true;
  }
  return false;
}

/* Marks the products whose factor is a step that is most likely 1, and returns the parameters that
 * hold those steps, as bits. */
static uint64_t guess_steps(const offload_cc_flow *flow) {
  uint64_t steps = 0;
  for (unsigned i = 0; i < flow->count; i++) {
    OFFLOAD_EACH_INSTRUCTION (product, flow->blocks[i]->handle) {
      if (LLVMGetInstructionOpcode(product) != LLVMMul || !offload_cc_varies(flow, product) ||
          LLVMGetTypeKind(LLVMTypeOf(product)) != LLVMIntegerTypeKind)
        continue;
      LLVMValueRef step =
          LLVMGetOperand(product, offload_cc_varies(flow, LLVMGetOperand(product, 0)));
      while (LLVMIsASExtInst(step) || LLVMIsAZExtInst(step)) step = LLVMGetOperand(step, 0);
      for (unsigned j = OFFLOAD_CPU_ARGUMENTS; j < LLVMCountParams(flow->function) && j < 64; j++) {
        if (step != LLVMGetParam(flow->function, j) || starts_row(product, 0)) continue;
        offload_cc_shape_of(flow, product)->stepped = true;
        steps |= (uint64_t)1 << j;
      }
    }
  }
  return steps;
}

/* ---- Phases ---- */

static offload_cc_flow *analyse(const offload_cpu_kernel *kernel, LLVMValueRef function) {
  static const unsigned stepping[] = {OFFLOAD_CPU_LOCAL_ID, OFFLOAD_CPU_GLOBAL_ID,
                                      OFFLOAD_CPU_SUB_GROUP_LANE, OFFLOAD_CPU_ITEM,
                                      OFFLOAD_CPU_PRIVATE_MEMORY};
  uint64_t varying = 0;
  for (size_t i = 0; i < OFFLOAD_LENGTH(stepping); i++) varying |= (uint64_t)1 << stepping[i];
  offload_cc_flow *flow = offload_cc_analyse(function, varying);
  for (size_t i = 0; i < OFFLOAD_LENGTH(stepping); i++) {
    offload_cc_shape *shape = offload_cc_shape_of(flow, LLVMGetParam(function, stepping[i]));
    shape->strided = shape->exact = shape->settled = true;
    shape->stride = stepping[i] == OFFLOAD_CPU_PRIVATE_MEMORY ? (int64_t)kernel->private_bytes : 1;
  }
  return flow;
}

static unsigned most_lanes(const offload_cpu_lowering *lowering, const offload_cpu_kernel *kernel,
                           const offload_cpu_phase *phase) {
  unsigned lanes = lowering->target->lanes, width = kernel->signature->required_group[0];
  if (lowering->unit->quick || width == 1 || kernel->item_bytes * lanes > VECTOR_PRIVATE_BYTES)
    return 1;
  bool narrow = width && width <= OFFLOAD_CPU_NARROW_GROUP && !phase->by_sub_groups;
  return narrow && lanes > OFFLOAD_CPU_NARROW_GROUP ? OFFLOAD_CPU_NARROW_GROUP : lanes;
}

static void judge(const offload_cpu_lowering *lowering, offload_cpu_kernel *kernel,
                  offload_cc_flow *flow, offload_cpu_phase *phase) {
  phase->lanes = flow->irreducible ? 1 : most_lanes(lowering, kernel, phase);
  if (phase->lanes > 1) offload_cpu_find_strides(flow, lowering->layout, phase->lanes);
  offload_cpu_choose_lanes(lowering, flow, kernel, phase);
}

offload_cc_flow *offload_cpu_plan_phase(const offload_cpu_lowering *lowering,
                                        offload_cpu_kernel *kernel, offload_cpu_phase *phase) {
  phase->by_sub_groups = offload_cpu_sees_sub_groups(phase->scalar);
  offload_cc_flow *flow = analyse(kernel, phase->scalar);
  uint64_t steps = flow->irreducible ? 0 : guess_steps(flow);
  judge(lowering, kernel, flow, phase);
  if (steps && phase->lanes > 1) {
    offload_cpu_phase unguessed = *phase;
    judge(lowering, kernel, analyse(kernel, phase->scalar), &unguessed);
    if (unguessed.lanes == 1) {
      phase->unit_steps = steps;
      phase->cost = unguessed.cost * phase->lanes;
    }
  }
  return flow;
}

/* ---- Dimensions ---- */

static void swap_dimensions(LLVMValueRef function) {
  for (unsigned i = 0; i < OFFLOAD_CPU_DIMENSIONS; i += 3) {
    LLVMValueRef first = LLVMGetParam(function, i), second = LLVMGetParam(function, i + 1);
    /* A kernel that may be swapped does not use this one. */
    LLVMValueRef spare = LLVMGetParam(function, OFFLOAD_CPU_SUB_GROUP_ID);
    LLVMReplaceAllUsesWith(first, spare);
    LLVMReplaceAllUsesWith(second, first);
    LLVMReplaceAllUsesWith(spare, second);
  }
}

/* A fault's report gives all three ids, even in a kernel with one dimension. */
static bool matters(LLVMValueRef value, unsigned depth) {
  for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    bool passes = LLVMIsABinaryOperator(user) && depth < DEEPEST_INVARIANT;
    if (passes ? matters(user, depth + 1) : !offload_cc_is_rare(user)) return true;
  }
  return false;
}

static bool is_used(LLVMValueRef function, unsigned parameter) {
  return matters(LLVMGetParam(function, parameter), 0);
}

void offload_cpu_plan_dimensions(const offload_cpu_lowering *lowering, offload_cpu_kernel *kernel) {
  offload_cpu_phase along[2] = {kernel->phases[0], kernel->phases[0]};
  LLVMValueRef function = along[0].scalar;
  if (kernel->phase_count > 1 || kernel->signature->required_group[0] ||
      !(is_used(function, OFFLOAD_CPU_GLOBAL_ID + 1) ||
        is_used(function, OFFLOAD_CPU_LOCAL_ID + 1)) ||
      offload_cpu_sees_sub_groups(function) || is_used(function, OFFLOAD_CPU_LARGEST_SUB_GROUP))
    return;
  const offload_cc_flow *flows[2] = {offload_cpu_plan_phase(lowering, kernel, &along[0])};
  if (flows[0]->irreducible || most_lanes(lowering, kernel, &along[0]) == 1 || !along[0].scattered)
    return;
  swap_dimensions(function);
  flows[1] = offload_cpu_plan_phase(lowering, kernel, &along[1]);
  /* The other dimension may turn out to be short, so vectors that already gain much are kept. */
  bool swaps = along[1].scattered < along[0].scattered && along[0].gain < 2;
  if (swaps)
    kernel->layout |= OFFLOAD_HOST_SWAPPED;
  else
    swap_dimensions(function);
  for (unsigned i = 0; i < flows[0]->count && kernel->layout & OFFLOAD_HOST_FLAT; i++) {
    OFFLOAD_EACH_INSTRUCTION (access, flows[0]->blocks[i]->handle)
      if (offload_cpu_is_scattered(lowering, flows[swaps], access) &&
          !offload_cpu_is_scattered(lowering, flows[!swaps], access))
        kernel->layout |= OFFLOAD_HOST_TILED;
  }
}
