/* The functions that checked code calls. They are built here because SPIR-V has no library. */
#include <stddef.h>
#include <stdio.h>

#include "compiler/checks/pass.h"
#include "language/implicit.h"
#include "language/status_layout.h"

enum { FUNCTION = LLVMAttributeFunctionIndex, MOST_ARGUMENTS = 8 };

/* Finds or declares a function that takes these arguments, and calls it. */
static LLVMValueRef call(const offload_cc_checker *checker, const char *name, LLVMTypeRef result,
                         LLVMValueRef *arguments, unsigned count) {
  LLVMValueRef function = LLVMGetNamedFunction(checker->unit->module, name);
  if (!function) {
    LLVMTypeRef types[MOST_ARGUMENTS];
    for (unsigned i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
    function =
        LLVMAddFunction(checker->unit->module, name, LLVMFunctionType(result, types, count, false));
    LLVMSetFunctionCallConv(function, LLVMSPIRFUNCCallConv);
    offload_cc_set_attribute(function, FUNCTION, "nounwind", true);
  }
  LLVMValueRef made = offload_cc_call(checker->builder, function, arguments);
  LLVMSetInstructionCallConv(made, LLVMGetFunctionCallConv(function));
  return made;
}

/* Calls one of ours. On its first call, `define` builds its body, with a builder of its own. */
static LLVMValueRef call_own(const offload_cc_checker *checker, const char *name,
                             LLVMTypeRef result, LLVMValueRef *arguments, unsigned count,
                             void (*define)(const offload_cc_checker *, LLVMValueRef function)) {
  LLVMValueRef made = call(checker, name, result, arguments, count);
  LLVMValueRef function = LLVMGetCalledValue(made);
  if (!LLVMIsDeclaration(function)) return made;
  LLVMSetLinkage(function, LLVMInternalLinkage);
  offload_cc_set_attribute(function, FUNCTION, "noinline", true);
  offload_cc_set_attribute(function, FUNCTION, "cold", true);
  offload_cc_checker inside = *checker;
  inside.builder = LLVMCreateBuilderInContext(checker->unit->context);
  LLVMPositionBuilderAtEnd(inside.builder,
                           LLVMAppendBasicBlockInContext(checker->unit->context, function, ""));
  define(&inside, function);
  LLVMDisposeBuilder(inside.builder);
  return made;
}

static LLVMValueRef as_pointer_to(const offload_cc_checker *checker, LLVMValueRef pointer,
                                  LLVMTypeRef type) {
  return LLVMBuildPointerCast(checker->builder, pointer,
                              LLVMPointerType(type, offload_cc_space_of(pointer)), "");
}

static LLVMValueRef address_of(const offload_cc_checker *checker, LLVMValueRef base,
                               LLVMValueRef bytes, LLVMTypeRef type) {
  base = as_pointer_to(checker, base, checker->byte);
  return as_pointer_to(checker, offload_cc_offset(checker->builder, base, bytes), type);
}

/* Goes on in a new block if the condition holds, and else to `otherwise`. */
static void go_on_if(LLVMBuilderRef builder, LLVMValueRef condition, LLVMBasicBlockRef otherwise) {
  LLVMBasicBlockRef next = offload_cc_new_block(builder);
  LLVMMoveBasicBlockAfter(next, LLVMGetInsertBlock(builder));
  LLVMBuildCondBr(builder, condition, next, otherwise);
  LLVMPositionBuilderAtEnd(builder, next);
}

/* ---- Reports ---- */

static LLVMValueRef field(const offload_cc_checker *checker, LLVMValueRef base, size_t offset,
                          LLVMTypeRef type) {
  return address_of(checker, base, offload_cc_size(checker, (int64_t)offset), type);
}

static void set_field(const offload_cc_checker *checker, LLVMValueRef base, size_t offset,
                      LLVMValueRef value) {
  LLVMValueRef address = field(checker, base, offset, LLVMTypeOf(value));
  LLVMSetVolatile(LLVMBuildStore(checker->builder, value, address), true);
}

static LLVMValueRef read_field(const offload_cc_checker *checker, LLVMValueRef address,
                               LLVMTypeRef type) {
  LLVMValueRef value = LLVMBuildLoad2(checker->builder, type, address, "");
  LLVMSetVolatile(value, true);
  return value;
}

enum { STATUS, LAUNCH, SITE, OFFSET, SIZE, ITEM, REPORT_ARGUMENTS = ITEM + 3 };

static void write_record(const offload_cc_checker *checker, LLVMValueRef record,
                         const LLVMValueRef *given) {
  LLVMBuilderRef builder = checker->builder;
  /* An access that starts inside its object strays at the object's end. */
  LLVMValueRef straddles = LLVMBuildICmp(builder, LLVMIntULT, given[OFFSET], given[SIZE], "");
  set_field(checker, record, offsetof(offload_fault_record, site),
            LLVMBuildZExt(builder, given[SITE], checker->size, ""));
  set_field(checker, record, offsetof(offload_fault_record, offset),
            LLVMBuildSelect(builder, straddles, given[SIZE], given[OFFSET], ""));
  set_field(checker, record, offsetof(offload_fault_record, size), given[SIZE]);
  for (size_t axis = 0; axis < 3; axis++)
    set_field(checker, record, offsetof(offload_fault_record, item) + axis * sizeof(uint64_t),
              given[ITEM + axis]);
  /* The host's target is quicker when it needs no built-in. */
  if (offload_cc_is_host(checker->unit->target))
    LLVMBuildFence(builder, LLVMAtomicOrderingRelease, false, "");
  else
    call(checker, "_Z9mem_fencej", LLVMVoidTypeInContext(checker->unit->context),
         (LLVMValueRef[]){LLVMConstInt(checker->word, 2 /* CLK_GLOBAL_MEM_FENCE */, false)}, 1);
  set_field(checker, record, offsetof(offload_fault_record, launch), given[LAUNCH]);
}

/* This does what __offload_report does in language/status.cl. */
static void define_report(const offload_cc_checker *checker, LLVMValueRef function) {
  LLVMBuilderRef builder = checker->builder;
  LLVMValueRef given[REPORT_ARGUMENTS];
  LLVMGetParams(function, given);
  LLVMValueRef status = given[STATUS];
  LLVMBasicBlockRef end = offload_cc_new_block(builder);
  set_field(checker, status, offsetof(offload_status_block, failed_launch), given[LAUNCH]);
  LLVMValueRef faulted =
      field(checker, status, offsetof(offload_status_block, faulted), checker->word);
  go_on_if(builder, LLVMBuildIsNull(builder, read_field(checker, faulted, checker->word), ""), end);
  LLVMValueRef before =
      LLVMBuildAtomicRMW(builder, LLVMAtomicRMWBinOpXchg, faulted,
                         LLVMConstInt(checker->word, 1, false), LLVMAtomicOrderingMonotonic, false);
  go_on_if(builder, LLVMBuildIsNull(builder, before, ""), end);
  LLVMValueRef own = field(checker, status, offsetof(offload_status_block, record), checker->size);
  LLVMValueRef other = read_field(
      checker,
      field(checker, status, offsetof(offload_status_block, record_address), checker->size),
      checker->size);
  write_record(checker,
               LLVMBuildSelect(builder, LLVMBuildIsNull(builder, other, ""), own,
                               LLVMBuildIntToPtr(builder, other, LLVMTypeOf(own), ""), ""),
               given);
  LLVMBuildBr(builder, end);
  LLVMPositionBuilderAtEnd(builder, end);
  LLVMBuildRetVoid(builder);
}

/* The global id as the source sees it, with the range's offset. */
static LLVMValueRef build_item(const offload_cc_checker *checker, unsigned axis) {
  LLVMValueRef lane = LLVMConstInt(checker->word, axis, false);
  LLVMValueRef id = call(checker, "_Z13get_global_idj", checker->size, &lane, 1);
  const offload_signature *signature = &checker->unit->interface.kernels[checker->index];
  const offload_parameter *offset = offload_offset_of(signature);
  if (!offset) return id;
  LLVMValueRef lanes =
      LLVMGetParam(checker->hidden.kernel, (unsigned)(offset - signature->parameters));
  return LLVMBuildAdd(checker->builder, id,
                      LLVMBuildExtractElement(checker->builder, lanes, lane, ""), "");
}

void offload_cc_build_report(const offload_cc_checker *checker, LLVMValueRef site,
                             LLVMValueRef offset, LLVMValueRef size) {
  LLVMValueRef arguments[REPORT_ARGUMENTS] = {
      as_pointer_to(checker, checker->hidden.status, checker->byte), checker->hidden.launch, site,
      offset, size};
  for (unsigned axis = 0; axis < 3; axis++) arguments[ITEM + axis] = build_item(checker, axis);
  call_own(checker, OFFLOAD_CC_RARE_PREFIX "report", LLVMVoidTypeInContext(checker->unit->context),
           arguments, REPORT_ARGUMENTS, define_report);
}

/* ---- Reading what is there. These take the access's address, its offset, and the size. ---- */

static void define_partial_load(const offload_cc_checker *checker, LLVMValueRef function) {
  LLVMBuilderRef builder = checker->builder;
  LLVMTypeRef vector = LLVMGetReturnType(LLVMGlobalGetValueType(function));
  LLVMTypeRef lane = LLVMGetElementType(vector);
  int64_t bytes = (int64_t)LLVMABISizeOfType(checker->layout, lane);
  LLVMValueRef loaded = LLVMConstNull(vector);
  for (unsigned i = 0; i < LLVMGetVectorSize(vector); i++) {
    LLVMValueRef skip = offload_cc_size(checker, i * bytes);
    LLVMValueRef offset = LLVMBuildAdd(builder, LLVMGetParam(function, 1), skip, "");
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder), next = offload_cc_new_block(builder);
    go_on_if(builder,
             offload_cc_build_fits(checker, offset, offload_cc_size(checker, bytes),
                                   LLVMGetParam(function, 2)),
             next);
    LLVMValueRef address = address_of(checker, LLVMGetParam(function, 0), skip, lane);
    LLVMValueRef more =
        offload_cc_with_component(builder, loaded, i, LLVMBuildLoad2(builder, lane, address, ""));
    LLVMBasicBlockRef reading = LLVMGetInsertBlock(builder);
    LLVMBuildBr(builder, next);
    LLVMPositionBuilderAtEnd(builder, next);
    LLVMValueRef merged = LLVMBuildPhi(builder, vector, "");
    offload_cc_add_incoming(merged, loaded, before);
    offload_cc_add_incoming(merged, more, reading);
    loaded = merged;
  }
  LLVMBuildRet(builder, loaded);
}

static void define_text_test(const offload_cc_checker *checker, LLVMValueRef function) {
  LLVMBuilderRef builder = checker->builder;
  LLVMBasicBlockRef entry = LLVMGetInsertBlock(builder), loop = offload_cc_new_block(builder);
  LLVMBasicBlockRef end = offload_cc_new_block(builder);
  LLVMBuildBr(builder, loop);
  LLVMPositionBuilderAtEnd(builder, loop);
  LLVMValueRef length = LLVMBuildPhi(builder, checker->size, "");
  LLVMValueRef offset = LLVMBuildAdd(builder, LLVMGetParam(function, 1), length, "");
  LLVMValueRef inside = LLVMBuildICmp(builder, LLVMIntULT, offset, LLVMGetParam(function, 2), "");
  go_on_if(builder, inside, end);
  LLVMValueRef letter = LLVMBuildLoad2(
      builder, checker->byte, offload_cc_offset(builder, LLVMGetParam(function, 0), length), "");
  offload_cc_add_incoming(length, offload_cc_size(checker, 0), entry);
  offload_cc_add_incoming(length, LLVMBuildAdd(builder, length, offload_cc_size(checker, 1), ""),
                          LLVMGetInsertBlock(builder));
  LLVMBuildCondBr(builder, LLVMBuildIsNull(builder, letter, ""), end, loop);
  LLVMPositionBuilderAtEnd(builder, end);
  LLVMBuildRet(builder, inside);
}

static LLVMValueRef call_reader(const offload_cc_checker *checker, const offload_cc_access *access,
                                LLVMValueRef size, LLVMTypeRef result,
                                void (*define)(const offload_cc_checker *, LLVMValueRef function)) {
  LLVMValueRef pointer = offload_cc_pointer_of(access);
  LLVMTypeRef lane = offload_cc_component_type(result);
  char name[64];
  snprintf(name, sizeof name, OFFLOAD_CC_RARE_PREFIX "read_%u_%d_%llu_%u",
           offload_cc_space_of(pointer), LLVMGetTypeKind(lane),
           LLVMSizeOfTypeInBits(checker->layout, lane), offload_cc_components(result));
  LLVMValueRef arguments[] = {address_of(checker, pointer, access->skip, checker->byte),
                              access->target.offset, size};
  return call_own(checker, name, result, arguments, OFFLOAD_LENGTH(arguments), define);
}

LLVMValueRef offload_cc_build_partial_load(const offload_cc_checker *checker,
                                           const offload_cc_access *access, LLVMValueRef size) {
  LLVMTypeRef wanted = LLVMTypeOf(access->instruction);
  LLVMTypeRef stored = LLVMVectorType(access->lane, LLVMGetVectorSize(wanted));
  LLVMValueRef lanes = call_reader(checker, access, size, stored, define_partial_load);
  return stored == wanted ? lanes : LLVMBuildFPExt(checker->builder, lanes, wanted, "");
}

LLVMValueRef offload_cc_build_text_test(const offload_cc_checker *checker,
                                        const offload_cc_access *access, LLVMValueRef size) {
  return call_reader(checker, access, size, checker->bit, define_text_test);
}
