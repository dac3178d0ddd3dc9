/* Gives a program the built-ins that it uses, and no others. */
#include <llvm-c/Linker.h>
#include <stdio.h>
#include <string.h>

#include "base/list.h"
#include "builtins.h"
#include "compiler/cuda/cuda.h"
#include "compiler/front_end.h"
#include "compiler/host/lowering.h"
#include "language/channel_layout.h"
#include "language/prelude/embed.h"

OFFLOAD_EMBED(offload_cc_features, "src/compiler/builtins/features.cl");
OFFLOAD_EMBED(offload_cc_declarations, "src/compiler/builtins/declarations.cl");
OFFLOAD_EMBED(offload_cc_host_library, OFFLOAD_LIBRARY_FOLDER "/host.bc");
OFFLOAD_EMBED(offload_cc_cuda_library, OFFLOAD_LIBRARY_FOLDER "/cuda.bc");
OFFLOAD_EMBED(offload_cc_libdevice_library, OFFLOAD_LIBRARY_FOLDER "/cuda_libdevice.bc");

static offload_cc_generator *const GENERATORS[] = {
    offload_cc_generate_conversion, offload_cc_generate_transfer, offload_cc_generate_atomic,
    offload_cc_generate_selection, offload_cc_generate_lanes};

const char *offload_cc_builtin_prelude(const offload_cc_unit *unit) {
  bool spirv = strcmp(unit->target, "spirv") == 0;
  offload_buffer text = {0};
  offload_buffer_print(&text, "%s%s%s", spirv ? "#define __OFFLOAD_SPIRV\n" : "",
                       offload_cc_features, spirv ? "" : offload_cc_declarations);
  return text.failed ? "#error out of memory\n" : text.bytes;
}

static void rename_value(LLVMValueRef value, const char *name) {
  LLVMSetValueName2(value, name, strlen(name));
}

static offload_status open_library(offload_cc_builtin *builtin) {
  const char *start = builtin->cuda ? offload_cc_cuda_library : offload_cc_host_library;
  const char *end = builtin->cuda ? offload_cc_cuda_library_end : offload_cc_host_library_end;
  if (builtin->cuda && offload_cc_libdevice()) {
    start = offload_cc_libdevice_library;
    end = offload_cc_libdevice_library_end;
  }
  LLVMMemoryBufferRef bytes = LLVMCreateMemoryBufferWithMemoryRange(
      start, (uintptr_t)end - (uintptr_t)start, "built-ins", false);
  builtin->library = offload_cc_open_library(builtin->unit, bytes);
  if (builtin->library) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_FAILED, "this LLVM cannot read the built-in library");
}

static bool library_defines(const offload_cc_builtin *builtin, const char *symbol) {
  LLVMValueRef function = LLVMGetNamedFunction(builtin->library, symbol);
  return function && !LLVMIsDeclaration(function);
}

static bool has_faster_form(const offload_cc_builtin *builtin) {
  offload_cc_overload native = builtin->overload;
  snprintf(native.name, sizeof native.name, "native_%.56s", builtin->overload.name);
  return builtin->unit->fast_math && offload_cc_find_overload(builtin->library, &native) != NULL;
}

/* What no generator knows stays a declaration, for the target to lower or refuse. */
static void generate(offload_cc_builtin *builtin, LLVMValueRef function) {
  const char *symbol = offload_cc_name(function);
  if (!offload_cc_demangle(symbol, &builtin->overload)) return;
  if (LLVMCountParams(function) != builtin->overload.count) return;
  if (library_defines(builtin, symbol) && !has_faster_form(builtin)) return;
  LLVMGetParams(function, builtin->arguments);
  builtin->result = LLVMGetReturnType(LLVMGlobalGetValueType(function));
  LLVMBasicBlockRef block = LLVMAppendBasicBlockInContext(builtin->unit->context, function, "");
  LLVMPositionBuilderAtEnd(builtin->builder, block);
  LLVMValueRef result = NULL;
  for (size_t i = 0; i < OFFLOAD_LENGTH(GENERATORS) && !result; i++)
    result = GENERATORS[i](builtin);
  if (!result) {
    LLVMDeleteBasicBlock(block);
    return;
  }
  if (LLVMGetTypeKind(builtin->result) == LLVMVoidTypeKind)
    LLVMBuildRetVoid(builtin->builder);
  else
    LLVMBuildRet(builtin->builder, result);
  LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
  /* The library's own calls of this name must still reach its accurate form. */
  if (library_defines(builtin, symbol)) rename_value(function, "relaxed");
}

/* Replaces each __offload_scratch(words) with the address of one local variable. */
static void define_scratch(const offload_cc_builtin *builtin) {
  LLVMValueRef function = LLVMGetNamedFunction(builtin->unit->module, "__offload_scratch");
  if (!function) return;
  LLVMValueRef size = LLVMGetOperand(LLVMGetUser(LLVMGetFirstUse(function)), 0);
  LLVMTypeRef type = LLVMArrayType(offload_cc_type(builtin, OFFLOAD_U64, 1),
                                   (unsigned)LLVMConstIntGetZExtValue(size));
  LLVMValueRef scratch =
      LLVMAddGlobalInAddressSpace(builtin->unit->module, type, "scratch", OFFLOAD_CC_LOCAL);
  LLVMSetInitializer(scratch, LLVMGetUndef(type));
  LLVMSetLinkage(scratch, LLVMInternalLinkage);
  LLVMSetAlignment(scratch, sizeof(uint64_t[4]));
  for (LLVMUseRef use; (use = LLVMGetFirstUse(function));) {
    LLVMValueRef call = LLVMGetUser(use);
    offload_cc_replace(call, scratch);
  }
  LLVMDeleteFunction(function);
}

/* The library only declares this, since the linker would copy a definition into every program. */
static void define_channel(LLVMModuleRef module) {
  LLVMValueRef channel = LLVMGetNamedGlobal(module, OFFLOAD_CHANNEL_VARIABLE);
  if (!channel || !LLVMIsDeclaration(channel)) return;
  LLVMSetInitializer(channel, LLVMConstNull(LLVMGlobalGetValueType(channel)));
  LLVMSetExternallyInitialized(channel, true);
}

/* clang marks every OpenCL C call convergent, which for plain arithmetic only
 * hinders the optimiser. */
static bool is_arithmetic(LLVMValueRef function) {
  const char *name = offload_cc_name(function);
  return LLVMIsDeclaration(function) && !LLVMGetIntrinsicID(function) &&
         !offload_cc_skip(&name, "_Z") && !offload_cc_skip(&name, "__offload");
}

static void finish_function(LLVMContextRef context, LLVMValueRef function) {
  if (LLVMGetFunctionCallConv(function) == LLVMSPIRKERNELCallConv) return;
  bool arithmetic = is_arithmetic(function);
  unsigned convergent = offload_cc_attribute_kind("convergent");
  LLVMSetFunctionCallConv(function, LLVMCCallConv);
  if (arithmetic) LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, convergent);
  for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef call = LLVMIsACallInst(LLVMGetUser(use));
    if (!call) continue;
    LLVMSetInstructionCallConv(call, LLVMCCallConv);
    if (arithmetic) LLVMRemoveCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, convergent);
  }
  if (LLVMGetLinkage(function) != LLVMLinkOnceODRLinkage) return;
  LLVMSetLinkage(function, LLVMInternalLinkage);
  LLVMAddAttributeAtIndex(
      function, LLVMAttributeFunctionIndex,
      LLVMCreateEnumAttribute(context, offload_cc_attribute_kind("alwaysinline"), 0));
}

/* Anything else is the user's own, and must not bind to a function of the C library. */
static bool may_be_builtin(const char *name) {
  return name[0] == '_' || strcmp(name, "printf") == 0 || strcmp(name, "offload_call") == 0;
}

static LLVMValueRef find_symbol(LLVMModuleRef module, const char *name) {
  LLVMValueRef function = LLVMGetNamedFunction(module, name);
  return function ? function : LLVMGetNamedGlobal(module, name);
}

/* The linker would bind the library's call of fmodf to a kernel of that name. So such a
 * kernel or variable steps aside, and has its name back unless the call came in. */
static offload_status link_library(const offload_cc_builtin *builtin) {
  LLVMModuleRef module = builtin->unit->module;
  typedef struct {
    LLVMValueRef value;
    char name[32];
  } clash;
  OFFLOAD_LIST(clash) clashes = {0};
  OFFLOAD_EACH_FUNCTION (function, builtin->library) {
    clash found = {0};
    if (is_arithmetic(function)) found.value = find_symbol(module, offload_cc_name(function));
    if (!found.value || LLVMIsDeclaration(found.value) ||
        LLVMGetLinkage(found.value) == LLVMInternalLinkage)
      continue;
    snprintf(found.name, sizeof found.name, "%s", offload_cc_name(function));
    rename_value(found.value, "set aside");
    OFFLOAD_TRY(OFFLOAD_APPEND(&clashes, found));
  }
  offload_status status = OFFLOAD_OK;
  if (LLVMLinkModules2(module, builtin->library))
    status = offload_fail(OFFLOAD_FAILED, "the built-in library could not be linked");
  for (size_t i = 0; i < clashes.count; i++) {
    if (find_symbol(module, clashes.items[i].name))
      status = offload_fail(OFFLOAD_COMPILE_FAILED,
                            "%s: rename '%s', as a built-in that the program uses needs that name",
                            builtin->unit->name, clashes.items[i].name);
    rename_value(clashes.items[i].value, clashes.items[i].name);
  }
  free(clashes.items);
  return status;
}

/* Opening the library is a seventh of the work on a small kernel, which often calls none of it. */
static bool calls_only_host_primitives(LLVMModuleRef module) {
  OFFLOAD_EACH_FUNCTION (function, module)
    if (LLVMIsDeclaration(function) && !LLVMGetIntrinsicID(function) &&
        !offload_cpu_is_primitive(offload_cc_name(function)))
      return false;
  return true;
}

static offload_status define_builtins(offload_cc_builtin builtin) {
  offload_cc_unit *unit = builtin.unit;
  OFFLOAD_TRY(open_library(&builtin));
  builtin.builder = LLVMCreateBuilderInContext(unit->context);
  OFFLOAD_TRY(offload_cc_answer_space_queries(&builtin));
  OFFLOAD_TRY(offload_cc_lower_printf(&builtin));
  /* Generated code calls only the library, and the library only the target's primitives. */
  LLVMValueRef last = LLVMGetLastFunction(unit->module);
  for (LLVMValueRef function = last; function; function = LLVMGetPreviousFunction(function))
    if (LLVMIsDeclaration(function) && LLVMGetFirstUse(function)) generate(&builtin, function);
  LLVMDisposeBuilder(builtin.builder);
  OFFLOAD_TRY(link_library(&builtin));
  define_scratch(&builtin);
  define_channel(unit->module);
  return OFFLOAD_OK;
}

/* A kernel that counts on a size which it does not get would give wrong results. On the host the
 * size depends on the launch. */
static offload_status refuse_sub_group_sizes(const offload_cc_unit *unit, bool cuda) {
  static const char key[] = "intel_reqd_sub_group_size";
  enum { WARP = 32 };
  bool has_sub_groups = false;
  OFFLOAD_EACH_FUNCTION (function, unit->module)
    has_sub_groups |= LLVMIsDeclaration(function) && strstr(offload_cc_name(function), "sub_group");
  for (uint32_t i = 0; has_sub_groups && i < unit->interface.kernel_count; i++) {
    const char *name = unit->interface.kernels[i].name;
    LLVMValueRef size =
        offload_cc_metadata_operand(LLVMGetNamedFunction(unit->module, name), key, 0);
    if (size && !(cuda && LLVMConstIntGetZExtValue(size) == WARP))
      return offload_fail(
          OFFLOAD_COMPILE_FAILED,
          "%s: kernel '%s' requires sub-groups of %llu, which this device cannot promise; "
          "use get_sub_group_size() instead of %s",
          unit->name, name, LLVMConstIntGetZExtValue(size), key);
  }
  return OFFLOAD_OK;
}

offload_status offload_cc_link_builtins(offload_cc_unit *unit) {
  OFFLOAD_TRY(offload_cc_refuse_undefined(unit, may_be_builtin));
  bool cuda = !offload_cc_is_host(unit->target);
  OFFLOAD_TRY(refuse_sub_group_sizes(unit, cuda));
  if (cuda || !calls_only_host_primitives(unit->module))
    OFFLOAD_TRY(define_builtins((offload_cc_builtin){.unit = unit, .cuda = cuda}));
  OFFLOAD_EACH_FUNCTION (function, unit->module) finish_function(unit->context, function);
  return OFFLOAD_OK;
}
