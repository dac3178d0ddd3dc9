/* SPIR-V in and out, through llvm-spirv. It reads only the bitcode of its own LLVM
 * or an older one, so source for it is compiled by the clang of its version. */
#include <llvm-c/BitWriter.h>
#include <llvm/Config/llvm-config.h>
#include <string.h>

#include "compiler/front_end.h"
#include "compiler/ir.h"
#include "compiler/refusals.h"
#include "language/text.h"

enum { OLDEST_TRANSLATOR = 14 };

/* Never newer than offload-cc's LLVM, which must read what it writes. */
static offload_status find_translator(bool with_clang, const char **path, int *version) {
  for (*version = LLVM_VERSION_MAJOR; *version >= OLDEST_TRANSLATOR; --*version) {
    *path = offload_cc_find_tool("llvm-spirv", *version);
    if (*path && (!with_clang || offload_cc_find_tool("clang", *version))) return OFFLOAD_OK;
  }
  return offload_fail(
      OFFLOAD_NOT_FOUND, "SPIR-V needs llvm-spirv%s, from %d to %d, which is not installed",
      with_clang ? " and clang of one version" : "", OLDEST_TRANSLATOR, LLVM_VERSION_MAJOR);
}

offload_status offload_cc_translate_spirv(const offload_buffer *spirv, offload_buffer *bitcode) {
  const char *translator;
  int version;
  OFFLOAD_TRY(find_translator(false, &translator, &version));
  /* The built-ins of OpenCL C 1.2 would lose the orders and scopes of atomics. */
  const char *arguments[] = {translator, "-r", "--spirv-target-env=CL2.0", "/dev/stdin", "-o",
                             "-",        NULL};
  return offload_cc_run_tool(arguments, spirv->bytes, spirv->size, bitcode);
}

/* Built-ins are mangled, and the translator knows them. */
static bool is_builtin(const char *name) {
  return strncmp(name, "_Z", 2) == 0 || strncmp(name, "__", 2) == 0 || strcmp(name, "printf") == 0;
}

/* ---- Checked code ---- */

/* The translator must be able to read what this LLVM writes. LLVM 16 is the last with typed
 * pointers, and its bitcode differs from that of 14 and 15 only in what `simplify` removes. */
static bool can_check(int translator) {
  return translator == LLVM_VERSION_MAJOR || LLVM_VERSION_MAJOR <= 16;
}

/* Removes what older translators do not know. The lists that describe a kernel's parameters must
 * be as long as they are, and are of no use once offload-cc has read them. */
static void simplify(LLVMModuleRef module) {
  static const char *const lists[] = {"kernel_arg_addr_space", "kernel_arg_access_qual",
                                      "kernel_arg_type",       "kernel_arg_base_type",
                                      "kernel_arg_type_qual",  "kernel_arg_name"};
  OFFLOAD_EACH_FUNCTION (function, module) {
    if (offload_cc_attribute(function, LLVMAttributeFunctionIndex, "memory"))
      offload_cc_set_attribute(function, LLVMAttributeFunctionIndex, "memory", false);
    for (size_t i = 0; i < OFFLOAD_LENGTH(lists); i++)
      LLVMGlobalEraseMetadata(function,
                              offload_cc_metadata_kind(LLVMGetModuleContext(module), lists[i]));
    LLVMValueRef *instructions = offload_cc_instructions(function);
    for (LLVMValueRef *each = instructions; *each; each++) {
      if (!LLVMIsAFreezeInst(*each)) continue;
      offload_cc_replace(*each, LLVMGetOperand(*each, 0));
    }
    free(instructions);
  }
}

/* The unit's module becomes that of `bitcode`, with checks, and is written to `checked`. */
static offload_status add_checks(offload_cc_unit *unit, const offload_buffer *bitcode,
                                 offload_buffer *checked) {
  LLVMContextRef context = LLVMContextCreate();
#if LLVM_VERSION_MAJOR < 17
  LLVMContextSetOpaquePointers(context, false);
#endif
  LLVMContextSetDiagnosticHandler(context, LLVMContextGetDiagnosticHandler(unit->context),
                                  LLVMContextGetDiagnosticContext(unit->context));
  unit->context = context;
  OFFLOAD_TRY(offload_cc_parse(unit, bitcode));
  OFFLOAD_TRY(offload_cc_prepare(unit));
  OFFLOAD_TRY(offload_cc_drop_refused(unit));
  for (uint32_t i = 0; i < unit->interface.kernel_count; i++)
    if (!LLVMGetNamedFunction(unit->module, unit->interface.kernels[i].name))
      return offload_fail(OFFLOAD_COMPILE_FAILED, "%s: kernel '%s' depends on the version of clang",
                          unit->name, unit->interface.kernels[i].name);
  OFFLOAD_TRY(offload_cc_add_checks(unit, false));
  OFFLOAD_TRY(offload_cc_run_passes(unit, "function(adce),globaldce", NULL));
  simplify(unit->module);
  LLVMMemoryBufferRef written = LLVMWriteBitcodeToMemoryBuffer(unit->module);
  return offload_buffer_receive(checked, LLVMGetBufferStart(written), LLVMGetBufferSize(written));
}

offload_status offload_cc_emit_spirv(offload_cc_unit *unit, const offload_cc_input *input,
                                     bool checked, offload_buffer *image) {
  const offload_buffer *bytes = &input->bytes;
  if (offload_is_spirv(bytes->bytes, bytes->size))
    return offload_buffer_receive(image, bytes->bytes, bytes->size);
  OFFLOAD_TRY(offload_cc_refuse_undefined(unit, is_builtin));
  bool is_source = !offload_is_bitcode(bytes->bytes, bytes->size);
  const char *translator;
  int version;
  OFFLOAD_TRY(find_translator(is_source, &translator, &version));
  checked &= can_check(version);
  offload_buffer bitcode = {0}, rewritten = {0};
  if (is_source) {
    OFFLOAD_TRY(offload_cc_run_clang(unit, input, version, checked, &bitcode));
    bytes = &bitcode;
  }
  if (checked) {
    OFFLOAD_TRY(add_checks(unit, bytes, &rewritten));
    bytes = &rewritten;
  }
  const char *arguments[] = {translator,
                             "--spirv-max-version=1.2",
                             "--preserve-ocl-kernel-arg-type-metadata-through-string",
                             "-",
                             "-o",
                             "-",
                             NULL};
  offload_status status = offload_cc_run_tool(arguments, bytes->bytes, bytes->size, image);
  offload_buffer_free(&bitcode);
  offload_buffer_free(&rewritten);
  return status;
}
