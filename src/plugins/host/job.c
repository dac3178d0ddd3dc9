/* Sharing a job among workers.
 *
 * A job is cut into parts, and those into chunks. Worker i starts on part i of every job, whose
 * data its cache may still hold. The job's owner posts one word, the notice, and each helper takes
 * tickets and reports on its own part's cache line, so no line is fought over. The owner runs
 * whatever nobody has taken, and so never waits for a helper that has no processor. */
#include "plugins/host/futex.h"
#include "plugins/host/worker.h"

enum {
  PART_NANOSECONDS = 700,    /* the least work that is worth a helper that is awake */
  CHUNK_NANOSECONDS = 16000, /* the least that is worth taking from another's part */
  MOST_CHUNKS = 32,          /* of a part */
  PATIENT_TURNS = 48, /* of the owner's wait for helpers to come, which is a microsecond or so */
  /* The work that pays for waking a helper, and for one that competes for its processor. */
  WAKE_NANOSECONDS = 5000,
  CROWDED_WAKE_NANOSECONDS = 100000,
  LATE_NANOSECONDS = 50000 /* a delay that shows a job to be longer than was expected */
};

typedef union job_notice {
  uint64_t word;
  struct {
    uint64_t number : 48, parts : 9, chunks : 6;
    /* Any worker may take any chunk. Otherwise a helper runs only its own part. */
    uint64_t open : 1;
  };
} job_notice;

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

static uint64_t first_ticket(job_notice notice) { return (uint64_t)notice.number * MOST_CHUNKS; }

static uint32_t own_part(const offload_host_worker *owner, job_notice notice) {
  return least(owner->index, notice.parts - 1U);
}

/* Fails once all the part's chunks are taken, and so for any job that has ended. */
static bool take_chunk(offload_host_part *part, job_notice notice, uint64_t *chunk) {
  uint64_t first = first_ticket(notice);
  uint64_t ticket = atomic_load_explicit(&part->ticket, memory_order_relaxed);
  do {
    *chunk = ticket > first ? ticket - first : 0;
    if (*chunk >= notice.chunks) return false;
  } while (!atomic_compare_exchange_weak(&part->ticket, &ticket, first + *chunk + 1));
  return true;
}

static uint64_t chunk_start(const offload_host_job *job, job_notice notice, uint64_t chunk) {
  uint64_t units = job->last - job->first, chunks = (uint64_t)notice.parts * notice.chunks;
  return job->first + units / chunks * chunk + units % chunks * chunk / chunks;
}

/* Returns how many units it ran. A helper leaves early for a task that has no worker. */
static uint64_t run_part(offload_host_worker *worker, offload_host_worker *owner, job_notice notice,
                         uint32_t index) {
  offload_host_part *part = &owner->parts[index];
  uint64_t units = 0, chunk = 0;
  while ((worker == owner || !offload_host_tasks_starve()) && take_chunk(part, notice, &chunk)) {
    chunk += (uint64_t)index * notice.chunks;
    uint64_t first = chunk_start(&owner->job, notice, chunk);
    uint64_t last = chunk_start(&owner->job, notice, chunk + 1);
    if (first < last) owner->job.run(&owner->job, first, last, worker->scratch.bytes);
    units += last - first;
    part->finished++;
    if (owner->awaits_helpers) offload_host_wake(&part->finished);
  }
  return units;
}

/* ---- Helpers ---- */

static bool invites(const offload_host_worker *owner, job_notice notice,
                    const offload_host_worker *worker) {
  return notice.word != worker->seen[owner->index] &&
         (notice.open ||
          (worker->index < notice.parts && worker->index != own_part(owner, notice)));
}

bool offload_host_is_invited(const offload_host_worker *worker, const offload_host_worker *owner) {
  return invites(owner, (job_notice){owner->notice}, worker);
}

void offload_host_help(offload_host_worker *worker, offload_host_worker *owner) {
  job_notice notice = {owner->notice};
  if (!invites(owner, notice, worker)) return;
  offload_host_set_busy(worker);
  bool has_room = offload_host_reserve_scratch(&worker->scratch, owner->scratch_bytes);
  for (uint32_t i = 0; has_room && i < (notice.open ? notice.parts : 1U); i++)
    run_part(worker, owner, notice, (worker->index + i) % notice.parts);
  if (!offload_host_tasks_starve()) worker->seen[owner->index] = notice.word;
  atomic_store_explicit(&worker->busy, false, memory_order_release);
}

/* ---- The owner ---- */

uint32_t offload_host_parts(float nanoseconds) {
  uint32_t most = least(offload_host_threads(), OFFLOAD_HOST_MOST_PARTS), parts = 1;
  if (nanoseconds <= 0) return most;
  /* With few counts to choose from, the noise in timings seldom moves the parts. */
  while (parts < most && nanoseconds >= (float)(2 * parts * PART_NANOSECONDS)) parts *= 2;
  return least(parts, most);
}

static job_notice next_notice(const offload_host_worker *owner, const offload_host_job *job,
                              offload_host_demand demand) {
  uint64_t units = job->last - job->first, parts = least(demand.parts, units), chunks = MOST_CHUNKS;
  float worthwhile = demand.nanoseconds / (float)(parts * CHUNK_NANOSECONDS);
  if (demand.nanoseconds > 0 && worthwhile < MOST_CHUNKS)
    chunks = worthwhile < 1 ? 1 : (uint64_t)worthwhile;
  job_notice last = {atomic_load_explicit(&owner->notice, memory_order_relaxed)};
  return (job_notice){.number = last.number + 1U,
                      .parts = parts,
                      .chunks = least(chunks, (units - 1) / parts + 1),
                      .open = chunks > 1 || offload_host_tasks_compete()};
}

/* A sleeper is woken once enough work has gone by without it. 0 nanoseconds stands for plenty. */
static void call_helpers(offload_host_worker *owner, job_notice notice, float nanoseconds) {
  uint32_t limit = offload_host_threads();
  uint32_t wanted = notice.parts == OFFLOAD_HOST_MOST_PARTS ? limit : notice.parts - 1U;
  float unhelped = owner->unhelped_nanoseconds + nanoseconds;
  owner->unhelped_nanoseconds = 0;
  for (uint32_t i = 0; wanted && i < limit; i++) {
    const offload_host_worker *helper = offload_host_worker_at(i);
    if (helper == owner || (helper && notice.open && helper->busy)) continue;
    wanted--;
    if (helper && !helper->asleep) continue;
    float price = helper && helper->crowded ? CROWDED_WAKE_NANOSECONDS : WAKE_NANOSECONDS;
    if (nanoseconds > 0 && unhelped < price) {
      owner->unhelped_nanoseconds = unhelped;
      continue;
    }
    unhelped -= price;
    owner->unhelped_nanoseconds = 0;
    offload_host_summon(i);
  }
}

/* A helper that came last time gets a moment to come again, since its cache has the data. */
static uint64_t run_other_parts(offload_host_worker *owner, job_notice notice) {
  uint32_t own = own_part(owner, notice), turns = notice.open ? 0 : PATIENT_TURNS;
  uint64_t units = 0;
  for (uint32_t i = 0; i < notice.parts; i++) __builtin_prefetch(&owner->parts[i]);
  for (uint32_t i = 1; i < notice.parts; i++) {
    uint32_t index = (own + i) % notice.parts;
    for (; turns && !owner->absent[index] && owner->parts[index].ticket <= first_ticket(notice);
         turns--)
      offload_host_pause();
    uint64_t taken = run_part(owner, owner, notice, index);
    owner->absent[index] = taken && !notice.open;
    units += taken;
  }
  return units;
}

static void await_part(offload_host_worker *owner, uint32_t index) {
  atomic_uint *finished = &owner->parts[index].finished;
  unsigned due = owner->due[index];
  offload_host_spin spin = {.eager = OFFLOAD_HOST_EAGER_NANOSECONDS};
  while (*finished != due && offload_host_keep_spinning(&spin, offload_host_spin_time())) continue;
  if (*finished == due) return;
  owner->awaits_helpers = true;
  for (unsigned count = *finished; count != due; count = *finished)
    offload_host_sleep(finished, count, OFFLOAD_FOREVER);
  owner->awaits_helpers = false;
}

static float run_alone(offload_host_worker *worker, const offload_host_job *job) {
  uint64_t start = offload_nanoseconds();
  job->run(job, job->first, job->last, worker->scratch.bytes);
  return (float)(offload_nanoseconds() - start + 1);
}

float offload_host_share(offload_host_worker *worker, const offload_host_job *job,
                         offload_host_demand demand) {
  if (demand.parts == 1) return run_alone(worker, job);
  job_notice notice = next_notice(worker, job, demand);
  worker->job = *job;
  atomic_store_explicit(&worker->scratch_bytes, demand.scratch_bytes, memory_order_release);
  worker->notice = notice.word;
  call_helpers(worker, notice, demand.nanoseconds);
  uint64_t start = offload_nanoseconds();
  uint64_t units = run_part(worker, worker, notice, own_part(worker, notice));
  uint64_t end = offload_nanoseconds();
  if (demand.nanoseconds > 0 && (float)(end - start) > demand.nanoseconds + LATE_NANOSECONDS)
    call_helpers(worker, notice, 0);
  uint64_t taken = run_other_parts(worker, notice);
  if (taken) end = offload_nanoseconds();
  for (uint32_t i = 0; i < notice.parts; i++) {
    worker->due[i] += notice.chunks;
    await_part(worker, i);
  }
  if (!units && !taken) return 0;
  /* The owner's units stand for all, unless it had to wait long for the others. */
  uint64_t waited = offload_nanoseconds() - end;
  return (float)(end - start + 1) * (float)(job->last - job->first) / (float)(units + taken) +
         (waited > LATE_NANOSECONDS ? (float)waited : 0);
}
