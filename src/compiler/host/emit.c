/* Compiling a module for a CPU. */
#include <llvm/Config/llvm-config.h>
#include <stdio.h>

#include "compiler/host/link.h"
#include "compiler/host/lowering.h"
#include "compiler/polls/polls.h"
#include "plugins/host/processor.h"

#if LLVM_VERSION_MAJOR >= 18
#define COMBINE "instcombine<no-verify-fixpoint>"
#else
#define COMBINE "instcombine"
#endif
#define UNROLL_WHOLE "loop-unroll<O3;no-partial;no-runtime;no-peeling;no-upperbound>"

/* instcombine must wait until after widening: it hides strides in masks and shifts.
 * Unrolling lets small private arrays become registers. */
static const char simplify_items[] =
    "function(sroa,early-cse,simplifycfg,loop-mssa(loop-rotate,licm)," UNROLL_WHOLE
    ",sroa,early-cse<memssa>,instsimplify,simplifycfg,adce," OFFLOAD_CC_CANONICAL ")";

static const char simplify_phases[] =
    "function(sroa,early-cse,simplifycfg,adce," OFFLOAD_CC_CANONICAL ")";

static const char optimise[] =
    "function(sroa,adce),always-inline,globaldce,function(sroa,sccp,early-cse<memssa>," COMBINE
    ",simplifycfg,loop-mssa(licm,simple-loop-unswitch),loop(indvars,loop-deletion)," UNROLL_WHOLE
    ",early-cse<memssa>,loop-vectorize,slp-vectorizer," COMBINE
    ",loop-mssa(licm),adce,simplifycfg)";

static const char tidy[] = "always-inline,globaldce,function(sroa,early-cse,simplifycfg,adce)";

static const offload_cpu_target targets[] = {
    {"x86-64", "x86_64-unknown-linux-gnu", "x86-64", 4, 16, false, false, 'b'},
    {"x86-64-v2", "x86_64-unknown-linux-gnu", "x86-64-v2", 4, 16, false, false, 'b'},
    {"x86-64-v3", "x86_64-unknown-linux-gnu", "x86-64-v3", 8, 16, true, false, 'd'},
    {"x86-64-v4", "x86_64-unknown-linux-gnu", "x86-64-v4", 16, 32, true, true, 'e'},
    {"aarch64", "aarch64-unknown-linux-gnu", "generic", 4, 32, false, false, 0}};

static const offload_cpu_target *find_target(const char *name) {
  for (size_t i = 0; i < OFFLOAD_LENGTH(targets); i++)
    if (strcmp(targets[i].name, name) == 0) return &targets[i];
  return NULL;
}

static offload_status choose_target(offload_cpu_lowering *lowering, bool *native) {
  const char *ours = NULL, *name = lowering->unit->target;
  OFFLOAD_TRY(offload_host_processor(&ours));
  if (strcmp(name, "host") == 0) name = ours;
  if (strncmp(name, "host:", 5) == 0) name += 5;
  const offload_cpu_target *target = find_target(name), *own = find_target(ours);
  if (!target) {
    offload_fail(OFFLOAD_INVALID,
                 "unknown CPU '%s'; the CPUs are x86-64, x86-64-v2 to -v4, and aarch64", name);
    return OFFLOAD_INVALID;
  }
  lowering->target = target;
  static char full_name[32];
  snprintf(full_name, sizeof full_name, "host:%s", target->name);
  lowering->unit->target = full_name;
  *native = own && strcmp(own->triple, target->triple) == 0;
  if (*native && target->maths_class) lowering->vector_maths = offload_cpu_vector_maths();
  return OFFLOAD_OK;
}

static offload_status make_machine(offload_cpu_lowering *lowering, bool native) {
  if (native) {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
  } else {
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
  }
  const offload_cpu_target *target = lowering->target;
  LLVMTargetRef back_end = NULL;
  char *message = NULL;
  if (LLVMGetTargetFromTriple(target->triple, &back_end, &message))
    return offload_fail(OFFLOAD_UNSUPPORTED, "LLVM: %s", message);
  LLVMCodeGenOptLevel level =
      lowering->unit->quick ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault;
  lowering->machine = LLVMCreateTargetMachine(back_end, target->triple, target->processor, "",
                                              level, LLVMRelocPIC, LLVMCodeModelDefault);
  lowering->layout = LLVMCreateTargetDataLayout(lowering->machine);
  return OFFLOAD_OK;
}

static bool is_provided(const char *name) {
  return offload_cpu_is_primitive(name) || strcmp(name, "sched_yield") == 0 ||
         strcmp(name, "usleep") == 0 || offload_cpu_has_maths(name);
}

static offload_status run_stage(const offload_cpu_lowering *lowering, const char *passes,
                                const char *stage) {
  OFFLOAD_TRY(offload_cc_run_passes(lowering->unit, passes, lowering->machine));
  offload_cc_dump(lowering->unit, stage);
  return OFFLOAD_OK;
}

/* A variable is reached only through its description, so that its own name can neither
 * clash with the C library's nor be bound to another program's. Returns those that were
 * constant, ending in NULL. */
static LLVMValueRef *export_variables(const offload_cpu_lowering *lowering) {
  LLVMModuleRef module = lowering->unit->module;
  size_t count = 0;
  for (LLVMValueRef each = LLVMGetFirstGlobal(module); each; each = LLVMGetNextGlobal(each))
    count++;
  LLVMValueRef *constants = offload_cc_allocate(count + 1, sizeof(LLVMValueRef)), *next = constants;
  LLVMValueRef variable = LLVMGetFirstGlobal(module);
  for (size_t i = 0; i < count; i++, variable = LLVMGetNextGlobal(variable)) {
    const char *name = offload_cc_name(variable);
    if (LLVMIsDeclaration(variable) || strncmp(name, "llvm.", 5) == 0) continue;
    LLVMLinkage linkage = LLVMGetLinkage(variable);
    if (linkage != LLVMInternalLinkage && linkage != LLVMPrivateLinkage &&
        offload_cc_space_of(variable) != OFFLOAD_CC_LOCAL) {
      uint64_t size = LLVMABISizeOfType(lowering->layout, LLVMGlobalGetValueType(variable));
      offload_cpu_export(lowering, OFFLOAD_HOST_GLOBAL_PREFIX, name,
                         (LLVMValueRef[]){variable, offload_cpu_size(lowering, size)}, 2);
      if (LLVMGetAlignment(variable) < OFFLOAD_HOST_ALIGNMENT)
        LLVMSetAlignment(variable, OFFLOAD_HOST_ALIGNMENT);
      if (LLVMIsGlobalConstant(variable)) *next++ = variable;
    }
    LLVMSetValueName2(variable, "", 0);
    LLVMSetVisibility(variable, LLVMDefaultVisibility);
    LLVMSetLinkage(variable, LLVMPrivateLinkage);
  }
  return constants;
}

static offload_status make_items(offload_cpu_lowering *lowering, offload_cpu_kernel *kernels) {
  uint32_t count = lowering->unit->interface.kernel_count;
  offload_cpu_wrap_kernels(lowering, kernels);
  OFFLOAD_TRY(run_stage(lowering, "always-inline,globaldce", "host-inlined"));
  OFFLOAD_TRY(offload_cc_refuse_undefined(lowering->unit, is_provided));
  for (uint32_t i = 0; i < count; i++) OFFLOAD_TRY(offload_cpu_bind_item(lowering, &kernels[i]));
  OFFLOAD_TRY(run_stage(lowering, simplify_items, "host-items"));
  for (uint32_t i = 0; i < count; i++)
    OFFLOAD_TRY(offload_cpu_place_private(lowering, &kernels[i]));
  return OFFLOAD_OK;
}

static offload_status make_entries(offload_cpu_lowering *lowering, offload_cpu_kernel *kernels) {
  uint32_t count = lowering->unit->interface.kernel_count;
  bool has_barriers = false;
  for (uint32_t i = 0; i < count; i++) {
    offload_cpu_split(lowering, &kernels[i]);
    has_barriers |= kernels[i].phase_count > 1;
  }
  if (has_barriers) OFFLOAD_TRY(run_stage(lowering, simplify_phases, "host-phases"));
  for (uint32_t i = 0; i < count; i++) {
    offload_cpu_widen(lowering, &kernels[i]);
    offload_cpu_add_entry(lowering, &kernels[i]);
  }
  offload_cpu_relax_local_atomics(lowering);
  offload_cc_dump(lowering->unit, "host-entries");
  return offload_cc_verify(lowering->unit);
}

static offload_status write_image(const offload_cpu_lowering *lowering, offload_buffer *image) {
  char *message = NULL;
  LLVMMemoryBufferRef object = NULL;
  if (LLVMTargetMachineEmitToMemoryBuffer(lowering->machine, lowering->unit->module, LLVMObjectFile,
                                          &message, &object))
    return offload_fail(OFFLOAD_COMPILE_FAILED, "%s: %s", lowering->unit->name, message);
  offload_buffer library = {0};
  offload_status status =
      offload_cpu_link(lowering->unit->name, LLVMGetBufferStart(object), &library);
  offload_host_header header = {.version = OFFLOAD_HOST_IMAGE_VERSION, .size = library.size};
  memcpy(header.magic, OFFLOAD_HOST_MAGIC, sizeof header.magic);
  snprintf(header.processor, sizeof header.processor, "%s", lowering->target->name);
  offload_buffer_add(image, &header, sizeof header);
  offload_buffer_add(image, library.bytes, library.size);
  offload_buffer_free(&library);
  return status == OFFLOAD_OK ? offload_buffer_status(image) : status;
}

/* Takes the unit as far as its entries. `constants` is as for export_variables. */
static offload_status lower(offload_cc_unit *unit, offload_cpu_lowering *lowering,
                            offload_cpu_kernel *kernels, LLVMValueRef **constants) {
  *lowering = (offload_cpu_lowering){.unit = unit,
                                     .builder = LLVMCreateBuilderInContext(unit->context),
                                     .bit = LLVMInt1TypeInContext(unit->context),
                                     .byte = LLVMInt8TypeInContext(unit->context),
                                     .word = LLVMInt32TypeInContext(unit->context),
                                     .size = LLVMInt64TypeInContext(unit->context),
                                     .pointer = LLVMPointerTypeInContext(unit->context, 0)};
  bool native = false;
  OFFLOAD_TRY(choose_target(lowering, &native));
  OFFLOAD_TRY(make_machine(lowering, native));
  OFFLOAD_TRY(offload_cc_link_builtins(unit));
  offload_cc_retarget(unit->module, lowering->machine);
  *constants = export_variables(lowering);
  OFFLOAD_TRY(make_items(lowering, kernels));
  return make_entries(lowering, kernels);
}

offload_status offload_cc_plan_for_host(const offload_cc_unit *unit, offload_cc_host_plan *plan) {
  offload_cc_unit trial = *unit;
  trial.module = LLVMCloneModule(unit->module);
  offload_cpu_lowering lowering;
  offload_cpu_kernel kernel = {0};
  OFFLOAD_TRY(lower(&trial, &lowering, &kernel, &(LLVMValueRef *){NULL}));
  *plan = (offload_cc_host_plan){.may_loop = !kernel.bounded,
                                 .has_barriers = kernel.phase_count > 1,
                                 .is_swapped = kernel.layout & OFFLOAD_HOST_SWAPPED,
                                 .is_tiled = kernel.layout & OFFLOAD_HOST_TILED};
  for (const offload_cpu_phase *each = kernel.phases; each < kernel.phases + kernel.phase_count;
       each++) {
    plan->cost += each->cost;
    plan->is_scalar |= each->lanes == 1;
  }
  return OFFLOAD_OK;
}

offload_status offload_cc_emit_host(offload_cc_unit *unit, offload_buffer *image) {
  offload_cpu_lowering lowering;
  offload_cpu_kernel *kernels = offload_cc_allocate(unit->interface.kernel_count, sizeof *kernels);
  LLVMValueRef *constants = NULL;
  OFFLOAD_TRY(lower(unit, &lowering, kernels, &constants));
  OFFLOAD_TRY(run_stage(&lowering, unit->quick ? tidy : optimise, "host-optimised"));
  offload_cpu_end_abandoned(&lowering);
  OFFLOAD_TRY(offload_cc_add_polls(unit, false));
  offload_cc_dump(unit, "host-polled");
  /* A script can get at them as arrays, and a stray write must not crash it. */
  for (; *constants; constants++) LLVMSetGlobalConstant(*constants, false);
  return write_image(&lowering, image);
}
