#include "compiler/summary/analysis.h"

static bool is_invariant(const analysis *self, term_id term, const offload_cc_block *header) {
  return self->notes[term].latest < header->index;
}

/* The comparison under which the loop goes on, if a counter is on its left and it is the only way
 * out. */
typedef struct loop_test {
  term_id phi, limit;
  int64_t relation;
} loop_test;

static bool is_counter_of(const analysis *self, term_id term, const offload_cc_block *header) {
  return self->terms[term].operation == TERM_PHI && self->notes[term].latest == header->index;
}

static offload_term header_condition(analysis *self, const offload_cc_block *header) {
  const offload_cc_block *body =
      header->successors[!offload_cc_is_in_loop(header->successors[0], header)];
  return self->terms[offload_cc_edge(self, header, body)];
}

static bool find_test(analysis *self, const offload_cc_block *header, loop_test *test) {
  if (!offload_cc_has_one_exit(self, header)) return false;
  offload_term condition = header_condition(self, header);
  if (condition.operation != OFFLOAD_TERM_COMPARE) return false;
  *test = is_counter_of(self, condition.a, header)
              ? (loop_test){condition.a, condition.b, condition.detail}
              : (loop_test){condition.b, condition.a, mirror(condition.detail)};
  return is_counter_of(self, test->phi, header) && is_invariant(self, test->limit, header) &&
         !(test->relation & OFFLOAD_IS_LESS) != !(test->relation & OFFLOAD_IS_GREATER);
}

/* `i += get_global_size(0)` widens an int, adds, and cuts the sum down again. */
static term_id without_cast(const analysis *self, term_id term, unsigned width) {
  const offload_term *cast = &self->terms[term];
  bool cuts = cast->operation == OFFLOAD_TERM_TRUNCATE && cast->width == width;
  return cuts || (cast->operation == OFFLOAD_TERM_ZERO_EXTEND && cast->detail == width) ? cast->a
                                                                                        : term;
}

loop_counter offload_cc_counter(analysis *self, term_id phi) {
  LLVMValueRef instruction;
  memcpy(&instruction, &self->terms[phi].detail, sizeof(LLVMValueRef));
  unsigned width = self->terms[phi].width;
  loop_counter counter = {.header = offload_cc_block_of(self->flow, instruction)};
  for (unsigned i = 0; i < LLVMCountIncoming(instruction); i++) {
    const offload_cc_block *from =
        offload_cc_get(&self->flow->block_of, LLVMGetIncomingBlock(instruction, i));
    if (!from) continue;
    bool again = from->index >= counter.header->index;
    if (again) counter.latch = from;
    *(again ? &counter.next : &counter.first) =
        offload_cc_value(self, LLVMGetIncomingValue(instruction, i));
  }
  offload_term next = self->terms[without_cast(self, counter.next, width)];
  bool adds = next.operation == OFFLOAD_TERM_ADD, takes = next.operation == OFFLOAD_TERM_SUBTRACT;
  bool left = without_cast(self, next.a, width) == phi;
  term_id other = left ? next.b : next.a;
  counter.is_affine = (adds || takes) && next.width >= width &&
                      (left || (adds && without_cast(self, next.b, width) == phi)) &&
                      is_invariant(self, other, counter.header);
  other = TERM(TRUNCATE, width, other, .detail = 0);
  counter.step = !counter.is_affine ? TERM_ONE
                 : adds             ? other
                                    : TERM(SUBTRACT, width, TERM_ZERO, other, .detail = 0);
  bool falls = next.operation == OFFLOAD_TERM_DIVIDE ||
               next.operation == OFFLOAD_TERM_SHIFT_RIGHT ||
               (adds ? self->values[other].high < 0 : takes);
  offload_term condition = header_condition(self, counter.header);
  bool has_sign = condition.operation == OFFLOAD_TERM_COMPARE &&
                  !(condition.detail & OFFLOAD_AS_UNSIGNED) &&
                  mirror(condition.detail) != condition.detail;
  counter.direction = !falls     ? OFFLOAD_UPWARDS
                      : has_sign ? OFFLOAD_DOWNWARDS
                                 : OFFLOAD_DOWN_TO_ZERO;
  return counter;
}

static term_id at_least(analysis *self, term_id a, term_id b) {
  return COMPARE(a, OFFLOAD_IS_GREATER | OFFLOAD_IS_EQUAL, b);
}

static term_id negated_if(analysis *self, bool negate, term_id term) {
  return negate ? TERM(SUBTRACT, 64, TERM_ZERO, term, .detail = 1) : term;
}

/* The last value that passes the test. */
static term_id last_allowed(analysis *self, const loop_test *test) {
  int inwards = test->relation & OFFLOAD_IS_LESS ? -1 : 1;
  return TERM(ADD, 64, test->limit, CONSTANT(test->relation & OFFLOAD_IS_EQUAL ? 0 : inwards),
              .detail = 1);
}

/* A counter that is halved or doubled, and stays positive, gets past any limit. */
static term_id scaling_ends(analysis *self, const loop_test *test, const loop_counter *counter) {
  offload_term next = self->terms[counter->next];
  bool shifts =
      next.operation == OFFLOAD_TERM_SHIFT_LEFT || next.operation == OFFLOAD_TERM_SHIFT_RIGHT;
  bool grows = next.operation == OFFLOAD_TERM_SHIFT_LEFT || next.operation == OFFLOAD_TERM_MULTIPLY;
  if (next.a != test->phi || next.width != self->terms[test->phi].width ||
      !is_invariant(self, next.b, counter->header) ||
      (!shifts && !grows && next.operation != OFFLOAD_TERM_DIVIDE) ||
      grows != ((test->relation & OFFLOAD_IS_LESS) != 0))
    return TERM_ZERO;
  term_id last = last_allowed(self, test), moves = at_least(self, next.b, CONSTANT(shifts ? 1 : 2));
  if (!grows) return BOTH(moves, at_least(self, last, TERM_ONE));
  next.a = TERM(MAX, 64, last, TERM_ZERO, .detail = 0);
  next.detail = 1;
  term_id fits = at_least(self, offload_cc_term(self, next), TERM_ZERO);
  return BOTH(moves, BOTH(at_least(self, counter->first, TERM_ONE), fits));
}

/* The counter moves towards its limit, and the step that passes the limit does not wrap. */
static term_id stepping_ends(analysis *self, const loop_test *test, const loop_counter *counter) {
  bool falls = test->relation & OFFLOAD_IS_GREATER;
  int64_t most = INT64_MAX >> (64 - self->terms[test->phi].width);
  term_id moves = at_least(self, negated_if(self, falls, counter->step), TERM_ONE);
  term_id beyond = TERM(ADD, 64, last_allowed(self, test), counter->step, .detail = 1);
  term_id least = CONSTANT(test->relation & OFFLOAD_AS_UNSIGNED ? 0 : -most);
  return BOTH(moves,
              falls ? at_least(self, beyond, least) : at_least(self, CONSTANT(most - 1), beyond));
}

term_id offload_cc_loop_ends(analysis *self, const offload_cc_block *header) {
  loop_test test;
  if (!find_test(self, header, &test)) return TERM_ZERO;
  loop_counter counter = offload_cc_counter(self, test.phi);
  term_id ends = counter.is_affine ? stepping_ends(self, &test, &counter)
                                   : scaling_ends(self, &test, &counter);
  if (!(test.relation & OFFLOAD_AS_UNSIGNED)) return ends;
  term_id signless = at_least(self, test.limit, TERM_ZERO);
  return BOTH(BOTH(at_least(self, counter.first, TERM_ZERO), signless), ends);
}

/* How far the tested counter has to go to reach `value`, and how far it goes in a trip. */
static bool measure(analysis *self, const loop_test *test, term_id value, term_id *distance,
                    term_id *step) {
  loop_counter counter = offload_cc_counter(self, test->phi);
  bool falls = test->relation & OFFLOAD_IS_GREATER;
  *distance = negated_if(self, falls, TERM(SUBTRACT, 64, value, counter.first, .detail = 1));
  *step = negated_if(self, falls, counter.step);
  return counter.is_affine;
}

term_id offload_cc_some_trip(analysis *self, const offload_cc_block *header) {
  loop_test test;
  term_id distance, step;
  return find_test(self, header, &test) &&
                 measure(self, &test, last_allowed(self, &test), &distance, &step)
             ? TERM(TRIP, 64, distance, step, .detail = 0)
             : TERM_ZERO;
}

/* The value of an affine counter in a trip. */
static term_id counter_at(analysis *self, term_id phi, term_id trip) {
  loop_counter counter = offload_cc_counter(self, phi);
  term_id moved = TERM(MULTIPLY, 64, trip, counter.step, .detail = 1);
  return TERM(ADD, self->terms[phi].width, counter.first, moved, .detail = 1);
}

term_id offload_cc_follow_counter(analysis *self, term_id phi) {
  loop_counter counter = offload_cc_counter(self, phi);
  loop_test test;
  term_id distance, step;
  if (!counter.is_affine || !find_test(self, counter.header, &test) || test.phi == phi ||
      !measure(self, &test, test.phi, &distance, &step))
    return TERM_UNDEFINED;
  /* Dividing by 0 leaves the count undefined where the tested counter may wrap. */
  step = TERM(SELECT, 64, offload_cc_loop_ends(self, counter.header), step, .c = TERM_ZERO);
  distance = TERM(MAX, 64, distance, TERM_ZERO, .detail = 0);
  return counter_at(self, phi, TERM(DIVIDE, 64, distance, step, .detail = 0));
}
