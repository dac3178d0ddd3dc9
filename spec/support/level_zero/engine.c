/* Running commands, and the command queues that run lists. */
#include <sys/mman.h>
#include <sys/queue.h>

#include "base/threads.h"
#include "driver.h"

/* How far an engine looks for a later command to run first. */
enum { WINDOW = 8, STACK_BYTES = 64 << 20 };

typedef struct job {
  command *command;
  bool owned;
  struct job *next;
} job;

typedef struct queue {
  object base;
  device *device;
  uint32_t ordinal;
  engine engine;
} queue;

/* ---- Commands ---- */

void offload_driver_visit_command(const command *visited, object_visitor *visit) {
  offload_driver_visit_dispatch(&visited->dispatch, visit);
  for (size_t i = 0; i < OFFLOAD_LENGTH(visited->operands); i++)
    if (visited->operands[i]) visit(visited->operands[i]);
  for (uint32_t i = 0; i < visited->wait_count; i++) visit(&visited->waits[i]->base);
  if (visited->signal) visit(&visited->signal->base);
}

void offload_driver_free_command(command *freed) {
  offload_driver_end_dispatch(&freed->dispatch);
  offload_driver_visit_command(freed, offload_driver_release);
  for (uint32_t i = 0; i < freed->candidate_count; i++)
    offload_driver_release(&freed->candidates[i]->base);
  free(freed->candidates);
  free(freed);
}

static void begin_use(object *used) {
  REQUIRE(used->alive, "a command uses the %s that was destroyed",
          offload_driver_kind_name(used->kind));
  used->uses++;
}

static void end_use(object *used) { used->uses--; }

/* A GPU clears a large array far faster than memset does. Discarding private pages is as fast. */
static bool discard(const command *run) {
  enum { LARGE = 4 << 20 };
  const allocation *target = (const allocation *)run->operands[0];
  return target && target->origin == ALLOCATED && target->descriptor < 0 && !run->pattern[0] &&
         run->size % LARGE == 0 && madvise(run->to, run->size, MADV_DONTNEED) == 0;
}

static void fill(const command *run) {
  if (run->pattern_size == 1) {
    if (!discard(run)) memset(run->to, run->pattern[0], run->size);
    return;
  }
  enum { LONGEST_BLOCK = 64 << 10 };
  memcpy(run->to, run->pattern, run->pattern_size);
  for (size_t done = run->pattern_size, block; done < run->size; done += block) {
    block = done < LONGEST_BLOCK ? done : LONGEST_BLOCK;
    if (block > run->size - done) block = run->size - done;
    memcpy(run->to + done, run->to, block);
  }
}

/* As in Intel's driver, what a kernel prints waits with the launch's own event, or else with the
 * queue or the immediate list that ran it. */
static void perform(const command *run, object *runner) {
  const char *fatal = offload_driver_settings()->fatal_kernel;
  if (run->kind == LAUNCH && fatal && strcmp(fatal, run->dispatch.kernel->signature->name) == 0) {
    offload_driver_lost = true;
  } else if (run->kind == TIMESTAMP) {
    memcpy(run->to, &(uint64_t){offload_driver_clock()}, sizeof(uint64_t));
  } else if (run->kind == RESET) {
    *event_state((event *)run->operands[0]) = false;
  } else if (run->kind == END_OF_LIST) {
    if (run->operands[1]) ((fence *)run->operands[1])->signalled = true;
  } else if (run->kind == LAUNCH || run->kind == COPY || run->kind == FILL) {
    offload_driver_counts[LAUNCHES] += run->kind == LAUNCH;
    offload_buffer text = {0};
    pthread_mutex_unlock(&offload_driver_lock);
    if (run->kind == LAUNCH) offload_driver_run_dispatch(&run->dispatch, &text);
    if (run->kind == COPY) memcpy(run->to, run->from, run->size);
    if (run->kind == FILL) fill(run);
    pthread_mutex_lock(&offload_driver_lock);
    object *keeper = run->signal ? &run->signal->base : runner;
    if (text.size) offload_buffer_add(&keeper->printed, text.bytes, text.size);
    offload_buffer_free(&text);
  }
  if (run->signal)
    REQUIRE(!atomic_exchange(event_state(run->signal), true),
            "an event is signalled again, with no reset between");
}

/* ---- Engines ---- */

static bool is_ready(const command *waiting, bool *polls) {
  for (uint32_t i = 0; i < waiting->wait_count && !offload_driver_lost; i++) {
    if (*event_state(waiting->waits[i])) continue;
    *polls |= (waiting->waits[i]->pool->flags & ZE_EVENT_POOL_FLAG_IPC) != 0;
    return false;
  }
  return true;
}

static bool follows_all(const engine *in, const job *queued) {
  return queued->command->kind >= BARRIER || (in->in_order && queued->owned);
}

/* Takes the latest job that nothing orders after an earlier one. */
static job *take_job(engine *from, bool *polls) {
  job *chosen = NULL, *before_chosen = NULL, *previous = NULL, *each = from->first;
  for (int i = 0; each && i < WINDOW; i++, previous = each, each = each->next) {
    if (follows_all(from, each) && previous) break;
    if (is_ready(each->command, polls)) {
      chosen = each;
      before_chosen = previous;
    }
    if (follows_all(from, each) || each->command->kind == WAIT) break;
  }
  if (!chosen) return NULL;
  if (before_chosen)
    before_chosen->next = chosen->next;
  else
    from->first = chosen->next;
  if (from->last == chosen) from->last = before_chosen;
  return chosen;
}

/* Engines whose jobs wait for events. There may be hundreds, so each is woken only if it can go on.
 */
typedef struct sleeper {
  engine *engine;
  LIST_ENTRY(sleeper) link;
} sleeper;

static LIST_HEAD(, sleeper) sleepers;

static void await_events(engine *blocked) {
  sleeper self = {.engine = blocked};
  LIST_INSERT_HEAD(&sleepers, &self, link);
  pthread_cond_wait(&blocked->wanted, &offload_driver_lock);
  LIST_REMOVE(&self, link);
}

static bool may_go_on(const engine *blocked) {
  bool polls = false;
  const job *each = blocked->first;
  for (int i = 0; each && i < WINDOW; i++, each = each->next) {
    if (is_ready(each->command, &polls) || polls) return true;
    if (follows_all(blocked, each) || each->command->kind == WAIT) break;
  }
  return false;
}

void offload_driver_wake_engines(void) {
  for (const sleeper *each = LIST_FIRST(&sleepers); each; each = LIST_NEXT(each, link))
    if (may_go_on(each->engine)) pthread_cond_signal(&each->engine->wanted);
}

static void *run_engine(void *argument) {
  engine *self = argument;
  pthread_mutex_lock(&offload_driver_lock);
  while (!self->stopping) {
    bool polls = false;
    job *taken = take_job(self, &polls);
    if (!taken) {
      if (polls)
        offload_driver_sleep(UINT64_MAX, true);
      else if (self->first)
        await_events(self);
      else
        pthread_cond_wait(&self->wanted, &offload_driver_lock);
      continue;
    }
    command *run = taken->command;
    if (!offload_driver_lost) perform(run, self->owner);
    offload_driver_visit_command(run, end_use);
    end_use(self->owner);
    if (run->signal || run->kind == END_OF_LIST || offload_driver_lost) offload_driver_wake();
    if (taken->owned) offload_driver_free_command(run);
    free(taken);
  }
  pthread_mutex_unlock(&offload_driver_lock);
  return NULL;
}

static void add_job(engine *to, command *added, bool owned) {
  offload_driver_visit_command(added, begin_use);
  begin_use(to->owner);
  if (!to->started) {
    pthread_cond_init(&to->wanted, NULL);
    REQUIRE(!offload_start_thread(&to->thread, STACK_BYTES, run_engine, to), "%s",
            offload_error_message());
    to->started = true;
  }
  job *made = offload_driver_allocate(sizeof *made);
  *made = (job){.command = added, .owned = owned};
  if (to->first)
    to->last->next = made;
  else
    to->first = made;
  to->last = made;
  if (to->first == made)
    pthread_cond_signal(&to->wanted);
  else if (to->first->command->wait_count && to->first->command->kind < WAIT)
    offload_driver_wake();
}

void offload_driver_submit(engine *to, command *submitted) { add_job(to, submitted, true); }

void offload_driver_submit_list(engine *to, list *submitted, fence *ended) {
  REQUIRE(!submitted->immediate, "an immediate list cannot be executed");
  REQUIRE(submitted->closed && !submitted->changed, "the list is not closed");
  REQUIRE(submitted->base.context == to->owner->context, "the list is of another context");
  offload_driver_require_idle(&submitted->base);
  offload_driver_counts[LIST_RUNS]++;
  if (to->in_order) {
    command *start = offload_driver_allocate(sizeof *start);
    start->kind = BARRIER;
    add_job(to, start, true);
  }
  for (size_t i = 0; i < submitted->commands.count; i++)
    add_job(to, submitted->commands.items[i], false);
  command *end = offload_driver_allocate(sizeof *end);
  end->kind = END_OF_LIST;
  end->operands[0] = &submitted->base;
  end->operands[1] = (object *)ended;
  offload_driver_visit_command(end, offload_driver_hold);
  add_job(to, end, true);
}

void offload_driver_stop_engine(engine *stopped) {
  offload_driver_require_idle(stopped->owner);
  if (!stopped->started) return;
  stopped->stopping = true;
  pthread_cond_signal(&stopped->wanted);
  pthread_mutex_unlock(&offload_driver_lock);
  pthread_join(stopped->thread, NULL);
  pthread_mutex_lock(&offload_driver_lock);
  pthread_cond_destroy(&stopped->wanted);
}

/* ---- Queues ---- */

void offload_driver_check_queue(const ze_command_queue_desc_t *description, uint32_t known_flags) {
  REQUIRE_TYPE(description, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
  REQUIRE(description->ordinal < ORDINALS && description->index == 0, "there is no such engine");
  REQUIRE(!(description->flags & ~known_flags), "the flags are 0x%x", description->flags);
  REQUIRE(description->mode != ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS,
          "this driver has no synchronous mode");
}

static ze_result_t create_queue(ze_context_handle_t context, ze_device_handle_t on,
                                const ze_command_queue_desc_t *description,
                                ze_command_queue_handle_t *handle) {
  CALL();
  offload_driver_check_queue(description, ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY);
  queue *created =
      offload_driver_create(sizeof *created, QUEUE, offload_driver_get(context, CONTEXT));
  created->device = offload_driver_get(on, DEVICE);
  created->ordinal = description->ordinal;
  created->engine.owner = &created->base;
  *handle = (ze_command_queue_handle_t)created;
  return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_queue(ze_command_queue_handle_t handle) {
  CALL_ALONE_ON(handle);
  queue *destroyed = offload_driver_get(handle, QUEUE);
  offload_driver_stop_engine(&destroyed->engine);
  offload_driver_destroy(&destroyed->base);
  return ZE_RESULT_SUCCESS;
}

static ze_result_t execute_lists(ze_command_queue_handle_t handle, uint32_t count,
                                 ze_command_list_handle_t *lists, ze_fence_handle_t fence_handle) {
  CALL();
  queue *runner = offload_driver_get(handle, QUEUE);
  if (offload_driver_lost) return ZE_RESULT_ERROR_DEVICE_LOST;
  fence *ended = fence_handle ? offload_driver_get(fence_handle, FENCE) : NULL;
  REQUIRE(!ended || ended->base.parent == &runner->base, "the fence is of another queue");
  REQUIRE(!ended || (!ended->signalled && !ended->base.uses), "the fence was not reset");
  for (uint32_t i = 0; i < count; i++) {
    list *each = offload_driver_get(lists[i], LIST);
    REQUIRE(each->device == runner->device && each->ordinal == runner->ordinal,
            "the list is for another engine");
    offload_driver_submit_list(&runner->engine, each, i + 1 == count ? ended : NULL);
  }
  return ZE_RESULT_SUCCESS;
}

static ze_result_t wait_for_queue(ze_command_queue_handle_t handle, uint64_t nanoseconds) {
  CALL();
  return offload_driver_wait(offload_driver_get(handle, QUEUE), nanoseconds);
}

TABLE(zeGetCommandQueueProcAddrTable, ze_command_queue_dditable_t) {
  pDdiTable->pfnCreate = create_queue;
  pDdiTable->pfnDestroy = destroy_queue;
  pDdiTable->pfnExecuteCommandLists = execute_lists;
  pDdiTable->pfnSynchronize = wait_for_queue;
  return ZE_RESULT_SUCCESS;
}
