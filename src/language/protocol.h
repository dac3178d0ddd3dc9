/* What offload-cc writes to its standard output under --reply: the version and a
 * status as 32-bit integers, then either a message, or an interface and the image
 * as a block. Diagnostics go to its standard error. The reply stands alone because
 * an application that reaps children takes the exit status away. */
#ifndef OFFLOAD_LANGUAGE_PROTOCOL_H
#define OFFLOAD_LANGUAGE_PROTOCOL_H

enum {
  OFFLOAD_REPLY_VERSION = 0x43430002,
  OFFLOAD_MAX_SOURCE_BYTES = 16 << 20, /* with its headers */
  OFFLOAD_MAX_PROGRAM_BYTES = 256 << 20
};

#endif
