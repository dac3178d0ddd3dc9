/* The string that names a shared array or event.
 *
 * It is "offload1-", where 1 is the version, and then in hexadecimal the fields
 * below and their hash. */
#ifndef OFFLOAD_CORE_SHARE_HANDLE_H
#define OFFLOAD_CORE_SHARE_HANDLE_H

#include "core/memory/array.h"

#define OFFLOAD_HANDLE_BYTES 1536 /* the longest handle, with its NUL */

/* No later export and no other process has the same. */
typedef struct offload_token {
  uint64_t words[2];
} offload_token;

static inline bool offload_same_token(offload_token a, offload_token b) {
  return a.words[0] == b.words[0] && a.words[1] == b.words[1];
}

offload_status offload_make_token(offload_token *token);

/* Where to find an export. */
typedef struct offload_export_address {
  offload_token token;
  offload_token server; /* names the exporter's socket and its ledger */
  uint32_t process, descriptor;
  uint64_t inode; /* the ledger's, like the descriptor */
  uint32_t entry;
} offload_export_address;

typedef struct offload_share_handle {
  offload_export_address address;
  char backend[32];
  bool is_event;
  /* Of an array. */
  offload_type type;
  uint64_t offset;
  uint32_t rank;
  offload_axis axes[OFFLOAD_MAX_RANK];
} offload_share_handle;

offload_status offload_write_handle(const offload_share_handle *handle,
                                    char text[OFFLOAD_HANDLE_BYTES]);

/* Takes any bytes. White space around the handle and a byte order mark are ignored. */
offload_status offload_parse_handle(const char *text, size_t size, offload_share_handle *handle);

#endif
