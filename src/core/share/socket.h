/* Passing descriptors over a Unix socket, between processes of one user.
 *
 * An importer connects and sends a request. The exporter replies with one byte and the descriptor,
 * or with none for a token that it does not know. The socket's name is abstract, so no file is
 * ever left behind. */
#ifndef OFFLOAD_CORE_SHARE_SOCKET_H
#define OFFLOAD_CORE_SHARE_SOCKET_H

#include "core/share/handle.h"

typedef enum offload_wanted { OFFLOAD_WANTS_LEDGER, OFFLOAD_WANTS_NATIVE } offload_wanted;

typedef struct offload_request {
  offload_token token;
  uint64_t wanted;
} offload_request;

/* ---- The exporter's side ---- */

offload_status offload_socket_listen(offload_token server, int *listener);

/* A connection of this user's that has sent its request, else -1. */
int offload_socket_accept(int listener, offload_request *request);

/* Never blocks. A `descriptor` of -1 stands for none. */
void offload_socket_reply(int connection, int descriptor);

/* ---- The importer's side ---- */

typedef enum offload_answer {
  OFFLOAD_ANSWERED,
  OFFLOAD_NO_LISTENER,
  OFFLOAD_SILENT
} offload_answer;

/* Waits for about a second at most. */
offload_status offload_socket_ask(const offload_export_address *address, offload_wanted wanted,
                                  offload_answer *answer, int *descriptor);

#endif
