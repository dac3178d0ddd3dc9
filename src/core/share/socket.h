/* Passing descriptors over a Unix socket, between processes of one user.
 *
 * An importer connects and sends a token. The exporter replies with one byte, and
 * with the ledger's descriptor and then the plugin's, or with none for a token that
 * it does not know. The socket's name is abstract, so no file is ever left behind. */
#ifndef OFFLOAD_CORE_SHARE_SOCKET_H
#define OFFLOAD_CORE_SHARE_SOCKET_H

#include "core/share/handle.h"

/* -1 stands for none. */
typedef struct offload_descriptors {
  int ledger, native;
} offload_descriptors;

/* ---- The exporter's side ---- */

offload_status offload_socket_listen(offload_token server, int *listener);

/* A connection of this user's that has sent its token, else -1. */
int offload_socket_accept(int listener, offload_token *token);

/* Never blocks. */
void offload_socket_reply(int connection, offload_descriptors descriptors);

/* ---- The importer's side ---- */

typedef enum offload_answer {
  OFFLOAD_ANSWERED,
  OFFLOAD_NO_LISTENER,
  OFFLOAD_SILENT
} offload_answer;

/* Waits for about a second at most. */
offload_status offload_socket_ask(const offload_export_address *address, offload_answer *answer,
                                  offload_descriptors *descriptors);

#endif
