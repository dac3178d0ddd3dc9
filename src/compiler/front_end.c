#include "compiler/front_end.h"

#include <llvm-c/BitReader.h>
#include <llvm/Config/llvm-config.h>
#include <stdio.h>
#include <string.h>

#include "compiler/clang.h"
#include "language/implicit.h"
#include "language/prelude/prelude.h"
#include "language/prelude/rewrite.h"
#include "language/text.h"

static const char DEBUG_INFORMATION[] = "-debug-info-kind=limited";

static const char extensions[] =
    "-cl-ext=-all,+cl_khr_byte_addressable_store,+cl_clang_storage_class_specifiers,"
    "+cl_khr_global_int32_base_atomics,+cl_khr_global_int32_extended_atomics,"
    "+cl_khr_local_int32_base_atomics,+cl_khr_local_int32_extended_atomics,"
    "+cl_khr_int64_base_atomics,+cl_khr_int64_extended_atomics,+__opencl_c_images,"
    "+__opencl_c_read_write_images,+__opencl_c_3d_image_writes,+cl_khr_3d_image_writes,"
    "+__opencl_c_atomic_order_acq_rel,+__opencl_c_atomic_order_seq_cst,"
    "+__opencl_c_program_scope_global_variables,+cl_khr_subgroups";

static offload_status compose_source(const offload_cc_unit *unit, const offload_cc_input *input,
                                     offload_buffer *source) {
  offload_add_line_directive(source, 1, "<built-in>");
  offload_buffer_print(source, "%s", offload_cc_builtin_prelude(unit));
  offload_add_line_directive(source, 1, unit->name);
  OFFLOAD_TRY(offload_add_source(source, unit->name, input->bytes.bytes, input->bytes.size));
  return strcmp(unit->target, "spirv") == 0 ? offload_add_prelude(source) : OFFLOAD_OK;
}

static void add_arguments(offload_buffer *list, const char *const *arguments) {
  for (; *arguments; arguments++) offload_buffer_add(list, arguments, sizeof *arguments);
}

#define ADD(list, ...) add_arguments(list, (const char *const[]){__VA_ARGS__, NULL})

/* Lists what follows `clang -cc1`, for that version of clang. */
static void list_arguments(const offload_cc_unit *unit, const offload_cc_input *input, int version,
                           offload_buffer *list) {
  static char standard[64], features[sizeof extensions + 64];
  snprintf(standard, sizeof standard, "-cl-std=%s", input->standard);
  snprintf(features, sizeof features, "%s%s%s", extensions,
           input->without_f64 ? "" : ",+cl_khr_fp64,+__opencl_c_fp64",
           input->without_f16 ? "" : ",+cl_khr_fp16");
  /* -O2 with no passes gives alias information and leaves optimising to the target.
   * gnu89 inlining gives a plain `inline` function a body that can be called. */
  ADD(list, "-triple", "spir64-unknown-unknown", "-emit-llvm-bc", "-O2", "-disable-llvm-passes",
      "-disable-free", "-fgnu89-inline", standard, features, "-nostdsysteminc",
      "-finclude-default-header", "-fdeclare-opencl-builtins", "-cl-kernel-arg-info",
      "-cl-uniform-work-group-size", "-D__OPENCL_VERSION__=300", "-D__OFFLOAD_CC__",
      "-ferror-limit", "20", "-fdebug-compilation-dir=.");
  /* Only debug information tells int from uint in a variable, or a pointee's size.
   * llvm-spirv needs typed pointers before version 16. */
  if (!version)
    ADD(list, DEBUG_INFORMATION, "-Werror=uninitialized", "-Wno-sometimes-uninitialized",
        "-Werror=return-type");
  else
    ADD(list, "-w", version == 15 || version == 16 ? "-no-opaque-pointers" : NULL);
  if (input->has_assembly) ADD(list, "-Dasm=__asm__");
  if (offload_cc_is_cuda(unit->target)) ADD(list, "-D__OFFLOAD_CUDA__");
  if (input->checked) ADD(list, "-D__OFFLOAD_CHECKED");
  if (unit->fast_math) ADD(list, "-cl-fast-relaxed-math");
  add_arguments(list, input->options);
  ADD(list, "-x", "cl", "-");
}

/* `action` follows the usual arguments, and so overrides theirs. */
static offload_status spawn_clang(const offload_cc_unit *unit, const offload_cc_input *input,
                                  int version, const char *const *action, offload_buffer *output) {
  const char *clang = offload_cc_find_tool("clang", version);
  if (!clang)
    return offload_fail(OFFLOAD_NOT_FOUND,
                        "compiling OpenCL C needs clang-%d, which is not installed",
                        version ? version : LLVM_VERSION_MAJOR);
  offload_buffer list = {0}, source = {0};
  ADD(&list, clang, "-cc1", "-o", "-");
  list_arguments(unit, input, version, &list);
  add_arguments(&list, action);
  offload_buffer_add(&list, &(const char *){NULL}, sizeof(char *));
  offload_status status = offload_buffer_status(&list);
  if (status == OFFLOAD_OK) status = compose_source(unit, input, &source);
  if (status == OFFLOAD_OK) {
    status =
        offload_cc_run_tool((const char *const *)list.bytes, source.bytes, source.size, output);
    /* The log says it all. */
    if (status == OFFLOAD_COMPILE_FAILED) offload_fail(status, "%s", "");
  }
  offload_buffer_free(&list);
  offload_buffer_free(&source);
  return status;
}

offload_status offload_cc_run_clang(const offload_cc_unit *unit, const offload_cc_input *input,
                                    int version, bool with_lines, offload_buffer *bitcode) {
  return spawn_clang(unit, input, version,
                     (const char *const[]){with_lines ? DEBUG_INFORMATION : NULL, NULL}, bitcode);
}

/* Appends clang's text from `mark` on. What it writes before is its own header and our prelude. */
static offload_status emit_text(const offload_cc_unit *unit, const offload_cc_input *input,
                                const char *mark, const char *const *action,
                                offload_buffer *image) {
  offload_cc_input marked = *input;
  offload_buffer output = marked.bytes = (offload_buffer){0};
  offload_buffer_print(&marked.bytes, "%s", mark);
  offload_add_line_directive(&marked.bytes, 1, unit->name);
  OFFLOAD_TRY(offload_buffer_receive(&marked.bytes, input->bytes.bytes, input->bytes.size));
  offload_status status = spawn_clang(unit, &marked, 0, action, &output);
  const char *start = output.size ? strstr(output.bytes, mark) : NULL;
  if (status == OFFLOAD_OK)
    status = start ? offload_buffer_receive(image, start, strlen(start))
                   : offload_fail(OFFLOAD_FAILED, "%s: clang gave no source", unit->name);
  offload_buffer_free(&marked.bytes);
  offload_buffer_free(&output);
  return status;
}

offload_status offload_cc_emit_source(const offload_cc_unit *unit, const offload_cc_input *input,
                                      offload_buffer *image) {
  static const char *const action[] = {"-E", "-frewrite-includes", "-fuse-line-directives", NULL};
  return emit_text(unit, input, "/* The program, with its headers. */\n", action, image);
}

offload_status offload_cc_preprocess(const offload_cc_unit *unit, const offload_cc_input *input,
                                     offload_buffer *image) {
  static const char *const action[] = {"-E", "-fuse-line-directives", "-w", NULL};
  if (input->bytes.size && offload_wants_offsets(input->bytes.bytes))
    offload_buffer_print(image, "\n#define " OFFLOAD_OFFSETS_MACRO " 1\n");
  return emit_text(unit, input, "typedef int __offload_preprocessed;\n", action, image);
}

offload_status offload_cc_rewrite(const offload_cc_unit *unit, offload_cc_input *input) {
  offload_buffer *bytes = &input->bytes, text = {0};
  if (offload_is_bitcode(bytes->bytes, bytes->size) || offload_is_spirv(bytes->bytes, bytes->size))
    return OFFLOAD_OK;
  OFFLOAD_TRY(offload_add_source(&text, unit->name, bytes->bytes, bytes->size));
  *bytes = text;
  input->has_assembly = text.size && offload_cc_accept_assembly(bytes);
  if (bytes->size && offload_needs_preprocessing(bytes->bytes)) {
    text = (offload_buffer){0};
    OFFLOAD_TRY(offload_cc_preprocess(unit, input, &text));
    *bytes = text;
  }
  return offload_add_implicit_parameters(bytes, unit->name);
}

#ifdef OFFLOAD_CLANG_RESOURCES
static offload_status compile_here(offload_cc_unit *unit, const offload_cc_input *input) {
  static offload_buffer list, source;
  ADD(&list, "-resource-dir", OFFLOAD_CLANG_RESOURCES);
  list_arguments(unit, input, 0, &list);
  OFFLOAD_TRY(offload_buffer_status(&list));
  OFFLOAD_TRY(compose_source(unit, input, &source));
  unit->module = offload_cc_call_clang(unit->context, (const char *const *)list.bytes,
                                       list.size / sizeof(char *), source.bytes, source.size);
  return unit->module ? OFFLOAD_OK : offload_fail(OFFLOAD_COMPILE_FAILED, "%s", "");
}
#endif

offload_status offload_cc_parse(offload_cc_unit *unit, const offload_buffer *bitcode) {
  LLVMMemoryBufferRef memory =
      LLVMCreateMemoryBufferWithMemoryRange(bitcode->bytes, bitcode->size, unit->name, false);
  if (LLVMParseBitcodeInContext2(unit->context, memory, &unit->module))
    return offload_fail(OFFLOAD_COMPILE_FAILED, "%s: LLVM %d cannot read this bitcode", unit->name,
                        LLVM_VERSION_MAJOR);
  const char *triple = LLVMGetTarget(unit->module);
  if (strncmp(triple, "spir64", 6) != 0 && strncmp(triple, "spirv64", 7) != 0)
    return offload_fail(OFFLOAD_UNSUPPORTED,
                        "%s: the code is for '%s'; compile it with --target=spir64", unit->name,
                        triple);
  LLVMSetTarget(unit->module, "spir64-unknown-unknown");
  return OFFLOAD_OK;
}

offload_status offload_cc_load(offload_cc_unit *unit, const offload_cc_input *input) {
  const offload_buffer *bytes = &input->bytes;
  if (offload_is_bitcode(bytes->bytes, bytes->size)) {
    OFFLOAD_TRY(offload_cc_parse(unit, bytes));
    return offload_cc_verify(unit);
  }
#ifdef OFFLOAD_CLANG_RESOURCES
  if (!offload_is_spirv(bytes->bytes, bytes->size)) return compile_here(unit, input);
#endif
  offload_buffer bitcode = {0};
  offload_status status = offload_is_spirv(bytes->bytes, bytes->size)
                              ? offload_cc_translate_spirv(bytes, &bitcode)
                              : offload_cc_run_clang(unit, input, 0, true, &bitcode);
  if (status == OFFLOAD_OK) status = offload_cc_parse(unit, &bitcode);
  offload_buffer_free(&bitcode);
  return status;
}
