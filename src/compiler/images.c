#include "compiler/images.h"

#include "compiler/checks/flatten.h"
#include "compiler/ir.h"
#include "language/image_layout.h"
#include "language/implicit.h"

bool offload_cc_has_images(const offload_cc_unit *unit) {
  OFFLOAD_EACH_FUNCTION (function, unit->module)
    for (LLVMValueRef each = LLVMGetFirstParam(function); each; each = LLVMGetNextParam(each))
      if (strncmp(offload_cc_name(each), OFFLOAD_SHAPE_PREFIX, strlen(OFFLOAD_SHAPE_PREFIX)) == 0)
        return true;
  return false;
}

/* With a sampler's value in hand, the inliner leaves out the modes and the filter that it lacks. */
static void fold_samplers(LLVMModuleRef module) {
  for (LLVMValueRef global = LLVMGetFirstGlobal(module); global;
       global = LLVMGetNextGlobal(global)) {
    LLVMValueRef value = LLVMIsGlobalConstant(global) ? LLVMGetInitializer(global) : NULL;
    for (LLVMUseRef use = LLVMGetFirstUse(global); value && use;) {
      LLVMValueRef load = LLVMIsALoadInst(LLVMGetUser(use));
      use = LLVMGetNextUse(use);
      if (!load || LLVMTypeOf(load) != LLVMTypeOf(value) || !LLVMIsAConstantInt(value)) continue;
      offload_cc_replace(load, value);
    }
  }
}

/* Builds one lane of a vector, from scalars as far as it is integer arithmetic. */
static LLVMValueRef build_lane(LLVMBuilderRef builder, LLVMValueRef vector, LLVMValueRef lane,
                               int depth) {
  enum { DEEPEST = 4 };
  LLVMOpcode opcode = LLVMIsAInstruction(vector) ? LLVMGetInstructionOpcode(vector) : 0;
  if (depth == DEEPEST) opcode = 0;
  if (opcode == LLVMAdd || opcode == LLVMSub || opcode == LLVMMul || opcode == LLVMShl ||
      opcode == LLVMAShr) {
    LLVMValueRef left = build_lane(builder, LLVMGetOperand(vector, 0), lane, depth + 1);
    LLVMValueRef right = build_lane(builder, LLVMGetOperand(vector, 1), lane, depth + 1);
    return LLVMBuildBinOp(builder, opcode, left, right, "");
  }
  return LLVMBuildExtractElement(builder, vector, lane, "");
}

/* Neither summaries nor the host's vectoriser can follow `at + (int2)(1, 0)` inside a vector. */
static void split_coordinates(LLVMBuilderRef builder, LLVMValueRef function) {
  LLVMValueRef *instructions = offload_cc_instructions(function);
  for (LLVMValueRef *each = instructions; *each; each++) {
    if (!LLVMIsAExtractElementInst(*each) || !LLVMIsAConstantInt(LLVMGetOperand(*each, 1)))
      continue;
    LLVMPositionBuilderBefore(builder, *each);
    LLVMReplaceAllUsesWith(
        *each, build_lane(builder, LLVMGetOperand(*each, 0), LLVMGetOperand(*each, 1), 0));
    LLVMInstructionEraseFromParent(*each);
  }
  free(instructions);
}

offload_status offload_cc_expose_images(offload_cc_unit *unit) {
  if (!offload_cc_has_images(unit)) return OFFLOAD_OK;
  fold_samplers(unit->module);
  OFFLOAD_TRY(offload_cc_flatten(unit));
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->context);
  OFFLOAD_EACH_FUNCTION (function, unit->module) split_coordinates(builder, function);
  LLVMDisposeBuilder(builder);
  return offload_cc_run_passes(unit, "function(early-cse,simplifycfg)", NULL);
}

/* A launch that is proved makes no access outside an image, so it need not test for one. */
static void drop_strays(LLVMBuilderRef builder, LLVMValueRef kernel, LLVMValueRef pixels) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(kernel));
  unsigned described = offload_cc_metadata_kind(context, OFFLOAD_CC_DESCRIBED);
  LLVMValueRef *instructions = offload_cc_instructions(kernel);
  for (LLVMValueRef *each = instructions; *each; each++) {
    if (!offload_cc_is_access(*each) || !LLVMGetMetadata(*each, described)) continue;
    LLVMValueRef address = LLVMIsAGetElementPtrInst(offload_cc_accessed_address(*each));
    if (!address || LLVMGetNumOperands(address) != 2 || LLVMGetOperand(address, 0) != pixels ||
        LLVMGetOperand(address, 1) != LLVMConstAllOnes(LLVMInt64TypeInContext(context)))
      continue;
    /* This is how LLVM marks a place in a block as unreachable. */
    LLVMPositionBuilderBefore(builder, *each);
    LLVMBuildStore(builder, LLVMConstAllOnes(LLVMInt1TypeInContext(context)),
                   LLVMGetPoison(LLVMPointerTypeInContext(context, 0)));
  }
  free(instructions);
}

/* The core has checked that the pixels are aligned for the format. */
static void fix_format(LLVMBuilderRef builder, LLVMValueRef kernel,
                       const offload_signature *signature, uint32_t index, uint32_t format,
                       bool proved) {
  LLVMValueRef shape = LLVMGetParam(kernel, index);
  LLVMTypeRef word = LLVMGetElementType(LLVMTypeOf(shape));
  offload_cc_position_at_start(builder, LLVMGetEntryBasicBlock(kernel));
  LLVMValueRef fixed =
      LLVMBuildInsertElement(builder, shape, LLVMConstInt(word, format, false),
                             LLVMConstInt(word, OFFLOAD_IMAGE_FORMAT_LANE, false), "");
  LLVMReplaceAllUsesWith(shape, fixed);
  LLVMSetOperand(fixed, 0, shape);
  for (uint32_t i = index; format && i--;) {
    offload_parameter *image = (offload_parameter *)&signature->parameters[i];
    if (!offload_is_shape_of(&signature->parameters[index], image)) continue;
    image->alignment = offload_pixel_alignment(format);
    if (proved) drop_strays(builder, kernel, LLVMGetParam(kernel, i));
    break;
  }
}

offload_status offload_cc_fix_formats(offload_cc_unit *unit, const char *formats, bool proved) {
  const offload_signature *signature = unit->interface.kernels;
  LLVMValueRef kernel = LLVMGetNamedFunction(unit->module, signature->name);
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->context);
  uint32_t declared = offload_declared_parameter_count(signature);
  for (uint32_t i = 0; i < signature->parameter_count && *formats; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    if (i < declared ? !offload_is_sampler(parameter) : !offload_is_image_shape(parameter))
      continue;
    char *end;
    uint32_t value = (uint32_t)strtoul(formats, &end, 16);
    formats = end;
    LLVMValueRef argument = LLVMGetParam(kernel, i);
    if (i < declared)
      LLVMReplaceAllUsesWith(argument, LLVMConstInt(LLVMTypeOf(argument), value, false));
    else
      fix_format(builder, kernel, signature, i, value, proved);
  }
  LLVMDisposeBuilder(builder);
  return offload_cc_run_passes(
      unit, "function(instsimplify,sccp,simplifycfg,instsimplify,simplifycfg,dce)", NULL);
}

static bool names_image(const offload_signature *kernel, const char *name) {
  for (uint32_t i = 0; i < kernel->parameter_count; i++)
    if (strcmp(kernel->parameters[i].name, name) == 0)
      return offload_image_type_of(&kernel->parameters[i]);
  return false;
}

void offload_cc_mark_image_sites(offload_interface *interface) {
  for (uint32_t k = 0; k < interface->kernel_count; k++)
    for (size_t i = 0; i < interface->checks[k].sites.count; i++) {
      offload_site *site = &interface->checks[k].sites.items[i];
      if (site->kind == OFFLOAD_PARAMETER_SITE && names_image(&interface->kernels[k], site->name))
        site->kind = OFFLOAD_IMAGE_SITE;
    }
}
