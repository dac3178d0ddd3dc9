/* Passing failures up. Every function that can fail returns an offload_status,
 * with the cause in offload_error_message(). */
#ifndef OFFLOAD_BASE_ERROR_H
#define OFFLOAD_BASE_ERROR_H

#include <offload_plugin.h>

/* Longer messages are cut, and end in "...". */
#define OFFLOAD_MESSAGE_BYTES 16384

#define OFFLOAD_TRY(call)                                                                          \
  do {                                                                                             \
    offload_status tried_ = (call);                                                                \
    if (__builtin_expect(tried_ != OFFLOAD_OK, 0)) return tried_;                                  \
  } while (0)

#define OFFLOAD_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

static inline offload_status offload_out_of_memory(void) {
  offload_fail(OFFLOAD_NO_MEMORY, "out of host memory");
  return OFFLOAD_NO_MEMORY;
}

/* Fails with "<formatted text>: <what errno says>". */
offload_status offload_fail_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
