/* Checking a script's values against a kernel, and making a launch of them. */
#ifndef OFFLOAD_CORE_LAUNCH_LAUNCH_H
#define OFFLOAD_CORE_LAUNCH_LAUNCH_H

#include "core/memory/array.h"
#include "core/program/program.h"

typedef enum offload_value_kind {
  OFFLOAD_VALUE_NUMBER,
  OFFLOAD_VALUE_ARRAY,
  OFFLOAD_VALUE_NULL,
  OFFLOAD_VALUE_SCRATCH,
  OFFLOAD_VALUE_BYTES,
  OFFLOAD_VALUE_STRUCT, /* a table of named fields; its `bytes` are an offload_entry */
  OFFLOAD_VALUE_LIST,   /* a vector or a range */
  OFFLOAD_VALUE_OTHER   /* suits nothing; `description` says what it is */
} offload_value_kind;

/* An argument or a range as a script gave it, before any kernel has judged it.
 * It borrows its array and its bytes; a description is a constant. */
typedef struct offload_value {
  offload_value_kind kind;
  union {
    offload_number number;
    offload_array *array;
    uint64_t scratch;
    struct {
      const void *data;
      size_t size;
    } bytes;
    struct {
      uint32_t count, group_count, offset_count;
      offload_number items[16], group[3], offset[3];
    } list;
    const char *description;
  };
} offload_value;

#define OFFLOAD_EMPTY_TABLE "an empty table" /* its description */

/* Whether it is a list of two, as a complex number is. */
static inline bool offload_value_is_pair(const offload_value *value) {
  return value->kind == OFFLOAD_VALUE_LIST && value->list.count == 2 && !value->list.group_count &&
         !value->list.offset_count;
}

/* "f32[4]", "the number 2.5", "a table of 3 numbers". */
offload_text offload_value_text(const offload_value *value);

/* The size of scratch for `count` elements of `unit` bytes. */
offload_status offload_scratch_bytes(offload_number count, size_t unit, uint64_t *bytes);

/* Fails, giving the signature, unless the kernel takes `count` arguments. */
offload_status offload_check_argument_count(const offload_kernel *kernel, size_t count);

/* Converts the value by the parameter's type into its place in `arguments`, which is
 * aligned to 8 bytes. `index` counts from 0. The error names kernel and parameter. */
offload_status offload_set_argument(const offload_kernel *kernel, uint32_t index,
                                    const offload_value *value, unsigned char *arguments);

static inline bool offload_is_aligned(const offload_array *array,
                                      const offload_parameter *parameter) {
  return parameter->alignment < 2 ||
         !((array->block->memory.address + array->offset) & (parameter->alignment - 1));
}

/* Whether the array's rows line up with the vectors or structs that the parameter points to. */
bool offload_rows_suit(const offload_array *array, const offload_parameter *parameter);

/* True only for an array that offload_set_argument would take for a pointer parameter. */
static inline bool offload_plainly_suits(const offload_array *array, const offload_kernel *kernel,
                                         const offload_parameter *parameter) {
  return array->type == parameter->type && array->device == kernel->device && array->contiguous &&
         !array->block->revoked && offload_is_aligned(array, parameter) &&
         (parameter->lanes == 1 || offload_rows_suit(array, parameter));
}

static inline uint64_t offload_count_items(const offload_range *range) {
  return range->global[0] * range->global[1] * range->global[2];
}

static inline bool offload_has_offset(const offload_value *range) {
  return range->kind == OFFLOAD_VALUE_LIST && range->list.offset_count;
}

/* Checks a range's offset, and replaces `kernel` by a borrowed sibling that takes it, unless it is
 * zero. The next function then sets it among that kernel's arguments. */
offload_status offload_kernel_for_offset(const offload_value *range, offload_kernel **kernel);
void offload_set_offset(const offload_kernel *kernel, const offload_value *range,
                        unsigned char *arguments);

/* Checks a range against the kernel and its device, and picks the group if it has none. For a
 * kernel that is not built the result is provisional. */
offload_status offload_check_range(offload_kernel *kernel, const offload_value *value,
                                   offload_range *range);

/* The same, but it first builds the kernel. */
offload_status offload_set_range(offload_kernel *kernel, const offload_value *value,
                                 offload_range *range);

/* Whether the kernel makes no access that is not checked or proved. */
bool offload_is_guarded(const offload_kernel *kernel);

/* Checks what depends on all arguments together, chooses the variant, and adds its hidden
 * arguments. The command borrows them, and is OFFLOAD_NOTHING for an empty range. It has no
 * function if the kernel is not built, or if it is certain to fault. Submitting it then fails, so a
 * graph may pass through such a state as its params are set one by one. */
offload_status offload_make_launch(offload_kernel *kernel, const offload_range *range,
                                   unsigned char *arguments, offload_command *command);

/* Submits a launch of `kernel`, a copy or a fill, in order with all that it touches.
 * OFFLOAD_NOTHING does nothing. A kernel that calls the host is served until it ends. */
offload_status offload_submit(offload_queue *queue, const offload_command *command,
                              offload_kernel *kernel);

/* "step(global float *out, int n)", cut to fit. */
void offload_signature_text(const offload_signature *signature, char *text, size_t size);

/* "global", "constant", "local", or "private" for a value. */
const char *offload_space_name(offload_space space);

/* The span of a global or constant pointer parameter, else NULL. */
static inline const offload_span *offload_argument_span(const offload_parameter *parameter,
                                                        const unsigned char *arguments) {
  bool pointer =
      parameter->space == OFFLOAD_GLOBAL_POINTER || parameter->space == OFFLOAD_CONSTANT_POINTER;
  return pointer ? (const offload_span *)(arguments + parameter->offset) : NULL;
}

#endif
