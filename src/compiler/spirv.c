/* SPIR-V in and out, through llvm-spirv. It reads only the bitcode of its own LLVM
 * or an older one, so source for it is compiled by the clang of its version. */
#include <llvm/Config/llvm-config.h>
#include <string.h>

#include "compiler/front_end.h"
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

offload_status offload_cc_emit_spirv(offload_cc_unit *unit, const offload_cc_input *input,
                                     offload_buffer *image) {
  const offload_buffer *bytes = &input->bytes;
  if (offload_is_spirv(bytes->bytes, bytes->size))
    return offload_buffer_receive(image, bytes->bytes, bytes->size);
  OFFLOAD_TRY(offload_cc_refuse_undefined(unit, is_builtin));
  bool is_source = !offload_is_bitcode(bytes->bytes, bytes->size);
  const char *translator;
  int version;
  OFFLOAD_TRY(find_translator(is_source, &translator, &version));
  offload_buffer bitcode = {0};
  if (is_source) {
    OFFLOAD_TRY(offload_cc_run_clang(unit, input, version, &bitcode));
    bytes = &bitcode;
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
  return status;
}
