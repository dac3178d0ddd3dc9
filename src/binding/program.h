/* What the methods of programs share. */
#ifndef OFFLOAD_BINDING_PROGRAM_H
#define OFFLOAD_BINDING_PROGRAM_H

#include "binding/binding.h"
#include "core/program/build.h"

/* The open program at index 1, whose `method` is being called. */
offload_program *offload_lua_check_program(lua_State *L, const char *method);

/* A reload's build has its program as its user value. */
extern const offload_lua_type offload_lua_build;

#endif
