#include "core/launch/proof.h"

#include "language/implicit.h"

/* A word of the arguments that a verdict rests on. It stands while the word is from `least` to
 * `least + slack`. */
typedef struct premise {
  uint64_t least, slack;
  uint32_t place; /* in the block of arguments */
} premise;

/* The last verdict on a kernel, and room to reach the next. */
typedef struct offload_prover {
  offload_range range; /* all zeros while there is no verdict */
  offload_verdict verdict;
  bool is_plain; /* the offsets alone proved it */
  /* The sizes of arrays come first, then the numbers that offsets need, and then the others. */
  premise *premises;
  uint32_t sizes_end, offsets_end, premise_count;
  uint32_t relied_on;   /* how many of them the verdict needs */
  uint32_t *premise_of; /* for each access to a parameter, that of its size */
  offload_fault_record fault;
  uint64_t *lows, *highs; /* room for two blocks of arguments */
  offload_interval values[];
} offload_prover;

static uint64_t word_at(const unsigned char *arguments, uint32_t place) {
  return *(const uint64_t *)(arguments + place);
}

/* ---- Preparing ---- */

static uint32_t add_premise(offload_prover *prover, uint32_t first, uint32_t place) {
  while (first < prover->premise_count && prover->premises[first].place != place) first++;
  if (first == prover->premise_count) prover->premises[prover->premise_count++].place = place;
  return first;
}

static void add_numbers(offload_prover *prover, const offload_term *terms, uint32_t begin,
                        uint32_t end) {
  for (uint32_t i = begin; i < end; i++)
    if (terms[i].operation == OFFLOAD_TERM_ARGUMENT)
      add_premise(prover, prover->sizes_end, (uint32_t)terms[i].detail & ~7U);
}

static void list_premises(offload_prover *prover, const offload_kernel *kernel) {
  const offload_summary *summary = &kernel->summary;
  for (uint32_t i = 0; i < summary->access_count; i++) {
    if (summary->accesses[i].parameter == OFFLOAD_NO_PARAMETER) continue;
    const offload_parameter *array = &kernel->signature->parameters[summary->accesses[i].parameter];
    uint32_t within = array->space == OFFLOAD_LOCAL_POINTER ? 0 : offsetof(offload_span, size);
    prover->premise_of[i] = add_premise(prover, 0, array->offset + within);
  }
  prover->sizes_end = prover->premise_count;
  add_numbers(prover, summary->terms, 0, summary->offsets_end);
  prover->offsets_end = prover->premise_count;
  add_numbers(prover, summary->terms, summary->offsets_end, summary->term_count);
}

offload_interval *offload_summary_values(offload_kernel *kernel) {
  if (kernel->prover) return kernel->prover->values;
  offload_summary *summary = &kernel->summary;
  offload_summary_free(summary);
  if (!kernel->checks->summary.size ||
      offload_summary_read(summary, &kernel->checks->summary, kernel->signature) != OFFLOAD_OK)
    return NULL;
  size_t words = kernel->signature->argument_bytes / 8 + 1;
  size_t premises = summary->parameter_count + words;
  offload_prover *prover = calloc(1, sizeof *prover + summary->term_count * sizeof *prover->values +
                                         2 * words * sizeof(uint64_t) + premises * sizeof(premise) +
                                         summary->access_count * sizeof(uint32_t));
  if (!prover) return NULL;
  prover->lows = (uint64_t *)(prover->values + summary->term_count);
  prover->highs = prover->lows + words;
  prover->premises = (premise *)(prover->highs + words);
  prover->premise_of = (uint32_t *)(prover->premises + premises);
  list_premises(prover, kernel);
  offload_evaluate(summary->terms, 0, summary->constants_end, NULL, prover->values);
  kernel->prover = prover;
  return prover->values;
}

/* ---- Searching for a fault ---- */

typedef struct search {
  const offload_summary *summary;
  const offload_summary_access *access;
  offload_interval *values;
  uint64_t size;
  offload_scope scope;
  unsigned budget; /* of evaluations */
  offload_fault_record *fault;
} search;

static void evaluate_all(const offload_summary *summary, const offload_scope *scope,
                         offload_interval *values) {
  offload_evaluate(summary->terms, summary->constants_end, summary->term_count, scope, values);
}

static bool stays_inside(const search *self) {
  const offload_summary_access *access = self->access;
  return offload_is_false(&self->values[access->guard]) ||
         offload_size_needed(&self->values[access->offset], access->bytes) <= self->size;
}

static bool faults_in_trip(search *self, int64_t trip) {
  self->scope.trip = trip;
  evaluate_all(self->summary, &self->scope, self->values);
  const offload_interval *offset = &self->values[self->access->sure_offset];
  if (!offload_is_true(&self->values[self->access->sure_guard]) || offset->stride ||
      offload_size_needed(offset, self->access->bytes) <= self->size)
    return false;
  const uint64_t *item = self->scope.first;
  *self->fault = (offload_fault_record){.site = self->access->site,
                                        .offset = offset->low,
                                        .size = self->size,
                                        .item = {item[0], item[1], item[2]}};
  return true;
}

/* Tries the first and the last trip of a work-item's loops, and then looks for an early one. */
static bool item_faults(search *self) {
  if (faults_in_trip(self, 0)) return true;
  if (!faults_in_trip(self, INT64_MAX)) return false;
  for (int64_t safe = 0, faulty = INT64_MAX; faulty - safe > 1;) {
    int64_t middle = safe + (faulty - safe) / 2;
    *(faults_in_trip(self, middle) ? &faulty : &safe) = middle;
  }
  return true;
}

/* Halves the scope, lower ids first, so the fault that it finds is the first. */
static offload_verdict search_scope(search *self) {
  if (!self->budget) return OFFLOAD_UNPROVED;
  self->budget--;
  offload_scope *scope = &self->scope;
  evaluate_all(self->summary, scope, self->values);
  if (stays_inside(self)) return OFFLOAD_PROVED;
  int axis = 2;
  while (axis >= 0 && scope->first[axis] == scope->last[axis]) axis--;
  if (axis < 0) return item_faults(self) ? OFFLOAD_DISPROVED : OFFLOAD_UNPROVED;
  uint64_t first = scope->first[axis], last = scope->last[axis],
           middle = first + (last - first) / 2;
  scope->last[axis] = middle;
  offload_verdict lower = search_scope(self);
  scope->last[axis] = last;
  if (lower == OFFLOAD_DISPROVED) return lower;
  scope->first[axis] = middle + 1;
  offload_verdict upper = search_scope(self);
  scope->first[axis] = first;
  return upper == OFFLOAD_PROVED ? lower : upper;
}

/* Enough to go straight down to one work-item, looking at both halves on the way. */
static unsigned search_budget(const offload_range *range) {
  enum { SPARE = 8 };
  unsigned budget = SPARE;
  for (int axis = 0; axis < 3; axis++) budget += 2 * (64 - __builtin_clzll(range->global[axis]));
  return budget;
}

/* For a launch in which some access is not plainly inside its array. */
static offload_verdict look_closer(const offload_kernel *kernel, const offload_scope *whole) {
  enum { MOST_FAILED_SEARCHES = 4 };
  offload_prover *prover = kernel->prover;
  const offload_summary *summary = &kernel->summary;
  search self = {summary, .values = prover->values, .scope = *whole, .fault = &prover->fault};
  offload_evaluate(summary->terms, summary->offsets_end, summary->term_count, whole, self.values);
  unsigned failed = 0;
  for (uint32_t i = 0; i < summary->access_count && failed < MOST_FAILED_SEARCHES; i++) {
    self.access = &summary->accesses[i];
    self.size = self.access->parameter == OFFLOAD_NO_PARAMETER
                    ? self.access->size
                    : prover->premises[prover->premise_of[i]].least;
    if (stays_inside(&self)) continue;
    self.budget = search_budget(whole->range);
    offload_verdict verdict = search_scope(&self);
    if (verdict == OFFLOAD_DISPROVED) return verdict;
    failed += verdict == OFFLOAD_UNPROVED;
    evaluate_all(summary, whole, self.values);
  }
  return failed ? OFFLOAD_UNPROVED : OFFLOAD_PROVED;
}

/* ---- Judging ---- */

static void rely_on_exactly(premise *begin, const premise *end, const unsigned char *arguments) {
  for (; begin < end; begin++)
    *begin = (premise){word_at(arguments, begin->place), 0, begin->place};
}

/* The usual proof needs only the offsets, and holds for any arrays that are large enough. */
static bool offsets_fit(const offload_kernel *kernel, const offload_scope *scope,
                        const unsigned char *arguments) {
  offload_prover *prover = kernel->prover;
  const offload_summary *summary = &kernel->summary;
  offload_evaluate(summary->terms, summary->constants_end, summary->offsets_end, scope,
                   prover->values);
  for (uint32_t i = 0; i < prover->sizes_end; i++) prover->premises[i].least = 0;
  for (uint32_t i = 0; i < summary->access_count; i++) {
    const offload_summary_access *access = &summary->accesses[i];
    uint64_t needed = offload_size_needed(&prover->values[access->offset], access->bytes);
    if (access->parameter == OFFLOAD_NO_PARAMETER) {
      if (needed > access->size) return false;
      continue;
    }
    premise *size = &prover->premises[prover->premise_of[i]];
    if (needed <= size->least) continue;
    if (needed > word_at(arguments, size->place)) return false;
    size->least = needed;
    size->slack = UINT64_MAX - needed;
  }
  return true;
}

/* A number that has moved, such as a count or an offset, is likely to move on. This tries to prove
 * the launch for all that the last proof allowed, and for as much again beyond the new value. */
static bool extend_proof(const offload_kernel *kernel, offload_scope scope) {
  offload_prover *prover = kernel->prover;
  const unsigned char *arguments = scope.arguments;
  bool moved = false;
  for (uint32_t i = prover->sizes_end; i < prover->offsets_end; i++) {
    premise *number = &prover->premises[i];
    uint64_t word = word_at(arguments, number->place), low = number->least,
             high = low + number->slack;
    if (word < low || word > high) {
      if ((word | high) > INT32_MAX / 2) return false;
      if (word > high)
        high = 2 * word - low;
      else
        low = 2 * word > high ? 2 * word - high : 0;
      moved = true;
    }
    *number = (premise){low, high - low, number->place};
    prover->lows[number->place / 8] = low;
    prover->highs[number->place / 8] = high;
  }
  scope.arguments = (const unsigned char *)prover->lows;
  scope.arguments_up_to = (const unsigned char *)prover->highs;
  return moved && offsets_fit(kernel, &scope, arguments);
}

__attribute__((noinline)) static void judge(offload_kernel *kernel, const offload_range *range,
                                            const unsigned char *arguments) {
  offload_prover *prover = kernel->prover;
  offload_scope whole = offload_whole_launch(range, arguments);
  if (prover->is_plain && memcmp(range, &prover->range, sizeof *range) == 0 &&
      extend_proof(kernel, whole))
    return;
  bool fit = prover->is_plain = offsets_fit(kernel, &whole, arguments);
  prover->range = *range;
  prover->relied_on = fit ? prover->offsets_end : prover->premise_count;
  rely_on_exactly(prover->premises + (fit ? prover->sizes_end : 0),
                  prover->premises + prover->relied_on, arguments);
  prover->verdict = fit ? OFFLOAD_PROVED : look_closer(kernel, &whole);
}

static inline bool verdict_stands(const offload_prover *prover, const offload_range *range,
                                  const unsigned char *arguments) {
  if (memcmp(range, &prover->range, sizeof *range) != 0) return false;
  const premise *each = prover->premises;
  for (const premise *end = each + prover->relied_on; each < end; each++)
    if (word_at(arguments, each->place) - each->least > each->slack) return false;
  return true;
}

offload_verdict offload_prove(offload_kernel *kernel, const offload_range *range,
                              const unsigned char *arguments, offload_fault_record *fault) {
  if (!kernel->prover && !offload_summary_values(kernel)) return OFFLOAD_UNPROVED;
  const offload_prover *prover = kernel->prover;
  if (!verdict_stands(prover, range, arguments)) judge(kernel, range, arguments);
  if (prover->verdict != OFFLOAD_DISPROVED) return prover->verdict;
  *fault = prover->fault;
  const offload_parameter *offset = offload_offset_of(kernel->signature);
  for (uint32_t axis = 0; offset && axis < 3; axis++)
    fault->item[axis] += word_at(arguments, offset->offset + axis * (uint32_t)sizeof(uint64_t));
  return OFFLOAD_DISPROVED;
}
