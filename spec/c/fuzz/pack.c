/* The pack reader, and the answers in a pack, take any bytes, even behind a right checksum. */
#include "core/program/pack.h"

#include "core/program/bundle.h"

static void read_pack(const void *bytes, size_t size) {
  offload_runtime runtime = {0};
  offload_packs_add(&runtime, "input", bytes, size);
  offload_packs *packs = runtime.packs;
  for (size_t i = 0; packs && i < packs->entries.count; i++) {
    const offload_answer_entry *entry = &packs->entries.items[i];
    offload_artifact artifact = {0};
    bool found;
    offload_packs_answer(packs, entry->key, i % 2 ? "sm_90" : "host:x86-64-v3", &found, &artifact);
    offload_artifact_free(&artifact);
    offload_packs_answer(packs, entry->key, entry->target, &found, &artifact);
    offload_artifact_free(&artifact);
  }
  offload_packs_close(&runtime);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  read_pack(data, size);
  offload_buffer sealed = {0};
  offload_buffer_add(&sealed, data,
                     size < sizeof(offload_hash) ? size : size - sizeof(offload_hash));
  offload_seal(&sealed, 0);
  read_pack(sealed.bytes, sealed.size);
  offload_buffer_free(&sealed);
  return 0;
}
