/* Cutting an item function at its barriers.
 *
 * A phase is a copy of all that can be reached from one barrier without passing another.
 * It ends by naming the phase that the group runs next. A value that crosses a barrier is
 * computed again if that is cheap, kept once if the group shares it, and else kept in an
 * array with a place for each work-item. */
#include <stdlib.h>

#include "compiler/host/lowering.h"

/* An index that is kept in memory loses its stride, so more is spent on computing it again. */
enum { RECOMPUTED_INSTRUCTIONS = 24, RECOMPUTED_FOR_INDEX = 64 };

typedef enum keeping { RECOMPUTED, SHARED, PER_ITEM } keeping;

typedef struct crossing_value {
  LLVMValueRef value;
  bool *live; /* at the start of each phase */
  keeping kept;
  uint64_t place; /* its field in the state, or its offset for one work-item */
  struct crossing_value *next;
} crossing_value;

typedef struct splitter {
  offload_cpu_lowering *lowering;
  offload_cpu_kernel *kernel;
  const offload_cc_flow *flow;
  offload_cc_block **starts; /* of each phase */
  unsigned *phase_after;     /* for each block that ends in a barrier, else 0 */
  crossing_value *crossings;
  /* Some work-items may end while others go on to a barrier. OpenCL C forbids that, but
   * GPUs allow it, and which kernels really do it cannot be told here. */
  bool tracks_ends;
  uint64_t ended_place;

  /* For the phase being made. */
  LLVMValueRef function;
  LLVMBasicBlockRef *copies, end;
  offload_table values, variables;
} splitter;

static void find_phases(splitter *split) {
  const offload_cc_flow *flow = split->flow;
  unsigned count = 1;
  split->starts = offload_cc_allocate(flow->count, sizeof(offload_cc_block *));
  split->phase_after = offload_cc_allocate(flow->count, sizeof(unsigned));
  split->starts[0] = flow->blocks[0];
  for (unsigned i = 0; i < flow->count; i++) {
    const offload_cc_block *block = flow->blocks[i];
    if (!offload_cpu_ends_in_barrier(block)) continue;
    split->phase_after[i] = count;
    split->starts[count++] = block->successors[0];
  }
  split->tracks_ends = offload_cpu_barriers_diverge(flow);
  split->kernel->phase_count = count;
  split->kernel->phases = offload_cc_allocate(count, sizeof(offload_cpu_phase));
}

/* ---- What crosses barriers ---- */

typedef struct liveness {
  LLVMValueRef *live_in; /* for each block, the last value found to be live at its start */
  offload_cc_block **stack;
} liveness;

static void mark_live(liveness *walk, LLVMValueRef value, offload_cc_block *user) {
  LLVMBasicBlockRef home = LLVMGetInstructionParent(value);
  if (!user || user->handle == home || walk->live_in[user->index] == value) return;
  unsigned height = 0;
  walk->live_in[user->index] = value;
  walk->stack[height++] = user;
  while (height) {
    const offload_cc_block *block = walk->stack[--height];
    for (unsigned i = 0; i < block->predecessor_count; i++) {
      offload_cc_block *before = block->predecessors[i];
      if (before->handle == home || walk->live_in[before->index] == value) continue;
      walk->live_in[before->index] = value;
      walk->stack[height++] = before;
    }
  }
}

static void mark_uses(const splitter *split, liveness *walk, LLVMValueRef value) {
  for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    if (!LLVMIsAPHINode(user)) {
      mark_live(walk, value, offload_cc_block_of(split->flow, user));
      continue;
    }
    for (unsigned i = 0; i < LLVMCountIncoming(user); i++)
      if (LLVMGetIncomingValue(user, i) == value)
        mark_live(walk, value,
                  offload_cc_get(&split->flow->block_of, LLVMGetIncomingBlock(user, i)));
  }
}

/* Whether a few instructions give the value from parameters alone. */
static bool is_recomputable(LLVMValueRef value, int *budget) {
  if (!LLVMIsAInstruction(value)) return true;
  bool simple = LLVMIsABinaryOperator(value) || LLVMIsACastInst(value) || LLVMIsACmpInst(value) ||
                LLVMIsAGetElementPtrInst(value) || LLVMIsASelectInst(value) ||
                offload_cc_is_extremum(value);
  if (!simple || --*budget < 0) return false;
  for (int i = 0; i < LLVMGetNumOperands(value); i++)
    if (!is_recomputable(LLVMGetOperand(value, i), budget)) return false;
  return true;
}

/* Components are stored apart, so that neighbouring work-items' are contiguous. */
static LLVMTypeRef stored_type(const offload_cpu_lowering *lowering, LLVMTypeRef type) {
  type = offload_cc_component_type(type);
  return type == lowering->bit ? lowering->byte : type;
}

static void add_crossing(splitter *split, const liveness *walk, LLVMValueRef value) {
  unsigned count = split->kernel->phase_count, first = 1;
  while (first < count && walk->live_in[split->starts[first]->index] != value) first++;
  if (first == count) return;
  crossing_value *crossing = offload_cc_allocate(1, sizeof *crossing);
  *crossing = (crossing_value){
      .value = value, .live = offload_cc_allocate(count, sizeof(bool)), .next = split->crossings};
  for (unsigned i = first; i < count; i++)
    crossing->live[i] = walk->live_in[split->starts[i]->index] == value;
  LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(value));
  bool is_index = kind == LLVMIntegerTypeKind || kind == LLVMPointerTypeKind;
  int budget = is_index ? RECOMPUTED_FOR_INDEX : RECOMPUTED_INSTRUCTIONS;
  if (!is_recomputable(value, &budget))
    crossing->kept = offload_cc_varies(split->flow, value) ? PER_ITEM : SHARED;
  split->crossings = crossing;
}

static void find_crossings(splitter *split) {
  const offload_cc_flow *flow = split->flow;
  liveness walk = {offload_cc_allocate(flow->count, sizeof(LLVMValueRef)),
                   offload_cc_allocate(flow->count, sizeof(offload_cc_block *))};
  for (unsigned i = 0; i < flow->count; i++) {
    OFFLOAD_EACH_INSTRUCTION (value, flow->blocks[i]->handle) {
      mark_uses(split, &walk, value);
      add_crossing(split, &walk, value);
    }
  }
  free(walk.live_in);
  free(walk.stack);
}

static void place_crossings(splitter *split) {
  const offload_cpu_lowering *lowering = split->lowering;
  offload_cpu_kernel *kernel = split->kernel;
  unsigned shared = 0;
  for (crossing_value *crossing = split->crossings; crossing; crossing = crossing->next) {
    LLVMTypeRef type = LLVMTypeOf(crossing->value);
    if (crossing->kept == SHARED) crossing->place = shared++;
    if (crossing->kept != PER_ITEM) continue;
    crossing->place = kernel->item_bytes;
    kernel->item_bytes += offload_cc_components(type) *
                          LLVMABISizeOfType(lowering->layout, stored_type(lowering, type));
  }
  if (split->tracks_ends) split->ended_place = kernel->item_bytes++;
  LLVMTypeRef *fields = offload_cc_allocate(shared, sizeof(LLVMTypeRef));
  for (crossing_value *crossing = split->crossings; crossing; crossing = crossing->next)
    if (crossing->kept == SHARED) fields[crossing->place] = LLVMTypeOf(crossing->value);
  LLVMTypeRef values = LLVMStructTypeInContext(lowering->unit->context, fields, shared, false);
  kernel->state = LLVMStructTypeInContext(
      lowering->unit->context, (LLVMTypeRef[]){lowering->word, values, values}, 3, false);
  free(fields);
}

/* ---- Saving and restoring ---- */

static LLVMValueRef parameter(const splitter *split, unsigned index) {
  return LLVMGetParam(split->function, index);
}

static LLVMValueRef shared_address(const splitter *split, unsigned half, uint64_t field) {
  LLVMTypeRef word = split->lowering->word;
  LLVMValueRef path[] = {LLVMConstNull(word), LLVMConstInt(word, half, false),
                         LLVMConstInt(word, field, false)};
  return LLVMBuildGEP2(split->lowering->builder, split->kernel->state,
                       parameter(split, OFFLOAD_CPU_STATE), path, 3, "");
}

static LLVMValueRef item_address(const splitter *split, LLVMTypeRef type, uint64_t place) {
  return offload_cpu_item_address(split->lowering, split->function, type,
                                  offload_cpu_size(split->lowering, place));
}

/* Capacity is a multiple of the lanes, which is all the alignment that arrays have. */
static LLVMValueRef limit_alignment(LLVMValueRef access) {
  if (LLVMGetAlignment(access) > OFFLOAD_HOST_MAX_LANES)
    LLVMSetAlignment(access, OFFLOAD_HOST_MAX_LANES);
  return access;
}

static void save(const splitter *split, const crossing_value *crossing, LLVMValueRef value) {
  const offload_cpu_lowering *lowering = split->lowering;
  LLVMBuilderRef builder = lowering->builder;
  if (crossing->kept == SHARED) {
    LLVMBuildStore(builder, value, shared_address(split, OFFLOAD_CPU_COMING, crossing->place));
    return;
  }
  LLVMTypeRef type = LLVMTypeOf(value), stored = stored_type(lowering, type);
  for (unsigned i = 0; i < offload_cc_components(type); i++) {
    LLVMValueRef part = offload_cc_component(builder, value, i);
    if (LLVMTypeOf(part) != stored) part = LLVMBuildZExt(builder, part, stored, "");
    uint64_t place = crossing->place + i * LLVMABISizeOfType(lowering->layout, stored);
    limit_alignment(LLVMBuildStore(builder, part, item_address(split, stored, place)));
  }
}

static LLVMValueRef recompute(const splitter *split, LLVMValueRef value) {
  if (LLVMIsAArgument(value)) return offload_cc_get(&split->values, value);
  if (!LLVMIsAInstruction(value)) return value;
  LLVMValueRef copy = LLVMInstructionClone(value);
  for (int i = 0; i < LLVMGetNumOperands(value); i++)
    LLVMSetOperand(copy, i, recompute(split, LLVMGetOperand(value, i)));
  LLVMInsertIntoBuilder(split->lowering->builder, copy);
  return copy;
}

static LLVMValueRef restore(const splitter *split, const crossing_value *crossing) {
  const offload_cpu_lowering *lowering = split->lowering;
  LLVMBuilderRef builder = lowering->builder;
  LLVMTypeRef type = LLVMTypeOf(crossing->value), stored = stored_type(lowering, type);
  if (crossing->kept == SHARED)
    return LLVMBuildLoad2(builder, type,
                          shared_address(split, OFFLOAD_CPU_CURRENT, crossing->place), "");
  LLVMValueRef value = LLVMGetUndef(type);
  for (unsigned i = 0; i < offload_cc_components(type); i++) {
    uint64_t place = crossing->place + i * LLVMABISizeOfType(lowering->layout, stored);
    LLVMValueRef part =
        limit_alignment(LLVMBuildLoad2(builder, stored, item_address(split, stored, place), ""));
    if (offload_cc_component_type(type) != stored)
      part = LLVMBuildICmp(builder, LLVMIntNE, part, LLVMConstNull(stored), "");
    value = offload_cc_with_component(builder, value, i, part);
  }
  return value;
}

/* ---- Copying a phase ---- */

/* What an operand of the item function is at the builder's position. A value that the
 * phase may either restore or define has a variable. */
static LLVMValueRef translate(const splitter *split, LLVMValueRef value) {
  if (LLVMValueIsBasicBlock(value)) {
    const offload_cc_block *block = offload_cc_get(&split->flow->block_of, value);
    return LLVMBasicBlockAsValue(split->copies[block->index]);
  }
  LLVMValueRef variable = offload_cc_get(&split->variables, value);
  if (variable == value) return recompute(split, value);
  if (variable) return offload_cc_read(split->lowering->builder, variable);
  LLVMValueRef copy = offload_cc_get(&split->values, value);
  return copy ? copy : value;
}

static void define(splitter *split, LLVMValueRef value, LLVMValueRef copy) {
  offload_cc_put(&split->values, value, copy);
  LLVMValueRef variable = offload_cc_get(&split->variables, value);
  if (variable && variable != value) LLVMBuildStore(split->lowering->builder, copy, variable);
}

static void note_end(const splitter *split, bool ended) {
  LLVMTypeRef byte = split->lowering->byte;
  LLVMBuildStore(split->lowering->builder, LLVMConstInt(byte, ended, false),
                 item_address(split, byte, split->ended_place));
}

static void leave_for(const splitter *split, unsigned from, unsigned to) {
  LLVMBuilderRef builder = split->lowering->builder;
  for (const crossing_value *crossing = split->crossings; crossing; crossing = crossing->next) {
    bool defined_here = split->copies[offload_cc_block_of(split->flow, crossing->value)->index];
    if (crossing->live[to] && crossing->kept != RECOMPUTED && defined_here)
      save(split, crossing, translate(split, crossing->value));
  }
  if (split->tracks_ends && from == 0) note_end(split, false);
  LLVMBuildStore(builder, LLVMConstInt(split->lowering->word, to, false),
                 parameter(split, OFFLOAD_CPU_STATE));
  LLVMBuildBr(builder, split->end);
  split->kernel->phases[from].leads_to[to] = true;
}

static void copy_block(splitter *split, unsigned phase, const offload_cc_block *block) {
  LLVMBuilderRef builder = split->lowering->builder;
  LLVMPositionBuilderAtEnd(builder, split->copies[block->index]);
  LLVMValueRef first = LLVMGetFirstInstruction(block->handle), each = first;
  for (; LLVMIsAPHINode(each); each = LLVMGetNextInstruction(each))
    offload_cc_put(&split->values, each, LLVMBuildPhi(builder, LLVMTypeOf(each), ""));
  for (each = first; each; each = LLVMGetNextInstruction(each)) {
    if (LLVMIsAPHINode(each)) {
      define(split, each, offload_cc_get(&split->values, each));
    } else if (offload_cc_calls(each, OFFLOAD_CPU_BARRIER)) {
      leave_for(split, phase, split->phase_after[block->index]);
      return;
    } else if (LLVMIsAReturnInst(each)) {
      if (split->tracks_ends) note_end(split, true);
      LLVMBuildBr(builder, split->end);
    } else {
      LLVMValueRef copy = LLVMInstructionClone(each);
      for (int i = 0; i < LLVMGetNumOperands(each); i++)
        LLVMSetOperand(copy, i, translate(split, LLVMGetOperand(each, i)));
      LLVMInsertIntoBuilder(builder, copy);
      define(split, each, copy);
    }
  }
}

static void connect_phis(const splitter *split, const offload_cc_block *block) {
  for (LLVMValueRef phi = LLVMGetFirstInstruction(block->handle); LLVMIsAPHINode(phi);
       phi = LLVMGetNextInstruction(phi)) {
    for (unsigned i = 0; i < LLVMCountIncoming(phi); i++) {
      const offload_cc_block *from =
          offload_cc_get(&split->flow->block_of, LLVMGetIncomingBlock(phi, i));
      LLVMBasicBlockRef copy = from ? split->copies[from->index] : NULL;
      if (!copy) continue;
      LLVMPositionBuilderBefore(split->lowering->builder, LLVMGetBasicBlockTerminator(copy));
      offload_cc_add_incoming(offload_cc_get(&split->values, phi),
                              translate(split, LLVMGetIncomingValue(phi, i)), copy);
    }
  }
}

static void make_blocks(splitter *split, unsigned phase) {
  LLVMBuilderRef builder = split->lowering->builder;
  offload_cc_block **stack = offload_cc_allocate(split->flow->count, sizeof(offload_cc_block *));
  unsigned height = 0;
  stack[height++] = split->starts[phase];
  split->copies[split->starts[phase]->index] = offload_cc_new_block(builder);
  while (height) {
    const offload_cc_block *block = stack[--height];
    for (unsigned i = 0; !split->phase_after[block->index] && i < block->successor_count; i++) {
      offload_cc_block *next = block->successors[i];
      if (split->copies[next->index]) continue;
      split->copies[next->index] = offload_cc_new_block(builder);
      stack[height++] = next;
    }
  }
  split->end = offload_cc_new_block(builder);
  free(stack);
}

static void enter_phase(splitter *split, unsigned phase) {
  const offload_cpu_lowering *lowering = split->lowering;
  LLVMBuilderRef builder = lowering->builder;
  if (split->tracks_ends && phase > 0) {
    LLVMValueRef ended = LLVMBuildLoad2(
        builder, lowering->byte, item_address(split, lowering->byte, split->ended_place), "");
    LLVMBasicBlockRef running = offload_cc_new_block(builder);
    LLVMBuildCondBr(builder, LLVMBuildIsNull(builder, ended, ""), running, split->end);
    LLVMPositionBuilderAtEnd(builder, running);
  }
  for (const crossing_value *crossing = split->crossings; crossing; crossing = crossing->next) {
    if (!crossing->live[phase]) continue;
    /* A recomputed value stands as its own variable. */
    LLVMValueRef variable = crossing->value;
    if (crossing->kept != RECOMPUTED) {
      variable = offload_cc_variable(builder, LLVMTypeOf(crossing->value));
      LLVMBuildStore(builder, restore(split, crossing), variable);
    }
    offload_cc_put(&split->variables, crossing->value, variable);
  }
  LLVMBuildBr(builder, split->copies[split->starts[phase]->index]);
}

static void make_phase(splitter *split, unsigned phase) {
  offload_cpu_kernel *kernel = split->kernel;
  const offload_cc_unit *unit = split->lowering->unit;
  const offload_cc_flow *flow = split->flow;
  LLVMBuilderRef builder = split->lowering->builder;
  split->function =
      LLVMAddFunction(unit->module, "offload.phase", LLVMGlobalGetValueType(kernel->item));
  split->copies = offload_cc_allocate(flow->count, sizeof(LLVMBasicBlockRef));
  kernel->phases[phase].scalar = split->function;
  kernel->phases[phase].leads_to = offload_cc_allocate(kernel->phase_count, sizeof(bool));
  for (unsigned i = 0; i < LLVMCountParams(kernel->item); i++)
    offload_cc_put(&split->values, LLVMGetParam(kernel->item, i), parameter(split, i));
  LLVMPositionBuilderAtEnd(builder,
                           LLVMAppendBasicBlockInContext(unit->context, split->function, ""));
  make_blocks(split, phase);
  enter_phase(split, phase);
  for (unsigned i = 0; i < flow->count; i++)
    if (split->copies[i]) copy_block(split, phase, flow->blocks[i]);
  for (unsigned i = 0; i < flow->count; i++)
    if (split->copies[i]) connect_phis(split, flow->blocks[i]);
  LLVMPositionBuilderAtEnd(builder, split->end);
  LLVMBuildRetVoid(builder);
  offload_table_free(&split->values);
  offload_table_free(&split->variables);
  free(split->copies);
}

static bool is_used(const offload_cpu_kernel *kernel, unsigned parameter) {
  return LLVMGetFirstUse(LLVMGetParam(kernel->item, parameter)) != NULL;
}

static bool can_tell_groups(const offload_cpu_kernel *kernel) {
  for (unsigned i = 0; i < OFFLOAD_CPU_GLOBAL_ID; i++)
    if (is_used(kernel, i)) return true;
  for (uint32_t i = 0; i < kernel->signature->parameter_count; i++)
    if (kernel->signature->parameters[i].space == OFFLOAD_LOCAL_POINTER) return true;
  return offload_cpu_sees_sub_groups(kernel->item) ||
         is_used(kernel, OFFLOAD_CPU_LARGEST_SUB_GROUP) ||
         is_used(kernel, OFFLOAD_CPU_LOCAL_MEMORY) || kernel->signature->required_group[0];
}

void offload_cpu_split(offload_cpu_lowering *lowering, offload_cpu_kernel *kernel) {
  splitter split = {.lowering = lowering,
                    .kernel = kernel,
                    .flow = offload_cpu_settle_barriers(lowering, kernel->item)};
  kernel->bounded = !split.flow->has_loops;
  find_phases(&split);
  if ((kernel->phase_count == 1 || lowering->unit->only_pauses) && !can_tell_groups(kernel))
    kernel->layout = OFFLOAD_HOST_FLAT;
  if (kernel->phase_count == 1) {
    kernel->phases[0].scalar = kernel->item;
    return;
  }
  find_crossings(&split);
  kernel->in_stretches = lowering->unit->only_pauses && !split.tracks_ends;
  for (const crossing_value *crossing = split.crossings; crossing; crossing = crossing->next)
    kernel->in_stretches &= crossing->kept == RECOMPUTED;
  place_crossings(&split);
  for (unsigned phase = 0; phase < kernel->phase_count; phase++) make_phase(&split, phase);
  LLVMDeleteFunction(kernel->item);
  kernel->item = NULL;
}
