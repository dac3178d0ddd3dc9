/* Erasing what a cancelled launch was to overwrite. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plugins/host/queue.h"

typedef struct area {
  char *bytes;
  uint64_t size;
} area;

/* A full queue may erase the same block a thousand times, so whole pages are discarded instead. */
static bool erase(offload_host_queue *queue, void *payload, const offload_host_runner *runner) {
  (void)queue;
  if (!offload_host_is_cancelled(runner->status)) return true;
  const area *target = payload;
  uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), lead = -(uintptr_t)target->bytes % page;
  uint64_t whole = target->size > lead ? (target->size - lead) / page * page : 0;
  if (!whole || madvise(target->bytes + lead, whole, MADV_DONTNEED) != 0) lead = whole = 0;
  memset(target->bytes, 0, lead);
  memset(target->bytes + lead + whole, 0, target->size - lead - whole);
  return true;
}

offload_status offload_host_erase_if_cancelled(void *queue, offload_span span) {
  void *payload = NULL;
  OFFLOAD_TRY(offload_host_begin(queue, erase, sizeof(area), &payload));
  *(area *)payload = (area){offload_host_address(span), span.size};
  return offload_host_commit(queue, 0);
}
