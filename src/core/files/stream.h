/* Streams between files and arrays. Part of a file may be an entry of a ZIP archive: checked
 * by its CRC, and maybe deflated. zlib is loaded only for those. Messages leave the path
 * to the caller. */
#ifndef OFFLOAD_CORE_FILES_STREAM_H
#define OFFLOAD_CORE_FILES_STREAM_H

#include "core/memory/array.h"

/* Both start with an offload_object. */
typedef struct offload_source offload_source;
typedef struct offload_sink offload_sink;

typedef struct offload_zip_entry {
  uint64_t stored_size, size;
  uint32_t crc;
  bool deflated;
} offload_zip_entry;

/* Only regular files, so that it cannot hang. */
offload_status offload_source_open(const char *path, uint64_t *size, offload_source **source);

/* Reads on from `offset`: the rest of the file, or with `entry` that entry's contents. */
offload_status offload_source_seek(offload_source *source, uint64_t offset,
                                   const offload_zip_entry *entry);
uint64_t offload_source_left(const offload_source *source);

/* Exactly `size` bytes. An entry's CRC is checked as its last byte is read. */
offload_status offload_source_read(offload_source *source, void *bytes, size_t size);

/* Fills a contiguous array; `swap` reverses the bytes of each element. */
offload_status offload_source_read_array(offload_source *source, const offload_array *array,
                                         bool swap);

/* The path keeps its old file until the commit. */
offload_status offload_sink_open(const char *path, offload_sink **sink);
offload_status offload_sink_write(offload_sink *sink, const void *bytes, size_t size);
offload_status offload_sink_write_array(offload_sink *sink, const offload_array *array);
offload_status offload_sink_begin_entry(offload_sink *sink, bool deflated);
offload_status offload_sink_end_entry(offload_sink *sink, offload_zip_entry *entry);
/* Replaces bytes that were written already. */
offload_status offload_sink_patch(offload_sink *sink, uint64_t offset, const void *bytes,
                                  size_t size);
offload_status offload_sink_commit(offload_sink *sink);

#endif
