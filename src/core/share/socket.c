#include "core/share/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/share/ledger.h"

enum { REQUEST_MILLISECONDS = 250, REPLY_MILLISECONDS = 1000, SHORTAGE_MILLISECONDS = 10 };

/* One byte, and room for two descriptors. It points into itself. */
typedef struct envelope {
  struct msghdr header;
  struct iovec part;
  char byte;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(offload_descriptors))];
} envelope;

static void prepare_envelope(envelope *self) {
  *self = (envelope){.header = {.msg_iov = &self->part,
                                .msg_iovlen = 1,
                                .msg_control = self->control,
                                .msg_controllen = sizeof self->control},
                     .part = {&self->byte, 1}};
}

static socklen_t name_socket(offload_token server, struct sockaddr_un *name) {
  *name = (struct sockaddr_un){.sun_family = AF_UNIX};
  int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1,
                        "lua-offload-%016" PRIx64 "%016" PRIx64, server.words[0], server.words[1]);
  return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static offload_status open_socket(int *opened) {
  *opened = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  return *opened >= 0 ? OFFLOAD_OK : offload_fail_descriptor("cannot open a socket for sharing");
}

static bool is_same_user(int connection) {
  struct ucred peer;
  socklen_t size = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

static bool becomes_readable(int connection, int milliseconds) {
  return poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, milliseconds) > 0;
}

offload_status offload_socket_listen(offload_token server, int *listener) {
  int opened = -1;
  OFFLOAD_TRY(open_socket(&opened));
  struct sockaddr_un name;
  socklen_t length = name_socket(server, &name);
  if (bind(opened, (struct sockaddr *)&name, length) == 0 && listen(opened, SOMAXCONN) == 0) {
    *listener = opened;
    return OFFLOAD_OK;
  }
  offload_status status = offload_fail_errno("cannot listen for importers");
  close(opened);
  return status;
}

int offload_socket_accept(int listener, offload_token *token) {
  int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (connection < 0) {
    /* With no descriptor to spare, the connection stays pending and would be tried at once. */
    if (errno != EAGAIN) poll(NULL, 0, SHORTAGE_MILLISECONDS);
    return -1;
  }
  if (is_same_user(connection) && becomes_readable(connection, REQUEST_MILLISECONDS) &&
      recv(connection, token, sizeof *token, 0) == sizeof *token)
    return connection;
  close(connection);
  return -1;
}

void offload_socket_reply(int connection, offload_descriptors descriptors) {
  envelope reply;
  prepare_envelope(&reply);
  size_t size = sizeof(int) * ((descriptors.ledger >= 0) + (descriptors.native >= 0));
  struct cmsghdr *rights = CMSG_FIRSTHDR(&reply.header);
  *rights = (struct cmsghdr){
      .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(rights), &descriptors, size);
  reply.header.msg_controllen = size ? CMSG_SPACE(size) : 0;
  sendmsg(connection, &reply.header, MSG_NOSIGNAL);
}

static offload_status receive_reply(int connection, offload_answer *answer,
                                    offload_descriptors *descriptors) {
  envelope reply;
  prepare_envelope(&reply);
  if (recvmsg(connection, &reply.header, MSG_CMSG_CLOEXEC) != 1) return OFFLOAD_OK;
  *answer = OFFLOAD_ANSWERED;
  const struct cmsghdr *rights = CMSG_FIRSTHDR(&reply.header);
  if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
    memcpy(descriptors, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
  if (!(reply.header.msg_flags & MSG_CTRUNC)) return OFFLOAD_OK;
  if (descriptors->ledger >= 0) close(descriptors->ledger);
  if (descriptors->native >= 0) close(descriptors->native);
  errno = EMFILE;
  return offload_fail_descriptor("cannot receive a descriptor");
}

static offload_status converse(int connection, const offload_export_address *address,
                               offload_answer *answer, offload_descriptors *descriptors) {
  struct sockaddr_un name;
  socklen_t length = name_socket(address->server, &name);
  if (connect(connection, (struct sockaddr *)&name, length) != 0) {
    if (errno != EAGAIN) *answer = OFFLOAD_NO_LISTENER;
    return OFFLOAD_OK;
  }
  if (!is_same_user(connection))
    return offload_fail(OFFLOAD_INVALID, "the handle belongs to another user");
  if (send(connection, &address->token, sizeof address->token, MSG_NOSIGNAL) < 0 ||
      !becomes_readable(connection, REPLY_MILLISECONDS))
    return OFFLOAD_OK;
  return receive_reply(connection, answer, descriptors);
}

offload_status offload_socket_ask(const offload_export_address *address, offload_answer *answer,
                                  offload_descriptors *descriptors) {
  *answer = OFFLOAD_SILENT;
  *descriptors = (offload_descriptors){-1, -1};
  int connection = -1;
  OFFLOAD_TRY(open_socket(&connection));
  offload_status status = converse(connection, address, answer, descriptors);
  close(connection);
  return status;
}
