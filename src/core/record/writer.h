/* Writing a recording's entries as they come, with each blob stored once. */
#ifndef OFFLOAD_CORE_RECORD_WRITER_H
#define OFFLOAD_CORE_RECORD_WRITER_H

#include "base/file.h"
#include "core/record/recording.h"

/* Zeros are a writer that is not open. After a failure it can only be freed. */
typedef struct offload_writer {
  offload_file file;
  offload_hash chain;
  struct offload_known_blob *known; /* a hash table */
  uint32_t blob_count, capacity;
} offload_writer;

offload_status offload_writer_open(offload_writer *writer, const char *path);
offload_status offload_writer_add_blob(offload_writer *writer, const void *bytes, size_t size,
                                       uint32_t *number);
offload_status offload_writer_add_launch(offload_writer *writer,
                                         const offload_recorded_launch *launch);

/* Ends the recording, and puts it at its path. */
offload_status offload_writer_commit(offload_writer *writer);

/* Leaves the path as it was, unless the recording was committed. */
void offload_writer_free(offload_writer *writer);

#endif
