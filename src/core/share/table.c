#include "core/share/table.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/threads.h"
#include "core/share/fetch.h"
#include "core/share/owners.h"
#include "core/share/socket.h"

enum { REAP_MILLISECONDS = 50, BUCKETS = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Every share by its token, and the exports that have no tie but still have importers. */
static LIST_HEAD(share_list, offload_share) buckets[BUCKETS], abandoned_shares;
static struct {
  bool running;
  offload_ledger *ledger;
  int listener, wake;
} server;

/* Held, outside `lock`, from looking for a share until it is listed: see ledger.h. */
static pthread_mutex_t fetching = PTHREAD_MUTEX_INITIALIZER;

static void lock_table(void) { pthread_mutex_lock(&lock); }
static void unlock_table(void) { pthread_mutex_unlock(&lock); }

/* A child has neither the thread nor the locks, and must not keep the socket listening. */
static void forget_parent(void) {
  if (server.running) {
    close(server.listener);
    close(server.wake);
  }
  server.running = false;
  offload_ledger_forget_all(server.ledger);
  server.ledger = NULL;
  memset(buckets, 0, sizeof buckets);
  LIST_INIT(&abandoned_shares);
  pthread_mutex_init(&fetching, NULL);
  unlock_table();
}

static void watch_forks(void) { pthread_atfork(lock_table, unlock_table, forget_parent); }

static void prepare(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
}

/* ---- The list. These are called under `lock`. ---- */

/* A process counts its tokens up in the first word. */
static struct share_list *bucket_of(offload_token token) {
  return &buckets[token.words[0] % BUCKETS];
}

static offload_share *find_share(offload_token token) {
  offload_share *share = LIST_FIRST(bucket_of(token));
  while (share && !offload_same_token(share->address.token, token))
    share = LIST_NEXT(share, in_bucket);
  return share;
}

static void attach(offload_tie *tie, offload_share *share) {
  tie->share = share;
  tie->next = share->ties;
  share->ties = tie;
  if (share->hardware) share->entry->held = true;
}

static void leave(const offload_share *share) {
  if (share->native.descriptor >= 0) close(share->native.descriptor);
  if (share->entry) offload_ledger_leave(share->ledger, share->address.entry);
  if (share->ledger) offload_ledger_release(share->ledger);
}

/* Unlists a share that nothing needs any more. */
static bool try_to_end(offload_share *share) {
  if (share->ties || (share->hardware && !offload_ledger_end(share->ledger, share->address.entry)))
    return false;
  LIST_REMOVE(share, in_bucket);
  if (!share->hardware) leave(share);
  return true;
}

/* ---- Ending ---- */

static void free_share(offload_share *share) {
  const offload_hardware *hardware = share->hardware;
  if (hardware && share->event)
    hardware->plugin->destroy_event(hardware->handle, share->event);
  else if (hardware)
    hardware->plugin->release_memory(hardware->handle, &share->memory);
  free(share);
}

/* Runs when the holder is disposed of, where plugins may be called. */
static void untie(void *object) {
  offload_tie *tie = object;
  offload_share *share = tie->share;
  lock_table();
  offload_tie **link = &share->ties;
  while (*link != tie) link = &(*link)->next;
  *link = tie->next;
  bool ended = try_to_end(share);
  if (!ended && !share->ties) {
    share->entry->held = false;
    LIST_INSERT_HEAD(&abandoned_shares, share, in_abandoned);
    eventfd_write(server.wake, 1);
  }
  unlock_table();
  if (ended) free_share(share);
  free(tie);
}

/* Frees the abandoned exports that have lost their importers. Returns whether others remain. */
static bool reap(void) {
  struct share_list ended = {0};
  lock_table();
  for (offload_share *share = LIST_FIRST(&abandoned_shares), *next; share; share = next) {
    next = LIST_NEXT(share, in_abandoned);
    if (!try_to_end(share)) continue;
    LIST_REMOVE(share, in_abandoned);
    LIST_INSERT_HEAD(&ended, share, in_abandoned);
  }
  bool remain = !LIST_EMPTY(&abandoned_shares);
  unlock_table();
  for (offload_share *share = LIST_FIRST(&ended), *next; share; share = next) {
    next = LIST_NEXT(share, in_abandoned);
    free_share(share);
  }
  return remain;
}

/* ---- The server ---- */

static void answer_importer(void) {
  offload_request request;
  int connection = offload_socket_accept(server.listener, &request);
  if (connection < 0) return;
  lock_table();
  const offload_share *share = find_share(request.token);
  int descriptor = -1;
  if (share && share->hardware)
    descriptor = request.wanted == OFFLOAD_WANTS_LEDGER ? share->ledger->descriptor
                                                        : share->native.descriptor;
  offload_socket_reply(connection, descriptor);
  unlock_table();
  close(connection);
}

static void *serve(void *unused) {
  for (bool abandoned = false;;) {
    struct pollfd sources[] = {{.fd = server.listener, .events = POLLIN},
                               {.fd = server.wake, .events = POLLIN}};
    poll(sources, OFFLOAD_LENGTH(sources), abandoned ? REAP_MILLISECONDS : -1);
    /* An application that closes every descriptor has ended the service. */
    if ((sources[0].revents | sources[1].revents) & POLLNVAL) return unused;
    if (sources[0].revents) answer_importer();
    eventfd_t wakes = 0;
    if (sources[1].revents) eventfd_read(server.wake, &wakes);
    if (abandoned || wakes) abandoned = reap();
  }
}

static offload_status start_server(void) {
  if (server.running) return OFFLOAD_OK;
  if (!server.ledger) OFFLOAD_TRY(offload_ledger_create(&server.ledger));
  OFFLOAD_TRY(offload_socket_listen(server.ledger->name, &server.listener));
  server.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  pthread_t thread = 0;
  offload_status status = server.wake < 0 ? offload_fail_descriptor("cannot start sharing")
                                          : offload_start_thread(&thread, 0, serve, NULL);
  server.running = status == OFFLOAD_OK;
  if (server.running) {
    pthread_detach(thread);
  } else {
    close(server.listener);
    if (server.wake >= 0) close(server.wake);
  }
  return status;
}

/* ---- Exporting and importing ---- */

static offload_tie *new_tie(offload_device *device) {
  prepare();
  offload_tie *tie = offload_new(sizeof *tie, untie);
  if (tie) tie->device = device;
  return tie;
}

static void list_share(offload_share *share, offload_tie *tie) {
  lock_table();
  LIST_INSERT_HEAD(bucket_of(share->address.token), share, in_bucket);
  attach(tie, share);
  unlock_table();
}

static bool is_orphan(void *context, uint64_t count) {
  const offload_share *share = context;
  return offload_is_orphan(share->ledger, share->entry, count);
}

offload_status offload_give_commons(offload_share *share, offload_device *device, void *event,
                                    offload_queue *queue) {
  if (!device->plugin->share_event) return OFFLOAD_OK;
  offload_event_commons commons = {share->entry->words, is_orphan, share};
  return device->plugin->share_event(event, &commons, queue ? queue->handle : NULL);
}

static offload_status export_event(offload_event *event, offload_share *share) {
  offload_device *device = event->resource.device;
  offload_queue *queue = event->stamp.queue;
  OFFLOAD_TRY(device->plugin->export_event(device->handle, event->handle, &share->native));
  if (queue) {
    offload_claim_record(share->ledger, share->entry, 1, false);
    OFFLOAD_TRY(offload_queue_begin(queue));
    OFFLOAD_TRY(offload_queue_use(queue, &event->resource.uses, OFFLOAD_READ));
  }
  share->event = event->handle;
  return offload_give_commons(share, device, event->handle, queue);
}

static offload_status open_export(offload_device *device, offload_memory *memory,
                                  offload_event *event, offload_share *share) {
  lock_table();
  offload_status status = start_server();
  offload_ledger *ledger = share->ledger = server.ledger;
  if (status == OFFLOAD_OK)
    status = offload_ledger_add(ledger, &share->entry, &share->address.entry);
  unlock_table();
  if (!share->entry) return status;
  share->native.descriptor = -1;
  status = memory ? device->plugin->export_memory(device->handle, memory, &share->native)
                  : export_event(event, share);
  if (status != OFFLOAD_OK) {
    lock_table();
    offload_ledger_end(ledger, share->address.entry);
    unlock_table();
    return offload_device_check(device, status);
  }
  share->address.token = share->entry->token;
  share->address.server = ledger->name;
  share->address.process = ledger->process;
  share->address.descriptor = (uint32_t)ledger->descriptor;
  share->address.inode = ledger->inode;
  share->hardware = device->hardware;
  if (memory) share->memory = *memory;
  share->entry->native = share->native;
  share->entry->size = share->memory.size;
  share->entry->kind = share->memory.kind;
  return OFFLOAD_OK;
}

offload_status offload_share_table_export(offload_device *device, offload_memory *memory,
                                          offload_event *event, offload_tie **tie) {
  offload_tie *made = new_tie(device);
  offload_share *share = calloc(1, sizeof *share);
  offload_status status =
      made && share ? open_export(device, memory, event, share) : offload_out_of_memory();
  if (status != OFFLOAD_OK) {
    free(made);
    free(share);
    return status;
  }
  list_share(share, made);
  *tie = made;
  return OFFLOAD_OK;
}

static offload_status join_export(offload_runtime *runtime, offload_share *share) {
  const offload_export_address *address = &share->address;
  lock_table();
  share->ledger = offload_ledger_find(address->server);
  unlock_table();
  int descriptor = -1;
  if (!share->ledger) OFFLOAD_TRY(offload_fetch_ledger(runtime, address, &descriptor));
  lock_table();
  offload_status status =
      share->ledger ? OFFLOAD_OK : offload_ledger_open(descriptor, address->server, &share->ledger);
  if (share->ledger) status = offload_ledger_join(share->ledger, address, &share->entry);
  unlock_table();
  if (!share->entry) return status;
  share->native = share->entry->native;
  int number = share->native.descriptor;
  share->native.descriptor = -1;
  return number < 0 ? OFFLOAD_OK
                    : offload_fetch_native(runtime, address, number, &share->native.descriptor);
}

static offload_status fetch_share(const offload_export_address *address, offload_tie *tie) {
  offload_share *share = malloc(sizeof *share);
  if (!share) return offload_out_of_memory();
  *share = (offload_share){.address = *address, .native.descriptor = -1};
  offload_status status = join_export(tie->device->runtime, share);
  if (status == OFFLOAD_OK) {
    list_share(share, tie);
    return OFFLOAD_OK;
  }
  lock_table();
  leave(share);
  unlock_table();
  free(share);
  return status;
}

static offload_status tie_to_share(const offload_export_address *address, offload_tie *tie) {
  lock_table();
  offload_share *share = find_share(address->token);
  bool stale = share ? !share->hardware && !offload_ledger_has_exporter(share->ledger)
                     : server.ledger && offload_same_token(address->server, server.ledger->name);
  if (share && !stale && !share->ties) LIST_REMOVE(share, in_abandoned);
  if (share && !stale) attach(tie, share);
  unlock_table();
  if (stale) return offload_refuse_stale_handle();
  return share ? OFFLOAD_OK : fetch_share(address, tie);
}

offload_status offload_share_table_import(offload_device *device,
                                          const offload_export_address *address,
                                          offload_tie **tie) {
  offload_tie *made = new_tie(device);
  if (!made) return OFFLOAD_NO_MEMORY;
  pthread_mutex_lock(&fetching);
  offload_status status = tie_to_share(address, made);
  pthread_mutex_unlock(&fetching);
  if (status == OFFLOAD_OK)
    *tie = made;
  else
    free(made);
  return status;
}

offload_resource *offload_share_table_sibling(const offload_tie *tie, bool *elsewhere) {
  offload_resource *holder = NULL;
  *elsewhere = false;
  lock_table();
  for (const offload_tie *other = tie->share->ties; other; other = other->next) {
    if (other->device != tie->device)
      *elsewhere = true;
    else if (!holder)
      holder = other->holder;
  }
  unlock_table();
  return holder;
}
