/* A summary may come from a bundle, so any bytes must be safe to read and to evaluate. */
#include "core/launch/pattern.h"
#include "core/launch/proof.h"

typedef struct launch {
  uint64_t size, numbers[2];
  uint32_t global[3];
  uint8_t group[3], guard;
} launch;

static void evaluate(const offload_buffer *stored, const launch *given) {
  static const offload_parameter parameters[] = {{.space = OFFLOAD_GLOBAL_POINTER},
                                                 {.offset = 24, .size = 16}};
  static const offload_signature signature = {"k", parameters, 2, .argument_bytes = 40};
  uint64_t words[] = {8, 0, given->size, given->numbers[0], given->numbers[1]};
  const unsigned char *arguments = (const unsigned char *)words;
  offload_checks checks = {.summary = *stored};
  offload_kernel kernel = {.signature = &signature, .checks = &checks};
  offload_range range = {.dimensions = 3};
  for (int axis = 0; axis < 3; axis++) {
    range.global[axis] = given->global[axis] % (axis ? 1U << 15 : UINT32_MAX) + (uint64_t)1;
    range.group[axis] = given->group[axis] + 1U;
  }
  for (int round = 0; round < 2; round++, words[3]++)
    offload_prove(&kernel, &range, arguments, &(offload_fault_record){0});
  offload_pattern pattern;
  if (offload_find_pattern(&kernel, &range, arguments, 0, &pattern))
    offload_own_element_size(&pattern, &range);
  offload_overwrites(&kernel, &range, arguments, 0);
  offload_summary_free(&kernel.summary);
  free(kernel.prover);
}

/* Few inputs have a sound frame and indices, so this makes those from the bytes too. */
static void evaluate_mended(const uint8_t *data, size_t size, const launch *given) {
  offload_term terms[64] = {{.width = 64}};
  offload_summary_access accesses[2] = {0};
  uint32_t count = 1;
  for (; count < OFFLOAD_LENGTH(terms) && size >= sizeof *terms; count++, size -= sizeof *terms) {
    offload_term *term = memcpy(&terms[count], data + (count - 1) * sizeof *terms, sizeof *terms);
    term->operation %= OFFLOAD_TERM_OPERATIONS;
    term->width = term->width % 64 + 1;
    term->a %= count, term->b %= count, term->c %= count;
    if (term->operation != OFFLOAD_TERM_CONSTANT) term->detail &= 63;
  }
  for (uint32_t i = 0; i < OFFLOAD_LENGTH(accesses); i++) {
    offload_term_id offset = (count - 1) >> i, guard = given->guard % count;
    accesses[i] = (offload_summary_access){0, 0, 4, 0, OFFLOAD_WRITE, offset, guard, offset, guard};
  }
  offload_summary summary = {terms, accesses, (uint8_t[]){1, 0}, count, 2, 2, 0, count, true};
  offload_buffer stored = {0};
  offload_summary_write(&summary, &stored);
  evaluate(&stored, given);
  offload_buffer_free(&stored);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  launch given;
  if (size < sizeof given) return 0;
  memcpy(&given, data, sizeof given);
  data += sizeof given;
  size -= sizeof given;
  evaluate(&(offload_buffer){.bytes = (char *)data, .size = size}, &given);
  evaluate_mended(data, size, &given);
  return 0;
}
