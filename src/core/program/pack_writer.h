/* Writing a pack. While a script runs, its requests to the compiler are noted. Afterwards each is
 * compiled for every target, with all the variants that other launches of it could need. */
#ifndef OFFLOAD_CORE_PROGRAM_PACK_WRITER_H
#define OFFLOAD_CORE_PROGRAM_PACK_WRITER_H

#include "core/program/pack.h"

/* From now on the runtime notes its requests, and uses no cache, which would hide them. */
offload_status offload_pack_start(offload_runtime *runtime);

/* Takes the arguments of offload_compile. */
offload_status offload_pack_note(const offload_compiler *compiler, const offload_recipe *recipe,
                                 const char *target, uint32_t features, const char *const *options);

/* Appends a pack of what was noted, and of all in the runtime's packs. A `host:` target takes the
 * place of this machine's processor, and any other is added. */
offload_status offload_pack_finish(offload_runtime *runtime, const char *const *targets,
                                   size_t target_count, offload_buffer *pack);

#endif
