#include "base/table.h"

/* Linear probing, in a power of two of entries that are at most half used. */
static offload_table_entry *find(const offload_table *table, uint64_t key) {
  size_t mask = table->capacity - 1, at = offload_mix(key) & mask;
  while (table->entries[at].key && table->entries[at].key != key) at = (at + 1) & mask;
  return &table->entries[at];
}

void *offload_table_get(const offload_table *table, uint64_t key) {
  return table->count ? find(table, key)->value : NULL;
}

static offload_status grow(offload_table *table) {
  offload_table larger = {NULL, table->count, table->capacity ? 2 * table->capacity : 16};
  larger.entries = calloc(larger.capacity, sizeof *larger.entries);
  if (!larger.entries) return offload_out_of_memory();
  for (size_t i = 0; i < table->capacity; i++)
    if (table->entries[i].key) *find(&larger, table->entries[i].key) = table->entries[i];
  free(table->entries);
  *table = larger;
  return OFFLOAD_OK;
}

offload_status offload_table_put(offload_table *table, uint64_t key, void *value) {
  if (2 * table->count >= table->capacity) OFFLOAD_TRY(grow(table));
  offload_table_entry *entry = find(table, key);
  table->count += !entry->key;
  *entry = (offload_table_entry){key, value};
  return OFFLOAD_OK;
}

void offload_table_remove(offload_table *table, uint64_t key) {
  if (!table->count) return;
  offload_table_entry *entries = table->entries;
  size_t mask = table->capacity - 1, hole = (size_t)(find(table, key) - entries);
  if (!entries[hole].key) return;
  /* Later entries of the run move back, unless that would put one before its home. */
  for (size_t at = (hole + 1) & mask; entries[at].key; at = (at + 1) & mask) {
    size_t home = offload_mix(entries[at].key) & mask;
    if (((at - home) & mask) < ((at - hole) & mask)) continue;
    entries[hole] = entries[at];
    hole = at;
  }
  entries[hole] = (offload_table_entry){0};
  table->count--;
}

void offload_table_free(offload_table *table) {
  free(table->entries);
  *table = (offload_table){0};
}
