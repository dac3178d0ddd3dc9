/* Intervals know nothing of guards, so each use of a term is narrowed by the facts that hold there.
 * That makes the work at a launch one pass over a list. */
#include "compiler/summary/analysis.h"

/* What is known at some place. */
typedef struct context {
  uint16_t facts;
  term_id guessed; /* the counter that stands for its guess, or 0 */
} context;

/* ---- Facts ---- */

static uint16_t assume(analysis *self, uint16_t facts, term_id condition, bool truth) {
  uint64_t key = (uint64_t)1 << 48 | (uint64_t)truth << 32 | (uint64_t)facts << 16 | condition;
  offload_term term = self->terms[condition];
  term_id opposite = truth ? TERM_ZERO : TERM_ONE;
  uint16_t known;
  if (recall(&self->assumed, key, &known)) return known;
  if (term.operation == OFFLOAD_TERM_COMPARE && self->fact_count + 1 < OFFLOAD_MAX_TERMS) {
    uint8_t relation = (uint8_t)(truth ? term.detail : term.detail ^ ANY_ORDER);
    self->facts[++self->fact_count] = (known_fact){facts, term.a, term.b, relation};
    facts = (uint16_t)self->fact_count;
  } else if (term.operation == OFFLOAD_TERM_SELECT && term.width == 1 &&
             (term.b == opposite || term.c == opposite)) {
    bool taken = term.c == opposite;
    facts = assume(self, assume(self, facts, term.a, taken), taken ? term.b : term.c, truth);
  }
  return remember(&self->assumed, key, facts);
}

static context given(analysis *self, context known, term_id condition, bool truth) {
  return (context){assume(self, known.facts, condition, truth), known.guessed};
}

/* ---- Bounds ---- */

static term_id bound(analysis *self, term_id term, context known);

/* Whether `whole` is `part` after steps that can be undone, as in the guard `i + 3 < n`. */
static bool leads_to(const analysis *self, term_id whole, term_id part) {
  for (const offload_term *term; whole > part; whole = term->a) {
    term = &self->terms[whole];
    if (term->operation != OFFLOAD_TERM_ADD && term->operation != OFFLOAD_TERM_SUBTRACT &&
        term->operation != OFFLOAD_TERM_ZERO_EXTEND)
      return false;
  }
  return whole == part;
}

/* Narrows `result`, which bounds `part`, by the fact that `whole` has a relation to `other`. */
static term_id apply(analysis *self, term_id result, term_id part, known_fact fact,
                     term_id guessed) {
  if (!leads_to(self, fact.a, part)) return result;
  context before = {fact.parent, guessed};
  term_id whole = fact.a, other = bound(self, fact.b, before);
  if (!(self->notes[other].bounds & BOUNDED)) return result;
  if (whole == part)
    return TERM(NARROW, self->terms[part].width, result, other, .detail = fact.relation);
  term_id undone = TERM(NARROW, self->terms[whole].width, bound(self, whole, before), other,
                        .detail = fact.relation);
  for (offload_term term; whole != part; whole = term.a) {
    term = self->terms[whole];
    if (term.operation == OFFLOAD_TERM_ZERO_EXTEND)
      undone = TERM(TRUNCATE, term.detail, undone, .detail = 0);
    else if (term.operation == OFFLOAD_TERM_ADD)
      undone = TERM(SUBTRACT, term.width, undone, bound(self, term.b, before), .detail = 0);
    else
      undone = TERM(ADD, term.width, undone, bound(self, term.b, before), .detail = 0);
  }
  if (!(self->notes[undone].bounds & BOUNDED)) return result;
  return TERM(NARROW, self->terms[part].width, result, undone, .detail = OFFLOAD_IS_EQUAL);
}

static term_id narrow(analysis *self, term_id result, term_id term, context known) {
  if (!known.facts || is_exhausted(self)) return result;
  known_fact fact = self->facts[known.facts];
  known_fact mirrored = {fact.parent, fact.b, fact.a, (uint8_t)mirror(fact.relation)};
  self->depth++;
  result = narrow(self, result, term, (context){fact.parent, known.guessed});
  self->depth--;
  result = apply(self, result, term, fact, known.guessed);
  return apply(self, result, term, mirrored, known.guessed);
}

static context at_block(analysis *self, const offload_cc_block *block) {
  return given(self, (context){0}, self->blocks[block->index].path, true);
}

static term_id make_guess(analysis *self, term_id phi, const loop_counter *counter) {
  context before = at_block(self, counter->header);
  term_id first = bound(self, counter->first, before);
  return TERM(GUESS, self->terms[phi].width, first, bound(self, counter->step, before),
              .detail = counter->direction);
}

/* All values of a counter. One whose next value needs these very bounds gets none. */
static term_id induce(analysis *self, term_id phi, const loop_counter *counter) {
  uint64_t key = (uint64_t)2 << 48 | phi;
  term_id result;
  if (recall(&self->bounded, key, &result)) return result;
  remember(&self->bounded, key, TERM_UNDEFINED);
  context again = given(self, at_block(self, counter->latch),
                        offload_cc_edge(self, counter->latch, counter->header), true);
  again.guessed = phi;
  term_id first = bound(self, counter->first, at_block(self, counter->header));
  term_id next = bound(self, counter->next, again);
  result = TERM(COUNTER, self->terms[phi].width, first, next, .c = make_guess(self, phi, counter));
  return remember(&self->bounded, key, result);
}

static term_id bound_counter(analysis *self, term_id phi, context known) {
  loop_counter counter = offload_cc_counter(self, phi);
  if (phi == known.guessed) return make_guess(self, phi, &counter);
  term_id follows = offload_cc_follow_counter(self, phi);
  return follows == TERM_UNDEFINED ? induce(self, phi, &counter) : bound(self, follows, known);
}

static term_id bound_operands(analysis *self, term_id id, context known) {
  offload_term term = self->terms[id];
  switch (term.operation) {
  case TERM_PHI: return bound_counter(self, id, known);
  case TERM_AFTER_LOOP: return bound(self, term.a, known);
  case TERM_LOOP_ENDS: return TERM_ONE;
  case OFFLOAD_TERM_UNKNOWN: return TERM(UNKNOWN, term.width, .detail = 0);
  case OFFLOAD_TERM_SELECT:
    term.b = bound(self, term.b, given(self, known, term.a, true));
    term.c = bound(self, term.c, given(self, known, term.a, false));
    break;
  default: term.b = bound(self, term.b, known); break;
  }
  term.a = bound(self, term.a, known);
  return offload_cc_term(self, term);
}

static term_id bound(analysis *self, term_id term, context known) {
  if (term == TERM_UNDEFINED || self->terms[term].operation == OFFLOAD_TERM_CONSTANT) return term;
  uint64_t key =
      (uint64_t)1 << 48 | (uint64_t)known.guessed << 32 | (uint64_t)known.facts << 16 | term;
  term_id result;
  if (recall(&self->bounded, key, &result)) return result;
  if (is_exhausted(self)) return TERM_UNDEFINED;
  self->depth++;
  result = bound_operands(self, term, known);
  /* An argument or a size is one number in a launch, which no fact could improve. */
  offload_term_operation operation = self->terms[term].operation;
  if (operation != OFFLOAD_TERM_ARGUMENT && operation != OFFLOAD_TERM_GLOBAL_SIZE &&
      operation != OFFLOAD_TERM_LOCAL_SIZE && self->terms[term].width > 1)
    result = narrow(self, result, term, known);
  self->depth--;
  return remember(&self->bounded, key, result);
}

term_id offload_cc_bound(analysis *self, term_id term, term_id condition) {
  return bound(self, term, given(self, (context){0}, condition, true));
}

/* ---- Witnesses ---- */

/* Whether the loop and those inside it end, each time that they start. A loop's blocks are
 * contiguous. */
static term_id all_end(analysis *self, const offload_cc_block *header) {
  term_id all = TERM_ONE;
  for (unsigned i = header->index;
       i < self->flow->count && offload_cc_is_in_loop(self->flow->blocks[i], header); i++) {
    const offload_cc_block *block = self->flow->blocks[i];
    if (is_exhausted(self)) return TERM_ZERO;
    if (block->loop == block)
      all = BOTH(all, bound(self, offload_cc_loop_ends(self, block), at_block(self, block)));
  }
  return all;
}

static term_id witness_counter(analysis *self, term_id phi) {
  loop_counter counter = offload_cc_counter(self, phi);
  term_id some = offload_cc_witness(self, offload_cc_some_trip(self, counter.header));
  term_id trip = TERM(SELECT, 64, all_end(self, counter.header), some, .c = TERM_ZERO);
  term_id first = offload_cc_witness(self, counter.first), later = TERM_UNDEFINED;
  unsigned width = self->terms[phi].width;
  if (counter.is_affine) {
    term_id moved = TERM(MULTIPLY, 64, trip, offload_cc_witness(self, counter.step), .detail = 1);
    later = TERM(ADD, width, first, moved, .detail = 1);
  }
  return TERM(SELECT, width, COMPARE(trip, OFFLOAD_IS_EQUAL, TERM_ZERO), first, .c = later);
}

static term_id witness_operands(analysis *self, term_id id) {
  offload_term term = self->terms[id];
  switch (term.operation) {
  case TERM_PHI: return witness_counter(self, id);
  case TERM_AFTER_LOOP: return TERM_UNDEFINED;
  case TERM_LOOP_ENDS:
    return EITHER(all_end(self, self->flow->blocks[term.detail]), TERM(UNKNOWN, 1, .detail = 0));
  case OFFLOAD_TERM_UNKNOWN: return TERM(UNKNOWN, term.width, .detail = 0);
  default:
    term.a = offload_cc_witness(self, term.a);
    term.b = offload_cc_witness(self, term.b);
    term.c = offload_cc_witness(self, term.c);
    return offload_cc_term(self, term);
  }
}

term_id offload_cc_witness(analysis *self, term_id term) {
  if (term <= TERM_UNDEFINED) return term;
  term_id result;
  if (recall(&self->witnessed, term, &result)) return result;
  if (is_exhausted(self)) return TERM_UNDEFINED;
  self->depth++;
  result = witness_operands(self, term);
  self->depth--;
  return remember(&self->witnessed, term, result);
}
