/* The function that the plugin calls: loops over groups, phases and work-items. */
#include <stdlib.h>

#include "compiler/host/widen.h"
#include "compiler/polls/loops.h"
#include "compiler/polls/polls.h"

/* The entry's parameters, as in offload_host_entry. */
enum { ARGUMENTS, GRID, FIRST, LAST, LOCAL, STORAGE };

enum {
  FINISHED = 0,     /* as the next phase; no barrier leads to the first */
  FEWEST_LANES = 4, /* in a row that is worth a vector */
  ABANDONED = -1,   /* in place of the next phase */
  /* LLVM's time grows with the square of a function's loops, so more phases get a function each. */
  MOST_INLINED_PHASES = 32,
  LOOP_COST = 8,
  BOUNDED_STRUCT_BYTES = 1024
};

typedef struct entry_maker {
  const offload_cpu_lowering *lowering;
  const offload_cpu_kernel *kernel;
  LLVMBuilderRef builder;
  LLVMValueRef function;
  LLVMValueRef *values; /* what a phase is called with, and room for a mask */
  unsigned value_count;
  LLVMValueRef corner[3]; /* the global id of the group's first work-item */
  LLVMValueRef one_lane;
  uint64_t argument_bytes;
  uint64_t struct_bytes; /* of those, the ones that are copied to the stack */
} entry_maker;

typedef struct counted_loop {
  LLVMValueRef counter, end;
  LLVMBasicBlockRef body, after;
} counted_loop;

static LLVMValueRef number(const entry_maker *maker, uint64_t value) {
  return offload_cpu_size(maker->lowering, value);
}

static LLVMValueRef add(const entry_maker *maker, LLVMValueRef a, LLVMValueRef b) {
  return LLVMBuildNSWAdd(maker->builder, a, b, "");
}

static LLVMValueRef multiply(const entry_maker *maker, LLVMValueRef a, LLVMValueRef b) {
  return LLVMBuildNSWMul(maker->builder, a, b, "");
}

static LLVMValueRef below(const entry_maker *maker, LLVMValueRef a, LLVMValueRef b) {
  return LLVMBuildICmp(maker->builder, LLVMIntULT, a, b, "");
}

static LLVMValueRef least(const entry_maker *maker, LLVMValueRef a, LLVMValueRef b) {
  return LLVMBuildSelect(maker->builder, below(maker, a, b), a, b, "");
}

static counted_loop begin_loop(const entry_maker *maker, LLVMValueRef start, LLVMValueRef end,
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
  loop.counter = LLVMBuildPhi(builder, maker->lowering->size, "");
  offload_cc_add_incoming(loop.counter, start, before);
  return loop;
}

static void end_loop(const entry_maker *maker, counted_loop loop, LLVMValueRef step) {
  LLVMValueRef next = add(maker, loop.counter, step);
  offload_cc_add_incoming(loop.counter, next, LLVMGetInsertBlock(maker->builder));
  /* A group is small, and the plugin runs a few at a time. */
  offload_cc_mark_few_trips(
      LLVMBuildCondBr(maker->builder, below(maker, next, loop.end), loop.body, loop.after));
  LLVMPositionBuilderAtEnd(maker->builder, loop.after);
}

static LLVMValueRef load(const entry_maker *maker, LLVMTypeRef type, unsigned parameter,
                         uint64_t offset) {
  LLVMValueRef address = offload_cc_offset(maker->builder, LLVMGetParam(maker->function, parameter),
                                           number(maker, offset));
  LLVMValueRef value = LLVMBuildLoad2(maker->builder, type, address, "");
  LLVMSetAlignment(value, 8);
  return value;
}

static LLVMValueRef load_grid(const entry_maker *maker, size_t field, unsigned axis) {
  return load(maker, maker->lowering->size, GRID, field + axis * sizeof(uint64_t));
}

/* A sub-group lies in one row, and only a group's last may be short. So with several rows its size
 * must divide theirs. */
static LLVMValueRef largest_sub_group(const entry_maker *maker) {
  LLVMBuilderRef builder = maker->builder;
  const LLVMValueRef *sizes = maker->values + OFFLOAD_CPU_LOCAL_SIZE;
  LLVMValueRef one = number(maker, 1), lanes = number(maker, maker->kernel->sub_group);
  LLVMValueRef divisor = LLVMBuildAnd(builder, sizes[0], LLVMBuildNeg(builder, sizes[0], ""), "");
  LLVMValueRef size =
      LLVMBuildSelect(builder, below(maker, one, multiply(maker, sizes[1], sizes[2])),
                      least(maker, divisor, lanes), lanes, "");
  return LLVMBuildSelect(builder, maker->one_lane, one, size, "");
}

static void read_grid(entry_maker *maker) {
  LLVMValueRef *values = maker->values;
  for (unsigned axis = 0; axis < 3; axis++) {
    uint32_t required = maker->kernel->signature->required_group[axis];
    if (axis >= offload_host_piece_dimensions(maker->kernel->layout)) required = 1;
    values[OFFLOAD_CPU_LOCAL_SIZE + axis] =
        required ? number(maker, required)
                 : load_grid(maker, offsetof(offload_host_grid, group), axis);
    values[OFFLOAD_CPU_GROUP_COUNT + axis] =
        load_grid(maker, offsetof(offload_host_grid, groups), axis);
    values[OFFLOAD_CPU_GLOBAL_SIZE + axis] =
        load_grid(maker, offsetof(offload_host_grid, global), axis);
    values[OFFLOAD_CPU_GLOBAL_OFFSET + axis] =
        load_grid(maker, offsetof(offload_host_grid, offset), axis);
  }
  values[OFFLOAD_CPU_DIMENSIONS] = load_grid(maker, offsetof(offload_host_grid, dimensions), 0);
  values[OFFLOAD_CPU_CAPACITY] = maker->kernel->phase_count > 1
                                     ? load_grid(maker, offsetof(offload_host_grid, capacity), 0)
                                     : number(maker, maker->kernel->phases[0].lanes);
  maker->one_lane = LLVMBuildIsNotNull(
      maker->builder, load_grid(maker, offsetof(offload_host_grid, one_lane), 0), "");
  values[OFFLOAD_CPU_LARGEST_SUB_GROUP] = largest_sub_group(maker);
}

/* A struct is copied, since the block of arguments is less aligned than it may need. */
static LLVMValueRef read_struct(entry_maker *maker, LLVMTypeRef type, uint64_t size) {
  maker->struct_bytes += size;
  LLVMValueRef copy = offload_cc_variable(maker->builder, type);
  LLVMSetAlignment(copy, OFFLOAD_HOST_ALIGNMENT);
  LLVMValueRef source = offload_cc_offset(maker->builder, LLVMGetParam(maker->function, ARGUMENTS),
                                          number(maker, maker->argument_bytes));
  LLVMBuildMemCpy(maker->builder, copy, 8, source, 8, number(maker, size));
  return copy;
}

static void read_arguments(entry_maker *maker) {
  const offload_cpu_kernel *kernel = maker->kernel;
  const offload_cpu_phase *first = &kernel->phases[0];
  for (uint32_t i = 0; i < kernel->signature->parameter_count; i++) {
    const offload_parameter *parameter = &kernel->signature->parameters[i];
    unsigned place = OFFLOAD_CPU_ARGUMENTS + i;
    if (i == offload_own_parameter_count(kernel->signature))
      offload_cc_request_polls(maker->function, kernel->signature, OFFLOAD_CC_IN_ARGUMENTS,
                               maker->argument_bytes);
    if (kernel->by_value[i])
      maker->values[place] = read_struct(maker, kernel->by_value[i], parameter->size);
    else if (parameter->space == OFFLOAD_LOCAL_POINTER)
      maker->values[place] =
          offload_cc_offset(maker->builder, LLVMGetParam(maker->function, LOCAL),
                            load(maker, maker->lowering->size, ARGUMENTS, maker->argument_bytes));
    else
      maker->values[place] = load(
          maker, LLVMTypeOf(LLVMGetParam(first->masked ? first->masked : first->scalar, place)),
          ARGUMENTS, maker->argument_bytes);
    maker->argument_bytes += offload_host_argument_bytes(parameter);
  }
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
      begin_loop(maker, number(maker, 0), maker->values[OFFLOAD_CPU_LOCAL_SIZE], false);
  call_phase(maker, phase->scalar, items.counter, NULL);
  end_loop(maker, items, number(maker, 1));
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
  LLVMValueRef enters =
      LLVMBuildAnd(builder, steady, LLVMBuildIsNull(builder, row.counter, ""), "");
  LLVMBasicBlockRef inside = offload_cc_new_block(builder), after = offload_cc_new_block(builder);
  LLVMBuildCondBr(builder, enters, inside, after);
  LLVMPositionBuilderAtEnd(builder, inside);
  counted_loop inner = begin_loop(maker, lanes, end, false);
  call_phase(maker, phase->inner, inner.counter,
             LLVMConstAllOnes(LLVMVectorType(maker->lowering->bit, phase->lanes)));
  end_loop(maker, inner, lanes);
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
    counted_loop full = begin_loop(maker, start, whole, true);
    call_phase(maker, phase->whole, full.counter,
               LLVMConstAllOnes(LLVMVectorType(maker->lowering->bit, phase->lanes)));
    end_loop(maker, full, run_inner(maker, phase, full));
    start = whole;
  }
  unsigned narrow = LLVMGetVectorSize(LLVMTypeOf(LLVMGetLastParam(phase->masked)));
  LLVMValueRef step = least(maker, most, number(maker, narrow));
  counted_loop rest = begin_loop(maker, start, width, phase->whole != NULL);
  LLVMValueRef count = least(maker, step, LLVMBuildSub(builder, width, rest.counter, ""));
  call_phase(maker, phase->masked, rest.counter, first_lanes(maker, count, narrow));
  end_loop(maker, rest, step);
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

static void run_phase(const entry_maker *maker, const offload_cpu_phase *phase) {
  counted_loop loops[3];
  for (unsigned axis = 2; axis > 0; axis--) {
    LLVMValueRef size = maker->values[OFFLOAD_CPU_LOCAL_SIZE + axis];
    loops[axis].counter = number(maker, 0);
    if (size != number(maker, 1)) loops[axis] = begin_loop(maker, number(maker, 0), size, false);
    set_id(maker, axis, loops[axis].counter);
  }
  run_row(maker, phase);
  for (unsigned axis = 1; axis < 3; axis++)
    if (!LLVMIsConstant(loops[axis].counter)) end_loop(maker, loops[axis], number(maker, 1));
}

static void run_phases(const entry_maker *maker) {
  const offload_cpu_kernel *kernel = maker->kernel;
  LLVMBuilderRef builder = maker->builder;
  LLVMTypeRef word = maker->lowering->word;
  LLVMTypeRef shared = LLVMStructGetTypeAtIndex(kernel->state, OFFLOAD_CPU_CURRENT);
  LLVMValueRef state = offload_cc_variable(builder, kernel->state);
  maker->values[OFFLOAD_CPU_STATE] = state;
  LLVMValueRef current =
      LLVMBuildStructGEP2(builder, kernel->state, state, OFFLOAD_CPU_CURRENT, "");
  LLVMValueRef coming = LLVMBuildStructGEP2(builder, kernel->state, state, OFFLOAD_CPU_COMING, "");
  LLVMBuildStore(builder, LLVMGetUndef(shared), coming);
  LLVMBasicBlockRef *blocks = offload_cc_allocate(kernel->phase_count, sizeof(LLVMBasicBlockRef));
  for (unsigned i = 0; i < kernel->phase_count; i++) blocks[i] = offload_cc_new_block(builder);
  LLVMBasicBlockRef finished = offload_cc_new_block(builder);
  LLVMBuildBr(builder, blocks[0]);
  for (unsigned i = 0; i < kernel->phase_count; i++) {
    LLVMPositionBuilderAtEnd(builder, blocks[i]);
    LLVMBuildStore(builder, LLVMBuildLoad2(builder, shared, coming, ""), current);
    LLVMBuildStore(builder, LLVMConstInt(word, FINISHED, false), state);
    run_phase(maker, &kernel->phases[i]);
    LLVMValueRef next =
        LLVMBuildSwitch(builder, LLVMBuildLoad2(builder, word, state, ""), finished, 2);
    for (unsigned to = 1; to < kernel->phase_count; to++)
      if (kernel->phases[i].leads_to[to])
        LLVMAddCase(next, LLVMConstInt(word, to, false), blocks[to]);
  }
  LLVMPositionBuilderAtEnd(builder, finished);
  free(blocks);
}

/* ---- Phases as functions ---- */

/* Their parameters. The frame has the maker's values, with the group's corner for the global id,
 * and then `one_lane`. A phase reads only those that it needs, of the hundreds that there may be.
 * It names the next phase in the last parameter. */
enum { FRAME, STATE, NEXT, OUTLINED_PARAMETERS };

typedef struct outlining {
  LLVMTypeRef type, frame;
  LLVMValueRef arguments[OUTLINED_PARAMETERS];
} outlining;

static LLVMValueRef read_frame(const entry_maker *maker, LLVMTypeRef frame, unsigned field) {
  LLVMValueRef address =
      LLVMBuildStructGEP2(maker->builder, frame, LLVMGetParam(maker->function, FRAME), field, "");
  return LLVMBuildLoad2(maker->builder, LLVMStructGetTypeAtIndex(frame, field), address, "");
}

/* A function that runs the phase for a whole group. */
static LLVMValueRef outline_phase(const entry_maker *outer, const outlining *calls,
                                  const offload_cpu_phase *phase) {
  const offload_cpu_lowering *lowering = outer->lowering;
  entry_maker maker = *outer;
  maker.function = LLVMAddFunction(lowering->unit->module, "offload.group", calls->type);
  LLVMSetLinkage(maker.function, LLVMPrivateLinkage);
  offload_cc_set_attribute(maker.function, LLVMAttributeFunctionIndex, "nounwind", true);
  offload_cc_set_attribute(maker.function, FRAME + 1, "noalias", true);
  offload_cc_set_attribute(maker.function, STATE + 1, "noalias", true);
  const offload_signature *signature = maker.kernel->signature;
  unsigned status = OFFLOAD_CPU_ARGUMENTS + offload_own_parameter_count(signature);
  offload_cc_request_polls(maker.function, signature, OFFLOAD_CC_IN_ARGUMENTS,
                           LLVMOffsetOfElement(lowering->layout, calls->frame, status));
  LLVMPositionBuilderAtEnd(
      maker.builder, LLVMAppendBasicBlockInContext(lowering->unit->context, maker.function, ""));
  maker.values = offload_cc_allocate(maker.value_count + 1, sizeof(LLVMValueRef));
  for (unsigned i = 0; i < maker.value_count; i++)
    maker.values[i] = read_frame(&maker, calls->frame, i);
  maker.one_lane = read_frame(&maker, calls->frame, maker.value_count);
  memcpy(maker.corner, maker.values + OFFLOAD_CPU_GLOBAL_ID, sizeof maker.corner);
  for (unsigned i = OFFLOAD_CPU_LOCAL_SIZE; i < OFFLOAD_CPU_LOCAL_SIZE + 3; i++)
    if (LLVMIsConstant(outer->values[i])) maker.values[i] = outer->values[i];
  LLVMValueRef state = maker.values[OFFLOAD_CPU_STATE] = LLVMGetParam(maker.function, STATE);
  LLVMBuildStore(maker.builder, LLVMConstInt(lowering->word, FINISHED, false), state);
  run_phase(&maker, phase);
  LLVMBuildStore(maker.builder, LLVMBuildLoad2(maker.builder, lowering->word, state, ""),
                 LLVMGetParam(maker.function, NEXT));
  LLVMBuildRetVoid(maker.builder);
  free(maker.values);
  return maker.function;
}

static LLVMValueRef make_phase_table(const entry_maker *maker, const outlining *calls) {
  unsigned count = maker->kernel->phase_count;
  LLVMBasicBlockRef place = LLVMGetInsertBlock(maker->builder);
  LLVMValueRef *functions = offload_cc_allocate(count, sizeof(LLVMValueRef));
  for (unsigned i = 0; i < count; i++)
    functions[i] = outline_phase(maker, calls, &maker->kernel->phases[i]);
  LLVMPositionBuilderAtEnd(maker->builder, place);
  LLVMValueRef list = LLVMConstArray(maker->lowering->pointer, functions, count);
  LLVMValueRef table = LLVMAddGlobal(maker->lowering->unit->module, LLVMTypeOf(list), "");
  LLVMSetInitializer(table, list);
  LLVMSetGlobalConstant(table, true);
  LLVMSetLinkage(table, LLVMPrivateLinkage);
  free(functions);
  return table;
}

/* As run_phases, by one loop that calls through a table. A function that returns without naming the
 * next phase has abandoned the launch. */
static void call_by_table(const entry_maker *maker, outlining *calls) {
  const offload_cpu_lowering *lowering = maker->lowering;
  LLVMBuilderRef builder = maker->builder;
  LLVMTypeRef word = lowering->word, state_type = maker->kernel->state;
  LLVMValueRef state = calls->arguments[STATE], next = calls->arguments[NEXT];
  LLVMValueRef table = make_phase_table(maker, calls);
  LLVMBasicBlockRef turn = offload_cc_new_block(builder), finished = offload_cc_new_block(builder);
  LLVMBasicBlockRef abandoned = offload_cc_new_block(builder);
  LLVMBuildStore(builder, LLVMConstNull(word), next);
  LLVMBuildBr(builder, turn);
  LLVMPositionBuilderAtEnd(builder, turn);
  LLVMValueRef phase = offload_cc_read(builder, next);
  LLVMValueRef function =
      LLVMBuildLoad2(builder, lowering->pointer,
                     LLVMBuildGEP2(builder, lowering->pointer, table, &phase, 1, ""), "");
  LLVMBuildMemCpy(
      builder, LLVMBuildStructGEP2(builder, state_type, state, OFFLOAD_CPU_CURRENT, ""), 1,
      LLVMBuildStructGEP2(builder, state_type, state, OFFLOAD_CPU_COMING, ""), 1,
      number(maker, LLVMABISizeOfType(lowering->layout,
                                      LLVMStructGetTypeAtIndex(state_type, OFFLOAD_CPU_CURRENT))));
  LLVMBuildStore(builder, LLVMConstInt(word, ABANDONED, true), next);
  LLVMBuildCall2(builder, calls->type, function, calls->arguments, OUTLINED_PARAMETERS, "");
  LLVMValueRef choice = LLVMBuildSwitch(builder, offload_cc_read(builder, next), turn, 2);
  LLVMAddCase(choice, LLVMConstInt(word, FINISHED, false), finished);
  LLVMAddCase(choice, LLVMConstInt(word, ABANDONED, true), abandoned);
  LLVMPositionBuilderAtEnd(builder, abandoned);
  LLVMBuildRetVoid(builder);
  LLVMPositionBuilderAtEnd(builder, finished);
}

static LLVMValueRef write_frame(const entry_maker *maker) {
  LLVMBuilderRef builder = maker->builder;
  unsigned count = maker->value_count + 1;
  LLVMValueRef *fields = offload_cc_allocate(count, sizeof(LLVMValueRef));
  for (unsigned i = 0; i < maker->value_count; i++)
    fields[i] = maker->values[i] ? maker->values[i] : LLVMGetUndef(maker->lowering->size);
  memcpy(fields + OFFLOAD_CPU_GLOBAL_ID, maker->corner, sizeof maker->corner);
  fields[OFFLOAD_CPU_PRIVATE_MEMORY] = LLVMGetUndef(maker->lowering->pointer);
  fields[maker->value_count] = maker->one_lane;
  LLVMTypeRef *types = offload_cc_allocate(count, sizeof(LLVMTypeRef));
  for (unsigned i = 0; i < count; i++) types[i] = LLVMTypeOf(fields[i]);
  LLVMTypeRef type = LLVMStructTypeInContext(maker->lowering->unit->context, types, count, false);
  LLVMValueRef frame = offload_cc_variable(builder, type);
  for (unsigned i = 0; i < count; i++)
    LLVMBuildStore(builder, fields[i], LLVMBuildStructGEP2(builder, type, frame, i, ""));
  free(fields);
  free(types);
  return frame;
}

static void run_outlined_phases(const entry_maker *maker) {
  const offload_cpu_lowering *lowering = maker->lowering;
  LLVMTypeRef types[] = {lowering->pointer, lowering->pointer, lowering->pointer};
  outlining calls = {.type = LLVMFunctionType(LLVMVoidTypeInContext(lowering->unit->context), types,
                                              OUTLINED_PARAMETERS, false)};
  calls.arguments[FRAME] = write_frame(maker);
  calls.arguments[STATE] = offload_cc_variable(maker->builder, maker->kernel->state);
  calls.arguments[NEXT] = offload_cc_variable(maker->builder, lowering->word);
  calls.frame = LLVMGetAllocatedType(calls.arguments[FRAME]);
  call_by_table(maker, &calls);
}

/* ---- The entry ---- */

/* Runs one phase of each group, or all of them if `only` is NULL. The group's coordinates are
 * divided out once, and then counted like an odometer's. */
static void run_groups(entry_maker *maker, const offload_cpu_phase *only) {
  LLVMBuilderRef builder = maker->builder;
  LLVMValueRef *values = maker->values, *counts = values + OFFLOAD_CPU_GROUP_COUNT;
  LLVMValueRef first = LLVMGetParam(maker->function, FIRST), rest = first, coordinates[3];
  for (unsigned axis = 0; axis < 3; axis++) {
    coordinates[axis] = offload_cc_variable(builder, maker->lowering->size);
    LLVMBuildStore(builder, axis < 2 ? LLVMBuildURem(builder, rest, counts[axis], "") : rest,
                   coordinates[axis]);
    if (axis < 2) rest = LLVMBuildUDiv(builder, rest, counts[axis], "");
  }
  counted_loop groups = begin_loop(maker, first, LLVMGetParam(maker->function, LAST), false);
  LLVMValueRef carry = number(maker, 1);
  for (unsigned axis = 0; axis < 3; axis++) {
    LLVMValueRef id = offload_cc_read(builder, coordinates[axis]), next = add(maker, id, carry);
    LLVMValueRef wraps = LLVMBuildICmp(builder, LLVMIntEQ, next, counts[axis], "");
    LLVMBuildStore(builder, LLVMBuildSelect(builder, wraps, number(maker, 0), next, ""),
                   coordinates[axis]);
    carry = LLVMBuildZExt(builder, wraps, maker->lowering->size, "");
    LLVMValueRef *size = &values[OFFLOAD_CPU_LOCAL_SIZE + axis], start = multiply(maker, id, *size);
    values[OFFLOAD_CPU_GROUP_ID + axis] = id;
    maker->corner[axis] = add(maker, start, values[OFFLOAD_CPU_GLOBAL_OFFSET + axis]);
    if (maker->kernel->layout & OFFLOAD_HOST_FLAT &&
        axis < offload_host_piece_dimensions(maker->kernel->layout))
      *size = least(maker, *size,
                    LLVMBuildSub(builder, values[OFFLOAD_CPU_GLOBAL_SIZE + axis], start, ""));
  }
  if (only)
    run_phase(maker, only);
  else if (maker->kernel->phase_count > MOST_INLINED_PHASES)
    run_outlined_phases(maker);
  else
    run_phases(maker);
  end_loop(maker, groups, number(maker, 1));
}

void offload_cpu_export(const offload_cpu_lowering *lowering, const char *prefix, const char *name,
                        LLVMValueRef *fields, unsigned count) {
  offload_buffer symbol = {0};
  offload_buffer_print(&symbol, "%s%s", prefix, name);
  LLVMValueRef value = LLVMConstStructInContext(lowering->unit->context, fields, count, false);
  LLVMValueRef global =
      LLVMAddGlobal(lowering->unit->module, LLVMTypeOf(value), symbol.failed ? "" : symbol.bytes);
  LLVMSetInitializer(global, value);
  LLVMSetGlobalConstant(global, true);
  offload_buffer_free(&symbol);
}

static void describe(const entry_maker *maker) {
  const offload_cpu_kernel *kernel = maker->kernel;
  uint64_t lanes = 1, cost = 0;
  for (unsigned i = 0; i < kernel->phase_count; i++)
    if (kernel->phases[i].lanes > lanes) lanes = kernel->phases[i].lanes;
  for (unsigned i = 0; i < kernel->phase_count; i++)
    cost += (kernel->phases[i].cost + LOOP_COST) * (kernel->phases[i].lanes == 1 ? lanes : 1);
  bool bounded = kernel->bounded && maker->struct_bytes <= BOUNDED_STRUCT_BYTES;
  LLVMValueRef fields[] = {maker->function,
                           number(maker, maker->argument_bytes),
                           number(maker, kernel->local_bytes),
                           number(maker, kernel->item_bytes),
                           number(maker, lanes),
                           number(maker, bounded ? cost : 0),
                           number(maker, kernel->phase_count - 1),
                           number(maker, kernel->layout)};
  _Static_assert(OFFLOAD_LENGTH(fields) * sizeof(uint64_t) == sizeof(offload_host_kernel),
                 "one value for each field");
  offload_cpu_export(maker->lowering, OFFLOAD_HOST_KERNEL_PREFIX, kernel->signature->name, fields,
                     OFFLOAD_LENGTH(fields));
}

static LLVMValueRef add_function(const offload_cpu_lowering *lowering, const char *kernel) {
  LLVMContextRef context = lowering->unit->context;
  LLVMTypeRef types[] = {[ARGUMENTS] = lowering->pointer,
                         [GRID] = lowering->pointer,
                         [FIRST] = lowering->size,
                         [LAST] = lowering->size,
                         [LOCAL] = LLVMPointerTypeInContext(context, OFFLOAD_CC_LOCAL),
                         [STORAGE] = lowering->pointer};
  offload_buffer name = {0};
  offload_buffer_print(&name, "kernel.%s", kernel);
  LLVMValueRef function = LLVMAddFunction(
      lowering->unit->module, name.failed ? "" : name.bytes,
      LLVMFunctionType(LLVMVoidTypeInContext(context), types, OFFLOAD_LENGTH(types), false));
  offload_buffer_free(&name);
  LLVMSetLinkage(function, LLVMInternalLinkage);
  offload_cc_set_attribute(function, LLVMAttributeFunctionIndex, "nounwind", true);
  for (unsigned i = 0; i < OFFLOAD_LENGTH(types); i++)
    if (types[i] != lowering->size) offload_cc_set_attribute(function, i + 1, "noalias", true);
  return function;
}

/* Starts a function with the entry's parameters. The caller frees the maker's values. */
static entry_maker begin_entry(const offload_cpu_lowering *lowering,
                               const offload_cpu_kernel *kernel) {
  entry_maker maker = {.lowering = lowering,
                       .kernel = kernel,
                       .builder = lowering->builder,
                       .function = add_function(lowering, kernel->signature->name),
                       .value_count = OFFLOAD_CPU_ARGUMENTS + kernel->signature->parameter_count};
  maker.values = offload_cc_allocate(maker.value_count + 1, sizeof(LLVMValueRef));
  maker.values[OFFLOAD_CPU_LOCAL_MEMORY] = LLVMGetParam(maker.function, LOCAL);
  maker.values[OFFLOAD_CPU_STORAGE] = LLVMGetParam(maker.function, STORAGE);
  maker.values[OFFLOAD_CPU_STATE] = LLVMConstNull(lowering->pointer);
  LLVMPositionBuilderAtEnd(
      maker.builder, LLVMAppendBasicBlockInContext(lowering->unit->context, maker.function, ""));
  read_grid(&maker);
  read_arguments(&maker);
  return maker;
}

static LLVMValueRef add_stretch(const entry_maker *outer, const offload_cpu_phase *phase) {
  LLVMBasicBlockRef place = LLVMGetInsertBlock(outer->builder);
  entry_maker maker = begin_entry(outer->lowering, outer->kernel);
  maker.values[OFFLOAD_CPU_STATE] = offload_cc_variable(maker.builder, maker.kernel->state);
  run_groups(&maker, phase);
  LLVMBuildRetVoid(maker.builder);
  free(maker.values);
  LLVMPositionBuilderAtEnd(outer->builder, place);
  return maker.function;
}

/* Each stretch of a fused kernel has an entry of its own, and they take turns on a few groups at a
 * time. So each costs what its nodes would, and a fault that ends one leaves the others to run. */
static void run_stretches(const entry_maker *maker) {
  const LLVMValueRef *sizes = maker->values + OFFLOAD_CPU_LOCAL_SIZE;
  LLVMValueRef items = multiply(maker, sizes[0], multiply(maker, sizes[1], sizes[2]));
  /* Storage has room for the private memory of only one group. */
  LLVMValueRef piece = number(maker, maker->kernel->item_bytes ? 1 : OFFLOAD_HOST_PHASED_PIECE);
  LLVMValueRef groups = LLVMBuildUDiv(maker->builder, piece, least(maker, items, piece), "");
  LLVMValueRef arguments[STORAGE + 1];
  LLVMGetParams(maker->function, arguments);
  counted_loop turns = begin_loop(maker, arguments[FIRST], arguments[LAST], false);
  arguments[FIRST] = turns.counter;
  arguments[LAST] = least(maker, add(maker, turns.counter, groups), turns.end);
  for (unsigned i = 0; i < maker->kernel->phase_count; i++)
    offload_cc_call(maker->builder, add_stretch(maker, &maker->kernel->phases[i]), arguments);
  end_loop(maker, turns, groups);
}

void offload_cpu_add_entry(offload_cpu_lowering *lowering, const offload_cpu_kernel *kernel) {
  entry_maker maker = begin_entry(lowering, kernel);
  if (kernel->in_stretches)
    run_stretches(&maker);
  else
    run_groups(&maker, kernel->phase_count == 1 ? kernel->phases : NULL);
  LLVMBuildRetVoid(maker.builder);
  describe(&maker);
  free(maker.values);
}
