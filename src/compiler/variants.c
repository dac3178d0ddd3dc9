#include "compiler/variants.h"

#include <llvm-c/BitWriter.h>
#include <stdlib.h>

#include "compiler/checks/checks.h"
#include "compiler/front_end.h"
#include "compiler/host/lowering.h"
#include "compiler/images.h"
#include "compiler/polls/polls.h"
#include "compiler/refusals.h"
#include "language/protocol.h"
#include "language/scan.h"

/* No check can see what inline assembly does. */
static void admit_assembly(offload_cc_unit *unit) {
  for (uint32_t i = 0; i < unit->interface.kernel_count; i++)
    if (offload_cc_has_assembly(
            LLVMGetNamedFunction(unit->module, unit->interface.kernels[i].name)))
      unit->interface.checks[i].guarded = false;
}

offload_status offload_cc_make_variant(offload_cc_unit *unit, const char *key) {
  const char *formats = strchr(key, OFFLOAD_FORMATS_MARK);
  size_t length = formats ? (size_t)(formats - key) : 0;
  if (formats) key = memcpy(offload_cc_allocate(length + 1, 1), key, length);
  bool plain = strcmp(key, OFFLOAD_PLAIN_VARIANT) == 0;
  bool proved = strcmp(key, OFFLOAD_PROVED_VARIANT) == 0;
  if (!plain && !proved && strcmp(key, OFFLOAD_CHECKED_VARIANT) != 0)
    return offload_fail(OFFLOAD_INVALID, "unknown variant '%s'", key);
  if (formats && unit->interface.kernel_count == 1)
    OFFLOAD_TRY(offload_cc_fix_formats(unit, formats + 1, proved));
  if (!plain) OFFLOAD_TRY(offload_cc_add_checks(unit, proved));
  admit_assembly(unit);
  return unit->without_polls ? OFFLOAD_OK : offload_cc_prepare_polls(unit);
}

/* ---- Variables ---- */

static bool is_shared(LLVMValueRef global) {
  return !LLVMIsDeclaration(global) && !LLVMIsGlobalConstant(global) &&
         offload_cc_space_of(global) == OFFLOAD_CC_GLOBAL;
}

typedef OFFLOAD_LIST(LLVMValueRef) value_list;

static value_list list_shared(LLVMModuleRef module) {
  value_list shared = {0};
  for (LLVMValueRef each = LLVMGetFirstGlobal(module); each; each = LLVMGetNextGlobal(each))
    if (is_shared(each)) OFFLOAD_CC_APPEND(&shared, each);
  return shared;
}

static LLVMValueRef add_addresses(LLVMModuleRef module, LLVMValueRef value) {
  LLVMValueRef addresses = LLVMAddGlobalInAddressSpace(
      module, LLVMTypeOf(value), OFFLOAD_ADDRESSES_VARIABLE, OFFLOAD_CC_GLOBAL);
  LLVMSetInitializer(addresses, value);
  LLVMSetAlignment(addresses, sizeof(uint64_t));
  return addresses;
}

static void reach_through_addresses(LLVMModuleRef module, const value_list *shared) {
  LLVMTypeRef type = LLVMArrayType(LLVMTypeOf(shared->items[0]), (unsigned)shared->count);
  LLVMTypeRef word = LLVMInt32TypeInContext(LLVMGetModuleContext(module));
  LLVMValueRef addresses = add_addresses(module, LLVMConstNull(type));
  LLVMSetExternallyInitialized(addresses, true);
  for (size_t i = 0; i < shared->count; i++) {
    LLVMValueRef indices[] = {LLVMConstNull(word), LLVMConstInt(word, i, false)};
    if (LLVMGetFirstUse(shared->items[i]))
      offload_cc_redirect(shared->items[i], LLVMConstInBoundsGEP2(type, addresses, indices, 2),
                          false);
  }
}

/* ---- Saving and restoring ---- */

void offload_cc_save_program(offload_cc_unit *unit, offload_buffer *saved) {
  value_list shared = list_shared(unit->module);
  bool reachable = true;
  for (size_t i = 0; i < shared.count; i++)
    reachable &= offload_cc_can_redirect(shared.items[i], is_shared);
  if (reachable) {
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(unit->module);
    offload_buffer_add_block(saved, LLVMGetBufferStart(bitcode), LLVMGetBufferSize(bitcode));
    offload_interface_write(&unit->interface, saved);
  }
  if (reachable && shared.count)
    add_addresses(unit->module, LLVMConstArray(LLVMTypeOf(shared.items[0]), shared.items,
                                               (unsigned)shared.count));
  free(shared.items);
}

/* Lets all but one kernel go, once nothing calls them. `kept` may be NULL. */
static void hide_kernels(const offload_cc_unit *unit, LLVMValueRef kept) {
  OFFLOAD_EACH_FUNCTION (function, unit->module)
    if (function != kept && !LLVMIsDeclaration(function))
      LLVMSetLinkage(function, LLVMInternalLinkage);
}

bool offload_cc_keep_variables(offload_cc_unit *unit) {
  if (!LLVMGetNamedGlobal(unit->module, OFFLOAD_ADDRESSES_VARIABLE)) return false;
  hide_kernels(unit, NULL);
  offload_cc_run_passes(unit, "globaldce", NULL);
  unit->interface.kernel_count = 0;
  return true;
}

static offload_status keep_kernel(offload_cc_unit *unit, const offload_signature *signature) {
  OFFLOAD_TRY(offload_interface_add_kernel(&unit->interface, signature));
  hide_kernels(unit, LLVMGetNamedFunction(unit->module, signature->name));
  for (LLVMValueRef each = LLVMGetFirstGlobal(unit->module); each; each = LLVMGetNextGlobal(each))
    if (!LLVMIsDeclaration(each) && LLVMGetLinkage(each) == LLVMExternalLinkage)
      LLVMSetLinkage(each, LLVMInternalLinkage);
  value_list shared = list_shared(unit->module);
  if (shared.count && signature->uses & OFFLOAD_USES_GLOBALS)
    reach_through_addresses(unit->module, &shared);
  free(shared.items);
  return offload_cc_run_passes(unit, "globaldce", NULL);
}

offload_status offload_cc_restore_kernel(offload_cc_unit *unit, const offload_buffer *saved,
                                         const char *kernel) {
  offload_reader reader = {.next = saved->bytes, .left = saved->size};
  offload_buffer bitcode = {0};
  bitcode.bytes = (char *)offload_read_block(&reader, &bitcode.size);
  offload_interface whole = {0};
  OFFLOAD_TRY(offload_interface_read(&whole, &reader));
  const offload_signature *signature = offload_interface_kernel(&whole, kernel);
  if (!signature) return offload_fail(OFFLOAD_INVALID, "%s has no kernel '%s'", unit->name, kernel);
  OFFLOAD_TRY(offload_cc_parse(unit, &bitcode));
  return keep_kernel(unit, signature);
}

/* ---- Foreseeing what targets refuse ---- */

/* Far enough below every target's limit that padding and spills cannot make up the difference. */
enum { MODEST_PRIVATE_BYTES = 256 << 10 };

/* The private memory of a function and of all that it calls. It is more than modest for one that
 * is recursive, or has inline assembly or an indirect call. */
static uint64_t private_bytes(offload_table *known, LLVMValueRef function) {
  static uint64_t immodest = MODEST_PRIVATE_BYTES + 1;
  if (!LLVMIsAFunction(function)) return immodest;
  uint64_t *found = offload_cc_get(known, function);
  if (found) return *found;
  found = offload_cc_allocate(1, sizeof *found);
  *found = immodest; /* until it is known, which is what a recursive call sees */
  offload_cc_put(known, function, found);
  offload_cpu_lowering sizes = {.layout = LLVMGetModuleDataLayout(LLVMGetGlobalParent(function))};
  LLVMValueRef *instructions = offload_cc_instructions(function);
  uint64_t bytes = 0;
  for (LLVMValueRef *each = instructions; *each && bytes < immodest; each++) {
    if (LLVMIsAAllocaInst(*each)) bytes += offload_cpu_slot_bytes(&sizes, *each);
    if (LLVMIsACallInst(*each)) bytes += private_bytes(known, LLVMGetCalledValue(*each));
  }
  free(instructions);
  return *found = bytes;
}

/* CUDA takes no other names. */
static bool has_plain_name(LLVMValueRef value) {
  const char *name = offload_cc_name(value);
  return LLVMGetLinkage(value) != LLVMExternalLinkage || LLVMIsDeclaration(value) ||
         !name[strspn(name, OFFLOAD_IDENTIFIER_LETTERS)];
}

static bool lacks_builtin(const offload_cc_unit *unit) {
  LLVMModuleRef linked = offload_cc_try_builtins(unit);
  OFFLOAD_EACH_FUNCTION (function, unit->module)
    if (!linked || offload_cc_is_missing(linked, function)) return true;
  return false;
}

bool offload_cc_may_be_refused(const offload_cc_unit *unit) {
  offload_table known = {0};
  OFFLOAD_EACH_FUNCTION (function, unit->module)
    if (private_bytes(&known, function) > MODEST_PRIVATE_BYTES || !has_plain_name(function))
      return true;
  for (LLVMValueRef each = LLVMGetFirstGlobal(unit->module); each; each = LLVMGetNextGlobal(each))
    if (!has_plain_name(each)) return true;
  return lacks_builtin(unit);
}
