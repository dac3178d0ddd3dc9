/* A struct that a script gives as a table, and its conversion to a kernel's bytes. */
#ifndef OFFLOAD_CORE_LAUNCH_STRUCT_H
#define OFFLOAD_CORE_LAUNCH_STRUCT_H

#include "core/memory/number.h"
#include "language/interface.h"

typedef enum offload_entry_kind {
  OFFLOAD_NUMBER_ENTRY,
  OFFLOAD_BYTES_ENTRY,
  OFFLOAD_LIST_ENTRY,
  OFFLOAD_NAMED_ENTRY, /* a table whose keys are names */
  OFFLOAD_OTHER_ENTRY  /* suits nothing */
} offload_entry_kind;

/* A table, or one value in it, before any kernel has judged it. A table and all that it holds
 * are one run of bytes, which can be copied: after each entry's name come its bytes or its own
 * entries. Entries are aligned like this type. */
typedef struct offload_entry {
  offload_entry_kind kind;
  uint32_t count;    /* of its bytes or entries */
  uint32_t contents; /* bytes from its start to the first of those */
  uint32_t size;     /* bytes from its start to the next entry */
  union {
    offload_number number;
    const char *description; /* of any other value; a constant */
  };
  char name[];
} offload_entry;

static inline const offload_entry *offload_first_entry(const offload_entry *table) {
  return (const offload_entry *)((const char *)table + table->contents);
}

static inline const offload_entry *offload_next_entry(const offload_entry *entry) {
  return (const offload_entry *)((const char *)entry + entry->size);
}

/* Writes the whole struct, with zeros as its padding. An error names the field. */
offload_status offload_store_struct(const offload_field *whole, const offload_entry *table,
                                    unsigned char *to);

/* Fails, naming the field, if the table holds a value that no struct can take. */
offload_status offload_check_entries(const offload_entry *table);

/* "a, b, c", cut to fit. */
offload_text offload_member_names(const offload_field *whole);

#endif
