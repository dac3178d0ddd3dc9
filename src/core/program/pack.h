/* Packs: the compiler's answers, kept in a file for machines that have no compiler. An answer is
 * found by the key of its request and by its target.
 * docs/internals/formats.md describes the file. */
#ifndef OFFLOAD_CORE_PROGRAM_PACK_H
#define OFFLOAD_CORE_PROGRAM_PACK_H

#include <pthread.h>

#include "base/hash.h"
#include "core/program/compile.h"

#define OFFLOAD_PACK_MAGIC "\x89OFPCK\r\n"
#define OFFLOAD_MAX_PACK_BYTES (1 << 30)

/* It points into a pack's bytes. */
typedef struct offload_answer_entry {
  offload_hash key;
  const char *target;
  const char *backend; /* of the device that the script ran on */
  offload_reader answer;
} offload_answer_entry;

typedef OFFLOAD_LIST(offload_answer_entry) offload_answer_entries;

/* A runtime's packs. Jobs read them under the lock. */
typedef struct offload_packs {
  pthread_mutex_t lock;
  OFFLOAD_LIST(char *) files;
  offload_answer_entries entries; /* later ones win */
  offload_hash identity;          /* changes with each pack that is added */
  bool noting;                    /* see pack_writer.h */
  offload_buffer requests;
} offload_packs;

/* Gives the runtime's packs, which are made on first use. */
offload_status offload_packs_get(offload_runtime *runtime, offload_packs **packs);
void offload_packs_close(offload_runtime *runtime);

/* Copies a pack's bytes. `name` is for messages. */
offload_status offload_packs_add(offload_runtime *runtime, const char *name, const void *bytes,
                                 size_t size);
offload_status offload_packs_add_file(offload_runtime *runtime, const char *path);

/* The key of a call of offload_compile. It leaves out the names of files, so that a script may be
 * moved, and --lazy, since either answer serves. */
offload_status offload_request_key(const offload_compiler *compiler, const offload_recipe *recipe,
                                   uint32_t features, const char *const *options,
                                   offload_hash *key);

/* Sets `found`, and if so gives what offload_compile gave, which may have been a failure. */
offload_status offload_packs_answer(offload_packs *packs, offload_hash key, const char *target,
                                    bool *found, offload_artifact *artifact);

/* The back end whose generated kernels the packs hold for this device: its own if there are any.
 * NULL if they hold nothing that it can run. */
const char *offload_packs_backend(const offload_device *device);

/* ---- For pack_writer.c ---- */

void offload_pack_begin(offload_buffer *pack);
void offload_pack_add(offload_buffer *pack, const offload_answer_entry *entry);
/* A failure's answer takes the error message. */
void offload_answer_write(offload_status status, const offload_artifact *artifact,
                          offload_buffer *answer);

#endif
