/* zlib, loaded on first use. */
#ifndef OFFLOAD_CORE_FILES_ZLIB_H
#define OFFLOAD_CORE_FILES_ZLIB_H

#define ZLIB_CONST
#include <zlib.h>

#include "base/error.h"

#define OFFLOAD_ZLIB_CALLS(X)                                                                      \
  X(crc32_z) X(inflateInit2_) X(inflate) X(inflateEnd) X(deflateInit2_) X(deflate) X(deflateEnd)
#define OFFLOAD_ZLIB_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */

typedef struct offload_zlib {
  OFFLOAD_ZLIB_CALLS(OFFLOAD_ZLIB_MEMBER)
} offload_zlib;

offload_status offload_load_zlib(offload_zlib *zlib);

#endif
