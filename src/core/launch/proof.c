#include "core/launch/proof.h"

offload_verdict offload_prove(offload_kernel *kernel, const offload_range *range,
                              const unsigned char *arguments, offload_fault_record *fault) {
  (void)kernel, (void)range, (void)arguments, (void)fault;
  return OFFLOAD_UNPROVED;
}
