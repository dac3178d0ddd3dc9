/* The plugin of a build that had no Level Zero headers. */
#include <offload_plugin.h>

static offload_status start(uint32_t *count) {
  *count = 0;
  return offload_fail(OFFLOAD_UNSUPPORTED,
                      "offload was built without Level Zero: install its headers (libze-dev on "
                      "Debian), and build again");
}

const offload_plugin offload_level_zero_plugin = {
    .version = OFFLOAD_PLUGIN_VERSION, .name = "level_zero", .start = start};
