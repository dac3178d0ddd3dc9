/* Reading a file, or an entry of an archive, into arrays. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/files/stream.h"
#include "core/files/zlib.h"
#include "core/memory/leftovers.h"
#include "core/memory/staging.h"

enum { PIECE = 16 << 20, INPUT = 64 << 10 };

struct offload_source {
  offload_object object;
  int descriptor;
  uint64_t file_size, offset, end; /* in the file */
  uint64_t left;                   /* to give */
  bool checked, inflating;
  uint32_t crc, expected_crc;
  offload_zlib zlib;
  z_stream stream;
  unsigned char input[INPUT];
};

static void end_entry(offload_source *source) {
  if (source->inflating) source->zlib.inflateEnd(&source->stream);
  source->inflating = source->checked = false;
}

static void destroy(void *object) {
  offload_source *source = object;
  end_entry(source);
  if (source->descriptor >= 0) close(source->descriptor);
  free(source);
}

offload_status offload_source_open(const char *path, uint64_t *size, offload_source **source) {
  offload_source *made = offload_new(sizeof *made, destroy);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  struct stat about;
  offload_status status = OFFLOAD_OK;
  if (made->descriptor < 0 || fstat(made->descriptor, &about) != 0)
    status = offload_fail_errno("cannot open it");
  else if (!S_ISREG(about.st_mode))
    status = offload_fail(OFFLOAD_INVALID, "it is not a regular file");
  else
    *size = made->left = made->end = made->file_size = (uint64_t)about.st_size;
  if (status == OFFLOAD_OK)
    *source = made;
  else
    offload_release(made);
  return status;
}

static offload_status truncated(void) { return offload_fail(OFFLOAD_INVALID, "it is truncated"); }

offload_status offload_source_seek(offload_source *source, uint64_t offset,
                                   const offload_zip_entry *entry) {
  end_entry(source);
  source->left = 0;
  if (offset > source->file_size || (entry && entry->stored_size > source->file_size - offset))
    return truncated();
  source->offset = offset;
  source->end = entry ? offset + entry->stored_size : source->file_size;
  if (!entry) {
    source->left = source->end - offset;
    return OFFLOAD_OK;
  }
  /* Deflate shrinks data 1,032 times at most, so a false size is refused before it is allocated. */
  if (entry->deflated ? entry->size / 1032 > entry->stored_size : entry->size != entry->stored_size)
    return offload_fail(OFFLOAD_INVALID, "it is damaged: an entry's sizes disagree");
  OFFLOAD_TRY(offload_load_zlib(&source->zlib));
  source->stream = (z_stream){0};
  if (entry->deflated && source->zlib.inflateInit2_(&source->stream, -MAX_WBITS, ZLIB_VERSION,
                                                    sizeof source->stream) != Z_OK)
    return offload_out_of_memory();
  source->inflating = entry->deflated;
  source->checked = true;
  source->crc = 0;
  source->expected_crc = entry->crc;
  source->left = entry->size;
  return OFFLOAD_OK;
}

uint64_t offload_source_left(const offload_source *source) { return source->left; }

static offload_status read_stored(offload_source *source, unsigned char *bytes, size_t size) {
  while (size) {
    ssize_t count = pread(source->descriptor, bytes, size, (off_t)source->offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return count ? offload_fail_errno("cannot read it") : truncated();
    source->offset += (uint64_t)count;
    bytes += count;
    size -= (size_t)count;
  }
  return OFFLOAD_OK;
}

static offload_status read_deflated(offload_source *source, unsigned char *bytes, size_t size) {
  z_stream *stream = &source->stream;
  stream->next_out = bytes;
  for (unsigned char *end = bytes + size; stream->next_out < end;) {
    stream->avail_out = end - stream->next_out < PIECE ? (uInt)(end - stream->next_out) : PIECE;
    if (stream->avail_in == 0) {
      stream->avail_in =
          source->end - source->offset < INPUT ? (uInt)(source->end - source->offset) : INPUT;
      stream->next_in = source->input;
      OFFLOAD_TRY(read_stored(source, source->input, stream->avail_in));
    }
    int result = source->zlib.inflate(stream, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR) return offload_out_of_memory();
    if (result != Z_OK && (result != Z_STREAM_END || stream->next_out < end))
      return offload_fail(OFFLOAD_INVALID, "its compressed data is damaged");
  }
  return OFFLOAD_OK;
}

offload_status offload_source_read(offload_source *source, void *bytes, size_t size) {
  if (size > source->left) return truncated();
  OFFLOAD_TRY(source->inflating ? read_deflated(source, bytes, size)
                                : read_stored(source, bytes, size));
  source->left -= size;
  if (!source->checked || !size) return OFFLOAD_OK;
  source->crc = (uint32_t)source->zlib.crc32_z(source->crc, bytes, size);
  if (source->left == 0 && source->crc != source->expected_crc)
    return offload_fail(OFFLOAD_INVALID, "it is damaged: its checksum is wrong");
  return OFFLOAD_OK;
}

static void swap_bytes(unsigned char *bytes, size_t size, size_t width) {
  for (unsigned char *element = bytes; element < bytes + size; element += width) {
    for (size_t i = 0; i < width / 2; i++) {
      unsigned char held = element[i];
      element[i] = element[width - 1 - i];
      element[width - 1 - i] = held;
    }
  }
}

offload_status offload_source_read_array(offload_source *source, const offload_array *array,
                                         bool swap) {
  offload_memory *memory = &array->block->memory;
  if (!array->contiguous)
    return offload_fail(OFFLOAD_INVALID, "a file is read only into a contiguous array");
  /* A driver may bring shared memory back on a page fault, which a system call does not raise. */
  bool direct = memory->host && memory->kind != OFFLOAD_SHARED_MEMORY;
  offload_will_overwrite(offload_array_span(array));
  if (direct) OFFLOAD_TRY(offload_block_wait(array->block, OFFLOAD_WRITE));
  unsigned char *buffer = direct ? NULL : malloc(PIECE);
  if (!direct && !buffer) return offload_out_of_memory();
  offload_status status = OFFLOAD_OK;
  for (uint64_t done = 0; done < array->extent && status == OFFLOAD_OK; done += PIECE) {
    offload_span span = {memory, array->offset + done,
                         array->extent - done < PIECE ? array->extent - done : PIECE};
    unsigned char *bytes = buffer ? buffer : (unsigned char *)memory->host + span.offset;
    status = offload_runtime_check_interrupt(array->device->runtime);
    if (status == OFFLOAD_OK) status = offload_source_read(source, bytes, span.size);
    if (status == OFFLOAD_OK && swap)
      swap_bytes(bytes, span.size, offload_type_size(offload_part_type(array->type)));
    if (status == OFFLOAD_OK && buffer) status = offload_upload(span, buffer);
  }
  free(buffer);
  return status;
}
