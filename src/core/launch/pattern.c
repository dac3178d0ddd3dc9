#include "core/launch/pattern.h"

#include "core/launch/launch.h"
#include "core/launch/proof.h"

__extension__ typedef __int128 wide;

/* The global, group and local ids, each along three axes, in the order of their operations. */
enum { GROUP_IDS = 3, LOCAL_IDS = 6, IDS = 9 };

/* Steps stay so small that no sum of their products with ids overflows. */
static const int64_t MAX_STEP = (int64_t)1 << 56;

/* A term's value: the sum of each id times its step, and a rest from `low` to `high`. */
typedef struct linear {
  int64_t step[IDS];
  int64_t low, high;
} linear;

typedef struct study {
  const offload_summary *summary;
  const offload_range *range;
  offload_interval *values;
  linear *forms;
} study;

/* ---- Linear forms. These return false on overflow. ---- */

static bool set_rest(linear *form, wide low, wide high) {
  form->low = (int64_t)low;
  form->high = (int64_t)high;
  return low >= INT64_MIN && high <= INT64_MAX;
}

static bool add_multiple(linear *sum, const linear *form, int64_t factor) {
  for (int id = 0; id < IDS; id++) {
    wide step = sum->step[id] + (wide)form->step[id] * factor;
    if (step > MAX_STEP || step < -MAX_STEP) return false;
    sum->step[id] = (int64_t)step;
  }
  return set_rest(sum, sum->low + (wide)(factor < 0 ? form->high : form->low) * factor,
                  sum->high + (wide)(factor < 0 ? form->low : form->high) * factor);
}

static uint64_t last_id(const offload_range *range, int id) {
  uint64_t last = range->global[id % 3] - 1, group = range->group[id % 3];
  return id < GROUP_IDS ? last : id < LOCAL_IDS ? last / group : group - 1;
}

/* Gives a form other steps, and makes up for that in its rest. */
static bool rebase(linear *form, const int64_t *steps, const offload_range *range) {
  wide low = form->low, high = form->high;
  for (int id = 0; id < IDS; id++) {
    if (form->step[id] == steps[id]) continue;
    wide most = (wide)(form->step[id] - steps[id]) * last_id(range, id);
    *(most < 0 ? &low : &high) += most;
    form->step[id] = steps[id];
  }
  return set_rest(form, low, high);
}

static bool moves(const linear *form) {
  return memcmp(form->step, (int64_t[IDS]){0}, sizeof form->step) != 0;
}

/* For a minimum, a maximum, or a choice that is not known. */
static bool merge(const study *self, offload_term_operation operation, linear a, linear b,
                  linear *form) {
  *form = moves(&a) ? a : b;
  if (!rebase(&a, form->step, self->range) || !rebase(&b, form->step, self->range)) return false;
  form->low = (a.low > b.low) == (operation == OFFLOAD_TERM_MAX) ? a.low : b.low;
  form->high = (a.high < b.high) == (operation == OFFLOAD_TERM_MIN) ? a.high : b.high;
  return true;
}

static bool is_fixed(const linear *form) { return !moves(form) && form->low == form->high; }

/* `form` starts as zeros. */
static bool derive(const study *self, const offload_term *term, linear *form) {
  const linear *a = &self->forms[term->a], *b = &self->forms[term->b], *c = &self->forms[term->c];
  switch (term->operation) {
  case OFFLOAD_TERM_GLOBAL_ID:
  case OFFLOAD_TERM_GROUP_ID:
  case OFFLOAD_TERM_LOCAL_ID: {
    int id = 3 * (term->operation - OFFLOAD_TERM_GLOBAL_ID) + (int)term->detail;
    form->step[id] = last_id(self->range, id) != 0;
    return true;
  }
  case OFFLOAD_TERM_ADD: return add_multiple(form, a, 1) && add_multiple(form, b, 1);
  case OFFLOAD_TERM_SUBTRACT: return add_multiple(form, a, 1) && add_multiple(form, b, -1);
  case OFFLOAD_TERM_MULTIPLY:
    return is_fixed(b) ? add_multiple(form, a, b->low)
                       : is_fixed(a) && add_multiple(form, b, a->low);
  case OFFLOAD_TERM_SHIFT_LEFT:
    return is_fixed(b) && (uint64_t)b->low < 63 && add_multiple(form, a, (int64_t)1 << b->low);
  case OFFLOAD_TERM_TRUNCATE:
  case OFFLOAD_TERM_ZERO_EXTEND:
  case OFFLOAD_TERM_NARROW: return add_multiple(form, a, 1);
  case OFFLOAD_TERM_MIN:
  case OFFLOAD_TERM_MAX: return merge(self, term->operation, *a, *b, form);
  case OFFLOAD_TERM_SELECT:
    return merge(self, term->operation, offload_is_false(&self->values[term->a]) ? *c : *b,
                 offload_is_true(&self->values[term->a]) ? *b : *c, form);
  default: return false;
  }
}

/* On success the caller frees the forms. */
static bool begin_study(offload_kernel *kernel, const offload_range *range,
                        const unsigned char *arguments, uint32_t parameter, study *self) {
  const offload_summary *summary = &kernel->summary;
  *self = (study){summary, range, .values = offload_summary_values(kernel)};
  if (!self->values || !summary->covered[parameter]) return false;
  self->forms = calloc(summary->term_count + 1, sizeof *self->forms);
  if (!self->forms) return false;
  offload_scope whole = offload_whole_launch(range, arguments);
  offload_evaluate(summary->terms, summary->constants_end, summary->term_count, &whole,
                   self->values);
  for (uint32_t i = 0; i < summary->term_count; i++) {
    const offload_interval *value = &self->values[i];
    linear form = {0};
    if (value->wrapped || !derive(self, &summary->terms[i], &form) || !moves(&form))
      form = (linear){.low = value->low, .high = value->high};
    self->forms[i] = form;
  }
  return true;
}

/* An offset in terms of the global ids alone, which have the steps `like`, if that is not NULL. */
static bool by_global_ids(const study *self, offload_term_id offset, const int64_t *like,
                          linear *form) {
  *form = self->forms[offset];
  int64_t steps[IDS] = {0};
  for (int axis = 0; axis < 3; axis++) {
    /* A global id is the group's id times its size, plus the local id. */
    int64_t size = self->range->group[axis], *group = &form->step[GROUP_IDS + axis],
            *local = &form->step[LOCAL_IDS + axis];
    int64_t each = size == 1 ? *group : *local;
    if (!last_id(self->range, GROUP_IDS + axis) || *group == (wide)each * size) {
      form->step[axis] += each;
      *group = *local = 0;
    }
    steps[axis] = like ? like[axis] : form->step[axis];
  }
  return rebase(form, steps, self->range);
}

/* ---- Patterns ---- */

static bool add_to_pattern(const study *self, const offload_summary_access *access,
                           offload_pattern *pattern) {
  linear form;
  bool first = !pattern->access;
  if (self->values[access->offset].undefined ||
      !by_global_ids(self, access->offset, first ? NULL : pattern->step, &form) ||
      __builtin_add_overflow(form.high, access->bytes, &form.high))
    return false;
  memcpy(pattern->step, form.step, sizeof pattern->step);
  if (first || form.low < pattern->begin) pattern->begin = form.low;
  if (first || form.high > pattern->end) pattern->end = form.high;
  pattern->access |= access->kind;
  return true;
}

/* A range is often rounded up to whole groups, and so is wider than its array. */
static uint64_t count_active(const study *self, const unsigned char *arguments, uint32_t parameter,
                             const offload_pattern *pattern, int axis) {
  const offload_summary *summary = self->summary;
  uint64_t all = self->range->global[axis];
  if (axis == 2 || !pattern->step[axis] || !pattern->step[axis + 1]) return all;
  offload_scope rest = offload_whole_launch(self->range, arguments);
  rest.first[axis] = (uint64_t)llabs(pattern->step[axis + 1] / pattern->step[axis]);
  if (!rest.first[axis] || rest.first[axis] >= all) return all;
  offload_evaluate(summary->terms, summary->constants_end, summary->term_count, &rest,
                   self->values);
  for (uint32_t i = 0; i < summary->access_count; i++)
    if (summary->accesses[i].parameter == parameter &&
        !offload_is_false(&self->values[summary->accesses[i].guard]))
      return all;
  return rest.first[axis];
}

bool offload_find_pattern(offload_kernel *kernel, const offload_range *range,
                          const unsigned char *arguments, uint32_t parameter,
                          offload_pattern *pattern) {
  study self;
  if (!begin_study(kernel, range, arguments, parameter, &self)) return false;
  *pattern = (offload_pattern){0};
  bool found = true;
  for (uint32_t i = 0; found && i < self.summary->access_count; i++) {
    const offload_summary_access *access = &self.summary->accesses[i];
    if (access->parameter == parameter && !offload_is_false(&self.values[access->guard]))
      found = add_to_pattern(&self, access, pattern);
  }
  for (int axis = 0; found && axis < 3; axis++)
    pattern->items[axis] = count_active(&self, arguments, parameter, pattern, axis);
  free(self.forms);
  return found;
}

bool offload_steers_patterns(offload_kernel *kernel, uint32_t offset, uint32_t size) {
  const offload_summary *summary = &kernel->summary;
  for (uint32_t i = 0; offload_summary_values(kernel) && i < summary->term_count; i++)
    if (summary->terms[i].operation == OFFLOAD_TERM_ARGUMENT &&
        (uint64_t)summary->terms[i].detail - offset < size)
      return true;
  return false;
}

uint64_t offload_own_element_size(const offload_pattern *pattern, const offload_range *range) {
  int64_t size = 0;
  wide pitch = 0;
  for (int axis = 0; axis < 3; axis++) {
    if (range->global[axis] == 1) continue;
    if (!size) pitch = size = pattern->step[axis];
    if (size <= 0 || pattern->step[axis] != pitch) return 0;
    pitch *= range->global[axis];
  }
  if (!size) size = pattern->end;
  return pattern->begin >= 0 && pattern->end <= size ? (uint64_t)size : 0;
}

/* ---- Overwriting ---- */

/* The axis with the least step above `step`, or -1. */
static int next_axis(const linear *form, int64_t step) {
  int next = -1;
  for (int axis = 0; axis < 3; axis++)
    if (form->step[axis] > step && (next < 0 || form->step[axis] < form->step[next])) next = axis;
  return next;
}

/* Narrows the scope to work-items whose writes lie side by side over `size` bytes. A range is often
 * larger than its array, with a guard against the rest. */
static bool find_cover(const linear *form, uint64_t bytes, uint64_t size, offload_scope *scope) {
  if (form->low || form->high) return false;
  uint64_t covered = bytes;
  memset(scope->last, 0, sizeof scope->last);
  for (int axis = next_axis(form, 0), next; axis >= 0 && covered < size; axis = next) {
    if ((uint64_t)form->step[axis] != covered) return false;
    next = next_axis(form, form->step[axis]);
    uint64_t wanted =
        next >= 0 && (uint64_t)form->step[next] < size ? (uint64_t)form->step[next] : size;
    scope->last[axis] = (wanted - 1) / covered;
    if (scope->last[axis] >= scope->range->global[axis]) return false;
    covered *= scope->last[axis] + 1;
  }
  return covered >= size;
}

static bool shares_block(const offload_signature *signature, const unsigned char *arguments,
                         const offload_span *span) {
  for (uint32_t i = 0; i < signature->parameter_count; i++) {
    const offload_span *other = offload_argument_span(&signature->parameters[i], arguments);
    if (other && other != span && other->memory == span->memory) return true;
  }
  return false;
}

static bool is_only_written(const offload_summary *summary, uint32_t parameter) {
  for (uint32_t i = 0; i < summary->access_count; i++)
    if (summary->accesses[i].parameter == parameter && summary->accesses[i].kind != OFFLOAD_WRITE)
      return false;
  return true;
}

bool offload_overwrites(offload_kernel *kernel, const offload_range *range,
                        const unsigned char *arguments, uint32_t parameter) {
  const offload_summary *summary = &kernel->summary;
  const offload_span *span =
      offload_argument_span(&kernel->signature->parameters[parameter], arguments);
  study self;
  if (!offload_summary_values(kernel) || !is_only_written(summary, parameter) ||
      shares_block(kernel->signature, arguments, span) ||
      !begin_study(kernel, range, arguments, parameter, &self))
    return false;
  bool certain = false;
  for (uint32_t i = 0; !certain && i < summary->access_count; i++) {
    const offload_summary_access *access = &summary->accesses[i];
    offload_scope scope = offload_whole_launch(range, arguments);
    linear form;
    if (access->parameter != parameter || !by_global_ids(&self, access->sure_offset, NULL, &form) ||
        !find_cover(&form, access->bytes, span->size, &scope))
      continue;
    offload_evaluate(summary->terms, summary->constants_end, summary->term_count, &scope,
                     self.values);
    certain = offload_is_true(&self.values[access->sure_guard]);
  }
  free(self.forms);
  return certain;
}
