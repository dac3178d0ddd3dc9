/* Entry points, and the work-item functions. */
#include <stdlib.h>
#include <string.h>

#include "compiler/checks/checks.h"
#include "compiler/cuda/cuda.h"
#include "compiler/cuda/quads.h"
#include "compiler/polls/polls.h"
#include "plugins/cuda/abi.h"

typedef enum query {
  GLOBAL_ID,
  LOCAL_ID,
  GROUP_ID,
  GLOBAL_OFFSET,
  GLOBAL_SIZE,
  LOCAL_SIZE,
  GROUP_COUNT,
  DIMENSIONS,
  QUERY_COUNT
} query;

static const char *const query_symbols[QUERY_COUNT] = {
    "_Z13get_global_idj",   "_Z12get_local_idj",   "_Z12get_group_idj",   "_Z17get_global_offsetj",
    "_Z15get_global_sizej", "_Z14get_local_sizej", "_Z14get_num_groupsj", "_Z12get_work_dimv"};

typedef struct entry {
  offload_cc_unit *unit;
  const offload_signature *signature;
  LLVMBuilderRef builder;
  LLVMTypeRef i8, i32, i64;
  LLVMValueRef kernel, function;
  LLVMValueRef answers[QUERY_COUNT][3];
} entry;

static void add_attribute(LLVMValueRef function, unsigned index, const char *name, uint64_t value) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
  LLVMAddAttributeAtIndex(function, index,
                          LLVMCreateEnumAttribute(context, offload_cc_attribute_kind(name), value));
}

static LLVMValueRef call_intrinsic(LLVMModuleRef module, LLVMBuilderRef builder, const char *name,
                                   LLVMTypeRef result) {
  LLVMTypeRef type = LLVMFunctionType(result, NULL, 0, false);
  LLVMValueRef function = LLVMGetNamedFunction(module, name);
  if (!function) function = LLVMAddFunction(module, name, type);
  return LLVMBuildCall2(builder, type, function, NULL, 0, "");
}

/* A parameter of `size` bytes, whatever they hold. */
static void pass_bytes(const entry *self, unsigned index, unsigned size, unsigned alignment) {
  LLVMAddAttributeAtIndex(self->function, index + 1,
                          LLVMCreateTypeAttribute(self->unit->context,
                                                  offload_cc_attribute_kind("byval"),
                                                  LLVMArrayType(self->i8, size)));
  add_attribute(self->function, index + 1, "align", alignment);
}

void offload_cc_annotate(LLVMValueRef function, const char *key, unsigned value) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
  LLVMValueRef number = LLVMConstInt(LLVMInt32TypeInContext(context), value, false);
  LLVMMetadataRef fields[] = {LLVMValueAsMetadata(function),
                              LLVMMDStringInContext2(context, key, strlen(key)),
                              LLVMValueAsMetadata(number)};
  LLVMAddNamedMetadataOperand(
      LLVMGetGlobalParent(function), "nvvm.annotations",
      LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, fields, OFFLOAD_LENGTH(fields))));
}

/* Values travel as bytes unless they are plain words: the back end has its own ideas about the
 * size of small integers, and of vectors. */
static bool travels_as_bytes(const entry *self, unsigned index) {
  const offload_parameter *parameter = &self->signature->parameters[index];
  return parameter->space == OFFLOAD_BY_VALUE &&
         (parameter->type == OFFLOAD_OPAQUE || parameter->lanes > 1 || parameter->size < 4);
}

/* It takes the kernel's parameters, the hidden one, and then `words` more. */
static void declare(entry *self, const char *prefix, unsigned words) {
  const offload_signature *signature = self->signature;
  LLVMContextRef context = self->unit->context;
  unsigned count = signature->parameter_count;
  LLVMTypeRef *types = offload_cc_allocate(count + 1 + words, sizeof(LLVMTypeRef));
  for (unsigned i = 0; i < words; i++) types[count + 1 + i] = self->i32;
  types[count] = LLVMPointerTypeInContext(context, 0);
  for (unsigned i = 0; i < count; i++) {
    types[i] = travels_as_bytes(self, i) ? types[count] : LLVMTypeOf(LLVMGetParam(self->kernel, i));
    if (signature->parameters[i].space == OFFLOAD_LOCAL_POINTER) types[i] = self->i32;
  }
  offload_buffer name = {0};
  offload_buffer_print(&name, "%s%s", prefix, signature->name);
  if (name.failed) offload_cc_run_out_of_memory();
  self->function = LLVMAddFunction(
      self->unit->module, name.bytes,
      LLVMFunctionType(LLVMVoidTypeInContext(context), types, count + 1 + words, false));
  offload_buffer_free(&name);
  for (unsigned i = 0; i < count; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    if (travels_as_bytes(self, i))
      pass_bytes(self, i, parameter->size, parameter->alignment);
    else if (types[i] != self->i32 && offload_cc_attribute(self->kernel, i + 1, "noalias"))
      add_attribute(self->function, i + 1, "noalias", 0);
  }
  pass_bytes(self, count, sizeof(offload_cuda_hidden), _Alignof(offload_cuda_hidden));
  add_attribute(self->function, LLVMAttributeFunctionIndex, "convergent", 0);
  add_attribute(self->function, LLVMAttributeFunctionIndex, "nounwind", 0);
}

/* Gives {runs, group x, group y, group z}. */
static LLVMValueRef build_prologue(const entry *self, bool waits) {
  const char *next = waits ? OFFLOAD_CUDA_PROLOGUE("?", OFFLOAD_CUDA_WAIT, "$0", "$1", "$2", "$3")
                           : OFFLOAD_CUDA_PROLOGUE("?", "", "$0", "$1", "$2", "$3");
  offload_buffer text = {0};
  for (; *next; next++) {
    if (*next == '?')
      offload_buffer_print(&text, "%s_param_%u", offload_cc_name(self->function),
                           self->signature->parameter_count);
    else
      offload_buffer_add(&text, next, 1);
  }
  if (text.failed) offload_cc_run_out_of_memory();
  LLVMTypeRef words[] = {self->i32, self->i32, self->i32, self->i32};
  LLVMTypeRef result =
      LLVMStructTypeInContext(self->unit->context, words, OFFLOAD_LENGTH(words), false);
  return offload_cc_call_ptx(self->builder, text.bytes, "=r,=r,=r,=r,~{memory}", true, result, NULL,
                             0);
}

static LLVMValueRef load_hidden(const entry *self, LLVMTypeRef type, size_t offset) {
  LLVMValueRef index = LLVMConstInt(self->i64, offset, false);
  LLVMValueRef field = LLVMBuildInBoundsGEP2(
      self->builder, self->i8, LLVMGetParam(self->function, self->signature->parameter_count),
      &index, 1, "");
  return LLVMBuildLoad2(self->builder, type, field, "");
}

static LLVMValueRef widen(const entry *self, LLVMValueRef word) {
  return LLVMBuildZExt(self->builder, word, self->i64, "");
}

static void build_answers(entry *self, LLVMValueRef group_id, unsigned axis) {
  static const char *const ids[] = {"llvm.nvvm.read.ptx.sreg.tid.x",
                                    "llvm.nvvm.read.ptx.sreg.tid.y",
                                    "llvm.nvvm.read.ptx.sreg.tid.z"};
  static const char *const sizes[] = {"llvm.nvvm.read.ptx.sreg.ntid.x",
                                      "llvm.nvvm.read.ptx.sreg.ntid.y",
                                      "llvm.nvvm.read.ptx.sreg.ntid.z"};
  LLVMBuilderRef builder = self->builder;
  LLVMModuleRef module = self->unit->module;
  uint32_t required = self->signature->required_group[axis];
  LLVMValueRef size = required
                          ? LLVMConstInt(self->i64, required, false)
                          : widen(self, call_intrinsic(module, builder, sizes[axis], self->i32));
  LLVMValueRef local = widen(self, call_intrinsic(module, builder, ids[axis], self->i32));
  LLVMValueRef group = widen(self, group_id);
  self->answers[GLOBAL_ID][axis] =
      LLVMBuildNUWAdd(builder, LLVMBuildNUWMul(builder, group, size, ""), local, "");
  self->answers[LOCAL_ID][axis] = local;
  self->answers[GROUP_ID][axis] = group;
  self->answers[GLOBAL_OFFSET][axis] = LLVMConstNull(self->i64);
  self->answers[GLOBAL_SIZE][axis] =
      load_hidden(self, self->i64, offsetof(offload_cuda_hidden, global) + axis * sizeof(uint64_t));
  self->answers[LOCAL_SIZE][axis] = size;
  self->answers[GROUP_COUNT][axis] =
      widen(self, load_hidden(self, self->i32,
                              offsetof(offload_cuda_hidden, groups) + axis * sizeof(uint32_t)));
  self->answers[DIMENSIONS][axis] =
      load_hidden(self, self->i32, offsetof(offload_cuda_hidden, dimensions));
}

static LLVMValueRef dynamic_shared_memory(const entry *self, unsigned alignment) {
  static const char name[] = "__offload_scratch";
  LLVMValueRef memory = LLVMGetNamedGlobal(self->unit->module, name);
  if (!memory) {
    memory = LLVMAddGlobalInAddressSpace(self->unit->module, LLVMArrayType(self->i8, 0), name,
                                         OFFLOAD_CC_LOCAL);
    LLVMSetAlignment(memory, OFFLOAD_CUDA_LOCAL_ALIGNMENT);
  }
  if (alignment > LLVMGetAlignment(memory)) LLVMSetAlignment(memory, alignment);
  return memory;
}

static LLVMValueRef build_argument(const entry *self, unsigned index) {
  const offload_parameter *parameter = &self->signature->parameters[index];
  LLVMValueRef given = LLVMGetParam(self->function, index);
  if (parameter->space == OFFLOAD_LOCAL_POINTER) {
    LLVMValueRef offset = widen(self, given);
    return LLVMBuildGEP2(self->builder, self->i8, dynamic_shared_memory(self, parameter->alignment),
                         &offset, 1, "");
  }
  if (!travels_as_bytes(self, index) || offload_cc_attribute(self->kernel, index + 1, "byval"))
    return given;
  LLVMValueRef value =
      LLVMBuildLoad2(self->builder, LLVMTypeOf(LLVMGetParam(self->kernel, index)), given, "");
  LLVMSetAlignment(value, parameter->alignment);
  return value;
}

/* Leaves the builder where the kernel's work begins, with the answers built. An ordinary launch
 * pays for one uniform branch. The branches also keep loads of read-only memory from moving
 * above the wait. */
static void build_start(entry *self, bool waits, LLVMBasicBlockRef end) {
  static const char *const groups[] = {"llvm.nvvm.read.ptx.sreg.ctaid.x",
                                       "llvm.nvvm.read.ptx.sreg.ctaid.y",
                                       "llvm.nvvm.read.ptx.sreg.ctaid.z"};
  LLVMContextRef context = self->unit->context;
  LLVMBuilderRef builder = self->builder;
  LLVMBasicBlockRef ways[] = {LLVMInsertBasicBlockInContext(context, end, ""),
                              LLVMInsertBasicBlockInContext(context, end, "")};
  LLVMBasicBlockRef body = LLVMInsertBasicBlockInContext(context, end, "");
  LLVMValueRef ids[3][2];
  LLVMPositionBuilderAtEnd(builder, ways[0]);
  for (unsigned axis = 0; axis < 3; axis++)
    ids[axis][0] = call_intrinsic(self->unit->module, builder, groups[axis], self->i32);
  LLVMValueRef plain =
      LLVMBuildICmp(builder, LLVMIntULT, ids[0][0],
                    load_hidden(self, self->i32, offsetof(offload_cuda_hidden, plain_groups)), "");
  LLVMBuildCondBr(builder, plain, body, ways[1]);

  LLVMPositionBuilderAtEnd(builder, ways[1]);
  LLVMValueRef prologue = build_prologue(self, waits);
  for (unsigned axis = 0; axis < 3; axis++)
    ids[axis][1] = LLVMBuildExtractValue(builder, prologue, axis + 1, "");
  LLVMValueRef runs = LLVMBuildExtractValue(builder, prologue, 0, "");
  LLVMBuildCondBr(builder, LLVMBuildIsNotNull(builder, runs, ""), body, end);

  LLVMPositionBuilderAtEnd(builder, body);
  LLVMValueRef merged[3];
  for (unsigned axis = 0; axis < 3; axis++) {
    merged[axis] = LLVMBuildPhi(builder, self->i32, "");
    LLVMAddIncoming(merged[axis], ids[axis], ways, OFFLOAD_LENGTH(ways));
  }
  for (unsigned axis = 0; axis < 3; axis++) build_answers(self, merged[axis], axis);
}

static void call_kernel(const entry *self) {
  unsigned count = self->signature->parameter_count;
  LLVMValueRef *arguments = offload_cc_allocate(count, sizeof(LLVMValueRef));
  for (unsigned i = 0; i < count; i++) arguments[i] = build_argument(self, i);
  LLVMBuildCall2(self->builder, LLVMGlobalGetValueType(self->kernel), self->kernel, arguments,
                 count, "");
}

/* Leaves the builder where the work goes. */
static void begin_entry(entry *self, const char *prefix, bool waits) {
  declare(self, prefix, 0);
  offload_cc_annotate(self->function, "kernel", 1);
  LLVMBasicBlockRef end = LLVMAppendBasicBlockInContext(self->unit->context, self->function, "");
  LLVMPositionBuilderAtEnd(self->builder, end);
  LLVMBuildRetVoid(self->builder);
  build_start(self, waits, end);
  LLVMPositionBuilderBefore(self->builder, LLVMBuildBr(self->builder, end));
}

static void build_entry(entry *self, bool waits) {
  const offload_signature *signature = self->signature;
  begin_entry(self, "", waits);
  offload_cc_request_polls(self->function, signature, OFFLOAD_CC_IN_PARAMETER,
                           offload_own_parameter_count(signature));
  static const char *const bounds[] = {"maxntidx", "maxntidy", "maxntidz"};
  for (int axis = 0; axis < 3 && signature->required_group[0]; axis++)
    offload_cc_annotate(self->function, bounds[axis], signature->required_group[axis]);
  /* With no limit, ptxas saves registers by making the loads of an unrolled loop take turns. This
   * is the highest limit that lets a group have any size. */
  if (offload_cc_attribute(self->kernel, LLVMAttributeFunctionIndex, "hot"))
    offload_cc_annotate(self->function, "maxnreg", 64);
  call_kernel(self);
}

/* This only spares the optimiser the kernels that are plainly unsuited; see quads.c. */
static bool may_have_quads(const entry *self) {
  enum { MOST_INSTRUCTIONS = 600 };
  LLVMValueRef *instructions = offload_cc_instructions(self->kernel);
  size_t count = 0;
  while (instructions[count] && !offload_cc_is_rare(instructions[count])) count++;
  bool is_small = !instructions[count] && count <= MOST_INSTRUCTIONS;
  free(instructions);
  uint32_t harmless = OFFLOAD_USES_GLOBAL_SIZE | OFFLOAD_USES_GLOBALS | OFFLOAD_USES_LONG_LOOPS;
  return is_small && !(self->signature->uses & ~harmless) && !self->signature->required_group[0];
}

static void build_item(entry *self) {
  LLVMBuilderRef builder = self->builder;
  declare(self, OFFLOAD_CC_ITEM_PREFIX, 3);
  add_attribute(self->function, LLVMAttributeFunctionIndex, "noinline", 0);
  LLVMPositionBuilderAtEnd(builder,
                           LLVMAppendBasicBlockInContext(self->unit->context, self->function, ""));
  for (unsigned axis = 0; axis < 3; axis++) {
    LLVMValueRef id = LLVMGetParam(self->function, self->signature->parameter_count + 1 + axis);
    build_answers(self, LLVMConstNull(self->i32), axis);
    self->answers[GLOBAL_ID][axis] =
        widen(self, LLVMBuildAnd(builder, id, LLVMConstInt(self->i32, INT32_MAX, false), ""));
  }
  call_kernel(self);
  LLVMBuildRetVoid(builder);
}

static void build_quad_entry(entry self, LLVMValueRef item, bool waits) {
  begin_entry(&self, OFFLOAD_CUDA_QUAD_PREFIX, waits);
  unsigned count = LLVMCountParams(self.function);
  LLVMValueRef *arguments = offload_cc_allocate(count + 3, sizeof(LLVMValueRef));
  LLVMGetParams(self.function, arguments);
  for (unsigned axis = 0; axis < 3; axis++)
    arguments[count + axis] =
        LLVMBuildTrunc(self.builder, self.answers[GLOBAL_ID][axis], self.i32, "");
  offload_cc_call(self.builder, item, arguments);
}

static LLVMValueRef answer(const entry *self, query asked, LLVMValueRef call) {
  if (asked == DIMENSIONS) return self->answers[asked][0];
  LLVMPositionBuilderBefore(self->builder, call);
  /* Past the third dimension, sizes are 1 and positions 0. */
  LLVMValueRef value = LLVMConstInt(self->i64, asked >= GLOBAL_SIZE, false);
  for (unsigned axis = 0; axis < 3; axis++) {
    LLVMValueRef matches = LLVMBuildICmp(self->builder, LLVMIntEQ, LLVMGetOperand(call, 0),
                                         LLVMConstInt(self->i32, axis, false), "");
    value = LLVMBuildSelect(self->builder, matches, self->answers[asked][axis], value, "");
  }
  return value;
}

static offload_status answer_queries(const offload_cc_unit *unit, const entry *entries,
                                     query asked) {
  LLVMValueRef function = LLVMGetNamedFunction(unit->module, query_symbols[asked]);
  const entry *end = entries + 2 * (size_t)unit->interface.kernel_count;
  while (function && LLVMGetFirstUse(function)) {
    LLVMValueRef call = LLVMGetUser(LLVMGetFirstUse(function));
    LLVMValueRef caller =
        LLVMIsACallInst(call) ? LLVMGetBasicBlockParent(LLVMGetInstructionParent(call)) : NULL;
    const entry *owner = entries;
    while (owner < end && owner->function != caller) owner++;
    if (owner == end)
      return offload_fail(OFFLOAD_COMPILE_FAILED,
                          "%s: a function that calls %s is recursive, which OpenCL C forbids",
                          unit->name, offload_cc_plain_name(function));
    offload_cc_replace(call, answer(owner, asked, call));
  }
  return OFFLOAD_OK;
}

static void define_barrier(const offload_cc_unit *unit, LLVMBuilderRef builder) {
  LLVMValueRef barrier = LLVMGetNamedFunction(unit->module, "_Z7barrierj");
  if (!barrier || !LLVMIsDeclaration(barrier)) return;
  LLVMSetLinkage(barrier, LLVMInternalLinkage);
  LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(unit->context, barrier, ""));
  call_intrinsic(unit->module, builder, "llvm.nvvm.barrier0", LLVMVoidTypeInContext(unit->context));
  LLVMBuildRetVoid(builder);
}

static bool is_rare(LLVMValueRef function) {
  return strncmp(offload_cc_name(function), OFFLOAD_CC_RARE_PREFIX,
                 strlen(OFFLOAD_CC_RARE_PREFIX)) == 0;
}

static void mark_for_inlining(LLVMValueRef function) {
  static const char *const hindrances[] = {"noinline", "optnone"};
  for (size_t i = 0; i < OFFLOAD_LENGTH(hindrances); i++)
    LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                   offload_cc_attribute_kind(hindrances[i]));
  add_attribute(function, LLVMAttributeFunctionIndex, "alwaysinline", 0);
  LLVMSetLinkage(function, LLVMInternalLinkage);
  /* This frees a kernel's name for its entry point. */
  LLVMSetValueName2(function, "__offload_function", strlen("__offload_function"));
}

offload_status offload_cc_add_cuda_entries(offload_cc_unit *unit, bool waits) {
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->context);
  uint32_t count = unit->interface.kernel_count;
  /* Each kernel's entry, and after those each one's item function, if it gets one. */
  entry *entries = offload_cc_allocate(2 * (size_t)count, sizeof *entries),
        *items = entries + count;
  for (uint32_t i = 0; i < count; i++)
    entries[i] =
        (entry){.unit = unit,
                .signature = &unit->interface.kernels[i],
                .builder = builder,
                .i8 = LLVMInt8TypeInContext(unit->context),
                .i32 = LLVMInt32TypeInContext(unit->context),
                .i64 = LLVMInt64TypeInContext(unit->context),
                .kernel = LLVMGetNamedFunction(unit->module, unit->interface.kernels[i].name)};
  define_barrier(unit, builder);
  OFFLOAD_EACH_FUNCTION (function, unit->module)
    if (!LLVMIsDeclaration(function) && !is_rare(function)) mark_for_inlining(function);
  for (uint32_t i = 0; i < count; i++) {
    build_entry(&entries[i], waits);
    if (!may_have_quads(&entries[i])) continue;
    items[i] = entries[i];
    build_item(&items[i]);
    build_quad_entry(entries[i], items[i].function, waits);
  }
  /* Neither pass removes the answers, though nothing uses them yet. */
  OFFLOAD_TRY(offload_cc_run_passes(unit, "always-inline,globaldce", NULL));
  for (query asked = 0; asked < QUERY_COUNT; asked++)
    OFFLOAD_TRY(answer_queries(unit, entries, asked));
  return OFFLOAD_OK;
}
