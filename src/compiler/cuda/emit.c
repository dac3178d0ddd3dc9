/* The NVPTX target. */
#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cuda/cuda.h"
#include "compiler/cuda/quads.h"
#include "compiler/polls/polls.h"
#include "plugins/cuda/abi.h"

static const char TRIPLE[] = "nvptx64-nvidia-cuda";

/* Newest first. The driver compiles PTX for any later GPU too. */
static const struct architecture {
  int number;
  const char *ptx;
} architectures[] = {
#if LLVM_VERSION_MAJOR >= 16
    {90, "+ptx78"},
#endif
    {86, "+ptx75"}, {80, "+ptx75"}, {75, "+ptx75"}, {70, "+ptx75"},
    {60, "+ptx75"}, {53, "+ptx75"}, {50, "+ptx75"}};

static const struct architecture *find_architecture(const char *target) {
  char *end;
  long wanted = strtol(target + strlen("sm_"), &end, 10);
  for (size_t i = 0; !*end && i < OFFLOAD_LENGTH(architectures); i++)
    if (architectures[i].number <= wanted) return &architectures[i];
  return NULL;
}

static offload_status create_machine(const struct architecture *architecture,
                                     LLVMTargetMachineRef *machine) {
  LLVMInitializeAllTargetInfos();
  LLVMInitializeAllTargets();
  LLVMInitializeAllTargetMCs();
  LLVMInitializeAllAsmPrinters();
  LLVMTargetRef target;
  char *message, processor[16];
  if (LLVMGetTargetFromTriple(TRIPLE, &target, &message))
    return offload_fail(OFFLOAD_UNSUPPORTED, "this LLVM was built without NVPTX: %s", message);
  snprintf(processor, sizeof processor, "sm_%d", architecture->number);
  *machine =
      LLVMCreateTargetMachine(target, TRIPLE, processor, architecture->ptx,
                              LLVMCodeGenLevelAggressive, LLVMRelocDefault, LLVMCodeModelDefault);
  return OFFLOAD_OK;
}

static offload_status check_name(const offload_cc_unit *unit, const char *name) {
  static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  if (!name[strspn(name, allowed)]) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_COMPILE_FAILED,
                      "%s: on CUDA, the name '%s' may hold only ASCII letters, digits and '_'",
                      unit->name, name);
}

static offload_status settle_names(const offload_cc_unit *unit) {
  for (uint32_t i = 0; i < unit->interface.kernel_count; i++)
    OFFLOAD_TRY(check_name(unit, unit->interface.kernels[i].name));
  for (LLVMValueRef variable = LLVMGetFirstGlobal(unit->module); variable;
       variable = LLVMGetNextGlobal(variable)) {
    if (LLVMGetLinkage(variable) == LLVMExternalLinkage)
      OFFLOAD_TRY(check_name(unit, offload_cc_name(variable)));
    else if (LLVMGetLinkage(variable) != LLVMAppendingLinkage)
      LLVMSetValueName2(variable, "__offload_variable", strlen("__offload_variable"));
  }
  return OFFLOAD_OK;
}

/* Lets the assembler join neighbouring loads without knowing where the array lies. */
static void align_local_variables(const offload_cc_unit *unit) {
  for (LLVMValueRef variable = LLVMGetFirstGlobal(unit->module); variable;
       variable = LLVMGetNextGlobal(variable))
    if (offload_cc_space_of(variable) == OFFLOAD_CC_LOCAL && LLVMGetAlignment(variable) &&
        LLVMGetAlignment(variable) < OFFLOAD_CUDA_LOCAL_ALIGNMENT)
      LLVMSetAlignment(variable, OFFLOAD_CUDA_LOCAL_ALIGNMENT);
}

static void add_marker(const offload_cc_unit *unit, const char *name) {
  LLVMTypeRef byte = LLVMInt8TypeInContext(unit->context);
  LLVMSetInitializer(LLVMAddGlobalInAddressSpace(unit->module, byte, name, OFFLOAD_CC_GLOBAL),
                     LLVMConstNull(byte));
}

static void allow_approximations(const offload_cc_unit *unit) {
  static const char key[] = "unsafe-fp-math";
  OFFLOAD_EACH_FUNCTION (function, unit->module)
    if (!LLVMIsDeclaration(function) && LLVMGetLinkage(function) == LLVMExternalLinkage)
      LLVMAddAttributeAtIndex(
          function, LLVMAttributeFunctionIndex,
          LLVMCreateStringAttribute(unit->context, key, strlen(key), "true", strlen("true")));
}

/* Each part of a fused kernel brings its own. */
static bool is_report(LLVMValueRef function) {
  static const char name[] = OFFLOAD_CC_RARE_PREFIX "report";
  return strncmp(offload_cc_name(function), name, strlen(name)) == 0;
}

static bool leads_to(offload_table *seen, LLVMBasicBlockRef from, LLVMBasicBlockRef goal) {
  LLVMValueRef end = LLVMGetBasicBlockTerminator(from);
  for (unsigned i = 0; i < LLVMGetNumSuccessors(end); i++) {
    LLVMBasicBlockRef next = LLVMGetSuccessor(end, i);
    if (offload_cc_get(seen, next)) continue;
    offload_cc_put(seen, next, next);
    if (next == goal || leads_to(seen, next, goal)) return true;
  }
  return false;
}

static bool can_repeat(LLVMValueRef instruction) {
  offload_table seen = {0};
  LLVMBasicBlockRef block = LLVMGetInstructionParent(instruction);
  bool found = leads_to(&seen, block, block);
  offload_table_free(&seen);
  return found;
}

/* A call has registers of its own for its arguments, which leaves room for fewer threads. That
 * matters in a small kernel, where a copy for each test also costs little to compile. But copies in
 * a loop lengthen its trips, so a kernel that tests there keeps its calls. */
static offload_status inline_few_reports(offload_cc_unit *unit) {
  enum { MOST_CALLS = 16 };
  unsigned calls = 0;
  OFFLOAD_EACH_FUNCTION (function, unit->module) {
    if (!is_report(function)) continue;
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use))
      if (++calls > MOST_CALLS || can_repeat(LLVMGetUser(use))) return OFFLOAD_OK;
  }
  if (!calls) return OFFLOAD_OK;
  OFFLOAD_EACH_FUNCTION (function, unit->module) {
    if (!is_report(function)) continue;
    offload_cc_set_attribute(function, LLVMAttributeFunctionIndex, "noinline", false);
    offload_cc_set_attribute(function, LLVMAttributeFunctionIndex, "alwaysinline", true);
  }
  return offload_cc_run_passes(unit, "always-inline", NULL);
}

/* A non-coherent load promises that its memory does not change while the kernel runs, and the
 * assembler may then move it above the wait. That is false of a kernel that starts early. */
static void add_ptx(offload_buffer *image, const char *text, bool waits) {
  static const char load[] = "ld.global", non_coherent[] = "ld.global.nc";
  for (const char *found; waits && (found = strstr(text, non_coherent));
       text = found + strlen(non_coherent))
    offload_buffer_add(image, text, (size_t)(found - text) + strlen(load));
  offload_buffer_add(image, text, strlen(text));
}

offload_status offload_cc_emit_cuda(offload_cc_unit *unit, offload_buffer *image) {
  const struct architecture *architecture = find_architecture(unit->target);
  if (!architecture)
    return offload_fail(OFFLOAD_INVALID, "unknown target '%s'; CUDA's are sm_50 and later",
                        unit->target);
  LLVMTargetMachineRef machine = NULL;
  OFFLOAD_TRY(create_machine(architecture, &machine));
  OFFLOAD_TRY(offload_cc_link_builtins(unit));
  offload_cc_retarget(unit->module, machine);
  OFFLOAD_TRY(settle_names(unit));
  align_local_variables(unit);
  bool waits = architecture->number >= OFFLOAD_CUDA_EARLY_START_ARCHITECTURE;
  OFFLOAD_TRY(offload_cc_add_cuda_entries(unit, waits));
  add_marker(unit, OFFLOAD_CUDA_MARKER);
  if (waits) add_marker(unit, OFFLOAD_CUDA_WAIT_MARKER);
  if (unit->fast_math) allow_approximations(unit);
  OFFLOAD_TRY(offload_cc_map_cuda_spaces(unit));
  OFFLOAD_TRY(offload_cc_link_libdevice(unit));
  OFFLOAD_TRY(offload_cc_name_warp_members(unit));
  offload_cc_dump(unit, "lowered");
  OFFLOAD_TRY(offload_cc_verify(unit));
  OFFLOAD_TRY(offload_cc_run_passes(unit, "default<O3>", machine));
  OFFLOAD_TRY(offload_cc_form_quads(unit));
  offload_cc_mask_rotations(unit);
  offload_cc_separate_widenings(unit);
  OFFLOAD_TRY(offload_cc_add_polls(unit, true));
  OFFLOAD_TRY(inline_few_reports(unit));
  offload_cc_dump(unit, "optimised");
  OFFLOAD_TRY(offload_cc_refuse_undefined(unit, NULL));
  char *message;
  LLVMMemoryBufferRef text;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine, unit->module, LLVMAssemblyFile, &message, &text))
    return offload_fail(OFFLOAD_FAILED, "LLVM: %s", message);
  add_ptx(image, LLVMGetBufferStart(text), waits); /* LLVM ends a buffer with a NUL */
  return OFFLOAD_OK;
}
