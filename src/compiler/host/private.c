/* Moving private arrays off the stack, into the storage that the plugin provides.
 *
 * An array that is only ever accessed as elements of one size is interleaved: element k of
 * all work-items stands together, so one index for all lanes is one vector access. Any other
 * lies whole in its work-item's own part. */
#include <stdlib.h>

#include "compiler/host/lowering.h"

enum { LARGEST_INTERLEAVED = 16 << 10, MOST_SPELT_OUT = 64 };

typedef struct private_array {
  const offload_cpu_lowering *lowering;
  LLVMValueRef slot, function;
  uint64_t element_bytes, place;
} private_array;

uint64_t offload_cpu_slot_bytes(const offload_cpu_lowering *lowering, LLVMValueRef slot) {
  LLVMValueRef count = LLVMGetOperand(slot, 0);
  uint64_t bytes = LLVMABISizeOfType(lowering->layout, LLVMGetAllocatedType(slot));
  if (!LLVMIsAConstantInt(count) || bytes > OFFLOAD_HOST_MAX_PRIVATE ||
      LLVMConstIntGetZExtValue(count) > OFFLOAD_HOST_MAX_PRIVATE)
    return (uint64_t)OFFLOAD_HOST_MAX_PRIVATE + 1;
  return bytes * LLVMConstIntGetZExtValue(count);
}

static bool is_derived(LLVMValueRef user) {
  return LLVMIsAGetElementPtrInst(user) || LLVMIsAAddrSpaceCastInst(user);
}

/* The forms that initialisers take. */
static bool is_initialiser(const private_array *array, LLVMValueRef user) {
  bool copies = offload_cc_calls(user, "llvm.memcpy");
  if (!copies && !offload_cc_calls(user, "llvm.memset")) return false;
  LLVMValueRef source = LLVMGetOperand(user, 1);
  return LLVMGetOperand(user, 0) == array->slot && LLVMIsAConstantInt(LLVMGetOperand(user, 2)) &&
         (copies ? source != array->slot : LLVMIsNull(source));
}

static uint64_t initialised_bytes(LLVMValueRef initialiser) {
  return LLVMConstIntGetZExtValue(LLVMGetOperand(initialiser, 2));
}

static bool moves_elements(private_array *array, LLVMValueRef access, LLVMValueRef address) {
  if (!offload_cc_is_access(access) || offload_cc_is_individual(access) ||
      (LLVMIsAStoreInst(access) && LLVMGetOperand(access, 0) == address))
    return false;
  LLVMTypeRef element = offload_cc_component_type(offload_cc_accessed_type(access));
  LLVMTypeKind kind = LLVMGetTypeKind(element);
  uint64_t bytes = LLVMABISizeOfType(array->lowering->layout, element);
  if (!array->element_bytes) array->element_bytes = bytes;
  return kind != LLVMStructTypeKind && kind != LLVMArrayTypeKind && bytes <= 8 &&
         element != array->lowering->bit && bytes == array->element_bytes &&
         LLVMGetAlignment(access) >= bytes;
}

static bool has_regular_uses(private_array *array, LLVMValueRef address) {
  for (LLVMUseRef use = LLVMGetFirstUse(address); use; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    if (address == array->slot && is_initialiser(array, user)) continue;
    if (!(is_derived(user) ? has_regular_uses(array, user) : moves_elements(array, user, address)))
      return false;
  }
  return true;
}

static bool can_interleave(private_array *array) {
  if (offload_cpu_slot_bytes(array->lowering, array->slot) > LARGEST_INTERLEAVED ||
      !has_regular_uses(array, array->slot) || !array->element_bytes ||
      LLVMGetAlignment(array->slot) < array->element_bytes)
    return false;
  for (LLVMUseRef use = LLVMGetFirstUse(array->slot); use; use = LLVMGetNextUse(use)) {
    if (!is_initialiser(array, LLVMGetUser(use))) continue;
    uint64_t bytes = initialised_bytes(LLVMGetUser(use));
    if (bytes % array->element_bytes || bytes / array->element_bytes > MOST_SPELT_OUT) return false;
  }
  return true;
}

static LLVMValueRef element_address(const private_array *array, LLVMTypeRef type,
                                    LLVMValueRef offset, uint64_t index) {
  const offload_cpu_lowering *lowering = array->lowering;
  LLVMValueRef start = offload_cpu_size(lowering, array->place + index * array->element_bytes);
  return offload_cpu_item_address(lowering, array->function, type,
                                  LLVMBuildAdd(lowering->builder, offset, start, ""));
}

static void spell_out(const private_array *array, LLVMValueRef initialiser) {
  const offload_cpu_lowering *lowering = array->lowering;
  LLVMBuilderRef builder = lowering->builder;
  LLVMTypeRef type = LLVMIntTypeInContext(lowering->unit->context, 8 * array->element_bytes);
  for (uint64_t i = 0; i < initialised_bytes(initialiser) / array->element_bytes; i++) {
    LLVMValueRef value = LLVMConstNull(type);
    if (offload_cc_calls(initialiser, "llvm.memcpy")) {
      LLVMValueRef from = offload_cc_offset(builder, LLVMGetOperand(initialiser, 1),
                                            offload_cpu_size(lowering, i * array->element_bytes));
      value = LLVMBuildLoad2(builder, type, from, "");
      LLVMSetAlignment(value, 1);
    }
    LLVMBuildStore(builder, value, element_address(array, type, offload_cpu_size(lowering, 0), i));
  }
}

static void move_access(const private_array *array, LLVMValueRef access) {
  const offload_cpu_lowering *lowering = array->lowering;
  LLVMBuilderRef builder = lowering->builder;
  LLVMTypeRef type = offload_cc_accessed_type(access), element = offload_cc_component_type(type);
  LLVMValueRef offset =
      LLVMBuildPtrToInt(builder, offload_cc_accessed_address(access), lowering->size, "");
  LLVMValueRef loaded = LLVMGetUndef(type);
  for (unsigned i = 0; i < offload_cc_components(type); i++) {
    LLVMValueRef address = element_address(array, element, offset, i);
    if (LLVMIsAStoreInst(access))
      LLVMBuildStore(builder, offload_cc_component(builder, LLVMGetOperand(access, 0), i), address);
    else
      loaded = offload_cc_with_component(builder, loaded, i,
                                         LLVMBuildLoad2(builder, element, address, ""));
  }
  if (LLVMIsALoadInst(access)) LLVMReplaceAllUsesWith(access, loaded);
}

/* The array's own address becomes null, which turns those derived from it into offsets.
 * New uses go to the front of the list, so this does not meet them. */
static void move_uses(const private_array *array, LLVMValueRef address) {
  for (LLVMUseRef use = LLVMGetFirstUse(address); use;) {
    LLVMValueRef user = LLVMGetUser(use);
    use = LLVMGetNextUse(use);
    if (is_derived(user)) {
      if (LLVMIsAGetElementPtrInst(user)) LLVMSetIsInBounds(user, false);
      move_uses(array, user);
      continue;
    }
    LLVMPositionBuilderBefore(array->lowering->builder, user);
    (offload_cc_is_access(user) ? move_access : spell_out)(array, user);
    LLVMInstructionEraseFromParent(user);
  }
}

static uint64_t take_room(const offload_cpu_lowering *lowering, offload_cpu_kernel *kernel,
                          LLVMValueRef slot, uint64_t alignment) {
  uint64_t place = offload_host_round_up(kernel->item_bytes, alignment);
  kernel->item_bytes = place + offload_cpu_slot_bytes(lowering, slot);
  return place;
}

static void replace_slot(LLVMValueRef slot, LLVMValueRef address) {
  offload_cc_replace(slot, address);
}

offload_status offload_cpu_place_private(offload_cpu_lowering *lowering,
                                         offload_cpu_kernel *kernel) {
  LLVMValueRef *instructions = offload_cc_instructions(kernel->item);
  size_t count = 0, interleaved = 0;
  for (LLVMValueRef *each = instructions; *each; each++)
    if (LLVMIsAAllocaInst(*each)) instructions[count++] = *each;
  private_array *arrays = offload_cc_allocate(count, sizeof *arrays);
  LLVMValueRef memory = LLVMGetParam(kernel->item, OFFLOAD_CPU_PRIVATE_MEMORY);
  uint64_t strictest = 1;
  for (size_t i = 0; i < count; i++) {
    LLVMValueRef slot = instructions[i];
    arrays[interleaved] = (private_array){lowering, slot, kernel->item, 0, 0};
    if (can_interleave(&arrays[interleaved])) {
      interleaved++;
      continue;
    }
    if (LLVMGetAlignment(slot) > strictest) strictest = LLVMGetAlignment(slot);
    uint64_t place = take_room(lowering, kernel, slot, LLVMGetAlignment(slot));
    LLVMPositionBuilderBefore(lowering->builder, slot);
    replace_slot(slot,
                 offload_cc_offset(lowering->builder, memory, offload_cpu_size(lowering, place)));
  }
  kernel->item_bytes = kernel->private_bytes = offload_host_round_up(kernel->item_bytes, strictest);
  for (private_array *array = arrays; array < arrays + interleaved; array++) {
    array->place = take_room(lowering, kernel, array->slot, array->element_bytes);
    move_uses(array, array->slot);
    replace_slot(array->slot, LLVMConstNull(LLVMTypeOf(array->slot)));
  }
  free(arrays);
  free(instructions);
  if (kernel->item_bytes <= OFFLOAD_HOST_MAX_PRIVATE) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_COMPILE_FAILED,
                      "%s: kernel '%s' needs more than the %d MiB of private memory that a "
                      "work-item may have",
                      lowering->unit->name, kernel->signature->name,
                      OFFLOAD_HOST_MAX_PRIVATE >> 20);
}

LLVMValueRef offload_cpu_item_address(const offload_cpu_lowering *lowering, LLVMValueRef function,
                                      LLVMTypeRef type, LLVMValueRef place) {
  LLVMBuilderRef builder = lowering->builder;
  LLVMValueRef start =
      LLVMBuildMul(builder, LLVMGetParam(function, OFFLOAD_CPU_CAPACITY), place, "");
  LLVMValueRef all = offload_cc_offset(builder, LLVMGetParam(function, OFFLOAD_CPU_STORAGE), start);
  LLVMValueRef item = LLVMGetParam(function, OFFLOAD_CPU_ITEM);
  return LLVMBuildGEP2(builder, type, all, &item, 1, "");
}
