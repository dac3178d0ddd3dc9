/* Walking a SPIR-V module. An instruction is a pointer to its first word, and NULL reads as an
 * instruction with no opcode and no operands. */
#ifndef OFFLOAD_LANGUAGE_SPIRV_H
#define OFFLOAD_LANGUAGE_SPIRV_H

#include <spirv/unified1/spirv.h>
#include <string.h>

#include "base/buffer.h"

enum { OFFLOAD_SPIRV_HEADER_WORDS = 5, OFFLOAD_SPIRV_BOUND_WORD = 3 };

typedef struct offload_spirv {
  const uint32_t *first, *end; /* the instructions */
  uint32_t bound;              /* every valid id is below it */
} offload_spirv;

/* Checks the header, and that the instructions fill the module exactly. `bytes` is in the host's
 * byte order and aligned to 4 bytes, and must outlive `module`. */
offload_status offload_spirv_open(const void *bytes, size_t size, offload_spirv *module);

/* Fails, saying that the module is truncated or damaged. */
offload_status offload_spirv_damaged(void);

/* Swaps a module that was written with the other byte order. */
void offload_make_spirv_native(offload_buffer *module);

static inline uint32_t spirv_opcode(const uint32_t *at) { return at ? *at & SpvOpCodeMask : 0; }
static inline uint32_t spirv_length(const uint32_t *at) {
  return at ? *at >> SpvWordCountShift : 0;
}

/* Operands count from 1. Past the instruction's end they are 0, which is no id. */
static inline uint32_t spirv_operand(const uint32_t *at, uint32_t index) {
  return index < spirv_length(at) ? at[index] : 0;
}

/* The string that starts at an operand; "" unless it ends within the instruction. */
static inline const char *spirv_string(const uint32_t *at, uint32_t index) {
  uint32_t words = spirv_length(at);
  bool ends = index < words && memchr(at + index, 0, (words - index) * sizeof *at);
  return ends ? (const char *)(at + index) : "";
}

#define OFFLOAD_SPIRV_EACH(at, first, end)                                                         \
  for (const uint32_t *(at) = (first); (at) < (end); (at) += spirv_length(at))

#endif
