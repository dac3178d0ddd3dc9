/* Loads and stores of OpenCL vectors. Memory has each work-item's components together, and a
 * widened value has each component's lanes together, so an access transposes. */
#include "compiler/host/widen.h"

enum { MOST_ELEMENTS = OFFLOAD_CPU_MOST_COMPONENTS * OFFLOAD_HOST_MAX_LANES };

/* Elements first, first + step, ... of the two vectors laid end to end. */
static LLVMValueRef pick(const offload_cpu_widener *widener, LLVMValueRef low, LLVMValueRef high,
                         unsigned first, unsigned step, unsigned count) {
  LLVMValueRef picks[MOST_ELEMENTS];
  for (unsigned i = 0; i < count; i++)
    picks[i] = offload_cc_constant(widener->lowering->word, first + i * step);
  return LLVMBuildShuffleVector(widener->builder, low, high, LLVMConstVector(picks, count), "");
}

static LLVMValueRef zip(const offload_cpu_widener *widener, LLVMValueRef even, LLVMValueRef odd,
                        unsigned first) {
  LLVMValueRef picks[OFFLOAD_HOST_MAX_LANES];
  for (unsigned i = 0; i < widener->lanes; i++)
    picks[i] = offload_cc_constant(widener->lowering->word, first + i / 2 + i % 2 * widener->lanes);
  return LLVMBuildShuffleVector(widener->builder, even, odd, LLVMConstVector(picks, widener->lanes),
                                "");
}

/* Joins a power of two of vectors, and overwrites the list. */
static LLVMValueRef concatenate(const offload_cpu_widener *widener, LLVMValueRef *list,
                                unsigned count) {
  for (; count > 1; count /= 2) {
    unsigned length = 2 * LLVMGetVectorSize(LLVMTypeOf(list[0]));
    for (size_t i = 0; i < count / 2; i++)
      list[i] = pick(widener, list[2 * i], list[2 * i + 1], 0, 1, length);
  }
  return list[0];
}

/* Each round parts even elements from odd, which takes one instruction for each register. */
void offload_cpu_unpack(const offload_cpu_widener *widener, LLVMValueRef packed,
                        offload_cpu_wide *result) {
  unsigned lanes = widener->lanes, count = 0;
  for (unsigned first = 0; first < LLVMGetVectorSize(LLVMTypeOf(packed)); first += lanes)
    result->parts[count++] = pick(widener, packed, packed, first, 1, lanes);
  for (unsigned round = 1; round < count; round *= 2) {
    const offload_cpu_wide old = *result;
    for (unsigned i = 0; i < count; i++) {
      const LLVMValueRef *pair = &old.parts[2 * i % count];
      result->parts[i] = pick(widener, pair[0], pair[1], 2 * i / count, 2, lanes);
    }
  }
}

static unsigned padded_components(LLVMTypeRef type) {
  return offload_cc_components(type) + (offload_cc_components(type) == 3);
}

LLVMValueRef offload_cpu_pack(offload_cpu_widener *widener, LLVMValueRef value) {
  unsigned count = padded_components(LLVMTypeOf(value));
  offload_cpu_wide rows = {0};
  for (unsigned i = 0; i < count; i++)
    rows.parts[i] = offload_cpu_part(widener, value, i % offload_cc_components(LLVMTypeOf(value)));
  for (unsigned round = 1; round < count; round *= 2) {
    const offload_cpu_wide old = rows;
    for (unsigned i = 0; i < count; i++)
      rows.parts[i] =
          zip(widener, old.parts[i / 2], old.parts[(count + i) / 2], i % 2 * widener->lanes / 2);
  }
  return concatenate(widener, rows.parts, count);
}

bool offload_cpu_can_pack(LLVMTypeRef type) {
  unsigned count = padded_components(type);
  return count > 1 && (count & (count - 1)) == 0;
}

/* An inactive lane goes to a spare place, which saves a branch for each. */
void offload_cpu_access_each_vector(offload_cpu_widener *widener, LLVMValueRef access,
                                    offload_cpu_wide *result) {
  LLVMBuilderRef builder = widener->builder;
  LLVMTypeRef type = offload_cc_accessed_type(access);
  LLVMValueRef address = offload_cc_accessed_address(access);
  LLVMValueRef spare =
      LLVMBuildPointerCast(builder, offload_cc_variable(builder, type), LLVMTypeOf(address), "");
  LLVMValueRef places =
      LLVMBuildSelect(builder, widener->mask, offload_cpu_part(widener, address, 0),
                      offload_cpu_splat(widener, spare), "");
  LLVMValueRef packed =
      LLVMIsAStoreInst(access) ? offload_cpu_pack(widener, LLVMGetOperand(access, 0)) : NULL;
  LLVMValueRef loaded[OFFLOAD_HOST_MAX_LANES] = {0};
  unsigned count = offload_cc_components(type), padded = padded_components(type);
  for (unsigned lane = 0; lane < widener->lanes; lane++) {
    LLVMValueRef place = offload_cc_component(builder, places, lane);
    LLVMValueRef made =
        packed
            ? LLVMBuildStore(builder, pick(widener, packed, packed, lane * padded, 1, count), place)
            : LLVMBuildLoad2(builder, type, place, "");
    LLVMSetAlignment(made, 1);
    if (!packed) loaded[lane] = count == padded ? made : pick(widener, made, made, 0, 1, padded);
  }
  if (packed) return;
  offload_cpu_unpack(widener, concatenate(widener, loaded, widener->lanes), result);
  if (count < padded) result->parts[count] = NULL;
}
