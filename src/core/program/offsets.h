/* A range's offset is an argument of the program's *shifted* code. That is built from the same
 * source when first needed, so launches without an offset pay nothing, and no plugin sees one. */
#ifndef OFFLOAD_CORE_PROGRAM_OFFSETS_H
#define OFFLOAD_CORE_PROGRAM_OFFSETS_H

#include "core/program/program.h"

/* Lends the same kernel of the shifted code. Its last parameter is the offset. */
offload_status offload_kernel_shifted(offload_kernel *kernel, offload_kernel **shifted);

#endif
