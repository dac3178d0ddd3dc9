#include "core/mapping.h"
void offload_mappings_release(offload_device *device) { (void)device; }
