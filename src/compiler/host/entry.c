/* The function that the plugin calls: it reads the arguments, and loops over groups and phases. */
#include "compiler/host/entry.h"

#include <stdlib.h>

#include "compiler/polls/polls.h"

/* The entry's parameters, as in offload_host_entry. */
enum { ARGUMENTS, GRID, FIRST, LAST, LOCAL, STORAGE };

enum {
  /* LLVM's time grows with the square of a function's loops, so more phases get a function each. */
  MOST_INLINED_PHASES = 32,
  LOOP_COST = 8,
  BOUNDED_STRUCT_BYTES = 1024
};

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
    offload_cpu_run_phase(maker, &kernel->phases[i]);
    LLVMValueRef next =
        LLVMBuildSwitch(builder, LLVMBuildLoad2(builder, word, state, ""), finished, 2);
    for (unsigned to = 1; to < kernel->phase_count; to++)
      if (kernel->phases[i].leads_to[to])
        LLVMAddCase(next, LLVMConstInt(word, to, false), blocks[to]);
  }
  LLVMPositionBuilderAtEnd(builder, finished);
  free(blocks);
}

/* Counts like an odometer. A carry is a branch, so that it costs a small group nothing. */
static void count_group(const entry_maker *maker, const LLVMValueRef coordinates[3]) {
  LLVMBuilderRef builder = maker->builder;
  LLVMBasicBlockRef counted = offload_cc_new_block(builder);
  for (unsigned axis = 0; axis < 3; axis++) {
    LLVMValueRef next = add(maker, offload_cc_read(builder, coordinates[axis]), number(maker, 1));
    LLVMBuildStore(builder, next, coordinates[axis]);
    if (axis == 2) break;
    LLVMBasicBlockRef carry = offload_cc_new_block(builder);
    offload_cc_mark_likely(
        LLVMBuildCondBr(builder, below(maker, next, maker->values[OFFLOAD_CPU_GROUP_COUNT + axis]),
                        counted, carry));
    LLVMPositionBuilderAtEnd(builder, carry);
    LLVMBuildStore(builder, number(maker, 0), coordinates[axis]);
  }
  LLVMBuildBr(builder, counted);
  LLVMPositionBuilderAtEnd(builder, counted);
}

/* Runs one phase of each group, or all of them if `only` is NULL. The first group's coordinates are
 * divided out, and the others' are counted. */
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
  counted_loop groups =
      offload_cpu_begin_loop(maker, first, LLVMGetParam(maker->function, LAST), false);
  for (unsigned axis = 0; axis < 3; axis++) {
    LLVMValueRef id = offload_cc_read(builder, coordinates[axis]);
    LLVMValueRef *size = &values[OFFLOAD_CPU_LOCAL_SIZE + axis], start = multiply(maker, id, *size);
    values[OFFLOAD_CPU_GROUP_ID + axis] = id;
    maker->corner[axis] = add(maker, start, values[OFFLOAD_CPU_GLOBAL_OFFSET + axis]);
    if (maker->kernel->layout & OFFLOAD_HOST_FLAT &&
        axis < offload_host_piece_dimensions(maker->kernel->layout))
      *size = least(maker, *size,
                    LLVMBuildSub(builder, values[OFFLOAD_CPU_GLOBAL_SIZE + axis], start, ""));
  }
  if (only)
    offload_cpu_run_phase(maker, only);
  else if (maker->kernel->phase_count > MOST_INLINED_PHASES)
    offload_cpu_run_outlined_phases(maker);
  else
    run_phases(maker);
  count_group(maker, coordinates);
  offload_cpu_end_loop(maker, groups, number(maker, 1));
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
  counted_loop turns = offload_cpu_begin_loop(maker, arguments[FIRST], arguments[LAST], false);
  arguments[FIRST] = turns.counter;
  arguments[LAST] = least(maker, add(maker, turns.counter, groups), turns.end);
  for (unsigned i = 0; i < maker->kernel->phase_count; i++)
    offload_cc_call(maker->builder, add_stretch(maker, &maker->kernel->phases[i]), arguments);
  offload_cpu_end_loop(maker, turns, groups);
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
