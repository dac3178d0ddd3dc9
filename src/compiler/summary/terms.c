#include "compiler/summary/analysis.h"

enum { MAX_TERM_DEPTH = 200, NARROW_BITS = 8 };

static bool is_constant(const analysis *self, term_id term) {
  return self->terms[term].operation == OFFLOAD_TERM_CONSTANT;
}

/* What a relation to a term with these bounds gives. */
static uint8_t bounds_from(int64_t relation, uint8_t other) {
  uint8_t sides = (relation & OFFLOAD_IS_LESS ? 0 : BOUNDED_BELOW) |
                  (relation & OFFLOAD_IS_GREATER ? 0 : BOUNDED_ABOVE);
  if (!(relation & OFFLOAD_AS_UNSIGNED)) return sides & other;
  return sides & other & BOUNDED_ABOVE ? BOUNDED : 0;
}

static uint8_t expect_bounds(const analysis *self, const offload_term *term) {
  uint8_t a = self->notes[term->a].bounds, b = self->notes[term->b].bounds,
          c = self->notes[term->c].bounds, both = a == BOUNDED && b == BOUNDED ? BOUNDED : 0;
  uint8_t either = a == BOUNDED || b == BOUNDED ? BOUNDED : 0;
  if (term->width == 1) return BOUNDED;
  if (term->operation == OFFLOAD_TERM_SELECT) return (b & c) | ((b | c) & NEVER_BOUNDED);
  if ((a | b) & NEVER_BOUNDED) return NEVER_BOUNDED;
  switch (term->operation) {
  case OFFLOAD_TERM_UNDEFINED: return NEVER_BOUNDED;
  case OFFLOAD_TERM_UNKNOWN: return 0;
  case OFFLOAD_TERM_ADD:
  case OFFLOAD_TERM_SUBTRACT:
  case OFFLOAD_TERM_MULTIPLY:
  case OFFLOAD_TERM_SHIFT_LEFT:
  case OFFLOAD_TERM_TRUNCATE: return both || !term->detail ? both : NEVER_BOUNDED;
  case OFFLOAD_TERM_DIVIDE: return b == BOUNDED ? both : NEVER_BOUNDED;
  case OFFLOAD_TERM_REMAINDER:
    if (b != BOUNDED) return NEVER_BOUNDED;
    return term->detail || a & BOUNDED_BELOW ? BOUNDED : BOUNDED_ABOVE;
  case OFFLOAD_TERM_AND:
    return is_constant(self, term->b) && (uint64_t)self->terms[term->b].detail >> 30 ? a : either;
  case OFFLOAD_TERM_MIN: return term->detail ? either : (a & b) | ((a | b) & BOUNDED_ABOVE);
  case OFFLOAD_TERM_MAX: return term->detail ? both : (a & b) | ((a | b) & BOUNDED_BELOW);
  case OFFLOAD_TERM_ZERO_EXTEND:
    return a == BOUNDED || term->detail <= NARROW_BITS ? BOUNDED : BOUNDED_BELOW;
  case OFFLOAD_TERM_NARROW: return a | bounds_from(term->detail, b);
  case OFFLOAD_TERM_GUESS:
    if (term->detail == OFFLOAD_UPWARDS) return a & BOUNDED_BELOW;
    return (a & BOUNDED_ABOVE) | (term->detail == OFFLOAD_DOWN_TO_ZERO ? BOUNDED_BELOW : 0);
  case OFFLOAD_TERM_COUNTER: return both ? BOUNDED : NEVER_BOUNDED;
  default: return both;
  }
}

static term_notes take_notes(const analysis *self, const offload_term *term) {
  term_notes notes = {.bounds = expect_bounds(self, term),
                      .varies = term->operation >= OFFLOAD_TERM_ARGUMENT &&
                                term->operation <= OFFLOAD_TERM_LOCAL_SIZE};
  const term_id operands[] = {term->a, term->b, term->c};
  for (size_t i = 0; i < OFFLOAD_LENGTH(operands); i++) {
    const term_notes *operand = &self->notes[operands[i]];
    if (operand->latest > notes.latest) notes.latest = operand->latest;
    if (operands[i] && operand->depth >= notes.depth) notes.depth = operand->depth + 1;
    notes.varies |= operand->varies;
  }
  return notes;
}

static term_id add_term(analysis *self, offload_term term) {
  uint64_t words[2];
  memcpy(words, &term, sizeof words);
  uint64_t key = offload_mix(words[0] ^ offload_mix((uint64_t)words[1])) | 1;
  term_id id;
  for (; recall(&self->by_content, key, &id); key += 2)
    if (memcmp(&self->terms[id], &term, sizeof term) == 0) return id;
  if (self->term_count == OFFLOAD_MAX_TERMS) return TERM_UNDEFINED;
  id = (term_id)self->term_count;
  self->terms[id] = term;
  self->notes[id] = take_notes(self, &term);
  if (self->notes[id].depth > MAX_TERM_DEPTH) return TERM_UNDEFINED;
  if (term.operation < OFFLOAD_TERM_OPERATIONS)
    offload_evaluate(self->terms, id, id + 1, &(offload_scope){0}, self->values);
  else
    self->values[id] = self->values[TERM_UNDEFINED];
  if (!self->values[id].stride && !is_constant(self, id)) return CONSTANT(self->values[id].low);
  self->term_count++;
  return remember(&self->by_content, key, id);
}

void offload_cc_start_terms(analysis *self) {
  self->notes[0] = (term_notes){.bounds = BOUNDED};
  CONSTANT(0);
  CONSTANT(1);
  TERM(UNDEFINED, 64, .detail = 0);
  self->notes[TERM_UNDEFINED].latest = UINT32_MAX;
}

term_id offload_cc_leaf(analysis *self, offload_term term, const offload_cc_block *block) {
  term_id id = add_term(self, term);
  if (id > TERM_UNDEFINED && block->index > self->notes[id].latest)
    self->notes[id].latest = block->index;
  return id;
}

/* clang chooses where to go after a scope by a number that each way out of it sets. Testing each
 * number at once gives the condition for that way. */
static term_id fold_comparison(analysis *self, offload_term term) {
  offload_term left = self->terms[term.a];
  if (!is_constant(self, term.b))
    return is_constant(self, term.a) ? COMPARE(term.b, mirror(term.detail), term.a)
                                     : add_term(self, term);
  if (left.operation == OFFLOAD_TERM_COMPARE)
    left = (offload_term){OFFLOAD_TERM_SELECT, 1, term.a, TERM_ONE, .c = TERM_ZERO};
  if (left.operation != OFFLOAD_TERM_SELECT ||
      !(is_constant(self, left.b) || is_constant(self, left.c)))
    return add_term(self, term);
  term_id taken = COMPARE(left.b, term.detail, term.b),
          other = COMPARE(left.c, term.detail, term.b);
  return TERM(SELECT, 1, left.a, taken, .c = other);
}

static term_id fold_choice(analysis *self, offload_term term) {
  offload_term test = self->terms[term.a];
  if (is_constant(self, term.a)) return test.detail ? term.b : term.c;
  if (term.b == term.c) return term.b;
  if (term.b == TERM_ONE && term.c == TERM_ZERO && test.width == 1) return term.a;
  if (test.operation == OFFLOAD_TERM_COMPARE && term.b == TERM_ZERO && term.c == TERM_ONE)
    return COMPARE(test.a, test.detail ^ ANY_ORDER, test.b);
  return add_term(self, term);
}

static bool is_truth(const analysis *self, term_id term) { return self->terms[term].width == 1; }

term_id offload_cc_term(analysis *self, offload_term term) {
  bool commutes = term.operation == OFFLOAD_TERM_ADD || term.operation == OFFLOAD_TERM_MULTIPLY ||
                  term.operation == OFFLOAD_TERM_AND;
  if (commutes && is_constant(self, term.a))
    term = (offload_term){term.operation, term.width, term.b, term.a, .detail = term.detail};
  const offload_interval *a = &self->values[term.a];
  bool truths = is_truth(self, term.a) && is_truth(self, term.b);
  bool fits = self->terms[term.a].width <= term.width;
  switch (term.operation) {
  case OFFLOAD_TERM_ADD:
  case OFFLOAD_TERM_SUBTRACT: return fits && term.b == TERM_ZERO ? term.a : add_term(self, term);
  case OFFLOAD_TERM_MULTIPLY:
  case OFFLOAD_TERM_DIVIDE: return fits && term.b == TERM_ONE ? term.a : add_term(self, term);
  case OFFLOAD_TERM_AND: return truths ? BOTH(term.a, term.b) : add_term(self, term);
  case OFFLOAD_TERM_OR: return truths ? EITHER(term.a, term.b) : add_term(self, term);
  case OFFLOAD_TERM_TRUNCATE: return fits ? term.a : add_term(self, term);
  case OFFLOAD_TERM_ZERO_EXTEND:
    return a->low >= 0 && !(a->high >> term.detail) ? term.a : add_term(self, term);
  case OFFLOAD_TERM_COMPARE: return fold_comparison(self, term);
  case OFFLOAD_TERM_SELECT: return fold_choice(self, term);
  default: return add_term(self, term);
  }
}
