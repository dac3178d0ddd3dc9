#include "language/checks.h"

#include "language/status_layout.h"

enum { GUARDED = 1, JUDGED = 2 };

static offload_status append_site(offload_checks *checks, const offload_site *site) {
  OFFLOAD_TRY(OFFLOAD_RESERVE(&checks->sites, 1));
  offload_site *copy = &checks->sites.items[checks->sites.count++];
  *copy = *site;
  copy->file = strdup(site->file);
  copy->name = strdup(site->name);
  if (!copy->element_size) copy->element_size = 1;
  return copy->file && copy->name ? OFFLOAD_OK : offload_out_of_memory();
}

static bool are_equal(const offload_site *a, const offload_site *b) {
  return a->line == b->line && a->kind == b->kind && a->element_size == b->element_size &&
         a->writes == b->writes && strcmp(a->name, b->name) == 0 && strcmp(a->file, b->file) == 0;
}

offload_status offload_checks_add_site(offload_checks *checks, const offload_site *site,
                                       uint32_t *number) {
  for (*number = 0; *number < checks->sites.count; ++*number)
    if (are_equal(&checks->sites.items[*number], site)) return OFFLOAD_OK;
  return append_site(checks, site);
}

void offload_checks_write(const offload_checks *checks, offload_buffer *buffer) {
  offload_buffer_add_u32(buffer, checks->guarded * GUARDED | checks->judged * JUDGED);
  offload_buffer_add_u32(buffer, (uint32_t)checks->sites.count);
  for (size_t i = 0; i < checks->sites.count; i++) {
    const offload_site *site = &checks->sites.items[i];
    offload_buffer_add_string(buffer, site->file);
    offload_buffer_add_string(buffer, site->name);
    const uint32_t numbers[] = {site->line, site->kind, site->element_size, site->writes};
    for (size_t n = 0; n < OFFLOAD_LENGTH(numbers); n++) offload_buffer_add_u32(buffer, numbers[n]);
  }
  offload_buffer_add_block(buffer, checks->summary.bytes, checks->summary.size);
}

static offload_status set_summary(offload_checks *checks, const char *bytes, size_t size) {
  return size ? offload_buffer_receive(&checks->summary, bytes, size) : OFFLOAD_OK;
}

offload_status offload_checks_read(offload_checks *checks, offload_reader *reader) {
  uint32_t flags = offload_read_u32(reader);
  checks->guarded = flags & GUARDED;
  checks->judged = flags & JUDGED;
  for (uint32_t left = offload_read_u32(reader); left && !reader->failed; left--) {
    offload_site site = {.file = offload_read_string(reader)};
    site.name = offload_read_string(reader);
    site.line = offload_read_u32(reader);
    site.kind = (offload_site_kind)offload_read_u32(reader);
    site.element_size = offload_read_u32(reader);
    site.writes = offload_read_u32(reader) != 0;
    OFFLOAD_TRY(append_site(checks, &site));
  }
  size_t size;
  const char *summary = offload_read_block(reader, &size);
  if (reader->failed) return offload_fail(OFFLOAD_INVALID, "the list of its accesses is damaged");
  return set_summary(checks, summary, size);
}

offload_status offload_checks_copy(offload_checks *checks, const offload_checks *from) {
  checks->guarded = from->guarded;
  checks->judged = from->judged;
  for (size_t i = 0; i < from->sites.count; i++)
    OFFLOAD_TRY(append_site(checks, &from->sites.items[i]));
  return set_summary(checks, from->summary.bytes, from->summary.size);
}

void offload_checks_free(offload_checks *checks) {
  for (size_t i = 0; i < checks->sites.count; i++) {
    free((void *)checks->sites.items[i].file);
    free((void *)checks->sites.items[i].name);
  }
  free(checks->sites.items);
  offload_buffer_free(&checks->summary);
  *checks = (offload_checks){0};
}

static bool is_word(const offload_parameter *parameter) {
  return parameter->space == OFFLOAD_BY_VALUE && parameter->size == sizeof(uint64_t);
}

/* A signature may come from a file, so the names alone are not believed. */
uint32_t offload_own_parameter_count(const offload_signature *signature) {
  const offload_parameter *parameters = signature->parameters;
  uint32_t count = signature->parameter_count, status = count, pointers = 0;
  while (status && is_word(&parameters[status - 1])) status--;
  if (!status-- || parameters[status].space != OFFLOAD_GLOBAL_POINTER ||
      strcmp(parameters[status].name, OFFLOAD_STATUS_PARAMETER) != 0)
    return count;
  for (uint32_t i = 0; i < status; i++) pointers += parameters[i].space != OFFLOAD_BY_VALUE;
  return count == status + 2 || count == status + 2 + pointers ? status : count;
}
