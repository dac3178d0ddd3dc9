/* The recording reader takes any bytes, also as a launch behind right checksums, and a launch
 * that it accepts is written back as it was. */
#include "core/record/recording.h"

static void add_entry(offload_buffer *file, offload_hash *chain, offload_entry_kind kind,
                      const void *payload, size_t size) {
  offload_buffer_add_u32(file, kind);
  offload_buffer_add_block(file, payload, size);
  *chain = offload_chain_entry(*chain, kind, offload_hash_bytes(payload, size));
  offload_buffer_add(file, chain, sizeof *chain);
}

static void read_recording(const void *bytes, size_t size) {
  offload_recording recording = {0};
  offload_recorded_launch launch = {0};
  if (offload_read_recording("input", bytes, size, &recording) == OFFLOAD_OK &&
      recording.launches.count && offload_read_launch(&recording, 0, &launch) == OFFLOAD_OK) {
    offload_buffer again = {0};
    offload_write_launch(&launch, &again);
    const offload_blob *first = recording.launches.items;
    if (again.size != first->size || memcmp(again.bytes, first->bytes, again.size) != 0) abort();
    offload_buffer_free(&again);
  }
  offload_free_launch(&launch);
  offload_free_recording(&recording);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  read_recording(data, size);
  offload_buffer file = {0};
  offload_hash chain = {0};
  offload_buffer_print(&file, OFFLOAD_RECORDING_MAGIC);
  offload_buffer_add_u32(&file, OFFLOAD_RECORDING_VERSION);
  add_entry(&file, &chain, OFFLOAD_ENTRY_BLOB, "", 0);
  add_entry(&file, &chain, OFFLOAD_ENTRY_BLOB, "sixteen bytes...", 16);
  add_entry(&file, &chain, OFFLOAD_ENTRY_LAUNCH, data, size);
  add_entry(&file, &chain, OFFLOAD_ENTRY_END, "", 0);
  read_recording(file.bytes, file.size);
  offload_buffer_free(&file);
  return 0;
}
