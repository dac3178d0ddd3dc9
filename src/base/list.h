/* Arrays that grow. */
#ifndef OFFLOAD_BASE_LIST_H
#define OFFLOAD_BASE_LIST_H

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* A list of `type`. Zeros are an empty list, and free(list.items) ends it. */
#define OFFLOAD_LIST(type)                                                                         \
  struct {                                                                                         \
    type *items;                                                                                   \
    size_t count, capacity;                                                                        \
  }

/* Makes room for `extra` more items. On failure the list is unchanged. */
#define OFFLOAD_RESERVE(list, extra)                                                               \
  offload_reserve(&(list)->items, &(list)->capacity, (list)->count + (extra),                      \
                  sizeof(__typeof__(*(list)->items)))

/* Evaluates to a status. */
#define OFFLOAD_APPEND(list, item)                                                                 \
  (OFFLOAD_RESERVE(list, 1) ? OFFLOAD_NO_MEMORY                                                    \
                            : ((list)->items[(list)->count++] = (item), OFFLOAD_OK))

#define OFFLOAD_CONTAINER(pointer, type, member)                                                   \
  ((type *)((char *)(pointer)-offsetof(type, member)))

static inline offload_status offload_reserve(void *items, size_t *capacity, size_t needed,
                                             size_t item_size) {
  if (needed <= *capacity) return OFFLOAD_OK;
  size_t larger = needed > 2 * *capacity ? needed : 2 * *capacity;
  void *moved;
  memcpy(&moved, items, sizeof moved);
  moved = reallocarray(moved, larger, item_size);
  if (!moved) return offload_out_of_memory();
  memcpy(items, &moved, sizeof moved);
  *capacity = larger;
  return OFFLOAD_OK;
}

#endif
