/* The hook with which dev:graphed follows the function that it captures. */
#ifndef OFFLOAD_BINDING_OBSERVE_H
#define OFFLOAD_BINDING_OBSERVE_H

#include "binding/values.h"

/* Whether the thread has that hook now. */
bool offload_lua_is_observed(lua_State *L);

#endif
