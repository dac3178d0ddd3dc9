#include "language/summary.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(offload_term) == 16 && sizeof(offload_summary_access) == 32,
               "the stored form changes with these");

void offload_summary_write(const offload_summary *summary, offload_buffer *buffer) {
  offload_buffer_add_u32(buffer, summary->complete);
  offload_buffer_add_u32(buffer, summary->offsets_end);
  offload_buffer_add_block(buffer, summary->terms, summary->term_count * sizeof *summary->terms);
  offload_buffer_add_block(buffer, summary->accesses,
                           summary->access_count * sizeof *summary->accesses);
  offload_buffer_add_block(buffer, summary->covered, summary->parameter_count);
}

static void *read_array(offload_reader *reader, size_t item_size, size_t most, uint32_t *count) {
  size_t size;
  const char *bytes = offload_read_block(reader, &size);
  if (size % item_size || size / item_size > most) reader->failed = true;
  void *copy = reader->failed ? NULL : malloc(size + 1);
  *count = copy ? (uint32_t)(size / item_size) : 0;
  return copy ? memcpy(copy, bytes, size) : NULL;
}

static bool term_is_sound(const offload_term *term, uint32_t index,
                          const offload_signature *kernel) {
  uint32_t limit = index ? index : 1;
  uint64_t detail = (uint64_t)term->detail;
  if (term->width < 1 || term->width > 64) return false;
  if (term->a >= limit || term->b >= limit || term->c >= limit) return false;
  switch (term->operation) {
  case OFFLOAD_TERM_CONSTANT: return true;
  case OFFLOAD_TERM_ARGUMENT:
    return detail < kernel->argument_bytes && detail % 8 * 8 + term->width <= 64;
  case OFFLOAD_TERM_ZERO_EXTEND: return detail >= 1 && detail < 64;
  default:
    return term->operation < OFFLOAD_TERM_OPERATIONS &&
           detail < (term->operation <= OFFLOAD_TERM_LOCAL_SIZE ? 3 : 2 * OFFLOAD_AS_UNSIGNED);
  }
}

static bool access_is_sound(const offload_summary *summary, const offload_summary_access *access,
                            const offload_signature *kernel) {
  uint32_t count = summary->term_count;
  return access->bytes && access->offset < summary->offsets_end && access->guard < count &&
         access->sure_offset < count && access->sure_guard < count &&
         (access->parameter == OFFLOAD_NO_PARAMETER ||
          (access->parameter < summary->parameter_count &&
           kernel->parameters[access->parameter].space != OFFLOAD_BY_VALUE));
}

offload_status offload_summary_read(offload_summary *summary, const offload_buffer *stored,
                                    const offload_signature *kernel) {
  offload_reader reader = {.next = stored->bytes, .left = stored->size};
  *summary = (offload_summary){.complete = offload_read_u32(&reader) != 0};
  summary->offsets_end = offload_read_u32(&reader);
  summary->terms =
      read_array(&reader, sizeof *summary->terms, OFFLOAD_MAX_TERMS, &summary->term_count);
  summary->accesses =
      read_array(&reader, sizeof *summary->accesses, OFFLOAD_MAX_ACCESSES, &summary->access_count);
  summary->covered = read_array(&reader, 1, kernel->parameter_count, &summary->parameter_count);
  if (!reader.failed && !(summary->terms && summary->accesses && summary->covered))
    return offload_out_of_memory();
  bool sound = !reader.failed && summary->offsets_end <= summary->term_count &&
               summary->parameter_count == kernel->parameter_count;
  for (uint32_t i = 0; sound && i < summary->term_count; i++)
    sound = term_is_sound(&summary->terms[i], i, kernel);
  for (uint32_t i = 0; sound && i < summary->access_count; i++)
    sound = access_is_sound(summary, &summary->accesses[i], kernel);
  if (!sound)
    return offload_fail(OFFLOAD_INVALID, "the summary of kernel '%s' is damaged", kernel->name);
  while (summary->constants_end < summary->offsets_end &&
         summary->terms[summary->constants_end].operation == OFFLOAD_TERM_CONSTANT)
    summary->constants_end++;
  return OFFLOAD_OK;
}

void offload_summary_free(offload_summary *summary) {
  free(summary->terms);
  free(summary->accesses);
  free(summary->covered);
  *summary = (offload_summary){0};
}
