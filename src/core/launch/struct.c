#include "core/launch/struct.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The way from the argument to a field: a member's name, or else an element's index from 1. */
typedef struct path {
  const struct path *parent;
  const char *name;
  uint32_t index;
} path;

__attribute__((format(printf, 2, 3))) static void append(offload_text *text, const char *format,
                                                         ...) {
  size_t length = strlen(text->text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text->text + length, sizeof text->text - length, format, arguments);
  va_end(arguments);
}

/* "body.position[2]" */
static offload_text path_text(const path *at) {
  offload_text text = at->parent ? path_text(at->parent) : (offload_text){""};
  if (at->name)
    append(&text, "%s%s", at->parent ? "." : "", at->name);
  else
    append(&text, "[%u]", at->index);
  return text;
}

/* Puts the field's name before the present error. */
static offload_status blame(const path *at) {
  if (!at) return OFFLOAD_INVALID;
  return offload_fail(OFFLOAD_INVALID, "field '%s': %s", path_text(at).text,
                      offload_error_message());
}

/* The member after `member`, or the first after NULL. NULL at the end. */
static const offload_field *next_member(const offload_field *whole, const offload_field *member) {
  member = member ? member + member->span : whole + 1;
  return member < whole + whole->span ? member : NULL;
}

/* As in C, the members of an anonymous struct or union belong to the one that holds it. */
static bool is_anonymous(const offload_field *member) { return !member->name[0]; }

static void list_members(const offload_field *whole, offload_text *text) {
  for (const offload_field *member = NULL; (member = next_member(whole, member));) {
    if (is_anonymous(member))
      list_members(member, text);
    else
      append(text, "%s%s", text->text[0] ? ", " : "", member->name);
  }
}

offload_text offload_member_names(const offload_field *whole) {
  offload_text text = {""};
  list_members(whole, &text);
  return text;
}

static bool has_member(const offload_field *whole, const char *name) {
  for (const offload_field *member = NULL; (member = next_member(whole, member));) {
    if (is_anonymous(member) ? has_member(member, name) : strcmp(member->name, name) == 0)
      return true;
  }
  return false;
}

/* The table's entry for a member, or for any member of an anonymous one. */
static const offload_entry *find_entry(const offload_entry *table, const offload_field *member) {
  const offload_entry *entry = offload_first_entry(table);
  for (uint32_t i = 0; i < table->count; i++, entry = offload_next_entry(entry))
    if (is_anonymous(member) ? has_member(member, entry->name)
                             : strcmp(entry->name, member->name) == 0)
      return entry;
  return NULL;
}

static offload_status refuse(const offload_field *field, const offload_entry *entry,
                             const path *at) {
  offload_text wanted = {""}, given = {""};
  if (field->kind == OFFLOAD_ARRAY_FIELD)
    append(&wanted, "a list of %u values", field->count);
  else if (field->kind != OFFLOAD_SCALAR_FIELD)
    append(&wanted, "a table with the fields %s", offload_member_names(field).text);
  else if (field->type == OFFLOAD_OPAQUE)
    append(&wanted, "a string of %u bytes", field->size);
  else
    append(&wanted, "a number");
  switch (entry->kind) {
  case OFFLOAD_NUMBER_ENTRY: given = offload_number_text(entry->number); break;
  case OFFLOAD_BYTES_ENTRY: append(&given, "a string of %u bytes", entry->count); break;
  case OFFLOAD_LIST_ENTRY: append(&given, "a list of %u values", entry->count); break;
  case OFFLOAD_NAMED_ENTRY: append(&given, "a table with named fields"); break;
  case OFFLOAD_OTHER_ENTRY: append(&given, "%s", entry->description); break;
  }
  offload_fail(OFFLOAD_INVALID, "expected %s, got %s", wanted.text, given.text);
  return blame(at);
}

static offload_status store(const offload_field *field, const offload_entry *entry, const path *at,
                            unsigned char *to);

static offload_status store_members(const offload_field *whole, const offload_entry *table,
                                    const path *at, unsigned char *to) {
  bool one_of = whole->kind == OFFLOAD_UNION_FIELD;
  uint32_t given = 0;
  for (const offload_field *member = NULL; (member = next_member(whole, member));) {
    const offload_entry *entry = find_entry(table, member);
    path below = {at, member->name, 0};
    given += entry != NULL;
    if (!entry && (one_of || !member->size)) continue;
    if (is_anonymous(member))
      OFFLOAD_TRY(store_members(member, table, at, to + member->offset));
    else if (entry)
      OFFLOAD_TRY(store(member, entry, &below, to + member->offset));
    else
      return offload_fail(OFFLOAD_INVALID, "field '%s' is missing", path_text(&below).text);
  }
  if (!one_of || given == 1) return OFFLOAD_OK;
  offload_fail(OFFLOAD_INVALID, "a union takes exactly one of its fields (%s), got %u",
               offload_member_names(whole).text, given);
  return blame(at);
}

static offload_status store_table(const offload_field *whole, const offload_entry *table,
                                  const path *at, unsigned char *to) {
  const offload_entry *entry = offload_first_entry(table);
  for (uint32_t i = 0; i < table->count; i++, entry = offload_next_entry(entry))
    if (!has_member(whole, entry->name))
      return offload_fail(OFFLOAD_INVALID, "unknown field '%s'; the fields are %s",
                          path_text(&(path){at, entry->name, 0}).text,
                          offload_member_names(whole).text);
  return store_members(whole, table, at, to);
}

static offload_status store_elements(const offload_field *array, const offload_entry *list,
                                     const path *at, unsigned char *to) {
  const offload_field *element = array + 1;
  const offload_entry *entry = offload_first_entry(list);
  for (uint32_t i = 0; i < list->count; i++, entry = offload_next_entry(entry))
    OFFLOAD_TRY(store(element, entry, &(path){at, NULL, i + 1}, to + (size_t)i * element->size));
  return OFFLOAD_OK;
}

static offload_status store_number(offload_type type, offload_number number, const path *at,
                                   unsigned char *to) {
  if (number.kind == OFFLOAD_TRUTH && type == OFFLOAD_U8) type = OFFLOAD_BOOL;
  return offload_store_number(type, number, to) == OFFLOAD_OK ? OFFLOAD_OK : blame(at);
}

static offload_status store(const offload_field *field, const offload_entry *entry, const path *at,
                            unsigned char *to) {
  bool scalar = field->kind == OFFLOAD_SCALAR_FIELD, array = field->kind == OFFLOAD_ARRAY_FIELD;
  if (scalar && field->type != OFFLOAD_OPAQUE)
    return entry->kind == OFFLOAD_NUMBER_ENTRY ? store_number(field->type, entry->number, at, to)
                                               : refuse(field, entry, at);
  if (entry->kind == OFFLOAD_BYTES_ENTRY && entry->count == field->size) {
    memcpy(to, offload_first_entry(entry), field->size);
    return OFFLOAD_OK;
  }
  if (array && entry->kind == OFFLOAD_LIST_ENTRY && entry->count == field->count)
    return store_elements(field, entry, at, to);
  bool empty = entry->kind == OFFLOAD_LIST_ENTRY && !entry->count;
  if (!scalar && !array && (entry->kind == OFFLOAD_NAMED_ENTRY || empty))
    return store_table(field, entry, at, to);
  return refuse(field, entry, at);
}

offload_status offload_store_struct(const offload_field *whole, const offload_entry *table,
                                    unsigned char *to) {
  memset(to, 0, whole->size);
  return store(whole, table, NULL, to);
}

static offload_status check_entry(const offload_entry *entry, const path *at) {
  if (entry->kind == OFFLOAD_OTHER_ENTRY) {
    offload_fail(OFFLOAD_INVALID, "a struct cannot hold %s", entry->description);
    return blame(at);
  }
  bool named = entry->kind == OFFLOAD_NAMED_ENTRY;
  if (!named && entry->kind != OFFLOAD_LIST_ENTRY) return OFFLOAD_OK;
  const offload_entry *part = offload_first_entry(entry);
  for (uint32_t i = 1; i <= entry->count; i++, part = offload_next_entry(part))
    OFFLOAD_TRY(check_entry(part, &(path){at, named ? part->name : NULL, i}));
  return OFFLOAD_OK;
}

offload_status offload_check_entries(const offload_entry *table) {
  return check_entry(table, NULL);
}
