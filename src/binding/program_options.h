/* The options of dev:program, read off the Lua stack. */
#ifndef OFFLOAD_BINDING_PROGRAM_OPTIONS_H
#define OFFLOAD_BINDING_PROGRAM_OPTIONS_H

#include "binding/binding.h"
#include "core/program/program.h"

/* Pushes one value, which holds all that `options` points to. `background` is set to that option,
 * and is NULL where there is no such option. */
void offload_lua_check_program_options(lua_State *L, int index, offload_program_options *options,
                                       bool *background);

#endif
