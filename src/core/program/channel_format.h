/* Turning a kernel's printf record into text. */
#ifndef OFFLOAD_CORE_PROGRAM_CHANNEL_FORMAT_H
#define OFFLOAD_CORE_PROGRAM_CHANNEL_FORMAT_H

#include "base/buffer.h"
#include "language/channel_layout.h"

/* `items` are the words of a record after its length; they need not be well formed. A
 * conversion that is invalid, or that does not suit its argument, is copied as it stands. */
void offload_format_record(offload_buffer *text, const offload_word *items, size_t count);

#endif
