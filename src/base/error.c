#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/label.h"

static _Thread_local char message[OFFLOAD_MESSAGE_BYTES];

const char *offload_error_message(void) { return message; }

offload_status offload_fail(offload_status status, const char *format, ...) {
  char text[sizeof message]; /* the arguments may point into `message` */
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  if (length >= (int)sizeof text) memcpy(text + sizeof text - 4, "...", 4);
  offload_show_labels(text);
  memcpy(message, text, strlen(text) + 1);
  return status;
}

offload_status offload_fail_errno(const char *format, ...) {
  int number = errno;
  char text[4096], reason[128];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  offload_status status = number == ENOMEM   ? OFFLOAD_NO_MEMORY
                          : number == ENOENT ? OFFLOAD_NOT_FOUND
                                             : OFFLOAD_FAILED;
  return offload_fail(status, "%s: %s", text, strerror_r(number, reason, sizeof reason));
}
