/* Judging whether a phase can be widened, and whether that would make it faster.
 *
 * The unit is one scalar instruction, of which a CPU does about four in a cycle. */
#include <stdlib.h>

#include "compiler/host/widen.h"

enum {
  TRIPS = 8, /* assumed of every loop */
  DEEPEST_LOOP = 6,
  DEEPEST_TEST = 5,
  DEEPEST_ADDRESS = 8,
  CALL_COST = 40,
  ATOMIC_COST = 40,
  DIVISION_COST = 12,
  SCATTERED_TEST_COST = 2,
  SPILL_COST = 3,
  MISS_COST = 3,
  LONGEST_CHAIN = 64,
  LANE_LOOP_BULK = 16,
  /* Beyond these sizes a vector version takes too long to compile, and spills could need
   * more stack than the application's threads have. */
  LARGEST_WIDENED = 10000,
  LARGEST_WITH_SHUFFLES = 8 * LARGEST_WIDENED,
  LARGEST_BOUNDED = 2000
};

typedef struct cost_survey {
  const offload_cpu_lowering *lowering;
  const offload_cc_flow *flow;
  unsigned lanes;
} cost_survey;

static bool fits_lanes(LLVMTypeRef type) {
  if (offload_cc_components(type) > OFFLOAD_CPU_MOST_COMPONENTS) return false;
  LLVMTypeKind kind = LLVMGetTypeKind(offload_cc_component_type(type));
  return kind != LLVMStructTypeKind && kind != LLVMArrayTypeKind;
}

static bool can_widen(LLVMValueRef instruction) {
  if (!fits_lanes(LLVMTypeOf(instruction))) return false;
  for (int i = 0; i < LLVMGetNumOperands(instruction); i++)
    if (!fits_lanes(LLVMTypeOf(LLVMGetOperand(instruction, i)))) return false;
  return true;
}

/* A wait for another work-item would never end if that one were in the same vector. */
static bool may_wait(const offload_cc_block *block, LLVMValueRef instruction) {
  return block->loop && offload_cc_is_individual(instruction);
}

static bool is_free(LLVMValueRef instruction) {
  return LLVMIsAPHINode(instruction) || LLVMIsABitCastInst(instruction) ||
         LLVMIsAGetElementPtrInst(instruction) || LLVMIsAReturnInst(instruction) ||
         LLVMIsAFreezeInst(instruction);
}

/* How many like it one instruction of scalar code stands for. LLVM joins arithmetic on components
 * that ends in a vector. */
static unsigned joined(LLVMValueRef instruction) {
  for (unsigned length = 0; length < LONGEST_CHAIN; length++) {
    LLVMUseRef use = LLVMGetFirstUse(instruction);
    if (offload_cc_components(LLVMTypeOf(instruction)) > 1 || !use || LLVMGetNextUse(use) ||
        !(LLVMIsABinaryOperator(instruction) || offload_cc_calls(instruction, "llvm.")))
      break;
    instruction = LLVMGetUser(use);
    if (LLVMIsAInsertElementInst(instruction))
      return offload_cc_components(LLVMTypeOf(instruction));
  }
  return 1;
}

static double scalar_cost(LLVMValueRef instruction) {
  switch (LLVMGetInstructionOpcode(instruction)) {
  case LLVMSDiv:
  case LLVMUDiv:
  case LLVMSRem:
  case LLVMURem: return LLVMIsConstant(LLVMGetOperand(instruction, 1)) ? 3 : DIVISION_COST;
  case LLVMFDiv: return DIVISION_COST;
  case LLVMExtractElement:
  case LLVMInsertElement: return 0;
  case LLVMAtomicRMW:
  case LLVMAtomicCmpXchg: return ATOMIC_COST;
  case LLVMCall:
    if (offload_cc_calls(instruction, "llvm.sqrt")) return DIVISION_COST;
    if (offload_cc_calls(instruction, "llvm.mem")) return 8;
    if (offload_cc_is_shuffle(instruction)) return 1;
    return offload_cc_calls(instruction, "llvm.") ? 2 : CALL_COST;
  default: return !is_free(instruction);
  }
}

/* The registers that a vector of lanes of this type takes. */
static double registers(const cost_survey *survey, LLVMTypeRef type) {
  if (!LLVMTypeIsSized(type)) return 1;
  bool doubled = LLVMABISizeOfType(survey->lowering->layout, offload_cc_component_type(type)) > 4;
  return offload_cc_components(type) * (doubled ? 2 : 1);
}

/* Whether no value that the lanes read for themselves goes into it. */
static bool is_computed(const offload_cc_flow *flow, LLVMValueRef value, unsigned depth) {
  if (offload_cc_shape_of(flow, value)->strided) return true;
  if (LLVMIsAPHINode(value))
    return offload_cc_block_of(flow, value)->loop == offload_cc_block_of(flow, value);
  if (depth == DEEPEST_ADDRESS || LLVMIsALoadInst(value) || LLVMIsACallInst(value) ||
      LLVMIsAFPToSIInst(value))
    return false;
  for (int i = 0; i < LLVMGetNumOperands(value); i++)
    if (!is_computed(flow, LLVMGetOperand(value, i), depth + 1)) return false;
  return true;
}

/* Such a work-item most likely reads along a row of its own, which alone it does from one cache
 * line. */
static bool walks_row(const offload_cc_flow *flow, LLVMValueRef access) {
  return offload_cc_block_of(flow, access)->loop &&
         is_computed(flow, offload_cc_accessed_address(access), 0);
}

/* And such a one takes a new cache line in each trip, where a vector of them would use all of it.
 */
static bool walks_column(const cost_survey *survey, LLVMValueRef instruction) {
  return offload_cc_is_access(instruction) &&
         offload_cc_block_of(survey->flow, instruction)->loop &&
         offload_cc_components(offload_cc_accessed_type(instruction)) == 1 &&
         offload_cpu_access_of(survey->lowering, survey->flow, instruction, &(int){0}) ==
             OFFLOAD_CPU_ONE_SPAN;
}

static double access_cost(const cost_survey *survey, LLVMValueRef access) {
  const offload_cpu_lowering *lowering = survey->lowering;
  LLVMTypeRef type = offload_cc_accessed_type(access);
  int step = 0;
  double rounds = __builtin_ctz(offload_cc_components(type) + (offload_cc_components(type) == 3));
  switch (offload_cpu_access_of(lowering, survey->flow, access, &step)) {
  case OFFLOAD_CPU_ONE_PLACE: return 6 * offload_cc_components(type);
  case OFFLOAD_CPU_ONE_SPAN:
    if (step == (int)offload_cc_components(type) && step != 3)
      return (3 + 2 * rounds) * registers(survey, type);
    /* Gaps need masks, which only AVX-512 has for elements of every size. */
    if (!lowering->target->has_masks && (unsigned)abs(step) > offload_cc_components(type) &&
        (!lowering->target->loads_masked ||
         LLVMABISizeOfType(lowering->layout, offload_cc_component_type(type)) < 4))
      return 4 * survey->lanes * offload_cc_components(type);
    return (lowering->target->has_masks ? 4 : 8) * abs(step) * registers(survey, type);
  default:
    if (offload_cpu_can_pack(type))
      return 6 * survey->lanes + (2 + 2 * rounds) * registers(survey, type);
    return ((LLVMIsAStoreInst(access) ? 8 : 6) + MISS_COST * walks_row(survey->flow, access)) *
           survey->lanes * offload_cc_components(type);
  }
}

/* Before AVX-512, vectors of 64-bit integers cannot be multiplied or converted. */
static bool lacks_instruction(const cost_survey *survey, LLVMValueRef integer) {
  return !survey->lowering->target->has_masks &&
         LLVMGetIntTypeWidth(offload_cc_component_type(LLVMTypeOf(integer))) > 32;
}

static double vector_cost(const cost_survey *survey, LLVMValueRef instruction) {
  const offload_cc_shape *shape = offload_cc_shape_of(survey->flow, instruction);
  double scalar = scalar_cost(instruction), width = registers(survey, LLVMTypeOf(instruction));
  if (!shape->varies) return scalar;
  if (shape->strided && !shape->guessed) return scalar;
  if (!offload_cpu_has_vector_form(survey->lowering, instruction))
    return (scalar + 12) * survey->lanes;
  if (offload_cc_is_access(instruction)) return access_cost(survey, instruction);
  switch (LLVMGetInstructionOpcode(instruction)) {
  case LLVMExtractElement:
  case LLVMInsertElement:
  case LLVMShuffleVector: return 0;
  case LLVMBr: return 6;
  case LLVMMul: return (lacks_instruction(survey, instruction) ? 16 : 2) * width;
  case LLVMSIToFP:
  case LLVMUIToFP:
    return lacks_instruction(survey, LLVMGetOperand(instruction, 0)) ? 6 * survey->lanes * width
                                                                     : 2 * width;
  case LLVMFPToSI:
  case LLVMFPToUI: return (lacks_instruction(survey, instruction) ? 3 * survey->lanes : 2) * width;
  case LLVMSDiv:
  case LLVMUDiv:
  case LLVMSRem:
  case LLVMURem:
    return width > 1 && scalar == DIVISION_COST ? (scalar + 4) * survey->lanes : 4 * scalar * width;
  default: return 2 * scalar * width;
  }
}

/* Roughly the instructions that widening makes of one. */
static unsigned bulk(const cost_survey *survey, LLVMValueRef instruction) {
  const offload_cpu_lowering *lowering = survey->lowering;
  if (!offload_cc_varies(survey->flow, instruction)) return 1;
  if (offload_cc_is_rare(instruction)) return 1;
  if (!offload_cpu_has_vector_form(lowering, instruction)) return LANE_LOOP_BULK;
  if (!offload_cc_is_access(instruction)) {
    bool moves = LLVMIsAInsertElementInst(instruction) || LLVMIsAShuffleVectorInst(instruction);
    return moves ? 1 : offload_cc_components(LLVMTypeOf(instruction));
  }
  LLVMTypeRef type = offload_cc_accessed_type(instruction);
  int step = 0;
  bool scattered =
      offload_cpu_access_of(lowering, survey->flow, instruction, &step) == OFFLOAD_CPU_SCATTERED;
  if (offload_cpu_can_pack(type))
    return 4 * offload_cc_components(type) + (scattered || step > 4 ? 3 * survey->lanes : 0);
  bool spelt_out =
      scattered && (!lowering->target->has_masks ||
                    LLVMABISizeOfType(lowering->layout, offload_cc_component_type(type)) < 4);
  return offload_cc_components(type) * (spelt_out ? 3 * survey->lanes : 1);
}

/* Neighbours that compare their own counters with one bound leave within a few trips of each other.
 */
static bool splits_evenly(const offload_cc_flow *flow, const offload_cc_block *block) {
  LLVMValueRef test = LLVMGetCondition(LLVMGetBasicBlockTerminator(block->handle));
  return LLVMIsAICmpInst(test) && offload_cc_shape_of(flow, LLVMGetOperand(test, 0))->strided &&
         offload_cc_shape_of(flow, LLVMGetOperand(test, 1))->strided;
}

/* Whether lanes leave the loop at different times, and so stand idle in it. */
static bool drains(const offload_cc_flow *flow, const offload_cc_block *loop) {
  for (unsigned i = loop->index; i < flow->count && offload_cc_is_in_loop(flow->blocks[i], loop);
       i++) {
    const offload_cc_block *block = flow->blocks[i];
    if (block->divergent && !splits_evenly(flow, block) &&
        (!offload_cc_is_in_loop(block->successors[0], loop) ||
         !offload_cc_is_in_loop(block->successors[1], loop)))
      return true;
  }
  return false;
}

/* What a trip of the loop spends on the values that it carries and has no registers for. */
static double spill_cost(const cost_survey *survey, const offload_cc_block *header, bool widened) {
  double excess = -0.75 * survey->lowering->target->registers;
  for (LLVMValueRef phi = LLVMGetFirstInstruction(header->handle); LLVMIsAPHINode(phi);
       phi = LLVMGetNextInstruction(phi)) {
    const offload_cc_shape *shape = offload_cc_shape_of(survey->flow, phi);
    if (!shape->strided) excess += widened ? registers(survey, LLVMTypeOf(phi)) : 1;
  }
  return excess > 0 ? excess * (widened ? 2 * SPILL_COST : SPILL_COST) : 0;
}

/* Whether the time of one call can be told from its instructions. A helper that is out of
 * line may loop, or wait for the host. */
static bool is_bounded(LLVMValueRef instruction) {
  if (!LLVMIsACallInst(instruction) || offload_cc_is_rare(instruction)) return true;
  if (!offload_cc_calls(instruction, "llvm.mem"))
    return LLVMIsDeclaration(LLVMGetCalledValue(instruction));
  LLVMValueRef length = LLVMGetOperand(instruction, 2);
  return LLVMIsAConstantInt(length) && LLVMConstIntGetZExtValue(length) <= 256;
}

/* Tests of accesses are cheap in either form. They are left out of the costs, so that checks do not
 * change which kernels are widened, and with that how long they take to build. */
static bool serves_checks(const offload_cc_flow *flow, LLVMValueRef instruction, unsigned depth) {
  const offload_cc_block *block = offload_cc_block_of(flow, instruction);
  if (!block || block->rare) return true;
  if (LLVMIsABranchInst(instruction))
    return offload_cc_tests_access(block) ||
           (block->successor_count == 1 && block->predecessor_count == 1 &&
            offload_cc_tests_access(block->predecessors[0]));
  if (depth == DEEPEST_TEST || !LLVMGetFirstUse(instruction)) return false;
  for (LLVMUseRef use = LLVMGetFirstUse(instruction); use; use = LLVMGetNextUse(use))
    if (!serves_checks(flow, LLVMGetUser(use), depth + 1)) return false;
  return true;
}

/* The exception: one branch for each index of a gather costs more than one for a vector of them. */
static bool tests_scattered(const offload_cc_flow *flow, LLVMValueRef instruction) {
  return LLVMIsAICmpInst(instruction) && offload_cc_varies(flow, instruction) &&
         serves_checks(flow, instruction, 0) && !offload_cpu_is_span_test(flow, instruction);
}

void offload_cpu_choose_lanes(const offload_cpu_lowering *lowering, const offload_cc_flow *flow,
                              offload_cpu_kernel *kernel, offload_cpu_phase *phase) {
  const cost_survey survey = {lowering, flow, phase->lanes};
  /* As on a GPU, the members of a sub-group must not wait for each other. */
  bool possible = phase->lanes > 1, needed = offload_cpu_has_shuffles(flow);
  double scalar = 1, vector = 1;
  unsigned instructions = 0, widened = 0;
  phase->scattered = 0;
  for (unsigned i = 0; i < flow->count; i++) {
    const offload_cc_block *block = flow->blocks[i];
    double weight = 1;
    for (unsigned depth = 0; depth < block->depth && depth < DEEPEST_LOOP; depth++) weight *= TRIPS;
    double waste = possible && block->loop && drains(flow, block->loop) ? 2 : 1;
    if (possible && block->loop == block) {
      scalar += weight * spill_cost(&survey, block, false);
      vector += weight * spill_cost(&survey, block, true);
    }
    OFFLOAD_EACH_INSTRUCTION (instruction, block->handle) {
      bool varies = offload_cc_varies(flow, instruction);
      if (!is_bounded(instruction)) kernel->bounded = false;
      if (varies && (!can_widen(instruction) || (!needed && may_wait(block, instruction))))
        possible = false;
      instructions++;
      if (possible) widened += bulk(&survey, instruction);
      if (possible && tests_scattered(flow, instruction)) scalar += weight * SCATTERED_TEST_COST;
      if (serves_checks(flow, instruction, 0)) continue;
      scalar += weight * scalar_cost(instruction) / joined(instruction);
      if (possible && walks_column(&survey, instruction)) scalar += weight * MISS_COST;
      if (offload_cpu_is_scattered(lowering, flow, instruction))
        phase->scattered += LLVMIsAStoreInst(instruction) ? 2 * weight : weight;
      if (possible) vector += weight * waste * vector_cost(&survey, instruction);
    }
  }
  const char *forced = getenv("OFFLOAD_CC_WIDEN");
  bool pays = forced ? strcmp(forced, "always") == 0 : vector < 0.8 * scalar * phase->lanes;
  bool wanted = needed ? widened <= LARGEST_WITH_SHUFFLES : pays && widened <= LARGEST_WIDENED;
  if (!possible || !wanted) phase->lanes = 1;
  phase->gain = phase->lanes > 1 ? scalar * phase->lanes / vector : 1;
  phase->size = phase->lanes > 1 ? widened : instructions;
  if (phase->size > LARGEST_BOUNDED) kernel->bounded = false;
  phase->cost = (uint64_t)(phase->lanes > 1 ? vector : scalar);
}
