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

/* One byte, and room for a descriptor. It points into itself. */
typedef struct envelope {
  struct msghdr header;
  struct iovec part;
  char byte;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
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

int offload_socket_accept(int listener, offload_request *request) {
  int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (connection < 0) {
    /* With no descriptor to spare, the connection stays pending and would be tried at once. */
    if (errno != EAGAIN) poll(NULL, 0, SHORTAGE_MILLISECONDS);
    return -1;
  }
  if (is_same_user(connection) && becomes_readable(connection, REQUEST_MILLISECONDS) &&
      recv(connection, request, sizeof *request, 0) == sizeof *request)
    return connection;
  close(connection);
  return -1;
}

void offload_socket_reply(int connection, int descriptor) {
  envelope reply;
  prepare_envelope(&reply);
  struct cmsghdr *rights = CMSG_FIRSTHDR(&reply.header);
  *rights = (struct cmsghdr){
      .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  if (descriptor < 0) reply.header.msg_controllen = 0;
  sendmsg(connection, &reply.header, MSG_NOSIGNAL);
}

static offload_status receive_reply(int connection, offload_answer *answer, int *descriptor) {
  envelope reply;
  prepare_envelope(&reply);
  if (recvmsg(connection, &reply.header, MSG_CMSG_CLOEXEC) != 1) return OFFLOAD_OK;
  *answer = OFFLOAD_ANSWERED;
  const struct cmsghdr *rights = CMSG_FIRSTHDR(&reply.header);
  if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS &&
      rights->cmsg_len >= CMSG_LEN(sizeof *descriptor))
    memcpy(descriptor, CMSG_DATA(rights), sizeof *descriptor);
  if (*descriptor >= 0 || !(reply.header.msg_flags & MSG_CTRUNC)) return OFFLOAD_OK;
  errno = EMFILE;
  return offload_fail_descriptor("cannot receive a descriptor");
}

static offload_status converse(int connection, offload_token server, offload_request request,
                               offload_answer *answer, int *descriptor) {
  struct sockaddr_un name;
  socklen_t length = name_socket(server, &name);
  if (connect(connection, (struct sockaddr *)&name, length) != 0) {
    if (errno != EAGAIN) *answer = OFFLOAD_NO_LISTENER;
    return OFFLOAD_OK;
  }
  if (!is_same_user(connection))
    return offload_fail(OFFLOAD_INVALID, "the handle belongs to another user");
  if (send(connection, &request, sizeof request, MSG_NOSIGNAL) < 0 ||
      !becomes_readable(connection, REPLY_MILLISECONDS))
    return OFFLOAD_OK;
  return receive_reply(connection, answer, descriptor);
}

offload_status offload_socket_ask(const offload_export_address *address, offload_wanted wanted,
                                  offload_answer *answer, int *descriptor) {
  *answer = OFFLOAD_SILENT;
  *descriptor = -1;
  int connection = -1;
  OFFLOAD_TRY(open_socket(&connection));
  offload_request request = {address->token, wanted};
  offload_status status = converse(connection, address->server, request, answer, descriptor);
  close(connection);
  return status;
}
