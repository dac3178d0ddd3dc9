#include "language/spirv.h"

enum { MAX_BOUND = 4194303 }; /* the specification's universal limit */

offload_status offload_spirv_damaged(void) {
  return offload_fail(OFFLOAD_INVALID, "the module is truncated or damaged");
}

offload_status offload_spirv_open(const void *bytes, size_t size, offload_spirv *module) {
  const uint32_t *words = bytes;
  size_t count = size / sizeof *words;
  if (size % sizeof *words || count < OFFLOAD_SPIRV_HEADER_WORDS || words[0] != SpvMagicNumber)
    return offload_spirv_damaged();
  *module = (offload_spirv){words + OFFLOAD_SPIRV_HEADER_WORDS, words + count,
                            words[OFFLOAD_SPIRV_BOUND_WORD]};
  if (module->bound > MAX_BOUND)
    return offload_fail(OFFLOAD_INVALID, "the module has more than %d ids", MAX_BOUND);
  OFFLOAD_SPIRV_EACH (at, module->first, module->end)
    if (!spirv_length(at) || spirv_length(at) > module->end - at) return offload_spirv_damaged();
  return OFFLOAD_OK;
}

void offload_make_spirv_native(offload_buffer *module) {
  uint32_t *words = (uint32_t *)(void *)module->bytes;
  if (words[0] == SpvMagicNumber) return;
  for (size_t i = 0; i < module->size / sizeof *words; i++) words[i] = __builtin_bswap32(words[i]);
}
