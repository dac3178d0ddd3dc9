/* offload-cc: compiles one program for one target. */
#include <llvm/Config/llvm-config.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compiler/front_end.h"
#include "compiler/fusion.h"
#include "compiler/images.h"
#include "compiler/refusals.h"
#include "compiler/server.h"
#include "compiler/summary/summary.h"
#include "compiler/variants.h"

#include "base/file.h"
#include "language/protocol.h"
#include "plugins/host/image.h"

enum { EXIT_USAGE = 2 };

static const char usage[] =
    "usage: offload-cc [options] FILE\n"
    "Compiles OpenCL C, LLVM bitcode or SPIR-V for one target. FILE may be -.\n"
    "offload runs this itself; to precompile kernels, use 'offload compile'.\n"
    "  --target T     host (the default), host:x86-64[-v2|-v3|-v4], host:aarch64,\n"
    "                 sm_NN, spirv, opencl-c (the source with its headers),\n"
    "                 preprocessed, or none\n"
    "  -o FILE        where the image goes; the default is standard output\n"
    "  -DNAME[=TEXT]  define a macro\n"
    "  -IFOLDER       search a folder for headers\n"
    "  --std S        CL1.0, CL1.1, CL1.2, CL2.0, or CL3.0 (the default)\n"
    "  --fast-math    as -cl-fast-relaxed-math\n"
    "  --no-f64, --no-f16  compile for a device without that type\n"
    "  --indirect     reach variables through pointers that the host can set\n"
    "  --no-polls     make loops that cannot be cancelled, and need no hidden parameter\n"
    "  --quick        for the host: compile fast, to slower code\n"
    "  --name NAME    what messages call the source\n"
    "  --reply        write the signatures too, in the form that offload reads\n"
    "  --lazy N       with --reply: compile no kernel if there are more than N, and\n"
    "                 save the program for --kernel\n"
    "  --kernel NAME  FILE is a saved program; compile this kernel of it\n"
    "  --variant KEY  which accesses to check: plain (none, the default), checked (all),\n"
    "                 or proved (those that no launch can prove); with fused, FILE lists\n"
    "                 kernels of saved programs to make one kernel of\n"
    "  --serve        stay, and run the jobs that offload sends\n"
    "  --help, --version\n";

typedef struct request {
  offload_cc_unit unit;
  offload_cc_input input;
  const char *path, *output, *lazy, *kernel, *variant;
  bool reply, indirect;
  bool partial; /* the image lacks the kernels */
  offload_buffer saved;
} request;

/* Takes "--option value" or "--option=value". */
static bool take_value(char ***next, const char *option, const char **value) {
  size_t length = strlen(option);
  const char *argument = **next;
  if (strncmp(argument, option, length) != 0) return false;
  if (argument[length] == '=') {
    *value = argument + length + 1;
    return true;
  }
  if (argument[length] || !(*next)[1]) return false;
  *value = *++*next;
  return true;
}

static bool take_flag(const char *argument, const char *option, bool *flag) {
  if (strcmp(argument, option) != 0) return false;
  *flag = true;
  return true;
}

static bool parse_arguments(request *job, char **next) {
  const char **option = job->input.options;
  for (; *next; next++) {
    const char *argument = *next;
    if (take_value(&next, "--target", &job->unit.target) || take_value(&next, "-o", &job->output) ||
        take_value(&next, "--std", &job->input.standard) ||
        take_value(&next, "--name", &job->unit.name) || take_value(&next, "--lazy", &job->lazy) ||
        take_value(&next, "--kernel", &job->kernel) ||
        take_value(&next, "--variant", &job->variant) ||
        take_flag(argument, "--fast-math", &job->unit.fast_math) ||
        take_flag(argument, "--no-f64", &job->input.without_f64) ||
        take_flag(argument, "--no-f16", &job->input.without_f16) ||
        take_flag(argument, "--no-polls", &job->unit.without_polls) ||
        take_flag(argument, "--quick", &job->unit.quick) ||
        take_flag(argument, "--indirect", &job->indirect) ||
        take_flag(argument, "--reply", &job->reply))
      continue;
    if (argument[0] == '-' && (argument[1] == 'D' || argument[1] == 'I') && argument[2]) {
      *option++ = argument;
    } else if (!job->path && (argument[0] != '-' || !argument[1])) {
      job->path = argument;
    } else {
      fprintf(stderr, "offload-cc: unexpected argument '%s'\n", argument);
      return false;
    }
  }
  if (!job->path) return false;
  if (!job->unit.name) job->unit.name = job->path;
  const char *slash = strrchr(job->path, '/');
  if (slash) {
    offload_buffer beside = {0};
    offload_buffer_print(&beside, "-iquote%.*s/", (int)(slash - job->path), job->path);
    *option = beside.bytes;
  } else if (strcmp(job->path, "-") != 0) {
    *option = "-iquote.";
  }
  return true;
}

/* Without a handler, LLVM ends the process at the first error. */
static void print_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *failed) {
  if (LLVMGetDiagInfoSeverity(diagnostic) != LLVMDSError) return;
  fprintf(stderr, "error: %s\n", LLVMGetDiagInfoDescription(diagnostic));
  *(bool *)failed = true;
}

static offload_status emit(request *job, offload_buffer *image) {
  const char *target = job->unit.target;
  if (strcmp(target, "none") == 0) return OFFLOAD_OK;
  if (strcmp(target, "spirv") == 0)
    return offload_cc_emit_spirv(&job->unit, &job->input,
                                 strcmp(job->variant, OFFLOAD_PLAIN_VARIANT) != 0, image);
  if (offload_cc_is_cuda(target)) return offload_cc_emit_cuda(&job->unit, image);
  if (offload_cc_is_host(target)) return offload_cc_emit_host(&job->unit, image);
  return offload_fail(OFFLOAD_INVALID,
                      "unknown target '%s'; the targets are host, host:CPU, sm_NN and spirv",
                      target);
}

static offload_status read_program(request *job) {
  offload_cc_unit *unit = &job->unit;
  bool describes = strcmp(unit->target, "none") == 0, spirv = strcmp(unit->target, "spirv") == 0;
  /* With no code to make, it is the core that knows whether the program wants checks. */
  job->input.checked = describes || strcmp(job->variant, OFFLOAD_PLAIN_VARIANT) != 0;
  OFFLOAD_TRY(offload_cc_rewrite(unit, &job->input));
  OFFLOAD_TRY(offload_cc_load(unit, &job->input));
  OFFLOAD_TRY(offload_cc_describe(unit));
  OFFLOAD_TRY(offload_cc_summarise(unit, job->input.checked));
  /* These two targets' code does not come from this module. */
  if (describes || spirv) return describes ? OFFLOAD_OK : offload_cc_refuse_kernels(unit);
  /* A kernel with images waits for their formats, so it counts as more than one. */
  uint32_t kernels = unit->interface.kernel_count + offload_cc_has_images(unit);
  bool many = job->lazy && kernels > strtoul(job->lazy, NULL, 10);
  bool doubtful = (many || kernels > 1) && offload_cc_may_be_refused(unit);
  if (doubtful) {
    OFFLOAD_TRY(offload_cc_refuse_kernels(unit));
    doubtful = offload_cc_may_be_refused(unit);
  }
  if (job->indirect) OFFLOAD_TRY(offload_cc_add_indirection(unit));
  if (job->lazy) offload_cc_save_program(unit, &job->saved);
  job->partial = many && job->saved.size && !doubtful;
  OFFLOAD_TRY(offload_buffer_status(&job->saved));
  if (job->partial) return OFFLOAD_OK;
  /* With no saved program, this one variant must serve the launches that are not proved too. */
  bool only = !job->saved.size && strcmp(job->variant, OFFLOAD_PROVED_VARIANT) == 0;
  return offload_cc_make_variant(unit, only ? OFFLOAD_CHECKED_VARIANT : job->variant);
}

static offload_status fuse(request *job) {
  offload_status status = offload_cc_fuse(&job->unit, &job->input.bytes);
  if (status != OFFLOAD_COMPILE_FAILED) return status;
  job->unit.interface = (offload_interface){0};
  job->partial = true;
  offload_buffer_print(&job->saved, "%s", offload_error_message());
  return offload_buffer_status(&job->saved);
}

static offload_status compile(request *job, offload_buffer *image) {
  offload_cc_unit *unit = &job->unit;
  offload_buffer *bytes = &job->input.bytes;
  OFFLOAD_TRY(strcmp(job->path, "-") == 0
                  ? offload_read_descriptor(STDIN_FILENO, "-", OFFLOAD_MAX_PROGRAM_BYTES, bytes)
                  : offload_read_file(job->path, OFFLOAD_MAX_PROGRAM_BYTES, bytes));
  if (strcmp(unit->target, "opencl-c") == 0)
    return offload_cc_emit_source(unit, &job->input, image);
  if (strcmp(unit->target, "preprocessed") == 0)
    return offload_cc_preprocess(unit, &job->input, image);
  static bool failed;
  unit->context = LLVMContextCreate();
#if LLVM_VERSION_MAJOR < 17
  LLVMContextSetOpaquePointers(unit->context, true);
#endif
  LLVMContextSetDiagnosticHandler(unit->context, print_diagnostic, &failed);
  if (strcmp(job->variant, OFFLOAD_FUSED_VARIANT) == 0) {
    OFFLOAD_TRY(fuse(job));
  } else if (job->kernel) {
    OFFLOAD_TRY(offload_cc_restore_kernel(unit, bytes, job->kernel));
    OFFLOAD_TRY(offload_cc_make_variant(unit, job->variant));
  } else {
    OFFLOAD_TRY(read_program(job));
  }
  offload_cc_dump(unit, "described");
  uint32_t kernel_count = unit->interface.kernel_count;
  if (!job->partial || offload_cc_keep_variables(unit)) OFFLOAD_TRY(emit(job, image));
  unit->interface.kernel_count = kernel_count;
  offload_cc_mark_image_sites(&unit->interface);
  if (failed) return offload_fail(OFFLOAD_COMPILE_FAILED, "%s: LLVM reported errors", unit->name);
  return offload_buffer_status(image);
}

static offload_status deliver(const request *job, const offload_buffer *bytes) {
  OFFLOAD_TRY(offload_buffer_status(bytes));
  if (!job->output)
    return offload_write_descriptor(STDOUT_FILENO, "standard output", bytes->bytes, bytes->size);
  /* After the extensions come the first bytes of host code, SPIR-V and PTX. */
  static const char *const images[] = {
      ".bin", ".spv", ".ptx", OFFLOAD_HOST_MAGIC, "\x03\x02\x23\x07", "//\n// Generated by LLVM",
      NULL};
  OFFLOAD_TRY(offload_check_output(job->output, job->path, images));
  return offload_write_file(job->output, bytes->bytes, bytes->size, 0);
}

static offload_status reply(const request *job, offload_status status,
                            const offload_buffer *image) {
  offload_buffer bytes = {0};
  offload_buffer_add_u32(&bytes, OFFLOAD_REPLY_VERSION);
  offload_buffer_add_u32(&bytes, status);
  if (status == OFFLOAD_OK) {
    offload_interface_write(&job->unit.interface, &bytes);
    offload_buffer_add_block(&bytes, image->bytes, image->size);
    offload_buffer_add_u32(&bytes, !job->partial);
    offload_buffer_add_block(&bytes, job->saved.bytes, job->saved.size);
  } else {
    offload_buffer_add_string(&bytes, offload_error_message());
  }
  return deliver(job, &bytes);
}

int main(int count, char **arguments) {
  if (count == 2 && strcmp(arguments[1], "--help") == 0) return fputs(usage, stdout) < 0;
  if (count == 2 && strcmp(arguments[1], "--version") == 0)
    return printf("offload-cc, LLVM %s\n", LLVM_VERSION_STRING) < 0;
  if (count == 2 && strcmp(arguments[1], "--serve") == 0) {
    arguments = offload_cc_serve();
    for (count = 0; arguments[count];) count++;
  }
  offload_cc_set_limits();
  static request job = {
      .unit.target = "host", .input.standard = "CL3.0", .variant = OFFLOAD_PLAIN_VARIANT};
  job.input.options = offload_cc_allocate((size_t)count + 1, sizeof(char *));
  if (count < 2 || !parse_arguments(&job, arguments + 1)) {
    fputs(usage, stderr);
    return EXIT_USAGE;
  }
  offload_buffer image = {0};
  offload_status status = compile(&job, &image), delivered = status;
  if (job.reply)
    delivered = reply(&job, status, &image);
  else if (status == OFFLOAD_OK)
    delivered = deliver(&job, &image);
  if (delivered != OFFLOAD_OK && offload_error_message()[0])
    fprintf(stderr, "offload-cc: %s\n", offload_error_message());
  /* LLVM's destructors take milliseconds, and nothing needs them. */
  fflush(NULL);
  _Exit(status == OFFLOAD_OK && delivered == OFFLOAD_OK ? EXIT_SUCCESS : EXIT_FAILURE);
}
