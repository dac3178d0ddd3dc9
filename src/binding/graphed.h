/* What the rest of the binding tells dev:graphed, and asks of it. */
#ifndef OFFLOAD_BINDING_GRAPHED_H
#define OFFLOAD_BINDING_GRAPHED_H

#include "binding/values.h"

/* Whether the present capture is a graphed function's. There must be one. */
bool offload_lua_in_graphed(lua_State *L);

/* Ends a method that wrote the array at 1, and pushed that array or a captured node. A graphed
 * function gets the array in place of the node. */
int offload_lua_return_target(lua_State *L);

/* Says that the present capture made the array, and whether its next node writes all of it. */
void offload_lua_note_array(lua_State *L, const offload_array *array, bool overwritten);

#endif
