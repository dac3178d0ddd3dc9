/* What the rest of the binding tells dev:graphed, and asks of it. Call these only in a capture. */
#ifndef OFFLOAD_BINDING_GRAPHED_H
#define OFFLOAD_BINDING_GRAPHED_H

#include "binding/values.h"

/* Whether the innermost capture is that of a graphed function, where calls return no nodes. */
bool offload_lua_in_graphed(lua_State *L);

/* Says that the capture made the array, and whether its next node writes all of it. */
void offload_lua_note_array(lua_State *L, const offload_array *array, bool overwritten);

#endif
