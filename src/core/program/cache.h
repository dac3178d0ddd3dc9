/* The cache on disk, shared by the user's processes. It takes no locks: an entry is
 * one file, replaced atomically and checked whenever it is read. Whatever goes wrong
 * with it is a miss, never a failure, though it may change the error message. */
#ifndef OFFLOAD_CORE_PROGRAM_CACHE_H
#define OFFLOAD_CORE_PROGRAM_CACHE_H

#include "base/hash.h"
#include "core/device/runtime.h"

/* The key is the hash of all that the value depends on, its kind and format included.
 * `value` is empty, and stays so on a miss. The runtime is for the log. */
bool offload_cache_get(offload_runtime *runtime, offload_hash key, offload_buffer *value);

void offload_cache_put(offload_runtime *runtime, offload_hash key, const void *value, size_t size);

/* Finds the value in an entry's bytes. False if they are damaged, or another key's. */
bool offload_cache_parse(const void *bytes, size_t size, offload_hash key, offload_reader *value);

#endif
