/* Control flow and operands of a widened phase.
 *
 * Each block has a variable with the lanes that wait at it, and a guard that skips it when
 * there are none. Values pass between blocks through variables too, which LLVM then turns
 * back into registers. */
#include "compiler/host/widen.h"

#include <stdlib.h>

/* A larger kernel gets no second version for full vectors, or no third for the inner part of a row,
 * to keep its build short. */
enum { LARGEST_DOUBLED = 1000, LARGEST_TRIPLED = 400 };

typedef struct wide_block {
  LLVMBasicBlockRef guard, body;
  LLVMValueRef waiting;
} wide_block;

typedef struct control {
  offload_cpu_widener widener;
  wide_block *blocks;
  LLVMBasicBlockRef entry;
  LLVMValueRef all;       /* the lanes that the call is for */
  offload_table arrivals; /* for each phi, the variables that its edges write */
} control;

static offload_cpu_wide *new_wide(void) { return offload_cc_allocate(1, sizeof(offload_cpu_wide)); }

static offload_cpu_wide *read_forms(LLVMBuilderRef builder, const offload_cpu_wide *variables) {
  offload_cpu_wide *wide = new_wide();
  for (size_t i = 0; i < OFFLOAD_LENGTH(wide->forms); i++)
    if (variables->forms[i]) wide->forms[i] = offload_cc_read(builder, variables->forms[i]);
  return wide;
}

const offload_cpu_wide *offload_cpu_find(offload_cpu_widener *widener, LLVMValueRef value) {
  offload_cpu_wide *wide = offload_cc_get(&widener->here, value);
  if (wide) return wide;
  wide = offload_cc_get(&widener->variables, value);
  if (!wide) {
    wide = new_wide();
    wide->scalar = value;
  } else if (LLVMIsAInstruction(value)) {
    wide = read_forms(widener->builder, wide);
  }
  offload_cc_put(&widener->here, value, wide);
  return wide;
}

LLVMValueRef offload_cpu_splat(const offload_cpu_widener *widener, LLVMValueRef scalar) {
  LLVMTypeRef word = widener->lowering->word;
  LLVMValueRef nothing = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), widener->lanes));
  LLVMValueRef first =
      LLVMBuildInsertElement(widener->builder, nothing, scalar, LLVMConstNull(word), "");
  return LLVMBuildShuffleVector(widener->builder, first, nothing,
                                LLVMConstNull(LLVMVectorType(word, widener->lanes)), "");
}

static LLVMValueRef lane_steps(const offload_cpu_widener *widener, LLVMTypeRef type,
                               int64_t stride) {
  LLVMValueRef steps[OFFLOAD_HOST_MAX_LANES];
  for (unsigned i = 0; i < widener->lanes; i++) steps[i] = offload_cc_constant(type, i * stride);
  return LLVMConstVector(steps, widener->lanes);
}

LLVMValueRef offload_cpu_ramp(const offload_cpu_widener *widener, LLVMValueRef base,
                              int64_t stride) {
  return LLVMBuildAdd(widener->builder, offload_cpu_splat(widener, base),
                      lane_steps(widener, LLVMTypeOf(base), stride), "");
}

LLVMValueRef offload_cpu_part(offload_cpu_widener *widener, LLVMValueRef value,
                              unsigned component) {
  const offload_cpu_wide *wide = offload_cpu_find(widener, value);
  bool is_vector = LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind;
  if (!wide->scalar) return wide->parts[is_vector ? component : 0];
  return offload_cpu_splat(widener,
                           offload_cc_component(widener->builder, wide->scalar, component));
}

LLVMValueRef offload_cpu_base(offload_cpu_widener *widener, LLVMValueRef value) {
  const offload_cpu_wide *wide = offload_cpu_find(widener, value);
  if (!wide->scalar) return wide->base;
  if (offload_cc_is_pointer(value)) return wide->scalar;
  return LLVMBuildSExtOrBitCast(widener->builder, wide->scalar, widener->lowering->size, "");
}

LLVMValueRef offload_cpu_holds(offload_cpu_widener *widener, LLVMValueRef value) {
  LLVMValueRef holds = offload_cpu_find(widener, value)->holds;
  return holds ? holds : LLVMConstAllOnes(widener->lowering->bit);
}

LLVMValueRef offload_cpu_mask_bits(const offload_cpu_widener *widener, LLVMValueRef mask) {
  LLVMTypeRef bits = LLVMIntTypeInContext(widener->lowering->unit->context, widener->lanes);
  return LLVMBuildBitCast(widener->builder, mask, bits, "");
}

/* A variable that starts each trip of `loop` as `initial`, so that no stale value is
 * carried round the loop. With no loop, it starts the call so. */
static LLVMValueRef add_variable(const control *self, const offload_cc_block *loop,
                                 LLVMValueRef initial) {
  LLVMBuilderRef builder = self->widener.builder;
  LLVMBasicBlockRef here = LLVMGetInsertBlock(builder);
  LLVMValueRef variable = offload_cc_variable(builder, LLVMTypeOf(initial));
  if (loop)
    offload_cc_position_at_start(builder, self->blocks[loop->index].body);
  else
    LLVMPositionBuilderAtEnd(builder, self->entry);
  LLVMBuildStore(builder, initial, variable);
  LLVMPositionBuilderAtEnd(builder, here);
  return variable;
}

/* The loop in each trip of which a block is entered from outside at most once. */
static const offload_cc_block *enclosing_loop(const offload_cc_block *block) {
  return block->loop == block ? block->outer : block->loop;
}

static offload_cpu_wide *add_variables(const control *self, const offload_cc_block *loop,
                                       const offload_cpu_wide *like) {
  offload_cpu_wide *variables = new_wide();
  for (size_t i = 0; i < OFFLOAD_LENGTH(like->forms); i++)
    if (like->forms[i])
      variables->forms[i] = add_variable(self, loop, LLVMGetUndef(LLVMTypeOf(like->forms[i])));
  return variables;
}

static bool is_used_elsewhere(LLVMValueRef instruction) {
  for (LLVMUseRef use = LLVMGetFirstUse(instruction); use; use = LLVMGetNextUse(use))
    if (LLVMGetInstructionParent(LLVMGetUser(use)) != LLVMGetInstructionParent(instruction) ||
        LLVMIsAPHINode(LLVMGetUser(use)))
      return true;
  return false;
}

static void define(control *self, const offload_cc_block *block, LLVMValueRef instruction,
                   offload_cpu_wide *wide) {
  offload_cc_put(&self->widener.here, instruction, wide);
  if (!is_used_elsewhere(instruction)) return;
  offload_cpu_wide *variables = add_variables(self, block->loop, wide);
  for (size_t i = 0; i < OFFLOAD_LENGTH(wide->forms); i++)
    if (wide->forms[i]) LLVMBuildStore(self->widener.builder, wide->forms[i], variables->forms[i]);
  offload_cc_put(&self->widener.variables, instruction, variables);
}

static void widen_instruction(control *self, const offload_cc_block *block,
                              LLVMValueRef instruction) {
  offload_cpu_widener *widener = &self->widener;
  const offload_cc_shape *shape = offload_cc_shape_of(widener->flow, instruction);
  if (LLVMIsAPHINode(instruction)) {
    offload_cpu_wide *arrived =
        read_forms(widener->builder, offload_cc_get(&self->arrivals, instruction));
    if (shape->guessed) offload_cpu_widen_stride(widener, instruction, arrived);
    define(self, block, instruction, arrived);
    return;
  }
  offload_cpu_wide *wide = new_wide();
  if (offload_cc_is_shuffle(instruction)) {
    offload_cpu_widen_shuffle(widener, instruction, wide);
  } else if (!shape->varies) {
    wide->scalar = LLVMInstructionClone(instruction);
    for (int i = 0; i < LLVMGetNumOperands(instruction); i++)
      LLVMSetOperand(wide->scalar, i,
                     offload_cpu_find(widener, LLVMGetOperand(instruction, i))->scalar);
    LLVMInsertIntoBuilder(widener->builder, wide->scalar);
  } else if (offload_cc_is_rare(instruction) && !LLVMGetFirstUse(instruction)) {
    offload_cpu_widen_as_one_lane(widener, instruction); /* only the first fault is recorded */
  } else if (!offload_cpu_has_vector_form(widener->lowering, instruction)) {
    offload_cpu_widen_by_lanes(widener, instruction, wide);
  } else if (offload_cpu_is_span_test(widener->flow, instruction)) {
    offload_cpu_widen_span_test(widener, instruction, wide);
  } else if (offload_cc_is_access(instruction)) {
    offload_cpu_widen_access(widener, instruction, wide);
  } else {
    offload_cpu_widen_value(widener, instruction, wide);
  }
  if (shape->varies && shape->strided) offload_cpu_widen_stride(widener, instruction, wide);
  define(self, block, instruction, wide);
}

static LLVMValueRef incoming_from(LLVMValueRef phi, const offload_cc_block *block) {
  unsigned i = 0;
  while (LLVMGetIncomingBlock(phi, i) != block->handle) i++;
  return LLVMGetIncomingValue(phi, i);
}

/* Where others may already wait at the phi's block, `blend` has the lanes to change. */
static void pass_to_phi(control *self, LLVMValueRef phi, LLVMValueRef value, LLVMValueRef blend) {
  offload_cpu_widener *widener = &self->widener;
  LLVMBuilderRef builder = widener->builder;
  const offload_cc_shape *shape = offload_cc_shape_of(widener->flow, phi);
  offload_cpu_wide passed = {0};
  if (!shape->varies) {
    passed.scalar = offload_cpu_find(widener, value)->scalar;
  } else {
    for (unsigned i = 0; i < offload_cc_components(LLVMTypeOf(phi)); i++)
      passed.parts[i] = offload_cpu_part(widener, value, i);
    if (shape->strided && !shape->guessed) passed.base = offload_cpu_base(widener, value);
    if (shape->checked && !shape->guessed) passed.holds = offload_cpu_holds(widener, value);
  }
  offload_cpu_wide *variables = offload_cc_get(&self->arrivals, phi);
  if (!variables) {
    variables =
        add_variables(self, enclosing_loop(offload_cc_block_of(widener->flow, phi)), &passed);
    offload_cc_put(&self->arrivals, phi, variables);
  }
  for (size_t i = 0; i < OFFLOAD_LENGTH(passed.forms); i++) {
    LLVMValueRef form = passed.forms[i];
    if (form && blend)
      form =
          LLVMBuildSelect(builder, blend, form, offload_cc_read(builder, variables->forms[i]), "");
    if (form) LLVMBuildStore(builder, form, variables->forms[i]);
  }
}

static void send_lanes(control *self, const offload_cc_block *from, const offload_cc_block *to,
                       LLVMValueRef lanes) {
  LLVMBuilderRef builder = self->widener.builder;
  bool joins = offload_cc_waits_at(from, to);
  for (LLVMValueRef phi = LLVMGetFirstInstruction(to->handle); LLVMIsAPHINode(phi);
       phi = LLVMGetNextInstruction(phi))
    pass_to_phi(self, phi, incoming_from(phi, from), joins ? lanes : NULL);
  LLVMValueRef waiting = self->blocks[to->index].waiting;
  if (joins) lanes = LLVMBuildOr(builder, lanes, offload_cc_read(builder, waiting), "");
  LLVMBuildStore(builder, lanes, waiting);
}

static void go_together(control *self, const offload_cc_block *from, offload_cc_block *to) {
  send_lanes(self, from, to, self->widener.mask);
  const offload_cc_block *next = offload_cc_next_block(self->widener.flow, from, to);
  const wide_block *wide = &self->blocks[next->index];
  LLVMBuildBr(self->widener.builder, next == to ? wide->body : wide->guard);
}

static void go_apart(control *self, const offload_cc_block *block, LLVMValueRef condition) {
  offload_cpu_widener *widener = &self->widener;
  LLVMBuilderRef builder = widener->builder;
  /* An inactive lane's condition may be poison, which `select` stops and `and` would not. */
  LLVMValueRef taken =
      LLVMBuildSelect(builder, widener->mask, offload_cpu_part(widener, condition, 0),
                      LLVMConstNull(LLVMTypeOf(widener->mask)), "");
  send_lanes(self, block, block->successors[0], taken);
  send_lanes(self, block, block->successors[1], LLVMBuildXor(builder, widener->mask, taken, ""));
  const offload_cc_block *next = offload_cc_next_block(widener->flow, block, NULL);
  LLVMBuildBr(builder, self->blocks[next->index].guard);
}

static void widen_terminator(control *self, const offload_cc_block *block, LLVMValueRef end) {
  offload_cpu_widener *widener = &self->widener;
  LLVMBuilderRef builder = widener->builder;
  if (block->successor_count == 0) {
    LLVMInsertIntoBuilder(builder, LLVMInstructionClone(end));
  } else if (block->successor_count == 1) {
    go_together(self, block, block->successors[0]);
  } else if (block->divergent) {
    go_apart(self, block, LLVMGetCondition(end));
  } else {
    LLVMBasicBlockRef arms[] = {offload_cc_new_block(builder), offload_cc_new_block(builder)};
    LLVMBuildCondBr(builder, offload_cpu_find(widener, LLVMGetCondition(end))->scalar, arms[0],
                    arms[1]);
    for (unsigned i = 0; i < 2; i++) {
      offload_table_free(&widener->here);
      LLVMPositionBuilderAtEnd(builder, arms[i]);
      go_together(self, block, block->successors[i]);
    }
  }
}

static void widen_block(control *self, const offload_cc_block *block) {
  offload_cpu_widener *widener = &self->widener;
  LLVMBuilderRef builder = widener->builder;
  const wide_block *wide = &self->blocks[block->index];
  const offload_cc_block *skip = offload_cc_first_waiting(widener->flow, block);
  LLVMPositionBuilderAtEnd(builder, wide->guard);
  if (skip && !offload_cpu_needs_no_lanes(widener, block)) {
    LLVMValueRef lanes = offload_cpu_mask_bits(widener, offload_cc_read(builder, wide->waiting));
    LLVMBuildCondBr(builder, LLVMBuildIsNotNull(builder, lanes, ""), wide->body,
                    self->blocks[skip->index].guard);
  } else {
    LLVMBuildBr(builder, wide->body);
  }
  LLVMPositionBuilderAtEnd(builder, wide->body);
  widener->mask = skip ? offload_cc_read(builder, wide->waiting) : self->all;
  offload_table_free(&widener->here);
  LLVMValueRef end = LLVMGetBasicBlockTerminator(block->handle);
  OFFLOAD_EACH_INSTRUCTION (instruction, block->handle)
    if (instruction != end) widen_instruction(self, block, instruction);
  widen_terminator(self, block, end);
}

static void bind_parameters(control *self, LLVMValueRef function) {
  offload_cpu_widener *widener = &self->widener;
  for (unsigned i = 0; i < LLVMCountParams(widener->flow->function); i++) {
    LLVMValueRef old = LLVMGetParam(widener->flow->function, i), value = LLVMGetParam(function, i);
    const offload_cc_shape *shape = offload_cc_shape_of(widener->flow, old);
    offload_cpu_wide *wide = new_wide();
    *(shape->varies ? &wide->base : &wide->scalar) = value;
    if (i == OFFLOAD_CPU_PRIVATE_MEMORY) {
      LLVMValueRef steps = lane_steps(widener, widener->lowering->size, shape->stride);
      wide->parts[0] = offload_cc_offset(widener->builder, value, steps);
    } else if (shape->varies) {
      wide->parts[0] = offload_cpu_ramp(widener, value, shape->stride);
    }
    offload_cc_put(&widener->variables, old, wide);
  }
}

static LLVMValueRef add_wide_function(const offload_cpu_lowering *lowering, LLVMValueRef scalar,
                                      unsigned lanes) {
  unsigned count = LLVMCountParams(scalar);
  LLVMTypeRef *types = offload_cc_allocate(count + 1, sizeof(LLVMTypeRef));
  LLVMGetParamTypes(LLVMGlobalGetValueType(scalar), types);
  types[count] = LLVMVectorType(lowering->bit, lanes);
  LLVMTypeRef type =
      LLVMFunctionType(LLVMVoidTypeInContext(lowering->unit->context), types, count + 1, false);
  free(types);
  return LLVMAddFunction(lowering->unit->module, "offload.wide", type);
}

static LLVMValueRef widen_function(const offload_cpu_lowering *lowering,
                                   const offload_cc_flow *flow, unsigned lanes) {
  LLVMBuilderRef builder = lowering->builder;
  LLVMValueRef function = add_wide_function(lowering, flow->function, lanes);
  control self = {
      .widener = {.lowering = lowering, .flow = flow, .builder = builder, .lanes = lanes},
      .blocks = offload_cc_allocate(flow->count, sizeof(wide_block)),
      .entry = LLVMAppendBasicBlockInContext(lowering->unit->context, function, ""),
      .all = LLVMGetLastParam(function)};
  LLVMPositionBuilderAtEnd(builder, self.entry);
  bind_parameters(&self, function);
  for (unsigned i = 0; i < flow->count; i++) {
    self.blocks[i].guard = offload_cc_new_block(builder);
    self.blocks[i].body = offload_cc_new_block(builder);
    self.blocks[i].waiting =
        add_variable(&self, enclosing_loop(flow->blocks[i]), LLVMConstNull(LLVMTypeOf(self.all)));
  }
  for (unsigned i = 0; i < flow->count; i++) widen_block(&self, flow->blocks[i]);
  LLVMPositionBuilderAtEnd(builder, self.entry);
  LLVMBuildBr(builder, self.blocks[0].body);
  free(self.blocks);
  return function;
}

/* This spoils the phase's scalar version. */
static void widen_inner(const offload_cpu_lowering *lowering, offload_cpu_kernel *kernel,
                        offload_cpu_phase *phase, const offload_cc_flow *flow) {
  if (kernel->layout != OFFLOAD_HOST_FLAT || !phase->whole || phase->size > LARGEST_TRIPLED) return;
  phase->steady = offload_cpu_settle_borders(lowering, flow);
  if (!phase->steady) return;
  offload_cpu_phase inner = {.scalar = phase->scalar};
  flow = offload_cpu_plan_phase(lowering, kernel, &inner);
  if (inner.lanes == phase->lanes && inner.cost < phase->cost)
    phase->inner = widen_function(lowering, flow, inner.lanes);
}

void offload_cpu_widen(offload_cpu_lowering *lowering, offload_cpu_kernel *kernel) {
  offload_cc_flow **flows = offload_cc_allocate(kernel->phase_count, sizeof(offload_cc_flow *));
  uint64_t size = 0;
  offload_cpu_plan_dimensions(lowering, kernel);
  kernel->sub_group = lowering->target->lanes;
  for (unsigned i = 0; i < kernel->phase_count; i++) {
    flows[i] = offload_cpu_plan_phase(lowering, kernel, &kernel->phases[i]);
    size += kernel->phases[i].size;
    if (kernel->phases[i].lanes == 1 && offload_cpu_has_shuffles(flows[i])) kernel->sub_group = 1;
  }
  for (unsigned i = 0; i < kernel->phase_count; i++) {
    offload_cpu_phase *phase = &kernel->phases[i];
    if (phase->by_sub_groups && kernel->sub_group == 1) {
      offload_cpu_remove_shuffles(phase->scalar);
      phase->lanes = 1;
    }
    unsigned lanes = phase->lanes;
    if (lanes == 1) continue;
    /* No one waits for fused code, and each stretch must be as fast as its steps were alone. */
    if ((lowering->unit->only_pauses ? phase->size : size) <= LARGEST_DOUBLED) {
      phase->whole = widen_function(lowering, flows[i], lanes);
      if (lanes > OFFLOAD_CPU_NARROW_GROUP && !phase->by_sub_groups)
        lanes = OFFLOAD_CPU_NARROW_GROUP;
    }
    phase->masked = widen_function(lowering, flows[i], lanes);
    if (phase->unit_steps || kernel->layout & OFFLOAD_HOST_SWAPPED) continue;
    /* A few work-items with long loops are how some kernels are written for CPUs. */
    if (flows[i]->has_loops && phase->whole && !kernel->signature->required_group[0] &&
        !offload_cpu_has_shuffles(flows[i]))
      continue;
    widen_inner(lowering, kernel, phase, flows[i]);
    LLVMDeleteFunction(phase->scalar);
    phase->scalar = NULL;
  }
  free(flows);
}
