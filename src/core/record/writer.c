#include "core/record/writer.h"

typedef struct offload_known_blob {
  offload_hash hash;
  uint32_t ordinal; /* its number + 1; 0 for an empty place */
} known_blob;

/* Consumes the buffer. */
static offload_status write_buffer(offload_writer *writer, offload_buffer *buffer) {
  offload_status status = offload_buffer_status(buffer);
  if (status == OFFLOAD_OK) status = offload_file_write(&writer->file, buffer->bytes, buffer->size);
  offload_buffer_free(buffer);
  return status;
}

offload_status offload_writer_open(offload_writer *writer, const char *path) {
  OFFLOAD_TRY(offload_file_create(&writer->file, path, OFFLOAD_FILE_DURABLE));
  offload_buffer head = {0};
  offload_buffer_print(&head, OFFLOAD_RECORDING_MAGIC);
  offload_buffer_add_u32(&head, OFFLOAD_RECORDING_VERSION);
  return write_buffer(writer, &head);
}

/* The payload may be large, so it is not copied into a buffer. */
static offload_status write_entry(offload_writer *writer, offload_entry_kind kind,
                                  const void *payload, size_t size, offload_hash hash) {
  offload_buffer frame = {0};
  offload_buffer_add_u32(&frame, kind);
  offload_buffer_add_u64(&frame, size);
  OFFLOAD_TRY(write_buffer(writer, &frame));
  OFFLOAD_TRY(offload_file_write(&writer->file, payload, size));
  writer->chain = offload_chain_entry(writer->chain, kind, hash);
  offload_buffer_add(&frame, "", 1);
  offload_buffer_add(&frame, &writer->chain, sizeof writer->chain);
  return write_buffer(writer, &frame);
}

/* The blob's place, or the empty one where it belongs. The capacity is a power of two. */
static known_blob *find_place(known_blob *table, uint32_t capacity, offload_hash hash) {
  uint32_t at;
  memcpy(&at, &hash, sizeof at);
  for (;; at++) {
    known_blob *place = &table[at & (capacity - 1)];
    if (!place->ordinal || memcmp(&place->hash, &hash, sizeof hash) == 0) return place;
  }
}

static offload_status grow_table(offload_writer *writer) {
  uint32_t capacity = writer->capacity ? 2 * writer->capacity : 64;
  known_blob *table = capacity ? calloc(capacity, sizeof *table) : NULL;
  if (!table) return offload_out_of_memory();
  for (const known_blob *old = writer->known; old && old < writer->known + writer->capacity; old++)
    if (old->ordinal) *find_place(table, capacity, old->hash) = *old;
  free(writer->known);
  writer->known = table;
  writer->capacity = capacity;
  return OFFLOAD_OK;
}

offload_status offload_writer_add_blob(offload_writer *writer, const void *bytes, size_t size,
                                       uint32_t *number) {
  if (writer->blob_count >= writer->capacity / 2) OFFLOAD_TRY(grow_table(writer));
  offload_hash hash = offload_hash_bytes(bytes, size);
  known_blob *place = find_place(writer->known, writer->capacity, hash);
  if (!place->ordinal) {
    OFFLOAD_TRY(write_entry(writer, OFFLOAD_ENTRY_BLOB, bytes, size, hash));
    *place = (known_blob){hash, ++writer->blob_count};
  }
  *number = place->ordinal - 1;
  return OFFLOAD_OK;
}

offload_status offload_writer_add_launch(offload_writer *writer,
                                         const offload_recorded_launch *launch) {
  offload_buffer payload = {0};
  offload_write_launch(launch, &payload);
  offload_status status = offload_buffer_status(&payload);
  if (status == OFFLOAD_OK)
    status = write_entry(writer, OFFLOAD_ENTRY_LAUNCH, payload.bytes, payload.size,
                         offload_hash_bytes(payload.bytes, payload.size));
  offload_buffer_free(&payload);
  return status;
}

offload_status offload_writer_commit(offload_writer *writer) {
  OFFLOAD_TRY(write_entry(writer, OFFLOAD_ENTRY_END, "", 0, offload_hash_bytes("", 0)));
  return offload_file_commit(&writer->file);
}

void offload_writer_free(offload_writer *writer) {
  offload_file_abandon(&writer->file);
  free(writer->known);
  *writer = (offload_writer){0};
}
