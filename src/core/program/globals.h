/* A program's variables across its modules, and across a reload. */
#ifndef OFFLOAD_CORE_PROGRAM_GLOBALS_H
#define OFFLOAD_CORE_PROGRAM_GLOBALS_H

#include "core/program/program.h"

/* Tells a variant's module where the code's variables are, before any later launch. `lists` is
 * room for the two ends of that copy, and must last as long as the code. */
offload_status offload_globals_share(offload_code *code, void *module, offload_memory lists[2]);

/* Copies into the new code each variable that it has with the same name, type and
 * shape, once submitted work has ended. Changes nothing of the program. */
offload_status offload_globals_copy(offload_program *program, offload_code *code);

/* Then points those variables' blocks at the new code. */
void offload_globals_move(offload_program *program, offload_code *code);

#endif
