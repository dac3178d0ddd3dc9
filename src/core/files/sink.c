/* Writing arrays to a file, or to an entry of an archive. */
#include <unistd.h>

#include "base/file.h"
#include "core/files/stream.h"
#include "core/files/zlib.h"
#include "core/memory/staging.h"
#include "core/transfer/transfer.h"

enum { PIECE = 16 << 20, OUTPUT = 64 << 10 };

struct offload_sink {
  offload_object object;
  offload_file file;
  bool in_entry;
  offload_zip_entry entry;
  offload_zlib zlib;
  z_stream stream;
  unsigned char output[OUTPUT];
};

static void leave_entry(offload_sink *sink) {
  if (sink->in_entry && sink->entry.deflated) sink->zlib.deflateEnd(&sink->stream);
  sink->in_entry = false;
}

static void destroy(void *object) {
  offload_sink *sink = object;
  leave_entry(sink);
  offload_file_abandon(&sink->file);
  free(sink);
}

offload_status offload_sink_open(const char *path, offload_sink **sink) {
  offload_sink *made = offload_new(sizeof *made, destroy);
  if (!made) return OFFLOAD_NO_MEMORY;
  offload_status status =
      offload_file_create(&made->file, path, OFFLOAD_FILE_DURABLE | OFFLOAD_FILE_UNNAMED);
  if (status == OFFLOAD_OK)
    *sink = made;
  else
    offload_release(made);
  return status;
}

static offload_status write_stored(offload_sink *sink, const void *bytes, size_t size) {
  sink->entry.stored_size += size;
  return offload_file_write(&sink->file, bytes, size);
}

static offload_status write_deflated(offload_sink *sink, const unsigned char *bytes, size_t size,
                                     int flush) {
  z_stream *stream = &sink->stream;
  stream->next_in = bytes;
  do {
    if (stream->avail_in == 0) {
      stream->avail_in = size < PIECE ? (uInt)size : PIECE;
      size -= stream->avail_in;
    }
    stream->next_out = sink->output;
    stream->avail_out = OUTPUT;
    sink->zlib.deflate(stream, flush);
    OFFLOAD_TRY(write_stored(sink, sink->output, OUTPUT - stream->avail_out));
  } while (size || stream->avail_in || stream->avail_out == 0);
  return OFFLOAD_OK;
}

offload_status offload_sink_write(offload_sink *sink, const void *bytes, size_t size) {
  if (!sink->in_entry || !size) return write_stored(sink, bytes, size);
  sink->entry.size += size;
  sink->entry.crc = (uint32_t)sink->zlib.crc32_z(sink->entry.crc, bytes, size);
  return sink->entry.deflated ? write_deflated(sink, bytes, size, Z_NO_FLUSH)
                              : write_stored(sink, bytes, size);
}

static offload_status write_dense(offload_sink *sink, const offload_array *array, void *buffer) {
  for (uint64_t done = 0; done < array->extent; done += PIECE) {
    offload_span span = {&array->block->memory, array->offset + done,
                         array->extent - done < PIECE ? array->extent - done : PIECE};
    OFFLOAD_TRY(offload_runtime_check_interrupt(array->device->runtime));
    OFFLOAD_TRY(offload_download(buffer, span));
    OFFLOAD_TRY(offload_sink_write(sink, buffer, span.size));
  }
  return OFFLOAD_OK;
}

/* A strided view goes in runs of rows, or row by row where one row is large. */
static offload_status write_view(offload_sink *sink, const offload_array *array, void *buffer) {
  uint64_t bytes = offload_array_bytes(array);
  if (array->contiguous) return write_dense(sink, array, buffer);
  if (bytes <= PIECE) {
    OFFLOAD_TRY(offload_array_read(array, buffer));
    return offload_sink_write(sink, buffer, bytes);
  }
  int64_t rows = array->axes[0].size, step = PIECE / ((int64_t)bytes / rows);
  for (int64_t first = 0; first < rows; first += step ? step : 1) {
    offload_array *part = NULL;
    OFFLOAD_TRY(step ? offload_array_slice(array, 0, first,
                                           rows - first < step ? rows - first : step, &part)
                     : offload_array_row(array, first, &part));
    offload_status status = write_view(sink, part, buffer);
    offload_release(part);
    OFFLOAD_TRY(status);
  }
  return OFFLOAD_OK;
}

offload_status offload_sink_write_array(offload_sink *sink, const offload_array *array) {
  void *buffer = malloc(PIECE);
  if (!buffer) return offload_out_of_memory();
  offload_status status = write_view(sink, array, buffer);
  free(buffer);
  return status;
}

offload_status offload_sink_begin_entry(offload_sink *sink, bool deflated) {
  leave_entry(sink);
  OFFLOAD_TRY(offload_load_zlib(&sink->zlib));
  sink->stream = (z_stream){0};
  if (deflated &&
      sink->zlib.deflateInit2_(&sink->stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8,
                               Z_DEFAULT_STRATEGY, ZLIB_VERSION, sizeof sink->stream) != Z_OK)
    return offload_out_of_memory();
  sink->entry = (offload_zip_entry){.deflated = deflated};
  sink->in_entry = true;
  return OFFLOAD_OK;
}

offload_status offload_sink_end_entry(offload_sink *sink, offload_zip_entry *entry) {
  if (sink->in_entry && sink->entry.deflated) OFFLOAD_TRY(write_deflated(sink, NULL, 0, Z_FINISH));
  leave_entry(sink);
  *entry = sink->entry;
  return OFFLOAD_OK;
}

offload_status offload_sink_patch(offload_sink *sink, uint64_t offset, const void *bytes,
                                  size_t size) {
  return offload_file_patch(&sink->file, offset, bytes, size);
}

offload_status offload_sink_commit(offload_sink *sink) { return offload_file_commit(&sink->file); }
