/* The bundle reader takes any bytes, even behind a right checksum. */
#include "core/program/bundle.h"

static void read_bundle(const void *bytes, size_t size) {
  offload_bundle bundle;
  if (offload_bundle_read("input", bytes, size, &bundle) == OFFLOAD_OK && bundle.recipe) {
    offload_buffer text = {0};
    offload_recipe_compose(bundle.recipe, &text);
    offload_buffer_free(&text);
  }
  offload_bundle_free(&bundle);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  read_bundle(data, size);
  offload_buffer sealed = {0};
  offload_buffer_add(&sealed, data,
                     size < sizeof(offload_hash) ? size : size - sizeof(offload_hash));
  offload_seal(&sealed, 0);
  read_bundle(sealed.bytes, sealed.size);
  offload_buffer_free(&sealed);
  return 0;
}
