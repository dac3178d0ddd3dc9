/* Each part becomes the variant that it would be alone, with its own checks. The fused kernel calls
 * them in turn, and once they are inlined LLVM keeps what passes between them in registers. No
 * floating-point operation may be reordered or contracted, so the results keep their bits. */
#include "compiler/fusion.h"

#include <llvm-c/DebugInfo.h>
#include <llvm-c/Linker.h>
#include <stdio.h>

#include "compiler/checks/flatten.h"
#include "compiler/front_end.h"
#include "compiler/hidden.h"
#include "compiler/host/lowering.h"
#include "compiler/images.h"
#include "compiler/refusals.h"
#include "compiler/summary/summary.h"
#include "compiler/variants.h"
#include "language/fusion.h"
#include "language/status_layout.h"

enum { FUNCTION = LLVMAttributeFunctionIndex };

/* A CPU's code is not vectorised far beyond this size, and no target gains by more. */
enum { MOST_INSTRUCTIONS = 4000, BUILTIN_INSTRUCTIONS = 30 };

/* In the host's instructions: what a stretch may add to its largest step, and what fusing saves of
 * a step's cost. */
enum { MOST_ADDED = 12, SAVED_BY_STEP = 5, SAVED_BY_ARRAY = 4 };

/* Large arrays start at the same place in a page, so more would evict each other from a cache. */
enum { MOST_ARRAYS = 8 };

static const char GLOBAL_ID[] = "_Z13get_global_idj", GLOBAL_SIZE[] = "_Z15get_global_sizej";

/* It stands for a work-item's number in the whole range until the end. */
static const char FLAT_ID[] = "__offload_flat_id";

/* It stands for a barrier until the end. It takes all the arrays, so no value is kept across it. */
static const char PAUSE[] = "__offload_pause";

typedef struct part {
  offload_command_kind kind;
  uint32_t program, dimensions, width;
  bool flat;
  const char *kernel, *key;
  char name[32];
  offload_signature signature;
  uint32_t own; /* how many of its parameters are not hidden */
  offload_cc_host_plan plan;
} part;

typedef struct step {
  const part *part;
  offload_reader slots;
  bool follows_pause;
} step;

typedef struct fuser {
  offload_cc_unit *unit;
  LLVMBuilderRef builder;
  LLVMTypeRef word, size;
  bool is_small;
  uint32_t part_count, slot_count, step_count;
  part *parts;
  step *steps;
  bool *restricted;
  offload_checks checks; /* the sites of all parts */
  LLVMValueRef kernel;
} fuser;

/* ---- Work-item functions ---- */

static LLVMValueRef ask(const fuser *self, LLVMModuleRef module, const char *name, unsigned axis) {
  LLVMValueRef function = LLVMGetNamedFunction(module, name);
  if (!function) {
    function = LLVMAddFunction(module, name,
                               LLVMFunctionType(self->size, (LLVMTypeRef[]){self->word}, 1, false));
    LLVMSetFunctionCallConv(function, LLVMSPIRFUNCCallConv);
    offload_cc_set_attribute(function, FUNCTION, "nounwind", true);
  }
  LLVMValueRef call = offload_cc_call(self->builder, function,
                                      (LLVMValueRef[]){LLVMConstInt(self->word, axis, false)});
  LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(function));
  return call;
}

static LLVMValueRef count_items(const fuser *self, LLVMModuleRef module) {
  LLVMValueRef count = ask(self, module, GLOBAL_SIZE, 0);
  for (unsigned axis = 1; axis < 3; axis++)
    count = LLVMBuildMul(self->builder, count, ask(self, module, GLOBAL_SIZE, axis), "");
  return count;
}

/* Gives a part the answers that its own range would. */
static void answer_for_part(const fuser *self, const part *own, LLVMModuleRef module,
                            LLVMValueRef call) {
  if (offload_cc_calls(call, "_Z12get_work_dimv")) {
    offload_cc_replace(call, LLVMConstInt(self->word, own->dimensions, false));
    return;
  }
  bool is_id = offload_cc_calls(call, GLOBAL_ID);
  if (!own->flat || (!is_id && !offload_cc_calls(call, GLOBAL_SIZE))) return;
  LLVMPositionBuilderBefore(self->builder, call);
  LLVMValueRef first = is_id ? ask(self, module, FLAT_ID, 0) : count_items(self, module);
  offload_cc_replace(call,
                     LLVMBuildSelect(self->builder,
                                     LLVMBuildIsNull(self->builder, LLVMGetOperand(call, 0), ""),
                                     first, LLVMConstInt(self->size, !is_id, false), ""));
}

/* Asks each question about the range once, so that LLVM sees equal indices as equal. */
static void ask_once(const fuser *self) {
  const char *const names[] = {GLOBAL_ID, GLOBAL_SIZE, FLAT_ID};
  LLVMValueRef answers[OFFLOAD_LENGTH(names)][3] = {0};
  LLVMValueRef *instructions = offload_cc_instructions(self->kernel);
  for (LLVMValueRef *each = instructions; *each; each++) {
    size_t which = 0;
    while (which < OFFLOAD_LENGTH(names) && !offload_cc_calls(*each, names[which])) which++;
    LLVMValueRef given = which < OFFLOAD_LENGTH(names) ? LLVMGetOperand(*each, 0) : NULL;
    if (!given || !LLVMIsAConstantInt(given) || LLVMConstIntGetZExtValue(given) > 2) continue;
    unsigned axis = (unsigned)LLVMConstIntGetZExtValue(given);
    offload_cc_position_at_start(self->builder, LLVMGetEntryBasicBlock(self->kernel));
    if (!answers[which][axis])
      answers[which][axis] = ask(self, self->unit->module, names[which], axis);
    offload_cc_replace(*each, answers[which][axis]);
  }
  free(instructions);
}

/* In a small range, `int i = get_global_id(0)` is the same index as `size_t i`. */
static void unify_indices(const fuser *self) {
  LLVMValueRef *instructions = offload_cc_instructions(self->kernel);
  for (LLVMValueRef *each = instructions; self->is_small && *each; each++) {
    if (!LLVMIsASExtInst(*each) && !LLVMIsAZExtInst(*each)) continue;
    LLVMValueRef narrow = LLVMIsATruncInst(LLVMGetOperand(*each, 0));
    if (!narrow || LLVMTypeOf(narrow) != self->word || LLVMTypeOf(*each) != self->size) continue;
    LLVMValueRef id = LLVMIsACallInst(LLVMGetOperand(narrow, 0));
    if (id && (offload_cc_calls(id, GLOBAL_ID) || offload_cc_calls(id, FLAT_ID)))
      offload_cc_replace(*each, id);
  }
  free(instructions);
}

static void define_flat_id(const fuser *self, bool several_dimensions) {
  LLVMModuleRef module = self->unit->module;
  LLVMBuilderRef builder = self->builder;
  LLVMValueRef function = LLVMGetNamedFunction(module, FLAT_ID);
  while (function && LLVMGetFirstUse(function)) {
    LLVMValueRef call = LLVMGetUser(LLVMGetFirstUse(function));
    LLVMPositionBuilderBefore(builder, call);
    unsigned axis = several_dimensions ? 2 : 0;
    LLVMValueRef id = ask(self, module, GLOBAL_ID, axis);
    while (axis--) {
      id = LLVMBuildNSWMul(builder, id, ask(self, module, GLOBAL_SIZE, axis), "");
      id = LLVMBuildNSWAdd(builder, id, ask(self, module, GLOBAL_ID, axis), "");
    }
    offload_cc_replace(call, id);
  }
  if (function) LLVMDeleteFunction(function);
}

/* ---- Parts ---- */

/* What a kernel promised about aliases held among its own accesses only. */
static void adapt_function(const fuser *self, const part *own, LLVMValueRef function) {
  unsigned types = offload_cc_metadata_kind(self->unit->context, "tbaa");
  unsigned fields = offload_cc_metadata_kind(self->unit->context, "tbaa.struct");
  unsigned scopes = offload_cc_metadata_kind(self->unit->context, "noalias");
  for (unsigned i = 0; i < LLVMCountParams(function); i++)
    offload_cc_set_attribute(function, i + 1, "noalias", false);
  LLVMValueRef *instructions = offload_cc_instructions(function);
  for (LLVMValueRef *each = instructions; *each; each++) {
    LLVMSetMetadata(*each, types, NULL);
    LLVMSetMetadata(*each, fields, NULL);
    LLVMSetMetadata(*each, scopes, NULL);
    answer_for_part(self, own, LLVMGetGlobalParent(function), *each);
  }
  free(instructions);
}

static bool is_builtin(LLVMValueRef instruction) {
  return offload_cc_calls(instruction, "_Z") && !offload_cc_calls(instruction, GLOBAL_ID);
}

static offload_status add_launch(fuser *self, part *own, const offload_buffer *program) {
  offload_cc_unit alone = *self->unit;
  alone.interface = (offload_interface){0};
  OFFLOAD_TRY(offload_cc_restore_kernel(&alone, program, own->kernel));
  if (offload_cc_has_assembly(LLVMGetNamedFunction(alone.module, own->kernel)))
    return offload_fail(OFFLOAD_COMPILE_FAILED, "kernel '%s' has inline assembly", own->kernel);
  alone.interface.checks[0] = self->checks;
  OFFLOAD_TRY(offload_cc_make_variant(&alone, own->key));
  offload_cc_mark_image_sites(&alone.interface);
  self->checks.sites = alone.interface.checks[0].sites;
  own->signature = alone.interface.kernels[0];
  if (offload_cc_is_host(alone.target)) OFFLOAD_TRY(offload_cc_plan_for_host(&alone, &own->plan));
  LLVMStripModuleDebugInfo(alone.module);
  OFFLOAD_EACH_FUNCTION (function, alone.module)
    if (!LLVMIsDeclaration(function)) adapt_function(self, own, function);
  LLVMSetValueName2(LLVMGetNamedFunction(alone.module, own->kernel), own->name, strlen(own->name));
  if (!LLVMLinkModules2(self->unit->module, alone.module)) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_COMPILE_FAILED, "kernel '%s' cannot be linked with the others",
                      own->kernel);
}

static void add_transfer(const fuser *self, part *own) {
  LLVMContextRef context = self->unit->context;
  LLVMBuilderRef builder = self->builder;
  bool copies = own->kind == OFFLOAD_COPY;
  offload_parameter *parameters = offload_cc_allocate(2, sizeof *parameters);
  parameters[0] = (offload_parameter){.name = "",
                                      .type_name = "void *",
                                      .space = OFFLOAD_GLOBAL_POINTER,
                                      .access = OFFLOAD_READ_WRITE,
                                      .type = OFFLOAD_OPAQUE,
                                      .lanes = 1,
                                      .size = 1};
  parameters[1] = copies ? parameters[0] : (offload_parameter){.type_name = "ulong"};
  parameters[1].access = OFFLOAD_READ;
  if (!copies) offload_parse_type("ulong", strlen("ulong"), &parameters[1]);
  own->signature = (offload_signature){.parameters = parameters, .parameter_count = 2};

  LLVMTypeRef pointer = LLVMPointerTypeInContext(context, OFFLOAD_CC_GLOBAL);
  LLVMTypeRef element = LLVMIntTypeInContext(context, 8 * own->width);
  LLVMTypeRef types[] = {pointer, copies ? pointer : self->size};
  LLVMValueRef function =
      LLVMAddFunction(self->unit->module, own->name,
                      LLVMFunctionType(LLVMVoidTypeInContext(context), types, 2, false));
  LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(context, function, ""));
  LLVMValueRef id = ask(self, self->unit->module, FLAT_ID, 0), given = LLVMGetParam(function, 1);
  LLVMValueRef value =
      copies ? LLVMBuildLoad2(builder, element,
                              LLVMBuildInBoundsGEP2(builder, element, given, &id, 1, ""), "")
             : LLVMBuildTruncOrBitCast(builder, given, element, "");
  LLVMBuildStore(builder, value,
                 LLVMBuildInBoundsGEP2(builder, element, LLVMGetParam(function, 0), &id, 1, ""));
  LLVMBuildRetVoid(builder);
}

/* ---- Reading the request ---- */

static void read_part(offload_reader *reader, part *own) {
  own->kind = (offload_command_kind)offload_read_u32(reader);
  if (own->kind != OFFLOAD_LAUNCH) {
    own->width = offload_read_u32(reader);
    return;
  }
  own->program = offload_read_u32(reader);
  own->kernel = offload_read_string(reader);
  own->key = offload_read_string(reader);
  own->dimensions = offload_read_u32(reader);
  own->flat = offload_read_u32(reader);
}

static offload_status refuse_damaged(void) {
  return offload_fail(OFFLOAD_INVALID, "the list of kernels to fuse is damaged");
}

static offload_status read_parts(fuser *self, offload_reader *reader) {
  offload_buffer programs[OFFLOAD_MAX_FUSED_STEPS] = {0};
  uint32_t program_count = offload_read_u32(reader);
  for (uint32_t i = 0; i < program_count && i < OFFLOAD_MAX_FUSED_STEPS; i++)
    programs[i].bytes = (char *)offload_read_block(reader, &programs[i].size);
  self->is_small = offload_read_u32(reader);
  self->part_count = offload_read_u32(reader);
  if (self->part_count > OFFLOAD_MAX_FUSED_STEPS) return refuse_damaged();
  self->parts = offload_cc_allocate(self->part_count, sizeof *self->parts);
  for (uint32_t i = 0; i < self->part_count; i++) {
    part *own = &self->parts[i];
    read_part(reader, own);
    if (reader->failed || own->program >= OFFLOAD_MAX_FUSED_STEPS) return refuse_damaged();
    snprintf(own->name, sizeof own->name, "offload.part.%u", i);
    if (own->kind == OFFLOAD_LAUNCH)
      OFFLOAD_TRY(add_launch(self, own, &programs[own->program]));
    else
      add_transfer(self, own);
    own->own = offload_own_parameter_count(&own->signature);
  }
  return OFFLOAD_OK;
}

static offload_status read_steps(fuser *self, offload_reader *reader) {
  self->slot_count = offload_read_u32(reader);
  if (self->slot_count > OFFLOAD_MAX_PARAMETERS) return refuse_damaged();
  self->restricted = offload_cc_allocate(self->slot_count, sizeof(bool));
  for (uint32_t i = 0; i < self->slot_count; i++) self->restricted[i] = offload_read_u32(reader);
  self->step_count = offload_read_u32(reader);
  if (self->step_count > OFFLOAD_MAX_FUSED_STEPS) return refuse_damaged();
  self->steps = offload_cc_allocate(self->step_count, sizeof *self->steps);
  for (uint32_t i = 0, slots = 0; i < self->step_count; i++) {
    uint32_t index = offload_read_u32(reader);
    if (index >= self->part_count) return refuse_damaged();
    self->steps[i] = (step){&self->parts[index], *reader, false};
    for (uint32_t p = 0; p < self->parts[index].own; p++) {
      uint32_t slot = offload_read_u32(reader);
      if (slot > slots || slot >= self->slot_count) return refuse_damaged();
      slots += slot == slots;
    }
    if (i + 1 == self->step_count && slots == self->slot_count && !reader->failed)
      return OFFLOAD_OK;
  }
  return refuse_damaged();
}

/* ---- The fused kernel ---- */

static LLVMValueRef function_of(const fuser *self, const part *own) {
  return LLVMGetNamedFunction(self->unit->module, own->name);
}

/* A slot is declared like the first parameter that uses it. */
static offload_status declare_kernel(fuser *self) {
  offload_cc_unit *unit = self->unit;
  offload_parameter *parameters = offload_cc_allocate(self->slot_count, sizeof *parameters);
  LLVMTypeRef *types = offload_cc_allocate(self->slot_count, sizeof(LLVMTypeRef));
  LLVMAttributeRef *copied = offload_cc_allocate(self->slot_count, sizeof(LLVMAttributeRef));
  for (uint32_t i = 0; i < self->step_count; i++) {
    step each = self->steps[i];
    LLVMValueRef function = function_of(self, each.part);
    for (uint32_t p = 0; p < each.part->own; p++) {
      uint32_t slot = offload_read_u32(&each.slots);
      if (!types[slot]) {
        parameters[slot] = each.part->signature.parameters[p];
        parameters[slot].name = ""; /* some names would mark it as an implicit parameter */
        types[slot] = LLVMTypeOf(LLVMGetParam(function, p));
        copied[slot] = offload_cc_attribute(function, p + 1, "byval");
      }
      parameters[slot].access |= each.part->signature.parameters[p].access;
    }
  }
  self->kernel = LLVMAddFunction(
      unit->module, OFFLOAD_FUSED_KERNEL,
      LLVMFunctionType(LLVMVoidTypeInContext(unit->context), types, self->slot_count, false));
  LLVMSetFunctionCallConv(self->kernel, LLVMSPIRKERNELCallConv);
  offload_cc_set_attribute(self->kernel, FUNCTION, "convergent", true);
  offload_cc_set_attribute(self->kernel, FUNCTION, "nounwind", true);
  for (uint32_t i = 0; i < self->slot_count; i++) {
    if (copied[i]) LLVMAddAttributeAtIndex(self->kernel, i + 1, copied[i]);
    if (self->restricted[i]) offload_cc_set_attribute(self->kernel, i + 1, "noalias", true);
  }
  offload_signature signature = {OFFLOAD_FUSED_KERNEL, parameters, self->slot_count, 0, 0, {0}};
  offload_status status = offload_interface_add_kernel(&unit->interface, &signature);
  free(parameters);
  free(types);
  free(copied);
  return status;
}

static offload_status add_hidden(fuser *self, offload_cc_hidden *hidden) {
  uint32_t most = 0;
  for (const part *each = self->parts; each < self->parts + self->part_count; each++)
    if (each->signature.parameter_count - each->own > most)
      most = each->signature.parameter_count - each->own;
  if (!most) return OFFLOAD_OK;
  OFFLOAD_TRY(offload_cc_add_hidden(self->unit, 0, most > 2, hidden));
  self->kernel = hidden->kernel;
  return OFFLOAD_OK;
}

static void call_step(const fuser *self, step each, const offload_cc_hidden *hidden) {
  const offload_signature *signature = &each.part->signature;
  LLVMValueRef function = function_of(self, each.part);
  LLVMValueRef *arguments = offload_cc_allocate(signature->parameter_count, sizeof(LLVMValueRef));
  uint32_t own = each.part->own, next = own + 2;
  for (uint32_t p = 0; p < own; p++) {
    uint32_t slot = offload_read_u32(&each.slots);
    arguments[p] = LLVMGetParam(self->kernel, slot);
    if (hidden->sizes && next < signature->parameter_count &&
        signature->parameters[p].space != OFFLOAD_BY_VALUE)
      arguments[next++] = hidden->sizes[slot];
  }
  if (signature->parameter_count > own) {
    uint64_t place = (uint64_t)(each.part - self->parts + 1) << OFFLOAD_PLACE_SHIFT;
    arguments[own] = hidden->status;
    arguments[own + 1] =
        LLVMBuildOr(self->builder, hidden->launch, LLVMConstInt(self->size, place, false), "");
  }
  LLVMValueRef call = offload_cc_call(self->builder, function, arguments);
  for (uint32_t p = 0; p < own; p++) {
    LLVMAttributeRef copied = offload_cc_attribute(function, p + 1, "byval");
    if (copied) LLVMAddCallSiteAttribute(call, p + 1, copied);
  }
  free(arguments);
}

static void call_pause(const fuser *self) {
  LLVMModuleRef module = self->unit->module;
  LLVMValueRef pause = LLVMGetNamedFunction(module, PAUSE);
  if (!pause) {
    pause = LLVMAddFunction(module, PAUSE, LLVMGlobalGetValueType(self->kernel));
    offload_cc_set_attribute(pause, FUNCTION, "convergent", true);
  }
  LLVMValueRef *arguments = offload_cc_allocate(LLVMCountParams(pause), sizeof(LLVMValueRef));
  LLVMGetParams(self->kernel, arguments);
  offload_cc_call(self->builder, pause, arguments);
  free(arguments);
}

static void define_pause(const fuser *self) {
  LLVMModuleRef module = self->unit->module;
  LLVMValueRef pause = LLVMGetNamedFunction(module, PAUSE);
  if (!pause) return;
  LLVMValueRef barrier = LLVMGetNamedFunction(module, OFFLOAD_CPU_BARRIER);
  if (!barrier) {
    barrier = LLVMAddFunction(module, OFFLOAD_CPU_BARRIER,
                              LLVMFunctionType(LLVMVoidTypeInContext(self->unit->context),
                                               (LLVMTypeRef[]){self->word}, 1, false));
    offload_cc_set_attribute(barrier, FUNCTION, "convergent", true);
    offload_cc_set_attribute(barrier, FUNCTION, "nounwind", true);
  }
  while (LLVMGetFirstUse(pause)) {
    LLVMValueRef old = LLVMGetUser(LLVMGetFirstUse(pause));
    LLVMPositionBuilderBefore(self->builder, old);
    LLVMSetInstructionCallConv(
        offload_cc_call(self->builder, barrier, (LLVMValueRef[]){LLVMConstNull(self->word)}),
        LLVMGetFunctionCallConv(barrier));
    LLVMInstructionEraseFromParent(old);
  }
  LLVMDeleteFunction(pause);
}

static offload_status define_kernel(fuser *self) {
  offload_cc_hidden hidden = {0};
  OFFLOAD_TRY(declare_kernel(self));
  OFFLOAD_TRY(add_hidden(self, &hidden));
  for (uint32_t i = 0; i < self->part_count; i++) {
    LLVMValueRef function = function_of(self, &self->parts[i]);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    LLVMSetFunctionCallConv(function, LLVMCCallConv);
    offload_cc_set_attribute(function, FUNCTION, "noinline", false);
    offload_cc_set_attribute(function, FUNCTION, "alwaysinline", true);
  }
  LLVMPositionBuilderAtEnd(self->builder,
                           LLVMAppendBasicBlockInContext(self->unit->context, self->kernel, ""));
  for (uint32_t i = 0; i < self->step_count; i++) {
    if (self->steps[i].follows_pause) call_pause(self);
    call_step(self, self->steps[i], &hidden);
  }
  LLVMBuildRetVoid(self->builder);
  free(hidden.sizes);
  return offload_cc_verify(self->unit);
}

/* What a step costs without the loads and stores that fusing saves. */
static uint64_t arithmetic_of(const part *own) {
  uint64_t saved = SAVED_BY_STEP;
  for (uint32_t i = 0; i < own->own; i++)
    saved += own->signature.parameters[i].space != OFFLOAD_BY_VALUE ? SAVED_BY_ARRAY : 0;
  return own->plan.cost > saved ? own->plan.cost - saved : own->plan.cost > 0;
}

/* The cost of a step with a loop is not known, so it has a stretch to itself. */
static bool may_share_stretch(const part *a, const part *b) {
  return a->plan.is_scalar == b->plan.is_scalar && !a->plan.may_loop && !b->plan.may_loop;
}

/* Marks the step's arrays as those of a stretch, and counts the ones that were not yet. */
static uint32_t claim_arrays(step each, const step **stretch_of, const step *stretch) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < each.part->own; i++) {
    uint32_t slot = offload_read_u32(&each.slots);
    count +=
        each.part->signature.parameters[i].space != OFFLOAD_BY_VALUE && stretch_of[slot] != stretch;
    stretch_of[slot] = stretch;
  }
  return count;
}

/* A CPU hides an operation's latency by starting the next work-items, which it cannot do behind a
 * long row of operations. So a pause ends each stretch of steps: a barrier, at which the host goes
 * back over a piece of the range that is still in its cache. Each stretch is vectorised or not on
 * its own merits. */
static void place_pauses(const fuser *self) {
  const step **stretch_of = offload_cc_allocate(self->slot_count, sizeof(step *)),
             *first = self->steps;
  uint64_t total = 0, largest = 0, arrays = 0;
  for (step *each = self->steps; each < self->steps + self->step_count; each++) {
    uint64_t own = arithmetic_of(each->part);
    uint32_t added = claim_arrays(*each, stretch_of, first);
    if (own > largest) largest = own;
    total += own;
    arrays += added;
    each->follows_pause =
        each > first && (total - largest > MOST_ADDED || (added && arrays > MOST_ARRAYS) ||
                         !may_share_stretch(each[-1].part, each->part));
    if (!each->follows_pause) continue;
    first = each;
    total = largest = own;
    arrays = claim_arrays(*each, stretch_of, first);
  }
  free(stretch_of);
}

static offload_status plan_for_host(const fuser *self) {
  place_pauses(self);
  bool pauses = false, turns = false, disagrees = false, has_barriers = false;
  for (const step *each = self->steps; each < self->steps + self->step_count; each++) {
    const offload_cc_host_plan *plan = &each->part->plan;
    pauses |= each->follows_pause;
    turns |= plan->is_swapped || plan->is_tiled;
    disagrees |= plan->is_swapped != self->parts->plan.is_swapped;
    has_barriers |= plan->has_barriers;
  }
  self->unit->only_pauses = pauses;
  if (pauses && has_barriers)
    return offload_fail(OFFLOAD_COMPILE_FAILED, "a kernel with barriers runs faster apart");
  if (!disagrees && !(pauses && turns)) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_COMPILE_FAILED, "one kernel runs faster in an order of its own");
}

static offload_status check_size(const fuser *self) {
  LLVMValueRef *instructions = offload_cc_instructions(self->kernel);
  size_t size = 0;
  for (LLVMValueRef *each = instructions; *each; each++)
    size += is_builtin(*each) ? BUILTIN_INSTRUCTIONS : 1;
  free(instructions);
  if (size <= MOST_INSTRUCTIONS) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_COMPILE_FAILED, "the fused code would be too long");
}

/* This leaves instcombine to the targets, as the host must see strides before it runs. Threading
 * joins the equal guards of neighbouring steps. */
static offload_status simplify(fuser *self) {
  offload_cc_unit *unit = self->unit;
  OFFLOAD_TRY(offload_cc_flatten(unit));
  OFFLOAD_TRY(offload_cc_run_passes(unit, "function(instsimplify)", NULL));
  ask_once(self);
  OFFLOAD_TRY(offload_cc_run_passes(unit, "function(early-cse)", NULL));
  unify_indices(self);
  bool several_dimensions = false;
  for (uint32_t i = 0; i < self->part_count; i++)
    several_dimensions |= self->parts[i].dimensions > 1 && !self->parts[i].flat;
  define_flat_id(self, several_dimensions);
  ask_once(self);
  return offload_cc_run_passes(unit,
                               "function(early-cse<memssa>,simplifycfg,jump-threading,simplifycfg,"
                               "early-cse<memssa>,gvn<no-pre;no-load-pre>,dse,adce,simplifycfg)",
                               NULL);
}

offload_status offload_cc_fuse(offload_cc_unit *unit, const offload_buffer *fusion) {
  static fuser self;
  self = (fuser){.unit = unit,
                 .builder = LLVMCreateBuilderInContext(unit->context),
                 .word = LLVMInt32TypeInContext(unit->context),
                 .size = LLVMInt64TypeInContext(unit->context)};
  unit->module = LLVMModuleCreateWithNameInContext(unit->name, unit->context);
  offload_reader reader = {.next = fusion->bytes, .left = fusion->size};
  OFFLOAD_TRY(read_parts(&self, &reader));
  OFFLOAD_TRY(read_steps(&self, &reader));
  if (offload_cc_is_host(unit->target)) OFFLOAD_TRY(plan_for_host(&self));
  OFFLOAD_TRY(define_kernel(&self));
  OFFLOAD_TRY(simplify(&self));
  OFFLOAD_TRY(check_size(&self));
  unit->interface.kernels[0].uses = offload_cc_find_uses(self.kernel);
  define_pause(&self);
  unit->interface.checks[0].sites = self.checks.sites;
  return offload_cc_summarise(unit, false);
}
