/* Where in an array each work-item of a launch reads and writes, as far as its summary tells. */
#ifndef OFFLOAD_CORE_LAUNCH_PATTERN_H
#define OFFLOAD_CORE_LAUNCH_PATTERN_H

#include "core/program/program.h"

/* The work-item with the global ids x, y and z touches only the bytes from `begin` to before `end`,
 * counted from x * step[0] + y * step[1] + z * step[2]. For floats, `a[x]` has the step 4, and the
 * bytes from 0 to 4. `a[x - 1] + a[x + 1]` has those from -4 to 8. */
typedef struct offload_pattern {
  int64_t step[3]; /* 0 along an axis of one work-item */
  int64_t begin, end;
  uint64_t
      items[3];    /* the range, or less where a guard keeps a row's last work-items off the next */
  uint32_t access; /* an offload_access, or 0 if the launch never touches the array */
} offload_pattern;

/* In these, `parameter` is the number of a pointer parameter, and the range is not empty. */

/* Returns false if the kernel has an access to the parameter that its summary does not describe.
 * The pattern says nothing about whether the accesses stay inside the array. */
bool offload_find_pattern(offload_kernel *kernel, const offload_range *range,
                          const unsigned char *arguments, uint32_t parameter,
                          offload_pattern *pattern);

/* Whether the kernel's patterns may depend on these bytes of its arguments. */
bool offload_steers_patterns(offload_kernel *kernel, uint32_t offset, uint32_t size);

/* If each work-item touches only its own element of an array that is laid out like the range, this
 * gives that element's size in bytes. Otherwise it gives 0. */
uint64_t offload_own_element_size(const offload_pattern *pattern, const offload_range *range);

/* Whether a launch that runs to its end is certain to write every byte of the parameter's span, and
 * to read nothing in its block. */
bool offload_overwrites(offload_kernel *kernel, const offload_range *range,
                        const unsigned char *arguments, uint32_t parameter);

#endif
