#include "core/files/zlib.h"

#include "base/system.h"

#define SYMBOL(name) {#name, offsetof(offload_zlib, name), false},

offload_status offload_load_zlib(offload_zlib *zlib) {
  static const offload_symbol symbols[] = {OFFLOAD_ZLIB_CALLS(SYMBOL)};
  if (zlib->deflateEnd) return OFFLOAD_OK;
  offload_status status = offload_load_library((const char *const[]){"libz.so.1", NULL}, symbols,
                                               OFFLOAD_LENGTH(symbols), zlib, NULL);
  return status == OFFLOAD_OK
             ? status
             : offload_fail(status, ".npz files need zlib: %s", offload_error_message());
}
