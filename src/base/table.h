/* A hash table from non-zero integers to pointers. */
#ifndef OFFLOAD_BASE_TABLE_H
#define OFFLOAD_BASE_TABLE_H

#include "base/list.h"

typedef struct offload_table_entry {
  uint64_t key; /* 0 when free */
  void *value;
} offload_table_entry;

/* Zeros are an empty table. */
typedef struct offload_table {
  offload_table_entry *entries;
  size_t count, capacity;
} offload_table;

/* A bijection in which every bit of the result depends on every bit of `word`. */
static inline uint64_t offload_mix(uint64_t word) {
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9U;
  word = (word ^ word >> 27) * 0x94d049bb133111ebU;
  return word ^ word >> 31;
}

/* NULL if the key is absent. */
void *offload_table_get(const offload_table *table, uint64_t key);
offload_status offload_table_put(offload_table *table, uint64_t key, void *value);
void offload_table_remove(offload_table *table, uint64_t key);

/* Leaves it empty and usable. */
void offload_table_free(offload_table *table);

#endif
